"""The three things that are made of draws with replacement: sums, counts and lists."""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats2,
    Indices2,
    Ints,
    empty,
    inline,
    kernel,
    reshaped,
)
from restrap.kernels.lists import two_at
from restrap.kernels.replacement import Sink, count_tuples
from restrap.kernels.vector import (
    bits,
    get,
    joined,
    lane,
    load,
    put,
    splat,
    store,
    transposed,
    view,
    width_of,
)

NARROW = 8  # the most features that are summed a row at a time


@inline
def _add_two(table: Array, width: int, units: Array, at: int, first: Any, second: Any) -> Any:
    low, high = two_at(units, at)
    return first + load(table, low * width, first), second + load(table, high * width, second)


class _Sums(Sink):
    """Each width of table is a class of its own, so that only those in use are compiled."""

    table: Floats2
    totals: Floats2  # a row of the table's width for each lane
    out: Floats2


@inline
def _add_rows(sink: _Sums, zero: Any, units: Array, column: int, first: bool, last: bool) -> None:
    table, out, width, (rows, lanes) = sink.table, sink.out, width_of(zero), units.shape
    # A single feature lies in the totals just as it does in `out`, so it needs no copying.
    totals = out[0][column:] if width == 1 else reshaped(sink.totals, lanes * width)
    for r in range(0, lanes, 8):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero
        for j in range(rows):
            at = j * lanes + r
            s0, s1 = _add_two(table, width, units, at, s0, s1)
            s2, s3 = _add_two(table, width, units, at + 2, s2, s3)
            s4, s5 = _add_two(table, width, units, at + 4, s4, s5)
            s6, s7 = _add_two(table, width, units, at + 6, s6, s7)
        sums = (s0, s1, s2, s3, s4, s5, s6, s7)
        for i in range(8):
            at = (r + i) * width
            store(totals, at, sums[i] if first else load(totals, at, zero) + sums[i])
    for f in range(out.shape[0] if last and width > 1 else 0):
        for r in range(lanes):
            put(out, f * out.shape[1] + column + r, get(totals, r * width + f))


class _Sums1(_Sums):
    @kernel
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        _add_rows(self, splat(0.0, 1), units, column, first, last)


class _Sums2(_Sums):
    @kernel
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        _add_rows(self, splat(0.0, 2), units, column, first, last)


class _Sums4(_Sums):
    @kernel
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        _add_rows(self, splat(0.0, 4), units, column, first, last)


class _Sums8(_Sums):
    @kernel
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        _add_rows(self, splat(0.0, 8), units, column, first, last)


@inline
def sums_into(table: Array, lanes: int, out: Array) -> Sink:
    """Make the sink that fills `out` (features x whole tiles) from a `row_table`."""
    totals = empty((lanes, table.shape[1]), np.float64)
    if table.shape[1] == 1:
        return _Sums1(table, totals, out)
    if table.shape[1] == 2:
        return _Sums2(table, totals, out)
    return _Sums4(table, totals, out) if table.shape[1] == 4 else _Sums8(table, totals, out)


@inline
def _count(counts: Array, at: int, r: int) -> None:
    """Add 1 to the byte at ``at + r``, by way of the four around it, which a CPU stores sooner."""
    four = view(load(counts, at + (r & -4), 4), np.int32)
    store(counts, at + (r & -4), view(four + (1 << 8 * (r & 3)), np.uint8))


class CountSink(Sink):
    counts: Bytes3  # sheets x (units and the blank) x 16

    @kernel
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        counts, (rows, lanes) = self.counts, units.shape
        for r in range(0, lanes, 16):
            sheet = (column + r) * counts.shape[1]
            for j in range(rows):
                for i in range(0, 16, 2):
                    # Once doubled, two draws need only a factor of 8, which an address gives free.
                    both = lane(view(load(units, j * lanes + r + i, 2), np.uint64) << 1, 0)
                    _count(counts, sheet + 8 * np.int64(np.uint32(both)), i)
                    _count(counts, sheet + 8 * np.int64(both >> np.uint64(32)), i + 1)


@inline
def _column(units: Array, at: int, step: int) -> Any:
    """Read four lanes from each of four rows that are `step` apart."""
    upper = joined(load(units, at, 4), load(units, at + step, 4))
    return joined(upper, joined(load(units, at + 2 * step, 4), load(units, at + 3 * step, 4)))


@inline
def _transposed(units: Array, at: int, lanes: int) -> Any:
    """Give sixteen draws of each of four lanes."""
    a, b = _column(units, at, 4 * lanes), _column(units, at + lanes, 4 * lanes)
    c, d = _column(units, at + 2 * lanes, 4 * lanes), _column(units, at + 3 * lanes, 4 * lanes)
    return transposed(a, b, c, d)


class ListSink(Sink):
    lists: Indices2  # replicates x draws; lanes that fall outside it are dropped
    ends: Ints  # where each lane's next draw goes
    blank: int  # the unit to drop: -1 unless a segment `is_blocked`

    @kernel
    def absorb(self, units: Indices2, row: int, first: bool, last: bool) -> None:
        lists, ends, blank, (rows, lanes) = self.lists, self.ends, self.blank, units.shape
        count, length = lists.shape
        for r in range(lanes if first else 0):
            put(ends, r, (row + r) * length)
        if rows < 16 and blank < 0:  # too few to transpose, and every lane has them all
            low, high = max(-row, 0), min(lanes, count - row)
            for j in range(rows):
                for r in range(low, high):
                    put(lists, get(ends, r) + j, get(units, j * lanes + r))
            for r in range(lanes):
                put(ends, r, get(ends, r) + rows)
            return
        for r in range(0, lanes, 4):
            if rows < 16 or not 0 <= row + r <= count - 4:
                for i in range(max(r, -row), min(r + 4, count - row)):
                    _append(self, units, i, 0, rows)
                continue
            for done in range(0, rows, 16):
                j = min(done, rows - 16)  # the last sixteen may overlap those before
                four = _transposed(units, j * lanes + r, lanes)
                for i in range(4):
                    if blank >= 0 and bits(four[i] == blank):
                        _append(self, units, r + i, done, j + 16)
                    else:
                        end = get(ends, r + i) + j - done
                        store(lists, end, four[i])
                        put(ends, r + i, end + 16)


@inline
def _append(sink: ListSink, units: Array, r: int, low: int, high: int) -> None:
    """List some of one lane's draws, one at a time."""
    lists, blank, end = sink.lists, sink.blank, get(sink.ends, r)
    for j in range(low, high):
        unit = get(units, j * units.shape[1] + r)
        if unit != blank:
            put(lists, end, unit)
            end += 1
    put(sink.ends, r, end)


@kernel
def row_table(features: Floats2, plain: bool) -> Floats2:
    """Lay narrow features out by unit, then a row of zeros, then the sums of tuples of units.

    Only draws that are `plain`, from one segment with nothing left out, come in tuples.
    """
    width, units = features.shape
    padded = 1 if width == 1 else 2 if width == 2 else 4 if width <= 4 else 8
    tuples = count_tuples(units) if plain else 0
    table = empty((units + 1 + tuples, padded), np.float64)
    for f in range(padded):
        for i in range(units):
            put(table, i * padded + f, get(features, f * units + i) if f < width else 0.0)
        put(table, units * padded + f, 0.0)
    if table.shape[0] == units + 1:
        return table
    origin, size = (units + 1) * padded, units * padded
    for i in range(size):
        put(table, origin + i, get(table, i))
    while origin + size < table.size:  # add a leading digit, in place, so the zero digit goes last
        for unit in range(units - 1, -1, -1):
            for f in range(padded):
                value = get(table, unit * padded + f)
                for i in range(origin + f, origin + size, padded):
                    put(table, unit * size + i, get(table, i) + value)
        size *= units
    return table
