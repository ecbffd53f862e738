"""Uniform, exponential, normal and lognormal variates.

The elementary functions are series in plain vector arithmetic, accurate to a few units in the last
place. Unlike a maths library, they give the same bits on every machine.
"""

import math
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Key, Words, empty, inline, kernel
from restrap.kernels.stream import MEMBERS, STATE, advance, resume, seed, suspend, tile_size
from restrap.kernels.vector import fma, get, load, put, root, splat, store, view, where

UNIFORM, EXPONENTIAL, NORMAL, LOGNORMAL = range(4)

_ONE = 0x3FF << 52
_MANTISSA = (1 << 52) - 1
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_LOG_2, _LOG_2_REST = math.log(2), 2.3190468138462996e-17
_ARTANH = np.array([2 / (2 * k + 1) for k in range(10, -1, -1)])
_SINE = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(7, -1, -1)])
_COSINE = np.array([(-1) ** k / math.factorial(2 * k) for k in range(8, -1, -1)])
_EXP = np.array([1 / math.factorial(k) for k in range(13, -1, -1)])


@inline
def _series(x: Any, coefficients: Array) -> Any:
    total = splat(coefficients[0], 8)
    for i in range(1, coefficients.size):
        total = fma(total, x, coefficients[i])
    return total


@inline
def _fraction(word: Any) -> Any:
    """Turn the top 52 bits into the middle of one of 2**52 equal parts of (0, 1)."""
    return view((word >> 12) | _ONE, np.float64) - (1 - 2.0**-53)


@inline
def _log(x: Any) -> Any:
    shifted = view(x, np.uint64) + (_ONE - 0x3FE6A09E667F3BCD)  # so the mantissa is around 1
    exponent = view((shifted >> 52) | (0x433 << 52), np.float64) - (2.0**52 + 1023)
    mantissa = view((shifted & _MANTISSA) + 0x3FE6A09E667F3BCD, np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    return fma(exponent, _LOG_2, ratio * _series(ratio * ratio, _ARTANH))


@inline
def _exp(x: Any) -> Any:
    x = where(x > 1400, 1400, where(x < -1400, -1400, x))
    whole = fma(x, 1 / _LOG_2, _ROUNDER) - _ROUNDER
    rest = fma(whole, -_LOG_2_REST, fma(whole, -_LOG_2, x))
    half = fma(whole, 0.5, _ROUNDER)  # 2**whole is applied in two parts, either of which fits
    other = whole - (half - _ROUNDER) + _ROUNDER
    first = view((view(half, np.uint64) << 52) + _ONE, np.float64)
    return _series(rest, _EXP) * first * view((view(other, np.uint64) << 52) + _ONE, np.float64)


@kernel
def standard_variates(family: int, state: Words, out: Floats) -> None:
    """Fill `out`, a multiple of 16 long. Each step is its own loop, so that they pipeline well."""
    generators = resume(state)
    for i in range(0, out.size, 8):
        word, generators = advance(generators)
        store(out, i, view(word, np.float64))
    suspend(state, generators)
    for i in range(0, out.size, 16 if family >= NORMAL else 8):
        u = _fraction(view(load(out, i, 8), np.uint64))
        store(out, i, u if family == UNIFORM else _log(u) * -1.0)
    for i in range(0, out.size if family >= NORMAL else 0, 16):
        # Box and Muller, with an angle in one octant that three spare bits reflect
        radius, word = root(load(out, i, 8) * 2.0), view(load(out, i + 8, 8), np.uint64)
        angle = _fraction(word) * (math.pi / 4)
        sine, cosine = angle * _series(angle * angle, _SINE), _series(angle * angle, _COSINE)
        x, y = where(word & 4 != 0, sine, cosine), where(word & 4 != 0, cosine, sine)
        store(out, i, view(view(radius * x, np.uint64) ^ (word << 63), np.float64))
        store(out, i + 8, view(view(radius * y, np.uint64) ^ (word >> 1 << 63), np.float64))


@kernel
def fill_variates(
    family: int, shape: float, loc: float, scale: float, key: Key, start: int, out: Floats2
) -> None:
    """Fill `out` (replicates x size), with SciPy's meaning of `shape`, `loc` and `scale`."""
    count, size = out.shape
    tile = tile_size(size, 1)
    state, buffer = empty(STATE, np.uint64), empty(1024, np.float64)
    for number in range(start // tile, (start + count + tile - 1) // tile):
        seed(key, MEMBERS, number, state)
        origin = (number * tile - start) * size
        end = min(origin + tile * size, out.size)
        for low in range(origin, end, buffer.size):
            length = min(buffer.size, (end - low + 15) // 16 * 16)
            standard_variates(family, state, buffer[:length])
            for i in range(0, length if family == LOGNORMAL else 0, 8):
                store(buffer, i, _exp(load(buffer, i, 8) * shape))
            for i in range(max(low, 0), min(low + length, end)):
                put(out, i, fma(get(buffer, i - low), scale, loc))
