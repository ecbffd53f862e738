"""Joining a user's own function, compiled or plain, to data."""

import contextlib
import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numba.core.errors import TypingError
from numba.extending import is_jitted

from restrap.compiler import Array
from restrap.estimators.base import Estimator, estimate
from restrap.estimators.called import Called, pack
from restrap.estimators.compiled import Layout, compiled_estimator, value_shape
from restrap.estimators.contrast import Contrast
from restrap.inputs.data import Data
from restrap.inputs.returned import ByName, values_of
from restrap.parents.reading import parameters_of
from restrap.statistics.problem import Problem, typed_table
from restrap.statistics.remembered import first_like, key_of, recall, remember
from restrap.statistics.traces import Calling, has_long_integers, traced
from restrap.tracing.recording import Reads, Untraceable, is_current

_QUICK = 2e-4  # seconds for one call, below which a run needs no progress bar
_EXAMPLE = 1 << 20  # the most repeated rows for a first call, but for rounding


def is_vectorized(function: Any, vectorized: bool | None) -> bool:
    """Say whether it is called with `axis`, which a compiled function is only if it takes that."""
    if vectorized is None or (vectorized and is_jitted(function)):
        if type(function) is FunctionType and not vars(function):  # `inspect` is slow
            code = function.__code__
            return "axis" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return "axis" in parameters_of(function)
    return vectorized


def layout_of(data: Data, groups: int) -> Layout:
    widths = [len(a) if a.ndim > len(data.variables) + 1 else 0 for a in data.samples[0]]
    firsts = [0, *itertools.accumulate(max(width, 1) for width in widths)]
    return tuple((g, firsts[c], width) for g in range(groups) for c, width in enumerate(widths))


def _as_seen(data: Data, table: Array, edges: Array) -> tuple[Array, Array]:
    """Give the table for a function's first call, with its rows as often as `Counts` says.

    That call only shows the shape of its result, so vast counts are scaled down.
    """
    if "counts" not in data.labels:
        return table, edges
    counts = np.concatenate(data.labels["counts"])
    times = np.ceil(counts * min(_EXAMPLE / max(counts.sum(), 1), 1)).astype(np.int64)
    return table.repeat(times, axis=1), np.append(0, times.cumsum())[edges]


def _bind_compiled(
    name: str, function: Any, comparison: Any, data: Data, edges: Array, integers: str
) -> Problem:
    table = data.table(np.int64) if integers else typed_table(data)
    layout = layout_of(data, 1 if comparison else len(data.samples))
    own = value_shape(function, layout, *_as_seen(data, table, edges))
    table = pack(table) if integers == "bits" else table.astype(np.float64, copy=False)
    estimator: Estimator = compiled_estimator(
        function, layout, math.prod(own) if own else 0, integers
    )
    if comparison:
        estimator = Contrast(estimator.columns, estimator.terms, estimator, comparison.lift)
    shape = (*own, *data.variables)
    known = estimate(estimator, *_as_seen(data, table, edges))
    return Problem(name, None, data, estimator, table, shape, known)


def bind_function(function: Any, comparison: Any, data: Data, options: Calling) -> Problem:
    edges = np.array([0, *itertools.accumulate(data.sizes)])
    name = comparison.name if comparison else getattr(function, "__name__", "statistic")
    vectorized = bool(options.vectorized)
    if is_jitted(function) and not vectorized:
        if options.trace:
            raise ValueError(f"trace is True, but {name} is compiled, and runs as it is.")
        whole_numbers = all(np.can_cast(array.dtype, np.int64) for _, array in data.arrays())
        if whole_numbers and not (options.floats or options.simulated):
            long = has_long_integers(data)
            with contextlib.suppress(TypeError, TypingError):  # it may be written for floats alone
                integers = "bits" if long and not options.signed else "values"
                return _bind_compiled(name, function, comparison, data, edges, integers)
        return _bind_compiled(name, function, comparison, data, edges, "")
    return _bind_python(name, function, comparison, data, edges, options)


def _bind_python(
    name: str, function: Any, comparison: Any, data: Data, edges: Array, options: Calling
) -> Problem:
    """Trace the function if that can be done, and otherwise prepare to call it."""

    def whole(own: Any) -> Any:
        return functools.partial(_compare, own, comparison.lift) if comparison else own

    function = first_like(function)
    by_name = ByName(function)
    called, table = _lay_out(whole(by_name), data, options)
    problem = Problem(name, None, data, called, table, ())
    key = None if comparison else key_of(function)
    key = key and (key, options, called.layout, *called.dtypes, called.bits, data.variables)

    def failure() -> Untraceable | None:
        if options.trace is False:
            return Untraceable("trace is False.")
        if options.floats and data.variables:  # a standard error's values must keep their order
            return Untraceable("With many variables, it must come without a standard_error.")
        try:
            return traced(problem, by_name, key, comparison and comparison.lift, options)
        except Untraceable as error:
            return error.detached()

    error = failure()
    if error and error.premature:
        called.first_call(*_as_seen(data, table, edges))
        error = failure()
    if error and options.trace:
        raise ValueError(f"trace is True, but {name} cannot be traced. {error}")
    if error:
        _call_once(called, problem, *_as_seen(data, table, edges))
        if not by_name.names:
            called.function = whole(function)
        if key and not (by_name.names or options.simulated):
            key = "called", key, called.shape, called.dtype  # an earlier estimator has its plans
            known = recall(key)
            if not known or known.batch_axis is not None:  # which may since have changed
                known = remember(key, called)
            problem.estimator, problem.reusable = known, True
            if (reads := [] if options.trace is False else error.reads) is not None:
                takes_axis = is_vectorized(function, None)
                problem.recheck = functools.partial(_called_alike, known, reads, takes_axis)
    problem.terms = list(map(str, by_name.names or ())) or None
    return problem


def _call_once(called: Called, problem: Problem, table: Array, edges: Array) -> None:
    began = time.perf_counter()
    problem.known_estimate = called.first_call(table, edges)
    problem.shape, problem.quick = called.shape, time.perf_counter() - began < _QUICK


def _called_alike(known: Called, reads: Reads, takes_axis: bool, problem: Problem) -> bool:
    """Say whether the function must still be called, and gives values like those it gave before."""
    same = is_current(reads) and is_vectorized(known.function, None) == takes_axis
    if not same or known.batch_axis is not None:
        return False
    called = dataclasses.replace(known, function=(by_name := ByName(known.function)))
    _call_once(called, problem, problem.table, problem.samples)
    return not by_name.names and (called.shape, called.dtype) == (known.shape, known.dtype)


def _lay_out(function: Any, data: Data, options: Calling) -> tuple[Called, Array]:
    """Give the table, and the estimator that cuts it into the function's arguments."""
    dtypes = [
        [np.dtype(float) if options.floats else array.dtype for array in sample]
        for sample in data.samples
    ]
    if options.pooled:
        dtypes = [[np.result_type(*column) for column in zip(*dtypes, strict=True)]] * len(dtypes)
    if options.signed:  # the negative of a small integer may not fit its type
        dtypes = [[np.result_type(d, np.int64) if d.kind != "f" else d for d in s] for s in dtypes]
    packs = not (options.signed or options.simulated)
    bits = packs and has_long_integers(data)
    if options.pooled and not bits and all([dtype.itemsize == 8 for dtype in dtypes[0]]):
        table = typed_table(data)
    else:
        table = (_as_bits(data, dtypes) if bits else data).table()
    estimator = Called(
        len(table),
        0,
        function,
        layout_of(data, len(data.samples)),
        list(itertools.chain(*dtypes)),
        packs,
        data.variables,
        bool(options.vectorized),
        options.batch,
        options.batch_first,
        bits,
    )
    return estimator, table


def _as_bits(data: Data, dtypes: list[list[Any]]) -> Data:
    packed = [
        [pack(array.astype(dtype, copy=False)) for array, dtype in zip(*pair, strict=True)]
        for pair in zip(data.samples, dtypes, strict=True)
    ]
    return dataclasses.replace(data, samples=packed)


def _compare(function: Callable[..., Any], lift: bool, x: Array, y: Array, **axis: int) -> Any:
    first, second = (values_of(function(sample, **axis)).astype(float) for sample in (x, y))
    return first / second - 1 if lift else first - second
