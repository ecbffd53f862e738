"""Long data whose groups measure the same subjects: find out who is who, and make it wide."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.alignment import index_of, is_frame, labels_along
from restrap.inputs.data import Data
from restrap.inputs.labels import labels_of, parts_of
from restrap.inputs.missing import OMIT, describe_missing, keep_rows
from restrap.inputs.reading import read
from restrap.kernels.labels import group_rows

_ADVICE = "Pass pairs=, with a label for each row that says whose it is"


def read_pairs(
    entries: list[Any],
    *,
    by: Any,
    pairs: Any,
    labels: Mapping[str, Any] | None,
    axis: int,
    nan_policy: str | None,
    **reading: Any,
) -> Data:
    """Read long data as matched samples, one for each group, in the first group's order of pairs.

    `n_omitted` counts pairs. The other arguments are those of `read`.
    """
    source = "pairs"
    if pairs is None:
        source, pairs = _implied(entries, by, axis)
    labels = {**(labels or {}), "pairs": pairs}
    data = read(
        entries, len(entries), by=by, labels=labels, axis=axis, nan_policy=nan_policy, **reading
    )
    codes, subjects = data.labels.pop("pairs"), data.label_values.pop("pairs")
    counts = np.array([np.bincount(own, minlength=len(subjects)) for own in codes], int)
    complete = (counts == 1).all(axis=0)
    faults = counts > 1 if nan_policy == "omit" and complete.any() else counts != 1
    # An `order` may have left out the only groups that some subjects are in.
    wanted = counts.any(axis=0) | (reading.get("order") is None)
    if (faults := faults & wanted).any():
        g, subject = np.argwhere(faults)[0]
        assert data.groups
        advice = _ADVICE if source != "pairs" else "Each pair needs one row in each group"
        if counts[g, subject] == 0 and complete.any():
            advice += f". To drop incomplete pairs, pass {OMIT}"
        raise ValueError(
            f"{source} has {counts[g, subject]} rows labelled {subjects[subject]!r} in group "
            f"{data.groups[g]}, so the rows do not pair up. {advice}."
        )
    if len(codes) < 2:
        raise ValueError("by gives 1 group, but a pair needs a row in each of two or more.")
    fewest_pairs = -(-(sum(data.sizes) + data.n_omitted) // len(codes))  # labelled or not
    chosen = codes[0][complete[codes[0]]]
    for g, own in enumerate(codes):
        rows = np.empty(len(subjects), np.intp)
        rows[own] = np.arange(own.size)
        keep_rows(data, g, rows[chosen])
    _check_shared(data, [subjects[code] for code in chosen] if data.labels else [])
    data.n_omitted, data.matched = max(int(wanted.sum()), fewest_pairs) - chosen.size, True
    return data


def default_permutation(own: str | None, data: Any, by: Any, pairs: Any) -> str:
    """Choose `permutation_type`, from a built-in's `own` or, for a user's function, the data."""
    if own is None and by is None and is_frame(data) and len(data.columns) > 1:
        raise ValueError(
            "data is a frame, so permutation_type must be stated: 'independent' if its columns are "
            "separate samples, 'samples' if they are paired, or 'pairings' to test association."
        )
    kind = own or "independent"
    return "samples" if kind == "independent" and pairs is not None else kind


def as_columns(data: Data) -> None:
    """Turn matched samples into the columns of one sample."""
    data.samples = [[array for sample in data.samples for array in sample]]
    data.names = [[name for names in data.names for name in names]]
    data.labels = {name: codes[:1] for name, codes in data.labels.items()}
    data.matched = False


def _implied(entries: list[Any], by: Any, axis: int) -> tuple[str, Any]:
    """Say what stands in for `pairs`, and give its labels: the index, or for arrays the order."""
    by = parts_of(by)[0]
    found = [labels_along(e, axis - np.ndim(e) if axis >= 0 else axis) for e in entries]
    for index in [*found, index_of(by)]:
        if index is not None:
            return "the index", index
    if any(type(column).__module__.startswith("polars") for column in [*entries, by]):
        raise ValueError(f"by splits the rows into groups, but nothing pairs them. {_ADVICE}.")
    return "the order of the rows", _places_in_groups(by)


def _places_in_groups(by: Any) -> Array:
    codes, groups = labels_of([by], "by")
    if (codes < 0).any():  # every later pair would shift
        raise ValueError(describe_missing("by", codes < 0, "missing label", "pairs="))
    members, edges = group_rows(codes, len(groups))
    sizes = np.diff(edges)
    if len(set(sizes)) > 1:
        raise ValueError(f"by gives groups of {sizes[:20].tolist()} rows, not pairs. {_ADVICE}.")
    places = np.empty(codes.size, np.int64)
    places[members] = np.arange(codes.size) - np.repeat(edges[:-1], sizes)
    return places


def _check_shared(data: Data, subjects: list[Any]) -> None:
    for name, codes in data.labels.items():
        differs = (np.array(codes) != codes[0]).any(axis=0)
        if differs.any():
            raise ValueError(
                f"{name} differs between the rows of pair {subjects[differs.argmax()]!r}. A pair "
                "is resampled whole, so give its rows one label."
            )
