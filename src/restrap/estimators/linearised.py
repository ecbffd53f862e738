"""Closed-form standard errors, from the influence of each row or cluster on a statistic of sums.

A unit's influence is its features times the formula's derivatives in their sums. A replicate whose
sums have cancelled takes the influences from its own rows instead, as it does its value.
"""

import itertools
import math

import numpy as np

from restrap.compiler import Bytes3, Floats2, Floats3, Ints, Key, empty, kernel, reshaped, zeros
from restrap.estimators.base import Estimator, Reducer, Units, by_tiles
from restrap.estimators.expanded import Plan, Prepared, plan_of, prepare_plan
from restrap.estimators.row_influences import RowInfluences, errors_from_rows, row_influences
from restrap.estimators.stratified_variance import add_variance, as_doubles
from restrap.formulas.calculus import gradient
from restrap.formulas.expressions import ZERO, Expression
from restrap.formulas.summed import Expansion, Resampling
from restrap.kernels.vector import fma, get, load, put, splat, store
from restrap.kernels.weighted import CountWeights
from restrap.schemes.features import add_lists
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Shape, rounded_to_tiles, whole_tiles


class LinearisedErrors(Estimator):
    layout: Jackknife
    sampler: Sampler  # of the units
    slopes: Plan  # the derivatives of each value in each group's sums, and then in its size
    exact: RowInfluences

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return linearise(self, table, samples)

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """Only for the data itself."""
        pools, ones = self.layout.pools, empty((1, self.layout.n_units, 16), np.uint8)
        for i in range(ones.size):
            put(ones, i, 1)
        counts = empty(pools.size - 1, CountWeights)
        for pool in range(pools.size - 1):
            counts[pool] = CountWeights(ones)
        linearise(self, table, edges).of_counts(counts, 16, 0, 1, out, to)

    def cost(self, shape: Shape) -> float:
        return self.layout.n_units * (1 + 0.2 * self.slopes.width * (1 + self.terms)) + 20


def linearised_errors(
    formulas: tuple[Expression, ...], columns: int, groups: int, units: Units
) -> LinearisedErrors | None:
    if not (slopes := plan_of(formulas, columns, Resampling(groups, False, False), _slopes)):
        return None
    exact = row_influences(formulas, columns, groups)
    return LinearisedErrors(columns, len(formulas), *units, slopes, exact)


def _slopes(expansion: Expansion) -> list[Expression]:
    """Differentiate each value in each group's sums, and then its size."""
    width, slopes = max(map(len, expansion.features.values())), []
    for value, g in itertools.product(expansion.values, expansion.features):
        found = gradient(value)
        sums = [expansion.total(feature, g) for feature in expansion.features[g]]
        own = [found.get(each, ZERO) for each in sums] + [ZERO] * (width - len(sums))
        own.append(found.get(expansion.size(g), ZERO))
        slopes += expansion.guarded(own[:1]) + own[1:]
    return slopes


class Linearised(Reducer):
    estimator: LinearisedErrors
    prepared: Prepared
    units: Floats3  # samples x (features and size) x units: the sums over each unit's rows

    @kernel
    def of_counts(
        self, counts: list[CountWeights], width: int, skip: int, count: int, out: Floats2, to: int
    ) -> None:
        """Find the errors of some of the replicates that each pool's counts describe."""
        layout, terms, columns = self.estimator.layout, self.estimator.terms, self.estimator.columns
        (groups, height, n_units), features = self.units.shape, self.prepared.plan.width
        units, pooled = reshaped(self.units, (groups * height, n_units)), groups // len(counts)
        totals = empty((groups * height, width), np.float64)
        for pool in range(len(counts)):
            low, high = pool * pooled * height, (pool + 1) * pooled * height
            first, n = layout.pools[pool], layout.pools[pool + 1] - layout.pools[pool]
            if high - low <= 3:
                _sum_three(units[low:high], first, n, counts[pool].counts, totals[low:high])
            else:
                counts[pool].multiply(units[low:high], first, 0, n, False, totals[low:high])
        each = pooled * (features + 1)  # the slopes of one value in one pool
        slopes = empty((out.shape[0] * len(counts) * each, width), np.float64)
        self.prepared.finish(totals, 0, width, slopes, 0)
        errors, rows = zeros((out.shape[0], width), np.float64), empty(each, np.int64)
        for row in range(out.shape[0]):
            for pool in range(len(counts)):
                for k in range(each):
                    g, f = pool * pooled + k // (features + 1), k % (features + 1)
                    own = row // terms * features + f if f < features else height - 1
                    rows[k] = g * height + own
                at, times = (row * len(counts) + pool) * each, counts[pool].counts
                add_variance(units, rows, slopes[at : at + each], layout, pool, times, errors[row])
            for r in range(skip, skip + count):
                if math.isnan(get(errors, row * width + r)):
                    table = self.prepared.table[row // terms * columns :][:columns]
                    of_variable = errors[row - row % terms :][:terms]
                    errors_from_rows(self.estimator.exact, layout, table, counts, r, of_variable)
                put(out, row * out.shape[1] + to + r - skip, get(errors, row * width + r))

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        shape = self.estimator.sampler.shape
        step = rounded_to_tiles(
            shape.tile, min((1 << 15) // shape.source, (1 << 16) // self.units.shape[1])
        )
        by_tiles(_fill_tiles, self, shape.tile, step, key, start, count, out, to)


@kernel
def linearise(errors: LinearisedErrors, table: Floats2, samples: Ints) -> Linearised:
    layout, variables = errors.layout, table.shape[0] // errors.columns
    prepared = prepare_plan(errors.slopes, empty(0, np.float64), table, samples, variables)
    groups, width, edges = samples.size - 1, prepared.features.stored.shape[0], layout.edges
    units = empty((groups, width + 1, layout.n_units), np.float64)
    add_lists(prepared.features, layout.members, edges, units)
    for i in range(layout.n_units * groups):
        units[i % groups, width, i // groups] = get(edges, i + 1) - get(edges, i)
    return Linearised(errors, prepared, units)


@kernel
def _fill_tiles(
    reducer: Linearised, key: Key, first: int, skip: int, count: int, out: Floats2, to: int
) -> None:
    sampler = reducer.estimator.sampler
    width = whole_tiles(sampler.shape.tile, first, count)[1]
    counts = empty(sampler.shape.sizes.size, CountWeights)
    for pool in range(len(counts)):
        counts[pool] = CountWeights(sampler.counts(pool, key, first, count, width))
    reducer.of_counts(counts, width, skip, count - skip, out, to)


@kernel
def _sum_three(features: Floats2, first: int, units: int, counts: Bytes3, out: Floats2) -> None:
    """Like `Weights.multiply` for up to three features, which need no sheet of doubles."""
    (height, width), stride = out.shape, features.shape[1]
    second, third = first + min(1, height - 1) * stride, first + (height - 1) * stride
    for low in range(0, units, 128):  # short sums round less
        for r in range(0, width, 8):
            a = b = c = splat(0.0, 8)
            for i in range(low, min(low + 128, units)):
                times = as_doubles(load(counts, (r & -16) * counts.shape[1] + (r & 8) + 16 * i, 8))
                a = fma(times, get(features, first + i), a)
                b = fma(times, get(features, second + i), b)
                c = fma(times, get(features, third + i), c)
            sums = (a, b, c)
            for f in range(height):
                at = f * width + r
                store(out, at, load(out, at, 8) + sums[f] if low else sums[f])
