"""Exact power sums, which no order of arrival can change and no truth can make cancel.

The Monte Carlo errors are the standard error of a mean, and for the RMSE the delta method applied
to the mean of the squared errors.
"""

import math
from decimal import Context
from fractions import Fraction

import numpy as np
import numpy.typing as npt


def _root(square: Fraction) -> float:
    """A square root, right even where the square itself is too large or small for a float."""
    context = Context(prec=40)
    return float(context.sqrt(context.divide(square.numerator, square.denominator)))


class Moments:
    """The sums of powers 0 to `order` of one outcome in one condition. NaN is left out."""

    def __init__(self, order: int = 4) -> None:
        self.sums = [Fraction(0)] * (order + 1)
        self.n = 0
        self.infinite = 0.0  # the sum of the infinite values: 0, an infinity or NaN

    def add(self, values: npt.NDArray[np.float64]) -> None:
        infinite = values[np.isinf(values)].tolist()
        self.infinite += sum(infinite)
        fractions, exponents = np.frexp(values[np.isfinite(values)])
        self.n += len(infinite) + len(fractions)
        lowest = int(exponents.min(initial=0))
        mantissas = np.ldexp(fractions, 53).astype(np.int64)
        whole = mantissas.astype(object) << (exponents - lowest).astype(object)
        totals = [len(whole), whole.sum()]
        if len(self.sums) > 2:
            totals.append((squares := whole * whole).sum())
        if len(self.sums) > 3:
            totals += [squares @ whole, squares @ squares]
        for power, total in enumerate(totals):
            self.sums[power] += Fraction(total or 0, 1 << power * (53 - lowest))

    def _about(self, centre: Fraction, power: int) -> Fraction:
        """The mean of (x - centre) ** power."""
        terms = (
            math.comb(power, k) * self.sums[k] * (-centre) ** (power - k) for k in range(power + 1)
        )
        return sum(terms, Fraction(0)) / self.n

    def mean(self, minus: float = 0.0) -> tuple[float, float]:
        """The mean less a constant, and its Monte Carlo error."""
        if self.infinite or not self.n:
            return self.infinite or math.nan, math.nan
        mean = self.sums[1] / self.n
        known = self.n > 1 and len(self.sums) > 2
        error = _root(self._about(mean, 2) / (self.n - 1)) if known else math.nan
        return float(mean - Fraction(minus)), error

    def sd(self) -> tuple[float, float]:
        """The standard deviation, and its Monte Carlo error for normal values."""
        sd = self.mean()[1] * math.sqrt(self.n)
        return sd, sd / math.sqrt(2 * max(self.n - 1, 1))

    def rmse(self, truth: float) -> tuple[float, float]:
        """The root mean squared error, and its Monte Carlo error."""
        if self.infinite or not self.n:
            return math.inf if self.n else math.nan, math.nan
        second, fourth = (self._about(Fraction(truth), power) for power in (2, 4))
        if self.n == 1:
            return _root(second), math.nan
        error = _root((fourth - second**2) / (self.n - 1) / (4 * second)) if second else 0.0
        return _root(second), error
