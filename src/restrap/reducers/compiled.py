"""The core of a user's `@njit` function: a loop compiled around it, once for each layout."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from restrap.kernels.compiler import Array
from restrap.kernels.vector import borrowed
from restrap.reducers.gathered import Gathered

# An argument is (group, first column, columns), where 0 columns means a 1-D array.
Layout = tuple[tuple[int, int, int], ...]
_SERIAL = itertools.count()


def _arguments(layout: Layout) -> Any:
    """Build the function that cuts one resample into a tuple of arguments."""
    group, column, width = layout[-1]

    def vector(table: Array, edges: Array, first: int, row: int) -> Any:
        return (table[row + column][edges[first + group] : edges[first + group + 1]],)

    def matrix(table: Array, edges: Array, first: int, row: int) -> Any:
        low, high = edges[first + group], edges[first + group + 1]
        return (np.ascontiguousarray(table[row + column : row + column + width, low:high].T),)

    last = numba.njit(matrix if width else vector, forceinline=True)
    if len(layout) == 1:
        return last
    others = _arguments(layout[:-1])
    return numba.njit(lambda t, e, i, row: others(t, e, i, row) + last(t, e, i, row))


def value_shape(function: Any, layout: Layout, table: Array, edges: Array) -> tuple[int, ...]:
    """Call the function on a copy of the first variable, to see what it returns."""
    parts = (table[c : c + max(w, 1), edges[g] : edges[g + 1]].T.copy() for g, c, w in layout)
    arguments = [part if w else part[:, 0] for part, (_, _, w) in zip(parts, layout, strict=True)]
    value = np.asarray(function(*arguments))
    if value.dtype.kind not in "biuf" or value.size == 0:
        raise TypeError(f"statistic must return real numbers, not {value!r}.")
    return value.shape


@functools.lru_cache(maxsize=64)
def compiled_core(function: Callable[..., Any], layout: Layout, values: int) -> Any:
    """Wrap a function that returns a number (`values` is 0) or so many numbers."""
    arguments, terms = _arguments(layout), max(values, 1)
    height = max(column + max(width, 1) for _, column, width in layout)
    taken = 1 + max(group for group, _, _ in layout)

    def number(result: Any, out: Array, row: int, column: int) -> None:
        out[row, column] = result

    def numbers(result: Any, out: Array, row: int, column: int) -> None:
        flat = np.asarray(result).ravel()
        if flat.size != values:
            raise ValueError("statistic must return the same number of values every time.")
        for j in range(values):
            out[row + j, column] = flat[j]

    write = numba.njit(numbers if values else number)

    @numba.njit(nogil=True)
    def run(table: Array, edges: Array, out: Array, to: int, count: int) -> None:
        table, edges, out = borrowed((table, edges, out))
        each = (edges.size - 1) // count // taken
        for v in range(table.shape[0] // height):
            for r in range(count):
                for g in range(each):
                    result = function(*arguments(table, edges, (r * each + g) * taken, v * height))
                    write(result, out, (v * each + g) * terms, to + r)

    class Compiled(NamedTuple):
        def outputs(self, columns: int, groups: int) -> int:
            return columns // height * (groups // taken) * terms

        def evaluate(self, table: Array, edges: Array, redo: bool, out: Array, span: Any) -> None:
            # The edges of the data itself arrive with the caller's table, which must not change.
            run(table.copy() if span[1] == 1 else table, edges, out, span[0], span[1])

        def reducer(self, design: Any, table: Array, samples: Array) -> Gathered:
            return Gathered(self, design, table, True)

        def __reduce__(self) -> Any:
            return compiled_core, (function, layout, values)

    # Numba tells named tuples apart by their name and fields alone.
    Compiled.__name__ = Compiled.__qualname__ = f"Compiled{next(_SERIAL)}"
    return Compiled()
