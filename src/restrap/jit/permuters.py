"""How compiled code picks a design for each kind of statistic, once it sees the sizes."""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs.dealt import (
    MOST_ARRANGEMENTS,
    Enumerated,
    coin_split,
    enumerated,
    shuffled,
    suits_coins,
)
from restrap.designs.drawn import drawn
from restrap.designs.flipped import flipped
from restrap.designs.protocol import one_group
from restrap.designs.several import several
from restrap.kernels.arrangements import arrangements
from restrap.kernels.compiler import Array, generic, jitable
from restrap.kernels.stream import Key
from restrap.reducers.protocol import fill, reducer


@generic
def with_replacement(permuter: Any, samples: Array) -> Any:
    return drawn(samples[1], samples[1])


@generic
def ways(permuter: Any, samples: Array) -> float:
    """Count the arrangements."""
    raise NotImplementedError


@generic
def permute(
    permuter: Any, table: Array, samples: Array, key: Key, exact: bool, count: int, out: Array
) -> None:
    """Fill the first `count` columns of `out`."""
    raise NotImplementedError


@jitable
def _quota(samples: Array) -> Array:
    return (samples[1:] - samples[:-1]).reshape(1, -1)


class Groups(NamedTuple):
    core: Any
    signed: bool = False

    def with_replacement(self, samples: Array) -> Any:
        return several([drawn(n, n) for n in _quota(samples)[0]], False)

    def ways(self, samples: Array) -> float:
        return arrangements(_quota(samples))

    def permute(
        self, table: Array, samples: Array, key: Key, exact: bool, count: int, out: Array
    ) -> None:
        quota = _quota(samples)
        if exact:
            fill(reducer(self.core, enumerated(quota), table, samples), key, 0, count, out, 0)
        elif quota.size == 2 and suits_coins(quota[0, 0], quota[0, 1]):
            coins = coin_split(quota[0, 0], quota[0, 1], 2)
            fill(reducer(self.core, coins, table, samples), key, 0, count, out, 0)
        else:
            fill(
                reducer(self.core, shuffled(quota, quota.size), table, samples),
                key,
                0,
                count,
                out,
                0,
            )


class Signs(NamedTuple):
    core: Any
    signed: bool = True

    def ways(self, samples: Array) -> float:
        return 2.0 ** min(samples[1], 99)

    def permute(
        self, table: Array, samples: Array, key: Key, exact: bool, count: int, out: Array
    ) -> None:
        design = flipped(samples[1], 1, exact, 0.5)
        fill(reducer(self.core, design, table, samples), key, 0, count, out, 0)


class Orders(NamedTuple):
    core: Any
    signed: bool = False

    def ways(self, samples: Array) -> float:
        return arrangements(np.ones((1, min(samples[1], 99)), np.int64))

    def permute(
        self, table: Array, samples: Array, key: Key, exact: bool, count: int, out: Array
    ) -> None:
        n = samples[1]
        if exact:  # each row is a group of its own
            _, rest, quota, fronts = enumerated(np.ones((1, n), np.int64))
            every = Enumerated(one_group(n, n, 1, 8 * n), rest, quota, fronts)
            fill(reducer(self.core, every, table, samples), key, 0, count, out, 0)
        else:
            fill(
                reducer(self.core, shuffled(_quota(samples), 1), table, samples),
                key,
                0,
                count,
                out,
                0,
            )


class Unmoved(NamedTuple):
    """For a statistic that no permutation of its own kind can change."""

    signed: bool = False

    def ways(self, samples: Array) -> float:
        if samples.size:
            raise ValueError("statistic does not change when its pairings are permuted.")
        return 1.0

    def permute(
        self, table: Array, samples: Array, key: Key, exact: bool, count: int, out: Array
    ) -> None:
        pass


@jitable
def count_of(permuter: Any, samples: Array, n_resamples: int) -> tuple[int, bool]:
    """Give the replicates to make, and whether they are all the arrangements."""
    total = ways(permuter, samples)
    exact = total <= min(n_resamples, MOST_ARRANGEMENTS)
    return int(total) if exact else n_resamples, exact
