"""Work on resamples that are written out as lists of rows.

Lists lie end to end in one array, and list i runs from ``edges[i]`` to ``edges[i + 1]``. With k
groups, list i is group i % k of replicate i // k.

A *sheet* holds sixteen replicates side by side, as (units x 16).
"""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats2,
    Floats3,
    Indices,
    Indices2,
    Ints,
    empty,
    inline,
    kernel,
    reshaped,
    zeros,
)
from restrap.kernels.vector import get, joined, lane, load, put, store, view


@inline
def two_at(rows: Array, at: int) -> tuple[int, int]:
    """Read two entries with one load, since loads are what limits most loops over lists."""
    both = lane(view(load(rows, at, 2), np.int64), 0)
    return both & 0xFFFFFFFF, both >> 32


@kernel
def regular_edges(sizes: Ints, count: int) -> Ints:
    """Give the edges of `count` replicates whose groups all have these sizes."""
    edges = empty(count * sizes.size + 1, np.int64)
    edges[0] = end = 0
    for r in range(count):
        for g in range(sizes.size):
            end += get(sizes, g)
            put(edges, r * sizes.size + g + 1, end)
    return edges


@kernel
def sum_lists(
    features: Floats2, rows: Indices, edges: Ints, add: bool, column: int, out: Floats3
) -> None:
    """Put, or add, each list's sums in `out` (groups x features x replicates) from `column`."""
    (width, units), (groups, height, stride) = features.shape, out.shape
    for f in range(width):
        at, g, r = f * units, 0, column
        for i in range(edges.size - 1):
            total = get(out, (g * height + f) * stride + r) if add else 0.0
            for low in range(get(edges, i), get(edges, i + 1), 256):  # short sums round less
                high = min(low + 256, get(edges, i + 1))
                s0 = s1 = s2 = s3 = 0.0
                for j in range(low, high - 3, 4):
                    s0 += get(features, at + get(rows, j))
                    s1 += get(features, at + get(rows, j + 1))
                    s2 += get(features, at + get(rows, j + 2))
                    s3 += get(features, at + get(rows, j + 3))
                for j in range(high - (high - low) % 4, high):
                    s0 += get(features, at + get(rows, j))
                total += (s0 + s1) + (s2 + s3)
            put(out, (g * height + f) * stride + r, total)
            g, r = (0, r + 1) if g == groups - 1 else (g + 1, r)


@kernel
def count_list(rows: Indices, edges: Ints, group: int, groups: int, out: Bytes3) -> None:
    """Add to `out` (sheets x rows x 16) how often each row is in the lists of one group."""
    for r in range((edges.size - 1) // groups):
        for j in range(get(edges, r * groups + group), get(edges, r * groups + group + 1)):
            at = (r & -16) * out.shape[1] + (r & 15) + 16 * get(rows, j)
            put(out, at, get(out, at) + 1)


@inline
def _two(values: Array, rows: Array, at: int) -> Any:
    first, second = two_at(rows, at)
    return joined(load(values, first, 1), load(values, second, 1))


@kernel
def gather_into(table: Floats2, rows: Indices, out: Floats2) -> None:
    for c in range(table.shape[0]):
        column, to = table[c], c * rows.size
        for j in range(0, rows.size - 3, 4):
            store(out, to + j, joined(_two(column, rows, j), _two(column, rows, j + 2)))
        for j in range(rows.size & -4, rows.size):
            put(out, to + j, get(column, get(rows, j)))


@inline
def gather(table: Array, rows: Array) -> Array:
    """Compute ``table[:, rows]``, C-contiguous."""
    out = empty((table.shape[0], rows.size), np.float64)
    gather_into(table, rows, out)
    return out


@kernel
def by_unit(features: Floats2, width: int) -> Floats2:
    """Transpose (features x units), and pad each unit's row with zeros to a width."""
    out = zeros((features.shape[1], width), np.float64)
    for f in range(features.shape[0]):
        for i in range(features.shape[1]):
            put(out, i * width + f, get(features, f * features.shape[1] + i))
    return out


@kernel
def copy_columns(source: Floats2, first: int, count: int, target: Floats2, to: int) -> None:
    """Set ``target[:, to:to + count] = source[:, first:first + count]``; Numba's is slow."""
    for row in range(source.shape[0]):
        here, there = row * source.shape[1] + first, row * target.shape[1] + to
        for j in range(count):
            put(target, there + j, get(source, here + j))


@kernel
def columns(array: Floats2, low: int, high: int) -> Floats2:
    """Give a C-contiguous ``array[:, low:high]``, which is a view if it can be."""
    if high - low == array.shape[1]:
        return array
    if array.shape[0] == 1:
        return reshaped(array[0][low:high], (1, high - low))
    out = empty((array.shape[0], high - low), np.float64)
    copy_columns(array, low, high - low, out, 0)
    return out


@kernel
def fronts(rows: Indices2, length: int) -> Indices:
    """Move the first entries of each row together, in place."""
    for r in range(rows.shape[0] if length < rows.shape[1] else 0):
        for j in range(length):
            put(rows, r * length + j, get(rows, r * rows.shape[1] + j))
    return reshaped(rows, rows.shape[0] * length)


@kernel
def unstack(sheets: Floats3, units: Ints, first: int, count: int) -> Floats2:
    """Give some replicates' values for some units, as (replicates x units)."""
    out = empty((count, units.size), np.float64)
    for r in range(count):
        at = ((first + r) & -16) * sheets.shape[1] + ((first + r) & 15)
        for i in range(units.size):
            put(out, r * units.size + i, get(sheets, at + 16 * get(units, i)))
    return out


@kernel
def expand(units: Indices, edges: Ints, starts: Ints, members: Indices) -> tuple[Indices, Ints]:
    """Replace each unit u of some lists by its rows, ``members[starts[u]:starts[u + 1]]``."""
    ends = zeros(edges.size, np.int64)
    for i in range(edges.size - 1):
        total = ends[i]
        for j in range(edges[i], edges[i + 1]):
            total += get(starts, get(units, j) + 1) - get(starts, get(units, j))
        ends[i + 1] = total
    rows, at = empty(ends[ends.size - 1], np.int32), 0
    for j in range(edges[0], edges[-1]):
        for member in range(get(starts, get(units, j)), get(starts, get(units, j) + 1)):
            put(rows, at, get(members, member))
            at += 1
    return rows, ends


@kernel
def interleave(
    rows: Indices, edges: Ints, offset: int, group: int, merged: Ints, out: Indices
) -> None:
    """Copy one sample's lists, renumbered from `offset`, to their places among `merged`."""
    groups = (merged.size - 1) // (edges.size - 1)
    for r in range(edges.size - 1):
        shift = get(merged, r * groups + group) - get(edges, r)
        for j in range(get(edges, r), get(edges, r + 1)):
            put(out, j + shift, get(rows, j) + offset)


@kernel
def rearrange(rows: Indices2, names: Indices, places: Indices) -> Indices2:
    """Set ``out[:, places[j]] = names[rows[:, j]]``. An empty `names` renames nothing."""
    count, length = rows.shape[0], places.size
    out = empty((count, length), np.int32)
    for r in range(count):
        for j in range(length):
            unit = get(rows, r * rows.shape[1] + j)
            put(out, r * length + get(places, j), get(names, unit) if names.size else unit)
    return out


@kernel
def in_order(count: int, units: int) -> Indices2:
    """Make `count` rows of range(units)."""
    out = empty((count, units), np.int32)
    for r in range(count):
        for i in range(units):
            put(out, r * units + i, i)
    return out


@kernel
def clear(out: Floats3, width: int) -> None:
    """Set ``out[:, :width] = 0``."""
    for g in range(out.shape[0]):
        for i in range(g * out[0].size, g * out[0].size + width * out.shape[2]):
            put(out, i, 0.0)


@kernel
def clip_edges(edges: Ints, groups: int, low: int, high: int) -> tuple[int, Ints]:
    """Give the first replicate with rows from `low` to `high`, and the edges of its lists on."""
    first, last = 0, (edges.size - 1) // groups
    while first + 1 < last:
        half = (first + last) // 2
        first, last = (half, last) if edges[half * groups] <= low else (first, half)
    while edges[last * groups] < high:
        last += 1
    inside = empty((last - first) * groups + 1, np.int64)
    for i in range(inside.size):
        inside[i] = min(max(edges[first * groups + i], low), high) - low
    return first, inside


@kernel
def take_rows(counts: Bytes3, rows: Indices) -> Bytes3:
    """Compute ``counts[:, rows]`` of sheets."""
    out = empty((counts.shape[0], rows.size, 16), np.uint8)
    for r in range(0, 16 * counts.shape[0], 16):
        for i in range(rows.size):
            store(
                out,
                r * rows.size + 16 * i,
                load(counts, r * counts.shape[1] + 16 * get(rows, i), 16),
            )
    return out
