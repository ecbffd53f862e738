"""Dealing units into groups without replacement, at random or in every possible way.

Units are numbered stratum by stratum, and ``quota[s, g]`` of stratum s go to group g. A resample
lists group by group, and within a group stratum by stratum. A sample without replacement is a
deal into two groups that shows only the first.
"""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs.features import (
    Features,
    add_lists,
    add_weighted,
    columns,
    may_subtract,
    totals,
)
from restrap.designs.protocol import Shape, sum_rows, whole_tiles
from restrap.kernels.arrangements import list_arrangements, sum_subsets
from restrap.kernels.coins import coin_lanes, list_split, split, spread_bits
from restrap.kernels.compiler import Array, jitable, kernel
from restrap.kernels.complements import complete
from restrap.kernels.lists import in_order, rearrange, regular_edges
from restrap.kernels.shuffles import pick, shuffle
from restrap.kernels.stream import MEMBERS, ORDER, Key, tile_size

MOST_ARRANGEMENTS = 10**12
Lookup = tuple[Features, Array]  # with the features' totals, or none if subtracting loses digits


@jitable
def _with_totals(design: Any, features: Features) -> Lookup:
    shape = design.shape
    if design.rest >= shape.sizes.size or not may_subtract(
        features, shape.sizes[design.rest] / shape.source
    ):
        return features, np.empty(0)
    out = np.zeros((2, features.stored.shape[0]))
    totals(features, 0, shape.source, out)
    return features, out[0]


class Split(NamedTuple):
    """Two groups of similar size, by a coin for each unit."""

    shape: Shape
    chosen: int  # the size of the smaller group, whose bits are set
    rest: int  # the larger group

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        shape = self.shape
        first, width = whole_tiles(shape.tile, start, count)
        out, size = np.empty((count, shape.source), np.int32), shape.sizes[0]
        list_split(_coins(self, key, first, width), start - first, size, self.rest, out)
        if ordered:
            groups = np.array([[0, size, size], [size, shape.source - size, shape.source - size]])
            shuffle(groups, key, ORDER, start, out)
        return columns(out, 0, shape.length).ravel(), regular_edges(shape.sizes, count)

    def sums(self, lookup: Lookup, key: Key, start: int, count: int, out: Array) -> None:
        (features, total), shape = lookup, self.shape
        coins, width = _coins(self, key, start, out.shape[2]), features.stored.shape[0]
        small = min(1 - self.rest, shape.sizes.size - 1)
        add_weighted(features, shape.source, coins, out[small][:width])
        if total.size:
            complete(total, small, self.rest, -1.0, out)
        elif self.rest < shape.sizes.size:
            add_weighted(features, shape.source, ~coins, out[self.rest][:width])

    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Array:
        out, values = (
            np.empty((width // 16, self.shape.source, 16), np.uint8),
            np.zeros(2, np.uint8),
        )
        values[int(group != self.rest)] = 1
        spread_bits(_coins(self, key, start, width), 0, self.shape.source, values, out, 0)
        return out

    def tabulate(self, features: Features) -> Lookup:
        return _with_totals(self, features)


@jitable
def _coins(design: Split, key: Key, start: int, width: int) -> Array:
    out = np.empty(((design.shape.source + 63) // 64, width), np.uint64)
    split(design.shape.source, design.chosen, design.shape.tile, key, start, out)
    return out


@jitable
def suits_coins(first: int, second: int) -> bool:
    return 8 * min(first, second) >= first + second


@jitable
def coin_split(first: int, second: int, shown: int) -> Split:
    units, sizes = first + second, np.array([first, second])[:shown]
    length = units if shown == 2 else first
    shape = Shape(sizes, length, units, coin_lanes(units), units // 4 + 8, False, True)
    return Split(shape, min(first, second), int(second >= first))


class Dealt(NamedTuple):
    """Any groups and strata, by shuffling just far enough to fill all but the largest group."""

    shape: Shape
    rest: int
    steps: Array  # segments, as in `kernels.shuffles`
    drawn: Array  # the size of each group that the steps fill; 0 for `rest`
    places: Array  # where each step's unit belongs among those groups
    slots: Array  # where each of the shuffled units belongs in a resample
    leftovers: Array  # the stretches of a resample that no step has put in random order

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        shape = self.shape
        if self.rest >= shape.sizes.size:
            return _picks(self, key, start, count), regular_edges(shape.sizes, count)
        out = in_order(count, shape.source)
        shuffle(self.steps, key, MEMBERS, start, out)
        if self.slots.size:
            out = rearrange(out, self.slots[:0], self.slots)
        if ordered:
            shuffle(self.leftovers, key, ORDER, start, out)
        return columns(out, 0, shape.length).ravel(), regular_edges(shape.sizes, count)

    def sums(self, lookup: Lookup, key: Key, start: int, count: int, out: Array) -> None:
        features, total = lookup
        if total.size == 0:
            sum_rows(self, features, key, start, count, out)
            return
        add_lists(features, _picks(self, key, start, count), regular_edges(self.drawn, count), out)
        for g in range(self.drawn.size):
            if g != self.rest:
                out[self.rest, : total.size] += out[g, : total.size]
        complete(total, self.rest, self.rest, -1.0, out)

    def tabulate(self, features: Features) -> Lookup:
        return _with_totals(self, features)


@jitable
def _picks(design: Dealt, key: Key, start: int, count: int) -> Array:
    out = np.empty((count, design.drawn.sum()), np.int32)
    pick(design.steps, design.shape.source, key, start, out)
    if design.places.size:
        out = rearrange(out, design.places[:0], design.places)
    return out.ravel()


@kernel
def _by_group(quota: Array, groups: Array) -> Array:
    """Place units that come stratum by stratum, each in the order `groups`, group by group."""
    fronts, places, at = np.zeros(quota.shape[1], np.int64), np.empty(quota.sum(), np.int32), 0
    for g in range(1, fronts.size):
        fronts[g] = fronts[g - 1] + quota[:, g - 1].sum()
    for s in range(quota.shape[0]):
        for g in groups:
            for i in range(quota[s, g]):
                places[at + i] = fronts[g] + i
            at, fronts[g] = at + quota[s, g], fronts[g] + quota[s, g]
    return places


@jitable
def shuffled(quota: Array, shown: int) -> Dealt:
    (strata, k), sizes, bounds = quota.shape, quota.sum(axis=0), quota.sum(axis=1)
    rest = k - 1 - int(np.argmax(sizes[::-1]))
    steps, leftovers = np.empty((strata, 3), np.int64), np.empty((strata, 3), np.int64)
    steps[:, 0], steps[:, 1] = bounds.cumsum() - bounds, bounds
    steps[:, 2], leftovers[:, 1], leftovers[:, 2] = (
        bounds - quota[:, rest],
        quota[:, rest],
        quota[:, rest],
    )
    leftovers[:, 0] = sizes[:rest].sum() + quota[:, rest].cumsum() - quota[:, rest]
    groups, filled = (np.arange(k) + rest + 1) % k, quota.copy()
    filled[:, rest] = 0
    simple = rest >= shown or k == 1 or (strata == 1 and rest == k - 1)
    slots = np.empty(0, np.int32) if simple else _by_group(quota, groups)
    places = np.empty(0, np.int32) if simple or k == 2 else _by_group(filled, groups)
    draws = int(filled.sum())
    drawn = filled.sum(axis=0) if shown == k else np.full(1, draws, np.int64)
    tile, length = tile_size(draws or int(sizes.sum()), 1), int(sizes[:shown].sum())
    shape = Shape(
        sizes[:shown], length, int(sizes.sum()), tile, 4 * (draws + 4 * strata), False, True
    )
    return Dealt(shape, rest, steps, drawn, places, slots, leftovers)


def dealt(quota: Array, shown: int | None = None) -> Split | Dealt:
    """Deal at random, and show all the groups or the first of two."""
    shown = shown or quota.shape[1]
    if quota.shape == (1, 2) and suits_coins(*quota[0].tolist()):
        return coin_split(int(quota[0, 0]), int(quota[0, 1]), shown)
    return shuffled(quota, shown)


class Enumerated(NamedTuple):
    """Every deal once. Replicate i is the i-th, whatever the key."""

    shape: Shape
    rest: int
    quota: Array  # by label: of two groups, the smaller has label 1
    fronts: Array

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        out = np.empty((count, self.shape.source), np.int32)
        list_arrangements(self.quota, self.fronts, start, out)
        return out.ravel(), regular_edges(self.shape.sizes, count)

    def sums(self, lookup: Lookup, key: Key, start: int, count: int, out: Array) -> None:
        features, total = lookup
        if total.size and self.quota.shape == (1, 2):
            sum_subsets(features.stored, self.quota[0, 1], start, count, out[1 - self.rest])
            complete(total, 1 - self.rest, self.rest, -1.0, out)
        else:
            sum_rows(self, features, key, start, count, out)

    def tabulate(self, features: Features) -> Lookup:
        return _with_totals(self, features)


@jitable
def enumerated(quota: Array) -> Enumerated:
    sizes = quota.sum(axis=0)
    labels, units = np.argsort(-sizes, kind="mergesort"), int(sizes.sum())
    shape = Shape(sizes, units, units, 1, 4 if quota.shape == (1, 2) else 8 * units, False, True)
    fronts = (sizes.cumsum() - sizes)[labels]
    return Enumerated(shape, int(labels[0]), np.ascontiguousarray(quota[:, labels]), fronts)
