"""Statistics that compare independent samples."""

import math
from typing import Any, NamedTuple

from restrap.kernels.compiler import inline
from restrap.reducers.moments import ROUNDING, Moments, location, size, variance
from restrap.statistics.base import Statistic


@inline
def _gap(data: Any, first: int, second: int) -> float:
    (centre, offset), (other, other_offset) = location(data, first, 0), location(data, second, 0)
    return (centre - other) + (offset - other_offset)


@inline
def _gap_error(data: Any) -> float:
    (first, first_unit), (second, second_unit) = variance(data, 0, 0, 1), variance(data, 1, 0, 1)
    unit = max(first_unit if first else 0.0, second_unit if second else 0.0, 2.0**-1022)
    first, second = first * min(first_unit / unit, 1) ** 2, second * min(second_unit / unit, 1) ** 2
    return math.sqrt(first / size(data, 0) + second / size(data, 1)) * unit


class MeanDifference(NamedTuple):
    def formula(self, data: Any, g: int) -> float:
        return _gap(data, 0, 1)


class MeanDifferenceError(NamedTuple):
    def formula(self, data: Any, g: int) -> float:
        return _gap_error(data)


class WelchT(NamedTuple):
    def formula(self, data: Any, g: int) -> float:
        return _gap(data, 0, 1) / _gap_error(data)


class AnovaF(NamedTuple):
    def formula(self, data: Any, g: int) -> float:
        rows = shift = unit = 0.0
        for j in range(data.groups):
            (spread, own), gap = variance(data, j, 0, 0), _gap(data, j, 0)
            rows, shift = rows + size(data, j), shift + size(data, j) * gap
            unit = max(unit, abs(gap), own if spread else 0.0)
        between = within = 0.0
        for j in range(data.groups):
            spread, own = variance(data, j, 0, 0)
            between += size(data, j) * ((_gap(data, j, 0) - shift / rows) / unit) ** 2
            within += size(data, j) * spread * min(own / unit, 1) ** 2
        return between / (data.groups - 1) / (within / (rows - data.groups))


mean_difference = Statistic(
    "mean_difference",
    Moments(MeanDifference(), 1, compares=True),
    samples=2,
    errors=Moments(MeanDifferenceError(), 2, compares=True),
    comparison="{} - {}",
)
welch_t = Statistic(
    "welch_t",
    Moments(WelchT(), 2, compares=True),
    samples=2,
    least=2,
    rounding=ROUNDING,
    comparison="{} - {}",
)
anova_f = Statistic(
    "anova_f",
    Moments(AnovaF(), 2, compares=True),
    samples=None,
    rounding=ROUNDING,
    alternative="greater",
)
