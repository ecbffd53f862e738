"""For each x, the sum of the weights of the y that lie below it, by sorting both and merging.

Columns are kept in `scratch`, whose first element says how much of it is in use. NaN lies neither
below nor above anything.
"""

import numpy as np

from restrap.compiler import Array, Floats, empty, inline, kernel
from restrap.kernels.selection import sorting_order
from restrap.kernels.vector import get, put

HEADER = 2  # a sorted column starts with its count of rows, and that of those that are not NaN


@inline
def _reserve(scratch: Array, length: int) -> int:
    start = int(get(scratch, 0))
    put(scratch, 0, float(start + length))
    return start


@kernel
def keep_sorted(values: Floats, scratch: Floats) -> int:
    """Keep the values in ascending order, and then their rows. Give the place where they start."""
    n, order = values.size, empty(values.size, np.int32)
    start, defined = _reserve(scratch, HEADER + 2 * n), sorting_order(values, order)
    put(scratch, start, float(n))
    put(scratch, start + 1, float(defined))
    for i in range(n):
        put(scratch, start + HEADER + i, get(values, get(order, i)))
        put(scratch, start + HEADER + n + i, float(get(order, i)))
    return start


@kernel
def keep_rank_sums(weights: Floats, x: int, y: int, inclusive: bool, scratch: Floats) -> int:
    """Keep a sum for each row of x, and give their place. `x` and `y` come from `keep_sorted`."""
    n, m = int(get(scratch, x)), weights.size
    start, total = _reserve(scratch, n), 0.0
    j, end = y + HEADER, y + HEADER + int(get(scratch, y + 1))
    for i in range(x + HEADER, x + HEADER + n):
        value = get(scratch, i)
        while j < end and (get(scratch, j) <= value if inclusive else get(scratch, j) < value):
            total += get(weights, int(get(scratch, j + m)))
            j += 1
        put(scratch, start + int(get(scratch, i + n)), total if value == value else 0.0)
    return start
