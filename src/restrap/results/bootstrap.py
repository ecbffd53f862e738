"""The result of `bootstrap`."""

from typing import Any, NamedTuple

import numpy as np

from restrap.inference import intervals
from restrap.inference.bootstrapping import Bootstrap, method_of
from restrap.inference.permuting import side_of
from restrap.inference.replicates import Replicates
from restrap.inputs.arguments import level
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key
from restrap.results.base import Columns, ReplicateResult, Values, finely, floats


class ConfidenceInterval(NamedTuple):
    """The limits of an interval, each a number or an array. An open end is infinite."""

    low: Values
    high: Values


class BootstrapResult(ReplicateResult):
    """A bootstrap distribution and its summaries.

    Attributes
    ----------
    confidence_interval : ConfidenceInterval
    standard_error : float or ndarray
    method : str
        Of `confidence_interval`.
    confidence_level : float
    key : Key
        Pass it as `rng` to repeat the run.
    """

    def __init__(
        self,
        bootstrap: Bootstrap,
        replicates: Replicates,
        key: Key,
        method: int,
        confidence_level: float,
        side: int,
    ) -> None:
        super().__init__(bootstrap.bound, replicates, key)
        self._bootstrap, self.confidence_level = bootstrap, confidence_level
        self.method: str = intervals.METHODS[method]
        self.standard_error: Values = self._spread()
        self.confidence_interval = self._interval(confidence_level, method, side)

    @property
    def estimate(self) -> Values:
        """The statistic of the data."""
        return self._shaped(self._bound.estimate.copy())

    @property
    def bias(self) -> Values:
        """The mean of the replicates, minus the estimate."""
        return self._offset() + self._shaped(self._replicates.reference - self._bound.estimate)

    @property
    def bootstrap_distribution(self) -> Array | Any:
        """The replicates, along the last axis; None under ``keep=False``."""
        return self._distribution()

    @property
    def acceleration(self) -> Values:
        """BCa's acceleration, from the scheme's jackknife."""
        return self._shaped(self._bootstrap.acceleration(self._replicates.execution).copy())

    def interval(
        self,
        confidence_level: float = 0.95,
        method: str | None = None,
        *,
        alternative: str = "two-sided",
    ) -> ConfidenceInterval:
        """Give another interval from the same replicates.

        Parameters
        ----------
        confidence_level : float
        method : {"percentile", "basic", "BCa", "normal", "studentized"}, optional
            By default, that of `confidence_interval`.
        alternative : {"two-sided", "less", "greater"}
            "less" gives only an upper limit, and "greater" only a lower one.

        Returns
        -------
        ConfidenceInterval
        """
        code = method_of(self.method if method is None else method, self._bootstrap.scheme)
        return self._interval(level(confidence_level), code, side_of(alternative))

    def _interval(self, confidence_level: float, method: int, side: int) -> ConfidenceInterval:
        limits = self._bootstrap.limits(
            self._replicates, method, intervals.ends(confidence_level, side)
        )
        self._replicates.detach()
        return ConfidenceInterval(self._shaped(limits[0]), self._shaped(limits[1]))

    def _describe(self) -> tuple[str, Columns, list[str]]:
        error, scheme = self.standard_error / np.sqrt(self.n_resamples), self._bootstrap.scheme
        columns: Columns = {
            "name": (self.names, None),
            "estimate": finely(self.estimate, self.standard_error),
            "bias": (self.bias, error),
            "standard error": (self.standard_error, error),
            "low": (self.confidence_interval.low, 2.7 * error),  # that of a normal 2.5% point
            "high": (self.confidence_interval.high, 2.7 * error),
        }
        note = f"{100 * self.confidence_level:.10g}% {self.method} interval"
        note += "." if scheme.has_jackknife else f"; BCa is not defined under {scheme}."
        under = "" if str(scheme) == "Independent" else f", {scheme}"
        title = f"Bootstrap of {self._bound.name}: {self.n_resamples:,} resamples{under}"
        return title, columns, [note, *self._notes()]

    def plot(self, ax: Any = None) -> Any:
        """Draw the distribution with the estimate and the interval, a panel for each value.

        Takes and returns matplotlib axes.
        """
        label = f"{100 * self.confidence_level:.10g}% {self.method} interval"
        features = [
            {"marks": {"estimate": estimate}, "span": (label, low, high)}
            for estimate, low, high in floats(self.estimate, *self.confidence_interval)
        ]
        return self._plot(ax, "Bootstrap distribution", features)
