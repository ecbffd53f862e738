"""The bootstrap of rows that each stand for so many equal ones."""

import itertools
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats2, Floats3, Ints, Key, empty, kernel, zeros
from restrap.inputs.columns import EXACT
from restrap.kernels.complements import add_totals
from restrap.kernels.labels import group_rows
from restrap.kernels.lists import copy_columns
from restrap.kernels.multinomial import Tally, Totals, visit
from restrap.kernels.vector import get, put
from restrap.schemes.base import Rows
from restrap.schemes.features import Features
from restrap.schemes.jackknife import Jackknife, Remainders
from restrap.schemes.sampler import Sums, shape_of
from restrap.schemes.weighting import Weighting, WeightScheme, several_weightings

_BATCH = 256  # replicates that go down the tree together
_FEW_ROWS = 1 << 13  # up to which the weights of many replicates at once take little memory


class Counts(WeightScheme):
    """Bootstrap as if each row were repeated, in time that depends on the distinct rows.

    Use it for conversions, ratings, data that is mostly zeros, histograms, and quantiles of long
    samples.

    Parameters
    ----------
    counts : array_like of int, or a tuple with one for each sample, optional
        How many rows each row stands for. By default the data's distinct rows are sorted and
        counted.

    Examples
    --------
    >>> result = rs.bootstrap([0, 1], rs.mean, scheme=rs.Counts([950_000, 50_000]), rng=1)
    >>> float(result.estimate), round(float(result.standard_error), 4)
    (0.05, 0.0002)
    """

    has_jackknife = True

    def __init__(self, counts: Any = None) -> None:
        self.counts = counts

    def labels(self) -> dict[str, Any]:
        return {} if self.counts is None else {"counts": self.counts}

    def weighting(self, rows: Rows) -> Weighting:
        if self.counts is None:
            raise ValueError(
                "scheme Counts() takes its counts from the data, which is not given here. Pass "
                "Counts(counts), with the counts of numpy.unique."
            )
        return multinomial(cumulated(rows, 1), rows.edges(), rows.paired)


def cumulated(rows: Rows, least: int) -> Array:
    """Give the running total, from 0, of the counts of the pooled rows."""
    totals = [counts.sum() for counts in rows.labels["counts"]]
    if min(totals) < least:
        raise ValueError(
            f"counts adds up to {min(totals):g} in a sample, but at least {least} are needed."
        )
    if sum(totals) >= EXACT:
        raise ValueError(f"counts adds up to {sum(totals):g}, but must stay below 2**53.")
    return np.concatenate([[0], *rows.labels["counts"]]).cumsum().astype(np.int64)


class _Multinomial(Weighting):
    counted: Ints  # as in `kernels.multinomial`

    @kernel
    def weights(self, key: Key, start: int, count: int) -> Floats2:
        out = zeros((count, self.shape.source), np.float64)
        for r in range(0, count, _BATCH):
            some = out[r : r + _BATCH]
            visit(self.counted, key, start + r, some.shape[0], Tally(some))
        return out

    @kernel
    def tabulate(self, features: Features) -> Sums:
        stored = features.recipe.describe(features.table) if features.recipe else features.stored
        return _MultinomialSums(self.counted, stored)


class _MultinomialSums(Sums):
    counted: Ints
    features: Floats2

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        width = self.features.shape[0]
        for r in range(0, count, _BATCH):
            some = min(_BATCH, count - r)
            sums = zeros((width, some + 7 & -8), np.float64)
            visit(self.counted, key, start + r, some, Totals(self.features, sums))
            copy_columns(sums, 0, some, out[0], r)


def multinomial(counted: Array, samples: Array, paired: bool) -> Weighting:
    parts: list[Weighting] = []
    for low, high in itertools.pairwise(samples.tolist()):
        size, rows = int(counted[high] - counted[low]), high - low
        shape = shape_of(size, rows, 128 if rows <= _FEW_ROWS else 16, min(4 * size, 64 * rows))
        parts.append(_Multinomial(shape, np.array([0, rows]), counted[low : high + 1]))
    return several_weightings(parts, paired)


class Decrements(Weighting):
    """The jackknife of the repeated rows: replicate u counts each row of unit u once less."""

    counted: Ints
    layout: Jackknife

    @kernel
    def weights(self, key: Key, start: int, count: int) -> Floats2:
        counted, edges, groups = self.counted, self.layout.edges, self.samples.size - 1
        out = empty((count, self.shape.source), np.float64)
        for r in range(count):
            own = out[r]
            for row in range(own.size):
                put(own, row, float(get(counted, row + 1) - get(counted, row)))
            for i in range(edges[(start + r) * groups], edges[(start + r + 1) * groups]):
                own[self.layout.members[i]] -= 1
        return out

    @kernel
    def tabulate(self, features: Features) -> Sums:
        stored = features.recipe.describe(features.table) if features.recipe else features.stored
        repeated, counted = empty(stored.shape, np.float64), self.counted
        for f in range(stored.shape[0]):
            for row in range(stored.shape[1]):
                times = get(counted, row + 1) - get(counted, row)
                repeated[f, row] = stored[f, row] * times if times else 0.0
        totals = zeros((self.samples.size - 1, 2, stored.shape[0]), np.float64)
        for g in range(totals.shape[0]):
            add_totals(repeated, self.samples[g], self.samples[g + 1], totals[g])
        return Remainders(self.layout, features, totals, True)


def decrements(
    counted: Array, samples: Array, rows: Array, units: Array, paired: bool
) -> Decrements:
    """Let ``rows[i]`` belong to unit ``units[i]``. Units ascend, and each lies in one sample.

    A row may be listed more than once. If `paired`, the rows are those of the first sample.
    """
    groups, count = samples.size - 1, int(units[-1]) + 1
    if paired:
        lists = (units[:, None] * groups + np.arange(groups)).ravel()
        rows, pools = (rows[:, None] + samples[:-1]).ravel(), np.array([0, count])
    else:
        own = samples.searchsorted(rows, "right") - 1
        lists = units * groups + own
        pools = np.append(units[own.searchsorted(range(groups))], count)
    order, edges = group_rows(lists, count * groups)
    shape = shape_of(np.diff(counted[samples]), samples[-1], 1, 32, regular=False)
    layout = Jackknife(shape, samples, rows[order].astype(np.int32), edges, pools, pools, count)
    return Decrements(shape, samples, counted, layout)
