"""The count, mean and spread of replicates, which merge across ranges. NaN is left out."""

import math

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Floats3, inline, kernel
from restrap.kernels.totals import add_lanes, power_of_two
from restrap.kernels.vector import bits, fma, get, load_some, magnitude, popcount, put, splat, where

# The first columns of a summary: defined values, their mean minus a reference, root of squares
COUNT, OFFSET, NORM = range(3)
_STRETCH = 2048  # values that are summed together
_KEPT = 2.0**-6  # the share of a sum of squares that centring must leave, for one pass to serve
_SAFE = 1e-250  # a sum of squares between this and its inverse has lost nothing to the range


@kernel
def _merge(summary: Floats, count: float, offset: float, norm: float) -> None:
    """Chan, Golub and LeVeque's update, on roots so that nothing overflows."""
    before, old = get(summary, COUNT), get(summary, OFFSET)
    if count == 0:
        return
    if before and math.isfinite(offset - old):
        between = (offset - old) * math.sqrt(before * count / (before + count))
        norm = math.hypot(math.hypot(get(summary, NORM), norm), between)
        offset = old + (offset - old) * (count / (before + count))
    elif before:
        offset, norm = offset + old, np.inf
    put(summary, COUNT, before + count)
    put(summary, OFFSET, offset)
    put(summary, NORM, norm)


@kernel
def merge(summary: Floats2, parts: Floats3) -> None:
    for at in range(0, parts.size, 3):
        own = summary[at // 3 % parts.shape[1]]
        _merge(own, get(parts, at + COUNT), get(parts, at + OFFSET), get(parts, at + NORM))


@kernel
def add_moments(values: Floats2, low: int, high: int, references: Floats, summary: Floats2) -> None:
    """Add some columns to each row's summary. A reference that is not finite stands for 0."""
    for row in range(values.shape[0]):
        origin, centre = row * values.shape[1], get(references, row)
        centre = centre if math.isfinite(centre) else 0.0
        for first in range(origin + low, origin + high, _STRETCH):
            count, anchor = min(_STRETCH, origin + high - first), get(values, first)
            total = squares = splat(0.0, 16)
            for i in range(0, count, 16):
                some = load_some(values, first + i, count - i, splat(anchor, 16)) - anchor
                total, squares = total + some, fma(some, some, squares)
            mean, about_anchor = add_lanes(total) / count, add_lanes(squares)
            about_mean = about_anchor - count * mean * mean
            if _SAFE + _KEPT * about_anchor < about_mean < 1 / _SAFE:
                _merge(summary[row], float(count), anchor - centre + mean, math.sqrt(about_mean))
            else:
                _add_with_care(values[row][first - origin :][:count], centre, summary[row])


@kernel
def _add_with_care(values: Floats, centre: float, summary: Floats) -> None:
    """Take two passes, for values that have gaps, an extreme scale, or an outlier first."""
    missing, count = splat(np.nan, 16), 0
    total = sizes = squares = splat(0.0, 16)
    for i in range(0, values.size, 16):
        some = load_some(values, i, values.size - i, missing)
        count += popcount(bits(some == some))
        some = where(some == some, some - centre, 0)
        total, sizes = total + some, sizes + magnitude(some)
    offset, unit = add_lanes(total) / count, power_of_two(add_lanes(sizes))
    for i in range(0, values.size, 16):
        some = load_some(values, i, values.size - i, missing)
        some = where(some == some, (some - centre - offset) * (1 / unit), 0)
        squares = fma(some, some, squares)
    norm = math.sqrt(add_lanes(squares)) * unit if math.isfinite(offset) else np.inf
    _merge(summary, float(count), offset, norm)


@inline
def spread(summary: Array, row: int) -> float:
    """Give the standard deviation."""
    count = get(summary, row * summary.shape[1] + COUNT)
    return (
        get(summary, row * summary.shape[1] + NORM) / math.sqrt(count - 1) if count > 1 else np.nan
    )
