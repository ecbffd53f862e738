"""Threads that stay in compiled code, each taking the next task from an atomic counter."""

import math
import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from queue import Empty, SimpleQueue

import numpy as np

from restrap.compiler import Ints, Record, interpreted, kernel
from restrap.compiler.runtime import Arena
from restrap.kernels.vector import add_atomically
from restrap.parallel.batches import as_task

_SLICE = 0.05  # seconds between looks at Ctrl-C and the progress bar
_DEAF = 0.2  # a task that is longer than this must not keep the calling thread from Ctrl-C
_THREAD = 1e-4  # seconds that it takes to start a thread
_STOPPED = 1 << 62


class Job(Record):
    @interpreted
    def task(self, number: int) -> None:
        raise NotImplementedError


@kernel
def _work(job: Job, counter: Ints, end: int) -> None:
    number = add_atomically(counter, 0, 1)
    while number < end:
        job.task(number)
        number = add_atomically(counter, 0, 1)


@kernel
def _stop(counter: Ints) -> None:
    add_atomically(counter, 0, _STOPPED)


def share(
    job: Job,
    total: int,
    threads: int,
    each: float,
    advance: Callable[[int], object] = int,
    python: bool = False,
) -> None:
    """Run so many tasks of about `each` seconds, and tell `advance` how many have been begun.

    Tasks that run `python` code stay in the calling thread. An error or Ctrl-C drops the tasks
    that have not begun, and does not wait for those that have.
    """
    threads = min(threads, total, round(math.sqrt(total * each / _THREAD)))
    if python or (threads <= 1 and each < _DEAF):
        as_task(_in_slices, job, total, each, python, advance)
    elif total:
        as_task(_on_threads, job, total, max(threads, 1), advance)


def _in_slices(
    job: Job, total: int, each: float, python: bool, advance: Callable[[int], object]
) -> None:
    """The guess caps a slice, since the first tasks may be quick for being known already."""
    most = int(2 * _SLICE / each) + 1
    done, size = 0, 1 if python else most // 16 + 1
    arena = Arena() if total > size else None  # or each slice would fault in its memory anew
    while done < total:
        began, end = time.perf_counter(), min(done + min(size, most), total)
        _work(job, np.array([done]), end, arena=arena)  # type: ignore[call-arg]
        advance(done := end)
        size = max(int(min(size, most) * min(_SLICE / (time.perf_counter() - began), 8)), 1)


def _on_threads(job: Job, total: int, count: int, advance: Callable[[int], object]) -> None:
    counter = np.zeros(1, np.int64)
    endings: SimpleQueue[BaseException | None] = SimpleQueue()

    def serve() -> None:
        try:
            _work(job, counter, total)
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    # Daemon threads, since a `ThreadPoolExecutor` would hold up the exit after Ctrl-C.
    threads = [
        threading.Thread(target=copy_context().run, args=(serve,), name="restrap", daemon=True)
        for _ in range(count)
    ]
    _stop(counter.copy())  # so that stopping will not have to wait for the compiler
    try:
        for thread in threads:
            thread.start()
        while count:
            try:
                if error := endings.get(timeout=_SLICE):
                    raise error
                count -= 1
            except Empty:
                advance(max(min(int(counter[0]) - len(threads), total), 0))
    except BaseException:
        _stop(counter)
        raise
    advance(total)
    for thread in threads:  # none should be alive if the caller forks next
        thread.join()
