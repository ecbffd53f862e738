"""One cell of a grid: its data sets, and the procedure that each of them is put through."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from restrap.analysis.answers import FLAGS, NEEDED
from restrap.analysis.datasets import HELD, EachDataset, dataset_keys
from restrap.analysis.replicator import Replicator, replicator_of
from restrap.analysis.runs import Analysis
from restrap.analysis.streaming import Execution, streamed
from restrap.api.simulating import datasets_of
from restrap.compiler import Array, Key
from restrap.estimators.base import Estimator
from restrap.inputs.data import Data, spans_of
from restrap.inputs.returned import narrowed
from restrap.parents.base import Parent
from restrap.parents.irregular import irregular_datasets, irregular_example, may_vary
from restrap.parents.reading import example_of
from restrap.schemes.sampler import Sampler, Shape, shape_of
from restrap.schemes.simulated import Stored
from restrap.statistics.problem import Problem

T = TypeVar("T")

# Values that are drawn together when the analysis cannot draw for itself. Users' code is slow, and
# what it draws beyond the need of a worker or a shard is wasted.
_SPAN, _PYTHON_SPAN = 1 << 17, 1 << 14
_WORTH_SKIPPING = 1 << 12  # values of other shards that take longer to draw than one more call
_MOST_HELD = 1 << 21  # values
_USERS_SECONDS = 2e-5  # a guess at one call of a user's compiled function


def replicates(
    replicator: Replicator,
    table: Array,
    key: Key,
    start: int,
    threads: int,
    given: Array | None = None,
) -> Array:
    """Compute and keep a replicator's replicates from `start` on. The first may be `given`."""
    spans = np.array([[*key, start, replicator.count]])
    run = streamed(replicator, table, spans, Execution(True, threads, False), given)
    return run.hold(replicator.count)


def arguments_of(data: Data, table: Array, sizes: Sequence[int]) -> list[Array]:
    """Cut (columns x data sets x rows) into arrays like those of `data`, data sets first."""
    table, arguments = table.reshape(*data.variables, -1, *table.shape[1:]), []
    for sample, rows in zip(data.samples, spans_of(sizes), strict=True):
        widths = [len(array) if array.ndim > len(data.variables) + 1 else 1 for array in sample]
        for array, columns in zip(sample, spans_of(widths), strict=True):
            part = np.moveaxis(table[..., columns, :, rows], (-2, -1), (0, 1))
            part = part.reshape(*part.shape[:2], *array.shape[:-1])
            arguments.append(narrowed(np.array(part, order="C"), array.dtype))
    return arguments


class Procedure:
    """What is done to data sets of one size. It gives rows for each of its `fields`."""

    problem: Problem
    fields: list[str]
    seconds: float  # for one data set: a rough guess, or infinite for users' code
    python: bool  # whether users' code keeps it from threads
    raw = False  # whether it takes data sets in their own dtype and with their gaps
    least = 1  # the rows that each sample needs

    def outputs(self) -> int:
        return self.problem.outputs

    def batch(self, shape: Shape) -> int:
        """Count the data sets that it should be given together."""
        return 1

    def stored(self, shape: Shape, data: Array) -> Sampler:
        """Make a sampler of data sets that have been drawn already."""
        return Stored(shape, data)

    def apply(self, datasets: Sampler, key: Key, start: int, numbers: Array, threads: int) -> Array:
        """Give (fields x outputs x data sets) for a sampler's data sets from `start` on.

        Their `numbers` in the study decide how each is resampled.
        """
        raise NotImplementedError


@dataclasses.dataclass
class Analysed(Procedure):
    """Runs an analysis in compiled code.

    The rows are its diagnostics, the columns `picks` of its answers, and the values of `extras`.
    """

    problem: Problem
    fields: list[str]
    analysis: Analysis
    picks: list[int]
    extras: list[Estimator] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        estimators = [self.problem.estimator, *self.extras]
        self.python = self.analysis.python or any(each.is_python() for each in estimators)
        users = sum(each.is_users() for each in estimators)
        self.nanoseconds = 1e9 * (self.analysis.seconds + users * _USERS_SECONDS)
        self.seconds = math.inf if users else self.analysis.seconds
        self.least = max(self.problem.least(), 2)

    def answers(
        self, datasets: Sampler, key: Key, start: int, numbers: Array, threads: int
    ) -> Array:
        problem, picks = self.problem, np.array([NEEDED, FLAGS, *self.picks])
        heights = [max(len(problem.table) // each.columns, 1) * each.terms for each in self.extras]
        each = EachDataset(
            columns=1 << 40,  # so that it takes all the variables at once
            terms=problem.outputs * picks.size + sum(heights),
            analysis=self.analysis,
            runner=HELD,
            key=dataset_keys(key),
            first=start,
            numbers=numbers,
            outputs=problem.outputs,
            picks=picks,
            extras=self.extras,
            nanoseconds=self.nanoseconds + 10 * datasets.shape.length,
        )
        replicator = replicator_of(each, datasets, self.analysis.replicator.samples, numbers.size)
        values = replicates(replicator, problem.table, key, start, threads)
        return values.reshape(-1, problem.outputs, numbers.size)

    def apply(self, datasets: Sampler, key: Key, start: int, numbers: Array, threads: int) -> Array:
        return self.answers(datasets, key, start, numbers, threads)[:, order_of(self.problem)]


def order_of(problem: Problem) -> Array:
    """Give the estimator's output for each value that users see."""
    return np.ravel(problem.shaped(np.arange(problem.outputs)))


class Simulation:
    """A procedure, and a sampler of `count` data sets for it."""

    irregular = False  # whether the data sets vary in size

    def __init__(self, procedure: Procedure, datasets: Sampler, count: int) -> None:
        self.procedure, self.datasets, self.count = procedure, datasets, count
        self.slow_draws = self.irregular or datasets.is_python()
        self.python = procedure.python or self.slow_draws
        self.unseeded = datasets.is_unseeded()
        self.batch = procedure.batch(datasets.shape)
        self.per_dataset = datasets.shape.length * len(procedure.problem.table)  # values
        self.latest: tuple[Any, Any] = None, None  # which span was drawn last, and its data

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"latest": (None, None)}

    def most(self) -> int:
        """Count the data sets that may be asked for at once."""
        outcomes = len(self.procedure.fields) * self.procedure.outputs()
        return max(_MOST_HELD // max(outcomes, self.per_dataset // 4), 1)

    def release(self) -> None:
        """Free what was kept for the next data sets."""
        self.latest = None, None

    def values(self, key: Key, numbers: range, threads: int) -> Array:
        """Give (fields x outputs x data sets)."""
        procedure, datasets, listed = self.procedure, self.datasets, _listed(numbers)
        if numbers.step == 1 and not (procedure.raw or datasets.is_python()):
            return procedure.apply(datasets, key, numbers.start, listed, threads)
        # A Python parent stays in the calling thread, but the analysis of its data sets need not.
        parts = [data[:, own] for data, own in self._spans(self._draw, key, numbers)]
        data = np.concatenate(parts, axis=1).reshape(len(parts[0]), -1)
        stored = procedure.stored(datasets.shape, np.ascontiguousarray(data))
        return procedure.apply(stored, key, 0, listed, threads)

    def _draw(self, key: Key, start: int, count: int) -> Array:
        datasets, table = self.datasets, self.procedure.problem.table
        if self.procedure.raw:
            data = datasets.datasets(table, key, start, count)[0]
        else:
            data = datasets.resample(table, key, start, count, True)[0]
        return data.reshape(len(data), count, -1)

    def _span(self, step: int) -> int:
        """Count the data sets to draw together, when every `step`-th is wanted.

        Those of one tile come from one generator in turn, so that none of them can be skipped.
        """
        tile, slow = self.datasets.shape.tile, self.slow_draws and not self.unseeded
        if self.unseeded and self.batch > 1:  # SciPy calls an rvs once for each batch
            return self.batch
        if step > tile and (slow or step * self.per_dataset >= _WORTH_SKIPPING):
            return 1
        return max((_PYTHON_SPAN if slow else _SPAN) // self.per_dataset // tile, 1) * tile

    def _spans(
        self, draw: Callable[[Key, int, int], T], key: Key, numbers: range
    ) -> Iterator[tuple[T, Array]]:
        """Draw each span that holds some of the data sets, and say where in it they are."""
        listed, span = _listed(numbers), self._span(numbers.step)
        for own in np.split(listed, np.flatnonzero(np.diff(listed // span)) + 1):
            start = int(own[0] - own[0] % span)
            known, data = self.latest
            if known != (draw, key, start, span):
                data = draw(key, start, min(span, self.count - start))
                self.latest = (draw, key, start, span), data
            yield data, own - start


def _listed(numbers: range) -> Array:
    return np.arange(numbers.start, numbers.stop, numbers.step, dtype=np.int64)


class FromParents(Simulation):
    """A function may give data sets of any size. Each size then gets a procedure of its own."""

    def __init__(
        self,
        prepare: Callable[[tuple[Any, ...]], Procedure],
        parents: list[Parent],
        sizes: tuple[int, ...],
        count: int,
    ) -> None:
        self.prepare, self.parents, self.sizes = prepare, parents, sizes
        self.procedures: dict[tuple[int, ...], Procedure] = {}
        try:
            example = example_of(parents, sizes)
        except ValueError:
            example, self.irregular = irregular_example(parents, sizes), True
            if not example:
                raise
        procedure = prepare(example)
        if self.irregular:
            tile = max(parent.tile(size) for parent, size in zip(parents, sizes, strict=True))
            datasets = Sampler(_shape(procedure.problem.data.sizes, tile))
        else:
            datasets = datasets_of(procedure.problem, parents, sizes)
        super().__init__(procedure, datasets, count)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"procedures": {}}

    def release(self) -> None:
        super().release()
        self.procedures = {}

    def values(self, key: Key, numbers: range, threads: int) -> Array:
        if not self.irregular:
            try:
                return super().values(key, numbers, threads)
            except ValueError:
                if not self._varies(key, numbers):
                    raise
            self.irregular = True
        return self._by_size(key, numbers, threads)

    def _varies(self, key: Key, numbers: range) -> bool:
        """Say whether some of these data sets have another size than the example had."""
        if self.unseeded or not any(map(may_vary, self.parents)):
            return False
        spans = self._spans(self._draw_each, key, numbers)
        regular = self.procedure.problem.data.sizes
        return any(sizes != regular for drawn, _ in spans for sizes, _ in drawn)

    def _draw_each(self, key: Key, start: int, count: int) -> list[tuple[tuple[int, ...], Array]]:
        problem, raw = self.procedure.problem, self.procedure.raw
        layout = len(problem.data.sizes), len(problem.table)
        return irregular_datasets(self.parents, self.sizes, key, start, count, *layout, raw)

    def _by_size(self, key: Key, numbers: range, threads: int) -> Array:
        spans = self._spans(self._draw_each, key, numbers)
        drawn = [each[i] for each, own in spans for i in own.tolist()]
        places = defaultdict(list)
        for place, (sizes, _) in enumerate(drawn):
            if min(sizes) >= self.procedure.least:  # or else it has no values
                places[sizes].append(place)
        found, listed = [], _listed(numbers)
        for sizes, own in places.items():
            data = np.hstack([drawn[place][1] for place in own])
            procedure = self._procedure(sizes, drawn[own[0]][1])
            stored = procedure.stored(_shape(sizes, 1), np.ascontiguousarray(data))
            found.append((own, procedure.apply(stored, key, 0, listed[own], threads)))
        values = np.full((len(self.procedure.fields), self.procedure.outputs(), len(drawn)), np.nan)
        for own, part in found:
            values[..., own] = part
        return values

    def _procedure(self, sizes: tuple[int, ...], table: Array) -> Procedure:
        procedures = self.procedures  # which another thread may release
        if sizes not in procedures:
            arguments = arguments_of(self.procedure.problem.data, table[:, None], sizes)
            procedures[sizes] = self.prepare(tuple(each[0] for each in arguments))
        return procedures[sizes]


def _shape(sizes: tuple[int, ...], tile: int) -> Shape:
    return shape_of(sizes, sum(sizes), tile, sum(sizes))
