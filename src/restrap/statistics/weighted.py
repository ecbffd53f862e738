"""Joining sampling weights to a statistic, whether built in or a user's own."""

import functools
from collections.abc import Callable
from typing import Any

from restrap.compiler import Array
from restrap.inputs.data import Data
from restrap.inputs.weights import with_weights
from restrap.parents.reading import parameters_of
from restrap.statistics.definition import Definition

_KEYWORDS = ("weights", "sample_weight")  # NumPy's name, and scikit-learn's


def weigh(statistic: Any, data: Data, splits_rows: bool, pooled: bool) -> tuple[Any, Data]:
    """Give the weighted form of a statistic, and the data with the weights as a column.

    `splits_rows` says that the resampling takes rows apart, as a test of pairs does, and `pooled`
    that it moves them between samples.
    """
    if splits_rows:
        raise ValueError(
            "weights belong to whole rows, so they go only with permutation_type='independent'."
        )
    if isinstance(statistic, Definition):
        return statistic.weighted(), with_weights(data, True, pooled)
    return _weighted_function(statistic, len(data.samples)), with_weights(data, False)


def weights_keyword(function: Callable[..., Any]) -> str | None:
    return next((name for name in _KEYWORDS if name in parameters_of(function)), None)


def _weighted_function(function: Callable[..., Any], samples: int) -> Callable[..., Any]:
    name, keyword = getattr(function, "__name__", "statistic"), weights_keyword(function)
    if keyword is None:
        raise ValueError(
            f"weights cannot be passed to {name}, which has no argument called weights or "
            "sample_weight. Add one, or use a built-in."
        )
    call = _with_axis if "axis" in parameters_of(function) else _without_axis
    weighted = functools.partial(call, function, keyword, samples)
    weighted.__name__ = name  # type: ignore[attr-defined]
    return weighted


def _without_axis(function: Any, keyword: str, samples: int, *arrays: Array, **options: int) -> Any:
    """Call it with its columns, and with the weights of its sample, or a tuple for several."""
    step = len(arrays) // samples
    columns = [array for i, array in enumerate(arrays) if i % step < step - 1]
    weights = arrays[step - 1 :: step]
    return function(*columns, **{keyword: weights if samples > 1 else weights[0]}, **options)


def _with_axis(function: Any, keyword: str, samples: int, *arrays: Array, axis: int = -1) -> Any:
    return _without_axis(function, keyword, samples, *arrays, axis=axis)
