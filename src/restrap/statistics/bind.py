"""Reading data for a statistic, and refusing what that statistic cannot use."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.alignment import is_frame, match_columns
from restrap.inputs.arguments import flag, whole
from restrap.inputs.columns import check_integers
from restrap.inputs.data import Data, entries_of
from restrap.inputs.formulas import ModelData
from restrap.inputs.ignoring import check_ignored
from restrap.inputs.missing import OMIT, by_gaps, check_complete, policy_of
from restrap.inputs.pairs import as_columns, read_pairs
from restrap.inputs.partitioned import refuse_partitioned
from restrap.inputs.reading import read
from restrap.inputs.returned import stack_values
from restrap.kernels.totals import is_within
from restrap.statistics.definition import Definition, estimator_of
from restrap.statistics.frames import on_frames, takes_frame
from restrap.statistics.functions import bind_function, is_vectorized
from restrap.statistics.problem import Problem, typed_table
from restrap.statistics.together import fitted_to
from restrap.statistics.traces import Calling
from restrap.statistics.weighted import weigh

LARGEST = 1e290  # below this, no sum of 2**31 rows overflows


def bind(
    data: Any,
    statistic: Any,
    *,
    axis: int = 0,
    paired: bool | None = False,
    matched: bool = False,
    pooled: bool = False,
    signed: bool = False,
    by: Any = None,
    order: Any = None,
    pairs: Any = None,
    weights: Any = None,
    labels: Mapping[str, Any] | None = None,
    nan_policy: str | None = None,
    vectorized: bool | None = None,
    batch: int | None = None,
    batch_first: bool = False,
    least: int = 2,
    argument: str = "data",
    floats: bool = False,
    simulated: bool = False,
    permuted: bool = False,
    trace: bool | None = None,
) -> Problem:
    """Read the data for a statistic, and refuse what it cannot use.

    `paired` columns are resampled as rows, while `matched` samples only have rows that
    correspond. Values move between `pooled` samples, and `signed` ones may be negated. With
    `floats`, a function gets doubles. `simulated` data only stands for data sets of its shape.
    `paired` is None if the user did not say.
    """
    built_in = statistic if isinstance(statistic, Definition) else None
    refuse_partitioned(data, argument)
    nan_policy = policy_of(nan_policy)
    vectorized = vectorized if vectorized is None else flag(vectorized, "vectorized")
    batch = batch if batch is None else whole(batch, "batch")
    trace = trace if trace is None else flag(trace, "trace")
    if not built_in:
        statistic, rows_whole = fitted_to(statistic, data, paired)
        paired = paired if permuted else rows_whole
        if by is None and takes_frame(statistic, data, paired):
            if permuted:
                raise ValueError(
                    "statistic takes one argument, but a permutation test must give it the "
                    "columns that it rearranges. Write it as a function of those columns."
                )
            statistic, data = on_frames(statistic, data, axis, vectorized, nan_policy)
            paired = False
    built_in, clean = _read_for(
        built_in,
        data,
        paired if paired is None else flag(paired, "paired"),
        matched,
        pairs,
        axis=axis,
        by=by,
        order=order,
        labels=labels if weights is None else {**(labels or {}), "weights": weights},
        nan_policy=nan_policy,
        argument=argument,
    )
    if (
        built_in
        and by is not None
        and len(clean.samples) != (built_in.samples or max(len(clean.samples), 2))
    ):
        raise ValueError(
            f"by gives {len(clean.samples)} group(s), but {built_in} takes {_takes(built_in)}."
            + " Pick two with order=, or name a control=."
            * (built_in.samples == 2 < len(clean.samples))
        )
    options = Calling(
        vectorized, batch, batch_first, pooled, signed, floats, simulated, permuted, trace
    )
    least = max(least, built_in.least) if built_in else least
    if not clean.gappy:
        return _join(built_in or statistic, clean, options, least, nan_policy)
    parts = [
        (places, _join(built_in or statistic, part, options, least, "raise"))
        for places, part in by_gaps(clean)
    ]
    return _stitch(clean, parts)


def _join(
    statistic: Any, data: Data, options: Calling, least: int, nan_policy: str | None
) -> Problem:
    for rows, names in zip(data.observations, data.names, strict=True):
        if rows < least:
            raise ValueError(f"{names[0]} has {rows} row(s), but at least {least} are needed.")
    if "weights" in data.labels:
        splits_rows = options.signed or (options.permuted and not options.pooled)
        statistic, data = weigh(statistic, data, splits_rows, options.pooled)
    built_in = statistic if isinstance(statistic, Definition) else None
    inner = built_in.inner if built_in else statistic
    if built_in and isinstance(inner, Definition):
        problem = _bind_built_in(built_in, data, options, nan_policy)
    else:
        if nan_policy == "raise":
            check_complete(data)
        options = options._replace(vectorized=is_vectorized(inner, options.vectorized))
        problem = bind_function(inner, built_in, data, options)
        if nan_policy is None:
            _check_gaps(problem, inner, bool(built_in), options)
    if built_in:
        subtracts = _is_of_pairs(built_in) and built_in.columns == 2
        problem.comparison = "{} - {}" if subtracts else built_in.comparison
    return problem


def _stitch(data: Data, parts: list[tuple[Array, Problem]]) -> Problem:
    """Join groups of variables, each of which has lost the rows where it has gaps."""
    first, placed = parts[0][1], []
    own, terms = first.shape[:-1], first.outputs // parts[0][0].size
    for places, part in parts:
        if part.shape != (*own, places.size):
            raise ValueError(
                'statistic must give its variables on the last axis for nan_policy="omit" to '
                "drop their own gaps."
            )
        rows = (places * terms + np.arange(terms)[:, None]).reshape(part.shape)
        placed.append((part.flat(rows)[:, 0], part))
    data.n_omitted = max(part.data.n_omitted for _, part in parts)
    traced = all(part.traced for _, part in parts)
    return dataclasses.replace(
        first,
        data=data,
        shape=(*own, *data.variables),
        known_estimate=None,
        parts=placed,
        traced=traced,
    )


def _is_of_pairs(statistic: Definition | None) -> bool:
    """Say whether it is a statistic of the differences within pairs."""
    return statistic is not None and statistic.permutation_type == "samples"


def _read_for(
    built_in: Definition | None,
    data: Any,
    paired: bool | None,
    matched: bool,
    pairs: Any,
    **reading: Any,
) -> tuple[Definition | None, Data]:
    """Read the data in the layout that a built-in, or else a user's function, takes."""
    by, argument = reading["by"], reading["argument"]
    if pairs is not None and (by is None or (paired is False and not matched)):
        raise ValueError(
            "pairs matches the rows of the groups of by, so it needs by, and goes with neither "
            "paired=False nor permutation_type='independent'."
        )
    if built_in:
        if getattr(built_in.inner, "formula", None):
            labels = {**(reading["labels"] or {}), "by": by, "pairs": pairs}
            labels = {name: given for name, given in labels.items() if given is not None}
            data = ModelData(data, labels, reading["nan_policy"] == "omit")
        built_in, data = built_in.adapt(data)
    entries = entries_of(data)
    long_pairs = by is not None and (
        pairs is not None or matched or (len(entries) == 1 and (paired or _is_of_pairs(built_in)))
    )
    if built_in:
        if built_in.samples is None and getattr(data, "ndim", 1) > 1 and not is_frame(data):
            raise ValueError(
                f"{argument} is a matrix, so the groups of {built_in} could be its rows or its "
                "columns. Pass tuple(matrix) for its rows, or tuple(matrix.T) for its columns."
            )
        if built_in.columns > 1 and built_in.samples == 2 == len(entries) and by is None:
            entries = [c for entry in match_columns(entries, argument) for c in entries_of(entry)]
        if not (long_pairs and built_in.samples == 1):
            _check_count(built_in, len(entries), by is not None, argument, data)
        columns, whole_rows = built_in.columns, built_in.whole_rows
    else:
        if paired is None and by is None and len(entries) > 1 and is_frame(data):
            raise ValueError(
                f"{argument} is a frame, so paired must be stated: paired=True keeps its rows "
                "whole, and paired=False takes its columns as independent samples."
            )
        columns = len(entries) if paired or by is not None else 1
        whole_rows = bool(paired) and reading["axis"] == 0
        whole_rows = whole_rows and {np.ndim(entry) for entry in entries} == {1, 2}
    if not long_pairs:
        paired = bool(paired or matched)
        return built_in, read(entries, columns, whole_rows=whole_rows, paired=paired, **reading)
    clean = read_pairs(entries, pairs=pairs, whole_rows=whole_rows, **reading)
    if built_in.samples == 1 if built_in else not matched:
        as_columns(clean)
    if built_in and built_in.samples == 1:
        built_in = built_in.adapt(clean.samples[0])[0] if _is_of_pairs(built_in) else built_in
        _check_count(built_in, len(clean.samples[0]), True, f"{argument}, split into its groups,")
    return built_in, clean


def _check_gaps(problem: Problem, function: Any, compared: bool, options: Calling) -> None:
    """Refuse missing values, unless a user's function gives a number and is seen to ignore them."""
    data = problem.data
    if is_within(problem.table, LARGEST):
        return
    if np.isnan(problem.estimate).any():
        check_complete(data)
    if compared:  # the function then sees one sample at a time
        function = functools.partial(_of_each, function)
        data = dataclasses.replace(data, matched=False)
    check_ignored(function, data, bool(options.vectorized), options.pooled)


def _of_each(function: Any, *samples: Array, **axis: int) -> Array:
    return stack_values(function(sample, **axis) for sample in samples)


def _takes(statistic: Definition) -> str:
    return {1: "one sample", 2: "two samples", None: "two or more samples"}[statistic.samples]


def _check_count(
    statistic: Definition, arrays: int, split: bool, argument: str, data: Any = None
) -> None:
    samples = 1 if split else statistic.samples or max(arrays, 2)
    if arrays != samples * statistic.columns:
        matrix = " Each row of a bare matrix is an array: pass (matrix,) or tuple(matrix.T)."
        each = f" of {statistic.columns} columns" * (statistic.columns > 1)
        raise ValueError(
            f"{argument} holds {arrays} array(s), but {statistic} takes {_takes(statistic)}{each}."
            + " Name the ones to use with columns=." * (is_frame(data) and argument == "data")
            + matrix * (isinstance(data, np.ndarray) and data.ndim > 1)
        )


def _check_summable(name: str, array: Array) -> None:
    if (large := abs(array) > np.float64(LARGEST)).any():
        what = "an infinity" if np.isinf(array[large][0]) else f"a value beyond {LARGEST}"
        position = np.nonzero(large)[-1][0]
        raise ValueError(f"{name} holds {what} (at position {position}), which no sum survives.")


def _bind_built_in(
    statistic: Definition, data: Data, options: Calling, nan_policy: str | None
) -> Problem:
    statistic.check_shape(data)
    table = typed_table(data)
    if not is_within(table, 2.0**53):
        only = f': {statistic} is built in, and "propagate" is for your own functions'
        check_complete(data, OMIT + only * (nan_policy == "propagate"))
        for name, array in data.arrays():
            if array.dtype.kind == "f" and statistic.sums:
                _check_summable(name, array)
            elif array.dtype.kind in "iu" and array.size:
                check_integers(array, name)
    if not options.simulated:
        statistic.check_values(data, table)
    terms, width = statistic.terms(data), len(table) // math.prod(data.variables)
    estimator = estimator_of(
        statistic, len(data.samples), width, options.permuted and statistic.several
    )
    shape = (len(terms), *data.variables) if terms else data.variables
    problem = Problem(
        statistic.name, statistic, data, estimator, table, shape, terms=terms, reusable=True
    )
    if options.simulated:
        problem.allow_other_classes()
    return problem
