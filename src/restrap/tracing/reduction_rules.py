"""What NumPy's reductions, as functions or methods, mean for stand-ins."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.formulas.classical import Subset, total
from restrap.kernels.positions import DISCRETE, KINDS, LINEAR, position
from restrap.tracing import ufuncs
from restrap.tracing.array_rules import Stacked, array, asarray, astype, ravel
from restrap.tracing.outer import Pairs
from restrap.tracing.recording import insist, require, require_finite
from restrap.tracing.standins import (
    BOOL,
    FLOAT,
    INT,
    Joined,
    Number,
    Numbers,
    Rows,
    call,
    cast,
    insist_on_double,
    lift,
    lined_up,
    require_fit,
)

Rule = Callable[..., Any]


def check_axis(axis: Any) -> None:
    insist(axis is None or axis in (0, -1, (0,), (-1,)), f"The data have no axis {axis}.")


def rows_of(x: Any) -> Any:
    return lined_up(x)[0]


def doubles(x: Any) -> Subset:
    """Give the rows of an array on which NumPy would compute in float64."""
    insist_on_double(rows_of(x).type)
    return x.subset


def sortable(x: Any) -> Subset:
    """Give rows that are to be put in order, which NaN and empty subsets cannot be."""
    if rows_of(x).type.kind == "f":
        require_finite(x.expression, x.mask)
    require(x.subset.size > 0)
    return x.subset


def without_nan(x: Any) -> Any:
    if not isinstance(x := asarray(x), Numbers):
        return x[~call("isnan", x)] if x.type.kind == "f" else x
    for each in x.parts:  # a gap among a few numbers is left to the function
        require(ufuncs.equal(each.expression, each.expression))
    return x


def kept(result: Any, keepdims: bool) -> Any:
    return result[..., None] if keepdims else result


def _reduced(
    a: Any, axis: Any, keepdims: bool, dtype: Any = None, out: Any = None, where: Any = True
) -> Any:
    """Check the arguments that all reductions share, and give the array."""
    check_axis(axis)
    insist(out is None, "A reduction is stored in an array.")
    insist(dtype is None or np.dtype(dtype) == FLOAT, "A reduction is not in float64.")
    a = asarray(lift(a), dtype)
    insist(a.ndim == 1 or (axis is None and not keepdims), "A matrix is reduced along an axis.")
    return a if where is True else a[where]


def sum_(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, **how: Any
) -> Any:
    if dtype is not None and np.dtype(dtype) == INT:
        a, dtype = asarray(a, INT), None
    a = _reduced(a, axis, keepdims, dtype, out, **how)
    insist_on_double(a.type)
    parts = [a] if isinstance(a, Rows) else a.parts
    value = total(p.subset.sum() if isinstance(p, Rows) else p.expression for p in parts)
    type = {"f": FLOAT, "u": np.dtype(np.uint64)}.get(a.type.kind, INT)
    if a.type.kind in "iu":
        require_fit(value, type)
    return kept(Number(value, type), keepdims)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, **how: Any
) -> Any:
    a = _reduced(a, axis, keepdims, dtype, out, **how)
    if isinstance(a, Numbers):
        return sum_(a, keepdims=keepdims) / a.size
    if isinstance(a, Joined):  # measuring from the first mean keeps a common offset out of the sum
        first = mean(a.parts[0])
        return kept(first + sum(p.size * (mean(p) - first) for p in a.parts[1:]) / a.size, keepdims)
    require(a.subset.size > 0)
    return kept(Number(doubles(a).mean(), FLOAT), keepdims)


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    correction: Any = None,
    **how: Any,
) -> Any:
    a = _reduced(a, axis, keepdims, dtype, out, **how)
    ddof = lift(ddof if correction is None else correction)
    require(lift(a.size).expression > ddof.expression)
    if not isinstance(a, Rows):
        return sum_((a - mean(a)) ** 2, keepdims=keepdims) / (a.size - ddof)
    return kept(Number(doubles(a).var(ddof.expression), FLOAT), keepdims)


def std(*args: Any, **keywords: Any) -> Any:
    return call("sqrt", var(*args, **keywords))


def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = vectors(a, weights)
    insist_on_double(np.result_type(a.type, weights.type))
    weights = astype(weights, FLOAT)
    require(ufuncs.nonzero(sum_(weights).expression))
    return sum_(a * weights, axis, keepdims=keepdims) / sum_(weights)


def vectors(*values: Any) -> list[Any]:
    """Lift one-dimensional arrays of the same length."""
    rows = any(isinstance(value, Rows) for value in values)
    parts = lined_up(*values) if rows else [lift(value) for value in values]
    same = all(isinstance(p, Rows) if rows else p.shape == (parts[0].size,) for p in parts)
    insist(same, "The function needs vectors of one length here.")
    return parts


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum_(asarray(a, BOOL), axis, keepdims=keepdims)


def any_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(a, axis, keepdims=keepdims) > 0


def all_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return ~any_(call("logical_not", a), axis, keepdims=keepdims)


def _extreme(name: str, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    a = _reduced(a, axis, keepdims, out=out)
    if not isinstance(a, Rows):
        each = (_extreme(name, p) if isinstance(p, Rows) else p for p in a.parts)
        return kept(functools.reduce(functools.partial(call, name), each), keepdims)
    return kept(Number(sortable(a).l_statistic(name == "maximum"), a.type), keepdims)


min_, max_ = functools.partial(_extreme, "minimum"), functools.partial(_extreme, "maximum")


def _ptp(a: Any, *args: Any, **keywords: Any) -> Any:
    return max_(a, *args, **keywords) - min_(a, *args, **keywords)


@functools.cache
def _kind_of(method: str) -> int:
    """Refuse a method whose ranks the installed NumPy rounds otherwise, as some versions do."""
    levels, kind = np.arange(9) / 8, KINDS.index(method)
    for n in range(2, 2 if kind == LINEAR else 7):
        real = np.quantile(np.arange(n), levels, method=method)  # type: ignore[call-overload]
        insist(np.allclose(real, position(levels, kind, n)), f"NumPy has changed {method!r}.")
    return kind


def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    a, levels, kind = _reduced(a, axis, keepdims), np.asarray(q), _kind_of(method)
    insist(a.type != BOOL, "Booleans have no quantiles.")
    insist_on_double(a.type)
    insist_on_double(levels.dtype)
    rows = sortable(a)
    if a.type.kind == "i" and a.type != INT:
        require_fit(rows.values * 2, a.type, a.mask)  # NumPy subtracts neighbours in their type
    insist(all(0 <= level <= 1 for level in levels.flat), "A quantile is out of range.")
    insist(levels.dtype.kind == "f" or kind == LINEAR, "The type of this quantile is not known.")
    type = FLOAT if levels.dtype.kind == "f" and kind not in DISCRETE else a.type
    found = [Number(rows.l_statistic(level, kind), type) for level in levels.flat]
    return kept(lift(found).reshape(levels.shape) if levels.ndim else found[0], keepdims)


def percentile(a: Any, q: Any, *args: Any, **keywords: Any) -> Any:
    return quantile(a, np.asarray(q) / 100, *args, **keywords)


def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if isinstance(a := _reduced(a, axis, keepdims), Numbers):
        ranked = list(ravel(a))
        for i, j in itertools.combinations(range(a.size), 2):
            ranked[i], ranked[j] = (call(f, ranked[i], ranked[j]) for f in ("minimum", "maximum"))
        return mean(ranked[(a.size - 1) // 2 : a.size // 2 + 1], keepdims=keepdims)
    doubles(a)
    return quantile(cast(a, FLOAT), 0.5, axis, keepdims=keepdims)


def _skipping_nan(rule: Rule) -> Rule:
    return lambda a, *args, **keywords: rule(without_nan(a), *args, **keywords)


def _along_axis(rule: Rule) -> Rule:
    """Extend a reduction of vectors to matrices: of numbers, of stacked rows, or of their pairs."""

    def reduction(a: Any, axis: Any = None, *args: Any, **keywords: Any) -> Any:
        def of(vector: Any) -> Any:
            return rule(vector, None, *args, **keywords)

        a = array(a) if isinstance(a, list | tuple | np.ndarray) else a
        if isinstance(a, Pairs):
            insist(rule in (sum_, mean, count_nonzero) and not (args or keywords), a._reason)
            added: Any = (a.astype(BOOL) if rule is count_nonzero else a).total(axis)
            return added / a.size if rule is mean else added
        if isinstance(a, Numbers) and a.ndim == 2 and type(axis) is int:
            found = lift([of(each) for each in (a.T, a)[axis]])
            return found.T if found.ndim == 2 and axis in (0, -2) else found
        if not isinstance(a, Stacked):
            return rule(a, axis, *args, **keywords)
        if axis is None:
            found = of(Joined(a.variables))
        elif range(2)[axis] != a.axis:
            found = lift([of(each) for each in a.variables])
        else:  # each row's few values are reduced as so many numbers would be
            across = of(lift([Number(v.expression, v.type) for v in lined_up(*a.variables)]))
            found = across if across.ndim else a.variables[0].filled(across)
        insist(found.ndim == (axis is not None) and not isinstance(found, Joined), a._reason)
        insist(axis is None or range(2)[axis] != a.axis or isinstance(found, Rows), a._reason)
        return found

    return reduction


_OF_VECTORS: dict[str, Rule] = {"sum": sum_, "mean": mean, "var": var, "std": std}
_OF_VECTORS |= {"min": min_, "max": max_, "median": median}
_OF_VECTORS |= {f"nan{name}": _skipping_nan(rule) for name, rule in _OF_VECTORS.items()}
_OF_VECTORS |= {"amin": min_, "amax": max_, "any": any_, "all": all_, "ptp": _ptp}
_OF_VECTORS |= {"count_nonzero": count_nonzero}
RULES: dict[str, Rule] = {
    **{name: _along_axis(rule) for name, rule in _OF_VECTORS.items()},
    **{"quantile": quantile, "nanquantile": _skipping_nan(quantile)},
    **{"percentile": percentile, "nanpercentile": _skipping_nan(percentile)},
    "average": average,
}
