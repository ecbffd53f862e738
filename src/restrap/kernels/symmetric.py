"""Symmetric systems of equations, one for each of some replicates, solved four at a time.

A matrix is its lower triangle, row by row, with a column for each replicate.
"""

import numpy as np

from restrap.compiler import Floats2, empty, inline, kernel
from restrap.kernels.vector import fma, get, load, put, splat, store, where
from restrap.kernels.weighted import Weights


@inline
def triangle(size: int) -> int:
    """Count the entries before row `size`."""
    return size * (size + 1) // 2


@kernel
def factorise(matrix: Floats2, floors: Floats2) -> None:
    """Replace each matrix by L and the reciprocals of D, where it is L D L'.

    A pivot that is not above its floor gets the reciprocal 0, which gives a generalised inverse.
    """
    size, width = floors.shape
    scaled = empty(4 * size, np.float64)
    for r in range(0, width, 4):
        for b in range(size):
            row = triangle(b) * width + r
            for a in range(b + 1):
                other, total = triangle(a) * width + r, load(matrix, row + a * width, 4)
                for k in range(a):
                    total = fma(load(scaled, 4 * k, 4), load(matrix, other + k * width, 4), total)
                if a < b:
                    store(scaled, 4 * a, total * -1.0)
                    total = total * load(matrix, other + a * width, 4)
                else:
                    sound = total > load(floors, b * width + r, 4)
                    total = where(sound, splat(1.0, 4) / total, 0.0)
                store(matrix, row + a * width, total)


@inline
def reciprocal(factor: Floats2, pivot: int, replicate: int) -> float:
    return get(factor, (triangle(pivot) + pivot) * factor.shape[1] + replicate)


@kernel
def substitute_back(factor: Floats2, values: Floats2) -> None:
    """Multiply `values` by the inverse of L', in place."""
    size, width = values.shape
    for r in range(0, width, 4):
        for b in range(size - 1, 0, -1):
            known, row = load(values, b * width + r, 4) * -1.0, triangle(b) * width + r
            for a in range(b):
                rest = load(values, a * width + r, 4)
                store(values, a * width + r, fma(load(factor, row + a * width, 4), known, rest))


@kernel
def solve(factor: Floats2, values: Floats2) -> None:
    """Replace right-hand sides (unknowns x replicates) by the solutions."""
    size, width = values.shape
    for r in range(0, width, 4):
        for b in range(size):
            row, total = triangle(b) * width + r, splat(0.0, 4)
            for a in range(b):
                total = fma(load(factor, row + a * width, 4), load(values, a * width + r, 4), total)
            store(values, b * width + r, load(values, b * width + r, 4) - total)
        for b in range(size):
            inverse = load(factor, (triangle(b) + b) * width + r, 4)
            store(values, b * width + r, load(values, b * width + r, 4) * inverse)
    substitute_back(factor, values)


@kernel
def add_products(
    columns: Floats2, first: int, weights: Weights, units: int, add: bool, out: Floats2
) -> None:
    """Put in `out`, or add to it, the weighted cross-products of some units from `first`."""
    (size, stride), f = columns.shape, 0
    products = empty((triangle(size), min(units, 128)), np.float64)
    for low in range(0, units, 128):
        length, f = min(128, units - low), 0
        for b in range(size):
            for a in range(b + 1):
                left, right = a * stride + first + low, b * stride + first + low
                for i in range(length):
                    put(products, f + i, get(columns, left + i) * get(columns, right + i))
                f += products.shape[1]
        weights.multiply(products, 0, low, length, add or low > 0, out)
