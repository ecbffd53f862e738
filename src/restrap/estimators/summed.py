"""Sum each replicate's features, and finish the statistic from the sums.

Where the sums have cancelled, `finish` gives NaN, and the replicate is redone from its rows.
"""

import numpy as np

from restrap.compiler import Floats2, Key, empty, interpreted, kernel, reshaped
from restrap.estimators.base import Gathered, Reducer, by_tiles, from_rows
from restrap.kernels.sinks import NARROW
from restrap.kernels.vector import get, put
from restrap.schemes.sampler import Shape, Sums, rounded_to_tiles, whole_tiles

WIDE_BATCH = 128  # wide features are read, or even computed, once for so many replicates


class Summed(Reducer):
    rows: Gathered
    sums: Sums | None
    width: int  # the features
    ranks: Sums | None
    l_statistics: int

    @interpreted
    def finish(self, totals: Floats2, first: int, count: int, out: Floats2, to: int) -> bool:
        """Turn `count` columns from `first` into values, and say whether any is NaN.

        `totals` holds each group's sums and then its size, and lastly the L-statistics.
        """
        raise NotImplementedError

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        shape = self.rows.sampler.shape
        most = min((1 << 13) // (self.width + 1), (1 << 22) // shape.draws)
        if self.width > NARROW:
            most = min(min(2 * WIDE_BATCH, (1 << 24) // shape.draws), (1 << 20) // self.width)
        if self.l_statistics:
            most = min(most, (1 << 18) // shape.source)
        step = rounded_to_tiles(max(shape.tile, 16), most)
        by_tiles(_fill_tiles, self, shape.tile, step, key, start, count, out, to)


@kernel
def _fill_tiles(
    reducer: Summed, key: Key, first: int, skip: int, count: int, out: Floats2, to: int
) -> None:
    shape = reducer.rows.sampler.shape
    groups = shape.sizes.size
    height = reducer.width + 1
    width = whole_tiles(shape.tile, first, count)[1]
    totals = empty((groups * height + reducer.l_statistics, width), np.float64)
    for g in range(groups):
        size = float(get(shape.sizes, g))
        for r in range((g * height + height - 1) * width, (g + 1) * height * width):
            put(totals, r, size)
    if reducer.sums:
        reducer.sums.add(key, first, count, reshaped(totals, (groups, height, width)))
    if reducer.ranks:
        reducer.ranks.add(
            key, first, count, reshaped(totals[groups * height :], (1, reducer.l_statistics, width))
        )
    if reducer.finish(totals, skip, count - skip, out, to):
        from_rows(reducer.rows, key, first + skip, count - skip, out, to, True)


def cost_of_sums(shape: Shape, width: int) -> float:
    return shape.draws * (0.15 + 0.03 * width) + 2 * width
