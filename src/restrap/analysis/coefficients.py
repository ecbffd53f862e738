"""For the test of one regression coefficient: its checks, and the interval that inverts it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats, Floats2, kernel
from restrap.inputs.arguments import whole
from restrap.kernels.least_squares import basis, fit, leverages, one_minus_leverage
from restrap.schemes.responses import Responses


@kernel
def _leverages(table: Floats2, intercept: bool) -> Floats:
    return leverages(basis(fit(table, 0, table.shape[1], intercept), table, 0, table.shape[1]))


def check_leverage(sampler: Responses, table: Array) -> None:
    """Refuse a regression that leaves no residual to redraw, or none for a row that needs one."""
    leverage = _leverages(table, sampler.intercept)
    if not np.isfinite(leverage).all():
        raise ValueError("data has predictors that are rank-deficient or not finite.")
    if np.isnan(one_minus_leverage(leverage.min() if sampler.clustered else leverage.max())):
        raise ValueError(
            f"data has a row that the regression fits exactly (leverage 1, at position "
            f"{leverage.argmax()}), so its residual shows no error. Drop it, or merge its category."
        )


def position_of(term: Any, names: list[str]) -> int:
    if not isinstance(term, str):
        return whole(term, "term", 0, len(names) - 1)
    if names.count(term) != 1:
        raise ValueError(f"term must be a position or name one of {names[:20]}, not {term!r}.")
    return names.index(term)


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
