"""The jackknife as a sampler: replicate u is the data without unit u."""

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
    zeros,
)
from restrap.kernels.complements import is_exact, leave_out
from restrap.kernels.labels import group_rows
from restrap.kernels.lists import copy_columns
from restrap.kernels.ranks import leave_out_windows
from restrap.kernels.vector import get, put
from restrap.schemes.features import Features, add_lists, totals
from restrap.schemes.sampler import Sampler, Sorted, Sums, shape_of

_LEAST_GROUPS = 20  # in a stratum that has so many units


class Jackknife(Sampler):
    samples: Ints  # the edges of the samples in the data
    members: Indices  # each unit's rows in each sample, ascending, as lists
    edges: Ints
    strata: Ints  # the edges of the sets of units that are resampled independently
    pools: Ints  # and of those that make up a sample, which is what loses a unit
    n_units: int
    bootknife: bool = False  # whether it describes resamples that lack one unit of each stratum
    in_order: bool = False  # whether unit u is row u, so that the lists need not be read

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        samples, members, edges = self.samples, self.members, _lists(self, start, count)
        groups, at, ends = samples.size - 1, 0, zeros(edges.size, np.int64)
        out = empty(count * samples[groups] - (edges[count * groups] - edges[0]), np.int32)
        for i in range(count * groups):
            low = samples[i % groups]
            for j in range(edges[i], edges[i + 1] + 1):
                high = members[j] if j < edges[i + 1] else samples[i % groups + 1]
                for row in range(high - low):
                    put(out, at + row, low + row)
                at, low = at + high - low, high + 1
            ends[i + 1] = at
        return out, ends

    @kernel
    def tabulate(self, features: Features) -> Sums:
        out = zeros((self.samples.size - 1, 2, features.stored.shape[0]), np.float64)
        for g in range(out.shape[0]):
            totals(features, get(self.samples, g), get(self.samples, g + 1), out[g])
        rounds = bool(features.recipe) or not is_exact(features.stored)
        return Remainders(self, features, out, rounds)

    @kernel
    def rank(self, columns: Sorted) -> Sums:
        groups, units, l_statistics = self.samples.size - 1, self.n_units, columns.l_statistics
        out = empty((l_statistics.shape[0], units), np.float64)
        owners = empty(self.members.size, np.int64)
        edges = zeros((groups, units + 1), np.int64)
        for i in range(units * groups):
            unit, g = i // groups, i % groups
            edges[g, unit + 1] = edges[g, unit] + self.edges[i + 1] - self.edges[i]
            for j in range(self.edges[i], self.edges[i + 1]):
                owners[self.members[j]] = unit
        by_rank = empty(owners.size, np.int64)
        for w in range(l_statistics.shape[0]):
            g, c = int(l_statistics[w, 0]), int(l_statistics[w, 1])
            low, high = self.samples[g], self.samples[g + 1]
            for rank in range(low, high):
                by_rank[rank] = owners[low + columns.order[c, rank]]
            values, kind = columns.values[c][low:high], int(l_statistics[w, 3])
            leave_out_windows(l_statistics[w, 2], kind, values, by_rank[low:high], edges[g], out[w])
        return _Known(out)


@inline
def _lists(sampler: Jackknife, start: int, count: int) -> Array:
    groups = sampler.samples.size - 1
    return sampler.edges[start * groups : (start + count) * groups + 1]


class Remainders(Sums):
    """The sums without each unit, as the totals minus that unit's own."""

    sampler: Jackknife
    features: Features
    totals: Floats3
    rounds: bool  # whether the subtraction can lose digits

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        layout, stored = self.sampler, self.features.stored
        members, in_order = layout.members, layout.in_order
        edges = _lists(layout, 0 if in_order else start, count)
        if self.features.recipe or layout.edges.size - 1 != members.size or out.shape[0] > 1:
            add_lists(self.features, members[start if in_order else 0 :], edges, out)
        else:  # each unit is one row
            for f in range(stored.shape[0]):
                for r in range(count):
                    row = start + r if in_order else get(members, start + r)
                    put(out, f * out.shape[2] + r, get(stored, f * stored.shape[1] + row))
        leave_out(self.totals, layout.shape.sizes, edges, self.rounds, out)


class _Known(Sums):
    values: Floats2

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        copy_columns(self.values, start, count, out[0], 0)


def leaving_out(samples: Array, owners: Array, strata: Array, pools: Array) -> Jackknife:
    """Leave out units, where row i of the pooled samples belongs to unit ``owners[i]``."""
    groups, n, units = samples.size - 1, owners.size, int(strata[-1])
    if groups == 1 and n == units and (owners[1:] > owners[:-1]).all():
        members = owners.astype(np.int32, copy=False)
        return of_lists(samples, members, np.arange(n + 1), strata, pools, True)
    lists = np.multiply(owners, groups, dtype=np.int64)
    for g in range(1, groups):
        lists[samples[g] : samples[g + 1]] += g
    return of_lists(samples, *group_rows(lists, units * groups), strata, pools)


def of_lists(
    samples: Array,
    members: Array,
    edges: Array,
    strata: Array,
    pools: Array,
    in_order: bool = False,
) -> Jackknife:
    """Leave out units whose rows are listed already."""
    n, units = members.size, int(strata[-1])
    shape = shape_of(samples[1:] - samples[:-1], n, 1, 16 * (n // units + 1), regular=False)
    return Jackknife(shape, samples, members, edges, strata, pools, units, False, in_order)


def grouped(layout: Jackknife, groups: int) -> Jackknife:
    """Merge the units of each stratum at random, into about so many groups in all.

    A group's influence is the sum of its units', so the acceleration is the same on average, and
    varies by about 0.4 / `groups` (Efron and Narasimhan, 2020, The automatic construction of
    bootstrap confidence intervals).
    """
    sizes = np.diff(layout.strata)
    # A small stratum may hold most of the variance, so none gets less than an equal share.
    least = max(groups // sizes.size, _LEAST_GROUPS)
    merged = np.minimum(sizes, np.maximum(sizes * groups // layout.n_units, least))
    strata, stratum = np.append(0, merged.cumsum()), np.repeat(np.arange(sizes.size), sizes)
    shuffled = np.lexsort((np.random.default_rng(0).random(layout.n_units), stratum))
    places = np.arange(layout.n_units) - layout.strata[stratum]
    # Dealing in turn leaves groups of equal size next to each other, to be called on in batches.
    group = np.empty(layout.n_units, np.int64)
    group[shuffled] = strata[stratum] + places % merged[stratum]
    owners = np.empty(layout.members.size, np.int64)
    owners[layout.members] = np.repeat(group, np.diff(layout.edges[:: layout.samples.size - 1]))
    pools = strata[np.searchsorted(layout.strata, layout.pools)]
    return leaving_out(layout.samples, owners, strata, pools)
