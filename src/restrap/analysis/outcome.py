"""Running an analysis from Python, and the handle that a result keeps for later questions."""

import dataclasses
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, cast

import numpy as np

from restrap.analysis.answers import ACCELERATION, ESTIMATE, FLAGS, NORM
from restrap.analysis.bootstrap import Intervals
from restrap.analysis.datasets import HELD, EachBlock, analyse
from restrap.analysis.influence import acceleration
from restrap.analysis.replicator import VARIABLES_AT_ONCE, Replicator
from restrap.analysis.runs import Analysis, Run, Runner
from restrap.analysis.streaming import (
    LONG,
    Execution,
    Streamed,
    all_replicates,
    one_span,
    streamed,
)
from restrap.compiler import Array, Floats2, Key, interpreted
from restrap.compiler.calls import once
from restrap.estimators.base import estimate
from restrap.estimators.called import Called
from restrap.inputs.arguments import check_kept
from restrap.parallel import Progress, in_process
from restrap.parallel.compiled import share
from restrap.schemes.simulated import Simulated
from restrap.statistics.problem import Problem

_SMALL = 5e-4  # seconds of work that would not repay starting threads
_STEADY = 20  # calls that give one value, after which a function is taken not to be random
_REPLAYED = 16  # replicates of a parent that are drawn again, to see whether it has changed
_SHORT = 0.05  # seconds for which Ctrl-C may wait


class _Streamer(Runner):
    """Gives an analysis one run, and remembers its jackknife for later intervals."""

    run: Streamed
    jackknife: Any = None

    @interpreted
    def begin(self, replicator: Replicator, table: Floats2, key: Key, values: Floats2) -> Run:
        return self.run

    @interpreted
    def replicate(self, replicator: Replicator, table: Floats2, out: Floats2) -> None:
        if self.jackknife is None:
            self.jackknife = all_replicates(replicator, self.run.recipe.table, self.run.execution)
        out[:] = self.jackknife


class Outcome:
    """The answers of one analysis, and its replicates."""

    def __init__(
        self,
        problem: Problem,
        analysis: Analysis,
        key: Key,
        execution: Execution,
        plan: Any = None,
        spans: Array | None = None,
        given: Array | None = None,
    ) -> None:
        """`plan` makes further analyses. `spans` and `given` are for a run that continues one."""
        self.problem = problem
        self.analysis = analysis
        self.key = key
        self.execution = execution
        self.plan, self._spans = plan, spans
        replicator, self.answers = analysis.replicator, np.zeros((problem.outputs, analysis.width))
        self.count = replicator.count
        self.values: Any = given  # None if they are not held
        if (known := problem.known_estimate) is not None:
            self.answers[:, ESTIMATE] = known
        seconds, size = analysis.seconds, replicator.count * replicator.outputs
        simple = (
            spans is None
            and not (analysis.python or execution.progress)
            and in_process(execution.workers)
        )
        brief = simple and (seconds < _SMALL or (seconds < _SHORT and execution.threads() == 1))
        if problem.quick and seconds < _SHORT / 2 and spans is None and not execution.progress:
            # Its calls stay in this thread anyway, and end too soon to need a progress bar.
            brief = in_process(execution.workers, True)
        if brief and size <= LONG:
            self.values = np.empty((replicator.outputs, replicator.count))
            self.flags = analyse(
                analysis, HELD, problem.table, key, known is None, self.values, self.answers
            )
        elif simple and self._suits_blocks():
            self._run_blocks()
        else:
            self.flags = self._stream(analysis, self.answers, known is None)
            self.values = self.run.values if self.run.kept else None

    def _suits_blocks(self) -> bool:
        replicator = self.analysis.replicator
        blocks = len(self.problem.table) // (VARIABLES_AT_ONCE * replicator.estimator.columns)
        fits = self.execution.keep and replicator.count <= LONG and replicator.sampler.has_rows
        return (
            fits
            and blocks >= 2 * self.execution.threads()
            and self.analysis.seconds < 4 * _SHORT * blocks
        )

    def _run_blocks(self) -> None:
        replicator = self.analysis.replicator
        check_kept(replicator.count * replicator.outputs, "n_resamples")
        self.values, self.answers[:] = np.empty((replicator.outputs, replicator.count)), 0
        job = EachBlock(
            self.analysis, HELD, self.problem.table, self.key, self.values, self.answers
        )
        blocks = -(-replicator.outputs // (VARIABLES_AT_ONCE * replicator.estimator.terms))
        with closing(Progress(blocks, "blocks", self.execution.progress)) as bar:
            share(job, blocks, self.execution.threads(), self.analysis.seconds / blocks, bar.reach)
        self.flags = int(np.bitwise_or.reduce(self.answers[:, FLAGS].astype(np.int64)))

    @once
    def _streamer(self) -> _Streamer:
        spans = one_span(self.key, self.count) if self._spans is None else self._spans
        replicator, table = self.analysis.replicator, self.problem.table
        return _Streamer(streamed(replicator, table, spans, self.execution, self.values))

    @property
    def run(self) -> Streamed:
        return self._streamer.run

    @once
    def _lock(self) -> Any:
        return threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def reopened(self) -> AbstractContextManager[Streamed]:
        """Lend the run for a later question, which draws again any replicates that are not held."""
        if self.values is None:
            self.check_function()
        return self._lent()

    @contextmanager
    def _lent(self) -> Iterator[Streamed]:
        """Lend the run to one thread at a time, since a question may fill in its arrays."""
        with self._lock:
            try:
                yield self.run
            finally:
                self.run.detach()
                self.execution = self.run.execution

    def _stream(self, analysis: Analysis, answers: Array, observes: bool) -> int:
        with self._lent() as run:
            table = self.problem.table
            return analyse(analysis, self._streamer, table, self.key, observes, run.values, answers)

    def check_function(self) -> None:
        """Refuse to call a user's function anew if it has changed."""
        problem, replicator = self.problem, self.analysis.replicator
        simulated = isinstance(replicator.sampler, Simulated)
        if simulated and replicator.python and not replicator.sampler.is_unseeded():
            first = self.run.values[:, : min(self.run.known, _REPLAYED)]
            # Single precision may round otherwise in a batch of another size.
            slack = 1e-5 * abs(np.where(np.isfinite(first), first, 0)).max(axis=1, initial=0)
            _check_same(
                lambda: self.run.recipe.block(0, 0, first.shape[1]).T,
                first.T,
                slack,
                f"parent or statistic {problem.name} no longer gives the same replicates",
            )
        elif isinstance(problem.estimator, Called):
            estimator = problem.estimator if simulated else replicator.estimator
            _check_same(
                lambda: estimate(estimator, problem.table, replicator.samples),
                self.answers[:, ESTIMATE],
                1e-3 * np.nan_to_num(self.answers[:, NORM], posinf=0) / self.count**0.5,
                f"statistic {problem.name} no longer gives the same value for the data",
            )

    def again(self, analysis: Any) -> Array:
        """Give the answers of other `Intervals` from the same replicates."""
        answers = np.zeros((len(self.answers), analysis.width))
        answers[:, [ESTIMATE, ACCELERATION]] = self.answers[:, [ESTIMATE, ACCELERATION]]
        if analysis.layout and cast(Intervals, self.analysis).layout:  # the acceleration is known
            analysis = dataclasses.replace(analysis, layout=None)
        if self.values is None or analysis.layout or (analysis.errors and not self.run.pivots):
            self.check_function()
        self._stream(analysis, answers, False)
        return answers

    def accelerations(self) -> Array:
        self.check_function()
        layout, repeats = self.plan.influences, self.plan.repeats
        values = all_replicates(self.plan.jackknife, self.problem.table, self.execution)
        return np.array([acceleration(own, layout.strata, layout.pools, repeats) for own in values])

    def histogram(self) -> tuple[Array, Array]:
        if (found := self.run.histogram) is None:
            with self.reopened() as run:
                run.sweep([found := run.blank_histogram()])
                run.histogram = found
        return found.bins()

    def gather(self, ask: Callable[["Outcome"], Array]) -> Array:
        """Ask for something that has a row for each output."""
        return ask(self)


def _check_same(ask: Callable[[], Array], then: Array, slack: Array, change: str) -> None:
    """A function that is merely random passes, since it does not repeat its new answer."""
    if not np.allclose(now := ask(), then, 1e-9, slack, equal_nan=True) and all(
        np.array_equal(now, ask(), equal_nan=True) for _ in range(_STEADY)
    ):
        raise ValueError(
            f"{change}, so a variable that it reads has changed. Restore that, or run it again."
        )


class Stitched:
    """The outcomes for groups of variables that had different gaps, as if they were one."""

    def __init__(self, problem: Problem, parts: list[Outcome]) -> None:
        self.problem, self.parts, first = problem, parts, parts[0]
        self.key = first.key
        self.execution = first.execution
        self.plan = first.plan
        self.analysis = first.analysis
        self.count = max(part.count for part in parts)
        self.flags = np.bitwise_or.reduce([part.flags for part in parts])
        self.answers, self.values = self.gather(lambda part: part.answers), None
        if all(part.values is not None for part in parts):  # an exact test may have fewer
            self.values = self.gather(
                lambda part: np.pad(
                    part.values, [(0, 0), (0, self.count - part.count)], constant_values=np.nan
                )
            )

    def gather(self, ask: Callable[[Outcome], Array]) -> Array:
        found = [ask(part) for part in self.parts]
        out = np.empty((self.problem.outputs, *found[0].shape[1:]), found[0].dtype)
        for (rows, _), own in zip(self.problem.parts, found, strict=True):
            out[rows] = own[np.arange(rows.size) % len(own)]
        return out


def each_part(problem: Problem, run: Callable[[Problem], Outcome]) -> Outcome | Stitched:
    return (
        Stitched(problem, [run(part) for _, part in problem.parts])
        if problem.parts
        else run(problem)
    )
