"""NumPy's ufuncs, written in the engine's operations. Types are the business of `standins`."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from restrap.formulas.expressions import ONE, OPERATIONS, ZERO, Expression, apply, where

equal, floor = partial(apply, "equal"), partial(apply, "floor")
exp, expm1 = partial(apply, "exp"), partial(apply, "expm1")
log, log1p = partial(apply, "log"), partial(apply, "log1p")
minimum, maximum = partial(apply, "minimum"), partial(apply, "maximum")


def nonzero(x: Expression) -> Expression:
    return ONE - equal(x, 0)


def _rint(x: Expression) -> Expression:
    low = floor(x)
    odd = low - 2 * floor(low / 2)
    return low + where(equal(x - low, 0.5), odd, x - low > 0.5)


def _signed(size: Expression, x: Expression) -> Expression:
    return where(x < 0, -size, size)


def _hypot(x: Expression, y: Expression) -> Expression:
    small, large = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    ratio = where(small < large, small / large, 1)
    infinite = equal(abs(x), math.inf) + equal(abs(y), math.inf)  # even if the other is NaN
    return where(infinite, math.inf, large * (1 + ratio**2) ** 0.5)


def _arcsinh(x: Expression) -> Expression:
    inverse = ONE / abs(x)  # in terms of which no digits cancel near 0, and no square overflows
    return _signed(log1p(abs(x) + abs(x) / (inverse + _hypot(inverse, ONE))), x)


def _logaddexp(x: Expression, y: Expression) -> Expression:
    return maximum(x, y) + log1p(exp(where(equal(x, y), 0, -abs(x - y))))


def _leg(x: Expression) -> Expression:
    """Give the other leg of a right triangle whose hypotenuse is 1."""
    return ((1 - x) * (1 + x)) ** 0.5


FORMULAS: dict[str, Callable[..., Expression]] = {
    **{name: partial(apply, name) for name in OPERATIONS if hasattr(np, name)},
    "not_equal": lambda x, y: ONE - equal(x, y),
    "greater": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "logical_and": lambda x, y: x * y,
    "logical_or": maximum,
    "logical_xor": lambda x, y: abs(x - y),
    "logical_not": lambda x: 1 - x,
    "isnan": lambda x: ONE - equal(x, x),
    "isinf": lambda x: equal(abs(x), math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "positive": lambda x: x,
    "negative": lambda x: -x,
    "fabs": abs,
    "sign": lambda x: where(equal(x, x), (x > 0) - (x < 0), x),
    "fmin": lambda x, y: where(equal(x, x), where(y < x, y, x), y),
    "fmax": lambda x, y: where(equal(x, x), where(y > x, y, x), y),
    "ceil": lambda x: -floor(-x),
    "trunc": lambda x: _signed(floor(abs(x)), x),
    "rint": _rint,
    "floor_divide": lambda x, y: floor(x / y),
    "remainder": lambda x, y: x - y * floor(x / y),
    "heaviside": lambda x, y: where(equal(x, 0), y, where(equal(x, x), x > 0, x)),
    "fmod": lambda x, y: _signed(abs(x) - abs(y) * floor(abs(x / y)), x),
    "reciprocal": lambda x: ONE / x,
    "square": lambda x: x * x,
    "float_power": lambda x, y: x**y,
    "cbrt": lambda x: _signed(abs(x) ** (1 / 3), x),
    "hypot": _hypot,
    "exp2": lambda x: apply("power", 2, x),
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "logaddexp": _logaddexp,
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "arctan": lambda x: apply("arctan2", x, 1),
    "arcsin": lambda x: apply("arctan2", x, _leg(x)),
    "arccos": lambda x: apply("arctan2", _leg(x), x),
    "sinh": lambda x: (expm1(x) - expm1(-x)) / 2,
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "arcsinh": _arcsinh,
    "arccosh": lambda x: log1p(x - 1 + (x - 1) ** 0.5 * (x + 1) ** 0.5),
    "arctanh": lambda x: (log1p(x) - log1p(-x)) / 2,
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
}

# What these ufuncs mean for booleans. The bitwise ones are traced for 0 and 1 only.
ON_BOOLEANS = {
    "add": "logical_or",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
SELECTIONS = {"where", "minimum", "maximum", "fmin", "fmax", "positive"}  # give an operand back
REWRITTEN = {"power", "float_power", "hypot"}  # as products and roots, which round otherwise
DIVISIONS = {"floor_divide", "remainder", "fmod"}

# For each function with jumps, the nearest place at which it jumps.
JUMPS: dict[str, Callable[..., Expression]] = {
    **{name: lambda x, y: y for name in COMPARISONS},
    **{name: lambda x, y: y * _rint(x / y) for name in DIVISIONS},
    **{name: _rint for name in ("floor", "ceil", "trunc")},
    "rint": lambda x: floor(x) + 0.5,
    **dict.fromkeys(["sign", "heaviside"], lambda *_: ZERO),
}
