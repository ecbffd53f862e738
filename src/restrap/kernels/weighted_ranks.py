"""Quantiles and trimmed means of sorted values that have weights.

Value i covers the stretch from ``cumulative[i]`` to ``cumulative[i + 1]``. If the weights are
frequencies, the windows are those of `kernels.ranks`. Otherwise their scale must not matter: a
quantile is the value at the share q of the whole, or the midpoint of two that meet there, and a
trimmed mean averages the middle share.
"""

import numpy as np

from restrap.compiler import Array, Floats, Ints, Record, empty, inline, kernel
from restrap.kernels.ranks import window
from restrap.kernels.selection import interpolate
from restrap.kernels.vector import get, put


class Ladder(Record):
    values: Floats
    cumulative: Floats
    prefix: Floats  # the running sum of weight times distance from `centre`, for trimmed means
    centre: float


class Removed(Record):
    """Weight that is taken out of a `Ladder`."""

    ranks: Ints
    weights: Floats


@kernel
def ladder_of(values: Floats, cumulative: Floats, trims: bool) -> Ladder:
    n, middle = values.size, 0
    prefix = empty((n + 1) * trims, np.float64)
    if trims:  # outward from the middle, so that no tail spoils what it encloses
        while middle < n - 1 and 2 * get(cumulative, middle + 1) <= get(cumulative, n):
            middle += 1
        prefix[middle] = 0.0
        for i in range(middle, n):
            put(prefix, i + 1, get(prefix, i) + _moment(values, cumulative, i, middle))
        for i in range(middle - 1, -1, -1):
            put(prefix, i, get(prefix, i + 1) - _moment(values, cumulative, i, middle))
    return Ladder(values, cumulative, prefix, values[middle])


@inline
def _moment(values: Array, cumulative: Array, i: int, middle: int) -> float:
    return (get(cumulative, i + 1) - get(cumulative, i)) * (get(values, i) - get(values, middle))


@inline
def _below(ladder: Ladder, removed: Removed, rank: int) -> float:
    weight = get(ladder.cumulative, rank)
    for j in range(removed.ranks.size):
        weight -= get(removed.weights, j) if get(removed.ranks, j) < rank else 0.0
    return weight


@kernel
def _rank_at(ladder: Ladder, removed: Removed, point: float) -> int:
    low, high = 0, ladder.values.size
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _below(ladder, removed, middle) <= point else (low, middle)
    return low


@kernel
def weighted_window(
    ladder: Ladder, removed: Removed, fraction: float, trims: bool, frequencies: bool
) -> float:
    """Give the quantile or trimmed mean, or NaN if there is no weight."""
    values, n = ladder.values, ladder.values.size
    total = _below(ladder, removed, n)
    # Sums of weights that differ by no more than their rounding count as equal.
    slack = 0.25 if frequencies else ladder.cumulative[n] * min((n + 4) * 2.0**-52, 0.01 / n)
    if not total > 2 * slack:
        return np.nan
    if frequencies:
        first, length = window(fraction, trims, total)
    else:
        first, length = fraction * total, (1 - 2 * fraction) * total if trims else 0.0
    if not trims:
        lower, upper, share = first - slack, first + slack, 0.5
        if frequencies:
            lower, upper, share = np.floor(first), np.ceil(first), first - np.floor(first)
        low = _rank_at(ladder, removed, min(max(lower, slack), total - slack))
        high = _rank_at(ladder, removed, min(max(upper, slack), total - slack))
        return interpolate(values[low], values[high], share)
    low = _rank_at(ladder, removed, first + slack)
    high = _rank_at(ladder, removed, first + length - slack)
    if values[low] >= values[high]:
        return values[low]
    centre, moment = ladder.centre, ladder.prefix[high] - ladder.prefix[low + 1]
    for j in range(removed.ranks.size):
        if low < removed.ranks[j] < high:
            moment -= removed.weights[j] * (values[removed.ranks[j]] - centre)
    moment += (_below(ladder, removed, low + 1) - first) * (values[low] - centre)
    moment += (first + length - _below(ladder, removed, high)) * (values[high] - centre)
    return centre + moment / length
