"""Resampling whole clusters."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from restrap.compiler import Array, Indices, Ints, Key, empty, kernel, zeros
from restrap.kernels.labels import count_codes, dense, group_rows, members_of
from restrap.kernels.lists import expand, in_order, interleave
from restrap.kernels.vector import get, put
from restrap.schemes.base import Rows, Scheme
from restrap.schemes.features import Features, replaced
from restrap.schemes.flips import flips
from restrap.schemes.jackknife import Jackknife, of_lists
from restrap.schemes.permutations import reassigned
from restrap.schemes.replacement import with_replacement
from restrap.schemes.sampler import Sampler, Shape, Sums
from restrap.schemes.several import Grouped, several
from restrap.schemes.strata import Strata
from restrap.schemes.units import unit_sums


class _Clustered(Grouped):
    starts: Ints  # unit u holds the rows members[starts[u]:starts[u + 1]]

    @kernel
    def rows(self, key: Key, start: int, count: int, ordered: bool) -> tuple[Indices, Ints]:
        units, edges = self.units.rows(key, start, count, ordered)
        return expand(units, edges, self.starts, self.members)

    @kernel
    def tabulate(self, features: Features) -> Sums:
        summed = unit_sums(features, self.members, self.starts)
        wanted = summed[: features.stored.shape[0] + features.sized]
        return self.units.tabulate(replaced(features, wanted))

    @kernel
    def nested(self, key: Key, replicate: int) -> Sampler:
        (units, _), shape = self.units.rows(key, replicate, 1, True), self.shape
        starts = zeros(units.size + 1, np.int64)
        for u in range(units.size):
            starts[u + 1] = starts[u] + self.starts[units[u] + 1] - self.starts[units[u]]
        n = starts[units.size]
        owners = empty(n, np.int32)
        for u in range(units.size):
            for row in range(starts[u], starts[u + 1]):
                owners[row] = u
        own = Shape(starts[units.size :], n, n, shape.tile, shape.draws, True, False)
        return _Clustered(own, self.units.nested(key, replicate), in_order(1, n)[0], owners, starts)


def check_clusters(sizes: Array) -> None:
    """Refuse a sample that has these numbers of rows in the clusters, if it has only one."""
    if np.count_nonzero(sizes) == 1:
        raise ValueError("clusters has only one cluster in a sample, which shows no variance.")


def cluster_starts(owners: Array, clusters: int) -> Array:
    return np.append(0, np.bincount(owners, minlength=clusters).cumsum())


class _Lists(NamedTuple):
    """The rows of each unit, as in `_Clustered`."""

    members: Array
    owners: Array
    starts: Array

    def drawn_by(self, units: Sampler) -> Sampler:
        inner, n = units.shape, self.owners.size
        sizes = [max(size * n // inner.source, 1) for size in inner.sizes.tolist()]
        shape = Shape(np.array(sizes), sum(sizes), n, inner.tile, inner.draws, inner.apart, False)
        return _Clustered(shape, units, *self)


def clustered_by(units: Sampler, owners: Array) -> Sampler:
    """Let row i belong to unit ``owners[i]``."""
    members, starts = group_rows(owners.astype(np.int64, copy=False), units.shape.source)
    return _Lists(members, owners.astype(np.int32), starts).drawn_by(units)


@kernel
def _list_rows(
    clusters: Ints, places: Ints, sizes: Ints, members: Indices, owners: Indices, starts: Ints
) -> None:
    """Fill in the `_Lists` of units of these sizes, where cluster c is unit ``places[c]``."""
    starts[0] = end = 0
    for unit in range(sizes.size):
        put(starts, unit + 1, end)
        end += get(sizes, unit)
    for row in range(clusters.size):
        unit = get(places, get(clusters, row))
        at = get(starts, unit + 1)
        put(owners, row, unit)
        put(members, at, row)
        put(starts, unit + 1, at + 1)


class _Units(NamedTuple):
    """Clusters, in the order of their pools and strata. A pool is resampled on its own."""

    lists: list[_Lists]  # of each sample, whose units are counted from the start of its pool
    sizes: Array  # samples x units
    strata: Array
    pools: list[int]  # their edges: one for each sample, or one for all if clusters span samples
    samplers: list[Sampler]  # of each pool, once they are wanted


@functools.lru_cache(maxsize=256)
def _unstratified(units: int) -> Sampler:
    """Remembered for calls of many small groups."""
    return with_replacement(units, units)


def _per_cluster(clusters: Array, values: Array) -> Array | None:
    """Give each cluster's value, or None if the rows of some cluster differ."""
    each = np.zeros(clusters.max() + 1, np.int64)
    each[clusters] = values
    return each if (each[clusters] == values).all() else None


class Clusters(Scheme):
    """Resample or permute whole clusters, which may differ in size.

    Equal labels mean the same cluster, in whichever sample they are. If no cluster spans samples,
    each sample keeps its number of clusters; otherwise all are drawn together, each one whole.

    Parameters
    ----------
    labels : array_like, or a tuple with one for each sample
        Each row's cluster.
    strata : array_like or Strata, optional
        Each row's stratum, within which clusters are then drawn as `Strata` draws rows. Equal
        labels in different strata are different clusters, as surveys number them.

    Examples
    --------
    >>> times = rs.weights(5, 100, scheme=rs.Clusters([1, 1, 2, 2, 2]), rng=1)
    >>> bool((times[:, 0] == times[:, 1]).all())
    True
    """

    has_jackknife = True

    def __init__(self, labels: Any, strata: Any = None) -> None:
        self.clusters = labels
        self.strata = strata if isinstance(strata, Strata | None) else Strata(strata)

    def labels(self) -> dict[str, Any]:
        return {"clusters": self.clusters, **(self.strata.labels() if self.strata else {})}

    def _read(self, rows: Rows) -> tuple[list[Array], Array, Array]:
        """Number the clusters without gaps.

        Give those of each sample's rows, each one's stratum, and its size in each sample.
        """
        clusters, strata, count = rows.labels["clusters"], None, len(rows.label_values["clusters"])
        if self.strata:
            pooled, layers = np.concatenate(clusters), np.concatenate(rows.labels["strata"])
            if (strata := _per_cluster(pooled, layers)) is None:
                pooled = np.unique(pooled * (layers.max() + 1) + layers, return_inverse=True)[1]
                clusters = np.split(pooled, rows.edges()[1:-1])
                strata = _per_cluster(pooled, layers)
            count = strata.size  # type: ignore[union-attr]
        sizes = np.zeros((len(clusters), count), np.int64)
        for own, out in zip(clusters, sizes, strict=True):
            count_codes(own, out)
        strata = np.zeros(count, np.int64) if strata is None else strata
        if np.count_nonzero(used := sizes.any(axis=0)) == count:
            return clusters, strata, sizes
        clusters = [(used.cumsum() - 1).take(own) for own in clusters]
        return clusters, strata[used], sizes.compress(used, axis=1)

    def default_method(self, closed_form: Callable[[], bool]) -> str:
        return "studentized" if closed_form() else "percentile"

    def _units(self, rows: Rows) -> _Units:
        if "units" not in rows.derived:
            rows.derived["units"] = self._number(rows)
        return rows.derived["units"]

    def _number(self, rows: Rows) -> _Units:
        clusters, strata, sizes = self._read(rows)
        counts, places = [int(np.count_nonzero(own)) for own in sizes], np.arange(strata.size)
        counts = [strata.size] if sum(counts) > strata.size else counts
        pools, lists = [0, *itertools.accumulate(counts)], []
        if self.strata or len(counts) > 1:
            order = np.lexsort((strata, sizes.argmax(axis=0) * (len(counts) > 1)))
            places[order] = places - np.repeat(pools[:-1], counts)
            sizes, strata = sizes.take(order, axis=1), strata[order]
        spans = itertools.cycle(itertools.pairwise(pools))
        for own, held, (first, end) in zip(clusters, sizes, spans, strict=False):
            members, owners = np.empty(own.size, np.int32), np.empty(own.size, np.int32)
            lists.append(_Lists(members, owners, np.empty(end - first + 1, np.int64)))
            _list_rows(own, places, held[first:end], *lists[-1])
        return _Units(lists, sizes, strata, pools, [])

    def _samplers(self, rows: Rows) -> list[Sampler]:
        units = self._units(rows)
        if units.samplers:
            return units.samplers
        for own in units.sizes:
            check_clusters(own)
        units.samplers[:] = [
            self.strata.draw(units.strata[first:end], rows, "cluster")
            if self.strata
            else _unstratified(end - first)
            for first, end in itertools.pairwise(units.pools)
        ]
        return units.samplers

    def bootstrap(self, rows: Rows) -> Sampler:
        samplers, lists = self._samplers(rows), self._units(rows).lists
        parts = list(map(_Lists.drawn_by, lists, itertools.cycle(samplers)))
        return several(parts, len(samplers) < len(lists))

    def units(self, rows: Rows) -> Sampler:
        return several(self._samplers(rows), False)

    def jackknife(self, rows: Rows) -> Jackknife:
        lists, sizes, strata, pools, _ = self._units(rows)
        samples, (members, _, edges) = rows.edges(), lists[0]
        if len(lists) > 1:
            members, edges = np.empty(samples[-1], np.int32), np.append(0, sizes.T.cumsum())
            for g, own in enumerate(lists):
                interleave(
                    own.members, np.append(0, sizes[g].cumsum()), samples[g], g, edges, members
                )
        cells = np.union1d(pools, np.flatnonzero(np.diff(strata)) + 1) if self.strata else pools
        return of_lists(samples, members, edges, np.array(cells), np.array(pools))

    def flips(self, rows: Rows, most: float) -> tuple[Sampler, float]:
        clusters = self._read(rows)[0][0]
        count = int(clusters.max()) + 1
        units, patterns = flips(count, len(rows.sizes), most)
        return clustered_by(units, np.concatenate([clusters, clusters + count])), patterns

    def permutation(self, rows: Rows, most: float) -> tuple[Sampler, float]:
        clusters, strata, sizes = self._read(rows)
        if np.count_nonzero(sizes) > strata.size:
            raise ValueError(
                "clusters has a cluster in more than one group, so it cannot change group whole. "
                "To permute within clusters, use Strata(labels)."
            )
        units, n_partitions = reassigned(dense(strata), sizes.argmax(axis=0), most)
        owners = np.argsort(members_of(strata))[np.concatenate(clusters)]
        return clustered_by(units, owners), n_partitions
