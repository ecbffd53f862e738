"""Sixteen fits of a model, and the variances that their units' scores give.

A unit's influence is the inverse Hessian (the bread) times its score. The variance is that of the
drawn units' influences within their strata, as in `stratified_variance`. The quick way is the
covariance of the scores (the meat). A negative variance marks one that is still to be found.
"""

import math
from typing import Any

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
from restrap.estimators.stratified_variance import drawn, regained
from restrap.kernels.least_squares import product
from restrap.kernels.symmetric import (
    add_outer_products,
    add_to,
    dot,
    forward_lanes,
    invert,
    reciprocals,
    triangle,
    two_dots,
)
from restrap.kernels.vector import bits, fma, get, load, magnitude, put, splat, store, where
from restrap.schemes.jackknife import Jackknife

UNITS = 48  # that are worked on at a time, a multiple of 6
_CACHED, _FEWEST = 176, 24  # coordinates of scores that stay in L1 cache; units that repay a pass
_FEW = 16  # with more units, no resample is of one alone but for odds below 1e-18
CANCELLED = 2.0**-14  # a variance with a smaller share of its terms has lost too many digits
_INVOLVED = 1e-6  # a smaller part of a coefficient in a vanished pivot is mere rounding


class Request(Record):
    """What variances are wanted of one sample's fits."""

    directions: Floats2  # the combinations of the coordinates, an upper triangle
    strata: Ints  # their edges among the units
    # For each stratum, the factor of its sum of squares, and the factor of its total. The square of
    # that total is taken off. A lone stratum's is 0, since the scores of a fit add up to 0.
    factors: Floats2
    by_meat: bool  # whether that is the quicker way


@kernel
def request_of(
    directions: Floats2, strata: Ints, layout: Jackknife, hc3: bool, by_meat: bool
) -> Request:
    factors = empty((strata.size - 1, 2), np.float64)
    for s in range(strata.size - 1):
        n = strata[s + 1] - strata[s]
        factors[s, 0] = regained(layout, n) * n / (n - 1) if n > 1 else 0.0
        factors[s, 1] = math.sqrt(factors[s, 0] / n) if strata.size > 2 else 0.0
    if hc3 and strata.size == 2:
        factors[0, 0] = 1.0
    return Request(directions, strata, factors, by_meat)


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
    def bread(self, directions: Floats2) -> Floats3:
        """Give what turns a score into its influence along each direction."""
        wanted, terms = directions.shape
        found = product(directions, reshaped(invert(self.factor, terms), (terms, 16 * terms)))
        return reshaped(found, (wanted, terms, 16))

    @kernel
    def variances(self, request: Request, bread: Floats3, counts: Bytes3, out: Floats2) -> None:
        """Try the quickest way, if that is not by `influences`."""
        if request.by_meat:
            _by_meat(self, request, bread, counts, out)

    @kernel
    def influences(
        self, bread: Floats3, counts: Bytes3, first: int, out: Floats3, multipliers: Floats2
    ) -> None:
        """Give some units' influences, as `out` (directions x `UNITS` x 16) times `multipliers`."""
        (wanted, terms, _), count, zero = bread.shape, multipliers.shape[0], splat(0.0, 16)
        scores = empty((count, terms, 16), np.float64)
        self.scores(first, scores)
        for j in range(wanted):
            for i in range(count):
                own = dot(bread, j * terms, scores, i * terms, terms, zero)
                store(out, 16 * (j * UNITS + i), own)
        for i in range(count):
            store(multipliers, 16 * i, zero + 1.0)


class ByResiduals(Solution):
    """A row's score is its predictors times some kind of residual."""

    columns: Floats2
    starts: Ints  # of the units

    @interpreted
    def residuals(self, first: int, out: Floats2) -> None:
        raise NotImplementedError

    @kernel
    def scores(self, first: int, out: Floats3) -> None:
        (count, terms, _), starts, unit = out.shape, self.starts[first:], -1
        columns, room, n = self.columns, empty((UNITS, 16), np.float64), self.columns.shape[1]
        for low in range(starts[0], starts[count], UNITS):
            residuals = room[: starts[count] - low]
            self.residuals(low, residuals)
            for i in range(residuals.shape[0]):
                residual, row = load(room, 16 * i, 16), low + i
                if row == get(starts, unit + 1):
                    unit += 1
                    for k in range(terms):
                        store(out, 16 * (unit * terms + k), residual * get(columns, k * n + row))
                    continue
                for k in range(terms):
                    add_to(out, unit * terms + k, residual, get(columns, k * n + row))


@kernel
def find_variances(fits: Solution, request: Request, counts: Bytes3, out: Floats2) -> None:
    bread = fits.bread(request.directions)
    for j in range(out.shape[0]):
        store(out, 16 * j, splat(-1.0, 16))
    fits.variances(request, bread, counts, out)
    for attempt in range(2):
        if _are_wanting(out):
            _by_influences(fits, request, bread, counts, attempt > 0, out)
    units = request.strata[-1]
    for unit in range(units if units < _FEW else 0):  # one drawn alone has a score of rounding
        for at in range(0, out.size, 16):
            own = load(out, at, 16)
            store(out, at, where(load(counts, 16 * unit, 16) == units, own * 0.0, own))
    _mark_undetermined(request.directions, fits.factor, out)


@inline
def _are_wanting(variances: Array) -> bool:
    found = 0
    for at in range(0, variances.size, 16):
        found |= bits(load(variances, at, 16) < 0)
    return found != 0


@kernel
def _assemble(bread: Floats3, meat: Floats2, squares: Floats2, out: Floats2) -> None:
    """Put the meat between the bread, and give -1 where that cancels.

    The diagonal of the triangle `squares` holds the sizes of the meat's terms.
    """
    (wanted, terms, _), zero = bread.shape, splat(0.0, 16)
    for j in range(0, wanted, 2):
        variances = sizes = zero, zero
        step = terms if j + 1 < wanted else 0
        for b in range(terms):
            at, row = j * terms + b, triangle(b)
            one, two = load(bread, 16 * at, 16), load(bread, 16 * (at + step), 16)
            before = two_dots(bread, j * terms, step, meat, row, b)
            entry, size = load(meat, 16 * (row + b), 16), load(squares, 16 * (row + b), 16)
            variances = (
                fma(fma(one, entry, before[0] * 2.0), one, variances[0]),
                fma(fma(two, entry, before[1] * 2.0), two, variances[1]),
            )
            sizes = fma(one * one, size, sizes[0]), fma(two * two, size, sizes[1])
        for k in range(min(2, wanted - j)):
            store(out, 16 * (j + k), where(variances[k] < sizes[k] * CANCELLED, -1.0, variances[k]))


@inline
def _weight(strata: Array, counts: Array, unit: int, stratum: int) -> Any:
    size = get(strata, stratum + 1) - get(strata, stratum)
    return drawn(counts, 0, unit, size, get(strata, strata.size - 1))


@kernel
def _by_meat(
    fits: Solution, request: Request, bread: Floats3, counts: Bytes3, out: Floats2
) -> None:
    """Sum the scores' outer products, less those of each stratum's total.

    A stratum of two needs only that of the difference between its scores.
    """
    terms, strata, factors, s = bread.shape[1], request.strata, request.factors, 0
    step, units = min(UNITS, max(_CACHED // terms, _FEWEST)), strata[-1]
    scores, totals = empty((step, terms, 16), np.float64), empty((step, terms, 16), np.float64)
    weights, minus = empty((step, 16), np.float64), empty((step, 16), np.float64)
    meat, ended = zeros((2, triangle(terms), 16), np.float64), 0
    for low in range(0, units, step):
        fits.scores(low, scores[: units - low])
        kept = 0
        for i in range(min(step, units - low)):
            first, end = get(strata, s), get(strata, s + 1)
            weight = _weight(strata, counts, low + i, s)
            store(weights, 16 * kept, weight * get(factors, 2 * s))
            if strata.size == 2:
                kept += 1
                continue
            begins, paired, share = low + i == first, end - first == 2, get(factors, 2 * s + 1)
            if paired:
                store(weights, 16 * kept, weight)
                share = 1.0 if begins else -1.0
            for k in range(terms):
                at, score = 16 * (ended * terms + k), load(scores, 16 * (i * terms + k), 16)
                before = splat(0.0, 16) if begins else load(totals, at, 16)
                total = fma(score, weight * share, before)
                store(totals, at, total)
                if paired or kept < i:
                    store(scores, 16 * (kept * terms + k), total if paired else score)
            store(minus, 16 * ended, splat(-1.0, 16))
            kept += not (paired and begins)
            if low + i + 1 == end:
                s, ended = s + 1, ended + (not paired)
            if ended == step or (ended and low + i + 1 == units):
                add_outer_products(totals[:ended], minus, meat[1])
                ended = 0
        add_outer_products(scores[:kept], weights, meat[0])
    for entry in range(triangle(terms)):
        add_to(meat[1], entry, load(meat, 16 * entry, 16), 1.0)
    _assemble(bread, meat[1], meat[0], out)


@kernel
def _by_influences(
    fits: Solution, request: Request, bread: Floats3, counts: Bytes3, shifted: bool, out: Floats2
) -> None:
    """Replace the variances that are negative.

    One stays negative if the strata's levels dwarf the spread within them. With `shifted` none
    does, since the influences are measured from the first that each stratum has drawn.
    """
    wanted, strata, factors, s = out.shape[0], request.strata, request.factors, 0
    values, multipliers = empty((wanted, UNITS, 16), np.float64), empty((UNITS, 16), np.float64)
    weights, ends = empty((UNITS, 2, 16), np.float64), empty(UNITS, np.int64)
    sums, origins = zeros((wanted, 3, 16), np.float64), zeros((wanted + 1, 16), np.float64)
    for low in range(0, strata[-1], UNITS):
        count = min(UNITS, strata[-1] - low)
        fits.influences(bread, counts, low, values, multipliers[:count])
        for i in range(count):
            weight, multiplier = _weight(strata, counts, low + i, s), load(multipliers, 16 * i, 16)
            if shifted:
                _shift(values, i, weight, multiplier, low + i == get(strata, s), origins)
                multiplier = splat(1.0, 16)
            weight = weight * multiplier
            store(weights, 32 * i, weight * get(factors, 2 * s) * multiplier)
            store(weights, 32 * i + 16, weight * get(factors, 2 * s + 1))
            put(ends, i, low + i + 1 == get(strata, s + 1))
            s += get(ends, i)
        _add_squares(values, weights[:count], ends[: count if strata.size > 2 else 0], sums)
    for j in range(wanted):
        squares, old = load(sums, 48 * j, 16), load(out, 16 * j, 16)
        variance = squares - load(sums, 48 * j + 16, 16)
        cancelled = variance < squares * (0.0 if shifted else CANCELLED)
        store(out, 16 * j, where(old < 0, where(cancelled, shifted - 1.0, variance), old))


@inline
def _shift(
    values: Array, unit: int, weight: Any, multiplier: Any, begins: bool, origins: Array
) -> None:
    """Measure a unit's influences from `origins`, whose last row counts the stratum's draws."""
    seen = splat(0.0, 16) if begins else load(origins, origins.size - 16, 16)
    for j in range(values.shape[0]):
        influence = load(values, 16 * (j * UNITS + unit), 16) * multiplier
        store(origins, 16 * j, where(seen > 0, load(origins, 16 * j, 16), influence))
        store(values, 16 * (j * UNITS + unit), influence - load(origins, 16 * j, 16))
    store(origins, origins.size - 16, seen + weight)


@kernel
def _add_squares(values: Floats3, weights: Floats3, ends: Ints, sums: Floats3) -> None:
    """For each direction, add to the squares, the squared totals of strata, and the last total.

    `ends` marks the last unit of each stratum, or is empty if no totals are wanted.
    """
    for j in range(sums.shape[0]):
        squares, levels = load(sums, 48 * j, 16), load(sums, 48 * j + 16, 16)
        total = load(sums, 48 * j + 32, 16)
        for i in range(weights.shape[0]):
            own = load(values, 16 * (j * UNITS + i), 16)
            squares = fma(own * load(weights, 32 * i, 16), own, squares)
            if ends.size:
                total = fma(own, load(weights, 32 * i + 16, 16), total)
                if get(ends, i):
                    levels, total = fma(total, total, levels), splat(0.0, 16)
        store(sums, 48 * j, squares)
        store(sums, 48 * j + 16, levels)
        store(sums, 48 * j + 32, total)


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
