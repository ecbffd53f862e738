"""Tables with one column for each name in the conditions, and then the study's own."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from restrap.inputs.extras import require
from restrap.studies.conditions import Condition, columns, label

T = TypeVar("T")


def distinct(named: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Keep every column, by adding underscores to a name that is taken."""
    table: dict[str, T] = {}
    for name, column in named:
        while name in table:
            name += "_"
        table[name] = column
    return table


def repeated(
    conditions: list[Condition], repeats: int, shown: Callable[[Any], Any] = lambda level: level
) -> list[tuple[str, list[Any]]]:
    """A column for each name in the conditions, with `repeats` rows for each condition."""
    return [
        (name, [shown(level) for level in levels for _ in range(repeats)])
        for name, levels in columns(conditions).items()
    ]


def frame(conditions: list[Condition], repeats: Any, own: Iterable[tuple[str, Any]]) -> Any:
    """A data frame with `repeats` rows for each condition: one number, or one for each."""
    pandas = require("pandas", "frame")
    leading = []
    for name, levels in columns(conditions).items():
        cells = [level if level is None or np.isscalar(level) else label(level) for level in levels]
        leading.append((name, pandas.Series(cells).repeat(repeats).reset_index(drop=True)))
    return pandas.DataFrame(distinct([*leading, *own]))
