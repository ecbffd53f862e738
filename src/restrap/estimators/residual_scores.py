"""The scores of least squares: for HC3 (MacKinnon and White, 1985) by row, or by cluster."""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats,
    Floats2,
    Floats3,
    Ints,
    empty,
    inline,
    kernel,
    reshaped,
    zeros,
)
from restrap.estimators.many_predictors import (
    LEAST_FOR_ERRORS,
    LEAST_TERMS,
    hc3_of_drawn_rows,
    rows_of,
    sum_drawn_rows,
)
from restrap.estimators.models import Fitter
from restrap.estimators.normal_equations import (
    CrossProducts,
    cross_products,
    features_of,
    mark_undetermined,
    place_of,
    solve_sheet,
)
from restrap.estimators.solutions import ByResiduals, Solution, assemble, bread_of
from restrap.kernels.least_squares import MOST_LEVERAGE, columns_in, fit
from restrap.kernels.lists import copy_columns, in_order
from restrap.kernels.symmetric import (
    add_products,
    add_to,
    combine,
    invert,
    list_products,
    reciprocals,
    triangle,
)
from restrap.kernels.vector import bits, convert, fma, get, load, put, splat, store, where
from restrap.kernels.weighted import RealWeights, Weights
from restrap.schemes.features import MOST_STORED
from restrap.schemes.units import unit_sums

VANISHED = 2.0**-26  # a pivot's share of its diagonal; a standard error needs few digits
_DOUBT, _MOST_INFLATION = 2.0**6, 2.0**18  # a diagonal over its pivot, and a variance's inflation
# A variance is only rounding if it is this share of the squared fit, and of what the data's own
# residuals give. That is so when a group has one distinct cluster, whose scores all vanish.
ROUNDING, _FAR_BELOW = 2.0**-76, 2.0**-40
_CACHED = 1 << 19  # features beyond so many are quicker to compute again than to read
_BLOCK = 88  # rows whose products stay in cache; a power of two would crowd a few of its sets
_TINY = 2.0**-200  # keeps a row that a resample lacks, and would fit exactly, from dividing by 0


@inline
def are_too_many(terms: int, clusters: int, rows: int) -> bool:
    """Say whether the clusters' cross-products would take far more memory than the data."""
    return triangle(terms + 1) * clusters > max(MOST_STORED, 2 * (terms + 1) * rows)


@kernel
def plain_fitter(
    table: Floats2, terms: int, intercept: bool, weighted: bool, starts: Ints
) -> Fitter:
    n, units = table.shape[1], starts.size - 1
    fitted = fit(table, 0, n, terms, intercept, weighted)
    products = cross_products(fitted, n, table)
    coefficients, transform = fitted.coefficients, products.basis.transform
    negligible = (fitted.triangle[terms, terms] / n) ** 2 * _FAR_BELOW
    if units < n and not are_too_many(terms, units, n):
        features = features_of(products, table, 0)
        sums, order = unit_sums(features, in_order(1, n)[0], starts), empty(units, np.int32)
        for unit in range(units):
            put(order, unit, get(starts, unit))
        squares = _squares(products, sums)
        return _Clusters(coefficients, transform, order, negligible, products, sums, squares)
    columns, order = empty((terms + 1, n), np.float64), empty(0, np.int32)
    columns_in(products.basis, table, columns)
    stored = features_of(products, table, _CACHED).stored
    rows = rows_of(products, table) if terms >= LEAST_FOR_ERRORS else table
    return _Rows(
        coefficients, transform, order, negligible, products, stored, columns, rows, starts
    )


@kernel
def _squares(products: CrossProducts, sums: Floats2) -> Floats2:
    """Write out each cluster's X'[X y] in full, one below the other."""
    terms, (height, units) = products.floors.size, sums.shape
    out = empty((units * terms, terms + 1), np.float64)
    for first in range(0, units, 8):
        for a in range(terms):
            for b in range(terms + 1):
                at = place_of(products, triangle(max(a, b)) + min(a, b), height) * units
                for unit in range(first, min(first + 8, units)):
                    put(out, (unit * terms + a) * (terms + 1) + b, get(sums, at + unit))
    return out


@kernel
def _solve(products: CrossProducts, sums: Floats2) -> tuple[Floats2, Floats2, int]:
    """Give the parts of a `Solution`."""
    terms = products.floors.size
    solved = empty((triangle(terms + 1) - 1, 16), np.float64)
    solve_sheet(products, sums, 0, VANISHED, solved)
    singular = mark_undetermined(products, sums, 0, solved, empty((terms, 16), np.float64))
    return solved[triangle(terms) :], solved, singular


class _Plain(Fitter):
    products: CrossProducts

    @kernel
    def noise(self, fits: Solution, out: Floats) -> None:
        """It must be small beside the fit too, since a resample may lack an outlying response."""
        size, total = splat(0.0, 16), splat(0.0, 16)
        for k in range(fits.coordinates.shape[0]):
            own, inverse = load(fits.coordinates, 16 * k, 16), reciprocals(fits.factor, k)
            pivot = where(inverse > 0, splat(1.0, 16) / inverse, 0.0)
            size, total = fma(own * pivot, own, size), total + pivot
        size = size * ROUNDING / (total * total)
        store(out, 0, where(size < self.negligible, size, self.negligible))


class _Clusters(_Plain):
    sums: Floats2  # of each cluster's features, and then its size
    squares: Floats2

    @kernel
    def refit(self, weights: Weights, column: int) -> Solution:
        sums = empty((self.sums.shape[0], 16), np.float64)
        weights.multiply(self.sums, 0, 0, self.order.size, False, sums)
        coordinates, factor, singular = _solve(self.products, sums)
        return _BySquares(coordinates, factor, singular, self.squares)


class _BySquares(Solution):
    squares: Floats2

    @kernel
    def scores(self, first: int, out: Floats3) -> None:
        (count, terms, _), factors = out.shape, empty((1, out.shape[1] + 1, 16), np.float64)
        copy_columns(self.coordinates, 0, 16, factors[0], 0)
        store(factors, 16 * terms, splat(-1.0, 16))
        rows, flat = (
            self.squares[first * terms :][: count * terms],
            reshaped(out, (count * terms, 16)),
        )
        RealWeights(factors).multiply(rows, 0, 0, terms + 1, False, flat)


class _Rows(_Plain):
    features: Floats2  # none, unless they stay in cache
    columns: Floats2
    rows: Floats2  # from `rows_of`, if the terms are many
    starts: Ints  # of the units

    @kernel
    def refit(self, weights: Weights, column: int) -> Solution:
        (size, n), skip = self.columns.shape, self.products.skipped
        sums = empty((triangle(size), 16), np.float64)
        store(sums, sums.size - 16, splat(float(n), 16))
        if size > LEAST_TERMS:
            sum_drawn_rows(self.products, self.rows, weights, 0, sums[skip:])
        elif self.features.size:
            weights.multiply(self.features, 0, 0, n, False, sums[skip : sums.shape[0] - 1])
        else:
            add_products(self.columns, 0, weights, n, False, sums[: sums.shape[0] - 1])
        coordinates, factor, singular = _solve(self.products, sums[skip:])
        singular |= _blurred(sums, factor, size - 1)
        return _ByRows(coordinates, factor, singular, self.columns, self.starts, self)


@kernel
def _blurred(sums: Floats2, factor: Floats2, terms: int) -> int:
    """Give a bit for each fit too collinear to tell an outlier's leverage from 1."""
    doubtful = blurred = 0
    for k in range(terms):
        doubtful |= bits(reciprocals(factor, k) * load(sums, 16 * (triangle(k) + k), 16) > _DOUBT)
    if doubtful:
        inverse = invert(factor, terms)
        for k in range(terms):
            inflation = load(inverse[k], 16 * k, 16) * load(sums, 16 * (triangle(k) + k), 16)
            blurred |= bits(inflation > _MOST_INFLATION)
    return doubtful & blurred


class _ByRows(ByResiduals):
    fitter: _Rows

    @kernel
    def residuals(self, first: int, out: Floats2) -> None:
        _excesses(self, first, out)

    @kernel
    def given(self, inverse: Floats3, counts: Bytes3) -> Solution:
        if self.starts.size <= self.columns.shape[1]:  # the units are clusters
            return self
        at, own = self.coordinates, _doubled(inverse)
        return _Inflated(at, self.factor, 0, self.columns, self.starts, own, counts)

    @kernel
    def hc3(self, directions: Floats2, counts: Bytes3, out: Floats2) -> None:
        terms, fitter = self.coordinates.shape[0], self.fitter
        if terms >= LEAST_FOR_ERRORS:
            hc3_of_drawn_rows(self, fitter.rows, fitter.products.skipped, counts, directions, out)
        else:
            inverse, plane = invert(self.factor, terms), terms == 3 and fitter.products.skipped
            own = _doubled(inverse)
            meat = _meat_of_plane(self, own, counts) if plane else _meat(self, own, counts)
            assemble(bread_of(directions, inverse), meat, meat, out)


@kernel
def _excesses(fits: ByResiduals, first: int, out: Floats2) -> None:
    """Give residuals with the opposite sign, which makes no difference to a variance."""
    response = fits.columns[fits.coordinates.shape[0]][first:]
    combine(fits.coordinates, fits.columns, first, out)
    for i in range(out.shape[0]):
        store(out, 16 * i, load(out, 16 * i, 16) - get(response, i))


@kernel
def _doubled(inverse: Floats3) -> Floats2:
    """Give the triangle that turns the products of a row's predictors into its leverage."""
    out = empty((triangle(inverse.shape[0]), 16), np.float64)
    for b in range(inverse.shape[0]):
        for a in range(b + 1):
            store(out, 16 * (triangle(b) + a), load(inverse[b], 16 * a, 16) * (1 + (a < b)))
    return out


class _Inflated(ByResiduals):
    """Its residuals are over one minus their leverages."""

    inverse: Floats2  # from `_doubled`
    counts: Bytes3

    @kernel
    def residuals(self, first: int, out: Floats2) -> None:
        count, leverages = out.shape[0], empty(out.shape, np.float64)
        products = empty((self.inverse.shape[0], count), np.float64)
        list_products(self.columns, first, count, 0, products, 0)
        combine(self.inverse, products, 0, leverages)
        _excesses(self, first, out)
        for i in range(count):
            leverage = load(leverages, 16 * i, 16)
            residual = load(out, 16 * i, 16) / (leverage - 1.0)
            residual = where(leverage < MOST_LEVERAGE, residual, np.nan)
            store(out, 16 * i, where(load(self.counts, 16 * (first + i), 16) > 0, residual, 0.0))


@inline
def _inflated(counts: Array, at: int, gap: Any) -> Any:
    """Divide some counts of a row by the square of its leverage less one."""
    return convert(convert(load(counts, at, gap), np.int32), np.float64) / fma(gap, gap, _TINY)


@inline
def _unless_exact(inflated: Any, value: Any) -> Any:
    """Give NaN where a sum of `_inflated` counts shows a row that is fitted exactly."""
    return where(inflated * (1 - MOST_LEVERAGE) ** 2 < 1, value, np.nan)


@kernel
def _meat(fits: _ByRows, inverse: Floats2, counts: Bytes3) -> Floats2:
    """Sum the scores' outer products."""
    columns, coordinates, worst = fits.columns, fits.coordinates, splat(0.0, 16)
    terms, size, n = coordinates.shape[0], inverse.shape[0], columns.shape[1]
    products, squares = empty((size, _BLOCK), np.float64), empty((1, _BLOCK, 16), np.float64)
    out = empty(inverse.shape, np.float64)
    for low in range(0, n, _BLOCK):
        count = min(_BLOCK, n - low)
        list_products(columns, low, count, 0, products, 0)
        for i in range(count):
            gap = splat(-1.0, 16)
            for k in range(size):
                gap = fma(load(inverse, 16 * k, 16), get(products, k * _BLOCK + i), gap)
            weight = _inflated(counts, 16 * (low + i), gap)
            excess = splat(-get(columns, terms * n + low + i), 16)
            for k in range(terms):
                excess = fma(load(coordinates, 16 * k, 16), get(columns, k * n + low + i), excess)
            worst = worst + weight
            store(squares, 16 * i, weight * (excess * excess))
        RealWeights(squares).multiply(products, 0, 0, count, low > 0, out)
    store(out, 0, _unless_exact(worst, load(out, 0, 16)))
    return out


@kernel
def _meat_of_plane(fits: _ByRows, inverse: Floats2, counts: Bytes3) -> Floats2:
    """Like `_meat` for an intercept and two predictors, whose terms all fit in registers."""
    xs, zs, ys, zero = fits.columns[1], fits.columns[2], fits.columns[3], splat(0.0, 4)
    out, weights = zeros(inverse.shape, np.float64), empty((_BLOCK, 4), np.float64)
    for low in range(0, xs.size, _BLOCK):
        for r in range(0, 16, 4):
            a, b, c = _three(inverse, r)
            d, e, f = _three(inverse, 48 + r)
            a, count = a - 1.0, min(_BLOCK, xs.size - low)
            for i in range(count):
                x, z = get(xs, low + i), get(zs, low + i)
                gap = fma(fma(f, z, fma(e, x, d)), z, fma(fma(c, x, b), x, a))
                store(weights, 4 * i, _inflated(counts, 16 * (low + i) + r, gap))
            level, first, second = _three(fits.coordinates, r)
            a = b = c = d = e = f = worst = zero
            for i in range(count):
                x, z, weight = get(xs, low + i), get(zs, low + i), load(weights, 4 * i, 4)
                excess = fma(second, z, fma(first, x, level)) - get(ys, low + i)
                worst, weight = worst + weight, weight * (excess * excess)
                a, b, c = a + weight, b + weight * x, fma(weight * x, x, c)
                d, e, f = d + weight * z, fma(weight * z, x, e), fma(weight * z, z, f)
            for k in range(6):
                add_to(out[k], r // 4, _unless_exact(worst, (a, b, c, d, e, f)[k]), 1.0)
    return out


@inline
def _three(rows: Array, at: int) -> Any:
    return load(rows, at, 4), load(rows, at + 16, 4), load(rows, at + 32, 4)
