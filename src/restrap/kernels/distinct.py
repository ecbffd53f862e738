"""Counting the distinct values of a column that has very few, in one pass and without sorting."""

import numpy as np

from restrap.compiler import Floats, Floats2, kernel
from restrap.kernels.vector import bits, get, load_some, lowest_bit, popcount, put, splat

_WIDTH = 32


@kernel
def count_few(values: Floats, out: Floats2) -> int:
    """Put the values and their counts in `out`, which is zero. Count them; 0 if too many."""
    found, most, padding = 0, out.shape[1], splat(np.nan, _WIDTH)
    for i in range(0, values.size, _WIDTH):
        some = load_some(values, i, values.size - i, padding)
        left, j = (1 << min(_WIDTH, values.size - i)) - 1, 0
        while left:
            if j == most:
                return 0
            if j == found:
                put(out, j, get(values, i + lowest_bit(left)))
                found += 1
            equal = bits(some == get(out, j))
            put(out, most + j, get(out, most + j) + popcount(equal))
            left, j = left & ~equal, j + 1
    return found
