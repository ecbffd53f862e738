"""L-statistics, which here are quantiles and trimmed means, of weighted or counted rows."""

import dataclasses
import math

import numpy as np

from restrap.compiler import (
    Bytes3,
    Floats,
    Floats2,
    Indices2,
    Ints,
    Key,
    Record,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.estimators.base import Estimator, Gathered, Reducer
from restrap.kernels.running import Order, accumulate
from restrap.kernels.selection import sorting_order
from restrap.kernels.vector import fma, get, put
from restrap.kernels.weighted_ranks import (
    Cumulated,
    Removed,
    cumulated,
    weighted_l_statistic,
    weighted_quantiles,
)
from restrap.schemes.counts import Decrements
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Shape, rounded_to_tiles, whole_tiles
from restrap.schemes.weighting import SumsOnly, Weighting

UNCOUNTED = np.empty(0, np.int64)
_AT_ONCE = 1 << 14  # weights that are drawn together


class LStatistic(Record):
    group: int
    column: int
    weights: int  # their column, or -1
    fraction: float
    trims: bool


class LStatistics(Estimator):
    statistics: list[LStatistic]
    groups: int
    counted: Ints  # under `Counts`, the running total of the rows' counts
    # What `under` has found the sampler to be
    weighting: SumsOnly | None = None
    counts: bool = False  # whether it can count the rows of each sample
    layout: Jackknife | None = None

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        for r in range(count):
            _evaluate(self, table, edges[r * self.groups : (r + 1) * self.groups + 1], out, to + r)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        if self.layout:
            return _leaving_out(self, self.layout, table, samples)
        if self.weighting:
            return _Scans(self, self.weighting, _sort(self, table, samples))
        if self.counts:
            return _Scans(self, sampler, _sort(self, table, samples))
        return Gathered(self, sampler, table, False)

    def under(self, sampler: Sampler) -> Estimator:
        layout = sampler.layout if isinstance(sampler, Decrements) else sampler
        weighs = isinstance(sampler, Weighting)
        return dataclasses.replace(
            self,
            weighting=SumsOnly(sampler.shape, sampler) if isinstance(sampler, Weighting) else None,
            counts=weighs or (sampler.has_rows and sampler.shape.apart and sampler.can_rank()),
            layout=layout if isinstance(layout, Jackknife) else None,
        )

    def cost(self, shape: Shape) -> float:
        if self.layout:
            return 20 * shape.draws * self.terms
        return shape.source * (1 + self.terms if self.counts else 40) + 50 * self.terms


class _Column(Record):
    """One variable's values for an L-statistic, sorted."""

    statistic: LStatistic
    low: int  # where its sample starts in the table
    order: Order


@kernel
def _sort(estimator: LStatistics, table: Floats2, samples: Ints) -> list[_Column]:
    out = empty(table.shape[0] // estimator.columns * estimator.terms, _Column)
    for i in range(len(out)):
        statistic = estimator.statistics[i % estimator.terms]
        low, n = samples[statistic.group], samples[statistic.group + 1] - samples[statistic.group]
        if i % estimator.terms and _shares_column(statistic, out[i - 1].statistic):
            out[i] = _Column(statistic, low, out[i - 1].order)
            continue
        own, rows = table[i // estimator.terms * estimator.columns :], empty(n, np.int32)
        values, weights = empty(n, np.float64), empty(n, np.float64)
        sorting_order(own[statistic.column][low : low + n], rows)
        for j in range(n):
            values[j] = own[statistic.column, low + rows[j]]
            weights[j] = own[statistic.weights, low + rows[j]] if statistic.weights >= 0 else 1.0
        out[i] = _Column(statistic, low, Order(rows, values, weights, 0.0))
    return out


@inline
def _shares_column(one: LStatistic, other: LStatistic) -> bool:
    return one.group == other.group and one.column == other.column and one.weights == other.weights


@kernel
def _of_data(column: _Column, counted: Ints) -> Cumulated:
    """Add up the weights of the data itself, times its counts if it has any."""
    rows, weights, total = column.order.rows, column.order.weights, 0.0
    totals = zeros(rows.size + 1, np.float64)
    for j in range(rows.size):
        row = column.low + get(rows, j)
        times = get(counted, row + 1) - get(counted, row) if counted.size else 1
        total = fma(get(weights, j), float(times), total)
        put(totals, j + 1, total)
    return cumulated(column.order.values, totals, 1, column.statistic.trims)


@inline
def _average(statistic: LStatistic, totals: Cumulated, removed: Removed) -> float:
    frequencies = statistic.weights < 0
    return weighted_l_statistic(totals, removed, statistic.fraction, statistic.trims, frequencies)


@kernel
def _evaluate(estimator: LStatistics, table: Floats2, samples: Ints, out: Floats2, to: int) -> None:
    columns = _sort(estimator, table, samples)
    nothing = Removed(empty(0, np.int64), empty(0, np.float64))
    for i in range(len(columns)):
        values, out[i, to] = columns[i].order.values, np.nan
        if values.size and not math.isnan(values[values.size - 1]):  # NaN sorts last
            totals = _of_data(columns[i], estimator.counted)
            out[i, to] = _average(columns[i].statistic, totals, nothing)


class _Scans(Reducer):
    estimator: LStatistics
    sampler: Sampler
    columns: list[_Column]

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        shape, end = self.sampler.shape, start + count
        step = rounded_to_tiles(max(shape.tile, 16), _AT_ONCE // shape.source)
        for first in range(start - start % shape.tile, end, step):
            low, high = max(start - first, 0), min(step, end - first)
            for group in range(self.estimator.groups):
                _scan(self, group, key, first, low, high, out, to + first - start)


@kernel
def _scan(
    scans: _Scans, group: int, key: Key, first: int, low: int, high: int, out: Floats2, to: int
) -> None:
    """Compute one group's L-statistics in replicates ``first + low`` to ``first + high``."""
    width = whole_tiles(scans.sampler.shape.tile, first, high)[1]
    counts = scans.sampler.counts(group, key, first, high, width)
    columns, values = scans.columns, empty(16, np.float64)
    for sheet in range(low // 16, (high + 15) // 16):
        for i in range(len(columns)):
            statistic, order = columns[i].statistic, columns[i].order
            if statistic.group != group:
                continue
            frequencies = scans.estimator.counted.size > 0 and statistic.weights < 0
            if statistic.trims:
                _trimmed_means(order, counts, sheet, statistic.fraction, frequencies, values)
            else:
                weighted_quantiles(order, counts, sheet, statistic.fraction, frequencies, values)
            for r in range(max(low, 16 * sheet), min(high, 16 * sheet + 16)):
                put(out, i * out.shape[1] + to + r, get(values, r & 15))


@kernel
def _trimmed_means(
    order: Order, counts: Bytes3, sheet: int, fraction: float, frequencies: bool, out: Floats
) -> None:
    totals = empty(16 * order.rows.size + 16, np.float64)
    accumulate(order, 0, order.rows.size, counts, sheet, totals)
    for r in range(16):
        out[r] = _in_lane(order.values, totals[r:], fraction, frequencies)


@kernel
def _in_lane(values: Floats, totals: Floats, fraction: float, frequencies: bool) -> float:
    own, nothing = cumulated(values, totals, 16, True), Removed(empty(0, np.int64), totals[:0])
    return weighted_l_statistic(own, nothing, fraction, True, frequencies)


class _LeavingOut(Reducer):
    estimator: LStatistics
    layout: Jackknife
    columns: list[_Column]
    totals: list[Cumulated]
    ranks: Indices2  # of each row, in each column

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        for i in range(len(self.columns)):
            for r in range(count):
                out[i, to + r] = _without(self, i, start + r)


@kernel
def _leaving_out(
    estimator: LStatistics, layout: Jackknife, table: Floats2, samples: Ints
) -> Reducer:
    columns = _sort(estimator, table, samples)
    totals, ranks = empty(len(columns), Cumulated), empty((len(columns), table.shape[1]), np.int32)
    for i in range(len(columns)):
        totals[i], rows = _of_data(columns[i], estimator.counted), columns[i].order.rows
        for rank in range(rows.size):
            ranks[i, columns[i].low + rows[rank]] = rank
    return _LeavingOut(estimator, layout, columns, totals, ranks)


@kernel
def _without(reducer: _LeavingOut, i: int, unit: int) -> float:
    column, layout = reducer.columns[i], reducer.layout
    at = unit * reducer.estimator.groups + column.statistic.group
    rows = layout.members[layout.edges[at] : layout.edges[at + 1]]
    ranks, weights = empty(rows.size, np.int64), empty(rows.size, np.float64)
    for j in range(rows.size):
        ranks[j] = reducer.ranks[i, rows[j]]
        weights[j] = column.order.weights[ranks[j]]
    return _average(column.statistic, reducer.totals[i], Removed(ranks, weights))
