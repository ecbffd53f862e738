"""One group's sums as the total minus the others, and when that is too inaccurate."""

import numpy as np

from restrap.compiler import Floats, Floats2, Floats3, Ints, empty, kernel
from restrap.kernels.selection import select
from restrap.kernels.totals import add_lanes, compensated_sum, largest, power_of_two
from restrap.kernels.vector import floor, get, load_some, magnitude, put, splat


@kernel
def add_totals(features: Floats2, low: int, high: int, out: Floats2) -> None:
    """Add each feature's sum over some units, and that of its sizes, to `out` (2 x features)."""
    width, units = features.shape
    for f in range(width if high > low else 0):
        total, error = compensated_sum(features[f], low, high)
        sizes = zero = splat(0.0, 8)
        for i in range(low, high, 8):
            sizes = sizes + magnitude(load_some(features, f * units + i, high - i, zero))
        out[0, f] += total + error
        out[1, f] += add_lanes(sizes)


@kernel
def is_exact(features: Floats2) -> bool:
    """Say whether every sum of the units is free of rounding, as for small whole numbers."""
    for f in range(features.shape[0]):
        own = features[f]
        scale = 2.0**49 / power_of_two(largest(own) * own.size)
        for i in range(own.size):
            if floor(get(own, i) * scale) != get(own, i) * scale:
                return False
    return True


@kernel
def is_dominated(features: Floats2, share: float, ratio: float, zeros: bool) -> bool:
    """Say whether, in some feature, a share of the units can sum to under `ratio` times one other.

    Zeros are set aside. With `zeros`, it also counts if so many units could well be all zeros.
    """
    sizes = empty(features.shape[1], np.float64)
    for f in range(features.shape[0]):
        top, small, others = largest(features[f]), 0, 0
        for value in features[f]:
            others += value != 0
        if zeros and 0 < others < 200 and sizes.size - others >= share * sizes.size:
            return True
        for value in features[f]:
            put(sizes, small, abs(value))
            small += 0 < abs(value) < ratio * top
        least = max(int(share * others), 1)
        if small >= least:
            select(sizes[:small], least - 1)
            if compensated_sum(sizes, 0, least)[0] < ratio * top:
                return True
    return False


@kernel
def complete(totals: Floats, source: int, target: int, sign: float, out: Floats3) -> None:
    """Set ``out[target] = totals + sign * out[source]``, for the features in `totals`."""
    _, height, count = out.shape
    for f in range(totals.size):
        here, there, total = (source * height + f) * count, (target * height + f) * count, totals[f]
        if source == target:  # a loop of its own, or LLVM's test for overlap turns vectors off
            for r in range(there, there + count):
                put(out, r, total + sign * get(out, r))
        else:
            for r in range(count):
                put(out, there + r, total + sign * get(out, here + r))


@kernel
def leave_out(totals: Floats3, sizes: Ints, edges: Ints, careful: bool, out: Floats3) -> None:
    """Turn the sums of what is left out into those of what stays, followed by its size.

    With `careful`, a sum is NaN if what was left out dwarfs it.
    """
    (groups, _, width), (_, height, stride) = totals.shape, out.shape
    count = (edges.size - 1) // groups
    for g in range(groups):
        at, size = g * height * stride, sizes[g]
        for f in range(width):
            total, limit = totals[g, 0, f], totals[g, 1, f] * (1 - 2.0**-10) if careful else np.inf
            for r in range(at + f * stride, at + f * stride + count):
                put(out, r, np.nan if abs(get(out, r)) > limit else total - get(out, r))
        for r in range(count):
            lost = get(edges, r * groups + g + 1) - get(edges, r * groups + g)
            put(out, at + width * stride + r, size - lost)
