"""Reordering some columns against the others."""

import dataclasses

import numpy as np

from restrap.compiler import (
    Array,
    Floats2,
    Floats3,
    Indices,
    Ints,
    Key,
    empty,
    inline,
    kernel,
    reshaped,
    zeros,
)
from restrap.kernels.arrangements import arrangements
from restrap.kernels.labels import members_of
from restrap.kernels.lists import copy_columns, regular_edges
from restrap.kernels.pairings import (
    SIDE_BY_SIDE,
    side_by_side,
    sum_listed,
    sum_listed_together,
    sum_shuffled,
)
from restrap.kernels.stream import fold
from restrap.kernels.vector import get, put
from restrap.schemes.features import Features
from restrap.schemes.permutations import random_partition, reassigned
from restrap.schemes.sampler import Sampler, Sums
from restrap.schemes.several import reordered


def orders(n: int, strata: Array | None, most: float, repeats: int = 1) -> tuple[Sampler, float]:
    """Put n rows in every order within their strata, once for each of so many samples."""
    strata = np.zeros(n, np.int64) if strata is None else strata
    counts, n_orders = np.bincount(strata), np.inf
    if counts.max() <= 20:  # beyond which the orders are too many to count
        n_orders = arrangements((np.arange(counts.max()) < np.tile(counts, repeats)[:, None]) * 1)
    if n_orders > most:
        order, members = random_partition(counts[:, None]), members_of(strata)
        order = order if counts.size == 1 else reordered(order, members, members)
        if repeats > 1:
            order = _EachOrdered(order.shape.regrouped([n] * repeats), order)
        return order, n_orders
    strata = np.concatenate([strata + j * counts.size for j in range(repeats)])
    members, counts = members_of(strata), np.tile(counts, repeats)
    ranks = np.empty_like(members)  # each row is a group of its own within its stratum
    ranks[members] = np.arange(members.size) - np.repeat(counts.cumsum() - counts, counts)
    units = reassigned(strata, ranks, most)[0]
    shape = units.shape.regrouped([n] * repeats)
    if counts.size == 1 and n > 2:  # two rows would be taken for two groups
        return dataclasses.replace(units, shape=shape), n_orders
    return reordered(units, members, np.lexsort((strata, ranks)), shape), n_orders


class _EachOrdered(Sampler):
    """Every sample in an order of its own, with the second against the first as `order` has it."""

    order: Sampler

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        n, k = self.order.shape.length, self.shape.sizes.size
        first, _ = self.order.rows(fold(key, 0), start, count, True)
        against, out = first, empty(count * k * n, np.int32)
        for j in range(k):
            if j:
                against, _ = self.order.rows(key if j == 1 else fold(key, j), start, count, True)
            for r in range(count):
                for i in range(n):
                    row = get(first, r * n + i)
                    put(out, (r * k + j) * n + i, get(against, r * n + row) + j * n if j else row)
        return out, regular_edges(self.shape.sizes, count)


class Pairings(Sampler):
    """One sample whose first `fixed` columns, of every so many `columns`, stay in place.

    Its features come in pairs, of which it sums the products: one that stays, and one that moves.
    """

    order: Sampler
    fixed: int
    columns: int
    shuffles: bool  # whether `order` is one shuffle of all the rows

    @kernel
    def resample(
        self, table: Floats2, key: Key, start: int, count: int, ordered: bool
    ) -> tuple[Floats2, Ints]:
        (out, edges), n = self.order.resample(table, key, start, count, True), table.shape[1]
        for c in range(table.shape[0]):
            for r in range(count if c % self.columns < self.fixed else 0):
                for i in range(n):
                    put(out, (c * count + r) * n + i, get(table, c * n + i))
        return out, edges

    @kernel
    def tabulate(self, features: Features) -> Sums:
        pairs = features.stored
        if pairs.shape[0] == 2 and self.shuffles:
            padded = zeros((2, (pairs.shape[1] + 15) & -16), np.float64)
            copy_columns(pairs, 0, pairs.shape[1], padded, 0)
            return _ShuffledSums(padded, pairs.shape[1])
        if pairs.shape[0] > 4:
            stays, moves = side_by_side(pairs, 0), side_by_side(pairs, 1)
            return _WideSums(self.order, pairs.shape[0] // 2, stays, moves)
        return _ProductSums(self.order, pairs)


class _ShuffledSums(Sums):
    pair: Floats2
    n: int

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        sum_shuffled(self.pair, self.n, key, start, out[0][0][:count])


@inline
def _listed(order: Sampler, key: Key, start: int, count: int) -> Array:
    return reshaped(order.rows(key, start, count, True)[0], (count, order.shape.length))


class _ProductSums(Sums):
    order: Sampler
    pairs: Floats2

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        rows = _listed(self.order, key, start, count)
        for f in range(self.pairs.shape[0] // 2):
            sum_listed(self.pairs[2 * f], self.pairs[2 * f + 1], rows, out[0][f])


class _WideSums(Sums):
    order: Sampler
    width: int
    stays: Floats3
    moves: Floats3

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        rows = _listed(self.order, key, start, count)
        for block in range(self.stays.shape[0]):
            own = out[0][SIDE_BY_SIDE * block : min(SIDE_BY_SIDE * (block + 1), self.width)]
            sum_listed_together(self.stays[block], self.moves[block], rows, own)


def pairings(order: Sampler, fixed: int, columns: int) -> Pairings:
    shape = dataclasses.replace(order.shape, apart=True, draws=8 * order.shape.length)
    leftovers = getattr(order, "leftovers", None)
    shuffles = leftovers is not None and leftovers.tolist() == [[0, shape.source, shape.source]]
    return Pairings(shape, order, fixed, columns, shuffles)
