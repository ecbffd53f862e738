"""Location and spread of one sample."""

import math
from typing import Any, NamedTuple

from restrap.inputs.arguments import real
from restrap.reducers.moments import ROUNDING, Moments, location, lone_variance, size, total
from restrap.reducers.ranked import Window
from restrap.statistics.base import Statistic


class Mean(NamedTuple):
    def formula(self, data: Any, g: int) -> float:
        centre, offset = location(data, g, 0)
        return centre + offset


class Sum(NamedTuple):
    def formula(self, data: Any, g: int) -> float:
        return total(data, g, 0)


class MeanError(NamedTuple):
    of_sum: bool

    def formula(self, data: Any, g: int) -> float:
        (spread, unit), n = lone_variance(data, g, 1), size(data, g)
        return math.sqrt(spread * n if self.of_sum else spread / n) * unit


class Variance(NamedTuple):
    ddof: int

    def formula(self, data: Any, g: int) -> float:
        spread, unit = lone_variance(data, g, self.ddof)
        return spread * unit * unit


class Deviation(NamedTuple):
    ddof: int

    def formula(self, data: Any, g: int) -> float:
        spread, unit = lone_variance(data, g, self.ddof)
        return math.sqrt(spread) * unit


def _spread(name: str, formula: Variance | Deviation) -> Statistic:
    return Statistic(name, Moments(formula, 2), least=1 + formula.ddof, rounding=ROUNDING)


mean = Statistic("mean", Moments(Mean(), 1), errors=Moments(MeanError(False), 2))
summation = Statistic("sum", Moments(Sum(), 1), errors=Moments(MeanError(True), 2))
var, sd = _spread("var", Variance(1)), _spread("sd", Deviation(1))
numpy_var, numpy_std = _spread("np.var", Variance(0)), _spread("np.std", Deviation(0))
median = Statistic("median", Window(0.5, False), sums=False)


class Quantile(Statistic):
    """The quantile `q`, interpolated linearly as in `numpy.quantile`.

    Parameters
    ----------
    q : float
        From 0 to 1.

    Examples
    --------
    >>> float(rs.Quantile(0.25)([1, 2, 3, 4, 5]))
    2.0
    """

    def __init__(self, q: float) -> None:
        if not 0 <= real(q, "q") <= 1:
            raise ValueError(f"q must be from 0 to 1, not {q}.")
        super().__init__(f"Quantile({q})", Window(float(q), False), sums=False)


class TrimmedMean(Statistic):
    """The mean without each tail's `proportion`, rounded down as in `scipy.stats.trim_mean`.

    Parameters
    ----------
    proportion : float
        At least 0, and below 0.5.

    Examples
    --------
    >>> float(rs.TrimmedMean(0.2)([1, 2, 3, 4, 50]))
    3.0
    """

    def __init__(self, proportion: float) -> None:
        if not 0 <= real(proportion, "proportion") < 0.5:
            raise ValueError(f"proportion must be at least 0 and below 0.5, not {proportion}.")
        super().__init__(f"TrimmedMean({proportion})", Window(float(proportion), True))
