"""Copy out each resample's rows, a few megabytes at a time, and evaluate the statistic on them."""

import math
from typing import Any, NamedTuple

import numpy as np

from restrap.designs.protocol import resample
from restrap.kernels.compiler import Array, bare_kernel, jitable
from restrap.kernels.stream import Key
from restrap.reducers.protocol import chunk, evaluate

# glibc hands freed memory back to the system unless it has seen a block of half that size freed.
# Without this one, every batch of resamples would fault its pages in anew, at four times the cost.
np.empty(1 << 20)


class Gathered(NamedTuple):
    core: Any
    design: Any
    table: Array
    ordered: bool  # whether the statistic may depend on the order of its rows

    def cost(self) -> float:
        shape, columns = self.design.shape, max(len(self.table), 1)
        return 20 * columns + shape.draws / 4 + shape.length * columns

    def fill(self, key: Key, start: int, count: int, out: Array, to: int) -> None:
        from_rows(self, key, start, count, out, to, False)


@jitable
def resamples_at_once(shape: Any, columns: int) -> int:
    """Take two megabytes if whole tiles allow it, and otherwise a few more."""
    values = shape.length * max(columns, 1)
    if values * shape.tile > 1 << 21:
        return 1 << max(0, int(math.log2((1 << 21) / values)))
    return chunk(shape.tile, (1 << 18) // values)


@jitable
def from_rows(
    rows: Gathered, key: Key, start: int, count: int, out: Array, to: int, redo: bool
) -> None:
    """Evaluate some replicates, or with `redo` only those that a faster way left as NaN."""
    step = resamples_at_once(rows.design.shape, rows.table.shape[0])
    for edge in range(start - start % step, start + count, step):
        low, high = max(edge, start) - start + to, min(edge + step, start + count) - start + to
        if redo:
            low, high = _missing(out, low, high)
        if low < high:
            _evaluate(rows, key, start + low - to, redo, out, (low, high - low))


@jitable
def _evaluate(rows: Gathered, key: Key, start: int, redo: bool, out: Array, span: Any) -> None:
    """Its arrays are freed on return, so that the next resamples reuse their memory."""
    data, edges = resample(rows.design, rows.table, key, start, span[1], rows.ordered)
    evaluate(rows.core, data, edges, redo, out, span)


@bare_kernel
def _missing(out: Array, low: int, high: int) -> tuple[int, int]:
    """Narrow a range of columns to the first and last that hold a NaN."""
    first, end = high, low
    for row in range(out.shape[0]):
        for column in range(low, high):
            if math.isnan(out[row, column]):
                first, end = min(first, column), max(end, column + 1)
    return first, end


class Direct(NamedTuple):
    """A core that always works from the rows, for designs that offer nothing else."""

    core: Any

    def reducer(self, design: Any, table: Array, samples: Array) -> Gathered:
        return Gathered(self.core, design, table, True)
