"""Many features times weights of 0 or 1, by the method of the Four Russians.

The sums of all sixteen subsets of four units are tabulated, for eight features side by side. Four
bits of a replicate then take one addition, where a matrix product takes four multiply-adds.
"""

from typing import Any

import numpy as np

from restrap.compiler import Array, Floats2, Words2, empty, inline, kernel
from restrap.kernels.vector import get, load, put, splat, store, transposed

SIDE_BY_SIDE = 8
_TABLE = 16 * SIDE_BY_SIDE


@inline
def _tabulate(features: Array, f: int, first: int, units: int, rows: Array, tables: Array) -> None:
    """Fill the tables of up to 64 units, and the features from `f`."""
    width, stride = features.shape
    for j in range(SIDE_BY_SIDE):
        origin = min(f + j, width - 1) * stride + first
        for i in range(units):
            put(rows, i * SIDE_BY_SIDE + j, get(features, origin + i))
    for i in range(units, units + 3):
        store(rows, i * SIDE_BY_SIDE, splat(0.0, 8))
    for i in range(0, units, 4):
        table = i // 4 * _TABLE
        a, b = load(rows, i * 8, 8), load(rows, i * 8 + 8, 8)
        c, d = load(rows, i * 8 + 16, 8), load(rows, i * 8 + 24, 8)
        low, high = (splat(0.0, 8), a, b, a + b), (splat(0.0, 8), c, d, c + d)
        for j in range(4):
            for k in range(4):
                store(tables, table + (4 * j + k) * 8, low[k] + high[j])


@inline
def _step(tables: Array, table: int, total: Array, word: Any) -> tuple[Array, Any]:
    return total + load(tables, table + np.int64(word & np.uint64(15)) * 8, 8), word >> np.uint64(4)


@inline
def _write(sums: Array, first: int, add: bool, out: Array) -> None:
    """Transpose four of the features that lie side by side."""
    height, count = out.shape
    for r in range(0, count, 4):
        at = r * SIDE_BY_SIDE + first
        a, b = load(sums, at, 4), load(sums, at + 8, 4)
        c, d = load(sums, at + 16, 4), load(sums, at + 24, 4)
        rows = transposed(a, b, c, d)
        for j in range(4):
            if j < height:
                at = j * count + r
                store(out, at, rows[j] + load(out, at, 4) if add else rows[j])


@kernel
def add_subsets(
    features: Floats2, first: int, bits: Words2, unit: int, units: int, add: bool, out: Floats2
) -> None:
    """As `Weights.multiply`. `unit` is a multiple of 64."""
    width, count = features.shape[0], out.shape[1]
    rows, tables = empty(67 * SIDE_BY_SIDE, np.float64), empty(16 * _TABLE, np.float64)
    sums = empty(count * SIDE_BY_SIDE, np.float64)
    for f in range(0, width, SIDE_BY_SIDE):
        for low in range(0, units, 64):
            length, words = min(64, units - low), bits[(unit + low) >> 6]
            _tabulate(features, f, first + low, length, rows, tables)
            for r in range(0, count, 4):
                w0, w1 = get(words, r), get(words, r + 1)
                w2, w3 = get(words, r + 2), get(words, r + 3)
                s0 = s1 = s2 = s3 = splat(0.0, 8)
                for table in range(0, (length + 3) // 4 * _TABLE, _TABLE):
                    s0, w0 = _step(tables, table, s0, w0)
                    s1, w1 = _step(tables, table, s1, w1)
                    s2, w2 = _step(tables, table, s2, w2)
                    s3, w3 = _step(tables, table, s3, w3)
                for i in range(4):
                    at, found = (r + i) * 8, (s0, s1, s2, s3)[i]
                    store(sums, at, load(sums, at, 8) + found if low else found)
        for j in range(0, min(SIDE_BY_SIDE, width - f), 4):
            _write(sums, j, add, out[f + j : f + j + 4])
