"""Least squares under sixteen sets of weights, and the scores of its clusters."""

import math

import numpy as np

from restrap.compiler import Floats, Floats2, Floats3, Ints, empty, inline, kernel, reshaped
from restrap.estimators.hc3 import OfLine, OfPlane, OfRows
from restrap.estimators.many_predictors import LEAST_TERMS, rows_of, sum_drawn_rows
from restrap.estimators.models import Fitter
from restrap.estimators.normal_equations import (
    CrossProducts,
    cross_products,
    features_of,
    mark_undetermined,
    place_of,
    solve_sheet,
)
from restrap.estimators.solutions import ByResiduals, Solution
from restrap.kernels.least_squares import columns_in, fit
from restrap.kernels.lists import copy_columns, in_order
from restrap.kernels.symmetric import add_products, combine, invert, reciprocals, triangle
from restrap.kernels.vector import bits, fma, get, load, put, splat, store, where
from restrap.kernels.weighted import RealWeights, Weights
from restrap.schemes.features import MOST_STORED
from restrap.schemes.units import unit_sums

_VANISHED = 2.0**-26  # a pivot's share of its diagonal; a standard error needs few digits
_DOUBT = 2.0**6  # a diagonal over its pivot, from which the variances' inflation is checked
# The inflation that is allowed. Rows bear less, since an outlier's leverage must be told from 1.
_INFLATION_BY_ROW, _INFLATION_BY_CLUSTER = 2.0**10, 2.0**18
# A variance is only rounding if it is this share of the squared fit, and of what the data's own
# residuals give. That is so when a group has one distinct cluster, whose scores all vanish.
_ROUNDING, _FAR_BELOW = 2.0**-76, 2.0**-40
_ROW_COST = 4  # a row adds to its cluster's score in the time of so many rows of X'X
_CACHED = 1 << 19  # features beyond so many are quicker to compute again than to read
_PERFECT = 2.0**-49  # residuals below this share of the response's range are only rounding


@inline
def are_too_many(terms: int, clusters: int, rows: int) -> bool:
    """Say whether the clusters' cross-products would take far more memory than the data."""
    return triangle(terms + 1) * clusters > max(MOST_STORED, 2 * (terms + 1) * rows)


@kernel
def plain_fitter(
    table: Floats2,
    typical: Floats2,
    terms: int,
    intercept: bool,
    weighted: bool,
    starts: Ints,
    often: bool,
) -> "PlainFitter":
    """Take the basis from `typical`. Only if `refit` is called `often` is it made quick."""
    n, units = table.shape[1], starts.size - 1
    fitted = fit(typical, 0, n, terms, intercept, weighted)
    products, residual = cross_products(fitted, n, typical), abs(fitted.triangle[terms, terms])
    negligible = (residual / n) ** 2 * _FAR_BELOW if residual > _PERFECT * math.sqrt(n) else np.inf
    summed = units < n and not are_too_many(terms, units, n)
    order, sums = empty(units if summed else 0, np.int32), table[:0]
    squares = columns = rows = sums
    if summed:
        sums = unit_sums(features_of(products, table, 0), in_order(1, n)[0], starts)
        for unit in range(units):
            put(order, unit, get(starts, unit))
    if summed and _ROW_COST * n > units * terms:
        squares = _squares(products, sums)
    else:
        columns = empty((terms + 1, n), np.float64)
        columns_in(products.basis, table, columns)
    if often and not summed and terms >= LEAST_TERMS:
        rows = rows_of(products, table)
    elif often and not summed:
        sums = features_of(products, table, _CACHED).stored
    shared = fitted.coefficients, products.basis.transform, order, negligible
    return PlainFitter(*shared, products, sums, squares, columns, rows, starts)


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


class PlainFitter(Fitter):
    """Each of its arrays is empty unless it is needed."""

    products: CrossProducts
    sums: Floats2  # of each cluster's features and then its size, or else each row's features
    squares: Floats2
    columns: Floats2
    rows: Floats2  # from `rows_of`
    starts: Ints  # of the units

    @kernel
    def refit(self, weights: Weights, column: int) -> Solution:
        size, skip, n = self.products.floors.size + 1, self.products.skipped, self.columns.shape[1]
        sums = empty((triangle(size), 16), np.float64)
        store(sums, sums.size - 16, splat(float(n), 16))
        if self.sums.size:
            height, units = self.sums.shape
            weights.multiply(self.sums, 0, 0, units, False, sums[skip : skip + height])
        elif self.rows.size:
            sum_drawn_rows(self.products, self.rows, weights, 0, sums[skip:])
        else:
            add_products(self.columns, 0, weights, n, False, sums[: sums.shape[0] - 1])
        return solution_of(self, sums[skip:], 0, empty((triangle(size) - 1, 16), np.float64), False)

    @kernel
    def noise(self, fits: Solution, out: Floats) -> None:
        """It must be small beside the fit too, since a resample may lack an outlying response."""
        size, total = splat(0.0, 16), splat(0.0, 16)
        for k in range(fits.coordinates.shape[0]):
            own, inverse = load(fits.coordinates, 16 * k, 16), reciprocals(fits.factor, k)
            pivot = where(inverse > 0, splat(1.0, 16) / inverse, 0.0)
            size, total = fma(own * pivot, own, size), total + pivot
        size = size * _ROUNDING / (total * total)
        store(out, 0, where(size < self.negligible, size, self.negligible))


@kernel
def solution_of(
    fitter: PlainFitter, sums: Floats2, column: int, solved: Floats2, known: bool
) -> Solution:
    """Fit from sums as `solve_sheet` does, unless it is `known` what that leaves in `solved`."""
    products, terms, singular = fitter.products, fitter.products.floors.size, 0
    if not known:
        solve_sheet(products, sums, column, _VANISHED, solved)
        singular = mark_undetermined(products, sums, column, solved, empty((terms, 16), np.float64))
    by_row = fitter.columns.size > 0 and fitter.columns.shape[1] < fitter.starts.size
    most = _INFLATION_BY_ROW if by_row else _INFLATION_BY_CLUSTER
    singular |= _blurred(products, sums, column, solved, most)
    shared = solved[triangle(terms) :], solved, singular
    if by_row and products.skipped and 2 <= terms <= 3:
        return OfPlane(*shared, fitter.columns) if terms == 3 else OfLine(*shared, fitter.columns)
    if by_row:
        return OfRows(*shared, fitter.columns)
    if fitter.squares.size:
        return _BySquares(*shared, fitter.squares)
    return _OfClusters(*shared, fitter.columns, fitter.starts)


@kernel
def _blurred(
    products: CrossProducts, sums: Floats2, column: int, factor: Floats2, most: float
) -> int:
    """Give a bit for each fit so collinear that it inflates some variance by more than `most`."""
    (height, width), terms, doubtful, blurred = sums.shape, products.floors.size, 0, 0
    diagonal = empty((terms, 16), np.float64)
    for k in range(terms):
        own = load(sums, place_of(products, triangle(k) + k, height) * width + column, 16)
        doubtful |= bits(reciprocals(factor, k) * own > _DOUBT)
        store(diagonal, 16 * k, own)
    if doubtful:
        inverse = invert(factor, terms)
        for k in range(terms):
            inflation = load(inverse[k], 16 * k, 16) * load(diagonal, 16 * k, 16)
            blurred |= bits(inflation > most)
    return doubtful & blurred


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


class _OfClusters(ByResiduals):
    @kernel
    def residuals(self, first: int, out: Floats2) -> None:
        """They have the opposite sign, which makes no difference to a variance."""
        response = self.columns[self.coordinates.shape[0]][first:]
        combine(self.coordinates, self.columns, first, out)
        for i in range(out.shape[0]):
            store(out, 16 * i, load(out, 16 * i, 16) - get(response, i))
