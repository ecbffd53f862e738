"""The jackknife as a design: replicate u is the data without unit u."""

from typing import NamedTuple

import numpy as np

from restrap.designs.features import Features, add_lists, totals
from restrap.designs.protocol import Shape
from restrap.kernels.compiler import Array, jitable, kernel
from restrap.kernels.complements import leave_out
from restrap.kernels.labels import group_rows
from restrap.kernels.stream import Key
from restrap.kernels.vector import put


class LeftOut(NamedTuple):
    shape: Shape
    samples: Array  # the edges of the samples in the data
    members: Array  # each unit's rows in each sample, ascending, as lists
    edges: Array
    strata: Array  # the edges of the sets of units that are resampled independently
    pools: Array  # and of those that make up a sample, which is what loses a unit

    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
        return _others(self.samples, self.members, _lists(self, start, count))

    def tabulate(self, features: Features) -> tuple[Features, Array]:
        out = np.zeros((self.samples.size - 1, 2, features.stored.shape[0]))
        for g in range(out.shape[0]):
            totals(features, self.samples[g], self.samples[g + 1], out[g])
        return features, out

    def sums(
        self, lookup: tuple[Features, Array], key: Key, start: int, count: int, out: Array
    ) -> None:
        (features, total), edges = lookup, _lists(self, start, count)
        add_lists(features, self.members, edges, out)
        leave_out(total, self.shape.sizes, edges, not features.subtracts, out)


@jitable
def _lists(design: LeftOut, start: int, count: int) -> Array:
    groups = design.samples.size - 1
    return design.edges[start * groups : (start + count) * groups + 1]


@kernel
def _others(samples: Array, members: Array, edges: Array) -> tuple[Array, Array]:
    groups, at = samples.size - 1, 0
    out = np.empty((edges.size - 1) // groups * samples[-1] - (edges[-1] - edges[0]), np.int32)
    ends = np.zeros(edges.size, np.int64)
    for i in range(edges.size - 1):
        low = samples[i % groups]
        for j in range(edges[i], edges[i + 1] + 1):
            high = members[j] if j < edges[i + 1] else samples[i % groups + 1]
            for row in range(high - low):
                put(out, at + row, low + row)
            at, low = at + high - low, high + 1
        ends[i + 1] = at
    return out, ends


@kernel
def _single_lists(samples: Array, paired: bool) -> tuple[Array, Array]:
    groups, n = samples.size - 1, samples[-1]
    members, edges = np.empty(n, np.int32), np.empty((n if paired else n * groups) + 1, np.int64)
    for g in range(groups):
        for row in range(samples[g], samples[g + 1]):
            at = (row - samples[g]) * groups + g if paired else row
            members[at] = row
            for j in range(1 if paired else groups):
                edges[at if paired else row * groups + j] = at + (j > g)
    edges[-1] = n
    return members, edges


@jitable
def single_rows(samples: Array, paired: bool) -> LeftOut:
    """Leave out each row in turn; if `paired`, from every sample at once."""
    (members, edges), n = _single_lists(samples, paired), int(samples[-1])
    shape = Shape(samples[1:] - samples[:-1], n, n, 1, 32, True, False)
    pools = samples[:2] if paired else samples
    return LeftOut(shape, samples, members, edges, pools, pools)


def left_out(samples: Array, owners: Array, strata: Array, pools: Array) -> LeftOut:
    """Leave out units, where row i of the pooled samples belongs to unit ``owners[i]``."""
    sizes, n = np.diff(samples), owners.size
    lists = owners.astype(np.int64) * sizes.size + np.repeat(np.arange(sizes.size), sizes)
    members, edges = group_rows(lists, strata[-1] * sizes.size)
    shape = Shape(sizes, n, n, 1, 16 * (n // int(strata[-1]) + 1), True, False)
    return LeftOut(shape, samples, members, edges, strata, pools)
