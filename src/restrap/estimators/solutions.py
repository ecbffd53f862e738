"""Sixteen fits of a model, and the variances that their units' scores give.

A unit's influence is the inverse Hessian (the bread) times its score. The variance is that of the
drawn units' influences within their strata, as in `linearised`. The quick way to it is the
covariance of the scores (the meat). A negative variance marks one that is still to be found.
"""

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats2,
    Floats3,
    Ints,
    Record,
    empty,
    inline,
    interpreted,
    kernel,
    reshaped,
    zeros,
)
from restrap.estimators.linearised import drawn, regained, stratum_variance
from restrap.kernels.least_squares import product
from restrap.kernels.symmetric import (
    add_outer_products,
    add_products,
    add_to,
    dot,
    forward_lanes,
    invert,
    reciprocals,
    triangle,
)
from restrap.kernels.vector import bits, fma, get, load, magnitude, put, splat, store, where
from restrap.kernels.weighted import RealWeights
from restrap.schemes.jackknife import Jackknife

_UNITS = 88  # that are worked on at a time
_CACHED = 176  # the coordinates of clusters' scores that stay in L1 cache
_CANCELLED = 2.0**-14  # a variance with a smaller share of its terms has lost too many digits
_INVOLVED = 1e-6  # a smaller part of a coefficient in a vanished pivot is mere rounding


class Request(Record):
    """What variances are wanted of one sample's fits."""

    directions: Floats2  # the combinations of the coordinates
    strata: Ints  # their edges among the units
    layout: Jackknife
    by_row: bool  # whether the units are rows
    hc3: bool  # whether the variance is the plain sum of the influences' squares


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
    def given(self, inverse: Floats3, counts: Bytes3) -> "Solution":
        """Get ready to give scores, which may depend on the inverse Hessians and the counts."""
        return self

    @kernel
    def hc3(self, directions: Floats2, counts: Bytes3, out: Floats2) -> None:
        """Give HC3 variances by some quicker way than `scores`."""

    @kernel
    def add_meat(
        self, first: int, weights: Floats2, runs: Ints, out: Floats2, sums: Floats3
    ) -> None:
        """Add to `out` the weighted outer products of the scores of some units, from `first`.

        Add the weighted scores to `sums`, for the runs of those units that have these edges.
        """
        _add_meat(self, first, weights, runs, out, sums)


@kernel
def _add_meat(
    fits: Solution, first: int, weights: Floats2, runs: Ints, out: Floats2, sums: Floats3
) -> None:
    terms = sums.shape[1]
    scores = empty((weights.shape[0], terms, 16), np.float64)
    fits.scores(first, scores)
    add_outer_products(scores, weights, out)
    for run in range(runs.size - 1):
        for k in range(terms):
            total = splat(0.0, 16)
            for i in range(runs[run], runs[run + 1]):
                score = load(scores, 16 * (i * terms + k), 16)
                total = fma(score, load(weights, 16 * i, 16), total)
            add_to(sums, run * terms + k, total, 1.0)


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
        columns, room, n = self.columns, empty((_UNITS, 16), np.float64), self.columns.shape[1]
        for i in range(out.size):
            put(out, i, 0.0)
        for low in range(starts[0], starts[count], _UNITS):
            residuals = room[: starts[count] - low]
            self.residuals(low, residuals)
            for i in range(residuals.shape[0]):
                unit += low + i == get(starts, unit + 1)
                residual = load(room, 16 * i, 16)
                for k in range(terms):
                    add_to(out, unit * terms + k, residual, get(columns, k * n + low + i))

    @kernel
    def add_meat(
        self, first: int, weights: Floats2, runs: Ints, out: Floats2, sums: Floats3
    ) -> None:
        columns, count, terms = self.columns, weights.shape[0], sums.shape[1]
        if self.starts.size <= columns.shape[1]:  # the units are clusters
            _add_meat(self, first, weights, runs, out, sums)
            return
        weighted, squares = empty(weights.shape, np.float64), empty((1, count, 16), np.float64)
        self.residuals(first, squares[0])
        for i in range(0, 16 * count, 16):
            store(weighted, i, load(weights, i, 16) * load(squares, i, 16))
            store(squares, i, load(weighted, i, 16) * load(squares, i, 16))
        add_products(columns, first, RealWeights(squares), count, True, out)
        for run in range(runs.size - 1):
            for k in range(terms):
                total, at = splat(0.0, 16), k * columns.shape[1] + first
                for i in range(runs[run], runs[run + 1]):
                    total = fma(load(weighted, 16 * i, 16), get(columns, at + i), total)
                add_to(sums, run * terms + k, total, 1.0)


@kernel
def find_variances(fits: Solution, request: Request, counts: Bytes3, out: Floats2) -> None:
    directions, (wanted, terms) = request.directions, request.directions.shape
    for j in range(wanted):
        store(out, 16 * j, splat(-1.0, 16))
    if request.hc3:
        fits.hc3(directions, counts, out)
    if _are_wanting(out):
        inverse = invert(fits.factor, terms)
        scored, bread = fits.given(inverse, counts), bread_of(directions, inverse)
        if not request.hc3 and 3 * wanted > terms:
            _by_meat(scored, request, counts, bread, out)
        for attempt in range(2):
            if _are_wanting(out):
                _by_influences(scored, request, counts, bread, attempt > 0, out)
    _mark_undetermined(directions, fits.factor, out)


@inline
def _are_wanting(variances: Array) -> bool:
    found = 0
    for at in range(0, variances.size, 16):
        found |= bits(load(variances, at, 16) < 0)
    return found != 0


@kernel
def bread_of(directions: Floats2, inverse: Floats3) -> Floats3:
    """Give what turns a score into its influence along each direction."""
    wanted, terms = directions.shape
    found = product(directions, reshaped(inverse, (terms, 16 * terms)))
    return reshaped(found, (wanted, terms, 16))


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
    fits: Solution, request: Request, counts: Bytes3, bread: Floats3, out: Floats2
) -> None:
    """Sum the scores' outer products, less those of each stratum's total."""
    terms, strata, units, s = bread.shape[1], request.strata, request.strata[-1], 0
    step = _UNITS if request.by_row else min(_UNITS, max(_CACHED // terms, 12))
    totals = zeros((min(step, strata.size) + 1, terms, 16), np.float64)
    weights, shares = empty((step, 16), np.float64), empty((step, 16), np.float64)
    meat, edges = zeros((2, triangle(terms), 16), np.float64), zeros(step + 1, np.int64)
    for low in range(0, units, step):
        count, runs, ended = min(step, units - low), 0, 0
        while edges[runs] < count:
            n, edges[runs + 1] = strata[s + 1] - strata[s], min(strata[s + 1] - low, count)
            factor = regained(request.layout, n) * n / max(n - 1, 1)
            for i in range(edges[runs], edges[runs + 1]):
                store(weights, 16 * i, drawn(counts, 0, low + i, n, units) * factor)
            store(shares, 16 * runs, splat(-1 / (factor * n), 16))
            runs += 1
            if low + edges[runs] == strata[s + 1]:
                s, ended = s + 1, runs
        fits.add_meat(low, weights[:count], edges[: runs + 1], meat[0], totals)
        if ended:
            add_outer_products(totals[:ended], shares, meat[1])
            for i in range(0, (ended + 1) * terms * 16, 16):  # keep what a stratum has so far
                kept = load(totals[ended], i, 16) if i < 16 * terms else splat(0.0, 16)
                store(totals, i, kept)
    for entry in range(triangle(terms)):
        add_to(meat[1], entry, load(meat, 16 * entry, 16), 1.0)
    assemble(bread, meat[1], meat[0], out)


@kernel
def _by_influences(
    fits: Solution, request: Request, counts: Bytes3, bread: Floats3, shifted: bool, out: Floats2
) -> None:
    """Replace the variances that are negative. This is slower, unless few of them are wanted.

    One stays negative if the strata's levels dwarf the spread within them. With `shifted` none
    does, since the influences are measured from the first that each stratum has drawn.
    """
    (wanted, terms, _), strata, zero = bread.shape, request.strata, splat(0.0, 16)
    variances, sums = zeros((wanted, 16), np.float64), zeros((wanted, 2, 16), np.float64)
    scores, units = empty((16, terms, 16), np.float64), strata[-1]
    sizes, levels = zeros((wanted, 16), np.float64), zeros((wanted, 16), np.float64)
    for s in range(strata.size - 1):
        n, seen = strata[s + 1] - strata[s], zero
        for unit in range(strata[s], strata[s + 1]):
            if not unit & 15:
                fits.scores(unit, scores[: units - unit])
            weight = drawn(counts, 0, unit, n, units)
            for j in range(wanted):
                influence = dot(bread, j * terms, scores, (unit & 15) * terms, terms, zero)
                if shifted:
                    store(levels, 16 * j, where(seen > 0, load(levels, 16 * j, 16), influence))
                    influence = influence - load(levels, 16 * j, 16)
                add_to(sums, 2 * j, weight, influence)
                add_to(sums, 2 * j + 1, weight * influence, influence)
            if shifted:
                seen = seen + weight
        for j in range(wanted):
            total, added = load(sums, 32 * j, 16), load(sums, 32 * j + 16, 16)
            add_to(sizes, j, added, 1.0 if n > 1 and not shifted else 0.0)
            if not request.hc3:
                added = stratum_variance(total, added, n) * regained(request.layout, n)
            add_to(variances, j, added, 1.0)
            store(sums, 32 * j, splat(0.0, 32))
    for at in range(0, out.size, 16):
        variance = load(variances, at, 16)
        variance = where(variance < load(sizes, at, 16) * _CANCELLED, -1.0, variance)
        store(out, at, where(load(out, at, 16) < 0, variance, load(out, at, 16)))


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
