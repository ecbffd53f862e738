"""The variance of the drawn units' influences within their strata.

This is Taylor linearisation as for surveys. A stratum of two keeps both its units here: a resample
of it often holds one unit twice, which would show no variance at all. `unseen_noise` makes up for
that.
"""

import math

import numpy as np

from restrap.compiler import Array, Bytes3, Floats, Floats2, Ints, empty, inline, kernel, zeros
from restrap.kernels.totals import add_lanes
from restrap.kernels.vector import (
    bits,
    convert,
    fma,
    get,
    load,
    load_some,
    magnitude,
    put,
    root,
    splat,
    store,
    where,
)
from restrap.schemes.jackknife import Jackknife

_ROUNDING = 2.0**-44  # what is left of a sum of squares below this share of it is taken for 0
_NOISE = 2.0**-96  # the same, where each term had its level subtracted before it was squared
_CANCELLED = 2.0**-20  # the share below which that is done
_DOUBTFUL = 2.0**-84  # beside the largest terms, a variance this small may be only their rounding
_FAINT = 1e-120  # beside the largest unit, an influence this small has a square near underflow


@inline
def as_doubles(counts: Array) -> Array:
    return convert(convert(counts, np.int32), np.float64)


@inline
def keeps_both(stratum: int, pool: int) -> bool:
    return stratum == 2 and pool > 2


@inline
def drawn(counts: Array, column: int, unit: int, stratum: int, pool: int) -> Array:
    """Give sixteen replicates' weights of a unit, in a stratum and a pool of these sizes."""
    if keeps_both(stratum, pool):
        return splat(1.0, 16)
    return as_doubles(load(counts, column * counts.shape[1] + 16 * unit, 16))


def unseen_noise(layout: Jackknife) -> Array:
    """Give factors for successive replicates' errors, if strata of two hold those errors fixed.

    The estimate's own error is uncertain, by one degree of freedom for each such stratum. So the
    factors are quantiles of sqrt(chi2 / df), with Satterthwaite's df for strata that add alike.
    Where all strata have two units, the pivots then follow Student's t, as in survey practice.
    """
    sizes, pools = np.diff(layout.strata), np.diff(layout.pools)
    fixed = (sizes == 2) & (pools[np.searchsorted(layout.pools, layout.strata[1:]) - 1] > 2)
    if not fixed.any():
        return np.empty(0)
    from scipy.special import chdtri

    freedom = (sizes - 1).sum() ** 2 / fixed.sum()
    # Steps of one Fibonacci number around the next spread any run of replicates evenly.
    levels = (np.arange(987) * 610 % 987 + 0.5) / 987
    return np.sqrt(chdtri(freedom, np.roll(levels, -1)) / freedom)


@inline
def _stratum_variance(total: Array, squares: Array, n: int) -> Array:
    centred = squares - total * total * (1 / n)
    return where(centred <= squares * _ROUNDING, 0.0, centred * (n / max(n - 1, 1)))


@inline
def regained(layout: Jackknife, n: int) -> float:
    """Scale a stratum's variance for a bootknife, whose resample comes from only n - 1 units."""
    return (n - 1) / (n - 2) if layout.bootknife and n > 2 else 1.0


@kernel
def add_variance(
    units: Floats2,
    rows: Ints,
    slopes: Floats2,
    layout: Jackknife,
    pool: int,
    counts: Bytes3,
    out: Floats,
) -> None:
    """Add in quadrature to `out` the error of a pool of influences ``slopes.T @ units[rows]``.

    It is NaN where rounding or underflow may have spoilt it.
    """
    first, end, strata, width = layout.pools[pool], layout.pools[pool + 1], layout.strata, out.size
    scaled, stride = zeros(16 * max(rows.size, 3), np.float64), units.shape[1]
    # The first three terms are spelled out, which is much quicker. Any beyond `rows` are zero.
    a, b, c = rows[0] * stride, rows[1 % rows.size] * stride, rows[2 % rows.size] * stride
    errors, reach, lost = empty(16, np.float64), empty(rows.size, np.float64), 0.0
    for k in range(rows.size):
        top = zero = splat(0.0, 16)
        least = splat(np.inf, 16)
        for unit in range(first, end, 16):
            sizes = magnitude(load_some(units, rows[k] * stride + unit, end - unit, zero))
            top = where(sizes > top, sizes, top)
            least = where((sizes > 0) & (sizes < least), sizes, least)
        reach[k] = add_lanes(top * (1 / 16))  # near enough to the largest size
        if bits(least < reach[k] * math.sqrt(_FAINT)):  # or else squares of 0 are truly 0
            lost = _FAINT**2
    for r in range(0, width, 16):
        scale = splat(1e-300, 16)  # which keeps the squares within range
        for k in range(rows.size):
            scale = fma(magnitude(load(slopes, k * width + r, 16)), get(reach, k), scale)
        inverse = splat(1.0, 16) / scale
        for k in range(rows.size):
            store(scaled, 16 * k, load(slopes, k * width + r, 16) * inverse)
        # Where the strata's levels dwarf the spread within them, a second try subtracts the levels.
        variance = levels = splat(0.0, 16)
        for passes in range(1, 3):
            cancelled, noise = variance < levels * _CANCELLED, levels * _NOISE
            if passes == 2 and not bits(cancelled):
                break
            variance = levels = splat(0.0, 16)
            for s in range(strata.size - 1):
                low, high = max(get(strata, s), first), min(get(strata, s + 1), end)
                n = high - low
                if n < 2:
                    continue
                total = squares = splat(0.0, 16)
                for _ in range(passes):
                    shift = where(cancelled, total * (-1 / n), 0.0)
                    total = squares = splat(0.0, 16)
                    for unit in range(low, high):
                        moved = fma(load(scaled, 0, 16), get(units, a + unit), shift)
                        moved = fma(load(scaled, 16, 16), get(units, b + unit), moved)
                        moved = fma(load(scaled, 32, 16), get(units, c + unit), moved)
                        for k in range(3, rows.size):
                            value = get(units, get(rows, k) * stride + unit)
                            moved = fma(load(scaled, 16 * k, 16), value, moved)
                        weighted = moved * drawn(counts, r, unit - first, n, end - first)
                        total, squares = total + weighted, fma(weighted, moved, squares)
                variance = variance + _stratum_variance(total, squares, n) * regained(layout, n)
                levels = levels + squares
            variance = where(variance < noise, 0.0, variance)
        doubtful = (variance > 0) & (variance < _DOUBTFUL * (rows.size > 1))
        store(errors, 0, where(doubtful | (levels < lost), np.nan, root(variance) * scale))
        for i in range(16 if pool else 0):
            put(errors, i, math.hypot(get(errors, i), get(out, r + i)))
        store(out, r, load(errors, 0, 16))
