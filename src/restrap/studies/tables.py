"""A study's tables, which have a column for each name in the conditions, and then their own."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.conditions import Condition, columns, distinct, label, level_names, long_column
from restrap.inputs.extras import require
from restrap.results.tables import Printed, Table

Study = tuple[list[Condition], int, list[str]]  # the conditions, the trials of each, and any notes


def frame(conditions: list[Condition], repeats: Any, own: Iterable[tuple[str, Any]]) -> Any:
    """A data frame with `repeats` rows for each condition: one number, or one for each."""
    pandas = require("pandas", "frame")
    leading = []
    for name, levels in columns(conditions).items():
        cells = [level if level is None or np.isscalar(level) else label(level) for level in levels]
        leading.append((name, pandas.Series(cells).repeat(repeats).reset_index(drop=True)))
    return pandas.DataFrame(distinct([*leading, *own]))


class LongTable(Printed):
    """Estimates with a row for each condition and each of some `names`: outcomes, or methods."""

    def __init__(self, study: Study, names: list[str]) -> None:
        (self.conditions, self.n_trials, self._notes), self._names = study, names

    def _long(self, by_name: Mapping[str, Array]) -> Array:
        return long_column(by_name, self._names, len(self.conditions))

    def _beside_conditions(self, title: str, own: list[tuple[str, list[str]]]) -> Table:
        leading = [
            (name, [text for text in level_names(levels) for _ in self._names])
            for name, levels in columns(self.conditions).items()
        ]
        title = f"{title}: {self.n_trials:,} trials a condition"
        return Table(title, distinct([*leading, *own]), self._notes)
