"""Which ranges run when. Timing decides how they are grouped, never where they are cut."""

import heapq
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from restrap.parallel.batches import Batch, Pool, Report, Task
from restrap.parallel.cores import default_threads
from restrap.parallel.executors import ProcessExecutor, ThreadExecutor
from restrap.parallel.progress import Progress, Share, check_progress
from restrap.parallel.remote import RemoteTask
from restrap.parallel.threads import CallingThread, Threads
from restrap.parallel.workers import check_workers, in_process, is_client, thread_count

T = TypeVar("T")

_SMALL = 0.0005  # seconds of work that would not repay starting a thread
_SHORT = 0.2  # seconds for which a range in the calling thread may keep Ctrl-C waiting
_POLL = 0.1  # seconds between updates of the bar while no batch ends
_RANGES_PER_SECOND = 50_000  # caps a batch of ranges too quick to time
_LOOK_AHEAD = 4  # batches for each slot that may be begun and not yet yielded


def run(
    task: Callable[[int, int], T],
    total: int,
    step: int,
    *,
    workers: Any = None,
    progress: bool | Share | None = None,
    seconds: float | None = None,
    unit: str = "replicates",
    python: bool = False,
) -> Iterator[tuple[int, T]]:
    """Yield `(start, task(start, stop))` in order, for ranges of `step` that cover `range(total)`.

    `python` says that the task runs users' Python code. A number of `workers` then means processes,
    and None the calling thread. Otherwise both mean threads, and `seconds`, a rough time for the
    whole job on one core, decides whether any are worth starting.

    An error in a task, Ctrl-C, or closing the iterator drops the ranges that have not begun, and
    does not wait for those that have.
    """
    check_workers(workers)
    check_progress(progress)
    small = seconds is not None and seconds < (_SHORT if total <= step else _SMALL)
    if small and not progress and in_process(workers, python):
        return _inline(task, total, step)
    bar = progress if isinstance(progress, Share) else Progress(total, unit, progress)
    job = range(0, total, step)
    open_pool = partial(_open_pool, task, workers, python, len(job), seconds)
    return _each(_reports(job, open_pool, bar, ordered=True))


def run_unordered(
    task: Task, total: int, *, workers: Any, progress: bool | None, unit: str, pace: float
) -> Generator[list[Report], None, None]:
    """Run ranges of one, and yield reports as they arrive: about one a worker every `pace` seconds.

    The task is users' Python code. Nothing that has finished waits for a slower range, so the
    caller can save it at once.
    """
    bar = Progress(total, unit, progress)
    open_pool = partial(_open_pool, task, workers, True, total, None)
    return _reports(range(total), open_pool, bar, ordered=False, pace=pace)


def _open_pool(
    task: Task, workers: Any, python: bool, n_ranges: int, seconds: float | None
) -> Pool:
    """Choose where a job runs. Dask and loky are imported only if it needs them."""
    if in_process(workers, python):
        if python:
            return CallingThread(task)
        count = min(thread_count(workers), n_ranges)
        if count == 1 and (seconds is None or seconds < _SHORT * n_ranges):
            return CallingThread(task)
        return Threads(task, count)
    if isinstance(workers, Executor):
        # Executors have no public size. The standard library's and loky's have this one.
        count = getattr(workers, "_max_workers", None) or default_threads()
        if isinstance(workers, ThreadPoolExecutor):
            return ThreadExecutor(task, workers, count)
        return ProcessExecutor(RemoteTask(task, python), workers, count)
    if is_client(workers):
        from restrap.parallel.cluster import Cluster

        return Cluster(RemoteTask(task, python), workers)
    from restrap.parallel.processes import Processes

    return Processes(RemoteTask(task, python), int(workers))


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
        """Take back what a batch had no time for, and return where it stopped."""
        rest = report.span[len(report.results) :]
        if rest:
            heapq.heappush(self.spans, (rest.start, report.span.stop))
            self.count += len(rest)
        return min(rest.start, report.span.stop)


def _reports(
    job: range,
    open_pool: Callable[[], Pool],
    bar: Progress | Share,
    *,
    ordered: bool,
    pace: float = 0.0,
) -> Generator[list[Report], None, None]:
    with closing(bar):
        if not job:
            return
        with closing(open_pool()) as pool:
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
                    # Batches shrink towards the end, so that the workers finish together.
                    share = -(-backlog.count // (4 * pool.count - 3))
                    pool.submit(Batch(backlog.take(min(size, share)), 2 * pace))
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
