"""The arguments of a call: which columns they need, and the same call on the pilot."""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from restrap.analysis.streaming import Execution
from restrap.inputs.alignment import check_column, formula_of
from restrap.inputs.columns import name_of
from restrap.inputs.formulas import columns_used
from restrap.inputs.labels import is_by_sample
from restrap.inputs.partitioned import kind_of
from restrap.partitions.sources import Source, column_names, from_columns, from_frame
from restrap.partitions.tables import Table, frame_of
from restrap.statistics.definition import Definition

LABELS = ("within", "by", "weights", "clusters")


class Column(NamedTuple):
    source: int
    name: Any


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple) and not isinstance(value, Column):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(each)
    elif value is not None:
        yield value


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _mapped(function, each) for name, each in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, Column):
        return tuple([_mapped(function, each) for each in value])
    return value if value is None else function(value)


def columns_in_a_sample(statistic: Any, count: int, paired: Any, by: Any) -> int:
    """Say how many of so many arrays share their rows, and so lose them together."""
    if paired or by is not None or getattr(statistic, "samples", 0) == 1:
        return count
    return statistic.columns if isinstance(statistic, Definition) else 1


@dataclasses.dataclass
class Arguments:
    sources: list[Source]
    titles: list[dict[Any, str]]  # what messages call each source's columns
    values: list[list[Any]]  # the columns of each source that the statistic reads
    labels: dict[str, list[Column]]  # for each of `LABELS`
    factors: list[Any] | None
    given: dict[str, Any]  # `data` and the `LABELS`; but for a frame's, with a `Column` for each
    is_frame: bool

    def on(self, pilots: list[Table]) -> dict[str, Any]:
        """Give `data` and the `LABELS` for the pilot."""
        if self.is_frame:
            return self.given | {"data": frame_of(pilots[0])}
        return _mapped(lambda column: pilots[column.source][column.name], self.given)

    def columns_of(self, metric: Any) -> list[Column]:
        """Find the columns of one metric's data, as `select` gave it for the pilot."""
        if not self.is_frame:
            return list(_leaves(self.given["data"]))
        entries = metric if isinstance(metric, tuple) else [metric]
        names = [getattr(entry, "columns", None) for entry in entries]
        return [
            Column(0, name)
            for entry, several in zip(entries, names, strict=True)
            for name in ([entry.name] if several is None else several)
        ]


def _of_frame(
    given: dict[str, Any], statistic: Any, columns: Any, execution: Execution
) -> Arguments:
    known, named = column_names(given["data"]), {}
    for argument, value in {**given, "columns": columns}.items():
        if argument == "data":
            continue
        value = list(value) if argument == "columns" and hasattr(value, "tolist") else value
        named[argument] = list(_leaves(value))
        if argument in LABELS[1:] and isinstance(value, Mapping | list | tuple):
            raise TypeError(f"{argument} must name one column of data, which is partitioned.")
        for name in named[argument]:
            if kind_of(name) or not isinstance(name, Hashable) or type(name).__name__ == "Expr":
                raise TypeError(f"{argument} must name columns of data, which is partitioned.")
            check_column(name, known, argument)
    labels = [name for argument in LABELS for name in named[argument]]
    values, factors = named["columns"] or [name for name in known if name not in labels], None
    if formula := formula_of(statistic):
        values, factors = columns_used(formula, named["columns"] or known)
    if not (values := list(dict.fromkeys(values))):
        raise ValueError("data has no columns for the statistic. Pass columns=.")
    names = [name for name in known if name in values or name in labels]
    return Arguments(
        [from_frame(given["data"], names, execution.workers, execution.progress)],
        [{name: str(name) for name in names}],
        [values],
        {argument: [Column(0, name) for name in named[argument]] for argument in LABELS},
        factors,
        given,
        True,
    )


def _of_columns(
    given: dict[str, Any], statistic: Any, paired: Any, execution: Execution
) -> Arguments:
    data, by = given["data"], given["by"] if given["within"] is None else given["within"]
    if not isinstance(data, tuple | list):
        if data.ndim != 1:
            raise ValueError(
                f"data has {data.ndim} dimensions. For its columns as variables, pass (data,)."
            )
        data = (data,)
    count = len(list(_leaves(data)))
    step = min(columns_in_a_sample(statistic, count, paired, by), count)
    blocks: list[list[Any]] = [[] for _ in range(0, count, step)]
    titles: list[dict[Any, str]] = [{} for _ in blocks]

    def place(column: Any, source: int, title: str) -> Column:
        named = type(column).__name__ == "Series"  # an array's name is a key of its graph
        titles[source][len(blocks[source])] = name_of(column, title) if named else title
        blocks[source].append(column)
        return Column(source, len(blocks[source]) - 1)

    order = iter(range(count))
    placed = {"data": _mapped(lambda column: place(column, next(order) // step, "data"), data)}
    values = [list(own) for own in titles]
    for argument in LABELS:
        value = given[argument]
        if len(blocks) == 1 or value is None:
            placed[argument] = _mapped(lambda column, a=argument: place(column, 0, a), value)  # type: ignore[misc]
        elif is_by_sample(value) and len(value) == len(blocks):
            placed[argument] = tuple(place(own, g, argument) for g, own in enumerate(value))
        else:
            raise ValueError(f"{argument} must be a tuple with one array for each sample.")
    sources = [from_columns(block, execution.workers, execution.progress) for block in blocks]
    labels = {argument: list(_leaves(placed[argument])) for argument in LABELS}
    return Arguments(sources, titles, values, labels, None, placed, False)


def arguments_of(
    given: dict[str, Any], statistic: Any, columns: Any, paired: Any, execution: Execution
) -> Arguments:
    """`given` holds `data` and the `LABELS`."""
    data = given["data"]
    if not isinstance(data, tuple | list) and type(data).__name__ not in ("Series", "Array"):
        return _of_frame(given, statistic, columns, execution)
    if columns is not None or formula_of(statistic):
        raise TypeError("columns and formulas name the columns of a frame, but data is not one.")
    return _of_columns(given, statistic, paired, execution)
