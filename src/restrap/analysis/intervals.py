"""The five bootstrap intervals: which quantiles each needs, and what it makes of them.

Each end of an interval has a probability of lying below it, which is NaN if that end is open.
See Davison and Hinkley (1997), Bootstrap Methods and their Application, chapter 5.
"""

import math
from typing import Literal

import numpy as np

from restrap.analysis.answers import (
    ACCELERATION,
    AT_LEAST,
    AT_MOST,
    COUNT,
    ERROR,
    ESTIMATE,
    NEEDED,
    OFFSET,
)
from restrap.compiler import Array, Floats2, empty, inline, kernel
from restrap.kernels.moments import spread
from restrap.kernels.vector import floor, get, put

Method = Literal["percentile", "basic", "BCa", "bca", "normal", "studentized"]
METHODS = ("percentile", "basic", "BCa", "normal", "studentized")
PERCENTILE, BASIC, BCA, NORMAL, STUDENTIZED = range(5)


def ends(confidence_level: float, side: int) -> Array:
    """Give for each end the probability of lying below it, and that quantile of the normal.

    `side` is -1 for an upper bound alone, and 1 for a lower one.
    """
    tail = (1 - confidence_level) / (1 if side else 2)
    probabilities = np.nan if side < 0 else tail, np.nan if side > 0 else 1 - tail
    return np.array([(p, _normal_quantile(p)) for p in probabilities])


@inline
def _normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2


@kernel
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
def find_levels(method: int, ends: Floats2, answers: Floats2, counted: Floats2) -> Floats2:
    """Give the level of the linear quantile that each end needs, or NaN if it needs none.

    `counted` summarises what that is a quantile of: the replicates, or their pivots.
    """
    out = empty((answers.shape[0], 2), np.float64)
    for row in range(answers.shape[0]):
        own, defined = answers[row], get(counted, row * counted.shape[1] + COUNT)
        below = (get(own, AT_MOST) + defined - get(own, AT_LEAST)) / (2 * defined)  # half the ties
        bias = _normal_quantile(below) if method == BCA else 0.0
        for end in range(2):
            probability, z = get(ends, 2 * end), bias + get(ends, 2 * end + 1)
            level = 1 - probability if (method == BASIC) | (method == STUDENTIZED) else probability
            level = np.nan if method == NORMAL else level
            if method == BCA:
                level = _normal_cdf(bias + z / max(1 - get(own, ACCELERATION) * z, 0.0))
            tail = min(min(probability, 1 - probability), min(level, 1 - level))
            if method != NORMAL and (defined + 1) * tail < 1 - 1e-9:
                put(own, NEEDED, max(get(own, NEEDED), -floor(1 + 1e-6 - 1 / tail)))
            if method == STUDENTIZED and defined > 1:  # the (B + 1) * level-th of B, which is exact
                level = min(max(((defined + 1) * level - 1) / (defined - 1), 0.0), 1.0)
            put(out, 2 * row + end, level)
    return out


@kernel
def find_limits(method: int, ends: Floats2, found: Floats2, answers: Floats2, column: int) -> None:
    """Turn the quantiles `found` into limits, in two columns."""
    for i in range(found.size):
        row, end = i >> 1, i & 1
        own, limit = answers[row], get(found, i)
        centre = get(own, ESTIMATE)
        if math.isnan(get(ends, 2 * end)):
            limit = np.inf if end else -np.inf
        elif method == BASIC:
            limit = centre + (centre - limit)
        elif method == NORMAL:
            limit = centre + (get(ends, 2 * end + 1) * spread(answers, row) - get(own, OFFSET))
        elif method == STUDENTIZED:
            limit = centre - limit * get(own, ERROR) if get(own, ERROR) else centre
        put(own, column + end, limit)
