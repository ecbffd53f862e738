"""Features times weights, sixteen replicates at a time.

Weights are (units, replicates): doubles, counts, or the bits of `coins`. Each replicate has its
own lane and adds its terms in a fixed order, whatever its neighbours are.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from restrap.kernels.compiler import Array, bare_kernel, inline
from restrap.kernels.vector import convert, fma, get, load, splat, store, where

_WINDOW = 256  # units a pass: their weights stay in cache, and rounding errors stay short


def _weights(weights: Array, unit: int, column: int) -> Any:
    """Read one unit's weights in sixteen replicates, as doubles."""


@overload(_weights, jit_options={"forceinline": True, "_nrt": False}, strict=False)
def _(weights: Any, unit: Any, column: Any) -> Any:
    def doubles(weights: Array, unit: int, column: int) -> Any:
        return load(weights, unit * weights.shape[1] + column, 16)

    def counts(weights: Array, unit: int, column: int) -> Any:
        return convert(load(weights, unit * weights.shape[1] + column, 16), np.float64)

    def coins(weights: Array, unit: int, column: int) -> Any:
        word = load(weights, (unit >> 6) * weights.shape[1] + column, 16)
        return where(word & (1 << (unit & 63)) != 0, 1.0, 0.0)

    return {types.float64: doubles, types.uint8: counts, types.uint64: coins}[weights.dtype]


@inline
def _settle(out: Array, at: int, total: Any, add: bool) -> None:
    store(out, at, load(out, at, 16) + total if add else total)


@bare_kernel
def sum_weighted(
    features: Array, first: int, weights: Array, unit: int, units: int, add: bool, out: Array
) -> None:
    """Set ``out = features[:, first:][:, :units] @ weights[unit:][:units]``, or add it to `out`."""
    (width, stride), count, zero = features.shape, out.shape[1], splat(0.0, 16)
    for low in range(0, units, _WINDOW):
        high, more = min(low + _WINDOW, units), add or low > 0
        for f in range(0, width - 3, 4):
            at = f * stride + first
            for r in range(0, count, 16):
                s0 = s1 = s2 = s3 = zero
                for i in range(low, high):
                    weight = _weights(weights, unit + i, r)
                    s0 = fma(weight, get(features, at + i), s0)
                    s1 = fma(weight, get(features, at + stride + i), s1)
                    s2 = fma(weight, get(features, at + 2 * stride + i), s2)
                    s3 = fma(weight, get(features, at + 3 * stride + i), s3)
                _settle(out, f * count + r, s0, more)
                _settle(out, (f + 1) * count + r, s1, more)
                _settle(out, (f + 2) * count + r, s2, more)
                _settle(out, (f + 3) * count + r, s3, more)
        for f in range(width - width % 4, width):
            at = f * stride + first
            for r in range(0, count, 16):
                s0 = s1 = s2 = s3 = zero
                for i in range(low, high - 3, 4):
                    s0 = fma(_weights(weights, unit + i, r), get(features, at + i), s0)
                    s1 = fma(_weights(weights, unit + i + 1, r), get(features, at + i + 1), s1)
                    s2 = fma(_weights(weights, unit + i + 2, r), get(features, at + i + 2), s2)
                    s3 = fma(_weights(weights, unit + i + 3, r), get(features, at + i + 3), s3)
                for i in range(high - (high - low) % 4, high):
                    s0 = fma(_weights(weights, unit + i, r), get(features, at + i), s0)
                _settle(out, f * count + r, (s0 + s1) + (s2 + s3), more)
