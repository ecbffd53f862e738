"""The estimator of a user's `@njit` function: a loop compiled around it, once for each layout."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from restrap.compiler import Array, Floats2, Indices, Ints, empty, kernel
from restrap.compiler.foreign import address_of, call_numba, is_parallel
from restrap.estimators.users import UsersFunction, power_of_two_below
from restrap.kernels.lists import copy_columns, gather
from restrap.schemes.sampler import Shape

# An argument is (group, first column, columns), where 0 columns means a 1-D array.
Layout = tuple[tuple[int, int, int], ...]
_BATCH_VALUES = 1 << 11  # which stay in the fastest cache
_LOOP = types.none(
    types.float64[:, ::1], types.int64[::1], types.float64[:, ::1], types.int64, types.int64
)
_READERS = {
    "": lambda table: table,
    "values": lambda table: table.astype(np.int64),
    "bits": lambda table: table.view(np.int64),
}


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


class Compiled(UsersFunction):
    """A function of one sample that is given several gives values for each."""

    loop: int  # its address
    parallel: bool
    recipe: tuple[Any, ...]

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        if count == 1:  # this may be the data itself, which the function must not change
            original, table = table, empty(table.shape, np.float64)
            copy_columns(original, 0, table.shape[1], table, 0)
        call_numba(self.loop, (table, edges, out, to, count))

    @kernel
    def evaluate_rows(
        self, table: Floats2, rows: Indices, edges: Ints, out: Floats2, to: int, count: int
    ) -> None:
        call_numba(self.loop, (gather(table, rows), edges, out, to, count))

    def copied_together(self, shape: Shape) -> int:
        return power_of_two_below(_BATCH_VALUES // (shape.length * self.columns))

    def is_python(self) -> bool:
        return self.parallel  # Numba's own threads abort if two of ours call them at once

    def __reduce__(self) -> Any:
        return compiled_estimator, self.recipe


@functools.lru_cache(maxsize=64)
def compiled_estimator(
    function: Callable[..., Any], layout: Layout, values: int, integers: str
) -> Compiled:
    """Wrap a function that returns a number (`values` is 0) or so many numbers.

    `integers` says whether it takes them, and if the table holds their "values" or their "bits".
    """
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
    read = numba.njit(_READERS[integers])

    @numba.njit(_LOOP, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def run(doubles: Array, edges: Array, out: Array, to: int, count: int) -> None:
        table = read(doubles)
        each = (edges.size - 1) // count // taken
        for v in range(table.shape[0] // height):
            for r in range(count):
                for g in range(each):
                    first = (r * each + g) * taken
                    if _is_any_empty(edges, first, taken):
                        for j in range(terms):
                            out[(v * each + g) * terms + j, to + r] = np.nan
                        continue
                    result = function(*arguments(table, edges, first, v * height))
                    write(result, out, (v * each + g) * terms, to + r)

    estimator = Compiled(
        height, terms, address_of(run), is_parallel(function), (function, layout, values, integers)
    )
    vars(estimator)["code"] = run
    return estimator


@numba.njit(forceinline=True)
def _is_any_empty(edges: Array, first: int, samples: int) -> bool:
    """A Poisson resample may have no rows, which no function is expected to survive."""
    empty = False
    for i in range(first, first + samples):
        empty |= edges[i] == edges[i + 1]
    return empty
