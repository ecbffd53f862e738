"""The result of `bootstrap`."""

from typing import Any, NamedTuple

import numpy as np

from restrap.analysis import diagnostics
from restrap.analysis.answers import ACCELERATION, ERRORS_LOST, ESTIMATE, FIRST, ONE_SIDED, TOO_FEW
from restrap.analysis.intervals import METHODS, Method
from restrap.analysis.outcome import Outcome, Stitched
from restrap.analysis.plans import method_of
from restrap.compiler import Array
from restrap.inputs.arguments import Alternative, level, side_of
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
    method : str
        Of `confidence_interval`.
    confidence_level : float
    key : Key
        Pass it as `rng` to repeat the run.
    """

    def __init__(self, outcome: Outcome | Stitched, confidence_level: float) -> None:
        super().__init__(outcome)
        self.confidence_level = confidence_level
        self.method: str = METHODS[outcome.analysis.methods[0]]  # type: ignore[attr-defined]
        self.confidence_interval = ConfidenceInterval(self._answer(FIRST), self._answer(FIRST + 1))

    @property
    def estimate(self) -> Values:
        """The statistic of the data."""
        return self._answer(ESTIMATE)

    @property
    def standard_error(self) -> Values:
        """The standard deviation of the replicates."""
        return self._spread()

    @property
    def bias(self) -> Values:
        """The mean of the replicates, minus the estimate."""
        return self._mean(self.estimate)

    @property
    def bootstrap_distribution(self) -> Array | Any:
        """The replicates, along the last axis; None under ``keep=False``."""
        return self._distribution()

    @property
    def acceleration(self) -> Values:
        """BCa's acceleration, from the scheme's jackknife."""
        if self.method == "BCa":
            return self._answer(ACCELERATION)
        return self._shaped(self._outcome.gather(Outcome.accelerations))

    def interval(
        self,
        confidence_level: float = 0.95,
        method: Method | None = None,
        *,
        alternative: Alternative = "two-sided",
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
        code = method_of(self.method if method is None else method, self._outcome.plan.scheme)
        options = (code,), level(confidence_level), side_of(alternative)
        answers = self._outcome.gather(lambda part: part.again(part.plan.analysis(*options)))
        said = self._outcome.flags & ~(TOO_FEW | ONE_SIDED | ERRORS_LOST)
        diagnostics.report(answers, self._bound.name, self._undefined(), self.n_resamples, said)
        return ConfidenceInterval(*(self._shaped(answers[:, FIRST + end].copy()) for end in (0, 1)))

    def _describe(self) -> tuple[str, Columns, list[str]]:
        error, scheme = self.standard_error / np.sqrt(self.n_resamples), self._outcome.plan.scheme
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
