"""An orthonormal basis of some weighted predictors, which may depend on each other."""

import math

import numpy as np

from restrap.compiler import Floats, Floats2, Record, empty, kernel, zeros
from restrap.kernels.totals import add_lanes, power_of_two
from restrap.kernels.vector import fma, get, load_some, put, splat

ROUNDING = 2.0**-44  # what is left of a predictor below this share of it is taken for 0
_INVOLVED = 2.0**-24  # a smaller part in a dependence between predictors is mere rounding


class Whitening(Record):
    """Coefficients are ``transform @ coordinates + undetermined``."""

    basis: Floats2  # a row for each independent predictor
    transform: Floats2
    undetermined: Floats  # NaN for a coefficient that the rows do not determine, and otherwise 0
    redundant: int  # the first predictor that depends on those before it, or -1


@kernel
def inner_product(first: Floats, second: Floats, weights: Floats) -> float:
    total = zero = splat(0.0, 8)
    for i in range(0, first.size, 8):
        left = first.size - i
        weighted = load_some(first, i, left, zero) * load_some(weights, i, left, zero)
        total = fma(weighted, load_some(second, i, left, zero), total)
    return add_lanes(total)


@kernel
def length_of(values: Floats, weights: Floats) -> float:
    """Give the weighted norm, of values whose squares may be out of range."""
    top, total = 0.0, 0.0
    for i in range(values.size):
        top = max(top, abs(get(values, i)) if get(weights, i) else 0.0)
    scale = 1 / power_of_two(top)
    for i in range(values.size):
        total += get(weights, i) * (get(values, i) * scale) ** 2 if get(weights, i) else 0.0
    return math.sqrt(total) / scale


@kernel
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(target.size):
        put(target, i, fma(get(source, i), factor, get(target, i)))


@kernel
def orthonormalise(columns: Floats2, weights: Floats, noise: Floats) -> Whitening:
    """Run Gram-Schmidt in place. `noise` is the length of each predictor's rounding error.

    A dependent predictor leaves itself undetermined, and all that it is a combination of.
    """
    (terms, n), rank, redundant = columns.shape, 0, -1
    recipes, undetermined = zeros((terms, terms), np.float64), zeros(terms, np.float64)
    for j in range(terms):
        rest, recipe, doubt = columns[j], zeros(terms, np.float64), 0.0
        recipe[j] = 1.0
        for k in range(2 * rank):  # twice over, which keeps the basis orthogonal
            factor = -inner_product(rest, columns[k % rank], weights)
            add_multiple(rest, factor, columns[k % rank])
            add_multiple(recipe, factor, recipes[k % rank])
        for k in range(j + 1):
            doubt += abs(recipe[k]) * noise[k]
        length = length_of(rest, weights)
        if length > doubt:
            for i in range(n):
                put(columns, rank * n + i, get(rest, i) / length if get(weights, i) else 0.0)
            add_multiple(recipes[rank], 1 / length, recipe)
            rank += 1
            continue
        redundant = j if redundant < 0 else redundant
        for k in range(j + 1):
            if k == j or abs(recipe[k]) * noise[k] > _INVOLVED * doubt:
                undetermined[k] = np.nan
    transform = empty((terms, rank), np.float64)
    for j in range(terms):
        for k in range(rank):
            transform[j, k] = recipes[k, j]
    return Whitening(columns[:rank], transform, undetermined, redundant)


@kernel
def coefficients_of(whitening: Whitening, coordinates: Floats) -> Floats:
    out = empty(whitening.undetermined.size, np.float64)
    for j in range(out.size):
        out[j] = whitening.undetermined[j]
        for k in range(coordinates.size):
            out[j] = fma(whitening.transform[j, k], coordinates[k], out[j])
    return out
