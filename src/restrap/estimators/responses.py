"""Statistics of a redrawn response, where the predictors stay and so the fit is linear in it."""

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
    kernel,
    reshaped,
)
from restrap.estimators.base import Estimator, Reducer
from restrap.estimators.models import Tiled
from restrap.kernels.least_squares import product
from restrap.kernels.lists import copy_columns, sum_lists
from restrap.kernels.vector import get, put
from restrap.kernels.weighted import RealWeights
from restrap.schemes.responses import Choices, Responses
from restrap.schemes.sampler import Sampler, Shape, rounded_to_tiles

STRETCH = 2048  # units whose weights are written out at a time
_CACHED = 128  # units whose weights stay in L1 cache
_MOST_DRAWN = 1 << 24  # positions of residuals that are held at once


class Linear(Tiled):
    sampler: Responses
    values: Floats  # that the weights take
    loadings: Floats2  # the sums wanted are loadings @ weights

    @kernel
    def most_at_once(self) -> int:
        """Take as many as have their weights stay in cache; or sixteen, if memory allows."""
        units = self.loadings.shape[1]
        return max((1 << 15) // units, min(16, _MOST_DRAWN // units))


@inline
def spread(linear: Linear, choices: Choices, low: int, room: Array) -> Array:
    weights = reshaped(
        room, (room.shape[0], min(room.shape[1], linear.loadings.shape[1] - low), 16)
    )
    choices.spread(linear.values, low, weights)
    return weights


@kernel
def weigh(linear: Linear, choices: Choices, out: Floats2) -> Floats3:
    """Compute the sums, and give room for a stretch of weights, which holds them if that is all."""
    units = linear.loadings.shape[1]
    room = empty((out.shape[1] // 16, min(STRETCH, units), 16), np.float64)
    step = units if units <= STRETCH else _CACHED
    for low in range(0, units, step):
        weights = spread(linear, choices, low, reshaped(room, (room.shape[0], step, 16)))
        RealWeights(weights).multiply(linear.loadings, low, 0, weights.shape[1], low > 0, out)
    return room


@kernel
def by_unit(sampler: Responses, features: Floats2, factors: Floats, out: Floats2) -> None:
    """Sum over each unit's rows as many of the features as `out` has room for, times `factors`."""
    room = empty((1, factors.size if sampler.clustered else 0), np.float64)
    for f in range(out.shape[0]):
        own = room if sampler.clustered else out[f : f + 1]
        for i in range(factors.size):
            put(own, i, get(features, f * factors.size + i) * get(factors, i))
        if sampler.clustered:
            sums = reshaped(out[f], (1, 1, out.shape[1]))
            sum_lists(own, sampler.members, sampler.starts, False, 0, sums)


class OfResponses(Estimator):
    sampler: Responses

    def cost(self, shape: Shape) -> float:
        return 5 + shape.draws * (0.3 + 0.2 * self.columns)

    def batch(self, shape: Shape) -> int:
        """Fewer than sixteen replicates take about as long as sixteen."""
        return rounded_to_tiles(shape.tile, min(16, _MOST_DRAWN // shape.draws))


class Refit(OfResponses):
    """The coefficients."""

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        coefficients = self.sampler.design.decompose(table, False).coefficients
        copy_columns(reshaped(coefficients, (self.terms, 1)), 0, 1, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        own = self.sampler
        fitted = own.design.decompose(table, not own.clustered)
        coordinates = fitted.coordinates
        multipliers, values = own.adjust(coordinates[self.terms], fitted.leverage)
        loadings = empty((self.terms, own.starts.size - 1), np.float64)
        by_unit(own, product(fitted.transform, coordinates), multipliers, loadings)
        return _Shifted(own, values, loadings, fitted.coefficients)


class _Shifted(Linear):
    coefficients: Floats

    @kernel
    def compute(self, key: Key, first: int, count: int, out: Floats2) -> None:
        weigh(self, self.sampler.choose(key, first, count, out.shape[1]), out)
        for j in range(out.shape[0]):
            for r in range(j * out.shape[1], (j + 1) * out.shape[1]):
                put(out, r, get(out, r) + get(self.coefficients, j))
