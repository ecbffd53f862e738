"""Draws with replacement, which go to one of the `sinks`.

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
from restrap.kernels.lists import two_at
from restrap.kernels.stream import (
    MEMBERS,
    STATE,
    accepted,
    advance,
    resume,
    seed,
    suspend,
    tile_size,
)
from restrap.kernels.vector import (
    bits,
    get,
    joined,
    lane,
    load,
    mixed,
    put,
    splat,
    store,
    transposed,
    view,
    where,
    width_of,
)

# These are part of the stream: to change one is to change what a seed draws.
_TUPLES = 4096  # small draws come in tuples that have at most this many outcomes
_BLOCK = 2048  # a long segment is drawn one block at a time, so that its rows stay in cache
_LONG = 16384

_BUFFER = 4096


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
    while digits:
        outcomes, bound, digits = (
            outcomes * (bound if digits & 1 else 1),
            bound * bound,
            digits >> 1,
        )
    return outcomes


@inline
def count_tuples(bound: int) -> int:
    """Count the outcomes of a tuple of draws; 0 if they come singly."""
    return _power(bound, _digits(bound)) if 1 < bound * bound <= _TUPLES else 0


@inline
def is_blocked(bound: Any, count: Any) -> Any:
    """Say whether a segment's draws come grouped by block, and not in random order."""
    return (bound > _LONG) & (4 * count >= bound)


@inline
def lanes_for(draws: int, segments: int) -> int:
    """Choose the replicates in a tile: more where each segment has few draws."""
    return tile_size(max(draws // segments, draws // 256), 16)


@inline
def _next_digit(low: Any, high: Any, bound: Any, first: int, out: Array, at: int) -> Any:
    """Multiply the 32-bit fractions in the even lanes. Store the whole parts and keep the rest."""
    low = view((view(low, np.uint64) & 0xFFFFFFFF) * bound, np.uint32)
    high = view((view(high, np.uint64) & 0xFFFFFFFF) * bound, np.uint32)
    store(out, at, view(mixed(low, high, 0x1357), np.int32) + first)
    return low, high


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
        halves = view(word, np.uint32)
        low, high = mixed(halves, halves, 0x0011), mixed(halves, halves, 0x2233)
        low, high = _next_digit(low, high, factor, first, out, row + column)
        if digits > 1:
            low, high = _next_digit(low, high, factor, first, out, row + column + lanes)
            for digit in range(2, digits):
                low, high = _next_digit(low, high, factor, first, out, row + column + digit * lanes)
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


@kernel
def _replace(units: Indices2, omitted: Indices, last: int) -> None:
    """Let the `last` unit stand for the one that each lane leaves out."""
    for r in range(0, omitted.size, 16):
        own = load(omitted, r, 16)
        rise = own * -1 + last
        for at in range(r, units.size, omitted.size):
            drawn = load(units, at, 16)
            # Storing a choice between `drawn` and `last` would take a masked store, which is slow.
            store(units, at, drawn + where(drawn == own, rise, 0))


@kernel
def _blank_out(units: Indices2, quota: Indices, done: int, least: int, blank: int) -> None:
    for j in range(max(least - done, 0), units.shape[0]):
        for r in range(0, quota.size, 16):
            drawn = load(units, j * quota.size + r, 16)
            floor = where(load(quota, r, 16) > done + j, splat(np.int32(0), 16), blank)
            store(units, j * quota.size + r, where(drawn > floor, drawn, floor))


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
                    per_word = 2 if span <= _BLOCK and most - done >= 2 * digits else 1  # tuples
                    each = min(digits * per_word, most - done)  # draws from a word
                    words = min(most - done, capacity - used) // each
                    origin, outcomes, step = first + block * _BLOCK, span, words * each
                    if tuples and each >= digits:
                        origin, outcomes, each = blank + 1, _power(span, digits), per_word
                    rows = words * each
                    _draw(state, origin, outcomes, each, rows, lanes, flat, used * lanes)
                    if leave_out:
                        _replace(units[used : used + rows], omitted, first + bound)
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
