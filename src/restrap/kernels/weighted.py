"""Features times weights, sixteen replicates at a time.

Weights are doubles or counts held as (sheets, units, 16): replicate r is
lane r % 16 of sheet r // 16. Each replicate adds its terms in a fixed order, whatever its
neighbours are.
"""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats,
    Floats2,
    Floats3,
    Record,
    empty,
    inline,
    interpreted,
    kernel,
    reshaped,
)
from restrap.kernels.vector import convert, fma, get, load, splat, store, two_registers, width_of

_WINDOW = 128  # units a pass: their weights stay in cache, and rounding errors stay short


class Weights(Record):
    @interpreted
    def sheet(self, unit: int, length: int, column: int, scratch: Floats) -> Floats:
        """Give some units' weights in the sixteen replicates from `column`, as doubles."""
        raise NotImplementedError

    @kernel
    def multiply(
        self, features: Floats2, first: int, unit: int, units: int, add: bool, out: Floats2
    ) -> None:
        """Set ``out = features[:, first:][:, :units] @ weights[unit:][:units]``, or add to it."""
        _multiply(features, first, self, unit, units, add, out)


class RealWeights(Weights):
    values: Floats3

    @kernel
    def sheet(self, unit: int, length: int, column: int, scratch: Floats) -> Floats:
        own = self.values[column // 16]
        return reshaped(own[unit:], 16 * length)


class CountWeights(Weights):
    counts: Bytes3

    @kernel
    def sheet(self, unit: int, length: int, column: int, scratch: Floats) -> Floats:
        counts = self.counts
        for i in range(length):
            drawn = load(counts, column * counts.shape[1] + 16 * (unit + i), 16)
            store(scratch, 16 * i, convert(convert(drawn, np.int32), np.float64))
        return scratch


@inline
def _settle(out: Array, at: int, total: Any, add: bool) -> None:
    store(out, at, load(out, at, total) + total if add else total)


@inline
def two_rows(
    matrix: Array, at: int, step: int, lanes: Array, first: int, count: int, sums: Any
) -> Any:
    """Add to two `sums` the entries from `at`, and those `step` later, times rows of lanes."""
    left, right = sums
    for k in range(count):
        own = load(lanes, 16 * (first + k), 16)
        left = fma(own, get(matrix, at + k), left)
        right = fma(own, get(matrix, at + step + k), right)
    return left, right


@kernel
def _multiply(
    features: Floats2, first: int, weights: Weights, unit: int, units: int, add: bool, out: Floats2
) -> None:
    """Work on six features at once, which with two registers each is what every CPU can hold."""
    (width, stride), count, zero = features.shape, out.shape[1], two_registers()
    scratch, last = empty(16 * _WINDOW, np.float64), (width - 1) * stride
    for low in range(0, units, _WINDOW):
        length, origin = min(_WINDOW, units - low), first + low
        for r in range(0, count, 16):
            sheet = weights.sheet(unit + low, length, r, scratch)
            whole = (width + 1) // 6 * 6
            for f in range(whole, width, 2):  # the last few, two at a time
                at, step = origin + f * stride, stride if f + 1 < width else 0
                two = two_rows(
                    features, at, step, sheet, 0, length, (splat(0.0, 16), splat(0.0, 16))
                )
                _settle(out, f * count + r, two[0], add or low > 0)
                if step:
                    _settle(out, (f + 1) * count + r, two[1], add or low > 0)
            for f in range(0, whole, 6):
                f0, f1 = origin + f * stride, origin + min((f + 1) * stride, last)
                f2, f3 = origin + min((f + 2) * stride, last), origin + min((f + 3) * stride, last)
                f4, f5 = origin + min((f + 4) * stride, last), origin + min((f + 5) * stride, last)
                for lane in range(0, 16, width_of(zero)):
                    s0 = s1 = s2 = s3 = s4 = s5 = zero
                    for i in range(length):
                        weight = load(sheet, 16 * i + lane, zero)
                        s0 = fma(weight, get(features, f0 + i), s0)
                        s1 = fma(weight, get(features, f1 + i), s1)
                        s2 = fma(weight, get(features, f2 + i), s2)
                        s3 = fma(weight, get(features, f3 + i), s3)
                        s4 = fma(weight, get(features, f4 + i), s4)
                        s5 = fma(weight, get(features, f5 + i), s5)
                    sums = (s0, s1, s2, s3, s4, s5)
                    for j in range(6):
                        if f + j < width:
                            _settle(out, (f + j) * count + r + lane, sums[j], add or low > 0)
