"""Resampling whole clusters."""

from typing import Any

import numpy as np

from restrap.designs.drawn import drawn
from restrap.designs.grouped import clustered
from restrap.designs.left_out import LeftOut, left_out
from restrap.kernels.compiler import Array
from restrap.kernels.labels import dense, members_of
from restrap.schemes.base import Rows, Scheme, coin_flips, combine, deal
from restrap.schemes.strata import Strata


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
        Each row's stratum, within which clusters are then drawn as `Strata` draws rows.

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
        strata: Array | None = np.zeros(clusters.max() + 1, np.int64)
        if self.strata:
            strata = _per_cluster(clusters, np.concatenate(rows.labels["strata"]))
        if strata is None:
            raise ValueError(
                "clusters has a cluster in more than one stratum. Give each cluster its own label."
            )
        return clusters, strata, _per_cluster(clusters, rows.groups())

    def _units(self, rows: Rows) -> tuple[Array, Array, Array, bool]:
        """Number the clusters by sample and stratum: give each row's, and those of each unit."""
        clusters, strata, samples = self._read(rows)
        together = samples is None
        if samples is None:
            samples = np.zeros_like(strata)
        order = np.lexsort((strata, samples))
        return np.argsort(order)[clusters], strata[order], samples[order], together

    def bootstrap(self, rows: Rows) -> Any:
        (owners, strata, samples, together), parts = self._units(rows), []
        for g, own in enumerate(np.split(owners, rows.edges()[1:-1])):
            first, end = np.searchsorted(samples, [0, 1] if together else [g, g + 1]).tolist()
            if own.min() == own.max():
                raise ValueError(
                    "clusters has only one cluster in a sample, which shows no variance."
                )
            if self.strata:
                units = self.strata.draw(strata[first:end], rows, "cluster")
            else:
                units = drawn(end - first, end - first)
            parts.append(clustered(units, (own - first).astype(np.int32), members_of(own)))
        return combine(parts, together)

    def jackknife(self, rows: Rows) -> LeftOut:
        owners, strata, samples, _ = self._units(rows)
        pools = np.diff(samples, prepend=-1, append=-1) != 0
        cells = pools | (np.diff(strata, prepend=-1, append=-1) != 0)
        return left_out(rows.edges(), owners, np.flatnonzero(cells), np.flatnonzero(pools))

    def flips(self, rows: Rows, most: float) -> tuple[Any, float]:
        clusters = dense(rows.labels["clusters"][0])
        count = int(clusters.max()) + 1
        units, ways = coin_flips(count, len(rows.sizes), most)
        owners = np.concatenate([clusters, clusters + count]).astype(np.int32)
        return clustered(units, owners, members_of(owners)), ways

    def permutation(self, rows: Rows, most: float) -> tuple[Any, float]:
        clusters, strata, samples = self._read(rows)
        if samples is None:
            raise ValueError(
                "clusters has a cluster in more than one group, so it cannot change group whole. "
                "To permute within clusters, use Strata(labels)."
            )
        units, ways, order = deal(dense(strata), samples, most)
        owners = np.argsort(order)[clusters].astype(np.int32)
        return clustered(units, owners, members_of(owners)), ways
