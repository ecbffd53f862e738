"""Users' own intervals, as `methods` of `coverage`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numba
import numpy as np
from numba.extending import is_jitted

from restrap.analysis.intervals import METHODS, Method
from restrap.api.grids.vary import labels_of
from restrap.compiler import Array, Key
from restrap.estimators.base import Estimator
from restrap.estimators.compiled import compiled_estimator
from restrap.inputs.alignment import by_name
from restrap.inputs.arguments import choice
from restrap.inputs.columns import unmasked
from restrap.parents.reading import parameters_of
from restrap.statistics.functions import layout_of
from restrap.statistics.problem import Problem
from restrap.studies import seeds

Interval = Method | Literal["theory"] | Callable[..., Any]
Methods = dict[str, str | Callable[..., Any]]  # by the names that the result gives them


def methods_of(methods: Any) -> Methods:
    if isinstance(methods, str) or callable(methods):
        methods = [methods]
    if not hasattr(methods, "__iter__"):
        raise TypeError(f"methods must be a list or a dict of intervals, not {methods!r}.")
    given = list(methods.values() if isinstance(methods, Mapping) else methods)
    if not given:
        raise ValueError("methods is empty. Name at least one interval.")
    names = methods if isinstance(methods, Mapping) else labels_of(given, "methods")
    found: Methods = {}
    for name, method in zip(map(str, names), given, strict=True):
        method = method if callable(method) else choice(method, "methods", (*METHODS, "theory"))
        if found.setdefault(name, method) != method:
            raise ValueError(f"methods has two named {name!r}. Name them by passing a dict.")
    return found


@functools.lru_cache(maxsize=64)
def _flat(function: Any, more: tuple[float, ...], several: bool) -> Any:
    """Compile a function of the samples alone, which gives all the lows and then the highs."""

    def pair(*samples: Array) -> Any:
        low, high = function(*(samples + more))
        return np.float64(low), np.float64(high)

    def arrays(*samples: Array) -> Any:
        low, high = function(*(samples + more))
        return np.append(low, high)

    return numba.njit(arrays if several else pair)


def compiled_method(function: Any, problem: Problem, confidence_level: float) -> Estimator | None:
    """Give the estimator of an `@njit` interval's limits, if the kernels can call it."""
    data = problem.data
    if not is_jitted(function) or data.variables or len(problem.shape) > 1:
        return None
    layout = layout_of(data, len(data.samples))
    rest = list(parameters_of(function))[len(layout) :]
    if rest not in ([], ["confidence_level"]) or function.targetoptions.get("parallel"):
        return None
    if any(array.dtype != np.float64 for _, array in data.arrays()):
        return None
    flat = _flat(function, (confidence_level,) * len(rest), bool(problem.shape))
    return compiled_estimator(flat, layout, 2 * problem.outputs, "")


def called_limits(
    name: str,
    function: Any,
    problem: Problem,
    arguments: list[Array],
    confidence_level: float,
    key: Key,
    numbers: Array,
) -> Array:
    """Call an interval on each data set, and give (2 x outputs x data sets)."""
    taken, stem = parameters_of(function), seeds.stem(key, "methods")
    keywords: dict[str, Any] = {}
    if "confidence_level" in taken.keys() - getattr(function, "keywords", {}).keys():
        keywords["confidence_level"] = confidence_level
    limits = np.empty((numbers.size, 2, *problem.shape))
    for row, (number, *samples) in enumerate(zip(numbers.tolist(), *arguments, strict=True)):
        if "rng" in taken:
            keywords["rng"] = seeds.generator(stem, number)
        limits[row] = _limits(function(*samples, **keywords), name, problem, confidence_level)
    return np.moveaxis(limits.reshape(numbers.size, 2, -1), 0, -1)


def _limits(returned: Any, name: str, problem: Problem, confidence_level: float) -> Array:
    pair = getattr(returned, "confidence_interval", returned)
    pair = pair(confidence_level) if callable(pair) else pair  # as SciPy's tests have it
    # A matrix of limits might hold either a row or a column for each value.
    is_pair = isinstance(pair, tuple | list) or (np.shape(pair) == (2,) and not problem.shape)
    if is_pair and len(pair) == 2 and not hasattr(pair, "pvalue"):
        if problem.shape:
            pair = [by_name(end, problem.labels(), f"method {name!r}", "statistic") for end in pair]
        ends = [np.asarray(unmasked(end)) for end in pair]
        if all(end.shape == problem.shape and end.dtype.kind in "biuf" for end in ends):
            return np.array(ends)
    each = f"arrays of shape {problem.shape}" if problem.shape else "numbers"
    raise TypeError(
        f"methods has {name!r}, which must return (low, high), two {each}, not {returned!r:.200}."
    )
