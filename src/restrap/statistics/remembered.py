"""What one call learns of its statistic, kept for the next, since small calls come in loops."""

import functools
from collections.abc import Hashable
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np

from restrap.tracing.copies import IMMUTABLE, KNOWN

T = TypeVar("T")
_MOST = 256
_LONGEST = 32  # of the containers that a remembered function may hold
_memory: dict[Hashable, Any] = {}
recall = _memory.get


def remember(key: Hashable, value: T) -> T:
    if len(_memory) >= _MOST:
        _memory.clear()
    _memory[key] = value
    return value


def _definition(function: Any) -> Hashable | None:
    if type(function) is not FunctionType or function.__closure__ or function.__kwdefaults__:
        return None
    for default in (defaults := function.__defaults__ or ()):
        if default is not None and type(default) is not int:
            return None
    return function.__code__, id(function.__globals__), defaults


def first_like(function: Any) -> Any:
    """Give the earliest function that is still defined just as this one, as a lambda in a loop is.

    Only that one may be remembered, since any other could be redefined without being noticed.
    """
    if (definition := _definition(function)) is None:
        return function
    first = recall(definition)
    same = first is function or _definition(first) == definition
    return first if same else remember(definition, function)


def key_of(function: Any) -> Hashable | None:
    """Give a key that only interchangeable functions share.

    There is none for a function that holds more than a few numbers, which the key would keep alive.
    """
    if _definition(function):
        return first_like(function)
    return function if callable(function) and _is_small(function, 4) else None


def _is_small(value: Any, depth: int) -> bool:
    kind = type(value)
    if kind in IMMUTABLE or kind is ModuleType or id(value) in KNOWN:
        return True
    if kind in (np.random.Generator, np.random.RandomState) or _is_distribution(value):
        return True
    if kind is MethodType:
        parts = [value.__self__]
    elif kind is FunctionType:
        try:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
        except ValueError:  # a variable that has no value yet
            return False
        parts = [*cells, *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    elif kind is functools.partial:
        parts = [value.func, *value.args, *value.keywords.values()]
    elif kind in (tuple, list) and 0 < len(value) <= _LONGEST:  # an empty list may be a log
        parts = list(value)
    else:
        return False
    return depth > 0 and all(_is_small(part, depth - 1) for part in parts)


def _is_distribution(value: Any) -> bool:
    """Say whether it is one of SciPy's named families, frozen or not."""
    family = type(getattr(value, "dist", value))
    named = family.__module__ in ("scipy.stats._continuous_distns", "scipy.stats._discrete_distns")
    return named and family.__name__.endswith("_gen")
