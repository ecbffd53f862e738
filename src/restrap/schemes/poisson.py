"""The Poisson bootstrap, in which each row or cluster is drawn independently of all the others."""

from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Bytes3,
    Floats3,
    Indices,
    Ints,
    Key,
    empty,
    kernel,
    reshaped,
    zeros,
)
from restrap.inputs.groups import fingerprints
from restrap.kernels.labels import dense
from restrap.kernels.poisson import PoissonWeights, draw
from restrap.kernels.shuffles import shuffle
from restrap.kernels.stream import ORDER, fold
from restrap.kernels.vector import get, put
from restrap.schemes.base import Rows, Scheme
from restrap.schemes.clusters import check_clusters, clustered_by
from restrap.schemes.features import Features, add_weighted
from restrap.schemes.sampler import Sampler, Shape, Sums, shape_of
from restrap.schemes.several import several

_BY_POSITION = np.empty(0, np.int64)
_ORDERS = -5  # the fold of the key that orders each resample's rows
_COPY = 0x61C8864680B583EB  # sets apart the labels of a cluster's copies in a resample


class PoissonUnits(Sampler):
    first: int  # the position of the first unit
    labels: Ints  # from `fingerprints`, or empty if units are known by their positions

    @kernel
    def counts(self, group: int, key: Key, start: int, count: int, width: int) -> Bytes3:
        out = empty((width // 16, self.shape.source, 16), np.uint8)
        draw(PoissonWeights(key, start, self.first, self.labels, empty(0, np.float64)), 0, 0, out)
        return out

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        skip, units = start % 16, self.shape.source
        drawn = self.counts(0, key, start - skip, skip + count, (skip + count + 15) // 16 * 16)
        edges = zeros(count + 1, np.int64)
        for r in range(count):
            at, total = ((skip + r) & -16) * units + ((skip + r) & 15), edges[r]
            for unit in range(units):
                total += get(drawn, at + 16 * unit)
            edges[r + 1] = total
        out, stretch = empty(edges[count] + 4, np.int32), zeros((1, 4), np.int64)
        for r in range(count):
            at, to = ((skip + r) & -16) * units + ((skip + r) & 15), edges[r]
            for unit in range(units):
                weight = np.int64(get(drawn, at + 16 * unit))
                for j in range(4):  # whatever the weight, which spares a branch hard to predict
                    put(out, to + j, unit)
                for j in range(4, weight):
                    put(out, to + j, unit)
                to += weight
            size = to - edges[r]
            if ordered and size > 1:
                stretch[0, 1] = stretch[0, 2] = size
                own = fold(fold(key, _ORDERS), start + r)
                shuffle(stretch, own, ORDER, 0, reshaped(out[edges[r] :], (1, size)))
        return out[: edges[count]], edges

    @kernel
    def tabulate(self, features: Features) -> Sums:
        return _PoissonSums(self, features)

    @kernel
    def nested(self, key: Key, replicate: int) -> Sampler:
        units, _ = self.rows(key, replicate, 1, True)
        labels = empty(units.size if self.labels.size else 0, np.int64)
        copies, sizes = zeros(self.labels.size, np.int64), empty(1, np.int64)
        for i in range(labels.size):
            labels[i] = self.labels[units[i]] + copies[units[i]] * _COPY
            copies[units[i]] += 1
        sizes[0] = n = units.size
        return PoissonUnits(Shape(sizes, n, n, 16, n + 1, True, False), 0, labels)


class _PoissonSums(Sums):
    sampler: PoissonUnits
    features: Features

    @kernel
    def add(self, key: Key, start: int, count: int, out: Floats3) -> None:
        sampler, width = self.sampler, self.features.stored.shape[0]
        sizes = out[0][out.shape[1] - 1]
        counted = zeros(out.shape[2], np.float64)
        weights = PoissonWeights(key, start, sampler.first, sampler.labels, counted)
        sums = reshaped(out, (width, out.shape[2]))
        add_weighted(self.features, sampler.shape.source, weights, sums)
        for r in range(sizes.size if width < out.shape[1] else 0):  # clusters sum their own sizes
            put(sizes, r, get(counted, r))


def by_position(rows: int, first: int = 0) -> Sampler:
    return PoissonUnits(shape_of(rows, rows, 16, rows, regular=False), first, _BY_POSITION)


def by_label(owners: Array, prints: Array) -> Sampler:
    """Let row i belong to the cluster whose label has the fingerprint ``prints[owners[i]]``."""
    shape = shape_of(prints.size, prints.size, 16, prints.size, regular=False)
    return clustered_by(PoissonUnits(shape, 0, prints), owners)


class Poisson(Scheme):
    """Draw each row, or each cluster, a Poisson(1) number of times, independently of the others.

    A weight depends only on the key, the replicate, and the row's position in its sample or its
    cluster's label. So the data need not fit in memory: it may be a Dask frame or array, a polars
    ``LazyFrame`` or a pyarrow dataset. The size of a resample varies, which adds to the variance
    of a total, and a sample of n units is empty with probability exp(-n).

    Parameters
    ----------
    clusters : array_like, a tuple with one for each sample, or a column's name, optional
        Each row's cluster. Equal labels mean the same cluster, in whichever sample they are.

    Examples
    --------
    >>> times = rs.weights(3, 100, scheme=rs.Poisson(["ann", "bo", "ann"]), rng=1)
    >>> alone = rs.weights(2, 100, scheme=rs.Poisson(["cy", "bo"]), rng=1)
    >>> bool((times[:, 1] == alone[:, 1]).all())
    True
    """

    def __init__(self, clusters: Any = None) -> None:
        self.clusters = clusters

    def labels(self) -> dict[str, Any]:
        return {} if self.clusters is None else {"clusters": self.clusters}

    def bootstrap(self, rows: Rows) -> Sampler:
        if "clusters" not in rows.labels:
            return several([by_position(n) for n in rows.sizes], rows.paired)
        prints, parts = fingerprints(rows.label_values["clusters"]), []
        for codes in rows.labels["clusters"]:
            check_clusters(sizes := np.bincount(codes))
            parts.append(by_label(dense(codes), prints[np.flatnonzero(sizes)]))
        return several(parts, True)
