"""Models that are fitted again for each resample, to the data's own rows under new weights.

Sixteen replicates are fitted at once, each from the fit of the data, and in a basis that is
orthonormal there. A resample that leaves that basis nearly singular is redone from its rows.
"""

import dataclasses
import math

import numpy as np

from restrap.compiler import (
    Bytes3,
    Floats,
    Floats2,
    Floats3,
    Ints,
    Key,
    Record,
    empty,
    interpreted,
    kernel,
    reshaped,
    zeros,
)
from restrap.estimators.base import Estimator, Gathered, Reducer, Units, from_rows
from restrap.estimators.linearised import drawn, regained, stratum_variance
from restrap.estimators.models import ModelFit
from restrap.kernels.designs import largest
from restrap.kernels.lists import columns, copy_columns, take_rows
from restrap.kernels.orthogonal import Whitening, coefficients_of
from restrap.kernels.symmetric import reciprocal, solve
from restrap.kernels.totals import power_of_two
from restrap.kernels.vector import fma, get, load, put, root, splat, store, where
from restrap.kernels.weighted import CountWeights, RealWeights, Weights
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Shape, is_dense, whole_tiles
from restrap.schemes.weighting import SumsOnly, Weighting

NEARLY_SINGULAR = 2.0**-14  # a pivot's share of that in the data's own fit
_NO_VARIANCE = 2.0**-80  # what rounding leaves of scores that all vanish, in the basis's scale


class Solution(Record):
    """Sixteen fits."""

    coordinates: Floats2
    factor: Floats2  # of the Hessians, as in `kernels.symmetric`
    singular: int  # a bit for each fit that must be redone


@kernel
def singular_fits(factor: Floats2, rank: int) -> int:
    """Give a bit for each fit with a pivot far below 1."""
    singular = 0
    for k in range(rank):
        for r in range(16):
            singular |= (not 0 < reciprocal(factor, k, r) * NEARLY_SINGULAR < 1) << r
    return singular


class Fitter(Record):
    """A model fitted to one data set."""

    whitening: Whitening
    estimate: Floats  # in the orthonormal basis; NaN if there is none

    @interpreted
    def refit(self, weights: Weights, column: int, owners: Ints, scores: Floats3) -> Solution:
        """Fit the sixteen replicates from `column`.

        If there are `owners`, add each row's score to its owner's (units x coordinates x 16).
        """
        raise NotImplementedError


class Unweighted(Weights):
    @kernel
    def sheet(self, unit: int, length: int, column: int, scratch: Floats) -> Floats:
        for i in range(16 * length):
            put(scratch, i, 1.0)
        return scratch


class Refitted(ModelFit):
    counted: bool  # whether the sampler gives each row's weight in a resample
    weighting: Weighting | None  # the source of those, if they are no mere counts

    @interpreted
    def fitter(self, table: Floats2) -> Fitter:
        raise NotImplementedError

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        groups = (edges.size - 1) // count
        for i in range(edges.size - 1):
            own = out[i % groups * self.terms : (i % groups + 1) * self.terms]
            _evaluate(self, table, edges[i], edges[i + 1], own, to + i // groups)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        rows = Gathered(self, sampler, table, False)
        return _Refits(sampler, self.fitter(table), rows, self.weighting) if self.counted else rows

    def under(self, sampler: Sampler) -> Estimator:
        shape, own = sampler.shape, sampler.weighting if isinstance(sampler, SumsOnly) else sampler
        weighting = own if isinstance(own, Weighting) else None
        if sampler.has_rows and shape.sizes.size == 1 and (weighting or is_dense(shape)):
            return dataclasses.replace(self, counted=True, weighting=weighting)
        return self

    def reads_every_row(self, sampler: Sampler) -> bool:
        return True

    def errors(self, units: Units) -> Estimator | None:
        if units.layout.samples.size > 2:
            return None
        return SandwichErrors(self.columns, self.terms, self, *units)

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, 16 if self.counted else 1)


@kernel
def _evaluate(
    model: Refitted, table: Floats2, low: int, high: int, out: Floats2, column: int
) -> None:
    fitter = model.fitter(columns(table, low, high))
    coefficients = coefficients_of(fitter.whitening, fitter.estimate)
    copy_columns(reshaped(coefficients, (coefficients.size, 1)), 0, 1, out, column)


class _BySheet(Reducer):
    sampler: Sampler
    fitter: Fitter

    @kernel
    def draw(self, key: Key, first: int, count: int) -> tuple[Weights, Bytes3]:
        """Give the weights of some replicates, and the counts if that is what they are."""
        return _counts(self.sampler, key, first, count)

    @interpreted
    def compute(self, weights: Weights, counts: Bytes3, column: int, out: Floats2) -> int:
        """Fill `out` (terms x 16), and give a bit for each replicate that must be redone."""
        raise NotImplementedError

    @kernel
    def redo(self, key: Key, replicate: int, out: Floats2, column: int) -> None:
        pass

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        tile, end = self.sampler.shape.tile, start + count
        for first in range(start - start % tile, end, max(tile, 16)):
            low, high = max(start - first, 0), min(max(tile, 16), end - first)
            _fill_tile(self, key, first, low, high, out, to + first - start)


@kernel
def _counts(sampler: Sampler, key: Key, first: int, count: int) -> tuple[Weights, Bytes3]:
    counts = sampler.counts(0, key, first, count, whole_tiles(sampler.shape.tile, first, count)[1])
    return CountWeights(counts), counts


@kernel
def _real(weighting: Weighting, key: Key, first: int, count: int) -> tuple[Weights, Bytes3]:
    given, n = weighting.weights(key, first, count), weighting.shape.source
    sheets, scale = zeros(((count + 15) // 16, n, 16), np.float64), n / weighting.shape.length
    for r in range(count):
        for i in range(n):
            put(sheets, (r & -16) * n + 16 * i + (r & 15), get(given, r * n + i) * scale)
    return RealWeights(sheets), empty((0, 0, 16), np.uint8)


@kernel
def _fill_tile(
    reducer: _BySheet, key: Key, first: int, low: int, high: int, out: Floats2, to: int
) -> None:
    weights, counts = reducer.draw(key, first, high)
    values = empty((out.shape[0], 16), np.float64)
    for sheet in range(low - low % 16, high, 16):
        singular = reducer.compute(weights, counts, sheet, values)
        for r in range(max(low, sheet), min(high, sheet + 16)):
            copy_columns(values, r - sheet, 1, out, to + r)
            if singular >> (r - sheet) & 1:
                reducer.redo(key, first + r, out, to + r)


class _Refits(_BySheet):
    rows: Gathered
    weighting: Weighting | None

    @kernel
    def draw(self, key: Key, first: int, count: int) -> tuple[Weights, Bytes3]:
        if self.weighting:
            return _real(self.weighting, key, first, count)
        return _counts(self.sampler, key, first, count)

    @kernel
    def compute(self, weights: Weights, counts: Bytes3, column: int, out: Floats2) -> int:
        whitening, none = self.fitter.whitening, empty((0, 0, 16), np.float64)
        solution = self.fitter.refit(weights, column, empty(0, np.int64), none)
        for j in range(out.shape[0]):
            total = splat(whitening.undetermined[j], 16)
            for k in range(whitening.transform.shape[1]):
                own = load(solution.coordinates, 16 * k, 16)
                total = fma(own, whitening.transform[j, k], total)
            store(out, 16 * j, total)
        return solution.singular

    @kernel
    def redo(self, key: Key, replicate: int, out: Floats2, column: int) -> None:
        for j in range(out.shape[0]):  # a sampler with no rows leaves these to its caller
            out[j, column] = np.nan
        from_rows(self.rows, key, replicate, 1, out, column, False)


class SandwichErrors(Estimator):
    """From the variance, within strata, of the scores of the rows or clusters that were drawn."""

    model: Refitted
    layout: Jackknife
    sampler: Sampler  # of the units

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _sandwiches(self, table)

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """Only for the data itself."""
        ones = empty((1, self.layout.n_units, 16), np.uint8)
        for i in range(ones.size):
            put(ones, i, 1)
        errors = empty((self.terms, 16), np.float64)
        _sandwiches(self, table).compute(CountWeights(ones), ones, 0, errors)
        copy_columns(errors, 0, 1, out, to)

    def cost(self, shape: Shape) -> float:
        return 2 * self.model.cost(shape)

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, 16)


@kernel
def owners_of(layout: Jackknife) -> Ints:
    """Give the unit of each row of one sample."""
    owners = empty(layout.members.size, np.int64)
    for unit in range(layout.n_units):
        for i in range(layout.edges[unit], layout.edges[unit + 1]):
            owners[layout.members[i]] = unit
    return owners


@kernel
def _sandwiches(errors: SandwichErrors, table: Floats2) -> _BySheet:
    layout = errors.layout
    return _Sandwiches(errors.sampler, errors.model.fitter(table), layout, owners_of(layout))


class _Sandwiches(_BySheet):
    layout: Jackknife
    owners: Ints

    @kernel
    def compute(self, weights: Weights, counts: Bytes3, column: int, out: Floats2) -> int:
        layout, owners, whitening = self.layout, self.owners, self.fitter.whitening
        strata, (terms, rank), units = layout.strata, whitening.transform.shape, layout.n_units
        scores, rows = zeros((units, rank, 16), np.float64), empty(owners.size, np.int32)
        for i in range(owners.size):
            put(rows, i, get(owners, i))
        by_row = CountWeights(take_rows(counts[column // 16 : column // 16 + 1], rows))
        solution, bread = (
            self.fitter.refit(by_row, 0, owners, scores),
            empty((rank, 16), np.float64),
        )
        for j in range(terms):
            scale, variance = power_of_two(largest(whitening.transform[j])), splat(0.0, 16)
            for k in range(rank):
                store(bread, 16 * k, splat(whitening.transform[j, k] / scale, 16))
            solve(solution.factor, bread)
            for s in range(strata.size - 1):
                low, high = get(strata, s), get(strata, s + 1)
                total = squares = splat(0.0, 16)
                for unit in range(low, high):
                    influence = splat(0.0, 16)
                    for k in range(rank):
                        own = load(scores, 16 * (unit * rank + k), 16)
                        influence = fma(load(bread, 16 * k, 16), own, influence)
                    weighted = influence * drawn(counts, column, unit, high - low, units)
                    total, squares = total + weighted, fma(weighted, influence, squares)
                added = stratum_variance(total, squares, high - low)
                variance = variance + added * regained(layout, high - low)
            variance = where(variance < _NO_VARIANCE, 0.0, variance)
            store(out, 16 * j, root(variance) * scale + whitening.undetermined[j])
            for r in range(16 if rank else 0):
                if math.isnan(solution.coordinates[0, r]):
                    out[j, r] = np.nan
        return 0
