"""Planning a study: how many observations does a test need?"""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import closing
from statistics import NormalDist
from typing import Any

import numpy as np

from restrap.analysis.diagnostics import warn
from restrap.api.grids.runner import GridRunner, naming, tally_grid
from restrap.api.grids.tests import Testing, cell_of, never_rejects
from restrap.api.grids.vary import check_fixed
from restrap.inputs.arguments import MOST_ROWS, level, real, whole
from restrap.inputs.keys import key
from restrap.inputs.missing import NanPolicy
from restrap.parallel import Progress, check_progress, check_workers, in_process
from restrap.parents.coupled import coupled
from restrap.parents.reading import check_seeded
from restrap.results.base import rate_error
from restrap.results.bootstrap import ConfidenceInterval
from restrap.results.sample_size import SampleSizeResult
from restrap.studies.rates import warn_no_pvalue

_START = 16  # the first size to be tried
_PILOT = 200  # data sets for each size, while the search is far from its answer
_HOPELESS = 5  # Monte Carlo errors by which a pilot may miss the target at the largest size
_RESOLUTION = 1000  # a size is found to one row, or to one part in so many
_Z = 1.96
_USUAL_TRIES = 20  # sizes, which is all that the progress bar can go by
_probit = NormalDist().inv_cdf


def sample_size(
    test: Callable[..., Any],
    parents: Any,
    power: float = 0.8,
    significance: float = 0.05,
    *,
    allocation: Sequence[float] | None = None,
    n_datasets: int = 10_000,
    min_size: int = 2,
    max_size: int = 10_000,
    vectorized: bool | None = None,
    kwargs: dict[str, Any] | None = None,
    nan_policy: NanPolicy | None = None,
    rng: Any = None,
    workers: Any = None,
    progress: bool | None = None,
) -> SampleSizeResult:
    """Find by simulation the size of each group at which a test has a given power.

    Every size is tried on the same random numbers: from a distribution, a larger data set begins
    with the rows of the smaller, and a function gets the same generator for each. The search
    takes the power to rise with the size.

    Parameters
    ----------
    test : callable
        As for `power`. It must give one p-value, and a NaN counts as no rejection.
    parents : parent, or one for each group
        As for the `rvs` of `power`.
    power, significance : float
    allocation : sequence of float, optional
        Each group's size as a multiple of `size`, rounded up. By default, the groups are equal.
    n_datasets : int
        For each size. Four times as many halve the uncertainty.
    min_size, max_size : int
        The limits of the search.
    kwargs : dict, optional
        Keywords for whichever of `parents` and `test` take them.
    vectorized, nan_policy, rng, workers, progress
        As for `power`.

    Returns
    -------
    SampleSizeResult

    Raises
    ------
    ValueError
        If `max_size` is not enough.

    Examples
    --------
    The t test needs 17 a group for a difference of one SD.

    >>> from scipy import stats
    >>> rs.sample_size(stats.ttest_ind, (stats.norm(1), stats.norm(0)), rng=1).size
    17
    """
    check_fixed(test=test, parents=parents, power=power, significance=significance, kwargs=kwargs)
    check_workers(workers)
    check_progress(progress)
    target, alpha = real(power, "power"), level(significance, "significance", "")
    if not alpha < target < 1:
        raise ValueError(f"power must be between the significance {alpha} and 1, not {power!r}.")
    if not isinstance(kwargs, dict | None):
        raise TypeError(f"kwargs must be a dict of keywords, not {kwargs!r}.")
    given = list(parents) if isinstance(parents, Sequence) else [parents]
    shares = _shares(allocation, len(given))
    count, least = whole(n_datasets, "n_datasets"), whole(min_size, "min_size")
    most = whole(max_size, "max_size", least, int(MOST_ROWS / sum(shares)) - len(shares))
    if least > 1:  # every group then has at least two rows
        least = min(max(least, math.floor(1 / min(shares)) + 1), most)
    testing = Testing.of(test, alpha, vectorized, None, nan_policy)
    testing, read = testing.with_parents(given, kwargs or {}, "parents")
    check_seeded(read, rng, in_process(workers))
    drawn = [coupled(parent, "parents") for parent in read]
    own, tallies = key(rng), {}

    def sizes_at(size: int) -> tuple[int, ...]:
        return tuple(math.ceil(round(share * size, 6)) for share in shares)

    def simulate(size: int, n: int) -> float:
        with naming({"size": size}):
            simulation = testing.simulation(drawn, sizes_at(size), n)
        if text := never_rejects(simulation, alpha, ignore_exact=True):  # which a larger size mends
            raise ValueError(text)
        runner = GridRunner([{"size": size}], [simulation], {}, workers)
        cell = functools.partial(cell_of, simulation, {}, [], levels=alpha)
        grid, _ = tally_grid(runner, cell, keep=False, rng=own, progress=False)
        tally = tallies[size] = grid[0]
        if tally.outputs > 1:
            raise ValueError(f"test must give one p-value, not {tally.outputs}.")
        bar.advance(1)
        return tally.measures()["power"].item()

    with closing(Progress(_USUAL_TRIES, "sizes", progress)) as bar:
        pilot = _Curve(simulate, min(count, _PILOT), alpha, least, most)
        guess = pilot.crossing(target, _START, resolution=8)
        curve = _Curve(simulate, count, alpha, least, most)
        hopeless = not guess and pilot[most] < target - _HOPELESS * pilot.error(target)
        size = None if hopeless else curve.crossing(target, guess or most)
        if size is None:
            reached = (pilot if hopeless else curve)[most]
            raise ValueError(
                f"max_size={most:,} gives a power of only about {reached:.2f}, and {target} is "
                "wanted. Check that the parents have an effect, or raise max_size."
            )
        levels = [target + sign * _Z * curve.error(target) for sign in (-1, 1)]
        low = curve.crossing(levels[0], size) or size
        high = curve.crossing(levels[1], size) if levels[1] < 1 else None
        bar.advance(max(_USUAL_TRIES - bar.done, 0))
    warn_no_pvalue(tallies[size].measures()["n_undefined"].item(), count)
    for text in tallies[size].warnings().values():
        warn(text)
    reach = curve.between(levels[1], high) - curve.between(levels[0], low) if high else math.inf
    interval = ConfidenceInterval(min(low, size), max(high, size) if high else math.inf)
    return SampleSizeResult(
        size=size,
        sizes=sizes_at(size),
        confidence_interval=interval,
        monte_carlo_error=abs(reach) / (2 * _Z),
        power=curve[size],
        curve=dict(sorted(curve.items())),
        target=target,
        significance=alpha,
        n_datasets=count,
        key=own,
    )


def _shares(allocation: Any, count: int) -> list[float]:
    if not count:
        raise ValueError("parents is empty. Give one for each group.")
    if allocation is None:
        return [1.0] * count
    if np.shape(allocation) != (count,):
        raise ValueError(f"allocation must have one number for each of the {count} parents.")
    shares = [real(share, "allocation") for share in allocation]
    if min(shares) <= 0:
        raise ValueError(f"allocation must hold positive numbers, not {allocation!r}.")
    return shares


class _Curve(dict[int, float]):
    """The power by size, which is simulated when it is first asked for."""

    def __init__(
        self, simulate: Callable[[int, int], float], count: int, level: float, least: int, most: int
    ) -> None:
        self.simulate, self.count, self.level = simulate, count, level
        self.least, self.most = least, most

    def __missing__(self, size: int) -> float:
        return self.setdefault(size, self.simulate(size, self.count))

    def error(self, power: float) -> float:
        return float(rate_error(power, self.count))

    def _score(self, power: float) -> float:
        """For most tests, this is nearly a straight line in the root of the size."""
        return _probit(min(max(power, 0.5 / self.count), 1 - 0.5 / self.count))

    def crossing(self, target: float, start: int, resolution: int = _RESOLUTION) -> int | None:
        """Find a size that reaches the target while one just below does not."""
        size, misses = min(max(start, self.least), self.most), 0
        while True:
            _ = self[size]
            high = min((n for n in self if self[n] >= target), default=None)
            low = max((n for n in self if n < (high or math.inf)), default=None)
            if low == self.most or high == self.least:
                return high
            if low and high:
                if high - low <= max(high // resolution, 1):
                    return high
                # Interpolation alone can crawl along a curve that has steps.
                share = 0.5 if misses % 3 == 2 else self._share(target, low, high)
                root = math.sqrt(low) + share * (math.sqrt(high) - math.sqrt(low))
                size = min(max(math.ceil(root**2), low + 1), high - 1)
            else:
                size = self._beyond(target, low or high or size, misses)
            misses += 1

    def _share(self, target: float, low: int, high: int) -> float:
        scores = [self._score(power) for power in (self[low], target, self[high])]
        return (scores[1] - scores[0]) / (scores[2] - scores[0]) if scores[2] > scores[0] else 0.5

    def _beyond(self, target: float, size: int, misses: int) -> int:
        """Step out from the sizes tried, as far as a z test would need, and further each time."""
        origin = _probit(self.level / 2)
        ratio = ((self._score(target) - origin) / max(self._score(self[size]) - origin, 0.1)) ** 2
        if self[size] < target:
            return min(math.ceil(size * min(max(ratio, 1), 4)) + 2**misses - (ratio > 1), self.most)
        return max(math.floor(size * max(min(ratio, 1), 0.5)) - 2**misses + (ratio < 1), self.least)

    def between(self, target: float, size: int) -> float:
        """Give the fractional size at which the power crosses a target, on its way up to `size`."""
        low = max((n for n in self if n < size), default=None)
        if low is None or not self[low] < target <= self[size]:
            return size
        return low + self._share(target, low, size) * (size - low)
