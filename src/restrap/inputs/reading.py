"""From `data`, `by` and a scheme's labels to samples of clean rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.alignment import check_aligned, is_frame, match_variables
from restrap.inputs.arguments import MOST_ROWS, whole
from restrap.inputs.columns import name_of, numbers_of
from restrap.inputs.data import Data, spans_of
from restrap.inputs.groups import check_order, listed_in
from restrap.inputs.labels import label_text, parts_of, read_labels
from restrap.inputs.missing import drop_missing, keep_rows, policy_of
from restrap.inputs.weights import EQUAL, NUMERIC, read_numbers
from restrap.kernels.labels import group_rows
from restrap.kernels.lists import gather_into

_LONG = 10_000  # rows, from which a kernel gathers them more quickly than NumPy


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
    omit = nan_policy is not None and policy_of(nan_policy) == "omit"
    axis = whole(axis, "axis", -64, 64)
    bare = set(map(type, entries)) == {np.ndarray}  # and so without names or labels
    own = [""] * len(entries) if bare else [_name(entry) for entry in entries]
    single = len(entries) == 1
    names = [name or (argument if single else f"{argument}[{i}]") for i, name in enumerate(own)]
    arrays = [numbers_of(entry, name) for entry, name in zip(entries, names, strict=True)]
    rank = _rank(arrays, names, axis, whole_rows)
    row_axis = axis % rank - rank  # counted from the end, as broadcasting lines axes up there
    variable_names = None
    if rank > 1 and not bare:
        variable_names = _match(entries, arrays, names, row_axis, columns if whole_rows else 0)
    arrays, variables = _rows_last(arrays, rank, axis, whole_rows)
    step = len(arrays) if paired else columns  # arrays that share their rows
    starts = range(0, len(arrays), step)
    blocks = [arrays[i : i + step] for i in starts]
    data = Data(blocks, [names[i : i + step] for i in starts], variables, variable_names, {}, {})
    data.named = all(own)
    for i, array in enumerate(arrays):
        if array.shape[-1] != arrays[i - i % step].shape[-1]:
            raise ValueError(
                f"{names[i - i % step]} has {arrays[i - i % step].shape[-1]} rows and {names[i]} "
                f"has {array.shape[-1]}, but paired columns must have the same length."
            )
    whole(sum(data.sizes), f"the number of rows in {argument}", 1, MOST_ROWS)
    labels = labels if by is None else {**(labels or {}), "by": by}
    if labels or (step > 1 and not bare):
        axes = [-array.ndim if whole_rows else row_axis for array in arrays]
        located = list(zip(entries, axes, strict=True))
        _read_labels(data, labels or {}, [located[i : i + step] for i in starts])
    check_order(by, order)
    if by is not None:
        _split(data, order, omit)
        return data
    if omit or data.labels:
        drop_missing(data, omit)
    if step > columns:
        data.matched = True
        data.labels = {name: codes * (step // columns) for name, codes in data.labels.items()}
        data.samples = [data.samples[0][i : i + columns] for i in range(0, step, columns)]
        data.names = [names[i : i + columns] for i in range(0, step, columns)]
    return data


def _name(entry: Any) -> str:
    return "" if is_frame(entry) else name_of(entry, "")  # `name` may be a column


def _rank(arrays: list[Array], names: list[str], axis: int, whole_rows: bool) -> int:
    """Give the most dimensions of any array, and refuse shapes that have no rows along `axis`."""
    rank = max([array.ndim for array in arrays])
    for array, name in zip(arrays, names, strict=True):
        empty = array.size == 0 and not (whole_rows and len(array))  # there may be no predictors
        if empty or array.ndim == 0 or (whole_rows and array.ndim > 2):
            fault = "is empty" if empty else f"has {array.ndim} dimensions"
            raise ValueError(f"{name} {fault}. Give an array with one entry for each row.")
    if whole_rows and axis != 0 and rank > 1:
        raise ValueError(f"axis must be 0 for a matrix of predictors, not {axis}.")
    if not -rank <= axis < rank:
        raise ValueError(
            f"axis is {axis}, but the samples have {rank} dimension(s). To resample one matrix, "
            "pass it in a tuple: (matrix,)."
        )
    return rank


def _match(
    entries: list[Any], arrays: list[Array], names: list[str], row_axis: int, columns: int
) -> list[str] | None:
    """Match labelled variables, reordering `arrays`, and name them if they lie along one axis.

    For whole rows of so many `columns`, a matrix is matched only with its like in other samples.
    """
    found = []
    if columns:
        for c in range(columns):
            if arrays[c].ndim == 2:
                some = arrays[c::columns]
                found.append(match_variables(entries[c::columns], some, names[c::columns], -1))
                arrays[c::columns] = some
    else:
        for entry in entries:
            check_aligned([(entry, -1)])  # a list of series must agree within itself
        found = [match_variables(entries, arrays, names, a) for a in (-2, -1) if a != row_axis]
        if any(array.ndim > 2 for array in arrays):
            return None
    return next(([str(name) for name in each] for each in found if each is not None), None)


def _rows_last(
    arrays: list[Array], rank: int, axis: int, whole_rows: bool
) -> tuple[list[Array], tuple[int, ...]]:
    """Move the rows to the last axis and broadcast the others, as SciPy does."""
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


def _read_labels(
    data: Data, labels: Mapping[str, Any], blocks: list[list[tuple[Any, int]]]
) -> None:
    """Number the labels, and check that they and the columns of each block are of the same rows."""
    for name, given in labels.items():
        if given is EQUAL:
            data.labels[name] = [np.ones(size) for size in data.sizes]
            continue
        if name in NUMERIC:
            data.labels[name] = read_numbers(given, name, data.sizes)
        else:
            data.labels[name], data.label_values[name] = read_labels(given, name, data.sizes)
            if "by" not in labels and not data.labels[name][0].flags.writeable:
                # A result must not see later changes to the user's array. A split would copy it.
                data.labels[name] = [codes.copy() for codes in data.labels[name]]
        for block, part in zip(blocks, parts_of(given), strict=True):
            block.append((part, -1))
    for block in blocks:
        check_aligned(block)


def _take(array: Array, rows: Array) -> Array:
    if rows.size < _LONG or array.itemsize != 8 or not array.flags.c_contiguous:
        return array.take(rows, axis=-1)
    out = np.empty((*array.shape[:-1], rows.size), array.dtype)
    table, taken = (each.view(np.float64).reshape(-1, each.shape[-1]) for each in (array, out))
    gather_into(table, rows, taken)
    return out


def _split(data: Data, order: Any, omit: bool) -> None:
    """Make a sample of each group of `by` that has rows, or else of each that `order` lists."""
    values = data.label_values["by"]
    chosen = [] if order is None else listed_in(order, values, min(len(values), 2))
    if omit and chosen:  # the gaps in other groups are not counted as omitted
        keep_rows(data, 0, np.isin(data.labels["by"][0], [-1, *chosen]))
    drop_missing(data, omit)
    members, edges = group_rows(data.labels.pop("by")[0], len(values))
    chosen = chosen or np.flatnonzero(edges[1:] > edges[:-1]).tolist()
    if not chosen:
        raise ValueError("data has no row without a missing value.")
    lists = [members[edges[code] : edges[code + 1]] for code in chosen]
    rows = members if order is None else np.concatenate(lists)
    spans = spans_of(map(len, lists))
    arrays = [_take(array, rows) for array in data.samples[0]]
    labels = {name: _take(codes, rows) for name, (codes,) in data.labels.items()}
    data.samples = [[array[..., span] for array in arrays] for span in spans]
    data.labels = {name: [codes[span] for span in spans] for name, codes in labels.items()}
    data.groups = [label_text(values[code]) for code in chosen]
    data.names = [[f"{name} in group {group}" for name in data.names[0]] for group in data.groups]
