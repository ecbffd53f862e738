"""Ordinary least squares."""

from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.estimators.base import Estimator
from restrap.estimators.regression import Coefficients
from restrap.formulas.expressions import Expression, unit
from restrap.inputs.arguments import MOST_TERMS, flag
from restrap.inputs.data import Data
from restrap.inputs.formulas import model_columns
from restrap.kernels.least_squares import is_regular
from restrap.statistics.base import Statistic
from restrap.statistics.definition import Samples


class OLS(Statistic):
    """Least-squares coefficients of data ``(X, y)``, with the intercept first.

    Parameters
    ----------
    formula : str, optional
        A model such as ``"height ~ weight + C(type)"``, for data that is a pandas or polars
        frame. It needs the extra ``restrap[formula]``. Formulas run Python code, so take none
        from a source that you do not trust.
    intercept : bool
        False fits through the origin.

    Examples
    --------
    >>> rs.OLS(intercept=False)([1, 2, 4], [2, 4, 8]).round(12)
    array([2.])
    """

    several = True

    def __init__(self, formula: str | None = None, intercept: bool = True) -> None:
        if not isinstance(formula, str | None):
            raise TypeError(f"formula must be text, such as 'y ~ x', not {formula!r}.")
        self.formula, self.intercept = formula, flag(intercept, "intercept")
        super().__init__(
            "ols" if formula is None else f"OLS({formula!r})",
            None,
            columns=2,
            whole_rows=True,
            permutation_type="pairings",
        )

    def expressions(self, samples: Samples, permuted: bool) -> list[Expression] | None:
        if not permuted or len(samples[0]) != 2:
            return None
        x_unit, y_unit = map(unit, samples[0])
        x, y = samples[0][0] * (1 / x_unit), samples[0][1] * (1 / y_unit)
        if not self.intercept:
            return [(x * y).sum() / (x * x).sum() * (y_unit / x_unit)]
        slope = x.cov(y) / x.var()
        return [(y.mean() - slope * x.mean()) * y_unit, slope * (y_unit / x_unit)]

    def model(self, width: int) -> Estimator:
        return Coefficients(width, width - 1 + self.intercept, self.intercept)

    def adapt(self, data: Any) -> tuple[Statistic, Any]:
        if self.formula is None:
            return self, data
        predictors, response, intercept = model_columns(self.formula, data, self.intercept)
        return OLS(self.formula, intercept), (predictors, response)

    def terms(self, data: Data) -> list[str]:
        predictors, name = data.samples[0][0], data.names[0][0].partition(" in group ")[0]
        if predictors.ndim == 1:
            names = ["x" if "[" in name else name]
        else:
            names = data.variable_names or [f"x{j + 1}" for j in range(len(predictors))]
        return ["Intercept", *names] if self.intercept else names

    def check_shape(self, data: Data) -> None:
        terms = self.terms(data)
        if not terms:
            raise ValueError("data has no predictors, and the model has no intercept.")
        if len(terms) > MOST_TERMS:
            raise ValueError(f"data has {len(terms)} regression terms; the limit is {MOST_TERMS}.")
        for (predictors, response), names in zip(data.samples, data.names, strict=True):
            rows = response.shape[-1]
            if response.size != rows:
                raise ValueError(f"{names[1]} must be one response, with one value for each row.")
            if predictors.size != rows * (len(terms) - self.intercept):
                raise ValueError(f"{names[0]} must have the same predictors as the first sample.")
            if rows < len(terms):
                raise ValueError(f"{names[0]} has {rows} rows, too few for {len(terms)} terms.")

    def check_values(self, data: Data, table: Array) -> None:
        terms, low = self.terms(data), 0
        for rows, names in zip(data.sizes, data.names, strict=True):
            if not is_regular(table, low, low + rows, self.intercept):
                raise ValueError(self._explain_rank(table[:, low : low + rows], terms, names[0]))
            low += rows

    def _explain_rank(self, table: Array, terms: list[str], name: str) -> str:
        good, bad = 0, len(table) - 1  # numbers of predictors
        while bad - good > 1:
            some = np.ascontiguousarray(table[: (good + bad) // 2 + 1])
            singular = not is_regular(some, 0, some.shape[1], self.intercept)
            good, bad = (good, len(some) - 1) if singular else (len(some) - 1, bad)
        return (
            f"{name} is rank-deficient: {terms[good + self.intercept]} is constant, or a "
            "combination of the terms before it. Drop it"
            + " (the intercept is added for you)" * self.intercept
            + "."
        )


ols = OLS()
