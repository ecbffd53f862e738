"""Absorbed effects in resamples that hold each level of the main factor whole.

No such resample moves a mean within those levels, so only the minor factors are fitted again. That
takes one pass over the rows for the coefficients, and one more for the scores.
"""

import numpy as np

from restrap.compiler import Array, Floats2, Floats3, Ints, empty, inline, kernel, zeros
from restrap.estimators.refits import Fitter, Solution, singular_fits
from restrap.kernels.designs import Within, is_direct
from restrap.kernels.effects import REDUNDANT, Effects, is_main_nested
from restrap.kernels.lists import copy_columns
from restrap.kernels.symmetric import factorise, solve, triangle
from restrap.kernels.vector import fma, get, load, splat, store
from restrap.kernels.weighted import Weights

_MOST_PAIRS = 64  # of entries within a main level, for each row, beyond which sweeping is quicker
_MOST_LEVELS = 256  # whose matrices, sixteen at a time, take 4 MB


@kernel
def is_panel(effects: Effects, owners: Ints) -> bool:
    """Say whether `PanelFitter` is right for resamples of the rows' `owners`, and quick."""
    starts, (n, factors), pairs = effects.starts, effects.minor.shape, 0
    for g in range(starts.size - 1):
        pairs += triangle(factors * (starts[g + 1] - starts[g]))
    few = effects.levels <= _MOST_LEVELS and is_direct(effects.levels, n)
    return few and pairs <= _MOST_PAIRS * n and is_main_nested(effects, owners)


class PanelFitter(Fitter):
    within: Within

    @kernel
    def refit(self, weights: Weights, column: int, owners: Ints, scores: Floats3) -> Solution:
        rank, levels = self.estimate.size, self.within.effects.levels
        matrix, floors = zeros((triangle(levels), 16), np.float64), zeros((levels, 16), np.float64)
        crosses = zeros((rank + 1, levels, 16), np.float64)  # the residuals come last
        products, effects = (
            zeros((triangle(rank + 1), 16), np.float64),
            empty(crosses.shape, np.float64),
        )
        _add_sums(self, _level_weights(self, weights, column), matrix, floors, crosses, products)
        factorise(matrix, floors)
        for b in range(rank + 1):
            copy_columns(crosses[b], 0, 16, effects[b], 0)
            solve(matrix, effects[b])
            for a in range(b + 1):
                for i in range(0, 16 * levels, 16):
                    _add(
                        products,
                        triangle(b) + a,
                        load(crosses[a], i, 16) * load(effects[b], i, 16),
                        -1.0,
                    )
        factor, shift = products[: triangle(rank)], products[triangle(rank) : triangle(rank) + rank]
        floors, coordinates = empty((rank, 16), np.float64), empty((rank, 16), np.float64)
        for k in range(rank):
            store(floors, 16 * k, splat(REDUNDANT, 16))
        factorise(factor, floors)
        solve(factor, shift)
        for k in range(rank):
            store(coordinates, 16 * k, load(shift, 16 * k, 16) + self.estimate[k])
            for level in range(levels):
                _add(
                    effects[rank],
                    level,
                    load(effects[k], 16 * level, 16) * load(shift, 16 * k, 16),
                    -1.0,
                )
        if owners.size:
            _add_scores(self, shift, effects, owners, scores)
        return Solution(coordinates, factor, singular_fits(factor, rank))


@inline
def _add(array: Array, row: int, vector: Array, factor: float) -> None:
    store(array, 16 * row, fma(vector, factor, load(array, 16 * row, 16)))


@kernel
def _level_weights(fitter: PanelFitter, weights: Weights, column: int) -> Floats2:
    """Read the weight of each main level from its first row."""
    starts, order = fitter.within.effects.starts, fitter.within.effects.order
    out, scratch = empty((starts.size - 1, 16), np.float64), empty(16, np.float64)
    for g in range(starts.size - 1):
        sheet = weights.sheet(get(order, get(starts, g)), 1, column, scratch)
        store(out, 16 * g, load(sheet, 0, 16))
    return out


@kernel
def _add_sums(
    fitter: PanelFitter,
    weights: Floats2,
    matrix: Floats2,
    floors: Floats2,
    crosses: Floats3,
    products: Floats2,
) -> None:
    """Sum the products of the demeaned dummies, of those and the columns, and of the columns."""
    within, basis = fitter.within, fitter.whitening.basis
    starts, minor, prior = within.effects.starts, within.effects.minor, within.weights
    (rank, n), factors, levels = basis.shape, minor.shape[1], within.effects.levels
    residuals, row = within.residuals, empty(rank + 1, np.float64)
    for g in range(starts.size - 1):
        low, high, times, total = get(starts, g), get(starts, g + 1), load(weights, 16 * g, 16), 0.0
        for i in range(low, high):
            total += get(prior, i)
        for i in range(low, high if total else low):
            weight = get(prior, i)
            for b in range(rank + 1):
                row[b] = get(basis, b * n + i) if b < rank else get(residuals, i)
                for a in range(min(b + 1, rank)):
                    _add(products, triangle(b) + a, times, weight * row[a] * row[b])
            for k in range(factors):
                level, share = get(minor, i * factors + k), -weight / total
                _add(floors, level, times, weight * REDUNDANT)
                for b in range(rank + 1):
                    _add(crosses, b * levels + level, times, weight * row[b])
                for other in range(k + 1):
                    at = triangle(level) + get(minor, i * factors + other)
                    _add(matrix, at, times, weight + weight * share)
                for j in range(low, i):
                    for other in range(j * factors, (j + 1) * factors):
                        second = get(minor, other)
                        at = triangle(max(level, second)) + min(level, second)
                        _add(matrix, at, times, get(prior, j) * share * (1 + (level == second)))


@inline
def _effect(effects: Array, first: int, minor: Array, row: int) -> Array:
    total = splat(0.0, 16)
    for k in range(row * minor.shape[1], (row + 1) * minor.shape[1]):
        total = total + load(effects, 16 * (first + get(minor, k)), 16)
    return total


@kernel
def _add_scores(
    fitter: PanelFitter, shift: Floats2, effects: Floats3, owners: Ints, scores: Floats3
) -> None:
    """A main level's residuals add up to 0, so the predictors' effects need no demeaning."""
    within, basis = fitter.within, fitter.whitening.basis
    starts, minor, prior = within.effects.starts, within.effects.minor, within.weights
    (rank, n), levels, order = basis.shape, within.effects.levels, within.effects.order
    residuals = within.residuals
    for g in range(starts.size - 1):
        low, high, mean, total = get(starts, g), get(starts, g + 1), splat(0.0, 16), 0.0
        for i in range(low, high):
            mean = fma(_effect(effects, rank * levels, minor, i), get(prior, i), mean)
            total += get(prior, i)
        mean, owner = mean * (1 / total if total else 0.0), get(owners, get(order, low))
        for i in range(low, high):
            rest = mean - _effect(effects, rank * levels, minor, i) + get(residuals, i)
            for k in range(rank):
                rest = fma(load(shift, 16 * k, 16), -get(basis, k * n + i), rest)
            for k in range(rank):
                negative = _effect(effects, k * levels, minor, i) - get(basis, k * n + i)
                _add(scores, owner * rank + k, negative * rest, -get(prior, i))
