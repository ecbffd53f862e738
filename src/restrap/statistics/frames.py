"""Giving a function of one argument the resampled rows of a frame, as a frame.

What is resampled is the numbers of the rows.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import is_jitted

from restrap.compiler import Array
from restrap.inputs.alignment import index_of, is_frame
from restrap.inputs.ignoring import NOT_IGNORED
from restrap.inputs.missing import describe_missing
from restrap.inputs.returned import values_of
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
        gaps = np.asarray(_gaps(frame).any(axis=0))
        if nan_policy == "raise" and gaps.any():
            raise ValueError(describe_missing("data", gaps, "incomplete row"))
        rows = np.where(gaps, np.nan, rows)
    elif nan_policy is None:
        _check_ignored(function, frame)
    # A result may call it again, by when the user may have changed the frame.
    own = functools.partial(_of_rows, function, copy.deepcopy(frame))
    own.__name__ = getattr(function, "__name__", "statistic")  # type: ignore[attr-defined]
    if index is None:
        return own, (rows,)
    return own, (type(frame.iloc[:, 0])(rows, index=index),)  # so that labels are matched with it


def _gaps(frame: Any) -> Array:
    """Mark the missing cells, as (columns x rows)."""
    if index_of(frame) is not None:
        return frame.isna().to_numpy(copy=True).T
    return np.array([column.is_null().to_numpy() for column in frame.fill_nan(None)])


def _check_ignored(function: Any, frame: Any) -> None:
    """Refuse gaps in the columns that the function needs, unless it is seen to ignore them.

    It does so if its value is the same without their rows, or with further rows that are empty.
    """
    gaps, rows, pandas = _gaps(frame), np.arange(len(frame)), index_of(frame) is not None
    if not gaps.any():
        return
    value = values_of(_of_rows(function, frame, rows))

    def agrees(other: Any, rows: Array) -> bool:
        try:
            return np.allclose(values_of(_of_rows(function, other, rows)), value, 1e-7, 1e-12)
        except Exception:  # such as for want of a column
            return False

    for c in np.flatnonzero(gaps.any(axis=1)):
        others = np.delete(np.arange(len(gaps)), c).tolist()
        gaps[c] &= not agrees((frame.iloc if pandas else frame)[:, others], rows)
    if not gaps.any() or agrees(frame, rows[~gaps.any(axis=0)]):
        return
    longer = np.arange(2 * len(frame))
    if pandas:
        padded = frame.reset_index(drop=True).reindex(longer)
    else:
        padded = frame.fill_nan(None).vstack(frame.clear(len(frame)))
    if not agrees(padded, longer):
        c = gaps.any(axis=1).argmax()
        name = f"Column {list(frame.columns)[c]!r}"
        raise ValueError(describe_missing(name, gaps[c], "missing value", NOT_IGNORED))


def _of_rows(function: Any, frame: Any, rows: Array) -> Any:
    """A pandas frame gets a new index, since repeated labels would break its alignment."""
    rows = rows.astype(np.intp, copy=False)
    if index_of(frame) is None:
        return function(frame[rows])
    return function(frame.take(rows).reset_index(drop=True))
