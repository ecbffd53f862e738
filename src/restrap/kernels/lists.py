"""Work on resamples that are written out as lists of rows.

Lists lie end to end in one array, and list i runs from ``edges[i]`` to ``edges[i + 1]``. With k
groups, list i is group i % k of replicate i // k.
"""

import numpy as np

from restrap.kernels.compiler import Array, bare_kernel, brief_kernel, kernel
from restrap.kernels.vector import get, load, put, store


@brief_kernel
def regular_edges(sizes: Array, count: int) -> Array:
    edges = np.empty(count * sizes.size + 1, np.int64)
    put(edges, 0, 0)
    for r in range(count):
        for g in range(sizes.size):
            put(edges, r * sizes.size + g + 1, get(edges, r * sizes.size + g) + get(sizes, g))
    return edges


@bare_kernel
def sum_lists(
    features: Array, rows: Array, edges: Array, add: bool, column: int, out: Array
) -> None:
    """Put, or add, each list's sums in `out` (groups x features x replicates) from `column`."""
    (width, units), (groups, height, stride) = features.shape, out.shape
    for f in range(width):
        at, g, r = f * units, 0, column
        for i in range(edges.size - 1):
            total = get(out, (g * height + f) * stride + r) if add else 0.0
            for low in range(get(edges, i), get(edges, i + 1), 256):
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


@bare_kernel
def count_list(rows: Array, edges: Array, group: int, groups: int, out: Array) -> None:
    """Add to `out` (sheets x rows x 16) how often each row is in the lists of one group."""
    for r in range((edges.size - 1) // groups):
        for j in range(get(edges, r * groups + group), get(edges, r * groups + group + 1)):
            at = (r & -16) * out.shape[1] + (r & 15) + 16 * get(rows, j)
            put(out, at, get(out, at) + 1)


@kernel
def gather(table: Array, rows: Array) -> Array:
    """Compute ``table[:, rows]``, C-contiguous."""
    out = np.empty((table.shape[0], rows.size), table.dtype)
    for c in range(table.shape[0]):
        for j in range(rows.size):
            put(out, c * rows.size + j, get(table, c * table.shape[1] + get(rows, j)))
    return out


@bare_kernel
def copy_columns(source: Array, first: int, count: int, target: Array, to: int) -> None:
    """Set ``target[:, to:to + count] = source[:, first:first + count]``; Numba's is slow."""
    for row in range(source.shape[0]):
        here, there = row * source.shape[1] + first, row * target.shape[1] + to
        for j in range(count):
            put(target, there + j, get(source, here + j))


@bare_kernel
def look_up(values: Array, rows: Array, first: int, out: Array) -> None:
    """Give replicate r and unit i, in sheets, ``values[rows[r, first + i]]``; pad with the last."""
    (sheets, units, _), (count, length) = out.shape, rows.shape
    for sheet in range(sheets):
        for low in range(0, units, 128):
            for lane in range(16):
                at, to = (
                    min(16 * sheet + lane, count - 1) * length + first,
                    16 * sheet * units + lane,
                )
                for i in range(low, min(low + 128, units)):
                    put(out, to + 16 * i, get(values, get(rows, at + i)))


@kernel
def unstack(sheets: Array, units: Array, first: int, count: int) -> Array:
    """Give some replicates' values for some units, as (replicates x units)."""
    out = np.empty((count, units.size), sheets.dtype)
    for r in range(count):
        at = ((first + r) & -16) * sheets.shape[1] + ((first + r) & 15)
        for i in range(units.size):
            put(out, r * units.size + i, get(sheets, at + 16 * get(units, i)))
    return out


@kernel
def expand(units: Array, edges: Array, starts: Array, members: Array) -> tuple[Array, Array]:
    """Replace each unit u of some lists by its rows, ``members[starts[u]:starts[u + 1]]``."""
    ends = np.zeros(edges.size, np.int64)
    for i in range(edges.size - 1):
        total = ends[i]
        for j in range(edges[i], edges[i + 1]):
            total += get(starts, get(units, j) + 1) - get(starts, get(units, j))
        ends[i + 1] = total
    rows, at = np.empty(ends[-1], np.int32), 0
    for j in range(edges[0], edges[-1]):
        for member in range(get(starts, get(units, j)), get(starts, get(units, j) + 1)):
            put(rows, at, get(members, member))
            at += 1
    return rows, ends


@bare_kernel
def interleave(
    rows: Array, edges: Array, offset: int, group: int, merged: Array, out: Array
) -> None:
    """Copy one sample's lists, renumbered from `offset`, to their places among `merged`."""
    groups = (merged.size - 1) // (edges.size - 1)
    for r in range(edges.size - 1):
        shift = get(merged, r * groups + group) - get(edges, r)
        for j in range(get(edges, r), get(edges, r + 1)):
            put(out, j + shift, get(rows, j) + offset)


@kernel
def rearrange(rows: Array, names: Array, places: Array) -> Array:
    """Set ``out[:, places[j]] = names[rows[:, j]]``. An empty `names` renames nothing."""
    count, length = rows.shape[0], places.size
    out = np.empty((count, length), np.int32)
    for r in range(count):
        for j in range(length):
            unit = get(rows, r * rows.shape[1] + j)
            put(out, r * length + get(places, j), get(names, unit) if names.size else unit)
    return out


@kernel
def in_order(count: int, units: int) -> Array:
    """Make `count` rows of range(units)."""
    out = np.empty((count, units), np.int32)
    for r in range(count):
        for i in range(units):
            put(out, r * units + i, i)
    return out


@kernel
def tally_lists(rows: Array, edges: Array, count: int, units: int) -> Array:
    """Count how often each replicate's lists hold each unit (replicates x units)."""
    out, groups = np.zeros((count, units), np.int32), (edges.size - 1) // count
    for r in range(count):
        for j in range(edges[r * groups], edges[(r + 1) * groups]):
            put(out, r * units + get(rows, j), get(out, r * units + get(rows, j)) + 1)
    return out


@bare_kernel
def clear(out: Array, width: int) -> None:
    """Set ``out[:, :width] = 0``."""
    for g in range(out.shape[0]):
        for i in range(g * out[0].size, g * out[0].size + width * out.shape[2]):
            put(out, i, 0.0)


@kernel
def clip_edges(edges: Array, groups: int, low: int, high: int) -> tuple[int, Array]:
    """Give the first replicate with rows from `low` to `high`, and the edges of its lists on."""
    first, last = 0, (edges.size - 1) // groups
    while first + 1 < last:
        half = (first + last) // 2
        first, last = (half, last) if edges[half * groups] <= low else (first, half)
    while edges[last * groups] < high:
        last += 1
    inside = np.empty((last - first) * groups + 1, np.int64)
    for i in range(inside.size):
        inside[i] = min(max(edges[first * groups + i], low), high) - low
    return first, inside


@kernel
def take_rows(counts: Array, rows: Array) -> Array:
    """Compute ``counts[:, rows]`` of sheets."""
    out = np.empty((counts.shape[0], rows.size, 16), counts.dtype)
    for r in range(0, 16 * counts.shape[0], 16):
        for i in range(rows.size):
            store(
                out,
                r * rows.size + 16 * i,
                load(counts, r * counts.shape[1] + 16 * get(rows, i), 16),
            )
    return out
