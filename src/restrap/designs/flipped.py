"""Swapping the members of pairs, and so also flipping signs.

Row i is paired with row n + i. For sign flips, the second half of the data is minus the first, and
only the first group is shown.
"""

from typing import NamedTuple

import numpy as np

from restrap.designs.features import Features, add_weighted, columns, kept, may_subtract, totals
from restrap.designs.protocol import Shape, whole_tiles
from restrap.kernels.coins import coin_lanes, list_flips, spread_bits, toss
from restrap.kernels.compiler import Array, jitable
from restrap.kernels.complements import complete
from restrap.kernels.lists import regular_edges
from restrap.kernels.stream import Key
from restrap.kernels.weighted import sum_weighted

# The first members' features and the second's; or, where the two halves' totals follow, the changes
Lookup = tuple[Features, Features, Array]


class Flipped(NamedTuple):
    shape: Shape
    probability: float
    exact: bool  # whether replicate i has the bits of i, whatever the key

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        first, width = whole_tiles(self.shape.tile, start, count)
        out = np.empty((count, self.shape.length), np.int32)
        list_flips(flips(self, key, first, width), start - first, self.shape.source // 2, out)
        return out.ravel(), regular_edges(self.shape.sizes, count)

    def tabulate(self, features: Features) -> Lookup:
        n, stored = self.shape.source // 2, features.stored
        first, second = columns(stored, 0, n), columns(stored, n, 2 * n)
        if not may_subtract(features, 0.5):
            return kept(features, first), kept(features, second), np.empty((0, 0, 0))
        halves = np.zeros((2, 2, stored.shape[0]))
        for half in range(2):
            totals(features, half * n, half * n + n, halves[half])
        return features, kept(features, second - first), halves

    def sums(self, lookup: Lookup, key: Key, start: int, count: int, out: Array) -> None:
        (first, second, halves), pairs = lookup, self.shape.source // 2
        coins, width = flips(self, key, start, out.shape[2]), second.stored.shape[0]
        if halves.size:
            add_weighted(second, pairs, coins, out[0][:width])
            for g in range(out.shape[0] - 1, -1, -1):
                complete(halves[g, 0], 0, g, 1.0 - 2 * g, out)
            return
        for g in range(out.shape[0]):
            add_weighted(second, pairs, coins, out[g][:width])
            coins = ~coins
            sum_weighted(first.stored, 0, coins, 0, pairs, True, out[g][:width])

    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Array:
        coins, pairs = flips(self, key, start, width), self.shape.source // 2
        out, values = np.empty((width // 16, 2 * pairs, 16), np.uint8), np.zeros(3, np.uint8)
        values[group] = values[2 - group] = 1
        for half in range(2):
            spread_bits(coins, 0, pairs, values[half:], out, half * pairs)
        return out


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
