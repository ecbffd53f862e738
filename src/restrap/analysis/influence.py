"""What jackknife values (outputs x units) say about a statistic.

Leaving a unit out of a sample of N moves the statistic by its influence over N - 1. Influences
count about the mean of their own stratum.
"""

import math

import numpy as np

from restrap.compiler import Floats, Floats2, Ints, empty, kernel
from restrap.kernels.moments import COUNT, NORM, OFFSET, add_moments
from restrap.kernels.vector import get
from restrap.schemes.jackknife import Jackknife


@kernel
def acceleration(values: Floats, strata: Ints, pools: Ints, repeats: Floats) -> float:
    """Estimate BCa's acceleration from jackknife values, with each stratum about its own mean.

    Unless `repeats` is empty, each value stands for so many units, and each pool is one stratum.
    """
    least, most = np.inf, -np.inf
    for i in range(values.size):
        if math.isfinite(get(values, i)):
            least, most = min(least, get(values, i)), max(most, get(values, i))
    if not most - least > 2.0**-49 * abs(most):  # flat, but for rounding
        return 0.0
    squares, cubes, pool = 0.0, 0.0, 0
    for s in range(strata.size - 1):
        pool += get(strata, s) == get(pools, pool + 1)
        total = n = units = 0.0
        for i in range(get(strata, s), get(strata, s + 1)):
            times = get(repeats, i) if repeats.size else 1.0
            units += times
            if math.isfinite(get(values, i)):
                total, n = total + times * (get(values, i) - least), n + times
        units = units if repeats.size else get(pools, pool + 1) - get(pools, pool)
        scale = (1 - 1 / units) / (most - least)
        mean = total / n
        for i in range(get(strata, s), get(strata, s + 1)):
            if math.isfinite(get(values, i)):
                influence = (mean - (get(values, i) - least)) * scale
                square = influence * influence * (get(repeats, i) if repeats.size else 1.0)
                squares, cubes = squares + square, cubes + square * influence
    return cubes / (6 * squares * math.sqrt(squares)) if squares > 1e-20 else 0.0


@kernel
def bias_and_error(values: Floats2, layout: Jackknife, estimate: Floats, out: Floats2) -> bool:
    """Fill `out`, which is zero, with those, and say whether any value is NaN.

    The bias is NaN under strata: these values would count the variance between strata in it.
    """
    strata, pools, pool, lacking = layout.strata, layout.pools, 0, False
    summary = empty((estimate.size, 3), np.float64)
    for s in range(strata.size - 1):
        pool += strata[s] == pools[pool + 1]
        for row in range(estimate.size):
            summary[row, COUNT] = 0.0
        add_moments(values, strata[s], strata[s + 1], estimate, summary)
        size = strata[s + 1] - strata[s]
        for row in range(estimate.size):
            lacking |= summary[row, COUNT] < size
        for row in range(estimate.size if size > 1 else 0):
            n = summary[row, COUNT] if summary[row, COUNT] > 1 else np.nan
            kept = 1 - 1 / (pools[pool + 1] - pools[pool] - (size - n))
            out[0, row] += (n - 1) * summary[row, OFFSET] if strata.size == pools.size else np.nan
            out[1, row] = math.hypot(
                out[1, row], summary[row, NORM] * kept * math.sqrt(n / (n - 1))
            )
    return lacking
