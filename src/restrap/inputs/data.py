"""From `data`, `by` and a scheme's labels to samples of clean rows."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from restrap.inputs.arguments import MOST_ROWS, choice, whole
from restrap.inputs.columns import check_aligned, labels_of, name_of, numbers_of
from restrap.kernels.compiler import Array
from restrap.kernels.labels import group_rows


@dataclasses.dataclass(slots=True)
class Data:
    """Samples, each a list of arrays of the same rows, which lie along the last axis."""

    samples: list[list[Array]]
    names: list[list[str]]  # of the arrays
    variables: tuple[int, ...]  # the shape that is resampled together; () for one variable
    variable_names: list[str] | None  # or the names of a matrix's columns, if rows are whole
    labels: dict[str, list[Array]]  # a scheme's label numbers, for each sample
    label_values: dict[str, list[Any]]
    groups: list[str] | None = None  # the labels of `by`
    n_omitted: int = 0
    named: bool = False  # whether every array brought a name of its own
    matched: bool = False  # whether the samples share their rows

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple([sample[0].shape[-1] for sample in self.samples])

    @property
    def sample_names(self) -> list[str]:
        return self.groups or [", ".join(names) for names in self.names]

    def arrays(self) -> Iterator[tuple[str, Array]]:
        return zip(itertools.chain(*self.names), itertools.chain(*self.samples), strict=True)

    def table(self, dtype: Any = np.float64) -> Array:
        """Copy the samples end to end, as (variables and their columns x rows)."""
        first = self.samples[0]
        if len(first) == 1 and not self.variables and first[0].ndim == 1:
            return np.concatenate([sample[0] for sample in self.samples], dtype=dtype)[None]
        widths = [len(a) if a.ndim > len(self.variables) + 1 else 1 for a in first]
        out, low = np.empty((*self.variables, sum(widths), sum(self.sizes)), dtype), 0
        for sample, size in zip(self.samples, self.sizes, strict=True):
            for array, width, end in zip(sample, widths, itertools.accumulate(widths), strict=True):
                target = out[..., end - width : end, low : low + size]
                target[...] = array if width > 1 else array.reshape(target.shape)
            low += size
        return out.reshape(-1, low)


def entries_of(data: Any) -> list[Any]:
    """Give the samples or columns in `data`, which may also be one bare sample."""
    if hasattr(data, "columns"):
        return [data[column] for column in data.columns]
    if isinstance(data, str | bytes | Mapping | set) or not hasattr(data, "__len__"):
        raise TypeError(
            f"data must be a sample or a sequence of samples, not a {type(data).__name__}."
        )
    if not isinstance(data, tuple | list) and np.ndim(data) == 0:
        raise TypeError("data must be a sample or a sequence of samples, not one number.")
    if len(data) == 0:
        raise ValueError("data is empty. Give at least one sample.")
    first = next(iter(data))
    nested = hasattr(first, "__len__") and getattr(first, "ndim", 1) > 0
    return list(data) if nested and not isinstance(first, str | bytes) else [data]


def read(
    entries: list[Any],
    columns: int,
    *,
    axis: int = 0,
    whole_rows: bool = False,
    paired: bool = False,
    by: Any = None,
    order: Any = None,
    labels: Mapping[str, Any] | None = None,
    nan_policy: str | None = None,
    argument: str = "data",
) -> Data:
    """Read samples of so many `columns` each, or one set of columns that `by` splits.

    With `whole_rows`, a matrix is a set of columns, and otherwise a set of variables. With
    `paired`, the samples share their rows. Missing numbers stay unless they are to be omitted.
    """
    omit = nan_policy is not None and choice(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
    axis = whole(axis, "axis", -64, 64)
    single = len(entries) == 1
    names = [name_of(e, argument if single else f"{argument}[{i}]") for i, e in enumerate(entries)]
    arrays = [numbers_of(entry, name) for entry, name in zip(entries, names, strict=True)]
    arrays, variables = _rows_last(arrays, names, axis, whole_rows)
    step = len(arrays) if paired else columns  # arrays that share their rows
    blocks = [arrays[i : i + step] for i in range(0, len(arrays), step)]
    data = Data(
        blocks, [names[i : i + step] for i in range(0, len(names), step)], variables, None, {}, {}
    )
    data.named = all([name_of(entry, "") for entry in entries])
    for i, entry in enumerate(entries):
        if hasattr(entry, "columns") and (whole_rows or axis in (0, -2)) and len(variables) <= 1:
            data.variable_names = data.variable_names or [str(name) for name in entry.columns]
        if arrays[i].shape[-1] != arrays[i - i % step].shape[-1]:
            raise ValueError(
                f"{names[i - i % step]} has {arrays[i - i % step].shape[-1]} rows and {names[i]} "
                f"has {arrays[i].shape[-1]}, but paired columns must have the same length."
            )
    whole(sum(data.sizes), f"the number of rows in {argument}", 1, MOST_ROWS)
    beside = [entries[i : i + step] for i in range(0, len(entries), step)]
    if by is not None or labels:
        _read_labels(data, {**(labels or {}), **({} if by is None else {"by": by})}, beside)
    for block in beside:
        if len(block) > 1 and (axis == 0 or len(variables) == 0):
            check_aligned(block)
    if omit or data.labels:
        _drop_missing(data, omit)
    if by is not None:
        _split(data, order)
    elif order is not None:
        raise ValueError("order arranges the groups of by, but by is not given.")
    elif step > columns:
        data.matched = True
        data.labels = {name: codes * (step // columns) for name, codes in data.labels.items()}
        data.samples = [data.samples[0][i : i + columns] for i in range(0, step, columns)]
        data.names = [names[i : i + columns] for i in range(0, step, columns)]
    return data


def _rows_last(
    arrays: list[Array], names: list[str], axis: int, whole_rows: bool
) -> tuple[list[Array], tuple[int, ...]]:
    """Move the rows to the last axis and broadcast the others, as SciPy does."""
    rank = max([array.ndim for array in arrays])
    for array, name in zip(arrays, names, strict=True):
        empty = array.size == 0 and not (whole_rows and len(array))  # there may be no predictors
        if empty or array.ndim == 0 or (whole_rows and array.ndim > 2):
            problem = "is empty" if empty else f"has {array.ndim} dimensions"
            raise ValueError(f"{name} {problem}. Give an array with one entry for each row.")
    if whole_rows and axis != 0 and rank > 1:
        raise ValueError(f"axis must be 0 for a matrix of predictors, not {axis}.")
    if not -rank <= axis < rank:
        raise ValueError(
            f"axis is {axis}, but the samples have {rank} dimension(s). To resample one matrix, "
            "pass it in a tuple: (matrix,)."
        )
    variables: tuple[int, ...] = ()
    if whole_rows:
        arrays = [array.T for array in arrays]
    elif rank > 1:
        arrays = [np.moveaxis(a[(None,) * (rank - a.ndim)], axis, -1) for a in arrays]
        try:
            variables = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
        except ValueError:
            shapes = " and ".join(str(array.shape[:-1]) for array in arrays)
            raise ValueError(
                f"data does not broadcast: apart from axis, it has {shapes}."
            ) from None
        arrays = [np.broadcast_to(array, (*variables, array.shape[-1])) for array in arrays]
    return arrays, variables


def is_by_sample(labels: Any) -> bool:
    return isinstance(labels, tuple | list) and len(labels) > 0 and np.ndim(labels[0]) > 0


def read_labels(given: Any, name: str, sizes: tuple[int, ...]) -> tuple[list[Array], list[Any]]:
    """Number one array of labels, or a tuple with one for each sample."""
    parts = list(given) if is_by_sample(given) else [given]
    codes, values = labels_of(parts, name)
    found = tuple(len(part) for part in parts)
    if found != sizes:
        advice = " For separate samples, give a tuple with one array each." * (len(sizes) > 1)
        lengths = [" + ".join(map(str, each)) for each in (found, sizes)]
        raise ValueError(f"{name} has {lengths[0]} labels for {lengths[1]} rows.{advice}")
    return np.split(codes, np.cumsum(sizes)[:-1]), values


def _read_labels(data: Data, labels: Mapping[str, Any], beside: list[list[Any]]) -> None:
    for name, given in labels.items():
        data.labels[name], data.label_values[name] = read_labels(given, name, data.sizes)
        for block, part in zip(beside, given if is_by_sample(given) else [given], strict=False):
            block.append(part)


def describe_missing(name: str, missing: Array, what: str = "NaN value") -> str:
    count, first = int(missing.sum()), int(np.nonzero(missing)[-1].min())
    return (
        f"{name} holds {count} {what}{'s' * (count > 1)} (first at position {first}). "
        f'Remove {"them" if count > 1 else "it"}, or pass nan_policy="omit".'
    )


def _drop_missing(data: Data, omit: bool) -> None:
    for g, sample in enumerate(data.samples):
        missing = np.zeros(sample[0].shape[-1], bool)
        for name, codes in data.labels.items():
            missing |= codes[g] < 0
            if not omit and missing.any():
                raise ValueError(describe_missing(name, missing, "missing label"))
        for array in sample if omit else ():
            missing |= np.isnan(array).any(axis=tuple(range(array.ndim - 1)))
        if missing.any():
            data.n_omitted += int(missing.sum())
            data.samples[g] = [array[..., ~missing] for array in sample]
            for codes in data.labels.values():
                codes[g] = codes[g][~missing]


def _split(data: Data, order: Any) -> None:
    (codes,), values = data.labels.pop("by"), data.label_values["by"]
    chosen = np.flatnonzero(np.bincount(codes, minlength=len(values))).tolist()
    if order is not None:
        if not np.iterable(order):
            raise TypeError(f"order must be a sequence of the labels of by, not {order!r}.")
        numbers, order = {values[code]: code for code in chosen}, list(order)
        if len(set(order)) != len(order) or set(order) != set(numbers):
            raise ValueError(
                f"order must list each label of by once, {list(numbers)[:20]}, not {order}."
            )
        chosen = [numbers[label] for label in order]
    members, edges = group_rows(codes, len(values))
    rows = [members[edges[code] : edges[code + 1]].astype(np.intp) for code in chosen]
    data.samples = [[array.take(own, axis=-1) for array in data.samples[0]] for own in rows]
    data.labels = {name: [each[0][own] for own in rows] for name, each in data.labels.items()}
    data.groups = [str(values[code]) for code in chosen]
    data.names = [[f"{name} in group {group}" for name in data.names[0]] for group in data.groups]
