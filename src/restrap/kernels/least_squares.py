"""Least squares by Householder's QR, without BLAS or LAPACK, whose bits change with their threads.

A table holds one predictor to a row, and then the response. Any weights are its last row. The
*columns* of a regression are the ones of any intercept, the predictors and the response, each
multiplied by the roots of the weights.
"""

import math

import numpy as np

from restrap.compiler import Floats, Floats2, Record, empty, inline, kernel, zeros
from restrap.kernels.lists import copy_columns
from restrap.kernels.totals import add_lanes, greatest_lane, largest, power_of_two
from restrap.kernels.vector import (
    fma,
    get,
    load,
    load_some,
    magnitude,
    put,
    root,
    splat,
    store,
    where,
)

BLOCK = 128  # rows that are worked on at a time
MOST_LEVERAGE = 1 - 1e-10  # a row with more is taken to be fitted exactly
_NEGLIGIBLE = 2.0**-900  # a sum of squares so near underflow that it has lost digits
_TINY = 2.0**-500  # stands for any smaller predictor but 0, so that only zeros have squares of 0
_MARGIN = 4  # by which a term must beat rounding, to have a part in a dependence between columns


class Scaling(Record):
    """What to subtract from each column, and the power of two that then brings it near 1."""

    centres: Floats
    scales: Floats
    intercept: bool
    weighted: bool


class Transform(Record):
    """Coefficients are ``origin + unit * matrix @ coordinates``."""

    matrix: Floats2
    unit: float
    origin: Floats  # NaN for a coefficient that the rows do not determine


class Basis(Record):
    """New columns to regress on, and a new response."""

    scaling: Scaling
    mixture: Floats2  # row k makes new column k from the scaled columns up to k
    transform: Transform


class Fit(Record):
    coefficients: Floats
    basis: Basis  # orthonormal, but 0 for a redundant term; its response is the residual
    triangle: Floats2  # R, of the scaled columns
    redundant: int  # the first term that is a combination of those before it, or -1


@kernel
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(target.size):
        put(target, i, fma(get(source, i), factor, get(target, i)))


@kernel
def product(left: Floats2, right: Floats2) -> Floats2:
    """Multiply `left` by as many of the first rows of `right` as it has columns."""
    out = zeros((left.shape[0], right.shape[1]), np.float64)
    for j in range(left.shape[0]):
        for k in range(left.shape[1]):
            if get(left, j * left.shape[1] + k):
                add_multiple(out[j], get(left, j * left.shape[1] + k), right[k])
    return out


@kernel
def scaled_rows(matrix: Floats2) -> tuple[Floats2, Floats]:
    """Divide each row by a power of two near its largest size, and give those powers too."""
    out, scales = zeros(matrix.shape, np.float64), empty(matrix.shape[0], np.float64)
    for j in range(scales.size):
        scales[j] = power_of_two(largest(matrix[j]))
        add_multiple(out[j], 1 / scales[j], matrix[j])
    return out, scales


@kernel
def scaling_of(
    table: Floats2, low: int, high: int, terms: int, intercept: bool, weighted: bool
) -> Scaling:
    """Centre the columns on their means, if there is an intercept to make up for that."""
    centres, scales = zeros(terms + 1, np.float64), empty(terms + 1, np.float64)
    n, last, zero = table.shape[1], table.size - table.shape[1], splat(0.0, 8)
    for c in range(terms + 1):
        at = (c - intercept) * n
        if intercept and c and low < high:
            # From the first value, so that a constant leaves exactly nothing.
            first, total, mass = get(table, at + low), zero, zero
            for i in range(low, high, 8):
                weight = load_some(table, last + i, high - i, zero) if weighted else zero + 1.0
                deviation = load_some(table, at + i, high - i, zero + first) - first
                total, mass = fma(deviation, weight, total), mass + weight
            count = add_lanes(mass) if weighted else float(high - low)
            put(centres, c, first + add_lanes(total) / count if count else 0.0)
        centre, reach = get(centres, c), splat(1.0 if c < intercept else 0.0, 16)
        for i in range(low, high if weighted or c >= intercept else low, 16):
            size = splat(1.0, 16)
            if c >= intercept:
                size = magnitude(load_some(table, at + i, high - i, splat(centre, 16)) - centre)
            if weighted:
                size = size * root(load_some(table, last + i, high - i, splat(0.0, 16)))
            reach = where(size > reach, size, reach)
        put(scales, c, 1 / power_of_two(max(greatest_lane(reach), abs(centre) * 2.0**-100)))
    return Scaling(centres, scales, intercept, weighted)


@kernel
def _scale(scaling: Scaling, table: Floats2, low: int, rows: int, block: Floats2) -> None:
    """Write some rows of the scaled columns, with zeros up to a multiple of eight."""
    n, roots, zero = table.shape[1], empty(BLOCK, np.float64), splat(0.0, 8)
    weighted, intercept, last = scaling.weighted, scaling.intercept, table.size - n + low
    for i in range(0, rows, 8):
        own = root(load_some(table, last + i, rows - i, zero)) if weighted else zero + 1.0
        store(roots, i, own)
    for c in range(block.shape[0]):
        at, centre, scale = (c - intercept) * n + low, scaling.centres[c], scaling.scales[c]
        for i in range(0, rows, 8):
            value = load_some(roots, i, rows - i, zero)
            if c >= intercept:
                value = value * (load_some(table, at + i, rows - i, zero) - centre)
            store(block, c * BLOCK + i, value * scale)


@kernel
def fold(triangle: Floats2, block: Floats2, rows: int) -> None:
    """Reflect more rows into a triangle. `block` (columns x rows) has zeros up to a whole eight."""
    size, stride = block.shape
    diagonal = head = 0.0
    for j in range(size):
        for k in range(j, size):
            total, top = splat(0.0, 8), get(triangle, j * size + k)
            for i in range(0, rows, 8):
                total = fma(load(block, j * stride + i, 8), load(block, k * stride + i, 8), total)
            below = add_lanes(total)
            if k == j:
                if below < _NEGLIGIBLE:
                    break
                diagonal = -math.copysign(math.sqrt(top * top + below), top)
                head = top - diagonal
                put(triangle, j * size + j, diagonal)
                continue
            factor = (head * top + below) / (diagonal * head)
            put(triangle, j * size + k, top + factor * head)
            for i in range(0, rows, 8):
                column = load(block, k * stride + i, 8)
                store(block, k * stride + i, fma(load(block, j * stride + i, 8), factor, column))


@kernel
def triangle_of(scaling: Scaling, table: Floats2, low: int, high: int) -> Floats2:
    size = scaling.scales.size
    triangle, block = zeros((size, size), np.float64), empty((size, BLOCK), np.float64)
    for start in range(low, high, BLOCK):
        _scale(scaling, table, start, min(BLOCK, high - start), block)
        fold(triangle, block, min(BLOCK, high - start))
    return triangle


@kernel
def length_about(scaling: Scaling, triangle: Floats2, column: int, centre: float) -> float:
    """Give the norm that a scaled column would have if it had another centre."""
    moved = (get(scaling.centres, column) - centre) * get(scaling.scales, column)
    moved *= get(triangle, 0) / get(scaling.scales, 0)
    total = 0.0
    for i in range(column + 1):
        entry = get(triangle, i * triangle.shape[0] + column) + (0.0 if i else moved)
        total = fma(entry, entry, total)
    return math.sqrt(total)


@kernel
def _constant_in(scaling: Scaling, recipe: Floats) -> float:
    """Give the multiple of the ones in a mixture of the scaled predictors."""
    total = get(recipe, 0) * get(scaling.scales, 0)
    for j in range(1, recipe.size - 1):
        total = fma(get(recipe, j) * get(scaling.scales, j), -get(scaling.centres, j), total)
    return total


@kernel
def basis_of(scaling: Scaling, mixture: Floats2, undetermined: Floats) -> Basis:
    terms, scales = undetermined.size, scaling.scales
    matrix, origin = empty((terms, terms), np.float64), empty(terms, np.float64)
    for k in range(terms):
        for j in range(terms):
            put(matrix, j * terms + k, get(mixture, k * (terms + 1) + j) * get(scales, j))
        if scaling.intercept:
            put(matrix, k, _constant_in(scaling, mixture[k]))
        put(origin, k, get(undetermined, k) + (0.0 if k else get(scaling.centres, terms)))
    return Basis(scaling, mixture, Transform(matrix, 1 / get(scales, terms), origin))


@kernel
def solve_triangle(scaling: Scaling, triangle: Floats2, noise: Floats) -> Fit:
    """Fit from a triangle, where `noise` is the norm of each scaled term's rounding error."""
    terms, redundant = noise.size, -1
    mixture, undetermined = zeros(triangle.shape, np.float64), zeros(terms, np.float64)
    recipe, size = empty(terms + 1, np.float64), terms + 1
    for j in range(size):
        # Column j, less its projection on the columns before it.
        for k in range(size):
            put(recipe, k, 1.0 if k == j else 0.0)
        for k in range(j):
            factor = -get(triangle, k * size + j)
            for i in range(k + 1):
                put(recipe, i, fma(get(mixture, k * size + i), factor, get(recipe, i)))
        doubt, length = 0.0, get(triangle, j * size + j) if j < terms else 1.0
        for k in range(j + 1 if j < terms else 0):
            doubt += abs(get(recipe, k)) * get(noise, k)
        if abs(length) > doubt:
            for k in range(j + 1):
                put(mixture, j * size + k, get(recipe, k) * (1 / length))
        else:
            redundant = j if redundant < 0 else redundant
            _mark_parts(scaling, mixture[:j], recipe, doubt, undetermined)
            _drop(triangle, j)
    basis, coefficients = basis_of(scaling, mixture, undetermined), empty(terms, np.float64)
    for j in range(terms):
        total = 0.0
        for k in range(terms):
            projection = get(triangle, k * size + terms)
            total = fma(get(basis.transform.matrix, j * terms + k), projection, total)
        put(coefficients, j, fma(total, basis.transform.unit, get(basis.transform.origin, j)))
    return Fit(coefficients, basis, triangle, redundant)


@kernel
def _mark_parts(
    scaling: Scaling, earlier: Floats2, recipe: Floats, doubt: float, undetermined: Floats
) -> None:
    """Mark a term whose `recipe` leaves only rounding, and each term without which it leaves more.

    That is the term's part in the recipe, times its own distance from the other `earlier` terms.
    """
    column = earlier.shape[0]
    undetermined[column] = np.nan
    for k in range(column):
        ones, closeness = scaling.intercept and k == 0, 0.0
        for i in range(column):
            own = _constant_in(scaling, earlier[i]) if ones else earlier[i, k]
            closeness = fma(own, own, closeness)
        part = _constant_in(scaling, recipe) if ones else recipe[k]
        if not abs(part) <= _MARGIN * doubt * math.sqrt(closeness):
            undetermined[k] = np.nan


@kernel
def _drop(triangle: Floats2, column: int) -> None:
    """Clear a redundant column's row, and fold what it held of later columns into their rows."""
    row = zeros((triangle.shape[0], 8), np.float64)
    for k in range(column + 1, triangle.shape[0]):
        row[k, 0], triangle[column, k] = triangle[column, k], 0.0
    triangle[column, column] = 0.0
    fold(triangle, row, 1)


@kernel
def noise_of(scaling: Scaling, triangle: Floats2, rows: int) -> Floats:
    """Allow for the rounding of the columns as they were given, and for that of the QR."""
    noise = empty(triangle.shape[0] - 1, np.float64)
    share = 2.0**-52 * (16 + noise.size + math.sqrt(rows))
    for j in range(noise.size):
        put(noise, j, share * length_about(scaling, triangle, j, 0.0))
    return noise


@kernel
def fit(table: Floats2, low: int, high: int, terms: int, intercept: bool, weighted: bool) -> Fit:
    """Fit the rows from `low` to `high`."""
    scaling = scaling_of(table, low, high, terms, intercept, weighted)
    triangle = triangle_of(scaling, table, low, high)
    return solve_triangle(scaling, triangle, noise_of(scaling, triangle, high - low))


@kernel
def first_redundant(table: Floats2, terms: int, intercept: bool, weighted: bool) -> int:
    return fit(table, 0, table.shape[1], terms, intercept, weighted).redundant


@kernel
def block_in(basis: Basis, table: Floats2, low: int, rows: int, block: Floats2) -> None:
    """Write up to `BLOCK` rows of a basis's columns."""
    mixture, size = basis.mixture, block.shape[0]
    _scale(basis.scaling, table, low, rows, block)
    for k in range(size - 1, -1, -1):
        for j in range(k, -1, -1):
            factor, kept = get(mixture, k * size + j), 1.0 if j < k else 0.0
            for i in range(0, rows if factor != 1 - kept else 0, 8):
                own = load(block, k * BLOCK + i, 8) * kept
                store(block, k * BLOCK + i, fma(load(block, j * BLOCK + i, 8), factor, own))
        for i in range(k * BLOCK, k * BLOCK + rows if k < size - 1 else 0, 8):
            value = load(block, i, 8)
            lift = where(value == 0, 0.0, 2 * _TINY)
            store(block, i, value + where(magnitude(value) < _TINY, lift, 0.0))


@kernel
def columns_in(basis: Basis, table: Floats2, out: Floats2) -> None:
    """Write all the rows of a basis's columns. `out` may be the table itself."""
    block, n = empty((basis.mixture.shape[0], BLOCK), np.float64), table.shape[1]
    for low in range(0, n, BLOCK):
        block_in(basis, table, low, min(BLOCK, n - low), block)
        copy_columns(block, 0, min(BLOCK, n - low), out, low)


@kernel
def coefficients_of(transform: Transform, coordinates: Floats2, out: Floats2) -> None:
    """Give as many coefficients as `out` has room for, of sixteen fits."""
    matrix, terms = transform.matrix, transform.origin.size
    for j in range(out.shape[0]):
        total = splat(0.0, 16)
        for k in range(terms):
            if get(matrix, j * terms + k):
                total = fma(load(coordinates, 16 * k, 16), get(matrix, j * terms + k), total)
        store(out, 16 * j, fma(total, transform.unit, get(transform.origin, j)))


@inline
def one_minus_leverage(leverage: float) -> float:
    """Give NaN for a row that is fitted exactly, whose residual says nothing."""
    return 1 - leverage if leverage < MOST_LEVERAGE else np.nan
