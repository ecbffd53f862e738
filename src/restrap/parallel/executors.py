"""Pools that the user owns: a `concurrent.futures.Executor` or a Dask `Client`."""

import os
from concurrent.futures import CancelledError, Executor
from queue import SimpleQueue
from typing import Any

from restrap.parallel.parcels import pack, serve
from restrap.parallel.shifts import Report, Shift, Task, work
from restrap.parallel.threads import drain


class _Futures:
    """Shifts under way, each behind a future."""

    pace = 0.2

    def __init__(self) -> None:
        self.shifts: dict[Any, Shift] = {}
        self.ended: SimpleQueue[Any] = SimpleQueue()

    def _watch(self, future: Any, shift: Shift) -> None:
        self.shifts[future] = shift
        future.add_done_callback(self.ended.put)

    def _report(self, future: Any, shift: Shift) -> Report | None:
        """The outcome of a shift that ended, or None if it had to be sent again."""
        return future.result()

    def collect(self, timeout: float) -> list[Report]:
        ended = drain(self.ended, timeout)
        reports = (self._report(future, self.shifts.pop(future)) for future in ended)
        return [report for report in reports if report]

    def close(self) -> None:
        for future in self.shifts:
            future.cancel()


class ThreadExecutor(_Futures):
    """An executor that shares this process's memory."""

    pace = 0.01

    def __init__(self, task: Task, executor: Executor, count: int) -> None:
        super().__init__()
        self.task = task
        self.executor = executor
        self.slots = 2 * count

    def submit(self, shift: Shift) -> None:
        self._watch(self.executor.submit(work, self.task, shift), shift)


class ProcessExecutor(_Futures):
    """Any other executor. A shift names its task, and a worker that lacks the task asks for it."""

    def __init__(self, task: Task, executor: Executor, count: int) -> None:
        super().__init__()
        self.token = os.urandom(16).hex()
        self.parcel = pack(task)
        self.executor = executor
        self.slots = count  # with nothing queued, a parcel goes to the idle worker that asked

    def submit(self, shift: Shift, parcel: bytes | None = None) -> None:
        self._watch(self.executor.submit(serve, self.token, parcel, shift), shift)

    def _report(self, future: Any, shift: Shift) -> Report | None:
        report = future.result()
        if report is None:
            self.submit(shift, self.parcel)
        return report


class Cluster(_Futures):
    """A Dask client. Dask reruns a dead worker's shifts, but cannot remake scattered data."""

    def __init__(self, task: Task, client: Any) -> None:
        super().__init__()
        self.token = os.urandom(16).hex()
        self.parcel = pack(task)
        self.client = client
        self.scatters_left = 4
        self._scatter()

    def _scatter(self) -> None:
        self.scatters_left -= 1
        self.data = self.client.scatter(self.parcel, broadcast=True, hash=False)
        self.slots = 2 * max(1, sum(self.client.nthreads().values()))
        self.holders: set[Any] = set()  # futures that read this copy of the data

    def submit(self, shift: Shift) -> None:
        future = self.client.submit(serve, self.token, self.data, shift, pure=False)
        self.holders.add(future)
        self._watch(future, shift)

    def _report(self, future: Any, shift: Shift) -> Report | None:
        try:
            return future.result()
        except CancelledError:  # every worker that held the data has died
            if future in self.holders:
                if not self.scatters_left:
                    raise
                self._scatter()
            self.submit(shift)
            return None
        finally:
            self.holders.discard(future)

    def close(self) -> None:
        if self.shifts:
            self.client.cancel(list(self.shifts))
        self.data.release()
