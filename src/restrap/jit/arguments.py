"""What is settled about a call of `restrap.jit` from the types of its arguments alone."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import NativeValue, models, overload, register_model, unbox

from restrap.inference.preparing import eps_of
from restrap.jit.permuters import Groups, Orders, Signs, Unmoved
from restrap.jit.plans import Plan
from restrap.kernels.compiler import PIECE, Array
from restrap.reducers.contrast import Contrast, Differenced, Signed
from restrap.reducers.inner import InnerErrors
from restrap.statistics.base import Statistic
from restrap.statistics.contrasts import Comparison
from restrap.statistics.regression import OLS


class StatisticType(types.Dummy):
    """Each built-in is a type of its own, so that it is known when its caller is compiled."""

    def __init__(self, statistic: Statistic) -> None:
        self.statistic = statistic
        inner = getattr(statistic, "inner", statistic)
        super().__init__(f"restrap.{statistic.name}[{getattr(inner, 'core', None)}]")


register_model(StatisticType)(models.OpaqueModel)
unbox(StatisticType)(lambda _, __, c: NativeValue(c.context.get_dummy_value()))


def by_types(choose: Callable[..., Any]) -> Any:
    """Make a function that runs what `choose` returns for the Numba types of its arguments."""

    def call(*arguments: Any) -> Any:
        return choose(*map(numba.typeof, arguments))(*arguments)

    overload(call, jit_options=PIECE, strict=False)(lambda *kinds: choose(*kinds))
    return call


def _arrays(data: Any) -> list[Any]:
    arrays = list(data) if isinstance(data, types.BaseTuple) else [data]
    for array in arrays:
        numbers = (types.Integer, types.Float, types.Boolean)
        if not (isinstance(array, types.Array) and isinstance(array.dtype, numbers)):
            raise TypeError(
                f"data must be an array of real numbers or a tuple of them, not {data}."
            )
    return arrays


@by_types
def parts_of(data: Any) -> Any:
    """Give each array as doubles (columns x rows), without a copy where there is no need."""
    _arrays(data)
    if isinstance(data, types.BaseTuple):
        if len(data) == 1:
            return lambda data: parts_of(data[0])
        return lambda data: parts_of(data[0]) + parts_of(data[1:])
    if data == types.float64[::1]:
        return lambda data: (data.reshape(1, data.size),)
    return lambda data: (_copied(data),)


@by_types
def _copied(array: Any) -> Any:
    def vector(array: Array) -> Array:
        out = np.empty((1, array.size))
        for i in range(array.size):
            out[0, i] = array[i]
        return out

    def matrix(array: Array) -> Array:
        out = np.empty((array.shape[1], array.shape[0]))
        for i in range(array.shape[0]):
            for c in range(array.shape[1]):
                out[c, i] = array[i, c]
        return out

    return vector if array.ndim == 1 else matrix


def _built_in(statistic: Any) -> tuple[Statistic, Statistic]:
    """Give the statistic, and that of one sample if it compares two by `Difference` or `Lift`."""
    outer = getattr(statistic, "statistic", None)
    inner = getattr(outer, "inner", outer)
    if not isinstance(inner, Statistic) or getattr(inner, "formula", None):
        raise TypeError(f"statistic must be a built-in without a formula, not {statistic}.")
    return outer, inner  # type: ignore[return-value]


@by_types
def plan_of(data: Any, statistic: Any) -> Any:
    arrays, outer = _arrays(data), _built_in(statistic)[0]
    outer = outer.adapt([[0.0]] * len(arrays))[0]
    inner = getattr(outer, "inner", outer)
    samples = outer.samples or max(len(arrays), 2)
    if len(arrays) != samples * outer.columns:
        raise TypeError(
            f"data holds {len(arrays)} array(s), but {outer} takes {samples * outer.columns}."
        )
    if any(
        array.ndim != 1 and (i or array.ndim != 2 or not isinstance(outer, OLS))
        for i, array in enumerate(arrays)
    ):
        raise TypeError("data must hold 1-D arrays, apart from the predictors of ols.")
    terms = 1 + inner.intercept if isinstance(inner, OLS) else 1
    core = Contrast(inner.core, outer.lift, terms) if isinstance(outer, Comparison) else outer.core
    permuter: Any = Groups(core) if samples > 1 else Signs(Signed(core))
    if samples == 1 and outer.columns == 2 and outer.permutation_type != "samples":
        permuter = Orders(outer.reshuffled) if outer.reshuffled else Unmoved()
    plan = Plan(
        core,
        outer.errors or InnerErrors(core),
        outer.errors,
        permuter,
        outer.columns,
        outer.least,
        outer.sums,
        isinstance(inner, OLS),
        max(eps_of(np.dtype(str(array.dtype))) for array in arrays),
        outer.rounding,
        isinstance(core, Differenced),
        int(outer.alternative == "greater"),
    )
    return lambda data, statistic: plan


@by_types
def shaped(values: Any, statistic: Any) -> Any:
    """Drop the axis of the outputs, unless the statistic is a regression."""
    if isinstance(_built_in(statistic)[1], OLS):
        return lambda values, statistic: values
    return lambda values, statistic: values[0]


@by_types
def as_matrix(out: Any) -> Any:
    """See a caller's array of replicates as (outputs x replicates)."""
    if out not in (types.float64[::1], types.float64[:, ::1]):
        raise TypeError(f"out must be a writable, C-contiguous array of float64, not {out}.")
    return (lambda out: out) if out.ndim == 2 else (lambda out: out.reshape(1, out.size))


@by_types
def as_indices(out: Any) -> Any:
    if out != types.int32[:, ::1]:
        raise TypeError(f"out must be a writable, C-contiguous 2-D array of int32, not {out}.")
    return lambda out: out


@by_types
def as_whole(number: Any) -> Any:
    if not isinstance(number, types.Integer):
        raise TypeError(f"n, n_resamples, seed and i must be integers, not {number}.")
    return lambda number: np.int64(number)
