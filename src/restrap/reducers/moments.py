"""The core of statistics that are formulas in means, variances and covariances.

A formula reads its moments through the functions below, and so serves twice: on sums of centred
features, across many replicates at once, and on rows, in two accurate passes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from restrap.designs.features import Features, Identity
from restrap.kernels.compiler import Array, bare_kernel, inline, inline_generic, kernel
from restrap.kernels.selection import middle
from restrap.kernels.totals import average, compensated_sum, power_of_two, products, squares
from restrap.kernels.vector import get, put
from restrap.reducers.summed import Summed, summed

CANCELLED = 2.0**-10  # a sum of squares is redone if centring leaves less than this share of it
ROUNDING = 2.0**-50 / CANCELLED  # the relative error that this leaves


@inline_generic
def formula(statistic: Any, data: Any, g: int) -> float:
    """Compute the statistic of group g, or of all the groups if it compares them."""
    raise NotImplementedError


@inline_generic
def size(data: Any, g: int) -> float:
    """Count the rows."""
    raise NotImplementedError


@inline_generic
def total(data: Any, g: int, column: int) -> float:
    """Give the sum."""
    raise NotImplementedError


@inline_generic
def location(data: Any, g: int, column: int) -> tuple[float, float]:
    """Give the mean as a centre and an offset, so that differences of means keep their digits."""
    raise NotImplementedError


@inline_generic
def variance(data: Any, g: int, column: int, ddof: int) -> tuple[float, float]:
    """Give the variance in a unit that keeps it within range, and that unit of the data."""
    raise NotImplementedError


@inline_generic
def lone_variance(data: Any, g: int, ddof: int) -> tuple[float, float]:
    """Like `variance`, for a formula that needs no mean, whose digits may have cancelled too."""
    return variance(data, g, 0, ddof)


@inline_generic
def correlation(data: Any, g: int) -> float:
    """Give Pearson's r for two columns."""
    raise NotImplementedError


class _Rows(NamedTuple):
    table: Array
    edges: Array
    first: int  # the replicate's first list
    origin: int  # the offset of the variable's first column
    groups: int

    def size(self, g: int) -> float:
        return float(get(self.edges, self.first + g + 1) - get(self.edges, self.first + g))

    def total(self, g: int, column: int) -> float:
        low, high = _extent(self, g, column)
        value, error = compensated_sum(self.table, low, high)
        return value + error

    def location(self, g: int, column: int) -> tuple[float, float]:
        low, high = _extent(self, g, column)
        return average(self.table, low, high)

    def variance(self, g: int, column: int, ddof: int) -> tuple[float, float]:
        (low, high), (centre, offset) = _extent(self, g, column), location(self, g, column)
        summed_squares, unit = squares(self.table, low, high, centre + offset)
        return summed_squares / (high - low - ddof), unit

    def correlation(self, g: int) -> float:
        (here, end), (there, _) = _extent(self, g, 0), _extent(self, g, 1)
        (xx, x_unit), (yy, y_unit) = variance(self, g, 0, 0), variance(self, g, 1, 0)
        x, y = (
            (here, location(self, g, 0)[0], 1 / x_unit),
            (there, location(self, g, 1)[0], 1 / y_unit),
        )
        return products(self.table, end - here, x, y) / (end - here) / math.sqrt(xx * yy)


@inline
def _extent(data: _Rows, g: int, column: int) -> tuple[int, int]:
    origin = data.origin + column * data.table.shape[1]
    return origin + get(data.edges, data.first + g), origin + get(data.edges, data.first + g + 1)


class _Sums(NamedTuple):
    """A variable's features are its columns, then their squares, then their product."""

    totals: Array
    frame: Array  # (centre, unit, least sum of squares of unequal rows) by group and column
    floor: float
    columns: int
    feature: int  # the variable's first
    column: int
    replicate: int
    groups: int

    def size(self, g: int) -> float:
        return _sum(self, g, self.totals.shape[1] - 1 - self.feature)

    def total(self, g: int, column: int) -> float:
        centre, unit, _ = _frame(self, g, column)
        return centre * size(self, g) + _sum(self, g, column) * unit

    def location(self, g: int, column: int) -> tuple[float, float]:
        centre, unit, _ = _frame(self, g, column)
        return centre, _sum(self, g, column) / size(self, g) * unit

    def variance(self, g: int, column: int, ddof: int) -> tuple[float, float]:
        n, linear = size(self, g), _sum(self, g, column)
        raw = n * _sum(self, g, self.columns + column)
        centred = raw - linear * linear
        sound = centred >= self.floor * (raw + 1e-130)
        return (centred if sound else np.nan) / (n * (n - ddof)), _frame(self, g, column)[1]

    def lone_variance(self, g: int, ddof: int) -> tuple[float, float]:
        (spread, unit), raw = variance(self, g, 0, ddof), size(self, g) * _sum(self, g, 1)
        constant = (
            abs(raw - _sum(self, g, 0) * _sum(self, g, 0)) + 2.0**-40 * raw < _frame(self, g, 0)[2]
        )
        return 0.0 / (size(self, g) - ddof) if constant else spread, unit

    def correlation(self, g: int) -> float:
        n = size(self, g)
        centred = n * _sum(self, g, 4) - _sum(self, g, 0) * _sum(self, g, 1)
        both = variance(self, g, 0, 0)[0] * variance(self, g, 1, 0)[0]
        return centred / (n * n) / math.sqrt(both) if both > 0 else np.nan


@inline
def _sum(data: _Sums, g: int, feature: int) -> float:
    _, height, width = data.totals.shape
    return get(data.totals, (g * height + data.feature + feature) * width + data.replicate)


@inline
def _frame(data: _Sums, g: int, column: int) -> tuple[float, float, float]:
    at = 3 * (min(g, data.frame.shape[0] - 1) * data.frame.shape[1] + data.column + column)
    return get(data.frame, at), get(data.frame, at + 1), get(data.frame, at + 2)


class Moments(NamedTuple):
    statistic: Any  # a NamedTuple with a `formula`
    order: int  # 1 if the formula needs only means
    columns: int = 1
    compares: bool = False  # whether it gives one value for all the groups

    def outputs(self, columns: int, groups: int) -> int:
        return columns // self.columns * (1 if self.compares else groups)

    @bare_kernel
    def evaluate(self, table: Array, edges: Array, redo: bool, out: Array, span: Any) -> None:
        to, count = span
        groups = (edges.size - 1) // count
        each = 1 if self.compares else groups
        for row in range(out.shape[0]):
            origin, g = row // each * self.columns * table.shape[1], row % each
            for r in range(count):
                at = row * out.shape[1] + to + r
                if not redo or math.isnan(get(out, at)):
                    data = _Rows(table, edges, r * groups, origin, groups)
                    put(out, at, formula(self.statistic, data, g))

    def reducer(self, design: Any, table: Array, samples: Array) -> Summed:
        shape = design.shape
        stored, frame, exact = _features(
            table, samples, shape.apart, self.order, self.columns, max(shape.length, shape.source)
        )
        # A difference of means has the rounding of its larger group anyway.
        subtracts = exact or (self.compares and self.order == 1 and not shape.apart)
        features = Features(stored, subtracts, Identity(), stored)
        finisher = _Finisher(self, frame, 0.0 if exact else CANCELLED)
        return summed(self, design, table, features, finisher)


class _Finisher(NamedTuple):
    core: Moments
    frame: Array
    floor: float

    @bare_kernel
    def finish(self, totals: Array, first: int, count: int, out: Array, to: int) -> int:
        (core, frame, floor), (groups, height, _) = self, totals.shape
        each, missing = 1 if core.compares else groups, 0
        width = (height - 1) * each // out.shape[0]
        for row in range(out.shape[0]):
            v, g, at = row // each, row % each, row * out.shape[1] + to - first
            feature, column = v * width, v * core.columns
            for r in range(first, first + count):
                data = _Sums(totals, frame, floor, core.columns, feature, column, r, groups)
                value = formula(core.statistic, data, g)
                put(out, at + r, value)
                missing += value != value
        return missing


@inline
def _least_spread(values: Array, low: int, high: int) -> float:
    """Bound from below the spread of unequal values of a tiny sample; 0 for no bound.

    Its resamples are often one row repeated, and this spares redoing them.
    """
    gap = 1.0 if high - low <= 8 else 0.0
    for i in range(low, high if gap else low):
        for j in range(low, i):
            gap = min(gap, abs(get(values, i) - get(values, j)))
    return gap * gap / 4 if gap > 2.0**-12 else 0.0


@kernel
def _features(
    table: Array, samples: Array, apart: bool, order: int, columns: int, most: int
) -> tuple[Array, Array, bool]:
    """Centre and scale the columns, and say whether sums of `most` rows are free of rounding."""
    (height, n), groups = table.shape, samples.size - 1 if apart else 1
    width = columns if order == 1 else 3 * columns - 1
    out, frame = np.empty((height // columns * width, n)), np.empty((groups, height, 3))
    scratch, exact = np.empty(31), True
    for c in range(height):
        row = (c // columns * width + c % columns) * n
        for g in range(groups):
            low, high = (samples[g], samples[g + 1]) if apart else (0, n)
            centre, reach, helps = middle(table[c][low:high], scratch), 0.0, True
            for i in range(c * n + low, c * n + high):
                value = get(table, i)
                exact &= value == np.floor(value)
                helps &= abs(value - centre) <= abs(value)
            if order == 1 and not helps:  # then a mean of the small values would lose digits
                centre = 0.0
            for i in range(c * n + low, c * n + high):
                reach = max(reach, abs(get(table, i) - centre))
            exact &= reach * most < (2.0**50 if order == 1 else 2.0**25)
            unit = 1.0 if order == 1 else power_of_two(reach)
            frame[g, c, 0], frame[g, c, 1], scale = centre, unit, 1 / unit
            for i in range(low, high):
                put(out, row + i, (get(table, c * n + i) - centre) * scale)
            frame[g, c, 2] = _least_spread(out, row + low, row + high) if order == 2 else 0.0
        for i in range(row, row + n if order == 2 else row):
            put(out, i + columns * n, get(out, i) * get(out, i))
            if c % columns:
                put(out, i + 3 * n, get(out, i - n) * get(out, i))
    return out, frame, exact
