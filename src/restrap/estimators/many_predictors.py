"""Least squares with many predictors, one resample at a time and from only the rows that it holds.

With few predictors it is quicker to treat each product as a feature. With many, those features
would not stay in cache, and it pays to skip the 37% of rows that a resample lacks.
"""

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats,
    Floats2,
    Floats3,
    Indices,
    Ints,
    Key,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.estimators.normal_equations import CrossProducts, place_of
from restrap.estimators.solutions import Solution
from restrap.kernels.least_squares import BLOCK, MOST_LEVERAGE, block_in
from restrap.kernels.symmetric import add_to, inverse_factor, reciprocals, triangle, two_columns
from restrap.kernels.totals import add_lanes
from restrap.kernels.vector import (
    convert,
    fma,
    get,
    load,
    put,
    splat,
    store,
    two_registers,
    where,
    width_of,
)
from restrap.kernels.weighted import CountWeights, Weights, two_rows
from restrap.schemes.sampler import Sampler, Sums

# The terms from which this way is the quicker, for the fit and for its standard errors.
LEAST_TERMS, LEAST_FOR_ERRORS = 27, 9
_SPARE = 5  # rows beyond the last, so that vectors and tiles may run over the end
_STRETCH = 1024  # rows that stay in cache while sixteen resamples' errors are added up


@kernel
def rows_of(products: CrossProducts, table: Floats2) -> Floats2:
    """Lay out the predictors and the response row by row, followed by `_SPARE` rows of zeros."""
    size, n = products.floors.size + 1, table.shape[1]
    out, block = zeros((n + _SPARE, size), np.float64), empty((size, BLOCK), np.float64)
    for low in range(0, n, BLOCK):
        block_in(products.basis, table, low, min(BLOCK, n - low), block)
        for i in range(min(BLOCK, n - low)):
            for c in range(size):
                put(out, (low + i) * size + c, get(block, c * BLOCK + i))
    return out


class DrawnRowSums(Sums):
    sampler: Sampler  # of one group
    products: CrossProducts
    rows: Floats2

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        counts = CountWeights(self.sampler.counts(0, key, start, count, out.shape[2]))
        for column in range(0, count, 16):
            sum_drawn_rows(self.products, self.rows, counts, column, out[0])


@inline
def _list_drawn(sheet: Array, lane: int, first: int, size: int, places: Array, times: Array) -> int:
    """List where the rows with some weight in one lane start, and those weights. Count them."""
    held = 0
    for i in range(sheet.size // 16):
        put(places, held, (first + i) * size)
        weight = get(sheet, 16 * i + lane)
        put(times, held, weight)
        held += weight > 0
    return held


@kernel
def sum_drawn_rows(
    products: CrossProducts, rows: Floats2, weights: Weights, column: int, out: Floats2
) -> None:
    """Give the sums of the features in the sixteen replicates from `column`."""
    n, size = rows.shape[0] - _SPARE, rows.shape[1]
    matrices = zeros((16, size + _SPARE, (size + 15) // 16 * 16), np.float64)
    places, times = empty(BLOCK, np.int64), empty(BLOCK, np.float64)
    scratch = empty(16 * BLOCK, np.float64)
    for low in range(0, n, BLOCK):
        length = min(BLOCK, n - low)
        sheet = weights.sheet(low, length, column, scratch)[: 16 * length]
        for r in range(16):
            held = _list_drawn(sheet, r, low, size, places, times)
            _add_rows(rows, places[:held], times, matrices[r])
    each, padded = matrices.size // 16, matrices.shape[2]
    for b in range(size):
        for a in range(min(b + 1, size - 1)):
            at = place_of(products, triangle(b) + a, out.shape[0]) * out.shape[1] + column
            for r in range(16):
                put(out, at + r, get(matrices, r * each + b * padded + a))


@inline
def _add_tile(
    rows: Array, places: Array, panel: Array, b: int, a: int, six: bool, out: Array
) -> None:
    """Add to six rows of `out` from `b`, or to four, in two registers' columns from `a`."""
    s0 = s1 = s2 = s3 = s4 = s5 = zero = two_registers()
    for k in range(places.size):
        own, at = load(panel, k * width_of(zero), zero), get(places, k) + b
        s0, s1 = fma(own, get(rows, at), s0), fma(own, get(rows, at + 1), s1)
        s2, s3 = fma(own, get(rows, at + 2), s2), fma(own, get(rows, at + 3), s3)
        if six:
            s4, s5 = fma(own, get(rows, at + 4), s4), fma(own, get(rows, at + 5), s5)
    found = (s0, s1, s2, s3, s4, s5)
    for j in range(6 if six else 4):
        at = (b + j) * out.shape[1] + a
        store(out, at, load(out, at, zero) + found[j])


@kernel
def _add_rows(rows: Floats2, places: Ints, times: Floats, out: Floats2) -> None:
    """Add to the lower triangle of `out`."""
    size, zero = rows.shape[1], two_registers()
    panel = empty((places.size, width_of(zero)), np.float64)
    for a in range(0, size - 1, width_of(zero)):
        for k in range(places.size):
            store(panel, k * width_of(zero), load(rows, get(places, k) + a, zero) * get(times, k))
        b = a
        while b < size:
            if size - b > 8 or 4 < size - b <= 6:
                _add_tile(rows, places, panel, b, a, True, out)
                b += 6
            else:
                _add_tile(rows, places, panel, b, a, False, out)
                b += 4


@kernel
def hc3_of_drawn_rows(
    fits: Solution, rows: Floats2, ones: int, counts: Bytes3, directions: Floats2, out: Floats2
) -> None:
    """Give the HC3 variances of sixteen fits, at the cost of two triangles for each row.

    Let X'X be L D L', and z a row times the inverse of L. Its leverage is z' z / D, and its
    influence is its residual times ``directions @ inv(L') @ (z / D)``. Both of those matrices are
    upper triangular. `ones` is 1 if each row starts with that, which saves multiplying by it.
    """
    n, size = rows.shape[0] - _SPARE, rows.shape[1]
    matrices, sums = empty((16, size, size), np.float64), empty((size, 16), np.float64)
    _pack(fits.coordinates, fits.factor, directions, matrices)
    places, times = empty(_STRETCH + 16, np.int64), empty(_STRETCH + 16, np.int32)
    for low in range(0, n, _STRETCH):
        for r in range(16):
            held = _list_drawn(counts[0][low : min(low + _STRETCH, n)], r, low, size, places, times)
            store(places, held, splat(get(places, 0), 16))  # any other row's leverage may pass 1
            store(times, held, splat(np.int32(0), 16))
            _variances(rows, ones, places[: (held + 15) & -16], times, matrices[r], sums)
            for j in range(size - 1):
                variance = add_lanes(load(sums, 16 * j, 16)) * directions[j, j] ** 2
                out[j, r] = out[j, r] + variance if low else variance


@inline
def _deal(lanes: Array, row: int, out: Array, at: int) -> None:
    """Copy a row of lanes to the same place in each of sixteen matrices."""
    for r in range(16):
        put(out, r * (out.size >> 4) + at, get(lanes, 16 * row + r))


@kernel
def _pack(coordinates: Floats2, factor: Floats2, directions: Floats2, out: Floats3) -> None:
    """Put each fit's two triangles in one matrix, both scaled to have diagonals of ones.

    The diagonal itself holds the reciprocals of D, and the last row gives the residual.
    """
    terms, size = coordinates.shape[0], coordinates.shape[0] + 1
    inverse, row = inverse_factor(factor, terms), empty((size, 16), np.float64)
    for a in range(terms):
        for b in range(a, size):
            store(row, 16 * b, splat(0.0, 16))
        for k in range(a, terms):
            multiple = get(directions, a * terms + k)
            for b in range(k, terms if multiple else k):
                add_to(row, b, load(inverse, 16 * (k * terms + b), 16), multiple / directions[a, a])
        store(row, 16 * a, reciprocals(factor, a))
        for b in range(a):
            _deal(inverse, b * terms + a, out, a * size + b)
        for b in range(a, size):
            _deal(row, b, out, a * size + b)
        store(row, 0, load(coordinates, 16 * a, 16) * -1.0)
        _deal(row, 0, out, terms * size + a)
    for r in range(16):
        out[r, terms, terms] = 0.0


@kernel
def _variances(
    rows: Floats2, ones: int, places: Ints, times: Indices, matrix: Floats2, out: Floats2
) -> None:
    """Sum the squared influences of some rows of one resample, sixteen at a time."""
    size, zero = rows.shape[1], splat(0.0, 16)
    given, scaled = empty((size + 1, 16), np.float64), empty((size, 16), np.float64)
    for j in range(out.shape[0]):
        store(out, 16 * j, zero)
    for first in range(0, places.size, 16):
        for i in range(0, 16, 4):
            a, b = get(places, first + i), get(places, first + i + 1)
            c, d = get(places, first + i + 2), get(places, first + i + 3)
            for k in range(0, size, 2):
                two = two_columns(rows, a + k, b + k, c + k, d + k)
                store(given, 16 * k + i, two[0])
                store(given, 16 * k + 16 + i, two[1])
        leverage = residual = zero
        if size % 2:
            store(scaled, 0, load(given, 0, 16) * get(matrix, 0))
            leverage = load(scaled, 0, 16) * load(given, 0, 16)
        for row in range(size % 2, size, 2):
            at, own = row * size, load(given, 16 * row, 16)
            two = own, fma(own, get(matrix, at + size + row), load(given, 16 * row + 16, 16))
            if row and ones:
                two = two[0] + get(matrix, at), two[1] + get(matrix, at + size)
            two = two_rows(matrix, at + ones, size, given, ones, row - ones, two)
            for j in range(2):
                residual, own = two[j], two[j] * get(matrix, (row + j) * (size + 1))
                leverage = fma(own, residual, leverage)
                store(scaled, 16 * (row + j), own)
        residual = residual / (leverage - 1.0)
        square = where(leverage < MOST_LEVERAGE, residual * residual, np.nan)
        square = square * convert(load(times, first, 16), np.float64)
        for row in range(0, size - 1, 2):
            at, own = row * (size + 1), load(scaled, 16 * row + 16, 16)
            two = fma(own, get(matrix, at + 1), load(scaled, 16 * row, 16)), own
            two = two_rows(matrix, at + 2, size, scaled, row + 2, size - 3 - row, two)
            for j in range(2):
                add_to(out, row + j, two[j] * two[j], square)
