"""Parents whose data set of one size begins with their data set of any smaller size."""

import numpy as np

from restrap.compiler import Array, Key
from restrap.kernels.stream import fold
from restrap.parents.base import Parent
from restrap.parents.seeded import Generated

_FIRST = 16  # rows in the first piece of a data set. Each later piece doubles the total
_TILE_VALUES = 1 << 17


class InPieces(Parent):
    """Draws independent rows in pieces, whose lengths do not depend on the size that is wanted."""

    inner: Parent
    name: str

    def tile(self, size: int) -> int:
        return 1 << max((_TILE_VALUES // max(size, _FIRST)).bit_length() - 1, 0)

    def example(self, size: int) -> tuple[Array, ...]:
        return self.inner.example(size)

    def is_python(self) -> bool:
        return self.inner.is_python()

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        pieces: list[Array] = []
        drawn = 0
        while drawn < size:
            length = max(drawn, _FIRST)
            piece = self.inner.generate(fold(key, len(pieces)), start, count, length)
            pieces.append(piece.reshape(len(piece), count, length)[..., : size - drawn])
            drawn += length
        return np.concatenate(pieces, axis=2).reshape(-1, count * size)


class Restarted(Generated):
    """Gives a function a new generator for each data set, and so the same draws at every size."""

    def tile(self, size: int) -> int:
        return 1


def _has_independent_rows(parent: Parent) -> bool:
    """A function may make a design or a series, which cannot be put together from pieces."""
    if isinstance(parent, Generated) or parent.unseeded or vars(parent).get("rows"):
        return False
    return all(map(_has_independent_rows, getattr(parent, "parts", list)()))


def coupled(parent: Parent, name: str) -> Parent:
    """Couple a parent's sizes, if that can be done. If not, they share only their key."""
    if isinstance(parent, Generated):
        return Restarted(parent.source, parent.name)
    return InPieces(parent, name) if _has_independent_rows(parent) else parent
