"""Every arrangement of units into groups, in a fixed order, from any point in that order.

An arrangement gives each unit a label. Within a stratum, labels read from the last unit to the
first are in lexicographic order; the first stratum changes fastest.
"""

import numpy as np

from restrap.compiler import Array, Floats2, Indices2, Ints, Ints2, empty, inline, kernel, zeros
from restrap.kernels.vector import get, put

_TOO_MANY = 2**53  # to count exactly in a double


@inline
def _multinomial(quota: Array) -> int:
    """Count the partitions into groups of these sizes, up to `_TOO_MANY`."""
    total, placed = 1, 0
    for count in quota:
        for i in range(1, min(count, placed) + 1):
            if total * ((max(count, placed) + i) / i) >= _TOO_MANY:
                return _TOO_MANY
            total = _times(total, max(count, placed) + i, i)
        placed += count
    return total


@inline
def _times(total: int, numerator: int, denominator: int) -> int:
    """Multiply by a fraction where the result is whole, without overflow on the way."""
    return total // denominator * numerator + total % denominator * numerator // denominator


@kernel
def arrangements(quota: Ints2) -> float:
    """Count the partitions into groups (strata x groups): exactly, or as infinity from 2**53."""
    total = 1.0
    for s in range(quota.shape[0]):
        total *= _multinomial(quota[s])
    return total if total < _TOO_MANY else np.inf


@inline
def _unrank(left: Array, rank: int, labels: Array) -> None:
    total = _multinomial(left)
    for unit in range(labels.size - 1, -1, -1):
        for label in range(left.size):
            share = _times(total, left[label], unit + 1)
            if rank < share:
                labels[unit], total = label, share
                left[label] -= 1
                break
            rank -= share


@inline
def _step(labels: Array, first: int, end: int) -> bool:
    """Move one stratum to its next arrangement, or back to its first and return False."""
    pivot = first + 1
    while pivot < end and get(labels, pivot) >= get(labels, pivot - 1):
        pivot += 1
    if pivot < end:
        larger = first
        while get(labels, larger) <= get(labels, pivot):
            larger += 1
        labels[pivot], labels[larger] = labels[larger], labels[pivot]
    for i in range((pivot - first) // 2):
        labels[first + i], labels[pivot - 1 - i] = labels[pivot - 1 - i], labels[first + i]
    return pivot < end


@kernel
def list_arrangements(quota: Ints2, fronts: Ints, start: int, out: Indices2) -> None:
    """List each arrangement's units, those with label g from column ``fronts[g]`` on."""
    (count, units), (strata, groups) = out.shape, quota.shape
    labels, work = empty(units, np.int64), empty(groups, np.int64)
    edges = zeros(strata + 1, np.int64)
    for s in range(strata):
        edges[s + 1] = edges[s]
        for g in range(groups):
            work[g] = quota[s, g]
            edges[s + 1] += work[g]
        total = _multinomial(work)
        _unrank(work, start % total, labels[edges[s] : edges[s + 1]])
        start //= total
    for r in range(count):
        if groups == units:  # one unit to a group, as in orderings
            for unit in range(units):
                put(out, r * units + get(fronts, get(labels, unit)), unit)
        else:
            for g in range(groups):
                put(work, g, r * units + get(fronts, g))
            for unit in range(units):
                at = get(work, get(labels, unit))
                put(out, at, unit)
                put(work, get(labels, unit), at + 1)
        for s in range(strata):
            if _step(labels, edges[s], edges[s + 1]):
                break


@kernel
def sum_subsets(features: Floats2, chosen: int, start: int, count: int, out: Floats2) -> None:
    """Sum each feature over subsets of `chosen` units, in the order of `list_arrangements`.

    In that order (colex), the subsets that share their upper members are a run whose lower
    members are the first subsets of a smaller size. A table of those makes each run one vector
    addition.
    """
    width, units = features.shape
    choose = zeros((chosen + 1, units + 1), np.int64)
    for n in range(units + 1):
        choose[0, n] = 1
        for k in range(1, min(n, chosen) + 1):
            choose[k, n] = choose[k, n - 1] + choose[k - 1, n - 1]
    lower = 1
    while lower < chosen and choose[lower + 1, units - chosen + lower + 1] <= 20_000:
        lower += 1
    reach = units - chosen + lower
    table, partial = empty(choose[lower, reach], np.float64), zeros(chosen + 2, np.float64)
    members = empty(chosen + 2, np.int64)  # the k-th smallest, for k above `lower`
    for f in range(width):
        values, row = features[f], f * out.shape[1]
        put(table, 0, 0.0)
        for k in range(1, lower + 1):  # in place, from the top down
            for top in range(reach - lower + k - 1, k - 2, -1):
                at, value = choose[k, top], get(values, top)
                for i in range(choose[k - 1, top] - 1, -1, -1):
                    put(table, at + i, get(table, i) + value)
        rank, members[chosen + 1], changed = start, units, chosen
        for k in range(chosen, lower, -1):
            members[k] = members[k + 1] - 1
            while choose[k, members[k]] > rank:
                members[k] -= 1
            rank -= choose[k, members[k]]
        done = 0
        while True:
            for k in range(changed, lower, -1):
                put(partial, k, get(partial, k + 1) + get(values, get(members, k)))
            upper = get(partial, lower + 1)
            run = min(choose[lower, get(members, lower + 1)] - rank, count - done)
            for i in range(run):
                put(out, row + done + i, get(table, rank + i) + upper)
            done, rank, changed = done + run, 0, lower + 1
            if done == count:
                break
            while get(members, changed) + 1 == get(members, changed + 1):
                put(members, changed, changed - 1)
                changed += 1
            put(members, changed, get(members, changed) + 1)
