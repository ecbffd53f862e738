"""Closed-form standard errors, from the influence of each row or cluster on a statistic of sums.

A unit's influence is its features times the formula's derivatives in their sums. A replicate whose
sums have cancelled takes the influences from its own rows instead, as it does its value.

The variance is that of the drawn units' influences within their strata, as in Taylor
linearisation for surveys. A stratum of two keeps both its units here: a resample of it often
holds one unit twice, which would show no variance at all. `unseen_noise` makes up for that.
"""

import functools
import itertools
import math

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats,
    Floats2,
    Floats3,
    Ints,
    Key,
    Record,
    empty,
    inline,
    kernel,
    reshaped,
    zeros,
)
from restrap.estimators.base import Estimator, Reducer, Units, by_tiles
from restrap.estimators.expanded import Plan, Prepared, plan_of, prepare_plan
from restrap.formulas import programs
from restrap.formulas.calculus import gradient, influence
from restrap.formulas.direct import from_rows
from restrap.formulas.expressions import ZERO, Expression, is_number, walk
from restrap.formulas.machine import Program, Step, begin, run_steps
from restrap.formulas.summed import Expansion, Resampling
from restrap.kernels.lists import gather, sum_lists
from restrap.kernels.totals import add_lanes
from restrap.kernels.vector import (
    bits,
    convert,
    fma,
    get,
    load,
    load_some,
    magnitude,
    put,
    root,
    splat,
    store,
    where,
)
from restrap.kernels.weighted import CountWeights
from restrap.schemes.features import add_lists
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Shape, rounded_to_tiles, whole_tiles

_ROUNDING = 2.0**-44  # what is left of a sum of squares below this share of it is taken for 0
_NOISE = 2.0**-96  # the same, where each term had its level subtracted before it was squared
_CANCELLED = 2.0**-20  # the share below which that is done
_FAINT = 1e-120  # beside the largest unit, an influence this small has a square near underflow


class _RowInfluences(Record):
    program: Program  # finds the means and other numbers of a resample
    stores: list[Step]  # give from those the influence of any rows on each value


class LinearisedErrors(Estimator):
    layout: Jackknife
    sampler: Sampler  # of the units
    slopes: Plan  # the derivatives of each value in each group's sums, and then in its size
    exact: _RowInfluences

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
    exact = _row_influences(formulas, columns, groups)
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


@functools.lru_cache(maxsize=256)
def _row_influences(formulas: tuple[Expression, ...], columns: int, groups: int) -> _RowInfluences:
    found = from_rows([each for value in formulas for each in influence(value, groups)])
    stores = [s for g in range(groups) for s in programs.stores(found[g::groups], g, len(formulas))]
    numbers = filter(is_number, walk([each.operands[0] for each in stores], is_number))
    assembler = programs.Assembler(lambda position: (position, columns, 0))
    first, last = assembler.steps(numbers), assembler.steps(stores)
    return _RowInfluences(assembler.program(first, []), last)


class Linearised(Reducer):
    estimator: LinearisedErrors
    prepared: Prepared
    units: Floats3  # samples x (features and size) x units: the sums over each unit's rows

    @kernel
    def of_counts(
        self, counts: list[CountWeights], width: int, skip: int, count: int, out: Floats2, to: int
    ) -> None:
        """Find the errors of some of the replicates that each pool's counts describe."""
        layout, terms = self.estimator.layout, self.estimator.terms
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
                _add_variance(units, rows, slopes[at : at + each], layout, pool, times, errors[row])
            for r in range(skip, skip + count):
                if math.isnan(get(errors, row * width + r)):
                    _from_rows(self, counts, row // terms, r, errors)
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


@inline
def _resample(layout: Jackknife, times: Array) -> tuple[Array, Array]:
    """List the rows of units that are drawn so many times, and give the edges of the samples."""
    groups, edges, size = layout.samples.size - 1, layout.edges, 0
    for unit in range(times.size):
        size += get(times, unit) * (get(edges, (unit + 1) * groups) - get(edges, unit * groups))
    rows, samples, at = empty(size + 8, np.int32), zeros(groups + 1, np.int64), 0
    for g in range(groups):
        for unit in range(times.size):
            for j in range(get(edges, unit * groups + g), get(edges, unit * groups + g + 1)):
                for copy in range(at, at + get(times, unit) + 1, 8):  # nearly always just once
                    store(rows, copy, splat(get(layout.members, j), 8))
                at += get(times, unit)
        samples[g + 1] = at
    return rows[:size], samples


@kernel
def _from_rows(
    reducer: Linearised, counts: list[CountWeights], variable: int, r: int, out: Floats2
) -> None:
    """Replace those of a variable's errors in replicate r that are NaN."""
    estimator, layout = reducer.estimator, reducer.estimator.layout
    exact, terms, groups = estimator.exact, estimator.terms, layout.samples.size - 1
    table = reducer.prepared.table[variable * estimator.columns :][: estimator.columns]
    times, pools = empty(layout.n_units, np.int64), layout.pools
    for pool in range(len(counts)):
        own = counts[pool].counts[r // 16]
        for i in range(pools[pool + 1] - pools[pool]):
            put(times, pools[pool] + i, get(own, 16 * i + r % 16))
    rows, samples = _resample(layout, times)
    work, lanes = begin(exact.program, empty(0, np.float64)), zeros((1, 2), np.int64)
    by_row = empty((terms, table.shape[1]), np.float64)
    run_steps(exact.program.steps, gather(table, rows), samples, groups, lanes, work, by_row)
    run_steps(exact.stores, table, layout.samples, groups, lanes, work, by_row)
    parts = empty((groups, terms, layout.n_units), np.float64)
    sum_lists(by_row, layout.members, layout.edges, False, 0, parts)
    units, ones = zeros((1, layout.n_units), np.float64), empty((1, 16), np.float64)
    store(ones, 0, splat(1.0, 16))
    for term in range(terms):
        errors = zeros(16, np.float64)
        for pool in range(len(counts) if math.isnan(out[variable * terms + term, r]) else 0):
            first, end, sheet = pools[pool], pools[pool + 1], counts[pool].counts[r // 16 :]
            for s in range(layout.strata.size - 1):
                low, high = max(layout.strata[s], first), min(layout.strata[s + 1], end)
                for unit in range(low, high if high - low > 1 else 0):
                    total = 0.0
                    for g in range(groups):
                        total += get(parts, (g * terms + term) * times.size + unit)
                    # A unit that was not drawn may be of any size. A spread of 0 has no derivative.
                    counted = (get(times, unit) > 0) | _keeps_both(high - low, end - first)
                    put(units, unit, total if counted & math.isfinite(total) else 0.0)
            _add_variance(units, lanes[0][:1], ones, layout, pool, sheet, errors)
            out[variable * terms + term, r] = errors[r % 16]


@inline
def _doubles(counts: Array) -> Array:
    return convert(convert(counts, np.int32), np.float64)


@inline
def _keeps_both(stratum: int, pool: int) -> bool:
    return stratum == 2 and pool > 2


@inline
def drawn(counts: Array, column: int, unit: int, stratum: int, pool: int) -> Array:
    """Give sixteen replicates' weights of a unit, in a stratum and a pool of these sizes."""
    if _keeps_both(stratum, pool):
        return splat(1.0, 16)
    return _doubles(load(counts, column * counts.shape[1] + 16 * unit, 16))


@kernel
def _sum_three(features: Floats2, first: int, units: int, counts: Bytes3, out: Floats2) -> None:
    """Like `Weights.multiply` for up to three features, which need no sheet of doubles."""
    (height, width), stride = out.shape, features.shape[1]
    second, third = first + min(1, height - 1) * stride, first + (height - 1) * stride
    for low in range(0, units, 128):  # short sums round less
        for r in range(0, width, 8):
            a = b = c = splat(0.0, 8)
            for i in range(low, min(low + 128, units)):
                times = _doubles(load(counts, (r & -16) * counts.shape[1] + (r & 8) + 16 * i, 8))
                a = fma(times, get(features, first + i), a)
                b = fma(times, get(features, second + i), b)
                c = fma(times, get(features, third + i), c)
            sums = (a, b, c)
            for f in range(height):
                at = f * width + r
                store(out, at, load(out, at, 8) + sums[f] if low else sums[f])


def unseen_noise(layout: Jackknife) -> Array:
    """Give factors for successive replicates' errors, if strata of two hold those errors fixed.

    The estimate's own error is uncertain, by one degree of freedom for each such stratum. So the
    factors are quantiles of sqrt(chi2 / df), with Satterthwaite's df for strata that add alike.
    Where all strata have two units, the pivots then follow Student's t, as in survey practice.
    """
    sizes, pools = np.diff(layout.strata), np.diff(layout.pools)
    fixed = (sizes == 2) & (pools[np.searchsorted(layout.pools, layout.strata[1:]) - 1] > 2)
    if not fixed.any():
        return np.empty(0)
    from scipy.special import chdtri

    freedom = (sizes - 1).sum() ** 2 / fixed.sum()
    # Steps of one Fibonacci number around the next spread any run of replicates evenly.
    levels = (np.arange(987) * 610 % 987 + 0.5) / 987
    return np.sqrt(chdtri(freedom, np.roll(levels, -1)) / freedom)


@inline
def stratum_variance(total: Array, squares: Array, n: int) -> Array:
    centred = squares - total * total * (1 / n)
    return where(centred <= squares * _ROUNDING, 0.0, centred * (n / max(n - 1, 1)))


@inline
def regained(layout: Jackknife, n: int) -> float:
    """Scale a stratum's variance for a bootknife, whose resample comes from only n - 1 units."""
    return (n - 1) / (n - 2) if layout.bootknife and n > 2 else 1.0


@kernel
def _add_variance(
    units: Floats2,
    rows: Ints,
    slopes: Floats2,
    layout: Jackknife,
    pool: int,
    counts: Bytes3,
    out: Floats,
) -> None:
    """Add in quadrature to `out` the error of a pool of influences ``slopes.T @ units[rows]``."""
    first, end, strata, width = layout.pools[pool], layout.pools[pool + 1], layout.strata, out.size
    scaled, stride = zeros(16 * max(rows.size, 3), np.float64), units.shape[1]
    # The first three terms are spelled out, which is much quicker. Any beyond `rows` are zero.
    a, b, c = rows[0] * stride, rows[1 % rows.size] * stride, rows[2 % rows.size] * stride
    errors, reach, lost = empty(16, np.float64), empty(rows.size, np.float64), 0.0
    for k in range(rows.size):
        top = zero = splat(0.0, 16)
        least = splat(np.inf, 16)
        for unit in range(first, end, 16):
            sizes = magnitude(load_some(units, rows[k] * stride + unit, end - unit, zero))
            top = where(sizes > top, sizes, top)
            least = where((sizes > 0) & (sizes < least), sizes, least)
        reach[k] = add_lanes(top * (1 / 16))  # near enough to the largest size
        if bits(least < reach[k] * math.sqrt(_FAINT)):  # or else squares of 0 are truly 0
            lost = _FAINT**2
    for r in range(0, width, 16):
        scale = splat(1e-300, 16)  # which keeps the squares within range
        for k in range(rows.size):
            scale = fma(magnitude(load(slopes, k * width + r, 16)), get(reach, k), scale)
        inverse = splat(1.0, 16) / scale
        for k in range(rows.size):
            store(scaled, 16 * k, load(slopes, k * width + r, 16) * inverse)
        # Where the strata's levels dwarf the spread within them, a second try subtracts the levels.
        variance = levels = splat(0.0, 16)
        for passes in range(1, 3):
            cancelled, noise = variance < levels * _CANCELLED, levels * _NOISE
            if passes == 2 and not bits(cancelled):
                break
            variance = levels = splat(0.0, 16)
            for s in range(strata.size - 1):
                low, high = max(get(strata, s), first), min(get(strata, s + 1), end)
                n = high - low
                if n < 2:
                    continue
                total = squares = splat(0.0, 16)
                for _ in range(passes):
                    shift = where(cancelled, total * (-1 / n), 0.0)
                    total = squares = splat(0.0, 16)
                    for unit in range(low, high):
                        moved = fma(load(scaled, 0, 16), get(units, a + unit), shift)
                        moved = fma(load(scaled, 16, 16), get(units, b + unit), moved)
                        moved = fma(load(scaled, 32, 16), get(units, c + unit), moved)
                        for k in range(3, rows.size):
                            value = get(units, get(rows, k) * stride + unit)
                            moved = fma(load(scaled, 16 * k, 16), value, moved)
                        weighted = moved * drawn(counts, r, unit - first, n, end - first)
                        total, squares = total + weighted, fma(weighted, moved, squares)
                variance = variance + stratum_variance(total, squares, n) * regained(layout, n)
                levels = levels + squares
            variance = where(variance < noise, 0.0, variance)
        store(errors, 0, where(levels < lost, np.nan, root(variance) * scale))
        for i in range(16 if pool else 0):
            put(errors, i, math.hypot(get(errors, i), get(out, r + i)))
        store(out, r, load(errors, 0, 16))
