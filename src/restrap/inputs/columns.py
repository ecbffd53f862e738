"""Read one column of numbers, however it is held."""

import decimal
import numbers
import sys
from typing import Any

import numpy as np

from restrap.compiler import Array

EXACT = 2**53  # doubles hold every integer up to this
_NESTED = (list, tuple, np.ma.MaskedArray)


def name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return default if name is None or name == "" else str(name)


def is_missing(value: Any) -> bool:
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def unmasked(values: Any) -> Any:
    """Put NaN for masked numbers, inside lists too, since `np.asarray` would uncover them."""
    if isinstance(values, np.ma.MaskedArray):
        if not np.ma.is_masked(values) or values.dtype.kind not in "biufO":
            return values.data
        return np.where(values.mask, np.nan, values.data)
    if isinstance(values, list | tuple) and any(
        issubclass(kind, _NESTED) for kind in set(map(type, values))
    ):
        return [unmasked(value) for value in values]
    return values


def python_values(column: Any) -> list[Any]:
    """List a column through its own library, which keeps integers whole beside a null."""
    for method in ("to_list", "to_pylist", "tolist"):
        if hasattr(column, method):
            return getattr(column, method)()
    return list(column)


def numbers_of(column: Any, name: str) -> Array:
    """Give booleans, integers or floats in native byte order, with NaN for what is missing."""
    try:
        array = column if type(column) is np.ndarray else np.asarray(unmasked(column))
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
    converted = array.dtype is not getattr(column, "dtype", None)
    if converted and array.dtype == np.float64 and array.ndim == 1 and array.size:
        _check_converted(column, array, name)
    return array


def _check_converted(column: Any, floats: Array, name: str) -> None:
    """One missing value turns a column of integers into doubles, which may blur them."""
    if _too_close(np.fmin.reduce(floats), np.fmax.reduce(floats)):
        whole = [int(v) for v in python_values(column) if isinstance(v, numbers.Integral)]
        if whole:
            check_integers(np.array(whole, object), name)


def _too_close(low: Any, high: Any) -> bool:
    """Say whether doubles would blur integers by over a millionth of their range."""
    largest = max(-low, high)
    return bool(EXACT <= largest < np.inf and high / 2 - low / 2 < 2**-34 * largest)


def check_integers(array: Array, name: str) -> None:
    if _too_close(int(array.min()), int(array.max())) and (
        (array.astype(np.float64).astype(object) != array.astype(object)).any()
    ):
        raise ValueError(
            f"{name} holds integers beyond 2**53, whose differences doubles would blur. "
            "Subtract a common offset first."
        )


def _from_objects(array: Array, name: str) -> Array:
    values = array.ravel().tolist()
    for i, value in enumerate(values):
        if np.ndim(value):
            raise ValueError(f"{name} is ragged: its rows differ in length.")
        if is_missing(value):
            values[i] = np.nan
        elif not isinstance(value, numbers.Real | np.bool_ | decimal.Decimal):
            what = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
            raise TypeError(f"{name} holds {what} ({value!r} at position {i}), not a real number.")
        elif isinstance(value, int) and abs(value) > sys.float_info.max:
            raise ValueError(f"{name} holds an integer too large for a float (at position {i}).")
    converted = np.array(values)
    converted = converted.astype(float) if converted.dtype.kind == "O" else converted
    return converted.reshape(array.shape)
