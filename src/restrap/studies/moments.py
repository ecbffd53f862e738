"""Exact power sums, which no order of arrival can change and no truth can make cancel.

The Monte Carlo errors are the standard error of a mean, and for the RMSE the delta method applied
to the mean of the squared errors.
"""

import math
from decimal import Context
from fractions import Fraction

import numpy as np
import numpy.typing as npt

from restrap.compiler import Indices, Ints, Ints2, kernel

_LIMB = 18  # bits: 2**24 products of two limbs add up within a word


def _root(square: Fraction) -> float:
    """A square root, right even where the square itself is too large or small for a float."""
    context = Context(prec=40)
    return float(context.sqrt(context.divide(square.numerator, square.denominator)))


def _add_whole(mantissas: Ints, shifts: Indices, order: int) -> list[int]:
    """Sum the powers of ``mantissas << shifts``, from the first to at least `order`."""
    whole = mantissas.astype(object) << shifts.astype(object)
    totals = [whole.sum(), (squares := whole * whole).sum()]
    return totals + ([squares @ whole, squares @ squares] if order > 2 else [])


def _add_in_limbs(mantissas: Ints, shifts: Indices, order: int) -> list[int]:
    """Do the same for two powers, quickly enough that a study's threads do not wait for it."""
    _bin_limbs(mantissas, shifts, bins := np.zeros((shifts.max() + 1, 8), np.int64))
    first = second = 0
    for shift in np.flatnonzero(bins.any(axis=1)).tolist():
        row = bins[shift].tolist()
        first += sum(total << _LIMB * i + shift for i, total in enumerate(row[:3]))
        second += sum(total << _LIMB * i + 2 * shift for i, total in enumerate(row[3:]))
    return [first, second]


@kernel
def _bin_limbs(mantissas: Ints, shifts: Indices, bins: Ints2) -> None:
    """Cut each mantissa into three limbs, and sum those and the five terms of their square."""
    mask = (1 << _LIMB) - 1
    for i in range(mantissas.size):
        a, b, c = mantissas[i] & mask, mantissas[i] >> _LIMB & mask, mantissas[i] >> 2 * _LIMB
        terms = a, b, c, a * a, 2 * a * b, 2 * a * c + b * b, 2 * b * c, c * c
        for j in range(8):
            bins[shifts[i], j] += terms[j]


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
        mantissas, shifts = (fractions * 2.0**53).astype(np.int64), exponents - lowest
        add = _add_in_limbs if len(self.sums) <= 3 and 1000 < len(shifts) < 2**24 else _add_whole
        totals = add(mantissas, shifts, len(self.sums) - 1)
        for power, total in enumerate([len(shifts), *totals][: len(self.sums)]):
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
