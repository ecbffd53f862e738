"""Resampling blocks of a time series."""

import math
from typing import Literal

import numpy as np

from restrap.compiler import Array, Floats3, Indices, Indices2, Ints, Key, empty, kernel
from restrap.inputs.arguments import choice, real, whole
from restrap.kernels.lists import regular_edges
from restrap.kernels.runs import geometric_runs, list_runs, prefix_sums, run_tile, sum_runs
from restrap.kernels.vector import get, put
from restrap.schemes.base import Rows, Scheme
from restrap.schemes.block_length import block_length, longest_block
from restrap.schemes.features import Features, may_subtract, replaced
from restrap.schemes.replacement import with_replacement
from restrap.schemes.sampler import ListedSums, Sampler, Sums, shape_of
from restrap.schemes.several import several


class Blocks(Scheme):
    """Bootstrap runs of consecutive rows, which keeps short-range dependence.

    Parameters
    ----------
    length : int or float, optional
        The rows in a block; for stationary blocks their mean, which need not be whole. The last
        block of a resample is cut to fit. By default it is chosen from the data's
        autocorrelations, by the rule of Politis and White (2004) with the correction of 2009.
    kind : {"circular", "moving", "stationary"}
        Circular blocks wrap from the last row to the first. Moving blocks do not, so rows near
        the ends are drawn less often. Stationary blocks wrap and have geometric lengths.

    Examples
    --------
    >>> rows = rs.indices(6, 100, scheme=rs.Blocks(2), rng=1)
    >>> bool((rows[:, 1] == (rows[:, 0] + 1) % 6).all())
    True
    """

    def __init__(
        self,
        length: float | None = None,
        kind: Literal["circular", "moving", "stationary"] = "circular",
    ) -> None:
        self.kind = choice(kind, "kind", ("circular", "moving", "stationary"))
        read = real if self.kind == "stationary" else whole
        self.length = None if length is None else read(length, "length")
        if self.length is not None and self.length < 1:
            raise ValueError(f"length must be at least 1, not {length}.")

    def __repr__(self) -> str:
        if self.length is None:
            return f"Blocks(kind={self.kind!r})"
        return f"Blocks({self.length:g}, {self.kind!r})"

    def chosen_for(self, arrays: list[Array]) -> "Blocks":
        """Take the longest length that any series, along the last axis of some arrays, asks for."""
        stationary = self.kind == "stationary"
        series = [each for array in arrays for each in array.reshape(-1, array.shape[-1])]
        length = max(1.0, *(block_length(each, stationary) for each in series))
        length = min(length, longest_block(min(each.size for each in series)))
        return Blocks(length if stationary else math.ceil(length), self.kind)  # type: ignore[arg-type]

    def bootstrap(self, rows: Rows) -> Sampler:
        if self.length is None:
            raise ValueError(
                "scheme Blocks() chooses its length from the one data set given to bootstrap. "
                "Here, give it a length."
            )
        if self.length >= min(rows.sizes):
            raise ValueError(
                f"length is {self.length:g}, but a sample has only {min(rows.sizes)} rows, and one "
                "block shows no variance. Choose a length that is far smaller."
            )
        return several([self._sampler(n, self.length) for n in rows.sizes], rows.paired)

    def _sampler(self, n: int, mean: float) -> Sampler:
        if self.kind == "stationary":
            return _Stationary(shape_of(n, n, run_tile(n, mean), 16 * int(n / mean + 2)), mean)
        length = int(mean)
        origins, (full, cut) = n if self.kind == "circular" else n - length + 1, divmod(n, length)
        lengths, sizes = ([length, cut], [full, 1]) if cut else ([length], [full])
        units = with_replacement(np.full(len(sizes), origins), np.array(sizes))
        runs = np.array(
            [np.tile(np.arange(origins), len(sizes)), np.repeat(lengths, origins)], np.int32
        )
        shape = shape_of(n, n, units.shape.tile, units.shape.draws)
        return _FixedLength(shape, units, runs, np.arange(runs.shape[1] + 1))


class _FixedLength(Sampler):
    """The units are the whole blocks, and then those that are cut to end the resample."""

    units: Sampler
    runs: Indices2  # each unit's first row and length
    singly: Ints  # the edges of lists of one unit each

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        units, edges = self.units.rows(key, start, count, ordered)
        drawn = empty((2, units.size), np.int32)
        for i in range(units.size):
            put(drawn, i, get(self.runs, get(units, i)))
            put(drawn, units.size + i, get(self.runs, self.runs.shape[1] + get(units, i)))
        return list_runs(drawn, edges, self.shape.length), regular_edges(self.shape.sizes, count)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        if not may_subtract(features, 1 / 8, True):  # a block's sum is a difference of prefix sums
            return ListedSums(self, features)
        summed = empty((features.stored.shape[0], self.runs.shape[1]), np.float64)
        sum_runs(prefix_sums(features.stored), summed.shape[0], self.runs, self.singly, summed)
        return self.units.tabulate(replaced(features, summed))


class _Stationary(Sampler):
    length: float

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        runs, edges = geometric_runs(self.shape.length, self.length, key, start, count)
        return list_runs(runs, edges, self.shape.length), regular_edges(self.shape.sizes, count)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        if not may_subtract(features, 1 / 8, True):
            return ListedSums(self, features)
        return _RunSums(self, prefix_sums(features.stored), features.stored.shape[0])


class _RunSums(Sums):
    sampler: _Stationary
    prefix: Floats3
    width: int

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        runs, edges = geometric_runs(
            self.sampler.shape.length, self.sampler.length, key, start, count
        )
        sum_runs(self.prefix, self.width, runs, edges, out[0])
