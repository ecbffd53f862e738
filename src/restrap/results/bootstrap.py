"""The result of `bootstrap`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

import numpy as np

from restrap.analysis.answers import ACCELERATION, ERRORS_LOST, ESTIMATE, FIRST, ONE_SIDED, TOO_FEW
from restrap.analysis.bands import pointwise_error
from restrap.analysis.groups import Grouped
from restrap.analysis.intervals import METHODS, Method
from restrap.analysis.inversion import pvalues
from restrap.analysis.outcome import Outcome, Stitched
from restrap.analysis.plans import method_of
from restrap.analysis.transforms import transformed
from restrap.compiler import Array
from restrap.inputs.alignment import by_name
from restrap.inputs.arguments import Alternative, choice, flag, level, side_of
from restrap.inputs.columns import numbers_of
from restrap.results.base import Columns, ReplicateResult, Values, finely, floats
from restrap.results.figures import Intervals, draw_band, draw_forest
from restrap.results.layouts import Kind, band_layout, default_kind, forest_layout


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

    def __init__(self, outcome: Outcome | Stitched | Grouped, confidence_level: float) -> None:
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
        return self._distribution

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
        simultaneous: bool = False,
    ) -> ConfidenceInterval:
        """Give another interval from the same replicates.

        Parameters
        ----------
        confidence_level : float
        method : {"percentile", "basic", "BCa", "normal", "studentized"}, optional
            By default, that of `confidence_interval`.
        alternative : {"two-sided", "less", "greater"}
            "less" gives only an upper limit, and "greater" only a lower one.
        simultaneous : bool
            Widen the intervals until all of them hold at once, with this confidence.

        Returns
        -------
        ConfidenceInterval
        """
        code, side = self._method(method), side_of(alternative)
        confidence_level, grouped = level(confidence_level), self._grouped
        total = np.count_nonzero(grouped.counts) if grouped else self._problem.outputs
        joint = flag(simultaneous, "simultaneous") and total > 1
        error = (1 - confidence_level) / total  # Bonferroni's, which holds between any two groups

        def ask(part: Outcome) -> Array:
            own = 1 - pointwise_error(part, error * part.problem.outputs, side)
            return part.again(part.plan.analysis((code,), own, side))

        if joint and not (grouped and grouped.is_one_each()):
            answers = self._outcome.gather(ask)
        else:
            answers = self._again(code, 1 - error if joint else confidence_level, side)
        self._report(answers, self._outcome.flags & ~(TOO_FEW | ONE_SIDED | ERRORS_LOST))
        return ConfidenceInterval(*(self._shaped(answers[:, FIRST + end].copy()) for end in (0, 1)))

    def _again(self, code: int, confidence_level: float, side: int) -> Array:
        options = (code,), confidence_level, side
        if grouped := self._grouped:
            return grouped.again(lambda plan: plan.analysis(*options))
        return self._outcome.gather(lambda part: part.again(part.plan.analysis(*options)))

    def _method(self, method: Method | None) -> int:
        return method_of(self.method if method is None else method, self._outcome.plan.scheme)

    def _alternative(self) -> Alternative:
        analysis: Any = self._outcome.analysis
        if np.isnan(analysis.ends[0, 0]):
            return "less"
        return "greater" if np.isnan(analysis.ends[1, 0]) else "two-sided"

    def pvalue(
        self, null: Any = 0, method: Method | None = None, *, alternative: Alternative | None = None
    ) -> Values:
        """Test a value, by finding the confidence level at which the interval just reaches it.

        So the p-value is below 0.05 when the 95% interval excludes `null`. Only the normal method
        can give less than 1 / (n_resamples + 1) in one tail.

        Parameters
        ----------
        null : float or array_like
            One value, or one for each of the statistic's. A dict or series is matched by `names`.
        method, alternative : str, optional
            As for `interval`; by default those of `confidence_interval`.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> result = rs.bootstrap([96, 98, 112, 101, 114, 106], rs.mean, rng=1)
        >>> bool(result.pvalue(90) < 0.05 < result.pvalue(102))
        True
        """
        code, side = self._method(method), side_of(alternative, self._alternative())
        if isinstance(null, Mapping) and null.keys() == set(self.names):  # which groups repeat
            null = (
                [null[name] for name in self.names] if self._problem.shape else null[self.names[0]]
            )
        values = numbers_of(by_name(null, self.names, "null", "the result"), "null")
        if values.shape not in ((), self._problem.shape) or not np.isfinite(values).all():
            raise ValueError(
                f"null must be a finite number, or an array of shape {self._problem.shape}, "
                f"not {null}."
            )
        flat = self._problem.flat(np.broadcast_to(values, self._problem.shape).astype(float))[:, 0]
        same = METHODS[code] == self.method
        answers = self._outcome.answers if same else self._again(code, 0.5, 0)
        return self._shaped(pvalues(self._outcome, answers, code, side, flat))

    def transform(
        self,
        function: Callable[..., Any],
        *,
        confidence_level: float | None = None,
        method: Method | None = None,
        alternative: Alternative = "two-sided",
    ) -> "BootstrapResult":
        """Bootstrap a function of the statistic's values, on the same replicates.

        Parameters
        ----------
        function : callable
            Takes the values of one replicate, which their names index as well as their positions.
            Returns a number, an array or a dict.
        confidence_level : float, optional
            By default, that of this result.
        method, alternative
            As for `bootstrap`.

        Returns
        -------
        BootstrapResult
        """
        own = level(self.confidence_level if confidence_level is None else confidence_level)
        outcome = transformed(self._outcome, function, own, method, alternative)
        if self._grouped and isinstance(outcome, Grouped):  # these speak of the whole call
            outcome.problem.data, outcome.scheme = self._problem.data, self._grouped.scheme
        return BootstrapResult(outcome, own)

    def _describe(self) -> tuple[str, Columns, list[str]]:
        error, scheme = self.standard_error / np.sqrt(self.n_resamples), self._outcome.plan.scheme
        scheme = (self._grouped and self._grouped.scheme) or scheme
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
        title = f"Bootstrap of {self._problem.name}: {self.n_resamples:,} resamples{under}"
        return title, columns, [note, *self._notes()]

    def plot(
        self,
        ax: Any = None,
        kind: Kind | None = None,
        *,
        x: Any = None,
        simultaneous: bool = False,
    ) -> Any:
        """Draw the replicates, or for many values their intervals.

        Parameters
        ----------
        ax : matplotlib Axes, or one for each panel, optional
        kind : {"histogram", "forest", "band"}, optional
            By default a histogram for each value. Groups, over 24 values, or several values on one
            Axes give a forest plot if they are named, and otherwise a band.
        x : array_like, optional
            The place of each value along a band.
        simultaneous : bool
            As for `interval`.

        Returns
        -------
        Axes, or an array of them
        """
        if kind is None:
            kind = "band" if x is not None else default_kind(self._problem, self._grouped, ax)
        chosen, joint = choice(kind, "kind", get_args(Kind)), flag(simultaneous, "simultaneous")
        if x is not None and chosen != "band":
            raise ValueError(f"x places the values along a band, but kind is {kind!r}.")
        limits = self.confidence_interval
        if joint:
            alternative = self._alternative()
            limits = self.interval(
                self.confidence_level, alternative=alternative, simultaneous=True
            )
        method = f"simultaneous {self.method}" if joint else self.method
        label = f"{100 * self.confidence_level:.10g}% {method} interval"
        if chosen == "histogram":
            features = [
                {"marks": {"estimate": estimate}, "span": (label, low, high)}
                for estimate, low, high in floats(self.estimate, *limits)
            ]
            return self._plot(ax, "Bootstrap distribution", features)
        estimate, low, high = (np.ravel(values) for values in (self.estimate, *limits))
        drawn = Intervals(
            estimate,
            low,
            high,
            title=f"Estimates with {label}s",
            statistic=self._problem.name,
            contrast=self._contrast(),
            reference=0.0 if self._problem.comparison else None,
        )
        if chosen == "band":
            return draw_band(ax, drawn, band_layout(self._problem, self._grouped, x))
        return draw_forest(ax, drawn, forest_layout(self._problem, self._grouped))
