"""The public functions of `restrap.jit`."""

from typing import Any

import numpy as np

from restrap.designs.drawn import drawn, list_into
from restrap.inference.intervals import BCA, METHODS
from restrap.inputs.arguments import MOST_ROWS
from restrap.jit import plans
from restrap.jit.arguments import (
    as_indices,
    as_matrix,
    as_whole,
    parts_of,
    plan_of,
    shaped,
)
from restrap.jit.permuters import count_of
from restrap.kernels import stream
from restrap.kernels.compiler import Array, jitable, kernel
from restrap.kernels.stream import Key
from restrap.reducers.protocol import observe

_METHODS = (*METHODS, "bca")


@jitable
def key(seed: int) -> Key:
    """Make the key of an integer seed below 2**63, as `restrap.key` does."""
    if as_whole(seed) < 0:
        raise ValueError("seed must not be negative.")
    return Key(as_whole(seed), 0)  # type: ignore[arg-type]


@jitable
def fold(key: Key, i: int) -> Key:
    """Derive a key that is independent of `key` and of its other folds: one for each iteration."""
    return stream.fold(key, as_whole(i))


@kernel
def _indices(n: int, key: Key, out: Array) -> None:
    if not (1 <= n <= MOST_ROWS and 1 <= out.shape[1] <= MOST_ROWS):
        raise ValueError("n, and the columns of out, must number from 1 to 2**31 - 1.")
    list_into(drawn(n, out.shape[1]), key, 0, True, out)


@jitable
def indices(n: int, n_resamples: int, key: Key) -> Array:
    """Draw n of n rows with replacement, for each resample."""
    if not 1 <= as_whole(n) <= MOST_ROWS:
        raise ValueError("n must be from 1 to 2**31 - 1.")
    plans.check_count(as_whole(n), as_whole(n_resamples))
    out = np.empty((as_whole(n_resamples), as_whole(n)), np.int32)
    _indices(as_whole(n), key, out)
    return out


@jitable
def indices_into(out: Array, n: int, key: Key) -> None:
    """Fill `out`, an int32 array (resamples x size), with draws from n rows."""
    _indices(as_whole(n), key, as_indices(out))


@jitable
def _read(data: Any, statistic: Any) -> tuple[plans.Plan, Array, Array]:
    plan = plan_of(data, statistic)
    table, samples = plans.join(plan, parts_of(data))
    return plan, table, samples


@jitable
def estimate(data: Any, statistic: Any) -> Any:
    """Compute the statistic of the data."""
    plan, table, samples = _read(data, statistic)
    return shaped(observe(plan.core, table, samples), statistic)


@jitable
def bootstrap(data: Any, statistic: Any, n_resamples: int, key: Key) -> Array:
    """Give the bootstrap replicates."""
    plan, table, samples = _read(data, statistic)
    out = plans.room(plan, table, samples, as_whole(n_resamples))
    plans.bootstrap(plan, table, samples, key, out)
    return shaped(out, statistic)


@jitable
def bootstrap_into(out: Array, data: Any, statistic: Any, key: Key) -> None:
    """Fill `out`, a C-contiguous float64 array apart from the data, with bootstrap replicates."""
    plan, table, samples = _read(data, statistic)
    plans.bootstrap(plan, _apart(table, out), samples, key, as_matrix(out))


@jitable
def _apart(table: Array, out: Array) -> Array:
    first, second = table.ctypes.data, out.ctypes.data
    if first < second + out.nbytes and second < first + table.nbytes:
        raise ValueError("out must not share memory with data.")
    return table


@jitable
def _permuted(
    plan: plans.Plan, table: Array, samples: Array, n_resamples: int, key: Key
) -> tuple[Array, bool]:
    count, exact = count_of(plan.permuter, samples, as_whole(n_resamples))
    out = plans.room(plan, table, samples, count)
    plans.permutation(plan, table, samples, key, out)
    return out, exact


@jitable
def permutation(data: Any, statistic: Any, n_resamples: int, key: Key) -> Array:
    """Give the null distribution: every arrangement once, if `n_resamples` covers them.

    The permutation type is the statistic's own. A statistic of one sample has its signs flipped.
    """
    plan, table, samples = _read(data, statistic)
    return shaped(_permuted(plan, table, samples, n_resamples, key)[0], statistic)


@jitable
def permutation_into(out: Array, data: Any, statistic: Any, key: Key) -> int:
    """Fill `out` as `bootstrap_into` does, and return the replicates made: fewer if exact."""
    plan, table, samples = _read(data, statistic)
    return plans.permutation(plan, _apart(table, out), samples, key, as_matrix(out))


@jitable
def pvalue(
    data: Any, statistic: Any, n_resamples: int, key: Key, alternative: str = "default"
) -> Any:
    """Give the p-value of `permutation`, for "two-sided", "less", "greater" or the default."""
    plan, table, samples = _read(data, statistic)
    side = _side(alternative, plan.side)
    values, exact = _permuted(plan, table, samples, n_resamples, key)
    return shaped(plans.pvalue(plan, table, samples, values, exact, side), statistic)


@kernel
def _side(alternative: str, default: int) -> int:
    for i, name in enumerate(("less", "two-sided", "greater", "default")):
        if alternative == name:
            return i - 1 if i < 3 else default
    raise ValueError("alternative must be 'two-sided', 'less' or 'greater'.")


@kernel
def _method(method: str) -> int:
    for i, name in enumerate(_METHODS):
        if method == name:
            return i if i < len(METHODS) else BCA
    raise ValueError("method must be 'percentile', 'basic', 'BCa', 'normal' or 'studentized'.")


@jitable
def interval(
    data: Any,
    statistic: Any,
    n_resamples: int,
    key: Key,
    confidence_level: float = 0.95,
    method: str = "BCa",
) -> tuple[Any, Any]:
    """Give the lower and upper limits of a two-sided bootstrap interval, by any of the methods."""
    (plan, table, samples), count, level = (
        _read(data, statistic),
        as_whole(n_resamples),
        float(confidence_level),
    )
    limits = plans.interval(plan, table, samples, count, key, level, _method(method))
    return shaped(limits[0], statistic), shaped(limits[1], statistic)
