"""Pickling that takes lambdas, closures and compiled functions."""

import io
import pkgutil
import sys
from typing import Any

import cloudpickle  # type: ignore[import-untyped]


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send restrap's kernels by name: a copy of one would not find the disk cache."""
        if callable(value) and hasattr(value, "py_func"):
            module, name = value.py_func.__module__ or "", value.py_func.__name__
            if module.startswith("restrap.") and getattr(sys.modules[module], name, None) is value:
                return pkgutil.resolve_name, (f"{module}:{name}",)
        return super().reducer_override(value)


def pack(value: object) -> bytes:
    """Pickle a value, with any functions that it holds, for `pickle.loads` to read."""
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    return stream.getvalue()
