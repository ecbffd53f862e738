"""Exact power sums, which no order of arrival can change and no truth can make cancel.

The Monte Carlo errors are the standard error of a mean, and for the RMSE the delta method applied
to the mean of the squared errors.
"""

import math

import numpy as np

from restrap.compiler import Array, Ints, Ints2, kernel, zeros

# A double is a whole number of units of 2**-1075, which is written here in base 2**27. Its 53 bits
# then touch three digits, and a word can hold the sum of 2**36 digits.
_UNIT, _BITS = 1075, 27
_MASK = (1 << _BITS) - 1
_PLACES = 2046 // _BITS + 3  # digits of the largest double


def _in_units(value: float) -> int:
    numerator, denominator = float(value).as_integer_ratio()
    return (numerator << _UNIT) // denominator


def _ratio(units: int, count: int) -> float:
    """Divide so many units by a count, and round once."""
    try:
        return units / (count << _UNIT)
    except OverflowError:
        return math.inf if units > 0 else -math.inf


def _root(squared_units: int, count: int) -> float:
    """The root of such a ratio, right even where its square is too large or small for a float."""
    return _ratio(math.isqrt((squared_units << 128) // count), 1 << 64)


@kernel
def _add_powers(doubles: Ints, sums: Ints2) -> None:
    """Add the digits of each finite value's p-th power to row p, and count them in row 0."""
    digits = zeros(3 * sums.shape[0], np.int64)  # of the latest power, lowest first
    for bits in doubles:
        exponent = bits >> 52 & 2047
        if exponent < 2047:
            mantissa = (bits & (1 << 52) - 1) + (min(exponent, 1) << 52)
            place, shift = max(exponent, 1) // _BITS, max(exponent, 1) % _BITS
            low = (mantissa & _MASK) << shift & _MASK
            middle = mantissa >> _BITS - shift & _MASK
            high = mantissa >> 2 * _BITS - shift
            sums[0, 0] += 1
            digits[0], length, sign = 1, 1, 1
            for power in range(1, sums.shape[0]):  # long multiplication by the three digits
                sign = -sign if bits < 0 else sign
                carry, previous, earlier = 0, 0, 0
                for i in range(3 * power):
                    digit = digits[i] if i < length else 0
                    carry += digit * low + previous * middle + earlier * high
                    digits[i] = carry & _MASK
                    sums[power, power * place + i] += sign * (carry & _MASK)
                    carry, previous, earlier = carry >> _BITS, digit, previous
                length = 3 * power


class Moments:
    """The sums of powers 0 to `order` of one outcome in one condition. NaN is left out."""

    def __init__(self, order: int = 4) -> None:
        self.sums = [0] * (order + 1)  # in that power of the unit
        self.n = 0
        self.infinite = 0.0  # the sum of the infinite values: 0, an infinity or NaN

    def add(self, values: Array) -> "Moments":
        order = len(self.sums) - 1
        digits = np.zeros((order + 1, order * _PLACES), np.int64)
        _add_powers(np.array(values, np.float64).view(np.int64), digits)
        powers, places = digits.nonzero()
        each = zip(powers.tolist(), places.tolist(), digits[powers, places].tolist(), strict=True)
        for power, place, digit in each:
            self.sums[power] += digit << _BITS * place
        finite = int(digits[0, 0])
        infinite = values[np.isinf(values)].tolist() if finite < len(values) else []
        self.infinite += sum(infinite)
        self.n += finite + len(infinite)
        return self

    def _about(self, centre: float, power: int) -> int:
        """The sum of (x - centre) ** power."""
        shift = -_in_units(centre)
        return sum(
            math.comb(power, k) * self.sums[k] * shift ** (power - k) for k in range(power + 1)
        )

    def mean(self, minus: float = 0.0) -> tuple[float, float]:
        """The mean less a constant, and its Monte Carlo error."""
        if self.infinite or not self.n:
            return self.infinite or math.nan, math.nan
        n, error = self.n, math.nan
        if n > 1 and len(self.sums) > 2:
            error = _root(n * self.sums[2] - self.sums[1] ** 2, n * n * (n - 1))
        return _ratio(self._about(minus, 1), n), error

    def sd(self) -> tuple[float, float]:
        """The standard deviation, and its Monte Carlo error for normal values."""
        sd = self.mean()[1] * math.sqrt(self.n)
        return sd, sd / math.sqrt(2 * max(self.n - 1, 1))

    def rmse(self, truth: float) -> tuple[float, float]:
        """The root mean squared error, and its Monte Carlo error."""
        if self.infinite or not self.n:
            return math.inf if self.n else math.nan, math.nan
        n, second, fourth = self.n, self._about(truth, 2), self._about(truth, 4)
        if n == 1:
            return _root(second, n), math.nan
        error = _root(n * fourth - second**2, 4 * second * n * (n - 1)) if second else 0.0
        return _root(second, n), error
