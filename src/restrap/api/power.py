"""Power studies: how often does a test reject?"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from restrap.analysis.diagnostics import warn
from restrap.api.grids.runner import GridRunner, naming, run_grid
from restrap.api.grids.simulations import Simulation
from restrap.api.grids.tests import Testing, cell_of, never_rejects
from restrap.api.grids.vary import Grid, Vary, check_fixed, labels_of
from restrap.compiler import Array
from restrap.inputs.arguments import check_kept, flag, sizes_of, whole
from restrap.inputs.conditions import Condition, distinct, identity
from restrap.inputs.missing import NanPolicy
from restrap.parallel import check_workers, in_process
from restrap.parents.reading import check_seeded
from restrap.results.cells import Cell
from restrap.results.rates import PowerResult


def power(
    test: Callable[..., Any] | Vary,
    rvs: Any,
    n_observations: Any,
    *,
    significance: Any = 0.01,
    vectorized: bool | Vary | None = None,
    n_resamples: int = 10_000,
    batch: int | None = None,
    kwargs: dict[str, Any] | Vary | None = None,
    nan_policy: NanPolicy | Vary | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    version: str | int | None = None,
    shard: tuple[int, int] | None = None,
    rng: Any = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> PowerResult:
    """Draw many data sets, test each, and count the p-values at or below `significance`.

    Any argument that says what is simulated may be a `Vary`, which makes a grid of such runs.

    Parameters
    ----------
    test : callable
        Takes the samples, and returns a p-value or something with the attribute `pvalue`. A
        `functools.partial` of `permutation_test` or `coefficient_test` runs in compiled code,
        with a key for each data set. A built-in statistic stands for its permutation test.
    rvs : parent or callable, or a sequence of them
        As for `monte_carlo_test`.
    n_observations : array_like, or one for each of `rvs`
        Arrays broadcast, with each other and with `kwargs`, to a grid of conditions. Every
        condition uses the same key. One number serves every sample.
    significance : float or array_like
    vectorized, batch, rng, keep, workers, progress
        As for `bootstrap`.
    n_resamples : int
        The data sets for each condition.
    kwargs : dict, optional
        Keywords for whichever of `rvs` and `test` take them.
    nan_policy : {"raise", "propagate"}, optional
        As for `simulate`.
    checkpoint, version, shard
        As for `study`. `load_study` reads the files, and merges those of shards.

    Returns
    -------
    PowerResult

    Examples
    --------
    >>> from scipy import stats
    >>> parents = stats.norm(0), stats.norm(1)
    >>> result = rs.power(stats.ttest_ind, parents, (17, 17), significance=0.05, rng=1)
    >>> round(float(result.power), 1)
    0.8
    """
    running = {"checkpoint": checkpoint, "version": version, "shard": shard, "rng": rng}
    running |= {"keep": keep, "progress": progress}
    check_fixed(n_resamples=n_resamples, batch=batch, workers=workers, **running)
    check_workers(workers)
    count = whole(n_resamples, "n_resamples")
    grid = Grid(
        test=test,
        rvs=rvs,
        n_observations=n_observations,
        significance=significance,
        vectorized=vectorized,
        kwargs=kwargs,
        nan_policy=nan_policy,
    )
    # Sizes and numbers in kwargs are in each condition, so a checkpoint can be given more of them.
    parts = grid.parts("n_observations", "kwargs", "significance")
    conditions: list[Condition] = []
    simulations: list[Simulation] = []
    levels, shapes = [], set()
    for varied, given in grid.calls():
        with naming(varied):
            own = _levels(given["significance"])
            calling = given["vectorized"], batch, given["nan_policy"]
            testing = Testing.of(given["test"], float(own.min()), *calling)
            if testing.function is not given["test"]:
                parts[f"significance, which sets the test in {identity(varied)}"] = testing.function
            samples, sizes, keywords = _broadcast(given)
            shapes.add((own.shape, sizes[0].shape))
            if len(shapes) > 1:
                raise ValueError(
                    "n_observations, kwargs and significance must keep their shapes within a Vary."
                )
            if flag(keep, "keep"):
                check_kept(count * sizes[0].size * int(np.prod(grid.shape)), "n_resamples")
            for condition, ns, values in _conditions(sizes, keywords, varied):
                bound, parents = testing.with_parents(samples, values, "rvs")
                check_seeded(parents, rng, in_process(workers))
                simulations.append(bound.simulation(parents, ns, count))
                conditions.append(condition)
                levels.append(own)
                parts[f"n_observations in {identity(condition)}"] = ns
                parts |= {f"{name}={condition[name]}": values[name] for name in values}
    for text in dict.fromkeys(map(never_rejects, simulations, levels)):
        if text:
            warn(text)
    shape = [*grid.shape, *sizes[0].shape]

    def cell(place: int) -> Cell:
        return cell_of(simulations[place], conditions[place], shape, place, levels[place].tolist())

    return run_grid(GridRunner(conditions, simulations, parts, workers), cell, **running)


def _levels(significance: Any) -> Array:
    levels = np.asarray(significance)
    if levels.dtype.kind != "f" or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"significance must hold floats from 0 to 1, not {significance!r}.")
    return levels


def _broadcast(given: dict[str, Any]) -> tuple[Sequence[Any], list[Array], dict[str, Array]]:
    """List the parents, and broadcast their sizes with the keywords. Each keeps its own dtype."""
    rvs, sizes = given["rvs"], given["n_observations"]
    if isinstance(sizes, Mapping | Set):
        raise TypeError(f"n_observations must be numbers in the order of rvs, not {sizes!r}.")
    if not isinstance(rvs, Sequence):
        rvs, sizes = (rvs,), (sizes,)
    elif isinstance(sizes, int | np.integer):
        sizes = (sizes,) * len(rvs)
    if not hasattr(sizes, "__len__") or len(sizes) != len(rvs) or not rvs:
        raise ValueError(f"n_observations must have one entry for each of the {len(rvs)} of rvs.")
    if not isinstance(given["kwargs"], dict | None):
        raise TypeError(f"kwargs must be a dict of keywords and arrays, not {given['kwargs']!r}.")
    keywords = given["kwargs"] or {}
    try:
        arrays = list(np.broadcast_arrays(*sizes, *keywords.values()))
    except ValueError as error:
        raise ValueError(f"n_observations and kwargs must broadcast together: {error}") from None
    if arrays[0].size == 0:
        raise ValueError("n_observations or kwargs is empty, which leaves no condition.")
    return rvs, arrays[: len(rvs)], dict(zip(keywords, arrays[len(rvs) :], strict=True))


def _conditions(
    sizes: list[Array], keywords: dict[str, Array], varied: Condition
) -> Iterator[tuple[Condition, tuple[int, ...], dict[str, Any]]]:
    """Give the labels, sizes and keywords of each place in the arrays."""
    names = ["n"] if len(sizes) == 1 else [f"n_{j + 1}" for j in range(len(sizes))]
    labelled = "n_observations" in varied and sizes[0].size == 1
    values = {name: each.ravel().tolist() for name, each in keywords.items()}
    labels = {name: _labels(each, name) for name, each in values.items() if name not in varied}
    for i in range(sizes[0].size):
        ns = sizes_of([each.flat[i] for each in sizes], "n_observations")
        own = [(name, each[i]) for name, each in labels.items()]
        condition = distinct(
            [*varied.items(), *own, *([] if labelled else zip(names, ns, strict=True))]
        )
        first = {name: condition[name] for name in condition if name not in labels}  # as printed
        yield first | condition, ns, {name: each[i] for name, each in values.items()}


def _labels(values: list[Any], name: str) -> list[Any]:
    """Label the entries of a broadcast array, in which one object may appear many times."""
    unique = {id(value): value for value in values}
    labels = dict(zip(unique, labels_of(list(unique.values()), name), strict=True))
    return [labels[id(value)] for value in values]
