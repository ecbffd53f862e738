"""The first pass, which counts the rows of each stream and keeps a few of them as a pilot."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.arguments import MOST_TERMS
from restrap.partitions.streams import Layout, Partition, Stream
from restrap.partitions.tables import Table, concatenate, length, part_of, take

PILOT_ROWS = 512  # drawn at random from each stream: more than a model may have terms


@dataclasses.dataclass
class Census:
    """The pilot holds a random few of each stream, its extremes, and every level of its factors."""

    layout: Layout
    pilot: Table
    lots: Array  # a random number for each of the pilot's rows: the lowest are kept
    omitted: Counter[Stream]

    def __add__(self, later: "Census") -> "Census":
        both = Partition(self.layout, concatenate([self.pilot, later.pilot]))
        thinned = _thin(both, np.concatenate([self.lots, later.lots]))[0]
        return dataclasses.replace(thinned, omitted=self.omitted + later.omitted)


def _of_each_level(codes: Array) -> Array:
    """Give the place of one of each code; only the lowest and highest, if they are too many."""
    places = np.full(codes.max() + 1, -1)
    places[codes] = np.arange(codes.size)
    places = places[places >= 0]
    return np.append(places[:MOST_TERMS], places[-MOST_TERMS:])


def _chosen(partition: Partition, stream: Stream, rows: Array, lots: Array) -> list[Array]:
    layout = partition.layout
    if rows.size <= PILOT_ROWS:
        return [rows]
    drawn = part_of(lots, rows)
    few = np.flatnonzero(drawn < 4 * PILOT_ROWS / rows.size)  # which spares sorting them all
    few = few if few.size >= PILOT_ROWS else np.arange(rows.size)
    places = [few[drawn[few].argsort()[:PILOT_ROWS]]]
    for name in layout.metrics[stream.metric]:
        if name in partition.factors:
            places.append(_of_each_level(part_of(partition.labels[name][0], rows)))
        else:
            values = part_of(partition.numbers[name], rows)
            places += [np.ravel(values.argmin(axis=0)), np.ravel(values.argmax(axis=0))]
    if layout.clusters is not None:  # so that it has two clusters if the stream has
        codes = part_of(partition.clusters, rows)
        places.append(np.array([codes.argmin(), codes.argmax()]))
    return [rows[each] for each in places]


def _thin(partition: Partition, lots: Array) -> tuple[Census, Counter[Stream]]:
    counts, omitted, kept = Counter[Stream](), Counter[Stream](), np.zeros(lots.size, bool)
    for stream, rows, lost in partition.streams():
        counts[stream], omitted[stream] = rows.size, lost
        for some in _chosen(partition, stream, rows, lots):
            kept[some] = True
    kept[partition.firsts] = True  # a group that has only gaps is still listed
    rows = np.flatnonzero(kept)
    return Census(partition.layout, take(partition.table, rows), lots[rows], omitted), counts


def census(
    layout: Layout, table: Table, starts: Counter[Any], threads: int
) -> tuple[Census, Counter[Stream]]:
    lots = np.random.default_rng([length(table), starts.total()]).random(length(table))
    return _thin(Partition(layout, table), lots)
