"""Robust standard errors of any model, for each resample of rows or clusters.

A unit's influence is the inverse Hessian times its score. The variance is that of the drawn units'
influences within their strata, as in `linearised`.
"""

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
    zeros,
)
from restrap.estimators.base import Estimator, Reducer
from restrap.estimators.linearised import drawn, regained, stratum_variance
from restrap.estimators.models import Fitter, ModelFit, Solution, Tiled
from restrap.kernels.least_squares import add_multiple, coefficients_of, product, scaled_rows
from restrap.kernels.lists import copy_columns, gather, take_rows
from restrap.kernels.symmetric import (
    add_outer_products,
    add_to,
    dot,
    forward_lanes,
    invert,
    reciprocals,
    triangle,
)
from restrap.kernels.vector import (
    bits,
    convert,
    fma,
    get,
    load,
    magnitude,
    put,
    root,
    splat,
    store,
    where,
)
from restrap.kernels.weighted import CountWeights
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Shape

_UNITS = 88  # that are worked on at a time
_CACHED = 176  # the coordinates of clusters' scores that stay in L1 cache
_CANCELLED = 2.0**-14  # a variance with a smaller share of its terms has lost too many digits
_INVOLVED = 1e-6  # a smaller part of a coefficient in a vanished pivot is mere rounding


class RobustErrors(Estimator):
    """For two independent samples they are those of the coefficients' difference, or `lift`."""

    model: ModelFit
    layout: Jackknife
    sampler: Sampler  # of the units
    each: float  # roughly the nanoseconds for one replicate
    hc3: bool = False  # whether the scores' plain sum of squares is wanted, if there are no strata
    lift: bool = False

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _Sandwiches(self.sampler, self, _fit_samples(self, table))

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """Only for the data itself."""
        samples, errors = _fit_samples(self, table), empty((self.terms, 16), np.float64)
        ones = empty((1, self.layout.n_units, 16), np.uint8)
        counts = empty(len(samples), CountWeights)
        for i in range(ones.size):
            put(ones, i, 1)
        for g in range(len(samples)):
            counts[g] = CountWeights(ones)
        _fill_sheet(self, samples, counts, 0, 1, errors)
        copy_columns(errors, 0, 1, out, to)

    def cost(self, shape: Shape) -> float:
        return self.each

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, 16)


class _Sample(Record):
    table: Floats2  # sorted by unit
    starts: Ints  # of the units, in that table
    fitter: Fitter
    units: Indices  # of the rows in the fitter's `order`; none if that is each unit in turn
    strata: Ints  # their edges among its units
    directions: Floats2  # each coefficient's row of the transform, over its scale
    scales: Floats


@kernel
def owners_of(starts: Ints) -> Ints:
    """Give the unit of each row, where unit u holds those from ``starts[u]`` on."""
    owners = empty(starts[starts.size - 1], np.int64)
    for unit in range(starts.size - 1):
        for row in range(get(starts, unit), get(starts, unit + 1)):
            put(owners, row, unit)
    return owners


@kernel
def _fit_samples(errors: RobustErrors, table: Floats2) -> list[_Sample]:
    """Fit each sample with its rows sorted by unit."""
    layout, groups = errors.layout, errors.layout.samples.size - 1
    samples = empty(groups, _Sample)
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
        samples[g] = _fit_sample(errors.model, own, starts, strata[:count])
    return samples


@kernel
def _fit_sample(model: ModelFit, table: Floats2, starts: Ints, strata: Ints) -> _Sample:
    fitter = model.fitter(table, starts)
    units = empty(fitter.order.size if fitter.order.size else table.shape[1], np.int32)
    units = units[: _list_units(fitter.order, starts, units)]
    directions, scales = scaled_rows(fitter.transform.matrix[: model.terms])
    return _Sample(table, starts, fitter, units, strata, directions, scales)


@kernel
def _list_units(order: Indices, starts: Ints, out: Indices) -> int:
    """Write the units of some rows, or of all. Count them, or give 0 if they need no list."""
    owners, in_order = owners_of(starts), True
    for i in range(out.size):
        put(out, i, get(owners, get(order, i) if order.size else i))
        in_order &= get(out, i) == i
    return 0 if in_order else out.size


class _Sandwiches(Tiled):
    errors: RobustErrors
    samples: list[_Sample]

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
    samples: list[_Sample],
    counts: list[CountWeights],
    at: int,
    wanted: int,
    out: Floats2,
) -> None:
    """Give the errors of sheet `at`, of which the first so many are `wanted`."""
    found = empty((len(samples), 2, out.size), np.float64)
    for g in range(len(samples)):
        own, times = reshaped(found[g], (2, out.shape[0], 16)), counts[g].counts[at : at + 1]
        singular = _refit(errors, samples[g], times, own)
        for lane in range(min(wanted, 16) if singular else 0):
            if singular >> lane & 1:
                _refit_alone(errors, samples[g], times, lane, own)
    for i in range(out.size):
        first, second = get(found, i), get(found, 2 * out.size + i) if len(samples) > 1 else 0.0
        if errors.lift:
            base = get(found, 3 * out.size + i)
            first, second = first / base, get(found, out.size + i) / base * second / base
        put(out, i, math.hypot(first, second) if len(samples) > 1 else first)


@kernel
def _refit(errors: RobustErrors, sample: _Sample, counts: Bytes3, out: Floats3) -> int:
    """Give sixteen replicates' errors and then coefficients, and a bit for each not to trust."""
    weights = CountWeights(take_rows(counts, sample.units) if sample.units.size else counts)
    solution = sample.fitter.refit(weights, 0)
    _sandwich(errors, sample, solution, _in_variance(sample, counts), out[0])
    if errors.lift:
        coefficients_of(sample.fitter.transform, solution.coordinates, out[1])
    return solution.singular


@kernel
def _in_variance(sample: _Sample, counts: Bytes3) -> Bytes3:
    """Give the units' weights in the variance, which in some strata are not their counts."""
    strata, units = sample.strata, sample.starts.size - 1
    if strata.size == 2:
        return counts
    out = empty(counts.shape, np.uint8)
    for s in range(strata.size - 1):
        for unit in range(strata[s], strata[s + 1]):
            weights = convert(drawn(counts, 0, unit, strata[s + 1] - strata[s], units), np.int32)
            store(out, 16 * unit, convert(weights, np.uint8))
    return out


@kernel
def _refit_alone(
    errors: RobustErrors, sample: _Sample, counts: Bytes3, lane: int, out: Floats3
) -> None:
    """Redo one replicate in a basis that suits it, as when it lacks an outlier.

    A row that it lacks is replaced by one that it holds. That keeps the units' places, and does no
    harm since its weight is 0.
    """
    starts, n, weights = (sample.starts, sample.table.shape[1], _in_variance(sample, counts))
    rows, held, count = empty(n, np.int32), empty(n, np.int32), 0
    for unit in range(starts.size - 1):
        for row in range(starts[unit], starts[unit + 1]):
            rows[row], held[count] = row if weights[0, unit, lane] else -1, row
            count += rows[row] >= 0
    for row in range(n):
        rows[row] = rows[row] if rows[row] >= 0 else held[row % count]
    own = _fit_sample(errors.model, gather(sample.table, rows), starts, sample.strata)
    values = empty(out.shape, np.float64)
    _refit(errors, own, counts, values)
    for i in range(lane, out.size, 16):
        put(out, i, get(values, i))


@kernel
def _sandwich(
    errors: RobustErrors, sample: _Sample, solution: Solution, counts: Bytes3, out: Floats2
) -> None:
    fitter, directions, variances = sample.fitter, sample.directions, empty(out.shape, np.float64)
    for j in range(out.shape[0]):
        store(variances, 16 * j, splat(-1.0, 16))
    quick = errors.hc3 and sample.strata.size == 2
    if quick:
        solution.hc3(directions, counts, variances)
    if _are_wanting(variances):
        inverse = invert(solution.factor, directions.shape[1])
        scored, bread = solution.given(inverse, counts), bread_of(directions, inverse)
        if not quick and 3 * directions.shape[0] > directions.shape[1]:
            _by_meat(errors.layout, sample, scored, counts, bread, variances)
        if _are_wanting(variances):
            _by_influences(errors.layout, sample, scored, counts, bread, quick, variances)
    _mark_undetermined(directions, solution.factor, variances)
    for j in range(out.shape[0]):
        variance, undefined = load(variances, 16 * j, 16), get(fitter.coefficients, j) * 0.0
        error = root(where(variance < fitter.negligible, 0.0, variance))
        store(out, 16 * j, error * get(sample.scales, j) * fitter.transform.unit + undefined)


@kernel
def _are_wanting(variances: Floats2) -> bool:
    found = 0
    for at in range(0, variances.size, 16):
        found |= bits(load(variances, at, 16) < 0)
    return found != 0


@kernel
def bread_of(directions: Floats2, inverse: Floats3) -> Floats3:
    """Give what turns a score into its influence along each direction."""
    wanted, terms = directions.shape
    return reshaped(
        product(directions, reshaped(inverse, (terms, 16 * terms))), (wanted, terms, 16)
    )


@kernel
def assemble(bread: Floats3, meat: Floats2, squares: Floats2, out: Floats2) -> None:
    """Put the meat between the bread, and give -1 where that cancels.

    The diagonal of the triangle `squares` holds the sizes of the meat's terms.
    """
    (wanted, terms, _), zero = bread.shape, splat(0.0, 16)
    for j in range(wanted):
        variance = size = zero
        for b in range(terms):
            own, row = load(bread, 16 * (j * terms + b), 16), triangle(b)
            before = dot(bread, j * terms, meat, row, b, zero) * 2.0
            variance = fma(fma(own, load(meat, 16 * (row + b), 16), before), own, variance)
            size = fma(own * own, load(squares, 16 * (row + b), 16), size)
        store(out, 16 * j, where(variance < size * _CANCELLED, -1.0, variance))


@kernel
def _by_meat(
    layout: Jackknife,
    sample: _Sample,
    solution: Solution,
    counts: Bytes3,
    bread: Floats3,
    out: Floats2,
) -> None:
    """Sum the scores' outer products, less those of each stratum's total."""
    terms, units, strata = bread.shape[1], sample.starts.size - 1, sample.strata
    totals, ends, s = (
        zeros((min(_UNITS, strata.size) + 1, terms, 16), np.float64),
        empty(_UNITS, np.int64),
        0,
    )
    weights, shares = empty((_UNITS, 16), np.float64), empty((_UNITS, 16), np.float64)
    squares, meat = (
        zeros((triangle(terms), 16), np.float64),
        zeros((triangle(terms), 16), np.float64),
    )
    step = _UNITS if units == sample.table.shape[1] else min(_UNITS, max(_CACHED // terms, 12))
    for low in range(0, units, step):
        count, runs, ended, end = min(step, units - low), 0, 0, 0
        while end < count:
            n, start, end = strata[s + 1] - strata[s], end, min(strata[s + 1] - low, count)
            factor = regained(layout, n) * n / max(n - 1, 1)
            for i in range(start, end):
                store(weights, 16 * i, drawn(counts, 0, low + i, n, units) * factor)
            store(shares, 16 * runs, splat(-1 / (factor * n), 16))
            ends[runs], runs = end, runs + 1
            s, ended = (s + 1, runs) if low + end == strata[s + 1] else (s, ended)
        solution.add_meat(low, weights[:count], ends[:runs], squares, totals)
        if ended:  # a stratum that goes on brings its total to the next block
            add_outer_products(totals[:ended], shares, meat)
            for i in range(0, (ended + 1) * terms * 16, 16):
                store(
                    totals,
                    i,
                    load(totals, i + ended * terms * 16, 16) if i < 16 * terms else splat(0.0, 16),
                )
    add_multiple(reshaped(meat, meat.size), 1.0, reshaped(squares, meat.size))
    assemble(bread, meat, squares, out)


@kernel
def _by_influences(
    layout: Jackknife,
    sample: _Sample,
    solution: Solution,
    counts: Bytes3,
    bread: Floats3,
    plain: bool,
    out: Floats2,
) -> None:
    """Replace the variances that are negative. This is slower, unless few of them are wanted."""
    (wanted, terms, _), strata, zero = bread.shape, sample.strata, splat(0.0, 16)
    variances, sums = zeros((wanted, 16), np.float64), zeros((wanted, 2, 16), np.float64)
    room, weights, s = empty((16, terms, 16), np.float64), empty(256, np.float64), 0
    for unit in range(strata[strata.size - 1]):
        i, n = unit & 15, strata[s + 1] - strata[s]
        if not i:
            scores = room[: strata[strata.size - 1] - unit]
            solution.scores(unit, scores)
            CountWeights(counts).sheet(unit, scores.shape[0], 0, weights)
        for j in range(wanted):
            influence = dot(bread, j * terms, room, i * terms, terms, zero)
            weighted = influence * load(weights, 16 * i, 16)
            add_to(sums, 2 * j, weighted, 1.0)
            add_to(sums, 2 * j + 1, weighted, influence)
        if unit + 1 == strata[s + 1]:
            for j in range(wanted):
                total, added = load(sums, 32 * j, 16), load(sums, 32 * j + 16, 16)
                added = added if plain else stratum_variance(total, added, n) * regained(layout, n)
                add_to(variances, j, added, 1.0)
                store(sums, 32 * j, splat(0.0, 32))
            s += 1
    for at in range(0, out.size, 16):
        store(out, at, where(load(out, at, 16) < 0, load(variances, at, 16), load(out, at, 16)))


@kernel
def _mark_undetermined(directions: Floats2, factor: Floats2, out: Floats2) -> None:
    """Put NaN in `out` where a pivot that has vanished leaves a coefficient undetermined."""
    (wanted, terms), vanished, zero = directions.shape, 0, splat(0.0, 16)
    parts = empty((terms, 16), np.float64)
    for k in range(terms):
        vanished |= bits(reciprocals(factor, k) == 0)
    for j in range(wanted if vanished else 0):
        for k in range(terms):
            store(parts, 16 * k, zero + get(directions, j * terms + k))
        forward_lanes(factor, parts, zero)
        for k in range(terms):
            lost = (reciprocals(factor, k) == 0) & (magnitude(load(parts, 16 * k, 16)) > _INVOLVED)
            add_to(out, j, where(lost, np.nan, 0.0), 1.0)
