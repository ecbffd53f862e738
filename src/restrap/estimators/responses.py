"""Statistics of a redrawn response, where the predictors stay and so the fit is linear in it."""

import math

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Floats3,
    Ints,
    Key,
    empty,
    inline,
    interpreted,
    kernel,
    reshaped,
    zeros,
)
from restrap.estimators.base import Estimator, Reducer
from restrap.kernels.least_squares import (
    add_squared_scores,
    basis,
    fit,
    leverages,
    one_minus_leverage,
    product,
)
from restrap.kernels.lists import copy_columns, sum_lists
from restrap.kernels.totals import power_of_two
from restrap.kernels.vector import fma, get, load, put, store
from restrap.kernels.weighted import RealWeights
from restrap.schemes.responses import Choices, Responses
from restrap.schemes.sampler import Sampler, Shape, rounded_to_tiles, whole_tiles

_STRETCH = 2048  # units whose weights are written out at a time


class _Linear(Reducer):
    sampler: Responses
    values: Floats  # that the weights take
    loadings: Floats2  # the sums wanted are loadings @ weights

    @interpreted
    def compute(self, choices: Choices, out: Floats2) -> None:
        """Fill `out` (outputs x a multiple of 16 replicates)."""
        raise NotImplementedError

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        tile, end, units = self.sampler.shape.tile, start + count, self.loadings.shape[1]
        step = rounded_to_tiles(tile, max((1 << 15) // units, min(16, (1 << 22) // units)))
        for first in range(start - start % tile, end, step):
            skip = max(start - first, 0)
            _fill_tiles(
                self, key, first, skip, min(step, end - first), out, to + first + skip - start
            )


@kernel
def _fill_tiles(
    linear: _Linear, key: Key, first: int, skip: int, count: int, out: Floats2, to: int
) -> None:
    width = whole_tiles(linear.sampler.shape.tile, first, count)[1]
    values = empty((out.shape[0], width), np.float64)
    linear.compute(linear.sampler.choose(key, first, count, width), values)
    copy_columns(values, skip, count - skip, out, to)


@inline
def _spread(linear: _Linear, choices: Choices, low: int, room: Array) -> Array:
    weights = reshaped(room, (room.shape[0], min(_STRETCH, linear.loadings.shape[1] - low), 16))
    choices.spread(linear.values, low, weights)
    return weights


@kernel
def _weigh(linear: _Linear, choices: Choices, out: Floats2) -> Floats3:
    """Compute the sums, and give the last stretch of weights."""
    units = linear.loadings.shape[1]
    room = empty((out.shape[1] // 16, min(_STRETCH, units), 16), np.float64)
    for low in range(0, units, _STRETCH):
        weights = _spread(linear, choices, low, room)
        RealWeights(weights).multiply(linear.loadings, low, 0, weights.shape[1], low > 0, out)
    return room


@kernel
def _by_unit(sampler: Responses, features: Floats2, factors: Floats, out: Floats2) -> None:
    """Sum over each unit's rows as many of the features as `out` has room for, times `factors`."""
    own = empty((1, factors.size), np.float64)
    for f in range(out.shape[0]):
        for i in range(factors.size):
            put(own, i, get(features, f * factors.size + i) * get(factors, i))
        sum_lists(
            own, sampler.members, sampler.starts, False, 0, reshaped(out[f], (1, 1, out.shape[1]))
        )


class _OfResponses(Estimator):
    sampler: Responses

    def cost(self, shape: Shape) -> float:
        return 5 + shape.draws * (0.3 + 0.2 * self.columns)


class Refit(_OfResponses):
    """The coefficients."""

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        coefficients = fit(table, 0, table.shape[1], self.sampler.intercept).coefficients
        copy_columns(reshaped(coefficients, (self.terms, 1)), 0, 1, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        own, fitted = self.sampler, fit(table, 0, table.shape[1], self.sampler.intercept)
        coordinates = basis(fitted, table, 0, table.shape[1])
        multipliers, values = own.adjust(coordinates[self.terms], leverages(coordinates))
        loadings = empty((self.terms, own.starts.size - 1), np.float64)
        _by_unit(own, product(fitted.transform, coordinates), multipliers, loadings)
        return _Shifted(own, values, loadings, fitted.coefficients)


class _Shifted(_Linear):
    coefficients: Floats

    @kernel
    def compute(self, choices: Choices, out: Floats2) -> None:
        _weigh(self, choices, out)
        for j in range(out.shape[0]):
            for r in range(j * out.shape[1], (j + 1) * out.shape[1]):
                put(out, r, get(out, r) + get(self.coefficients, j))


class Scores(_OfResponses):
    """The robust standard errors of the terms from `term` on, or its t statistic, without refitting.

    The t statistic's resamples come from the fit in which that term is held at `value`.
    """

    term: int = 0
    tests: bool = False
    value: float = 0.0

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """The data is the resample whose weights are all 1, so that it ties with its like."""
        values = empty((self.terms, 16), np.float64)
        _score(self, table, True).compute(Choices(), values)
        copy_columns(values, 0, 1, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _score(self, table, False)


@inline
def _largest(values: Array) -> float:
    top = 0.0
    for i in range(values.size):
        top = max(top, abs(get(values, i)))
    return top


@kernel
def _score(scores: Scores, table: Floats2, observed: bool) -> _Linear:
    sampler, n, wanted = scores.sampler, table.shape[1], scores.terms
    fitted, units = fit(table, 0, n, sampler.intercept), sampler.starts.size - 1
    coordinates, terms = basis(fitted, table, 0, n), fitted.coefficients.size
    leverage = leverages(coordinates)
    residuals = coordinates[terms]
    inflation = empty(n, np.float64)
    correction = math.sqrt(units / (units - 1) * (n - 1) / (n - terms))  # Stata's CR1
    for i in range(n):
        inflation[i] = correction if sampler.clustered else 1 / one_minus_leverage(leverage[i])
    transform, scales = empty((wanted, terms), np.float64), empty(wanted, np.float64)
    for j in range(wanted):
        own = fitted.transform[scores.term + j]
        scales[j] = power_of_two(_largest(own))
        for k in range(terms):
            transform[j, k] = own[k] / scales[j]
    influence = product(transform, coordinates)
    if scores.tests:
        gap, length = (fitted.coefficients[scores.term] - scores.value) / scales[0], 0.0
        for i in range(n):
            length += get(influence, i) ** 2
        for i in range(n):
            residuals[i] += gap * get(influence, i) / length
            leverage[i] -= get(influence, i) ** 2 / length
    size = power_of_two(_largest(residuals))
    perfect = size < 2.0**-49 * _largest(table[table.shape[0] - 1])  # which leaves only rounding
    for i in range(n):
        residuals[i] = 0.0 if perfect else residuals[i] / size
    multipliers, values = (
        (residuals, residuals) if observed else sampler.adjust(residuals, leverage)
    )
    loadings, own_part = empty((terms, units), np.float64), empty((wanted, units), np.float64)
    _by_unit(sampler, coordinates, multipliers, loadings)
    shared = empty((wanted if sampler.clustered else 0, terms, units), np.float64)
    for j in range(wanted):
        scales[j] *= size
        for i in range(n):
            influence[j, i] *= inflation[i]
            if not sampler.clustered:
                own_part[j, i] = influence[j, i] ** 2
        if sampler.clustered:
            _by_unit(sampler, coordinates, influence[j], shared[j])
    scales = scales[:0] if scores.tests else scales
    if not sampler.clustered:
        return _ByRow(
            sampler, values, loadings, transform, scales, own_part, multipliers, coordinates[:terms]
        )
    _by_unit(sampler, influence, multipliers, own_part)
    return _ByCluster(sampler, values, loadings, transform, scales, own_part, shared)


class _Studentized(_Linear):
    """A resample moves the fit by a `shift`, in the orthonormal basis, which changes the scores."""

    transform: Floats2  # from the shift to each term's change, in that term's scale
    scales: Floats  # of the standard errors; or none, for t statistics

    @interpreted
    def add_squares(self, low: int, weights: Floats3, shift: Floats2, out: Floats2) -> None:
        """Add the squared scores of the units from `low`. It may overwrite their weights."""
        raise NotImplementedError

    @kernel
    def compute(self, choices: Choices, out: Floats2) -> None:
        (terms, units), width = self.loadings.shape, out.shape[1]
        shift, squares = empty((terms, width), np.float64), zeros(out.shape, np.float64)
        room = _weigh(self, choices, shift)
        for low in range(0, units, _STRETCH):
            self.add_squares(
                low, _spread(self, choices, low, room) if units > _STRETCH else room, shift, squares
            )
        changes = squares if self.scales.size else product(self.transform, shift)
        for j in range(out.shape[0]):
            for r in range(j * width, (j + 1) * width):
                error = math.sqrt(get(squares, r))
                put(
                    out,
                    r,
                    error * get(self.scales, j) if self.scales.size else get(changes, r) / error,
                )


class _ByCluster(_Studentized):
    """A cluster's score for a term is ``own * weight - shared @ shift``."""

    own: Floats2
    shared: Floats3

    @kernel
    def add_squares(self, low: int, weights: Floats3, shift: Floats2, out: Floats2) -> None:
        for j in range(out.shape[0]):
            add_squared_scores(self.own[j], self.shared[j], low, weights, shift, out[j])


class _ByRow(_Studentized):
    """A row's score is its influence times its residual, which all the terms share."""

    squared_influence: Floats2
    multipliers: Floats
    coordinates: Floats2

    @kernel
    def add_squares(self, low: int, weights: Floats3, shift: Floats2, out: Floats2) -> None:
        (terms, n), units, width = self.coordinates.shape, weights.shape[1], out.shape[1]
        coordinates, multipliers = self.coordinates, self.multipliers
        for r in range(0, width, 16):
            for i in range(units):
                residual = load(weights, r * units + 16 * i, 16) * -get(multipliers, low + i)
                for j in range(terms):
                    residual = fma(
                        load(shift, j * width + r, 16), get(coordinates, j * n + low + i), residual
                    )
                store(weights, r * units + 16 * i, residual * residual)
        RealWeights(weights).multiply(self.squared_influence, low, 0, units, True, out)
