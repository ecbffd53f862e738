"""Linearised errors from the sums of the products of the units' features.

A unit's influence is s'f, so the variance of the drawn influences is s'Cs, where C is the
covariance of the drawn features. With up to three features, C is summed as the units are drawn, in
half the time that it takes to count them. Where that cancels, they are counted after all.
"""

import math
from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Floats2,
    Floats3,
    Indices2,
    Ints,
    Key,
    empty,
    inline,
    kernel,
    reshaped,
    zeros,
)
from restrap.estimators.base import Reducer, by_tiles
from restrap.estimators.linearised import Linearised, LinearisedErrors, linearise
from restrap.formulas.summed import CANCELLED
from restrap.kernels.lists import copy_columns, two_at
from restrap.kernels.replacement import Sink, draw_tiles
from restrap.kernels.sinks import row_table
from restrap.kernels.vector import (
    bits,
    fma,
    get,
    joined,
    load,
    mixed,
    put,
    root,
    splat,
    store,
    transposed,
    where,
)
from restrap.schemes.features import Features
from restrap.schemes.replacement import WithReplacement
from restrap.schemes.sampler import Sampler, Sums, whole_tiles
from restrap.schemes.several import Several, several

_SAFE = 1e-250  # a sum of squares between this and its inverse has lost nothing to the range
# A unit's row is (x, y, z, xy). A replicate sums those, their squares, and their products with z.
# Without z the row is (x, y), which takes half the cache, and xy is among the products with x.
_SUMS, _XY, _SQUARES, _ZX, _YZ = 0, 3, 4, 8, 9


def by_products(plain: LinearisedErrors) -> LinearisedErrors:
    """Give the quicker form of some errors, if they have one."""
    layout, slopes = plain.layout, plain.slopes
    apart = layout.strata.size == layout.pools.size == layout.samples.size
    if not apart or slopes.width > 2 or layout.bootknife:
        return plain
    sized = slopes.width == 2 and slopes.sized and layout.n_units < layout.members.size
    shared = plain.columns, plain.terms, layout, plain.sampler, slopes, plain.exact
    return _ProductErrors(*shared, _summing_products(plain.sampler), 2 + sized)


def _summing_products(sampler: Any) -> Sampler:
    if isinstance(sampler, Several):
        return several(list(map(_summing_products, sampler.parts)), sampler.together)
    return _SummingProducts(sampler.shape, sampler.segments, sampler.blocked)


class _ProductErrors(LinearisedErrors):
    products: Sampler
    varying: int  # 3 if a unit's size matters beside two features, and otherwise 2

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        influences, pools = linearise(self, table, samples), self.layout.pools
        if table.shape[0] > self.columns:
            return influences
        rows = zeros((2 * self.varying - 2, self.layout.n_units), np.float64)
        for g in range(pools.size - 1):
            own = influences.units[g][: self.varying]
            copy_columns(own, pools[g], pools[g + 1] - pools[g], rows, pools[g])
        for unit in range(rows.shape[1] if self.varying == 3 else 0):
            rows[_XY, unit] = rows[0, unit] * rows[1, unit]
        sums = self.products.tabulate(Features(rows, False, None, rows, False))
        return _UnitProducts(influences, sums, self.varying)


class _SummingProducts(WithReplacement):
    @kernel
    def tabulate(self, features: Features) -> Sums:
        return _ProductSums(self, row_table(features.stored, False))


class _ProductSums(Sums):
    sampler: WithReplacement
    table: Floats2

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        shape, table, width = self.sampler.shape, self.table, out.shape[2]
        sums = zeros((width, 12), np.float64)
        sink = _PairSink(table, sums) if table.shape[1] == 2 else _ProductSink(table, sums)
        draw_tiles(self.sampler.segments, shape.tile, shape.source, False, key, start, count, sink)
        for r in range(0, width, 4):
            for k in range(0, 12, 4):
                at = 12 * r + k
                a, b, c = load(sums, at, 4), load(sums, at + 12, 4), load(sums, at + 24, 4)
                rows = transposed(a, b, c, load(sums, at + 36, 4))
                for i in range(4):
                    store(out, (k + i) * width + r, rows[i])


@inline
def _added(sums: Any, own: Any, factors: Any) -> Any:
    return sums[0] + own, fma(own, own, sums[1]), fma(own, factors, sums[2])


@inline
def _added_three(sums: Any, table: Array, unit: int) -> Any:
    return _added(sums, load(table, 4 * unit, 4), get(table, 4 * unit + 2))


@inline
def _added_pairs(sums: Any, table: Array, units: Array, at: int) -> Any:
    one, two = two_at(units, at)
    own = joined(load(table, 2 * one, 2), load(table, 2 * two, 2))
    return _added(sums, own, mixed(own, own, 0x0022))


class _ProductSink(Sink):
    table: Floats2
    sums: Floats2  # replicates x 12

    @kernel
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        table, sums, (rows, lanes), zero = self.table, self.sums, units.shape, splat(0.0, 4)
        for r in range(0, lanes, 4):
            a = b = c = d = zero, zero, zero
            for j in range(rows):
                one, two = two_at(units, j * lanes + r)
                three, four = two_at(units, j * lanes + r + 2)
                a, b = _added_three(a, table, one), _added_three(b, table, two)
                c, d = _added_three(c, table, three), _added_three(d, table, four)
            found = (*a, *b, *c, *d)
            for i in range(12):
                at = 12 * (column + r) + 4 * i
                store(sums, at, load(sums, at, 4) + found[i])


class _PairSink(_ProductSink):
    """Two replicates share a vector."""

    @kernel
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        table, sums, (rows, lanes), zero = self.table, self.sums, units.shape, splat(0.0, 4)
        halves = empty(4, np.float64)
        for r in range(0, lanes, 8):
            a = b = c = d = zero, zero, zero
            for at in range(r, rows * lanes, lanes):
                a, b = _added_pairs(a, table, units, at), _added_pairs(b, table, units, at + 2)
                c, d = _added_pairs(c, table, units, at + 4), _added_pairs(d, table, units, at + 6)
            found = (*a, *b, *c, *d)
            for i in range(12):
                store(halves, 0, found[i])
                for half in range(2):
                    at = 12 * (column + r + i // 3 * 2 + half) + (_SUMS, _SQUARES, _XY - 1)[i % 3]
                    store(sums, at, load(sums, at, 2) + load(halves, 2 * half, 2))


class _UnitProducts(Reducer):
    influences: Linearised
    sums: Sums
    varying: int

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        tile = self.influences.estimator.sampler.shape.tile
        by_tiles(_fill_tiles, self, tile, max(tile, 256), key, start, count, out, to)


@inline
def _variance(slopes: Array, sums: Array, n: int, r: int) -> tuple[Any, Any]:
    """Give the variance of one sample in sixteen replicates, and the size of its terms."""
    total = squares = size = splat(0.0, 16)
    for f in range(slopes.shape[0]):
        slope, square = load(slopes[f], r, 16), load(sums[_SQUARES + f], r, 16)
        total, term = fma(slope, load(sums[_SUMS + f], r, 16), total), slope * slope * square
        lost = (slope != 0) & ((square < _SAFE) | (slope * slope < _SAFE))
        squares, size = squares + term, size + where(lost, np.inf, term)
        if (f + 1) % 3 < slopes.shape[0]:
            both = slope * load(slopes[(f + 1) % 3], r, 16) * 2
            squares = fma(both, load(sums[(_XY, _YZ, _ZX)[f]], r, 16), squares)
    return (squares - total * total * (1 / n)) * (n / max(n - 1, 1)), size


@kernel
def _fill_tiles(
    reducer: _UnitProducts, key: Key, first: int, skip: int, count: int, out: Floats2, to: int
) -> None:
    influences, varying = reducer.influences, reducer.varying
    shape = influences.estimator.sampler.shape
    groups, height, _ = influences.units.shape
    width = whole_tiles(shape.tile, first, count)[1]
    sums = empty((groups, 12, width), np.float64)
    totals = empty((groups * height, width), np.float64)
    reducer.sums.add(key, first, count, sums)
    for g in range(groups):
        for r in range(0 if varying == 3 else width):
            put(sums[g, 2], r, shape.sizes[g])
        copy_columns(sums[g][:height], 0, width, totals[g * height : (g + 1) * height], 0)
    slopes = zeros((out.shape[0], groups, height, width), np.float64)
    influences.prepared.finish(totals, 0, width, reshaped(slopes, (slopes.size // width, width)), 0)
    errors, cancelled = empty((out.shape[0], width), np.float64), 0
    for row in range(out.shape[0]):
        for r in range(0, width, 16):
            variance = size = splat(0.0, 16)
            for g in range(groups):
                own_variance, own_size = _variance(
                    slopes[row, g, :varying], sums[g], shape.sizes[g], r
                )
                variance, size = variance + own_variance, size + own_size
            sound = (size * CANCELLED + _SAFE < variance) & (variance < 1 / _SAFE)
            store(errors[row], r, where(sound, root(variance), np.nan))
            cancelled |= (bits(sound) ^ 0xFFFF) & (1 << min(max(count - r, 0), 16)) - 1
    copy_columns(errors, skip, count - skip, out, to)
    if cancelled:
        _redo_by_counts(influences, key, first + skip, count - skip, out, to)


@kernel
def _redo_by_counts(
    influences: Linearised, key: Key, start: int, count: int, out: Floats2, to: int
) -> None:
    """Replace the errors that are NaN."""
    exact = empty((out.shape[0], count), np.float64)
    influences.fill(key, start, count, exact, 0)
    for row in range(out.shape[0]):
        for r in range(count):
            if math.isnan(out[row, to + r]):
                out[row, to + r] = exact[row, r]
