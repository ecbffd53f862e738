"""Missing values: refusing them, and dropping them under ``nan_policy="omit"``."""

import dataclasses
from collections.abc import Collection
from typing import Any, Literal, get_args

import numpy as np

from restrap.compiler import Array
from restrap.inputs.arguments import choice
from restrap.inputs.data import Data

NanPolicy = Literal["raise", "omit", "propagate"]
POLICIES = get_args(NanPolicy)
OMIT = 'nan_policy="omit"'


def policy_of(nan_policy: Any, options: Collection[str] = POLICIES) -> str | None:
    return None if nan_policy is None else choice(nan_policy, "nan_policy", options)


def describe_missing(
    name: str, missing: Array, what: str = "NaN value", remedy: str | None = OMIT
) -> str:
    count, first = int(missing.sum()), int(np.nonzero(missing)[-1].min())
    return (
        f"{name} holds {count} {what}{'s' * (count > 1)} (first at position {first}). "
        f"Remove {'them' if count > 1 else 'it'}{f', or pass {remedy}' if remedy else ''}."
    )


def check_complete(data: Data, remedy: str = OMIT) -> None:
    for name, array in data.arrays():
        if array.dtype.kind == "f" and (missing := np.isnan(array)).any():
            raise ValueError(describe_missing(name, missing, remedy=remedy))


def gaps_of(arrays: list[Array], variables: tuple[int, ...]) -> Array:
    """Mark, as (variables x rows), where any of some columns of the same rows has no value."""
    gaps = np.zeros((int(np.prod(variables)), arrays[0].shape[-1]), bool)
    for array in arrays:
        missing = np.isnan(array)
        is_matrix = array.ndim > len(variables) + 1
        gaps |= missing.any(axis=0) if is_matrix else missing.reshape(gaps.shape)
    return gaps


def keep_rows(data: Data, sample: int, rows: Array) -> None:
    """Cut a sample and its labels down to some rows, given as a mask or as positions."""
    data.samples[sample] = [array[..., rows] for array in data.samples[sample]]
    for codes in data.labels.values():
        codes[sample] = codes[sample][rows]


def unlabelled(name: str, codes: Array, omit: bool, used: Array | bool = True) -> Array:
    """List the `used` rows that lack a label, weight or count. Without `omit`, refuse any."""
    if codes.min(initial=0) >= 0:
        return np.empty(0, int)
    missing = ~(codes >= 0) & used
    if not omit and missing.any():
        what = "NaN value" if codes.dtype.kind == "f" else "missing label"
        raise ValueError(describe_missing(name, missing, what))
    return np.flatnonzero(missing)


def drop_missing(data: Data, omit: bool) -> None:
    """Drop the rows that no variable can use, or without `omit` refuse missing labels."""
    for g, sample in enumerate(data.samples):
        missing = np.zeros(sample[0].shape[-1], bool)
        for name, codes in data.labels.items():
            missing[unlabelled(name, codes[g], omit)] = True
        if omit:
            gaps = gaps_of(sample, data.variables)
            missing |= gaps.all(axis=0)
            data.gappy |= bool((gaps.any(axis=0) & ~missing).any())
        if missing.any():
            data.n_omitted += int(missing.sum())
            keep_rows(data, g, ~missing)


def by_gaps(data: Data) -> list[tuple[Array, Data]]:
    """Group the variables by their gaps. Give each group's flat positions, and its complete rows.

    A sample of a group may be left with few rows, or none.
    """
    gaps = [gaps_of(sample, data.variables) for sample in data.samples]
    if data.matched:
        gaps = [np.logical_or.reduce(gaps)] * len(gaps)
    groups: dict[bytes, list[int]] = {}
    for position, pattern in enumerate(np.packbits(np.hstack(gaps), axis=1)):
        groups.setdefault(pattern.tobytes(), []).append(position)
    parts = []
    for positions in groups.values():
        places, names = np.unravel_index(positions, data.variables), data.variable_names
        part = dataclasses.replace(
            data,
            samples=[[array[places] for array in sample] for sample in data.samples],
            variables=(len(positions),),
            variable_names=names and [names[position] for position in positions],
            labels={name: list(codes) for name, codes in data.labels.items()},
            gappy=False,
        )
        for g, own in enumerate(gaps):
            keep_rows(part, g, ~own[positions[0]])
            if g == 0 or not data.matched:  # matched samples lose the same rows
                part.n_omitted += int(own[positions[0]].sum())
        parts.append((np.array(positions), part))
    return parts
