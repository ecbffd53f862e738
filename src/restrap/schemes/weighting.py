"""Schemes and samplers that give each row a weight, rather than list the rows drawn."""

from collections.abc import Sequence

import numpy as np

from restrap.compiler import Bytes3, Floats2, Indices, Ints, Key, empty, interpreted, kernel, zeros
from restrap.kernels.lists import copy_columns
from restrap.kernels.stream import fold
from restrap.kernels.vector import get, load, put, store, view
from restrap.schemes.base import Rows, Scheme
from restrap.schemes.features import Features
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Sums
from restrap.schemes.several import Several, several


class Weighting(Sampler):
    """The weights of a sample add up to its size in the shape."""

    samples: Ints  # their edges among the rows

    @interpreted
    def weights(self, key: Key, start: int, count: int) -> Floats2:
        """Give the weights (replicates x rows) of some replicates."""
        raise NotImplementedError

    @kernel
    def sheets(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        """Like `counts`, but with the eight bytes of a double for each weight."""
        weights, low = self.weights(key, start, count), self.samples[group]
        n = self.samples[group + 1] - low
        out = zeros((width // 16, n, 128), np.uint8)
        for r in range(count):
            for i in range(n):
                weight = view(load(weights, r * weights.shape[1] + low + i, 1), np.uint8)
                store(out, 8 * ((r & -16) * n + 16 * i + (r & 15)), weight)
        return out

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        """Repeat the rows, in their own order. This is only for weights that are whole numbers."""
        weights, sizes = self.weights(key, start, count), self.shape.sizes
        out = empty(count * self.shape.length, np.int32)
        edges = zeros(count * sizes.size + 1, np.int64)
        samples, at = self.samples, 0
        for i in range(count * sizes.size):
            for row in range(samples[i % sizes.size], samples[i % sizes.size + 1]):
                times = int(get(weights, i // sizes.size * weights.shape[1] + row))
                for j in range(at, at + times):
                    put(out, j, row)
                at += times
            edges[i + 1] = at
        return out[:at], edges

    def can_rank(self) -> bool:
        return False


class _SeveralWeights(Weighting):
    joined: Several
    parts: list[Weighting]

    @kernel
    def weights(self, key: Key, start: int, count: int) -> Floats2:
        out = empty((count, self.shape.source), np.float64)
        for j in range(len(self.parts)):
            own = self.parts[j].weights(key if self.joined.together else fold(key, j), start, count)
            copy_columns(own, 0, own.shape[1], out, get(self.samples, j))
        return out

    @kernel
    def sheets(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        own = key if self.joined.together else fold(key, group)
        return self.parts[group].sheets(0, own, start, count, width)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        return self.joined.tabulate(features)


def several_weightings(parts: Sequence[Weighting], together: bool) -> Weighting:
    joined = several(parts, together)
    if not isinstance(joined, Several):
        return parts[0]
    return _SeveralWeights(joined.shape, joined.edges, joined, list(parts))


class SumsOnly(Sampler):
    """Gives another's sums and no resamples, so a replicate whose sums cancel is left as NaN."""

    weighting: Weighting
    ranks: bool = False  # whether its `counts` will be read only by `running.counts_of`

    @kernel
    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        return self.weighting.sheets(group, key, start, count, width)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        return self.weighting.tabulate(features)

    @kernel
    def resample(
        self, table: Floats2, key: Key, start: int, count: int, ordered: bool
    ) -> tuple[Floats2, Ints]:
        return table, empty(0, np.int64)

    def can_rank(self) -> bool:
        return self.ranks


class WeightScheme(Scheme):
    """A scheme whose replicates are weighted statistics: see `analysis.weighted`."""

    def weighting(self, rows: Rows) -> Weighting:
        raise NotImplementedError

    def bootstrap(self, rows: Rows) -> Sampler:
        raise ValueError(f"scheme {self} is only for bootstrap and weights, called from Python.")

    def jackknife(self, rows: Rows) -> Jackknife:
        raise ValueError(f"scheme {self} is only for bootstrap and weights, not for a jackknife.")
