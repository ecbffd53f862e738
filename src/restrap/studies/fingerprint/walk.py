"""Visiting all the code and values that a trial can reach, and taking a digest of each."""

import argparse
import contextlib
import enum
import functools
import hashlib
import inspect
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from restrap.studies.fingerprint.code import code_digests, digest
from restrap.studies.fingerprint.reads import is_users, reads, words

Fingerprint = dict[str, list[str]]
Parts = dict[str, Any]

STEP = " > "  # between the names in a path
_MOST_KEYS = 100  # a larger dict of plain data is one part
_WRAPPED = "__wrapped__", "py_func", "pyfunc", "__func__", "fget", "func"
_READ_EVERY_ATTRIBUTE = {"vars", "__dict__", "asdict", "astuple", "fields", "attrgetter"}
_OPERATOR = re.compile(r"__(?!init__|post_init__)\w+__")  # methods that are called without a name


def fingerprint(roots: Mapping[str, Any], strings: Iterable[str] = ()) -> Fingerprint:
    """Fingerprint a named function, and then the named values that it is handed.

    `strings` are further names by which the code may look attributes up.
    """
    first = next(iter(roots.values()))
    while isinstance(first, functools.partial):
        first = first.func
    home = (getattr(first, "__module__", None) or "").partition(".")[0]
    found: Fingerprint = {}
    known = set(strings)
    for position, (name, root) in enumerate(roots.items()):
        walk = _Walk(home, known)
        found |= walk.run(name, root)
        if position == 0:
            known = walk.words
    return found


def _plain(value: Any) -> Any:
    """Data in a form whose `repr` is exact and lasts. Anything else raises `TypeError`."""
    if isinstance(value, enum.Enum):
        raise TypeError  # it may be a number or a string, but it has methods too
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | float | complex | str | bytes):
        return value
    if type(value) in (list, tuple, deque):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(ascii(_plain(item)) for item in value)
    if type(value) is dict:
        return sorted(ascii(_plain(item)) for item in value.items())
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject or np.ma.isMaskedArray(value):
            return _plain(value.tolist())
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    raise TypeError


class _Walk:
    """Visits all that one value leads to, nearest first.

    An attribute of a module or an object counts only once some visited code mentions its name. So
    the number of a job, or an earlier result, may sit beside the settings that a trial reads.
    """

    def __init__(self, home: str, known: set[str]) -> None:
        self.home = home
        self.words = set(known)
        self.queue: deque[tuple[str, Any]] = deque()
        self.unmentioned: dict[str, list[tuple[str, Any]]] = defaultdict(list)
        self.visited: dict[int, tuple[str, Any]] = {}  # holds the value, so its id is not reused

    def run(self, name: str, root: Any) -> Fingerprint:
        found = {}
        self.queue.append((name, root))
        while self.queue:
            while self.queue:
                path, value = self.queue.popleft()
                found[path], parts = self._visit(path, value)
                self.queue += [(path + STEP + name, parts[name]) for name in sorted(parts)]
            everything = not self.words.isdisjoint(_READ_EVERY_ATTRIBUTE)
            for word in sorted(self.unmentioned):
                if everything or word in self.words:
                    self.queue += self.unmentioned.pop(word)
        return found

    def _offer(self, path: str, attributes: Parts) -> None:
        for name, value in attributes.items():
            if not name.startswith("__"):
                self.unmentioned[name].append((path + STEP + name, value))

    def _visit(self, path: str, value: Any) -> tuple[list[str], Parts]:
        if isinstance(value, str):
            self.words.add(value)  # as in getattr(module, METHOD)
        if type(value) is not dict or len(value) > _MOST_KEYS:
            with contextlib.suppress(TypeError, RecursionError):
                return [digest(_plain(value))], {}
        if id(value) in self.visited:
            return [digest(self.visited[id(value)][0])], {}
        self.visited[id(value)] = path, value
        if isinstance(value, FunctionType) and is_users(value, self.home):
            own = words(value)
            self.words |= own
            self._offer(path, vars(value))
            if "globals" in own:
                self._offer(path + STEP + "globals()", value.__globals__)
            return code_digests(value), reads(value, self.home)
        summary, parts = self._open(path, value)
        return [digest(summary)], parts

    def _open(self, path: str, value: Any) -> tuple[Any, Parts]:
        """What a value is in itself, and the values that it holds."""
        if isinstance(value, ModuleType):
            if not is_users(value, self.home):
                return value.__name__, {}
            self._offer(path, vars(value))
            return "module", {}
        if isinstance(value, type):
            libraries = [base.__name__ for base in value.__mro__ if not is_users(base, self.home)]
            return libraries[0], self._members(value)
        if isinstance(value, enum.Enum):
            return value.name, {"value": value.value, "class": type(value)}
        if isinstance(value, functools.partial):
            arguments = {"function": value.func, "arguments": value.args}
            return "partial", arguments | {"keywords": value.keywords}
        if isinstance(value, MethodType) and is_users(type(value.__self__), self.home):
            # The object's other methods may run the study, or plot it, so they wait for a mention.
            owner = value.__self__
            members = self._members(type(owner))
            self._offer(path, members | _attributes(owner))
            operators = {name: members[name] for name in members if _OPERATOR.fullmatch(name)}
            return "method", {"function": value.__func__} | operators | _contents(owner)[1]
        if isinstance(value, MethodType | BuiltinMethodType):
            owner = None if isinstance(value.__self__, ModuleType) else value.__self__
            return value.__name__, {"self": owner, "function": getattr(value, "__func__", None)}
        summary, parts = _contents(value)
        users = [is_users(base, self.home) for base in type(value).__mro__[:-1]]
        if all(users) or isinstance(value, SimpleNamespace | argparse.Namespace):
            self._offer(path, _attributes(value))
        elif users[0]:  # a library's base class reads attributes that the user never mentions
            parts |= _public(value)
            self._offer(path, {n: a for n, a in _attributes(value).items() if n not in parts})
        else:
            return _library_object(value) if summary is None else (summary, parts)
        return summary, parts | {"class": type(value)}

    def _members(self, cls: type) -> Parts:
        """The methods and constants that the user wrote in a class and its bases."""
        members: Parts = {}
        for base in reversed(cls.__mro__):
            if is_users(base, self.home):
                members |= vars(base)
        return {
            name: member
            for name, member in members.items()
            if not inspect.ismemberdescriptor(member)
            and not name.startswith("__annotate")
            and (self._is_method(member) or not re.fullmatch("_.*_|_abc_impl", name))
        }

    def _is_method(self, member: Any) -> bool:
        return isinstance(member, FunctionType) and is_users(member, self.home)


def _attributes(value: Any) -> Parts:
    slots = inspect.getmembers_static(type(value), inspect.ismemberdescriptor)
    named = {name: getattr(value, name, None) for name, _ in slots if not name.startswith("__")}
    return named | getattr(value, "__dict__", {})


def _contents(value: Any) -> tuple[Any, Parts]:
    """The items of a container, or None for what is not one."""
    if isinstance(value, dict | MappingProxyType):
        parts = {}
        for position, (key, item) in enumerate(value.copy().items()):
            try:
                parts[f"[{_plain(key)!a}]"] = item
            except TypeError:
                parts[f"entry {position}"] = key, item
        return sorted(parts), parts
    if isinstance(value, set | frozenset):
        value = sorted(value, key=lambda item: getattr(item, "__qualname__", None) or repr(item))
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
    if isinstance(value, list | tuple | deque):
        return len(value), {f"[{position}]": item for position, item in enumerate(value)}
    return None, {}


def _library_object(value: Any) -> tuple[Any, Parts]:
    """A library's object is known by what it shows, since its insides change with its version."""
    kind, has = type(value).__name__, set(dir(value))  # `hasattr` is true of anything for a mock
    if callable(value) or isinstance(value, property | classmethod | functools.cached_property):
        for name in _WRAPPED:
            if name in has and callable(inner := getattr(value, name)):
                return "wrapper", {"function": inner}
        if "__name__" in has:
            return value.__name__, {}
    if has >= {"dist", "args", "kwds"}:  # a SciPy distribution
        return kind, {"family": value.dist, "arguments": value.args, "keywords": value.kwds}
    if has >= {"columns", "to_numpy"}:  # a frame of pandas, or of polars
        series = [column for _, column in value.items()] if "items" in has else list(value)
        return "frame", {"names": list(value.columns), "columns": series}
    if "to_numpy" in has:  # a series, or an index
        return "series", {"values": value.to_numpy(), "index": getattr(value, "index", None)}
    if "tocoo" in has:  # a sparse matrix
        return value.shape, {"values": value.tocoo().data, "places": value.tocoo().coords}
    if kind == "multivariate_normal_frozen":
        return kind, {"mean": value.mean, "cov": value.cov}
    if "get_params" in has:  # a scikit-learn estimator, whatever it was last fitted to
        return kind, {"parameters": value.get_params(deep=False)}
    text = repr(value)
    # By convention, a lock, a file or a logger prints in angle brackets, and a value does not.
    summary = kind if text.startswith("<") or " at 0x" in text else text
    # Printing abridges arrays and hides code, as for a scheme's labels or an interpolator's knots.
    is_own = type(value).__module__.startswith("restrap.")
    if is_own and callable(value):  # a statistic prints in full, but for any function of the user's
        inner, formula = getattr(value, "inner", value), getattr(value, "function", None)
        held = formula if inner is value else inner
        module = getattr(getattr(held, "func", held), "__module__", None) or ""
        is_built_in = held is None or (held is formula and module.startswith("restrap."))
        return summary, {} if is_built_in else {"function": held}
    kinds = (list, tuple) if is_own else (FunctionType, functools.partial)
    return summary, {
        name: held
        for name, held in _public(value).items()
        if isinstance(held, kinds) or hasattr(type(held), "__array__")
    }


def _public(value: Any) -> Parts:
    return {name: held for name, held in _attributes(value).items() if not name.startswith("_")}
