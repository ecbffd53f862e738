"""Drawing units with replacement."""

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats2,
    Floats3,
    Indices,
    Indices2,
    Ints,
    Ints2,
    Key,
    empty,
    kernel,
    reshaped,
    zeros,
)
from restrap.kernels.lists import regular_edges
from restrap.kernels.replacement import draw_tiles, is_blocked, lanes_for
from restrap.kernels.shuffles import shuffle
from restrap.kernels.sinks import NARROW, CountSink, ListSink, row_table, sums_into
from restrap.kernels.stream import ORDER
from restrap.kernels.weighted import CountWeights
from restrap.schemes.features import Features, add_weighted
from restrap.schemes.sampler import ListedSums, Sampler, Sums, is_dense, shape_of


class WithReplacement(Sampler):
    segments: Ints2  # as in `kernels.replacement`
    blocked: Ints2  # the stretches of a resample that come grouped by block

    @kernel
    def list_into(self, key: Key, start: int, ordered: bool, out: Indices2) -> None:
        shape = self.shape
        blank = shape.source if self.blocked.size else -1
        sink = ListSink(out, empty(shape.tile, np.int64), blank)
        draw_tiles(self.segments, shape.tile, blank, False, key, start, out.shape[0], sink)
        if ordered and self.blocked.size:
            shuffle(self.blocked, key, ORDER, start, out)

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        out = empty((count, self.shape.length), np.int32)
        self.list_into(key, start, ordered, out)
        return reshaped(out, out.size), regular_edges(self.shape.sizes, count)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        if not features.recipe and features.stored.shape[0] <= NARROW:
            plain = self.segments.shape[0] == 1 and self.segments[0, 3] == 0
            return _NarrowSums(self, row_table(features.stored, plain), features.stored.shape[0])
        if is_dense(self.shape):
            return _WideSums(self, features)
        return ListedSums(self, features) if features.recipe else _in_panels(self, features)

    @kernel
    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        shape = self.shape
        out = zeros((width // 16, shape.source + 1, 16), np.uint8)
        draw_tiles(
            self.segments, shape.tile, shape.source, False, key, start, count, CountSink(out)
        )
        return out


class _NarrowSums(Sums):
    sampler: WithReplacement
    table: Floats2
    width: int

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        shape, table = self.sampler.shape, self.table
        sink = sums_into(table, shape.tile, reshaped(out, (self.width, out.shape[2])))
        tuples = table.shape[0] > shape.source + 1
        draw_tiles(self.sampler.segments, shape.tile, shape.source, tuples, key, start, count, sink)


@kernel
def _in_panels(sampler: WithReplacement, features: Features) -> Sums:
    """Where too few units are drawn for counting them, draw again for each few features."""
    panels = empty((features.stored.shape[0] + NARROW - 1) // NARROW, Sums)
    for j in range(len(panels)):
        own = features.stored[j * NARROW : (j + 1) * NARROW]
        panels[j] = _NarrowSums(sampler, row_table(own, False), own.shape[0])
    return _Panels(panels)


class _Panels(Sums):
    panels: list[Sums]

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        for j in range(len(self.panels)):
            own = out[0][j * NARROW :]
            self.panels[j].add(key, start, count, reshaped(own, (1, own.shape[0], own.shape[1])))


class _WideSums(Sums):
    sampler: WithReplacement
    features: Features

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        counts = CountWeights(self.sampler.counts(0, key, start, count, out.shape[2]))
        target = reshaped(out, (self.features.stored.shape[0], out.shape[2]))
        add_weighted(self.features, self.sampler.shape.source, counts, target)


def with_replacement(
    units: Array | int, sizes: Array | int, leave_out: Array | bool = False
) -> WithReplacement:
    """Draw ``sizes[s]`` from each of some consecutive sets of ``units[s]``."""
    units, sizes, flags = np.broadcast_arrays(np.atleast_1d(units), sizes, leave_out)
    segments = np.column_stack([units.cumsum() - units, units, sizes, flags])
    stretches = np.column_stack([sizes.cumsum() - sizes, sizes, sizes, flags])
    size = int(sizes.sum())
    shape = shape_of(size, units.sum(), lanes_for(size, units.size), size + units.size - 1)
    return WithReplacement(shape, segments, stretches[is_blocked(units - flags, sizes)])
