"""Least squares without BLAS or LAPACK, whose last bits change with their threads.

A table holds one predictor to a row, and then the response.
"""

import math

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Record, empty, inline, kernel, zeros
from restrap.kernels.totals import add_lanes, average, power_of_two
from restrap.kernels.vector import fma, get, load, put, splat, store, where

_ROWS = 128  # folded into the triangle at a time
_EPS = 2.0**-52


class Fit(Record):
    """A Householder QR of the centred, scaled table.

    If the predictors are dependent, all is NaN but the coefficients that the rows still determine.
    """

    coefficients: Floats
    transform: Floats2  # from coordinates in the orthonormal basis to coefficients
    centres: Floats2  # each column's mean, as a value and a remainder
    scales: Floats
    inverse: Floats2  # of the predictors' triangle
    projections: Floats  # of the scaled response on the basis
    rows: int
    regular: bool


@inline
def _dot(block: Array, a: int, b: int, rows: int) -> float:
    total = splat(0.0, 8)
    for i in range(0, rows, 8):
        total = fma(load(block, a * _ROWS + i, 8), load(block, b * _ROWS + i, 8), total)
    return add_lanes(total)


@inline
def _fold(triangle: Array, block: Array, rows: int) -> None:
    """Reflect a block of new rows into the triangle."""
    width = triangle.shape[0]
    for j in range(width - 1):
        below, top = _dot(block, j, j, rows), triangle[j, j]
        if below == 0:
            continue
        diagonal = -math.copysign(math.sqrt(top * top + below), top)
        triangle[j, j], head = diagonal, top - diagonal
        for k in range(j + 1, width):
            factor = (head * triangle[j, k] + _dot(block, j, k, rows)) / (diagonal * head)
            triangle[j, k] += factor * head
            for i in range(0, rows, 8):
                column = load(block, k * _ROWS + i, 8)
                store(block, k * _ROWS + i, fma(load(block, j * _ROWS + i, 8), factor, column))


@kernel
def fit(table: Floats2, low: int, high: int, intercept: bool) -> Fit:
    """Fit the rows from `low` to `high`."""
    (width, stride), n = table.shape, high - low
    p, first = width - 1, int(intercept)
    centres = zeros((2, width), np.float64)
    scales = empty(width, np.float64)
    block = empty(width * _ROWS, np.float64)
    triangle = zeros((width, width), np.float64)
    inverse = zeros((p, p), np.float64)
    projections = empty(p, np.float64)
    transform = zeros((first + p, first + p), np.float64)
    coefficients = empty(first + p, np.float64)
    for c in range(width):
        if intercept:
            centres[0, c], centres[1, c] = average(table, c * stride + low, c * stride + high)
        centre, reach = centres[0, c], 0.0
        for i in range(c * stride + low, c * stride + high):
            reach = max(reach, abs(get(table, i) - centre))
        scales[c] = 1 / power_of_two(reach)
    for start in range(low, high, _ROWS):
        rows = min(_ROWS, high - start)
        for c in range(width):
            centre, remainder, scale = centres[0, c], centres[1, c], scales[c]
            store(block, c * _ROWS + (rows - 1) // 8 * 8, splat(0.0, 8))
            for i in range(rows):
                deviation = get(table, c * stride + start + i) - centre - remainder
                put(block, c * _ROWS + i, deviation * scale)
        _fold(triangle, block, rows)
    condition = 0.0  # squared, of the design as given but with columns of length 1
    for j in range(p - 1, -1, -1):
        length = n * (centres[0, j] * scales[j]) ** 2
        for i in range(j + 1):
            length += triangle[i, j] ** 2
        for k in range(j, p):
            total = 1.0 if k == j else 0.0
            for i in range(j + 1, k + 1):
                total -= triangle[j, i] * inverse[i, k]
            inverse[j, k] = total / triangle[j, j]
            condition += length * inverse[j, k] ** 2
    regular = n >= first + p and math.sqrt(condition) * _EPS * (16 + p + math.sqrt(n)) < 1
    if intercept:
        transform[0, 0], coefficients[0] = 1 / math.sqrt(n), centres[0, p] + centres[1, p]
    for j in range(p):
        total, mean, projections[j] = 0.0, centres[0, j] + centres[1, j], triangle[j, p]
        for k in range(j, p):
            inverse[j, k] = inverse[j, k] if regular else np.nan
            total = fma(inverse[j, k], triangle[k, p], total)
            transform[first + j, first + k] = inverse[j, k] * scales[j]
            if intercept:
                transform[0, 1 + k] -= mean * scales[j] * inverse[j, k]
        coefficients[first + j] = total * scales[j] / scales[p]
        if intercept:
            coefficients[0] = fma(-mean, coefficients[1 + j], coefficients[0])
    fitted = Fit(coefficients, transform, centres, scales, inverse, projections, n, regular)
    if not regular:
        _solve_singular(fitted, triangle)
    return fitted


@kernel
def is_regular(table: Floats2, low: int, high: int, intercept: bool) -> bool:
    return fit(table, low, high, intercept).regular


@kernel
def _solve_singular(fitted: Fit, triangle: Floats2) -> None:
    """Find the coefficients that are the same in every least-squares solution.

    Gram-Schmidt on the triangle writes each column as a combination of the independent ones before
    it. A dependent column leaves itself undetermined, and all that it is a combination of.
    """
    coefficients, scales, n, p = fitted.coefficients, fitted.scales, fitted.rows, len(triangle) - 1
    first, tolerance = coefficients.size - p, 16 * _EPS * (16 + p + math.sqrt(n))
    # Row j holds what is left of column j, and then that as a combination of the columns.
    rests = zeros((p + 1, 2 * p + 1), np.float64)
    norms = zeros(p + 1, np.float64)
    lost = zeros(p + 1, np.bool_)
    lengths, means = empty(p + 1, np.float64), empty(p + 1, np.float64)
    for j in range(p + 1):
        rest, means[j] = rests[j], (fitted.centres[0, j] + fitted.centres[1, j]) * scales[j]
        rest[p + j] = 1.0
        for i in range(p):
            rest[i] = triangle[i, j]
        lengths[j] = math.sqrt(_inner(rest, rest, p) + n * means[j] ** 2)
        for k in range(2 * j):  # twice over, which keeps the rests orthogonal
            if norms[k % j]:
                factor = -_inner(rest, rests[k % j], p) / norms[k % j]
                _add_scaled(rests, j * rest.size, factor, k % j * rest.size, rest.size)
        size = level = 0.0
        for k in range(j + 1):
            size, level = size + abs(rest[p + k]) * lengths[k], level + rest[p + k] * means[k]
        if j == p:
            for k in range(p):
                coefficients[first + k] = (
                    np.nan if lost[k] else -rest[p + k] * scales[k] / scales[p]
                )
            if first:
                coefficients[0] = np.nan if lost[p] or n == 0 else level / scales[p]
        elif math.sqrt(_inner(rest, rest, p)) > tolerance * size:
            norms[j] = _inner(rest, rest, p)
        else:
            for k in range(j + 1):
                lost[k] |= k == j or abs(rest[p + k]) * lengths[k] > 2.0**-30 * size
            lost[p] |= abs(level) * math.sqrt(n) > tolerance * size


@inline
def _inner(first: Array, second: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += get(first, i) * get(second, i)
    return total


@kernel
def basis(fitted: Fit, table: Floats2, low: int, high: int) -> Floats2:
    """Give some rows' coordinates in the orthonormal basis, and then their residuals."""
    (width, stride), n = table.shape, high - low
    p, terms = width - 1, fitted.coefficients.size
    out = empty((terms + 1, n), np.float64)
    for i in range(n if terms > p else 0):
        put(out, i, 1 / math.sqrt(fitted.rows))
    for start in range(0, n, 4 * _ROWS):
        end, origin = min(start + 4 * _ROWS, n), (terms - p) * n
        for c in range(width):
            centre, remainder, scale = fitted.centres[0, c], fitted.centres[1, c], fitted.scales[c]
            for i in range(start, end):
                deviation = get(table, c * stride + low + i) - centre - remainder
                put(out, origin + c * n + i, deviation * scale)
        for k in range(p - 1, -1, -1):
            row, factor = origin + k * n, fitted.inverse[k, k]
            for i in range(row + start, row + end):
                put(out, i, get(out, i) * factor)
            for j in range(k):
                _add_scaled(
                    out, row + start, fitted.inverse[j, k], origin + j * n + start, end - start
                )
            _add_scaled(out, terms * n + start, -fitted.projections[k], row + start, end - start)
        for i in range(terms * n + start, terms * n + end):
            put(out, i, get(out, i) / fitted.scales[p])
    return out


@inline
def _add_scaled(values: Array, target: int, factor: float, source: int, count: int) -> None:
    for i in range(count):
        put(values, target + i, fma(get(values, source + i), factor, get(values, target + i)))


@kernel
def product(left: Floats2, right: Floats2) -> Floats2:
    """Multiply `left` by as many of the first rows of `right` as it has columns."""
    n = right.shape[1]
    out = zeros((left.shape[0], n), np.float64)
    for j in range(left.shape[0]):
        for k in range(left.shape[1]):
            factor = left[j, k]
            for i in range(n):
                put(out, j * n + i, fma(get(right, k * n + i), factor, get(out, j * n + i)))
    return out


@kernel
def leverages(coordinates: Floats2) -> Floats:
    """Compute the diagonal of the hat matrix from a `basis`."""
    n = coordinates.shape[1]
    out = zeros(n, np.float64)
    for j in range(coordinates.shape[0] - 1):
        for i in range(n):
            put(out, i, get(out, i) + get(coordinates, j * n + i) ** 2)
    return out


@inline
def one_minus_leverage(leverage: float) -> float:
    """Give NaN for a row that is fitted exactly, whose residual says nothing."""
    return 1 - leverage if leverage < 1 - 1e-10 else np.nan


@kernel
def solve_normal_equations(sums: Floats2, terms: int, intercept: bool) -> Floats2:
    """Solve each replicate's system, eight at a time, or give NaN where digits would be lost.

    `sums` holds the lower triangle of [X y]'[X y] by rows, without y'y, and then the number of
    rows, which also stands for the intercept's square. The full sample's X'X / n is the identity.
    """
    (height, count), size = sums.shape, (terms + 1) * (terms + 2) // 2 - 1
    out = empty((terms, count), np.float64)
    lower = empty(8 * size, np.float64)
    scaled = empty(8 * terms, np.float64)
    for r in range(0, count, 8):
        rows = load(sums, (height - 1) * count + r, 8)
        for i in range(size):
            f = i - intercept
            store(lower, 8 * i, rows if f < 0 else load(sums, f * count + r, 8))
        for b in range(terms + 1):  # L D L', with the reciprocals of D on the diagonal
            row = b * (b + 1) // 2
            for a in range(min(b + 1, terms)):
                other = a * (a + 1) // 2
                original = total = load(lower, 8 * (row + a), 8)
                for k in range(a):
                    total = total - load(scaled, 8 * k, 8) * load(lower, 8 * (other + k), 8)
                if a < b:
                    store(scaled, 8 * a, total)
                    store(lower, 8 * (row + a), total * load(lower, 8 * (other + a), 8))
                else:
                    sound = total > original * 2.0**-7 + rows * 2.0**-16
                    store(lower, 8 * (row + a), where(sound, splat(1.0, 8) / total, np.nan))
        for a in range(terms - 1, -1, -1):
            total = load(lower, 8 * (size - terms + a), 8)
            for b in range(a + 1, terms):
                total = total - load(lower, 8 * (b * (b + 1) // 2 + a), 8) * load(
                    out, b * count + r, 8
                )
            store(out, a * count + r, total)
    return out
