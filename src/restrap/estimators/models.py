"""What the estimators of all models have in common."""

import math

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Indices,
    Ints,
    Key,
    Record,
    empty,
    inline,
    interpreted,
    kernel,
)
from restrap.estimators.base import Estimator, Reducer, by_tiles
from restrap.estimators.solutions import Solution
from restrap.kernels.designs import Design
from restrap.kernels.least_squares import Transform
from restrap.kernels.lists import copy_columns, gather
from restrap.kernels.vector import get, put, splat, store
from restrap.kernels.weighted import Weights
from restrap.schemes.sampler import Sampler, rounded_to_tiles, whole_tiles


class Fitter(Record):
    """A model that has been fitted to one data set, ready to be fitted again."""

    coefficients: Floats
    transform: Transform
    order: Indices  # the rows whose weights `refit` takes, or none for all in their own order
    negligible: float  # what rounding can leave of the variance of scores that all vanish

    @interpreted
    def refit(self, weights: Weights, column: int) -> Solution:
        """Fit the sixteen replicates from `column`."""
        raise NotImplementedError

    @kernel
    def noise(self, fits: Solution, out: Floats) -> None:
        """Give for each fit the variance below which it is taken for 0."""
        store(out, 0, splat(self.negligible, 16))


class ModelFit(Estimator):
    """The coefficients of a model."""

    @interpreted
    def coefficients(self, table: Floats2, low: int, high: int) -> Floats:
        """Fit the rows from `low` to `high`."""
        raise NotImplementedError

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        groups = (edges.size - 1) // count
        for g in range(groups):
            own = out[g * self.terms : (g + 1) * self.terms]
            for r in range(count):
                at, missing = r * groups + g, True  # a fit with some values has all that exist
                for j in range(self.terms if redo else 0):
                    missing &= math.isnan(get(own, j * own.shape[1] + to + r))
                if missing:
                    _fit(self, table, get(edges, at), get(edges, at + 1), own, to + r)

    @interpreted
    def fitter(self, table: Floats2, typical: Indices, starts: Ints) -> Fitter:
        """Unit u holds the rows from ``starts[u]`` on. With no units, there will be no scores.

        `typical` is empty, or lists for each row the one that stands for it in choosing a basis.
        """
        raise NotImplementedError

    def design(self) -> Design | None:
        """Give its kind of least squares, if it is linear in the response."""
        return None

    def reads_every_row(self, sampler: Sampler) -> bool:
        """Say whether a replicate costs a pass over the data, however few rows it changes."""
        return False

    def for_any_rows(self) -> Estimator:
        """Give its form that relies on no labels of the data, for bootstraps of resamples."""
        return self


@inline
def picked(table: Array, typical: Array) -> Array:
    return gather(table, typical) if typical.size else table


@kernel
def _fit(model: ModelFit, table: Floats2, low: int, high: int, out: Floats2, to: int) -> None:
    coefficients = model.coefficients(table, low, high)
    for j in range(coefficients.size):
        put(out, j * out.shape[1] + to, get(coefficients, j))


class Tiled(Reducer):
    """Computes whole tiles of replicates, of which the caller may want only some."""

    sampler: Sampler

    @kernel
    def most_at_once(self) -> int:
        """Count the replicates to compute together, unless a tile has more."""
        return 16

    @interpreted
    def compute(self, key: Key, first: int, count: int, out: Floats2) -> None:
        """Fill `out` (outputs x a multiple of 16) with replicates from the start of a tile."""
        raise NotImplementedError

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        tile = self.sampler.shape.tile
        step = rounded_to_tiles(tile, self.most_at_once())
        by_tiles(_fill_tiles, self, tile, step, key, start, count, out, to)


@kernel
def _fill_tiles(
    reducer: Tiled, key: Key, first: int, skip: int, count: int, out: Floats2, to: int
) -> None:
    width = whole_tiles(reducer.sampler.shape.tile, first, count)[1]
    values = empty((out.shape[0], width), np.float64)
    reducer.compute(key, first, count, values)
    copy_columns(values, skip, count - skip, out, to)


def design_of(estimator: Estimator) -> Design | None:
    return estimator.design() if isinstance(estimator, ModelFit) else None
