"""Least squares with absorbed effects, on resampled rows."""

import dataclasses
import math

import numpy as np

from restrap.compiler import (
    Floats,
    Floats2,
    Floats3,
    Indices,
    Ints,
    Key,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.estimators.base import Estimator, Reducer, Units
from restrap.estimators.models import ModelFit
from restrap.estimators.panels import PanelFitter, is_panel
from restrap.estimators.refits import (
    Fitter,
    Refitted,
    SandwichErrors,
    Solution,
    owners_of,
    singular_fits,
)
from restrap.estimators.regression import FromSums
from restrap.estimators.sandwich import Sandwich
from restrap.kernels.designs import (
    AbsorbedDesign,
    Design,
    Within,
    fit_within,
    is_direct,
    level_numbers,
    projector_for,
    sorted_weights,
)
from restrap.kernels.effects import (
    REDUNDANT,
    Projector,
    demean,
    effects_of,
    is_main_nested,
    projector_of,
    sweep,
)
from restrap.kernels.lists import copy_columns
from restrap.kernels.orthogonal import ROUNDING, length_of
from restrap.kernels.symmetric import factorise, reciprocal, solve, triangle
from restrap.kernels.totals import power_of_two
from restrap.kernels.vector import fma, get, load, put, splat, store
from restrap.kernels.weighted import Weights
from restrap.schemes.sampler import Sampler, Shape
from restrap.schemes.several import Grouped

_MOST_DUMMIES = 1 << 23  # values that may be written out for the minor factors


class AbsorbedCoefficients(Refitted):
    absorbed: AbsorbedDesign
    panel: bool = False  # whether `is_panel` is known to hold

    def design(self) -> Design:
        return self.absorbed

    @kernel
    def fitter(self, table: Floats2) -> Fitter:
        within = fit_within(self.absorbed, table, False)
        size = power_of_two(length_of(within.residuals, within.weights))
        _scale(within.residuals, 1 / size)  # so that the squares of scores stay in range
        _scale(within.estimate, 1 / size)
        for row in range(self.terms):
            _scale(within.whitening.transform[row], size)
        if self.panel:
            return PanelFitter(within.whitening, within.estimate, within)
        places = empty(table.shape[1], np.int32)
        for i, row in enumerate(within.effects.order):
            places[row] = i
        return _Sweeper(within.whitening, within.estimate, within, places)

    def under(self, sampler: Sampler) -> Estimator:
        own = super().under(sampler)
        if (
            not isinstance(sampler, Grouped)
            or sampler.shape.regular
            or sampler.shape.sizes.size > 1
        ):
            return own
        panel, owners = dataclasses.replace(own, panel=True), sampler.owners.astype(np.int64)  # type: ignore[call-arg]
        return _ByCluster(self.columns, self.terms, own, panel, self.absorbed, owners)

    def errors(self, units: Units) -> Estimator | None:
        own = super().errors(units)
        if not isinstance(own, SandwichErrors):
            return None
        panel = dataclasses.replace(own, model=dataclasses.replace(self, panel=True))
        return _ClusterErrors(self.columns, self.terms, own, panel, self.absorbed)

    def cost(self, shape: Shape) -> float:
        each = self.absorbed.factors * (2 + self.terms) + self.terms**2 / 8
        return shape.length * each * (1 if self.counted else 20)


@inline
def _scale(values: Floats, factor: float) -> None:
    for i in range(values.size):
        put(values, i, get(values, i) * factor)


class _Sweeper(Fitter):
    within: Within
    places: Indices  # of each row among the sorted ones

    @kernel
    def refit(self, weights: Weights, column: int, owners: Ints, scores: Floats3) -> Solution:
        rank = self.estimate.size
        solution = Solution(
            empty((rank, 16), np.float64), empty((triangle(rank), 16), np.float64), 0
        )
        for first in range(0, 16, 4):
            _refit_four(self, weights, column, first, owners, scores, solution)
        return Solution(solution.coordinates, solution.factor, singular_fits(solution.factor, rank))


@kernel
def _projector(sweeper: _Sweeper, weights: Weights, column: int, first: int) -> Projector:
    places, prior, effects = (
        sweeper.places,
        sweeper.within.weights,
        sweeper.within.effects,
    )
    own, scratch = empty((places.size, 4), np.float64), empty(16 * 128, np.float64)
    for low in range(0, places.size, 128):
        length = min(128, places.size - low)
        sheet = weights.sheet(low, length, column, scratch)
        for i in range(length):
            place = get(places, low + i)
            store(own, 4 * place, load(sheet, 16 * i + first, 4) * get(prior, place))
    return projector_of(effects, own, is_direct(effects.levels, places.size))


@kernel
def _swept(projector: Projector, column: Floats, out: Floats2) -> None:
    for i in range(column.size):
        store(out, 4 * i, splat(get(column, i), 4))
    sweep(projector, out)


@kernel
def _cross(values: Floats2, weights: Floats2, column: Floats, out: Floats) -> None:
    even = odd = splat(0.0, 4)
    for i in range(column.size):
        weighted = load(values, 4 * i, 4) * load(weights, 4 * i, 4)
        even, odd = odd, fma(weighted, get(column, i), even)
    store(out, 0, even + odd)


@kernel
def _refit_four(
    sweeper: _Sweeper,
    weights: Weights,
    column: int,
    first: int,
    owners: Ints,
    scores: Floats3,
    out: Solution,
) -> None:
    """Sweeping is a projection, so a cross-product needs only one of its columns swept."""
    projector, within = _projector(sweeper, weights, column, first), sweeper.within
    basis, order = sweeper.whitening.basis, within.effects.order
    rank, n = basis.shape
    values, factor = empty((n, 4), np.float64), empty((triangle(rank), 4), np.float64)
    shift, floors = empty((rank, 4), np.float64), empty((rank, 4), np.float64)
    for b in range(rank):
        _swept(projector, basis[b], values)
        for a in range(b + 1):
            _cross(values, projector.weights, basis[a], factor[triangle(b) + a])
        _cross(values, projector.weights, within.residuals, shift[b])
        store(floors, 4 * b, splat(REDUNDANT, 4))
    factorise(factor, floors)
    solve(factor, shift)
    copy_columns(factor, 0, 4, out.factor, first)
    for k in range(rank):
        store(out.coordinates, 16 * k + first, load(shift, 4 * k, 4) + sweeper.estimate[k])
    if not owners.size:
        return
    residuals, prior = empty((n, 4), np.float64), within.weights
    for i in range(n):
        rest = splat(get(within.residuals, i), 4)
        for k in range(rank):
            rest = fma(load(shift, 4 * k, 4), -get(basis, k * n + i), rest)
        store(residuals, 4 * i, rest)
    sweep(projector, residuals)
    for k in range(rank - 1, -1, -1):
        if k < rank - 1:
            _swept(projector, basis[k], values)
        for i in range(n):
            place = 16 * (get(owners, get(order, i)) * rank + k) + first
            score = load(values, 4 * i, 4) * load(residuals, 4 * i, 4)
            store(scores, place, fma(score, get(prior, i), load(scores, place, 4)))


@kernel
def _demeaned(design: AbsorbedDesign, table: Floats2, owners: Ints) -> Floats2:
    """Give a plain table, with the minor factors as dummies, if that pays; or else an empty one.

    Drawing clusters moves no mean of a level that lies within one. So if the main factor's levels
    do, it is taken out once, and replicates need only the clusters' sums.
    """
    effects, n, clusters = effects_of(level_numbers(design, table)), table.shape[1], 0
    terms, levels = table.shape[0] - 1 - design.weighted - design.factors, effects.levels
    for owner in owners:
        clusters = max(clusters, owner + 1)
    products = clusters * triangle(terms + levels)
    pays = levels * n <= _MOST_DUMMIES and products <= min(_MOST_DUMMIES, 4 * n * (1 + terms))
    if (levels and not (pays and is_direct(levels, n))) or not is_main_nested(effects, owners):
        return empty((0, n), np.float64)
    projector = projector_for(effects, sorted_weights(design, table, effects), True)
    kept, dummies = empty(levels, np.int64), 0
    for level in range(levels):
        kept[dummies] = level
        dummies += reciprocal(projector.factor, level, 0) > 0
    out, values = empty((terms + dummies + 1, n), np.float64), zeros((n, 4), np.float64)
    order, minor = effects.order, effects.minor
    for first in range(0, out.shape[0], 4):
        for c in range(first, min(first + 4, out.shape[0])):
            for i in range(n):
                if terms <= c < terms + dummies:
                    value = 0.0
                    for k in range(minor.shape[1]):
                        value += minor[i, k] == kept[c - terms]
                else:
                    value = table[c if c < terms else terms + design.factors, order[i]]
                values[i, c - first] = out[c, order[i]] = value
        demean(projector, values)
        demean(projector, values)
        for c in range(first, min(first + 4, out.shape[0])):
            for i in range(n):  # what is constant within a level must leave exactly nothing
                place, rest = c * n + get(order, i), get(values, 4 * i + c - first)
                rest = rest if abs(rest) > ROUNDING / 64 * abs(get(out, place)) else 0.0
                put(out, place, rest * math.sqrt(get(projector.weights, 4 * i)))
    return out


@kernel
def _is_panel(design: AbsorbedDesign, table: Floats2, owners: Ints) -> bool:
    return is_panel(effects_of(level_numbers(design, table)), owners)


class _ByCluster(ModelFit):
    general: Estimator
    panel: Estimator
    absorbed: AbsorbedDesign
    owners: Ints

    def for_any_rows(self) -> Estimator:
        return self.general

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        self.general.evaluate(table, edges, count, redo, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        plain = _demeaned(self.absorbed, table, self.owners)
        if not plain.size:
            own = self.panel if _is_panel(self.absorbed, table, self.owners) else self.general
            return own.prepare(sampler, table, samples)
        terms = plain.shape[0] - 1
        return _Leading(FromSums(terms + 1, terms, False).prepare(sampler, plain, samples), terms)

    def cost(self, shape: Shape) -> float:
        return self.general.cost(shape) / 4

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, 16)


class _Leading(Reducer):
    """Gives only the first of another's values."""

    inner: Reducer
    terms: int

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        values = empty((self.terms, count), np.float64)
        self.inner.fill(key, start, count, values, 0)
        copy_columns(values[: out.shape[0]], 0, count, out, to)


class _ClusterErrors(Estimator):
    general: SandwichErrors
    panel: SandwichErrors
    absorbed: AbsorbedDesign

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        plain = _demeaned(self.absorbed, table, owners_of(self.general.layout))
        _errors_of(self, table, plain).evaluate(
            plain if plain.size else table, edges, 1, False, out, to
        )

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        plain = _demeaned(self.absorbed, table, owners_of(self.general.layout))
        return _errors_of(self, table, plain).prepare(
            sampler, plain if plain.size else table, samples
        )

    def cost(self, shape: Shape) -> float:
        return self.general.cost(shape) / 4

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, 16)


@kernel
def _errors_of(errors: _ClusterErrors, table: Floats2, plain: Floats2) -> Estimator:
    general, height = errors.general, plain.shape[0]
    if not height:
        panel = _is_panel(errors.absorbed, table, owners_of(general.layout))
        return errors.panel if panel else general
    return Sandwich(height, height - 1, general.layout, general.sampler, False, False)
