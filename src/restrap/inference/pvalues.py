"""P-values from counts of replicates."""

import math

import numpy as np

from restrap.kernels.compiler import Array, kernel


@kernel
def pvalues(tails: Array, observed: Array, side: int, exact: bool) -> Array:
    """Give the p-values and their Monte Carlo errors (2 x outputs).

    Random replicates are joined by the data itself, so that the test keeps its level (Phipson and
    Smyth, 2010). Two-sided (`side` 0) is twice the smaller tail.
    """
    out, extra = np.empty((2, observed.size)), 0 if exact else 1
    for row in range(observed.size):
        defined, at_most, at_least = tails[row, 0], tails[row, 1], tails[row, 2]
        count = at_most if side < 0 else at_least if side > 0 else min(at_most, at_least)
        tail, factor = max(count + extra, 1) / (defined + extra), 1 if side else 2
        if math.isnan(observed[row]) or defined == 0:
            out[0, row] = out[1, row] = np.nan
        else:
            out[0, row] = min(factor * tail, 1.0)
            out[1, row] = extra * factor * math.sqrt(tail * (1 - tail) / defined)
    return out
