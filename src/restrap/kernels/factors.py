"""The factors whose fixed effects a regression absorbs.

The one with the most levels is the *main* factor, whose effects go by subtracting means. The levels
of the other, *minor*, factors then solve a system of equations: directly if they are few, and by
iteration if not.
"""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Indices,
    Indices2,
    Ints,
    Record,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.kernels.labels import group_rows
from restrap.kernels.vector import get, load, put, width_of

MOST_FACTORISED = 2048  # minor levels, whose matrix then takes 64 MB


class Effects(Record):
    order: Indices  # the rows, sorted by the main factor
    starts: Ints  # where each of its levels starts
    minor: Indices2  # sorted rows x minor factors, whose levels are numbered end to end
    levels: int  # of the minor factors


@kernel
def number_levels(codes: Floats) -> tuple[Ints, int]:
    """Renumber the levels that occur from 0, and count them."""
    top, count, out = 0.0, 0, empty(codes.size, np.int64)
    for i in range(codes.size):
        top = max(top, get(codes, i))
    numbers = zeros(int(top) + 1, np.int64)
    for i in range(codes.size):
        code = int(get(codes, i))
        if not get(numbers, code):
            count += 1
            put(numbers, code, count)
        put(out, i, get(numbers, code) - 1)
    return out, count


@kernel
def count_levels(codes: Floats) -> int:
    return number_levels(codes)[1]


@kernel
def effects_of(codes: Floats2) -> Effects:
    """Read the level numbers of some factors (factors x rows)."""
    (factors, n), main, most, levels = codes.shape, 0, 0, 0
    for f in range(factors):
        count = count_levels(codes[f])
        if count > most:
            main, most = f, count
    order, starts = group_rows(number_levels(codes[main])[0], most)
    minor = empty((n, factors - 1), np.int32)
    for k in range(factors - 1):
        numbers, count = number_levels(codes[k + (k >= main)])
        for i in range(n):
            minor[i, k] = levels + get(numbers, get(order, i))
        levels += count
    return Effects(order, starts, minor, levels)


@kernel
def is_main_nested(effects: Effects, owners: Ints) -> bool:
    """Say whether each level of the main factor lies within one of the rows' `owners`."""
    order, starts = effects.order, effects.starts
    for g in range(starts.size - 1):
        for i in range(get(starts, g) + 1, get(starts, g + 1)):
            if get(owners, get(order, i)) != get(owners, get(order, i - 1)):
                return False
    return True


@inline
def is_direct(levels: int, rows: int) -> bool:
    """Say whether factorising the minor levels' system is quicker than iterating on it."""
    return levels <= 64 or (levels <= MOST_FACTORISED and levels**3 <= 200 * rows)


@inline
def fitted_effects(values: Array, minor: Array, row: int, zero: Any) -> Any:
    """Add up the values of a row's minor levels."""
    if minor.shape[1] == 1:
        return load(values, width_of(zero) * get(minor, row), zero)
    for k in range(row * minor.shape[1], (row + 1) * minor.shape[1]):
        zero = zero + load(values, width_of(zero) * get(minor, k), zero)
    return zero
