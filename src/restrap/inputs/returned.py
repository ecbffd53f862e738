"""What a user's function returns, as an array that the function can no longer change."""

from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.columns import unmasked

_IMMUTABLE = {float, int, bool, np.float64, np.float32, np.int64, np.bool_}


def values_of(value: Any) -> Array:
    """Copy a statistic's values, with NaN for those that are masked."""
    try:
        array = np.array(unmasked(value))
    except ValueError:
        raise ValueError("statistic must return the same number of values every time.") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"statistic must return real numbers, not values of type {array.dtype}.")
    return array


def stack_values(returned: Any) -> Array:
    """Stack what a lazy series of calls returns, copying each before the next call is made."""
    return values_of([each if type(each) in _IMMUTABLE else values_of(each) for each in returned])


def narrowed(values: Array, dtype: Any) -> Array:
    """Give values the dtype of an earlier example, but only if that changes none of them."""
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
    return cast if ((cast == values) | ((cast != cast) & (values != values))).all() else values
