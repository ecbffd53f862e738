"""Which ranges run when. Timing decides how they are grouped, never where they are cut."""

import heapq
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

from restrap.parallel.batches import Batch, Report, Task
from restrap.parallel.cores import default_threads
from restrap.parallel.pools import CallingThread, Pool, ProcessExecutor, ThreadExecutor
from restrap.parallel.progress import Progress
from restrap.parallel.remote import RemoteTask
from restrap.parallel.workers import in_process, is_client

T = TypeVar("T")

_POLL = 0.1  # seconds between updates of the bar while no batch ends
_RANGES_PER_SECOND = 50_000  # caps a batch of ranges too quick to time
_LOOK_AHEAD = 4  # batches for each slot that may be begun and not yet yielded


def run(
    task: Callable[[int, int], T],
    total: int,
    step: int,
    *,
    workers: Any = None,
    progress: bool | None = None,
    unit: str = "replicates",
    python: bool = False,
) -> Iterator[tuple[int, T]]:
    """Yield `(start, task(start, stop))` in order, for ranges of `step` that cover `range(total)`.

    `python` says that the task runs users' Python code, for which a number of `workers` means
    processes. If the workers are not processes, an executor or Dask, it runs in the calling thread.

    An error in a task, Ctrl-C, or closing the iterator drops the ranges that have not begun, and
    does not wait for those that have.
    """
    job = range(0, total, step)
    with (
        closing(Progress(total, unit, progress)) as bar,
        closing(_open_pool(task, workers, python)) as pool,
    ):
        for reports in _reports(job, pool, bar, pool.pace, ordered=True):
            for report in reports:
                yield from zip(report.span, report.results, strict=False)


def run_unordered(
    task: Task, total: int, *, workers: Any, progress: bool | None, unit: str, pace: float
) -> Generator[list[Report], None, None]:
    """Run ranges of one, and yield reports as they arrive: about one a worker every `pace` seconds.

    The task is users' Python code. Nothing that has finished waits for a slower range, so the
    caller can save it at once.
    """
    if total:
        with (
            closing(Progress(total, unit, progress)) as bar,
            closing(_open_pool(task, workers, python=True)) as pool,
        ):
            yield from _reports(range(total), pool, bar, max(pace, pool.pace), ordered=False)


def _open_pool(task: Task, workers: Any, python: bool) -> Pool:
    """Choose where a job runs. Dask and loky are imported only if it needs them."""
    if in_process(workers, python):
        return CallingThread(task)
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
    job: range, pool: Pool, bar: Progress, pace: float, *, ordered: bool
) -> Iterator[list[Report]]:
    """Keep a pool busy with batches of about `pace` seconds, and yield their reports."""
    backlog = _Backlog(job)
    early: dict[int, tuple[Report, int]] = {}  # by their starts: reports that wait, and their ends
    turn = 0  # the start of the range that is to be yielded next
    under_way = 0  # batches
    size = int(pace * _RANGES_PER_SECOND) if pool.eager else 1  # the ranges in the next one
    ready: list[Report] = []
    while backlog.count or under_way or ready:
        while backlog.count and under_way < pool.slots:
            crowded = len(early) + under_way >= _LOOK_AHEAD * pool.slots
            if crowded and backlog.spans[0][0] != turn:
                break
            # Batches shrink towards the end, so that the workers finish together.
            share = -(-backlog.count // (4 * pool.count - 3))
            pool.submit(Batch(backlog.take(min(size, share)), 2 * pace, pool.room))
            under_way += 1
        if ready:
            yield ready
        ready = []
        for report in pool.collect(_POLL) if under_way else ():
            under_way -= 1
            stop = backlog.settle(report)
            bar.advance(stop - report.span.start)
            duration = max(report.seconds / len(report.results), 1 / _RANGES_PER_SECOND)
            fitting = pool.room * len(report.results) // (report.nbytes + 1)
            size = max(1, min(int(pace / duration), fitting))
            if ordered:
                early[report.span.start] = report, stop
            else:
                ready.append(report)
        while turn in early:
            report, turn = early.pop(turn)
            ready.append(report)
        bar.advance(0)
