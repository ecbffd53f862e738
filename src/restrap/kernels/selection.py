"""Order statistics of many replicates, without sorting them."""

import math
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Indices, empty, inline, interpreted, kernel
from restrap.kernels.totals import greatest_lane
from restrap.kernels.vector import (
    bits,
    get,
    load,
    load_some,
    lowest_bit,
    popcount,
    put,
    splat,
    store,
    where,
)

_COUNTED = 64  # values, up to which comparing all pairs is quicker than partitioning
_GROUPED = 2048  # values, from which a pilot of single ones brackets a quantile closely enough


@inline
def _partition(values: Array, low: int, high: int, pivot: float) -> int:
    """Move the values below the pivot to the front, without branching on any of them."""
    for i in range(low, high):
        value = get(values, i)
        put(values, i, get(values, low))
        put(values, low, value)
        low += value < pivot
    return low


@kernel
def select(values: Floats, rank: int) -> float:
    """Put the value of this rank in its place, with none larger before it. No NaN is allowed."""
    low, high, salt = 0, values.size, values.size
    while high - low > 1:
        if rank == low:
            least = low
            for i in range(low + 1, high):
                least = i if get(values, i) < get(values, least) else least
            values[low], values[least] = values[least], values[low]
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
def _up_to_rank(some: Any, below: Any, rank: int, found: Any) -> Any:
    """The value of a rank is the greatest that has no more than so many below it."""
    return where((below <= rank) & (some > found), some, found)


@kernel
def _ranked(values: Floats, first: int, last: int) -> tuple[float, float]:
    """Give the values of two ranks in order, or infinities for ranks beyond the ends.

    It may reorder the values, of which none may be NaN.
    """
    n, lower = values.size, splat(-np.inf, 16)
    if n > _COUNTED:
        low = -np.inf if first < 0 else np.inf if first >= n else select(values, first)
        if first == last or not 0 <= last < n:
            return low, low if last < n else np.inf
        passed = max(first + 1, 0)
        return low, select(values[passed:], last - passed)
    upper, padding = lower, splat(np.inf, 16)
    for at in range(0, n, 32):
        a = load_some(values, at, n - at, padding)
        b = load_some(values, min(at + 16, n), max(n - at - 16, 0), padding)
        below_a = below_b = splat(0.0, 16)
        for i in range(n):
            below_a = where(a > get(values, i), below_a + 1, below_a)
            below_b = where(b > get(values, i), below_b + 1, below_b)
        lower = _up_to_rank(a, below_a, first, _up_to_rank(b, below_b, first, lower))
        upper = _up_to_rank(a, below_a, last, _up_to_rank(b, below_b, last, upper))
    return np.inf if first >= n else greatest_lane(lower), np.inf if last >= n else greatest_lane(
        upper
    )


@kernel
def sift(values: Floats, low: float, high: float, inside: Floats) -> tuple[int, int, int, int]:
    """Count the values < low, <= low, strictly between, and <= high.

    Those between are copied to `inside` for as long as they fit.
    """
    padding, below, at_low, kept, within = splat(np.nan, 8), 0, 0, 0, 0
    masks = empty(16, np.int64)
    for first in range(0, values.size, 512):
        less = at_most = splat(0, 8)  # each lane gathers a bit from every eighth value
        bit = splat(1, 8)
        for i in range(first, min(first + 512, values.size), 8):
            some = load_some(values, i, values.size - i, padding)
            less = less | where(some < low, bit, 0)
            at_most, bit = at_most | where(some <= high, bit, 0), bit + bit
        store(masks, 0, less)
        store(masks, 8, at_most ^ (at_most & less))
        for k in range(8):
            places = get(masks, 8 + k)
            below, within = below + popcount(get(masks, k)), within + popcount(places)
            while places:
                value = get(values, first + k + 8 * lowest_bit(places))
                if kept < inside.size:
                    put(inside, kept, value)
                at_low, kept = at_low + (value == low), kept + ((value > low) & (value < high))
                places &= places - 1
    return below, below + at_low, kept, below + within


@inline
def interpolate(low: float, high: float, fraction: float) -> float:
    if fraction == 0 or low == high or low == -np.inf:
        return low
    return low + (high - low) * fraction


@kernel
def _bracket(values: Floats, rank: int, sign: float) -> tuple[float, float]:
    """Give limits that probably hold the value of a rank, with all multiplied by a sign.

    The pilot holds the least of each of some groups of values. Far in a tail the groups are large,
    so that even a short pilot tells much of that tail.
    """
    n = values.size
    if n <= _COUNTED:
        return -np.inf, np.inf
    size = (int(n ** (2 / 3) / 2) + 31) & -32
    group = max(n // max(size, 2 * rank + 2), 1) if n < _GROUPED else 1
    pilot = empty(size, np.float64)
    for i in range(size):
        value = get(values, i if group > 1 else i * (n // size)) * sign
        put(pilot, i, np.inf if math.isnan(value) else value)
    for first in range(size, group * size, size):
        for i in range(0, size, 8):
            some, least = load(values, first + i, 8) * sign, load(pilot, i, 8)
            store(pilot, i, where(some < least, some, least))
    # The count of groups that reach below the quantile is like a binomial without replacement.
    level = (rank + 0.5) / n
    above, seen = (1 - level) ** group, group * size / n
    variance = size * above * (1 - above - seen * group * level * above / (1 - level))
    centre, margin = size * (1 - above), 2.5 * math.sqrt(max(variance, 0.0)) + 1
    return _ranked(pilot, int(centre - margin + 1) - 1, int(centre + margin))


@kernel
def quantile(values: Floats, defined: int, position: float) -> float:
    """Interpolate at a rank among the `defined` values that are not NaN; NaN if there is none.

    A pilot sample brackets it, and one pass picks out the few values in the bracket.
    """
    if not 0 <= position <= defined - 1:
        return np.nan
    rank = int(position)
    last = min(rank + 1, defined - 1)
    if 2 * rank < defined:
        low, high = _bracket(values, rank, 1.0)
    else:
        high, low = _bracket(values, defined - 1 - last, -1.0)
        low, high = -low, -high
    inside = empty(min(values.size, 8 * int(values.size**0.5) + values.size // 16), np.float64)
    while True:
        below, up_to_low, kept, up_to_high = sift(values, low, high, inside)
        if rank < below:
            low, high = -np.inf, high if last >= below else low
        elif last >= up_to_high:
            if high == np.inf:  # values have become NaN since they were counted
                return np.nan
            low, high = low if rank < up_to_high else high, np.inf
        elif kept > inside.size:
            inside = empty(kept, np.float64)
        else:
            break
    first, second = _ranked(inside[:kept], rank - up_to_low, last - up_to_low)
    first, second = min(max(first, low), high), min(max(second, low), high)
    return interpolate(first, second, position - int(position))


@kernel
def middle(values: Floats) -> float:
    """Find a value near the median of those that are finite, from a few that are evenly spaced."""
    some, count, wanted = empty(31, np.float64), 0, min(values.size, 31)
    for i in range(wanted):
        put(some, count, get(values, i * (values.size // wanted)))
        count += math.isfinite(get(some, count))
    return _ranked(some[:count], count // 2, count // 2)[0] if count else 0.0


@kernel
def sort_side_by_side(rows: Floats2) -> None:
    """Sort sixteen columns that hold no NaN, by Batcher's merge exchange (Knuth's 5.2.2M)."""
    n, top = rows.shape[0], 1
    while 2 * top < n:
        top *= 2
    p = top
    while p:
        q, r, distance = top, 0, p
        while distance:
            for block in range(r, n - distance, 2 * p):
                for i in range(block, min(block + p, n - distance)):
                    a, b = load(rows, 16 * i, 16), load(rows, 16 * (i + distance), 16)
                    store(rows, 16 * i, where(a < b, a, b))
                    store(rows, 16 * (i + distance), where(a > b, a, b))
            q, r, distance = q // 2, p, q - p
        p //= 2


@interpreted
def _sort_in_numpy(values: Floats, order: Indices) -> None:
    order[:] = np.argsort(values)


@inline
def _move(keys: Array, rows: Array, source: int, target: int) -> None:
    put(keys, target, get(keys, source))
    put(rows, target, get(rows, source))


@inline
def _merge(keys: Array, rows: Array, low: int, half: int, high: int, to: int) -> None:
    """Merge a run with the one after it, which is no longer, from both ends at once."""
    left, right, last_left, last_right, end = low, half, half - 1, high - 1, to + high - low - 1
    for i in range(high - half):
        later = get(keys, right) < get(keys, left)
        _move(keys, rows, left + (right - left) * later, to + i)
        left, right = left + 1 - later, right + later
        earlier = get(keys, last_right) < get(keys, last_left)
        _move(keys, rows, last_right + (last_left - last_right) * earlier, end - i)
        last_left, last_right = last_left - earlier, last_right - 1 + earlier
    for i in range(to + high - half, end + 1 - (high - half)):
        later = right < high and (left == half or get(keys, right) < get(keys, left))
        _move(keys, rows, right if later else left, i)
        left, right = left + 1 - later, right + later


@kernel
def sorting_order(values: Floats, order: Indices) -> int:
    """Fill `order` with the positions of the values from least to greatest, by merging.

    NaN comes last. Give the count of the other values.
    """
    n, end = 0, values.size
    for i in range(values.size):
        missing = math.isnan(get(values, i))
        end -= missing
        put(order, end if missing else n, i)
        n += not missing
    if n >= 1 << 14:  # long enough for NumPy's vector sort to repay taking the GIL
        _sort_in_numpy(values, order)
        return n
    keys, rows, width = empty((2, n), np.float64), empty((2, n), np.int32), 16
    for i in range(n):
        put(keys, n + i, get(values, get(order, i)))
    for low in range(0, n, 16):  # place each of sixteen by counting those that go before it
        some = load_some(keys, n + low, n - low, splat(np.inf, 16))
        for i in range(min(16, n - low)):
            value = get(keys, n + low + i)
            before = popcount(bits(some < value) | (bits(some == value) & ((1 << i) - 1)))
            put(keys, low + before, value)
            put(rows, low + before, get(order, low + i))
    source = 0
    while width < n:
        for low in range(source, source + n, 2 * width):
            half, high = min(low + width, source + n), min(low + 2 * width, source + n)
            _merge(keys, rows, low, half, high, low + n - 2 * source)
        source, width = n - source, 2 * width
    for i in range(n):
        put(order, i, get(rows, source + i))
    return n
