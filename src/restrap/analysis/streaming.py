"""Runs that pass by in ranges, on any workers, and give the same answers kept or drawn again."""

import dataclasses
import functools
from contextlib import closing
from typing import Any

import numpy as np

from restrap.analysis import quantiles
from restrap.analysis.answers import AT_LEAST, AT_MOST, COUNT, ESTIMATE, FIRST, NORM, TOLERANCE
from restrap.analysis.histograms import Histogram, histogram_for
from restrap.analysis.recipes import Recipe
from restrap.analysis.replicator import Replicator, Source
from restrap.analysis.runs import FOLDED, MOMENTS, TAILS, Analysis, Run
from restrap.analysis.tallies import Brackets, Moments, Sweep, Tails, Tally, tails_for
from restrap.analysis.ties import PILOT, find_tolerances
from restrap.compiler import Array, Floats2, Key, interpreted
from restrap.inputs.arguments import check_kept, flag
from restrap.parallel import Progress, check_progress, check_workers, in_process, run, thread_count
from restrap.parallel.compiled import share

LONG = 1 << 18  # replicates from which quantiles are sifted while their range is in cache
_ALWAYS_KEPT = 1 << 21  # values that even keep=False holds, if they need not travel: it is quicker
_SUMMARIES = 1 << 16  # of ranges, held until they can merge in order
_OWN_COLUMNS = np.isin(np.arange(FIRST), [*range(NORM + 1), TOLERANCE, AT_MOST, AT_LEAST])


@dataclasses.dataclass(slots=True)
class Execution:
    """Where a run happens, and what is kept of it."""

    keep: bool = True
    workers: Any = None
    progress: Any = None
    unit: str = "replicates"

    def __post_init__(self) -> None:
        self.keep = flag(self.keep, "keep")
        check_workers(self.workers)
        check_progress(self.progress)

    def threads(self) -> int:
        return thread_count(self.workers if in_process(self.workers) else None)


def one_span(key: Key, count: int) -> Array:
    return np.array([[*key, 0, count]])


class Streamed(Run):
    recipe: Recipe
    execution: Execution
    given: Any = None  # the first replicates, if they are known
    base: "Any" = None  # the run that this one studentizes

    def __post_init__(self) -> None:
        replicator = self.recipe.replicator
        self.known, self.count = 0 if self.given is None else self.given.shape[1], replicator.count
        small = self.count * replicator.outputs <= (_ALWAYS_KEPT if self._is_local() else 4096)
        self.kept = self.execution.keep or small or self.known == self.count
        if self.kept:
            check_kept(self.count * replicator.outputs, "n_resamples")
        self.values = (
            self.given
            if self.known == self.count
            else np.empty((replicator.outputs, self.count if self.kept else self.known))
        )
        if 0 < self.known < self.count:
            self.values[:, : self.known] = self.given
        self.given = None
        self._found = 0  # the bits of what `_answers` holds
        self._answers: Array = np.empty((0, FIRST))
        self._brackets: Brackets | None = None
        self.histogram: Histogram | None = None
        self.pivots: Streamed | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_memory", "address")
        }

    def _is_local(self) -> bool:
        return in_process(self.execution.workers, self.recipe.replicator.python)

    def detach(self) -> None:
        """Let go of the user's executor, which may not outlive the call, and of the features."""
        self.recipe.prepared = None
        if not in_process(self.execution.workers):
            self.execution = dataclasses.replace(self.execution, workers=None)
        if self.pivots:
            self.pivots.base = None  # or a cycle would keep both runs' arrays until a collection
            self.pivots.detach()

    def _source(self) -> tuple[Source, Any]:
        base, memory = self.base._source() if self.base else (None, None)
        source, own = self.recipe.source(self.values, self.known, base)
        return source, (own, memory)

    def _progress(self, stop: int) -> bool | None:
        """A pilot shows a bar only if it proves long."""
        return self.execution.progress if stop == self.count else self.execution.progress and None

    def _remotely(self, task: Any, stop: int) -> Any:
        replicator, execution = self.recipe.replicator, self.execution
        return run(
            task,
            stop,
            replicator.step * self.recipe.ranges_sent(),
            workers=execution.workers,
            progress=self._progress(stop),
            unit=execution.unit,
            python=replicator.python,
        )

    def _sweep_here(self, tallies: list[Tally], stop: int) -> None:
        replicator, draws = self.recipe.replicator, self.known < stop
        (source, memory), step = self._source(), replicator.step
        each = step * (replicator.each if draws else 5e-10 * replicator.outputs)
        wave, threads = step * self._summaries(), self.execution.threads()
        python = replicator.python and draws
        with closing(Progress(stop, self.execution.unit, draws and self._progress(stop))) as bar:

            def advance(ranges: int) -> None:
                bar.reach(first + ranges * step)

            for first in range(0, stop, wave):
                job = Sweep(source, first, min(first + wave, stop), tallies, memory)
                share(job, -(-(job.end - first) // step), threads, each, advance, python)
                for tally in tallies:
                    tally.flush()
        if self.base and self.base.kept and self.known <= self.base.known < stop:
            self.base.known = stop  # they were drawn beside their errors

    def _summaries(self) -> int:
        """Count the ranges whose moments are held at once."""
        replicator = self.recipe.replicator
        return min(
            max(_SUMMARIES // replicator.outputs, 4 * self.execution.threads()),
            -(-self.count // replicator.step),
        )

    def hold(self, count: int) -> Array:
        """Draw and keep at least the first `count` replicates."""
        if count > self.values.shape[1]:
            self.values = np.hstack(
                [self.values, np.empty((len(self.values), count - self.values.shape[1]))]
            )
        if self.known < count and self._is_local():
            self._sweep_here([], count)
        elif self.known < count:
            for start, block in self._remotely(
                functools.partial(self.recipe.block, self.known), count
            ):
                self.values[:, max(start, self.known) :][:, : block.shape[1]] = block
        self.known = max(self.known, count)
        return self.values

    def sweep(self, tallies: list[Tally]) -> None:
        """Pass every replicate by some tallies, drawing those that are not held."""
        if self._is_local() or self.kept or self.recipe.has_foreign():
            if self.kept and not self._is_local():
                self.hold(self.count)
            self._sweep_here(tallies, self.count)
            self.known = self.values.shape[1]
            return
        for _, parts in self._remotely(functools.partial(self.recipe.tally, tallies), self.count):
            for tally, part in zip(tallies, parts, strict=True):
                tally.absorb(part)

    def _pilot_size(self) -> int:
        size = min(int(3 * self.count ** (2 / 3)), (1 << 20) // len(self.values))
        return min(max(size, PILOT if self.count > LONG else 256), self.count)

    def moments(self, answers: Array, kind: type[Moments] = Moments) -> Moments:
        outputs = len(self.values)
        return kind(
            answers[:outputs, ESTIMATE].copy(),
            np.zeros((self._summaries(), outputs, 3)),
            np.zeros((outputs, 3)),
        )

    def _tallies(self, wanted: int, answers: Array) -> list[Tally]:
        tallies: list[Tally] = [self.moments(answers)] if wanted & MOMENTS else []
        if wanted & TAILS:
            replicator = self.recipe.replicator
            pilot = min(self.count, -(-PILOT // replicator.step) * replicator.step)
            if replicator.python and (self.kept or not replicator.exact):
                self.hold(self.count if self.kept else pilot)  # so that no call is repeated
            source, _memory = self._source()
            bounded = find_tolerances(source, answers)
            tallies.append(tails_for(answers, bounded, bool(wanted & FOLDED)))
        return tallies

    def _bracket(self, levels: Any, tallies: list[Tally], answers: Array) -> Brackets | None:
        """Bracket quantiles by a pilot. `levels` gives them, from answers for that pilot alone."""
        size, guess = self._pilot_size(), answers.copy()
        self.hold(self.count if self.kept and not self._is_local() else size)  # in one trip
        tails = next((each for each in tallies if isinstance(each, Tails)), tails_for(guess))
        self._sweep_here([own := tails.blank(0, 0)], size)
        own.record(guess)
        if not (found := levels(guess)).size or np.isnan(found).all():
            return None
        return quantiles.around(
            self.values, size, guess[:, COUNT], found, self.count, self.execution.threads()
        )

    @interpreted
    def summarise(self, wanted: int, analysis: Analysis | None, answers: Floats2) -> None:
        own = self._answers.copy() if self._found else answers[:, :FIRST].copy()
        if missing := wanted & ~self._found:
            tallies, brackets = self._tallies(missing, own), None
            if analysis and missing & MOMENTS and (self.count > LONG or not self.kept):
                brackets = self._bracket(
                    lambda guess: analysis.levels(guess, guess, 0), tallies, own
                )
            # Replicates that cannot be drawn here again need their histogram now.
            early = (
                not self.kept
                and len(self.values) <= 64
                and not (self._found or self.base)
                and (self.recipe.replicator.python or not self._is_local())
            )
            histogram = self.blank_histogram() if early else None
            self.sweep([*tallies, *filter(None, (brackets, histogram))])
            for tally in tallies:
                tally.record(own)
            self._answers, self._found = own, self._found | missing
            self._brackets, self.histogram = brackets, histogram or self.histogram
        answers[:, :FIRST][:, _OWN_COLUMNS] = own[:, _OWN_COLUMNS]

    @interpreted
    def quantiles(self, levels: Floats2, answers: Floats2) -> None:
        defined, threads = answers[:, COUNT].copy(), self.execution.threads()
        brackets, self._brackets = self._brackets, None
        if self.kept and self.count <= LONG:
            rows, ranks = np.arange(len(levels))[:, None], quantiles.ranks_of(levels, defined)
            levels[:] = quantiles.select(
                self.values, rows, self.count, defined[:, None], ranks, threads
            )
            return
        if brackets is None and (
            brackets := self._bracket(lambda _: levels.copy(), [], answers.copy())
        ):
            self.sweep([brackets])
        if brackets:
            levels[:] = quantiles.quantiles(
                brackets, levels, defined, self.count, threads, lambda more: self.sweep([more])
            )

    @interpreted
    def studentized(self, errors: Replicator, answers: Floats2) -> Run:
        recipe = self.recipe
        if recipe.has_foreign():
            raise ValueError("method 'studentized' needs a bootstrap_result that restrap made.")
        if self.kept and recipe.replicator.python:  # which the errors' threads must not call
            self.hold(self.count)
        if self.pivots is None:
            own = Recipe(errors, recipe.table, recipe.spans, recipe, answers[:, ESTIMATE].copy())
            self.pivots = Streamed(own, self.execution)
        self.pivots.base = self
        return self.pivots

    def blank_histogram(self) -> Histogram:
        size = self._pilot_size()
        if not self.recipe.replicator.exact:
            return histogram_for(self.hold(size)[:, :size])
        size = min(size, 255)  # evenly spaced, since an enumeration comes in a pattern
        starts = [i * self.count // size for i in range(size)]
        return histogram_for(np.hstack([self.recipe.block(0, at, at + 1) for at in starts]))


def streamed(
    replicator: Replicator,
    table: Array,
    spans: Array,
    execution: Execution,
    given: Array | None = None,
) -> Streamed:
    if replicator.sampler.is_unseeded() and in_process(execution.workers):  # which cannot be copied
        execution = dataclasses.replace(execution, workers=1)
    return Streamed(Recipe(replicator, table, spans), execution, given)


def all_replicates(replicator: Replicator, table: Array, execution: Execution) -> Array:
    """Compute a jackknife. That of a built-in is too quick to be worth sending anywhere."""
    here = not replicator.estimator.is_users() and not in_process(execution.workers)
    aside = Execution(
        True, None if here else execution.workers, execution.progress and None, "units"
    )
    spans = one_span(Key(0, 0), replicator.count)
    return streamed(replicator, table, spans, aside).hold(replicator.count)
