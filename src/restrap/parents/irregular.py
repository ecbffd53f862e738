"""Data sets from functions that do not always return the number of rows that they are asked for."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from restrap.compiler import Array, Key
from restrap.inputs.alignment import is_frame
from restrap.inputs.data import entries_of
from restrap.parents.base import Parent, key_for
from restrap.parents.seeded import Generated, generator_of, listed

_TRIES = 64  # data sets that must differ in size, to tell such a function from a mistaken one


def may_vary(parent: Parent) -> bool:
    return isinstance(parent, Generated)


def _returned(parent: Any, key: Key, start: int, count: int, size: int) -> Iterator[Any]:
    """Call a function just as for data sets of one size."""
    tile = parent.tile(size)
    for first in range(start - start % tile, start + count, tile):
        rng = generator_of(key, first // tile)
        for number in range(first, min(first + tile, start + count)):
            returned = parent.source(rng, size)
            if number >= start:
                yield returned


def irregular_example(parents: list[Parent], sizes: tuple[int, ...]) -> tuple[Any, ...]:
    """Give one of the larger data sets, in its own containers, or nothing if no size varies."""
    example: list[Any] = []
    varies = False
    for parent, size in zip(parents, sizes, strict=True):
        if not may_vary(parent):
            example += parent.example(size)
            continue
        tries = [copy.deepcopy(listed(r)) for r in _returned(parent, Key(0, 0), 0, _TRIES, size)]
        lengths = [[(*np.shape(array), 0)[0] for array in arrays] for arrays in tries]
        if lengths.count(lengths[0]) < _TRIES:
            varies = True
        elif set(lengths[0]) != {size}:
            return ()
        arrays = tries[int(np.argmax(list(map(min, lengths))))]
        parent._copies(arrays)  # type: ignore[attr-defined]
        example += entries_of(arrays[0]) if len(arrays) == 1 and is_frame(arrays[0]) else arrays
    return tuple(example) if varies else ()


def _columns(parent: Any, key: Key, start: int, count: int, size: int) -> list[list[Array]]:
    """Give the columns of each data set."""
    if not may_vary(parent):
        table = parent.generate(key, start, count, size)
        return [list(each) for each in table.reshape(len(table), count, size).swapaxes(0, 1)]
    return [
        [column for array in parent._copies(each) for column in np.atleast_2d(array.T)]
        for each in _returned(parent, key, start, count, size)
    ]


def irregular_datasets(
    parents: list[Parent],
    sizes: tuple[int, ...],
    key: Key,
    start: int,
    count: int,
    groups: int,
    width: int,
    raw: bool,
) -> list[tuple[tuple[int, ...], Array]]:
    """Give each data set's sizes and table, for so many `groups` of `width` columns.

    Unless `raw`, the table is of finite doubles.
    """
    drawn = [
        _columns(parent, key_for(key, j, len(parents)), start, count, size)
        for j, (parent, size) in enumerate(zip(parents, sizes, strict=True))
    ]
    datasets = []
    for parts in zip(*drawn, strict=True):
        columns = [column for part in parts for column in part]
        if len(columns) != groups * width or any(column.ndim != 1 for column in columns):
            raise ValueError("parent must return the same number of columns every time.")
        samples = [columns[first : first + width] for first in range(0, len(columns), width)]
        if any(len(column) != len(sample[0]) for sample in samples for column in sample):
            raise ValueError("parent must give every column of a sample the same number of rows.")
        table = np.concatenate(samples, axis=1)
        if table.dtype.kind not in "biuf":
            raise TypeError(f"parent must return real numbers, not values of type {table.dtype}.")
        if not raw and not np.isfinite(table := table.astype(np.float64, copy=False)).all():
            raise ValueError("parent returned NaN or infinite values.")
        datasets.append((tuple(len(sample[0]) for sample in samples), table))
    return datasets
