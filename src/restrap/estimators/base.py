"""What every estimator can do, and the way that suits them all: copying out each resample.

Data is a table (columns x rows) in which the samples lie end to end. With many variables, each
has its own columns in turn. Values come out as (outputs x replicates), variable by variable.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Ints, Key, Record, inline, interpreted, kernel
from restrap.kernels.vector import get
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Shape, Sums, rounded_to_tiles

_LONG_GAP = 128  # replicates that need no redoing, and cost more to draw than starting again


class Units(NamedTuple):
    """The rows or clusters that a bootstrap draws independently, and how it draws them."""

    layout: Jackknife
    sampler: Sampler


class Reducer(Record):
    """An estimator joined to a sampler and one data set."""

    @interpreted
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        """Compute `count` replicates from `start`, into the columns of `out` from `to`."""
        raise NotImplementedError

    @kernel
    def fill_beside(
        self, values: "Values", key: Key, start: int, count: int, out: Floats2, to: int
    ) -> None:
        """Like `fill`, for standard errors, which may share work with the replicates themselves."""
        fill_apart(self, values, key, start, count, out, to)

    @kernel
    def normal_equations(self) -> Sums | None:
        """Give the sums that it solves, if it is least squares."""
        return None

    @kernel
    def tolerances(self, eps: float, out: Floats) -> bool:
        """Say for each output how far from the estimate a tie can lie, if that can be known."""
        return False

    @interpreted
    def is_resolved(self, row: int, eps: float, narrow: bool) -> bool:
        """Say whether the data is so coarse that all within that tolerance must be ties.

        `narrow` says that the tolerance is far less than the replicates' spread.
        """
        raise NotImplementedError

    @interpreted
    def compare(self, row: int, eps: float, key: Key, numbers: Ints) -> tuple[int, int]:
        """Count those of some replicates that truly lie below the estimate, and above."""
        raise NotImplementedError


class Values(Record):
    """The replicates whose standard errors are being computed, and where to put them."""

    reducer: Reducer
    out: Floats2  # with no rows, if they are known already
    to: int


@inline
def fill_apart(
    errors: Reducer, values: Values, key: Key, start: int, count: int, out: Array, to: int
) -> None:
    if values.out.size:
        values.reducer.fill(key, start, count, values.out, values.to)
    errors.fill(key, start, count, out, to)


class Estimator(Record):
    columns: int  # of one variable
    terms: int  # its values

    @interpreted
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """Compute `count` resamples straight from their rows: this is the statistic's definition.

        With `redo`, only the values that are NaN need computing.
        """
        raise NotImplementedError

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        """Prepare to compute replicates of a table whose samples have these edges."""
        return Gathered(self, sampler, table, True)

    def under(self, sampler: Sampler) -> "Estimator":
        """Give the form of this estimator that is fastest with a sampler."""
        return self

    def errors(self, units: Units) -> "Estimator | None":
        """Give the estimator of its standard error, if that has a closed form."""
        return None

    def cost(self, shape: Shape) -> float:
        """Guess the nanoseconds for one replicate of one variable, from sizes alone."""
        return 20 * self.columns + shape.draws / 4 + shape.length * self.columns

    def batch(self, shape: Shape) -> int:
        """Count the replicates that are best computed together."""
        return shape.tile

    def is_python(self) -> bool:
        """Say whether it runs users' code that must not be on two threads at once."""
        return False

    def is_users(self) -> bool:
        """Say whether it calls users' code at all."""
        return self.is_python()


@inline
def resamples_at_once(shape: Shape, columns: int) -> int:
    """Take half a megabyte if whole tiles allow it, and otherwise up to sixteen."""
    values, count = shape.length * max(columns, 1), shape.tile
    while count > 1 and values * count > 1 << 21:
        count //= 2
    return count if count < shape.tile else rounded_to_tiles(count, (1 << 16) // values)


@inline
def by_tiles(
    fill: Any,
    reducer: Any,
    tile: int,
    step: int,
    key: Key,
    start: int,
    count: int,
    out: Array,
    to: int,
) -> None:
    """Fill a range in steps that start on a tile's edge, and so may have replicates to skip."""
    end = start + count
    for first in range(start - start % tile, end, step):
        skip = max(start - first, 0)
        fill(reducer, key, first, skip, min(step, end - first), out, to + first + skip - start)


class Gathered(Reducer):
    estimator: Estimator
    sampler: Sampler
    table: Floats2
    ordered: bool  # whether the statistic may depend on the order of its rows

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        from_rows(self, key, start, count, out, to, False)


@kernel
def from_rows(
    rows: Gathered, key: Key, start: int, count: int, out: Floats2, to: int, redo: bool
) -> None:
    """Evaluate some replicates, or with `redo` only those that a faster way left as NaN."""
    step = resamples_at_once(rows.sampler.shape, rows.table.shape[0])
    low = to
    while low < to + count:
        high = min(low + step - (start + low - to) % step, to + count)
        if redo:
            low, high = _missing(out, low, high)
        if low < high:
            _evaluate(rows, key, start + low - to, high - low, redo, out, low)
        low = high


@kernel
def _evaluate(
    rows: Gathered, key: Key, start: int, count: int, redo: bool, out: Floats2, to: int
) -> None:
    data, edges = rows.sampler.resample(rows.table, key, start, count, rows.ordered)
    if edges.size:  # a sampler that gives only sums leaves the rest to its caller
        rows.estimator.evaluate(data, edges, count, redo, out, to)


@inline
def _missing(out: Array, low: int, high: int) -> tuple[int, int]:
    """Narrow a range of columns to the first run that holds a NaN, or to nothing at its end."""
    first = end = high
    for column in range(low, high):
        if column >= end + _LONG_GAP:
            break
        for row in range(out.shape[0]):
            if math.isnan(get(out, row * out.shape[1] + column)):
                first, end = min(first, column), column + 1
                break
    return first, end


def estimate(estimator: Estimator, table: Array, samples: Array) -> Array:
    """Compute the statistic of the data itself."""
    out = np.empty((len(table) // estimator.columns * estimator.terms, 1))
    estimator.evaluate(table, samples, 1, False, out, 0)
    return out[:, 0]
