"""Number the labels of groups, pairs, strata or clusters, however they are held."""

import dataclasses
import sys
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.columns import EXACT, is_missing, python_values
from restrap.inputs.data import spans_of
from restrap.kernels.labels import distinct_in_range, number_keys, number_texts, renumber

_FEW = 300  # rows, of which a set is made more quickly than a kernel is called
_LONG = 2000  # rows, from which pandas or polars numbers text more quickly than a dict


@dataclasses.dataclass
class Numbered:
    """A column of labels that has been read, so that each group of its rows need not be."""

    codes: Array  # each row's place among the values, or -1 if it has no label
    values: list[Any]

    def __len__(self) -> int:
        return self.codes.size

    def take(self, rows: Array | slice) -> "Numbered":
        """Keep some rows, and only the values that those have."""
        codes = self.codes[rows]
        if codes.size < _FEW:
            used = sorted(set(codes.tolist()))
            codes = np.array(used).searchsorted(codes)
        else:
            codes, used = _number(codes, "")
        values = [self.values[code] for code in used if code >= 0]
        return Numbered(codes if len(values) == len(used) else codes - 1, values)


def is_by_sample(labels: Any) -> bool:
    return isinstance(labels, tuple | list) and len(labels) > 0 and np.ndim(labels[0]) > 0


def parts_of(labels: Any) -> list[Any]:
    return list(labels) if is_by_sample(labels) else [labels]


def check_lengths(parts: list[Any], name: str, sizes: tuple[int, ...], what: str) -> None:
    if (found := tuple(map(len, parts))) != sizes:
        advice = " For separate samples, give a tuple with one array each." * (len(sizes) > 1)
        lengths = [" + ".join(map(str, each)) for each in (found, sizes)]
        raise ValueError(f"{name} has {lengths[0]} {what} for {lengths[1]} rows.{advice}")


def read_labels(given: Any, name: str, sizes: tuple[int, ...]) -> tuple[list[Array], list[Any]]:
    """Number one array of labels, or a tuple with one for each sample."""
    codes, values = labels_of(parts := parts_of(given), name)
    check_lengths(parts, name, sizes, "labels")
    return [codes[span] for span in spans_of(sizes)], values


def label_text(label: Any) -> str:
    """Write a label, and a date with no more digits than it needs."""
    return str(np.datetime_as_string(label, "auto") if isinstance(label, np.datetime64) else label)


def labels_of(columns: list[Any], name: str) -> tuple[Array, list[Any]]:
    """Number the labels of some columns, end to end, in their order; -1 is a missing label.

    Labels that count from 0 are their own numbers, which are then a read-only view of them.
    """
    if isinstance(columns[0], Numbered):
        return columns[0].codes, columns[0].values
    # No result is listed by stratum, so strata resample alike however their labels are held.
    levels = [None if name == "strata" else _levels(column) for column in columns]
    if levels[0] and all(each == levels[0] for each in levels):
        used = Numbered(np.concatenate(list(map(_codes, columns))), levels[0]).take(slice(None))
        return used.codes, used.values
    if len(columns) == 1 and _is_coded(columns[0]) and len(columns[0]) >= _LONG:
        return _number_coded(columns[0], name)
    arrays = [_array_of(column, name) for column in columns]
    if len({array.dtype.kind for array in arrays}) > 1:
        arrays = [array.astype(object) for array in arrays]
    return _number(np.concatenate(arrays) if len(arrays) > 1 else arrays[0], name)


def _is_coded(column: Any) -> bool:
    """Say whether pandas or polars can number its text without making an object of each row."""
    dtype: Any = getattr(column, "dtype", None)
    if hasattr(column, "factorize"):
        arrow = getattr(dtype, "storage", "") == "pyarrow"  # which cannot sort a dictionary
        return dtype.name == "category" or (arrow and not dtype.name.startswith("dictionary"))
    return type(dtype).__name__ in ("String", "Categorical") and hasattr(column, "to_physical")


def _number_coded(column: Any, name: str) -> tuple[Array, list[Any]]:
    """Sort the library's distinct labels, and turn its own numbers into their ranks."""
    if not hasattr(column, "factorize"):
        seen = _codes(column.cast(sys.modules["polars"].Categorical))
        found = column.gather(number_keys(seen, seen))
        used, in_order = np.arange(len(found)), False
    elif column.dtype.name == "category":
        used = distinct_in_range(seen := _codes(column))
        used, levels = used if used.size else np.unique(seen), column.dtype.categories
        found = levels if used.size == len(levels) and used[0] >= 0 else levels[used[used >= 0]]
        in_order = used[0] >= 0 and found.dtype == "str" and found.is_monotonic_increasing
        found = found if used[0] >= 0 else [None, *found]
    else:
        seen, found = _factorized(getattr(column, "array", column))
        found = found.take(used := found.argsort())  # quicker than `sorted`
        in_order = found.dtype == "str" and not found.isna().any()
    labels = _array_of(found, name)
    ranks, values = (np.arange(used.size), labels.tolist()) if in_order else _number(labels, name)
    return _renumbered(seen, used, ranks, True), values


def _factorized(column: Any) -> tuple[Array, Any]:
    """Number a pandas array that Arrow holds, in order of appearance. Give its distinct labels."""
    whole = column.__arrow_array__()
    if whole.type == "large_string" and not whole.null_count:
        whole = whole.chunk(0) if whole.num_chunks == 1 else whole.combine_chunks()
        _, edges, text = whole.buffers()
        if text and text.size >= 8:
            edges = np.frombuffer(edges, np.int64, len(whole) + 1, 8 * whole.offset)
            seen = np.empty(len(whole), np.int64)
            firsts = number_texts(np.frombuffer(text, np.uint8)[None, None], edges, seen)
            if firsts.size:
                return seen, column.take(firsts)
    seen, found = column.factorize(use_na_sentinel=False)
    return seen.astype(np.int64, copy=False), found


def _renumbered(keys: Array, distinct: Array, numbers: Array, in_place: bool) -> Array:
    """Replace each key by the number that goes with it among the `distinct` ones."""
    if (distinct == numbers).all():
        return keys
    low, out = int(distinct.min()), keys if in_place else np.empty_like(keys)
    table = np.empty(int(distinct.max()) - low + 1, np.int64)
    table[distinct - low] = numbers
    renumber(keys, low, table, out)
    return out


def _levels(column: Any) -> list[Any] | None:
    """List the categories of an ordered pandas categorical or a polars Enum."""
    dtype: Any = getattr(column, "dtype", None)
    ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return dtype.categories.to_list() if ordered else None


def _codes(column: Any) -> Array:
    """Copy the numbers by which a categorical column holds its labels, with -1 for none."""
    if hasattr(column, "to_physical"):
        return np.array(column.to_physical().cast(int).fill_null(-1), np.int64)
    return np.array(getattr(column, "cat", column).codes, np.int64)


def _array_of(column: Any, name: str) -> Array:
    listed = isinstance(column, list | tuple)
    if listed and type(np.ma.masked) in set(map(type, column)):
        column = [None if label is np.ma.masked else label for label in column]
    array = np.asarray(column)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one label for each row, not shape {array.shape}.")
    if isinstance(column, np.ndarray):
        masked = np.ma.is_masked(column)
        return np.where(np.ma.getmaskarray(column), np.array(None), array) if masked else array
    # NumPy spells NaN and numbers as text beside text, strips a trailing NUL from that, and rounds
    # integers beside a null.
    spelled = array.dtype.kind in "US"
    rounded = array.dtype.kind == "f" and not (abs(array) < np.float64(EXACT)).all()
    return np.array(python_values(column), object) if spelled or rounded else array


def _number(array: Array, name: str) -> tuple[Array, list[Any]]:
    if array.dtype.kind in "biu" and array.size and np.can_cast(array.dtype, np.int64):
        keys = np.ascontiguousarray(array, np.int64)
        if (found := distinct_in_range(keys)).size:
            if found[0] or found[-1] >= found.size:
                keys = _renumbered(keys, found, np.arange(found.size), False)
            elif keys is array:
                (keys := keys.view()).flags.writeable = False
            return keys, found.astype(array.dtype).tolist()
    if array.dtype.kind in "biufmM":
        bits = (array + np.float64(0)).astype(float) if array.dtype.kind == "f" else array
        keys = bits.view(np.int64) if bits.itemsize == 8 else bits.astype(np.int64)
        found = array[
            number_keys(np.ascontiguousarray(keys), seen := np.empty(keys.size, np.int64))
        ]
        order = np.flatnonzero(found == found)
        order, ranks = order[np.argsort(found[order])], np.full(found.size, -1)
        ranks[order] = np.arange(order.size)
        dated = array.dtype.kind in "mM"
        renumber(seen, 0, ranks, seen)
        return seen, list(found[order]) if dated else found[order].tolist()
    values = array.tolist()
    try:
        places = dict.fromkeys(values, -1)
        ordered = sorted(label for label in places if type(label) is str or not is_missing(label))
    except TypeError as error:
        raise TypeError(f"{name} must hold labels of one kind, which sort: {error}.") from None
    places.update(zip(ordered, range(len(ordered)), strict=True))
    return np.fromiter(map(places.__getitem__, values), np.int64, len(values)), ordered
