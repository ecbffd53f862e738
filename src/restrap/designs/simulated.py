"""Data sets drawn from parent distributions.

A parent has `tile(size)`, the data sets that it draws together, and `generate(key, start, count,
size)`, which gives (columns x `count` data sets of `size` rows, end to end).
"""

import dataclasses
from typing import Any

import numpy as np

from restrap.designs.protocol import Shape
from restrap.kernels.compiler import Array
from restrap.kernels.lists import regular_edges
from restrap.kernels.stream import Key, fold, tile_size
from restrap.kernels.variates import fill_variates


@dataclasses.dataclass
class Family:
    """A parent that `kernels.variates` draws."""

    family: int
    shape: float
    loc: float
    scale: float

    def tile(self, size: int) -> int:
        return tile_size(size, 1)

    def example(self, size: int) -> tuple[Any, ...]:
        return tuple(self.generate(Key(0, 0), 0, 1, size))

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        out = np.empty((count, size))
        fill_variates(self.family, self.shape, self.loc, self.scale, key, start, out)
        return out.reshape(1, count * size)


def _finite(values: Array, parent: Any) -> Array:
    if isinstance(parent, Family):
        return values
    if not np.isfinite(values).all():
        raise ValueError(f"{parent.name} returned NaN or infinite values.")
    return np.require(values, np.float64, ["C", "W"])


class Simulated:
    """The parents' columns, in turn, are dealt to samples of `groups` rows and so many columns."""

    def __init__(
        self,
        parents: list[Any],
        sizes: tuple[int, ...],
        groups: tuple[int, ...],
        columns: int,
        floats: bool,
    ) -> None:
        self.floats = floats  # as the kernels need; a plain function gets the parents' own dtype
        self.parents, self.columns, length = (
            list(zip(parents, sizes, strict=True)),
            columns,
            sum(groups),
        )
        tile = max(parent.tile(size) for parent, size in self.parents)
        self.shape = Shape(np.array(groups), length, length, tile, 8 * length, True, True)

    def resample(
        self, table: Array, key: Key, start: int, count: int, ordered: bool
    ) -> tuple[Array, Array]:
        single, edges = len(self.parents) == 1, regular_edges(self.shape.sizes, count)
        parts = [
            parent.generate(key if single else fold(key, j), start, count, size)
            for j, (parent, size) in enumerate(self.parents)
        ]
        if self.floats:
            parts = [
                _finite(part, parent) for part, (parent, _) in zip(parts, self.parents, strict=True)
            ]
        if sum(map(len, parts)) != self.columns * self.shape.sizes.size:
            raise ValueError("parent must return the same number of columns every time.")
        if single and self.shape.sizes.size == 1:
            return parts[0], edges
        out = np.empty((self.columns, count, self.shape.length), np.result_type(*parts))
        for i, column in enumerate(column for part in parts for column in part):
            group, c = divmod(i, self.columns)
            out[c, :, edges[group] : edges[group + 1]] = column.reshape(count, -1)
        return out.reshape(self.columns, -1), edges
