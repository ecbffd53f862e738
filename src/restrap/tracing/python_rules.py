"""What Python's built-in functions, and those of `math`, mean for stand-ins."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from restrap.formulas.expressions import apply, where
from restrap.tracing import numpy_rules, reduction_rules
from restrap.tracing.recording import insist, require
from restrap.tracing.standins import (
    BOOL,
    FLOAT,
    INT,
    Joined,
    Number,
    Numbers,
    Opaque,
    Positions,
    Rows,
    call,
    cast,
    lift,
)

Rule = Callable[..., Any]


def number(value: Any, type: Any = FLOAT) -> Number:
    """Convert to Python's own float, int or bool."""
    value = lift(value)
    value = value[()] if isinstance(value, Numbers) else value
    insist(isinstance(value, Number), "An array is used as one number.")
    return Number(cast(value, type).expression, type, python=True)


def _sum(items: Any, start: Any = 0) -> Any:
    if not isinstance(items, Rows | Joined):
        return sum(items, start)
    insist(items.type in (BOOL, INT, FLOAT), f"Python's sum would add in {items.type}.")
    return start + reduction_rules.sum_(items)


def _extreme(greatest: bool, *items: Any) -> Any:
    if len(items) == 1 and isinstance(items[0], Rows | Joined):
        return (reduction_rules.max_ if greatest else reduction_rules.min_)(items[0])
    best, *others = map(lift, items[0] if len(items) == 1 else items)
    for other in others:
        plain = all(isinstance(v, Number) and v.type in (INT, FLOAT) for v in (best, other))
        insist(plain, "Python's min and max are traced for int64 and float64 numbers only.")
        # Unlike NumPy, Python keeps the earlier of two values if either is NaN.
        old, new = best.expression, other.expression
        chosen = where(new > old if greatest else new < old, new, old)
        type = INT if best.type == other.type == INT else FLOAT
        best = Number(chosen, type, python=best.python or other.python)
    return best


def _real(ufunc: str, *values: Any, type: Any = FLOAT) -> Number:
    """Apply a function of `math`, which raises where the ufunc gives inf or NaN."""
    result = call(ufunc, *map(number, values))
    if type == FLOAT:
        require(abs(result.expression) < math.inf)
    return number(result, type)


def _log(x: Any, base: Any = None) -> Any:
    natural: Any = _real("log", x)
    return natural if base is None else natural / _real("log", base)


def _erf(value: Any) -> Number:
    """Near 0, where the complement would lose digits, two terms of the series are enough."""
    x = number(value).expression
    far = where(x < 0, -1, 1) * (1 - apply("erfc", abs(x)))
    near = x * (1 - x * x / 3) * (2 / math.sqrt(math.pi))
    return Number(where(abs(x) < 1e-3, near, far), FLOAT, python=True)


class _Set(Opaque):
    """The distinct values of some rows. They can be counted or sorted, but have no order."""

    def __init__(self, rows: Any) -> None:
        super().__init__("A set is used for more than its length.")
        self._sorted = numpy_rules.unique(rows)
        self.size = len(self._sorted)


BUILTINS: dict[str, Rule] = {
    "len": lambda a: a.size if isinstance(a, Rows | Joined | Positions | _Set) else len(a),
    "set": _Set,
    "sorted": lambda a, **how: sorted(a._sorted if isinstance(a, _Set) else a, **how),
    "sum": _sum,
    "min": functools.partial(_extreme, False),
    "max": functools.partial(_extreme, True),
    "any": lambda a: bool(reduction_rules.any_(a)) if isinstance(a, Rows) else any(a),
    "all": lambda a: bool(reduction_rules.all_(a)) if isinstance(a, Rows) else all(a),
}
# These reach a value only through its operators, so they need no rule.
PURE = (
    *(abs, pow, round, range, zip, enumerate, reversed, map, list, tuple, dict),
    *(functools.partial, functools.reduce, itertools.combinations, math.prod),
)

_UFUNCS = {
    **{name: name for name in ("sqrt", "cbrt", "exp", "expm1", "log1p", "log2", "log10", "fabs")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "hypot")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"pow": "power", "degrees": "degrees", "radians": "radians"},
}
MATH: dict[str, Rule] = {
    **{name: functools.partial(_real, ufunc) for name, ufunc in _UFUNCS.items()},
    **{name: functools.partial(_real, name, type=INT) for name in ("floor", "ceil", "trunc")},
    **{name: functools.partial(_real, name, type=BOOL) for name in ("isnan", "isinf", "isfinite")},
    "log": _log,
    "fsum": lambda items: number(_sum(items)),
    "erf": _erf,
    "erfc": lambda x: Number(apply("erfc", number(x).expression), FLOAT, python=True),
}
