"""What the normal approximation and classical regression theory say, to set beside a simulation."""

from typing import Any

import numpy as np

from restrap.analysis.classical import classical_errors, errors_of_means
from restrap.estimators.base import estimate
from restrap.estimators.models import design_of
from restrap.inputs.arguments import Alternative, level, real, side_of
from restrap.inputs.columns import numbers_of
from restrap.inputs.missing import NanPolicy
from restrap.results.base import Columns, StatisticResult, Values, finely
from restrap.results.bootstrap import ConfidenceInterval
from restrap.results.figures import draw_curve
from restrap.statistics.bind import bind
from restrap.statistics.models import Model
from restrap.statistics.one_sample import mean
from restrap.statistics.problem import Problem
from restrap.statistics.regression import OLS, ols

__all__ = ["NormalMean", "OLSTable", "normal_mean", "ols_table"]


class NormalMean(StatisticResult):
    """A sample mean, taken to be normally distributed about the population's.

    Attributes
    ----------
    estimate, standard_error : float
    """

    def __init__(self, problem: Problem, standard_error: float) -> None:
        self._problem = problem
        self.estimate: np.float64 = problem.estimate[0]
        self.standard_error = np.float64(standard_error)

    def _score(self, mu: Any, name: str) -> Any:
        values = numbers_of(mu, name)
        if not np.isfinite(values).all():
            raise ValueError(f"{name} must be finite.")
        return (self.estimate - values.astype(np.float64)) / self.standard_error

    def interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Give the estimate, plus and minus a normal quantile times the standard error."""
        from scipy.special import ndtri

        margin = -ndtri((1 - level(confidence_level)) / 2) * self.standard_error
        return ConfidenceInterval(self.estimate - margin, self.estimate + margin)

    def pvalue(self, mu: Any, alternative: Alternative = "two-sided") -> Values:
        """Give the chance of a mean this high ("greater"), low ("less") or far, if `mu` is true."""
        from scipy.special import ndtr

        score, side = self._score(mu, "mu"), side_of(alternative)
        return ndtr(-side * score) if side else 2 * ndtr(-abs(score))

    def likelihood(self, grid: Any) -> Values:
        """Give the density of the estimate under each candidate for the population's mean."""
        scale = np.sqrt(2 * np.pi) * self.standard_error
        return np.exp(-(self._score(grid, "grid") ** 2) / 2) / scale

    def _describe(self) -> tuple[str, Columns, list[str]]:
        (low, high), error = self.interval(), self.standard_error
        values = {"estimate": self.estimate, "standard error": error, "low": low, "high": high}
        columns: Columns = {name: finely(value, error) for name, value in values.items()}
        return "Normal approximation for the mean", columns, ["95% interval.", *self._notes()]

    def plot(self, ax: Any = None, *, grid: Any = None) -> Any:
        """Draw the likelihood over `grid`. Takes and returns matplotlib axes."""
        if grid is None:
            grid = self.estimate + self.standard_error * np.linspace(-4, 4, 201)
        marks, heights = {"estimate": float(self.estimate)}, np.asarray(self.likelihood(grid))
        return draw_curve(ax, np.asarray(grid), heights, marks, "population mean", "likelihood")


def normal_mean(
    x: Any, *, sigma: float | None = None, nan_policy: NanPolicy | None = None
) -> NormalMean:
    """Apply the normal approximation to the mean of one sample.

    Parameters
    ----------
    x : array_like
    sigma : float, optional
        The population's standard deviation; by default the sample's.
    nan_policy : {"raise", "omit"}, optional

    Returns
    -------
    NormalMean

    Examples
    --------
    >>> float(rs.theory.normal_mean([1, 3, 5, 7], sigma=2).pvalue(4, "greater"))
    0.5
    """
    problem = bind((x,), mean, nan_policy=nan_policy, least=2 if sigma is None else 1, argument="x")
    if problem.shape:
        raise ValueError("x must be one sample, with one dimension.")
    if sigma is not None:
        if not real(sigma, "sigma") > 0:
            raise ValueError(f"sigma must be positive, not {sigma}.")
        return NormalMean(problem, float(sigma) / np.sqrt(problem.table.size))
    error = estimate(errors_of_means(1)[0], problem.table, problem.samples)[0]
    if error == 0:
        raise ValueError("x is constant, so it shows no standard error. Give sigma.")
    return NormalMean(problem, error)


class OLSTable(StatisticResult):
    """The classical regression table, for independent errors of one variance.

    Attributes
    ----------
    estimate, standard_error, statistic, pvalue : ndarray
        One for each term: the coefficient, its standard error, t, and the two-sided p-value.
    degrees_of_freedom : int
    """

    def __init__(self, problem: Problem) -> None:
        from scipy.special import stdtr

        self._problem, (errors, self.degrees_of_freedom) = problem, classical_errors(problem)
        self.estimate = problem.estimate
        self.standard_error = estimate(errors, problem.table, problem.samples)
        with np.errstate(divide="ignore", invalid="ignore"):
            self.statistic = self.estimate / self.standard_error
        self.pvalue = 2 * stdtr(self.degrees_of_freedom, -abs(self.statistic))

    def _describe(self) -> tuple[str, Columns, list[str]]:
        columns: Columns = {
            "name": (self.names, None),
            "estimate": finely(self.estimate, self.standard_error),
            "standard error": finely(self.standard_error, self.standard_error),
            "statistic": finely(self.statistic, 1),
            "pvalue": finely(self.pvalue, self.pvalue),
        }
        title = f"Least squares: {self.degrees_of_freedom:,} degrees of freedom"
        return title, columns, self._notes()


def ols_table(data: Any, model: OLS = ols, *, nan_policy: NanPolicy | None = None) -> OLSTable:
    """Fit least squares, with classical standard errors and t tests.

    Parameters
    ----------
    data : (X, y), or a frame if `model` has a formula
    model : OLS
    nan_policy : {"raise", "omit"}, optional

    Returns
    -------
    OLSTable

    Examples
    --------
    >>> rs.theory.ols_table(([0, 1, 2, 3], [1, 3, 2, 6])).estimate.round(3)
    array([0.9, 1.4])
    """
    problem = bind(data, model, nan_policy=nan_policy) if isinstance(model, Model) else None
    if not (problem and design_of(problem.estimator)):
        raise TypeError(f"model must be an OLS, such as rs.OLS('y ~ x'), not {model!r}.")
    if classical_errors(problem)[1] < 1:
        raise ValueError("data has as many terms as rows, which leaves no residual for the errors.")
    return OLSTable(problem)
