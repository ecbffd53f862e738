"""From the `parent` and `rvs` arguments to things that generate data sets."""

import copy
import functools
import inspect
import math
from typing import Any

import numpy as np
from numba.extending import is_jitted

from restrap.compiler import Array, Key
from restrap.compiler.foreign import is_parallel
from restrap.inputs.alignment import check_aligned, check_same_columns, is_frame
from restrap.inputs.arguments import sizes_of
from restrap.inputs.columns import numbers_of
from restrap.inputs.data import Data, entries_of
from restrap.kernels.stream import fold
from restrap.parents.base import Parent
from restrap.parents.compiled import compiled_repeat
from restrap.parents.families import family_of


def is_distribution(value: Any) -> bool:
    return hasattr(value, "rvs") or (hasattr(value, "sample") and hasattr(value, "cdf"))


def parameters_of(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # some functions written in C do not say
        return {}


def takes_generator(function: Any, keywords: Any = ()) -> bool:
    """Tell a function of (rng, size) from a SciPy-style one of `size` alone."""
    required = [
        name
        for name, p in parameters_of(function).items()
        if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD and name not in keywords
    ]
    return len(required) >= 2 or required[:1] == ["rng"]


def parent_of(value: Any, name: str) -> Parent:
    """Wrap a SciPy distribution or a function (rng, size)."""
    if getattr(value, "shapes", None):
        raise ValueError(f"{name} needs its parameters ({value.shapes}), as in stats.gamma(2).")
    if is_distribution(value):
        return family_of(value, name) or Sampled(value, name)
    if callable(value) and takes_generator(value):
        return Generated(value, name)
    raise TypeError(
        f"{name} must be a SciPy distribution or a function (rng, size), "
        f"not {type(value).__name__}."
    )


def is_parent(value: Any) -> bool:
    first = value[0] if isinstance(value, tuple | list) and value else value
    return callable(first) or is_distribution(first)


def parents_of(parent: Any, size: Any) -> tuple[list[Parent], tuple[int, ...]]:
    """Read a parent and a size for each sample, where a single one of either serves them all."""
    sizes = sizes_of(size, "size")
    if not isinstance(parent, tuple | list):
        return [parent_of(parent, "parent")] * len(sizes), sizes
    if not parent or len(sizes) not in (1, len(parent)):
        raise ValueError(f"size has {len(sizes)} entries, but parent has {len(parent)}.")
    parents = [parent_of(each, f"parent[{j}]") for j, each in enumerate(parent)]
    return parents, sizes * (len(parents) // len(sizes))


def rvs_of(value: Any, name: str, keywords: dict[str, Any]) -> Parent:
    """Wrap a parent or a SciPy-style function of `size`, and give a function its keywords."""
    if is_distribution(value):
        return parent_of(value, name)
    if not callable(value):
        raise TypeError(f"{name} must be callable or a SciPy distribution, not {value!r}.")
    function = functools.partial(value, **keywords) if keywords else value
    return (Generated if takes_generator(value, keywords) else Unseeded)(function, name)


def check_seeded(parents: list[Parent], rng: Any, shared_memory: bool) -> None:
    for parent in parents:
        if isinstance(parent, Unseeded) and (rng is not None or not shared_memory):
            argument = "workers would repeat the draws of" if rng is None else "rng cannot seed"
            raise ValueError(
                f"{argument} {parent.name}, which has its own generator. Give a SciPy distribution "
                "or a function (rng, size) instead."
            )


def example_of(parents: list[Parent], sizes: tuple[int, ...]) -> tuple[Any, ...]:
    """Draw one data set. Later ones are read by position, so frames must agree in their columns."""
    pairs = zip(parents, sizes, strict=True)
    arrays = tuple(array for parent, size in pairs for array in parent.example(size))
    framed = [parent for parent in parents if getattr(parent, "columns", None)]
    for parent in framed[1:]:
        check_same_columns(framed[0].columns, parent.columns, parent.name, framed[0].name)
    return arrays


def check_like_data(parent: Any, size: int, data: Data) -> None:
    """Refuse a parent whose frames would be matched by position with other columns in `data`."""
    if isinstance(parent, Generated) and (data.named or data.variable_names):
        parent.example(size)
        if parent.columns:
            names = data.names[0]
            names = [*data.variable_names, *names[1:]] if data.variable_names else names
            found = list(map(str, parent.columns))
            check_same_columns(names[: len(found)], found, parent.name, "data")


def _table(arrays: Any, rows: int, name: str) -> Array:
    """Stack the arrays that a parent returned as (columns x rows)."""
    parts = [numbers_of(a, f"what {name} returned") for a in _listed(arrays)]
    for part in parts:
        if part.shape[:1] != (rows,) or part.ndim > 2:
            raise ValueError(
                f"{name} returned shape {part.shape} where {rows} rows were asked for."
            )
    return np.vstack([part.T for part in parts])


def _copy(values: Any, name: str) -> Array:
    """Take what a parent returned, before its next call can change it."""
    return np.array(numbers_of(values, f"what {name} returned"))


def _frame_columns(arrays: tuple[Any, ...]) -> list[Any]:
    return [name for array in arrays if is_frame(array) for name in array.columns]


def _listed(arrays: Any) -> tuple[Any, ...]:
    return arrays if isinstance(arrays, tuple) and np.ndim(arrays[0]) else (arrays,)


class _Seeded(Parent):
    """A parent that draws each tile of data sets from a NumPy generator of its own."""

    source: Any
    name: str

    def tile(self, size: int) -> int:
        return 1 << int(math.log2(max(min(1024, (1 << 15) // size), 1)))

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        tile, tables = self.tile(size), []
        for first in range(start - start % tile, start + count, tile):
            wanted = min(tile, start + count - first)
            table = self._draw(_generator(key, first // tile), wanted, size)
            tables.append(table[:, max(start - first, 0) * size : wanted * size])
        return np.hstack(tables)

    def _draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        raise NotImplementedError


def _generator(key: Key, number: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64DXSM([half % 2**64 for half in fold(key, number)]))


class Sampled(_Seeded):
    """A SciPy distribution. It always draws a whole tile, as its values may depend on how many."""

    def is_python(self) -> bool:
        return not type(getattr(self.source, "dist", self.source)).__module__.startswith("scipy.")

    def example(self, size: int) -> tuple[Any, ...]:
        values = self._values(_generator(Key(0, 0), 0), max(size, 2))[:size]
        return tuple(values.T) if values.ndim == 2 else (values,)

    def _values(self, rng: np.random.Generator, rows: int) -> Array:
        if hasattr(self.source, "rvs"):
            return _copy(self.source.rvs(size=rows, random_state=rng), self.name)
        return _copy(self.source.sample(rows, rng=rng), self.name)

    def _draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        rows = self.tile(size) * size
        return _table(self._values(rng, rows), rows, self.name)


class Generated(_Seeded):
    """A function (rng, size) that returns one data set: an array, or a tuple of them."""

    first: tuple[Any, ...] = ()  # holds one data set of a compiled function, to show its layout
    columns: list[Any] | None = None  # the names in the first frames that it returned

    def is_python(self) -> bool:
        return not is_jitted(self.source) or is_parallel(self.source)

    def example(self, size: int) -> tuple[Any, ...]:
        """Give one data set, in its own containers so that their names can be read."""
        arrays = copy.deepcopy(_listed(self.source(_generator(Key(0, 0), 0), size)))
        _table(self._copies(arrays), size, self.name)
        return tuple(entries_of(arrays[0])) if len(arrays) == 1 and is_frame(arrays[0]) else arrays

    def _copies(self, returned: Any) -> tuple[Array, ...]:
        """Take one data set as arrays, before the next call can change it."""
        if type(returned) is np.ndarray:
            return (returned.copy(),)
        arrays = _listed(returned)
        if set(map(type, arrays)) == {np.ndarray}:
            return tuple(map(np.ndarray.copy, arrays))
        found = _frame_columns(arrays)
        self.columns = found if self.columns is None else self.columns
        check_same_columns(self.columns, found, self.name, "its first data set")
        check_aligned([(array, -2 if is_frame(array) else -1) for array in arrays])
        return tuple([_copy(array, self.name) for array in arrays])

    def _draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        if is_jitted(self.source):
            self.first = self.first or (self.source(_generator(Key(0, 0), 0), size),)
            example = _table(self.first[0], len(_listed(self.first[0])[0]), self.name)
            out = np.empty((len(example), count * size), example.dtype)
            if compiled_repeat(self.source, _listed(self.first[0]) is self.first[0])(
                rng, size, out
            ):
                return out
            raise ValueError(
                f"{self.name} must return {size} rows every time, of the same columns."
            )
        sets = [self._copies(self.source(rng, size)) for _ in range(count)]
        if len(set(map(len, sets))) > 1:
            raise ValueError(f"{self.name} must return the same number of arrays every time.")
        columns = list(zip(*sets, strict=True))
        if any(set(map(len, column)) != {size} for column in columns):
            raise ValueError(f"{self.name} must return {size} rows every time.")
        return _table(tuple(np.concatenate(column) for column in columns), count * size, self.name)


class Unseeded(Parent):
    """A SciPy-style function of `size`, which brings its own generator."""

    source: Any
    name: str
    unseeded = True

    def is_python(self) -> bool:
        return True

    def tile(self, size: int) -> int:
        return 1

    def example(self, size: int) -> tuple[Any, ...]:
        return (np.arange(1.0, size + 1),)  # drawing one would move the user's generator

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        values = _copy(self.source(size=(count, size)), self.name)
        if values.shape != (count, size):
            raise ValueError(f"{self.name} returned shape {values.shape} for size={(count, size)}.")
        return values.reshape(1, -1)
