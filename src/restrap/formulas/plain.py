"""Formulas in plain NumPy, for one data set: in doubles, or in decimals of any precision.

This is slow. It decides the branch that a trace follows, and the ties beside outliers so extreme
that twice double precision does not suffice.
"""

import decimal
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from restrap.formulas.expressions import ARITHMETIC, COMPARISONS, Expression, column, walk
from restrap.kernels.positions import KINDS, TRIMMED


def _mean(x: Any, weights: Any) -> Any:
    x, weights = np.broadcast_arrays(x, weights)
    return (weights * x)[weights != 0].sum() / weights.sum()


def _scatter(x: Any, y: Any, weights: Any) -> Any:
    n = np.broadcast_to(weights, x.shape).sum()
    return n * n * _mean((x - _mean(x, weights)) * (y - _mean(y, weights)), weights)


def _l_statistic(detail: tuple[float, int], x: Any, mask: Any = None) -> Any:
    (fraction, kind), x = detail, np.sort(x if mask is None else x[mask != 0])
    if kind == TRIMMED:
        cut = int(fraction * len(x))
        return x[cut : len(x) - cut].sum() / (len(x) - 2 * cut)
    if x.dtype != object:
        return np.quantile(x, fraction, method=KINDS[kind])  # type: ignore[call-overload]
    rank, share = divmod(decimal.Decimal(repr(fraction)) * (len(x) - 1), 1)
    return x[int(rank)] + share * (x[int(rank) + (share > 0)] - x[int(rank)])


def _rank_sum(inclusive: bool, x: Any, y: Any, weights: Any) -> Any:
    order = np.argsort(y)
    running = np.append(0, np.broadcast_to(weights, y.shape)[order].cumsum())
    return running[np.searchsorted(y[order], x, "right" if inclusive else "left")]


# Every other operation is NumPy's function of the same name.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "constant": float,
    "mean": _mean,
    "scatter": _scatter,
    "l_statistic": _l_statistic,
    "rank_sum": _rank_sum,
    "range": np.ptp,
    "power_of_two": lambda x: 1.0,  # a scale, which cancels out of any formula
    "erfc": np.vectorize(math.erfc),
}
_IN_DECIMALS = {"constant", "column", "size", "sum", "mean", "scatter", "range", "l_statistic"}
_IN_DECIMALS |= set(ARITHMETIC) - {*COMPARISONS, "fma", "floor"}


def _doubles(values: Any) -> Any:
    return np.asarray(values, float)


def _decimals(values: Any) -> Any:
    """Take each double for the shortest decimal that it prints as."""
    if np.asarray(values).dtype == object:
        return np.asarray(values)
    return np.asarray(np.frompyfunc(lambda x: decimal.Decimal(str(x)), 1, 1)(values))


def evaluate(root: Expression, known: dict[Expression, Any], cast: Any = _doubles) -> Any:
    """Add the value of `root`, and of its parts, to those `known`, which include the leaves."""
    with np.errstate(all="ignore"):
        for part in walk([root], known.__contains__):
            if part not in known:
                function = _FUNCTIONS.get(part.operation) or getattr(np, part.operation)
                detail = () if part.detail is None else (part.detail,)
                known[part] = function(*detail, *(cast(known[each]) for each in part.operands))
    return cast(known[root])


def has_decimal_form(formulas: Sequence[Expression]) -> bool:
    return {each.operation for each in walk(formulas)} <= _IN_DECIMALS


def in_decimals(formula: Expression, table: Any, edges: Any) -> decimal.Decimal:
    """Evaluate a formula at the current decimal precision, on samples with these edges."""
    known: dict[Expression, Any] = {}
    for g, (low, high) in enumerate(zip(edges, edges[1:], strict=False)):
        known |= {column(c, g): values[low:high] for c, values in enumerate(table)}
        known[column(0, g).size] = high - low
    return evaluate(formula, known, _decimals).item()
