"""Statistics of two columns of the same rows."""

import dataclasses
import math
from typing import Any, NamedTuple

from restrap.inputs.data import entries_of
from restrap.reducers import moments
from restrap.reducers.contrast import Differenced
from restrap.reducers.linear import Reshuffled
from restrap.reducers.moments import ROUNDING, Moments, location, size, total, variance
from restrap.statistics.base import EPS, Statistic


class Correlation(NamedTuple):
    def formula(self, data: Any, g: int) -> float:
        r = moments.correlation(data, g)
        return math.copysign(1.0, r) if abs(r) > 1 else r


class Ratio(NamedTuple):
    def formula(self, data: Any, g: int) -> float:
        return total(data, g, 0) / total(data, g, 1)


class RatioError(NamedTuple):
    """The delta method: the root of sum((x - ratio * u) ** 2), over the sum of u."""

    def formula(self, data: Any, g: int) -> float:
        (xx, x_unit), (uu, u_unit) = variance(data, g, 0, 0), variance(data, g, 1, 0)
        slope = total(data, g, 0) / total(data, g, 1) * (u_unit / x_unit)
        cross = moments.correlation(data, g) * math.sqrt(xx * uu) if xx * uu != 0 else 0.0
        squares = (xx - 2 * slope * cross + slope * slope * uu) * size(data, g)
        return math.sqrt(0.0 if squares < 0 else squares) * x_unit / abs(total(data, g, 1))


class OneSampleT(NamedTuple):
    def formula(self, data: Any, g: int) -> float:
        (centre, offset), (spread, unit) = location(data, g, 0), variance(data, g, 0, 1)
        return (centre + offset) / (math.sqrt(spread / size(data, g)) * unit)


class _PairedT(Statistic):
    def adapt(self, data: Any) -> tuple[Statistic, Any]:
        return _of_pairs if len(entries_of(data)) > 1 else self, data


correlation = Statistic(
    "correlation",
    Moments(Correlation(), 2, 2),
    columns=2,
    reshuffled=Reshuffled(Moments(Correlation(), 2, 2), True, True),
    least=2,
    rounding=ROUNDING,
    permutation_type="pairings",
)
ratio = Statistic(
    "ratio", Moments(Ratio(), 1, 2), columns=2, errors=Moments(RatioError(), 2, 2), rounding=8 * EPS
)
paired_t = _PairedT(
    "paired_t", Moments(OneSampleT(), 2), least=2, rounding=ROUNDING, permutation_type="samples"
)
_of_pairs = dataclasses.replace(paired_t, core=Differenced(paired_t.core), columns=2)
