"""What every sampler can do. A sampler knows sizes and labels, but no data and no statistic.

Only `rows` is particular to it. The other methods have defaults that work from the rows, and a
sampler overrides them to be faster.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats2,
    Floats3,
    Indices,
    Indices2,
    Ints,
    Key,
    Record,
    empty,
    inline,
    interpreted,
    kernel,
    zeros,
)
from restrap.kernels.lists import count_list, gather
from restrap.kernels.ranks import scan_counts
from restrap.kernels.vector import get, put
from restrap.schemes.features import Features, add_lists


class Shape(Record):
    sizes: Ints  # the rows in each group of a resample; their mean, if they vary
    length: int  # the sum of `sizes`
    source: int  # the rows of the data
    tile: int  # sums and counts start at a multiple of this, and have room for whole tiles
    draws: int  # about how many terms one replicate's sums have
    apart: bool  # whether group g only ever holds rows of sample g
    regular: bool  # whether every resample has exactly `sizes`

    def regrouped(self, sizes: Sequence[int]) -> "Shape":
        return dataclasses.replace(self, sizes=np.array(sizes), length=sum(sizes))


def shape_of(
    sizes: Any, source: int, tile: int, draws: int, apart: bool = True, regular: bool = True
) -> Shape:
    sizes = np.array(sizes, np.int64, ndmin=1)
    return Shape(sizes, sum(sizes.tolist()), int(source), tile, int(draws), apart, regular)


@inline
def whole_tiles(tile: int, start: int, count: int) -> tuple[int, int]:
    """Cover some replicates with tiles: give where those start, and a width that holds them."""
    first, step = start - start % tile, max(tile, 16)
    return first, (start + count - first + step - 1) // step * step


@inline
def rounded_to_tiles(tile: int, most: int) -> int:
    """Round a number of replicates down to whole tiles, but to no fewer than one."""
    return max(most - most % tile, tile)


@inline
def is_dense(shape: Shape) -> bool:
    """Say whether counts per row pay, and fit a byte (but for odds below 1e-200)."""
    return shape.source <= 8 * shape.length and shape.length <= 8 * shape.source


class Sums(Record):
    """A sampler joined to one data set."""

    @interpreted
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        """Sum the features into `out` (groups x features and size x a multiple of 16 replicates).

        The sizes arrive filled in from the shape, and a sampler whose sizes vary replaces them.
        """
        raise NotImplementedError


class Sorted(Record):
    """Columns whose L-statistics are wanted, each sorted within its pools of rows."""

    values: Floats2
    order: Indices2  # each value's row, counted from the start of its pool
    pools: Ints  # their edges
    l_statistics: Floats2  # group, column, fraction, and kind


class Sampler(Record):
    shape: Shape
    has_rows = True  # or else `resample` makes data of its own

    @interpreted
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        """List the rows of some replicates, with their edges as in `kernels.lists`.

        Unless `ordered`, the order within a group need not be random.
        """
        raise NotImplementedError

    @kernel
    def resample(
        self, table: Floats2, key: Key, start: int, count: int, ordered: bool
    ) -> tuple[Floats2, Ints]:
        """Give the data (columns x rows) of some replicates, and their edges."""
        listed, edges = self.rows(key, start, count, ordered)
        return gather(table, listed), edges

    @kernel
    def tabulate(self, features: Features) -> Sums:
        """Prepare, once for a data set, whatever its sums are looked up in."""
        return ListedSums(self, features)

    @kernel
    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        """Count, in sheets of bytes for `width` replicates, how often one group holds each row."""
        listed, edges = self.rows(key, start, count, False)
        out = zeros((width // 16, self.shape.source, 16), np.uint8)
        count_list(listed, edges, group, self.shape.sizes.size, out)
        return out

    @kernel
    def rank(self, columns: Sorted) -> Sums:
        """Like `tabulate`, for L-statistics: they go to the rows of ``out[0]``."""
        return _Scans(self, columns)

    @kernel
    def nested(self, key: Key, replicate: int) -> "Sampler":
        """Give the sampler that bootstraps one replicate's data in its turn."""
        return self

    def datasets(self, table: Array, key: Key, start: int, count: int) -> tuple[Array, Array]:
        """Like `resample`, in memory that Python owns, since a user's function may keep it."""
        return self.resample(table, key, start, count, True)

    def can_rank(self) -> bool:
        return is_dense(self.shape)

    def is_python(self) -> bool:
        """Say whether it runs users' code that must not be on two threads at once."""
        return False

    def is_unseeded(self) -> bool:
        """Say whether it draws from a generator of the user's, which no key fixes."""
        return False


class ListedSums(Sums):
    sampler: Sampler
    features: Features

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        listed, edges = self.sampler.rows(key, start, count, False)
        add_lists(self.features, listed, edges, out)


class _Scans(Sums):
    """Count the drawn rows, and scan the counts in sorted order."""

    sampler: Sampler
    columns: Sorted

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        shape, columns, width = self.sampler.shape, self.columns, out.shape[2]
        result = empty((3, width), np.float64)
        for g in range(shape.sizes.size):
            drawn, pool = self.sampler.counts(g, key, start, count, width), g * shape.apart
            low, high = columns.pools[pool], columns.pools[pool + 1]
            size = shape.sizes[g] if shape.regular else -1
            for w in range(columns.l_statistics.shape[0]):
                group, c, fraction, kind = columns.l_statistics[w]
                if group == g:
                    values = columns.values[int(c)][low:high]
                    order = columns.order[int(c)][low:high]
                    scan_counts(fraction, int(kind), size, values, order, drawn, result)
                    for r in range(width):
                        put(out, w * width + r, get(result, r))
