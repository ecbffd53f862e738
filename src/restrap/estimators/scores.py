"""Robust standard errors, and t and F statistics, of a redrawn response, without refitting.

A resample moves the fit by a shift in the orthonormal basis, and each unit's score is linear in the
weights. See Roodman, MacKinnon, Nielsen and Webb (2019), Fast and wild.
"""

import dataclasses
import math

import numpy as np

from restrap.compiler import (
    Floats,
    Floats2,
    Floats3,
    Ints,
    Key,
    Record,
    empty,
    interpreted,
    kernel,
    zeros,
)
from restrap.estimators.base import Reducer
from restrap.estimators.responses import STRETCH, Linear, OfResponses, by_unit, spread, weigh
from restrap.kernels.designs import Decomposition
from restrap.kernels.effects import Projector, sweep
from restrap.kernels.factors import is_main_nested
from restrap.kernels.least_squares import (
    add_multiple,
    one_minus_leverage,
    product,
    scaled_rows,
)
from restrap.kernels.lists import copy_columns
from restrap.kernels.symmetric import add_products, combine, factorise, reciprocals, solve, triangle
from restrap.kernels.totals import largest, power_of_two
from restrap.kernels.vector import fma, get, load, put, splat, store, where
from restrap.kernels.weighted import RealWeights, two_rows
from restrap.schemes.responses import Choices, Responses
from restrap.schemes.sampler import Sampler, Shape

_MOST_TABULATED = 512  # clusters whose effects on each other's scores are worth writing out
_AT_ONCE = 96  # clusters whose scores stay in L1 cache
_PERFECT = 2.0**-49  # residuals below this share of the response are only rounding
_CANCELLED = 2.0**-42  # an error below this share of its rows' influences is only rounding too
_VANISHED = 2.0**-40  # a pivot's share of its variance


class Scores(OfResponses):
    """The standard errors of some combinations of the coefficients, or of each if none is given.

    With `null`, it is their t or F instead, in resamples from the fit that holds them there.
    """

    combinations: Floats2 = dataclasses.field(default_factory=lambda: np.empty((0, 0)))
    null: Floats = dataclasses.field(default_factory=lambda: np.empty(0))

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """The data is the resample whose weights are all 1, so that it ties with its like."""
        values = empty((self.terms, 16), np.float64)
        _studentized(self, table, True).of_choices(Choices(), values)
        copy_columns(values, 0, 1, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _studentized(self, table, False)

    def cost(self, shape: Shape) -> float:
        return super().cost(shape) + shape.draws * self.null.size**2 / 10


@kernel
def _directions(scores: Scores, fitted: Decomposition) -> tuple[Floats2, Floats, Floats]:
    """Give the combinations in the basis, their scales, and in those their distances from `null`.

    For a test they are made orthonormal, which changes neither t nor F.
    """
    given, terms, tested = scores.combinations, fitted.coefficients.size, scores.null.size
    rows = product(given, fitted.transform) if given.size else fitted.transform
    (out, scales), gaps = scaled_rows(rows), zeros(tested, np.float64)
    for j in range(tested):
        for k in range(terms):
            gaps[j] += given[j, k] * fitted.coefficients[k]
        gaps[j] = (gaps[j] - scores.null[j]) / scales[j]
        for k in range(2 * j + 1):  # twice over the earlier ones, and then itself
            other, dot = k % j if k < 2 * j else j, 0.0
            for i in range(terms):
                dot += out[j, i] * out[other, i]
            factor = -dot if other < j else 1 / math.sqrt(dot) - 1
            gaps[j] = fma(gaps[other], factor, gaps[j])
            add_multiple(out[j], factor, out[other])
    return out, scales, gaps


@kernel
def _inflation(sampler: Responses, table: Floats2, leverage: Floats) -> Floats:
    """Give what each row's residual is multiplied by, for HC3 or for Stata's CR1."""
    out, correction = empty(leverage.size, np.float64), 1.0
    if sampler.clustered:
        rows, parameters, clusters = sampler.design.sizes(table, sampler.owners)
        correction = math.sqrt(clusters / (clusters - 1.0) * (rows - 1.0) / (rows - parameters))
    for i in range(out.size):
        out[i] = correction if sampler.clustered else 1 / one_minus_leverage(leverage[i])
    return out


@kernel
def _studentized(scores: Scores, table: Floats2, observed: bool) -> "_Studentized":
    sampler, n = scores.sampler, table.shape[1]
    fitted = sampler.design.decompose(table, not sampler.clustered)
    coordinates, leverage, terms = fitted.coordinates, fitted.leverage, fitted.coefficients.size
    transform, scales, gaps = _directions(scores, fitted)
    influence, residuals = product(transform, coordinates), coordinates[terms]
    inflation = _inflation(sampler, table, leverage)
    for j in range(gaps.size):  # to the fit under the null hypothesis
        for i in range(n):
            residuals[i] += gaps[j] * influence[j, i]
            leverage[i] -= influence[j, i] ** 2
    size = power_of_two(largest(residuals))
    for i in range(n):
        residuals[i] = 0.0 if size < _PERFECT * fitted.size else residuals[i] / size
    multipliers, values = residuals, residuals
    if not observed:
        multipliers, values = sampler.adjust(residuals, leverage)
    noise = empty(scales.size, np.float64)  # as when each cluster has a dummy, and so no score
    for j in range(scales.size):
        scales[j], total = scales[j] * size, 0.0
        for i in range(n):
            influence[j, i] *= inflation[i]
            total += abs(influence[j, i] * multipliers[i])
        noise[j] = (total * _CANCELLED) ** 2 if sampler.clustered else 0.0
    loadings = empty((terms, sampler.starts.size - 1), np.float64)
    by_unit(sampler, coordinates, multipliers, loadings)
    parts = _Parts(sampler, coordinates[:terms], fitted.roots, multipliers, influence)
    variances = _variances(parts, fitted.projector, loadings, gaps.size > 1)
    scales = scales[:0] if gaps.size else scales
    return _Studentized(sampler, values, loadings, transform, scales, noise, variances)


@kernel
def _variances(
    parts: "_Parts", projector: Projector | None, loadings: Floats2, joint: bool
) -> "_Variances":
    """Choose the quickest way to the scores that is right."""
    sampler, influence = parts.sampler, parts.influence
    (wanted, n), (terms, units) = influence.shape, loadings.shape
    if projector and _moves_effects(sampler, projector):
        if not sampler.clustered or units > _MOST_TABULATED or units * units > 4 * n:
            return _Swept(parts, projector)
        return _ByCluster(zeros((0, units), np.float64), _tabulate(parts, projector, loadings))
    if not sampler.clustered:
        squares = empty((0 if joint else wanted, n), np.float64)
        for i in range(squares.size):
            put(squares, i, get(influence, i) ** 2)
        rows = empty((n, terms), np.float64)
        for i in range(n):
            for k in range(terms):
                put(rows, i * terms + k, -get(parts.coordinates, k * n + i))
        return _ByRow(parts, rows, squares)
    own, shared = empty((wanted, units), np.float64), empty((wanted, terms, units), np.float64)
    by_unit(sampler, influence, parts.multipliers, own)
    for j in range(wanted):
        by_unit(sampler, parts.coordinates, influence[j], shared[j])
    return _ByCluster(own, shared)


@kernel
def _moves_effects(sampler: Responses, projector: Projector) -> bool:
    """Say whether resamples move absorbed effects. Those of one factor within clusters stay."""
    effects = projector.effects
    return effects.levels > 0 or not (sampler.clustered and is_main_nested(effects, sampler.owners))


class _Parts(Record):
    """What each row brings to the scores."""

    sampler: Responses
    coordinates: Floats2
    roots: Floats
    multipliers: Floats
    influence: Floats2  # on each combination


class _Variances(Record):
    @interpreted
    def add(
        self, linear: Linear, choices: Choices, room: Floats3, shift: Floats2, out: Floats2
    ) -> None:
        """Add up the scores' squares, or for an F their cross-products. `room` is from `weigh`."""
        raise NotImplementedError


class _Studentized(Linear):
    transform: Floats2  # from the shift to each combination's change, in its own scale
    scales: Floats  # of the standard errors; or none, for a test
    noise: Floats  # the variances below which they are taken for 0
    variances: _Variances

    @kernel
    def compute(self, key: Key, first: int, count: int, out: Floats2) -> None:
        self.of_choices(self.sampler.choose(key, first, count, out.shape[1]), out)

    @kernel
    def of_choices(self, choices: Choices, out: Floats2) -> None:
        wanted, width, tests = self.transform.shape[0], out.shape[1], self.scales.size == 0
        shift = empty((self.loadings.shape[0], width), np.float64)
        variances = zeros((triangle(wanted) if tests else wanted, width), np.float64)
        self.variances.add(self, choices, weigh(self, choices, shift), shift, variances)
        if tests and wanted > 1:
            _wald(product(self.transform, shift), variances, self.noise, out)
            return
        changes = product(self.transform, shift) if tests else variances
        for j in range(wanted):
            for r in range(j * width, (j + 1) * width):
                error = (
                    0.0 if get(variances, r) < get(self.noise, j) else math.sqrt(get(variances, r))
                )
                put(out, r, get(changes, r) / error if tests else error * get(self.scales, j))


@kernel
def _wald(changes: Floats2, covariances: Floats2, noise: Floats, out: Floats2) -> None:
    """Give Wald's statistic over its degrees of freedom, which is infinite if nothing varies."""
    wanted, width = changes.shape
    floors, solved = empty((wanted, 16), np.float64), empty((wanted, 16), np.float64)
    matrix = empty((triangle(wanted), 16), np.float64)
    for r in range(0, width, 16):
        copy_columns(changes, r, 16, solved, 0)
        copy_columns(covariances, r, 16, matrix, 0)
        varies = splat(0.0, 16)
        for j in range(wanted):
            own = load(matrix, 16 * (triangle(j) + j), 16)
            store(floors, 16 * j, fma(own, _VANISHED, get(noise, j)))
            varies = where(own < get(noise, j), varies, 1.0)
        factorise(matrix, floors)
        solve(matrix, solved)
        total = splat(0.0, 16)
        for j in range(wanted):
            own = where(reciprocals(matrix, j) == 0, np.nan, load(solved, 16 * j, 16))
            total = fma(own, load(changes, j * width + r, 16), total)
        store(out, r, where(varies > 0, total / wanted, np.inf))


@kernel
def _add_moments(scores: Floats3, units: int, column: int, out: Floats2) -> None:
    """Add to `out` the squares of scores (combinations x units x replicates), or all products."""
    (wanted, stride, width), f = scores.shape, 0
    for b in range(wanted):
        for a in range(0 if out.shape[0] > wanted else b, b + 1):
            left, right, at = a * stride * width, b * stride * width, f * out.shape[1] + column
            for r in range(0, width, 4):
                total = load(out, at + r, 4)
                for i in range(r, units * width, width):
                    total = fma(load(scores, left + i, 4), load(scores, right + i, 4), total)
                store(out, at + r, total)
            f += 1


class _ByCluster(_Variances):
    """A score is ``own * weight - shared @ shift``, or without `own`, ``shared @ weights``."""

    own: Floats2
    shared: Floats3

    @kernel
    def add(
        self, linear: Linear, choices: Choices, room: Floats3, shift: Floats2, out: Floats2
    ) -> None:
        (wanted, _, units), width, own = self.shared.shape, out.shape[1], self.own
        joint, moved = out.shape[0] > wanted, empty((shift.shape[0], 16), np.float64)
        scores = empty((wanted if joint else 1, min(units, _AT_ONCE), 16), np.float64)
        for low in range(0, units, STRETCH):
            weights = spread(linear, choices, low, room) if units > STRETCH else room
            for r in range(0, width, 16):
                copy_columns(shift, r, 16, moved, 0)
                for first in range(0, weights.shape[1], _AT_ONCE):
                    sheet = weights[r // 16][first : first + _AT_ONCE]
                    for j in range(wanted):
                        found, total = (
                            scores[j * joint][: sheet.shape[0]],
                            load(out, j * width + r, 16),
                        )
                        combine(
                            moved if own.size else weights[r // 16],
                            self.shared[j],
                            low + first,
                            found,
                        )
                        for i in range(sheet.shape[0]):
                            factor = -get(own, j * units + low + first + i) if own.size else 0.0
                            score = fma(load(sheet, 16 * i, 16), factor, load(found, 16 * i, 16))
                            total = fma(score, score, total)
                            if joint:
                                store(found, 16 * i, score)
                        if not joint:
                            store(out, j * width + r, total)
                    if joint:
                        _add_moments(scores, sheet.shape[0], r, out)


class _ByRow(_Variances):
    """A row's score is its influence times its residual, which all the combinations share."""

    parts: _Parts
    rows: Floats2  # their coordinates, negated
    squared_influence: Floats2  # none, for an F

    @kernel
    def add(
        self, linear: Linear, choices: Choices, room: Floats3, shift: Floats2, out: Floats2
    ) -> None:
        (n, terms), width, multipliers = self.rows.shape, out.shape[1], self.parts.multipliers
        own = empty((terms, 16), np.float64)
        for low in range(0, n, STRETCH):
            weights = spread(linear, choices, low, room) if n > STRETCH else room
            units = weights.shape[1]
            for r in range(0, width, 16):
                copy_columns(shift, r, 16, own, 0)
                for i in range(0, units, 2):
                    j = min(i + 1, units - 1)
                    first = load(weights, r * units + 16 * i, 16) * get(multipliers, low + i)
                    second = load(weights, r * units + 16 * j, 16) * get(multipliers, low + j)
                    at, step = (low + i) * terms, (j - i) * terms
                    first, second = two_rows(self.rows, at, step, own, 0, terms, (first, second))
                    store(weights, r * units + 16 * i, first * first)
                    store(weights, r * units + 16 * j, second * second)
            _add_rows(self, low, weights, out)


@kernel
def _add_rows(rows: _ByRow, low: int, squares: Floats3, out: Floats2) -> None:
    weights, units = RealWeights(squares), squares.shape[1]
    if rows.squared_influence.size:
        weights.multiply(rows.squared_influence, low, 0, units, True, out)
    else:
        add_products(rows.parts.influence, low, weights, units, True, out)


class _Swept(_Variances):
    """Each resample moves the absorbed effects too, so they are taken out of it again."""

    parts: _Parts
    projector: Projector

    @kernel
    def add(
        self, linear: Linear, choices: Choices, room: Floats3, shift: Floats2, out: Floats2
    ) -> None:
        (terms, units), wanted = linear.loadings.shape, self.parts.influence.shape[0]
        weights, own = empty((units, 4), np.float64), empty((terms, 4), np.float64)
        scores = empty((wanted, units, 4), np.float64)
        for r in range(0, out.shape[1], 4):
            for low in range(0, units, STRETCH):
                sheet = (spread(linear, choices, low, room) if units > STRETCH else room)[r // 16]
                for i in range(sheet.shape[0]):
                    store(weights, 4 * (low + i), load(sheet, 16 * i + r % 16, 4))
            copy_columns(shift, r, 4, own, 0)
            _swept_scores(self.parts, self.projector, weights, own, scores)
            _add_moments(scores, units, r, out)


@kernel
def _swept_scores(
    parts: _Parts, projector: Projector, weights: Floats2, shift: Floats2, out: Floats3
) -> None:
    """Give the units' scores in four resamples, from their weights and the fits' shifts."""
    order, owners, roots = projector.effects.order, parts.sampler.owners, parts.roots
    coordinates, multipliers, influence = parts.coordinates, parts.multipliers, parts.influence
    (terms, n), (wanted, units, _) = coordinates.shape, out.shape
    values = empty((n, 4), np.float64)
    for i in range(n):
        row = get(order, i)
        rest = load(weights, 4 * get(owners, row), 4) * get(multipliers, row)
        for k in range(terms):
            rest = fma(load(shift, 4 * k, 4), -get(coordinates, k * n + row), rest)
        store(values, 4 * i, rest * (1 / get(roots, row) if get(roots, row) else 0.0))
    sweep(projector, values)
    for i in range(out.size):
        put(out, i, 0.0)
    for j in range(wanted):
        for i in range(n):
            row = get(order, i)
            at, factor = 4 * (j * units + get(owners, row)), get(influence, j * n + row)
            store(out, at, fma(load(values, 4 * i, 4), factor * get(roots, row), load(out, at, 4)))


@kernel
def _tabulate(parts: _Parts, projector: Projector, loadings: Floats2) -> Floats3:
    """Find what each cluster's weight adds to each cluster's score."""
    (terms, units), wanted = loadings.shape, parts.influence.shape[0]
    out, scores = empty((wanted, units, units), np.float64), empty((wanted, units, 4), np.float64)
    weights, shift = zeros((units, 4), np.float64), zeros((terms, 4), np.float64)
    for first in range(0, units, 4):
        count = min(4, units - first)
        for r in range(count):
            weights[first + r, r] = 1.0
        copy_columns(loadings, first, count, shift, 0)
        _swept_scores(parts, projector, weights, shift, scores)
        for r in range(count):
            weights[first + r, r] = 0.0
            for j in range(wanted):
                for unit in range(units):
                    out[j, first + r, unit] = scores[j, unit, r]
    return out
