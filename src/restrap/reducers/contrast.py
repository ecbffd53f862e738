"""Cores that compare: one statistic between two samples, or two columns within each row."""

from typing import Any, NamedTuple

import numpy as np

from restrap.kernels.compiler import Array, bare_kernel, kernel
from restrap.kernels.stream import Key
from restrap.kernels.vector import get, put
from restrap.reducers import protocol


class Contrast(NamedTuple):
    core: Any
    lift: bool  # first / second - 1, rather than first - second
    terms: int  # the core's values for one variable and group

    def outputs(self, columns: int, groups: int) -> int:
        return protocol.outputs(self.core, columns, 1)

    def evaluate(self, table: Array, edges: Array, redo: bool, out: Array, span: Any) -> None:
        both = np.empty((2 * out.shape[0], span[1]))
        protocol.evaluate(self.core, table, edges, False, both, (0, span[1]))
        _compare(both, self.lift, self.terms, out, span[0])

    def reducer(self, design: Any, table: Array, samples: Array) -> "_Compared":
        return _Compared(protocol.reducer(self.core, design, table, samples), self.lift, self.terms)

    def jackknife(self, design: Any, table: Array) -> Array:
        both = protocol.jackknife(self.core, design, table)
        out = np.empty((both.shape[0] // 2, both.shape[1]))
        _compare(both, self.lift, self.terms, out, 0)
        return out


class _Compared(NamedTuple):
    inner: Any
    lift: bool
    terms: int

    def cost(self) -> float:
        return self.inner.cost()

    def fill(self, key: Key, start: int, count: int, out: Array, to: int) -> None:
        both = np.empty((2 * out.shape[0], count))
        protocol.fill(self.inner, key, start, count, both, 0)
        _compare(both, self.lift, self.terms, out, to)


@bare_kernel
def _compare(both: Array, lift: bool, terms: int, out: Array, to: int) -> None:
    count = both.shape[1]
    for row in range(out.shape[0]):
        at = (row + row // terms * terms) * count
        for r in range(count):
            first, second = get(both, at + r), get(both, at + terms * count + r)
            put(out, row * out.shape[1] + to + r, first / second - 1 if lift else first - second)


class Signed(NamedTuple):
    """A core whose design also draws from the negatives of the rows, placed after them."""

    core: Any

    def reducer(self, design: Any, table: Array, samples: Array) -> Any:
        return protocol.reducer(self.core, design, _with_negatives(table), samples * 2)


@kernel
def _with_negatives(table: Array) -> Array:
    height, n = table.shape
    out = np.empty((height, 2 * n), table.dtype)
    for c in range(height):
        for i in range(n):
            out[c, i], out[c, n + i] = table[c, i], -table[c, i]
    return out


class Differenced(NamedTuple):
    """A core of one column, applied to the first of two columns minus the second."""

    core: Any

    def outputs(self, columns: int, groups: int) -> int:
        return protocol.outputs(self.core, columns // 2, groups)

    def evaluate(self, table: Array, edges: Array, redo: bool, out: Array, span: Any) -> None:
        protocol.evaluate(self.core, table[::2] - table[1::2], edges, redo, out, span)

    def reducer(self, design: Any, table: Array, samples: Array) -> Any:
        return protocol.reducer(self.core, design, table[::2] - table[1::2], samples)
