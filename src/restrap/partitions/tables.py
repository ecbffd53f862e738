"""Some rows in memory: a dict of columns, each a NumPy array or a pandas or polars series."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from restrap.compiler import Array

Table = dict[Any, Any]


def _library(column: Any) -> str:
    return type(column).__module__.partition(".")[0]


def length(table: Table) -> int:
    return len(next(iter(table.values())))


def take(table: Table, rows: Array) -> Table:
    return {
        name: column.iloc[rows] if _library(column) == "pandas" else column[rows]
        for name, column in table.items()
    }


def part_of(array: Array, rows: Array) -> Array:
    """Take some distinct rows in their own order, which needs no copy if they are all."""
    return array if rows.size == len(array) else array.take(rows, axis=0)


def _joined(columns: list[Any]) -> Any:
    libraries = set(map(_library, columns))
    if libraries == {"numpy"}:
        return (np.ma if any(map(np.ma.isMA, columns)) else np).concatenate(columns)
    if "polars" in libraries:
        return sys.modules["polars"].concat(columns)
    pandas = sys.modules["pandas"]
    parts = [pandas.Series(each) if _library(each) == "numpy" else each for each in columns]
    return pandas.concat(parts, ignore_index=True)


def concatenate(tables: Sequence[Table]) -> Table:
    return {name: _joined([table[name] for table in tables]) for name in tables[0]}


def of_pandas(column: Any) -> Any:
    """Give a frame's column as an array if that loses nothing, since a series is slow to handle."""
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return column.to_numpy() if plain else column.reset_index(drop=True)


def frame_of(table: Table) -> Any:
    library = "polars" if _library(next(iter(table.values()))) == "polars" else "pandas"
    return sys.modules[library].DataFrame(table)


def plain_integers(column: Any) -> Array | None:
    """Give a column of integers as int64, unless it is anything else or has gaps."""
    if not str(column.dtype).lower().startswith(("int", "uint")) or np.ma.isMA(column):
        return None
    array = np.asarray(column)
    fits = array.ndim == 1 and np.can_cast(array.dtype, np.int64)
    return np.ascontiguousarray(array, np.int64) if fits else None


def holds_numbers(column: Any) -> bool:
    return column.dtype.is_numeric() if _library(column) == "polars" else column.dtype.kind in "iuf"
