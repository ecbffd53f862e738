"""What every parent can do."""

import sys
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats2, Key, Record, inline, interpreted
from restrap.kernels.stream import fold

LARGEST = sys.float_info.max


class Parent(Record):
    unseeded = False  # whether it brings its own generator, which no key fixes

    def tile(self, size: int) -> int:
        """Count the data sets that it draws together."""
        raise NotImplementedError

    def example(self, size: int) -> tuple[Any, ...]:
        """Give one data set, to show its layout."""
        return tuple(self.generate(Key(0, 0), 0, 1, size))

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        """Give (columns x `count` data sets of `size` rows, end to end), in its own dtype."""
        raise NotImplementedError

    def is_python(self) -> bool:
        """Say whether it runs users' code that must not be on two threads at once."""
        return False

    @interpreted
    def draw(self, key: Key, start: int, count: int, size: int, out: Floats2) -> None:
        """Like `generate`, for the kernels."""
        values = self.generate(key, start, count, size)
        if len(values) != len(out):
            self.refuse_width()
        if not np.isfinite(values).all():
            self.refuse_values()
        out[:] = values

    @interpreted
    def refuse_width(self) -> None:
        raise ValueError("parent must give the same number of columns every time, as in the data.")

    @interpreted
    def refuse_values(self) -> None:
        raise ValueError(f"{vars(self)['name']} returned NaN or infinite values.")


class Model:
    """A public description of a parent, such as `Linear`."""

    def as_parent(self, name: str) -> Parent:
        """Make the parent, whose errors call it `name`."""
        raise NotImplementedError


@inline
def key_for(key: Key, position: int, parents: int) -> Key:
    """Give the key of one of the parents of a data set."""
    return key if parents == 1 else fold(key, position)
