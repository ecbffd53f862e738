"""Runs of consecutive rows on a circle, for block bootstraps. A run is (first, length)."""

import math
from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Floats2,
    Floats3,
    Indices,
    Indices2,
    Ints,
    Key,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.kernels.stream import MEMBERS, STATE, accepted, resume, scale, seed, suspend, tile_size
from restrap.kernels.totals import two_sum
from restrap.kernels.variates import EXPONENTIAL, standard_variates
from restrap.kernels.vector import (
    convert,
    get,
    lane,
    lane_numbers,
    load,
    put,
    splat,
    store,
    where,
    width_of,
)

_BATCH = 256  # runs drawn at once. It is part of the stream: another length changes the draws


@kernel
def prefix_sums(features: Floats2) -> Floats3:
    """Accumulate each feature twice round the circle, as (sum, rounding error) pairs.

    Many features go four together, which fills a cache line.
    """
    width, n = features.shape
    together = 4 if width > 6 else 1
    out = zeros(((width + together - 1) // together, 2 * n + 1, 2 * together), np.float64)
    for f in range(width):
        total = error = 0.0
        own, at = out[f // together], 2 * (f % together)
        for i in range(2 * n):
            total, error = two_sum(total, error, features[f, i if i < n else i - n])
            own[i + 1, at], own[i + 1, at + 1] = total, error
    return out


@inline
def run_tile(n: int, length: float) -> int:
    """Choose the replicates in a tile."""
    return tile_size(int(n / length) // 4 + 1, 1)


@kernel
def geometric_runs(
    n: int, length: float, key: Key, start: int, count: int
) -> tuple[Indices2, Ints]:
    """Draw runs of mean `length` that cover n rows in each replicate (Politis and Romano, 1994).

    Returns the runs as two rows, and the edges between replicates.
    """
    tile, factor = run_tile(n, length), -1 / math.log1p(-1 / length)
    state, waits = empty(STATE, np.uint64), empty(_BATCH, np.float64)
    room = (count + tile) * (int(n / length) + 3) + 4 * _BATCH
    runs, edges = empty((2, room + room // 8), np.int32), empty(count + 1, np.int64)
    bound = np.uint32(n)
    threshold, used, made = np.uint32(np.uint32(-n) % bound), 0, 0
    for replicate in range(start - start % tile, start + count):
        if replicate & (tile - 1) == 0:
            seed(key, MEMBERS, replicate // tile, state)
            made = used
        put(edges, max(replicate - start, 0), used)
        left = n
        while left > 0:
            if used == made:
                if made + _BATCH > runs.shape[1]:
                    old, runs = runs, empty((2, 2 * runs.shape[1]), np.int32)
                    for i in range(made):
                        runs[0, i], runs[1, i] = old[0, i], old[1, i]
                standard_variates(EXPONENTIAL, state, waits)
                generators = resume(state)
                for i in range(0, _BATCH, 16):
                    word, generators = accepted(generators, bound, threshold)
                    store(runs, made + i, scale(word, word >> 32, bound, bound)[0])
                    span = load(waits, i, 16) * factor + 1
                    store(
                        runs, runs.shape[1] + made + i, convert(where(span < n, span, n), np.int32)
                    )
                suspend(state, generators)
                made += _BATCH
            while left > 0 and used < made:
                left -= get(runs, runs.shape[1] + used)
                used += 1
        put(runs, runs.shape[1] + used - 1, get(runs, runs.shape[1] + used - 1) + left)
    put(edges, count, used)
    return runs, edges


@inline
def _sum_runs(prefix: Array, runs: Array, edges: Array, out: Array, width: int, zero: Any) -> None:
    lanes = width_of(zero)
    for f in range(0, width, lanes // 2):
        origin = f // (lanes // 2) * prefix.shape[1]
        for r in range(edges.size - 1):
            total = zero
            for j in range(get(edges, r), get(edges, r + 1)):
                first = origin + get(runs, j)
                end = first + get(runs, runs.shape[1] + j)
                total = total + (
                    load(prefix, lanes * end, zero) - load(prefix, lanes * first, zero)
                )
            for k in range(lanes // 2):
                if f + k < width:
                    put(
                        out, (f + k) * out.shape[1] + r, lane(total, 2 * k) + lane(total, 2 * k + 1)
                    )


@kernel
def sum_runs(prefix: Floats3, width: int, runs: Indices2, edges: Ints, out: Floats2) -> None:
    """Sum so many features of each replicate's runs into `out` (features x replicates)."""
    if prefix.shape[2] == 2:
        _sum_runs(prefix, runs, edges, out, width, splat(0.0, 2))
    else:
        _sum_runs(prefix, runs, edges, out, width, splat(0.0, 8))


@kernel
def list_runs(runs: Indices2, edges: Ints, n: int) -> Indices:
    """Write out the n rows of each replicate."""
    rows, at = empty((edges.size - 1) * n + 8, np.int32), 0
    for j in range(edges[0], edges[-1]):
        own = convert(lane_numbers(8), np.int32) + (get(runs, j) - n)  # negative until they wrap
        end = at + get(runs, runs.shape[1] + j)
        while at < end:  # the next run overwrites what goes too far
            store(rows, at, where(own < 0, own + n, own))
            own, at = own + 8, at + 8
        at = end
    return rows[:at]
