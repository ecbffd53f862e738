"""Estimators for samplers that give weights.

Each is made for one data set, whose own weights are its counts, or else ones.
"""

import dataclasses
import math

import numpy as np

from restrap.compiler import Floats2, Ints, Key, empty, kernel
from restrap.estimators.base import Estimator, Reducer, _missing
from restrap.estimators.contrast import Wrapper
from restrap.kernels.lists import copy_columns, gather
from restrap.kernels.vector import get, put
from restrap.schemes.sampler import Sampler, Shape
from restrap.schemes.weighting import SumsOnly, Weighting

_AT_ONCE = 1 << 16  # values of reweighted data that are evaluated together


class Reweighted(Estimator):
    """Sums come from `plain`, and whatever those cannot give comes from `weighted`."""

    weighted: Estimator  # whose last column is each row's weight
    plain: Estimator | None
    counted: Ints  # the running total of the rows' counts, or empty
    ranks: bool = True  # as in `SumsOnly`
    sums: SumsOnly | None = None  # found by `under`

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """Only for the data itself."""
        counted, weights = self.counted, empty((1, table.shape[1]), np.float64)
        for row in range(weights.size):
            put(weights, row, get(counted, row + 1) - get(counted, row) if counted.size else 1)
        _with_weights(self, table, edges, weights, False, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        fast = self.plain.prepare(self.sums, table, samples) if self.plain else None  # type: ignore[arg-type]
        return _Reweighting(self, fast, table)

    def under(self, sampler: Sampler) -> Estimator:
        assert isinstance(sampler, Weighting)
        sums = SumsOnly(sampler.shape, sampler, self.ranks)
        fast = self.plain and self.plain.under(sums)
        return dataclasses.replace(self, plain=None if fast is self.plain else fast, sums=sums)

    def cost(self, shape: Shape) -> float:
        if self.plain:
            return self.plain.cost(shape)
        return shape.draws / 4 + 4 * self.weighted.cost(shape.regrouped([shape.source]))

    def batch(self, shape: Shape) -> int:
        return self.plain.batch(shape) if self.plain else shape.tile

    def is_python(self) -> bool:
        return self.weighted.is_python()

    def is_users(self) -> bool:
        return self.weighted.is_users()


@kernel
def _with_weights(
    estimator: Reweighted,
    table: Floats2,
    samples: Ints,
    weights: Floats2,
    redo: bool,
    out: Floats2,
    to: int,
) -> None:
    """Evaluate copies of the data. If it has weights of its own, the new ones multiply them."""
    (count, n), groups = weights.shape, samples.size - 1
    columns, wide = estimator.columns, estimator.weighted.columns
    data = empty((table.shape[0] // columns * wide, count * n), np.float64)
    edges = empty(count * groups + 1, np.int64)
    for i in range(edges.size):
        edges[i] = i // groups * n + samples[i % groups]
    for v in range(table.shape[0] // columns):
        own, target = table[v * columns : (v + 1) * columns], data[v * wide : (v + 1) * wide]
        last = target[wide - 1]
        for r in range(count):
            copy_columns(own, 0, n, target, r * n)
        for i in range(last.size):
            put(last, i, get(weights, i) * (get(last, i) if wide == columns else 1.0))
    estimator.weighted.evaluate(data, edges, count, redo, out, to)


class _Reweighting(Reducer):
    estimator: Reweighted
    fast: Reducer | None
    table: Floats2

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        if self.fast:
            self.fast.fill(key, start, count, out, to)
        step, done = max(_AT_ONCE // self.table.size, 1), to
        while done < to + count:
            end = min(done + step - (start + done - to) % step, to + count)
            low, high = _missing(out, done, end) if self.fast else (done, end)
            if low < high:
                _redo(self, key, start + low - to, high - low, out, low)
            done = high if low < high else end


@kernel
def _redo(reducer: _Reweighting, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
    weighting, redo = reducer.estimator.sums.weighting, bool(reducer.fast)  # type: ignore[union-attr]
    weights, wanted, used = weighting.weights(key, start, count), empty(count, np.int64), 0
    for r in range(count):
        missing = not redo
        for row in range(out.shape[0] if redo else 0):
            missing |= math.isnan(get(out, row * out.shape[1] + to + r))
        put(wanted, used, r)
        used += missing
    values, n = empty((out.shape[0], used), np.float64), weights.shape[1]
    for j in range(used if redo else 0):
        for i in range(n):
            put(weights, j * n + i, get(weights, get(wanted, j) * n + i))
        for row in range(out.shape[0]):
            values[row, j] = out[row, to + wanted[j]]
    estimator, table = reducer.estimator, reducer.table
    _with_weights(estimator, table, weighting.samples, weights[:used], redo, values, 0)
    for row in range(out.shape[0]):
        for j in range(used):  # a value must not depend on whether its neighbours were missing
            if not redo or math.isnan(out[row, to + wanted[j]]):
                out[row, to + wanted[j]] = values[row, j]


class Repeated(Wrapper):
    """Hands another estimator the rows as often as they are counted."""

    counted: Ints

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        """Only for the data itself."""
        counted, samples = self.counted, empty(edges.size, np.int64)
        rows = empty(counted[counted.size - 1], np.int32)
        for row in range(counted.size - 1):
            for position in range(get(counted, row), get(counted, row + 1)):
                put(rows, position, row)
        for g in range(edges.size):
            samples[g] = counted[edges[g]]
        self.inner.evaluate(gather(table, rows), samples, 1, False, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _Unbounded(self.inner.prepare(sampler, table, samples))


class _Unbounded(Reducer):
    """Hides a bound on rounding that would take each row to count once."""

    inner: Reducer

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        self.inner.fill(key, start, count, out, to)
