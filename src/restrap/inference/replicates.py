"""A run of replicates, which gives the same summaries whether they are kept or drawn again."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from restrap.inference.passes import Collector, Execution, Pass
from restrap.inference.sieve import Sieve
from restrap.inference.sources import Pivots, Source
from restrap.inference.ties import PILOT
from restrap.inputs.arguments import check_kept
from restrap.kernels import summaries
from restrap.kernels.compiler import Array
from restrap.parallel import Share, in_process, run

_ALWAYS_KEPT = 1 << 21  # values that even keep=False holds, if they need not travel: it is quicker
_LONG = 1 << 18  # replicates from which quantiles are sifted while their range is in cache
_BINS = 1024


class Replicates:
    """`ties(pilot, observed)` gives how near a replicate must be to tie with the observed value."""

    def __init__(
        self,
        source: Source | Pivots,
        observed: Array,
        ties: Callable[[Array, Array], Array] | None,
        execution: Execution,
        known: Array | None = None,
    ) -> None:
        self.source, self.observed, self.ties, self.execution = source, observed, ties, execution
        self.count, self.known = source.count, 0 if known is None else known.shape[1]
        total = self.count * source.outputs
        small = total <= (_ALWAYS_KEPT if in_process(execution.workers) else 4096)
        self.kept = execution.keep or small or self.known == self.count
        if self.kept:
            check_kept(total, "n_resamples")
        self.values = np.empty((source.outputs, self.count if self.kept else self.known))
        if known is not None:
            self.values[:, : self.known] = known
        self.reference = summaries.finite_or_zero(observed, source.outputs)
        self._summary: Array | None = None
        self._pace: tuple[int, float] | None = None
        self._tolerance: Array | None = None
        self._tails: Array | None = None
        self._histogram: tuple[Array, Array] | None = None
        self._sieve: Sieve | None = None

    def draw(
        self, tails: bool, levels: Callable[[Array], Array] | None = None, moments: bool = True
    ) -> "Replicates":
        """Make the first pass, and gather in it what will be wanted.

        `levels` turns the counts of `tails` into the quantiles that will be asked for.
        """
        collectors = [self._summary_collector()] if moments else []
        if self.count > _LONG or not self.kept:
            pilot = self._pilot(self._pilot_size())
            counts = np.zeros((self.observed.size, 3), np.int64)
            if tails:
                collectors.append(self._tail_collector())
                counts = collectors[-1][0](pilot, 0, pilot.shape[1])
            if levels:
                self._sieve = Sieve.around(pilot, levels(counts), self.count)
                collectors.append((self._sieve.tally(), self._sieve.add))
            if not self.kept and self.source.outputs <= 64:
                collectors.append(self._histogram_collector())
        self.collect(collectors)
        return self

    def draw_in_parts(self, part: Callable[[int, int], "Replicates"], step: int) -> "Replicates":
        """Like ``draw(True)``, but by outputs, so that each is counted while it is in cache."""

        def task(low: int, high: int) -> tuple[Array, Array]:
            some = part(low, high)
            some.values = self.values[low:high]
            return some.draw(True, moments=False).tails(), some.tolerance

        workers, progress = self.execution.workers, self.execution.progress
        seconds = 3e-9 * self.values.size
        parts = run(
            task,
            len(self.values),
            step,
            workers=workers,
            progress=progress,
            seconds=seconds,
            unit="values",
        )
        self._tails, self._tolerance = map(
            np.concatenate, zip(*(both for _, both in parts), strict=True)
        )
        self.known = self.count
        return self

    def detach(self) -> None:
        """Let go of the user's executor, which may not outlive the call, and of the features."""
        self.source.release()
        if not in_process(self.execution.workers):
            self.execution = dataclasses.replace(self.execution, workers=None)

    def _run(self, task: Any, total: int, drawn: int) -> Iterator[tuple[int, Any]]:
        self._pace = self._pace or self.source.pace()
        (step, each), execution = self._pace, self.execution
        workers, progress, unit = execution.workers, execution.progress, execution.unit
        seconds: float | None = each * drawn + 5e-10 * total * self.source.outputs
        if not drawn:
            workers = workers if in_process(workers) else None
            progress = isinstance(progress, Share) and progress
        elif not self.source.threads and in_process(workers):
            workers, seconds = 1, None
        if total < self.count:  # a pilot
            progress = progress and None
        return run(
            task, total, step, workers=workers, progress=progress, seconds=seconds, unit=unit
        )

    def _extend(self, count: int) -> None:
        """Hold at least the first `count` replicates."""
        source, known = self.source, self.known
        if count <= known:
            return
        if count > self.values.shape[1]:
            self.values = np.hstack([self.values, np.empty((source.outputs, count - known))])
        blocks = self._run(
            lambda a, b: source.block(min(max(a, known), b), b), count, count - known
        )
        for start, block in blocks:
            self.values[:, max(start, known) :][:, : block.shape[1]] = block
        self.known = count

    def collect(self, collectors: list[Collector]) -> None:
        """Pass every replicate by some collectors, drawing those that are not held."""
        remote = not in_process(self.execution.workers)
        if remote and self.kept:
            self._extend(self.count)
        task = Pass(self.source, self.values, self.known, [tally for tally, _ in collectors])
        if remote and not self.kept:
            task.values, task.known = self.values[:, :0], 0
        for _, parts in self._run(task, self.count, self.count - task.known):
            for (_, add), part in zip(collectors, parts, strict=True):
                add(part)
        self.known = self.values.shape[1]

    def _pilot_size(self) -> int:
        size = min(int(3 * self.count ** (2 / 3)), (1 << 20) // self.source.outputs)
        return min(max(size, PILOT if self.count > _LONG else 256), self.count)

    def _pilot(self, size: int) -> Array:
        """Give a fair sample of the replicates."""
        if not self.source.exact:
            self._extend(size := min(size, self.count))
            return np.ascontiguousarray(self.values[:, :size])
        if self.known == self.count:
            return summaries.spaced(self.values, min(size, 255))
        size = min(size, 255, self.count)
        starts = [i * self.count // size for i in range(size)]
        return np.hstack([self.source.block(start, start + 1) for start in starts])

    @property
    def tolerance(self) -> Array:
        if self._tolerance is None:
            assert self.ties
            self._tolerance = self.ties(self._pilot(PILOT), self.observed)
        return self._tolerance

    def _tail_collector(self) -> Collector:
        observed, tolerance = self.observed, self.tolerance
        total = np.zeros((observed.size, 3), np.int64)

        def add(part: Array) -> None:
            np.add(total, part, out=total)

        self._tails = total
        return lambda some, low, high: summaries.tails(some, low, high, observed, tolerance), add

    def _gather(self, collector: Collector, name: str) -> None:
        try:
            self.collect([collector])
        except BaseException:  # a pass that Ctrl-C cut short must not stand as the answer
            setattr(self, name, None)
            raise

    def _summary_collector(self) -> Collector:
        reference, self._summary = self.reference, np.zeros((self.source.outputs, 3))
        return (
            lambda values, low, high: summaries.moments(values, low, high, reference),
            functools.partial(summaries.merge, self._summary),
        )

    @property
    def summary(self) -> Array:
        """Each output's count, mean and spread, as in `kernels.summaries`."""
        if self._summary is None:
            self._gather(self._summary_collector(), "_summary")
        assert self._summary is not None
        return self._summary

    def _by_rows(self, summarise: Callable[..., Array], first: Array, second: Array) -> Array:
        """Summarise short rows of kept values, with their rows of two other arrays."""
        values, workers = self.values, self.execution.workers
        if values.size <= _LONG:
            return summarise(values, first, second)
        blocks = run(
            lambda a, b: summarise(values[a:b], first[a:b], second[a:b]),
            len(values),
            _LONG // self.count,
            workers=workers if in_process(workers) else None,
            progress=False,
            seconds=1e-9 * values.size,
        )
        return np.vstack([block for _, block in blocks])

    def tails(self) -> Array:
        """Count, for each observed value, the replicates that are defined, <= it and >= it."""
        if self._tails is None:
            if self.kept and self.count <= _LONG and self.observed.size == len(self.values):
                self._tails = self._by_rows(_tails, self.observed, self.tolerance)
            else:
                self._gather(self._tail_collector(), "_tails")
        assert self._tails is not None
        return self._tails

    def quantiles(self, levels: Array) -> Array:
        """Find each output's linear quantiles (outputs x levels); NaN for a NaN level."""
        summary = self.summary
        if self.kept and self.count <= _LONG:
            return self._by_rows(summaries.quantiles, summary, levels)

        def fill(sieve: Sieve) -> None:
            self.collect([(sieve.tally(), sieve.add)])

        sieve, self._sieve = self._sieve, None
        if sieve is None:
            fill(sieve := Sieve.around(self._pilot(self._pilot_size()), levels, self.count))
        return sieve.quantiles(levels, summary[:, summaries.COUNT], fill)

    def _histogram_collector(self) -> Collector:
        pilot = self._pilot(self._pilot_size())
        grids = np.array([_grid(row[np.isfinite(row)]) for row in pilot])
        counts = np.zeros((len(grids), _BINS + 2), np.int64)

        def add(part: Array) -> None:
            np.add(counts, part[:, :-1], out=counts)

        edges = grids[:, :1] + grids[:, 1:] * np.arange(-1, _BINS + 2)
        edges[:, 0], edges[:, -1] = -np.inf, np.inf
        self._histogram = counts, edges
        return lambda values, low, high: summaries.histograms(values, low, high, grids, _BINS), add

    def histogram(self) -> tuple[Array, Array]:
        if self._histogram is None:
            self._gather(self._histogram_collector(), "_histogram")
        assert self._histogram is not None
        return self._histogram

    def counts(self) -> Array:
        """Give a table whose first column is each output's number of defined replicates."""
        return self.tails()[: self.source.outputs] if self._summary is None else self._summary

    def undefined(self) -> Array:
        return self.count - self.counts()[:, 0].astype(np.int64)


def _tails(values: Array, observed: Array, tolerance: Array) -> Array:
    return summaries.tails(values, 0, values.shape[1], observed, tolerance)


def _grid(values: Array) -> tuple[float, float]:
    """Give an origin and a bin width that span twice the bulk of some values."""
    low, high = np.quantile(values, [0.001, 0.999]).tolist() if values.size else (0.0, 0.0)
    reach = max(high - low, abs(low) * 2.0**-40) if high > low else abs(low) or 1.0
    width = 2.0 ** np.ceil(np.log2(2 * reach / _BINS))  # so that every edge is exact
    return (np.floor((low / 2 + high / 2) / width) - _BINS // 2) * width, width
