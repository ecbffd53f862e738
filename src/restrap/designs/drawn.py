"""Drawing units with replacement."""

from typing import NamedTuple

import numpy as np

from restrap.designs import protocol
from restrap.designs.features import Features, add_weighted
from restrap.designs.protocol import Shape, is_dense, one_group, sum_rows
from restrap.kernels.compiler import Array, jitable
from restrap.kernels.lists import regular_edges
from restrap.kernels.replacement import (
    NARROW,
    count_draws,
    is_blocked,
    lanes_for,
    list_draws,
    row_table,
    sum_draws,
)
from restrap.kernels.shuffles import one_segment, shuffle
from restrap.kernels.stream import ORDER, Key


class Drawn(NamedTuple):
    shape: Shape
    segments: Array  # as in `kernels.replacement`
    blocked: Array  # the stretches of a resample that come grouped by block

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        out = np.empty((count, self.shape.length), np.int32)
        list_into(self, key, start, ordered, out)
        return out.ravel(), regular_edges(self.shape.sizes, count)

    def tabulate(self, features: Features) -> tuple[Features, Array]:
        if features.stored.size and features.stored.shape[0] <= NARROW:
            return features, row_table(features.stored, self.segments)
        return features, np.empty((0, 0))

    def sums(
        self, lookup: tuple[Features, Array], key: Key, start: int, count: int, out: Array
    ) -> None:
        (features, table), shape = lookup, self.shape
        target = out[0][: features.stored.shape[0]]
        if table.size:
            sum_draws(self.segments, shape.tile, table, shape.source, key, start, target)
        elif is_dense(shape):
            weights = protocol.counts(self, 0, key, start, count, out.shape[2])
            add_weighted(features, shape.source, weights, target)
        else:
            sum_rows(self, features, key, start, count, out)

    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Array:
        out = np.zeros((width // 16, self.shape.source + 1, 16), np.uint8)
        count_draws(self.segments, self.shape.tile, key, start, out)
        return out


@jitable
def list_into(design: Drawn, key: Key, start: int, ordered: bool, out: Array) -> None:
    blank = design.shape.source if design.blocked.size else -1
    list_draws(design.segments, design.shape.tile, blank, key, start, out)
    if ordered and design.blocked.size:
        shuffle(design.blocked, key, ORDER, start, out)


@jitable
def drawn(units: int, size: int) -> Drawn:
    """Draw `size` of so many units."""
    shape = one_group(size, units, lanes_for(size, 1), size)
    blocked = one_segment(size, size)[: int(is_blocked(units, size))]
    return Drawn(shape, one_segment(units, size), blocked)


def drawn_by_segment(bounds: Array, sizes: Array, leave_out: bool = False) -> Drawn:
    """Draw ``sizes[s]`` units from each of some consecutive sets of ``bounds[s]``."""
    flags, size = np.full(bounds.size, int(leave_out)), int(sizes.sum())
    segments = np.column_stack([bounds.cumsum() - bounds, bounds, sizes, flags])
    stretches = np.column_stack([sizes.cumsum() - sizes, sizes, sizes, flags])
    shape = one_group(size, int(bounds.sum()), lanes_for(size, bounds.size), size + bounds.size)
    return Drawn(shape, segments, stretches[is_blocked(bounds - flags, sizes)])
