"""Poisson(1) weights that can be looked up, by a unit's position or by its label.

A weight inverts the distribution function at a uniform fraction. The first 16 bits of that fraction
nearly always settle it, and 64 more are found only when they do not.
"""

import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np

from restrap.compiler import Array, Bytes3, Floats, Ints, Key, Words, empty, inline, kernel
from restrap.kernels.stream import STATE, advance, folded, resume, seed, threefry
from restrap.kernels.vector import (
    bits,
    convert,
    get,
    lane,
    lane_numbers,
    load,
    lowest_bit,
    put,
    splat,
    store,
    view,
    where,
)
from restrap.kernels.weighted import Weights

BLOCK = 128  # consecutive positions that share a seeding, in each sheet of sixteen replicates
_FIRST_BLOCK = 1 << 16  # the purpose, in the stream's sense, of the first block
_LABELS, _REFINED = -3, -4  # folds of the key
_COMMON = 7  # weights below this are found in vectors


def _thresholds() -> tuple[Array, Array]:
    """Give the distribution function to 80 bits: its first 16, and its other 64."""
    inverse_e = sum(Fraction((-1) ** k, math.factorial(k)) for k in range(40))
    steps = itertools.accumulate(inverse_e / math.factorial(k) for k in range(24))
    high, low = zip(*(divmod(int(step * 2**80), 2**64) for step in steps), strict=True)
    return np.array(high), np.array(low, np.uint64)


_HIGH, _LOW = _thresholds()
_SIGN = 1 << 15  # a fraction's first bit is flipped, since most CPUs compare only signed integers
_STEPS = (_HIGH[:_COMMON] - _SIGN).astype(np.int16)


class PoissonWeights(Weights):
    key: Key
    start: int  # the replicate of the first column, a multiple of 16
    first: int  # the position of the first unit
    labels: Ints  # each unit's, or empty if units are known by their positions
    sizes: Floats  # each column's total of the weights that `sheet` has given

    @kernel
    def sheet(self, unit: int, length: int, column: int, scratch: Floats) -> Floats:
        _as_doubles(self, unit, length, column, scratch)
        return scratch


@kernel
def _as_doubles(weights: PoissonWeights, unit: int, length: int, column: int, out: Floats) -> None:
    drawn, total = empty((1, length, 16), np.uint8), splat(np.int32(0), 16)
    draw(weights, unit, column, drawn)
    for i in range(0, 16 * length, 16):
        some = convert(load(drawn, i, 16), np.int32)
        store(out, i, convert(some, np.float64))
        total = total + some
    store(weights.sizes, column, load(weights.sizes, column, 16) + convert(total, np.float64))


@inline
def _by_position(key: Key, sheet: int, position: int, length: int, words: Words) -> int:
    """Write four words for each of some positions of one block, and say where the first starts."""
    state, skipped = empty(STATE, np.uint64), position % BLOCK
    seed(key, _FIRST_BLOCK + position // BLOCK, sheet, state)
    generators = resume(state)
    for i in range(0, 4 * (skipped + length), 8):
        word, generators = advance(generators)
        store(words, i, word)
    return 4 * skipped


@kernel
def _by_label(key: Key, sheet: int, labels: Ints, words: Words) -> None:
    """Write four words for each label: the encryptions of two counters."""
    own, pairs = folded(key, _LABELS), empty(32, np.uint64)
    counters, twice = (lane_numbers(16) & 1) + 2 * sheet, empty(2 * labels.size + 16, np.uint64)
    for i in range(labels.size):
        store(twice, 2 * i, splat(np.uint64(get(labels, i)), 2))
    for low in range(0, labels.size, 8):
        x, y = threefry(own, load(twice, 2 * low, 16), counters)
        store(pairs, 0, x)
        store(pairs, 16, y)
        for i in range(8):
            store(words, 4 * (low + i), load(pairs, 2 * i, 2))
            store(words, 4 * (low + i) + 2, load(pairs, 16 + 2 * i, 2))


@kernel
def refined(key: Key, unit: int, replicate: int, high: int) -> int:
    """Give the weight of a fraction whose first 16 bits are `high`."""
    counters = splat(np.uint64(unit), 1), splat(np.uint64(replicate), 1)
    low, weight = lane(threefry(folded(key, _REFINED), counters[0], counters[1])[0], 0), 0
    for k in range(_HIGH.size):
        weight += high > _HIGH[k] or (high == _HIGH[k] and low >= _LOW[k])
    return weight


@inline
def _invert(words: Any, out: Array, to: int) -> int:
    """Store four weights a word, and give a bit for each that its 16 bits leave unsettled."""
    fraction = view(words, np.int16)
    weight = zero = fraction ^ fraction
    unsettled = fraction >= _STEPS[_COMMON - 1]
    for k in range(_COMMON - 1):
        weight = weight + where(fraction > _STEPS[k], zero + 1, zero)
        unsettled = unsettled | (fraction == _STEPS[k])
    store(out, to, convert(weight, np.uint8))
    return bits(unsettled)


@kernel
def draw(weights: PoissonWeights, unit: int, column: int, out: Bytes3) -> None:
    """Fill `out` (sheets x units x 16) with the weights from this unit and this column on."""
    key, labels, (sheets, units, _) = weights.key, weights.labels, out.shape
    words = empty(4 * BLOCK, np.uint64)
    for s in range(sheets):
        sheet, done = (weights.start + column) // 16 + s, 0
        while done < units:
            position, at = weights.first + unit + done, 0
            length = min(BLOCK - position % BLOCK, units - done)
            if labels.size:
                _by_label(key, sheet, labels[unit + done : unit + done + length], words)
            else:
                at = _by_position(key, sheet, position, length, words)
            i, to = 0, 16 * (s * units + done)
            while i < length:
                if i + 4 <= length:
                    marks, step = _invert(load(words, at + 4 * i, 16), out, to + 16 * i), 4
                else:
                    marks, step = _invert(load(words, at + 4 * i, 4), out, to + 16 * i), 1
                while marks:
                    own, r = divmod(16 * i + lowest_bit(np.uint64(marks)), 16)
                    name = get(labels, unit + done + own) if labels.size else position + own
                    high = lane(view(load(words, at + 4 * own, 4), np.uint16), r) ^ _SIGN
                    put(out, to + 16 * own + r, refined(key, name, 16 * sheet + r, high))
                    marks &= marks - 1
                i += step
            done += length
