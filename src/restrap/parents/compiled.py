"""The loop that draws many data sets from a user's `@njit` parent."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import literal_unroll

from restrap.compiler import Array


@functools.lru_cache(maxsize=64)
def compiled_repeat(function: Callable[..., Any], gives_tuple: bool) -> Any:
    """Compile a loop that fills a table with data sets, and says whether they all fitted."""
    draw = function if gives_tuple else numba.njit(lambda rng, size: (function(rng, size),))

    @numba.njit(nogil=True)
    def repeat(rng: np.random.Generator, size: int, out: Array) -> bool:
        for first in range(0, out.shape[1], size):
            row, arrays = 0, draw(rng, size)
            for array in literal_unroll(arrays):
                row = _place(np.atleast_2d(np.asarray(array).T), out, row, first, size)
            if row != len(out):
                return False
        return True

    return repeat


@numba.njit
def _place(columns: Array, out: Array, row: int, first: int, size: int) -> int:
    """Copy columns to the table from `row` on, and give the next row; -1 if they do not fit."""
    if row < 0 or columns.shape[1] != size or row + len(columns) > len(out):
        return -1
    for c in range(len(columns)):
        for i in range(size):
            out[row + c, first + i] = columns[c, i]
    return row + len(columns)
