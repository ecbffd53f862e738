"""The results of `permutation_test` and `monte_carlo_test`, and what all tests' have in common."""

import math
from typing import Any

import numpy as np

from restrap.analysis.answers import AT_LEAST, AT_MOST, ESTIMATE, TOLERANCE
from restrap.analysis.groups import Grouped
from restrap.analysis.max_t import adjusted_pvalues
from restrap.analysis.outcome import Outcome, Stitched
from restrap.analysis.tests import MONTE_CARLO_ERROR, PVALUE, Test
from restrap.compiler import Array
from restrap.inputs.arguments import ALTERNATIVES
from restrap.results.base import Columns, ReplicateResult, Values, floats, rate_error
from restrap.results.figures import Intervals, draw_forest
from restrap.results.layouts import forest_layout


class HypothesisResult(ReplicateResult):
    """A null distribution and the p-value that it gives.

    Attributes
    ----------
    statistic, pvalue : float or ndarray
        A two-sided p-value is twice the smaller tail, and ties count in both. That of
        `coefficient_test` compares sizes instead.
    monte_carlo_error : float or ndarray
        The standard error of `pvalue`; 0 if the test is exact.
    exact : bool
        Whether every arrangement was enumerated.
    null_hypothesis : str
    key : Key
        Pass it as `rng` to repeat the run.
    """

    _title = ""

    def __init__(self, outcome: Outcome | Stitched | Grouped, null: str) -> None:
        super().__init__(outcome)
        self._test: Test = outcome.analysis  # type: ignore[assignment]
        self._side, self.null_hypothesis = self._test.side, null
        if isinstance(outcome, Grouped):
            self.exact = bool(outcome.exact[outcome.counts > 0].all())
        elif isinstance(outcome, Stitched):
            self.exact = all(part.analysis.replicator.exact for part in outcome.parts)
        else:
            self.exact = outcome.analysis.replicator.exact
        self._adjusted: Array | None = None
        self.statistic: Values = self._answer(ESTIMATE)
        self.pvalue: Values = self._answer(PVALUE)
        self.monte_carlo_error: Values = self._answer(MONTE_CARLO_ERROR)

    @property
    def alternative(self) -> str:
        """The side that was tested."""
        return next(name for name, side in ALTERNATIVES.items() if side == self._side)

    @property
    def null_distribution(self) -> Array | Any:
        """The replicates, along the first axis; None under ``keep=False``."""
        values = self._distribution
        return values if values is None or values.ndim == 1 else np.moveaxis(values, -1, 0)

    @property
    def adjusted_pvalue(self) -> Values:
        """The p-values corrected for testing every value at once, by Westfall and Young's max-T.

        Groups, and variables with different gaps, have no resamples in common. So they share the
        level in proportion to their numbers of values, as in Bonferroni's correction.
        """
        if self._adjusted is None:
            grouped = self._grouped
            total = np.count_nonzero(grouped.counts) if grouped else self._problem.outputs

            def adjust(part: Outcome) -> Array:
                return adjusted_pvalues(part, self._side) * (total / part.problem.outputs)

            alone = grouped and grouped.is_one_each()
            found = self._answer(PVALUE) * total if alone else self._outcome.gather(adjust)
            self._adjusted = np.minimum(found, 1)
        return self._problem.shaped(self._adjusted.copy())

    def _describe(self) -> tuple[str, Columns, list[str]]:
        error = self.monte_carlo_error
        columns: Columns = {
            "name": (self.names, None),
            "statistic": (self.statistic, 0),
            "pvalue": (self.pvalue, error),
            "monte carlo error": (error, error),
        }
        if self._problem.shape:
            adjusted = self.adjusted_pvalue
            spread = 0 if self.exact else rate_error(adjusted, self._counts())
            columns["adjusted pvalue"] = (adjusted, spread)
        count = (
            f"exact, {'up to ' * bool(self._grouped)}{self.n_resamples:,} arrangements"
            if self.exact
            else f"{self.n_resamples:,} resamples"
        )
        notes = [f"Null hypothesis: {self.null_hypothesis}. Alternative: {self.alternative}."]
        notes += ["Permuting does not test the intercept."] * self._test.untested
        return f"{self._title}: {count}", columns, notes + self._notes()

    def plot(self, ax: Any = None) -> Any:
        """Draw the null distribution with the observed value and its tail, a panel for each value.

        For many groups it draws their p-values, with bars of 1.96 Monte Carlo errors. Takes and
        returns matplotlib axes.
        """
        if self._grouped:
            found, reach = np.ravel(self.pvalue), 1.96 * self.monte_carlo_error
            drawn = Intervals(
                found,
                np.maximum(found - reach, 0),
                np.minimum(found + reach, 1),
                title=f"{self._title} of {self._problem.name}",
                statistic="p-value",
                contrast=self._contrast(),
                reference=0.05,
            )
            return draw_forest(ax, drawn, forest_layout(self._problem, self._grouped))
        lower = self._answer(AT_MOST) <= self._answer(AT_LEAST)
        each = floats(self.statistic, self.pvalue, lower, self._answer(TOLERANCE))
        features = [{"marks": {"observed": own[0]}, "tails": self._tails(*own)} for own in each]
        return self._plot(ax, "Null distribution", features)

    def _tails(
        self, observed: float, pvalue: float, lower_is_smaller: float, tolerance: float
    ) -> tuple[str, float, float]:
        """Label the replicates that count, ties included, and give the limits that they reach."""
        label = f"p = {pvalue:.3g}"
        if not self._side and self._test.folded:
            return label, tolerance - abs(observed), abs(observed) - tolerance
        if not self._side:
            label += " (twice this tail)"
        if self._side < 0 or (not self._side and lower_is_smaller):
            return label, observed + tolerance, np.inf
        return label, -np.inf, observed - tolerance


class PermutationTestResult(HypothesisResult):
    """The result of `permutation_test`. See `HypothesisResult`."""

    _title = "Permutation test"


class MonteCarloTestResult(HypothesisResult):
    """The result of `monte_carlo_test`. See `HypothesisResult`.

    Many variables share one null distribution, so `adjusted_pvalue` is then Bonferroni's.
    """

    _title = "Monte Carlo test"

    def _shaped(self, values: Array) -> Any:
        if self._problem.parts:
            return super()._shaped(values)
        shape, variables = self._problem.shape, len(self._problem.data.variables)
        own = shape[: len(shape) - variables]
        return values[: math.prod(own)].reshape((*own, *(1,) * variables, *values.shape[1:]))[()]
