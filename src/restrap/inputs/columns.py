"""Read one column of numbers, however it is held."""

import decimal
import numbers
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.partitioned import refuse_arrow_table

EXACT = 2**53  # doubles hold every integer up to this
_MOST_PLACES = 12  # after the point, in a decimal that someone typed
_REAL = (numbers.Real, np.bool_, decimal.Decimal)
_NESTED = (list, tuple, np.ma.MaskedArray)


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns")  # a series has each label of its index as an attribute


def series_of(frame: Any) -> list[Any]:
    """List a frame's columns by position, since pandas lets their names repeat."""
    return [column for _, column in frame.items()] if hasattr(frame, "items") else list(frame)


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
    if type(column) is not np.ndarray and is_frame(column):
        return _from_frame(column, name)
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


def _from_frame(frame: Any, name: str) -> Array:
    """Read columns one by one, unless their library loses nothing in giving them one type."""
    refuse_arrow_table(frame, name)
    dtypes = {str(dtype).lower() for dtype in set(frame.dtypes)}
    if len(dtypes) < 2 or all(each.startswith(("float64", "int", "uint")) for each in dtypes):
        array = np.asarray(frame)
        if dtypes <= {array.dtype.name} or (
            array.dtype == float and not (abs(array) >= EXACT).any()
        ):
            return numbers_of(array, name)
    arrays = [numbers_of(each, f"column {each.name!r} of {name}") for each in series_of(frame)]
    common = np.result_type(*{array.dtype for array in arrays})
    for array, own in zip(arrays, frame.columns, strict=True):
        if common.kind == "f" and array.dtype.kind in "iu" and array.size:
            check_integers(array, f"column {own!r} of {name}")
    return np.array([a if a.dtype == common else as_typed(a) for a in arrays], common).T


def as_typed(array: Array) -> Array:
    """Widen short floats to doubles: to the decimals that they stand for, if all are such.

    A plain cast turns float32's 36.9 into 36.900002, whose sums no longer tie as 36.9's do.
    """
    if array.dtype.kind != "f" or array.itemsize == 8:
        return array
    wide = array.astype(np.float64)
    sizes = abs(wide[:: wide.size // 64 + 1])
    finest = 2 * np.finfo(array.dtype).eps * sizes.min(initial=np.inf, where=sizes > 0)

    def fits(rows: slice, places: int) -> bool:
        rounded = wide[rows].round(places).astype(array.dtype)
        return np.array_equal(rounded, array[rows], equal_nan=True)

    for places in range(_MOST_PLACES):
        if 10.0**-places > finest and fits(slice(64), places) and fits(slice(None), places):
            return wide.round(places)
    return wide


def is_same_table(found: Array, expected: Array, columns: Iterable[Array]) -> bool:
    """Compare two tables made of some `columns`, which `as_typed` may have rounded in only one."""
    short = [np.finfo(c.dtype).eps for c in columns if c.dtype.kind == "f" and c.itemsize < 8]
    slack = 4 * float(max(short, default=0)) * abs(expected).max(axis=1, keepdims=True)
    return found.shape == expected.shape and np.allclose(found, expected, 1e-14, slack)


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
    gap = np.float32("nan") if np.float32 in set(map(type, values)) else np.nan  # not to widen them
    for i, value in enumerate(values):
        if np.ndim(value):
            raise ValueError(f"{name} is ragged: its rows differ in length.")
        if is_missing(value):
            values[i] = gap
        elif not isinstance(value, _REAL) or isinstance(value, np.timedelta64):  # an Integral
            what = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
            raise TypeError(f"{name} holds {what} ({value!r} at position {i}), not a real number.")
        elif isinstance(value, int) and abs(value) > sys.float_info.max:
            raise ValueError(f"{name} holds an integer too large for a float (at position {i}).")
    converted = np.array(values)
    converted = converted.astype(float) if converted.dtype.kind == "O" else converted
    return converted.reshape(array.shape)
