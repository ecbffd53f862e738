"""Refitting least squares with absorbed effects, under sixteen sets of weights at a time.

If the minor levels are few, one pass over the rows gives their normal equations. If they are many,
each column is swept by iteration.
"""

from typing import Any

import numpy as np

from restrap.compiler import Array, Floats2, Floats3, Indices, Ints, empty, inline, kernel, zeros
from restrap.estimators.models import Fitter
from restrap.estimators.refits import NEARLY_SINGULAR, NO_VARIANCE
from restrap.estimators.solutions import Solution
from restrap.kernels.designs import Within, divide_by_roots
from restrap.kernels.effects import Projector, projector_of, sweep
from restrap.kernels.factors import fitted_effects, is_direct, is_main_nested
from restrap.kernels.least_squares import BLOCK, Transform
from restrap.kernels.lists import copy_columns
from restrap.kernels.symmetric import Unweighted, add_to, factorise, reciprocals, solve, triangle
from restrap.kernels.vector import bits, fma, get, load, put, splat, store, where
from restrap.kernels.weighted import Weights
from restrap.kernels.within_products import REDUNDANT, add_by_level, add_by_row, has_small_levels


@kernel
def within_fitter(within: Within, clusters: Ints, units: int, spoilt: int) -> Fitter:
    """`clusters` holds each row's, or is empty. `units` counts them if scores are wanted."""
    effects, coefficients = within.effects, within.fitted.coefficients
    own, order = within.fitted.basis.transform, effects.order
    transform = Transform(own.matrix, own.unit, coefficients)
    owners = empty(order.size if units else 0, np.int32)
    for i in range(owners.size):
        put(owners, i, get(clusters, get(order, i)))
    if not is_direct(effects.levels, order.size):
        divide_by_roots(within.columns, within.roots)
        return _Iterative(
            coefficients, transform, order, NO_VARIANCE, within, owners, units, spoilt
        )
    whole = clusters.size > 0 and has_small_levels(effects) and is_main_nested(effects, clusters)
    if whole:
        order = empty(effects.starts.size - 1, np.int32)
        for g in range(order.size):
            put(order, g, get(effects.order, get(effects.starts, g)))
    return _Direct(
        coefficients, transform, order, NO_VARIANCE, within, owners, units, spoilt, whole
    )


class _Absorber(Fitter):
    """Its coordinates are the change from the data's own fit."""

    within: Within
    owners: Indices  # each sorted row's unit
    units: int  # 0 if no scores are wanted
    spoilt: int  # bits for the fits that are never to be trusted


@kernel
def _solve_for_change(products: Floats2, terms: int) -> int:
    """Factorise and solve normal equations in place, and give a bit for each that is too singular.

    They are the triangle of the cross-products of the terms and the residuals.
    """
    floors, sound = empty((terms, 16), np.float64), 0xFFFF
    for k in range(terms):
        store(floors, 16 * k, splat(REDUNDANT, 16))
    factorise(products, floors)
    solve(products, products[triangle(terms) : triangle(terms) + terms])
    for k in range(terms):
        inverse = reciprocals(products, k)
        sound &= bits(inverse > 0) & bits(inverse < 1 / NEARLY_SINGULAR)
    return sound ^ 0xFFFF


@kernel
def _add_by_row(within: Within, weights: Weights, column: int, out: Floats2) -> Floats2:
    effects, zero = within.effects, splat(0.0, 16)
    return add_by_row(effects, within.roots, within.columns, weights, column, out, zero)


class _Direct(_Absorber):
    whole: bool  # whether each main level has one weight, which is all that `refit` is given

    @kernel
    def refit(self, weights: Weights, column: int) -> Solution:
        within, terms, levels = self.within, self.coefficients.size, self.within.effects.levels
        matrix = zeros((triangle(levels + terms + 1), 16), np.float64)
        products = empty((triangle(terms + 1), 16), np.float64)
        if self.whole:
            roots, columns = within.roots, within.columns
            floors = add_by_level(within.effects, roots, columns, weights, column, matrix)
        else:
            floors = _add_by_row(within, weights, column, matrix)
        factorise(matrix, floors)
        effects = empty((terms + 1, levels, 16), np.float64)  # of the minor levels on each column
        for b in range(terms + 1):
            row = triangle(levels + b)
            copy_columns(matrix[row : row + levels], 0, 16, effects[b], 0)
            solve(matrix, effects[b])
            for a in range(b + 1):
                explained = splat(0.0, 16)
                for level in range(levels):
                    effect = load(effects, 16 * (a * levels + level), 16)
                    explained = fma(effect, load(matrix, 16 * (row + level), 16), explained)
                rest = load(matrix, 16 * (row + levels + a), 16) - explained
                store(products, 16 * (triangle(b) + a), rest)
        singular = _solve_for_change(products, terms) | self.spoilt
        change = products[triangle(terms) : triangle(terms) + terms]
        scores = zeros((self.units, terms, 16), np.float64)
        if self.units:
            by_row = Unweighted() if self.whole else weights  # one weight cancels in a mean
            _add_scores(self, by_row, column, effects, change, scores)
        return _Stored(change, products, singular, scores)


@kernel
def _add_scores(
    fitter: _Direct, weights: Weights, column: int, effects: Floats3, change: Floats2, out: Floats3
) -> None:
    """Find each main level's effects on the columns, and then the scores of its rows."""
    within, terms, zero = fitter.within, change.shape[0], splat(0.0, 16)
    starts, minor = within.effects.starts, within.effects.minor
    roots, columns = within.roots, within.columns
    means, swept = zeros((terms + 1, 16), np.float64), empty((terms, 16), np.float64)
    scratch, main, total = empty(16 * BLOCK, np.float64), 0, zero
    for low in range(0, roots.size, BLOCK):
        high, start = min(low + BLOCK, roots.size), low
        sheet = weights.sheet(low, high - low, column, scratch)
        while start < high:
            end = min(get(starts, main + 1), high)
            for i in range(start, end):
                total = fma(load(sheet, 16 * (i - low), 16), get(roots, i) ** 2, total)
            for c in range(terms + 1):
                part = zero
                for i in range(start, end):
                    rest = _less_minor(minor, roots, columns[c], effects[c], i)
                    part = fma(load(sheet, 16 * (i - low), 16) * get(roots, i), rest, part)
                add_to(means, c, part, 1.0)
            start = end
            if end < get(starts, main + 1):
                break
            share = where(total > 0, (zero - 1.0) / total, 0.0)
            for at in range(0, means.size, 16):
                store(means, at, load(means, at, 16) * share)
            for i in range(get(starts, main), end):
                residual = _less_minor(minor, roots, columns[terms], effects[terms], i)
                residual = fma(load(means, 16 * terms, 16), get(roots, i), residual)
                for k in range(terms):
                    own = _less_minor(minor, roots, columns[k], effects[k], i)
                    own = fma(load(means, 16 * k, 16), get(roots, i), own)
                    residual = residual - load(change, 16 * k, 16) * own
                    store(swept, 16 * k, own)
                first = get(fitter.owners, i) * terms
                for k in range(terms):
                    add_to(out, first + k, load(swept, 16 * k, 16), residual)
            for at in range(0, means.size, 16):
                store(means, at, zero)
            main, total = main + 1, zero


@inline
def _less_minor(minor: Array, roots: Array, column: Array, effects: Array, row: int) -> Any:
    """Give a sorted row's entry in a column, less the effects of its minor levels."""
    fitted = fitted_effects(effects, minor, row, splat(0.0, 16))
    return fma(fitted, -get(roots, row), get(column, row))


class _Iterative(_Absorber):
    """Its columns are not multiplied by the roots of the weights."""

    @kernel
    def refit(self, weights: Weights, column: int) -> Solution:
        terms, units = self.coefficients.size, self.units
        products = zeros((triangle(terms + 1), 16), np.float64)
        scores = zeros((units, terms, 16), np.float64)
        for first in range(0, 16, 4):
            _refit_four(self, weights, column, first, products, scores)
        singular = _solve_for_change(products, terms) | self.spoilt
        return _Stored(products[triangle(terms) :][:terms], products, singular, scores)


@kernel
def _projector(within: Within, weights: Weights, column: int, first: int) -> Projector:
    """Join the effects to four lanes of a sheet of weights."""
    roots, scratch = within.roots, empty(16 * BLOCK, np.float64)
    own = empty((roots.size, 4), np.float64)
    for low in range(0, roots.size, BLOCK):
        sheet = weights.sheet(low, min(BLOCK, roots.size - low), column, scratch)
        for i in range(low, min(low + BLOCK, roots.size)):
            store(own, 4 * i, load(sheet, 16 * (i - low) + first, 4) * get(roots, i) ** 2)
    return projector_of(within.effects, own, empty((0, 4), np.float64))


@kernel
def _refit_four(
    fitter: _Iterative, weights: Weights, column: int, first: int, products: Floats2, out: Floats3
) -> None:
    """Fill four lanes, from `first`, of the normal equations and of any units' scores."""
    projector, given = _projector(fitter.within, weights, column, first), fitter.within.columns
    (units, terms, _), n, own = out.shape, given.shape[1], projector.weights
    swept = empty((terms + 1 if units else 1, n, 4), np.float64)
    for a in range(terms + (units > 0)):
        values = swept[a if units else 0]
        for i in range(n):
            store(values, 4 * i, splat(get(given, a * n + i), 4))
        sweep(projector, values)
        for b in range(a, terms + 1):  # sweeping is a projection, so one of the two is enough
            even = odd = splat(0.0, 4)
            for i in range(n):
                weighted = load(values, 4 * i, 4) * load(own, 4 * i, 4)
                even, odd = odd, fma(weighted, get(given, b * n + i), even)
            store(products, 16 * (triangle(b) + a) + first, even + odd)
    if not units:
        return
    solved, roots = empty(products.shape, np.float64), fitter.within.roots
    copy_columns(products, 0, 16, solved, 0)
    _solve_for_change(solved, terms)
    for i in range(n):
        residual = load(swept, 4 * (terms * n + i), 4)
        for k in range(terms):
            change = load(solved, 16 * (triangle(terms) + k) + first, 4)
            residual = residual - change * load(swept, 4 * (k * n + i), 4)
        for k in range(terms):
            at = 16 * (get(fitter.owners, i) * terms + k) + first
            score = load(swept, 4 * (k * n + i), 4) * residual
            store(out, at, fma(score, get(roots, i) ** 2, load(out, at, 4)))


class _Stored(Solution):
    stored: Floats3

    @kernel
    def scores(self, first: int, out: Floats3) -> None:
        for i in range(out.size):
            put(out, i, get(self.stored, 16 * first * out.shape[1] + i))
