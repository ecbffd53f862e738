"""The features whose sums give least squares on resampled rows.

They are products of predictors that the full sample's QR has made orthonormal, so each
replicate's normal equations are close to the identity and lose no digits.
"""

import math

import numpy as np

from restrap.compiler import Floats2, empty, inline, kernel
from restrap.kernels.least_squares import (
    Fit,
    basis,
    fit,
)
from restrap.kernels.selection import middle
from restrap.kernels.vector import get, put
from restrap.schemes.features import MOST_STORED, Features, Recipe


@inline
def width_of(terms: int, intercept: bool) -> int:
    """Count the features: the triangle of [X y]'[X y], without y'y and the intercept's square."""
    return (terms + 1) * (terms + 2) // 2 - 1 - intercept


@kernel
def whiten(table: Floats2, intercept: bool) -> "Whitened":
    centre = middle(table[table.shape[0] - 1]) if intercept else 0.0
    return Whitened(fit(table, 0, table.shape[1], intercept), centre)


@kernel
def features_of(whitened: "Whitened", table: Floats2, intercept: bool) -> Features:
    width = width_of(whitened.fitted.coefficients.size, intercept)
    if width <= 4 or width * table.shape[1] <= MOST_STORED:
        return Features(whitened.describe(table), False, None, table)
    return Features(empty((width, 0), np.float64), False, whitened, table)


class Whitened(Recipe):
    fitted: Fit
    centre: float  # of the response: a middle value, which an outlier cannot drag away

    @kernel
    def describe(self, table: Floats2) -> Floats2:
        terms = self.fitted.coefficients.size
        out = empty((width_of(terms, terms == table.shape[0]), table.shape[1]), np.float64)
        for low in range(0, table.shape[1], 512):
            _describe(self, table, low, min(512, table.shape[1] - low), out)
        return out


@kernel
def _describe(whitened: Whitened, table: Floats2, low: int, rows: int, out: Floats2) -> None:
    fitted, (columns, n) = whitened.fitted, table.shape
    terms = fitted.coefficients.size
    root = math.sqrt(fitted.rows)
    scale = fitted.scales[columns - 1]
    z, intercept, f = basis(fitted, table, low, low + rows), terms - columns + 1, 0
    for i in range(terms * rows):
        put(z, i, 1.0 if i < intercept * rows else get(z, i) * root)
    for i in range(rows):
        put(
            z, terms * rows + i, (get(table, (columns - 1) * n + low + i) - whitened.centre) * scale
        )
    for b in range(intercept, terms + 1):
        for a in range(min(b + 1, terms)):
            for i in range(rows):
                put(out, f * n + low + i, get(z, a * rows + i) * get(z, b * rows + i))
            f += 1


@inline
def response_factor(fitted: Fit) -> float:
    """Give what turns coefficients of the whitened response into those of the response."""
    return math.sqrt(fitted.rows) / fitted.scales[fitted.scales.size - 1]
