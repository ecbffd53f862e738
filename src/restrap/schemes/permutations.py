"""Partitioning units into groups without replacement, at random or in every possible way.

Units are numbered stratum by stratum, and ``quota[s, g]`` of stratum s go to group g. A resample
lists group by group, and within a group stratum by stratum. A sample without replacement is a
partition into two groups that shows only the first.
"""

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats,
    Floats2,
    Floats3,
    Indices,
    Indices2,
    Ints,
    Ints2,
    Key,
    Words2,
    empty,
    kernel,
    reshaped,
    zeros,
)
from restrap.kernels.arrangements import arrangements, list_arrangements, sum_subsets
from restrap.kernels.bernoulli import (
    bit_lanes,
    count_bits,
    draw_subsets,
    inverted,
    list_subsets,
)
from restrap.kernels.bit_sums import BitWeights
from restrap.kernels.complements import complete
from restrap.kernels.lists import by_unit, clear, fronts, in_order, rearrange, regular_edges
from restrap.kernels.ranks import Ordered, average_among, average_except, with_sums
from restrap.kernels.shuffles import pick, shuffle, sum_picks
from restrap.kernels.stream import MEMBERS, ORDER, tile_size
from restrap.kernels.vector import get, put
from restrap.schemes.features import Features, add_lists, add_weighted, may_subtract, totals
from restrap.schemes.sampler import ListedSums, Sampler, Sorted, Sums, shape_of, whole_tiles

MOST_ARRANGEMENTS = 10**12


class _Partition(Sampler):
    largest: int  # the group whose sums are the totals minus the others', if that is accurate

    @kernel
    def totals(self, features: Features) -> Floats:
        """Give the features' totals, or none if the largest group must be summed too."""
        shape, out = self.shape, zeros((2, features.stored.shape[0]), np.float64)
        if self.largest >= shape.sizes.size or not may_subtract(
            features, shape.sizes[self.largest] / shape.source, False
        ):
            return out[0][:0]
        totals(features, 0, shape.source, out)
        return out[0]


class _TwoGroups(_Partition):
    """Two groups of similar size, by a bit for each unit, which is set in the smaller group."""

    chosen: int  # the size of that group
    groups: Ints2  # as segments to shuffle

    @kernel
    def bits(self, key: Key, start: int, width: int) -> Words2:
        out = empty(((self.shape.source + 63) // 64, width), np.uint64)
        draw_subsets(self.shape.source, self.chosen, self.shape.tile, key, start, out)
        return out

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        shape = self.shape
        first, width = whole_tiles(shape.tile, start, count)
        out = empty((count, shape.source), np.int32)
        list_subsets(self.bits(key, first, width), start - first, shape.sizes[0], self.largest, out)
        if ordered:
            shuffle(self.groups, key, ORDER, start, out)
        return fronts(out, shape.length), regular_edges(shape.sizes, count)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        return _BitSums(self, features, self.totals(features))

    @kernel
    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        out = empty((width // 16, self.shape.source, 16), np.uint8)
        count_bits(self.bits(key, start, width), self.shape.source, group != self.largest, out, 0)
        return out


class _BitSums(Sums):
    sampler: _TwoGroups
    features: Features
    totals: Floats

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        features, shape, largest = self.features, self.sampler.shape, self.sampler.largest
        bits, width = self.sampler.bits(key, start, out.shape[2]), features.stored.shape[0]
        small = min(1 - largest, shape.sizes.size - 1)
        add_weighted(features, shape.source, BitWeights(bits), out[small][:width])
        if self.totals.size:
            complete(self.totals, small, largest, -1.0, out)
        elif largest < shape.sizes.size:
            others = BitWeights(inverted(bits))
            add_weighted(features, shape.source, others, out[largest][:width])


class _Shuffled(_Partition):
    """Any groups and strata, by shuffling just far enough to fill all but the largest group."""

    steps: Ints2  # segments, as in `kernels.shuffles`
    picked: Ints  # the size of each group that the steps fill; 0 for the largest
    n_picked: int
    runs: Ints2  # the places that the steps fill, as in `sum_picks`
    places: Indices  # where each step's unit belongs among those groups
    slots: Indices  # where each of the shuffled units belongs in a resample
    leftovers: Ints2  # the stretches of a resample that no step has put in random order

    @kernel
    def picks(self, key: Key, start: int, count: int) -> Indices:
        out = empty((count, self.n_picked), np.int32)
        pick(self.steps, self.shape.source, key, start, out)
        if self.places.size:
            out = rearrange(out, self.places[:0], self.places)
        return reshaped(out, out.size)

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        shape = self.shape
        if self.largest >= shape.sizes.size:
            return self.picks(key, start, count), regular_edges(shape.sizes, count)
        out = in_order(count, shape.source)
        shuffle(self.steps, key, MEMBERS, start, out)
        if self.slots.size:
            out = rearrange(out, self.slots[:0], self.slots)
        if ordered:
            shuffle(self.leftovers, key, ORDER, start, out)
        return fronts(out, shape.length), regular_edges(shape.sizes, count)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        total, table = self.totals(features), empty((0, 2), np.float64)
        if not total.size:
            return ListedSums(self, features)
        # `sum_picks` puts every unit back for each replicate, which a few picks would not repay.
        if total.size <= 2 and self.shape.source <= 16 * self.n_picked:
            table = by_unit(features.stored, 2)
        return _PickedSums(self, features, total, table)


class _PickedSums(Sums):
    sampler: _Shuffled
    features: Features
    totals: Floats
    table: Floats2  # for `sum_picks`, or empty if there are too many features or too few picks

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        sampler, rest = self.sampler, out[self.sampler.largest]
        if self.table.size:
            clear(out, self.totals.size)
            sum_picks(
                sampler.steps, sampler.runs, self.table, self.totals.size, key, start, count, out
            )
        else:
            edges = regular_edges(sampler.picked, count)
            add_lists(self.features, sampler.picks(key, start, count), edges, out)
        for g in range(out.shape[0]):
            other = out[g]
            for i in range(0 if g == sampler.largest else self.totals.size * out.shape[2]):
                put(rest, i, get(rest, i) + get(other, i))
        complete(self.totals, sampler.largest, sampler.largest, -1.0, out)


class _FewPicked(_Shuffled):
    """The largest group has nearly all the units, so its L-statistics come from those it lacks."""

    @kernel
    def rank(self, columns: Sorted) -> Sums:
        values, order = columns.values, columns.order
        ranks, each = empty(order.shape, np.int32), empty(values.shape[0], Ordered)
        for c in range(order.shape[0]):
            each[c] = with_sums(values[c])
            for rank in range(order.shape[1]):
                ranks[c, order[c, rank]] = rank
        return _PickedRanks(self, columns.l_statistics, each, ranks)


class _PickedRanks(Sums):
    sampler: _Shuffled
    l_statistics: Floats2  # as in `Sorted`
    columns: list[Ordered]
    ranks: Indices2  # of each unit in each column

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        sampler, edges = self.sampler, regular_edges(self.sampler.picked, 1)
        picks = reshaped(sampler.picks(key, start, count), (count, sampler.n_picked))
        for w in range(self.l_statistics.shape[0]):
            group, c, fraction, kind = self.l_statistics[w]
            g, column, ranks = int(group), self.columns[int(c)], self.ranks[int(c)]
            for r in range(count):
                if g == sampler.largest:
                    value = average_except(fraction, int(kind), column, ranks, picks[r])
                else:
                    own = picks[r][edges[g] : edges[g + 1]]
                    value = average_among(fraction, int(kind), column, ranks, own)
                out[0, w, r] = value


class _Enumerated(_Partition):
    """Every partition once. Replicate i is the i-th, whatever the key."""

    quota: Ints2  # by label: of two groups, the smaller has label 1
    fronts: Ints  # where each label's units start in a resample

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        out = empty((count, self.shape.source), np.int32)
        list_arrangements(self.quota, self.fronts, start, out)
        return reshaped(out, out.size), regular_edges(self.shape.sizes, count)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        total = self.totals(features)
        if total.size and self.quota.size == 2:
            return _SubsetSums(self, features.stored, total)
        return ListedSums(self, features)


class _SubsetSums(Sums):
    sampler: _Enumerated
    stored: Floats2
    totals: Floats

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        largest = self.sampler.largest
        sum_subsets(self.stored, self.sampler.quota[0, 1], start, count, out[1 - largest])
        complete(self.totals, 1 - largest, largest, -1.0, out)


def _by_group(quota: Array, order: Array) -> Array:
    """Place units that come stratum by stratum, each in this `order` of groups, group by group."""
    groups = np.repeat(np.tile(order, len(quota)), quota[:, order].ravel())
    places = np.empty(groups.size, np.int32)
    places[np.argsort(groups, kind="stable")] = np.arange(groups.size)
    return places


def _shuffled(quota: Array, shown: int) -> _Shuffled:
    (strata, k), sizes, bounds = quota.shape, quota.sum(axis=0), quota.sum(axis=1)
    largest, units = k - 1 - int(np.argmax(sizes[::-1])), int(sizes.sum())
    # A stratum's places go to the groups in turn, from the one after the largest. That is last, and
    # has whatever the steps leave.
    order, rest = (np.arange(k) + largest + 1) % k, quota[:, largest]
    filled = quota * (np.arange(k) != largest)
    steps = np.column_stack([bounds.cumsum() - bounds, bounds, bounds - rest])
    leftovers = np.column_stack([sizes[:largest].sum() + rest.cumsum() - rest, rest, rest])
    # If only the largest group is shown, the picks are summed in its place and then subtracted.
    n_picked, lengths = int(filled.sum()), quota[:, order].ravel()
    picked = filled.sum(axis=0) if shown == k else np.array([n_picked])
    runs = np.column_stack([lengths.cumsum() - lengths, lengths, np.tile(order % shown, strata)])
    runs = runs[filled[:, order].ravel() > 0]

    in_place = largest >= shown or k == 1 or (strata == 1 and largest == k - 1)
    slots = np.empty(0, np.int32) if in_place else _by_group(quota, order)
    places = np.empty(0, np.int32) if in_place or k == 2 else _by_group(filled, order)
    draws = n_picked or units
    shape = shape_of(
        sizes[:shown], units, tile_size(draws, 1), 4 * (draws + 4 * strata), apart=False
    )
    kind = _FewPicked if 0 < 8 * n_picked < units else _Shuffled
    return kind(shape, largest, steps, picked, n_picked, runs, places, slots, leftovers)


def random_partition(quota: Array, shown: int | None = None) -> Sampler:
    """Show all the groups, or the first of two."""
    shown, units = shown or quota.shape[1], int(quota.sum())
    if quota.shape != (1, 2) or 8 * quota.min() < units:
        return _shuffled(quota, shown)
    first, second = quota[0].tolist()
    shape = shape_of(quota[0, :shown], units, bit_lanes(units), units // 4 + 8, apart=False)
    groups = np.array([[0, first, first], [first, second, second]])
    return _TwoGroups(shape, int(second >= first), min(first, second), groups)


def partitions(quota: Array, most: float) -> tuple[Sampler, float]:
    """Give the sampler and the number of partitions; enumerate them if there are at most `most`."""
    n_partitions, sizes = arrangements(quota), quota.sum(axis=0)
    if n_partitions > most:
        return random_partition(quota), n_partitions
    labels, units = np.argsort(-sizes, kind="stable"), int(sizes.sum())
    shape = shape_of(sizes, units, 1, 4 if quota.shape == (1, 2) else 8 * units, apart=False)
    starts = (sizes.cumsum() - sizes)[labels]
    by_label = np.ascontiguousarray(quota[:, labels])
    return _Enumerated(shape, int(labels[0]), by_label, starts), n_partitions


def reassigned(strata: Array, groups: Array, most: float) -> tuple[Sampler, float]:
    """Partition units that have these groups anew, within strata numbered from 0 without gaps."""
    k = groups.max() + 1
    quota = np.bincount(strata * k + groups, minlength=(strata.max() + 1) * k)
    return partitions(quota.reshape(-1, k), most)
