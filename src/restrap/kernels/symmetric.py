"""Symmetric systems of equations, solved side by side in the lanes of a vector.

A matrix is its lower triangle, row by row, with a column for each lane. The kernels are for
sixteen lanes, and their inline pieces for as many as `zero` has.
"""

from typing import Any

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Floats3, empty, inline, kernel
from restrap.kernels.vector import fma, get, load, put, splat, store, two_registers, where, width_of
from restrap.kernels.weighted import Weights


@inline
def triangle(size: int) -> int:
    """Count the entries before row `size`."""
    return size * (size + 1) >> 1


@inline
def add_to(array: Array, row: int, vector: Any, factor: Any) -> None:
    """Add ``vector * factor`` to a row of lanes."""
    at = row * width_of(vector)
    store(array, at, fma(vector, factor, load(array, at, vector)))


@inline
def dot(left: Array, first: int, right: Array, second: int, count: int, total: Any) -> Any:
    """Add to `total` the products of so many rows of lanes, from `first` and from `second`."""
    lanes = width_of(total)
    for k in range(count):
        own = load(left, lanes * (first + k), total)
        total = fma(own, load(right, lanes * (second + k), total), total)
    return total


@inline
def two_dots(left: Array, first: int, step: int, right: Array, second: int, count: int) -> Any:
    """Give the `dot` from `first` and `step` rows later, which hide each other's waits."""
    one = two = splat(0.0, 16)
    for k in range(count):
        own = load(right, 16 * (second + k), 16)
        one = fma(load(left, 16 * (first + k), 16), own, one)
        two = fma(load(left, 16 * (first + step + k), 16), own, two)
    return one, two


@inline
def factorise_lanes(matrix: Array, floors: Array, zero: Any) -> None:
    lanes = width_of(zero)
    scaled = empty(floors.size, np.float64)
    for b in range(floors.shape[0]):
        row = triangle(b)
        for a in range(b + 1):
            other = triangle(a)
            total = dot(scaled, 0, matrix, other, a, load(matrix, lanes * (row + a), zero))
            if a < b:
                store(scaled, lanes * a, total * -1.0)
                total = total * load(matrix, lanes * (other + a), zero)
            else:
                total = where(total > load(floors, lanes * b, zero), (zero + 1.0) / total, 0.0)
            store(matrix, lanes * (row + a), total)


@inline
def forward_lanes(factor: Array, values: Array, zero: Any) -> None:
    """Multiply `values` by the inverse of L, in place."""
    for b in range(1, values.shape[0]):
        add_to(values, b, dot(factor, triangle(b), values, 0, b, zero), -1.0)


@inline
def backward_lanes(factor: Array, values: Array, zero: Any) -> None:
    """Multiply `values` by the inverse of D L', in place."""
    lanes, size = width_of(zero), values.shape[0]
    for a in range(size - 1, -1, -1):
        total = zero
        for b in range(a + 1, size):
            entry = load(factor, lanes * (triangle(b) + a), zero)
            total = fma(entry, load(values, lanes * b, zero), total)
        inverse = load(factor, lanes * (triangle(a) + a), zero)
        store(values, lanes * a, load(values, lanes * a, zero) * inverse - total)


@kernel
def factorise(matrix: Floats2, floors: Floats2) -> None:
    """Replace each matrix by L and the reciprocals of D, where it is L D L'.

    A pivot that is not above its floor gets the reciprocal 0, which gives a generalised inverse.
    """
    factorise_lanes(matrix, floors, splat(0.0, 16))


@kernel
def solve(factor: Floats2, values: Floats2) -> None:
    """Replace right-hand sides by the solutions, for as many of the first unknowns as they have."""
    forward_lanes(factor, values, splat(0.0, 16))
    backward_lanes(factor, values, splat(0.0, 16))


@kernel
def inverse_factor(factor: Floats2, size: int) -> Floats3:
    """Give the inverse of L' (size x size x 16), in which nothing is set below the diagonal."""
    out, zero = empty((size, size, 16), np.float64), splat(0.0, 16)
    for b in range(size):
        store(out, 16 * (b * size + b), zero + 1.0)
        for a in range(b):
            total = dot(factor, triangle(b) + a, out, a * size + a, b - a, zero)
            store(out, 16 * (a * size + b), zero - total)
    return out


@kernel
def invert(factor: Floats2, size: int) -> Floats3:
    upper, out = inverse_factor(factor, size), empty((size, size, 16), np.float64)
    scaled = empty((size, 16), np.float64)
    for b in range(size):
        for k in range(b, size):
            store(scaled, 16 * k, load(upper, 16 * (b * size + k), 16) * reciprocals(factor, k))
        for a in range(0, b + 1, 2):
            totals = two_dots(upper, a * size + b, size if a < b else 0, scaled, b, size - b)
            for j in range(2):
                store(out, 16 * (min(a + j, b) * size + b), totals[j])
                store(out, 16 * (b * size + min(a + j, b)), totals[j])
    return out


@kernel
def add_outer_products(vectors: Floats3, weights: Floats2, out: Floats2) -> None:
    """Add to the triangle `out` the weighted outer products of vectors (units x size x 16)."""
    (units, size, _), zero = vectors.shape, two_registers()
    weighted = empty((units, 2, 16), np.float64)
    for b in range(size - 1, -1, -2):  # two rows by two columns at a time
        c = max(b - 1, 0)
        for i in range(units):
            own = load(weights, 16 * i, 16)
            store(weighted, 32 * i, own * load(vectors, 16 * (i * size + b), 16))
            store(weighted, 32 * i + 16, own * load(vectors, 16 * (i * size + c), 16))
        for a in range(0, b + 1, 2):
            for r in range(0, 16, width_of(zero)):
                ba = bd = ca = cd = zero
                for i in range(units):
                    below = load(weighted, 32 * i + r, zero)
                    above = load(weighted, 32 * i + 16 + r, zero)
                    own = load(vectors, 16 * (i * size + a) + r, zero)
                    ba, ca = fma(below, own, ba), fma(above, own, ca)
                    own = load(vectors, 16 * (i * size + min(a + 1, b)) + r, zero)
                    bd, cd = fma(below, own, bd), fma(above, own, cd)
                sums = (ba, bd, ca, cd)
                for j in range(4):
                    row, column = b - j // 2, a + j % 2
                    if column <= row:
                        at = 16 * (triangle(row) + column) + r
                        store(out, at, load(out, at, zero) + sums[j])


@inline
def reciprocals(factor: Array, pivot: int) -> Any:
    return load(factor, 16 * (triangle(pivot) + pivot), 16)


@inline
def reciprocal(factor: Array, pivot: int, lane: int) -> float:
    return get(factor, (triangle(pivot) + pivot) * factor.shape[1] + lane)


class Unweighted(Weights):
    @kernel
    def sheet(self, unit: int, length: int, column: int, scratch: Floats) -> Floats:
        for i in range(16 * length):
            put(scratch, i, 1.0)
        return scratch


@inline
def six_rows(lanes: Array, at: int, terms: int, columns: Array, first: int, sums: Any) -> Any:
    """Add to `sums` six rows of some columns times the rows of `lanes`, from `at`."""
    s0, s1, s2, s3, s4, s5 = sums
    for k in range(terms):
        own, i = load(lanes, at + 16 * k, s0), k * columns.shape[1] + first
        s0, s1 = fma(own, get(columns, i), s0), fma(own, get(columns, i + 1), s1)
        s2, s3 = fma(own, get(columns, i + 2), s2), fma(own, get(columns, i + 3), s3)
        s4, s5 = fma(own, get(columns, i + 4), s4), fma(own, get(columns, i + 5), s5)
    return s0, s1, s2, s3, s4, s5


@kernel
def combine(lanes: Floats2, columns: Floats2, first: int, out: Floats2) -> None:
    """Multiply rows of some columns, from `first`, by sixteen vectors."""
    terms, rows, zero = lanes.shape[0], out.shape[0], two_registers()
    for i in range(0, rows - 5, 6):
        for r in range(0, 16, width_of(zero)):
            sums = six_rows(
                lanes, r, terms, columns, first + i, (zero, zero, zero, zero, zero, zero)
            )
            for j in range(6):
                store(out, 16 * (i + j) + r, sums[j])
    for i in range(rows - rows % 6, rows):
        total = splat(0.0, 16)
        for k in range(terms):
            total = fma(
                load(lanes, 16 * k, 16), get(columns, k * columns.shape[1] + first + i), total
            )
        store(out, 16 * i, total)


@kernel
def list_products(
    columns: Floats2, first: int, rows: int, skip: int, out: Floats2, to: int
) -> None:
    """Write for some rows the products that make up a triangle, as many as `out` has room for."""
    n, stride, f, whole = columns.shape[1], out.shape[1], -skip, rows & -8
    for b in range(columns.shape[0]):
        for a in range(b + 1):
            if 0 <= f < out.shape[0]:
                left, right, at = a * n + first, b * n + first, f * stride + to
                for i in range(0, whole, 8):
                    store(out, at + i, load(columns, left + i, 8) * load(columns, right + i, 8))
                for i in range(whole, rows):
                    put(out, at + i, get(columns, left + i) * get(columns, right + i))
            f += 1


@kernel
def add_products(
    columns: Floats2, first: int, weights: Weights, units: int, add: bool, out: Floats2
) -> None:
    """Put in `out`, or add to it, the weighted cross-products of some units from `first`."""
    products = empty((out.shape[0], min(units, 128)), np.float64)
    for low in range(0, units, 128):
        length = min(128, units - low)
        list_products(columns, first + low, length, 0, products, 0)
        weights.multiply(products, 0, low, length, add or low > 0, out)
