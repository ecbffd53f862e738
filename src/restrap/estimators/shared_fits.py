"""Least squares and its standard errors, from one solution of each resample's normal equations.

The sums are those of the replicates' own reducer, so every bit of a replicate is as without errors.
"""

import numpy as np

from restrap.compiler import Floats2, Ints, Key, empty, kernel
from restrap.estimators.base import Reducer, Values, fill_apart
from restrap.estimators.models import Fitter
from restrap.estimators.normal_equations import solve_soundly
from restrap.estimators.plain_fits import PlainFitter, plain_fitter, solution_of
from restrap.estimators.sandwich import RobustErrors, Sandwiches, errors_of, fit_samples
from restrap.kernels.lists import copy_columns
from restrap.kernels.symmetric import triangle
from restrap.kernels.vector import put
from restrap.schemes.sampler import Sampler, Sums, rounded_to_tiles, whole_tiles

_MOST_AT_ONCE, _MOST_COUNTS = 128, 1 << 22  # replicates, and the bytes of their counts


class LeastSquaresErrors(RobustErrors):
    """Of one sample."""

    intercept: bool = True
    weighted: bool = False

    @kernel
    def fitter(self, table: Floats2, sample: Floats2, starts: Ints) -> Fitter:
        """The basis must be that of the replicates, which see the rows unsorted."""
        return plain_fitter(sample, table, self.terms, self.intercept, self.weighted, starts, False)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        fitted = fit_samples(self, table)
        return _Shared(self.sampler, self, fitted, fitted[0].fitter, sampler)  # type: ignore[arg-type]


class _Shared(Sandwiches):
    fitter: PlainFitter
    rows: Sampler

    @kernel
    def fill_beside(
        self, values: Values, key: Key, start: int, count: int, out: Floats2, to: int
    ) -> None:
        sums, tile = values.reducer.normal_equations(), self.sampler.shape.tile
        if not sums:
            fill_apart(self, values, key, start, count, out, to)
            return
        most = min(_MOST_AT_ONCE, _MOST_COUNTS // self.sampler.shape.source)
        step = rounded_to_tiles(max(tile, 16), most)
        for first in range(start - start % tile, start + count, step):
            low, high = max(first, start), min(first + step, start + count)
            own = Values(values.reducer, values.out, values.to + low - start)
            _fill_tiles(self, sums, own, key, low, high - low, out, to + low - start)


@kernel
def _fill_tiles(
    shared: _Shared,
    summed: Sums,
    values: Values,
    key: Key,
    start: int,
    count: int,
    out: Floats2,
    to: int,
) -> None:
    products, terms, failures = shared.fitter.products, out.shape[0], 0
    first, width = whole_tiles(shared.sampler.shape.tile, start, count)
    skip, height = start - first, triangle(terms + 1) - products.skipped
    sums = empty((1, height, width), np.float64)
    for r in range(sums.size - width, sums.size):
        put(sums, r, shared.rows.shape.length)
    summed.add(key, first, skip + count, sums)
    counts = shared.sampler.counts(0, key, first, skip + count, width)
    solved = empty((triangle(terms + 1) - 1, 16), np.float64)
    found = empty((2, terms, 16), np.float64)
    for column in range(skip & -16, skip + count, 16):
        low, high = max(skip - column, 0), min(skip + count - column, 16)
        lanes, at = (1 << high) - (1 << low), column + low - skip
        lost, failed = solve_soundly(products, sums[0], column, lanes, solved, found[1])
        fits = solution_of(shared.fitter, sums[0], column, solved, not lost)
        failures |= failed
        errors_of(shared.errors, shared.samples[0], fits, counts[column // 16 :], lanes, found[:1])
        copy_columns(found[0], low, high - low, out, to + at)
        copy_columns(found[1][: values.out.shape[0]], low, high - low, values.out, values.to + at)
    if failures and values.out.size:  # their own reducer redoes those from their rows
        values.reducer.fill(key, start, count, values.out, values.to)
