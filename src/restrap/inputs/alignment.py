"""Match labelled data by its labels, or refuse it: never by position."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from restrap.inputs.columns import is_frame, name_of, series_of

_BY_POSITION = "pass .to_numpy() to match by position"


def formula_of(statistic: Any) -> str | None:
    """Give the formula by which a model names a frame's columns, if it has one."""
    return getattr(getattr(statistic, "inner", None), "formula", None)


def check_column(name: Any, columns: list[Any], argument: str) -> None:
    if not isinstance(name, Hashable) or columns.count(name) != 1:
        raise ValueError(
            f"{argument} names {name!r}, but data has no single column of that name: it has "
            f"{columns[:20]}."
        )


def index_of(value: Any) -> Any:
    """Give a pandas object's index, and otherwise None."""
    index = getattr(value, "index", None)
    return index if hasattr(index, "equals") else None


def labels_along(value: Any, axis: int) -> Any:
    """Give the labels of an axis that is counted from the end, or None if it has none."""
    if is_frame(value):
        return value.columns if axis == -1 else index_of(value) if axis == -2 else None
    if axis != -1:
        return None
    if isinstance(value, list | tuple) and value and index_of(value[0]) is not None:
        check_aligned([(each, -1) for each in value])  # a matrix, given as a list of series
        return labels_along(value[0], -1)
    return index_of(value)


def _equal(first: Any, second: Any) -> bool:
    if hasattr(first, "equals") and hasattr(second, "equals"):
        return first.equals(second)
    return list(first) == list(second)


def _show(labels: Any) -> str:
    return f"[{', '.join(map(repr, list(labels[:8])))}{', ...' * (len(labels) > 8)}]"


def check_aligned(columns: list[tuple[Any, int]]) -> None:
    """Refuse columns, each with the axis of its rows, if their labels of those rows differ."""
    found = [(c, own) for c, axis in columns if (own := labels_along(c, axis)) is not None]
    for column, labels in found[1:]:
        if not _equal(labels, found[0][1]):
            names = f"{_called(found[0][0], 'one column')} and {_called(column, 'another')}"
            raise ValueError(
                f"{names} have different indexes, {_show(found[0][1])} and {_show(labels)}, so "
                f"their rows may not match. Align them, or {_BY_POSITION}."
            )


def _called(column: Any, default: str) -> str:
    return "a frame" if is_frame(column) else name_of(column, default)


def places_of(wanted: Any, found: Any, name: str, other: str) -> list[int]:
    """Find each wanted label among those of `name`, which must have the same in some order."""
    if _equal(wanted, found):
        return list(range(len(wanted)))
    places = {label: place for place, label in enumerate(found)}
    if not len(wanted) == len(found) == len(places) or places.keys() != set(wanted):
        raise ValueError(
            f"{name} has the labels {_show(found)}, but {other} has {_show(wanted)}. Give both "
            f"the same distinct labels, or {_BY_POSITION}."
        )
    return [places[label] for label in wanted]


def match_variables(entries: list[Any], arrays: list[Any], names: list[str], axis: int) -> Any:
    """Reorder, in the list, each array's `axis` to the first labels there, and give those."""
    found = [(i, own) for i, e in enumerate(entries) if (own := labels_along(e, axis)) is not None]
    several = [(i, own) for i, own in found if len(own) > 1]  # a single one is broadcast
    for i, labels in several[1:]:
        places = places_of(several[0][1], labels, names[i], names[several[0][0]])
        arrays[i] = arrays[i].take(places, axis)
    return (several or found)[0][1] if found else None


def match_columns(frames: list[Any], argument: str) -> list[Any]:
    """Put the columns of the second of two frames in the order of the first's."""
    if not all(map(is_frame, frames)):
        return frames
    first, second = frames
    places = places_of(first.columns, second.columns, f"{argument}[1]", f"{argument}[0]")
    columns = series_of(second)
    return [first, [columns[place] for place in places]]


def check_same_columns(wanted: Sequence[Any], found: Sequence[Any], name: str, other: str) -> None:
    if list(wanted) != list(found):
        raise ValueError(
            f"{name} returned the columns {_show(found)}, but {other} has {_show(wanted)}. "
            "Return the same columns in the same order, or return arrays."
        )


def by_name(values: Any, names: list[str] | None, name: str, other: str) -> Any:
    """List the values of a dict or a series in the order of `names`; leave anything else."""
    if is_frame(values):
        raise TypeError(f"{name} must be a number, an array, a dict or a series, not a frame.")
    index = index_of(values)
    if names is None or (index is None and not isinstance(values, Mapping)):
        return values
    labels = [str(label) for label, _ in values.items()]
    if type(index).__name__ == "RangeIndex" and set(labels) != set(names):
        return np.asarray(values)  # the index that pandas gives to a series without labels
    listed = [value for _, value in values.items()]
    return [listed[place] for place in places_of(names, labels, name, other)]
