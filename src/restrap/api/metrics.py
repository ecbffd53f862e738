"""Reading the metrics of a call that has many groups, once for all of those."""

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from restrap.api.repeats import is_blind
from restrap.compiler import Array
from restrap.inputs.alignment import is_frame
from restrap.inputs.columns import EXACT, name_of, numbers_of, unmasked
from restrap.inputs.data import entries_of
from restrap.inputs.missing import describe_missing
from restrap.statistics.bind import LARGEST
from restrap.statistics.definition import Definition


@dataclasses.dataclass
class Metrics:
    """One metric, or several that are resampled together as variables."""

    names: list[str]
    data: Any  # a frame, or a tuple of arrays and series
    # The same as arrays, if the rows in use hold no gap, text or huge number for `bind` to see to
    arrays: tuple[Array, ...] = ()
    dropped: Array | None = None  # the rows that are omitted


def is_built_in(statistic: Any) -> bool:
    return isinstance(getattr(statistic, "inner", None), Definition)


def columns_of(data: Any) -> list[Any]:
    entries = [data] if is_frame(data) else entries_of(data)
    lengths = [len(entry) if hasattr(entry, "__len__") else 0 for entry in entries]
    if len(set(lengths)) > 1:
        raise ValueError(f"data must have columns of one length to form groups, not {lengths}.")
    return entries


def read_metric(
    name: str, data: Any, statistic: Any, used: Array, omit: bool, refuse: bool
) -> Metrics:
    """Read one metric, and `omit` or `refuse` the missing values in the rows that are `used`."""
    if is_frame(data):
        return Metrics([name], data)
    entries, built_in = columns_of(data), is_built_in(statistic)
    if len(entries[0]) != used.size:
        raise ValueError(f"data has {len(entries[0])} rows in {name}, but {used.size} elsewhere.")
    if getattr(statistic, "whole_rows", False) or (built_in and not is_blind(statistic)):
        return _as_given(name, entries)  # it reads names or text itself
    names = ["data" if is_frame(entry) else name_of(entry, "data") for entry in entries]
    arrays = tuple(map(numbers_of, entries, names))
    flat = all(array.ndim == 1 for array in arrays)
    if all(map(_is_moderate, arrays)):
        return Metrics([name], arrays, arrays) if flat else Metrics([name], _as_rows(entries))
    gaps, moderate = np.zeros(used.size, bool), np.ones(used.size, bool)
    for array, own in zip(arrays, names, strict=True):
        sizes = abs(array.reshape(used.size, -1).astype(float, copy=False)).max(axis=1, initial=0)
        gaps |= np.isnan(sizes) & used
        moderate &= sizes < EXACT
        if refuse and gaps.any():
            raise ValueError(describe_missing(own, gaps))
        if built_in and statistic.sums and (wrong := (sizes > LARGEST) & used).any():
            raise ValueError(
                f"{own} holds an infinity or a value beyond {LARGEST} (at position "
                f"{wrong.argmax()}), which no sum survives."
            )
    if not flat:
        return Metrics([name], _as_rows(entries))
    plain = (moderate | gaps & omit)[used].all()
    return Metrics([name], arrays, arrays if plain else (), gaps if omit and gaps.any() else None)


def _is_moderate(array: Array) -> bool:
    return array.size > 0 and -EXACT < float(array.min()) <= float(array.max()) < EXACT


def _as_given(name: str, entries: list[Any]) -> Metrics:
    with contextlib.suppress(TypeError, ValueError):  # as for text
        arrays = tuple(numbers_of(entry, name) for entry in entries)
        if all(map(_is_moderate, arrays)):
            return Metrics([name], _as_rows(entries), arrays)
    return Metrics([name], _as_rows(entries))


def _as_rows(entries: list[Any]) -> tuple[Any, ...]:
    """Leave frames and series as they are, and make lists arrays that keep their values' types."""

    def as_array(entry: Any) -> Array:
        array = np.asarray(unmasked(entry))
        return np.array(entry, object) if array.dtype.kind in "US" else array

    return tuple(as_array(each) if isinstance(each, Sequence) else each for each in entries)


def batched(metrics: list[Metrics]) -> list[Metrics]:
    """Join the neighbours that have one column, of the same rows and precision.

    What counts as a tie depends on the precision.
    """

    def kind(metric: Metrics) -> tuple[Any, Any]:
        if len(metric.arrays) != 1:
            return None, id(metric)
        dtype = metric.arrays[0].dtype
        rows = metric.dropped is not None and metric.dropped.tobytes()
        return dtype.str if dtype.kind == "f" else np.dtype(float).str, rows

    batches = []
    for (dtype, _), (first, *rest) in itertools.groupby(metrics, kind):
        if rest:
            matrix = np.array([each.arrays[0] for each in (first, *rest)], dtype).T
            names = [each.names[0] for each in (first, *rest)]
            first = Metrics(names, (matrix,), (matrix,), first.dropped)
        batches.append(first)
    return batches
