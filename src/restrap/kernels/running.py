"""Rank sums of resamples, as running totals of their counts over rows that were sorted once."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from restrap.compiler import Array, Bytes3, Floats, Indices, Record, empty, inline, kernel, zeros
from restrap.compiler.words import field
from restrap.kernels.selection import sorting_order
from restrap.kernels.vector import convert, fma, get, load, put, splat, store, view

AHEAD = 64  # rows, whose counts and totals can be on their way from memory at once


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring an element into the second-level cache. Any offset is harmless.

    That level can await more lines at once than the first.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.gep(field(context, builder, array, args[0], "data"), [args[1]])
        flags = [ir.IntType(32)(flag) for flag in (0, 2, 1)]  # to read, the level, as data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(f.type for f in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *flags])

    return types.none(array, types.intp), emit


class Order(Record):
    """The rows that have a weight, by ascending value."""

    rows: Indices
    values: Floats
    weights: Floats
    common: float  # the weight of every row, if running totals may count rows instead; or else 0


@kernel
def order_of(values: Floats, weights: Floats) -> Order:
    some, keys, count = empty(values.size, np.int32), empty(values.size, np.float64), 0
    for i in range(values.size):
        put(some, count, i)
        put(keys, count, get(values, i))
        count += get(weights, i) != 0
    rows = empty(count, np.int32)
    n = sorting_order(keys[:count], rows)
    own, equal = empty(n, np.float64), n > 0
    for i in range(n):
        row = get(some, get(rows, i))
        put(rows, i, row)
        put(keys, i, get(values, row))
        put(own, i, get(weights, row))
        equal &= get(own, i) == get(own, 0)
    return Order(rows[:n], keys[:n], own, own[0] if equal and math.isfinite(own[0]) else 0.0)


@kernel
def ascending(values: Floats) -> Indices:
    """Order some rows by their ranks, and so with NaN first."""
    order, rows = empty(values.size, np.int32), empty(values.size, np.int32)
    missing = values.size - sorting_order(values, order)
    for i in range(values.size):
        put(rows, i, get(order, i - missing if i >= missing else values.size - 1 - i))
    return rows


@kernel
def count_below(ordered: Floats, values: Floats, rows: Indices, inclusive: bool) -> Indices:
    """Count, for each value, the `ordered` ones below it. `rows` come from `ascending`."""
    out, count = empty(values.size, np.int32), 0
    for i in range(rows.size):
        value = get(values, get(rows, i))
        while count < ordered.size and (
            get(ordered, count) <= value if inclusive else get(ordered, count) < value
        ):
            count += 1
        put(out, get(rows, i), count)
    return out


class Terms(Record):
    """The rows that add to a sum, by ascending place in an `Order` if the sum has ranks."""

    rows: Indices
    factors: Floats
    places: Indices


@kernel
def terms_of(factors: Floats, rows: Indices, places: Indices) -> Terms:
    n, count = rows.size, 0
    out = Terms(empty(n, np.int32), empty(n, np.float64), empty(n, np.int32))
    for i in range(n):
        row = get(rows, i)
        put(out.rows, count, row)
        put(out.factors, count, get(factors, row))
        put(out.places, count, get(places, row))
        count += get(factors, row) != 0
    return Terms(out.rows[:count], out.factors[:count], out.places[:count])


@inline
def counts_of(counts: Array, sheet: int, row: int) -> Array:
    """Give a row's counts in sixteen replicates. They are bytes, or doubles held as their bytes."""
    at = counts.shape[2] * (sheet * counts.shape[1] + row)
    if counts.shape[2] == 16:
        return convert(load(counts, at, 16), np.float64)
    return view(load(counts, at, 128), np.float64)


@inline
def row_in_turn(counts: Array, sheet: int, rows: Array, i: int) -> int:
    """Give ``rows[i]``, and start to fetch the counts of a later one."""
    later = get(rows, min(i + AHEAD, rows.size - 1))
    prefetch(counts, counts.shape[2] * (sheet * counts.shape[1] + later))
    return get(rows, i)


@inline
def unit_of(order: Order, counts: Array) -> float:
    """Give the weight that running totals count, as integers, or 0 if they must be doubles.

    Integers take half the memory, which is what limits a look-up of ranks among many rows.
    """
    return order.common if counts.shape[2] == 16 else 0.0


@inline
def total_at(running: Array, i: int, unit: float) -> Any:
    """Read sixteen replicates' running totals, as `accumulate` stored them."""
    if unit:
        return convert(view(load(running, 8 * i, 8), np.int32), np.float64) * unit
    return load(running, 16 * i, 16)


@inline
def prefetch_total(running: Array, i: int, unit: float) -> None:
    prefetch(running, 8 * i if unit else 16 * i)
    if not unit:
        prefetch(running, 16 * i + 8)


@kernel
def accumulate(order: Order, low: int, high: int, counts: Bytes3, sheet: int, out: Floats) -> None:
    """Give sixteen replicates' weight in an order's first ``low + i`` rows, for `total_at` i.

    It goes on from the last total, which the stretch before `low` must have filled.
    """
    rows, weights, last = order.rows, order.weights, out.size // 16 - 1
    if unit_of(order, counts):
        seen = view(load(out, 8 * last, 8) if low else splat(0.0, 8), np.int32)
        store(out, 0, view(seen, np.float64))
        for i in range(low, high):
            row = row_in_turn(counts, sheet, rows, i)
            seen = seen + convert(load(counts, 16 * (sheet * counts.shape[1] + row), 16), np.int32)
            store(out, 8 * (i - low + 1), view(seen, np.float64))
        return
    total = load(out, 16 * last, 16) if low else splat(0.0, 16)
    store(out, 0, total)
    for i in range(low, high):
        row = row_in_turn(counts, sheet, rows, i)
        total = fma(counts_of(counts, sheet, row), get(weights, i), total)
        store(out, 16 * (i - low + 1), total)


@kernel
def sum_factors(terms: Terms, counts: Bytes3, sheet: int, out: Floats) -> None:
    rows, factors, total = terms.rows, terms.factors, splat(0.0, 16)
    for i in range(rows.size):
        total = fma(counts_of(counts, sheet, get(rows, i)), get(factors, i), total)
    store(out, 16 * sheet, total)


@kernel
def sum_ranks(
    terms: Terms,
    first: int,
    low: int,
    running: Floats,
    unit: float,
    counts: Bytes3,
    sheet: int,
    out: Floats,
) -> int:
    """Add factors times rank sums from term `first`, for as far as one stretch of `running` goes.

    Give the next term.
    """
    rows, factors, places, high = terms.rows, terms.factors, terms.places, low + running.size // 16
    total, i = load(out, 16 * sheet, 16) if low else splat(0.0, 16), first
    while i < rows.size and get(places, i) < high:
        rank = total_at(running, get(places, i) - low, unit)
        total = fma(counts_of(counts, sheet, get(rows, i)) * get(factors, i), rank, total)
        i += 1
    store(out, 16 * sheet, total)
    return i


class Ranking(Record):
    """A rank sum of some rows, among those of an order."""

    order: Order
    low: int  # where the sample of the order starts in the table
    places: Indices  # how many rows of the order each ranked row counts
    rows: Indices  # the ranked rows, by ascending place


@kernel
def _rank_sums(ranking: Ranking) -> Floats:
    weights, places = ranking.order.weights, ranking.places
    running, out = zeros(weights.size + 1, np.float64), empty(places.size, np.float64)
    for i in range(weights.size):
        running[i + 1] = running[i] + weights[i]
    for i in range(places.size):
        out[i] = running[places[i]]
    return out


@kernel
def _take_away(ranking: Ranking, factors: Floats, low: int, own: Floats, out: Floats) -> None:
    """Subtract, from each row's entry of `out`, what it adds to the sum of factors times ranks.

    The factors are of rows from `low`. What a row adds to its own rank goes to `own`.
    """
    order, places = ranking.order, ranking.places
    above, total = zeros(order.rows.size + 1, np.float64), 0.0
    for i in range(places.size):
        above[places[i]] += factors[i]
    for slot in range(order.rows.size - 1, -1, -1):
        row, total = order.rows[slot], total + above[slot + 1]
        out[ranking.low + row] -= order.weights[slot] * total
        at = ranking.low + row - low
        if 0 <= at < places.size and slot < places[at]:
            own[at] = order.weights[slot]


@kernel
def _put_back(first: Ranking, second: Ranking, factors: Floats, out: Floats) -> None:
    """Add what two rank sums of one sample both took away, with a tree of Fenwick (1994)."""
    slots, size = first.order.rows.size, second.order.rows.size
    other = zeros(max(out.size - first.low, 1), np.int64)  # each row's slot in the second, from 1
    for slot in range(size):
        other[second.order.rows[slot]] = slot + 1
    heads, following = zeros(slots + 1, np.int64), empty(factors.size, np.int64)
    for i in range(factors.size):  # the rows at each place of the first, as linked lists from 1
        following[i], heads[first.places[i]] = heads[first.places[i]], i + 1
    tree = zeros(size + 1, np.float64)
    for slot in range(slots - 1, -1, -1):
        i = heads[slot + 1]
        while i:
            at = np.int64(second.places[i - 1])
            while at:
                tree[at] += factors[i - 1]
                at &= at - 1
            i = following[i - 1]
        row = first.order.rows[slot]
        at, total = other[row], 0.0
        weight = second.order.weights[at - 1] if at else 0.0
        while 0 < at <= size:
            total += tree[at]
            at += at & -at
        out[first.low + row] += first.order.weights[slot] * weight * total


@kernel
def leave_out_products(
    factors: Floats, low: int, first: Ranking, second: Ranking | None, out: Floats
) -> None:
    """Sum factors times one or two rank sums over the rows from `low`, without each row in turn."""
    n = factors.size
    a, b = _rank_sums(first), _rank_sums(second) if second else empty(n, np.float64)
    own, scaled, total = zeros((2, n), np.float64), empty((2, n), np.float64), 0.0
    for i in range(n):
        b[i] = b[i] if second else 1.0
        scaled[0, i], scaled[1, i] = factors[i] * b[i], factors[i] * a[i]
        total += scaled[0, i] * a[i]
    for row in range(out.size):
        out[row] = 0.0
    _take_away(first, scaled[0], low, own[0], out)
    if second:
        _take_away(second, scaled[1], low, own[1], out)
        if first.low == second.low:
            _put_back(first, second, factors, out)
    for i in range(n):
        out[low + i] -= factors[i] * (a[i] - own[0, i]) * (b[i] - own[1, i])
    for row in range(out.size):
        out[row] += total
