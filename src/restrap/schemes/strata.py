"""Resampling within strata."""

from typing import Any

import numpy as np

from restrap.designs.dealt import dealt
from restrap.designs.drawn import Drawn, drawn_by_segment
from restrap.designs.grouped import reordered
from restrap.designs.left_out import LeftOut, left_out
from restrap.inputs.arguments import flag
from restrap.kernels.compiler import Array
from restrap.kernels.labels import dense, members_of
from restrap.schemes.base import Rows, Scheme, combine, deal


class Strata(Scheme):
    """Resample, sample or permute within each stratum.

    Parameters
    ----------
    labels : array_like, or a tuple with one for each sample
        Each row's stratum.
    small_sample : bool
        Before drawing a stratum's n rows, leave one out at random (Hesterberg's bootknife). This
        undoes the textbook scheme's shrinking of each variance by (n - 1) / n. False gives the
        textbook scheme. It matters only to the bootstrap.

    Examples
    --------
    >>> rows = rs.indices(4, 100, scheme=rs.Strata(["a", "b", "a", "b"]), rng=1)
    >>> bool((rows % 2 == [0, 1, 0, 1]).all())
    True
    """

    has_jackknife = True

    def __init__(self, labels: Any, small_sample: bool = True) -> None:
        self.strata, self.small_sample = labels, flag(small_sample, "small_sample")

    def labels(self) -> dict[str, Any]:
        return {"strata": self.strata}

    def draw(self, codes: Array, rows: Rows, unit: str) -> Drawn:
        """Bootstrap units, taken in the order of their strata `codes`."""
        counts = np.bincount(codes)
        if self.small_sample and (counts == 1).any():
            label = rows.label_values["strata"][int(np.argmax(counts == 1))]
            raise ValueError(
                f"strata has only one {unit} in stratum {label!r}, which shows no variance. Merge "
                "it with another, or use Strata(labels, small_sample=False) to hold it fixed."
            )
        return drawn_by_segment(counts[counts > 0], counts[counts > 0], self.small_sample)

    def bootstrap(self, rows: Rows) -> Any:
        parts = []
        for codes in rows.labels["strata"]:
            members = members_of(codes)
            parts.append(reordered(self.draw(codes, rows, "row"), members, members))
        return combine(parts, rows.paired)

    def jackknife(self, rows: Rows) -> LeftOut:
        codes, count = rows.labels["strata"], len(rows.label_values["strata"])
        cells = dense(codes[0] if rows.paired else np.concatenate(codes) + rows.groups() * count)
        owners = np.empty(cells.size, np.int64)
        owners[members_of(cells)] = np.arange(cells.size)
        strata = np.append(0, np.bincount(cells).cumsum())
        pools = rows.edges()[:2] if rows.paired else rows.edges()
        return left_out(rows.edges(), np.resize(owners, sum(rows.sizes)), strata, pools)

    def sample(self, rows: Rows, sizes: tuple[int, ...], replace: bool) -> Any:
        parts = []
        for codes, size in zip(rows.labels["strata"], sizes, strict=True):
            counts = np.bincount(dense(codes))
            shares, remainders = np.divmod(counts * size, codes.size)
            shares[np.argsort(-remainders, kind="stable")[: size - shares.sum()]] += 1
            if not shares.all():
                raise ValueError(
                    f"size is {size}, which in proportion leaves {(shares == 0).sum()} of the "
                    "strata with no row. Draw more, or merge small strata."
                )
            quota = np.column_stack([shares, counts - shares])
            units = drawn_by_segment(counts, shares) if replace else dealt(quota, 1)
            parts.append(reordered(units, members_of(codes), np.arange(size)))
        return combine(parts, rows.paired)

    def permutation(self, rows: Rows, most: float) -> tuple[Any, float]:
        strata, groups = dense(np.concatenate(rows.labels["strata"])), rows.groups()
        units, ways, members = deal(strata, groups, most)
        return reordered(
            units, members, members_of(dense(groups * (strata.max() + 1) + strata))
        ), ways

    def pairing_strata(self, rows: Rows) -> Array:
        return dense(rows.labels["strata"][0])
