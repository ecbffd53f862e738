"""Read one column of numbers or labels, however it is held."""

import decimal
import numbers
import sys
from typing import Any

import numpy as np

from restrap.kernels.compiler import Array
from restrap.kernels.labels import number_keys


def name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return default if name is None or name == "" else str(name)


def _is_missing(value: Any) -> bool:
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def numbers_of(column: Any, name: str) -> Array:
    """Give booleans, integers or floats in native byte order, with NaN for what is missing."""
    try:
        array = np.asarray(column)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows differ in length.") from None
    if array.dtype.kind == "O":
        array = _from_objects(array, name)
    kind = array.dtype.kind
    if kind not in "biuf":
        what = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}
        raise TypeError(f"{name} holds {what.get(kind, 'text')}. Convert it to real numbers.")
    if array.itemsize > 8 or not array.dtype.isnative:
        array = array.astype(np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("="))
    if array is not column and np.ma.is_masked(column):
        array = np.where(np.ma.getmaskarray(column), np.nan, array)
    return array


def _from_objects(array: Array, name: str) -> Array:
    values = array.ravel().tolist()
    for i, value in enumerate(values):
        if np.ndim(value):
            raise ValueError(f"{name} is ragged: its rows differ in length.")
        if _is_missing(value):
            values[i] = np.nan
        elif not isinstance(value, numbers.Real | np.bool_ | decimal.Decimal):
            what = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
            raise TypeError(f"{name} holds {what} ({value!r} at position {i}), not a real number.")
        elif isinstance(value, int) and abs(value) > sys.float_info.max:
            raise ValueError(f"{name} holds an integer too large for a float (at position {i}).")
    converted = np.array(values)
    return (converted.astype(float) if converted.dtype.kind == "O" else converted).reshape(
        array.shape
    )


def labels_of(columns: list[Any], name: str) -> tuple[Array, list[Any]]:
    """Number the labels of some columns, end to end, in sorted order; -1 is a missing label."""
    arrays = []
    for column in columns:
        array = np.asarray(column)
        if array.ndim != 1:
            raise ValueError(f"{name} must have one label for each row, not shape {array.shape}.")
        if isinstance(column, list | tuple) and array.dtype.kind in "US":
            array = np.array(column, object)  # or NumPy would spell NaN and numbers as text
        if np.ma.is_masked(column):
            array = np.where(np.ma.getmaskarray(column), np.array(None), array)
        arrays.append(array)
    if len({array.dtype.kind for array in arrays}) > 1:
        arrays = [array.astype(object) for array in arrays]
    array = np.concatenate(arrays)
    if array.dtype.kind in "biufmM":
        bits = (array + np.float64(0)).astype(float) if array.dtype.kind == "f" else array
        seen, firsts = number_keys(
            bits.view(np.int64) if bits.itemsize == 8 else bits.astype(np.int64)
        )
        found = array[firsts]
        order = np.flatnonzero(found == found)
        order, ranks = order[np.argsort(found[order])], np.full(found.size, -1)
        ranks[order] = np.arange(order.size)
        return ranks[seen], found[order].tolist() if array.dtype.kind in "biuf" else list(
            found[order]
        )
    values = array.tolist()
    try:
        codes = dict.fromkeys(values, -1)
        ordered = sorted(label for label in codes if not _is_missing(label))
    except TypeError as error:
        raise TypeError(f"{name} must hold labels of one kind, which sort: {error}.") from None
    codes.update(zip(ordered, range(len(ordered)), strict=True))
    return np.fromiter(map(codes.__getitem__, values), np.int64, len(values)), ordered


def check_aligned(columns: list[Any]) -> None:
    """Refuse to match rows by position when their pandas indexes say otherwise."""
    indexed = [column for column in columns if hasattr(getattr(column, "index", None), "equals")]
    for column in indexed[1:]:
        if not column.index.equals(indexed[0].index):
            names = f"{name_of(indexed[0], 'one column')} and {name_of(column, 'another')}"
            raise ValueError(
                f"{names} have different indexes, so their rows may not match. Align them, or "
                "pass .to_numpy() to match rows by position."
            )
