"""The public functions of `restrap.jit`. Each writes a request, from Python or compiled code."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import overload, register_jitable

from restrap.analysis.intervals import Method
from restrap.api.permuting import PermutationType
from restrap.compiler import Array, Key
from restrap.compiler.constants import Pickled
from restrap.inputs.arguments import Alternative
from restrap.jit import requests
from restrap.jit.layout import DTYPES, function_of, padded, python_row, send
from restrap.kernels import stream
from restrap.schemes.base import Scheme

F = TypeVar("F", bound=Callable[..., Any])
Default = Literal["default"]

_OPTIONS = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True}


def _jitable(function: F) -> F:
    return cast(F, register_jitable(**_OPTIONS)(function))


def _type_of(value: Any) -> Any:
    return cpu_target.typing_context.resolve_value_type(value)


def _by_types(choose: Callable[..., Any]) -> Any:
    """Make a function that runs what `choose` returns for the Numba types of its arguments."""

    def call(*arguments: Any) -> Any:
        cpu_target.typing_context.refresh()
        return choose(*map(_type_of, arguments))(*arguments)

    overload(call, jit_options=_OPTIONS, strict=False)(lambda *kinds: choose(*kinds))
    return call


@_by_types
def _arrays(data: Any) -> Any:
    several = isinstance(data, types.BaseTuple)
    for array in data if several else [data]:
        shaped = isinstance(array, types.Array) and array.ndim in (1, 2)
        if not shaped or str(array.dtype) not in map(str, DTYPES):
            raise TypeError(f"data must be an array of numbers or a tuple of them, not {data}.")
    return (lambda data: data) if several else lambda data: (data,)


def _send(arguments: tuple[Any, ...], arrays: tuple[Array, ...]) -> tuple[int, int]:
    keep: list[Any] = []
    request = np.array([padded(python_row(each, keep)) for each in (*arguments, *arrays)])
    requests.serve(request)
    return int(request[0, 3]), int(request[0, 4])


overload(_send, jit_options=_OPTIONS, strict=False)(
    lambda *_: lambda arguments, arrays: send(arguments, arrays)
)


@_by_types
def _shaped(values: Any, statistic: Any, data: Any) -> Any:
    """Drop the axis of the outputs, unless the statistic has several values."""
    if _gives_several(statistic, data if isinstance(data, types.BaseTuple) else [data]):
        return lambda values, statistic, data: values
    return lambda values, statistic, data: values[0]


def _gives_several(statistic: Any, arrays: Any) -> bool:
    if isinstance(statistic, Pickled):
        return statistic.several
    if not function_of(statistic):
        raise TypeError(
            f"statistic must be a built-in, a reduction of NumPy's or compiled, not {statistic}."
        )
    if not isinstance(statistic, types.Dispatcher):
        return False

    def returned(dtype: Any) -> Any:
        kinds = tuple(types.Array(dtype, array.ndim, "C") for array in arrays)
        return statistic.get_call_type(cpu_target.typing_context, kinds, {}).return_type

    try:
        kind = returned(types.float64)
    except (TypeError, numba.TypingError):  # it may be written for integers alone
        kind = returned(types.int64)
    return not isinstance(kind, types.Number | types.Boolean)


def _only(kinds: Any, rule: str) -> Any:
    """Make a function that passes on a value of some Numba types, and refuses any other."""

    def choose(kind: Any) -> Any:
        if types.unliteral(kind) not in kinds:
            raise TypeError(f"{rule}, not {kind}.")
        return lambda value: value

    return _by_types(choose)


_WRITABLE = "out must be a writable, C-contiguous"
_replicates = _only([types.float64[::1], types.float64[:, ::1]], f"{_WRITABLE} array of float64")
_indices = _only([types.int32[:, ::1]], f"{_WRITABLE} 2-D array of int32")
_whole = _only(types.integer_domain, "seed and i must be integers")


@_jitable
def _ask(key: Key, question: tuple[Any, ...], data: Any) -> Array:
    """`question` is the verb, the statistic, the scheme, the count and three options."""
    arrays = _arrays(data)
    out = np.empty(_send((None, 0, 0) + question, arrays))
    _send((out, key.low, key.high) + question, arrays)
    return out


@_jitable
def key(seed: int) -> Key:
    """Make the key of an integer seed below 2**63, as `restrap.key` does."""
    if _whole(seed) < 0:
        raise ValueError("seed must not be negative.")
    return Key(np.int64(seed), np.int64(0))  # type: ignore[arg-type]


def fold(key: Key, i: int) -> Key:
    """Derive a key that is independent of `key` and of its other folds: one for each iteration."""
    return stream.fold(key, np.int64(_whole(i)))  # type: ignore[arg-type]


overload(fold, jit_options=_OPTIONS, strict=False)(
    lambda *_: lambda key, i: stream.folded(key, np.int64(_whole(i)))  # type: ignore[arg-type]
)


@_jitable
def indices(n: int, n_resamples: int, key: Key) -> Array:
    """Draw n of n rows with replacement, for each resample."""
    question = ("indices", None, None, n_resamples, n, n, None)
    out = np.empty(_send((None, 0, 0) + question, ()), np.int32)
    indices_into(out, n, key)
    return out


@_jitable
def indices_into(out: Array, n: int, key: Key) -> None:
    """Fill `out`, an int32 array (resamples x size), with draws from n rows."""
    question = ("indices", None, None, out.shape[0], n, out.shape[1], None)
    _send((_indices(out), key.low, key.high) + question, ())


@_jitable
def estimate(data: Any, statistic: Any, paired: bool = False) -> Any:
    """Compute the statistic of the data."""
    found = _ask(Key(0, 0), ("estimate", statistic, None, 1, paired, None, None), data)
    return _shaped(found[:, 0], statistic, data)


@_jitable
def bootstrap(
    data: Any,
    statistic: Any,
    n_resamples: int,
    key: Key,
    scheme: Scheme | None = None,
    paired: bool = False,
) -> Array:
    """Give the bootstrap replicates."""
    found = _ask(key, ("bootstrap", statistic, scheme, n_resamples, paired, None, None), data)
    return _shaped(found, statistic, data)


@_jitable
def bootstrap_into(
    out: Array,
    data: Any,
    statistic: Any,
    key: Key,
    scheme: Scheme | None = None,
    paired: bool = False,
) -> None:
    """Fill `out`, a C-contiguous float64 array apart from the data, with bootstrap replicates."""
    question = ("bootstrap", statistic, scheme, out.shape[-1], paired, None, None)
    _send((_replicates(out), key.low, key.high) + question, _arrays(data))


@_jitable
def permutation(
    data: Any,
    statistic: Any,
    n_resamples: int,
    key: Key,
    scheme: Scheme | None = None,
    permutation_type: PermutationType | Default = "default",
) -> Array:
    """Give the null distribution: every arrangement once, if `n_resamples` covers them.

    By default the permutation type is the statistic's own, and one sample has its signs flipped.
    """
    question = ("permutation", statistic, scheme, n_resamples, "default", permutation_type, None)
    return _shaped(_ask(key, question, data), statistic, data)


@_jitable
def permutation_into(
    out: Array,
    data: Any,
    statistic: Any,
    key: Key,
    scheme: Scheme | None = None,
    permutation_type: PermutationType | Default = "default",
) -> int:
    """Fill `out` as `bootstrap_into` does, and return the replicates made: fewer if exact."""
    question = ("permutation", statistic, scheme, out.shape[-1], "default", permutation_type, None)
    return _send((_replicates(out), key.low, key.high) + question, _arrays(data))[1]


@_jitable
def pvalue(
    data: Any,
    statistic: Any,
    n_resamples: int,
    key: Key,
    alternative: Alternative | Default = "default",
    scheme: Scheme | None = None,
    permutation_type: PermutationType | Default = "default",
) -> Any:
    """Give the p-value of `permutation`, for "two-sided", "less", "greater" or the default."""
    question = ("pvalue", statistic, scheme, n_resamples, alternative, permutation_type, None)
    return _shaped(_ask(key, question, data)[:, 0], statistic, data)


@_jitable
def interval(
    data: Any,
    statistic: Any,
    n_resamples: int,
    key: Key,
    confidence_level: float = 0.95,
    method: Method | Default = "default",
    scheme: Scheme | None = None,
    paired: bool = False,
) -> tuple[Any, Any]:
    """Give the lower and upper limits of a two-sided bootstrap interval, by any of the methods."""
    question = ("interval", statistic, scheme, n_resamples, paired, confidence_level, method)
    ends = _ask(key, question, data)
    return _shaped(ends[:, 0], statistic, data), _shaped(ends[:, 1], statistic, data)


# Numba may be typing the function that first names this module, and would not look again.
if global_compiler_lock.is_locked():
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
