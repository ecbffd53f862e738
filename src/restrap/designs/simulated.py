"""Data sets drawn from parent distributions. A parent fills an array of them, one to a row."""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs.protocol import Shape
from restrap.kernels.compiler import Array, generic
from restrap.kernels.lists import copy_columns, regular_edges
from restrap.kernels.stream import Key, fold, tile_size
from restrap.kernels.variates import fill_variates


@generic
def generate(parent: Any, key: Key, start: int, count: int, size: int) -> Array:
    """Draw data sets, as (columns x `count` data sets of `size` rows, end to end)."""


class Family(NamedTuple):
    """A parent that `kernels.variates` draws."""

    family: int
    shape: float
    loc: float
    scale: float

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        out = np.empty((count, size))
        fill_variates(self.family, self.shape, self.loc, self.scale, key, start, out)
        return out.reshape(1, count * size)


class Simulated(NamedTuple):
    shape: Shape
    parents: Any  # one for each group

    def resample(
        self, table: Array, key: Key, start: int, count: int, ordered: bool
    ) -> tuple[Array, Array]:
        sizes, length = self.shape.sizes, self.shape.length
        if len(self.parents) == 1:
            return generate(self.parents[0], key, start, count, length), regular_edges(sizes, count)
        out, at = np.empty((0, 0)), 0
        for j in range(len(self.parents)):
            part = generate(self.parents[j], fold(key, j), start, count, sizes[j])
            out = out if j else np.empty((part.shape[0], count * length))
            copy_columns(part.reshape(-1, sizes[j]), 0, sizes[j], out.reshape(-1, length), at)
            at += sizes[j]
        return out, regular_edges(sizes, count)


def simulated(parents: tuple[Any, ...], sizes: tuple[int, ...]) -> Simulated:
    length = sum(sizes)
    shape = Shape(np.array(sizes), length, length, tile_size(min(sizes), 1), 8 * length, True, True)
    return Simulated(shape, parents)
