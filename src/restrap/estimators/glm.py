"""Logistic and Poisson regression, by Newton's method with step halving.

A table holds the predictors, the response, and then any offset and any weights. Where a
combination of the predictors separates the responses, the steps never shrink but the Hessian does.
"""

import math

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Floats3, Ints, empty, inline, kernel, zeros
from restrap.estimators.refits import NEARLY_SINGULAR, Fitter, Refitted, Solution, Unweighted
from restrap.kernels.designs import largest, weights_of
from restrap.kernels.orthogonal import ROUNDING, Whitening, inner_product, length_of, orthonormalise
from restrap.kernels.symmetric import add_products, factorise, reciprocal, solve, triangle
from restrap.kernels.vector import (
    fma,
    get,
    lane,
    load,
    load_some,
    magnitude,
    put,
    splat,
    store,
    view,
    where,
)
from restrap.kernels.weighted import RealWeights, Weights
from restrap.schemes.sampler import Shape

_STRETCH = 128  # rows whose working weights stay in cache
# A step that moves no linear predictor further than this leaves an error below half its square.
# Small data needs the finer, since distinct resamples of it can tie.
_FINE, _COARSE, _SMALL = 2.0**-22, 2.0**-13, 256
_VANISHED = 2.0**-40  # a pivot's share of its diagonal
_MOST_STEPS, _MOST_VANISHINGS = 100, 3
_LOG_ERROR, _SUM_ERROR = 2e-4, 1e-12  # of the binomial and the Poisson loss, for each unit of size

_EXP = np.array([1 / math.factorial(k) for k in range(11, -1, -1)])  # to 1e-14
_LOG = np.array([0.73138, -0.04429, 0.391693, 0.496176, 1.000039])  # -log(1 - q) / q, up to 0.5
_LN_2 = math.log(2)
_ROUNDS = 1.5 * 2.0**52 + 1023  # adding it leaves a whole number, biased, in the low bits


@inline
def _polynomial(coefficients: Array, x: Array) -> Array:
    total = fma(x, coefficients[0], coefficients[1])
    for k in range(2, coefficients.size):
        total = fma(total, x, coefficients[k])
    return total


@inline
def _exp(x: Array) -> Array:
    x = where(x < -700.0, -700.0, where(x > 700.0, 700.0, x))
    shifted = fma(x, 1 / _LN_2, _ROUNDS)
    rest = fma(shifted - _ROUNDS, -_LN_2, x)
    return _polynomial(_EXP, rest) * view(view(shifted, np.uint64) << 52, np.float64)


@inline
def _power(predictor: Array, binomial: bool) -> Array:
    """Give the Poisson mean, or the odds of the less likely outcome."""
    return _exp(magnitude(predictor) * -1.0 if binomial else predictor)


class GLMCoefficients(Refitted):
    binomial: bool
    intercept: bool
    offset: bool
    weighted: bool

    @kernel
    def fitter(self, table: Floats2) -> Fitter:
        n, predictors = table.shape[1], self.terms - self.intercept
        weights, response = weights_of(table, self.weighted), table[predictors]
        offset = table[predictors + 1] if self.offset else zeros(n, np.float64)
        whitening = _whiten(self, table, weights)
        rank, guess = whitening.basis.shape[0], empty(n, np.float64)
        for i in range(n):
            odds = (response[i] + 0.5) / (1.5 - response[i] if self.binomial else 1.0)
            guess[i] = math.log(odds) - offset[i]
        start, reach = empty(rank, np.float64), empty(rank, np.float64)
        for k in range(rank):
            start[k] = inner_product(whitening.basis[k], guess, weights)
            reach[k] = largest(whitening.basis[k])
        given, none = (response, offset, weights), empty((0, 0, 16), np.float64)
        newton = _Newton(whitening, start, self.binomial, *given, reach, _FINE, start[:0])
        solution = newton.refit(Unweighted(), 0, empty(0, np.int64), none)
        estimate, pivots = empty(rank, np.float64), empty(rank, np.float64)
        for k in range(rank):
            estimate[k] = np.nan if solution.singular else solution.coordinates[k, 0]
            pivots[k] = 1 / reciprocal(solution.factor, k, 0)
        tolerance = _FINE if n <= _SMALL else _COARSE
        return _Newton(whitening, estimate, self.binomial, *given, reach, tolerance, pivots)

    def cost(self, shape: Shape) -> float:
        return shape.length * (10 + self.terms**2 / 3) * (1 if self.counted else 25)


@kernel
def _whiten(model: GLMCoefficients, table: Floats2, weights: Floats) -> Whitening:
    n, first = table.shape[1], int(model.intercept)
    columns, noise = empty((model.terms, n), np.float64), empty(model.terms, np.float64)
    for c in range(model.terms):
        for i in range(n):
            put(columns, c * n + i, get(table, (c - first) * n + i) if c >= first else 1.0)
        noise[c] = ROUNDING * length_of(columns[c], weights)
    return orthonormalise(columns, weights, noise)


@kernel
def first_redundant(model: GLMCoefficients, table: Floats2) -> int:
    return _whiten(model, table, weights_of(table, model.weighted)).redundant


class _Newton(Fitter):
    binomial: bool
    response: Floats
    offset: Floats
    weights: Floats
    reach: Floats  # the largest size of each coordinate
    tolerance: float
    pivots: Floats  # of the Hessian at the estimate; none while that is being found

    @kernel
    def refit(self, weights: Weights, column: int, owners: Ints, scores: Floats3) -> Solution:
        rank, none, singular = self.estimate.size, owners[:0], 0
        at, taken = empty((rank, 16), np.float64), zeros((rank, 16), np.float64)
        step, factor = empty((rank, 16), np.float64), empty((triangle(rank), 16), np.float64)
        floors, loss = zeros((rank, 16), np.float64), empty((2, 16), np.float64)
        least, vanishings = empty(16, np.float64), zeros(16, np.int64)
        ranks = zeros(16, np.int64)  # at the start: a resample may lack a level altogether
        # So near the end, a fit's last Hessian serves again. `drift` is how far it has moved since.
        hessian, drift, stale = empty(factor.shape, np.float64), zeros(16, np.float64), 0
        for k in range(rank):
            store(at, 16 * k, splat(self.estimate[k], 16))
        moving = 0xFFFF if rank and not math.isnan(self.estimate[0]) else 0
        for number in range(_MOST_STEPS):
            if not moving:
                break
            wanted = hessian if moving & ~stale else hessian[:0]
            _derivatives(self, weights, column, at, none, scores, step, wanted, loss)
            if wanted.size:
                _factorise(hessian, floors, stale, factor)
            solve(factor, step)
            for r in range(16):
                if not moving >> r & 1:
                    continue
                found, distance = 0, 0.0
                for k in range(rank):
                    inverse = reciprocal(factor, k, r)
                    found += inverse > 0
                    distance += abs(step[k, r]) * self.reach[k]
                    if number == 0 and self.pivots.size:
                        singular |= (inverse * self.pivots[k] * NEARLY_SINGULAR > 1) << r
                if number == 0:
                    ranks[r], singular = found, singular | (found < rank) << r
                elif found < ranks[r] or not loss[0, r] <= least[r]:
                    vanishings[r] += loss[0, r] <= least[r]
                    failed = vanishings[r] == _MOST_VANISHINGS
                    moving, stale = moving ^ failed << r, stale & ~(1 << r)
                    for k in range(rank):
                        taken[k, r] /= 2
                        at[k, r] = np.nan if failed else at[k, r] - taken[k, r]
                    continue
                least[r] = loss[0, r] + loss[1, r]
                drift[r] = drift[r] * (stale >> r & 1) + distance
                moving ^= (distance * drift[r] < self.tolerance**2) << r
                stale = stale & ~(1 << r) | (drift[r] ** 3 < 16 * self.tolerance**2) << r
                for k in range(rank):
                    taken[k, r] = step[k, r]
                    at[k, r] += step[k, r]
        for k in range(rank):
            for r in range(16):
                at[k, r] = np.nan if moving >> r & 1 else at[k, r]
        if owners.size:
            _derivatives(self, weights, column, at, owners, scores, step, hessian, loss)
            _factorise(hessian, zeros((rank, 16), np.float64), 0, factor)
        return Solution(at, factor, singular)


@kernel
def _factorise(hessian: Floats2, floors: Floats2, stale: int, out: Floats2) -> None:
    """Factorise, taking a pivot for 0 if it is nothing beside its diagonal, now or at the start.

    The fits that have a bit in `stale` keep what `out` holds.
    """
    own = empty(floors.shape, np.float64)
    for k in range(floors.shape[0]):
        now, first = load(hessian, 16 * (triangle(k) + k), 16) * _VANISHED, load(floors, 16 * k, 16)
        store(own, 16 * k, where(now > first, now, first))
        store(floors, 16 * k, where(first > 0, first, now))
    factorise(hessian, own)
    for i in range(out.size):
        if not stale >> (i & 15) & 1:
            put(out, i, get(hessian, i))


@kernel
def _predict_once(model: _Newton, low: int, length: int, linear: Floats, powers: Floats3) -> None:
    """Give all sixteen fits the estimate's predictions, with the lanes taking rows instead."""
    basis, zero = model.whitening.basis, splat(0.0, 16)
    for first in range(0, length, 16):
        predictor = load_some(model.offset, low + first, length - first, zero)
        for k in range(basis.shape[0]):
            own = load_some(basis, k * basis.shape[1] + low + first, length - first, zero)
            predictor = fma(own, model.estimate[k], predictor)
        power = _power(predictor, model.binomial)
        for i in range(16):
            store(linear, 16 * (first + i), splat(lane(predictor, i), 16))
            store(powers, 16 * (first + i), splat(lane(power, i), 16))


@kernel
def _derivatives(
    model: _Newton,
    weights: Weights,
    column: int,
    at: Floats2,
    owners: Ints,
    scores: Floats3,
    gradient: Floats2,
    hessian: Floats2,
    loss: Floats2,
) -> None:
    """Give the log-likelihoods' derivatives, and in `loss` their negatives, with error bounds."""
    basis, prior, response = model.whitening.basis, model.weights, model.response
    (rank, n), offset, binomial = basis.shape, model.offset, model.binomial
    residuals, variances = (
        empty((1, _STRETCH, 16), np.float64),
        empty((1, _STRETCH, 16), np.float64),
    )
    slopes, curvatures = RealWeights(residuals), RealWeights(variances)
    scratch, linear = empty(16 * _STRETCH, np.float64), empty(16 * _STRETCH, np.float64)
    total = size = splat(0.0, 16)
    alike = True  # whether every fit is still at the estimate
    for i in range(at.size):
        alike &= get(at, i) == get(model.estimate, i >> 4)
    for low in range(0, n, _STRETCH):
        length = min(_STRETCH, n - low)
        sheet = weights.sheet(low, length, column, scratch)
        if alike:
            _predict_once(model, low, length, linear, variances)
        for i in range(0 if alike else length):
            predictor = splat(get(offset, low + i), 16)
            for k in range(rank):
                predictor = fma(load(at, 16 * k, 16), get(basis, k * n + low + i), predictor)
            store(linear, 16 * i, predictor)
        for i in range(0, 0 if alike else 16 * length, 16):
            predictor = load(linear, i, 16)
            store(variances, i, _power(predictor, binomial))
        for i in range(length):
            predictor, power = load(linear, 16 * i, 16), load(variances, 16 * i, 16)
            y, weight = get(response, low + i), load(sheet, 16 * i, 16) * get(prior, low + i)
            if binomial:  # by the smaller of the two probabilities, which keeps its digits
                smaller = power / (power + 1.0)
                gap = where(predictor > 0, y - 1, y)
                residual = gap + where(predictor > 0, smaller, smaller * -1.0)
                variance = smaller - smaller * smaller
                part = (smaller * _polynomial(_LOG, smaller) - gap * predictor) * weight
                total = size = total + part
            else:
                residual, variance = (power - y) * -1.0, power
                total = fma(fma(predictor, -y, power), weight, total)
                size = fma(fma(magnitude(predictor), y, power), weight, size)
            store(residuals, 16 * i, residual * weight)
            store(variances, 16 * i, variance * weight)
            for k in range(rank if owners.size else 0):
                place, own = 16 * (get(owners, low + i) * rank + k), get(basis, k * n + low + i)
                store(
                    scores, place, fma(residual, own * get(prior, low + i), load(scores, place, 16))
                )
        slopes.multiply(basis, low, 0, length, low > 0, gradient)
        if hessian.size:
            add_products(basis, low, curvatures, length, low > 0, hessian)
    store(loss, 0, total)
    store(loss, 16, size * (_LOG_ERROR if binomial else _SUM_ERROR))
