"""From some rows of a partition to the table that an estimator takes."""

import dataclasses
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.columns import is_same_table, numbers_of
from restrap.inputs.data import table_of
from restrap.inputs.formulas import ModelData
from restrap.partitions.streams import Partition
from restrap.partitions.tables import Table, concatenate, frame_of, length, part_of, take
from restrap.statistics.definition import Definition


@dataclasses.dataclass
class Columns:
    names: list[Any]
    variables: tuple[int, ...]

    def read(self, partition: Partition, rows: Array) -> Array:
        arrays = [np.moveaxis(part_of(partition.numbers[name], rows), 0, -1) for name in self.names]
        if self.variables:
            arrays = [np.broadcast_to(array, (*self.variables, rows.size)) for array in arrays]
        return table_of([arrays], self.variables)


@dataclasses.dataclass
class Design:
    """A formula's columns. Rows are read along with the pilot, which has every factor's levels.

    The pilot lies on both sides of them, where any term that looks at other rows will change it.
    """

    statistic: Definition
    pilot: Table
    weights: list[Any]  # the name of their column, if there is one
    expected: Array  # the pilot's own table

    def read(self, partition: Partition, rows: Array) -> Array:
        own = take({name: partition.table[name] for name in self.pilot}, rows)
        both = concatenate([self.pilot, own, self.pilot])
        frame = frame_of({name: both[name] for name in both if name not in self.weights})
        entries = self.statistic.adapt(ModelData(frame, {}, False))[1]
        entries = [*entries, *(both[name] for name in self.weights)]
        table = table_of([[numbers_of(entry, "data").T for entry in entries]], ())
        before, table, after = np.split(table, [length(self.pilot), -length(self.pilot)], axis=1)
        numbers = partition.numbers.values()
        if not all(is_same_table(each, self.expected, numbers) for each in (before, after)):
            raise ValueError(
                "formula has a term that depends on other rows, as center() and bs() do, so it "
                "cannot be computed a partition at a time. Compute that column first."
            )
        if not np.isfinite(table).all():
            raise ValueError("formula has no finite value in some rows. Filter those out first.")
        return np.ascontiguousarray(table)


Reader = Columns | Design  # which give tables of (variables and their columns x rows)
