"""Joining parent distributions to a statistic, by way of one example, and analysing many data sets."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from restrap.analysis import diagnostics
from restrap.analysis.answers import FLAGS, NEEDED
from restrap.analysis.datasets import HELD, EachDataset, dataset_keys
from restrap.analysis.problem import Problem, problem_of
from restrap.analysis.runs import Analysis
from restrap.analysis.streaming import Execution, streamed
from restrap.compiler import Array, Key
from restrap.estimators.base import Estimator
from restrap.estimators.called import Called
from restrap.inputs.arguments import whole
from restrap.parallel import in_process
from restrap.parents.base import Parent
from restrap.parents.reading import example_of
from restrap.schemes.sampler import Sampler
from restrap.schemes.simulated import Simulated, Stored, simulated
from restrap.statistics.base import Statistic
from restrap.statistics.bind import bind
from restrap.statistics.bound import Bound
from restrap.statistics.one_sample import preferring_built_in

_WAVE = 1 << 20  # values that are held at once
_NOTABLE = 0.05  # the share of data sets in which something must be doubtful for a warning


def bind_example(
    parents: list[Parent],
    sizes: tuple[int, ...],
    statistic: Any,
    paired: bool | None = None,
    **reading: Any,
) -> Bound:
    """By default, the columns that one parent gives to a user's function share their rows."""
    statistic = preferring_built_in(statistic)
    built_in = statistic if isinstance(statistic, Statistic) else None
    whole(
        min(sizes), "size", max(reading.setdefault("least", 1), built_in.least if built_in else 1)
    )
    arrays = example_of(parents, sizes)
    if paired is None:
        paired = len(parents) == 1 and built_in is None
    if not isinstance(getattr(built_in, "inner", built_in), Statistic):
        reading["nan_policy"] = "propagate"  # gaps are judged in the data sets that count
    return bind(arrays, statistic, paired=paired, argument="parent", simulated=True, **reading)


def datasets_of(bound: Bound, parents: list[Parent], sizes: tuple[int, ...]) -> Simulated:
    return simulated(
        parents, sizes, bound.data.sizes, len(bound.table) // math.prod(bound.data.variables)
    )


def for_parents(bound: Bound, parents: list[Parent], nan_policy: str | None) -> Any:
    """Give the estimator for simulated data sets, whose dtype and gaps are the parents' own."""
    estimator = bound.estimator
    if not isinstance(estimator, Called):
        return estimator
    dtypes = (
        [None] * len(estimator.dtypes)
        if any(parent.unseeded for parent in parents)
        else estimator.dtypes
    )
    return dataclasses.replace(estimator, packed=False, drawn_policy=nan_policy, dtypes=dtypes)


def each_dataset(
    analysis: Analysis,
    outputs: int,
    picks: Sequence[int],
    datasets: Sampler,
    key: Key,
    count: int,
    extras: Sequence[Estimator] = (),
) -> Problem:
    """Its replicates are, for each of `picks`, `extras` and the diagnostics, a row for each output."""
    columns, picked = (
        1 << 40,
        np.array([NEEDED, FLAGS, *picks]),
    )  # it takes all the variables at once
    terms = outputs * (picked.size + len(extras))
    nanoseconds = 1e9 * analysis.seconds + 10 * datasets.shape.length
    each = EachDataset(
        columns,
        terms,
        analysis,
        HELD,
        dataset_keys(key),
        outputs,
        picked,
        list(extras),
        nanoseconds,
    )
    return problem_of(each, datasets, analysis.problem.samples, count)


def _part(
    problem: Problem,
    table: Array,
    key: Key,
    start: int,
    count: int,
    execution: Execution,
    given: Array | None = None,
) -> Array:
    own = dataclasses.replace(problem, count=count)
    return streamed(
        own,
        table,
        np.array([[*key, start, count]]),
        dataclasses.replace(execution, keep=True),
        given,
    ).hold(count)


def waves(
    problem: Problem, table: Array, key: Key, execution: Execution, given: Array | None = None
) -> Iterator[Array]:
    """Give the replicates in blocks whose size does not depend on the workers."""
    sampler, step = problem.sampler, max(problem.step, problem.sampler.shape.tile)
    # A Python parent stays in the calling thread, but the analysis of its data sets need not.
    ahead = (
        sampler.is_python()
        and not problem.estimator.is_python()
        and in_process(execution.workers, True)
    )
    per_dataset = max(problem.outputs, sampler.shape.length * len(table) // 4 * sampler.is_python())
    size = max(_WAVE // per_dataset // step, 1) * step
    for start in range(0, problem.count, size):
        count, own = min(size, problem.count - start), problem
        if ahead:
            stored = Stored(
                sampler.shape, sampler.resample(table, key, start, count, True)[0], start
            )
            own = dataclasses.replace(problem, sampler=stored, python=False)
        yield _part(own, table, key, start, count, execution, None if start else given)


class Doubts:
    """Counts the data sets whose analysis raised each flag."""

    def __init__(self) -> None:
        self.counts, self.total, self.needed = np.zeros(16, np.int64), 0, 0.0

    def split(self, block: Array, outputs: int) -> Array:
        """Take the diagnostics from a block of `each_dataset`, and give the rest in three axes."""
        block = block.reshape(-1, outputs, block.shape[1])
        flags = np.bitwise_or.reduce(block[1].astype(np.int64))
        self.counts += (flags[flags > 0, None] >> np.arange(16) & 1).sum(axis=0)
        self.total, self.needed = self.total + flags.size, max(self.needed, block[0].max())
        return block[2:]

    def report(self, name: str) -> None:
        for bit in np.flatnonzero(self.counts > _NOTABLE * self.total).tolist():
            for text in diagnostics.describe(1 << bit, name, "Some", self.needed, "Some"):
                diagnostics.warn(f"In {self.counts[bit]:,} of {self.total:,} data sets: {text}")
