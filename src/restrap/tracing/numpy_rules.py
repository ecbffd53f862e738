"""NumPy's functions of single elements and of labels, and the table of all NumPy's rules.

A rule has the function's own parameters, in order, as far as they are understood. Any other
argument is a `TypeError`, which stops the trace.
"""

import functools
import sys
from typing import Any

import numpy as np

from restrap.formulas.classical import total
from restrap.formulas.expressions import ONE, Expression
from restrap.tracing import algebra_rules, array_rules, reduction_rules, ufuncs
from restrap.tracing.array_rules import astype, ravel
from restrap.tracing.recording import current, insist, observe, require
from restrap.tracing.reduction_rules import Rule, any_, rows_of
from restrap.tracing.standins import (
    BOOL,
    FLOAT,
    INT,
    METHODS,
    Fixed,
    Number,
    Positions,
    StandIn,
    assign,
    call,
    insist_on_double,
    lift,
)

_LARGEST = sys.float_info.max
MOST_CLASSES = 30  # each costs up to three sums, so with more a call is as quick


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    # NumPy promotes all three together, which in low precision differs from two steps.
    for each in (a, a_min, a_max, min, max):
        insist_on_double(each.type if isinstance(each, StandIn) else np.asarray(each).dtype)
    for name, bound in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        a = a if bound is None else call(name, a, bound)
    return astype(a, a.type)


def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    matches = (call("equal", element, each) for each in np.ravel(test_elements))
    found = functools.reduce(functools.partial(call, "logical_or"), matches)
    return call("logical_not", found) if invert else found


def round_(a: Any, decimals: int = 0) -> Any:
    insist(lift(a).type != BOOL and decimals in range(16), "This rounding is not traced.")
    if lift(a).type.kind != "f":
        return +lift(a)
    return call("rint", a * 10.0**decimals) / 10.0**decimals


def diff(a: Any) -> Any:
    a = lift(a)
    return a[..., 1:] - a[..., :-1]


def item(a: Any, index: Any = None) -> Number:
    (only,) = ravel(a) if index is None else [ravel(a)[index]]
    return Number(only.expression, {"f": FLOAT, "b": BOOL}.get(only.type.kind, INT), python=True)


def classes_of(*labels: Expression, mask: Expression = ONE) -> list[float]:
    """List the distinct values that some rows hold in the data, and guard against any other."""
    seen = np.concatenate([observe(each) for each in labels])
    if mask is not ONE:
        seen = seen[np.tile(observe(mask) != 0, len(labels))]
    found = np.unique(seen).tolist()
    insist(len(found) <= MOST_CLASSES, f"There are more than {MOST_CLASSES} classes.")
    insist(all(label.is_integer() for label in found), "Class labels are not whole numbers.")
    for each in labels:
        require(total(ufuncs.equal(each, label) for label in found), mask)
    return found


def unique(ar: Any) -> Fixed:
    """Give the data's own classes. A resample that lacks one takes another branch, as it were."""
    found = classes_of(rows_of(ar).expression, mask=ar.mask)
    for label in found:
        require(present := any_(ar == lift(label)).expression)
        current.get().branches.append(present)
    return np.array(found, ar.type).view(Fixed)


def _where(condition: Any, *choices: Any) -> Any:
    return call("where", condition, *choices) if choices else (Positions(condition),)


def _ufunc(name: str, *values: Any, out: Any = None, where: Any = True) -> Any:
    insist(len(values) == getattr(np, name).nin, "A ufunc has further arguments.")
    insist(where is True or out is not None, "A ufunc leaves some of its result unset.")
    result = call(name, *values)
    if out is None:
        return result
    return assign(out, result if where is True else call("where", where, result, out))


def _sign(x: Any) -> Any:
    """The sign of a zero, or of NaN, is left to the function."""
    require(abs(lift(x).expression) > 0, lift(x).mask)
    return call("sign", x)


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = (each * 1.0 for each in (a, b))
    return ((abs(a - b) <= atol + rtol * abs(b)) & call("isfinite", b)) | (a == b)


def _nan_to_num(
    x: Any, *, nan: float = 0.0, posinf: float = _LARGEST, neginf: float = -_LARGEST
) -> Any:
    insist(lift(x).type == FLOAT, "`nan_to_num` is traced for float64 only.")
    bounded = call("where", call("isinf", x), call("where", call("less", x, 0), neginf, posinf), x)
    return call("where", call("isnan", x), float(nan), bounded)


_UFUNCS = {*ufuncs.FORMULAS, *ufuncs.ON_BOOLEANS} - {"where"}
RULES: dict[str, Rule] = {
    **array_rules.RULES,
    **reduction_rules.RULES,
    **algebra_rules.RULES,
    **{name: functools.partial(_ufunc, name) for name in _UFUNCS},
    **{"round": round_, "around": round_, "diff": diff, "isin": isin, "unique": unique},
    **{"where": _where, "clip": clip, "isclose": _isclose, "nan_to_num": _nan_to_num},
    "copysign": lambda x, y: call("fabs", x) * _sign(y),
    "signbit": lambda x: _sign(x) < 0,
    "nonzero": lambda a: _where(a),
    "flatnonzero": Positions,
}
_ALSO_METHODS = "sum", "mean", "var", "std", "min", "max", "any", "all", "dot", "clip", "round"
METHODS.update({name: RULES[name] for name in _ALSO_METHODS}, item=item)
_REDUCING = {"add": "sum", "minimum": "min", "maximum": "max"}
_REDUCING |= {"logical_and": "all", "logical_or": "any"}
UFUNC_METHODS: dict[tuple[str, str], Rule] = {
    **{(own, "reduce"): functools.partial(RULES[name], axis=0) for own, name in _REDUCING.items()},
    **{
        (name, "outer"): lambda x, y, name=name: call(name, rows_of(x)[:, None], rows_of(y))
        for name in ("subtract", *ufuncs.COMPARISONS)
    },
}
