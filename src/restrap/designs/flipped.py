"""Swapping the members of pairs, and so also flipping signs.

Row i is paired with row n + i. For sign flips, the second half of the data is minus the first, and
only the first group is shown.
"""

from typing import NamedTuple

import numpy as np

from restrap.designs.features import Features, add_weighted, kept, may_subtract, totals
from restrap.designs.protocol import Shape, sum_rows, whole_tiles
from restrap.kernels.coins import coin_lanes, list_flips, toss
from restrap.kernels.compiler import Array, jitable
from restrap.kernels.complements import complete
from restrap.kernels.lists import regular_edges
from restrap.kernels.stream import Key


class Flipped(NamedTuple):
    shape: Shape
    probability: float
    exact: bool  # whether replicate i has the bits of i, whatever the key

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        first, width = whole_tiles(self.shape.tile, start, count)
        out = np.empty((count, self.shape.length), np.int32)
        list_flips(flips(self, key, first, width), start - first, self.shape.source // 2, out)
        return out.ravel(), regular_edges(self.shape.sizes, count)

    def tabulate(self, features: Features) -> tuple[Features, Array]:
        n, stored = self.shape.source // 2, features.stored
        if not may_subtract(features, 0.5):
            return features, np.empty((0, 0, 0))
        halves = np.zeros((2, 2, stored.shape[0]))
        for half in range(2):
            totals(features, half * n, half * n + n, halves[half])
        return kept(features, np.ascontiguousarray(stored[:, n:] - stored[:, :n])), halves

    def sums(
        self, lookup: tuple[Features, Array], key: Key, start: int, count: int, out: Array
    ) -> None:
        features, halves = lookup
        if halves.size == 0:
            sum_rows(self, features, key, start, count, out)
            return
        coins = flips(self, key, start, out.shape[2])
        add_weighted(features, self.shape.source // 2, coins, out[0][: halves.shape[2]])
        for g in range(out.shape[0] - 1, -1, -1):
            complete(halves[g, 0], 0, g, 1.0 - 2 * g, out)


@jitable
def flips(design: Flipped, key: Key, start: int, width: int) -> Array:
    """Draw the bits of whole tiles."""
    if design.exact:
        return np.arange(start, start + width).astype(np.uint64).reshape(1, width)
    pairs = design.shape.source // 2
    out = np.empty(((pairs + 63) // 64, width), np.uint64)
    toss(pairs, design.probability, design.shape.tile, key, start, out)
    return out


@jitable
def flipped(pairs: int, shown: int, exact: bool, probability: float) -> Flipped:
    sizes = np.full(shown, pairs, np.int64)
    shape = Shape(sizes, shown * pairs, 2 * pairs, coin_lanes(pairs), pairs // 4 + 4, False, True)
    return Flipped(shape, probability, exact)
