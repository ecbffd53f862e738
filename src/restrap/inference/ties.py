"""How far rounding can part two values of a statistic that are equal in the data as typed.

The data's `noise` is a bound on that rounding in its own units. As a share of the data's spread it
carries over to any smooth statistic, whose own spread the first replicates show.
"""

import math
from typing import NamedTuple

import numpy as np

from restrap.kernels.compiler import Array, inline, kernel
from restrap.kernels.selection import middle, select
from restrap.kernels.vector import get, put

PILOT = 63
_EPS = 2.0**-52
BUILT_IN, COMPILED, CALLED = range(3)


class Rounding(NamedTuple):
    kind: int  # of statistic, which says how carefully it adds
    eps: float  # of the data's dtype
    relative: float  # the statistic's own relative error
    variables: int
    cells: Array  # each row's set, within which rows are resampled; empty for one set
    signed: bool  # whether values are negated, and so vary about zero
    differenced: bool  # whether only the difference of two columns matters
    closed: bool  # whether data that is constant in each cell makes every replicate a tie


@inline
def _value(table: Array, column: int, i: int, differenced: bool) -> float:
    at = column * table.shape[1] + i
    value = get(table, at) - get(table, at + table.shape[1]) if differenced else get(table, at)
    return value if math.isfinite(value) else 0.0


@inline
def _spread(rounding: Rounding, table: Array, c: int, unit: float, work: Array) -> float:
    """Find the root mean square deviation within cells; exactly 0 if each is constant."""
    n, cells, differenced = table.shape[1], rounding.cells, rounding.differenced
    for i in range(work.size):
        put(work, i, 0.0)
    for i in range(0 if rounding.signed or not cells.size else n):
        at, value = 3 * get(cells, i), _value(table, c, i, differenced)
        if get(work, at + 2) == 0:
            put(work, at, value)
        put(work, at + 1, get(work, at + 1) + (value - get(work, at)) * unit)
        put(work, at + 2, get(work, at + 2) + 1)
    total = squares = 0.0
    if cells.size and not rounding.signed:
        for i in range(n):
            at = 3 * get(cells, i)
            deviation = (_value(table, c, i, differenced) - get(work, at)) * unit
            squares += (deviation - get(work, at + 1) / get(work, at + 2)) ** 2
        return math.sqrt(squares / n) / unit
    anchor = 0.0 if rounding.signed else _value(table, c, 0, differenced)
    for i in range(n):
        deviation = (_value(table, c, i, differenced) - anchor) * unit
        total, squares = total + deviation, squares + deviation * deviation
    return math.sqrt(max(squares - (0 if rounding.signed else total * total / n), 0) / n) / unit


@kernel
def noise(rounding: Rounding, table: Array) -> Array:
    """Give for each variable: noise / spread, the same for its bulk, noise, and spread."""
    (height, n), sets = table.shape, 1
    for cell in rounding.cells:
        sets = max(sets, cell + 1)
    out, work = np.zeros((rounding.variables, 4)), np.empty(3 * sets)
    some, scratch, root = np.empty(min(n, 31)), np.empty(31), math.sqrt(n)
    for c in range(height):
        low, high, size, whole = np.inf, -np.inf, 0.0, True
        for i in range(n):
            value = _value(table, c, i, False)
            low, high, size = min(low, value), max(high, value), size + abs(value)
            whole &= value == np.floor(value)
        top, size = max(-low, high), size / n
        whole &= top < 1 / rounding.eps
        eps = _EPS if whole else rounding.eps
        if rounding.kind == BUILT_IN:  # it centres its sums, and adds whole numbers exactly
            typed, size = (
                0.0 if whole else 8 * eps,
                size if rounding.signed else min(size, high - low),
            )
            summed = _EPS * (2 * root if whole and top * n < 2.0**50 else min(n, 256) * root + n)
        else:
            typed = 8 * eps
            summed = eps * 4 * root if rounding.kind == CALLED else _EPS * (4 * root + n / 2)
        error, v = typed * top + summed * size, c * rounding.variables // height
        if top == 0:
            continue
        first = c - c % 2 * rounding.differenced
        spread = _spread(rounding, table, first, 1 / max(top, 1e-300), work)
        for i in range(some.size):
            some[i] = _value(table, c, i * (n // some.size), False)
        centre = middle(some, scratch)
        for i in range(some.size):
            some[i] = abs(some[i] - centre)
        bulk = 0.0 if rounding.signed else middle(some, scratch)
        out[v, 0] = max(out[v, 0], min(error / spread, 0.01) if spread else 0.0)
        out[v, 1] = max(out[v, 1], min(typed * abs(centre) / bulk, 0.01) if bulk else 0.0)
        out[v, 2], out[v, 3] = max(out[v, 2], error), max(out[v, 3], spread)
    return out


@kernel
def tolerances(rounding: Rounding, noises: Array, pilot: Array, observed: Array) -> Array:
    """Give each output's tolerance. Outputs come variable by variable."""
    out, distances = np.zeros(observed.size), np.empty(PILOT)
    for row in range(observed.size):
        v, value = row * noises.shape[0] // observed.size, observed[row]
        ratio, bulk, error, spread = noises[v, 0], noises[v, 1], noises[v, 2], noises[v, 3]
        if not math.isfinite(value):
            continue
        # The scale is a middle distance, so no huge replicate inflates it. Distances that may be
        # mere rounding are left out of it, unless there are no others.
        least, count = ratio * min(spread, 1.0), 0
        for floor in (max(least, (ratio + rounding.relative) * abs(value)), least, 0.0):
            for r in range(0 if count else min(pilot.shape[1], PILOT)):
                distances[count] = abs(pilot[row % pilot.shape[0], r] - value)
                count += floor < distances[count] < np.inf
        scale = select(distances[:count], (count - 1) // 2) if count else 0.0
        out[row] = max(ratio * scale, min(bulk * scale, error)) + rounding.relative * abs(value)
        if rounding.closed and spread == 0:
            out[row] = np.inf
    return out
