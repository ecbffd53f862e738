"""Regression resamples that keep the predictors and redraw the response.

Row i of a resample has the response ``fitted[i] + multipliers[i] * weight[owners[i]]``. A weight
is one of some values: wild weights, or the residuals themselves.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from restrap.designs import protocol
from restrap.designs.flipped import Flipped, flips
from restrap.designs.protocol import Shape, whole_tiles
from restrap.kernels.coins import spread_bits
from restrap.kernels.compiler import Array, generic, jitable
from restrap.kernels.least_squares import basis, fit, leverages, spare
from restrap.kernels.lists import look_up, regular_edges, unstack
from restrap.kernels.stream import Key

_ROOT_5 = math.sqrt(5)
MAMMEN_CHANCE = (_ROOT_5 - 1) / (2 * _ROOT_5)
WILD_VALUES = {
    "rademacher": np.array([1.0, -1.0]),
    "mammen": np.array([1 - _ROOT_5, 1 + _ROOT_5]) / 2,
    "webb": np.sqrt([1.5, 1, 0.5, 0.5, 1, 1.5]) * [-1, -1, -1, 1, 1, 1],
}


@generic
def choices(chooser: Any, key: Key, start: int, count: int, width: int) -> Array:
    """Draw which value each unit gets, from the start of a tile."""
    raise NotImplementedError


@generic
def spread(chooser: Any, chosen: Array, values: Array, first: int, out: Array) -> None:
    """Write the weights (sheets x units x 16) of the units from `first` on."""
    raise NotImplementedError


class Tossed(NamedTuple):
    """One of two values, by a coin."""

    design: Flipped

    def choices(self, key: Key, start: int, count: int, width: int) -> Array:
        return flips(self.design, key, start, width)

    def spread(self, chosen: Array, values: Array, first: int, out: Array) -> None:
        spread_bits(chosen, first, out.shape[1], values, out, 0)


class Listed(NamedTuple):
    """The values that a design of rows lists."""

    design: Any

    def choices(self, key: Key, start: int, count: int, width: int) -> Array:
        listed = protocol.rows(self.design, key, start, count, True)[0]
        return listed.reshape(count, self.design.shape.length)

    def spread(self, chosen: Array, values: Array, first: int, out: Array) -> None:
        look_up(values, chosen, first, out)


class Responses(NamedTuple):
    shape: Shape
    chooser: Any
    values: Array  # the wild weights, or none if the weights are residuals
    owners: Array  # each row's unit
    starts: Array  # unit u holds the rows members[starts[u]:starts[u + 1]]
    members: Array
    power: float  # residuals are divided by (1 - leverage) to this power
    clustered: bool
    intercept: bool

    def resample(
        self, table: Array, key: Key, start: int, count: int, ordered: bool
    ) -> tuple[Array, Array]:
        n = table.shape[1]
        coordinates = basis(fit(table, 0, n, self.intercept), table, 0, n)
        multipliers, values = adjusted(self, coordinates[-1], leverages(coordinates))
        out, weights = np.tile(table, count), weights_of(self, values, key, start, count)
        out[-1] += (multipliers * weights - coordinates[-1]).ravel()
        return out, regular_edges(self.shape.sizes, count)


@jitable
def adjusted(design: Responses, residuals: Array, leverage: Array) -> tuple[Array, Array]:
    """Give each row's multiplier, and the values that the weights take."""
    inflated = residuals / spare(leverage) ** design.power
    if design.values.size:
        return inflated, design.values
    return np.ones(residuals.size), inflated - inflated.mean() if design.power else inflated


def weights_of(design: Responses, values: Array, key: Key, start: int, count: int) -> Array:
    """Give each row's weight (replicates x rows)."""
    chooser = design.chooser
    first, width = whole_tiles(chooser.design.shape.tile, start, count)
    sheets = np.empty((width // 16, design.starts.size - 1, 16))
    spread(chooser, choices(chooser, key, first, start + count - first, width), values, 0, sheets)
    return unstack(sheets, design.owners, start - first, count)
