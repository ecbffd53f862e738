"""Dividing rows by `within`, `by` and `control`, and the key that each group gets."""

import dataclasses
import datetime
import decimal
import hashlib
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from restrap.compiler import Array, Ints, Ints2, Key, kernel
from restrap.inputs.arguments import whole
from restrap.inputs.labels import Numbered, labels_of, read_labels
from restrap.inputs.missing import unlabelled
from restrap.kernels.labels import group_rows
from restrap.kernels.lists import expand
from restrap.kernels.stream import fold

_MOST_CELLS = 1 << 24
_HASH = hashlib.blake2b(digest_size=8)


class Members(NamedTuple):
    """Block b holds the rows ``listed[edges[b]:edges[b + 1]]``."""

    listed: Array
    edges: Array

    def sizes(self, blocks: Array) -> Array:
        return self.edges[1:][blocks] - self.edges[blocks]

    def rows(self, blocks: Array) -> Array:
        """List the rows of some blocks, end to end."""
        if blocks.size == 1:
            return self.listed[self.edges[blocks.item()] : self.edges[blocks.item() + 1]]
        units = blocks.astype(np.int32).ravel()
        return expand(units, np.array([0, units.size]), self.edges, self.listed)[0]


@dataclasses.dataclass
class Cells:
    """The data sets of a grouped run. Each of their samples is a block of rows."""

    labels: dict[str, Array]  # of each cell
    blocks: Array  # cells x samples
    codes: Array  # each row's block, or `n_blocks` if it is in none
    n_blocks: int
    arms: list[Any]  # if cells have several samples, block b is of ``arms[b % len(arms)]``
    n_unlabelled: int

    def members(self, dropped: Array | None = None) -> Members:
        codes = self.codes if dropped is None else np.where(dropped, self.n_blocks, self.codes)
        return Members(*group_rows(codes, self.n_blocks + 1))


def cells_of(
    n: int,
    within: Mapping[str, Any],
    by: tuple[str, Any] | None,
    order: Any,
    control: Any,
    each: bool,
    omit: bool,
) -> Cells:
    """Make a cell of each segment that occurs, or of each arm there if `each`.

    With a `control`, each other arm has a cell in every segment, with the control second.
    """
    given = [("within", *named) for named in within.items()] + ([("by", *by)] if by else [])
    found, missing = [], np.zeros(n, bool)
    for argument, name, column in given:
        called = argument if name == argument else f"{argument} column {name!r}"
        (codes,), values = read_labels(column, called, (n,))
        missing[unlabelled(called, codes, omit)] = True
        found.append((name, Numbered(codes, values)))
    used, arm = ~missing, None
    if by:
        arm = found.pop()[1]
        if order is not None:
            arm = _picked(arm, order, control)
            used &= arm.codes >= 0
        if each:
            found.append((by[0], arm))
            arm = None
    if not used.any():
        raise ValueError("data has no row with all its labels.")
    rows: Any = slice(None) if used.all() else np.flatnonzero(used)
    segments, count, labels = _combinations(dict(found), rows, int(np.count_nonzero(used)))
    arms = arm.values if arm else []
    width = max(len(arms), 1)
    n_blocks = whole(count * width, "the number of groups of within and by", 1, _MOST_CELLS)
    blocks = np.arange(n_blocks).reshape(count, width)
    codes = segments * width + arm.codes[rows] if arm else segments
    if codes.size < n:
        own, codes = codes, np.full(n, n_blocks)
        codes[rows] = own
    if by and control is not None:
        place = _place(control, arms)
        others = (np.arange(width) != place).nonzero()[0]
        if not others.size:
            raise ValueError(f"by has no group to compare with the control, {control!r}.")
        labels = {name: values.repeat(others.size) for name, values in labels.items()}
        labels[by[0]] = _array(arms)[blocks[:, others].ravel() % width]
        blocks = np.column_stack([blocks[:, others].ravel(), blocks[:, place].repeat(others.size)])
    return Cells(labels, blocks, codes, n_blocks, arms, int(np.count_nonzero(missing)))


def _combinations(
    columns: dict[str, Numbered], rows: Any, n: int
) -> tuple[Array, int, dict[str, Array]]:
    """Number the combinations of labels in n `rows`. Give the numbers, their count, and labels."""
    segments, count = np.zeros(n, np.int64), 1
    labels: dict[str, Array] = {}
    for name, column in columns.items():
        values = _array(column.values)
        crossed = segments * values.size + column.codes[rows] if labels else column.codes[rows]
        if not labels and crossed.size == column.codes.size:  # so all its labels occur
            segments, count, labels = crossed, values.size, {name: values}
            continue
        segments, found = labels_of([crossed], "within")
        before, own = np.divmod(found, values.size)
        labels = {each: known[before] for each, known in labels.items()} | {name: values[own]}
        count = len(found)
    return segments, count, labels


def check_order(by: Any, order: Any) -> None:
    if by is None and order is not None:
        raise ValueError("order arranges the groups of by, but by is not given.")


def _as_printed(label: Any) -> Any:
    """Give the number that was typed, for a fraction that a float32 may have held."""
    fraction = type(label) is float and label % 1 and float(np.float32(label)) == label
    return float(str(np.float32(label))) if fraction else label


def _places(wanted: Any, labels: list[Any]) -> list[int]:
    """Find some labels among others, however each is held; -1 if it is not there."""
    forms = [*enumerate(map(_as_printed, labels)), *enumerate(labels)]
    known = {_canonical(label): place for place, label in forms}
    return [known.get(_canonical(label), -1) for label in wanted]


def _place(control: Any, labels: list[Any]) -> int:
    if (place := _places([control], labels)[0]) < 0:
        raise ValueError(f"control has {control!r}, which is not among those of by, {labels[:20]}.")
    return place


def listed_in(order: Any, labels: list[Any], least: int) -> list[int]:
    """Give the places of the labels that `order` lists."""
    if not np.iterable(order) or isinstance(order, str | set | frozenset):
        raise TypeError(f"order must be a sequence of the labels of by, not {order!r}.")
    places = _places(order, labels)
    if len(places) < least or -1 in places or len(set(places)) < len(places):
        raise ValueError(
            f"order must list {'two or more ' * (least > 1)}labels of by, {labels[:20]}, each "
            f"once, not {order}."
        )
    return places


def _picked(arms: Numbered, order: Any, control: Any) -> Numbered:
    """Renumber the arms as `order` lists them, then the control, and the rest as -1."""
    places = listed_in(order, arms.values, 1)
    if control is not None and (place := _place(control, arms.values)) not in places:
        places.append(place)
    ranks = np.full(len(arms.values) + 1, -1)
    ranks[places] = np.arange(len(places))
    return Numbered(ranks[arms.codes], [arms.values[place] for place in places])


def _array(labels: list[Any]) -> Array:
    kinds = set(map(type, labels))
    if len(kinds) == 1 and kinds <= {int, float, bool, np.datetime64, np.timedelta64}:
        array = np.array(labels)
        if kinds != {int} or array.dtype.kind != "f":  # which would round the largest
            return array
    return np.fromiter(labels, object, len(labels))


def _canonical(label: Any) -> int | str:
    """Give a label in a form that does not depend on the library, dtype or unit that held it."""
    if type(label) is int:
        return label
    if isinstance(label, str):
        return "'" + label
    if isinstance(label, datetime.datetime) and label.tzinfo:
        label = label.astimezone(datetime.UTC).replace(tzinfo=None)
    label = label.to_numpy() if hasattr(label, "to_numpy") else label
    if isinstance(label, datetime.date | np.datetime64):
        return str(np.datetime_as_string(np.datetime64(label), "auto"))
    if isinstance(label, datetime.timedelta | np.timedelta64):
        return f"{np.timedelta64(label) / np.timedelta64(1, 's')} s"
    if isinstance(label, numbers.Real | np.bool_ | decimal.Decimal):
        return int(label) if float(label).is_integer() else repr(float(label))  # type: ignore[arg-type]
    return str(label)


def _digest(form: int | str) -> bytes:
    if type(form) is int and -(2**63) <= form < 2**63:
        return form.to_bytes(8, "little", signed=True)
    hashed = _HASH.copy()  # in half the time of making one
    hashed.update(str(form).encode("utf-8", "surrogatepass"))
    return hashed.digest()


def fingerprints(labels: Any) -> Array:
    """Give each label 64 bits that depend only on its value."""
    labels = labels if isinstance(labels, np.ndarray) else _array(labels)
    if labels.dtype.kind == "i":
        return labels.astype(np.int64)
    digests = b"".join(map(_digest, map(_canonical, labels)))
    return np.frombuffer(digests, "<i8").astype(np.int64)


@kernel
def _fold_each(keys: Ints2, labels: Ints) -> None:
    for i in range(labels.size):
        key = fold(Key(keys[i, 0], keys[i, 1]), labels[i])
        keys[i, 0], keys[i, 1] = key.low, key.high


def keys_of(key: Key, labels: Sequence[Any]) -> Array:
    """Fold each cell's labels into the key, in turn. Give the halves, as (cells x 2)."""
    keys = np.array([key], np.int64).repeat(len(labels[0]) if labels else 1, axis=0)
    for values in labels:
        _fold_each(keys, fingerprints(values))
    return keys
