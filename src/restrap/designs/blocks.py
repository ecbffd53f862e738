"""Resamples made of runs of consecutive rows. Their sums are differences of prefix sums."""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs import protocol
from restrap.designs.drawn import Drawn, drawn_by_segment
from restrap.designs.features import Features, kept, may_subtract
from restrap.designs.protocol import Shape, one_group, sum_rows
from restrap.kernels.compiler import Array, jitable
from restrap.kernels.lists import gather, regular_edges
from restrap.kernels.runs import geometric_runs, list_runs, prefix_sums, run_tile, sum_runs
from restrap.kernels.stream import Key


@jitable
def _prefix(features: Features) -> Array:
    """Give the prefix sums, or none if even their doubled precision would not do."""
    if may_subtract(features, 1 / 8, True):
        return prefix_sums(features.stored)
    return np.empty((0, 0, 0))


class Blocked(NamedTuple):
    """Blocks of one length. The units are the whole blocks, then those cut to end the resample."""

    shape: Shape
    units: Drawn
    runs: Array  # each unit's first row and length

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        units, edges = protocol.rows(self.units, key, start, count, ordered)
        listed = list_runs(gather(self.runs, units), edges, self.shape.length)
        return listed.ravel(), regular_edges(self.shape.sizes, count)

    def tabulate(self, features: Features) -> Any:
        prefix, units = _prefix(features), self.runs.shape[1]
        summed = np.empty((prefix.shape[0], units))
        sum_runs(prefix, self.runs, np.arange(units + 1), summed)
        return features, prefix.size > 0, protocol.tabulate(self.units, kept(features, summed))

    def sums(self, lookup: Any, key: Key, start: int, count: int, out: Array) -> None:
        features, summed, inner = lookup
        if summed:
            protocol.sums(self.units, inner, key, start, count, out)
        else:
            sum_rows(self, features, key, start, count, out)


def blocked(n: int, length: int, wraps: bool) -> Blocked:
    origins, (whole, cut) = n if wraps else n - length + 1, divmod(n, length)
    lengths, sizes = ([length, cut], [whole, 1]) if cut else ([length], [whole])
    units = drawn_by_segment(np.full(len(sizes), origins), np.array(sizes))
    runs = np.array(
        [np.tile(np.arange(origins), len(sizes)), np.repeat(lengths, origins)], np.int32
    )
    return Blocked(one_group(n, n, units.shape.tile, units.shape.draws), units, runs)


class Stationary(NamedTuple):
    """Blocks of geometric lengths."""

    shape: Shape
    length: float

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        runs, edges = geometric_runs(self.shape.length, self.length, key, start, count)
        listed = list_runs(runs, edges, self.shape.length)
        return listed.ravel(), regular_edges(self.shape.sizes, count)

    def tabulate(self, features: Features) -> tuple[Features, Array]:
        return features, _prefix(features)

    def sums(
        self, lookup: tuple[Features, Array], key: Key, start: int, count: int, out: Array
    ) -> None:
        features, prefix = lookup
        if prefix.size:
            runs, edges = geometric_runs(self.shape.length, self.length, key, start, count)
            sum_runs(prefix, runs, edges, out[0])
        else:
            sum_rows(self, features, key, start, count, out)


def stationary(n: int, length: float) -> Stationary:
    return Stationary(one_group(n, n, run_tile(n, length), 16 * int(n / length + 2)), length)
