"""How many cores this process may use."""

import functools
import os
import sys
from time import monotonic
from types import ModuleType


@functools.cache
def import_loky() -> ModuleType:
    """Import loky, and leave `multiprocessing`'s start methods with those who had them.

    joblib holds a copy of loky, and both register a start method of that name. If joblib's workers
    were started by the other one, they would lose track of their memory-mapped files.
    """
    from multiprocessing.context import _concrete_contexts  # type: ignore[attr-defined]

    registered = dict(_concrete_contexts)
    import loky  # type: ignore[import-untyped]

    _concrete_contexts.update(registered)
    return loky


@functools.lru_cache(maxsize=1)
def _cpu_count(second: int) -> int:
    """The cores within affinity and container quotas, whose files are read once a second."""
    return import_loky().cpu_count()


def thread_limit(variable: str) -> int:
    """The positive number in an environment variable, or else no limit."""
    text = os.environ.get(variable, "").partition(",")[0].strip()  # OpenMP lists one for each level
    return int(text) if text.isdecimal() and int(text) else sys.maxsize


def default_threads() -> int:
    """A thread for each core, within the limits that the environment sets."""
    cores = _cpu_count(int(monotonic()))
    return min(cores, thread_limit("NUMBA_NUM_THREADS"), thread_limit("OMP_NUM_THREADS"))
