"""Quantiles and trimmed means: sort once, count the drawn rows, and scan the counts."""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs.left_out import LeftOut
from restrap.designs.protocol import counts, is_dense, whole_tiles
from restrap.kernels.compiler import Array, kernel
from restrap.kernels.lists import copy_columns
from restrap.kernels.ranks import average_window, leave_out_windows, scan_counts
from restrap.kernels.stream import Key
from restrap.kernels.vector import get, put
from restrap.reducers.gathered import Gathered, from_rows
from restrap.reducers.protocol import chunk


class Window(NamedTuple):
    """The core of a statistic that averages a window of ranks, as in `kernels.ranks`."""

    fraction: float
    trims: bool

    def outputs(self, columns: int, groups: int) -> int:
        return columns * groups

    @kernel
    def evaluate(self, table: Array, edges: Array, redo: bool, out: Array, span: Any) -> None:
        (to, count), longest = span, 0
        groups = (edges.size - 1) // count
        for i in range(edges.size - 1):
            longest = max(longest, edges[i + 1] - edges[i])
        scratch = np.empty(longest)
        for v in range(table.shape[0]):
            for i in range(edges.size - 1):
                size = edges[i + 1] - edges[i]
                for j in range(size):
                    put(scratch, j, get(table, v * table.shape[1] + edges[i] + j))
                value = average_window(self.fraction, self.trims, scratch[:size])
                out[v * groups + i % groups, to + i // groups] = value

    def reducer(self, design: Any, table: Array, samples: Array) -> "Ranked":
        shape = design.shape
        pools = samples if shape.apart else np.array([0, table.shape[1]])
        dense = is_dense(shape) and (
            not shape.apart or bool(np.all(shape.sizes <= 8 * (pools[1:] - pools[:-1])))
        )
        order = np.empty((table.shape[0], table.shape[1] * dense), np.int32)
        values = np.empty(order.shape)
        for v in range(table.shape[0] * dense):
            for g in range(pools.size - 1):
                low, high = pools[g], pools[g + 1]
                order[v, low:high] = ranking = np.argsort(table[v, low:high])
                values[v, low:high] = table[v, low:high][ranking]
        return Ranked(Gathered(self, design, table, False), pools, values, order)

    def jackknife(self, design: LeftOut, table: Array) -> Array:
        groups, units = design.samples.size - 1, design.strata[-1]
        out = np.empty((table.shape[0] * groups, units))
        lists = np.empty(table.shape[1], np.int64)
        lengths = design.edges[1:] - design.edges[:-1]
        lists[design.members] = np.repeat(np.arange(lengths.size), lengths)
        for g in range(groups):
            low, high = design.samples[g], design.samples[g + 1]
            edges = np.zeros(units + 1, np.int64)
            edges[1:] = lengths[g::groups].cumsum()
            for v in range(table.shape[0]):
                order = np.argsort(table[v, low:high])
                values, owners = table[v, low:high][order], lists[low:high][order] // groups
                out[v * groups + g] = leave_out_windows(
                    self.fraction, self.trims, values, owners, edges
                )
        return out


class Ranked(NamedTuple):
    rows: Gathered
    pools: Array  # the edges of the sets of rows that are sorted together
    values: Array  # empty if the resamples are too sparse to count
    order: Array

    def cost(self) -> float:
        return self.rows.cost() * (0.5 if self.values.size else 3)

    def fill(self, key: Key, start: int, count: int, out: Array, to: int) -> None:
        if self.values.size == 0:
            from_rows(self.rows, key, start, count, out, to, False)
            return
        design, end, (fraction, trims) = self.rows.design, start + count, self.rows.core
        shape, groups = design.shape, design.shape.sizes.size
        step = chunk(max(shape.tile, 16), (1 << 18) // shape.source)
        for first in range(start - start % shape.tile, end, step):
            number, skip = min(step, end - first), max(start - first, 0)
            width = whole_tiles(shape.tile, first, number)[1]
            result = np.empty((3, width))
            for g in range(groups):
                drawn, pool = counts(design, g, key, first, number, width), g * shape.apart
                low, high = self.pools[pool], self.pools[pool + 1]
                size = shape.sizes[g] if shape.regular else -1
                for v in range(self.values.shape[0]):
                    values, order = self.values[v][low:high], self.order[v][low:high]
                    scan_counts(fraction, trims, size, values, order, drawn, result)
                    target = out[v * groups + g : v * groups + g + 1]
                    copy_columns(result[:1], skip, number - skip, target, to + first + skip - start)
