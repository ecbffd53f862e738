"""Designs over units that are not simply the rows: rows in another order, and clusters."""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs import protocol
from restrap.designs.features import Features, add_lists, kept
from restrap.designs.protocol import Shape
from restrap.kernels.compiler import Array, jitable
from restrap.kernels.lists import expand, gather, in_order, rearrange, regular_edges, take_rows
from restrap.kernels.stream import Key


class Reordered(NamedTuple):
    shape: Shape
    units: Any
    members: Array  # each unit's row
    owners: Array  # each row's unit
    places: Array  # where each entry of the units' resample belongs

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        units = protocol.rows(self.units, key, start, count, ordered)[0]
        listed = rearrange(units.reshape(count, self.shape.length), self.members, self.places)
        return listed.ravel(), regular_edges(self.shape.sizes, count)

    def tabulate(self, features: Features) -> Any:
        stored, table = features.stored, features.table
        if stored.size:
            stored = gather(stored, self.members)
        else:
            table = gather(table, self.members)
        reordered = Features(stored, features.subtracts, features.recipe, table)
        return protocol.tabulate(self.units, reordered)

    def sums(self, lookup: Any, key: Key, start: int, count: int, out: Array) -> None:
        protocol.sums(self.units, lookup, key, start, count, out)

    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Array:
        return take_rows(protocol.counts(self.units, group, key, start, count, width), self.owners)


def reordered(units: Any, members: Array, places: Array) -> Reordered:
    """Let unit u be row ``members[u]``."""
    owners = np.empty(members.size, np.int32)
    owners[members] = np.arange(members.size)
    return Reordered(units.shape, units, members.astype(np.int32), owners, places.astype(np.int32))


class Clustered(NamedTuple):
    shape: Shape
    units: Any
    starts: Array  # unit u holds the rows members[starts[u]:starts[u + 1]]
    members: Array
    owners: Array

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        units, edges = protocol.rows(self.units, key, start, count, ordered)
        return expand(units, edges, self.starts, self.members)

    def tabulate(self, features: Features) -> Any:
        summed = np.empty((1, features.stored.shape[0] + 1, self.starts.size - 1))
        add_lists(features, self.members, self.starts, summed)
        summed[0, -1] = self.starts[1:] - self.starts[:-1]
        return protocol.tabulate(self.units, kept(features, summed[0]))

    def nested(self, key: Key, replicate: int) -> "Clustered":
        units = protocol.rows(self.units, key, replicate, 1, True)[0]
        sizes = self.starts[units + 1] - self.starts[units]
        owners = np.repeat(in_order(1, sizes.size)[0], sizes)
        return clustered(self.units, owners, in_order(1, owners.size)[0])

    def sums(self, lookup: Any, key: Key, start: int, count: int, out: Array) -> None:
        protocol.sums(self.units, lookup, key, start, count, out)

    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Array:
        return take_rows(protocol.counts(self.units, group, key, start, count, width), self.owners)


@jitable
def cluster_starts(owners: Array, clusters: int) -> Array:
    starts = np.zeros(clusters + 1, np.int64)
    sizes = np.bincount(owners)
    starts[1 : sizes.size + 1] = sizes
    return starts.cumsum()


@jitable
def clustered(units: Any, owners: Array, members: Array) -> Clustered:
    """Let row i belong to unit ``owners[i]``; `members` lists the rows unit by unit."""
    inner = units.shape
    sizes = np.maximum(inner.sizes * owners.size // inner.source, 1)
    shape = Shape(sizes, int(sizes.sum()), owners.size, inner.tile, inner.draws, inner.apart, False)
    return Clustered(shape, units, cluster_starts(owners, inner.source), members, owners)
