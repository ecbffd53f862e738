"""Textbook standard errors and their degrees of freedom, to set beside resampling."""

import math
from typing import NamedTuple

import numpy as np

from restrap.kernels.compiler import Array, kernel
from restrap.kernels.least_squares import basis, fit
from restrap.reducers.protocol import evaluate
from restrap.statistics.base import Statistic
from restrap.statistics.one_sample import mean
from restrap.statistics.regression import OLS


@kernel
def _ols_errors(table: Array, edges: Array, intercept: bool) -> Array:
    terms = table.shape[0] - 1 + intercept
    out = np.empty((terms, edges.size - 1))
    for r in range(edges.size - 1):
        fitted, n = fit(table, edges[r], edges[r + 1], intercept), edges[r + 1] - edges[r]
        residuals, scale = basis(fitted, table, edges[r], edges[r + 1])[-1], fitted.scales[-1]
        total = 0.0
        for residual in residuals:
            total += (residual * scale) ** 2
        for j in range(terms):
            length = 0.0
            for value in fitted.transform[j]:
                length = math.hypot(length, value)
            out[j, r] = length * math.sqrt(total / (n - terms)) / scale if n > terms else np.nan
    return out


def has_theory(statistic: Statistic | None) -> bool:
    return str(statistic) in ("mean", "mean_difference") or isinstance(statistic, OLS)


def classical(statistic: Statistic, table: Array, edges: Array, count: int) -> tuple[Array, Array]:
    """Give the standard errors (outputs x data sets), and their degrees of freedom."""
    sizes = np.diff(edges[: (edges.size - 1) // count + 1])
    if isinstance(statistic, OLS):
        errors = _ols_errors(table, edges, statistic.intercept)
        return errors, sizes - len(errors)
    errors = np.empty((len(table) * sizes.size, count))
    evaluate(mean.errors, table, edges, False, errors, (0, count))
    if sizes.size == 1:
        return errors, sizes - 1
    both = np.hypot(errors[::2], errors[1::2])  # Welch and Satterthwaite
    with np.errstate(invalid="ignore"):
        shares = (errors[::2] / both) ** 4 / (sizes[0] - 1) + (errors[1::2] / both) ** 4 / (
            sizes[1] - 1
        )
    return both, 1 / shares


class TIntervals(NamedTuple):
    """The core whose outputs are the classical limits, as (2 x the statistic's outputs)."""

    statistic: Statistic
    chance: float  # of lying below the upper limit
    paired: bool

    def evaluate(
        self, table: Array, edges: Array, redo: bool, out: Array, span: tuple[int, int]
    ) -> None:
        from scipy.special import stdtrit

        to, count = span
        statistic = self.statistic
        if self.paired:  # a mean difference is then the mean of the differences
            pairs = table.reshape(len(table), count, 2, -1)
            table = (pairs[:, :, 0] - pairs[:, :, 1]).reshape(len(table), -1)
            statistic, edges = mean, edges[::2] // 2
        errors, freedom = classical(statistic, table, edges, count)
        estimates, margins = np.empty_like(errors), errors * stdtrit(freedom, self.chance)
        evaluate(statistic.core, table, edges, False, estimates, (0, count))
        out[:, to : to + count] = np.vstack([estimates - margins, estimates + margins])
