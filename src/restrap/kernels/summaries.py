"""Summaries of replicates (outputs x replicates) that merge across ranges. NaN is left out."""

import math

import numpy as np

from restrap.kernels.compiler import Array, bare_kernel, brief_kernel, inline, kernel
from restrap.kernels.selection import quantile, sift
from restrap.kernels.totals import add_lanes, power_of_two
from restrap.kernels.vector import (
    bits,
    convert,
    fma,
    get,
    load_some,
    popcount,
    put,
    splat,
    store,
    where,
)

COUNT, OFFSET, NORM = range(3)  # of a summary: defined values, mean - reference, root of squares


@inline
def _merge(summary: Array, row: int, count: float, offset: float, norm: float) -> None:
    """Chan, Golub and LeVeque's update, on roots so that nothing overflows."""
    before, old = summary[row, COUNT], summary[row, OFFSET]
    if before == 0 or count == 0:
        offset, norm = (offset, norm) if count else (old, summary[row, NORM])
    elif math.isfinite(offset - old):
        between = (offset - old) * math.sqrt(before * count / (before + count))
        norm = math.hypot(math.hypot(summary[row, NORM], norm), between)
        offset = old + (offset - old) * (count / (before + count))
    else:
        offset, norm = offset + old, np.inf
    summary[row, COUNT], summary[row, OFFSET], summary[row, NORM] = before + count, offset, norm


@kernel
def finite_or_zero(values: Array, count: int) -> Array:
    """Make references for `moments` of the first values."""
    out = np.empty(count)
    for i in range(count):
        out[i] = values[i] if math.isfinite(values[i]) else 0.0
    return out


@kernel
def spaced(values: Array, most: int) -> Array:
    """Take at most so many columns, evenly spaced."""
    out = np.empty((values.shape[0], min(most, values.shape[1])))
    for row in range(out.shape[0]):
        for i in range(out.shape[1]):
            out[row, i] = values[row, i * values.shape[1] // out.shape[1]]
    return out


@kernel
def quantiles(values: Array, summary: Array, levels: Array) -> Array:
    out = np.empty(levels.shape)
    for row in range(levels.shape[0]):
        for j in range(levels.shape[1]):
            out[row, j] = quantile(values[row], int(summary[row, COUNT]), levels[row, j])
    return out


@kernel
def moments(values: Array, low: int, high: int, reference: Array) -> Array:
    """Summarise the columns from `low` to `high`, about a finite reference for each row."""
    summary, missing = np.zeros((values.shape[0], 3)), splat(np.nan, 32)
    for row in range(values.shape[0]):
        origin, centre = row * values.shape[1], reference[row]
        for first in range(origin + low, origin + high, 2048):
            end, count = min(first + 2048, origin + high), 0
            total = sizes = squares = splat(0.0, 32)
            for i in range(first, end, 32):
                some = load_some(values, i, end - i, missing)
                count += popcount(bits(some == some))
                some = where(some == some, some - centre, 0)
                total, sizes = total + some, sizes + where(some < 0, some * -1, some)
            offset, unit = add_lanes(total) / count, power_of_two(add_lanes(sizes))
            for i in range(first, end, 32):
                some = load_some(values, i, end - i, missing)
                some = where(some == some, (some - centre - offset) * (1 / unit), 0)
                squares = fma(some, some, squares)
            norm = math.sqrt(add_lanes(squares)) * unit if math.isfinite(offset) else np.inf
            _merge(summary, row, float(count), offset, norm)
    return summary


@brief_kernel
def merge(summary: Array, other: Array) -> None:
    for row in range(summary.shape[0]):
        _merge(summary, row, other[row, COUNT], other[row, OFFSET], other[row, NORM])


@kernel
def standard_errors(summary: Array) -> Array:
    out = np.empty(summary.shape[0])
    for row in range(out.size):
        count = summary[row, COUNT]
        out[row] = summary[row, NORM] / math.sqrt(count - 1) if count > 1 else np.nan
    return out


@kernel
def tails(values: Array, low: int, high: int, observed: Array, tolerance: Array) -> Array:
    """Count for each row the values that are defined, at most, and at least the observed one."""
    out, missing = np.empty((observed.size, 3), np.int64), splat(np.nan, 32)
    for row in range(observed.size):
        origin = row % values.shape[0] * values.shape[1]
        least, most = observed[row] - tolerance[row], observed[row] + tolerance[row]
        defined = at_most = at_least = 0
        for i in range(origin + low, origin + high, 32):
            some = load_some(values, i, origin + high - i, missing)
            defined += popcount(bits(some == some))
            at_most += popcount(bits(some <= most))
            at_least += popcount(bits(some >= least))
        out[row, 0], out[row, 1], out[row, 2] = defined, at_most, at_least
    return out


@kernel
def histograms(values: Array, low: int, high: int, grids: Array, bins: int) -> Array:
    """Count each row in bins of (origin, width), with one more below and one more above."""
    out, places = np.zeros((values.shape[0], bins + 3), np.int64), np.empty(256, np.int32)
    length, missing = values.shape[1], splat(np.nan, 16)
    for row in range(values.shape[0]):
        origin, factor = grids[row, 0], 1 / grids[row, 1]
        for first in range(low, high, places.size):
            count = min(places.size, high - first)
            for i in range(0, count, 16):
                some = load_some(values, row * length + first + i, count - i, missing)
                at = (some - origin) * factor + 1
                at = where(at == at, where(at < 0, 0, where(at > bins + 1, bins + 1, at)), bins + 2)
                store(places, i, convert(at, np.int32))
            for i in range(count):
                slot = row * (bins + 3) + get(places, i)
                put(out, slot, get(out, slot) + 1)
    return out


@kernel
def sift_brackets(
    values: Array, low: int, high: int, rows: Array, brackets: Array
) -> tuple[Array, Array]:
    """Apply `sift` to a row for each bracket: give its counts, and all that is inside in turn."""
    counts, inside, used = np.empty((rows.size, 4), np.int64), np.empty((high - low) // 16 + 16), 0
    for b in range(rows.size):
        while True:
            found = sift(values[rows[b]][low:high], brackets[b, 0], brackets[b, 1], inside[used:])
            if used + found[2] <= inside.size:
                break
            old, inside = inside, np.empty(2 * (used + found[2]))
            for i in range(used):
                put(inside, i, get(old, i))
        counts[b, 0], counts[b, 1], counts[b, 2], counts[b, 3] = found
        used += found[2]
    return counts, inside[:used]


@brief_kernel
def stash(counts: Array, inside: Array, total: Array, kept: Array) -> None:
    """Add one range's `sift_brackets` to the totals, and keep its values while there is room."""
    used = 0
    for b in range(counts.shape[0]):
        for i in range(min(counts[b, 2], kept.shape[1] - total[b, 2])):
            kept[b, total[b, 2] + i] = inside[used + i]
        used += counts[b, 2]
        for j in range(4):
            total[b, j] += counts[b, j]


@kernel
def largest_scores(
    values: Array, low: int, high: int, centres: Array, scales: Array, side: int
) -> Array:
    """Find each column's largest standardised value: times `side`, or in size if that is 0."""
    count = high - low
    out = np.full(count, -np.inf)
    for row in range(values.shape[0]):
        centre, factor = centres[row], 1 / scales[row]
        for r in range(count):
            score = (get(values, row * values.shape[1] + low + r) - centre) * factor
            score = score * side if side else abs(score)
            put(out, r, score if score > get(out, r) else get(out, r))
    return out


@bare_kernel
def fewest(summary: Array, observed: Array) -> tuple[int, bool]:
    """Give the least count of defined values, and say whether an observed value is NaN."""
    least, missing = np.inf, False
    for row in range(summary.shape[0]):
        least = min(least, summary[row, COUNT])
    for value in observed:
        missing |= math.isnan(value)
    return int(least), missing
