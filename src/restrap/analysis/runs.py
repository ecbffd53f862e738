"""What an analysis asks of its replicates, and the answers when they are all held in one thread.

`streaming` gives the same answers for runs that are long, shared among workers, or not kept.
"""

import numpy as np

from restrap.analysis import ties
from restrap.analysis.answers import AT_LEAST, AT_MOST, COUNT, ESTIMATE
from restrap.analysis.replicator import Replicator, Source, prepare
from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Key,
    Record,
    empty,
    inline,
    interpreted,
    kernel,
    zeros,
)
from restrap.kernels.moments import add_moments, merge
from restrap.kernels.selection import quantile
from restrap.kernels.vector import get, put

# What `summarise` is to find, as bits. With FOLDED, the tails are those of the sizes.
MOMENTS, TAILS, FOLDED = 1, 2, 4


class Analysis(Record):
    """All that the answers depend on but the data and the key."""

    replicator: Replicator
    width: int  # of the table of answers
    seconds: float  # a rough guess for one data set
    python: bool  # whether users' code keeps it from threads

    @kernel
    def conclude(
        self, runner: "Runner", table: Floats2, key: Key, values: Floats2, answers: Floats2
    ) -> None:
        """Fill in the answers, of which the estimate is there already."""

    @kernel
    def levels(self, answers: Floats2, counted: Floats2, position: int) -> Floats2:
        """Give the levels of the quantiles (outputs x levels) that one of its intervals needs."""
        return empty((answers.shape[0], 0), np.float64)


class Run(Record):
    @interpreted
    def summarise(self, wanted: int, analysis: Analysis | None, answers: Floats2) -> None:
        """Fill in some answers. The first quantiles to be asked for will be the `analysis`'s."""
        raise NotImplementedError

    @interpreted
    def quantiles(self, levels: Floats2, answers: Floats2) -> None:
        """Replace each level by that linear quantile. `answers` holds the counts."""
        raise NotImplementedError

    @interpreted
    def studentized(self, errors: Replicator, answers: Floats2) -> "Run":
        """Give the run of each replicate's distance from the estimate, in its own errors."""
        raise NotImplementedError


class Runner(Record):
    @kernel
    def begin(self, replicator: Replicator, table: Floats2, key: Key, values: Floats2) -> Run:
        """Start a run, for which `values` has room."""
        return _held(replicator, table, _one_span(key, replicator.count), values, None, values[0])

    @kernel
    def replicate(self, replicator: Replicator, table: Floats2, out: Floats2) -> None:
        """Compute all the replicates of a sampler that needs no key."""
        prepare(replicator.estimator, replicator.sampler, table, replicator.samples).fill(
            Key(0, 0), 0, replicator.count, out, 0
        )


@inline
def _one_span(key: Key, count: int) -> Array:
    spans = empty((1, 4), np.int64)
    for i in range(4):
        put(spans, i, (key.low, key.high, np.int64(0), count)[i])
    return spans


@kernel
def _held(
    replicator: Replicator,
    table: Floats2,
    spans: Ints2,
    values: Floats2,
    base: Source | None,
    estimate: Floats,
) -> Run:
    reducer = prepare(replicator.estimator, replicator.sampler, table, replicator.samples)
    source = Source(replicator, table, reducer, spans, values, replicator.count, base, estimate)
    return _Held(source, zeros(1, np.int64))


@inline
def column_of(answers: Array, column: int) -> Array:
    out = empty(answers.shape[0], np.float64)
    for row in range(out.size):
        put(out, row, get(answers, row * answers.shape[1] + column))
    return out


@inline
def rank_of(level: float, defined: float) -> float:
    """Give a quantile's position, which must not miss a whole rank by rounding alone."""
    position = level * (defined - 1)
    nearest = np.floor(position + 0.5)
    return nearest if abs(position - nearest) <= 1e-15 * defined else position


class _Held(Run):
    source: Source
    drawn: Ints  # 1 once its values are there, from the first summary or beside their errors

    @kernel
    def summarise(self, wanted: int, analysis: Analysis | None, answers: Floats2) -> None:
        source, values = self.source, self.source.values
        step, count = source.replicator.step, values.shape[1]
        if not get(self.drawn, 0):
            source.draw(0, count, values, 0)
            put(self.drawn, 0, 1)
        if wanted & MOMENTS:  # range by range, as threads would, so that every bit agrees
            parts = zeros(((count + step - 1) // step, values.shape[0], 3), np.float64)
            estimate = column_of(answers, ESTIMATE)
            for i in range(parts.shape[0]):
                add_moments(values, i * step, min(i * step + step, count), estimate, parts[i])
            merge(answers, parts)
        if wanted & TAILS:
            tails = zeros((answers.shape[0], 3), np.int64)
            bounded = ties.find_tolerances(source, answers)
            ties.count_tails(
                source, values, 0, count, 0, answers, bounded, wanted & FOLDED != 0, tails
            )
            for row in range(answers.shape[0]):
                put(answers[row], COUNT, get(tails, 3 * row + ties.DEFINED))
                put(answers[row], AT_MOST, get(tails, 3 * row + ties.AT_MOST))
                put(answers[row], AT_LEAST, get(tails, 3 * row + ties.AT_LEAST))

    @kernel
    def quantiles(self, levels: Floats2, answers: Floats2) -> None:
        for i in range(levels.size):
            row = i // levels.shape[1]
            defined = get(answers, row * answers.shape[1] + COUNT)
            put(
                levels,
                i,
                quantile(self.source.values[row], int(defined), rank_of(get(levels, i), defined)),
            )

    @kernel
    def studentized(self, errors: Replicator, answers: Floats2) -> Run:
        """The pivots must be summarised before this run is."""
        own, known = self.source, self.source.known * get(self.drawn, 0)
        base = Source(
            own.replicator, own.table, own.reducer, own.spans, own.values, known, None, own.estimate
        )
        pivots = empty(own.values.shape, np.float64)
        put(self.drawn, 0, 1)
        return _held(errors, own.table, own.spans, pivots, base, column_of(answers, ESTIMATE))
