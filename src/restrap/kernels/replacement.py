"""Draws with replacement, and the three things that can be made of them: sums, counts and lists.

A resample is a list of segments (first, bound, count, leave_out): `count` draws from the `bound`
units that start at `first`, after leaving one of them out at random if `leave_out` is 1. The
replicates of a tile are drawn side by side, one to a lane, into a buffer that stays in L1 cache.
"""

from typing import Any, NamedTuple

import numpy as np

from restrap.kernels.binomial import binomial
from restrap.kernels.compiler import Array, bare_kernel, inline, inline_generic, jitable, kernel
from restrap.kernels.stream import (
    MEMBERS,
    STATE,
    Key,
    accepted,
    advance,
    resume,
    scale,
    seed,
    suspend,
    tile_size,
)
from restrap.kernels.vector import (
    aligned,
    get,
    lane,
    load,
    put,
    splat,
    store,
    transpose,
    view,
    where,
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
def is_blocked(bound: Any, count: Any) -> Any:
    """Say whether a segment's draws come grouped by block, and not in random order."""
    return (bound > _LONG) & (4 * count >= bound)


@jitable
def lanes_for(draws: int, segments: int) -> int:
    """Choose the replicates in a tile: more where each segment has few draws."""
    return tile_size(max(draws // segments, draws // 256), 16)


class _Scratch(NamedTuple):
    state: Array
    units: Array  # one row of lanes for each draw
    omitted: Array
    left: Array  # each lane's draws that no block has been given yet
    quota: Array  # each lane's draws in this block


@jitable
def _scratch(lanes: int) -> _Scratch:
    words = aligned(np.empty(_BUFFER + 3 * lanes + 16, np.int32))
    return _Scratch(
        np.empty(STATE, np.uint64),
        words[:_BUFFER],
        words[_BUFFER : _BUFFER + lanes],
        words[_BUFFER + lanes : _BUFFER + 2 * lanes],
        words[_BUFFER + 2 * lanes : _BUFFER + 3 * lanes],
    )


@inline
def _draw(
    state: Array, first: int, bound: int, digits: int, rows: int, lanes: int, out: Array, at: int
) -> None:
    """Write `rows` rows of draws from offset `at`, `digits` rows from each word."""
    outcomes = 1
    for _ in range(digits):
        outcomes *= bound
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


@inline_generic
def _absorb(sink: Any, units: Array, rows: int, lanes: int) -> None:
    """Take a buffer of draws."""
    raise NotImplementedError


@inline
def _walk(segments: Array, blank: int, tuples: bool, scratch: _Scratch, sink: Any) -> None:
    """Draw one tile into `sink`.

    A lane that has had its share of a block gets the unit `blank`. With `tuples`, the draws of a
    tuple stay together as one unit, numbered from ``blank + 1``.
    """
    state, units, omitted, left, quota = scratch
    lanes = left.size
    capacity, used = _BUFFER // lanes, 0
    for s in range(segments.shape[0]):
        first, bound = get(segments, 4 * s), get(segments, 4 * s + 1)
        count, leave_out = get(segments, 4 * s + 2), get(segments, 4 * s + 3)
        if leave_out:
            _draw(state, first, bound, 1, 1, lanes, omitted, 0)
            bound -= 1
        blocks = bound // _BLOCK if is_blocked(bound, count) else 1
        for block in range(blocks):
            span = _BLOCK if block < blocks - 1 else bound - block * _BLOCK
            least = most = count
            if blocks > 1:
                most = 0
                for r in range(lanes):
                    rest = share = count if block == 0 else get(left, r)
                    if block < blocks - 1:
                        share = binomial(state, rest, span / (bound - block * _BLOCK))
                    put(left, r, rest - share)
                    put(quota, r, share)
                    least, most = min(least, share), max(most, share)
            digits, done = _digits(span), 0
            while done < most:
                each = digits * (2 if span <= _BLOCK and most - done >= 2 * digits else 1)
                origin, outcomes, each = first + block * _BLOCK, span, min(each, most - done)
                words = min((most - done) // each, (capacity - used) // each)
                draws = rows = words * each
                if tuples and each >= digits:
                    origin, outcomes = blank + 1, span**digits
                    each, rows = each // digits, rows // digits
                _draw(state, origin, outcomes, each, rows, lanes, units, used * lanes)
                for j in range(0 if leave_out else max(least - done, 0), rows):
                    for r in range(0, lanes, 16):
                        drawn = load(units, (used + j) * lanes + r, 16)
                        if leave_out:
                            drawn = where(drawn == load(omitted, r, 16), first + bound, drawn)
                        if blocks > 1:
                            drawn = where(load(quota, r, 16) > done + j, drawn, blank)
                        store(units, (used + j) * lanes + r, drawn)
                done, used = done + draws, used + rows
                if capacity - used < 12:
                    _absorb(sink, units, used, lanes)
                    used = 0
    _absorb(sink, units, used, lanes)


@inline
def _add_two(table: Array, width: int, units: Array, at: int, first: Any, second: Any) -> Any:
    """Loads are the bottleneck, so read two draws with one."""
    both = lane(view(load(units, at, 2), np.int64), 0)
    low, high = (both & 0xFFFFFFFF) * width, (both >> 32) * width
    return first + load(table, low, first), second + load(table, high, second)


@inline
def _add_rows(table: Array, width: int, zero: Any, units: Array, rows: int, totals: Array) -> None:
    lanes = totals.shape[0]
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
            store(totals, (r + i) * width, load(totals, (r + i) * width, zero) + sums[i])


class _Sums(NamedTuple):
    table: Array
    totals: Array  # a row of the table's width for each lane

    def _absorb(self, units: Array, rows: int, lanes: int) -> None:
        table, totals = self
        if table.shape[1] == 1:
            _add_rows(table, 1, splat(0.0, 1), units, rows, totals)
        elif table.shape[1] == 2:
            _add_rows(table, 2, splat(0.0, 2), units, rows, totals)
        elif table.shape[1] == 4:
            _add_rows(table, 4, splat(0.0, 4), units, rows, totals)
        else:
            _add_rows(table, 8, splat(0.0, 8), units, rows, totals)


class _Counts(NamedTuple):
    counts: Array
    column: int

    def _absorb(self, units: Array, rows: int, lanes: int) -> None:
        counts = self.counts
        for r in range(0, lanes, 16):
            sheet = (self.column + r) * counts.shape[1]
            for j in range(rows):
                for i in range(16):
                    at = sheet + i + 16 * get(units, j * lanes + r + i)
                    put(counts, at, get(counts, at) + 1)


class _Lists(NamedTuple):
    lists: Array
    row: int  # where the first lane belongs; lanes that fall outside `lists` are dropped
    filled: Array
    blank: int  # -1 if there are no blanks

    def _absorb(self, units: Array, rows: int, lanes: int) -> None:
        lists, row, filled, blank = self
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


@jitable
def row_table(features: Array, segments: Array) -> Array:
    """Lay narrow features out by unit, then a row of zeros, then the sums of tuples of units."""
    width, units = features.shape
    padded = 1 if width == 1 else 2 if width == 2 else 4 if width <= 4 else 8
    plain = segments.shape[0] == 1 and segments[0, 3] == 0
    tuples = units ** _digits(units) if plain and 1 < units * units <= _TUPLES else 0
    table = np.empty((units + 1 + tuples, padded))
    _fill_table(features, table)
    return table


@bare_kernel
def _fill_table(features: Array, table: Array) -> None:
    (width, units), padded = features.shape, table.shape[1]
    for f in range(padded):
        for i in range(units):
            put(table, i * padded + f, get(features, f * units + i) if f < width else 0.0)
        put(table, units * padded + f, 0.0)
    if table.shape[0] == units + 1:
        return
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


@kernel
def sum_draws(
    segments: Array, lanes: int, table: Array, units: int, key: Key, start: int, out: Array
) -> None:
    """Fill `out` (features x replicates) for whole tiles, from a `row_table`."""
    scratch, padded = _scratch(lanes), table.shape[1]
    totals = np.empty((lanes, padded))
    width, count = out.shape
    for column in range(0, count, lanes):
        for i in range(totals.size):
            put(totals, i, 0.0)
        seed(key, MEMBERS, (start + column) // lanes, scratch.state)
        _walk(segments, units, table.shape[0] > units + 1, scratch, _Sums(table, totals))
        for f in range(width):
            for r in range(lanes):
                put(out, f * count + column + r, get(totals, r * padded + f))


@kernel
def count_draws(segments: Array, lanes: int, key: Key, start: int, out: Array) -> None:
    """Add to `out` (sheets x units and a spare one x 16) how often each unit is drawn."""
    scratch = _scratch(lanes)
    for column in range(0, 16 * out.shape[0], lanes):
        seed(key, MEMBERS, (start + column) // lanes, scratch.state)
        _walk(segments, out.shape[1] - 1, False, scratch, _Counts(out, column))


@kernel
def list_draws(segments: Array, lanes: int, blank: int, key: Key, start: int, out: Array) -> None:
    """Fill `out` (replicates x draws). `blank` is -1 unless a segment `is_blocked`."""
    scratch, filled = _scratch(lanes), np.empty(lanes, np.int64)
    for tile in range(start // lanes, (start + out.shape[0] + lanes - 1) // lanes):
        for r in range(lanes):
            put(filled, r, 0)
        seed(key, MEMBERS, tile, scratch.state)
        _walk(segments, blank, False, scratch, _Lists(out, tile * lanes - start, filled, blank))
