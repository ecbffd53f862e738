"""Sum each replicate's features, and finish the statistic from the sums.

Where the sums have cancelled, `finish` gives NaN, and the replicate is redone from its rows.
"""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs.features import Features
from restrap.designs.protocol import sums, tabulate, whole_tiles
from restrap.kernels.compiler import Array, brief_kernel, generic, jitable
from restrap.kernels.replacement import NARROW
from restrap.kernels.stream import Key
from restrap.kernels.vector import put
from restrap.reducers.gathered import Gathered, from_rows
from restrap.reducers.protocol import chunk


@generic
def finish(finisher: Any, totals: Array, first: int, count: int, out: Array, to: int) -> int:
    """Turn `count` columns of sums from `first` into values, and count those that are NaN."""
    raise NotImplementedError


class Summed(NamedTuple):
    rows: Gathered
    finisher: Any
    lookup: Any
    width: int

    def cost(self) -> float:
        return self.rows.design.shape.draws * (0.15 + 0.03 * self.width) + self.width

    @property
    def together(self) -> int:
        """Wide features are read, or even computed, once for each call: make that worth it."""
        return 128 if self.width > NARROW else 1

    def fill(self, key: Key, start: int, count: int, out: Array, to: int) -> None:
        design, end = self.rows.design, start + count
        shape = design.shape
        most = min((1 << 17) // (shape.sizes.size * (self.width + 1)), (1 << 22) // shape.draws)
        if self.width > NARROW:
            most = max(most, min(128, (1 << 24) // shape.draws, (1 << 20) // self.width))
        step, totals = chunk(max(shape.tile, 16), most), np.empty((0, 0, 0))
        for first in range(start - start % shape.tile, end, step):
            number, skip = min(step, end - first), max(start - first, 0)
            padded = whole_tiles(shape.tile, first, number)[1]
            if padded != totals.shape[2]:
                totals = np.empty((shape.sizes.size, self.width + 1, padded))
                _fill_sizes(shape.sizes, number, totals)
            sums(design, self.lookup, key, first, number, totals)
            at = to + first + skip - start
            if finish(self.finisher, totals, skip, number - skip, out, at):
                from_rows(self.rows, key, first + skip, number - skip, out, at, True)


@brief_kernel
def _fill_sizes(sizes: Array, count: int, totals: Array) -> None:
    """Write the sizes, and clear the padding so that no stray subnormal slows the arithmetic."""
    groups, height, width = totals.shape
    for g in range(groups):
        for f in range(height):
            value = float(sizes[g]) if f == height - 1 else 0.0
            for r in range(0 if f == height - 1 else count, width):
                put(totals, (g * height + f) * width + r, value)


@jitable
def summed(core: Any, design: Any, table: Array, features: Features, finisher: Any) -> Summed:
    lookup, width = tabulate(design, features), features.stored.shape[0]
    return Summed(Gathered(core, design, table, False), finisher, lookup, width)
