"""Draws with replacement, and the three things that can be made of them: sums, counts and lists.

A resample is a list of segments (first, bound, count, leave_out): `count` draws from the `bound`
units that start at `first`, after leaving one of them out at random if `leave_out` is 1. The
replicates of a tile are drawn side by side, one to a lane, into a buffer that stays in L1 cache.
"""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats2,
    Indices,
    Indices2,
    Ints,
    Ints2,
    Key,
    Record,
    Words,
    empty,
    inline,
    interpreted,
    kernel,
    reshaped,
)
from restrap.kernels.binomial import binomial
from restrap.kernels.stream import (
    MEMBERS,
    STATE,
    accepted,
    advance,
    resume,
    scale,
    seed,
    suspend,
    tile_size,
)
from restrap.kernels.vector import (
    get,
    lane,
    load,
    put,
    splat,
    store,
    transpose,
    view,
    where,
    width_of,
)

# These are part of the stream: to change one is to change what a seed draws.
_TUPLES = 4096  # small draws come in tuples that have at most this many outcomes
_BLOCK = 2048  # a long segment is drawn one block at a time, so that its rows stay in cache
_LONG = 16384

_BUFFER = 4096
NARROW = 8  # the most features that are summed a row at a time


@inline
def _digits(bound: int) -> int:
    """Count the draws in a tuple. A 32-bit word yields two tuples, if `bound` is within a block."""
    digits, outcomes = 1, bound
    while digits < 6 and outcomes * bound <= _TUPLES:
        digits, outcomes = digits + 1, outcomes * bound
    return digits


@inline
def _power(bound: int, digits: int) -> int:
    outcomes = 1
    for _ in range(digits):
        outcomes *= bound
    return outcomes


@inline
def is_blocked(bound: Any, count: Any) -> Any:
    """Say whether a segment's draws come grouped by block, and not in random order."""
    return (bound > _LONG) & (4 * count >= bound)


@inline
def lanes_for(draws: int, segments: int) -> int:
    """Choose the replicates in a tile: more where each segment has few draws."""
    return tile_size(max(draws // segments, draws // 256), 16)


@kernel
def _draw(
    state: Words, first: int, bound: int, digits: int, rows: int, lanes: int, out: Indices, at: int
) -> None:
    """Write `rows` rows of draws from offset `at`, `digits` rows from each word."""
    outcomes = _power(bound, digits)
    threshold = np.uint32(np.uint32(-outcomes) % np.uint32(outcomes))
    factor = np.uint32(bound)  # LLVM picks the fast multiply once it knows that this fits
    generators = resume(state)
    row, column = at, 0
    while bound == _BLOCK and digits == 2 and lanes == 16 and row < at + rows * 16:
        word, generators = advance(generators)  # the same draws as below, which none can reject
        halves = view(word, np.uint32)
        store(out, row, view(halves >> 21, np.int32) + first)
        store(out, row + 16, view(halves >> 10 & _BLOCK - 1, np.int32) + first)
        row += 32
    while row < at + rows * lanes:
        word, generators = accepted(generators, outcomes, threshold)
        units, even, odd = scale(word, word >> 32, factor, factor)
        store(out, row + column, units + first)
        if digits > 1:
            units, even, odd = scale(even, odd, factor, factor)
            store(out, row + column + lanes, units + first)
            for digit in range(2, digits):
                units, even, odd = scale(even, odd, factor, factor)
                store(out, row + column + digit * lanes, units + first)
        column += 16
        if column == lanes:
            row, column = row + digits * lanes, 0
    suspend(state, generators)


class Sink(Record):
    """What draws are made into."""

    @interpreted
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        """Take a buffer (draws x lanes) of the tile at `column`: its `first`, `last` or other."""
        raise NotImplementedError


@kernel
def _share(
    state: Words, count: int, probability: float, left: Indices, quota: Indices
) -> tuple[int, int]:
    """Give each lane its draws in one block, of those `left`, or of `count` if that is not -1."""
    least, most = 1 << 62, 0
    for r in range(left.size):
        rest = share = get(left, r) if count < 0 else count
        if probability < 1:
            share = binomial(state, rest, probability)
        put(left, r, rest - share)
        put(quota, r, share)
        least, most = min(least, share), max(most, share)
    return least, most


@inline
def _replace(units: Array, low: int, high: int, omitted: Array, last: int) -> None:
    """Let the `last` unit stand for the one that each lane leaves out."""
    for at in range(low, high, 16):
        drawn = load(units, at, 16)
        store(units, at, where(drawn == load(omitted, at & omitted.size - 1, 16), last, drawn))


@kernel
def _blank_out(units: Indices2, quota: Indices, done: int, least: int, blank: int) -> None:
    for j in range(max(least - done, 0), units.shape[0]):
        for r in range(0, quota.size, 16):
            at = j * quota.size + r
            store(units, at, where(load(quota, r, 16) > done + j, load(units, at, 16), blank))


@kernel
def draw_tiles(
    segments: Ints2,
    lanes: int,
    blank: int,
    tuples: bool,
    key: Key,
    start: int,
    count: int,
    sink: Sink,
) -> None:
    """Draw into `sink` the tiles that hold `count` replicates from `start`.

    A lane that has had its share of a block gets the unit `blank`. With `tuples`, the draws of a
    tuple stay together as one unit, numbered from ``blank + 1``.
    """
    capacity, state = _BUFFER // lanes, empty(STATE, np.uint64)
    units, omitted = empty((capacity, lanes), np.int32), empty(lanes, np.int32)
    left, quota, flat = empty(lanes, np.int32), empty(lanes, np.int32), reshaped(units, _BUFFER)
    for tile in range(start // lanes, (start + count + lanes - 1) // lanes):
        seed(key, MEMBERS, tile, state)
        used, fresh = 0, True
        for s in range(0, segments.size, 4):
            first, bound = get(segments, s), get(segments, s + 1)
            draws, leave_out = get(segments, s + 2), get(segments, s + 3)
            if leave_out:
                _draw(state, first, bound, 1, 1, lanes, omitted, 0)
                bound -= 1
            blocks = bound // _BLOCK if is_blocked(bound, draws) else 1
            for block in range(blocks):
                span = _BLOCK if block < blocks - 1 else bound - block * _BLOCK
                least = most = draws
                if blocks > 1:
                    probability = span / (bound - block * _BLOCK)
                    least, most = _share(state, -1 if block else draws, probability, left, quota)
                digits, done = _digits(span), 0
                while done < most:
                    each = digits * (2 if span <= _BLOCK and most - done >= 2 * digits else 1)
                    origin, outcomes, each = first + block * _BLOCK, span, min(each, most - done)
                    words = min((most - done) // each, (capacity - used) // each)
                    step = rows = words * each
                    if tuples and each >= digits:
                        origin, outcomes = blank + 1, _power(span, digits)
                        each, rows = each // digits, rows // digits
                    _draw(state, origin, outcomes, each, rows, lanes, flat, used * lanes)
                    if leave_out:
                        _replace(flat, used * lanes, (used + rows) * lanes, omitted, first + bound)
                    if blocks > 1:
                        _blank_out(units[used : used + rows], quota, done, least, blank)
                    done, used = done + step, used + rows
                    if capacity - used < 12:
                        sink.absorb(
                            reshaped(units, (used, lanes)), tile * lanes - start, fresh, False
                        )
                        used, fresh = 0, False
        sink.absorb(reshaped(units, (used, lanes)), tile * lanes - start, fresh, True)


@inline
def _add_two(table: Array, width: int, units: Array, at: int, first: Any, second: Any) -> Any:
    """Loads are the bottleneck, so read two draws with one."""
    both = lane(view(load(units, at, 2), np.int64), 0)
    low, high = (both & 0xFFFFFFFF) * width, (both >> 32) * width
    return first + load(table, low, first), second + load(table, high, second)


class _Sums(Sink):
    """Each width of table is a class of its own, so that only those in use are compiled."""

    table: Floats2
    totals: Floats2  # a row of the table's width for each lane
    out: Floats2


@inline
def _add_rows(sink: _Sums, zero: Any, units: Array, column: int, first: bool, last: bool) -> None:
    table = sink.table
    totals = sink.totals
    out = sink.out
    width = width_of(zero)
    rows, lanes = units.shape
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
    for f in range(out.shape[0] if last else 0):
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


class CountSink(Sink):
    counts: Bytes3  # sheets x units and a spare one x 16

    @kernel
    def absorb(self, units: Indices2, column: int, first: bool, last: bool) -> None:
        counts, (rows, lanes) = self.counts, units.shape
        for r in range(0, lanes, 16):
            sheet = (column + r) * counts.shape[1]
            for j in range(rows):
                for i in range(0, 16, 2):  # two draws with one load, as in `_add_two`
                    both = lane(view(load(units, j * lanes + r + i, 2), np.int64), 0)
                    low, high = sheet + i + 16 * (both & 0xFFFFFFFF), sheet + i + 16 * (both >> 32)
                    put(counts, low, get(counts, low) + 1)
                    put(counts, high + 1, get(counts, high + 1) + 1)


class ListSink(Sink):
    lists: Indices2  # replicates x draws; lanes that fall outside it are dropped
    filled: Ints
    blank: int  # -1 unless a segment `is_blocked`

    @kernel
    def absorb(self, units: Indices2, row: int, first: bool, last: bool) -> None:
        lists, filled, blank, (rows, lanes) = self.lists, self.filled, self.blank, units.shape
        for r in range(lanes if first else 0):
            put(filled, r, 0)
        count, length = lists.shape
        for group in range(0, lanes, 16):
            whole = blank < 0 and rows >= 16 and 0 <= row + group <= count - 16
            if whole:
                to = (row + group) * length + get(filled, group)
                for j in range(0, rows, 16):
                    j = min(j, rows - 16)
                    transpose(units, j * lanes + group, lanes, lists, to + j, length)
                put(filled, group, get(filled, group) + rows)
                for r in range(group + 1, group + 16):
                    put(filled, r, get(filled, group))
                continue
            for r in range(max(group, -row), min(group + 16, count - row)):
                at = get(filled, r)
                for j in range(rows):
                    unit = get(units, j * lanes + r)
                    if unit != blank:
                        put(lists, (row + r) * length + at, unit)
                        at += 1
                put(filled, r, at)


@kernel
def row_table(features: Floats2, plain: bool) -> Floats2:
    """Lay narrow features out by unit, then a row of zeros, then the sums of tuples of units.

    Only draws that are `plain`, from one segment with nothing left out, come in tuples.
    """
    width, units = features.shape
    padded = 1 if width == 1 else 2 if width == 2 else 4 if width <= 4 else 8
    tuples = _power(units, _digits(units)) if plain and 1 < units * units <= _TUPLES else 0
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
