"""Sampling weights and counts. They are read like labels, and so travel with their rows."""

import dataclasses
import math
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.columns import EXACT, as_typed, numbers_of
from restrap.inputs.data import Data
from restrap.inputs.labels import check_lengths, parts_of

NUMERIC = ("weights", "counts")  # the labels that are numbers of rows, and not names
EQUAL = "equal weights"  # stands for a weight of 1 in each row
# Products of a few weights between these stay in range, and a weighted rank is not lost beside 1.
LIGHTEST, HEAVIEST = 2.0**-16, 2.0**64


def read_numbers(given: Any, name: str, sizes: tuple[int, ...]) -> list[Array]:
    """Read one array of weights or counts, or a tuple with one for each sample. Gaps are NaN."""
    if isinstance(given, str):
        raise TypeError(
            f"{name} is the text {given!r}. A column's name needs a frame and columns=."
        )
    parts = [numbers_of(part, name) for part in parts_of(given)]
    for part in parts:
        if part.ndim != 1:
            raise ValueError(f"{name} must have one number for each row, not shape {part.shape}.")
    check_lengths(parts, name, sizes, "values")
    # Each is copied once, by either step.
    parts = [as_typed(part).astype(np.float64, copy=part.itemsize == 8) for part in parts]
    for part in parts:
        if name == "weights" and part.min() >= 0 and part.max() < np.inf:
            continue
        faults = {"be finite and not negative": (part < 0) | (part == np.inf)}
        if name == "counts":
            faults["be whole numbers below 2**53"] = (part > np.floor(part)) | (part >= EXACT)
        for rule, wrong in faults.items():
            if wrong.any():
                at = int(wrong.argmax())
                raise ValueError(f"{name} must {rule}, but holds {part[at]:g} at position {at}.")
    return parts


def with_weights(data: Data, rescale: bool, pooled: bool = True) -> Data:
    """Make the weights the last column of each sample.

    With `rescale`, huge or tiny weights are brought near 1 by a power of two, which is exact. Rows
    move between `pooled` samples, so those must keep a common scale.
    """
    labels, samples = dict(data.labels), []
    weights = labels.pop("weights")
    tops = [own.max() for own in weights]
    for sample, names, own, top in zip(data.samples, data.names, weights, tops, strict=True):
        if not top:
            raise ValueError(f"weights are all zero for {names[0]}. Some row must count.")
        top = max(tops) if pooled else top
        if rescale and not LIGHTEST < top < HEAVIEST:
            own = np.ldexp(own, -math.frexp(top)[1])
        if data.variables:
            own = np.broadcast_to(own, (*data.variables, own.size))
        samples.append([*sample, own])
    named = [[*names, "weights"] for names in data.names]
    return dataclasses.replace(data, samples=samples, names=named, labels=labels, weighted=True)
