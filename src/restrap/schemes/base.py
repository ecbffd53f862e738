"""The default scheme, independent rows, and the questions that every scheme answers."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from restrap.designs.dealt import dealt, enumerated
from restrap.designs.drawn import drawn
from restrap.designs.flipped import Flipped, flipped
from restrap.designs.grouped import reordered
from restrap.designs.left_out import LeftOut, single_rows
from restrap.designs.several import several
from restrap.inputs.arguments import sizes_of
from restrap.kernels.arrangements import arrangements
from restrap.kernels.compiler import Array
from restrap.kernels.labels import members_of


@dataclasses.dataclass(slots=True)
class Rows:
    """All that a scheme knows of the data."""

    sizes: tuple[int, ...]
    paired: bool = False  # whether the samples share their rows
    labels: dict[str, list[Array]] = dataclasses.field(default_factory=dict)
    label_values: dict[str, list[Any]] = dataclasses.field(default_factory=dict)

    def edges(self) -> Array:
        return np.array([0, *itertools.accumulate(self.sizes)])

    def sample_sizes(self, size: Any, replace: bool, least: int) -> tuple[int, ...]:
        """Read how many rows to draw from each sample."""
        sizes = sizes_of(size, "size")
        if len(sizes) not in (1, len(self.sizes)) or (self.paired and len(set(sizes)) > 1):
            raise ValueError(
                f"size must be one number, or one for each separate sample, not {size}."
            )
        sizes *= len(self.sizes) // len(sizes)
        for wanted, held in zip(sizes, self.sizes, strict=True):
            if wanted < least:
                raise ValueError(
                    f"size is {wanted}, but the statistic needs at least {least} rows."
                )
            if wanted > held and not replace:
                raise ValueError(
                    f"size is {wanted:,}, but the population has only {held:,} rows. Draw fewer, "
                    "or pass replace=True."
                )
        return sizes

    def groups(self) -> Array:
        """Give each pooled row's sample."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


class Scheme:
    """How the rows of a resample are chosen. A scheme refuses what has no meaning for it."""

    has_jackknife = False
    responses = False  # whether it redraws a regression's response, rather than rows

    def __repr__(self) -> str:
        return type(self).__name__

    def labels(self) -> dict[str, Any]:
        """Give the arrays of labels that are to be read along with the data."""
        return {}

    def bootstrap(self, rows: Rows) -> Any:
        raise NotImplementedError

    def jackknife(self, rows: Rows) -> LeftOut:
        raise ValueError(f"scheme {self} has no independent units to leave out, so no jackknife.")

    def sample(self, rows: Rows, sizes: tuple[int, ...], replace: bool) -> Any:
        raise ValueError(f"scheme {self} cannot draw a given size from a population. Use Strata.")

    def permutation(self, rows: Rows, most: float) -> tuple[Any, float]:
        """Give the design and the number of arrangements; enumerate if there are at most `most`."""
        raise ValueError(f"scheme {self} does not make rows exchangeable, so it cannot permute.")

    def flips(self, rows: Rows, most: float) -> tuple[Any, float]:
        """Like `permutation`, for swapping two matched samples' values or the signs of one."""
        raise ValueError(f"scheme {self} cannot permute within pairs. Use Clusters, or no scheme.")

    def pairing_strata(self, rows: Rows) -> Array | None:
        raise ValueError(f"scheme {self} cannot permute pairings. Use Strata, or coefficient_test.")


def combine(parts: Sequence[Any], together: bool) -> Any:
    return parts[0] if len(parts) == 1 else several(tuple(parts), together)


def deal(strata: Array, groups: Array, most: float) -> tuple[Any, float, Array]:
    """Deal units among their groups within their strata, numbered from 0 without gaps.

    Also gives the units in the order in which the design numbers them.
    """
    k = groups.max() + 1
    quota = np.bincount(strata * k + groups, minlength=(strata.max() + 1) * k).reshape(-1, k)
    ways = arrangements(quota)
    return (
        enumerated(quota) if ways <= most else dealt(quota),
        ways,
        members_of(strata),
    )


def coin_flips(units: int, shown: int, most: float, chance: float = 0.5) -> tuple[Flipped, float]:
    ways = 2**units if units < 63 and chance == 0.5 else np.inf
    return flipped(units, shown, ways <= most, chance), ways


def orders(n: int, strata: Array | None, most: float, repeats: int = 1) -> tuple[Any, float]:
    """Put n rows in every order within their strata, once for each of so many samples."""
    if strata is None:
        strata = np.zeros(n, np.int64)
    counts = np.bincount(strata)
    if counts.max() > 20:
        ways: float = np.inf
    else:
        ways = arrangements((np.arange(counts.max()) < np.tile(counts, repeats)[:, None]) * 1)
    if ways > most:
        if counts.size == 1:
            return dealt(np.array([[n]])), ways
        members = members_of(strata)
        return reordered(dealt(counts[:, None]), members, members), ways
    strata = np.concatenate([strata + j * counts.size for j in range(repeats)])
    members, counts = members_of(strata), np.tile(counts, repeats)
    ranks = np.empty_like(members)  # each row is a group of its own within its stratum
    ranks[members] = np.arange(members.size) - np.repeat(counts.cumsum() - counts, counts)
    design = reordered(deal(strata, ranks, most)[0], members, np.lexsort((strata, ranks)))
    return design._replace(shape=design.shape._replace(sizes=np.full(repeats, n))), ways


class Independent(Scheme):
    has_jackknife = True

    def bootstrap(self, rows: Rows) -> Any:
        return _with_replacement(rows.sizes, rows.sizes, rows.paired)

    def jackknife(self, rows: Rows) -> LeftOut:
        return single_rows(rows.edges(), rows.paired)

    def sample(self, rows: Rows, sizes: tuple[int, ...], replace: bool) -> Any:
        if replace:
            return _with_replacement(rows.sizes, sizes, rows.paired)
        quotas = [[m, n - m] if m < n else [n] for n, m in zip(rows.sizes, sizes, strict=True)]
        return combine([dealt(np.array([quota]), 1) for quota in quotas], rows.paired)

    def permutation(self, rows: Rows, most: float) -> tuple[Any, float]:
        build = _permutation if sum(rows.sizes) <= 4096 else _permutation.__wrapped__
        return build(rows.sizes, most)

    def flips(self, rows: Rows, most: float) -> tuple[Any, float]:
        return coin_flips(rows.sizes[0], len(rows.sizes), most)

    def pairing_strata(self, rows: Rows) -> None:
        return None


# Designs do not depend on the data, so small calls in a loop need not rebuild them.
@functools.lru_cache(maxsize=128)
def _with_replacement(units: tuple[int, ...], sizes: tuple[int, ...], paired: bool) -> Any:
    return combine([drawn(n, size) for n, size in zip(units, sizes, strict=True)], paired)


@functools.lru_cache(maxsize=128)
def _permutation(sizes: tuple[int, ...], most: float) -> tuple[Any, float]:
    quota = np.array([sizes])
    ways = arrangements(quota)
    return enumerated(quota) if ways <= most else dealt(quota), ways


_INDEPENDENT = Independent()


def scheme_of(scheme: Any) -> Scheme:
    if scheme is None:
        return _INDEPENDENT
    if not isinstance(scheme, Scheme):
        raise TypeError(f"scheme must be a scheme, such as rs.Clusters(labels), not {scheme!r}.")
    return scheme
