"""Splitting a partition into streams. A stream is all the rows that make up one sample."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from restrap.compiler import Array
from restrap.inputs.columns import numbers_of
from restrap.inputs.groups import fingerprints
from restrap.inputs.labels import labels_of
from restrap.inputs.missing import OMIT
from restrap.kernels.labels import group_rows, number_keys
from restrap.partitions.tables import Table, holds_numbers, length, plain_integers


class Stream(NamedTuple):
    metric: int
    labels: tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the columns of a source are for."""

    metrics: list[list[Any]]  # sets of columns, each of which loses the rows where it has gaps
    groups: list[Any]  # their labels tell the streams apart
    clusters: Any | None
    factors: list[Any] | None  # the columns that a formula declares to be so, if there is one
    omit: bool
    titles: dict[Any, str]  # what messages call each column in use


class Partition:
    def __init__(self, layout: Layout, table: Table) -> None:
        self.layout, self.table = layout, table
        read = {name for metric in layout.metrics for name in metric}
        self.factors = set(layout.factors or ())
        if layout.factors is not None:
            self.factors |= {name for name in read if not holds_numbers(table[name])}
        self._ids = None if layout.clusters is None else plain_integers(table[layout.clusters])
        labelled = [*layout.groups, *self.factors, layout.clusters if self._ids is None else None]
        self.labels = {
            name: labels_of([table[name]], title)
            for name, title in layout.titles.items()
            if name in labelled
        }
        self.numbers = {
            name: numbers_of(table[name], title)
            for name, title in layout.titles.items()
            if name in read - self.factors
        }
        gaps: Table = {name: codes < 0 for name, (codes, _) in self.labels.items()}
        for name, array in self.numbers.items():
            if array.dtype.kind == "f":
                own = np.isnan(array)
                gaps[name] = own if own.ndim == 1 else own.reshape(len(own), -1).any(axis=1)
        self.gaps = {name: own for name, own in gaps.items() if own.any()}
        if self.gaps and not layout.omit:
            raise ValueError(
                f"{layout.titles[next(iter(self.gaps))]} holds missing values. Remove them, or "
                f"pass {OMIT}."
            )
        self._cells, self.firsts = np.zeros(length(table), np.int64), np.zeros(1, np.int64)
        for codes, values in map(self.labels.__getitem__, layout.groups):
            self.firsts = number_keys(self._cells * (len(values) + 1) + codes + 1, self._cells)

    @property
    def clusters(self) -> Array:
        """A number for each row's cluster, which means nothing in another partition."""
        return self.labels[self.layout.clusters][0] if self._ids is None else self._ids

    @functools.cached_property
    def fingerprints(self) -> Array:
        """The fingerprint of each row's cluster."""
        if self._ids is not None:
            return self._ids
        codes, labels = self.labels[self.layout.clusters]
        return fingerprints(labels)[codes]

    def _groups(self) -> Iterator[tuple[tuple[Any, ...], Array]]:
        """Give each combination of labels, with None for a missing one, and its rows."""
        labels = [self.labels[name] for name in self.layout.groups]
        if not labels:
            yield (), np.arange(self._cells.size)
            return
        members, edges = group_rows(self._cells, self.firsts.size)
        for cell, row in enumerate(self.firsts.tolist()):
            own = tuple(values[codes[row]] if codes[row] >= 0 else None for codes, values in labels)
            yield own, members[edges[cell] : edges[cell + 1]].astype(np.intp)

    def streams(self) -> Iterator[tuple[Stream, Array, int]]:
        """Give each stream's rows, and count those that it omits."""
        layout = self.layout
        for labels, rows in self._groups():
            for metric, names in enumerate(layout.metrics):
                kept = rows
                for name in self.gaps.keys() & {*names, *layout.groups, layout.clusters}:
                    kept = kept[~self.gaps[name][kept]]
                yield Stream(metric, labels), kept, rows.size - kept.size
