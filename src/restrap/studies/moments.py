"""Exact power sums, which no order of arrival can change and no truth can make cancel.

The Monte Carlo errors are the standard error of a mean, and for the RMSE the delta method applied
to the mean of the squared errors.
"""

import math
from decimal import Context
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt

from restrap.compiler import Array, Ints, Ints2, kernel, zeros

_LIMB = 18  # bits: 2**24 products of two limbs add up within a word


def _root(square: Fraction) -> float:
    """A square root, right even where the square itself is too large or small for a float."""
    context = Context(prec=40)
    return float(context.sqrt(context.divide(square.numerator, square.denominator)))


def _add_whole(values: Array, order: int) -> tuple[list[Any], int]:
    """Sum the powers of finite values exactly, in units of 2 to the power that it also gives."""
    fractions, exponents = np.frexp(values[np.isfinite(values)])
    lowest = int(exponents.min(initial=0))
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    whole = mantissas.astype(object) << (exponents - lowest).astype(object)
    totals = [len(whole), whole.sum(), (squares := whole * whole).sum()]
    return totals + ([squares @ whole, squares @ squares] if order > 2 else []), lowest - 53


def _add_in_limbs(values: Array, order: int) -> tuple[list[Any], int]:
    """Do the same up to squares, quickly enough that a study's threads do not wait for it."""
    totals = [0, 0, 0]
    for shift, count, *row in _bin_limbs(np.ascontiguousarray(values).view(np.int64)).tolist():
        totals[0] += count
        totals[1] += sum(total << _LIMB * i + shift for i, total in enumerate(row[:3]))
        totals[2] += sum(total << _LIMB * i + 2 * shift for i, total in enumerate(row[3:]))
    return totals, -1075


@kernel
def _bin_limbs(doubles: Ints) -> Ints2:
    """For each exponent, sum the mantissas' three limbs and the five terms of their squares."""
    bins, mask, used = zeros((2048, 10), np.int64), (1 << _LIMB) - 1, 0
    for bits in doubles:
        exponent = bits >> 52 & 2047
        mantissa = (bits & (1 << 52) - 1) + (min(exponent, 1) << 52)
        mantissa = -mantissa if bits < 0 else mantissa
        a, b, c = mantissa & mask, mantissa >> _LIMB & mask, mantissa >> 2 * _LIMB
        terms = np.int64(1), a, b, c, a * a, 2 * a * b, 2 * a * c + b * b, 2 * b * c, c * c
        for j in range(9):
            bins[max(exponent, 1), j + 1] += terms[j]
    for exponent in range(2047):  # the last holds infinities and NaN
        if bins[exponent, 1]:
            for j in range(10):
                bins[used, j] = bins[exponent, j] if j else exponent
            used += 1
    return bins[:used]


class Moments:
    """The sums of powers 0 to `order` of one outcome in one condition. NaN is left out."""

    def __init__(self, order: int = 4) -> None:
        self.sums = [Fraction(0)] * (order + 1)
        self.n = 0
        self.infinite = 0.0  # the sum of the infinite values: 0, an infinity or NaN

    def add(self, values: npt.NDArray[np.float64]) -> None:
        add = _add_in_limbs if len(self.sums) <= 3 and 1000 < len(values) < 2**24 else _add_whole
        totals, unit = add(values, len(self.sums) - 1)
        infinite = values[np.isinf(values)].tolist() if totals[0] < len(values) else []
        self.infinite += sum(infinite)
        self.n += len(infinite) + totals[0]
        for power, total in enumerate(totals[: len(self.sums)]):
            self.sums[power] += Fraction(total or 0, 1 << power * -unit)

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
