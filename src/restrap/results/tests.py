"""The results of `permutation_test`, `monte_carlo_test` and `coefficient_test`."""

import dataclasses
from typing import Any

import numpy as np

from restrap.inference.analyses import Test
from restrap.inference.coefficients import as_t, boundary
from restrap.inference.max_t import adjusted_pvalues
from restrap.inference.nulls import null_replicates
from restrap.inference.passes import Execution
from restrap.inference.pvalues import pvalues
from restrap.inputs.arguments import ALTERNATIVES, level
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key
from restrap.reducers.protocol import observe
from restrap.results.base import Columns, ReplicateResult, Values, finely, floats
from restrap.results.bootstrap import ConfidenceInterval
from restrap.statistics.bound import Bound


class HypothesisResult(ReplicateResult):
    """A null distribution and the p-value that it gives.

    Attributes
    ----------
    statistic, pvalue : float or ndarray
        A two-sided p-value is twice the smaller tail, and ties count in both.
    monte_carlo_error : float or ndarray
        The standard error of `pvalue`; 0 if the test is exact.
    exact : bool
        Whether every arrangement was enumerated.
    null_hypothesis : str
    key : Key
        Pass it as `rng` to repeat the run.
    """

    _title = ""

    def __init__(self, bound: Bound, test: Test, null: str, key: Key, execution: Execution) -> None:
        replicates = null_replicates(bound, test, key, execution)
        super().__init__(bound, replicates, key)
        self._side, self.exact, self.null_hypothesis = test.side, test.exact, null
        self._pvalues = pvalues(replicates.tails(), bound.estimate, test.side, test.exact)
        self._adjusted: Array | None = None
        replicates.detach()
        self.statistic: Values = bound.shaped(bound.estimate.copy())
        self.pvalue: Values = bound.shaped(self._pvalues[0].copy())
        self.monte_carlo_error: Values = bound.shaped(self._pvalues[1])

    @property
    def alternative(self) -> str:
        """The side that was tested."""
        return next(name for name, side in ALTERNATIVES.items() if side == self._side)

    @property
    def null_distribution(self) -> Array | Any:
        """The replicates, along the first axis; None under ``keep=False``."""
        values = self._distribution()
        return values if values is None or values.ndim == 1 else np.moveaxis(values, -1, 0)

    @property
    def adjusted_pvalue(self) -> Values:
        """The p-values corrected for testing every value at once, by Westfall and Young's max-T."""
        if self._adjusted is None:
            self._adjusted = adjusted_pvalues(self._replicates, self._pvalues[0], self._side)
        return self._bound.shaped(self._adjusted.copy())

    def _describe(self) -> tuple[str, Columns, list[str]]:
        error = self.monte_carlo_error
        columns: Columns = {
            "name": (self.names, None),
            "statistic": (self.statistic, 0),
            "pvalue": (self.pvalue, error),
            "monte carlo error": (error, error),
        }
        if self._bound.shape:
            adjusted = self.adjusted_pvalue
            spread = np.sqrt(adjusted * (1 - adjusted) / self.n_resamples) * (not self.exact)
            columns["adjusted pvalue"] = (adjusted, spread)
        count = (
            f"exact, {self.n_resamples:,} arrangements"
            if self.exact
            else f"{self.n_resamples:,} resamples"
        )
        notes = [f"Null hypothesis: {self.null_hypothesis}. Alternative: {self.alternative}."]
        return f"{self._title}: {count}", columns, notes + self._notes()

    def plot(self, ax: Any = None) -> Any:
        """Draw the null distribution with the observed value and its tail, a panel for each value.

        Takes and returns matplotlib axes.
        """
        tails, slack, features = self._replicates.tails(), self._replicates.tolerance, []
        lower = self._bound.shaped(tails[:, 1] <= tails[:, 2])
        for value, p, low, near in floats(
            self.statistic, self.pvalue, lower, self._bound.shaped(slack)
        ):
            left = self._side < 0 if self._side else low
            label = f"p = {p:.3g}" + " (twice this tail)" * (not self._side)
            tail = (label, value + near, np.inf) if left else (label, -np.inf, value - near)
            features.append({"marks": {"observed": value}, "tails": tail})
        return self._plot(ax, "Null distribution", features)


class PermutationTestResult(HypothesisResult):
    """The result of `permutation_test`. See `HypothesisResult`."""

    _title = "Permutation test"


class MonteCarloTestResult(HypothesisResult):
    """The result of `monte_carlo_test`. See `HypothesisResult`.

    Many variables share one null distribution, so `adjusted_pvalue` is then Bonferroni's.
    """

    _title = "Monte Carlo test"

    def _shaped(self, values: Array) -> Any:
        shape, variables = self._bound.shape, len(self._bound.data.variables)
        own = shape[: len(shape) - variables]
        return values.reshape((*own, *(1,) * variables, *values.shape[1:]))[()]


class CoefficientTestResult(HypothesisResult):
    """The result of `coefficient_test`, whose `statistic` is the robust t. See `HypothesisResult`.

    Attributes
    ----------
    term : str
    estimate : float
    standard_error : float
        HC3, or cluster-robust (CR1).
    """

    _title = "Coefficient test"

    def __init__(self, bound: Bound, test: Test, null: str, key: Key, execution: Execution) -> None:
        core, self._test = test.core, test
        self.term: str = bound.labels()[core.term]
        self.estimate: np.float64 = bound.estimate[core.term]
        errors = observe(core._replace(term=-1), bound.table, bound.samples)
        self.standard_error: np.float64 = errors[core.term]
        t = observe(core, bound.table, bound.samples)
        super().__init__(as_t(bound, t, self.term), test, null, key, execution)

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Find the values that the same test, on the same resamples, does not reject.

        Parameters
        ----------
        confidence_level : float

        Returns
        -------
        ConfidenceInterval
            An end is infinite if the test is one-sided, or has too few patterns ever to reject.
        """
        alpha, (bound, test) = round(1 - level(confidence_level), 14), (self._bound, self._test)
        execution = Execution(False, self._replicates.execution.workers, False)

        def limit(side: int) -> float:
            def accepts(value: float) -> bool:
                moved = test._replace(core=test.core._replace(value=value))
                t = observe(moved.core, bound.table, bound.samples)
                tails = null_replicates(
                    dataclasses.replace(bound, estimate=t), moved, self.key, execution
                ).tails()
                return pvalues(tails, t, side, test.exact)[0, 0] > (
                    alpha if test.side else alpha / 2
                )

            if test.side == -side:
                return -side * np.inf
            if not self.standard_error > 0:
                return self.estimate + self.standard_error
            return boundary(accepts, float(self.estimate), -side * float(self.standard_error))

        return ConfidenceInterval(np.float64(limit(1)), np.float64(limit(-1)))

    def _describe(self) -> tuple[str, Columns, list[str]]:
        (title, columns, notes), error = super()._describe(), self.standard_error
        own: Columns = {
            "estimate": finely(self.estimate, error),
            "standard error": finely(error, error),
        }
        del columns["name"]
        return title, {"name": ([self.term], None), **own, **columns}, notes
