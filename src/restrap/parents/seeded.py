"""Parents that draw from a NumPy generator: users' functions, and SciPy's other distributions."""

import copy
from typing import Any

import numpy as np

from restrap.compiler import Array, Key, inline
from restrap.inputs.alignment import check_aligned, check_same_columns, is_frame
from restrap.inputs.columns import numbers_of
from restrap.inputs.data import entries_of
from restrap.kernels.stream import fold
from restrap.parents.base import Parent


def table_of(arrays: Any, rows: int, name: str) -> Array:
    """Stack the arrays that a parent returned as (columns x rows)."""
    parts = [numbers_of(a, f"what {name} returned") for a in listed(arrays)]
    for part in parts:
        if part.shape[:1] != (rows,) or part.ndim > 2:
            raise ValueError(
                f"{name} returned shape {part.shape} where {rows} rows were asked for."
            )
    return np.vstack([part.T for part in parts])


def _copy_of(values: Any, name: str) -> Array:
    """Take what a parent returned, before its next call can change it."""
    return np.array(numbers_of(values, f"what {name} returned"))


def _frame_columns(arrays: tuple[Any, ...]) -> list[Any]:
    return [name for array in arrays if is_frame(array) for name in array.columns]


def listed(arrays: Any) -> tuple[Any, ...]:
    return arrays if isinstance(arrays, tuple) and np.ndim(arrays[0]) else (arrays,)


@inline
def seeded_tile(size: int) -> int:
    """Count the data sets that share a generator: up to 1,024, and up to 32,768 rows."""
    tile = 1024
    while tile > 1 and tile * size > 1 << 15:
        tile //= 2
    return tile


class _Seeded(Parent):
    """A parent that draws each tile of data sets from a NumPy generator of its own."""

    source: Any
    name: str

    def tile(self, size: int) -> int:
        return seeded_tile(size)

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        tile, tables = self.tile(size), []
        for first in range(start - start % tile, start + count, tile):
            wanted = min(tile, start + count - first)
            table = self._draw(generator_of(key, first // tile), wanted, size)
            tables.append(table[:, max(start - first, 0) * size : wanted * size])
        return np.hstack(tables)

    def _draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        raise NotImplementedError


def generator_of(key: Key, number: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64DXSM([half % 2**64 for half in fold(key, number)]))


class Sampled(_Seeded):
    """A SciPy distribution. It always draws a whole tile, as its values may depend on how many."""

    def is_python(self) -> bool:
        return not type(getattr(self.source, "dist", self.source)).__module__.startswith("scipy.")

    def example(self, size: int) -> tuple[Any, ...]:
        values = self._values(generator_of(Key(0, 0), 0), max(size, 2))[:size]
        return tuple(values.T) if values.ndim == 2 else (values,)

    def _values(self, rng: np.random.Generator, rows: int) -> Array:
        if hasattr(self.source, "rvs"):
            return _copy_of(self.source.rvs(size=rows, random_state=rng), self.name)
        return _copy_of(self.source.sample(rows, rng=rng), self.name)

    def _draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        rows = self.tile(size) * size
        return table_of(self._values(rng, rows), rows, self.name)


class Generated(_Seeded):
    """A function (rng, size) that returns one data set: an array, or a tuple of them."""

    columns: list[Any] | None = None  # the names in the first frames that it returned

    def is_python(self) -> bool:
        return True

    def returned(self, size: int) -> tuple[Any, ...]:
        """Give one data set, in its own containers so that their names can be read."""
        arrays = copy.deepcopy(listed(self.source(generator_of(Key(0, 0), 0), size)))
        table_of(self._copies(arrays), size, self.name)
        return arrays

    def example(self, size: int) -> tuple[Any, ...]:
        arrays = self.returned(size)
        return tuple(entries_of(arrays[0])) if len(arrays) == 1 and is_frame(arrays[0]) else arrays

    def _copies(self, returned: Any) -> tuple[Array, ...]:
        """Take one data set as arrays, before the next call can change it."""
        if type(returned) is np.ndarray:
            return (returned.copy(),)
        arrays = listed(returned)
        if set(map(type, arrays)) == {np.ndarray}:
            return tuple(map(np.ndarray.copy, arrays))
        found = _frame_columns(arrays)
        self.columns = found if self.columns is None else self.columns
        check_same_columns(self.columns, found, self.name, "its first data set")
        check_aligned([(array, -2 if is_frame(array) else -1) for array in arrays])
        return tuple([_copy_of(array, self.name) for array in arrays])

    def _draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        sets = [self._copies(self.source(rng, size)) for _ in range(count)]
        if len(set(map(len, sets))) > 1:
            raise ValueError(f"{self.name} must return the same number of arrays every time.")
        columns = list(zip(*sets, strict=True))
        if any(set(map(len, column)) != {size} for column in columns):
            raise ValueError(f"{self.name} must return {size} rows every time.")
        return table_of(
            tuple(np.concatenate(column) for column in columns), count * size, self.name
        )
