"""Least squares with many predictors, one resample at a time and from only the rows that it holds.

With few predictors it is quicker to treat each product as a feature. With many, those features
would not stay in cache, and it pays to skip the 37% of rows that a resample lacks.
"""

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Floats3,
    Ints,
    Key,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.estimators.normal_equations import CrossProducts, place_of
from restrap.kernels.least_squares import BLOCK, block_in
from restrap.kernels.symmetric import triangle
from restrap.kernels.vector import fma, get, load, put, store, two_registers, width_of
from restrap.kernels.weighted import CountWeights, Weights
from restrap.schemes.sampler import Sampler, Sums

LEAST_TERMS = 27  # from which this way is the quicker
_SPARE = 5  # rows beyond the last, so that vectors and tiles may run over the end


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
