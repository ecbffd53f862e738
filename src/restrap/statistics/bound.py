"""A statistic joined to data: its core, its table and its estimate."""

import dataclasses
from typing import Any

import numpy as np

from restrap.inputs.data import Data
from restrap.kernels.compiler import Array
from restrap.reducers.called import Called
from restrap.statistics.base import Statistic


@dataclasses.dataclass(slots=True)
class Bound:
    name: str
    statistic: Statistic | None  # if it is built in
    data: Data
    core: Any
    table: Array
    samples: Array  # their edges in the table
    estimate: Array  # flat, in the order of the core's outputs
    shape: tuple[int, ...]  # as users see it: a statistic's own axes, then the variables
    terms: list[str] | None = None
    comparison: str = ""  # how the first sample is set against the second, as in "{} - {}"

    @property
    def compiled(self) -> bool:
        return not isinstance(self.core, Called)

    def shaped(self, values: Array) -> Any:
        """Give flat outputs, and any axes after them, the shape that users see."""
        if not self.shape:
            return values[0]
        variables, rest = self.data.variables, values.shape[1:]
        if self.compiled and variables and len(self.shape) > len(variables):
            values = values.reshape(int(np.prod(variables)), -1, *rest).swapaxes(0, 1)
        return values.reshape(*self.shape, *rest)

    def flat(self, values: Array) -> Array:
        """Undo `shaped`, for values with one more axis."""
        order = self.shaped(np.arange(self.estimate.size))
        return values.reshape(self.estimate.size, values.size // self.estimate.size)[
            np.argsort(np.ravel(order))
        ]

    def least(self) -> int:
        """Count the rows that a sample needs."""
        return max(self.statistic.least, len(self.terms or ())) if self.statistic else 1

    def numbers(self) -> Array:
        """Give the table as doubles."""
        return self.table if self.statistic else self.data.table()

    def labels(self) -> list[str]:
        """Name the values, in the order of ``shaped(...).ravel()``."""
        names = self.terms or (self.data.variables and self.data.variable_names)
        if names and (len(names),) == self.shape:
            return names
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
