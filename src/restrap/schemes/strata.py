"""Resampling within strata."""

from typing import Any, Literal

import numpy as np

from restrap.compiler import Array
from restrap.inputs.arguments import choice, flag
from restrap.kernels.labels import dense, members_of
from restrap.schemes.base import Rows, Scheme
from restrap.schemes.jackknife import Jackknife, leaving_out
from restrap.schemes.permutations import random_partition, reassigned
from restrap.schemes.replacement import with_replacement
from restrap.schemes.sampler import Sampler
from restrap.schemes.several import reordered, several


class Strata(Scheme):
    """Resample, sample or permute within each stratum.

    Parameters
    ----------
    labels : array_like, or a tuple with one for each sample
        Each row's stratum.
    small_sample : bool
        Before drawing a stratum's n rows, leave one out at random (Hesterberg's bootknife). This
        undoes the textbook scheme's shrinking of each variance by (n - 1) / n. False gives the
        textbook scheme. Only the bootstrap draws in this way.
    singletons : {"raise", "fixed"}
        A stratum of one shows no variance, so with `small_sample` the bootstrap and the jackknife
        refuse it. "fixed" puts it in every resample, as is right for a unit that was certain to be
        sampled.

    Examples
    --------
    >>> rows = rs.indices(4, 100, scheme=rs.Strata(["a", "b", "a", "b"]), rng=1)
    >>> bool((rows % 2 == [0, 1, 0, 1]).all())
    True
    """

    has_jackknife = True

    def __init__(
        self,
        labels: Any,
        small_sample: bool = True,
        singletons: Literal["raise", "fixed"] = "raise",
    ) -> None:
        self.strata, self.small_sample = labels, flag(small_sample, "small_sample")
        self.singletons = choice(singletons, "singletons", ("raise", "fixed"))

    def labels(self) -> dict[str, Any]:
        return {"strata": self.strata}

    def draw(self, codes: Array, rows: Rows, unit: str) -> Sampler:
        """Bootstrap units, taken in the order of their strata `codes`."""
        counts = np.bincount(codes)
        if counts.max() == 1:
            raise ValueError(
                f"strata has only one {unit} in each stratum, which shows no variance."
            )
        if self.small_sample and self.singletons == "raise" and (counts == 1).any():
            label = rows.label_values["strata"][int(np.argmax(counts == 1))]
            raise ValueError(
                f"strata has only one {unit} in stratum {label!r}, which shows no variance. Merge "
                "it with another, or use Strata(labels, singletons='fixed') to hold it fixed."
            )
        counts = counts[counts > 0]
        return with_replacement(counts, counts, self.small_sample & (counts > 1))

    def units(self, rows: Rows) -> Sampler:
        samples = rows.labels["strata"][: 1 if rows.paired else None]
        return several([self.draw(codes, rows, "row") for codes in samples], False)

    def bootstrap(self, rows: Rows) -> Sampler:
        parts = []
        for codes in rows.labels["strata"]:
            members = members_of(codes)
            parts.append(reordered(self.draw(codes, rows, "row"), members, members))
        return several(parts, rows.paired)

    def jackknife(self, rows: Rows) -> Jackknife:
        codes, count = rows.labels["strata"], len(rows.label_values["strata"])
        cells = dense(codes[0] if rows.paired else np.concatenate(codes) + rows.groups() * count)
        owners = np.empty(cells.size, np.int64)
        owners[members_of(cells)] = np.arange(cells.size)
        strata = np.append(0, np.bincount(cells).cumsum())
        pools = rows.edges()[:2] if rows.paired else rows.edges()
        return leaving_out(rows.edges(), np.resize(owners, sum(rows.sizes)), strata, pools)

    def sample(self, rows: Rows, sizes: tuple[int, ...], replace: bool) -> Sampler:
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
            units = with_replacement(counts, shares) if replace else random_partition(quota, 1)
            parts.append(reordered(units, members_of(codes), np.arange(size)))
        return several(parts, rows.paired)

    def permutation(self, rows: Rows, most: float) -> tuple[Sampler, float]:
        strata, groups = dense(np.concatenate(rows.labels["strata"])), rows.groups()
        units, n_partitions = reassigned(strata, groups, most)
        places = members_of(dense(groups * (strata.max() + 1) + strata))
        return reordered(units, members_of(strata), places), n_partitions

    def pairing_strata(self, rows: Rows) -> Array:
        return dense(rows.labels["strata"][0])
