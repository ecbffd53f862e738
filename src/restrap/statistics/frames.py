"""Giving a function of one argument the resampled rows of a frame, as a frame.

What is resampled is the numbers of the rows.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import is_jitted

from restrap.compiler import Array
from restrap.inputs.alignment import index_of, is_frame
from restrap.inputs.missing import describe_missing
from restrap.parents.reading import parameters_of
from restrap.statistics.together import members_of


def takes_frame(function: Any, data: Any, paired: bool | None) -> bool:
    """A function that has room for the columns takes those, if the caller says how they pair."""
    if not is_frame(data) or len(data.columns) < 2 or is_jitted(function):
        return False
    members = members_of(function).values() or [function]
    return all(_takes_one(each, len(data.columns), paired) for each in members)


def _takes_one(function: Any, columns: int, paired: bool | None) -> bool:
    parameters = [p for name, p in parameters_of(function).items() if name != "axis"]
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return False
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    required = sum(p.default is p.empty for p in positional)
    return required == 1 and (len(positional) < columns or paired is None)


def on_frames(
    function: Any, frame: Any, axis: int, vectorized: bool | None, nan_policy: str | None
) -> tuple[Callable[[Array], Any], tuple[Any]]:
    """Give the function of row numbers, and those numbers, with NaN for the rows to omit."""
    if vectorized or axis != 0:
        raise ValueError(
            "statistic takes one argument, so it gets the frame's rows as a frame, which goes "
            "with neither vectorized=True nor another axis."
        )
    index, rows = index_of(frame), np.arange(len(frame))
    if nan_policy in ("raise", "omit"):
        gaps = _gaps(frame)
        if nan_policy == "raise" and gaps.any():
            raise ValueError(describe_missing("data", gaps, "incomplete row"))
        rows = np.where(gaps, np.nan, rows)
    own = functools.partial(_of_rows, function, frame)
    own.__name__ = getattr(function, "__name__", "statistic")  # type: ignore[attr-defined]
    if index is None:
        return own, (rows,)
    return own, (type(frame.iloc[:, 0])(rows, index=index),)  # so that labels are matched with it


def _gaps(frame: Any) -> Array:
    if index_of(frame) is not None:
        return frame.isna().any(axis=1).to_numpy()
    return np.any([column.is_null().to_numpy() for column in frame.fill_nan(None)], axis=0)


def _of_rows(function: Any, frame: Any, rows: Array) -> Any:
    """A pandas frame gets a new index, since repeated labels would break its alignment."""
    rows = rows.astype(np.intp, copy=False)
    if index_of(frame) is None:
        return function(frame[rows])
    return function(frame.take(rows).reset_index(drop=True))
