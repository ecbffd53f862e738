"""A source computes any range of a run's replicates, in any thread or process."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from restrap.inference.intervals import pivot
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key

BLOCK = 128  # variables
_RANGE_NANOSECONDS = 1e6
_RANGE_VALUES = 1 << 18


class Span(NamedTuple):
    key: Key | None  # None for replicates that another library drew
    start: int
    length: int


@dataclasses.dataclass(slots=True)
class Source:
    core: Any
    design: Any
    table: Array
    samples: Array
    outputs: int
    spans: list[Span]
    variables: int = 1  # that can be computed apart
    exact: bool = False  # whether the replicates are an enumeration, and not a random sample
    threads: bool = True  # False keeps users' Python code in the calling thread
    batch: int = 0  # ranges are whole batches of this size, if it is not 0
    _prepared: list[tuple[slice, Any]] | None = None

    def __getstate__(self) -> Any:
        names = [field.name for field in dataclasses.fields(self)]
        return None, {name: getattr(self, name) for name in names} | {"_prepared": None}

    @property
    def count(self) -> int:
        return sum([span.length for span in self.spans])

    def release(self) -> None:
        """Free the features, which can be far larger than the data."""
        self._prepared = None

    def _reducers(self) -> list[tuple[slice, Any]]:
        """Prepare the variables in blocks, each small enough for its sums to stay in cache."""
        prepared = self._prepared
        if prepared is None:
            block = getattr(self.core, "most_variables", BLOCK)
            columns, each = len(self.table) // self.variables, self.outputs // self.variables
            prepared = self._prepared = [
                (
                    slice(v * each, (v + block) * each),
                    self.core.reducer(
                        self.design, self.table[v * columns : (v + block) * columns], self.samples
                    ),
                )
                for v in range(0, self.variables, block)
            ]
        return prepared

    def cost(self) -> float:
        """Guess the nanoseconds that a replicate takes, from sizes alone."""
        return sum([reducer.cost() for _, reducer in self._reducers()]) + self.outputs

    def pace(self) -> tuple[int, float]:
        """Give the replicates in a range, and a rough time for one replicate in seconds."""
        cost, together = self.cost(), getattr(self._reducers()[0][1], "together", 1)
        unit = self.batch or max(self.design.shape.tile, together)
        most = int(min(_RANGE_NANOSECONDS / cost, _RANGE_VALUES / self.outputs))
        return max(most - most % unit, unit), cost * 1e-9

    def fill(self, start: int, stop: int, out: Array, to: int) -> None:
        for key, first, length in self.spans:
            low, high = max(start, 0), min(stop, length)
            for rows, reducer in self._reducers() if low < high else ():
                reducer.fill(key, first + low, high - low, out[rows], to + low - start)
            start, stop = start - length, stop - length

    def block(self, start: int, stop: int) -> Array:
        out = np.empty((self.outputs, stop - start))
        self.fill(start, stop, out, 0)
        return out


@dataclasses.dataclass
class Pivots:
    """Each replicate's distance from the estimate, in its own standard errors."""

    values: Source
    errors: Source
    estimate: Array
    exact = False

    def __post_init__(self) -> None:
        self.outputs, self.count = self.values.outputs, self.values.count
        self.threads = self.values.threads

    def release(self) -> None:
        self.values.release()
        self.errors.release()

    def pace(self) -> tuple[int, float]:
        return self.errors.pace()[0], (self.values.cost() + self.errors.cost()) * 1e-9

    def fill(self, start: int, stop: int, out: Array, to: int) -> None:
        out[:, to : to + stop - start] = self.block(start, stop)

    def block(self, start: int, stop: int) -> Array:
        return pivot(self.values.block(start, stop), self.errors.block(start, stop), self.estimate)
