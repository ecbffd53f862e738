"""What the estimators of users' functions share: rows are listed in bulk, and copied in batches.

Whole tiles of replicates are drawn at once, but only a few resamples fit the cache.
"""

import numpy as np

from restrap.compiler import Floats2, Indices, Ints, Key, empty, interpreted, kernel
from restrap.estimators.base import Estimator, Reducer, by_tiles
from restrap.estimators.contrast import Wrapper
from restrap.kernels.vector import get, put
from restrap.schemes.sampler import Sampler, Shape

_MOST_LISTED = 1 << 23  # row numbers that a thread holds, unless that is under four resamples


class UsersFunction(Estimator):
    @interpreted
    def evaluate_rows(
        self, table: Floats2, rows: Indices, edges: Ints, out: Floats2, to: int, count: int
    ) -> None:
        """Like `evaluate`, for resamples that are given as lists of the table's rows."""
        raise NotImplementedError

    def copied_together(self, shape: Shape) -> int:
        """Count the resamples that `evaluate_rows` should be given at once."""
        raise NotImplementedError

    def under(self, sampler: Sampler) -> Estimator:
        if not sampler.has_rows:
            return self
        shape = sampler.shape
        copied, listed = self.copied_together(shape), shape.tile
        while listed > 4 and listed * shape.length > _MOST_LISTED:
            listed //= 2
        return _Listing(self.columns, self.terms, self, copied, -(-listed // copied) * copied)

    def is_users(self) -> bool:
        return True


def power_of_two_below(number: int) -> int:
    """Round down, but to no less than 1. Such a count divides a tile, or is made of whole ones."""
    return 1 << max(number.bit_length() - 1, 0)


class _Listing(Wrapper):
    inner: UsersFunction
    copied: int  # resamples at once
    listed: int

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        self.inner.evaluate(table, edges, count, redo, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _Lists(self, sampler, table)

    def under(self, sampler: Sampler) -> Estimator:
        return self.inner.under(sampler)

    def batch(self, shape: Shape) -> int:
        return self.listed


class _Lists(Reducer):
    estimator: _Listing
    sampler: Sampler
    table: Floats2

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        step = self.estimator.listed
        by_tiles(_fill_some, self, step, step, key, start, count, out, to)


@kernel
def _fill_some(
    own: _Lists, key: Key, first: int, skip: int, end: int, out: Floats2, to: int
) -> None:
    count = end - skip
    rows, edges = own.sampler.rows(key, first + skip, count, True)
    groups, copied = (edges.size - 1) // count, own.estimator.copied
    ends = empty(min(copied, count) * groups + 1, np.int64)
    for low in range(0, count, copied):
        some, origin = min(copied, count - low), get(edges, low * groups)
        for i in range(some * groups + 1):
            put(ends, i, get(edges, low * groups + i) - origin)
        listed = rows[origin : origin + get(ends, some * groups)]
        own.estimator.inner.evaluate_rows(
            own.table, listed, ends[: some * groups + 1], out, to + low, some
        )
