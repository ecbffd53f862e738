"""How a task reaches another process, and stays there for its later shifts."""

import io
import pickle
import pkgutil
import sys
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from restrap.parallel.shifts import Report, Shift, Task, work

_HELD = 2  # a worker is not told when a run ends, so it keeps the data of this many
_tasks: dict[str, Task] = {}


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send restrap's kernels by name: a copy of one would not find the disk cache."""
        if callable(value) and hasattr(value, "py_func"):
            module, name = value.py_func.__module__ or "", value.py_func.__name__
            if module.startswith("restrap.") and getattr(sys.modules[module], name, None) is value:
                return pkgutil.resolve_name, (f"{module}:{name}",)
        return super().reducer_override(value)


def pack(task: Task) -> bytes:
    """Pickle a task, with any lambdas and compiled functions that it holds."""
    parcel = io.BytesIO()
    try:
        _Pickler(parcel).dump(task)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"workers in other processes need functions and data that can be pickled: {error}. "
            "Pass a number of threads instead."
        ) from error
    return parcel.getvalue()


def serve(token: str, parcel: bytes | None, shift: Shift) -> Report | None:
    """Run a shift on a worker, or return None to ask for the parcel."""
    task = _tasks.get(token)
    if task is None:
        if parcel is None:
            return None
        for old in list(_tasks)[::-1][_HELD - 1 :]:
            _tasks.pop(old, None)
        task = _tasks[token] = pickle.loads(parcel)
    return work(task, shift)
