"""Running `formulas.scans` on one data set: sort once, count each resample's rows, and scan."""

import numpy as np

from restrap.compiler import (
    Bytes3,
    Floats,
    Floats2,
    Floats3,
    Indices,
    Indices2,
    Ints,
    Ints2,
    Key,
    Record,
    empty,
    kernel,
    reshaped,
    zeros,
)
from restrap.formulas.instructions import run_code
from restrap.formulas.machine import POOL, begin
from restrap.formulas.scans import RANK, Scans, Sheet
from restrap.kernels.lists import copy_columns, in_order
from restrap.kernels.running import (
    AHEAD,
    Order,
    Ranking,
    Terms,
    accumulate,
    ascending,
    count_below,
    counts_of,
    leave_out_products,
    order_of,
    prefetch_total,
    row_in_turn,
    sum_factors,
    sum_ranks,
    terms_of,
    total_at,
    unit_of,
)
from restrap.kernels.vector import bits, fma, get, load, put, splat, store, where
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Sums

_STRETCH = 128  # rows of running totals that fit the fastest cache


class _Counts(Record):
    sheets: Bytes3


class _Pass(Record):
    """The rows that add to a sheet, and for each of its loads, where in an array each row's is."""

    sheet: Sheet
    rows: Indices
    places: Indices2


class _Variable(Record):
    """One variable's factors, and all that can be found from them before any resampling."""

    scans: Scans
    factors: Floats2
    pools: Ints2  # where the rows that each group may hold start and end, and lastly all rows
    orders: list[Order]
    ranks: list[Ranking]
    used: list[Terms]  # those that add to each product
    passes: list[_Pass]

    @kernel
    def factor(self, position: int, group: int) -> Floats:
        return self.factors[position][self.pools[group, 0] : self.pools[group, 1]]


@kernel
def _variable(scans: Scans, factors: Floats2, pools: Ints2) -> _Variable:
    orders, ranks = empty(scans.orders.shape[0], Order), empty(scans.ranks.shape[0], Ranking)
    used, passes = empty(scans.products.shape[0], Terms), empty(len(scans.sheets), _Pass)
    own = _Variable(scans, factors, pools, orders, ranks, used, passes)
    for i in range(len(orders)):
        group, y, weights = scans.orders[i]
        orders[i] = order_of(own.factor(y, group), own.factor(weights, group))
    for i in range(len(ranks)):
        order, group, x, inclusive = scans.ranks[i]
        like = 0  # the first that ranks the same values
        while scans.ranks[like, 1] != group or scans.ranks[like, 2] != x:
            like += 1
        rows = ranks[like].rows if like < i else ascending(own.factor(x, group))
        places = count_below(orders[order].values, own.factor(x, group), rows, inclusive != 0)
        ranks[i] = Ranking(orders[order], pools[scans.orders[order, 0], 0], places, rows)
    for i in range(len(used)):
        _, group, factor, rank, _ = scans.products[i]
        used[i] = _terms(own, own.factor(factor, group), rank)
    for i in range(len(passes)):
        passes[i] = _pass_of(own, scans.sheets[i])
    return own


@kernel
def _terms(own: _Variable, factors: Floats, rank: int) -> Terms:
    if rank >= 0:
        return terms_of(factors, own.ranks[rank].rows, own.ranks[rank].places)
    rows = in_order(1, factors.size)[0]
    return terms_of(factors, rows, rows)


@kernel
def _pass_of(own: _Variable, sheet: Sheet) -> _Pass:
    rows = _terms(own, own.factor(sheet.mask, sheet.group), sheet.leader).rows
    loads = sheet.program.steps[0].loads
    places = empty((loads.shape[0], rows.size), np.int32)
    for i in range(loads.shape[0]):
        for k in range(rows.size):
            row = get(rows, k)
            places[i, k] = own.ranks[loads[i, 2]].places[row] if loads[i, 1] == RANK else row
    return _Pass(sheet, rows, places)


@kernel
def _load(
    own: _Variable, over: _Pass, low: int, running: Floats2, counts: Bytes3, work: Floats
) -> None:
    """Fill the registers with up to sixteen rows from `low`."""
    loads, n = over.sheet.program.steps[0].loads, over.rows.size
    for i in range(loads.shape[0]):
        register, kind, position, _ = loads[i]
        places, to = over.places[i], register - 16 * low
        if kind == RANK:
            totals = running[own.scans.ranks[position, 0]]
            unit = unit_of(own.ranks[position].order, counts)
            for k in range(low, min(low + 16, n)):
                prefetch_total(totals, get(places, min(k + AHEAD, n - 1)), unit)
                store(work, to + 16 * k, total_at(totals, get(places, k), unit))
        else:
            factors = own.factor(position, over.sheet.group)
            for k in range(low, min(low + 16, n)):
                store(work, to + 16 * k, splat(get(factors, get(places, k)), 16))


@kernel
def _run_sheet(
    own: _Variable, over: _Pass, running: Floats2, counts: Bytes3, number: int, out: Floats2
) -> None:
    sheet, rows = over.sheet, over.rows
    step = sheet.program.steps[0]
    numbers = empty(own.scans.numbers.size, np.float64)
    for i in range(numbers.size):
        numbers[i] = own.factors[own.scans.numbers[i], 0]
    work, stores = begin(sheet.program, numbers), step.reductions
    times = empty(256, np.float64)
    for low in range(0, max(rows.size, 1), 16):
        size = 16 * min(16, rows.size - low)
        _load(own, over, low, running, counts, work)
        run_code(step.code, work, size)
        for k in range(size // 16):
            row = row_in_turn(counts, number, rows, low + k)
            store(times, 16 * k, counts_of(counts, number, row))
        for i in range(0, stores.size, 5):
            register, scan = get(stores, i + 1), get(stores, i + 3)
            at, largest = scan * out.shape[1] + 16 * number, get(sheet.maxima, scan)
            found = load(out, at, 16) if low else splat(-np.inf if largest else 0.0, 16)
            missing = 0
            for k in range(0, size, 16):
                count, value = load(times, k, 16), load(work, register + k, 16)
                if largest:
                    value = where(count > 0, value, -np.inf)
                    found = where(value > found, value, found)
                    missing |= bits(value != value)
                else:
                    found = fma(count, where(count > 0, value, 0), found)
            store(out, at, found)
            for r in range(16 if missing else 0):
                put(out, at + r, np.nan if missing >> r & 1 else get(out, at + r))


class _Scanned(Sums):
    """The L-statistics go to the first rows of ``out[0]``, and the scans to the rest."""

    sampler: Sampler
    l_statistics: Sums | None
    variables: list[_Variable]
    left_out: Floats2  # under the jackknife of rows, each product of each variable

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        scans, (_, height, width) = self.variables[0].scans, out.shape
        first, products = height - len(self.variables) * scans.count, scans.products
        if self.l_statistics:
            self.l_statistics.add(key, start, count, reshaped(out, (1, first, width)))
        for i in range(self.left_out.shape[0]):
            v, p = i // products.shape[0], i % products.shape[0]
            target = out[0][first + v * scans.count + products[p, 0]]
            for r in range(count):
                put(target, r, get(self.left_out, i * self.left_out.shape[1] + start + r))
        if self.left_out.size and not len(scans.sheets):
            return
        counts, longest = _counted(self, key, start, count, width), 1
        for o in range(scans.orders.shape[0]):
            longest = max(longest, self.variables[0].factor(0, scans.orders[o, 0]).size)
        stretch = longest if len(scans.sheets) else _STRETCH  # a sheet may look anywhere
        running = empty((scans.orders.shape[0], 16 * stretch + 16), np.float64)
        for v in range(len(self.variables)):
            own = out[0][first + v * scans.count : first + (v + 1) * scans.count]
            for number in range((count + 15) // 16):
                _scan(self.variables[v], counts, number, not self.left_out.size, running, own)


@kernel
def _counted(own: _Scanned, key: Key, start: int, count: int, width: int) -> list[_Counts]:
    """Count each group's rows. Last come all groups' counts end to end, if an order needs them."""
    first, groups, pooled = own.variables[0], own.sampler.shape.sizes.size, False
    out = empty(groups + 1, _Counts)
    for g in range(groups):
        out[g] = _Counts(own.sampler.counts(g, key, start, count, width))
    for o in range(first.scans.orders.shape[0]):
        pooled |= first.scans.orders[o, 0] == POOL
    size = out[0].sheets.shape[2]
    joined = empty((width // 16, first.factors.shape[1] * pooled, size), np.uint8)
    for g in range(groups * pooled):
        low, high = first.pools[g]
        for sheet in range(width // 16):
            source, target = out[g].sheets[sheet], joined[sheet][low:high]
            for i in range(0, target.size, 16):
                store(target, i, load(source, i, 16))
    out[groups] = _Counts(joined)
    return out


@kernel
def _scan(
    own: _Variable, counts: list[_Counts], number: int, whole: bool, running: Floats2, out: Floats2
) -> None:
    """Scan one sheet of replicates. Unless `whole`, pass over the products."""
    scans, products = own.scans, own.scans.products.shape[0]
    table, stretch, done = scans.products, running.shape[1] // 16 - 1, zeros(products, np.int64)
    for i in range(products if whole else 0):
        if table[i, 3] < 0:
            sum_factors(own.used[i], counts[table[i, 1]].sheets, number, out[table[i, 0]])
    for o in range(len(own.orders)):
        order, times, totals = own.orders[o], counts[scans.orders[o, 0]].sheets, running[o]
        for low in range(0, max(order.rows.size, 1), stretch):
            accumulate(order, low, min(low + stretch, order.rows.size), times, number, totals)
            for i in range(products if whole else 0):
                scan, group, _, rank, _ = table[i]
                if rank >= 0 and scans.ranks[rank, 0] == o:
                    held, unit = counts[group].sheets, unit_of(order, times)
                    done[i] = sum_ranks(
                        own.used[i], done[i], low, totals, unit, held, number, out[scan]
                    )
    for i in range(len(own.passes)):
        _run_sheet(own, own.passes[i], running, counts[scans.sheets[i].group].sheets, number, out)


class _Remaining(Sampler):
    """Counts what a jackknife leaves of each sample, without listing it."""

    layout: Jackknife

    @kernel
    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        layout = self.layout
        low, groups = layout.samples[group], layout.samples.size - 1
        out = empty((width // 16, layout.samples[group + 1] - low, 16), np.uint8)
        for i in range(out.size):
            put(out, i, 1)
        for r in range(count):
            own = (start + r) * groups + group
            for j in range(layout.edges[own], layout.edges[own + 1]):
                out[r // 16, layout.members[j] - low, r % 16] = 0
        return out


def leaves_single_rows(sampler: Sampler) -> bool:
    if not isinstance(sampler, Jackknife):
        return False
    return bool((np.diff(sampler.edges[:: sampler.samples.size - 1]) == 1).all())


@kernel
def _leave_out(own: _Variable, members: Indices, out: Floats2) -> None:
    as_row = empty((1, own.factors.shape[1]), np.float64)
    by_row = as_row[0]
    for i in range(out.shape[0]):
        _, group, factor, first, second = own.scans.products[i]
        factors, low = own.factor(factor, group), own.pools[group, 0]
        if first < 0:
            copy_columns(own.factors[factor : factor + 1], 0, by_row.size, as_row, 0)
        elif second < 0:
            leave_out_products(factors, low, own.ranks[first], None, by_row)
        else:
            leave_out_products(factors, low, own.ranks[first], own.ranks[second], by_row)
        for unit in range(out.shape[1]):
            out[i, unit] = by_row[members[unit]]


@kernel
def scanned(
    scans: Scans,
    factors: Floats2,
    samples: Ints,
    sampler: Sampler,
    layout: Jackknife | None,
    single: bool,
    l_statistics: Sums | None,
) -> Sums:
    """`layout` is the sampler again if it is a jackknife, whose units may be `single` rows."""
    shape, products = sampler.shape, scans.products.shape[0]
    pools = empty((shape.sizes.size + 1, 2), np.int64)
    for g in range(pools.shape[0]):
        apart = shape.apart and g < shape.sizes.size
        pools[g, 0] = samples[g] if apart else 0
        pools[g, 1] = samples[g + 1] if apart else factors.shape[1]
    variables = empty(factors.shape[0] // scans.factors, _Variable)
    left_out = empty((len(variables) * products * single, factors.shape[1]), np.float64)
    for v in range(len(variables)):
        variables[v] = _variable(scans, factors[v * scans.factors : (v + 1) * scans.factors], pools)
        if layout and single:
            _leave_out(variables[v], layout.members, left_out[v * products : (v + 1) * products])
    if layout:
        return _Scanned(_Remaining(shape, layout), l_statistics, variables, left_out)
    return _Scanned(sampler, l_statistics, variables, left_out)
