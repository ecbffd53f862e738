"""The core of least squares on resampled rows.

The features are products of predictors that the full sample's QR has made orthonormal, so each
replicate's normal equations are close to the identity and lose no digits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from restrap.designs.features import MOST_STORED, Features, describe
from restrap.kernels.compiler import Array, kernel
from restrap.kernels.least_squares import (
    Fit,
    basis,
    fit,
    leverages,
    product,
    solve_normal_equations,
    spare,
)
from restrap.kernels.selection import middle
from restrap.kernels.totals import power_of_two
from restrap.kernels.vector import fma, get, put
from restrap.reducers.gathered import Gathered
from restrap.reducers.summed import Summed, summed


class Coefficients(NamedTuple):
    intercept: bool

    @kernel
    def evaluate(self, table: Array, edges: Array, redo: bool, out: Array, span: Any) -> None:
        groups = (edges.size - 1) // span[1]
        terms = out.shape[0] // groups
        for i in range(edges.size - 1):
            row, column = i % groups * terms, span[0] + i // groups
            if not redo or math.isnan(out[row, column]):
                coefficients = fit(table, edges[i], edges[i + 1], self.intercept).coefficients
                for j in range(terms):
                    out[row + j, column] = coefficients[j]

    def reducer(self, design: Any, table: Array, samples: Array) -> Summed:
        n, terms = table.shape[1], table.shape[0] - 1 + self.intercept
        whitened = _Whitened(fit(table, 0, n, self.intercept), 0.0)
        if self.intercept:
            whitened = _Whitened(whitened.fitted, middle(table[-1], np.empty(31)))
        width = (terms + 1) * (terms + 2) // 2 - 1 - self.intercept
        stores = width <= 4 or width * n <= MOST_STORED
        stored = describe(whitened, table) if stores else np.empty((width, 0))
        return summed(self, design, table, Features(stored, False, whitened, table), whitened)

    def outputs(self, columns: int, groups: int) -> int:
        return (columns - 1 + self.intercept) * groups


class _Whitened(NamedTuple):
    fitted: Fit
    centre: float  # of the response: a middle value, which an outlier cannot drag away

    @kernel
    def describe(self, table: Array) -> Array:
        (fitted, centre), (columns, n) = self, table.shape
        terms, root, scale = fitted.coefficients.size, math.sqrt(fitted.rows), fitted.scales[-1]
        intercept = terms - columns + 1
        out = np.empty(((terms + 1) * (terms + 2) // 2 - 1 - intercept, n))
        for low in range(0, n, 512):
            rows = min(512, n - low)
            z, f = basis(fitted, table, low, low + rows), 0
            for i in range(terms * rows):
                put(z, i, 1.0 if i < intercept * rows else get(z, i) * root)
            for i in range(rows):
                put(z, terms * rows + i, (get(table, (columns - 1) * n + low + i) - centre) * scale)
            for b in range(intercept, terms + 1):
                for a in range(min(b + 1, terms)):
                    for i in range(rows):
                        put(out, f * n + low + i, get(z, a * rows + i) * get(z, b * rows + i))
                    f += 1
        return out

    @kernel
    def finish(self, totals: Array, first: int, count: int, out: Array, to: int) -> int:
        fitted, terms = self.fitted, self.fitted.coefficients.size
        intercept, missing = terms == fitted.scales.size, 0
        factor = math.sqrt(fitted.rows) / fitted.scales[-1]
        for g in range(totals.shape[0]):
            solved = product(fitted.transform, solve_normal_equations(totals[g], terms, intercept))
            for j in range(terms):
                here, there = j * solved.shape[1] + first, (g * terms + j) * out.shape[1] + to
                centre = self.centre if j == 0 else 0.0
                for r in range(count):
                    value = fma(get(solved, here + r), factor, centre)
                    put(out, there + r, value)
                    missing += value != value
        return missing


class RobustErrors(NamedTuple):
    """The HC3 standard errors of the coefficients (MacKinnon and White, 1985)."""

    intercept: bool

    @kernel
    def evaluate(self, table: Array, edges: Array, redo: bool, out: Array, span: Any) -> None:
        for r in range(span[1]):
            fitted = fit(table, edges[r], edges[r + 1], self.intercept)
            coordinates = basis(fitted, table, edges[r], edges[r + 1])
            influence, room = product(fitted.transform, coordinates), spare(leverages(coordinates))
            for j in range(out.shape[0]):
                total, unit = 0.0, power_of_two(abs(fitted.transform[j, j]) / fitted.scales[-1])
                for i in range(room.size):
                    total += (influence[j, i] * coordinates[-1, i] / (room[i] * unit)) ** 2
                out[j, span[0] + r] = math.sqrt(total) * unit

    def reducer(self, design: Any, table: Array, samples: Array) -> Gathered:
        return Gathered(self, design, table, False)

    def outputs(self, columns: int, groups: int) -> int:
        return (columns - 1 + self.intercept) * groups
