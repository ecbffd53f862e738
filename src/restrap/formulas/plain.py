"""The value of an expression on the data, which decides the branch that a trace follows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.formulas.expressions import Expression, walk


def _mean(x: Any, weights: Any) -> Any:
    weights = np.broadcast_to(weights, x.shape)
    return np.where(weights != 0, weights * x, 0).sum() / weights.sum()


def _scatter(x: Any, y: Any, weights: Any) -> Any:
    n = np.broadcast_to(weights, x.shape).sum()
    return n * n * _mean((x - _mean(x, weights)) * (y - _mean(y, weights)), weights)


def _l_statistic(detail: tuple[float, bool], x: Any, mask: Any = None) -> Any:
    fraction, trims = detail
    x = np.sort(x if mask is None else x[mask != 0])
    cut = int(fraction * len(x))
    return x[cut : len(x) - cut].mean() if trims else np.quantile(x, fraction)


def _rank_sum(inclusive: bool, x: Any, y: Any, weights: Any) -> Any:
    order = np.argsort(y)
    running = np.append(0, np.broadcast_to(weights, y.shape)[order].cumsum())
    return running[np.searchsorted(y[order], x, "right" if inclusive else "left")]


# Every other operation is NumPy's function of the same name.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "constant": float,
    "mean": _mean,
    "scatter": _scatter,
    "l_statistic": _l_statistic,
    "rank_sum": _rank_sum,
    "range": np.ptp,
    "power_of_two": lambda x: 1.0,  # a scale, which cancels out of any formula
    "erfc": np.vectorize(math.erfc),
}


def evaluate(root: Expression, known: dict[Expression, Any]) -> Any:
    """Add the value of `root`, and of its parts, to those `known`, which include the leaves."""
    with np.errstate(all="ignore"):
        for part in walk([root], known.__contains__):
            if part not in known:
                function = FUNCTIONS.get(part.operation) or getattr(np, part.operation)
                detail = () if part.detail is None else (part.detail,)
                operands = (np.asarray(known[each], float) for each in part.operands)
                known[part] = function(*detail, *operands)
    return np.asarray(known[root], float)
