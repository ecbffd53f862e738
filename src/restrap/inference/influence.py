"""What jackknife values (outputs x units) say about a statistic.

Leaving a unit out of a sample of N moves the statistic by its influence over N - 1. Influences
count about the mean of their own stratum.
"""

import math

import numpy as np

from restrap.kernels.compiler import Array, kernel
from restrap.kernels.summaries import COUNT, NORM, OFFSET, moments


@kernel
def accelerations(values: Array, strata: Array, pools: Array) -> Array:
    """Estimate BCa's acceleration from jackknife values, with each stratum about its own mean."""
    out = np.zeros(values.shape[0])
    for row in range(out.size):
        own, anchor, reach = values[row], 0.0, 0.0
        for value in own:
            anchor = value if math.isfinite(value) else anchor
        for value in own:
            reach = max(reach, abs(value - anchor)) if math.isfinite(value) else reach
        if reach <= 2.0**-49 * abs(anchor):  # flat, but for rounding
            continue
        squares, cubes, pool = 0.0, 0.0, 0
        for s in range(strata.size - 1):
            pool += strata[s] == pools[pool + 1]
            kept = 1 - 1 / (pools[pool + 1] - pools[pool])
            total, n, stratum = 0.0, 0, own[strata[s] : strata[s + 1]]
            for value in stratum:
                if math.isfinite(value):
                    total, n = total + (value - anchor), n + 1
            for value in stratum:
                if math.isfinite(value):
                    influence = (total / n - (value - anchor)) / reach * kept
                    squares, cubes = squares + influence**2, cubes + influence**3
        out[row] = cubes / (6 * squares**1.5) if squares > 1e-20 else 0.0
    return out


@kernel
def bias_and_error(
    values: Array, strata: Array, pools: Array, estimate: Array
) -> tuple[Array, Array]:
    """The bias is NaN under strata: these values would count the variance between strata in it."""
    bias, error, pool = np.zeros(estimate.size), np.zeros(estimate.size), 0
    for s in range(strata.size - 1):
        pool += strata[s] == pools[pool + 1]
        summary = moments(values, strata[s], strata[s + 1], estimate)
        size = strata[s + 1] - strata[s]
        for row in range(estimate.size if size > 1 else 0):
            n = summary[row, COUNT] if summary[row, COUNT] > 1 else np.nan
            kept = 1 - 1 / (pools[pool + 1] - pools[pool] - (size - n))
            bias[row] += (n - 1) * summary[row, OFFSET] if strata.size == pools.size else np.nan
            error[row] = math.hypot(error[row], summary[row, NORM] * kept * math.sqrt(n / (n - 1)))
    return bias, error
