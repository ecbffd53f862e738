"""How a task runs in another process as it would in the caller's, and stays for later batches."""

import os
import pickle
import threading
import warnings
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from restrap.parallel.batches import Batch, Report, Task, work

_HELD = 2  # a worker is not told when a run ends, so it keeps the tasks of this many runs
_tasks: dict[str, dict[int, Task]] = {}  # by the run's token, then by the thread that owns the copy


class Settings(NamedTuple):
    """What travels with every batch of a run."""

    token: str  # names the run
    python: bool  # whether the task is users' Python, of which no two threads may share a copy
    errstate: dict[str, Any]
    filters: bytes  # pickled, so that only a worker that applies them imports their categories


class Reply(NamedTuple):
    report: Report
    warned: bytes  # a pickled set of arguments to `warnings.showwarning`


class RemoteTask:
    """The caller's end: pickles a task once, and reads the workers' replies."""

    def __init__(self, task: Task, python: bool) -> None:
        try:
            self.payload = cloudpickle.dumps(task)
        except Exception as error:  # objects refuse with errors of many classes
            raise TypeError(
                f"workers in other processes need functions and data that can be pickled: {error}. "
                "Leave workers out to stay in this process."
            ) from error
        errstate = {**np.geterr(), "call": np.geterrcall()}
        self.settings = Settings(
            os.urandom(16).hex(), python, errstate, cloudpickle.dumps(warnings.filters)
        )
        self.shown: set[tuple[Any, ...]] = set()

    def receive(self, reply: Reply) -> Report:
        """Show the warnings that are new to this run. The worker has applied the filters."""
        for warning in pickle.loads(reply.warned) - self.shown:
            self.shown.add(warning)
            warnings.showwarning(*warning)
        return reply.report


def serve(settings: Settings, payload: bytes | None, batch: Batch) -> Reply | None:
    """The worker's end: run a batch, or return None to ask for the pickled task."""
    copies = _tasks.get(settings.token, {})
    owner = threading.get_ident() if settings.python else 0
    if owner not in copies:
        if payload is None:
            return None
        copies = _tasks.setdefault(settings.token, copies)
        for old in list(_tasks)[:-_HELD]:
            _tasks.pop(old, None)
        copies[owner] = pickle.loads(payload)
    with np.errstate(**settings.errstate):
        if threading.current_thread() is not threading.main_thread():
            # Filters belong to a whole process, and a Dask worker's threads serve other callers.
            return Reply(work(copies[owner], batch), cloudpickle.dumps(set()))
        filters = pickle.loads(settings.filters)
        with warnings.catch_warnings(record=True) as log:
            warnings.filters = filters
            report = work(copies[owner], batch)
    return Reply(
        report, cloudpickle.dumps({(str(w.message), w.category, w.filename, w.lineno) for w in log})
    )
