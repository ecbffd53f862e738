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
def _three(rows: Array, at: int, zero: Any) -> Any:
    return load(rows, at, zero), load(rows, at + 16, zero), load(rows, at + 32, zero)


@inline
def _in_registers(
    fits: OfRows, terms: int, request: Request, bread: Array, counts: Array, out: Array
) -> None:
    """Do in one loop what `influences` and its caller do, which takes half the time."""
    parts, columns = zeros((5, 3, 16), np.float64), fits.columns
    for j in range(terms):  # with zeros for a line's third term
        copy_columns(bread[j], 0, 16, parts[j], 0)
        store(parts[3], 16 * j, reciprocals(fits.factor, j))
        store(parts[4], 16 * j, load(fits.coordinates, 16 * j, 16))
    if width_of(two_registers()) == 16:
        _in_lanes(columns, terms, request, parts, counts, out, splat(0.0, 8))
    else:
        _in_lanes(columns, terms, request, parts, counts, out, splat(0.0, 4))


@inline
def _in_lanes(
    columns: Array, terms: int, request: Request, parts: Array, counts: Array, out: Array, zero: Any
) -> None:
    xs, ws, ys = columns[1], columns[terms - 1], columns[terms]
    strata, factors, none = request.strata, request.factors, (zero, zero, zero)
    for r in range(0, 16, width_of(zero)):
        top, middle = _three(parts, r, zero), _three(parts, 48 + r, zero)
        low, pivots = _three(parts, 96 + r, zero), _three(parts, 144 + r, zero)
        fit, squares, levels = _three(parts, 192 + r, zero), none, none
        for s in range(strata.size - 1):
            first, end, sums, totals = get(strata, s), get(strata, s + 1), none, none
            for i in range(first, end):
                x, w = get(xs, i), get(ws, i)
                u, v = middle[0] + x, fma(low[1], x, low[0]) + w
                leverage = fma(u * pivots[1], u, pivots[0])
                excess = fma(fit[1], x, fit[0]) - get(ys, i)
                a, b = fma(top[1], u, top[0]), middle[1] * u
                if terms == 3:
                    leverage, excess = fma(v * pivots[2], v, leverage), fma(fit[2], w, excess)
                    a, b = fma(top[2], v, a), fma(middle[2], v, b)
                times = convert(convert(load(counts, 16 * i + r, zero), np.int32), np.float64)
                residual = _inflated(excess, leverage, times > 0)
                once = residual if end - first == 2 else residual * times
                twice, own = once * residual, (a, b, v)
                sums = _added(sums, (a * twice, b * twice, v * twice), own)
                totals = _added(totals, own, (once, once, once))
            factor, share = get(factors, 2 * s), get(factors, 2 * s + 1)
            totals = totals[0] * share, totals[1] * share, totals[2] * share
            squares = _added(squares, sums, (factor, factor, factor))
            levels = _added(levels, totals, totals)
        for j in range(terms):
            variance = (squares[j] - levels[j]) * (low[2] * low[2] if j == 2 else zero + 1.0)
            cancelled = squares[j] - levels[j] < squares[j] * CANCELLED
            store(out, 16 * j + r, where(cancelled, -1.0, variance))


@inline
def _added(sums: Any, left: Any, right: Any) -> Any:
    return (
        fma(left[0], right[0], sums[0]),
        fma(left[1], right[1], sums[1]),
        fma(left[2], right[2], sums[2]),
    )
