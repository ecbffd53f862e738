"""The five bootstrap intervals: which quantiles each needs, and what it makes of them.

An interval's ends are where the chance of lying below is `low` and `high`; NaN marks an open end.
See Davison and Hinkley (1997), Bootstrap Methods and their Application, chapter 5.
"""

import math

import numpy as np

from restrap.kernels.compiler import Array, inline, kernel
from restrap.kernels.summaries import COUNT, NORM, OFFSET
from restrap.kernels.vector import get, put

METHODS = ("percentile", "basic", "BCa", "normal", "studentized")
PERCENTILE, BASIC, BCA, NORMAL, STUDENTIZED = range(5)


@inline
def ends(confidence_level: float, side: int) -> tuple[float, float]:
    """Give the two chances. `side` is -1 for an upper bound alone, and 1 for a lower one."""
    tail = (1 - confidence_level) / (1 if side else 2)
    return np.nan if side < 0 else tail, np.nan if side > 0 else 1 - tail


@inline
def _normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2


@inline
def _normal_quantile(p: float) -> float:
    """Refine Abramowitz and Stegun's 26.2.23 by Halley's method. NaN unless 0 < p < 1."""
    tail = min(p, 1 - p)
    if not tail > 0:
        return np.nan
    t = math.sqrt(-2 * math.log(tail))
    z = (2.515517 + t * (0.802853 + t * 0.010328)) / (
        1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    ) - t
    for _ in range(2):
        step = (_normal_cdf(z) - tail) * math.sqrt(math.tau) * math.exp(z * z / 2)
        z -= step / (1 + z * step / 2)
    return z if p < 0.5 else -z


@kernel
def levels(method: int, low: float, high: float, tails: Array, acceleration: Array) -> Array:
    """Give the quantiles wanted (outputs x 2). Only BCa reads the values of the arrays."""
    out = np.empty((acceleration.size, 2))
    for j, chance in enumerate((low, high)):
        z = _normal_quantile(chance) if method == BCA else 0.0
        for row in range(acceleration.size):
            level = chance
            if method in (BASIC, STUDENTIZED):
                level = 1 - chance
            elif method == NORMAL:
                level = np.nan
            elif method == BCA:  # ties count half
                defined, at_most, at_least = tails[row, 0], tails[row, 1], tails[row, 2]
                bias = _normal_quantile((at_most + defined - at_least) / (2 * defined))
                room = 1 - acceleration[row] * (bias + z)
                level = _normal_cdf(bias + (bias + z) / (0.0 if room < 0 else room))
            out[row, j] = level
    return out


@kernel
def limits(
    method: int,
    low: float,
    high: float,
    found: Array,
    estimate: Array,
    summary: Array,
    error: Array,
) -> Array:
    """Turn the quantiles `found` into limits (2 x outputs). `error` is the estimate's own."""
    out = np.empty((2, estimate.size))
    for j, chance in enumerate((low, high)):
        z = _normal_quantile(chance) if method == NORMAL else 0.0
        for row in range(estimate.size):
            limit, centre = found[row, j], estimate[row]
            if math.isnan(chance):
                limit = np.inf if j else -np.inf
            elif method == BASIC:
                limit = centre + (centre - limit)
            elif method == NORMAL:
                spread = summary[row, NORM] / math.sqrt(summary[row, COUNT] - 1)
                limit = centre + (z * spread - summary[row, OFFSET])
            elif method == STUDENTIZED:
                limit = centre - limit * error[row] if error[row] else centre
            out[j, row] = limit
    return out


@kernel
def doubts(low: float, high: float, wanted: Array, summary: Array) -> tuple[float, bool]:
    """Give the replicates that some quantiles need, or 0 if there are enough; and if any is NaN."""
    needed, undefined = 0.0, False
    for j, chance in enumerate((low, high)):
        for row in range(0 if math.isnan(chance) else wanted.shape[0]):
            level = wanted[row, j]
            undefined |= math.isnan(level)
            tail = min(chance, 1 - chance, min(level, 1 - level) if level == level else 1.0)
            if (summary[row, COUNT] + 1) * tail < 1 - 1e-9:
                needed = max(needed, np.ceil(1 / tail - 1 - 1e-6))
    return needed, undefined


@kernel
def pivot(values: Array, errors: Array, estimate: Array) -> Array:
    """Studentize replicates, into `errors`. One that equals the estimate is always 0."""
    count = values.shape[1]
    for row in range(values.shape[0]):
        for i in range(row * count, (row + 1) * count):
            distance = get(values, i) - estimate[row]
            put(errors, i, distance / get(errors, i) if distance != 0 else 0.0)
    return errors
