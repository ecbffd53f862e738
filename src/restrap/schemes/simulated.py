"""Data sets drawn from parent distributions."""

import numpy as np

from restrap.compiler import Array, Floats2, Ints, Key, empty, kernel
from restrap.kernels.lists import columns, regular_edges
from restrap.kernels.vector import get, put
from restrap.parents.base import Parent, key_for
from restrap.schemes.sampler import Sampler, shape_of


class Simulated(Sampler):
    """The parents' columns, in turn, are shared among samples of so many `columns` each."""

    parents: list[Parent]
    sizes: Ints  # the rows that each parent draws
    widths: Ints  # and its columns
    columns: int
    has_rows = False

    @kernel
    def resample(
        self, table: Floats2, key: Key, start: int, count: int, ordered: bool
    ) -> tuple[Floats2, Ints]:
        shape, parents = self.shape, len(self.parents)
        out = empty((self.columns, count * shape.length), np.float64)
        edges = regular_edges(shape.sizes, count)
        if parents == 1 and shape.sizes.size == 1:
            self.parents[0].draw(key, start, count, shape.length, out)
            return out, edges
        filled = 0
        for j in range(parents):
            size, own = self.sizes[j], empty((self.widths[j], count * self.sizes[j]), np.float64)
            self.parents[j].draw(key_for(key, j, parents), start, count, size, own)
            for c in range(own.shape[0]):
                group, row = (filled + c) // self.columns, (filled + c) % self.columns
                source, target = own[c], out[row]
                for r in range(count):
                    to = edges[r * shape.sizes.size + group]
                    for i in range(size):
                        put(target, to + i, get(source, r * size + i))
            filled += own.shape[0]
        return out, edges

    def arrays(self, key: Key, start: int, count: int) -> list[Array]:
        """Give each column of each sample as (data sets x rows), in its parent's own dtype."""
        parents, found = len(self.parents), []
        pairs = zip(self.sizes.tolist(), self.widths.tolist(), strict=True)
        for j, (size, width) in enumerate(pairs):
            part = self.parents[j].generate(key_for(key, j, parents), start, count, size)
            if len(part) != width:
                raise ValueError("parent must return the same number of columns every time.")
            found += [part[c].reshape(count, size) for c in range(width)]
        return found

    def datasets(self, table: Array, key: Key, start: int, count: int) -> tuple[Array, Array]:
        return self.stacked(self.arrays(key, start, count))

    def stacked(self, arrays: list[Array]) -> tuple[Array, Array]:
        """Give some `arrays` as a table, with its edges."""
        count = len(arrays[0])
        edges = np.append(0, np.tile(self.shape.sizes, count).cumsum())
        if len(arrays) == 1:
            return arrays[0].reshape(1, -1), edges
        out = np.empty((self.columns, count, self.shape.length), np.result_type(*arrays))
        for i, array in enumerate(arrays):
            group, c = divmod(i, self.columns)
            out[c, :, edges[group] : edges[group + 1]] = array
        return out.reshape(self.columns, -1), edges

    def is_python(self) -> bool:
        return any(parent.is_python() for parent in self.parents)

    def is_unseeded(self) -> bool:
        return any(parent.unseeded for parent in self.parents)


def simulated(
    parents: list[Parent], sizes: tuple[int, ...], groups: tuple[int, ...], columns: int
) -> Simulated:
    """`groups` are the sizes of the samples that the parents' columns make up."""
    total, pairs = columns * len(groups), list(zip(parents, sizes, strict=True))
    if len(parents) in (1, total):
        widths = [total // len(parents)] * len(parents)
    else:
        widths = [
            1 if parent.unseeded else len(parent.generate(Key(0, 0), 0, 1, size))
            for parent, size in pairs
        ]
    lengths = [size for size, width in zip(sizes, widths, strict=True) for _ in range(width)]
    if lengths != [size for size in groups for _ in range(columns)]:
        raise ValueError(
            f"parent must give the {total} column(s) that the data has, of the same lengths."
        )
    shape = shape_of(
        groups, sum(groups), max(parent.tile(size) for parent, size in pairs), 8 * sum(groups)
    )
    return Simulated(shape, parents, np.array(sizes), np.array(widths), columns)


class Stored(Sampler):
    """Data sets that have been drawn already."""

    data: Floats2
    has_rows = False

    @kernel
    def resample(
        self, table: Floats2, key: Key, start: int, count: int, ordered: bool
    ) -> tuple[Floats2, Ints]:
        low = start * self.shape.length
        own = columns(self.data, low, low + count * self.shape.length)
        return own, regular_edges(self.shape.sizes, count)
