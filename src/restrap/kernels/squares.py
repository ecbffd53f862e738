"""A sample's sum of squared deviations from its mean, which is accurate at any scale and offset.

It comes with the unit of the deviations. That is 1 for ordinary data, which so needs no pass to
find its range; a power of two near the range for other data; and 0 if the values are all equal.
"""

import numpy as np

from restrap.compiler import Floats, empty, kernel
from restrap.kernels.totals import (
    add_compensated_lanes,
    average,
    compensated_sums,
    power_of_two,
    quotient,
    two_sum,
)
from restrap.kernels.vector import bits, get, load, load_some, put, splat, store, where

_ORDINARY = 2.0**100  # between this and its inverse, a formula can multiply several such sums


@kernel
def _unscaled(values: Floats) -> float:
    mean, remainder = average(values, 0, values.size)
    total = error = splat(0.0, 8)
    whole = values.size & -8
    for i in range(0, whole, 8):
        deviations = load(values, i, 8) - mean - remainder
        total, error = two_sum(total, error, deviations * deviations)
    last = load_some(values, whole, values.size - whole, splat(np.nan, 8)) - mean - remainder
    # A value that is itself NaN has spoilt the mean, and so is not taken for padding.
    total, error = two_sum(total, error, where(last == last, last * last, mean * 0))
    squares, rest = add_compensated_lanes(total, error)
    return squares + rest


@kernel
def sum_of_squares(values: Floats) -> tuple[float, float]:
    """Give the sum, and its unit. That passes over NaN."""
    squares = _unscaled(values)
    if 1 / _ORDINARY < squares < _ORDINARY:
        return squares, 1.0
    low, high = np.inf, -np.inf
    for value in values:
        low, high = value if value < low else low, value if value > high else high
    if not low < high:
        return squares * 0, 0.0
    unit, scaled = power_of_two(high - low), empty(values.size, np.float64)
    for i in range(values.size):
        put(scaled, i, get(values, i) * (1 / unit))
    return _unscaled(scaled), unit


@kernel
def sums_of_squares(rows: Floats, sums: Floats, units: Floats) -> None:
    """Give every bit of `sum_of_squares` for sixteen samples that lie side by side."""
    n, squares = rows.size // 16, empty(rows.size, np.float64)
    compensated_sums(rows, sums, units)
    mean, remainder = quotient(load(sums, 0, 16), load(units, 0, 16), float(n))
    for i in range(0, rows.size, 16):
        deviations = load(rows, i, 16) - mean - remainder
        store(squares, i, deviations * deviations)
    compensated_sums(squares, sums, units)
    found = load(sums, 0, 16) + load(units, 0, 16)
    ordinary = (found > 1 / _ORDINARY) & (found < _ORDINARY)
    store(sums, 0, found)
    store(units, 0, where(ordinary, 1.0, 0.0))
    if bits(ordinary) == 0xFFFF:
        return
    constant = bits(found == 0)  # which is common among counts, and needs nothing more
    for i in range(16, rows.size, 16):
        constant &= bits(load(rows, i, 16) == load(rows, 0, 16))
    for k in range(16):
        if not (bits(ordinary) | constant) >> k & 1:
            for i in range(n):
                put(squares, i, get(rows, 16 * i + k))
            sums[k], units[k] = sum_of_squares(squares[:n])
