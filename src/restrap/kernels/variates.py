"""Uniform, exponential and normal variates, from which the other laws are made."""

import math

import numpy as np

from restrap.compiler import Floats, Words, kernel
from restrap.kernels.elementary import fraction, log, series
from restrap.kernels.stream import advance, resume, suspend
from restrap.kernels.vector import load, root, store, view, where

UNIFORM, EXPONENTIAL, NORMAL = range(3)

_SINE = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(7, -1, -1)])
_COSINE = np.array([(-1) ** k / math.factorial(2 * k) for k in range(8, -1, -1)])


@kernel
def standard_variates(family: int, state: Words, out: Floats) -> None:
    """Fill `out`, a multiple of 16 long. Each step is its own loop, so that they pipeline well."""
    generators = resume(state)
    for i in range(0, out.size, 8):
        word, generators = advance(generators)
        store(out, i, view(word, np.float64))
    suspend(state, generators)
    for i in range(0, out.size, 16 if family == NORMAL else 8):
        u = fraction(view(load(out, i, 8), np.uint64))
        store(out, i, u if family == UNIFORM else log(u) * -1.0)
    for i in range(0, out.size if family == NORMAL else 0, 16):
        # Box and Muller, with an angle in one octant that three spare bits reflect
        radius, word = root(load(out, i, 8) * 2.0), view(load(out, i + 8, 8), np.uint64)
        angle = fraction(word) * (math.pi / 4)
        sine, cosine = angle * series(angle * angle, _SINE), series(angle * angle, _COSINE)
        x, y = where(word & 4 != 0, sine, cosine), where(word & 4 != 0, cosine, sine)
        store(out, i, view(view(radius * x, np.uint64) ^ (word << 63), np.float64))
        store(out, i + 8, view(view(radius * y, np.uint64) ^ (word >> 1 << 63), np.float64))
