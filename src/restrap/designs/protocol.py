"""What every design of rows can do.

A design is a NamedTuple with a `shape` and the methods below. Only `rows` is particular to it:
the rest have defaults here that work from the rows, and a design overrides them to be faster.
"""

from typing import Any, NamedTuple

import numpy as np

from restrap.designs.features import Features, add_lists
from restrap.kernels.compiler import Array, generic, jitable
from restrap.kernels.lists import count_list, gather
from restrap.kernels.stream import Key


class Shape(NamedTuple):
    sizes: Array  # the rows in each group of a resample; their mean, if they vary
    length: int  # the sum of `sizes`
    source: int  # the rows of the data
    tile: int  # `sums` and `counts` start at a multiple of this, and have room for whole tiles
    draws: int  # about how many terms one replicate's sums have
    apart: bool  # whether group g only ever holds rows of sample g
    regular: bool  # whether every resample has exactly `sizes`


@jitable
def one_group(size: int, source: int, tile: int, draws: int) -> Shape:
    return Shape(np.full(1, size, np.int64), size, source, tile, draws, True, True)


@generic
def rows(design: Any, key: Key, start: int, count: int, ordered: bool) -> tuple[Array, Array]:
    """List the rows of some replicates, with their edges as in `kernels.lists`.

    Unless `ordered`, the order within a group need not be random.
    """
    raise NotImplementedError


@generic
def resample(
    design: Any, table: Array, key: Key, start: int, count: int, ordered: bool
) -> tuple[Array, Array]:
    """Give the data (columns x rows) of some replicates, and their edges."""
    listed, edges = rows(design, key, start, count, ordered)
    return gather(table, listed), edges


@generic
def tabulate(design: Any, features: Features) -> Any:
    """Prepare, once, whatever `sums` looks things up in."""
    return features


@generic
def sums(design: Any, lookup: Any, key: Key, start: int, count: int, out: Array) -> None:
    """Sum the features into `out` (groups x features and size x a multiple of 16 replicates).

    The sizes arrive filled in from the shape, and a design whose sizes vary replaces them.
    """
    sum_rows(design, lookup, key, start, count, out)


@generic
def counts(design: Any, group: int, key: Key, start: int, count: int, width: int) -> Array:
    """Count, in sheets of bytes for `width` replicates, how often one group holds each row."""
    listed, edges = rows(design, key, start, count, False)
    out = np.zeros((width // 16, design.shape.source, 16), np.uint8)
    count_list(listed, edges, group, design.shape.sizes.size, out)
    return out


@generic
def nested(design: Any, key: Key, replicate: int) -> Any:
    """Give the design that bootstraps one replicate's data in its turn."""
    return design


@jitable
def sum_rows(design: Any, lookup: Features, key: Key, start: int, count: int, out: Array) -> None:
    listed, edges = rows(design, key, start, count, False)
    add_lists(lookup, listed, edges, out)


@jitable
def whole_tiles(tile: int, start: int, count: int) -> tuple[int, int]:
    """Cover some replicates with tiles: give where those start, and a width that holds them."""
    first, step = start - start % tile, max(tile, 16)
    return first, (start + count - first + step - 1) // step * step


@jitable
def is_dense(shape: Shape) -> bool:
    """Say whether counts per row pay, and fit a byte (but for odds below 1e-200)."""
    return shape.source <= 8 * shape.length and shape.length <= 8 * shape.source
