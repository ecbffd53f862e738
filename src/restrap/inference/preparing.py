"""What inference needs from a statistic that is bound to data."""

import math
from typing import Any

import numpy as np

from restrap.designs.simulated import Simulated
from restrap.inference import ties
from restrap.inference.sources import Source, Span
from restrap.inference.ties import Rounding
from restrap.inputs.parents import Unseeded
from restrap.kernels.compiler import Array
from restrap.reducers.contrast import Differenced
from restrap.schemes.base import Rows
from restrap.statistics.base import EPS
from restrap.statistics.bound import Bound

ONE_CELL = np.empty(0, np.int64)


def rows_of(bound: Bound) -> Rows:
    data = bound.data
    return Rows(data.sizes, data.matched, data.labels, data.label_values)


def suits_threads(bound: Bound, design: Any) -> bool:
    """Say whether no Python function of the user's needs to stay in the calling thread."""
    parents = design.parents if isinstance(design, Simulated) else ()
    return bound.compiled and not any(isinstance(parent, Unseeded) for parent, _ in parents)


def source_of(
    bound: Bound, core: Any, design: Any, spans: list[Span], exact: bool = False
) -> Source:
    outputs, table = bound.estimate.size, bound.table
    source = Source(core, design, table, bound.samples, outputs, spans, 1, exact)
    source.threads = suits_threads(bound, design)
    if isinstance(design, Simulated):
        source.table = table[: design.columns, :0]
        source.outputs //= math.prod(bound.data.variables)  # which all share one distribution
    elif bound.compiled:
        source.variables = math.prod(bound.data.variables)
    if not bound.compiled:
        source.batch = bound.core.batch_size(design.shape, len(source.table))
    return source


def eps_of(dtype: Any) -> float:
    return EPS if dtype.kind != "f" or dtype.itemsize == 8 else float(np.finfo(dtype).eps)


def rounding_of(
    bound: Bound, cells: Array = ONE_CELL, signed: bool = False, closed: bool = False
) -> Rounding:
    eps = max([eps_of(array.dtype) for sample in bound.data.samples for array in sample])
    if bound.statistic:
        kind, relative = ties.BUILT_IN, bound.statistic.rounding
    elif bound.compiled:
        kind, relative = ties.COMPILED, 100 * EPS
    else:
        kind, relative = ties.CALLED, 100 * EPS + 2 * eps_of(bound.core.dtype)
    variables, differenced = math.prod(bound.data.variables), isinstance(bound.core, Differenced)
    return Rounding(kind, eps, relative, variables, cells, signed, differenced, closed)


def cells_of(rows: Rows, apart: bool) -> Array:
    """Number the sets of rows that are resampled alone: strata, within samples if `apart`."""
    apart = apart and len(rows.sizes) > 1
    if "strata" not in rows.labels:
        return rows.groups() if apart else ONE_CELL
    strata = np.concatenate(rows.labels["strata"])
    return strata * len(rows.sizes) + rows.groups() if apart else strata


def tolerances_of(bound: Bound, rounding: Rounding, pilot: Array, observed: Array) -> Array:
    noises, variables = ties.noise(rounding, bound.numbers()), bound.data.variables
    if variables and not bound.compiled:  # its outputs are in the order that it chose
        if bound.shape[-len(variables) :] == variables:
            noises = np.tile(noises, (observed.size // len(noises), 1))
        elif bound.shape[: len(variables)] != variables:
            noises = noises.max(axis=0, keepdims=True)
    return ties.tolerances(rounding, noises, pilot, observed)
