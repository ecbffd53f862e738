"""The normal equations of the minor factors and some columns, once the main factor is taken out.

They are a triangle, as in `symmetric`, of the minor levels' dummies followed by the columns. The
columns are sorted by main level, and multiplied by the `roots` of their own weights. Each lane
takes a further weight, from a sheet. Both ways give the floors at which dummies' pivots count as 0.
"""

from typing import Any

import numpy as np

from restrap.compiler import Array, Floats, Floats2, empty, inline, kernel, reshaped, zeros
from restrap.kernels.factors import Effects
from restrap.kernels.least_squares import BLOCK
from restrap.kernels.symmetric import add_products, add_to, triangle
from restrap.kernels.vector import fma, get, load, put, store, where, width_of
from restrap.kernels.weighted import RealWeights, Weights

REDUNDANT = 2.0**-36  # a level with less than this share of its weight left adds nothing
_MOST_PAIRS = 10  # for each row, beyond which `add_by_row` is the quicker


@inline
def add_by_row(
    effects: Effects,
    roots: Array,
    columns: Array,
    weights: Weights,
    column: int,
    out: Array,
    zero: Any,
) -> Array:
    """Take a weight for each row, in as many lanes as `zero` has."""
    starts, minor, levels, lanes = effects.starts, effects.minor, effects.levels, width_of(zero)
    (n, factors), size, scratch = minor.shape, columns.shape[0], empty(16 * BLOCK, np.float64)
    floors = zeros((levels, lanes), np.float64)
    products = zeros((max(triangle(size) - 1, 0), 16), np.float64)  # the last square is not needed
    # Three main levels, from `first`, go together if they tend to hold the same minor levels.
    together = 3 if (starts.size - 1) * levels <= 4 * n * factors else 1
    sums = zeros((levels + size + 1, 3, lanes), np.float64)  # of the dummies, columns and weights
    present, seen = empty(levels + size + 1, np.int64), zeros(levels, np.int64)
    main, first, count = 0, 0, 0
    for low in range(0, n, BLOCK):
        high, start = min(low + BLOCK, n), low
        sheet = weights.sheet(low, high - low, column, scratch)
        if size:
            window = RealWeights(reshaped(sheet, (1, high - low, 16)))
            add_products(columns, low, window, high - low, True, products)
        _add_dummies(effects, roots, columns, sheet[: 16 * (high - low)], low, out, zero)
        while start < high:
            end = min(get(starts, main + 1), high)
            for b in range(size + 1):
                own, part = columns[b] if b < size else roots, zero
                for i in range(start, end):
                    part = fma(load(sheet, 16 * (i - low), zero), get(own, i) * get(roots, i), part)
                add_to(sums, 3 * (levels + b) + main - first, part, 1.0)
            for k in range(factors):
                for i in range(start, end):
                    level, weight = get(minor, i * factors + k), load(sheet, 16 * (i - low), zero)
                    add_to(sums, 3 * level + main - first, weight, get(roots, i) ** 2)
                    put(present, count, level)
                    count += get(seen, level) <= first
                    put(seen, level, first + 1)
            start, main = end, main + (end == get(starts, main + 1))
            if main == first + together or end == n:
                for b in range(size):
                    put(present, count + b, levels + b)
                _subtract_means(sums, present[: count + size], floors, out, zero)
                first, count = main, 0
    for level in range(levels):
        add_to(out, triangle(level) + level, load(floors, lanes * level, zero), 1.0)
        store(floors, lanes * level, load(floors, lanes * level, zero) * REDUNDANT)
    for b in range(size):
        for a in range(min(b + 1, size - 1)):
            own = load(products, 16 * (triangle(b) + a), zero)
            add_to(out, triangle(levels + b) + levels + a, own, 1.0)
    return floors


@inline
def _add_dummies(
    effects: Effects, roots: Array, columns: Array, sheet: Array, low: int, out: Array, zero: Any
) -> None:
    """Add the products of the dummies with the columns, and with earlier factors' dummies."""
    minor, (n, factors) = effects.minor, effects.minor.shape
    for k in range(factors):
        for b in range(-k, columns.shape[0]):
            for i in range(low, low + sheet.size // 16):
                level, weight = get(minor, i * factors + k), load(sheet, 16 * (i - low), zero)
                if b < 0:
                    at, value = triangle(level) + get(minor, i * factors + k + b), get(roots, i)
                else:
                    at, value = triangle(effects.levels + b) + level, get(columns, b * n + i)
                add_to(out, at, weight, value * get(roots, i))


@inline
def _subtract_means(sums: Array, present: Array, totals: Array, out: Array, zero: Any) -> None:
    """Take out the parts of three main levels, and move their `sums` to the `totals`."""
    lanes, last = width_of(zero), sums.size - 3 * width_of(zero)
    for at in range(last, sums.size, lanes):
        weight = load(sums, at, zero)
        store(sums, at, where(weight > 0, (zero - 1.0) / weight, 0.0))
    for j in range(present.size - 1, -1, -1):
        entry = get(present, j)
        at = 3 * lanes * entry
        first = load(sums, at, zero) * load(sums, last, zero)
        second = load(sums, at + lanes, zero) * load(sums, last + lanes, zero)
        third = load(sums, at + 2 * lanes, zero) * load(sums, last + 2 * lanes, zero)
        for k in range(j + 1):
            other = get(present, k)
            here = 3 * lanes * other
            there = lanes * (triangle(max(entry, other)) + min(entry, other))
            total = fma(load(sums, here, zero), first, load(out, there, zero))
            total = fma(load(sums, here + lanes, zero), second, total)
            store(out, there, fma(load(sums, here + 2 * lanes, zero), third, total))
        for place in range(at, at + 3 * lanes, lanes):
            if entry < totals.shape[0]:
                add_to(totals, entry, load(sums, place, zero), 1.0)
            store(sums, place, zero)
    for at in range(last, sums.size, lanes):
        store(sums, at, zero)


@kernel
def has_small_levels(effects: Effects) -> bool:
    """Say whether `add_by_level`, which visits each pair of rows in a main level, is quick."""
    starts, (n, factors), pairs = effects.starts, effects.minor.shape, 0
    for g in range(starts.size - 1):
        pairs += triangle(factors * (get(starts, g + 1) - get(starts, g)))
    return pairs <= _MOST_PAIRS * n


@kernel
def add_by_level(
    effects: Effects, roots: Floats, columns: Floats2, weights: Weights, column: int, out: Floats2
) -> Floats2:
    """Take sixteen weights for each main level, within which the columns must have means of 0."""
    starts, minor, levels, size = effects.starts, effects.minor, effects.levels, columns.shape[0]
    n, factors = minor.shape
    floors, scratch = zeros((levels, 16), np.float64), empty(16, np.float64)
    for g in range(starts.size - 1):
        low, high, total = get(starts, g), get(starts, g + 1), 0.0
        times = load(weights.sheet(g, 1, column, scratch), 0, 16)
        for i in range(low, high):
            total += get(roots, i) ** 2
        for i in range(low, high if total else low):
            root, share = get(roots, i), -(get(roots, i) ** 2) / total
            for b in range(size):
                row, own = triangle(levels + b), get(columns, b * n + i)
                for a in range(min(b + 1, size - 1)):
                    add_to(out, row + levels + a, times, own * get(columns, a * n + i))
                for k in range(i * factors, (i + 1) * factors):
                    add_to(out, row + get(minor, k), times, own * root)
            for k in range(i * factors, (i + 1) * factors):
                level = get(minor, k)
                add_to(floors, level, times, root * root * REDUNDANT)
                for other in range(i * factors, k + 1):
                    at = triangle(level) + get(minor, other)
                    add_to(out, at, times, root * root * (1 + share))
                for j in range(low, i):
                    for other in range(j * factors, (j + 1) * factors):
                        second, part = get(minor, other), get(roots, j) ** 2 * share
                        at = triangle(max(level, second)) + min(level, second)
                        add_to(out, at, times, part * (1 + (level == second)))
    return floors
