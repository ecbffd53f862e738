"""The standard error of each replicate, by a bootstrap of its own."""

import numpy as np

from restrap.compiler import Floats2, Ints, Key, empty, kernel, zeros
from restrap.estimators.base import Estimator, Reducer
from restrap.estimators.renumbered import Renumbered
from restrap.kernels.moments import add_moments, spread
from restrap.kernels.stream import fold
from restrap.schemes.sampler import Sampler, Shape

INNER_RESAMPLES = 100


class _InnerErrors(Estimator):
    inner: Estimator

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _Inner(self.inner, sampler, table)

    def cost(self, shape: Shape) -> float:
        return 1000 + 20 * shape.length + INNER_RESAMPLES * self.inner.cost(shape)

    def is_python(self) -> bool:
        return self.inner.is_python()


def inner_errors(estimator: Estimator) -> Estimator:
    if isinstance(estimator, Renumbered):  # classes are those of the data, and not of a resample
        return estimator.mapped(inner_errors)
    return _InnerErrors(estimator.columns, estimator.terms, estimator)


class _Inner(Reducer):
    estimator: Estimator
    sampler: Sampler
    table: Floats2

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        for r in range(count):
            _inner_error(self, key, start + r, out, to + r)


@kernel
def _inner_error(inner: _Inner, key: Key, replicate: int, out: Floats2, column: int) -> None:
    data, edges = inner.sampler.resample(inner.table, key, replicate, 1, True)
    for g in range(edges.size - 1):
        if edges[g] == edges[g + 1]:  # an empty sample has no bootstrap
            for row in range(out.shape[0]):
                out[row, column] = np.nan
            return
    values = empty((out.shape[0], INNER_RESAMPLES), np.float64)
    summary = zeros((out.shape[0], 3), np.float64)
    reducer = inner.estimator.prepare(inner.sampler.nested(key, replicate), data, edges)
    centres = empty(out.shape[0], np.float64)
    reducer.fill(fold(fold(key, -1), replicate), 0, INNER_RESAMPLES, values, 0)
    for row in range(out.shape[0]):
        centres[row] = values[row, 0]
    add_moments(values, 0, INNER_RESAMPLES, centres, summary)
    for row in range(out.shape[0]):
        out[row, column] = spread(summary, row)
