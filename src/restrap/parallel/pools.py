"""Where batches run: in the calling thread, or on a `concurrent.futures.Executor`."""

from concurrent.futures import Executor, Future
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

from restrap.parallel.batches import Batch, Report, Task, work
from restrap.parallel.remote import RemoteTask, serve


class Pool:
    """Somewhere to run batches, each of which is behind a future while it is under way."""

    count = 1  # workers
    slots = 1  # batches under way that keep every worker busy
    pace = 0.01  # seconds that a batch must last for the cost of handing it over to vanish
    room = 1 << 62  # bytes that a batch should give at most
    # Whether to trust a first batch to its limits, and save the trip that would time one range.
    eager = False

    def __init__(self) -> None:
        self.batches: dict[Future[Any], Batch] = {}
        self.ended: SimpleQueue[Future[Any]] = SimpleQueue()

    def submit(self, batch: Batch) -> None:
        raise NotImplementedError

    def _watch(self, future: Future[Any], batch: Batch) -> None:
        self.batches[future] = batch
        future.add_done_callback(self.ended.put)

    def _report(self, future: Future[Any], batch: Batch) -> Report | None:
        """The outcome of a batch that ended, or None if it had to be sent again."""
        return future.result()

    def collect(self, timeout: float) -> list[Report]:
        """Wait for some batches to end, and raise what a task raised."""
        try:
            ended = [self.ended.get(timeout=timeout)]
        except Empty:
            return []
        ended += [self.ended.get() for _ in range(self.ended.qsize())]
        reports = (self._report(future, self.batches.pop(future)) for future in ended)
        return [report for report in reports if report]

    def close(self) -> None:
        """Drop the batches that have not begun, and wait for none."""
        for future in self.batches:
            future.cancel()


class CallingThread(Pool):
    """Runs each batch when its report is asked for."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def submit(self, batch: Batch) -> None:
        self.batch = batch

    def collect(self, timeout: float) -> list[Report]:
        return [work(self.task, self.batch)]


class ThreadExecutor(Pool):
    """An executor that shares this process's memory."""

    def __init__(self, task: Task, executor: Executor, count: int) -> None:
        super().__init__()
        self.task, self.executor, self.count, self.slots = task, executor, count, 2 * count

    def submit(self, batch: Batch) -> None:
        # The caller's context carries its `np.errstate`.
        self._watch(self.executor.submit(copy_context().run, work, self.task, batch), batch)


class ProcessExecutor(Pool):
    """Any other executor. A batch names its task, and a worker that lacks the task asks for it."""

    pace = 0.2
    room = 1 << 20  # a pipe takes twice as long for each byte of a message of many megabytes

    def __init__(self, task: RemoteTask, executor: Executor, count: int) -> None:
        super().__init__()
        self.task, self.executor, self.eager = task, executor, not task.settings.python
        # With nothing queued, the pickled task goes to the idle worker that asked for it.
        self.count = self.slots = count

    def submit(self, batch: Batch, payload: bytes | None = None) -> None:
        self._watch(self.executor.submit(serve, self.task.settings, payload, batch), batch)

    def _report(self, future: Future[Any], batch: Batch) -> Report | None:
        if reply := future.result():
            return self.task.receive(reply)
        self.submit(batch, self.task.payload)
        return None
