"""Draws with replacement, which go to one of the `sinks`.

A resample is a list of segments (first, bound, count, leave_out): `count` draws from the `bound`
units that start at `first`, after leaving one of them out at random if `leave_out` is 1. The
replicates of a tile are drawn side by side, one to a lane, into a buffer that stays in L1 cache.
"""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Indices,
    Indices2,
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
    seed,
    suspend,
    tile_size,
)
from restrap.kernels.vector import (
    get,
    load,
    mixed,
    put,
    splat,
    store,
    view,
    where,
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
