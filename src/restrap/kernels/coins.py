"""One bit for each unit: sign flips, two-point weights, and splits into two groups.

Bits are held as (words, replicates): unit i is bit i % 64 of word i // 64.
"""

from typing import Any

import numpy as np

from restrap.compiler import Array, Bytes3, Indices2, Key, Words, Words2, empty, inline, kernel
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
from restrap.kernels.vector import get, load, lowest_bit, popcount, put, splat, store, where


@inline
def coin_lanes(units: int) -> int:
    return tile_size(units // 32 + 1, 16)


@kernel
def _toss(state: Words, units: int, chance: int, lanes: int, column: int, out: Words2) -> None:
    """Set each bit of one tile with probability chance / 2**53.

    Each binary digit of the chance, from the last, takes the OR or the AND with a fair bit.
    """
    generators, last = resume(state), lowest_bit(chance)
    for w in range(out.shape[0]):
        mask = ~np.uint64(0) >> np.uint64(max(64 * (w + 1) - units, 0))
        for r in range(column, column + lanes, 8):
            word, generators = advance(generators)
            for digit in range(last + 1, 53):
                fair, generators = advance(generators)
                word = word | fair if chance >> digit & 1 else word & fair
            store(out, w * out.shape[1] + r, word & mask)
    suspend(state, generators)


@kernel
def toss(units: int, probability: float, lanes: int, key: Key, start: int, out: Words2) -> None:
    """Fill whole tiles with independent bits."""
    state = empty(STATE, np.uint64)
    for column in range(0, out.shape[1], lanes):
        seed(key, MEMBERS, (start + column) // lanes, state)
        _toss(state, units, int(probability * 2.0**53), lanes, column, out)


@kernel
def split(units: int, chosen: int, lanes: int, key: Key, start: int, out: Words2) -> None:
    """Fill whole tiles with subsets of `chosen` units, all equally likely.

    Toss a coin for each unit, then flip random units until the count is right. Neither step
    treats one unit differently from another, which is all that exactness needs.
    """
    state, places = empty(STATE, np.uint64), empty(lanes, np.int32)
    pending, surplus = empty(lanes, np.int64), empty(lanes, np.int64)
    digits = 3
    while 4**digits < units:  # enough that the coin's bias moves the count less than chance does
        digits += 1
    chance = ((chosen << digits) + units // 2) // units << (53 - digits)
    bound = np.uint32(units)
    threshold, stride = np.uint32(np.uint32(-units) % bound), out.shape[1]
    for column in range(0, stride, lanes):
        seed(key, MEMBERS, (start + column) // lanes, state)
        _toss(state, units, chance, lanes, column, out)
        for r in range(lanes):
            put(surplus, r, -chosen)
        for w in range(out.shape[0]):
            for r in range(lanes):
                put(surplus, r, get(surplus, r) + popcount(get(out, w * stride + column + r)))
        waiting = 0
        for r in range(lanes):
            put(pending, waiting, r)
            waiting += get(surplus, r) != 0
        generators = resume(state)
        while waiting:  # one try for every unfinished lane, with no branch to mispredict
            for i in range(0, waiting, 16):
                word, generators = accepted(generators, bound, threshold)
                store(places, i, scale(word, word >> 32, bound, bound)[0])
            tries, waiting = waiting, 0
            for i in range(tries):
                r, place = get(pending, i), np.int64(get(places, i))
                at, excess = (place >> 6) * stride + column + r, get(surplus, r)
                old, sign = np.int64(get(out, at)), excess >> 63
                flip = ((old ^ sign) >> (place & 63)) & 1
                excess -= (flip ^ sign) - sign
                put(out, at, old ^ (flip << (place & 63)))
                put(surplus, r, excess)
                put(pending, waiting, r)
                waiting += excess != 0


@inline
def bit(coins: Array, unit: int, replicate: int) -> Any:
    return np.int64(get(coins, (unit >> 6) * coins.shape[1] + replicate)) >> (unit & 63) & 1


@kernel
def list_split(coins: Words2, column: int, chosen: int, first: int, out: Indices2) -> None:
    """List the units whose bit is `first`, `chosen` of them, and then the others."""
    count, units = out.shape
    for r in range(count):
        front, back = r * units, r * units + chosen
        for i in range(units):
            other = bit(coins, i, column + r) ^ first
            put(out, front + (back - front) * other, i)
            front, back = front + 1 - other, back + other


@kernel
def list_flips(coins: Words2, column: int, units: int, out: Indices2) -> None:
    """List unit i as i or i + units, by its bit, and then its partner if there is room."""
    count, length = out.shape
    for r in range(count):
        for i in range(units):
            put(out, r * length + i, i + units * bit(coins, i, column + r))
        for i in range(length - units):
            put(out, r * length + units + i, 2 * i + units - get(out, r * length + i))


@inline
def spread_bits(coins: Array, first: int, units: int, values: Any, out: Array, to: int) -> None:
    """Give some units one of two `values`, in the rows of `out` (sheets x rows x 16) from `to`."""
    count = 16 * out.shape[0]
    for r in range(0, count, 16):
        for i in range(units):
            word = load(coins, ((first + i) >> 6) * count + r, 16)
            is_set = word & (1 << ((first + i) & 63)) != 0
            store(
                out,
                r * out.shape[1] + 16 * (to + i),
                where(is_set, splat(values[1], 16), values[0]),
            )


@kernel
def count_bits(coins: Words2, units: int, counted: int, out: Bytes3, to: int) -> None:
    """Count 1 for each unit whose bit is `counted`, in the rows of `out` from `to`."""
    spread_bits(coins, 0, units, (np.uint8(1 - counted), np.uint8(counted)), out, to)


@kernel
def inverted(coins: Words2) -> Words2:
    out = empty(coins.shape, np.uint64)
    for i in range(out.size):
        put(out, i, ~get(coins, i))
    return out
