"""The steps of the Python verbs, for data whose sizes only compiled code will see."""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs.left_out import single_rows
from restrap.inference.analyses import Errors, Intervals, analyse, count_tails
from restrap.inference.intervals import ends
from restrap.inference.pvalues import pvalues
from restrap.inference.ties import BUILT_IN, Rounding
from restrap.inputs.arguments import MOST_KEPT, MOST_ROWS, MOST_TERMS
from restrap.jit.permuters import (
    count_of,
    permute,
    with_replacement,
)
from restrap.kernels.compiler import Array, jitable, kernel
from restrap.kernels.lists import copy_columns
from restrap.kernels.stream import Key
from restrap.kernels.totals import is_within
from restrap.reducers.protocol import fill, observe, outputs, reducer
from restrap.statistics.bind import LARGEST


class Plan(NamedTuple):
    """A built-in statistic's constants."""

    core: Any
    errors: Any
    closed: Any
    permuter: Any
    columns: int
    least: int
    sums: bool
    regression: bool
    eps: float
    relative: float
    differenced: bool
    side: int


@kernel
def join(plan: Plan, parts: Any) -> tuple[Array, Array]:
    """Check the arrays, and lay them out as a table with the edges of its samples."""
    groups, height = len(parts) // plan.columns, 0
    samples = np.zeros(groups + 1, np.int64)
    for i in range(len(parts)):
        g, (width, rows) = i // plan.columns, parts[i].shape
        if i % plan.columns and rows != samples[g + 1] - samples[g]:
            raise ValueError("data has paired columns that differ in length.")
        if rows < max(plan.least, 2) or width > MOST_TERMS:
            raise ValueError("data has a sample of fewer than 2 rows, or more than 500 terms.")
        if not is_within(parts[i], LARGEST if plan.sums else np.inf):
            raise ValueError("data holds NaN, or an infinity that no sum survives.")
        samples[g + 1], height = samples[g] + rows, height + width * (g == 0)
    if samples[-1] > MOST_ROWS:
        raise ValueError("data has more than 2**31 - 1 rows.")
    table, row = parts[0] if len(parts) == 1 else np.empty((height, samples[-1])), 0
    for i in range(len(parts) if len(parts) > 1 else 0):
        row, (width, rows) = row if i % plan.columns else 0, parts[i].shape
        copy_columns(parts[i], 0, rows, table[row : row + width], samples[i // plan.columns])
        row += width
    if plan.regression and np.isnan(observe(plan.core, table, samples)[-1]):
        raise ValueError("data has predictors that are rank-deficient.")
    return table, samples


@jitable
def check_count(rows: int, n_resamples: int) -> None:
    if not 1 <= n_resamples <= MOST_KEPT // rows:
        raise ValueError("n_resamples must be at least 1, and give at most 2**31 values.")


@jitable
def room(plan: Plan, table: Array, samples: Array, n_resamples: int) -> Array:
    rows = outputs(plan.core, table.shape[0], samples.size - 1)
    check_count(rows, n_resamples)
    return np.empty((rows, n_resamples))


@jitable
def _check_out(plan: Plan, table: Array, samples: Array, out: Array) -> None:
    if out.shape[0] != outputs(plan.core, table.shape[0], samples.size - 1) or out.size == 0:
        raise ValueError(
            "out must have room for a replicate, in a row for each of the statistic's values."
        )


@kernel
def bootstrap(plan: Plan, table: Array, samples: Array, key: Key, out: Array) -> None:
    _check_out(plan, table, samples, out)
    design = with_replacement(plan.permuter, samples)
    fill(reducer(plan.core, design, table, samples), key, 0, out.shape[1], out, 0)


@jitable
def _rounding(plan: Plan, samples: Array, apart: bool, signed: bool) -> Rounding:
    cells = np.empty(samples[-1] if apart and samples.size > 2 else 0, np.int64)
    for g in range(samples.size - 1 if cells.size else 0):
        for i in range(samples[g], samples[g + 1]):
            cells[i] = g
    return Rounding(
        BUILT_IN, plan.eps, plan.relative, 1, cells, signed, plan.differenced, not apart
    )


@kernel
def interval(
    plan: Plan,
    table: Array,
    samples: Array,
    n_resamples: int,
    key: Key,
    confidence_level: float,
    method: int,
) -> Array:
    check_count(outputs(plan.core, table.shape[0], samples.size - 1), n_resamples)
    if not 0 < confidence_level < 1:
        raise ValueError("confidence_level must be between 0 and 1, as in 0.95.")
    design, (low, high) = with_replacement(plan.permuter, samples), ends(confidence_level, 0)
    analysis = Intervals(
        plan.core,
        design,
        n_resamples,
        np.full(1, method),
        low,
        high,
        _rounding(plan, samples, True, False),
        single_rows(samples, False),
        Errors(plan.errors, plan.closed),
    )
    return analyse(analysis, table, samples, key).reshape(2, -1)


@kernel
def permutation(plan: Plan, table: Array, samples: Array, key: Key, out: Array) -> int:
    _check_out(plan, table, samples, out)
    count, exact = count_of(plan.permuter, samples, out.shape[1])
    permute(plan.permuter, table, samples, key, exact, count, out)
    return count


@kernel
def pvalue(
    plan: Plan, table: Array, samples: Array, values: Array, exact: bool, side: int
) -> Array:
    observed = observe(plan.core, table, samples)
    rounding = _rounding(plan, samples, False, plan.permuter.signed)
    return pvalues(count_tails(rounding, table, values, observed, exact), observed, side, exact)[0]
