"""From `columns` and the names of label columns to data, and whether a call is of many groups."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.inputs.alignment import check_column, formula_of, is_frame
from restrap.inputs.columns import name_of
from restrap.inputs.data import entries_of
from restrap.inputs.labels import is_by_sample, labels_of
from restrap.inputs.partitioned import refuse_partitioned
from restrap.parents.reading import parameters_of
from restrap.schemes.base import Scheme
from restrap.statistics.definition import Definition
from restrap.statistics.together import members_of


@dataclasses.dataclass
class Selection:
    """The data and labels of a call, with no column names left among them."""

    metrics: dict[str, Any]  # the data of each, under "" if it has no name
    scheme: Scheme
    reading: dict[str, Any]  # for `bind`
    within: dict[str, Any]
    control: Any
    each: bool  # whether the groups of `by` are analysed one by one

    @property
    def grouped(self) -> bool:
        return self.each or bool(self.within) or self.control is not None or len(self.metrics) > 1

    @property
    def data(self) -> Any:
        return next(iter(self.metrics.values()))


def _is_name(value: Any) -> bool:
    return isinstance(value, str | int | np.integer)


def _column(frame: Any, name: Any, argument: str) -> Any:
    if not is_frame(frame):
        raise TypeError(
            f"{argument} names a column, {name!r}, so data must be a pandas or polars frame."
        )
    if _is_name(name) and name in frame.columns and not is_frame(column := frame[name]):
        return column  # without listing the names, which pandas is slow at
    check_column(name, list(frame.columns), argument)
    return frame[name]


def relabelled(scheme: Scheme, labels: Mapping[str, Any]) -> Scheme:
    """Copy a scheme, with other values for some of its `labels`."""
    old = scheme.labels()
    if not labels.keys() & old.keys():
        return scheme
    new = copy.copy(scheme)
    for name, value in vars(scheme).items():
        if isinstance(value, Scheme):
            vars(new)[name] = relabelled(value, labels)
        elif name in labels:
            vars(new)[name] = labels[name]
    return new


def named_scheme(scheme: Scheme, frame: Any) -> Scheme:
    """Replace the column names among a scheme's labels by those columns."""
    names = {argument: name for argument, name in scheme.labels().items() if _is_name(name)}
    return relabelled(scheme, {each: _column(frame, name, each) for each, name in names.items()})


def _within(within: Any, frame: Any) -> tuple[dict[str, Any], list[Any]]:
    """Give each column of labels by its name, and those of the names that are the frame's."""
    if isinstance(within, Mapping) or is_frame(within):
        items = [(name, within[name]) for name in getattr(within, "columns", within)]
    else:
        several = is_by_sample(within)
        if isinstance(within, list | tuple) and is_frame(frame) and not several:
            names = list(frame.columns)
            several = len(within) != len(frame) or all(_is_name(w) and w in names for w in within)
        parts = within if several else [within]
        defaults = [f"within[{i}]" for i in range(len(parts))] if len(parts) > 1 else ["within"]
        items = [
            (part if _is_name(part) else name_of(part, default), part)
            for part, default in zip(parts, defaults, strict=False)
        ]
    found = {str(n): _column(frame, c, "within") if _is_name(c) else c for n, c in items}
    if len(found) < len(items):
        raise ValueError(f"within has a name twice: {[name for name, _ in items]}.")
    return found, [column for _, column in items if _is_name(column)]


def _arity(function: Any) -> int | None:
    """Count the arrays that a user's function takes, if its signature says."""
    count = 0
    for name, parameter in parameters_of(function).items():
        if name in ("axis", "weights") or parameter.kind > parameter.VAR_POSITIONAL:
            break
        if parameter.kind == parameter.VAR_POSITIONAL or parameter.default is None:
            return None
        count += parameter.default is parameter.empty
    return count or None


def _width(statistic: Any, count: int, reading: Mapping[str, Any], control: Any) -> int:
    """Say how many of so many columns the statistic takes at a time."""
    by, pairs = reading["by"], reading["pairs"]
    if isinstance(statistic, Definition):
        if statistic.samples == 1 and pairs is not None:
            return 1
        if statistic.samples == 1 and statistic.permutation_type == "samples" and count == 2:
            return 2
        if by is None and statistic.samples != 1:
            return count
        return statistic.columns
    arity = _arity(statistic)
    if by is None or arity == 1:
        return 1 if arity == 1 else count
    arms = 2 if control is not None else len(labels_of([by], "by")[1])
    arms = len(reading["order"]) if control is None and np.ndim(reading["order"]) else arms
    if arity == count == arms and control is None and pairs is None:
        raise ValueError(
            f"columns could be the {count} arguments of statistic in each group, or metrics to "
            "compare between the groups. Write [('x', 'y')] for the first, or [('x',), ('y',)] "
            "for the second."
        )
    return 1 if arity in (arms, None) else count


def _metrics(
    frame: Any, columns: Any, statistic: Any, reading: Mapping[str, Any], control: Any
) -> dict[str, Any]:
    built_in = statistic if isinstance(statistic, Definition) else None
    if not isinstance(columns, Mapping):
        columns = list(columns) if np.iterable(columns) and not _is_name(columns) else [columns]
    if not columns:
        raise ValueError("columns is empty. Name at least one column of data.")
    if isinstance(columns, Mapping):
        listed = [(str(name), [own] if _is_name(own) else own) for name, own in columns.items()]
    elif built_in and built_in.whole_rows:
        listed = [("", columns)]
    else:
        if not any(isinstance(own, list | tuple) for own in columns):
            width = _width(statistic, len(columns), reading, control)
            if width not in (1, len(columns)):
                raise ValueError(
                    f"columns names {len(columns)}, but {statistic} takes {width}. For several "
                    "metrics, give a tuple of names for each."
                )
            columns = columns if width == 1 else [columns]
        sets = [list(own) if isinstance(own, list | tuple) else [own] for own in columns]
        listed = [(", ".join(map(str, own)), own) for own in sets]
    if len(dict(listed)) < len(listed):
        raise ValueError(f"columns names a metric twice: {columns}.")
    return {name: _entries(frame, own, statistic) for name, own in listed}


def _entries(frame: Any, names: Any, statistic: Any) -> Any:
    """Give one metric's columns. A list among the names stands for a matrix."""
    if not isinstance(names, list | tuple) or not names:
        raise TypeError(f"columns must give each metric a name or a tuple of names, not {names!r}.")
    entries = []
    for name in names:
        several = isinstance(name, list | tuple)
        found = [_column(frame, each, "columns") for each in (name if several else [name])]
        entries.append(frame[list(name)] if several else found[0])
    if formula_of(statistic):
        return frame[list(names)]
    return tuple(entries)


def _is_of_each(statistic: Any, data: Any, reading: Mapping[str, Any]) -> bool:
    """Say whether the statistic takes one group of `by` at a time."""
    if reading["by"] is None or reading["pairs"] is not None:
        return False
    if not isinstance(statistic, Definition):
        arity = _arity(statistic)
        return arity is not None and (arity == 1 or arity == len(entries_of(data)))
    if statistic.samples != 1 or formula_of(statistic):
        return statistic.samples == 1
    count = len(entries_of(data))
    if statistic.permutation_type == "samples":  # one column holds both values of each pair
        return count == 2
    return count == statistic.columns


def select(
    data: Any,
    statistic: Any,
    scheme: Scheme,
    reading: dict[str, Any],
    columns: Any,
    within: Any = None,
    control: Any = None,
) -> Selection:
    """Look up the column names in `columns`, `within`, `reading` and the scheme."""
    refuse_partitioned(data)
    if members := list(members_of(statistic).values()):  # which all take the same data
        statistic = next((each for each in members if isinstance(each, Definition)), members[0])
    names = {a: reading[a] for a in ("by", "pairs", "weights") if _is_name(reading.get(a))}
    reading = reading | {argument: _column(data, n, argument) for argument, n in names.items()}
    segments, taken = ({}, []) if within is None else _within(within, data)
    taken += [*names.values(), *filter(_is_name, scheme.labels().values())]
    scheme, built_in = named_scheme(scheme, data), isinstance(statistic, Definition)
    if control is not None and reading["by"] is None:
        raise ValueError("control is one of the groups of by, but by is not given.")
    if columns is None and taken and not formula_of(statistic):
        rest = [name for name in data.columns if name not in taken]
        if not rest:
            raise ValueError("data has no columns but labels. Pass columns=.")
        if built_in or len(rest) == 1 or _arity(statistic) != 1:  # or else it takes the frame
            columns = rest
    metrics = {"": data}
    if columns is not None:
        metrics = _metrics(data, columns, statistic, reading, control)
    first = next(iter(metrics.values()))
    each = _is_of_each(statistic, first, reading)
    if control is not None and each:
        raise ValueError(
            "control needs a statistic that compares two groups, such as rs.Difference(statistic) "
            "or rs.Lift(statistic)."
        )
    if not built_in and (each or (columns is not None and reading["by"] is None)):
        reading = _as_one_sample(reading, first)
    return Selection(metrics, scheme, reading, segments, control, each)


def _as_one_sample(reading: dict[str, Any], data: Any) -> dict[str, Any]:
    """Keep the rows whole for a user's function of several columns, unless the call says not to."""
    if len(entries_of(data)) == 1:
        return reading
    if reading.get("permutation_type", "") is None:
        raise ValueError(
            "statistic takes several columns, so permutation_type must be stated: 'independent' if "
            "they are separate samples, 'samples' if they are paired, or 'pairings' to test "
            "association."
        )
    return reading | {"paired": True} if reading.get("paired", False) is None else reading


def select_one(
    data: Any, statistic: Any, scheme: Scheme, reading: dict[str, Any], columns: Any
) -> tuple[Any, Scheme, dict[str, Any]]:
    """Like `select`, for the verbs that take no groups. Several metrics become variables."""
    if columns is None and not is_frame(data):
        return data, scheme, reading
    chosen = select(data, statistic, scheme, reading, columns)
    if len(chosen.metrics) == 1:
        return chosen.data, chosen.scheme, chosen.reading
    if any(len(entries) > 1 for entries in chosen.metrics.values()):
        raise ValueError("columns has several metrics of several columns. Take them one by one.")
    frame = data[[entries[0].name for entries in chosen.metrics.values()]]
    return (frame,), chosen.scheme, chosen.reading
