"""restrap's own processes, for users' Python code.

A run has an executor to itself, so Ctrl-C or an error can kill its workers and harm no other run.
loky's reusable executor is left to the user, whose work would be stopped by a change of its size.
"""

import atexit
import inspect
import io
import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from typing import Any, NamedTuple

from restrap.parallel.batches import Batch
from restrap.parallel.cores import default_threads, import_loky, thread_limit
from restrap.parallel.pools import ProcessExecutor
from restrap.parallel.remote import RemoteTask

_IDLE = 60  # seconds for which a worker waits for another run
_THREAD_VARIABLES = (
    "BLIS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class _Workers(NamedTuple):
    executor: Any
    surroundings: tuple[object, ...]  # all that they took from this process when they started
    started: float


# The workers of the last run. A deque's `pop` and `append` need no lock that a fork could leave
# held, and loky shuts down an executor that is dropped.
_idle: deque[_Workers] = deque(maxlen=1)


def _start(count: int) -> Any:
    share = max(1, default_threads() // count)
    environment = {name: str(min(share, thread_limit(name))) for name in _THREAD_VARIABLES}
    # loky would take the arrival of a large task for a leak, and restart the worker.
    environment["LOKY_MAX_MEMORY_LEAK_SIZE"] = str(sys.maxsize)
    loky = import_loky()
    return loky.ProcessPoolExecutor(
        count,
        timeout=_IDLE,
        context=loky.backend.context.LokyContext(),
        env=environment,
        initializer=signal.signal,  # Ctrl-C reaches the workers too, but is the caller's to answer
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )


def _edited_since(moment: float) -> bool:
    """Whether the file of any imported module has changed, so that a worker may hold old code."""
    for module in list(sys.modules.values()):
        with suppress(AttributeError, OSError, TypeError):  # it has no file
            # A plain `getattr` would make a lazy module load.
            if os.path.getmtime(inspect.getattr_static(module, "__file__")) > moment:
                return True
    return False


def _borrow(count: int) -> _Workers:
    """Take the idle workers if new ones would be no different, since a start takes a second."""
    surroundings = count, os.getpid(), os.getcwd(), list(sys.path), dict(os.environ)
    with suppress(IndexError, BrokenExecutor):  # there are none, or one has died
        workers = _idle.pop()
        if workers.surroundings == surroundings and not _edited_since(workers.started):
            workers.executor.submit(int).result()
            return workers
    return _Workers(_start(count), surroundings, time.time())


def _flushable_streams() -> ExitStack:
    """Stand in for a standard stream that is None, since loky flushes both to start a worker."""
    stack = ExitStack()
    for stream, redirect in (sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr):
        if stream is None:
            stack.enter_context(redirect(io.StringIO()))
    return stack


class Processes(ProcessExecutor):
    """A pool of `count` loky processes."""

    def __init__(self, task: RemoteTask, count: int) -> None:
        with _flushable_streams():
            self.workers = _borrow(count)
        super().__init__(task, self.workers.executor, count)

    def submit(self, batch: Batch, payload: bytes | None = None) -> None:
        with _flushable_streams():
            super().submit(batch, payload)

    def close(self) -> None:
        # A child of `multiprocessing` waits for its own children as it exits, so it keeps none.
        if self.batches or multiprocessing.parent_process():
            pipe = self.workers.executor._call_queue._reader
            self.workers.executor.shutdown(kill_workers=True)
            pipe.close()  # or a thread that was sending the task would wait, and hold it, for ever
        else:
            _idle.append(self.workers)
            atexit.unregister(_idle.clear)
            atexit.register(_idle.clear)  # while the modules that loky needs are still whole
