"""Joining a user's own function, compiled or plain, to data."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core.errors import TypingError
from numba.extending import is_jitted

from restrap.inputs.data import Data
from restrap.inputs.parents import parameters_of
from restrap.inputs.returned import values_of
from restrap.kernels.compiler import Array
from restrap.reducers.called import Called, pack
from restrap.reducers.compiled import Layout, compiled_core, value_shape
from restrap.reducers.contrast import Contrast
from restrap.reducers.protocol import observe
from restrap.statistics.bound import Bound


@dataclasses.dataclass
class Calling:
    vectorized: bool
    batch: int | None
    batch_first: bool
    pooled: bool
    signed: bool
    floats: bool
    simulated: bool


def is_vectorized(function: Any, vectorized: bool | None) -> bool:
    """Say whether it is called with `axis`, which a compiled function is only if it takes that."""
    if vectorized is None or (vectorized and is_jitted(function)):
        return "axis" in parameters_of(function)
    return vectorized


def _layout(data: Data, groups: int) -> Layout:
    widths = [len(a) if a.ndim > len(data.variables) + 1 else 0 for a in data.samples[0]]
    firsts = [0, *itertools.accumulate(max(width, 1) for width in widths)]
    return tuple((g, firsts[c], width) for g in range(groups) for c, width in enumerate(widths))


def _bind_compiled(
    name: str, function: Any, comparison: Any, data: Data, edges: Array, dtype: Any
) -> Bound:
    table, layout = data.table(dtype), _layout(data, 1 if comparison else len(data.samples))
    own = value_shape(function, layout, table, edges)
    core = compiled_core(function, layout, math.prod(own) if own else 0)
    if comparison:
        core = Contrast(core, comparison.lift, math.prod(own))
    estimate, shape = observe(core, table, edges), (*own, *data.variables)
    return Bound(name, None, data, core, table, edges, estimate, shape)


def bind_function(
    function: Any, comparison: Any, data: Data, edges: Array, options: Calling
) -> Bound:
    name = comparison.name if comparison else getattr(function, "__name__", "statistic")
    vectorized = options.vectorized
    if is_jitted(function) and not vectorized:
        whole_numbers = all(np.can_cast(array.dtype, np.int64) for _, array in data.arrays())
        if whole_numbers and not (options.floats or options.simulated):
            with contextlib.suppress(TypeError, TypingError):  # it may be written for floats alone
                return _bind_compiled(name, function, comparison, data, edges, np.int64)
        return _bind_compiled(name, function, comparison, data, edges, np.float64)
    if comparison:
        function = functools.partial(_compare, function, comparison.lift)
    dtypes = [
        [np.dtype(float) if options.floats else array.dtype for array in sample]
        for sample in data.samples
    ]
    if options.pooled:
        dtypes = [[np.result_type(*column) for column in zip(*dtypes, strict=True)]] * len(dtypes)
    if options.signed:  # the negative of a small integer may not fit its type
        dtypes = [[np.result_type(d, np.int64) if d.kind != "f" else d for d in s] for s in dtypes]
    packs = not (options.signed or options.simulated)
    packed = [
        [
            pack(array.astype(dtype, copy=False)) if packs else array
            for array, dtype in zip(*pair, strict=True)
        ]
        for pair in zip(data.samples, dtypes, strict=True)
    ]
    table = dataclasses.replace(data, samples=packed).table()
    core = Called(
        function,
        _layout(data, len(data.samples)),
        list(itertools.chain(*dtypes)),
        packs,
        data.variables,
        vectorized,
        options.batch,
        options.batch_first,
    )
    estimate = core.first_call(table, edges)
    return Bound(name, None, data, core, table, edges, estimate, core.shape)


def _compare(function: Callable[..., Any], lift: bool, x: Array, y: Array, **axis: int) -> Any:
    first, second = (values_of(function(sample, **axis)).astype(float) for sample in (x, y))
    return first / second - 1 if lift else first - second
