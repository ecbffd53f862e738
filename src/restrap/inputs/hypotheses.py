"""From the `term` of a test to linear combinations of a model's coefficients."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.alignment import by_name, index_of
from restrap.inputs.arguments import real, whole
from restrap.inputs.columns import is_frame, series_of
from restrap.kernels.least_squares import first_redundant

_LEVEL = re.compile(r"\[[^\]]*\]")
_CODED = re.compile(r"\bC\(\s*`?([^,()`]*?)`?\s*(,.*?)?\)(?=:|$)")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def read_combinations(term: Any, names: list[str]) -> tuple[Array, list[str]]:
    """Give a row of multipliers for each combination, and its name."""
    if is_frame(term):
        columns = series_of(term)
        term = [dict(zip(term.columns, row, strict=True)) for row in zip(*columns, strict=True)]
    listed = not isinstance(term, str) and not _is_labelled(term) and np.iterable(term)
    rows = [row for each in (term if listed else [term]) for row in _rows(each, names)]
    if not rows:
        raise ValueError("term is empty. Name at least one term.")
    matrix = np.array(rows, np.float64)
    table = np.vstack([matrix, np.zeros(len(names))])
    if first_redundant(table, len(matrix), False, False) >= 0:
        raise ValueError(
            "term holds a combination that is zero, or follows from the others. A list of numbers "
            "is read as positions: for multipliers, give a list of such lists, or a dict."
        )
    return matrix, [_name(row, names) for row in matrix]


def read_null(value: Any, names: list[str]) -> Array:
    value, count = by_name(value, names, "value", "term"), len(names)
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value] * count
    if len(values) != count:
        raise ValueError(f"value has {len(values)} entries, but term tests {count}.")
    return np.array([real(each, "value") for each in values])


def _is_labelled(term: Any) -> bool:
    """Say whether it gives multipliers by name: a dict, or a series with text labels."""
    index = index_of(term)
    return isinstance(term, Mapping) or (index is not None and index.inferred_type == "string")


def _rows(term: Any, names: list[str]) -> list[Any]:
    unit = np.eye(len(names))
    if _is_labelled(term):
        parts = [real(by, "term") * unit[_position(each, names)] for each, by in term.items()]
        return [sum(parts, np.zeros(len(names)))]
    if isinstance(term, str) and term not in names:
        if levels := [j for j, name in enumerate(names) if term in _factors(name)]:
            return list(unit[levels])
        if (row := _parse(term, names)) is not None:
            return [row]
    elif not isinstance(term, str) and np.iterable(term):
        given = [real(each, "term") for each in term]
        if len(given) != len(names):
            raise ValueError(f"term has a row of {len(given)} multipliers for {len(names)} terms.")
        return [given]
    return [unit[_position(term, names)]]


def _position(term: Any, names: list[str]) -> int:
    if not isinstance(term, str):
        return whole(term, "term", 0, len(names) - 1)
    if names.count(term) != 1:
        raise ValueError(f"term must be a position or name one of {names[:20]}, not {term!r}.")
    return names.index(term)


def _factors(name: str) -> tuple[str, str]:
    """Give the ways to name the factor that a term such as "C(type)[T.water]" is a level of."""
    factor = _LEVEL.sub("", name)
    return factor, _CODED.sub(r"\1", factor)


def _parse(text: str, names: list[str]) -> Array | None:
    """Read a sum such as "a - 2 * b"."""
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    part = re.compile(rf"\s*([-+])\s*(?:({_NUMBER})\s*\*\s*)?({known})\s*(?=[-+]|$)")
    text = text if text.lstrip()[:1] in ("+", "-") else f"+{text}"
    row, at = np.zeros(len(names)), 0
    while found := part.match(text, at):
        row[_position(found[3], names)] += float(found[1] + (found[2] or "1"))
        at = found.end()
    return row if at == len(text) else None


def _name(row: Array, names: list[str]) -> str:
    parts = [
        f"{'-' if row[j] < 0 else '+'} {f'{abs(row[j]):g} * ' * bool(abs(row[j]) != 1)}{names[j]}"
        for j in np.flatnonzero(row)
    ]
    return " ".join(parts).removeprefix("+ ")
