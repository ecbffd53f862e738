"""The influences of single rows on least squares, for HC3 (MacKinnon and White, 1985).

A residual is over one minus its leverage, which makes it that of a fit without the row. So a row
that the resample lacks, which counts in a stratum of two, keeps its plain residual.

Let X'X be L D L', and z a row times the inverse of L. Its leverage is z' z / D, and its influence
is its residual times ``directions @ inv(D L') @ z``. So it costs two triangular products.
"""

from typing import Any

import numpy as np

from restrap.compiler import Array, Bytes3, Floats2, Floats3, empty, inline, kernel, zeros
from restrap.estimators.solutions import CANCELLED, UNITS, Request, Solution
from restrap.kernels.least_squares import MOST_LEVERAGE
from restrap.kernels.lists import copy_columns
from restrap.kernels.symmetric import add_to, inverse_factor, reciprocals, six_rows, triangle
from restrap.kernels.vector import (
    convert,
    fma,
    get,
    load,
    splat,
    store,
    two_registers,
    where,
    width_of,
)


@inline
def _inflated(excess: Any, leverage: Any, drawn: Any) -> Any:
    """Give a row's residual from its fitted value less its response."""
    return excess / where(drawn, where(leverage < MOST_LEVERAGE, leverage - 1.0, np.nan), -1.0)


class OfRows(Solution):
    columns: Floats2

    @kernel
    def bread(self, directions: Floats2) -> Floats3:
        """Give both triangles in one matrix, with the inverse of L below the diagonal."""
        factor, terms = self.factor, directions.shape[1]
        upper, out = inverse_factor(factor, terms), empty((terms, terms, 16), np.float64)
        for j in range(terms):
            for b in range(terms):
                below = load(upper, 16 * (b * terms + j), 16) if b < j else splat(0.0, 16)
                store(out, 16 * (j * terms + b), below)
            for k in range(j, terms if j < directions.shape[0] else j):
                multiple = get(directions, j * terms + k)
                for b in range(k, terms if multiple else k):
                    own = load(upper, 16 * (k * terms + b), 16) * reciprocals(factor, b)
                    add_to(out, j * terms + b, own, multiple)
        return out

    @kernel
    def influences(
        self, bread: Floats3, counts: Bytes3, first: int, out: Floats3, multipliers: Floats2
    ) -> None:
        terms, count, zero = bread.shape[0], multipliers.shape[0], two_registers()
        block, step = zeros((terms + 1, UNITS), np.float64), width_of(zero)
        solved, factor, fits = empty((terms, 6, step), np.float64), self.factor, self.coordinates
        copy_columns(self.columns, first, count, block, 0)
        for i in range(0, count, 6):
            for r in range(0, 16, step):
                leverages = none = zero, zero, zero, zero, zero, zero
                for k in range(terms):
                    z = _six_of(block, k * UNITS + i, zero + 1.0)
                    z = six_rows(bread, 16 * k * terms + r, k, block, i, z)
                    pivot = load(factor, 16 * (triangle(k) + k) + r, zero)
                    leverages = _with_squares(leverages, z, pivot)
                    for j in range(6):
                        store(solved, (6 * k + j) * step, z[j])
                excesses = _six_of(block, terms * UNITS + i, zero - 1.0)
                excesses = six_rows(fits, r, terms, block, i, excesses)
                for j in range(6):
                    if i + j < count:
                        drawn = load(counts, 16 * (first + i + j) + r, zero) > 0
                        residual = _inflated(excesses[j], leverages[j], drawn)
                        store(multipliers, 16 * (i + j) + r, residual)
                for a in range(out.shape[0]):
                    sums = none
                    for k in range(a, terms):
                        own = load(bread, 16 * (a * terms + k) + r, zero)
                        sums = _with_multiples(sums, own, solved, 6 * k * step, step)
                    for j in range(6):
                        store(out, 16 * (a * UNITS + i + j) + r, sums[j])


@inline
def _six_of(values: Array, at: int, sign: Any) -> Any:
    a, b, c = sign * get(values, at), sign * get(values, at + 1), sign * get(values, at + 2)
    d, e, f = sign * get(values, at + 3), sign * get(values, at + 4), sign * get(values, at + 5)
    return a, b, c, d, e, f


@inline
def _with_squares(sums: Any, z: Any, factor: Any) -> Any:
    a, b = fma(z[0] * factor, z[0], sums[0]), fma(z[1] * factor, z[1], sums[1])
    c, d = fma(z[2] * factor, z[2], sums[2]), fma(z[3] * factor, z[3], sums[3])
    return a, b, c, d, fma(z[4] * factor, z[4], sums[4]), fma(z[5] * factor, z[5], sums[5])


@inline
def _with_multiples(sums: Any, factor: Any, rows: Array, at: int, step: int) -> Any:
    return (
        fma(load(rows, at, factor), factor, sums[0]),
        fma(load(rows, at + step, factor), factor, sums[1]),
        fma(load(rows, at + 2 * step, factor), factor, sums[2]),
        fma(load(rows, at + 3 * step, factor), factor, sums[3]),
        fma(load(rows, at + 4 * step, factor), factor, sums[4]),
        fma(load(rows, at + 5 * step, factor), factor, sums[5]),
    )


class OfLine(OfRows):
    """An intercept and one predictor, without weights."""

    @kernel
    def variances(self, request: Request, bread: Floats3, counts: Bytes3, out: Floats2) -> None:
        _in_registers(self, 2, request, bread, counts, out)


class OfPlane(OfRows):
    """An intercept and two predictors, without weights."""

    @kernel
    def variances(self, request: Request, bread: Floats3, counts: Bytes3, out: Floats2) -> None:
        _in_registers(self, 3, request, bread, counts, out)


@inline
def _three(rows: Array, first: int, step: int, lane: int, zero: Any) -> Any:
    at = 16 * first + lane
    return load(rows, at, zero), load(rows, at + 16 * step, zero), load(rows, at + 32 * step, zero)


@inline
def _in_registers(
    fits: OfRows, terms: int, request: Request, bread: Array, counts: Array, out: Array
) -> None:
    """Do in one loop what `influences` and its caller do, which takes half the time."""
    xs, ws, ys, zero = fits.columns[1], fits.columns[terms - 1], fits.columns[terms], splat(0.0, 8)
    strata, factors, plane, parts = (
        request.strata,
        request.factors,
        terms == 3,
        zeros((5, 3, 16), np.float64),
    )
    for j in range(terms):  # with zeros for a line's third term
        copy_columns(bread[j], 0, 16, parts[j], 0)
        store(parts[3], 16 * j, reciprocals(fits.factor, j))
        store(parts[4], 16 * j, load(fits.coordinates, 16 * j, 16))
    for r in range(0, 16, 8):
        top, middle, low = (
            _three(parts, 0, 1, r, zero),
            _three(parts, 3, 1, r, zero),
            _three(parts, 6, 1, r, zero),
        )
        pivots, fit = _three(parts, 9, 1, r, zero), _three(parts, 12, 1, r, zero)
        squares = levels = zero, zero, zero
        for s in range(strata.size - 1):
            first, end = get(strata, s), get(strata, s + 1)
            paired, sums, totals = (
                end - first == 2 and strata.size > 2,
                (zero, zero, zero),
                (zero, zero, zero),
            )
            for i in range(first, end):
                x, w = get(xs, i), get(ws, i)
                u, v = middle[0] + x, fma(low[1], x, low[0]) + w
                leverage = fma(u * pivots[1], u, pivots[0])
                excess = fma(fit[1], x, fit[0]) - get(ys, i)
                a, b = fma(top[1], u, top[0]), middle[1] * u
                if plane:
                    leverage, excess = fma(v * pivots[2], v, leverage), fma(fit[2], w, excess)
                    a, b = fma(top[2], v, a), fma(middle[2], v, b)
                times = convert(convert(load(counts, 16 * i + r, 8), np.int32), np.float64)
                residual = _inflated(excess, leverage, times > 0)
                own = a * residual, b * residual, low[2] * v * residual
                times = zero + 1.0 if paired else times
                weighted = own[0] * times, own[1] * times, own[2] * times
                sums = _added(sums, weighted, own)
                totals = totals[0] + weighted[0], totals[1] + weighted[1], totals[2] + weighted[2]
            factor, share = get(factors, 2 * s), get(factors, 2 * s + 1)
            totals = totals[0] * share, totals[1] * share, totals[2] * share
            squares, levels = (
                _added(squares, sums, (factor, factor, factor)),
                _added(levels, totals, totals),
            )
        for j in range(terms):
            variance = squares[j] - levels[j]
            store(out, 16 * j + r, where(variance < squares[j] * CANCELLED, -1.0, variance))


@inline
def _added(sums: Any, left: Any, right: Any) -> Any:
    return (
        fma(left[0], right[0], sums[0]),
        fma(left[1], right[1], sums[1]),
        fma(left[2], right[2], sums[2]),
    )
