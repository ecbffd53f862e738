"""Robust standard errors of any model, for each resample of rows or clusters."""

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
    kernel,
    reshaped,
)
from restrap.estimators.base import Estimator, Reducer
from restrap.estimators.models import Fitter, ModelFit, Tiled
from restrap.estimators.solutions import Request, Solution, find_variances, request_of
from restrap.kernels.least_squares import coefficients_of, scaled_rows
from restrap.kernels.lists import copy_columns, gather, take_rows
from restrap.kernels.vector import get, load, put, root, store, where
from restrap.kernels.weighted import CountWeights
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Shape


class RobustErrors(Estimator):
    """For two independent samples they are those of the coefficients' difference, or `lift`."""

    model: ModelFit
    layout: Jackknife
    sampler: Sampler  # of the units
    each: float  # roughly the nanoseconds for one replicate
    corrected: bool = False  # whether they are HC3 by row, and Stata's CR1 by cluster
    lift: bool = False

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return Sandwiches(self.sampler, self, fit_samples(self, table))

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """Only for the data itself."""
        samples, errors = fit_samples(self, table), empty((self.terms, 16), np.float64)
        ones = empty((1, self.layout.n_units, 16), np.uint8)
        counts = empty(len(samples), CountWeights)
        for i in range(ones.size):
            put(ones, i, 1)
        for g in range(len(samples)):
            counts[g] = CountWeights(ones)
        _fill_sheet(self, samples, counts, 0, 1, errors)
        copy_columns(errors, 0, 1, out, to)

    @kernel
    def fitter(self, table: Floats2, sample: Floats2, starts: Ints) -> Fitter:
        """Fit one sample of a table, whose rows have been sorted by unit."""
        return self.model.fitter(sample, empty(0, np.int32), starts)

    def cost(self, shape: Shape) -> float:
        return self.each

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, 16)


class Sample(Record):
    table: Floats2  # sorted by unit
    starts: Ints  # of the units, in that table
    fitter: Fitter
    units: Indices  # of the rows in the fitter's `order`; none if that is each unit in turn
    request: Request
    scales: Floats  # of the directions in that


@kernel
def owners_of(starts: Ints) -> Ints:
    """Give the unit of each row, where unit u holds those from ``starts[u]`` on."""
    owners = empty(starts[starts.size - 1], np.int64)
    for unit in range(starts.size - 1):
        for row in range(get(starts, unit), get(starts, unit + 1)):
            put(owners, row, unit)
    return owners


@kernel
def fit_samples(errors: RobustErrors, table: Floats2) -> list[Sample]:
    """Fit each sample with its rows sorted by unit."""
    layout, groups = errors.layout, errors.layout.samples.size - 1
    samples = empty(groups, Sample)
    for g in range(groups):
        first, end = layout.pools[g], layout.pools[g + 1]
        low, starts = layout.edges[first * groups], empty(end - first + 1, np.int64)
        for unit in range(starts.size):
            put(starts, unit, get(layout.edges, (first + unit) * groups) - low)
        members = layout.members[low : layout.edges[end * groups]]
        in_order = members.size == table.shape[1]
        for i in range(members.size):
            in_order &= get(members, i) == i
        own = table if in_order else gather(table, members)
        strata, count = empty(layout.strata.size, np.int64), 0
        for edge in layout.strata:
            strata[count] = edge - first
            count += first <= edge <= end
        fitter = errors.fitter(table, own, starts)
        samples[g] = _sample_of(errors, fitter, own, starts, strata[:count])
    return samples


@kernel
def _sample_of(
    errors: RobustErrors, fitter: Fitter, table: Floats2, starts: Ints, strata: Ints
) -> Sample:
    n, owners = table.shape[1], owners_of(starts)
    units, in_order = empty(fitter.order.size if fitter.order.size else n, np.int32), True
    for i in range(units.size):
        put(units, i, get(owners, get(fitter.order, i) if fitter.order.size else i))
        in_order &= get(units, i) == i
    directions, scales = scaled_rows(fitter.transform.matrix[: errors.terms])
    by_row = starts.size > n
    for j in range(scales.size if errors.corrected and not by_row else 0):
        scales[j] *= math.sqrt((n - 1) / (n - errors.terms))
    # The meat has half the products, but putting it between the bread costs a cube of the terms.
    terms, hc3 = directions.shape[1], errors.corrected and by_row
    by_meat = not hc3 and 3 * errors.terms > terms and 3 * starts.size > 2 * terms
    request = request_of(directions, strata, errors.layout, hc3, by_meat)
    return Sample(table, starts, fitter, units[:0] if in_order else units, request, scales)


class Sandwiches(Tiled):
    errors: RobustErrors
    samples: list[Sample]

    @kernel
    def compute(self, key: Key, first: int, count: int, out: Floats2) -> None:
        counts, width = empty(len(self.samples), CountWeights), out.shape[1]
        for g in range(len(counts)):
            counts[g] = CountWeights(self.sampler.counts(g, key, first, count, width))
        values = empty((out.shape[0], 16), np.float64)
        for column in range(0, count, 16):
            _fill_sheet(self.errors, self.samples, counts, column // 16, count - column, values)
            copy_columns(values, 0, 16, out, column)


@kernel
def _fill_sheet(
    errors: RobustErrors,
    samples: list[Sample],
    counts: list[CountWeights],
    at: int,
    wanted: int,
    out: Floats2,
) -> None:
    """Give the errors of sheet `at`, of which the first so many are `wanted`."""
    found = empty((len(samples), 2, out.size), np.float64)
    for g in range(len(samples)):
        own, times = reshaped(found[g], (2, out.shape[0], 16)), counts[g].counts[at : at + 1]
        errors_of(
            errors, samples[g], _refit(samples[g], times), times, (1 << min(wanted, 16)) - 1, own
        )
    for i in range(out.size):
        first, second = get(found, i), get(found, 2 * out.size + i) if len(samples) > 1 else 0.0
        if errors.lift:
            base = get(found, 3 * out.size + i)
            first, second = first / base, get(found, out.size + i) / base * second / base
        put(out, i, math.hypot(first, second) if len(samples) > 1 else first)


@kernel
def _refit(sample: Sample, counts: Bytes3) -> Solution:
    weights = CountWeights(take_rows(counts, sample.units) if sample.units.size else counts)
    return sample.fitter.refit(weights, 0)


@kernel
def errors_of(
    errors: RobustErrors, sample: Sample, fits: Solution, counts: Bytes3, lanes: int, out: Floats3
) -> None:
    """Give sixteen fits' errors and then coefficients. Only those with a bit in `lanes` matter."""
    fitter, noise = sample.fitter, empty(16, np.float64)
    find_variances(fits, sample.request, counts, out[0])
    fitter.noise(fits, noise)
    for j in range(out.shape[1]):
        variance, undefined = load(out, 16 * j, 16), get(fitter.coefficients, j) * 0.0
        error = root(where(variance < load(noise, 0, 16), 0.0, variance))
        store(out, 16 * j, error * get(sample.scales, j) * fitter.transform.unit + undefined)
    if errors.lift:
        coefficients_of(fitter.transform, fits.coordinates, out[1])
    for lane in range(16 if fits.singular & lanes else 0):
        if (fits.singular & lanes) >> lane & 1:
            _refit_alone(errors, sample, counts, lane, out)


@kernel
def _refit_alone(
    errors: RobustErrors, sample: Sample, counts: Bytes3, lane: int, out: Floats3
) -> None:
    """Redo one replicate in a basis that suits it, as when it lacks an outlier.

    A row that it lacks is replaced by one that it holds. That keeps the units' places, and does no
    harm since its weight is 0. But a stratum of two scores both its units, so where there are such
    strata the rows are replaced only in choosing the basis.
    """
    starts, strata, n, count = sample.starts, sample.request.strata, sample.table.shape[1], 0
    typical, held, paired = empty(n, np.int32), empty(n, np.int32), False
    for unit in range(starts.size - 1):
        for row in range(starts[unit], starts[unit + 1]):
            typical[row], held[count] = row if counts[0, unit, lane] else -1, row
            count += typical[row] >= 0
    for row in range(n):
        typical[row] = typical[row] if typical[row] >= 0 else held[row % count]
    for s in range(strata.size - 1):
        paired |= strata[s + 1] - strata[s] == 2
    table = sample.table if paired else gather(sample.table, typical)
    own = _sample_of(
        errors, errors.model.fitter(table, typical[: n * paired], starts), table, starts, strata
    )
    values = empty(out.shape, np.float64)
    errors_of(errors, own, _refit(own, counts), counts, 0, values)
    for i in range(lane, out.size, 16):
        put(out, i, get(values, i))
