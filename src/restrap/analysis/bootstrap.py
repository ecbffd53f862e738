"""The analysis of a bootstrap: standard errors, intervals, and what is doubtful about them."""

import math

import numpy as np

from restrap.analysis.answers import (
    ACCELERATION,
    COUNT,
    ERROR,
    ERRORS_LOST,
    ESTIMATE,
    FIRST,
    LOST,
    MOSTLY_UNDEFINED,
    NEEDED,
    OFF_CENTRE,
    OFFSET,
    ONE_SIDED,
    TOO_FEW,
    UNBOUNDED,
)
from restrap.analysis.diagnostics import flag_undefined, raise_flag
from restrap.analysis.influence import acceleration
from restrap.analysis.intervals import BCA, STUDENTIZED, find_levels, find_limits
from restrap.analysis.replicator import VARIABLES_AT_ONCE, Replicator, prepare
from restrap.analysis.runs import MOMENTS, TAILS, Analysis, Runner
from restrap.compiler import Floats, Floats2, Ints, Key, empty, kernel, zeros
from restrap.estimators.base import Estimator
from restrap.kernels.moments import spread
from restrap.kernels.vector import get, put
from restrap.schemes.jackknife import Jackknife

# An estimate is this many standard errors from its replicates' mean only if the scheme is wrong for
# it, so long as there are enough replicates to know that error. A maximum's is under one.
_FAR, _ENOUGH = 3.0, 30


class Summaries(Analysis):
    """The mean and the spread of a sampling distribution."""

    @kernel
    def conclude(
        self, runner: Runner, table: Floats2, key: Key, values: Floats2, answers: Floats2
    ) -> None:
        runner.begin(self.replicator, table, key, values).summarise(MOMENTS, self, answers)
        flag_undefined(self.replicator.count, answers)


class Intervals(Analysis):
    methods: Ints
    ends: Floats2  # from `intervals.ends`
    jackknife: Replicator | None  # if BCa is wanted
    layout: Jackknife | None
    repeats: Floats  # for how many units each of the jackknife's stands; empty if for one
    errors: (
        Replicator | None
    )  # each replicate's standard error, if the studentized interval is wanted
    own_error: Estimator | None  # the estimate's; without it, that of the bootstrap stands in

    @kernel
    def levels(self, answers: Floats2, counted: Floats2, position: int) -> Floats2:
        return find_levels(get(self.methods, position), self.ends, answers, counted)

    @kernel
    def conclude(
        self, runner: Runner, table: Floats2, key: Key, values: Floats2, answers: Floats2
    ) -> None:
        if self.jackknife and self.layout:
            _accelerate(self.jackknife, self.layout, self.repeats, runner, table, answers)
        run, first = runner.begin(self.replicator, table, key, values), get(self.methods, 0)
        pivots, of_pivots = run, answers
        if self.errors:  # first, since the errors' pass gives the replicates too
            pivots = run.studentized(self.errors, answers)
            of_pivots = zeros((answers.shape[0], FIRST), np.float64)
            pivots.summarise(MOMENTS, self if first == STUDENTIZED else None, of_pivots)
        run.summarise(
            MOMENTS | TAILS if self.jackknife else MOMENTS,
            None if first == STUDENTIZED else self,
            answers,
        )
        flag_undefined(self.replicator.count, answers)
        if self.errors:
            _own_errors(self, table, of_pivots, answers)
        for i in range(self.methods.size):
            method = get(self.methods, i)
            counted = of_pivots if method == STUDENTIZED else answers
            found = self.levels(answers, counted, i)
            (pivots if method == STUDENTIZED else run).quantiles(found, counted)
            if method == STUDENTIZED:
                _review_unbounded(self, table, found, answers)
            find_limits(method, self.ends, found, answers, FIRST + 2 * i)
            _review(method, self.replicator.count, counted, answers, FIRST + 2 * i)


@kernel
def _accelerate(
    jackknife: Replicator,
    layout: Jackknife,
    repeats: Floats,
    runner: Runner,
    table: Floats2,
    answers: Floats2,
) -> None:
    values = empty((answers.shape[0], layout.n_units), np.float64)
    runner.replicate(jackknife, table, values)
    for row in range(answers.shape[0]):
        found = acceleration(values[row], layout.strata, layout.pools, repeats)
        put(answers[row], ACCELERATION, found)


@kernel
def _own_errors(analysis: Intervals, table: Floats2, of_pivots: Floats2, answers: Floats2) -> None:
    """Fill in the estimate's own error, and count the replicates that have none."""
    outputs, errors = answers.shape[0], empty((answers.shape[0], 1), np.float64)
    own, samples = analysis.own_error, analysis.replicator.samples
    if own:
        for v in range(0, outputs // own.terms, VARIABLES_AT_ONCE):
            end = v + VARIABLES_AT_ONCE
            some = errors[v * own.terms : end * own.terms]
            own.evaluate(table[v * own.columns : end * own.columns], samples, 1, False, some, 0)
    for row in range(outputs):
        answers[row, ERROR] = errors[row, 0] if own else spread(answers, row)
        answers[row, LOST] = answers[row, COUNT] - of_pivots[row, COUNT]


@kernel
def _review_unbounded(
    analysis: Intervals, table: Floats2, found: Floats2, answers: Floats2
) -> None:
    """Flag infinite quantiles of the pivots, unless the statistic varies only by rounding.

    Then, as for the correlation of a straight line, pivots are noise, and normal ones stand in.
    """
    replicator, bounds, known = analysis.replicator, zeros(answers.shape[0], np.float64), False
    for i in range(found.size):
        own, rounding = answers[i // 2], replicator.rounding
        if not (math.isinf(get(found, i)) and own[ERROR]):
            continue
        if not known:
            reducer = prepare(replicator.estimator, replicator.sampler, table, replicator.samples)
            reducer.tolerances(rounding.eps, bounds)
            known = True
        if own[ERROR] <= (bounds[i // 2] or rounding.relative * abs(own[ESTIMATE])) < np.inf:
            put(found, i, -analysis.ends[i % 2, 1])
        else:
            raise_flag(own, UNBOUNDED)


@kernel
def _review(method: int, count: int, counted: Floats2, answers: Floats2, column: int) -> None:
    """Flag what is doubtful about an interval, and withdraw one that most replicates lack."""
    for row in range(answers.shape[0]):
        own = answers[row]
        if 2 * get(counted, row * counted.shape[1] + COUNT) < count:
            put(own, column, np.nan)
            put(own, column + 1, np.nan)
            raise_flag(own, MOSTLY_UNDEFINED)
            continue
        undefined = math.isnan(get(own, column)) or math.isnan(get(own, column + 1))
        offset = abs(get(own, OFFSET))
        far = (
            offset > _FAR * spread(answers, row) + 1e-9 * abs(get(own, ESTIMATE))
            and get(own, COUNT) >= _ENOUGH
        )
        flags = (
            TOO_FEW * (get(own, NEEDED) > 0) + ERRORS_LOST * (get(own, LOST) > 0) + OFF_CENTRE * far
        )
        raise_flag(own, flags + ONE_SIDED * (method == BCA and undefined))
