"""What NumPy's products, covariances, norms and polynomials mean for stand-ins."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.formulas import classical
from restrap.formulas.classical import Subset, total
from restrap.formulas.expressions import Expression, expression
from restrap.tracing.array_rules import Stacked, array, asarray, astype, has_rows
from restrap.tracing.recording import insist, require
from restrap.tracing.reduction_rules import Rule, doubles, max_, sum_, vectors
from restrap.tracing.rounding import require_spread
from restrap.tracing.standins import (
    FLOAT,
    Number,
    Numbers,
    Rows,
    call,
    cast,
    insist_on_double,
    lift,
)

HIGHEST_DEGREE = 3  # of `polyfit`. Beyond it the normal equations lose too many digits.
SMALLEST_PIVOT = 1e-5  # as a share of its diagonal entry, which leaves eleven digits


def dot(a: Any, b: Any) -> Any:
    if not has_rows([a, b]) and 2 in ((a := lift(a)).ndim, (b := lift(b)).ndim):
        insist(max(a.ndim, b.ndim) == 2, "A product of arrays with more axes is not traced.")
        return lift([dot(row, b) for row in a] if a.ndim == 2 else [dot(a, c) for c in b.T])
    products = call("multiply", *vectors(a, b))
    return cast(sum_(products), products.type)


def _variables(x: Any, y: Any, rowvar: bool) -> list[Subset]:
    """Read the arguments of `cov` and `corrcoef`: one array, two, or a list of them."""
    x = array(x) if isinstance(x, list | tuple) and has_rows(x) else x
    stacked = isinstance(x, Stacked)
    insist(not stacked or x.axis != bool(rowvar), "Each row is taken for a variable.")
    given = [*(x.variables if stacked else [x]), *([] if y is None else [y])]
    insist(has_rows(given), "The function needs rows here.")
    return [each.subset for each in vectors(*given)]


def _symmetric(entry: Callable[[Subset, Subset], Expression], variables: list[Subset]) -> Any:
    places = range(len(variables))
    entries = functools.cache(lambda i, j: Number(entry(variables[i], variables[j]), FLOAT))
    return lift([[entries(min(i, j), max(i, j)) for j in places] for i in places]).squeeze()


def _weights(given: Any, x: Subset) -> Expression:
    """Give weights for the rows of x, to be used in place of its mask."""
    weights = doubles(vectors(Rows(x.values, FLOAT, x.mask), given)[1])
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
    x, y = map(doubles, vectors(x, y))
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


RULES: dict[str, Rule] = {
    **dict.fromkeys(["dot", "matmul"], dot),
    **dict.fromkeys(["inner", "vdot", "vecdot"], lambda a, b: dot(*vectors(a, b))),
    **{"cov": cov, "corrcoef": corrcoef, "polyfit": polyfit, "polyval": polyval},
    **{"linalg.norm": norm, "trace": lambda a: sum_(lift(a).diagonal())},
}
