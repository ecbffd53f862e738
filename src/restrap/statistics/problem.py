"""A problem is a statistic bound to data: its estimator and its table."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.estimators.base import Estimator, estimate
from restrap.estimators.called import Called
from restrap.estimators.renumbered import Renumbered
from restrap.estimators.traced import Traced
from restrap.estimators.typed import widen_as_typed
from restrap.inputs.data import Data
from restrap.statistics.definition import Definition, estimator_of


@dataclasses.dataclass(slots=True)
class Problem:
    name: str
    statistic: Definition | None  # if it is built in
    data: Data
    estimator: Estimator
    table: Array
    shape: tuple[int, ...]  # as users see it: a statistic's own axes, then the variables
    known_estimate: Array | None = None  # flat, in the order of the estimator's outputs
    terms: list[str] | None = None
    comparison: str = ""  # how the first sample is set against the second, as in "{} - {}"
    # If variables have gaps of their own: each group of them, and the outputs that it gives
    parts: Sequence[tuple[Array, "Problem"]] = ()
    traced: bool = False  # whether a user's function runs as formulas
    reusable: bool = False  # whether later calls may get the same estimator
    # Tries a user's function on the data of a like problem, and says whether the estimator serves
    recheck: Callable[["Problem"], bool] | None = None
    quick: bool = False  # whether a called function took next to no time on the data

    @property
    def outputs(self) -> int:
        return math.prod(self.shape)

    @property
    def samples(self) -> Array:
        """The edges of the samples in the table."""
        return np.array([0, *itertools.accumulate(self.data.sizes)])

    @property
    def estimate(self) -> Array:
        if self.known_estimate is not None:
            return self.known_estimate
        if not self.parts:
            return estimate(self.estimator, self.table, self.samples)
        out = np.empty(self.outputs)
        for rows, part in self.parts:
            out[rows] = part.estimate
        return out

    @property
    def compiled(self) -> bool:
        """Whether its outputs come variable by variable, and not in a function's own order."""
        return bool(self.parts) or not isinstance(self.estimator, Called)

    def shaped(self, values: Array) -> Any:
        """Give flat outputs, and any axes after them, the shape that users see."""
        if not self.shape:
            return values[0]
        variables, rest = self.data.variables, values.shape[1:]
        if self.compiled and variables and len(self.shape) > len(variables):
            count = math.prod(variables)
            values = values.reshape(count, len(values) // count, *rest).swapaxes(0, 1)
        return values.reshape(*self.shape, *rest)

    def flat(self, values: Array) -> Array:
        """Undo `shaped`, for values with one more axis."""
        order = self.shaped(np.arange(self.outputs))
        return values.reshape(self.outputs, values.size // self.outputs)[
            np.argsort(np.ravel(order))
        ]

    def allow_other_classes(self) -> None:
        """Let the estimator serve other data sets, whose labels may be of other classes."""
        statistic, own = self.statistic, self.estimator
        if not (statistic and (columns := _class_columns(statistic))) or isinstance(
            own, Renumbered
        ):
            return
        classes = np.zeros(own.columns, np.int64)
        for c in columns:
            classes[c] = max(np.unique(self.table[c]).size, 2)
        make = functools.partial(_for_classes, statistic, len(self.data.samples))
        inner = make(tuple(classes.tolist()))
        self.estimator = Renumbered(own.columns, own.terms, inner, classes, make)

    def for_parents(self, unseeded: bool, nan_policy: str | None) -> Any:
        """Give the estimator for simulated data sets, whose dtype and gaps are the parents' own."""
        self.allow_other_classes()
        if isinstance(self.estimator, Called | Traced):
            return self.estimator.for_parents(unseeded, nan_policy)
        return self.estimator

    def least(self) -> int:
        """Count the rows that a sample needs."""
        if not self.statistic:
            return 1
        return max(self.statistic.least, len(self.terms or ()) * self.statistic.whole_rows)

    def labels(self) -> list[str]:
        """Name the values, in the order of ``shaped(...).ravel()``."""
        names = self.terms or (self.data.variables and self.data.variable_names)
        if names and (len(names),) == self.shape:
            return names
        if self.terms and self.shape == (len(self.terms), *self.data.variables):
            each = self.data.variable_names or [
                ", ".join(map(str, i)) for i in np.ndindex(self.data.variables)
            ]
            if len(each) * len(self.terms) == self.outputs:
                return [f"{term}[{variable}]" for term in self.terms for variable in each]
        return [f"{self.name}{list(i)}" if i else self.name for i in np.ndindex(self.shape)]

    def direction(self) -> str:
        """Say which sample is set against which."""
        names = self.data.sample_names
        return self.comparison.format(*names) if self.comparison else ", ".join(names)

    def is_named(self) -> bool:
        return bool(self.data.groups) or self.data.named

    def sample_names(self) -> list[str] | None:
        """Give the names of several samples, if they have their own."""
        return self.data.sample_names if self.is_named() and len(self.data.samples) > 1 else None

    def contrast(self) -> str:
        """Give the direction if named samples are compared, and so a number alone could mislead."""
        compares = self.comparison or self.data.groups or len(self.data.samples) > 1
        return self.direction() if compares and self.is_named() else ""


def mixed_precisions(data: Data) -> Array:
    """Give each sample's precision if their floats differ in length, and else nothing."""
    lengths = [min([a.itemsize if a.dtype.kind == "f" else 8 for a in s]) for s in data.samples]
    return np.array([np.finfo(f"f{n}").eps for n in lengths if len(set(lengths)) > 1], float)


def typed_table(data: Data) -> Array:
    """Give the table of doubles, in which equal decimals are equal whatever their dtypes were."""
    table = data.table()
    if len(data.samples) > 1 and (precisions := mixed_precisions(data)).size:
        widen_as_typed(table, np.cumsum([0, *data.sizes]), precisions)
    return table


def _class_columns(statistic: Definition) -> set[int]:
    """Give the columns of labels whose classes it takes from the data."""
    members = getattr(statistic.inner, "members", [statistic.inner])
    columns = {c for each in members for c in getattr(each, "class_columns", ())}
    if columns and any(getattr(each, "label", None) is not None for each in members):
        raise ValueError(
            f"statistic lists {statistic}, so the data sets' classes would be both named and "
            "found. Name the positive class for all of them, or for none."
        )
    return columns


def _for_classes(statistic: Definition, groups: int, classes: tuple[int, ...]) -> Estimator:
    """Give the estimator for columns that hold so many classes, numbered from 0."""
    columns = [np.arange(max(classes)) % max(count, 1) for count in classes]
    return estimator_of(statistic.adapt(columns * groups)[0], groups, len(classes))
