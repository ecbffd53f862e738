"""Least squares on resampled rows, plain or weighted."""

import dataclasses
import math

from restrap.compiler import Floats2, Ints, kernel
from restrap.estimators.base import Estimator, Gathered, Reducer, Units
from restrap.estimators.contrast import Wrapper
from restrap.estimators.models import ModelFit
from restrap.estimators.sandwich import errors_of
from restrap.estimators.summed import WIDE_BATCH, Summed, cost_of_sums
from restrap.estimators.whitened import Whitened, features_of, response_factor, whiten, width_of
from restrap.kernels.designs import Design, WeightedDesign, scaled_by_weights
from restrap.kernels.least_squares import (
    fit,
    product,
    solve_normal_equations,
)
from restrap.kernels.replacement import NARROW
from restrap.kernels.vector import fma, get, put
from restrap.schemes.sampler import Sampler, Shape


class Coefficients(ModelFit):
    intercept: bool

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        groups = (edges.size - 1) // count
        for i in range(edges.size - 1):
            row, column = i % groups * self.terms, to + i // groups
            if not redo or math.isnan(out[row, column]):
                _refit(
                    table,
                    edges[i],
                    edges[i + 1],
                    self.intercept,
                    out[row : row + self.terms],
                    column,
                )

    def under(self, sampler: Sampler) -> Estimator:
        return FromSums(self.columns, self.terms, self.intercept) if sampler.has_rows else self

    def errors(self, units: Units) -> Estimator:
        return errors_of(self.columns, self.terms, self.intercept, units)

    def design(self) -> Design:
        return Design(self.intercept)


@kernel
def _refit(table: Floats2, low: int, high: int, intercept: bool, out: Floats2, column: int) -> None:
    coefficients = fit(table, low, high, intercept).coefficients
    for j in range(coefficients.size):
        out[j, column] = coefficients[j]


class FromSums(Coefficients):
    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        whitened = whiten(table, self.intercept)
        sums = sampler.tabulate(features_of(whitened, table, self.intercept))
        rows = Gathered(self, sampler, table, False)
        return _Solver(rows, sums, width_of(self.terms, self.intercept), None, 0, whitened)

    def cost(self, shape: Shape) -> float:
        return cost_of_sums(shape, width_of(self.terms, self.intercept)) + self.terms**3 / 20

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, WIDE_BATCH if width_of(self.terms, self.intercept) > NARROW else 16)


class _Solver(Summed):
    whitened: Whitened

    @kernel
    def finish(self, totals: Floats2, first: int, count: int, out: Floats2, to: int) -> bool:
        return solve_sums(self.whitened, totals, first, count, out, to)


@kernel
def solve_sums(
    whitened: Whitened, totals: Floats2, first: int, count: int, out: Floats2, to: int
) -> bool:
    """Turn sums of the features into coefficients, as `Summed.finish` does."""
    fitted, missing = whitened.fitted, False
    terms, factor = fitted.coefficients.size, response_factor(fitted)
    height = width_of(terms, terms == fitted.scales.size) + 1
    for g in range(totals.shape[0] // height):
        sums = totals[g * height : (g + 1) * height]
        solved = product(
            fitted.transform, solve_normal_equations(sums, terms, terms == fitted.scales.size)
        )
        for j in range(terms):
            here, there = j * solved.shape[1] + first, (g * terms + j) * out.shape[1] + to
            centre = whitened.centre if j == 0 else 0.0
            for r in range(count):
                value = fma(get(solved, here + r), factor, centre)
                put(out, there + r, value)
                missing |= value != value
    return missing


class WeightedCoefficients(Wrapper, ModelFit):
    """Weights travel with their rows, so this is a plain fit of rows scaled by their roots."""

    intercept: bool

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        self.inner.evaluate(scaled_by_weights(table, self.intercept), edges, count, redo, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return self.inner.prepare(sampler, scaled_by_weights(table, self.intercept), samples)

    def errors(self, units: Units) -> Estimator | None:
        own = self.inner.errors(units)
        return own and dataclasses.replace(self, inner=own)

    def design(self) -> Design:
        return WeightedDesign(self.intercept, True)
