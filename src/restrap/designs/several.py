"""Several samples, each with its own design."""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs import protocol
from restrap.designs.features import Features, columns
from restrap.designs.protocol import Shape
from restrap.kernels.compiler import Array, jitable
from restrap.kernels.lists import interleave
from restrap.kernels.stream import Key, fold


class Several(NamedTuple):
    shape: Shape
    parts: Any
    edges: Array  # of the samples in the data
    together: bool  # whether the parts draw the same units, as for pairs; or part j uses fold j

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        lists = [
            protocol.rows(self.parts[j], part_key(self, key, j), start, count, ordered)
            for j in range(len(self.parts))
        ]
        merged = np.zeros(count * len(lists) + 1, np.int64)
        for j, (_, edges) in enumerate(lists):
            merged[j + 1 :: len(lists)] = edges[1:] - edges[:-1]
        merged = merged.cumsum()
        out = np.empty(merged[-1], np.int32)
        for j, (listed, edges) in enumerate(lists):
            interleave(listed, edges, self.edges[j], j, merged, out)
        return out, merged

    def tabulate(self, features: Features) -> list[Any]:
        return [
            protocol.tabulate(self.parts[j], _sample(features, self.edges[j], self.edges[j + 1]))
            for j in range(len(self.parts))
        ]

    def sums(self, lookup: list[Any], key: Key, start: int, count: int, out: Array) -> None:
        for j in range(len(self.parts)):
            own = part_key(self, key, j)
            protocol.sums(self.parts[j], lookup[j], own, start, count, out[j : j + 1])

    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Array:
        own = part_key(self, key, group)
        return protocol.counts(self.parts[group], 0, own, start, count, width)

    def nested(self, key: Key, replicate: int) -> "Several":
        parts = [
            protocol.nested(self.parts[j], part_key(self, key, j), replicate)
            for j in range(len(self.parts))
        ]
        return several(parts, self.together)


@jitable
def part_key(design: Any, key: Key, part: int) -> Key:
    return key if design.together else fold(key, part)


@jitable
def _sample(features: Features, low: int, high: int) -> Features:
    stored, table = features.stored, features.table
    if stored.size:
        return Features(columns(stored, low, high), features.subtracts, features.recipe, table)
    return Features(stored, features.subtracts, features.recipe, columns(table, low, high))


@jitable
def several(parts: Any, together: bool) -> Several:
    sizes, edges = np.empty(len(parts), np.int64), np.zeros(len(parts) + 1, np.int64)
    tile, draws = 1, 0
    for j in range(len(parts)):
        shape = parts[j].shape
        sizes[j], edges[j + 1] = shape.length, edges[j] + shape.source
        tile, draws = max(tile, shape.tile), draws + shape.draws
    shape = Shape(
        sizes, int(sizes.sum()), int(edges[-1]), tile, draws, True, parts[0].shape.regular
    )
    return Several(shape, parts, edges, together)


class Pairings(NamedTuple):
    """Every sample in an order of its own, with the second against the first as `order` has it."""

    shape: Shape
    order: Any

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        n, k = self.order.shape.length, self.shape.sizes.size
        first = protocol.rows(self.order, fold(key, 0), start, count, True)[0].reshape(count, n)
        out = np.empty((count, k, n), np.int32)
        out[:, 0] = first
        for j in range(1, k):
            against = protocol.rows(self.order, key if j == 1 else fold(key, j), start, count, True)
            out[:, j] = np.take_along_axis(against[0].reshape(count, n), first, 1) + j * n
        return out.ravel(), np.arange(count * k + 1) * n
