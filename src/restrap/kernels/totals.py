"""Accurate sums over a stretch of an array, added in the same order on every CPU."""

from typing import Any

import numpy as np

from restrap.kernels.compiler import Array, bare_kernel, inline
from restrap.kernels.vector import exchange, fma, get, lane, load, load_some, splat, view


@inline
def _two_sum(total: Any, error: Any, value: Any) -> Any:
    after = total + value
    taken = after - total
    return after, error + ((total - (after - taken)) + (value - taken))


@inline
def add_lanes(vector: Any) -> float:
    """Sum up to 32 lanes."""
    vector = vector + exchange(vector, 16)
    vector = vector + exchange(vector, 8)
    vector = vector + exchange(vector, 4)
    vector = vector + exchange(vector, 2)
    return lane(vector + exchange(vector, 1), 0)


@inline
def compensated_sum(values: Array, low: int, high: int) -> tuple[float, float]:
    """Sum to twice double precision, as a value and its rounding error."""
    total = error = zero = splat(0.0, 8)
    tail = high - (high - low) % 8
    for i in range(low, tail, 8):
        total, error = _two_sum(total, error, load(values, i, 8))
    total, error = _two_sum(total, error, load_some(values, tail, high - tail, zero))
    total, error = _two_sum(total, error + exchange(error, 4), exchange(total, 4))
    total, error = _two_sum(total, error + exchange(error, 2), exchange(total, 2))
    total, error = _two_sum(total, error + exchange(error, 1), exchange(total, 1))
    return lane(total, 0), lane(error, 0)


@inline
def average(values: Array, low: int, high: int) -> tuple[float, float]:
    """Compute a mean to twice double precision, as a value and a remainder."""
    (total, error), n = compensated_sum(values, low, high), float(high - low)
    value = (total + error) / n
    return value, (fma(-value, n, total) + error) / n


@inline
def products(values: Array, count: int, first: Any, second: Any) -> float:
    """Sum the products of two columns' deviations from their means.

    A column is (offset, a value near its mean, the factor to scale its deviations by).
    """
    (here, x, x_scale), (there, y, y_scale) = first, second
    total = error = x_sum = y_sum = zero = splat(0.0, 8)
    for low in range(0, count, 256):
        part = zero
        for i in range(low, min(low + 256, count), 8):
            dx = (load_some(values, here + i, count - i, splat(x, 8)) - x) * x_scale
            dy = (load_some(values, there + i, count - i, splat(y, 8)) - y) * y_scale
            part, x_sum, y_sum = fma(dx, dy, part), x_sum + dx, y_sum + dy
        total, error = _two_sum(total, error, part)
    return add_lanes(total + error) - add_lanes(x_sum) * add_lanes(y_sum) / np.float64(count)


@inline
def squares(values: Array, low: int, high: int, centre: float) -> tuple[float, float]:
    """Sum squared deviations in a unit, also returned, that keeps them within range."""
    unit = 1.0
    while True:
        column = (low, centre, 1 / unit)
        total = products(values, high - low, column, column)
        if unit != 1 or 1e-140 < total < 1e140:
            return max(total, 0.0) if total == total else total, unit
        unit = _unit(values, low, high, centre)
        if unit == 1:
            return total, unit


@inline
def _unit(values: Array, low: int, high: int, centre: float) -> float:
    reach = 0.0
    for i in range(low, high):
        reach = max(reach, abs(get(values, i) - centre))
    return power_of_two(reach)


@bare_kernel
def power_of_two(size: float) -> float:
    """Round a magnitude down to a power of two that has a reciprocal; 1 for zero."""
    if size == 0:
        return 1.0
    exponent = view(splat(size, 1), np.uint64) & (0x7FF << 52)
    return min(max(lane(view(exponent, np.float64), 0), 2.0**-1022), 2.0**1022)


@bare_kernel
def is_within(values: Array, limit: float) -> bool:
    """Say whether every value is a number no larger in size than the limit."""
    within = True
    for i in range(values.size):
        within &= abs(get(values, i)) <= limit
    return within
