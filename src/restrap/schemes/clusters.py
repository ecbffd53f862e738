"""Resampling whole clusters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.compiler import Array, Indices, Ints, Key, empty, kernel, zeros
from restrap.kernels.labels import dense, members_of
from restrap.kernels.lists import expand, in_order
from restrap.schemes.base import Rows, Scheme
from restrap.schemes.features import Features, replaced
from restrap.schemes.flips import flips
from restrap.schemes.jackknife import Jackknife, leaving_out
from restrap.schemes.permutations import reassigned
from restrap.schemes.replacement import with_replacement
from restrap.schemes.sampler import Sampler, Shape, Sums, shape_of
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
        return self.units.tabulate(replaced(features, summed))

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


def cluster_starts(owners: Array, clusters: int) -> Array:
    return np.append(0, np.bincount(owners, minlength=clusters).cumsum())


def clustered_by(units: Sampler, owners: Array) -> Sampler:
    """Let row i belong to unit ``owners[i]``."""
    inner = units.shape
    sizes = np.maximum(inner.sizes * owners.size // inner.source, 1)
    shape = shape_of(sizes, owners.size, inner.tile, inner.draws, inner.apart, regular=False)
    starts = cluster_starts(owners, inner.source)
    return _Clustered(shape, units, members_of(owners), owners.astype(np.int32), starts)


def _per_cluster(clusters: Array, values: Array) -> Array | None:
    """Give each cluster's value, or None if the rows of some cluster differ."""
    each = np.empty(clusters.max() + 1, values.dtype)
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

    def _read(self, rows: Rows) -> tuple[Array, Array, Array | None]:
        """Give each row's cluster, and each cluster's stratum and sample (None if some span)."""
        clusters = dense(np.concatenate(rows.labels["clusters"]))
        strata = np.concatenate(rows.labels["strata"]) if self.strata else np.zeros_like(clusters)
        if (each := _per_cluster(clusters, strata)) is None:
            clusters = np.unique(clusters * (strata.max() + 1) + strata, return_inverse=True)[1]
            each = _per_cluster(clusters, strata)
        assert each is not None
        return clusters, each, _per_cluster(clusters, rows.groups())

    def default_method(self, closed_form: Callable[[], bool]) -> str:
        return "studentized" if closed_form() else "percentile"

    def _units(self, rows: Rows) -> tuple[Array, Array, Array, bool]:
        """Number the clusters by sample and stratum: give each row's, and those of each unit."""
        if "units" not in rows.derived:
            rows.derived["units"] = self._number(rows)
        return rows.derived["units"]

    def _number(self, rows: Rows) -> tuple[Array, Array, Array, bool]:
        clusters, strata, samples = self._read(rows)
        together = samples is None
        if samples is None:
            samples = np.zeros_like(strata)
        order = np.lexsort((strata, samples))
        return np.argsort(order)[clusters], strata[order], samples[order], together

    def _draw(self, rows: Rows) -> tuple[list[Sampler], list[Array], bool]:
        """Give each sample's sampler of clusters, and the cluster of each of its rows."""
        (owners, strata, samples, together), parts, each = self._units(rows), [], []
        for g, own in enumerate(np.split(owners, rows.edges()[1:-1])):
            first, end = np.searchsorted(samples, [0, 1] if together else [g, g + 1]).tolist()
            if own.min() == own.max():
                raise ValueError(
                    "clusters has only one cluster in a sample, which shows no variance."
                )
            if self.strata:
                parts.append(self.strata.draw(strata[first:end], rows, "cluster"))
            else:
                parts.append(with_replacement(end - first, end - first))
            each.append(own - first)
        return parts, each, together

    def bootstrap(self, rows: Rows) -> Sampler:
        parts, owners, together = self._draw(rows)
        return several(list(map(clustered_by, parts, owners)), together)

    def units(self, rows: Rows) -> Sampler:
        parts, _, together = self._draw(rows)
        return several(parts[:1] if together else parts, False)

    def jackknife(self, rows: Rows) -> Jackknife:
        owners, strata, samples, _ = self._units(rows)
        pools = np.diff(samples, prepend=-1, append=-1) != 0
        cells = pools | (np.diff(strata, prepend=-1, append=-1) != 0)
        return leaving_out(rows.edges(), owners, np.flatnonzero(cells), np.flatnonzero(pools))

    def flips(self, rows: Rows, most: float) -> tuple[Sampler, float]:
        clusters = self._read(rows)[0][: rows.sizes[0]]
        count = int(clusters.max()) + 1
        units, patterns = flips(count, len(rows.sizes), most)
        return clustered_by(units, np.concatenate([clusters, clusters + count])), patterns

    def permutation(self, rows: Rows, most: float) -> tuple[Sampler, float]:
        clusters, strata, samples = self._read(rows)
        if samples is None:
            raise ValueError(
                "clusters has a cluster in more than one group, so it cannot change group whole. "
                "To permute within clusters, use Strata(labels)."
            )
        units, n_partitions = reassigned(dense(strata), samples, most)
        return clustered_by(units, np.argsort(members_of(strata))[clusters]), n_partitions
