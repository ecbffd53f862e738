"""Order statistics of many replicates, without sorting them."""

import math

import numpy as np

from restrap.kernels.compiler import Array, bare_kernel, inline, jitable
from restrap.kernels.vector import (
    bits,
    get,
    lane,
    load_some,
    lowest_bit,
    popcount,
    put,
    splat,
    where,
)


@inline
def _partition(values: Array, low: int, high: int, pivot: float) -> int:
    """Move the values below the pivot to the front, without branching on any of them."""
    for i in range(low, high):
        value = get(values, i)
        put(values, i, get(values, low))
        put(values, low, value)
        low += value < pivot
    return low


@inline
def _sort_few(values: Array, low: int, high: int) -> None:
    """Sort up to 32 values without a branch, by counting those below each."""
    some, ranks = load_some(values, low, high - low, splat(np.inf, 32)), splat(0, 32)
    for i in range(low, high):
        ranks = where(some > get(values, i), ranks + 1, ranks)
        put(values, i, -np.inf)
    for i in range(high - low):
        put(values, low + lane(ranks, i), lane(some, i))
    last = -np.inf
    for i in range(low, high):  # equal values took one place, and left gaps after it
        last = max(last, get(values, i))
        put(values, i, last)


@bare_kernel
def select(values: Array, rank: int) -> float:
    """Put the value of this rank in its place, with none larger before it. No NaN is allowed."""
    low, high, salt = 0, values.size, values.size
    while high - low > 1:
        if rank == low:
            least = low
            for i in range(low + 1, high):
                least = i if get(values, i) < get(values, least) else least
            values[low], values[least] = values[least], values[low]
            break
        if high - low <= 32:
            _sort_few(values, low, high)
            break
        salt = salt * 6364136223846793005 + 1442695040888963407  # no order of data is a bad one
        a = get(values, low + ((salt >> 33 & 0x7FFFFFFF) * (high - low) >> 31))
        b = get(values, low + ((salt >> 16 & 0x7FFFFFFF) * (high - low) >> 31))
        pivot = max(min(a, b), min(max(a, b), get(values, (low + high) // 2)))
        cut = _partition(values, low, high, pivot)
        if cut == low:  # the pivot is the least, so set aside all that equal it
            cut = _partition(values, low, high, np.nextafter(pivot, np.inf))
            if rank < cut or cut == low:
                break
        low, high = (low, cut) if rank < cut else (cut, high)
    return get(values, rank)


@inline
def sift(values: Array, low: float, high: float, inside: Array) -> tuple[int, int, int, int]:
    """Count the values < low, <= low, strictly between, and <= high.

    Those between are copied to `inside` for as long as they fit.
    """
    below = up_to_low = up_to_high = kept = 0
    padding = splat(np.nan, 32)
    for i in range(0, values.size, 32):
        some = load_some(values, i, values.size - i, padding)
        at_most_low = bits(some <= low)
        below += popcount(bits(some < low))
        up_to_low += popcount(at_most_low)
        up_to_high += popcount(bits(some <= high))
        between = bits(some < high) & ~at_most_low
        while between:
            if kept < inside.size:
                put(inside, kept, get(values, i + lowest_bit(between)))
            kept += 1
            between &= between - 1
    return below, up_to_low, kept, up_to_high


@bare_kernel
def bracket(pilot: Array, level: float, errors: float) -> tuple[float, float]:
    """Enclose a quantile, by so many standard errors, from a sample that it rearranges."""
    margin = errors * math.sqrt(pilot.size * level * (1 - level)) + 1
    first, last = int(np.floor(pilot.size * level - margin)), int(pilot.size * level + margin)
    high = select(pilot, last) if last < pilot.size else np.inf
    return select(pilot[:last], first) if first >= 0 else -np.inf, high


@inline
def interpolate(low: float, high: float, fraction: float) -> float:
    if fraction == 0 or low == high or low == -np.inf:
        return low
    return low + (high - low) * fraction


@jitable
def quantile(values: Array, defined: int, level: float) -> float:
    """Find the linear quantile of the `defined` values that are not NaN.

    A pilot sample brackets it, and one pass picks out the few values in the bracket.
    """
    if defined == 0 or not 0 <= level <= 1:
        return np.nan
    position = (defined - 1) * level
    rank = int(position)
    last = min(rank + 1, defined - 1)
    pilot, size = np.empty(int(values.size ** (2 / 3) / 2) + 1), 0
    stride = values.size // pilot.size
    for i in range(pilot.size):
        put(pilot, size, get(values, i * stride))
        size += not math.isnan(get(values, i * stride))
    low, high = bracket(pilot[:size], level, 2.5)
    inside = np.empty(min(values.size, int(4 * values.size / math.sqrt(size + 1)) + 16))
    while True:
        below, up_to_low, kept, up_to_high = sift(values, low, high, inside)
        if rank < below:
            low, high = -np.inf, high if last >= below else low
        elif last >= up_to_high:
            if high == np.inf:  # values have become NaN since they were counted
                return np.nan
            low, high = low if rank < up_to_high else high, np.inf
        elif kept > inside.size:
            inside = np.empty(kept)
        else:
            break
    rank, last = rank - up_to_low, last - up_to_low
    first = low if rank < 0 else high if rank >= kept else select(inside[:kept], rank)
    if 0 <= last < kept:
        high = first if last == rank else select(inside[last:kept], 0)
    return interpolate(first, low if last < 0 else high, position - int(position))


@bare_kernel
def middle(values: Array, scratch: Array) -> float:
    """Find a value near the median, from as many evenly spaced ones as `scratch` holds."""
    count = min(values.size, scratch.size)
    for i in range(count):
        put(scratch, i, get(values, i * (values.size // count)))
    return select(scratch[:count], count // 2) if count else 0.0
