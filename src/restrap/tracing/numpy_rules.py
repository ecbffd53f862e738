"""What NumPy's arithmetic and reductions, as functions or methods, mean for stand-ins.

A rule has the function's own parameters, in order, as far as they are understood. Any other
argument is a `TypeError`, which stops the trace.
"""

import functools
import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.formulas import classical
from restrap.formulas.classical import Subset, total
from restrap.formulas.expressions import ONE, Expression, expression
from restrap.kernels.positions import DISCRETE, KINDS, LINEAR, position
from restrap.tracing import ufuncs
from restrap.tracing.array_rules import Stacked, array, asarray, astype, has_rows, ravel
from restrap.tracing.outer import Pairs
from restrap.tracing.recording import current, insist, observe, require, require_finite
from restrap.tracing.rounding import require_spread
from restrap.tracing.standins import (
    BOOL,
    FLOAT,
    INT,
    METHODS,
    Fixed,
    Joined,
    Number,
    Numbers,
    Positions,
    Rows,
    StandIn,
    assign,
    call,
    cast,
    insist_on_double,
    lift,
    lined_up,
    require_fit,
)

Rule = Callable[..., Any]
HIGHEST_DEGREE = 3  # of `polyfit`. Beyond it the normal equations lose too many digits.
SMALLEST_PIVOT = 1e-5  # as a share of its diagonal entry, which leaves eleven digits
_LARGEST = sys.float_info.max
MOST_CLASSES = 30  # each costs up to three sums, so with more a call is as quick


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
    a, weights = _vectors(a, weights)
    insist_on_double(np.result_type(a.type, weights.type))
    weights = astype(weights, FLOAT)
    require(ufuncs.nonzero(sum_(weights).expression))
    return sum_(a * weights, axis, keepdims=keepdims) / sum_(weights)


def _vectors(*values: Any) -> list[Any]:
    """Lift one-dimensional arrays of the same length."""
    rows = any(isinstance(value, Rows) for value in values)
    parts = lined_up(*values) if rows else [lift(value) for value in values]
    same = all(isinstance(p, Rows) if rows else p.shape == (parts[0].size,) for p in parts)
    insist(same, "The function needs vectors of one length here.")
    return parts


def dot(a: Any, b: Any) -> Any:
    if not has_rows([a, b]) and 2 in ((a := lift(a)).ndim, (b := lift(b)).ndim):
        insist(max(a.ndim, b.ndim) == 2, "A product of arrays with more axes is not traced.")
        return lift([dot(row, b) for row in a] if a.ndim == 2 else [dot(a, c) for c in b.T])
    products = call("multiply", *_vectors(a, b))
    return cast(sum_(products), products.type)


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


def _variables(x: Any, y: Any, rowvar: bool) -> list[Subset]:
    """Read the arguments of `cov` and `corrcoef`: one array, two, or a list of them."""
    x = array(x) if isinstance(x, list | tuple) and has_rows(x) else x
    stacked = isinstance(x, Stacked)
    insist(not stacked or x.axis != bool(rowvar), "Each row is taken for a variable.")
    given = [*(x.variables if stacked else [x]), *([] if y is None else [y])]
    insist(has_rows(given), "The function needs rows here.")
    return [each.subset for each in _vectors(*given)]


def _symmetric(entry: Callable[[Subset, Subset], Expression], variables: list[Subset]) -> Any:
    places = range(len(variables))
    entries = functools.cache(lambda i, j: Number(entry(variables[i], variables[j]), FLOAT))
    return lift([[entries(min(i, j), max(i, j)) for j in places] for i in places]).squeeze()


def _weights(given: Any, x: Subset) -> Expression:
    """Give weights for the rows of x, to be used in place of its mask."""
    weights = doubles(_vectors(Rows(x.values, FLOAT, x.mask), given)[1])
    require(weights.values > 0, x.mask)
    return weights.padded


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    *,
    aweights: Any = None,
) -> Any:
    variables, ddof = _variables(m, y, rowvar), int(not bias) if ddof is None else ddof
    require(variables[0].size > ddof)
    if aweights is not None:
        w = _weights(aweights, variables[0])
        variables, ddof = [Subset(u.values, w) for u in variables], (w * w).sum() / w.sum() * ddof
        require(w.sum() - ddof > SMALLEST_PIVOT * w.sum())
    return _symmetric(lambda u, v: u.cov(v, ddof), variables)


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    variables = _variables(x, y, rowvar)
    for each in variables:
        require_spread(each)
    return _symmetric(
        lambda u, v: expression(1) if u is v else classical.correlation(u, v), variables
    )


def polyfit(x: Any, y: Any, deg: int, *, w: Any = None) -> Numbers:
    """Solve the normal equations in powers of the centred x, and multiply the powers out."""
    insist(deg in range(1, HIGHEST_DEGREE + 1), "A polynomial of this degree is not traced.")
    x, y = map(doubles, _vectors(x, y))
    require_spread(x)
    if w is not None:  # which multiplies the residuals
        x, y = [Subset(each.values, _weights(w, x) ** 2) for each in (x, y)]
    centre = x.mean()
    powers = [x, *(Subset((x.values - centre) ** k, x.mask) for k in range(2, deg + 1))]
    system = [[u.cov(v) for v in (*powers, y)] for u in powers]
    for k, power in enumerate(powers):
        pivot = system[k][k]
        if deg > 1:
            # NumPy does not centre, so far from zero its own fit is ill-conditioned.
            uncentred = (SMALLEST_PIVOT * centre ** (k + 1)) ** 2
            require(pivot > SMALLEST_PIVOT * power.var() + uncentred)
        unit = [entry / pivot for entry in system[k]]
        system = [[a - row[k] * b for a, b in zip(row, unit, strict=True)] for row in system]
        system[k] = unit
    slopes = [row[-1] for row in system]
    level = y.mean() - total(b * p.mean() for b, p in zip(slopes[1:], powers[1:], strict=True))
    centred = [level, *slopes]
    coefficients = (
        total(centred[k] * math.comb(k, j) * (-centre) ** (k - j) for k in range(j, deg + 1))
        for j in range(deg, -1, -1)
    )
    return lift([Number(each, FLOAT) for each in coefficients])


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    insist_on_double(lift(x).type)
    insist(ord is None or lift(x).ndim == 1, "This norm of a matrix is not traced.")
    sizes, ord = abs(astype(x, FLOAT)), 2 if ord is None else ord
    if ord == np.inf:
        return max_(sizes, axis, keepdims=keepdims)
    insist(ord > 0, "This norm is not traced.")
    return sum_(sizes**ord, axis, keepdims=keepdims) ** (1 / ord)


def polyval(p: Any, x: Any) -> Any:
    return functools.reduce(lambda value, term: value * x + term, asarray(p), 0 * x)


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


def _ptp(a: Any, *args: Any, **keywords: Any) -> Any:
    return max_(a, *args, **keywords) - min_(a, *args, **keywords)


_REDUCTIONS: dict[str, Rule] = {"sum": sum_, "mean": mean, "var": var, "std": std}
_REDUCTIONS |= {"min": min_, "max": max_, "median": median}
_REDUCTIONS |= {f"nan{name}": _skipping_nan(rule) for name, rule in _REDUCTIONS.items()}
_REDUCTIONS |= {"amin": min_, "amax": max_, "any": any_, "all": all_, "ptp": _ptp}
_REDUCTIONS |= {"count_nonzero": count_nonzero}

_UFUNCS = {*ufuncs.FORMULAS, *ufuncs.ON_BOOLEANS} - {"where"}
RULES: dict[str, Rule] = {
    **{name: functools.partial(_ufunc, name) for name in _UFUNCS},
    **{name: _along_axis(rule) for name, rule in _REDUCTIONS.items()},
    **{"quantile": quantile, "nanquantile": _skipping_nan(quantile)},
    **{"percentile": percentile, "nanpercentile": _skipping_nan(percentile)},
    **dict.fromkeys(["dot", "matmul"], dot),
    **dict.fromkeys(["inner", "vdot", "vecdot"], lambda a, b: dot(*_vectors(a, b))),
    **{"round": round_, "around": round_, "diff": diff, "isin": isin, "unique": unique},
    **{"average": average, "linalg.norm": norm, "clip": clip},
    **{"cov": cov, "corrcoef": corrcoef, "polyfit": polyfit, "polyval": polyval},
    **{"where": _where, "isclose": _isclose, "nan_to_num": _nan_to_num},
    "copysign": lambda x, y: call("fabs", x) * _sign(y),
    "signbit": lambda x: _sign(x) < 0,
    "nonzero": lambda a: _where(a),
    "flatnonzero": Positions,
    "trace": lambda a: sum_(lift(a).diagonal()),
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
