"""A parent of one column, whose values are independent draws from one law."""

import numpy as np

from restrap.compiler import Array, Floats2, Key, empty, kernel
from restrap.kernels.stream import MEMBERS, STATE, seed, tile_size
from restrap.kernels.variates import NORMAL
from restrap.kernels.vector import fma, get, put
from restrap.parents.base import Parent
from restrap.parents.laws import Law, Standard, padded

_BUFFER = 1024  # values drawn at once. It is part of the stream: another length changes the draws


class Univariate(Parent):
    law: Law
    loc: float
    scale: float
    integers: bool
    name: str

    def tile(self, size: int) -> int:
        return tile_size(size, 1)

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        self.write(key, start, count, size, out := np.empty((1, count * size)))
        return out.astype(np.int64) if self.integers else out

    @kernel
    def draw(self, key: Key, start: int, count: int, size: int, out: Floats2) -> None:
        if out.shape[0] != 1:
            self.refuse_width()
        if not self.write(key, start, count, size, out):
            self.refuse_values()

    @kernel
    def write(self, key: Key, start: int, count: int, size: int, out: Floats2) -> bool:
        """Fill `out`, and say whether every value is finite."""
        tile, total, loc, scale = tile_size(size, 1), count * size, self.loc, self.scale
        state, buffer, finite = empty(STATE, np.uint64), empty(_BUFFER, np.float64), True
        for number in range(start // tile, (start + count + tile - 1) // tile):
            seed(key, MEMBERS, number, state)
            origin = (number * tile - start) * size
            end = origin + tile * size
            for low in range(origin, min(end, total), _BUFFER):
                length = min(_BUFFER, end - low)  # never cut short by `count`
                self.law.sample(state, buffer[: padded(length)])
                for i in range(max(low, 0), min(low + length, total)):
                    value = fma(get(buffer, i - low), scale, loc)
                    finite &= abs(value) < np.inf
                    put(out, i, value)
        return finite


def normal(scale: float, name: str) -> Univariate:
    return Univariate(Standard(NORMAL), 0.0, scale, False, name)
