"""A user's `@njit` parent, and the loop that draws many data sets from it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import literal_unroll, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted

from restrap.compiler import Array, Floats2, Ints, Key, empty, interpreted, kernel, reshaped, zeros
from restrap.compiler.foreign import call_numba, is_parallel
from restrap.kernels.lists import copy_columns
from restrap.kernels.stream import fold
from restrap.kernels.totals import is_within
from restrap.parents.base import LARGEST
from restrap.parents.pcg import GENERATOR, STATE_WORDS, callbacks, generator_at, seed_pcg
from restrap.parents.seeded import Generated, generator_of, listed, seeded_tile, table_of

_LOOP = (GENERATOR, types.int64, types.int64[::1], types.float64[:, ::1], types.int64[::1])


def wrapped_function(function: Any, name: str) -> Generated:
    """Wrap a function (rng, size), which the kernels call if it is compiled."""
    return (Generated if _settings(function) is None else Compiled)(function, name)


def _settings(function: Any) -> list[Array] | None:
    """Give the numbers that follow `rng` and `size` in a `partial` of an `@njit` function.

    They reach the loop as data, so that the conditions of a study share one compilation.
    """
    if is_jitted(function):
        return []
    if type(function) is not functools.partial or function.args or not is_jitted(function.func):
        return None
    try:
        call = inspect.signature(function.func).bind("rng", "size", **function.keywords)
    except TypeError:  # the call itself will say what is wrong
        return None
    if call.kwargs:  # it passes over a parameter that has a default
        call.apply_defaults()
    if call.kwargs or not all(isinstance(each, int | float | np.number) for each in call.args[2:]):
        return None
    settings = [np.array(each) for each in call.args[2:]]
    return settings if all(each.dtype.name in _READERS for each in settings) else None


_READERS = {
    "float64": numba.njit(lambda words, i: words.view(np.float64)[i]),
    "int64": numba.njit(lambda words, i: words[i]),
    "bool": numba.njit(lambda words, i: words[i] != 0),
}


def _reader(dtypes: tuple[str, ...]) -> Any:
    """Build the function that turns words into a tuple of settings."""
    if not dtypes:
        return numba.njit(lambda words: ())
    others, last, i = _reader(dtypes[:-1]), _READERS[dtypes[-1]], len(dtypes) - 1
    return numba.njit(lambda words: others(words) + (last(words, i),))


@functools.lru_cache(maxsize=64)
def _repeat(function: Callable[..., Any], dtypes: tuple[str, ...], gives_tuple: bool) -> Any:
    """Compile a loop that fills a table with data sets, and marks `misfit` if one does not fit."""
    read = _reader(dtypes)
    as_tuple = numba.njit((lambda x: x) if gives_tuple else lambda x: (x,))

    @numba.njit(nogil=True)
    def repeat(rng: Any, size: int, words: Array, out: Array, misfit: Array) -> None:
        settings = read(words)
        for first in range(0, out.shape[1], size):
            row, arrays = 0, as_tuple(function(rng, size, *settings))
            for array in literal_unroll(arrays):
                row = _place(np.atleast_2d(np.asarray(array).T), out, row, first, size)
            if row != len(out):
                misfit[0] = 1
                return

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


@functools.lru_cache(maxsize=64)
def _address(loop: Any) -> int:
    """Find the loop's machine code; 0 if an `objmode` block may want `rng` as a Python object."""
    loop.compile(_LOOP)
    if "objmode" in loop.inspect_llvm(_LOOP).lower():
        return 0
    compiled = loop.overloads[_LOOP]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


class Compiled(Generated):
    """The kernels call it directly, with generators that draw what NumPy's would."""

    # Of the generator's three callbacks and then of the loop, once `link` has found them.
    addresses: Ints = dataclasses.field(default_factory=lambda: np.zeros(4, np.int64))
    words: Ints = dataclasses.field(init=False)  # the bits of its settings
    loop: Any = None
    template: Any = None  # a table of no rows, with the columns and the dtype of a data set

    def __post_init__(self) -> None:
        settings = _settings(self.source) or []
        self.function = getattr(self.source, "func", self.source)
        self.dtypes = tuple(each.dtype.name for each in settings)
        words = [each.view(np.int64) if each.dtype.kind == "f" else each for each in settings]
        self.words = np.array(words, np.int64)

    def __reduce__(self) -> Any:
        return Compiled, (self.source, self.name)

    def is_python(self) -> bool:
        return is_parallel(self.function)

    def _prepare(self, size: int) -> None:
        if self.loop is None:
            returned = self.source(generator_of(Key(0, 0), 0), size)
            self.template = table_of(returned, size, self.name)[:, :0].copy()
            self.loop = _repeat(self.function, self.dtypes, listed(returned) is returned)

    def _draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        self._prepare(size)
        out = np.empty((len(self.template), count * size), self.template.dtype)
        self.loop(rng, size, self.words, out, misfit := np.zeros(1, np.int64))
        if misfit[0]:
            self.refuse_shape(size)
        return out

    @interpreted
    def refuse_shape(self, size: int) -> None:
        raise ValueError(f"{self.name} must return {size} rows every time, of the same columns.")

    @interpreted
    def link(self, size: int) -> None:
        with global_compiler_lock:  # or each thread that arrives would compile the same things
            self._prepare(size)
            self.addresses[:3] = [callback.address for callback in callbacks()]
            self.addresses[3] = _address(self.loop)

    @interpreted
    def draw_in_python(self, key: Key, start: int, count: int, size: int, out: Floats2) -> None:
        super().draw(key, start, count, size, out)

    @kernel
    def draw(self, key: Key, start: int, count: int, size: int, out: Floats2) -> None:
        if not self.addresses[3]:
            self.link(size)
        if not self.addresses[3]:
            self.draw_in_python(key, start, count, size, out)
            return
        tile, state, misfit = seeded_tile(size), empty(STATE_WORDS, np.uint64), zeros(1, np.int64)
        rng = generator_at(state, self.addresses)
        room = empty((out.shape[0], min(tile, start % tile + count) * size), np.float64)
        for first in range(start - start % tile, start + count, tile):
            wanted, unwanted = min(tile, start + count - first), max(start - first, 0)
            table = reshaped(room, (out.shape[0], wanted * size))
            seed_pcg(fold(key, first // tile), state)
            call_numba(self.addresses[3], (rng, size, self.words, table, misfit))
            if misfit[0]:
                self.refuse_shape(size)
            length, to = (wanted - unwanted) * size, (first + unwanted - start) * size
            copy_columns(table, unwanted * size, length, out, to)
        if not is_within(out, LARGEST):
            self.refuse_values()
