"""Parents of several columns that the kernels draw, such as the multivariate normal."""

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Ints, Key, empty, kernel
from restrap.kernels.stream import fold
from restrap.kernels.vector import fma, get, load, put, splat, store
from restrap.parents.base import Parent
from restrap.parents.univariate import Univariate, normal

_SLACK = 1e-6  # how far correlations may be from a valid matrix, as after rounding to single


@kernel
def add_combination(constant: float, weights: Floats, columns: Floats2, out: Floats2) -> None:
    """Add constant + weights @ columns to the one row of `out`, in a fixed order."""
    length = out.size
    whole = length - length % 32
    for i in range(0, whole, 32):
        totals = splat(constant, 32)
        for c in range(weights.size):
            totals = fma(load(columns, c * length + i, 32), get(weights, c), totals)
        store(out, i, totals + load(out, i, 32))
    for i in range(whole, length):
        total = constant
        for c in range(weights.size):
            total = fma(get(columns, c * length + i), get(weights, c), total)
        put(out, i, total + get(out, i))


class Joint(Parent):
    """A parent whose `draw` is a kernel that fills so many columns."""

    width: int
    name: str

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        self.draw(key, start, count, size, out := np.empty((self.width, count * size)))
        return out


class MultivariateNormal(Joint):
    standard: Univariate
    mean: Floats
    factor: Floats2  # times its transpose, the covariance
    lengths: Ints  # of its rows, without their trailing zeros

    def tile(self, size: int) -> int:
        return self.standard.tile(size)

    @kernel
    def draw(self, key: Key, start: int, count: int, size: int, out: Floats2) -> None:
        if out.shape[0] != self.width:
            self.refuse_width()
        normals = empty((self.factor.shape[1], count * size), np.float64)
        for c in range(normals.shape[0]):
            self.standard.draw(fold(key, c), start, count, size, normals[c : c + 1])
        for i in range(out.size):
            put(out, i, 0.0)
        for c in range(self.width):
            weights = self.factor[c][: self.lengths[c]]
            add_combination(self.mean[c], weights, normals, out[c : c + 1])


def multivariate_normal(mean: Array, cov: Array, name: str) -> Parent | None:
    """Factor the correlations by Cholesky's method, with pivots so that they may be singular.

    LAPACK would do it faster, but its last bits differ from one machine to the next.
    """
    if np.ndim(cov) != 2:
        return None
    if not (np.isfinite(mean).all() and np.isfinite(cov).all() and (np.diag(cov) >= 0).all()):
        raise ValueError(f"{name} has invalid parameters: a negative variance, NaN or an infinity.")
    width, sd = len(cov), np.sqrt(np.diag(cov), dtype=np.float64)
    unit = np.where(sd > 0, sd, 1)
    rest, factor = cov / unit / unit[:, None], np.zeros((width, width))
    asymmetry, lengths = abs(rest - rest.T).max(), np.zeros(width, np.int64)
    for step in range(width):
        pivot = rest.diagonal().argmax()
        if rest[pivot, pivot] <= 4 * width * np.finfo(np.float64).eps:  # only rounding is left
            break
        factor[:, step] = column = rest[:, pivot] / np.sqrt(rest[pivot, pivot])
        rest -= np.outer(column, column)
        rest[pivot] = rest[:, pivot] = 0
        lengths[column != 0] = step + 1
    if max(asymmetry, abs(rest).max()) > _SLACK:
        raise ValueError(f"{name} needs a cov that is symmetric and positive semidefinite.")
    factor = np.ascontiguousarray(factor[:, : lengths.max()] * sd[:, None])
    centre = np.array(mean, np.float64)
    return MultivariateNormal(width, name, normal(1.0, name), centre, factor, lengths)
