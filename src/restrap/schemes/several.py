"""Samplers made of others: one for each of several samples, or one over rows in another order."""

from collections.abc import Sequence

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats3,
    Indices,
    Ints,
    Key,
    Record,
    empty,
    inline,
    kernel,
    reshaped,
    zeros,
)
from restrap.kernels.lists import columns, gather, interleave, rearrange, regular_edges, take_rows
from restrap.kernels.stream import fold
from restrap.schemes.features import Features, held, rearranged
from restrap.schemes.sampler import Sampler, Shape, Sums, shape_of


class Listed(Record):
    rows: Indices
    edges: Ints


class Several(Sampler):
    parts: list[Sampler]
    edges: Ints  # of the samples in the data
    together: bool  # whether the parts draw the same units, as for pairs; or part j uses fold j

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        k = len(self.parts)
        lists, merged = empty(k, Listed), zeros(count * k + 1, np.int64)
        for j in range(k):
            rows, edges = self.parts[j].rows(_key_of(self, key, j), start, count, ordered)
            lists[j] = Listed(rows, edges)
            for r in range(count):
                merged[r * k + j + 1] = edges[r + 1] - edges[r]
        for i in range(count * k):
            merged[i + 1] += merged[i]
        out = empty(merged[count * k], np.int32)
        for j in range(k):
            interleave(lists[j].rows, lists[j].edges, self.edges[j], j, merged, out)
        return out, merged

    @kernel
    def tabulate(self, features: Features) -> Sums:
        parts = empty(len(self.parts), Sums)
        for j in range(len(parts)):
            own = columns(held(features), self.edges[j], self.edges[j + 1])
            parts[j] = self.parts[j].tabulate(rearranged(features, own))
        return _SeveralSums(self, parts)

    @kernel
    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        return self.parts[group].counts(0, _key_of(self, key, group), start, count, width)

    @kernel
    def nested(self, key: Key, replicate: int) -> Sampler:
        k, shape = len(self.parts), self.shape
        parts, sizes, edges = empty(k, Sampler), empty(k, np.int64), zeros(k + 1, np.int64)
        for j in range(k):
            parts[j] = self.parts[j].nested(_key_of(self, key, j), replicate)
            sizes[j], edges[j + 1] = parts[j].shape.length, edges[j] + parts[j].shape.source
        own = Shape(sizes, edges[k], edges[k], shape.tile, shape.draws, True, shape.regular)
        return Several(own, parts, edges, self.together)

    def can_rank(self) -> bool:
        return all(part.can_rank() for part in self.parts)


@inline
def _key_of(sampler: Several, key: Key, part: int) -> Key:
    return key if sampler.together else fold(key, part)


class _SeveralSums(Sums):
    sampler: Several
    parts: list[Sums]

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        for j in range(len(self.parts)):
            self.parts[j].add(_key_of(self.sampler, key, j), start, count, out[j : j + 1])


def several(parts: Sequence[Sampler], together: bool) -> Sampler:
    if len(parts) == 1:
        return parts[0]
    shapes = [part.shape for part in parts]
    edges = np.cumsum([0, *(shape.source for shape in shapes)])
    tile, draws = max(shape.tile for shape in shapes), sum(shape.draws for shape in shapes)
    shape = shape_of(
        [shape.length for shape in shapes], edges[-1], tile, draws, regular=shapes[0].regular
    )
    return Several(shape, list(parts), edges, together)


class Grouped(Sampler):
    """A sampler of rows that belong to the `units` of another."""

    units: Sampler
    members: Indices  # the rows, unit by unit
    owners: Indices  # each row's unit

    @kernel
    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        return take_rows(self.units.counts(group, key, start, count, width), self.owners)


class _Reordered(Grouped):
    places: Indices  # where each entry of the units' resample belongs

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        units, _ = self.units.rows(key, start, count, ordered)
        listed = rearrange(reshaped(units, (count, self.shape.length)), self.members, self.places)
        return reshaped(listed, listed.size), regular_edges(self.shape.sizes, count)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        return self.units.tabulate(rearranged(features, gather(held(features), self.members)))


def reordered(units: Sampler, members: Array, places: Array, shape: Shape | None = None) -> Sampler:
    """Let unit u be row ``members[u]``."""
    owners = np.empty(members.size, np.int32)
    owners[members] = np.arange(members.size)
    return _Reordered(
        shape or units.shape, units, members.astype(np.int32), owners, places.astype(np.int32)
    )
