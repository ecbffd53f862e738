"""Quantiles under `Counts`, each replicate of which follows one path down the tree of binomials."""

import dataclasses
import math

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Ints, Key, empty, kernel
from restrap.estimators.base import Estimator, Reducer
from restrap.estimators.l_statistics import LStatistic
from restrap.kernels.multinomial import descend, row_at
from restrap.kernels.ranks import window
from restrap.kernels.selection import interpolate
from restrap.kernels.stream import fold
from restrap.schemes.counts import Decrements
from restrap.schemes.sampler import Sampler, Shape

_DESCENTS = 256  # replicates that go down the tree together


class SortedQuantiles(Estimator):
    """Quantiles of one variable's counted rows, in independent samples that are each in order."""

    quantiles: list[LStatistic]
    counted: Ints
    decrements: Decrements | None = None  # if that is the sampler

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """Only for the data itself."""
        for i in range(self.terms):
            out[i, to] = _quantile(self, i, table, edges, -1)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _Descents(self, table, samples)

    def under(self, sampler: Sampler) -> Estimator:
        own = sampler if isinstance(sampler, Decrements) else None
        return dataclasses.replace(self, decrements=own)

    def cost(self, shape: Shape) -> float:
        return self.terms * (100 + 50 * math.log2(shape.source))

    def batch(self, shape: Shape) -> int:
        return _DESCENTS

    def stretches(self, samples: Array) -> Array:
        """Cut the positions into stretches, in each of which it is the same which is left out."""
        cuts = self.counted[samples].tolist()
        for each in self.quantiles:
            first, end = cuts[each.group : each.group + 2]
            rank = first + int((end - first - 2) * each.fraction)
            cuts += [rank + 1, min(rank + 2, end)]
        return np.unique(cuts)


@kernel
def _quantile(
    estimator: SortedQuantiles, i: int, table: Floats2, samples: Ints, less: int
) -> float:
    """Compute a quantile of the data, in which the row `less`, if any, counts once less."""
    own, counted = estimator.quantiles[i], estimator.counted
    low, high = samples[own.group], samples[own.group + 1]
    holds = low <= less < high
    gone = counted[less] if holds else counted[high]
    rank = window(own.fraction, False, float(counted[high] - counted[low] - holds))[0]
    lower, upper = counted[low] + int(rank), counted[low] + int(np.ceil(rank))
    first = table[own.column, row_at(counted, low, high, lower + (lower >= gone))]
    second = table[own.column, row_at(counted, low, high, upper + (upper >= gone))]
    return interpolate(first, second, rank - int(rank))


class _Descents(Reducer):
    estimator: SortedQuantiles
    table: Floats2
    samples: Ints

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        estimator = self.estimator
        for i in range(estimator.terms):
            if estimator.decrements:
                rows = estimator.decrements.layout.members
                for r in range(count):
                    out[i, to + r] = _quantile(
                        estimator, i, self.table, self.samples, rows[start + r]
                    )
                continue
            for r in range(0, count, _DESCENTS):
                _descend(self, i, key, start + r, out[i][to + r : to + min(r + _DESCENTS, count)])

    @kernel
    def tolerances(self, eps: float, out: Floats) -> bool:
        """A tie comes from the same two values, so only their interpolation rounds."""
        for i in range(out.size):
            out[i] = 2.0**-50 * abs(_quantile(self.estimator, i, self.table, self.samples, -1))
        return True


@kernel
def _descend(reducer: _Descents, i: int, key: Key, start: int, out: Floats) -> None:
    own, samples = reducer.estimator.quantiles[i], reducer.samples
    low, high = samples[own.group], samples[own.group + 1]
    counted, values = reducer.estimator.counted[low : high + 1], reducer.table[own.column][low:high]
    rank = window(own.fraction, False, float(counted[high - low] - counted[0]))[0]
    rows, tree = empty((2, out.size), np.int64), fold(key, own.group) if samples.size > 2 else key
    last = int(rank > int(rank))
    for j in range(last + 1):
        descend(counted, tree, start, int(rank) + j, rows[j])
    for r in range(out.size):
        out[r] = interpolate(values[rows[0, r]], values[rows[last, r]], rank - int(rank))
