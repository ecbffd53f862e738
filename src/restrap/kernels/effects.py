"""Taking fixed effects out of columns, without writing their dummies.

The factor with the most levels is the main one, and goes by subtracting means. The levels of the
other, minor, factors then solve a system of their own, by Cholesky's method if they are few and by
conjugate gradients if not. Values and weights are (rows x 4), sorted by the main factor: four
columns, or four replicates of one.
"""

import math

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
from restrap.kernels.lists import copy_columns
from restrap.kernels.symmetric import factorise, reciprocal, solve, substitute_back, triangle
from restrap.kernels.vector import bits, fma, get, load, put, splat, store, where

MOST_FACTORISED = 2048  # minor levels, whose matrix then takes 64 MB
REDUNDANT = 2.0**-36  # a level with less than this share of its weight left adds nothing
_CONVERGED = 2.0**-84  # the squared gradient, as a share of the column's sum of squares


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
        levels += count
        if count > most:
            main, most = f, count
    order, minor = empty(n, np.int32), empty((n, factors - 1), np.int32)
    effects = Effects(order, empty(most + 1, np.int64), minor, levels - most)
    _sort(codes, main, effects)
    return effects


@kernel
def _sort(codes: Floats2, main: int, out: Effects) -> None:
    numbers, count = number_levels(codes[main])
    (order, starts), minor, levels = group_rows(numbers, count), out.minor, 0
    for i in range(order.size):
        put(out.order, i, get(order, i))
    for g in range(starts.size):
        put(out.starts, g, get(starts, g))
    for k in range(minor.shape[1]):
        numbers, count = number_levels(codes[k + (k >= main)])
        for i in range(order.size):
            minor[i, k] = levels + get(numbers, get(order, i))
        levels += count


@kernel
def is_main_nested(effects: Effects, owners: Ints) -> bool:
    """Say whether each level of the main factor lies within one of the rows' `owners`."""
    order, starts = effects.order, effects.starts
    for g in range(starts.size - 1):
        for i in range(get(starts, g) + 1, get(starts, g + 1)):
            if get(owners, get(order, i)) != get(owners, get(order, i - 1)):
                return False
    return True


class Projector(Record):
    """Effects joined to weights."""

    effects: Effects
    weights: Floats2
    shares: Floats2  # one over the weight of each main level, or 0
    totals: Floats2  # the weight of each minor level
    factor: Floats2  # of the minor levels' system; empty for conjugate gradients


@kernel
def projector_of(effects: Effects, weights: Floats2, direct: bool) -> Projector:
    starts, minor, levels = effects.starts, effects.minor, effects.levels
    factors, shares = minor.shape[1], empty((starts.size - 1, 4), np.float64)
    totals = zeros((levels, 4), np.float64)
    for g in range(starts.size - 1):
        total = splat(0.0, 4)
        for i in range(get(starts, g), get(starts, g + 1)):
            total = total + load(weights, 4 * i, 4)
            _scatter(totals, minor, factors, i, load(weights, 4 * i, 4))
        store(shares, 4 * g, where(total > 0, splat(1.0, 4) / total, 0.0))
    factor = zeros((triangle(levels) if direct else 0, 4), np.float64)
    projector = Projector(effects, weights, shares, totals, factor)
    if factor.size:
        _factorise(projector)
    return projector


@inline
def _add(array: Array, row: int, value: Array) -> None:
    store(array, 4 * row, load(array, 4 * row, 4) + value)


@inline
def _scatter(totals: Array, minor: Array, factors: int, row: int, value: Array) -> None:
    if factors == 1:
        _add(totals, get(minor, row), value)
    else:
        for k in range(factors):
            _add(totals, get(minor, row * factors + k), value)


@inline
def _fitted(values: Array, minor: Array, factors: int, row: int) -> Array:
    total = load(values, 4 * get(minor, row * factors), 4)
    for k in range(1, factors):
        total = total + load(values, 4 * get(minor, row * factors + k), 4)
    return total


@kernel
def _factorise(projector: Projector) -> None:
    """Form the cross-products of the minor dummies, less their means within main levels."""
    effects, weights, matrix = projector.effects, projector.weights, projector.factor
    starts, minor, levels, shares = effects.starts, effects.minor, effects.levels, projector.shares
    factors, sums = minor.shape[1], zeros((levels, 4), np.float64)
    present, seen = empty(levels, np.int64), zeros(levels, np.int64)
    for g in range(starts.size - 1):
        count = 0
        for i in range(get(starts, g), get(starts, g + 1)):
            weight = load(weights, 4 * i, 4)
            for k in range(factors):
                level = get(minor, i * factors + k)
                _add(sums, level, weight)
                for other in range(k):
                    _add(matrix, triangle(level) + get(minor, i * factors + other), weight)
                if get(seen, level) <= g:
                    put(seen, level, g + 1)
                    put(present, count, level)
                    count += 1
        for j in range(1, count):  # an insertion sort, as a panel's rows mostly come in order
            level, at = get(present, j), j
            while at and get(present, at - 1) > level:
                put(present, at, get(present, at - 1))
                at -= 1
            put(present, at, level)
        for j in range(count - 1, -1, -1):
            level = get(present, j)
            mean, row = load(sums, 4 * level, 4) * load(shares, 4 * g, 4) * -1.0, triangle(level)
            for k in range(j + 1):
                _add(matrix, row + get(present, k), mean * load(sums, 4 * get(present, k), 4))
            store(sums, 4 * level, splat(0.0, 4))
    for level in range(levels):
        _add(matrix, triangle(level) + level, load(projector.totals, 4 * level, 4))
        store(sums, 4 * level, load(projector.totals, 4 * level, 4) * REDUNDANT)
    factorise(matrix, sums)


@kernel
def demean(projector: Projector, values: Floats2) -> Floats2:
    """Take out the main factor, and give the weighted sums of the rest over each minor level."""
    effects, weights, shares = projector.effects, projector.weights, projector.shares
    starts, minor, sums = effects.starts, effects.minor, zeros((effects.levels, 4), np.float64)
    factors = minor.shape[1]
    for g in range(starts.size - 1):
        low, high, mean = get(starts, g), get(starts, g + 1), splat(0.0, 4)
        for i in range(low, high):
            mean = fma(load(values, 4 * i, 4), load(weights, 4 * i, 4), mean)
        mean = mean * load(shares, 4 * g, 4)
        for i in range(low, high):
            rest = load(values, 4 * i, 4) - mean
            store(values, 4 * i, rest)
            _scatter(sums, minor, factors, i, rest * load(weights, 4 * i, 4))
    return sums


@kernel
def _subtract(projector: Projector, solution: Floats2, values: Floats2) -> None:
    """Subtract the minor levels' effects, less their means within main levels."""
    effects, weights, shares = projector.effects, projector.weights, projector.shares
    starts, minor, factors = effects.starts, effects.minor, effects.minor.shape[1]
    for g in range(starts.size - 1):
        low, high, mean = get(starts, g), get(starts, g + 1), splat(0.0, 4)
        for i in range(low, high):
            mean = fma(_fitted(solution, minor, factors, i), load(weights, 4 * i, 4), mean)
        mean = mean * load(shares, 4 * g, 4)
        for i in range(low, high):
            _add(values, i, mean - _fitted(solution, minor, factors, i))


@inline
def _clear(array: Array) -> None:
    for i in range(array.size):
        put(array, i, 0.0)


@kernel
def _iterate(projector: Projector, values: Floats2, gradient: Floats2) -> Floats2:
    """Solve for the minor levels by conjugate gradients, scaled by each level's weight."""
    levels, totals, zero = gradient.shape[0], projector.totals, splat(0.0, 4)
    solution, direction = zeros((levels, 4), np.float64), zeros((levels, 4), np.float64)
    enough, previous, moving = zero, zero, splat(1.0, 4)
    for i in range(0, values.size, 4):
        enough = fma(load(values, i, 4) * load(projector.weights, i, 4), load(values, i, 4), enough)
    work, image = empty(values.shape, np.float64), empty((levels, 4), np.float64)
    for _ in range(10 * levels + 100):
        size = zero
        for i in range(0, 4 * levels, 4):
            scaled = where(load(totals, i, 4) > 0, load(gradient, i, 4) / load(totals, i, 4), 0.0)
            size = fma(scaled, load(gradient, i, 4), size)
        moving = where(size > enough * _CONVERGED, moving, 0.0)
        if not bits(moving > 0):
            return solution
        kept, previous, curvature = where(previous > 0, size / previous, 0.0), size, zero
        for i in range(0, 4 * levels, 4):
            scaled = where(load(totals, i, 4) > 0, load(gradient, i, 4) / load(totals, i, 4), 0.0)
            store(direction, i, where(moving > 0, fma(load(direction, i, 4), kept, scaled), 0.0))
        _apply(projector, direction, work, image)
        for i in range(0, 4 * levels, 4):
            curvature = fma(load(direction, i, 4), load(image, i, 4), curvature)
        step = where(curvature > 0, size / curvature, 0.0)
        for i in range(0, 4 * levels, 4):
            store(solution, i, fma(load(direction, i, 4), step, load(solution, i, 4)))
            store(gradient, i, load(gradient, i, 4) - load(image, i, 4) * step)
    for i in range(0, 4 * levels, 4):
        store(solution, i, where(moving > 0, np.nan, load(solution, i, 4)))
    return solution


@kernel
def _apply(projector: Projector, direction: Floats2, work: Floats2, out: Floats2) -> None:
    minor = projector.effects.minor
    for i in range(work.shape[0]):
        store(work, 4 * i, _fitted(direction, minor, minor.shape[1], i))
    copy_columns(demean(projector, work), 0, 4, out, 0)


@kernel
def sweep(projector: Projector, values: Floats2) -> None:
    """Replace values by their residuals from all the effects."""
    sums = demean(projector, values)
    if projector.factor.size:
        solve(projector.factor, sums)
        _subtract(projector, sums, values)
    elif sums.size:
        _subtract(projector, _iterate(projector, values, sums), values)


@kernel
def add_leverages(projector: Projector, out: Floats) -> None:
    """Add each row's leverage under the effects alone, from a direct projector of one weighting."""
    effects, weights = projector.effects, projector.weights
    order, starts, levels = effects.order, effects.starts, effects.levels
    for g in range(starts.size - 1):
        for i in range(starts[g], starts[g + 1]):
            out[order[i]] += weights[i, 0] * projector.shares[g, 0]
    values, directions = empty(weights.shape, np.float64), empty((levels, 4), np.float64)
    for first in range(0, levels, 4):  # four orthonormal combinations of the minor dummies
        _clear(values)
        _clear(directions)
        for level in range(first, min(first + 4, levels)):
            directions[level, level - first] = math.sqrt(reciprocal(projector.factor, level, 0))
        substitute_back(projector.factor, directions)
        _subtract(projector, directions, values)
        for i in range(order.size):
            for r in range(4 * i, 4 * i + 4):
                out[get(order, i)] += get(weights, r) * get(values, r) ** 2
