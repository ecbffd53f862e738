"""Statistics of a redrawn response, where the predictors stay and so the fit is linear in it."""

import math
from typing import Any, NamedTuple

import numpy as np

from restrap.designs.protocol import whole_tiles
from restrap.designs.responses import Listed, Responses, adjusted, choices, spread
from restrap.kernels.compiler import Array, brief_kernel, generic, jitable
from restrap.kernels.least_squares import add_squared_scores, basis, fit, leverages, product, spare
from restrap.kernels.lists import copy_columns, sum_lists
from restrap.kernels.selection import middle
from restrap.kernels.stream import Key
from restrap.kernels.totals import power_of_two
from restrap.kernels.vector import get, put
from restrap.kernels.weighted import sum_weighted
from restrap.reducers import protocol
from restrap.reducers.protocol import chunk

_WINDOW = 2048  # units whose weights are written out at a time


@generic
def from_weights(summary: Any, linear: Any, chosen: Array, width: int) -> Array:
    """Compute the values (outputs x `width`) of the replicates whose `choices` are given."""
    raise NotImplementedError


class Linear(NamedTuple):
    chooser: Any
    values: Array
    loadings: Array  # the sums wanted are loadings @ weights
    summary: Any

    def cost(self) -> float:
        return 5 + self.loadings.shape[1] * (0.3 + 0.1 * len(self.loadings))

    def fill(self, key: Key, start: int, count: int, out: Array, to: int) -> None:
        tile, end = self.chooser.design.shape.tile, start + count
        units = self.loadings.shape[1]
        step = chunk(tile, max((1 << 18) // units, min(16, (1 << 22) // units)))
        for first in range(start - start % tile, end, step):
            number, skip = min(step, end - first), max(start - first, 0)
            width = whole_tiles(tile, first, number)[1]
            chosen = choices(self.chooser, key, first, number, width)
            values = from_weights(self.summary, self, chosen, width)
            copy_columns(values, skip, number - skip, out, to + first + skip - start)


@jitable
def _window(linear: Linear, chosen: Array, low: int, width: int) -> Array:
    weights = np.empty((width // 16, min(_WINDOW, linear.loadings.shape[1] - low), 16))
    spread(linear.chooser, chosen, linear.values, low, weights)
    return weights


@jitable
def _weighted(linear: Linear, chosen: Array, width: int) -> tuple[Array, Array]:
    """Give the sums, and the last window of weights."""
    out, weights = np.empty((linear.loadings.shape[0], width)), np.empty((0, 0, 0))
    for low in range(0, linear.loadings.shape[1], _WINDOW):
        weights = _window(linear, chosen, low, width)
        sum_weighted(linear.loadings, low, weights, 0, weights.shape[1], low > 0, out)
    return out, weights


class _Shifted(NamedTuple):
    base: Array

    def from_weights(self, linear: Linear, chosen: Array, width: int) -> Array:
        return _weighted(linear, chosen, width)[0] + self.base.reshape(-1, 1)


class _Scored(NamedTuple):
    """Robust standard errors, or t statistics, without refitting.

    A resample moves the fit by `shift`, in the orthonormal basis. A unit's score for a term is
    then ``own * weight - shared @ shift``, and the term's variance is the scores' sum of squares.
    """

    transform: Array  # from the shift to each term's change, in that term's unit
    own: Array
    shared: Array
    units: Array  # of the standard errors; or none, for t statistics

    def from_weights(self, linear: Linear, chosen: Array, width: int) -> Array:
        (shift, weights), units = _weighted(linear, chosen, width), linear.loadings.shape[1]
        squares = np.zeros((self.own.shape[0], width))
        for low in range(0, units, _WINDOW):
            weights = _window(linear, chosen, low, width) if units > _WINDOW else weights
            for j in range(squares.shape[0]):
                add_squared_scores(self.own[j], self.shared[j], low, weights, shift, squares[j])
        return _studentize(product(self.transform, shift), squares, self.units)


@brief_kernel
def _studentize(changes: Array, squares: Array, units: Array) -> Array:
    for j in range(squares.shape[0]):
        for r in range(j * squares.shape[1], (j + 1) * squares.shape[1]):
            error = math.sqrt(get(squares, r))
            put(squares, r, error * get(units, j) if units.size else get(changes, r) / error)
    return squares


@jitable
def _by_unit(design: Responses, features: Array) -> Array:
    if not design.clustered:
        return features
    out = np.empty((1, features.shape[0], design.starts.size - 1))
    sum_lists(features, design.members, design.starts, False, 0, out)
    return out[0]


class Refit(NamedTuple):
    """The coefficients under a `Responses` design."""

    core: Any

    def reducer(self, design: Responses, table: Array, samples: Array) -> Linear:
        fitted = fit(table, 0, table.shape[1], design.intercept)
        coordinates = basis(fitted, table, 0, table.shape[1])
        multipliers, values = adjusted(design, coordinates[-1], leverages(coordinates))
        loadings = _by_unit(design, product(fitted.transform, coordinates) * multipliers)
        return Linear(design.chooser, values, loadings, _Shifted(fitted.coefficients))


class Scores(NamedTuple):
    """Under a `Responses` design: every term's robust standard error, or one term's t statistic.

    The t statistic's resamples come from the fit in which that term is held at `value`.
    """

    term: int  # -1 for the standard errors
    value: float
    observed: Any  # a `Responses` design whose only replicate is the data

    def outputs(self, columns: int, groups: int) -> int:
        return columns - 1 + self.observed.intercept if self.term < 0 else 1

    def evaluate(self, table: Array, edges: Array, redo: bool, out: Array, span: Any) -> None:
        prepared = protocol.reducer(self, self.observed, table, edges)
        protocol.fill(prepared, Key(0, 0), 0, 1, out, span[0])

    def reducer(self, design: Responses, table: Array, samples: Array) -> Linear:
        n, clusters = table.shape[1], design.starts.size - 1
        fitted = fit(table, 0, n, design.intercept)
        coordinates, terms = basis(fitted, table, 0, n), fitted.coefficients.size
        leverage, residuals = leverages(coordinates), coordinates[-1]
        if design.clustered:  # the small-sample factor of Stata's CR1
            inflation = np.full(n, math.sqrt(clusters / (clusters - 1) * (n - 1) / (n - terms)))
        else:
            inflation = 1 / spare(leverage)
        transform = fitted.transform if self.term < 0 else fitted.transform[self.term :][:1]
        units = np.array([power_of_two(np.abs(row).max()) for row in transform])
        transform = transform / units.reshape(-1, 1)
        influence = product(transform, coordinates)
        if self.term >= 0:
            direction = influence[0] / (influence[0] * influence[0]).sum()
            gap = (fitted.coefficients[self.term] - self.value) / units[0]
            residuals, leverage = residuals + gap * direction, leverage - direction * influence[0]
        size = power_of_two(np.abs(residuals).max())
        if size < 2.0**-49 * np.abs(table[-1]).max():  # a perfect fit leaves only rounding
            residuals = residuals * 0.0
        multipliers, values = adjusted(design, residuals / size, leverage)
        influence, shared = influence * inflation, np.empty((units.size, terms, clusters))
        for j in range(units.size):
            shared[j] = _by_unit(design, coordinates[:terms] * influence[j])
        own = _by_unit(design, influence * multipliers)
        summary = _Scored(transform, own, shared, units * size if self.term < 0 else units[:0])
        loadings = _by_unit(design, coordinates[:terms] * multipliers)
        return Linear(design.chooser, values, loadings, summary)


class Reshuffled(NamedTuple):
    """Coefficients, or a correlation, when the design only reorders the response."""

    core: Any
    intercept: bool
    correlates: bool

    @property
    def most_variables(self) -> int:
        return 1

    def reducer(self, design: Any, table: Array, samples: Array) -> Linear:
        n = table.shape[1]
        fitted = fit(table, 0, n, self.intercept)
        coordinates, base = basis(fitted, table, 0, n), np.zeros(fitted.coefficients.size)
        if self.correlates:
            swapped = table[::-1].copy()
            other = fit(
                swapped, 0, n, True
            )  # its basis holds the standardised response, or minus it
            sign = np.sign(fitted.inverse[0, 0]) * np.sign(other.inverse[0, 0])
            response = basis(other, swapped, 0, n)[1] * sign
            return Linear(Listed(design), response, coordinates[1:2], _Shifted(base[:1]))
        base[0] = middle(table[-1], np.empty(31)) if self.intercept else 0.0
        loadings = product(fitted.transform, coordinates)
        return Linear(Listed(design), table[-1] - base[0], loadings, _Shifted(base))
