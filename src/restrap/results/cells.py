"""What the results of `coverage` and `power` share: a grid of cells."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from restrap.compiler import Array, Key
from restrap.results.base import Columns, Result


@dataclasses.dataclass
class Cell:
    """All that a result says of a cell apart from its data sets, in JSON's types."""

    condition: dict[str, Any]
    grid: list[int]  # the shape of the grid
    place: int  # in that grid, with the last axis varying fastest
    name: str  # of the statistic
    shape: list[int]  # of the statistic, or of the test's p-values
    names: list[str]  # for each of those values
    level: Any  # of confidence, or those of significance
    methods: list[str] = dataclasses.field(default_factory=list)  # none for power
    truth: list[float] = dataclasses.field(default_factory=list)
    n_resamples: int = 0
    direction: str = ""


def column_of(values: Iterable[Any]) -> Array:
    """Labels as an array, in which a number stays a number beside text."""
    listed = list(values)
    alike = len({type(value) for value in listed} - {int, float}) == 0 or all(
        type(value) is type(listed[0]) for value in listed
    )
    return np.array(listed, None if alike else object)


class GridResult(Result):
    def __init__(
        self, cells: list[Cell], finished: list[int], n_datasets: int, key: Key, gaps: str
    ) -> None:
        self._cells, self._gaps = cells, [gaps] * bool(gaps)
        self._grid = tuple(cells[0].grid)
        shapes = {tuple(cell.shape) for cell in cells}
        self._shape = shapes.pop() if len(shapes) == 1 else (max(map(math.prod, shapes)),)
        self.conditions, self.key = [cell.condition for cell in cells], key
        self.n_missing = (n_datasets - np.reshape(finished, self._grid))[()]

    def _gathered(self, parts: list[Any]) -> Any:
        """Join an array for each cell, whose first axis is its values. Those it lacks are NaN."""
        known = [part for part in parts if part is not None]
        size, rest = math.prod(self._shape), known[0].shape[1:]
        if len(known) == len(parts) and all(len(part) == size for part in known):
            out = np.stack(known)
        else:
            out = np.full((len(parts), size, *rest), np.nan)
            for row, part in zip(out, parts, strict=True):
                if part is not None:
                    row[: len(part)] = part
        return out.reshape((*self._grid, *self._shape, *rest))[()]

    def _shared(self, values: list[Any]) -> Any:
        """Give a setting that the cells have in common, or else its value in each."""
        same = values.count(values[0]) == len(values)
        return values[0] if same else np.reshape(values, self._grid)

    def _leading(self, cells: list[int], taken: Iterable[str]) -> Columns:
        """Give a column for each name in the conditions, for rows from these cells."""
        columns: Columns = {}
        used = {name.replace(" ", "_") for name in taken}
        for name in dict.fromkeys(name for each in self.conditions for name in each):
            heading = name
            while heading.replace(" ", "_") in used:
                heading += "_"
            used.add(heading.replace(" ", "_"))
            columns[heading] = column_of(each.get(name) for each in self.conditions)[cells], None
        return columns
