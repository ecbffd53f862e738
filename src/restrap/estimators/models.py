"""What the estimators of all models have in common."""

import math

import numpy as np

from restrap.compiler import (
    Bytes3,
    Floats,
    Floats2,
    Floats3,
    Indices,
    Ints,
    Key,
    Record,
    empty,
    interpreted,
    kernel,
)
from restrap.estimators.base import Estimator, Reducer, by_tiles
from restrap.kernels.designs import Design
from restrap.kernels.least_squares import BLOCK, Transform
from restrap.kernels.lists import copy_columns
from restrap.kernels.symmetric import add_outer_products, add_products, add_to
from restrap.kernels.vector import fma, get, load, put, splat, store
from restrap.kernels.weighted import RealWeights, Weights
from restrap.schemes.sampler import Sampler, rounded_to_tiles, whole_tiles


class Solution(Record):
    """Sixteen fits, each to the data under weights of its own."""

    coordinates: Floats2
    factor: Floats2  # of the Hessians, as in `kernels.symmetric`
    singular: int  # a bit for each fit that is too nearly singular to trust

    @interpreted
    def scores(self, first: int, out: Floats3) -> None:
        """Give the scores (units x coordinates x 16) of some units, for a weight of 1 each."""
        raise NotImplementedError

    @kernel
    def add_meat(
        self, first: int, weights: Floats2, ends: Ints, meat: Floats2, totals: Floats3
    ) -> None:
        """Add up the weighted outer products of the scores of some units, from `first`.

        Also add the weighted scores to `totals`, for each run of those units up to one of `ends`.
        The `weights` may be overwritten.
        """
        _add_meat(self, first, weights, ends, meat, totals)

    @kernel
    def given(self, inverse: Floats3, counts: Bytes3) -> "Solution":
        """Get ready to give scores, which may depend on the inverse Hessians and the counts."""
        return self

    @kernel
    def hc3(self, directions: Floats2, counts: Bytes3, out: Floats2) -> None:
        """Give the HC3 variances along some directions. Any that stay negative go by `scores`."""


@kernel
def _add_meat(
    solution: Solution, first: int, weights: Floats2, ends: Ints, meat: Floats2, totals: Floats3
) -> None:
    terms = totals.shape[1]
    scores = empty((weights.shape[0], terms, 16), np.float64)
    solution.scores(first, scores)
    add_outer_products(scores, weights, meat)
    for run in range(ends.size):
        for k in range(terms):
            total = splat(0.0, 16)
            for i in range(ends[run - 1] if run else 0, ends[run]):
                total = fma(
                    load(scores, 16 * (i * terms + k), 16), load(weights, 16 * i, 16), total
                )
            add_to(totals, run * terms + k, total, 1.0)


class ByResiduals(Solution):
    """A row's score is its predictors times some kind of residual."""

    columns: Floats2
    starts: Ints  # of the units

    @interpreted
    def residuals(self, first: int, out: Floats2) -> None:
        raise NotImplementedError

    @kernel
    def scores(self, first: int, out: Floats3) -> None:
        (count, terms, _), starts, unit = out.shape, self.starts[first:], 0
        columns, room = self.columns, empty((BLOCK, 16), np.float64)
        for low in range(starts[0], starts[count], BLOCK):
            residuals = room[: starts[count] - low]
            self.residuals(low, residuals)
            for i in range(low, low + residuals.shape[0]):
                unit += i == get(starts, unit + 1)
                residual, fresh = load(room, 16 * (i - low), 16), i == get(starts, unit)
                for k in range(terms):
                    at, value = 16 * (unit * terms + k), get(columns, k * columns.shape[1] + i)
                    store(
                        out,
                        at,
                        residual * value if fresh else fma(residual, value, load(out, at, 16)),
                    )

    @kernel
    def add_meat(
        self, first: int, weights: Floats2, ends: Ints, meat: Floats2, totals: Floats3
    ) -> None:
        columns, count, terms = self.columns, weights.shape[0], totals.shape[1]
        if self.starts.size <= columns.shape[1]:  # the units are clusters
            _add_meat(self, first, weights, ends, meat, totals)
            return
        squares = empty((1, count, 16), np.float64)
        self.residuals(first, squares[0])
        for i in range(0, 16 * count, 16):
            store(weights, i, load(weights, i, 16) * load(squares, i, 16))
            store(squares, i, load(weights, i, 16) * load(squares, i, 16))
        add_products(columns, first, RealWeights(squares), count, True, meat)
        for run in range(ends.size):
            for k in range(terms):
                total, at = splat(0.0, 16), k * columns.shape[1] + first
                for i in range(ends[run - 1] if run else 0, ends[run]):
                    total = fma(load(weights, 16 * i, 16), get(columns, at + i), total)
                add_to(totals, run * terms + k, total, 1.0)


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
    def fitter(self, table: Floats2, starts: Ints) -> Fitter:
        """Unit u holds the rows from ``starts[u]`` on. With no units, there will be no scores."""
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
