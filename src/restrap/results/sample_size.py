"""The result of `sample_size`."""

from typing import Any

import numpy as np

from restrap.compiler import Array, Key
from restrap.results.base import Columns, Result
from restrap.results.bootstrap import ConfidenceInterval
from restrap.results.figures import draw_rates, legend


class SampleSizeResult(Result):
    """The size at which a test's simulated power reaches a target.

    Attributes
    ----------
    size : int
        The size of each group, or under `allocation` of a group whose share is 1.
    sizes : tuple of int
        The size of every group.
    confidence_interval : ConfidenceInterval
        A 95% interval for the size that endless simulation would find: the sizes whose simulated
        power is within 1.96 Monte Carlo errors of the target. Its upper end is infinite if no
        size up to `max_size` is clearly enough.
    monte_carlo_error : float
        The standard error of `size`, in rows.
    power : float
        The simulated power at `size`.
    curve : dict of int to float
        The simulated power at each size that was tried with all the data sets.
    target, significance : float
    n_datasets : int
    key : Key
        Pass it as `rng` to repeat the search.
    """

    def __init__(
        self,
        sizes: tuple[int, ...],
        size: int,
        limits: tuple[float, float],
        error: float,
        curve: dict[int, float],
        settings: tuple[float, float, int],
        key: Key,
    ) -> None:
        self.sizes, self.size, self.key = sizes, size, key
        self.confidence_interval, self.monte_carlo_error = ConfidenceInterval(*limits), error
        self.curve, self.power = dict(sorted(curve.items())), curve[size]
        self.target, self.significance, self.n_datasets = settings

    def _error(self, power: Any) -> Array:
        return np.sqrt(power * (1 - power) / self.n_datasets)

    def _describe(self) -> tuple[str, Columns, list[str]]:
        columns: Columns = {
            "size": (self.size, None),
            "monte carlo error": (self.monte_carlo_error, self.monte_carlo_error),
            "low": (self.confidence_interval.low, None),
            "high": (self.confidence_interval.high, None),
            "power": (self.power, self._error(self.power)),
        }
        title = f"Sample size for a power of {self.target:g} at significance {self.significance:g}"
        groups = [f"Groups: {', '.join(f'{n:,}' for n in self.sizes)}."] * (len(self.sizes) > 1)
        return title, columns, [*groups, f"{self.n_datasets:,} data sets for each size tried."]

    def plot(self, ax: Any = None) -> Any:
        """Draw the power at the sizes that were tried. Takes and returns matplotlib axes."""
        sizes, power = np.array(list(self.curve)), np.array(list(self.curve.values()))
        ax = draw_rates(ax, sizes, {"": power}, {"": self._error(power)}, None, "size", "power")
        low, high = self.confidence_interval
        entries = {
            f"target {self.target:g}": ax.axhline(self.target, color="black", linestyle="--", lw=1),
            f"size {self.size:,}": ax.axvline(self.size, color="black", linewidth=1),
            "95% interval": ax.axvspan(low, min(high, sizes[-1]), color="0.9", zorder=0),
        }
        legend(ax, entries, fontsize="small")
        return ax
