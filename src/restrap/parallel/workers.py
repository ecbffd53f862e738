"""What the `workers` argument means."""

import sys
from concurrent.futures import Executor
from typing import Any

import numpy as np

from restrap.parallel.batches import nested
from restrap.parallel.cores import default_threads

_WHOLE = (int, np.integer)


def is_client(workers: Any) -> bool:
    """Whether this is a Dask client."""
    distributed = sys.modules.get("distributed")  # whoever has a client has imported this
    return distributed is not None and isinstance(workers, distributed.Client)


def check_workers(workers: Any) -> None:
    """Refuse anything but None, a positive number, an executor or a blocking Dask client."""
    if workers is None:
        return
    if isinstance(workers, _WHOLE) and not isinstance(workers, bool):
        if workers < 1:
            raise ValueError(
                f"workers must be at least 1, not {workers}. "
                "For a worker on every core, pass os.cpu_count()."
            )
    elif is_client(workers):
        if workers.asynchronous:
            raise ValueError("workers is an asynchronous Dask Client. Pass one that blocks.")
    elif not isinstance(workers, Executor):
        raise TypeError(
            "workers must be a whole number, a concurrent.futures.Executor or a Dask Client, "
            f"not {type(workers).__name__}."
        )


def thread_count(workers: int | None) -> int:
    """The threads for compiled work: the number given, or else every core, but 1 inside a task."""
    if workers is None:
        return 1 if nested.get() else default_threads()
    return int(workers)


def in_process(workers: Any, python: bool = False) -> bool:
    """Whether tasks run on the calling thread or restrap's, and so may write into its arrays."""
    if not isinstance(workers, _WHOLE):
        return workers is None
    if not python or workers == 1 or nested.get():
        return True
    from multiprocessing import current_process

    return current_process().daemon  # a Dask or `multiprocessing.Pool` worker may have no children
