"""Sums of the products of values that stay in place and values that are reordered."""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Floats3,
    Indices2,
    Key,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.kernels.lists import two_at
from restrap.kernels.shuffles import next_partners
from restrap.kernels.stream import ORDER, STATE, resume, seed, tile_size
from restrap.kernels.totals import add_lanes
from restrap.kernels.vector import (
    convert,
    fma,
    get,
    lane,
    lane_numbers,
    load,
    put,
    splat,
    store,
    view,
    width_of,
)

SIDE_BY_SIDE = 8  # pairs of features that share a vector


@kernel
def sum_shuffled(pair: Floats2, n: int, key: Key, start: int, out: Floats) -> None:
    """Sum the products as `shuffle` would order n rows, for whole tiles from `start`.

    `pair` holds the values that stay and those that move, padded with zeros to a multiple of 16.

    The same swaps, made last to first on the values that stay, give the same products. In that
    order no step has yet touched the place that it starts from, so nothing is copied beforehand.
    Swaps leave the vector units idle, so while one replicate is swapped, the same loop sums the one
    before and draws the one after.
    """
    stays, moves, padded, tile = pair[0], pair[1], pair.shape[1], tile_size(n, 1)
    pool, partners = zeros(padded, np.int64), empty(padded, np.int32)
    state = zeros(STATE, np.uint64)
    generators = resume(state)
    for r in range(out.size + 2):
        if r & (tile - 1) == 0:
            seed(key, ORDER, (start + r) // tile, state)
            generators = resume(state)
        left, total = convert(lane_numbers(16), np.int32) * -1 + n, splat(0.0, 16)
        for low in range(padded - 16, -1, -16):
            total = fma(view(load(pool, low, 16), np.float64), load(moves, low, 16), total)
            # Partners are drawn first to last and used last to first, so their order alternates.
            at = low if r & 1 else padded - 16 - low
            if 0 < r <= out.size:
                for i in range(14, -1, -2):
                    if low + i < n:
                        one, other = two_at(partners, at + i)
                        _insert(pool, stays, low + i + 1, other)
                        _insert(pool, stays, low + i, one)
            if r < out.size:
                drawn, generators = next_partners(generators, left, n)
                store(partners, at, drawn)
                left = left - 16
        if r >= 2:
            put(out, r - 2, add_lanes(total))


@inline
def _insert(pool: Array, values: Array, here: int, there: int) -> None:
    """Move doubles as integers, which a CPU stores faster."""
    put(pool, here, get(pool, there))
    put(pool, there, lane(view(load(values, here, 1), np.int64), 0))


@inline
def _add_row(stays: Array, moves: Array, rows: Array, i: int, total: Any) -> Any:
    width = width_of(total)
    return fma(load(stays, width * i, total), load(moves, width * get(rows, i), total), total)


@inline
def _sum_products(stays: Array, moves: Array, rows: Array, zero: Any) -> Any:
    """Sum over one replicate's rows, for as many pairs of features as `zero` is wide."""
    s0 = s1 = s2 = s3 = zero
    for i in range(0, rows.size - 3, 4):
        s0, s1 = _add_row(stays, moves, rows, i, s0), _add_row(stays, moves, rows, i + 1, s1)
        s2, s3 = _add_row(stays, moves, rows, i + 2, s2), _add_row(stays, moves, rows, i + 3, s3)
    for i in range(rows.size & -4, rows.size):
        s0 = _add_row(stays, moves, rows, i, s0)
    return (s0 + s1) + (s2 + s3)


@kernel
def sum_listed(stays: Floats, moves: Floats, rows: Indices2, out: Floats) -> None:
    for r in range(rows.shape[0]):
        put(out, r, lane(_sum_products(stays, moves, rows[r], splat(0.0, 1)), 0))


@kernel
def side_by_side(pairs: Floats2, side: int) -> Floats3:
    """Lay out one side of each pair of features as (blocks x rows x `SIDE_BY_SIDE`)."""
    count, n = pairs.shape[0] // 2, pairs.shape[1]
    out = zeros(((count + SIDE_BY_SIDE - 1) // SIDE_BY_SIDE, n, SIDE_BY_SIDE), np.float64)
    for f in range(count):
        for i in range(n):
            out[f // SIDE_BY_SIDE, i, f % SIDE_BY_SIDE] = pairs[2 * f + side, i]
    return out


@kernel
def sum_listed_together(stays: Floats2, moves: Floats2, rows: Indices2, out: Floats2) -> None:
    """Like `sum_listed`, for one block of `side_by_side`."""
    for r in range(rows.shape[0]):
        total = _sum_products(stays, moves, rows[r], splat(0.0, SIDE_BY_SIDE))
        for f in range(out.shape[0]):
            put(out, f * out.shape[1] + r, lane(total, f))
