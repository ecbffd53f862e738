"""The Bayesian bootstrap, whose weights are Dirichlet: exponential variates over their sum."""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats,
    Floats2,
    Floats3,
    Indices,
    Ints,
    Key,
    Words,
    empty,
    kernel,
    reshaped,
)
from restrap.kernels.elementary import begin_log, finish_log, fraction
from restrap.kernels.labels import dense, group_rows
from restrap.kernels.stream import MEMBERS, STATE, advance, resume, seed, suspend
from restrap.kernels.vector import get, load, splat, store, view
from restrap.kernels.weighted import RealWeights
from restrap.schemes.base import Rows
from restrap.schemes.clusters import check_clusters
from restrap.schemes.features import Features
from restrap.schemes.sampler import Sums, shape_of, whole_tiles
from restrap.schemes.units import unit_sums
from restrap.schemes.weighting import Weighting, WeightScheme, several_weightings

_TILE = 16  # part of the stream: these replicates take each unit's variates in turn
_WINDOW = 128  # units whose variates are in cache at once


class Bayesian(WeightScheme):
    """Weight the rows by a flat Dirichlet distribution, so that none is ever left out.

    A replicate is the statistic with these as `weights`, and the replicates are its posterior.

    Parameters
    ----------
    clusters : array_like, or a tuple with one for each sample, optional
        Each row's cluster. The rows of a cluster share one weight.

    References
    ----------
    Rubin (1981), The Bayesian bootstrap.

    Examples
    --------
    >>> weights = rs.weights(4, 100, scheme=rs.Bayesian(), rng=1)
    >>> np.allclose(weights.sum(axis=1), 1), bool(weights.min() > 0)
    (True, True)
    """

    def __init__(self, clusters: Any = None) -> None:
        self.clusters = clusters

    def labels(self) -> dict[str, Any]:
        return {} if self.clusters is None else {"clusters": self.clusters}

    def weighting(self, rows: Rows) -> Weighting:
        if self.clusters is None:
            parts = [_dirichlet(np.arange(n), n) for n in rows.sizes]
            return several_weightings(parts, rows.paired)
        clusters = dense(np.concatenate(rows.labels["clusters"]))
        owners = np.split(clusters, rows.edges()[1:-1])
        for own in owners:
            check_clusters(np.bincount(own))
        return several_weightings([_dirichlet(own, clusters.max() + 1) for own in owners], True)


@kernel
def _exponentials(state: Words, out: Floats) -> None:
    """Fill `out`, a multiple of 16 long, at one logarithm for two variates.

    The sum of two is minus the logarithm of a product of two uniforms, and a third one splits it.
    """
    generators = resume(state)
    for i in range(0, out.size, 16):
        first, generators = advance(generators)
        second, generators = advance(generators)
        third, generators = advance(generators)
        store(out, i, fraction(first) * fraction(second))
        store(out, i + 8, fraction(third))
    suspend(state, generators)
    exponents = empty(out.size // 2, np.float64)
    for i in range(0, out.size, 16):
        exponent, ratio = begin_log(load(out, i, 8))
        store(exponents, i // 2, exponent)
        store(out, i, ratio)
    for i in range(0, out.size, 16):
        total, share = finish_log(load(exponents, i // 2, 8), load(out, i, 8)), load(out, i + 8, 8)
        store(out, i, total * (share - 1.0))
        store(out, i + 8, total * share * -1.0)


class _Dirichlet(Weighting):
    members: Indices  # unit u holds the rows members[starts[u]:starts[u + 1]]
    starts: Ints

    @kernel
    def weights(self, key: Key, start: int, count: int) -> Floats2:
        out = empty((count, self.members.size), np.float64)
        list_weights(self, key, start, False, out)
        return out

    @kernel
    def sheets(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        members, starts, n = self.members, self.starts, self.members.size
        out, state = empty((width // 16, n, 128), np.uint8), empty(STATE, np.uint64)
        variates = empty(_WINDOW * _TILE, np.float64)
        for sheet in range(out.shape[0]):
            own, total = out[sheet], splat(0.0, 16)
            seed(key, MEMBERS, start // _TILE + sheet, state)
            for low in range(0, starts.size - 1, _WINDOW):
                length = min(_WINDOW, starts.size - 1 - low)
                _exponentials(state, reshaped(variates, _TILE * length))
                for u in range(length):
                    drawn, first = load(variates, 16 * u, 16), get(starts, low + u)
                    total = total + drawn * (get(starts, low + u + 1) - first)
                    for i in range(first, get(starts, low + u + 1)):
                        store(own, 128 * get(members, i), view(drawn, np.uint8))
            factors = splat(float(n), 16) / total
            for i in range(0, 128 * n, 128):
                store(own, i, view(view(load(own, i, 128), np.float64) * factors, np.uint8))
        return out

    @kernel
    def tabulate(self, features: Features) -> Sums:
        return _DirichletSums(unit_sums(features, self.members, self.starts), self.members.size)


@kernel
def list_weights(sampler: Weighting, key: Key, start: int, shares: bool, out: Floats2) -> None:
    """Fill `out` (replicates x rows). With `shares`, each sample's weights add up to 1."""
    (count, n), samples = out.shape, sampler.samples
    first, width = whole_tiles(_TILE, start, count)
    for g in range(samples.size - 1):
        sheets = sampler.sheets(g, key, first, start + count - first, width)
        rows = sheets.shape[1]
        factor = 1 / rows if shares else 1.0
        for low in range(0, rows, _WINDOW):
            for r in range(count):
                column, to = start - first + r, r * n + get(samples, g)
                at = 8 * ((column & -16) * rows + (column & 15))
                for i in range(low, min(low + _WINDOW, rows)):
                    store(out, to + i, view(load(sheets, at + 128 * i, 8), np.float64) * factor)


class _DirichletSums(Sums):
    features: Floats2
    size: int

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        height, units = self.features.shape
        state, variates = empty(STATE, np.uint64), empty((1, _WINDOW, _TILE), np.float64)
        sheet, sums = RealWeights(variates), empty((height, _TILE), np.float64)
        for r in range(0, count, _TILE):
            seed(key, MEMBERS, (start + r) // _TILE, state)
            for low in range(0, units, _WINDOW):
                length = min(_WINDOW, units - low)
                _exponentials(state, reshaped(variates, _TILE * length))
                sheet.multiply(self.features, low, 0, length, low > 0, sums)
            total = load(sums, (height - 1) * _TILE, 16)
            for f in range(height - 1):
                store(out, f * out.shape[2] + r, load(sums, f * _TILE, 16) / total * self.size)


def _dirichlet(owners: Array, units: int) -> Weighting:
    shape = shape_of(owners.size, owners.size, _TILE, 8 * units)
    return _Dirichlet(shape, np.array([0, owners.size]), *group_rows(owners, int(units)))
