"""Reordering some columns against the others."""

import dataclasses

import numpy as np

from restrap.compiler import Array, Floats2, Floats3, Indices, Ints, Key, empty, kernel
from restrap.kernels.arrangements import arrangements
from restrap.kernels.labels import members_of
from restrap.kernels.lists import regular_edges
from restrap.kernels.stream import fold
from restrap.kernels.vector import fma, get, put
from restrap.schemes.features import Features
from restrap.schemes.permutations import random_partition, reassigned
from restrap.schemes.sampler import Sampler, Sums
from restrap.schemes.several import reordered


def orders(n: int, strata: Array | None, most: float, repeats: int = 1) -> tuple[Sampler, float]:
    """Put n rows in every order within their strata, once for each of so many samples."""
    strata = np.zeros(n, np.int64) if strata is None else strata
    counts, n_orders = np.bincount(strata), np.inf
    if counts.max() <= 20:
        n_orders = arrangements((np.arange(counts.max()) < np.tile(counts, repeats)[:, None]) * 1)
    if n_orders > most:
        order, members = random_partition(counts[:, None]), members_of(strata)
        order = order if counts.size == 1 else reordered(order, members, members)
        return order if repeats == 1 else _EachOrdered(
            order.shape.regrouped([n] * repeats), order
        ), n_orders
    strata = np.concatenate([strata + j * counts.size for j in range(repeats)])
    members, counts = members_of(strata), np.tile(counts, repeats)
    ranks = np.empty_like(members)  # each row is a group of its own within its stratum
    ranks[members] = np.arange(members.size) - np.repeat(counts.cumsum() - counts, counts)
    units = reassigned(strata, ranks, most)[0]
    return reordered(
        units, members, np.lexsort((strata, ranks)), units.shape.regrouped([n] * repeats)
    ), n_orders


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
        return _ProductSums(self.order, features.stored)


class _ProductSums(Sums):
    order: Sampler
    pairs: Floats2

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        rows, _ = self.order.rows(key, start, count, True)
        pairs, n = self.pairs, self.pairs.shape[1]
        for f in range(pairs.shape[0] // 2):
            stays, moves = pairs[2 * f], pairs[2 * f + 1]
            for r in range(count):
                s0 = s1 = s2 = s3 = 0.0
                for i in range(0, n - 3, 4):
                    s0 = fma(get(stays, i), get(moves, get(rows, r * n + i)), s0)
                    s1 = fma(get(stays, i + 1), get(moves, get(rows, r * n + i + 1)), s1)
                    s2 = fma(get(stays, i + 2), get(moves, get(rows, r * n + i + 2)), s2)
                    s3 = fma(get(stays, i + 3), get(moves, get(rows, r * n + i + 3)), s3)
                for i in range(n & -4, n):
                    s0 = fma(get(stays, i), get(moves, get(rows, r * n + i)), s0)
                put(out, f * out.shape[2] + r, (s0 + s1) + (s2 + s3))


def pairings(order: Sampler, fixed: int, columns: int) -> Pairings:
    shape = dataclasses.replace(order.shape, apart=True, draws=8 * order.shape.length)
    return Pairings(shape, order, fixed, columns)
