"""The features whose sums give least squares on resampled rows, and the solution from those sums.

Normal equations lose digits only where predictors are nearly collinear, so a predictor that is so
in the data is first made orthogonal to those before it. Any other is only centred and scaled. That
way an outlier or a rare level stays within its own column, and a resample that lacks it is solved
as accurately as the rest.
"""

import math

import numpy as np

from restrap.compiler import Floats, Floats2, empty, inline, kernel, zeros
from restrap.kernels.least_squares import (
    BLOCK,
    Basis,
    Fit,
    Scaling,
    basis_of,
    block_in,
    coefficients_of,
    length_about,
)
from restrap.kernels.lists import copy_columns
from restrap.kernels.selection import middle
from restrap.kernels.symmetric import add_to, factorise, list_products, reciprocals, solve, triangle
from restrap.kernels.vector import bits, fma, get, load, put, store, where
from restrap.schemes.features import Features, Recipe

_DISTINCT = 0.5  # a predictor is left alone if those before it leave this share of its norm
_SOUND = 2.0**-7  # a pivot with a smaller share of its diagonal has lost too many digits
# A pivot is judged as if each row added so much to its diagonal. A column that was made orthogonal
# has a mean square of 1 but carries the rounding of larger ones; any other must only not underflow.
_MIXED, _UNMIXED = 2.0**-9, 2.0**-400


@inline
def count_features(terms: int, intercept: bool, weighted: bool) -> int:
    """Count the triangle of [X y]'[X y], without y'y, and without 1'1 if that counts the rows."""
    return triangle(terms + 1) - 1 - (intercept and not weighted)


class CrossProducts(Recipe):
    basis: Basis
    floors: Floats  # for each term, one of `_MIXED` or about `_UNMIXED`
    skipped: int  # 1 if the first product is left out

    @kernel
    def describe(self, table: Floats2) -> Floats2:
        size, n = self.floors.size + 1, table.shape[1]
        out = empty((triangle(size) - 1 - self.skipped, n), np.float64)
        block = empty((size, BLOCK), np.float64)
        for low in range(0, n, BLOCK):
            block_in(self.basis, table, low, min(BLOCK, n - low), block)
            list_products(block, 0, min(BLOCK, n - low), self.skipped, out, low)
        return out


@kernel
def cross_products(fitted: Fit, rows: int, table: Floats2) -> CrossProducts:
    """Choose the basis, from the fit of so many rows and a table of all or some of them."""
    old, matrix, size = fitted.basis.scaling, fitted.triangle, fitted.triangle.shape[0]
    scales, centres, first = old.scales, zeros(size, np.float64), int(old.intercept)
    mixture, floors = zeros(matrix.shape, np.float64), empty(size, np.float64)
    for k in range(size):
        if (
            first and k
        ):  # unlike the mean, a middle value ignores outliers and is 0 for a rare level
            mean, centre = get(old.centres, k), middle(table[k - 1])
            near = length_about(old, matrix, k, centre) <= 2 * length_about(old, matrix, k, mean)
            put(centres, k, centre if near else mean)
        length = length_about(old, matrix, k, get(centres, k))
        if k == size - 1 or abs(get(matrix, k * size + k)) > _DISTINCT * length:
            # Values that differ only in their last bits count as equal, as they do in `fit`.
            level = get(centres, k) * get(scales, k) * get(matrix, 0) / get(scales, 0)
            put(mixture, k * size + k, 1.0)
            put(floors, k, min(_UNMIXED + (level * 2.0**-36) ** 2 / rows, _MIXED / 2))
            continue
        constant = 0.0
        for j in range(k + 1):
            factor = get(fitted.basis.mixture, k * size + j) * math.sqrt(rows)
            constant += factor * get(scales, j) * (get(centres, j) - get(old.centres, j))
            put(mixture, k * size + j, factor)
        put(mixture, k * size, get(mixture, k * size) + constant / get(scales, 0))
        put(floors, k, _MIXED)
    scaling = Scaling(centres, scales, old.intercept, old.weighted)
    basis = basis_of(scaling, mixture, zeros(size - 1, np.float64))
    return CrossProducts(basis, floors[: size - 1], old.intercept and not old.weighted)


@kernel
def features_of(products: CrossProducts, table: Floats2, most: int) -> Features:
    """Store them if they are narrow, or have no more than so many values."""
    width = triangle(products.floors.size + 1) - 1 - products.skipped
    if width <= 4 or width * table.shape[1] <= most:
        return Features(products.describe(table), False, None, table, True)
    return Features(empty((width, 0), np.float64), False, products, table, True)


@inline
def place_of(products: CrossProducts, entry: int, height: int) -> int:
    """Find an entry of the triangle among the sums of the features, which end with the size."""
    return entry - products.skipped if entry >= products.skipped else height - 1


@kernel
def solve_sheet(
    products: CrossProducts, sums: Floats2, column: int, share: float, out: Floats2
) -> None:
    """Solve sixteen replicates, taking for 0 a pivot below a `share` of its diagonal.

    `out` gets the factor of X'X, and after it the coordinates.
    """
    (height, width), terms = sums.shape, products.floors.size
    rows, floors = load(sums, (height - 1) * width + column, 16), empty((terms, 16), np.float64)
    for i in range(out.shape[0]):
        store(out, 16 * i, load(sums, place_of(products, i, height) * width + column, 16))
    for k in range(terms):
        diagonal = load(out, 16 * (triangle(k) + k), 16)
        store(floors, 16 * k, fma(rows, get(products.floors, k), diagonal) * share)
    factorise(out, floors)
    solve(out, out[triangle(terms) :])


@kernel
def solve_sums(
    products: CrossProducts, sums: Floats2, first: int, count: int, out: Floats2, to: int
) -> bool:
    """Give as many coefficients as `out` has room for, of `count` replicates from `first`.

    Say whether some replicate needs its rows: all of its coefficients are then NaN.
    """
    solved = empty((triangle(products.floors.size + 1) - 1, 16), np.float64)
    values, failures = empty((out.shape[0], 16), np.float64), 0
    for column in range(first - first % 16, first + count, 16):
        low, high = max(first - column, 0), min(first + count - column, 16)
        failures |= solve_soundly(products, sums, column, (1 << high) - (1 << low), solved, values)[
            1
        ]
        copy_columns(values, low, high - low, out, to + column + low - first)
    return failures != 0


@kernel
def solve_soundly(
    products: CrossProducts, sums: Floats2, column: int, lanes: int, solved: Floats2, out: Floats2
) -> tuple[int, int]:
    """Give the coefficients of sixteen replicates, of which those with a bit in `lanes` matter.

    Say in bits which of those have lost a pivot, and which need their rows.
    """
    terms, failures = products.floors.size, 0
    coordinates = solved[triangle(terms) :]
    solve_sheet(products, sums, column, _SOUND, solved)
    lost = bits(load(coordinates, 0, 16) != load(coordinates, 0, 16))
    for k in range(terms):
        lost |= bits(reciprocals(solved, k) == 0)
    if lost & lanes:
        failures = mark_undetermined(products, sums, column, solved, coordinates)
    coefficients_of(products.basis.transform, coordinates, out)
    return lost & lanes, failures & lanes


@kernel
def mark_undetermined(
    products: CrossProducts, sums: Floats2, column: int, solved: Floats2, out: Floats2
) -> int:
    """Put NaN in `out` for the coordinate of an unmixed column of zeros, like an absent level's.

    Any other pivot that has vanished spoils every coordinate. Give a bit for each such replicate.
    """
    (height, width), terms = sums.shape, products.floors.size
    spoilt = load(solved, 16 * triangle(terms), 16) * 0.0
    for k in range(terms):
        diagonal = load(sums, place_of(products, triangle(k) + k, height) * width + column, 16)
        marks = where(reciprocals(solved, k) == 0, np.nan, 0.0)
        add_to(out, k, marks, 1.0)
        spoilt = spoilt + (
            where(diagonal == 0, 0.0, marks) if products.floors[k] < _MIXED else marks
        )
    for k in range(terms):
        add_to(out, k, spoilt, 1.0)
    return bits(spoilt != spoilt)
