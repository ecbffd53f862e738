"""The likelihoods of logistic and Poisson regression, for sixteen fits at a time."""

import math
from typing import Any

import numpy as np

from restrap.compiler import Floats, Floats2, Record, empty, inline, kernel
from restrap.kernels.symmetric import add_products, combine
from restrap.kernels.vector import (
    fma,
    get,
    load,
    load_some,
    magnitude,
    splat,
    store,
    two_registers,
    view,
    where,
    width_of,
)
from restrap.kernels.weighted import RealWeights, Weights

_STRETCH = 128  # rows whose working weights stay in cache
_LOG_ERROR, _SUM_ERROR = 2e-4, 1e-12  # of the binomial and the Poisson loss, for each unit of size
_LOG = np.array([0.73138, -0.04429, 0.391693, 0.496176, 1.000039])  # -log(1 - q) / q, up to 0.5
_LN_2 = math.log(2)
_ROUNDS = 1.5 * 2.0**52 + 1023  # adding it leaves a whole number, biased, in the low bits


@inline
def _exp(x: Any) -> tuple[Any, Any]:
    """Give exp(x), for x within 690 of 0, as Pade's ratio of degree 5, good to 1e-15."""
    shifted = fma(x, 1 / _LN_2, _ROUNDS)
    rest = fma(shifted - _ROUNDS, -_LN_2, x)
    square = rest * rest
    even = fma(fma(square, 30.0, 3360.0), square, 30240.0)
    odd = fma(square + 420.0, square, 15120.0) * rest
    return (even + odd) * view(view(shifted, np.uint64) << 52, np.float64), even - odd


@inline
def _inverse_link(predictor: Any, binomial: bool) -> Any:
    """Give the Poisson mean, or the lesser of the two probabilities, which keeps its digits."""
    if binomial:
        size = magnitude(predictor)
        above, below = _exp(where(size > 690.0, 690.0, size))
        return below / (above + below)
    above, below = _exp(
        where(predictor < -690.0, -690.0, where(predictor > 690.0, 690.0, predictor))
    )
    return above / below


@inline
def _residual(y: float, predictor: Any, mean: Any, binomial: bool) -> Any:
    """Give y less its mean, from what `_inverse_link` gave."""
    return (
        where(predictor > 0, mean + (y - 1), (mean - y) * -1.0) if binomial else (mean - y) * -1.0
    )


class Observations(Record):
    basis: Floats2
    response: Floats
    offset: Floats
    weights: Floats
    binomial: bool


@kernel
def _predict(rows: Observations, at: Floats2, low: int, linear: Floats2, means: Floats2) -> None:
    """Give some rows' linear predictors, and their `_inverse_link`."""
    combine(at, rows.basis, low, linear)
    for i in range(linear.shape[0]):
        store(linear, 16 * i, load(linear, 16 * i, 16) + get(rows.offset, low + i))
    zero = two_registers()
    for i in range(0, linear.size, width_of(zero)):
        store(means, i, _inverse_link(load(linear, i, zero), rows.binomial))


@kernel
def _predict_once(
    rows: Observations, at: Floats2, low: int, linear: Floats2, means: Floats2
) -> None:
    """Like `_predict`, for sixteen equal fits: the lanes take rows instead."""
    (terms, n), length, zero = rows.basis.shape, linear.shape[0], splat(0.0, 16)
    for first in range(0, length, 16):
        predictor = zero
        for k in range(terms):
            own = load_some(rows.basis, k * n + low + first, length - first, zero)
            predictor = fma(own, get(at, 16 * k), predictor)
        predictor = predictor + load_some(rows.offset, low + first, length - first, zero)
        mean = _inverse_link(predictor, rows.binomial)
        store(linear, 16 * first, predictor)
        store(means, 16 * first, mean)
        for i in range(min(16, length - first) - 1, -1, -1):
            store(linear, 16 * (first + i), splat(get(linear, 16 * first + i), 16))
            store(means, 16 * (first + i), splat(get(means, 16 * first + i), 16))


@kernel
def _weigh(
    rows: Observations, low: int, sheet: Floats, linear: Floats2, means: Floats2, loss: Floats2
) -> None:
    """Turn predictors into weighted residuals and means into weighted variances. Add to `loss`."""
    zero, binomial = two_registers(), rows.binomial
    for lane in range(0, 16, width_of(zero)):
        total = size = zero
        for i in range(linear.shape[0]):
            at, y = 16 * i + lane, get(rows.response, low + i)
            predictor, mean = load(linear, at, zero), load(means, at, zero)
            weight = load(sheet, at, zero) * get(rows.weights, low + i)
            store(linear, at, _residual(y, predictor, mean, binomial) * weight)
            if binomial:
                store(means, at, fma(mean, mean * -1.0, mean) * weight)
                log = fma(mean, _LOG[0], _LOG[1])
                for k in range(2, _LOG.size):
                    log = fma(log, mean, _LOG[k])
                gap = where(predictor > 0, 1 - y, -y)
                total = size = fma(fma(mean, log, gap * predictor), weight, total)
            else:
                store(means, at, mean * weight)
                total = fma(fma(predictor, -y, mean), weight, total)
                size = fma(fma(magnitude(predictor), y, mean), weight, size)
        error = size * (_LOG_ERROR if binomial else _SUM_ERROR)
        store(loss, lane, load(loss, lane, zero) + total)
        store(loss, 16 + lane, load(loss, 16 + lane, zero) + error)


@kernel
def derivatives(
    rows: Observations,
    weights: Weights,
    column: int,
    at: Floats2,
    gradient: Floats2,
    hessian: Floats2,
    loss: Floats2,
) -> None:
    """Give the log-likelihoods' derivatives, and in `loss` their negatives, with error bounds."""
    first, second = empty((1, _STRETCH, 16), np.float64), empty((1, _STRETCH, 16), np.float64)
    residuals, variances, n = RealWeights(first), RealWeights(second), rows.response.size
    scratch, alike = empty(16 * _STRETCH, np.float64), True
    for i in range(at.size):
        alike &= get(at, i) == get(at, i & -16)
    store(loss, 0, splat(0.0, 32))
    for low in range(0, n, _STRETCH):
        length = min(_STRETCH, n - low)
        linear, means = first[0][:length], second[0][:length]
        if alike:
            _predict_once(rows, at, low, linear, means)
        else:
            _predict(rows, at, low, linear, means)
        _weigh(rows, low, weights.sheet(low, length, column, scratch), linear, means, loss)
        residuals.multiply(rows.basis, low, 0, length, low > 0, gradient)
        if hessian.size:
            add_products(rows.basis, low, variances, length, low > 0, hessian)


@kernel
def weighted_residuals(rows: Observations, at: Floats2, first: int, out: Floats2) -> None:
    means = empty(out.shape, np.float64)
    _predict(rows, at, first, out, means)
    for i in range(out.shape[0]):
        predictor, mean = load(out, 16 * i, 16), load(means, 16 * i, 16)
        residual = _residual(get(rows.response, first + i), predictor, mean, rows.binomial)
        store(out, 16 * i, residual * get(rows.weights, first + i))
