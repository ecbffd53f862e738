"""A statistic of class labels, for data sets whose classes are not known beforehand.

Its formula names the classes 0, 1, and so on, and one with no rows changes nothing. So each data
set's classes are numbered in their order, and a data set with more of them gets a longer formula.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.compiler import Floats, Floats2, Ints, empty, interpreted, kernel
from restrap.estimators.base import Estimator, Gathered, Reducer, Units
from restrap.estimators.contrast import Wrapper
from restrap.kernels.lists import copy_columns
from restrap.kernels.selection import sorting_order
from restrap.kernels.vector import get, put
from restrap.schemes.sampler import Sampler

Make = Callable[[tuple[int, ...]], Estimator]


class Renumbered(Wrapper):
    classes: Ints  # how many `inner` allows in each column; 0 for a column of other values
    make: Make  # gives the estimator that allows some other numbers of classes
    drawn: bool = False  # whether its replicates are new data sets, rather than resamples

    @interpreted
    def widened(self, classes: Ints) -> Estimator:
        made, counts = vars(self).setdefault("made", {}), tuple(classes.tolist())
        return made.get(counts) or made.setdefault(counts, self.make(counts))

    @kernel
    def renumber(self, table: Floats2, edges: Ints, count: int) -> tuple[Floats2, Estimator]:
        """Give a copy of some data sets with their classes numbered, and an estimator for it."""
        out, most = empty(table.shape, np.float64), empty(self.columns, np.int64)
        copy_columns(table, 0, table.shape[1], out, 0)
        groups, fits = (edges.size - 1) // count, True
        for c in range(self.columns):
            most[c] = 0
            for row in range(c, table.shape[0] if self.classes[c] else 0, self.columns):
                for r in range(count):
                    found = _number(out[row][edges[r * groups] : edges[(r + 1) * groups]])
                    most[c] = max(most[c], max(found, 2))
            fits &= most[c] <= self.classes[c]
        return out, self.inner if fits else self.widened(most)

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        numbered, estimator = self.renumber(table, edges, count)
        estimator.evaluate(numbered, edges, count, redo, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _prepare(self, sampler, table, samples)

    def under(self, sampler: Sampler) -> Estimator:
        if not sampler.has_rows:
            return dataclasses.replace(self, drawn=True)
        return self.mapped(operator.methodcaller("under", sampler))

    def errors(self, units: Units) -> Estimator | None:
        own = self.mapped(operator.methodcaller("errors", units))
        return own if own.inner else None

    def mapped(self, derive: Callable[[Estimator], Any]) -> "Renumbered":
        """Derive another estimator from `inner`, and likewise from each of its wider forms."""
        make = functools.partial(_derived, self.make, derive)
        return dataclasses.replace(self, inner=derive(self.inner), make=make)


def _derived(make: Make, derive: Callable[[Estimator], Any], classes: tuple[int, ...]) -> Any:
    return derive(make(classes))


@kernel
def _prepare(own: Renumbered, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
    if own.drawn:
        return Gathered(own, sampler, table, True)
    numbered, estimator = own.renumber(table, samples, 1)
    return estimator.prepare(sampler, numbered, samples)


@kernel
def _number(labels: Floats) -> int:
    """Replace each label by the number of distinct ones below it, and count the distinct ones."""
    order, previous, classes = empty(labels.size, np.int32), np.nan, 0
    for i in range(sorting_order(labels, order)):
        label = get(labels, get(order, i))
        previous, classes = label, classes + (label != previous)
        put(labels, get(order, i), classes - 1.0)
    return classes
