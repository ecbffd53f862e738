"""Models that are fitted again for each resample, to the data's own rows under new weights.

Sixteen replicates are fitted at once, each from the fit of the data, and in a basis that suits
that fit. A resample that leaves that basis nearly singular is redone from its rows.
"""

import dataclasses

import numpy as np

from restrap.compiler import Floats, Floats2, Indices, Ints, Key, empty, kernel, zeros
from restrap.estimators.base import Estimator, Gathered, Reducer, Units, from_rows
from restrap.estimators.models import Fitter, ModelFit, Tiled
from restrap.estimators.sandwich import RobustErrors
from restrap.kernels.least_squares import coefficients_of
from restrap.kernels.lists import columns, copy_columns, take_rows
from restrap.kernels.selection import middle
from restrap.kernels.vector import get, put
from restrap.kernels.weighted import CountWeights, RealWeights, Weights
from restrap.schemes.sampler import Sampler, Shape, is_dense
from restrap.schemes.weighting import SumsOnly, Weighting

NEARLY_SINGULAR = 2.0**-14  # a pivot's share of that in the data's own fit
NO_VARIANCE = 2.0**-80  # what rounding leaves of scores that all vanish, in such a basis


@kernel
def typical_size(values: Floats, centre: float) -> float:
    """Give a middling distance from a centre, among the values that are not at it."""
    distances, count = empty(values.size, np.float64), 0
    for i in range(values.size):
        put(distances, count, abs(get(values, i) - centre))
        count += get(distances, count) > 0
    return middle(distances[:count])


class Refitted(ModelFit):
    counted: bool  # whether the sampler gives each row's weight in a resample
    weighting: Weighting | None  # the source of those, if they are no mere counts

    @kernel
    def coefficients(self, table: Floats2, low: int, high: int) -> Floats:
        return self.fitter(
            columns(table, low, high), empty(0, np.int32), empty(0, np.int64)
        ).coefficients

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return refits_of(self, sampler, table)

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
        each = 2 * dataclasses.replace(self, counted=True).cost(units.layout.shape)
        return RobustErrors(self.columns, self.terms, self, *units, each)

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, 16 if self.counted else 1)


@kernel
def refits_of(model: Refitted, sampler: Sampler, table: Floats2) -> Reducer:
    rows = Gathered(model, sampler, table, False)
    if not model.counted:
        return rows
    fitter = model.fitter(table, empty(0, np.int32), empty(0, np.int64))
    return _Refits(sampler, fitter, rows, model.weighting)


class _Refits(Tiled):
    fitter: Fitter
    rows: Gathered
    weighting: Weighting | None

    @kernel
    def compute(self, key: Key, first: int, count: int, out: Floats2) -> None:
        order, weights = self.fitter.order, Weights()
        if self.weighting:
            weights = _real_weights(self.weighting, order, key, first, count)
        else:
            counts = self.sampler.counts(0, key, first, count, out.shape[1])
            weights = CountWeights(take_rows(counts, order) if order.size else counts)
        for column in range(0, count, 16):
            singular = _fit_sheet(self.fitter, weights, column, out)
            for r in range(column, min(column + 16, count)):
                if singular >> (r - column) & 1:
                    for j in range(out.shape[0]):  # a sampler with no rows leaves it to its caller
                        out[j, r] = np.nan
                    from_rows(self.rows, key, first + r, 1, out, r, False)


@kernel
def _fit_sheet(fitter: Fitter, weights: Weights, column: int, out: Floats2) -> int:
    solution, values = fitter.refit(weights, column), empty((out.shape[0], 16), np.float64)
    coefficients_of(fitter.transform, solution.coordinates, values)
    copy_columns(values, 0, 16, out, column)
    return solution.singular


@kernel
def _real_weights(
    weighting: Weighting, order: Indices, key: Key, first: int, count: int
) -> Weights:
    """Give weights with a mean of 1, for the rows in some order."""
    given, n = weighting.weights(key, first, count), weighting.shape.source
    rows, scale = order.size if order.size else n, n / weighting.shape.length
    sheets = zeros(((count + 15) // 16, rows, 16), np.float64)
    for r in range(count):
        for i in range(rows):
            weight = get(given, r * n + (get(order, i) if order.size else i))
            put(sheets, (r & -16) * rows + 16 * i + (r & 15), weight * scale)
    return RealWeights(sheets)
