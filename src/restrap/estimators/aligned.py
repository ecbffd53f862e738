"""A formula that matches the rows of several samples, or of fixed arrays, by their position.

The formula sees one sample. Its columns are the fixed arrays, and then each real sample's in turn.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from restrap.compiler import Floats2, Ints, empty, kernel, zeros
from restrap.estimators.base import Estimator, Reducer
from restrap.kernels.lists import copy_columns
from restrap.schemes.flips import Flips
from restrap.schemes.pairings import _EachOrdered, pairings
from restrap.schemes.sampler import Sampler, Shape


class Aligned(Estimator):
    inner: Estimator
    groups: int
    fixed: Floats2  # arrays x rows

    @kernel
    def lay_out(self, table: Floats2, edges: Ints, count: int) -> tuple[Floats2, Ints]:
        """Put the samples of some resamples side by side, and give the resamples' edges."""
        arrays, n = self.fixed.shape[0], edges[1] - edges[0]
        height, variables = self.inner.columns, table.shape[0] // self.columns
        out, ends = empty((variables * height, count * n), np.float64), zeros(count + 1, np.int64)
        for r in range(count):
            ends[r + 1] = (r + 1) * n
            for v in range(variables):
                own = table[v * self.columns : (v + 1) * self.columns]
                copy_columns(self.fixed, 0, n, out[v * height : v * height + arrays], r * n)
                for g in range(self.groups):
                    top = v * height + arrays + g * self.columns
                    target = out[top : top + self.columns]
                    copy_columns(own, edges[r * self.groups + g], n, target, r * n)
        return out, ends

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        data, ends = self.lay_out(table, edges, count)
        self.inner.evaluate(data, ends, count, redo, out, to)

    def cost(self, shape: Shape) -> float:
        return self.inner.cost(shape)

    def reordered(self, sampler: Sampler) -> Estimator:
        """Give its fastest form for permutations of type "pairings"."""
        if self.groups == 1 and len(self.fixed):
            order, staying = sampler, len(self.fixed)
        elif self.groups == 2 and not len(self.fixed) and isinstance(sampler, _EachOrdered):
            order, staying = sampler.order, self.columns
        else:
            return self
        own = pairings(order, staying, self.inner.columns)
        return _Reordered(
            self.columns, self.terms, self.inner.under(own), self.groups, self.fixed, own
        )

    def swapped(self, sampler: Sampler, formula: Callable[[int], Estimator]) -> Estimator:
        """Give its fastest form for swaps within pairs, given its formula in so many samples."""
        if isinstance(sampler, Flips):
            sampler = dataclasses.replace(
                sampler, shape=sampler.shape.regrouped([sampler.shape.sizes[0]])
            )
        of_first = formula(sampler.shape.sizes.size).under(sampler)
        return _Swapped(self.columns, self.terms, self.inner, 2, self.fixed, sampler, of_first)


class _Reordered(Aligned):
    """Only the last sample has to move."""

    sampler: Sampler

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        data, ends = self.lay_out(table, samples, 1)
        return self.inner.prepare(self.sampler, data, ends)

    def cost(self, shape: Shape) -> float:
        return self.inner.cost(self.sampler.shape)


class _Swapped(Aligned):
    """Each row gets its partner as further columns, so one sample shows the whole resample."""

    sampler: Sampler
    of_first: Estimator

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        n, width = samples[1], self.columns
        data = empty((2 * table.shape[0], 2 * n), np.float64)
        for top in range(0, table.shape[0], width):
            own, partners = table[top : top + width], data[2 * top + width : 2 * top + 2 * width]
            copy_columns(own, 0, 2 * n, data[2 * top : 2 * top + width], 0)
            copy_columns(own, n, n, partners, 0)
            copy_columns(own, 0, n, partners, n)
        return self.of_first.prepare(self.sampler, data, samples)

    def cost(self, shape: Shape) -> float:
        return self.of_first.cost(shape)

    def batch(self, shape: Shape) -> int:
        return self.of_first.batch(shape)
