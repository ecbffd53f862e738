"""Which ranges run when. Timing decides how they are grouped, never where they are cut."""

import heapq
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, TypeVar

from restrap.parallel.progress import Progress, Share, check_progress
from restrap.parallel.shifts import Report, Shift, Task
from restrap.parallel.workers import check_workers, in_process, open_pool

T = TypeVar("T")

_SMALL = 0.0005  # seconds of work that would not repay starting a thread
_SHORT = 0.2  # seconds for which a lone range may keep Ctrl-C waiting
_POLL = 0.1
_RANGES_PER_SECOND = 50_000  # caps a shift of ranges too quick to time
_LOOK_AHEAD = 4  # shifts for each slot that may be begun and not yet yielded


def run(
    task: Callable[[int, int], T],
    total: int,
    step: int,
    *,
    workers: Any = None,
    progress: bool | Share | None = None,
    seconds: float | None = None,
    unit: str = "replicates",
) -> Iterator[tuple[int, T]]:
    """Yield `(start, task(start, stop))` in order, for ranges of `step` that cover `range(total)`.

    `seconds` is a rough time for the whole job on one core. If it is None, `workers=1` always
    means the calling thread. An error in a task, Ctrl-C, or closing the iterator drops the ranges
    that have not begun, and does not wait for those that have.
    """
    check_workers(workers)
    check_progress(progress)
    small = seconds is not None and seconds < (_SHORT if total <= step else _SMALL)
    if small and not progress and in_process(workers):
        return _inline(task, total, step)
    bar = progress if isinstance(progress, Share) else Progress(total, unit, progress)
    return _each(_reports(task, range(0, total, step), workers, bar, seconds, ordered=True))


def run_unordered(
    task: Task, total: int, *, workers: Any, progress: bool | None, unit: str, pace: float
) -> Generator[list[Report], None, None]:
    """Run ranges of one, and yield reports as they arrive: about one a worker every `pace` seconds.

    Nothing that has finished waits for a slower range, so the caller can save it at once.
    """
    bar = Progress(total, unit, progress)
    return _reports(task, range(total), workers, bar, None, ordered=False, pace=pace)


def _inline(task: Callable[[int, int], T], total: int, step: int) -> Iterator[tuple[int, T]]:
    for start in range(0, total, step):
        yield start, task(start, min(start + step, total))


def _each(arrivals: Generator[list[Report], None, None]) -> Iterator[tuple[int, Any]]:
    with closing(arrivals):
        for reports in arrivals:
            for report in reports:
                yield from zip(report.span, report.results, strict=False)


class _Backlog:
    """The ranges not yet handed out, earliest first."""

    def __init__(self, job: range) -> None:
        self.step = job.step
        self.spans = [(job.start, job.stop)]
        self.count = len(job)

    def take(self, count: int) -> range:
        start, stop = heapq.heappop(self.spans)
        span = range(start, min(stop, start + count * self.step), self.step)
        if span.stop < stop:
            heapq.heappush(self.spans, (span.stop, stop))
        self.count -= len(span)
        return span

    def settle(self, report: Report) -> int:
        """Take back what a shift had no time for, and return where it stopped."""
        rest = report.span[len(report.results) :]
        if rest:
            heapq.heappush(self.spans, (rest.start, report.span.stop))
            self.count += len(rest)
        return min(rest.start, report.span.stop)


def _reports(
    task: Task,
    job: range,
    workers: Any,
    bar: Progress | Share,
    seconds: float | None,
    *,
    ordered: bool,
    pace: float = 0.0,
) -> Generator[list[Report], None, None]:
    with closing(bar):
        if not job:
            return
        with closing(open_pool(task, workers, len(job), seconds)) as pool:
            pace = max(pace, pool.pace)
            backlog = _Backlog(job)
            early: dict[int, tuple[Report, int]] = {}  # reports that wait for their turn
            turn = under_way = 0
            size = 1
            ready: list[Report] = []
            while backlog.count or under_way or ready:
                while backlog.count and under_way < pool.slots:
                    crowded = len(early) + under_way >= _LOOK_AHEAD * pool.slots
                    if crowded and backlog.spans[0][0] != turn:
                        break
                    # Shifts shrink towards the end, so that the workers finish together.
                    share = -(-backlog.count // (2 * pool.slots - 1))
                    pool.submit(Shift(backlog.take(min(size, share)), 2 * pace))
                    under_way += 1
                if ready:
                    yield ready
                ready = []
                for report in pool.collect(_POLL) if under_way else ():
                    under_way -= 1
                    stop = backlog.settle(report)
                    bar.advance(stop - report.span.start)
                    duration = max(report.seconds / len(report.results), 1 / _RANGES_PER_SECOND)
                    size = max(1, int(pace / duration))
                    if ordered:
                        early[report.span.start] = report, stop
                    else:
                        ready.append(report)
                while turn in early:
                    report, turn = early.pop(turn)
                    ready.append(report)
                bar.advance(0)
