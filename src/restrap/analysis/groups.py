"""One analysis of each of many groups, and their answers as one table."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from restrap.analysis.answers import (
    COUNT,
    ESTIMATE,
    FLAGS,
    LOST,
    MOSTLY_UNDEFINED,
    NEEDED,
    NO_ESTIMATE,
    ONE_SIDED,
)
from restrap.analysis.datasets import HELD, analyse
from restrap.analysis.group_warnings import flagged, warn_of_groups
from restrap.analysis.outcome import Outcome, Stitched
from restrap.analysis.runs import Analysis, Runner
from restrap.analysis.streaming import Execution
from restrap.compiler import Array, Floats2, Ints, Ints2, Key, empty, kernel
from restrap.compiler.calls import once
from restrap.inputs.arguments import check_kept
from restrap.inputs.labels import label_text
from restrap.kernels.lists import columns
from restrap.parallel import Progress, in_process, run
from restrap.parallel.compiled import Job, share
from restrap.statistics.problem import Problem

_NO_ANSWER = NO_ESTIMATE | MOSTLY_UNDEFINED | ONE_SIDED
_RANGE_SECONDS = 0.01  # of the groups that an executor takes at a time


class Setup(NamedTuple):
    """Data that is ready to run. `plan` makes further analyses."""

    problem: Problem
    analysis: Analysis
    plan: Any = None

    def run(self, key: Key, execution: Execution) -> Outcome:
        return Outcome(self.problem, self.analysis, key, execution, self.plan)


class _EachGroup(Job):
    analyses: list[Analysis]
    which: Ints
    runner: Runner
    table: Floats2
    edges: Ints
    keys: Ints2
    observes: bool
    answers: Floats2

    @kernel
    def task(self, number: int) -> None:
        analysis = self.analyses[self.which[number]]
        outputs = analysis.replicator.outputs
        analyse(
            analysis,
            self.runner,
            columns(self.table, self.edges[number], self.edges[number + 1]),
            Key(self.keys[number, 0], self.keys[number, 1]),
            self.observes,
            empty((outputs, analysis.replicator.count), np.float64),
            self.answers[number * outputs : (number + 1) * outputs],
        )


def _answer_some(job: _EachGroup, each: float, start: int, stop: int) -> Array:
    """Analyse a range of the groups, as a task for an executor."""
    outputs = len(job.answers) // job.which.size
    some = dataclasses.replace(
        job,
        which=job.which[start:stop],
        edges=job.edges[start : stop + 1],
        keys=job.keys[start:stop],
        answers=job.answers[start * outputs : stop * outputs].copy(),
    )
    share(some, stop - start, 1, each)
    return some.answers


@dataclasses.dataclass
class Loop:
    """Small groups that run in one compiled loop. Their replicates are drawn again when wanted."""

    cells: Array
    setups: list[Setup]  # with one shape, and perhaps the data of just one group of each size
    which: Array  # each group's setup
    table: Array  # the groups, end to end
    keys: Array

    @once
    def edges(self) -> Array:
        sizes = np.array([setup.problem.table.shape[1] for setup in self.setups])
        return np.concatenate([[0], sizes[self.which].cumsum()])

    def run(
        self, analyses: list[Analysis], execution: Execution, bar: Progress | None = None
    ) -> Array:
        answers = np.zeros((self.cells.size * self.setups[0].problem.outputs, analyses[0].width))
        observes = self.setups[0].problem.known_estimate is None
        if not observes:
            known = np.array([setup.problem.known_estimate for setup in self.setups])
            answers[:, ESTIMATE] = known[self.which].ravel()
        job = _EachGroup(
            analyses, self.which, HELD, self.table, self.edges, self.keys, observes, answers
        )
        each = float(np.array([analysis.seconds for analysis in analyses])[self.which].mean())
        total, before = self.cells.size, bar.done if bar else 0

        def advance(done: int) -> None:
            if bar:
                bar.advance(before + done - bar.done)

        if in_process(execution.workers):
            share(job, total, execution.threads(), each, advance)
            return answers
        step, parts = int(_RANGE_SECONDS / each) + 1, []
        task = functools.partial(_answer_some, job, each)
        for start, part in run(task, total, step, workers=execution.workers, progress=False):
            parts.append(part)
            advance(min(start + step, total))
        return np.concatenate(parts)

    def outcome(self, number: int, execution: Execution) -> Outcome:
        setup = self.setups[self.which[number]]
        table = np.ascontiguousarray(self.table[:, self.edges[number] : self.edges[number + 1]])
        setup = setup._replace(problem=dataclasses.replace(setup.problem, table=table))
        return setup.run(Key(*self.keys[number].tolist()), execution)


class Grouped:
    """The outcomes of many cells as if they were one, with a row for each value of each cell."""

    def __init__(
        self,
        key: Key,
        execution: Execution,
        labels: Mapping[str, Array],
        metrics: Sequence[Sequence[str]],
        keys: Array,
        loops: list[tuple[Loop, Array]],
        singles: dict[int, Outcome | Stitched],
        failures: dict[int, str],
    ) -> None:
        """Every cell is in a loop, with its answers, or ran singly, or failed for some reason.

        The cells take the lists of `metrics` in turn, as the names of their variables.
        """
        workers = execution.workers if in_process(execution.workers) else None
        self.key, self.execution = key, Execution(execution.keep, workers, False)
        self.loops, self.singles = [loop for loop, _ in loops], singles
        ran = [(loop.cells, loop.setups[0].problem) for loop in self.loops]
        ran += [(np.array([cell]), outcome.problem) for cell, outcome in singles.items()]
        ran.sort(key=lambda each: each[0][0])
        first = self.loops[0].setups[0] if loops else next(iter(singles.values()))
        self.analysis, self.plan = first.analysis, first.plan
        named = self._name_rows(len(keys), ran, metrics, np.array(list(failures), int))
        cells = np.arange(len(keys)).repeat(self.starts[1:] - self.starts[:-1])
        self.labels = {name: values[cells] for name, values in labels.items()}
        self.keys, (self.metrics, self.terms) = keys[cells], named
        self.scheme: Any = None  # as it was given, before any group fitted it
        self.turns = len(metrics)  # the sets of metrics that share their resamples
        self.several = len(metrics) > 1 or len(metrics[0]) > 1
        names = np.where(self.terms == "", self.metrics, self.terms)
        template = ran[0][1]
        self.problem = dataclasses.replace(
            template,
            data=dataclasses.replace(template.data, variables=()),
            shape=(cells.size,),
            terms=[name or template.name for name in names.tolist()],
            known_estimate=None,
            parts=(),
            traced=all(problem.traced for _, problem in ran),
        )
        self.answers = self._blank(self.analysis.width)
        self.counts, self.exact = np.zeros(cells.size, np.int64), np.zeros(cells.size, bool)
        for loop, answers in loops:
            rows = self._rows(loop)
            replicators = [setup.analysis.replicator for setup in loop.setups]
            own = loop.which.repeat(replicators[0].outputs)
            self.answers[rows] = answers
            self.counts[rows] = np.array([replicator.count for replicator in replicators])[own]
            self.exact[rows] = np.array([replicator.exact for replicator in replicators])[own]
        for rows, part in self._single_parts():
            self.answers[rows] = part.answers
            self.counts[rows], self.exact[rows] = part.count, part.analysis.replicator.exact
        self.count = int(self.counts.max())
        self.flags = int(np.bitwise_or.reduce(self.answers[:, FLAGS].astype(np.int64)))
        self.reasons = np.full(cells.size, "", object)
        for cell, reason in failures.items():
            self.reasons[self.starts[cell] : self.starts[cell + 1]] = reason
        for rows, text in flagged(self.answers, _NO_ANSWER, self.counts, self.problem.name):
            self.reasons[rows] = text

    def _name_rows(
        self,
        count: int,
        ran: list[tuple[Array, Problem]],
        metrics: Sequence[Sequence[str]],
        failed: Array,
    ) -> tuple[Array, Array]:
        """Lay out the rows, and give each one's metric and term. A failed cell copies another's."""
        kinds, layouts = np.empty(count, np.intp), {}  # type: ignore[var-annotated]

        def lay_out(cells: Array, terms: tuple[str, ...]) -> None:
            turns = cells % len(metrics)
            for turn in set(turns.tolist()):
                kinds[cells[turns == turn]] = layouts.setdefault((turn, terms), len(layouts))

        for cells, problem in ran:
            lay_out(cells, _terms(problem, len(metrics[cells[0] % len(metrics)])))
        lay_out(failed, next(iter(layouts))[1])
        pairs = [[(m, t) for m in metrics[turn] for t in terms] for turn, terms in layouts]
        lengths = np.array([len(own) for own in pairs])
        self.starts = np.concatenate([[0], lengths[kinds].cumsum()])
        offsets = np.repeat((lengths.cumsum() - lengths)[kinds] - self.starts[:-1], lengths[kinds])
        table = np.array([pair for own in pairs for pair in own], object)
        rows = offsets + np.arange(offsets.size)
        return table[rows, 0], table[rows, 1]

    def _blank(self, width: int) -> Array:
        answers = np.full((self.problem.outputs, width), np.nan)
        answers[:, [COUNT, NEEDED, LOST, FLAGS]] = 0
        return answers

    def _rows(self, loop: Loop) -> Array:
        return (self.starts[loop.cells, None] + np.arange(loop.setups[0].problem.outputs)).ravel()

    def _single_parts(self) -> Iterator[tuple[Array, Outcome]]:
        for cell, outcome in self.singles.items():
            for rows, part in parts_of(outcome):
                yield self.starts[cell] + rows, part

    def _loop_parts(self, loop: Loop) -> Iterator[tuple[Array, Outcome]]:
        for number, rows in enumerate(self._rows(loop).reshape(loop.cells.size, -1)):
            yield rows, loop.outcome(number, self.execution)

    def each(self) -> Iterator[tuple[Array, Outcome]]:
        """Give the outcome of each set of rows that share their resamples."""
        for loop in self.loops:
            yield from self._loop_parts(loop)
        yield from self._single_parts()

    def is_one_each(self) -> bool:
        """Say whether every value has resamples of its own."""
        return self.starts.size - 1 == self.problem.outputs

    def gather(self, ask: Callable[[Outcome], Array]) -> Array:
        return scattered(self, lambda _, part: ask(part))

    def again(self, analysis_of: Callable[[Any], Analysis]) -> Array:
        """Give the answers of the analyses that some function makes of each plan."""
        answers = self._blank(analysis_of(self.plan).width)
        for loop in self.loops:
            analyses = [analysis_of(setup.plan) for setup in loop.setups]
            if any(analysis.python for analysis in analyses):
                for rows, part in self._loop_parts(loop):
                    answers[rows] = part.again(analysis_of(part.plan))
            else:
                answers[self._rows(loop)] = loop.run(analyses, self.execution)
        for rows, part in self._single_parts():
            answers[rows] = part.again(analysis_of(part.plan))
        return answers

    @once
    def values(self) -> Array | None:
        if not self.execution.keep:
            return None
        check_kept(self.problem.outputs * self.count, "n_resamples", "Take fewer groups at a time.")
        out = np.full((self.problem.outputs, self.count), np.nan)
        for rows, part in self.each():
            out[rows, : part.count] = part.values
        return out

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "values"}

    def title(self, row: int, terms: bool = True) -> str:
        """Name a row by its labels, and by as much else as it takes."""
        parts = [f"{name}={label_text(values[row])}" for name, values in self.labels.items()]
        parts += [self.metrics[row] * self.several, self.terms[row] * terms]
        return ", ".join(filter(None, parts))

    def report(self, answers: Array, hidden: int = 0, failures: bool = True) -> None:
        """Say what is doubtful, and with `failures` what is missing, and in which groups."""
        causes: dict[str, list[int]] = {}
        for row in np.flatnonzero(self.counts == 0).tolist() if failures else ():
            causes.setdefault(self.reasons[row], []).append(row)
        for rows, text in flagged(answers, ~hidden, self.counts, self.problem.name):
            causes[text] = rows.tolist()
        warn_of_groups(causes, lambda row: self.title(row, bool(self.counts[row])))


def _terms(problem: Problem, metrics: int) -> tuple[str, ...]:
    """Name the values of one metric, in the order of the outputs; "" if there is only one."""
    count = problem.outputs // metrics
    if problem.terms and len(problem.terms) == count:
        return tuple(problem.terms)
    if count == 1 and (metrics > 1 or not problem.shape):
        return ("",)
    if metrics > 1:
        return tuple(f"{problem.name}[{i}]" for i in range(count))
    return tuple(problem.flat(np.array(problem.labels(), object))[:, 0])


def parts_of(outcome: Outcome | Stitched | Grouped) -> Iterator[tuple[Array, Outcome]]:
    """Give each set of outputs that share their resamples, with its own outcome."""
    if isinstance(outcome, Grouped):
        return outcome.each()
    if isinstance(outcome, Stitched):
        return zip([rows for rows, _ in outcome.problem.parts], outcome.parts, strict=True)
    return iter([(np.arange(outcome.problem.outputs), outcome)])


def scattered(
    outcome: Outcome | Stitched | Grouped, ask: Callable[[Array, Outcome], Array]
) -> Array:
    """Ask each part for a row for each of its outputs. Failed groups get NaN, or counts of 0."""
    out = None
    for rows, part in parts_of(outcome):
        own = ask(rows, part)
        if out is None:
            blank = np.nan if own.dtype.kind == "f" else 0
            out = np.full((outcome.problem.outputs, *own.shape[1:]), blank, own.dtype)
        out[rows] = own
    assert out is not None
    return out


def joined(
    key: Key,
    execution: Execution,
    labels: Mapping[str, Any],
    keys: Array,
    found: Sequence[Outcome | Stitched | str],
    metrics: Sequence[Sequence[str]] | None = None,
) -> Grouped:
    """Join cells that have run, or that have a reason why not."""
    failures = {cell: each for cell, each in enumerate(found) if isinstance(each, str)}
    singles = {cell: each for cell, each in enumerate(found) if not isinstance(each, str)}
    if not singles:
        raise ValueError(f"No group can be analysed. In the first, {found[0]}")
    labels = {name: np.asarray(values) for name, values in labels.items()}
    return Grouped(key, execution, labels, metrics or [[""]], keys, [], singles, failures)
