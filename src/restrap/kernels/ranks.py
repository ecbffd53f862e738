"""L-statistics, such as quantiles and trimmed means, as averages over a window of ranks.

Rank i covers [i, i + 1). The linear quantile q of n values is the average over [h, h + 1) with
h = (n - 1) q, and a trimmed mean is the average over [g, n - g).
"""

import math
from typing import Any

import numpy as np

from restrap.compiler import (
    Bytes3,
    Floats,
    Floats2,
    Indices,
    Ints,
    Record,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.kernels.positions import TRIMMED, position
from restrap.kernels.selection import interpolate, select, sort_side_by_side
from restrap.kernels.vector import (
    bits,
    convert,
    floor,
    get,
    load,
    lowest_bit,
    put,
    splat,
    store,
    where,
)


@inline
def window(fraction: float, kind: int, n: float) -> tuple[float, float]:
    """Give the window's first rank and its length."""
    if kind == TRIMMED:
        cut = floor(fraction * n)
        return cut, n - 2 * cut
    return position(fraction, kind, n), 1.0


@inline
def _below(count: Any, first: Any, length: Any) -> Any:
    """Measure how much of the window the lowest `count` values cover."""
    covered = count - first
    return where(covered < 0, 0, where(covered > length, length, covered))


@inline
def _defined(values: Any) -> int:
    """Count the sorted values before the first NaN."""
    low, high = 0, values.size
    while low < high:
        half = (low + high) // 2
        low, high = (low, half) if math.isnan(get(values, half)) else (half + 1, high)
    return low


@kernel
def scan_counts(
    fraction: float,
    kind: int,
    size: int,
    values: Floats,
    order: Indices,
    counts: Bytes3,
    out: Floats2,
) -> None:
    """Average each replicate's window, from how often it drew each row.

    `values` are sorted, and `order` holds their rows. `size` is the rows in a resample, or -1 if
    that varies. `out` takes the results in its first row, and has two more for scratch. NaN, which
    is sorted last, is passed over.
    """
    if _defined(values) < order.size:
        order, size = order[: _defined(values)], -1
    stride, units = out.shape[1], counts.shape[1]
    for r in range(0, stride, 16):
        seen = splat(np.int32(max(size, 0)), 16)
        for i in range(order.size if size < 0 else 0):
            seen = seen + convert(load(counts, r * units + 16 * get(order, i), 16), np.int32)
        store(out, r, convert(seen, np.float64))
    for r in range(stride):
        out[1, r], out[2, r] = window(fraction, kind, out[0, r])
    for r in range(0, stride, 16):
        first, length = load(out, stride + r, 16), load(out, 2 * stride + r, 16)
        whole, seen, i = convert(first, np.int32), splat(np.int32(0), 16), 0
        while i + 4 <= order.size:  # skip, in integers, the values below every lane's window
            ahead = seen
            for j in range(i, i + 4):
                ahead = ahead + convert(load(counts, r * units + 16 * get(order, j), 16), np.int32)
            if bits(ahead > whole):
                break
            seen, i = ahead, i + 4
        count = convert(seen, np.float64)
        anchor = total = covered = splat(0.0, 16)
        while i < order.size and bits(covered < length):
            count = count + convert(load(counts, r * units + 16 * get(order, i), 16), np.float64)
            now, value = _below(count, first, length), splat(get(values, i), 16)
            anchor = where(covered == 0, value, anchor)
            total = total + where((now > covered) & (value != anchor), (value - anchor), 0) * (
                now - covered
            )
            covered, i = now, i + 1
        average = where(anchor == -np.inf, anchor, anchor + total / length)
        store(out, r, where(load(out, r, 16) > 0, average, np.nan))


@kernel
def average_window(first: float, length: float, values: Floats) -> float:
    """Average a window of values in any order, which it rearranges. NaN if any value is."""
    missing = not (first >= 0 and length >= 1 and first + length <= values.size)
    for i in range(values.size):
        missing |= math.isnan(get(values, i))
    if missing:
        return np.nan
    low = int(first)
    anchor, total = select(values, low), 0.0
    if anchor == -np.inf:
        return anchor
    if first > low:
        above = select(values[low + 1 :], 0)
        total = 0.0 if above == anchor else (above - anchor) * (first - low)
    elif length > 1:
        select(values[low:], int(length) - 1)
        for i in range(low, low + int(length)):
            total += 0.0 if get(values, i) == anchor else get(values, i) - anchor
    return anchor + total / length


@kernel
def average_windows(firsts: Floats, lengths: Floats, rows: Floats2, out: Floats) -> None:
    """Do as `average_window` for each of sixteen columns. Quantiles share one sorting network."""
    n, first = rows.shape[0], load(firsts, 0, 16)
    hard = bits(load(lengths, 0, 16) != 1) | 0xFFFF ^ bits((first >= 0) & (first <= n - 1))
    for i in range(n):
        hard |= bits(load(rows, 16 * i, 16) != load(rows, 16 * i, 16))
    if hard:
        column = empty(n, np.float64)
        for k in range(16):
            for i in range(n):
                put(column, i, get(rows, 16 * i + k))
            put(out, k, average_window(get(firsts, k), get(lengths, k), column))
        return
    sort_side_by_side(rows)
    for k in range(16):
        low = int(get(firsts, k))
        pair = get(rows, 16 * low + k), get(rows, 16 * min(low + 1, n - 1) + k)
        put(out, k, interpolate(pair[0], pair[1], get(firsts, k) - low) + 0.0)


class Ordered(Record):
    """Sorted values, from which a few are to be left out."""

    values: Floats  # without NaN
    sums: Floats  # of their distances from the middle one, up to each rank


@kernel
def with_sums(values: Floats) -> Ordered:
    """Take sorted values. NaN, which is sorted last, is passed over."""
    n = _defined(values)
    middle, sums = values[n // 2], zeros(n + 1, np.float64)
    for i in range(n // 2, n):  # outward from the middle, so that no tail spoils what it encloses
        sums[i + 1] = sums[i] + (values[i] - middle)
    for i in range(n // 2 - 1, -1, -1):
        sums[i] = sums[i + 1] - (values[i] - middle)
    return Ordered(values[:n], sums)


@kernel
def _average_without(fraction: float, kind: int, column: Ordered, gone: Ints) -> float:
    """Average the window of the values that are left without some ranks, which ascend."""
    values, n = column.values, column.values.size
    while gone.size and gone[gone.size - 1] >= n:
        gone = gone[: gone.size - 1]
    if gone.size == n:
        return np.nan
    first, length = window(fraction, kind, float(n - gone.size))
    low, high = int(first), int(np.ceil(first + length)) - 1
    for rank in gone:
        low, high = low + (rank <= low), high + (rank <= high)
    high = min(high, n - 1)
    if values[low] == values[high] or values[low] == -np.inf:
        return values[low]
    if kind != TRIMMED:
        return values[low] + (values[high] - values[low]) * (first - int(first))
    middle, total = values[n // 2], column.sums[high + 1] - column.sums[low]
    for rank in gone:
        total -= values[rank] - middle if low < rank < high else 0.0
    return middle + total / length


@kernel
def average_except(
    fraction: float, kind: int, column: Ordered, ranks: Indices, rows: Indices
) -> float:
    """Average the window of all but some distinct rows, given the rank of every row."""
    marks, gone, found = zeros(ranks.size // 64 + 1, np.int64), empty(rows.size, np.int64), 0
    for row in rows:  # sort them by setting a bit for each
        rank = np.int64(get(ranks, row))
        put(marks, rank >> 6, get(marks, rank >> 6) | 1 << (rank & 63))
    for i in range(marks.size):
        word = get(marks, i)
        while word:
            put(gone, found, 64 * i + lowest_bit(word))
            word, found = word & (word - 1), found + 1
    return _average_without(fraction, kind, column, gone)


@kernel
def average_among(
    fraction: float, kind: int, column: Ordered, ranks: Indices, rows: Indices
) -> float:
    """Average the window of some rows, given the rank of every row."""
    values, count = empty(rows.size, np.float64), 0
    for row in rows:
        if get(ranks, row) < column.values.size:
            put(values, count, get(column.values, get(ranks, row)))
            count += 1
    first, length = window(fraction, kind, float(count))
    return average_window(first, length, values[:count])


@kernel
def leave_out_windows(
    fraction: float, kind: int, values: Floats, owners: Ints, edges: Ints, out: Floats
) -> None:
    """Average the window of sorted `values` without each unit; unit u has ``diff(edges)[u]``."""
    ranks, ends = empty(values.size, np.int64), empty(edges.size, np.int64)
    for unit in range(edges.size):
        ends[unit] = edges[unit]
    for rank in range(values.size):
        ranks[ends[owners[rank]]] = rank
        ends[owners[rank]] += 1
    column = with_sums(values)
    for unit in range(out.size):
        out[unit] = _average_without(fraction, kind, column, ranks[edges[unit] : edges[unit + 1]])
