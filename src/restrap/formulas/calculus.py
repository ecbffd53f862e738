"""The derivatives of a formula, and how far rounding can move it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from restrap.formulas.direct import weighted
from restrap.formulas.expressions import ONE, ZERO, Expression, apply, expression, walk, where

EPS = 2.0**-52

# From an operation's value and its operands, the derivative in each operand.
_PARTIALS: dict[str, Callable[..., tuple[Expression | float, ...]]] = {
    "add": lambda v, x, y: (1, 1),
    "subtract": lambda v, x, y: (1, -1),
    "multiply": lambda v, x, y: (y, x),
    "divide": lambda v, x, y: (1 / y, -v / y),
    "fma": lambda v, x, y, z: (y, x, 1),
    "sqrt": lambda v, x: (where(v, 0.5 / v, 0),),
    "absolute": lambda v, x: (where(x < 0, -1, 1),),
    "minimum": lambda v, x, y: (x < y, y <= x),
    "maximum": lambda v, x, y: (y < x, x <= y),
    "where": lambda v, c, x, y: (0, where(c, 1, 0), where(c, 0, 1)),
    "exp": lambda v, x: (v,),
    "expm1": lambda v, x: (v + 1,),
    "log": lambda v, x: (1 / x,),
    "log1p": lambda v, x: (1 / (1 + x),),
    "power": lambda v, x, y: (y * apply("power", x, y - 1), where(v, v * np.log(abs(x)), 0)),
    "sin": lambda v, x: (np.cos(x),),
    "cos": lambda v, x: (-np.sin(x),),
    "tanh": lambda v, x: (1 - v * v,),
    "arctan2": lambda v, y, x: (x / (x * x + y * y), -y / (x * x + y * y)),
    "erfc": lambda v, x: (np.exp(-x * x) * (-2 / math.sqrt(math.pi)),),
}


def _partials(
    operation: str, value: Expression, operands: Sequence[Expression]
) -> list[Expression]:
    """Those of comparisons and of rounding are 0."""
    found = (
        _PARTIALS[operation](value, *operands) if operation in _PARTIALS else [0] * len(operands)
    )
    return [expression(each) for each in found]


def gradient(value: Expression) -> dict[Expression, Expression]:
    """Differentiate an expression of rows in each of its parts, in reverse mode."""
    found = {value: ONE}
    for each in reversed(walk([value], lambda each: each.sample is None)):
        if each.sample is None or each not in found:
            continue
        slopes = _partials(each.operation, each, each.operands)
        for operand, slope in zip(each.operands, slopes, strict=True):
            if slope is not ZERO:
                found[operand] = found.get(operand, ZERO) + found[each] * slope
    return found


def _of_reduction(each: Expression) -> tuple[Expression, list[Expression]]:
    """Give how a reduction moves if a row is counted once more, and with that row's operands."""
    if each.operation in ("size", "sum"):
        return (each.operands[0], [ONE]) if each.operands else (ONE, [])
    *rows, weights = each.operands
    n = rows[0].size if weights is ONE else weights.sum()
    deviations = [x - x.mean(weights) for x in rows]
    if each.operation == "mean":
        return weighted(deviations[0], weights) / n, [weights / n]
    x, y = deviations
    return weighted(each / n + n * (x * y), weights), [n * weighted(d, weights) for d in (y, x)]


def influence(value: Expression, samples: int) -> list[Expression]:
    """Differentiate a formula of sums in how often each row of each sample is counted."""
    found, sizes, slopes = [ZERO] * samples, [ZERO] * samples, {value: ONE}
    for each in reversed(walk([value])):
        if (slope := slopes.get(each)) is None:
            continue
        if each.operation in ("size", "sum", "mean", "scatter"):
            own, partials = _of_reduction(each)
            sample: Any = each.operands[0].sample if each.operands else each.detail
            found[sample] += slope * own
            sizes[sample] += abs(slope * own)
        else:
            partials = _partials(each.operation, each, each.operands)
        for operand, partial in zip(each.operands, partials, strict=False):
            if partial is ZERO or operand.operation in ("constant", "column"):
                continue
            term = weighted(partial, slope)
            if each.sample is not None and operand.sample is None:  # a number moves every row
                term = term * each.size if term.sample is None else term.sum()
            slopes[operand] = slopes.get(operand, ZERO) + term
    # What is left of terms that cancel, as for a line through two points, is only rounding.
    return [where(abs(x) < size * (16 * EPS), 0, x) for x, size in zip(found, sizes, strict=True)]


def carried_error(
    operation: str,
    value: Expression,
    operands: Sequence[Expression],
    errors: Sequence[Expression],
    eps: float,
) -> Expression:
    """Bound the error of one operation, from those of its operands and its own rounding."""
    if operation not in _PARTIALS:
        return ZERO
    if operation == "where":
        return where(operands[0], *errors[1:])
    if operation in ("absolute", "minimum", "maximum"):
        return errors[0] if len(errors) == 1 else np.maximum(*errors)
    if operation == "sqrt":  # whose slope has no bound at 0
        return errors[0] / np.maximum(value, np.sqrt(errors[0]) + 2.0**-1022) + eps * value
    error = abs(value) * eps
    for slope, own in zip(_partials(operation, value, operands), errors, strict=True):
        if own is not ZERO:
            error += own if operation in ("add", "subtract") else abs(slope) * own
    if operation == "multiply" and ZERO not in errors:  # the slopes are 0 if both factors are
        error += errors[0] * errors[1]
    return error
