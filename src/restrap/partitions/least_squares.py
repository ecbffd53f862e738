"""Least squares from merged sums. The predictors are whitened by a pass of their own.

A pilot would not do for that: a rare level or an outlier weighs far more in it than in the data.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats2, kernel
from restrap.estimators.base import Estimator
from restrap.estimators.contrast import Contrast
from restrap.estimators.regression import Coefficients, WeightedCoefficients, solve_sums
from restrap.estimators.whitened import whiten, width_of
from restrap.formulas.calculus import EPS
from restrap.kernels.designs import scaled_by_weights
from restrap.partitions.passes import Pass, Sample, Stretch

_QR_ROWS = 4096  # folded into a triangle at a time


@kernel
def _describe(likeness: Floats2, intercept: bool, table: Floats2) -> Floats2:
    return whiten(likeness, intercept).describe(table)


@kernel
def _solve(likeness: Floats2, intercept: bool, totals: Floats2, out: Floats2) -> None:
    solve_sums(whiten(likeness, intercept), totals, 0, out.shape[1], out, 0)


def _stacked(*triangles: Array) -> Array:
    """Give the triangle of the QR decomposition of some rows."""
    return np.asarray(np.linalg.qr(np.vstack(triangles), mode="r"))


class LeastSquaresSums:
    """Raises `NotImplementedError` for any other model. It must be `whitened` before it is used."""

    def __init__(self, estimator: Estimator, pilot: Array, edges: Array) -> None:
        self.lift = None
        if isinstance(estimator, Contrast):
            self.lift, estimator = estimator.lift, estimator.inner
        self.weighted_intercept = None
        if type(estimator) is WeightedCoefficients:
            self.weighted_intercept, estimator = estimator.intercept, estimator.inner
        if type(estimator) is not Coefficients:
            raise NotImplementedError
        self.intercept, self.terms = estimator.intercept, estimator.terms
        self.pilots = np.split(self._plain(pilot), edges[1:-1], axis=1)
        self.centres = [np.median(own[:-1], axis=1) * self.intercept for own in self.pilots]
        self.likenesses: list[Array] = []  # a few rows with each sample's means and covariances

    def _plain(self, table: Array) -> Array:
        if self.weighted_intercept is None:
            return table
        return scaled_by_weights(table, self.weighted_intercept)

    def triangle(self, sample: int, table: Array) -> Array:
        rows = self._plain(table)[:-1].T - self.centres[sample]
        rows = np.column_stack([np.ones((len(rows), int(self.intercept))), rows])
        stretches = np.split(rows, range(_QR_ROWS, len(rows), _QR_ROWS))
        return _stacked(np.zeros((self.terms, self.terms)), *map(_stacked, stretches))

    def dependent_term(self, sample: int, triangle: Array, rows: int) -> int | None:
        """Find a term that is a combination of those before it, but for rounding."""
        given = triangle.copy()
        if self.intercept:
            given[0, 1:] += triangle[0, 0] * self.centres[sample]
        given /= np.maximum(np.hypot.reduce(given, axis=0), np.finfo(float).tiny)
        tolerance = EPS * (16 + self.terms + rows**0.5)

        def is_singular(terms: int) -> bool:
            return np.linalg.svd(given[:terms, :terms], compute_uv=False)[-1] < tolerance

        if not is_singular(self.terms):
            return None
        return next(j for j in range(self.terms) if is_singular(j + 1))

    def whitened(self, triangles: Sequence[Array], sizes: Sequence[int]) -> None:
        first = int(self.intercept)
        for triangle, n, centre, pilot in zip(
            triangles, sizes, self.centres, self.pilots, strict=True
        ):
            mean = centre + triangle[0, 1:] / triangle[0, 0] if self.intercept else centre
            axes = triangle[first:, first:] * np.sqrt((mean.size + 0.5) / n)
            predictors = np.vstack([mean - axes, mean, mean + axes])
            response = np.quantile(pilot[-1], (np.arange(len(predictors)) + 0.5) / len(predictors))
            self.likenesses.append(np.ascontiguousarray(np.vstack([predictors.T, response])))

    def width(self, sample: int) -> int:
        return width_of(self.terms, self.intercept)

    def describe(self, sample: int, table: Array) -> Array:
        return _describe(self.likenesses[sample], self.intercept, self._plain(table))

    def finish(self, totals: Sequence[Array]) -> tuple[Array, Array]:
        fits = np.empty((len(totals), self.terms, totals[0].shape[1]))
        for likeness, own, out in zip(self.likenesses, totals, fits, strict=True):
            _solve(likeness, self.intercept, np.pad(own, [(0, 0), (0, -own.shape[1] % 16)]), out)
        with np.errstate(all="ignore"):
            values = fits[0] / fits[-1] - 1 if self.lift else fits[0] - fits[1:].sum(axis=0)
        return values, np.isnan(fits.sum(axis=(0, 1)))


@dataclasses.dataclass
class Triangles(Pass):
    """Finds the triangle of the QR decomposition of each sample's predictors."""

    def find(self, samples: Sequence[Sample], stretch: Stretch) -> list[Array]:
        models: list[Any] = [sample.summation for sample in samples]
        return [
            model.triangle(sample.number, sample.reader.read(stretch.partition, stretch.rows))
            for model, sample in zip(models, samples, strict=True)
        ]

    def combine(self, first: Array, later: Array) -> Array:
        return _stacked(first, later)
