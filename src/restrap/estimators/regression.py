"""Least squares on resampled rows, plain or weighted."""

from restrap.compiler import Floats, Floats2, Indices, Ints, kernel
from restrap.estimators.base import Estimator, Gathered, Reducer, Units
from restrap.estimators.many_predictors import LEAST_TERMS, DrawnRowSums, rows_of
from restrap.estimators.models import Fitter, ModelFit, picked
from restrap.estimators.normal_equations import (
    CrossProducts,
    count_features,
    cross_products,
    features_of,
    solve_sums,
)
from restrap.estimators.plain_fits import are_too_many, plain_fitter
from restrap.estimators.sandwich import RobustErrors
from restrap.estimators.shared_fits import LeastSquaresErrors
from restrap.estimators.summed import WIDE_BATCH, Summed, cost_of_sums
from restrap.kernels.designs import Design
from restrap.kernels.least_squares import fit
from restrap.kernels.sinks import NARROW
from restrap.schemes.features import MOST_STORED
from restrap.schemes.sampler import Sampler, Shape, Sums, is_dense
from restrap.schemes.several import Grouped
from restrap.schemes.weighting import SumsOnly, Weighting


class Coefficients(ModelFit):
    intercept: bool
    weighted: bool

    @kernel
    def coefficients(self, table: Floats2, low: int, high: int) -> Floats:
        return fit(table, low, high, self.terms, self.intercept, self.weighted).coefficients

    @kernel
    def fitter(self, table: Floats2, typical: Indices, starts: Ints) -> Fitter:
        own = picked(table, typical)
        return plain_fitter(table, own, self.terms, self.intercept, self.weighted, starts, True)

    def under(self, sampler: Sampler) -> Estimator:
        if not sampler.has_rows:
            return self
        shape, terms = sampler.shape, self.terms
        counted = is_dense(shape) and not isinstance(sampler, SumsOnly | Weighting)
        quicker = terms >= LEAST_TERMS and 2 * shape.draws > shape.source
        if isinstance(sampler, Grouped) and not shape.regular:
            quicker |= are_too_many(terms, shape.draws, shape.source)
        by_rows = counted and quicker and shape.sizes.size == 1
        return FromSums(self.columns, terms, self.intercept, self.weighted, by_rows)

    def errors(self, units: Units) -> Estimator:
        each = units.layout.n_units * (1 + 0.2 * self.terms**2) + self.terms**3 / 4 + 30
        shared = self.columns, self.terms, self, *units, each, True, False
        if units.layout.samples.size > 2:
            return RobustErrors(*shared)
        return LeastSquaresErrors(*shared, self.intercept, self.weighted)

    def design(self) -> Design:
        return Design(self.intercept, self.weighted)


class FromSums(Coefficients):
    by_rows: bool  # whether the sums come from the rows drawn, and not from features

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        rows = Gathered(self, sampler, table, False)
        return from_sums(rows, table, self.terms, self.intercept, self.weighted, self.by_rows)

    def cost(self, shape: Shape) -> float:
        return cost_of_sums(shape, self._width()) + self.terms**3 / 20

    def batch(self, shape: Shape) -> int:
        wide = self._width() > NARROW and not self.by_rows
        return max(shape.tile, WIDE_BATCH if wide else 16)

    def _width(self) -> int:
        return count_features(self.terms, self.intercept, self.weighted)


@kernel
def from_sums(
    rows: Gathered, table: Floats2, terms: int, intercept: bool, weighted: bool, by_rows: bool
) -> Reducer:
    """Solve resamples of a table for as many of its first terms as the estimator of `rows` has."""
    n = table.shape[1]
    products = cross_products(fit(table, 0, n, terms, intercept, weighted), n, table)
    sampler, width = rows.sampler, count_features(terms, intercept, weighted)
    if by_rows:
        drawn = DrawnRowSums(sampler, products, rows_of(products, table))
        return _Solver(rows, drawn, width, None, 0, products)
    features = features_of(products, table, MOST_STORED)
    return _Solver(rows, sampler.tabulate(features), width, None, 0, products)


class _Solver(Summed):
    products: CrossProducts

    @kernel
    def normal_equations(self) -> Sums | None:
        return self.sums

    @kernel
    def finish(self, totals: Floats2, first: int, count: int, out: Floats2, to: int) -> bool:
        height, terms, missing = self.width + 1, self.rows.estimator.terms, False
        for g in range(totals.shape[0] // height):
            sums, own = totals[g * height : (g + 1) * height], out[g * terms : (g + 1) * terms]
            missing |= solve_sums(self.products, sums, first, count, own, to)
        return missing
