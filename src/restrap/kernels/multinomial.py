"""Multinomial draws from rows that each stand for so many, by a tree of binomials.

Row i stands for the positions from ``counted[i]`` to ``counted[i + 1]``. A node of the tree is a
range of rows, and shares its draws between its halves by one binomial. A leaf is a single row, or
a few light ones among whose positions it draws uniformly. Every node's randomness is a hash of the
key, the replicate and the node, so a quantile can follow one path and leave the rest undrawn.
"""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Indices,
    Ints,
    Key,
    Record,
    empty,
    inline,
    interpreted,
    kernel,
    reshaped,
    zeros,
)
from restrap.kernels.binomial import binomials
from restrap.kernels.stream import advance, fold, threefry
from restrap.kernels.vector import (
    bits,
    convert,
    floor,
    get,
    lane,
    lane_numbers,
    load,
    put,
    splat,
    store,
    view,
    where,
)

# These are part of the stream: to change one is to change what a seed draws.
_LEAF = 512  # the most positions in a leaf of several rows
_LIGHT = 16  # and their most for each row: so many uniform draws cost about as much as a binomial
_LEAVES = -2  # the fold of the key from which leaves draw
_BUFFER = 1024  # draws that wait to be counted


class Visitor(Record):
    """Takes in the draws of some replicates, leaf by leaf."""

    @interpreted
    def take(self, rows: Ints, first: int, drawn: Floats2) -> None:
        """Take how often the replicates from `first` draw some rows.

        `drawn` is (rows x replicates), padded with zeros to a multiple of eight replicates.
        """
        raise NotImplementedError


class Tally(Visitor):
    out: Floats2  # replicates x rows, which starts as zeros

    @kernel
    def take(self, rows: Ints, first: int, drawn: Floats2) -> None:
        out, width = self.out, drawn.shape[1]
        for i in range(rows.size):
            for r in range(min(width, out.shape[0] - first)):
                put(out, (first + r) * out.shape[1] + get(rows, i), get(drawn, i * width + r))


class Totals(Visitor):
    features: Floats2
    out: Floats2  # features x a multiple of eight replicates, which is added to

    @kernel
    def take(self, rows: Ints, first: int, drawn: Floats2) -> None:
        features, out, width = self.features, self.out, drawn.shape[1]
        for f in range(features.shape[0]):
            for r in range(0, width, 8):
                total, at = splat(0.0, 8), f * out.shape[1] + first + r
                for i in range(rows.size):
                    times = load(drawn, i * width + r, 8)
                    term = times * get(features, f * features.shape[1] + get(rows, i))
                    # A value that is not finite must not spoil the replicates that lack it.
                    total = total + where(times > 0.0, term, 0.0)
                store(out, at, load(out, at, 8) + total)


@inline
def _is_leaf(counted: Array, low: int, high: int) -> bool:
    positions = get(counted, high) - get(counted, low)
    return high - low == 1 or positions <= min(_LEAF, _LIGHT * (high - low))


@inline
def row_at(counted: Array, low: int, high: int, position: Any) -> int:
    """Find the row, from `low` and below `high`, that stands for a position."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if get(counted, middle) <= position else (low, middle)
    return low


@inline
def _fourfold(numbers: Any) -> Any:
    """Repeat each of some 64-bit numbers, which fit 16 bits, in four lanes."""
    twice = numbers | numbers << 16
    return view(twice | twice << 32, np.uint16)


@kernel
def _draw_leaves(key: Key, start: int, lanes: int, leaves: Ints, times: Indices) -> None:
    """Count how often up to eight replicates draw each position of their leaves.

    `leaves` has eight each of the leaf's first row, its positions, and its draws. `times` is
    (positions x 8), with a spare position at the end. Each replicate has a generator of its own.
    """
    lows, replicates = view(load(leaves, 0, 8), np.uint64), lane_numbers(8) + start
    a, b = threefry(key, replicates, lows)
    c, counter = threefry(key, replicates, lows + (1 << 32))
    generators, spare, places = (a, b, c, counter), times.size - 8, empty(_BUFFER, np.uint16)
    # A word is four 16-bit fractions, each of which makes a quarter of its replicate's draws.
    size = convert(convert(load(leaves, 8, 8), np.int32), np.float64)
    remainder = floor(splat(65536.0, 8) / size) * size * -1.0 + 65536.0
    thresholds = _fourfold(convert(convert(remainder, np.int32), np.int64))  # of Lemire's rule
    sizes, columns = _fourfold(load(leaves, 8, 8)), _fourfold(lane_numbers(8))
    left = (_fourfold(load(leaves, 16, 8)) + convert(lane_numbers(32) & 3, np.uint16)) >> 2
    for i in range(0, times.size, 8):
        store(times, i, splat(np.int32(0), 8))
    while bits(left != 0):
        held = 0
        while held <= _BUFFER - 32 and bits(left != 0):
            word, generators = advance(generators)
            fractions = view(word, np.uint16)
            product = convert(fractions, np.uint32) * convert(sizes, np.uint32)
            used = (left != 0) & (fractions * sizes >= thresholds)
            left = where(used, left - 1, left)
            position = convert(product >> 16, np.uint16)
            store(places, held, where(used, position << 3, spare) + columns)
            held += 4 * lanes
        for i in range(0, held, 4):
            for j in range(4):
                put(times, get(places, i + j), get(times, get(places, i + j)) + 1)


@kernel
def _visit_leaf(
    counted: Ints, low: int, high: int, key: Key, start: int, drawn: Floats, visitor: Visitor
) -> None:
    first, size = get(counted, low), get(counted, high) - get(counted, low)
    rows, held, own = empty(size + 1, np.int64), 0, fold(key, _LEAVES)
    for row in range(low, high):
        put(rows, held, row)
        held += get(counted, row + 1) > get(counted, row)
    leaves, times = empty(24, np.int64), empty(8 * size + 8, np.int32)
    by_row = empty((held, 8), np.float64)
    store(leaves, 0, splat(low, 8))
    store(leaves, 8, splat(size, 8))
    for r in range(0, drawn.size, 8):
        lanes = min(8, drawn.size - r)
        for i in range(8):
            put(leaves, 16 + i, int(get(drawn, r + i)) if i < lanes else 0)
        _draw_leaves(own, start + r, lanes, leaves, times)
        for i in range(held):
            row, total = get(rows, i), splat(np.int32(0), 8)
            for position in range(get(counted, row) - first, get(counted, row + 1) - first):
                total = total + load(times, 8 * position, 8)
            store(by_row, 8 * i, convert(total, np.float64))
        visitor.take(rows[:held], r, by_row)


@kernel
def _visit(
    counted: Ints, low: int, high: int, key: Key, start: int, drawn: Floats, visitor: Visitor
) -> None:
    if get(counted, high) == get(counted, low):
        return
    if high - low == 1:
        rows, padded = empty(1, np.int64), zeros((1, drawn.size + 7 & -8), np.float64)
        put(rows, 0, low)
        for r in range(drawn.size):
            put(padded, r, get(drawn, r))
        visitor.take(rows, 0, padded)
        return
    if _is_leaf(counted, low, high):
        _visit_leaf(counted, low, high, key, start, drawn, visitor)
        return
    middle, count = (low + high) // 2, drawn.size
    nodes, halves = empty(count, np.int64), empty((3, count), np.float64)
    for r in range(count):
        put(nodes, r, middle)
        put(halves, r, float(get(counted, middle) - get(counted, low)))
        put(halves, count + r, float(get(counted, high) - get(counted, middle)))
    share = halves[2]
    binomials(key, start, nodes, drawn, halves[0], halves[1], share)
    _visit(counted, low, middle, key, start, share, visitor)
    for r in range(count):
        put(share, r, get(drawn, r) - get(share, r))
    _visit(counted, middle, high, key, start, share, visitor)


@kernel
def visit(counted: Ints, key: Key, start: int, count: int, visitor: Visitor) -> None:
    """Draw some replicates, each of as many positions as there are."""
    drawn, rows = empty(count, np.float64), counted.size - 1
    for r in range(count):
        put(drawn, r, float(get(counted, rows) - get(counted, 0)))
    _visit(counted, 0, rows, key, start, drawn, visitor)


@kernel
def descend(counted: Ints, key: Key, start: int, rank: int, out: Ints) -> None:
    """Find the row of the draw of this rank, from 0, in each of the replicates from `start`."""
    count, rows = out.size, counted.size - 1
    lows, highs, nodes = zeros(count, np.int64), empty(count, np.int64), empty(count, np.int64)
    work = empty((5, count), np.float64)
    drawn, ranks, left, right, share = work[0], work[1], work[2], work[3], work[4]
    for r in range(count):
        put(highs, r, rows)
        put(drawn, r, get(counted, rows) - get(counted, 0))
        put(ranks, r, rank)  # among the draws of its node
    splitting = not _is_leaf(counted, 0, rows)
    while splitting:
        for r in range(count):
            low, high = get(lows, r), get(highs, r)
            middle = high if _is_leaf(counted, low, high) else (low + high) >> 1
            put(nodes, r, middle)  # A leaf sends all its draws left, and so stays as it is.
            put(left, r, get(counted, middle) - get(counted, low))
            put(right, r, get(counted, high) - get(counted, middle))
        binomials(key, start, nodes, drawn, left, right, share)
        for r in range(count):
            goes_right, lower = get(ranks, r) >= get(share, r), get(share, r)
            put(lows, r, get(lows, r) + goes_right * (get(nodes, r) - get(lows, r)))
            put(highs, r, get(nodes, r) + goes_right * (get(highs, r) - get(nodes, r)))
            put(ranks, r, get(ranks, r) - goes_right * lower)
            put(drawn, r, lower + goes_right * (get(drawn, r) - lower - lower))
        splitting = False
        for r in range(count):
            if not _is_leaf(counted, get(lows, r), get(highs, r)):
                splitting = True
                break
    _in_leaves(counted, fold(key, _LEAVES), start, lows, highs, work, out)


@kernel
def _in_leaves(
    counted: Ints, key: Key, start: int, lows: Ints, highs: Ints, work: Floats2, out: Ints
) -> None:
    """Finish `descend`. The first rows of `work` are each leaf's draws, and the rank among them."""
    count, drawn, ranks, leaves = out.size, work[0], work[1], empty(24, np.int64)
    room, wanted = empty(8 * _LEAF + 8, np.int32), zeros(8, np.int32)
    for r in range(0, count, 8):
        lanes, most = min(8, count - r), 0
        for i in range(lanes):
            low, high = get(lows, r + i), get(highs, r + i)
            most = max(most, (get(counted, high) - get(counted, low)) * (high - low > 1))
            put(out, r + i, low)
        if not most:
            continue
        for i in range(8):
            at = r + min(i, lanes - 1)
            low, high = get(lows, at), get(highs, at)
            several = i < lanes and high - low > 1
            put(leaves, i, low)
            put(leaves, 8 + i, get(counted, high) - get(counted, low) if several else 1)
            put(leaves, 16 + i, int(get(drawn, at)) * several)
            put(wanted, i, int(get(ranks, at)) * several)
        _draw_leaves(key, start + r, lanes, leaves, reshaped(room, 8 * most + 8))
        remaining, positions = load(wanted, 0, 8), splat(np.int32(0), 8)
        for position in range(most):
            remaining = remaining - load(room, 8 * position, 8)
            positions = where(remaining >= 0, positions + 1, positions)
        for i in range(lanes):
            low, high = get(lows, r + i), get(highs, r + i)
            put(out, r + i, row_at(counted, low, high, get(counted, low) + lane(positions, i)))
