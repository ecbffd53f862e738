"""Pools inside this process: the calling thread, or threads that last for one run."""

import threading
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import TypeVar

from restrap.parallel.batches import Batch, Report, Task, work

T = TypeVar("T")


def drain(queue: SimpleQueue[T], timeout: float) -> list[T]:
    """Wait for an item, and take those behind it too."""
    try:
        first = queue.get(timeout=timeout)
    except Empty:
        return []
    return [first, *(queue.get() for _ in range(queue.qsize()))]


class CallingThread:
    """Runs each batch when its report is asked for."""

    count = slots = 1
    pace = 0.01

    def __init__(self, task: Task) -> None:
        self.task = task

    def submit(self, batch: Batch) -> None:
        self.batch = batch

    def collect(self, timeout: float) -> list[Report]:
        return [work(self.task, self.batch)]

    def close(self) -> None:
        pass


class Threads:
    """Daemon threads, since a `ThreadPoolExecutor` would hold up the exit after Ctrl-C."""

    pace = 0.01

    def __init__(self, task: Task, count: int) -> None:
        self.task = task
        self.count = count
        self.slots = 2 * count
        self.threads: list[threading.Thread] = []
        self.batches: SimpleQueue[Batch | None] = SimpleQueue()
        self.reports: SimpleQueue[Report | BaseException] = SimpleQueue()
        self.under_way = 0
        self.closed = False

    def _serve(self) -> None:
        while (batch := self.batches.get()) and not self.closed:
            try:
                self.reports.put(work(self.task, batch, lambda: self.closed))
            except BaseException as error:
                self.reports.put(error)
                return

    def submit(self, batch: Batch) -> None:
        self.under_way += 1
        self.batches.put(batch)
        if len(self.threads) < self.count:
            # The caller's context carries its `np.errstate`.
            thread = threading.Thread(
                target=copy_context().run, args=(self._serve,), name="restrap", daemon=True
            )
            self.threads.append(thread)
            thread.start()

    def collect(self, timeout: float) -> list[Report]:
        reports = []
        for outcome in drain(self.reports, timeout):
            if isinstance(outcome, BaseException):
                raise outcome
            reports.append(outcome)
        self.under_way -= len(reports)
        return reports

    def close(self) -> None:
        self.closed = True
        for _ in self.threads:
            self.batches.put(None)
        if not self.under_way:  # they are idle, and none should be alive if the caller forks next
            for thread in self.threads:
                thread.join()
