"""Where a quantile lies among sorted values, by each method of Hyndman and Fan (1996) and NumPy."""

from typing import Any

import numpy as np

from restrap.compiler import inline

# The kinds of L-statistic. All but the trimmed mean are quantiles, under NumPy's names.
KINDS = (
    *("linear", "trimmed", "lower", "higher", "nearest", "midpoint"),
    *("inverted_cdf", "closest_observation", "averaged_inverted_cdf"),
    *("interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased", "normal_unbiased"),
)
LINEAR, TRIMMED, LOWER, HIGHER, NEAREST, MIDPOINT, INVERTED, CLOSEST, AVERAGED = range(9)
INTERPOLATED, HAZEN, WEIBULL, MEDIAN_UNBIASED, NORMAL_UNBIASED = range(9, len(KINDS))
DISCRETE = LOWER, HIGHER, NEAREST, INVERTED, CLOSEST  # which always give one of the values


@inline
def position(q: Any, kind: int, n: Any) -> Any:
    """Give the rank, from 0, of a quantile of n values. It may lie between two.

    It rounds step by step as NumPy does, and is plain arithmetic, so that n may be an expression.
    """
    if kind == LINEAR:
        return (n - 1) * q
    # Hyndman and Fan's first three round n q, and count from 1, as NumPy's own round (n - 1) q.
    at, like = ((n - 1) * q, kind) if kind < INVERTED else (n * q, kind - INVERTED + HIGHER)
    low, high = np.floor(at), -np.floor(-at)
    if like == LOWER:
        rank = low
    elif like == HIGHER:
        rank = high
    elif like == NEAREST:  # a half goes to the even neighbour
        odd = low - 2 * np.floor(low / 2)
        rank = low + (at - low > 0.5) * (1 - odd) + (at - low >= 0.5) * odd
    elif like == MIDPOINT:
        rank = (low + high + (kind == AVERAGED)) / 2
    elif kind == INTERPOLATED:
        rank = at
    else:
        alpha = 0.5 if kind == HAZEN else 0.0 if kind == WEIBULL else 3 / 8
        alpha = 1 / 3 if kind == MEDIAN_UNBIASED else alpha
        rank = at + (alpha + q * (1 - alpha - alpha))
    rank = rank - (kind >= INVERTED)
    return rank * (rank > 0) - (rank - (n - 1)) * (rank > n - 1)
