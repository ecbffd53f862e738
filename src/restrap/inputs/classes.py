"""Columns of class labels, which may be numbers or text."""

from typing import Any, NamedTuple

import numpy as np

from restrap.compiler import Array
from restrap.inputs.alignment import is_frame, match_columns
from restrap.inputs.columns import name_of, numbers_of, unmasked
from restrap.inputs.data import entries_of
from restrap.inputs.labels import labels_of


class Classes(NamedTuple):
    name: str
    labels: list[Any]  # in their order
    numbers: tuple[float, ...]  # what stands for each of those in the `columns`
    columns: list[Any]


def columns_of(data: Any) -> list[Any]:
    """List the columns of one sample of two, or of two such samples in turn."""
    entries = entries_of(data)
    if len(entries) == 2 and all(map(_is_pair, entries)):
        return [c for entry in match_columns(entries, "data") for c in entries_of(entry)]
    return entries


def _is_pair(entry: Any) -> bool:
    if is_frame(entry):
        return len(entry.columns) == 2
    return _has_rows(entry) and len(entry) == 2 and _has_rows(next(iter(entry)))


def _has_rows(entry: Any) -> bool:
    sized = hasattr(entry, "__len__") and not isinstance(entry, str | bytes)
    return sized and getattr(entry, "ndim", 1) > 0


def read_classes(columns: list[Any], default: str) -> Classes:
    """Find the classes that some columns share. Numbers stay as they are, and text is numbered."""
    name = default if is_frame(columns[0]) else name_of(columns[0], default)
    try:
        arrays = [numbers_of(column, name) for column in columns]
    except TypeError:
        return _numbered(columns, name)
    labels = labels_of([array.ravel() for array in arrays], name)[1]
    return Classes(name, labels, tuple(map(float, labels)), columns)


def _numbered(columns: list[Any], name: str) -> Classes:
    shapes = [np.shape(column) for column in columns]
    flat = [c if np.ndim(c) == 1 else np.ravel(unmasked(c)) for c in columns]
    codes, labels = labels_of(flat, name)
    parts = np.split(np.where(codes < 0, np.nan, codes), np.cumsum(list(map(len, flat)))[:-1])
    numbered = [
        _like(column, part.reshape(shape))
        for column, part, shape in zip(columns, parts, shapes, strict=True)
    ]
    return Classes(name, labels, tuple(map(float, range(len(labels)))), numbered)


def _like(column: Any, values: Array) -> Any:
    """Keep a series' name, and the index by which its rows are checked against other columns'."""
    if values.ndim != 1 or not hasattr(column, "name"):
        return values
    if hasattr(column, "iloc"):
        return type(column)(values, index=column.index, name=column.name)
    return type(column)(column.name, values) if hasattr(column, "to_physical") else values
