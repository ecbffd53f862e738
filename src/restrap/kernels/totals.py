"""Accurate sums over a stretch of an array, in the same order on every CPU, and its bounds."""

from typing import Any

import numpy as np

from restrap.compiler import Array, Floats, Floats2, inline, kernel, reshaped
from restrap.kernels.vector import (
    exchange,
    fma,
    get,
    lane,
    load,
    load_some,
    magnitude,
    splat,
    store,
    view,
    where,
)


@inline
def two_sum(total: Any, error: Any, value: Any) -> Any:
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
def add_compensated_lanes(total: Any, error: Any) -> tuple[float, float]:
    total, error = two_sum(total, error + exchange(error, 4), exchange(total, 4))
    total, error = two_sum(total, error + exchange(error, 2), exchange(total, 2))
    total, error = two_sum(total, error + exchange(error, 1), exchange(total, 1))
    return lane(total, 0), lane(error, 0)


@kernel
def compensated_sum(values: Floats, low: int, high: int) -> tuple[float, float]:
    """Sum to twice double precision, as a value and its rounding error."""
    total = error = zero = splat(0.0, 8)
    for i in range(low, high, 8):
        total, error = two_sum(total, error, load_some(values, i, high - i, zero))
    return add_compensated_lanes(total, error)


@inline
def _merged(first: Any, second: Any) -> Any:
    return two_sum(first[0], first[1] + second[1], second[0])


@inline
def _every_eighth(rows: Array, first: int) -> Any:
    total = error = splat(0.0, 8)
    for i in range(first, rows.size, 8 * 16):
        total, error = two_sum(total, error, load(rows, i, 8))
    return total, error


@inline
def _every_fourth(rows: Array, first: int) -> Any:
    return _merged(_every_eighth(rows, first), _every_eighth(rows, first + 4 * 16))


@kernel
def compensated_sums(rows: Floats, totals: Floats, errors: Floats) -> None:
    """Sum sixteen samples that lie side by side, each in the order of `compensated_sum`."""
    for k in range(0, 16, 8):
        even = _merged(_every_fourth(rows, k), _every_fourth(rows, k + 32))
        odd = _merged(_every_fourth(rows, k + 16), _every_fourth(rows, k + 48))
        total, error = _merged(even, odd)
        store(totals, k, total)
        store(errors, k, where(magnitude(total) < np.inf, error, 0.0))


@inline
def quotient(total: Any, error: Any, n: float) -> Any:
    """Divide to twice double precision, and give a value and a remainder."""
    value = (total + error) / n
    return value, (fma(value, -n, total) + error) / n


@inline
def average(values: Array, low: int, high: int) -> tuple[float, float]:
    """Compute a mean to twice double precision, as a value and a remainder."""
    total, error = compensated_sum(reshaped(values, values.size), low, high)
    return quotient(total, error, float(high - low))


@inline
def greatest_lane(lanes: Any) -> float:
    """Of sixteen."""
    lanes = where(exchange(lanes, 8) > lanes, exchange(lanes, 8), lanes)
    lanes = where(exchange(lanes, 4) > lanes, exchange(lanes, 4), lanes)
    lanes = where(exchange(lanes, 2) > lanes, exchange(lanes, 2), lanes)
    return max(lane(lanes, 0), lane(lanes, 1))


@kernel
def largest(values: Floats) -> float:
    """Give the greatest magnitude that is not NaN, or 0."""
    top = zero = splat(0.0, 16)
    for i in range(0, values.size, 16):
        sizes = magnitude(load_some(values, i, values.size - i, zero))
        top = where(sizes > top, sizes, top)
    return greatest_lane(top)


@inline
def power_of_two(size: float) -> float:
    """Round a magnitude down to a power of two that has a reciprocal; 1 for zero."""
    if size == 0:
        return 1.0
    exponent = view(splat(size, 1), np.uint64) & (0x7FF << 52)
    return min(max(lane(view(exponent, np.float64), 0), 2.0**-1022), 2.0**1022)


@kernel
def is_within(values: Floats2, limit: float) -> bool:
    """Say whether every value is a number no larger in size than the limit."""
    within = True
    for i in range(values.size):
        within &= abs(get(values, i)) <= limit
    return within
