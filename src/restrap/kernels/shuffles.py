"""Draws without replacement, by Fisher-Yates.

A segment (first, bound, count, ...) brings `count` of the `bound` places that start at `first` to
its front, in random order.
"""

from typing import Any

import numpy as np

from restrap.compiler import Array, Indices, Indices2, Ints2, Key, Words, empty, inline, kernel
from restrap.kernels.stream import MEMBERS, STATE, advance, resume, scale, seed, suspend, tile_size
from restrap.kernels.vector import bits, convert, get, lane_numbers, put, store, view, where


@kernel
def draw_partners(segments: Ints2, state: Words, out: Indices) -> None:
    """Draw the place that each step swaps with. `out` needs room for sixteen more."""
    generators, at = resume(state), 0
    steps = convert(lane_numbers(16), np.int32)
    for s in range(segments.shape[0]):
        first, bound, count = segments[s, 0], segments[s, 1], segments[s, 2]
        for j in range(0, count, 16):
            left = steps * -1 + (bound - j)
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
            offsets = scale(word, word >> 32, pairs & 0xFFFFFFFF, pairs >> 32)[0]
            store(out, at + j, offsets + steps + (first + j))
        at += count
    suspend(state, generators)


@inline
def _steps(segments: Array) -> int:
    total = 0
    for s in range(segments.shape[0]):
        total += segments[s, 2]
    return total


@kernel
def shuffle(segments: Ints2, key: Key, purpose: int, start: int, rows: Indices2) -> None:
    """Shuffle each row of `rows`, in place, as the replicates from `start` on."""
    steps = _steps(segments)
    state, partners = empty(STATE, np.uint64), empty(steps + 16, np.int32)
    tile = tile_size(steps, 1)
    for replicate in range(start - start % tile, start + rows.shape[0]):
        if replicate & (tile - 1) == 0:
            seed(key, purpose, replicate // tile, state)
        draw_partners(segments, state, partners)
        row, step = (replicate - start) * rows.shape[1], 0
        for s in range(segments.shape[0] if replicate >= start else 0):
            for here in range(row + segments[s, 0], row + segments[s, 0] + segments[s, 2]):
                there = row + get(partners, step)
                unit = get(rows, there)
                put(rows, there, get(rows, here))
                put(rows, here, unit)
                step += 1


@inline
def _slot(places: Array, place: Any) -> int:
    """Find a place, or the gap for it, in an open-addressed table."""
    slot = (place * 0x9E3779B1 >> 16) & (places.size - 1)
    while get(places, slot) >= 0 and get(places, slot) != place:
        slot = (slot + 1) & (places.size - 1)
    return slot


@kernel
def pick(segments: Ints2, units: int, key: Key, start: int, out: Indices2) -> None:
    """Give the fronts that `shuffle` would make of range(units), in time that suits their size."""
    steps = out.shape[1]
    state, partners = empty(STATE, np.uint64), empty(steps + 16, np.int32)
    sparse, size = units > 8 * out.size + 4096, 16  # if sparse, store only what has moved
    while size < 4 * steps:
        size *= 2
    pool, places = empty(size if sparse else units, np.int32), empty(size * sparse, np.int32)
    for i in range(pool.size):
        put(pool, i, i)
    tile = tile_size(steps, 1)
    for replicate in range(start - start % tile, start + out.shape[0]):
        if replicate & (tile - 1) == 0:
            seed(key, MEMBERS, replicate // tile, state)
        draw_partners(segments, state, partners)
        if replicate < start:
            continue
        for i in range(places.size):
            put(places, i, -1)
        row, step = (replicate - start) * steps, 0
        for s in range(segments.shape[0]):
            for here in range(segments[s, 0], segments[s, 0] + segments[s, 2]):
                there = np.int64(get(partners, step))
                if sparse:
                    source, target = _slot(places, here), _slot(places, there)
                    put(out, row + step, there if get(places, target) < 0 else get(pool, target))
                    put(pool, target, here if get(places, source) < 0 else get(pool, source))
                    put(places, target, there)
                else:
                    put(out, row + step, get(pool, there))
                    put(pool, there, get(pool, here))
                step += 1
        for step in range(0 if sparse else steps):
            put(pool, get(partners, step), get(partners, step))
