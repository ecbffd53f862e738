"""Robust standard errors of least squares, for each resample of rows or clusters."""

import math

import numpy as np

from restrap.compiler import Bytes3, Floats2, Floats3, Ints, Ints2, empty, kernel, zeros
from restrap.estimators.base import Estimator, Units
from restrap.estimators.linearised import (
    Linearised,
    LinearisedErrors,
    drawn,
    regained,
    stratum_variance,
)
from restrap.estimators.whitened import Whitened, features_of, response_factor, whiten, width_of
from restrap.kernels.least_squares import (
    basis,
    fit,
    leverages,
    one_minus_leverage,
    product,
)
from restrap.kernels.totals import power_of_two
from restrap.kernels.vector import fma, get, load, magnitude, put, root, splat, store, where
from restrap.kernels.weighted import CountWeights
from restrap.schemes.features import MOST_STORED
from restrap.schemes.sampler import Shape


def errors_of(columns: int, terms: int, intercept: bool, units: Units) -> Estimator:
    layout = units.layout
    by_row = layout.strata.size == 2 and layout.n_units == layout.members.size
    if by_row and width_of(terms, intercept) * layout.n_units > 4 * MOST_STORED:
        return _HC3(columns, terms, intercept)
    return Sandwich(columns, terms, *units, intercept)


class _HC3(Estimator):
    """Like `Sandwich`, from each resample's rows, for data whose features are too many to hold."""

    intercept: bool

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        for r in range(count):
            _hc3(table, edges[r], edges[r + 1], self.intercept, out, to + r)

    def cost(self, shape: Shape) -> float:
        return shape.length * self.terms**2


@kernel
def _hc3(table: Floats2, low: int, high: int, intercept: bool, out: Floats2, column: int) -> None:
    fitted = fit(table, low, high, intercept)
    coordinates, terms = basis(fitted, table, low, high), out.shape[0]
    influence, leverage = product(fitted.transform, coordinates), leverages(coordinates)
    for j in range(terms):
        total, unit = 0.0, power_of_two(abs(fitted.transform[j, j]) * response_factor(fitted))
        for i in range(leverage.size):
            total += (
                influence[j, i] * coordinates[terms, i] / (one_minus_leverage(leverage[i]) * unit)
            ) ** 2
        out[j, column] = math.sqrt(total) * unit


class Sandwich(LinearisedErrors):
    """HC3 standard errors by row (MacKinnon and White, 1985), and Stata's CR1 by cluster.

    For two independent samples they are those of the coefficients' difference, or `lift`.
    """

    intercept: bool
    lift: bool = False

    @kernel
    def linearise(self, table: Floats2, samples: Ints) -> Linearised:
        whitened, terms = whiten(table, self.intercept), self.terms
        places = empty((terms + 1, terms + 1), np.int64)
        for b in range(terms + 1):
            for a in range(b + 1):
                f = b * (b + 1) // 2 + a - self.intercept
                places[a, b] = places[b, a] = f if f >= 0 else width_of(terms, self.intercept)
        units = self.by_unit(features_of(whitened, table, self.intercept))
        return _Scores(self, units, whitened, places, self.lift)

    def cost(self, shape: Shape) -> float:
        return self.layout.n_units * (1 + 0.2 * self.terms**2) + self.terms**3 / 4 + 30


class _Scores(Linearised):
    whitened: Whitened
    places: Ints2  # the feature that is each product of two of [X y]
    lift: bool

    @kernel
    def errors(self, totals: Floats3, counts: list[CountWeights], out: Floats2) -> None:
        terms, width = out.shape
        found = empty((len(counts), 2 * terms, 16), np.float64)
        for r in range(0, width, 16):
            for g in range(len(counts)):
                _sandwich(self, totals[g], g, counts[g].counts, r, found[g])
            for j in range(terms):
                for i in range(16):
                    error = found[0, j, i]
                    if len(counts) > 1 and self.lift:
                        ratio = found[0, terms + j, i] / found[1, terms + j, i]
                        error = math.hypot(error, ratio * found[1, j, i]) / abs(
                            found[1, terms + j, i]
                        )
                    elif len(counts) > 1:
                        error = math.hypot(error, found[1, j, i])
                    put(out, j * width + r + i, error)


@kernel
def _invert(sums: Floats2, places: Ints2, column: int) -> tuple[Floats3, Floats2]:
    """Sweep sixteen replicates' [X y]'[X y], which leaves minus the inverse and the coefficients.

    A pivot that has vanished is replaced, which gives a generalised inverse, and is marked.
    """
    size, width = places.shape[0], sums.shape[1]
    matrix, vanished = empty((size, size, 16), np.float64), empty((size, 16), np.float64)
    rows = load(sums, (sums.shape[0] - 1) * width + column, 16)
    for i in range(size * size):
        store(matrix, 16 * i, load(sums, get(places, i) * width + column, 16))
    for k in range(size - 1):
        pivot = load(matrix, 16 * k * (size + 1), 16)
        original = load(sums, places[k, k] * width + column, 16)
        sound = pivot > (original + rows) * 2.0**-40
        inverse = splat(1.0, 16) / where(sound, pivot, rows)
        store(vanished, 16 * k, where(sound, 0.0, rows))
        for a in range(size):
            factor = load(matrix, 16 * (a * size + k), 16) * inverse * -1.0
            for b in range(0 if a == k else size):
                at = 16 * (a * size + b)
                store(
                    matrix,
                    at,
                    fma(load(matrix, 16 * (k * size + b), 16), factor, load(matrix, at, 16)),
                )
            if a != k:
                store(matrix, 16 * (a * size + k), factor * -1.0)
        for b in range(size):
            store(matrix, 16 * (k * size + b), load(matrix, 16 * (b * size + k), 16))
        store(matrix, 16 * k * (size + 1), inverse * -1.0)
    return matrix, vanished


@kernel
def _sandwich(
    scores: _Scores, sums: Floats2, group: int, counts: Bytes3, column: int, out: Floats2
) -> None:
    """Give sixteen replicates' standard errors of the first terms, and then those coefficients."""
    layout = scores.estimator.layout
    fitted = scores.whitened.fitted
    places = scores.places
    units = scores.units[group]
    terms, wanted = places.shape[0] - 1, out.shape[0] // 2
    stride = layout.n_units
    zero = splat(0.0, 16)
    by_row = layout.n_units == layout.members.size
    (matrix, vanished), size = _invert(sums, places, column), terms + 1
    bread, work = empty((terms, terms, 16), np.float64), zeros((4, terms, 16), np.float64)
    score = work[0]
    totals = work[1]
    squares = work[2]
    variances = work[3]
    scales = zeros(terms, np.float64)
    for j in range(wanted):
        for k in range(terms):
            scales[j] = max(
                scales[j], power_of_two(abs(fitted.transform[j, k])) * (fitted.transform[j, k] != 0)
            )
        for a in range(size):
            total = zero
            for k in range(terms):
                total = fma(
                    load(matrix, 16 * (k * size + a), 16), fitted.transform[j, k] / scales[j], total
                )
            if a == terms:
                centre = scores.whitened.centre if j == 0 else 0.0
                store(
                    out, 16 * (wanted + j), total * (scales[j] * response_factor(fitted)) + centre
                )
            else:  # a term that a vanished pivot affects is not determined
                store(
                    bread,
                    16 * (j * terms + a),
                    where(magnitude(total * load(vanished, 16 * a, 16)) > 1e-6, np.nan, total),
                )
    first, end = layout.pools[group], layout.pools[group + 1]
    for s in range(layout.strata.size - 1):
        low, high = max(get(layout.strata, s), first), min(get(layout.strata, s + 1), end)
        for unit in range(low, high):
            leverage, weight = zero, drawn(counts, column, unit - first, high - low, end - first)
            for a in range(terms):
                own = splat(-get(units, get(places, a * size + terms) * stride + unit), 16)
                for b in range(terms):
                    cross = get(units, get(places, a * size + b) * stride + unit)
                    own = fma(load(matrix, 16 * (b * size + terms), 16), cross, own)
                    if by_row and b <= a:
                        leverage = fma(
                            load(matrix, 16 * (a * size + b), 16),
                            cross * (-2.0 if b < a else -1.0),
                            leverage,
                        )
                store(score, 16 * a, own)
            inflation = splat(1.0, 16)
            if by_row:
                inflation = where(
                    leverage < 1 - 1e-10, inflation / (inflation - leverage), weight * np.nan
                )
                inflation = where(weight > 0, inflation, 0.0)
            for j in range(wanted):
                influence = zero
                for a in range(terms):
                    influence = fma(
                        load(bread, 16 * (j * terms + a), 16), load(score, 16 * a, 16), influence
                    )
                influence = influence * inflation
                store(totals, 16 * j, fma(influence, weight, load(totals, 16 * j, 16)))
                store(
                    squares, 16 * j, fma(influence * influence, weight, load(squares, 16 * j, 16))
                )
        for j in range(wanted if high > low else 0):
            added = load(squares, 16 * j, 16)
            if not by_row or high - low < end - first:
                added = stratum_variance(load(totals, 16 * j, 16), added, high - low)
                added = added * regained(layout, high - low)
            store(variances, 16 * j, load(variances, 16 * j, 16) + added)
            store(totals, 16 * j, zero)
            store(squares, 16 * j, zero)
    n = layout.samples[group + 1] - layout.samples[group]
    correction = 1.0 if by_row else (n - 1) / (n - terms)
    for j in range(wanted):
        store(
            out,
            16 * j,
            root(load(variances, 16 * j, 16) * correction) * (scales[j] * response_factor(fitted)),
        )
