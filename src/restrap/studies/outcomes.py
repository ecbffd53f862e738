"""From what a trial returns to names and numbers."""

import math
from array import array
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

Outcomes = tuple[tuple[str, ...], "array[float]"]

_MOST_VALUES = 1000  # in one array, since each becomes an outcome with sums of its own
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.bool_}


def flatten(returned: Any) -> Outcomes:
    """Name each number, as ``method.field`` or ``name[0]``. A `TypeError` says what is wrong."""
    if type(returned) is not dict and not isinstance(returned, Mapping):
        raise TypeError(f"it returned {returned!r:.200}")
    if _NUMBERS.issuperset(map(type, returned.values())):
        try:
            "".join(returned)  # the quickest test that every name is a string
            return tuple(returned), array("d", returned.values())
        except (OverflowError, TypeError):
            pass  # the slow way names the outcome
    pairs = list(_entries("", returned))
    names = tuple(name for name, _ in pairs)
    if len(set(names)) < len(names):
        raise TypeError(f"two outcomes are named {max(names, key=names.count)!r}")
    return names, array("d", [value for _, value in pairs])


def _entries(prefix: str, entries: Mapping[Any, Any]) -> Iterator[tuple[str, float]]:
    for name, value in entries.items():
        if not isinstance(name, str):
            raise TypeError(f"the name {name!r:.200} is not a string")
        yield from _named(prefix + name, value)


def _named(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if type(value) in _NUMBERS:
        yield name, _number(name, value)
    elif isinstance(value, Mapping):
        yield from _entries(f"{name}.", value)
    elif hasattr(value, "_asdict"):
        # SciPy's results hide further attributes there, which need not be numbers.
        public = getattr(value, "_fields", ())
        fields = {n: each for n, each in value._asdict().items() if n in public or n[0] != "_"}
        yield from _entries(f"{name}.", fields)
    elif isinstance(value, list | tuple) or np.ndim(value):
        if hasattr(value, "columns"):
            raise TypeError(f"{name!r} is a frame")
        size = len(value) if isinstance(value, list | tuple) else math.prod(np.shape(value))
        if size > _MOST_VALUES:
            raise TypeError(f"{name!r} holds {size:,} values, and the limit is {_MOST_VALUES:,}")
        # A pandas series goes by its labels, which may differ from one trial to the next.
        items = np.asarray(value) if isinstance(value, np.matrix) else value
        for label, item in items.items() if hasattr(items, "items") else enumerate(items):
            yield from _named(f"{name}[{label}]", item)
    else:
        yield name, _number(name, value)


def _number(name: str, value: Any) -> float:
    if value is None or value is np.ma.masked or type(value).__name__ == "NAType":
        return math.nan
    try:
        if type(value) not in _NUMBERS and np.asarray(value).dtype.kind in "cSU":
            raise TypeError  # `float` would parse text, and drop half of a complex number
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{name!r} is {value!r:.200}") from None
