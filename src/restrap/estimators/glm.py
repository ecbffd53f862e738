"""Logistic and Poisson regression, by Newton's method with step halving.

A table holds the predictors, the response, and then any offset and any weights. Where a
combination of the predictors separates the responses, the steps never shrink but the Hessian does.
It also does while the fit moves past an outlier, so it is judged by the bulk of each predictor. The
basis is that of `normal_equations`, in which an outlier costs the other rows no digits.
"""

import math

import numpy as np

from restrap.compiler import Floats, Floats2, Indices, Ints, Record, empty, kernel, reshaped, zeros
from restrap.estimators.models import Fitter, picked
from restrap.estimators.normal_equations import cross_products
from restrap.estimators.refits import NEARLY_SINGULAR, NO_VARIANCE, Refitted, typical_size
from restrap.estimators.solutions import ByResiduals, Solution
from restrap.kernels.designs import divide_by_roots, roots_of
from restrap.kernels.least_squares import (
    Basis,
    Transform,
    add_multiple,
    coefficients_of,
    columns_in,
    fit,
)
from restrap.kernels.likelihoods import Observations, derivatives, weighted_residuals
from restrap.kernels.lists import columns
from restrap.kernels.symmetric import (
    Unweighted,
    add_products,
    factorise,
    reciprocal,
    solve,
    triangle,
)
from restrap.kernels.totals import largest
from restrap.kernels.vector import bits, get, load, put, splat, store, where
from restrap.kernels.weighted import Weights
from restrap.schemes.sampler import Shape

# A step that moves no linear predictor further than this leaves an error below half its square.
# Small data needs the finer, since distinct resamples of it can tie.
_FINE, _COARSE, _SMALL = 2.0**-22, 2.0**-13, 256
_CERTAIN = 1e3  # a linear predictor beyond this leaves no doubt, and needs only its first digits
_FAR = 1e3  # times the typical size, beyond which a predictor's value is an outlier
_VANISHED = 2.0**-40  # a pivot's share of its diagonal
_MOST_STEPS, _MOST_VANISHINGS = 500, 3  # an outlier takes a step for each factor of e in its size


class GLMCoefficients(Refitted):
    binomial: bool
    intercept: bool
    offset: bool
    weighted: bool

    @kernel
    def fitter(self, table: Floats2, typical: Indices, starts: Ints) -> Fitter:
        n, terms, own = table.shape[1], self.terms, picked(table, typical)
        fitted = fit(own, 0, n, terms, self.intercept, self.weighted)
        basis = cross_products(fitted, n, own).basis
        rows, start = _observe(self, basis, own)
        scored = _observe(self, basis, table)[0] if typical.size else rows
        solution = _newton(rows, Unweighted(), 0, start)
        origin, values = empty(terms, np.float64), empty((terms, 16), np.float64)
        estimate, pivots = empty(terms, np.float64), empty(terms, np.float64)
        for k in range(terms):
            origin[k] = np.nan if solution.singular else 0 * fitted.coefficients[k]
            estimate[k] = np.nan if solution.singular else solution.coordinates[k, 0]
            pivots[k] = 1 / reciprocal(solution.factor, k, 0)
        transform = Transform(basis.transform.matrix, 1.0, origin)
        coefficients_of(transform, solution.coordinates, values)
        coefficients = reshaped(columns(values, 0, 1), terms)
        again = _Start(estimate, start.reach, start.bulk, pivots, _FINE if n <= _SMALL else _COARSE)
        order, negligible = empty(0, np.int32), NO_VARIANCE * largest(rows.weights)
        return _Newton(coefficients, transform, order, negligible, rows, scored, again, starts)

    def cost(self, shape: Shape) -> float:
        return shape.length * (10 + self.terms**2 / 3) * (1 if self.counted else 25)


class _Start(Record):
    """Where Newton's method starts, and when it stops."""

    estimate: Floats
    reach: Floats  # the largest size in each column
    bulk: Floats  # the share of that which is no outlier's
    pivots: Floats  # of the Hessian there; none while the data's own fit is being found
    tolerance: float


@kernel
def _observe(model: GLMCoefficients, basis: Basis, table: Floats2) -> tuple[Observations, _Start]:
    """Write a table's rows in a basis, and regress the link of the responses for a first guess."""
    n, terms, place = table.shape[1], model.terms, model.terms - model.intercept
    room, roots = empty((terms + 1, n), np.float64), roots_of(table, model.weighted)
    columns_in(basis, table, room)
    offset = table[place + 1] if model.offset else zeros(n, np.float64)
    rows = Observations(room[:terms], table[place], offset, roots, model.binomial)
    for i in range(n):
        odds = (rows.response[i] + 0.5) / (1.5 - rows.response[i] if rows.binomial else 1.0)
        room[terms, i] = (math.log(odds) - rows.offset[i]) * roots[i]
    products = empty((triangle(terms + 1) - 1, 16), np.float64)
    add_products(room, 0, Unweighted(), n, False, products)
    factorise(products, zeros((terms, 16), np.float64))
    solve(products, products[triangle(terms) :])
    divide_by_roots(room, roots)  # from here on, the weights are kept apart from the rows
    for i in range(n):
        roots[i] *= roots[i]
    guess, reach = empty(terms, np.float64), empty(terms, np.float64)
    bulk = empty(terms, np.float64)
    for k in range(terms):
        guess[k], reach[k] = products[triangle(terms) + k, 0], largest(room[k])
        bulk[k] = min(_FAR * typical_size(room[k], 0.0) / reach[k], 1.0) if reach[k] else 1.0
    return rows, _Start(guess, reach, bulk, guess[:0], _FINE)


class _Newton(Fitter):
    rows: Observations
    scored: Observations  # the same, except in rows that the resample lacks
    start: _Start
    starts: Ints  # of the units

    @kernel
    def refit(self, weights: Weights, column: int) -> Solution:
        found = _newton(self.rows, weights, column, self.start)
        at, factor, singular = found.coordinates, found.factor, found.singular
        for share in self.start.bulk:
            if share < 1:  # an outlier may lie on the other side of a fit that starts afresh
                singular |= bits(load(at, 0, 16) != load(at, 0, 16))
        if not self.starts.size:
            return Solution(at, factor, singular)
        hessian = empty(factor.shape, np.float64)  # at the fits, and not a step before them
        gradient, loss = empty(at.shape, np.float64), empty((2, 16), np.float64)
        derivatives(self.rows, weights, column, at, gradient, hessian, loss)
        _factorise(hessian, zeros(at.shape, np.float64), self.start.bulk, 0, factor)
        solve(factor, gradient)  # one more step, so that scores which should vanish do so
        add_multiple(reshaped(at, at.size), 1.0, reshaped(gradient, at.size))
        return _Scored(at, factor, singular, self.scored.basis, self.starts, self.scored)


class _Scored(ByResiduals):
    rows: Observations

    @kernel
    def residuals(self, first: int, out: Floats2) -> None:
        weighted_residuals(self.rows, self.coordinates, first, out)


@kernel
def _newton(rows: Observations, weights: Weights, column: int, start: _Start) -> Solution:
    """Fit sixteen replicates. Each of `moving`, `stale` and `singular` has a bit for each."""
    terms, singular, limit = start.estimate.size, 0, start.tolerance**2
    at, taken = empty((terms, 16), np.float64), zeros((terms, 16), np.float64)
    step, factor = empty((terms, 16), np.float64), zeros((triangle(terms), 16), np.float64)
    floors, loss = zeros((terms, 16), np.float64), empty((2, 16), np.float64)
    least, vanishings = empty(16, np.float64), zeros(16, np.int64)
    ranks = zeros(16, np.int64)  # at the start: a resample may lack a level altogether
    # Near the end a fit keeps its last Hessian, and is stale. `drift` is its movement since.
    hessian, drift, stale = empty(factor.shape, np.float64), zeros(16, np.float64), 0
    for k in range(terms):
        store(at, 16 * k, splat(start.estimate[k], 16))
    moving = 0 if math.isnan(start.estimate[0]) else 0xFFFF
    for number in range(_MOST_STEPS):
        if not moving:
            break
        wanted = hessian if moving & ~stale else hessian[:0]
        derivatives(rows, weights, column, at, step, wanted, loss)
        if wanted.size:
            _factorise(hessian, floors, start.bulk, stale, factor)
        solve(factor, step)
        for r in range(16):
            if not moving >> r & 1:
                continue
            rank, distance = 0, 0.0
            for k in range(terms):
                inverse = reciprocal(factor, k, r)
                rank += inverse > 0
                distance += abs(step[k, r]) / (1 / start.reach[k] + abs(at[k, r]) / _CERTAIN)
                if number == 0 and start.reach[k]:  # a redundant term's coordinate is always 0
                    shrinkage = inverse * start.pivots[k] if start.pivots.size else 1.0
                    singular |= (not inverse or shrinkage * NEARLY_SINGULAR > 1) << r
            if number == 0:
                ranks[r] = rank
            elif rank < ranks[r] or not loss[0, r] <= least[r]:  # so take back half the step
                vanishings[r] += loss[0, r] <= least[r]
                failed = vanishings[r] == _MOST_VANISHINGS
                moving, stale = moving ^ failed << r, stale & ~(1 << r)
                for k in range(terms):
                    taken[k, r] /= 2
                    at[k, r] = np.nan if failed else at[k, r] - taken[k, r]
                continue
            least[r] = loss[0, r] + loss[1, r]
            drift[r] = drift[r] * (stale >> r & 1) + distance
            moving ^= (distance * drift[r] < limit) << r
            stale = stale & ~(1 << r) | (drift[r] ** 3 < 16 * limit) << r
            for k in range(terms):
                taken[k, r] = step[k, r]
                at[k, r] += step[k, r]
    for k in range(terms):
        for r in range(16):
            at[k, r] = np.nan if moving >> r & 1 else at[k, r]
    return Solution(at, factor, singular)


@kernel
def _factorise(hessian: Floats2, floors: Floats2, bulk: Floats, stale: int, out: Floats2) -> None:
    """Factorise, taking a pivot for 0 if it is nothing beside its diagonal, now or at the start.

    The fits that have a bit in `stale` keep what `out` holds.
    """
    own = empty(floors.shape, np.float64)
    for k in range(floors.shape[0]):
        now, first = load(hessian, 16 * (triangle(k) + k), 16) * _VANISHED, load(floors, 16 * k, 16)
        store(own, 16 * k, where(now > first, now, first))
        store(floors, 16 * k, where(first > 0, first, now * get(bulk, k) ** 2))
    factorise(hessian, own)
    for i in range(out.size):
        if not stale >> (i & 15) & 1:
            put(out, i, get(hessian, i))
