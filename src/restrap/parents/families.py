"""The distributions that the kernels draw."""

import math
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats2, Key, kernel, reshaped
from restrap.kernels.stream import tile_size
from restrap.kernels.variates import EXPONENTIAL, LOGNORMAL, NORMAL, UNIFORM, fill_variates
from restrap.parents.base import Parent

_FAMILIES = {"norm": NORMAL, "uniform": UNIFORM, "expon": EXPONENTIAL, "lognorm": LOGNORMAL}


class Family(Parent):
    family: int
    shape: float
    loc: float
    scale: float

    def tile(self, size: int) -> int:
        return tile_size(size, 1)

    def example(self, size: int) -> tuple[Any, ...]:
        return tuple(self.generate(Key(0, 0), 0, 1, size))

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        self.draw(key, start, count, size, out := np.empty((1, count * size)))
        return out

    @kernel
    def draw(self, key: Key, start: int, count: int, size: int, out: Floats2) -> None:
        fill_variates(
            self.family, self.shape, self.loc, self.scale, key, start, reshaped(out, (count, size))
        )


def family_of(value: Any, name: str) -> Family | None:
    """Recognise the distributions that the kernels draw."""
    kind = type(getattr(value, "dist", value))
    if not kind.__module__.startswith("scipy.stats"):
        return None
    if kind.__name__ in ("Normal", "StandardNormal"):
        family, given = NORMAL, {"loc": value.mu, "scale": value.sigma}
    elif kind.__name__ == "Uniform":
        family, given = UNIFORM, {"loc": value.a, "scale": value.b - value.a}
    elif kind.__name__.removesuffix("_gen") in _FAMILIES:
        family = _FAMILIES[kind.__name__.removesuffix("_gen")]
        names = ("s", "loc", "scale")[family != LOGNORMAL :]
        given = dict(zip(names, getattr(value, "args", ()), strict=False)) | getattr(
            value, "kwds", {}
        )
    else:
        return None
    numbers = (
        given.get("s", math.nan if family == LOGNORMAL else 1),
        given.get("loc", 0),
        given.get("scale", 1),
    )
    if any(np.ndim(number) for number in numbers):
        raise ValueError(f"{name} has arrays as parameters. Give one distribution for each sample.")
    shape, loc, scale = map(float, numbers)
    if not (math.isfinite(shape + loc + scale) and shape > 0 and scale >= 0):
        raise ValueError(f"{name} has invalid parameters: {given}.")
    return Family(family, shape, loc, scale)
