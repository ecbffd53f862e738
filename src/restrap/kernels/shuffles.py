"""Draws without replacement, by Fisher-Yates.

A segment (first, bound, count, ...) brings `count` of the `bound` places that start at `first` to
its front, in random order.
"""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Floats2,
    Floats3,
    Indices,
    Indices2,
    Ints2,
    Key,
    empty,
    inline,
    kernel,
)
from restrap.kernels.lists import two_at
from restrap.kernels.stream import MEMBERS, STATE, advance, resume, scale, seed, tile_size
from restrap.kernels.vector import (
    bits,
    convert,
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


@inline
def _room_for_partners(steps: int) -> tuple[int, Array]:
    """Give the replicates in a tile, and the array that `draw_partners` fills for one."""
    tile = tile_size(steps, 1)
    return tile, empty(tile * steps + 16, np.int32)


@inline
def next_partners(generators: Any, left: Any, end: int) -> Any:
    """Draw the places that sixteen steps swap with, each among the last `left` before `end`."""
    bounds = view(where(left > 0, left, 1), np.uint32)
    word, generators = advance(generators)
    halves = view(word, np.uint32)
    while bits(halves * bounds < bounds):  # Lemire's rule, dividing only when in doubt
        rejected = halves * bounds < (bounds * -1) % bounds
        if not bits(rejected):
            break
        word, generators = advance(generators)
        halves = where(rejected, view(word, np.uint32), halves)
    word, pairs = view(halves, np.uint64), view(bounds, np.uint64)
    return scale(word, word >> 32, pairs & 0xFFFFFFFF, pairs >> 32)[0] - left + end, generators


@kernel
def draw_partners(
    segments: Ints2, key: Key, purpose: int, tile: int, count: int, out: Indices
) -> None:
    """Draw the place that each step swaps with, for the first `count` replicates of a tile."""
    state = empty(STATE, np.uint64)
    seed(key, purpose, tile, state)
    generators, at = resume(state), 0
    for _ in range(count):
        for s in range(segments.shape[0]):
            first, bound, steps = segments[s, 0], segments[s, 1], segments[s, 2]
            left = convert(lane_numbers(16), np.int32) * -1 + bound
            for j in range(at, at + steps, 16):
                partners, generators = next_partners(generators, left, first + bound)
                store(out, j, partners)
                left = left - 16
            at += steps


@inline
def _steps(segments: Array) -> int:
    total = 0
    for s in range(segments.shape[0]):
        total += segments[s, 2]
    return total


@inline
def _take(pool: Array, here: int, there: int) -> Any:
    """Make the half of a swap that later steps depend on, and give the unit that was drawn."""
    unit = get(pool, there)
    put(pool, there, get(pool, here))
    return np.int64(unit)


@kernel
def shuffle(segments: Ints2, key: Key, purpose: int, start: int, rows: Indices2) -> None:
    """Shuffle each row of `rows`, in place, as the replicates from `start` on."""
    steps, end = _steps(segments), start + rows.shape[0]
    tile, partners = _room_for_partners(steps)
    for first in range(start - start % tile, end, tile):
        count = min(tile, end - first)
        draw_partners(segments, key, purpose, first // tile, count, partners)
        for r in range(max(start - first, 0), count):
            row, step = rows[first + r - start], r * steps
            for s in range(segments.shape[0]):
                low, length = segments[s, 0], segments[s, 2]
                for i in range(0, length - 1, 2):
                    one, other = two_at(partners, step + i)
                    put(row, low + i, _take(row, low + i, one))
                    put(row, low + i + 1, _take(row, low + i + 1, other))
                step += length
                if length & 1:
                    last = low + length - 1
                    put(row, last, _take(row, last, get(partners, step - 1)))


@kernel
def sum_picks(
    segments: Ints2,
    runs: Ints2,
    table: Floats2,
    width: int,
    key: Key,
    start: int,
    count: int,
    out: Floats3,
) -> None:
    """Add the features of each group's picks to `out` (groups x features x replicates).

    `table` (units x 2) holds `width` features. A run (first, length, group) gives so many
    consecutive places to one group. `start` is the first replicate of a tile.
    """
    (_, height, stride), steps, units = out.shape, _steps(segments), table.shape[0]
    tile, partners = _room_for_partners(steps)
    pool, step = empty(units + 15, np.int32), 0
    for column in range(count):
        if column & (tile - 1) == 0:
            number = (start + column) // tile
            draw_partners(segments, key, MEMBERS, number, min(tile, count - column), partners)
            step = 0
        for i in range(0, units, 16):
            store(pool, i, convert(lane_numbers(16), np.int32) + i)
        for k in range(0, runs.size, 3):
            here, end, g = get(runs, k), get(runs, k) + get(runs, k + 1), get(runs, k + 2)
            s0 = s1 = splat(0.0, 2)
            (a, b), (c, d) = two_at(partners, step), two_at(partners, step + 2)
            while here + 4 <= end:
                # Read early, as the next loads from the pool wait to learn where its stores go.
                ahead = two_at(partners, step + 4), two_at(partners, step + 6)
                s0 = s0 + load(table, 2 * _take(pool, here, a), 2)
                s1 = s1 + load(table, 2 * _take(pool, here + 1, b), 2)
                s0 = s0 + load(table, 2 * _take(pool, here + 2, c), 2)
                s1 = s1 + load(table, 2 * _take(pool, here + 3, d), 2)
                (a, b), (c, d) = ahead
                here, step = here + 4, step + 4
            for i in range(3):
                if here + i < end:
                    s0 = s0 + load(table, 2 * _take(pool, here + i, (a, b, c)[i]), 2)
            step += end - here
            total, at = s0 + s1, g * height * stride + column
            put(out, at, get(out, at) + lane(total, 0))
            if width > 1:
                put(out, at + stride, get(out, at + stride) + lane(total, 1))


@inline
def _slot(places: Array, place: Any) -> int:
    """Find a place, or the gap for it, in an open-addressed table."""
    slot = (place * 0x9E3779B1 >> 16) & (places.size - 1)
    while get(places, slot) >= 0 and get(places, slot) != place:
        slot = (slot + 1) & (places.size - 1)
    return slot


@inline
def _take_sparse(places: Array, units: Array, here: int, there: int) -> Any:
    """Like `_take`, from a table of the `places` whose `units` have been moved."""
    source, target = _slot(places, here), _slot(places, there)
    unit = there if get(places, target) < 0 else get(units, target)
    put(units, target, here if get(places, source) < 0 else get(units, source))
    put(places, target, there)
    return unit


@kernel
def pick(segments: Ints2, units: int, key: Key, start: int, out: Indices2) -> None:
    """Give the fronts that `shuffle` would make of range(units), in time that suits their size."""
    steps, end = out.shape[1], start + out.shape[0]
    tile, partners = _room_for_partners(steps)
    # Storing only what has moved costs as much for each pick as listing some thirty units does.
    sparse, size = units > 32 * out.size + 4096, 16
    while size < 4 * steps:
        size *= 2
    pool, places = empty(size if sparse else units, np.int32), empty(size * sparse, np.int32)
    for i in range(pool.size):
        put(pool, i, i)
    for first in range(start - start % tile, end, tile):
        count = min(tile, end - first)
        draw_partners(segments, key, MEMBERS, first // tile, count, partners)
        for r in range(max(start - first, 0), count):
            own, picked = partners[r * steps :], out[first + r - start]
            for i in range(places.size):
                put(places, i, -1)
            step = 0
            for s in range(segments.shape[0]):
                for here in range(segments[s, 0], segments[s, 0] + segments[s, 2]):
                    there = int(get(own, step))
                    if sparse:
                        put(picked, step, _take_sparse(places, pool, here, there))
                    else:
                        put(picked, step, _take(pool, here, there))
                    step += 1
            for step in range(0 if sparse else steps):
                put(pool, get(own, step), get(own, step))
