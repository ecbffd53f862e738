"""The test of one regression coefficient, and the interval that inverts it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.designs.responses import Responses
from restrap.inference.analyses import Test
from restrap.inference.permuting import count_of, resamples_of, side_of
from restrap.inference.preparing import rounding_of, rows_of
from restrap.inputs.arguments import real, whole
from restrap.kernels.compiler import Array
from restrap.kernels.least_squares import basis, fit, leverages, spare
from restrap.reducers.linear import Scores
from restrap.schemes.responses import ResponseScheme, Wild, unchanged
from restrap.statistics.bind import bind
from restrap.statistics.bound import Bound
from restrap.statistics.regression import OLS, ols


def check_leverage(design: Responses, table: Array) -> None:
    """Refuse a regression that leaves no residual to redraw, or none for a row that needs one."""
    n = table.shape[1]
    leverage = leverages(basis(fit(table, 0, n, design.intercept), table, 0, n))
    if not np.isfinite(leverage).all():
        raise ValueError("data has predictors that are rank-deficient or not finite.")
    exact = np.isnan(spare(leverage))
    if exact.all() if design.clustered else exact.any():
        raise ValueError(
            f"data has a row that the regression fits exactly (leverage 1, at position "
            f"{leverage.argmax()}), so its residual shows no error. Drop it, or merge its category."
        )


def _position(term: Any, names: list[str]) -> int:
    if not isinstance(term, str):
        return whole(term, "term", 0, len(names) - 1)
    if names.count(term) != 1:
        raise ValueError(f"term must be a position or name one of {names[:20]}, not {term!r}.")
    return names.index(term)


def plan_coefficient(
    data: Any,
    term: Any,
    *,
    value: Any = 0,
    scheme: Any = None,
    alternative: str | None = None,
    n_resamples: Any = 9999,
    model: Any = ols,
    nan_policy: str | None = None,
    simulated: bool = False,
) -> tuple[Bound, Test, str]:
    scheme, value = Wild() if scheme is None else scheme, real(value, "value")
    (asked, most), side = resamples_of(n_resamples), side_of(alternative)
    if not isinstance(scheme, ResponseScheme):
        raise ValueError(f"scheme must be Wild or Residuals, not {scheme}. Try Wild(clusters=...).")
    if not isinstance(model, OLS):
        raise TypeError(f"model must be an OLS, such as rs.OLS('y ~ x'), not {model!r}.")
    bound = bind(data, model, labels=scheme.labels(), nan_policy=nan_policy, simulated=simulated)
    assert isinstance(bound.statistic, OLS) and bound.terms
    position = _position(term, bound.terms)
    design, ways = scheme.redraw(rows_of(bound), bound.statistic.intercept, most)
    if not simulated:
        check_leverage(design, bound.table)
    core = Scores(position, value, unchanged(design))
    test = Test(core, design, *count_of(asked, ways), side, rounding_of(bound))
    return bound, test, f"the coefficient of {bound.terms[position]} is {value:g}"


def as_t(bound: Bound, t: Array, term: str) -> Bound:
    return dataclasses.replace(bound, name=f"t of {term}", estimate=t, shape=(), terms=None)


def boundary(accepts: Callable[[float], bool], estimate: float, step: float) -> float:
    """Find where a test starts to reject, going from the estimate in the direction of `step`."""
    inside, outside = 0.0, 2.0
    if not accepts(estimate):  # a one-sided level above about a half: the boundary lies behind
        return boundary(lambda value: not accepts(value), estimate, -step)
    while accepts(estimate + outside * step):
        inside, outside = outside, 2 * outside
        if outside > 2**20:
            return step * np.inf
    while outside - inside > 1e-7 * max(outside, 1):
        middle = (inside + outside) / 2
        inside, outside = (
            (middle, outside) if accepts(estimate + middle * step) else (inside, middle)
        )
    return estimate + inside * step
