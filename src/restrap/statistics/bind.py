"""Reading data for a statistic, and refusing what that statistic cannot use."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.inputs.arguments import flag, whole
from restrap.inputs.data import Data, describe_missing, entries_of, read
from restrap.kernels.compiler import Array
from restrap.kernels.totals import is_within
from restrap.reducers.contrast import Contrast
from restrap.reducers.protocol import observe
from restrap.statistics.base import Statistic
from restrap.statistics.bound import Bound
from restrap.statistics.contrasts import Comparison, as_built_in
from restrap.statistics.functions import Calling, bind_function

LARGEST = 1e290  # below this, no sum of 2**31 rows overflows


def bind(
    data: Any,
    statistic: Any,
    *,
    axis: int = 0,
    paired: bool = False,
    matched: bool = False,
    pooled: bool = False,
    signed: bool = False,
    by: Any = None,
    order: Any = None,
    labels: Mapping[str, Any] | None = None,
    nan_policy: str | None = None,
    vectorized: bool | None = None,
    batch: int | None = None,
    batch_first: bool = False,
    least: int = 2,
    argument: str = "data",
    floats: bool = False,
    simulated: bool = False,
) -> Bound:
    """Read the data for a statistic, refuse what it cannot use, and compute the estimate.

    `paired` columns are resampled as rows, while `matched` samples only have rows that
    correspond. Values move between `pooled` samples, and `signed` ones may be negated. With
    `floats`, a function gets doubles. `simulated` data only stands for data sets of its shape.
    """
    built_in, paired = as_built_in(statistic), flag(paired, "paired")
    vectorized = vectorized if vectorized is None else flag(vectorized, "vectorized")
    batch = batch if batch is None else whole(batch, "batch")
    if built_in:
        built_in, data = built_in.adapt(data)
    entries, groups = entries_of(data), None
    if by is not None and len(entries) == 1 and (paired or matched or str(built_in) == "paired_t"):
        split = read(entries, 1, axis=axis, by=by, order=order)  # rows pair up in their order
        entries = [np.moveaxis(sample[0], -1, axis) for sample in split.samples]
        by, order, groups = None, None, split.groups
        built_in = built_in and built_in.adapt(entries)[0]
    if built_in:
        columns, whole_rows = built_in.columns, built_in.whole_rows
        if columns > 1 and built_in.samples == 2 == len(entries) and by is None:
            entries = [column for entry in entries for column in entries_of(entry)]
        least = max(least, built_in.least)
        _check_count(built_in, len(entries), by is not None, argument)
    else:
        columns = len(entries) if paired or by is not None else 1
        whole_rows = paired and axis == 0 and {np.ndim(entry) for entry in entries} == {1, 2}
    clean = read(
        entries,
        columns,
        axis=axis,
        whole_rows=whole_rows,
        paired=paired or matched,
        by=by,
        order=order,
        labels=labels,
        nan_policy=nan_policy,
        argument=argument,
    )
    sizes = clean.sizes
    if groups:
        clean.groups = groups if len(groups) == len(sizes) else [" - ".join(groups)]
    if built_in and by is not None and len(sizes) != (built_in.samples or max(len(sizes), 2)):
        raise ValueError(
            f"by gives {len(sizes)} group(s), but {built_in} takes {_takes(built_in)}."
        )
    for size, names in zip(sizes, clean.names, strict=True):
        if size < least:
            raise ValueError(f"{names[0]} has {size} row(s), but at least {least} are needed.")
    edges = np.array([0, *itertools.accumulate(sizes)])
    inner = built_in.inner if isinstance(built_in, Comparison) else built_in or statistic
    if isinstance(inner, Statistic) and built_in:
        return _bind_built_in(built_in, inner, clean, edges, simulated)
    _check_values(clean, missing=nan_policy is not None, infinite=False)
    options = Calling(vectorized, batch, batch_first, pooled, signed, floats, simulated)
    bound = bind_function(inner, built_in, clean, edges, options)
    _check_values(clean, missing=bool(np.isnan(bound.estimate).any()), infinite=False)
    return bound


def _takes(statistic: Statistic) -> str:
    return {1: "one sample", 2: "two samples", None: "two or more samples"}[statistic.samples]


def _check_count(statistic: Statistic, arrays: int, split: bool, argument: str) -> None:
    samples = 1 if split else statistic.samples or max(arrays, 2)
    if arrays != samples * statistic.columns:
        each = f" of {statistic.columns} columns" * (statistic.columns > 1)
        raise ValueError(
            f"{argument} holds {arrays} array(s), but {statistic} takes {_takes(statistic)}{each}."
        )


def _check_values(data: Data, missing: bool, infinite: bool) -> None:
    for name, array in data.arrays() if missing or infinite else ():
        if missing and np.isnan(array).any():
            raise ValueError(describe_missing(name, np.isnan(array)))
        if (
            infinite
            and array.dtype.kind == "f"
            and (large := abs(array) > np.float64(LARGEST)).any()
        ):
            what = "an infinity" if np.isinf(array[large][0]) else f"a value beyond {LARGEST}"
            position = np.nonzero(large)[-1][0]
            raise ValueError(
                f"{name} holds {what} (at position {position}), which no sum survives."
            )


def _check_integers(data: Data) -> None:
    """Refuse integers that doubles would blur by over a millionth of their range."""
    for name, array in data.arrays():
        if array.dtype.kind in "iu" and array.size:
            low, high = int(array.min()), int(array.max())
            blurs = high - low < 2**-33 * max(-low, high)
            if blurs and (array.astype(np.float64).astype(object) != array.astype(object)).any():
                raise ValueError(
                    f"{name} holds integers beyond 2**53, whose differences doubles would blur. "
                    "Subtract a common offset first."
                )


def _bind_built_in(
    statistic: Statistic, inner: Statistic, data: Data, edges: Array, simulated: bool
) -> Bound:
    statistic.check_shape(data)
    table = data.table()
    if not is_within(table, 2.0**53):
        _check_values(data, missing=True, infinite=statistic.sums)
        _check_integers(data)
    if not simulated:
        statistic.check_values(data, table)
    core, terms = inner.core, statistic.terms(data)
    if isinstance(statistic, Comparison):
        core = Contrast(core, statistic.lift, len(terms or [0]))
    shape = (len(terms),) if terms else data.variables
    estimate = observe(core, table, edges)
    return Bound(statistic.name, statistic, data, core, table, edges, estimate, shape, terms)
