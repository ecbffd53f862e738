"""For tests of regression coefficients: their checks, and the interval that inverts one."""

from collections.abc import Callable

import numpy as np

from restrap.compiler import Array, Floats, Floats2, kernel
from restrap.kernels.designs import Design, level_numbers
from restrap.kernels.factors import MOST_FACTORISED, count_levels
from restrap.kernels.least_squares import one_minus_leverage
from restrap.schemes.responses import Responses


@kernel
def _leverages(design: Design, table: Floats2, by_row: bool) -> Floats:
    return design.decompose(table, by_row).leverage


def check_leverage(sampler: Responses, table: Array) -> None:
    """Refuse a regression that leaves no residual to redraw, or none for a row that needs one."""
    design, clustered = sampler.design, sampler.clustered
    minor = sum(sorted(map(count_levels, level_numbers(design, table)))[:-1])
    if not clustered and minor > MOST_FACTORISED:
        raise ValueError(
            f"scheme redraws single rows, which needs their leverages, and those allow at most "
            f"{MOST_FACTORISED:,} absorbed levels beside the largest factor's, not {minor:,}. "
            "Use Wild(clusters=...)."
        )
    leverage = _leverages(design, table, not clustered)
    if not np.isfinite(leverage).all():
        raise ValueError("data has predictors that are rank-deficient or not finite.")
    rows, parameters, clusters = design.sizes(table, sampler.owners[: len(leverage) * clustered])
    if np.isnan(one_minus_leverage(leverage.min() if clustered else leverage.max())):
        raise ValueError(
            f"data has a row that the regression fits exactly (leverage 1, at position "
            f"{leverage.argmax()}), so its residual shows no error. Drop it, or merge its category."
        )
    if rows <= parameters or (clustered and clusters < 2):
        raise ValueError("data leaves no residual, or only one cluster, once the model is fitted.")
    if rows < len(leverage) and not sampler.values.size:
        raise ValueError(
            f"data has {len(leverage) - rows:,} row(s) alone in an absorbed level, whose residuals "
            "show no error. Drop them, or use Wild()."
        )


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
