"""From the `workers` argument to a pool."""

import os
import sys
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np

from restrap.parallel.shifts import Pool, Task, nested
from restrap.parallel.threads import CallingThread, Threads

_DEAF = 0.2  # compiled code that runs longer than this in the calling thread would delay Ctrl-C
_WHOLE = (int, np.integer)


def in_process(workers: Any) -> bool:
    """Whether tasks run on restrap's own threads, and so may write into the caller's arrays."""
    return workers is None or isinstance(workers, _WHOLE)


def _is_client(workers: Any) -> bool:
    distributed = sys.modules.get("distributed")  # whoever has a client has imported this
    return distributed is not None and isinstance(workers, distributed.Client)


def check_workers(workers: Any) -> None:
    """Refuse anything but None, a number of threads, an executor or a Dask client."""
    if workers is None:
        return
    if isinstance(workers, _WHOLE) and not isinstance(workers, bool):
        if workers < 1:
            raise ValueError(
                f"workers must be at least 1, not {workers}. Leave it out to use every core."
            )
    elif not (isinstance(workers, Executor) or _is_client(workers)):
        raise TypeError(
            "workers must be a number of threads, a concurrent.futures.Executor or a Dask Client, "
            f"not {type(workers).__name__}."
        )


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def open_pool(task: Task, workers: Any, n_ranges: int, seconds: float | None) -> Pool:
    """Choose where a job of `n_ranges` ranges and about `seconds` runs."""
    if in_process(workers):
        count = min(int(workers or (1 if nested.get() else _cores())), n_ranges)
        if count == 1 and (seconds is None or seconds < _DEAF * n_ranges):
            return CallingThread(task)
        return Threads(task, count)

    from restrap.parallel.executors import Cluster, ProcessExecutor, ThreadExecutor

    if _is_client(workers):
        return Cluster(task, workers)
    kind = ThreadExecutor if isinstance(workers, ThreadPoolExecutor) else ProcessExecutor
    # Executors have no public size. The standard library's and loky's have this one.
    return kind(task, workers, getattr(workers, "_max_workers", None) or _cores())
