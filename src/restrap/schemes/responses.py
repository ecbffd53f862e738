"""Schemes for regression that keep the predictors and redraw the errors.

Row i of a resample has the response ``fitted[i] + multipliers[i] * weight[owners[i]]``. A weight
is one of some values: wild weights, or the residuals themselves.
"""

import math
from typing import Any, Literal

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Floats3,
    Indices,
    Indices2,
    Ints,
    Key,
    Record,
    Words2,
    empty,
    kernel,
    reshaped,
)
from restrap.inputs.arguments import choice, flag
from restrap.kernels.bernoulli import spread_bits
from restrap.kernels.designs import Design
from restrap.kernels.labels import dense, members_of
from restrap.kernels.least_squares import one_minus_leverage
from restrap.kernels.lists import copy_columns, regular_edges, unstack
from restrap.kernels.vector import get, joined, load, store
from restrap.schemes.base import Rows, Scheme
from restrap.schemes.clusters import cluster_starts
from restrap.schemes.flips import Flips, flips
from restrap.schemes.pairings import orders
from restrap.schemes.replacement import with_replacement
from restrap.schemes.sampler import Sampler, shape_of, whole_tiles

_ROOT_5 = math.sqrt(5)
_MAMMEN_PROBABILITY = (_ROOT_5 - 1) / (2 * _ROOT_5)
_WILD_VALUES = {
    "rademacher": np.array([1.0, -1.0]),
    "mammen": np.array([1 - _ROOT_5, 1 + _ROOT_5]) / 2,
    "webb": np.sqrt([1.5, 1, 0.5, 0.5, 1, 1.5]) * [-1, -1, -1, 1, 1, 1],
}


class Choices(Record):
    """Which value each unit gets, in some replicates. In this class, the weight is always 1."""

    @kernel
    def spread(self, values: Floats, first: int, out: Floats3) -> None:
        """Write the weights (sheets x units x 16) of the units from `first` on."""
        flat = reshaped(out, out.size)
        for i in range(flat.size):
            flat[i] = 1.0


class _Bits(Choices):
    signs: Words2

    @kernel
    def spread(self, values: Floats, first: int, out: Floats3) -> None:
        spread_bits(self.signs, first, out.shape[1], values, out, 0)


class _Positions(Choices):
    positions: Indices2

    @kernel
    def spread(self, values: Floats, first: int, out: Floats3) -> None:
        positions, (sheets, units, _) = self.positions, out.shape
        count, length = positions.shape
        for r in range(0, 16 * sheets, 4):  # lanes beyond the last replicate repeat it
            a, b = min(r, count - 1) * length + first, min(r + 1, count - 1) * length + first
            c, d = min(r + 2, count - 1) * length + first, min(r + 3, count - 1) * length + first
            for i in range(units):
                one = joined(
                    load(values, get(positions, a + i), 1), load(values, get(positions, b + i), 1)
                )
                two = joined(
                    load(values, get(positions, c + i), 1), load(values, get(positions, d + i), 1)
                )
                store(out, (r & -16) * units + 16 * i + (r & 15), joined(one, two))


class Responses(Sampler):
    signs: Flips | None  # which choose between two values
    positions: Sampler | None  # or else which lists the values' positions
    values: Floats  # the wild weights, or none if the weights are residuals
    owners: Ints  # each row's unit
    starts: Ints  # unit u holds the rows members[starts[u]:starts[u + 1]]
    members: Indices
    power: float  # residuals are divided by (1 - leverage) to this power
    clustered: bool
    design: Design
    has_rows = False

    @kernel
    def choose(self, key: Key, start: int, count: int, width: int) -> Choices:
        """Draw from the start of a tile."""
        if self.signs:
            return _Bits(self.signs.bits(key, start, width))
        listed, _ = self.positions.rows(key, start, count, True)  # type: ignore[union-attr]
        return _Positions(reshaped(listed, (count, self.starts.size - 1)))

    @kernel
    def adjust(self, residuals: Floats, leverage: Floats) -> tuple[Floats, Floats]:
        """Give each row's multiplier, and the values that the weights take."""
        inflated, mean = empty(residuals.size, np.float64), 0.0
        for i in range(residuals.size):
            inflated[i] = residuals[i] / one_minus_leverage(leverage[i]) ** self.power
            mean += inflated[i] / residuals.size
        if self.values.size:
            return inflated, self.values
        ones = empty(residuals.size, np.float64)
        for i in range(residuals.size):
            ones[i], inflated[i] = 1.0, inflated[i] - mean if self.power else inflated[i]
        return ones, inflated

    @kernel
    def weights(self, values: Floats, key: Key, start: int, count: int) -> Floats2:
        """Give each row's weight (replicates x rows)."""
        first, width = whole_tiles(self.shape.tile, start, count)
        sheets = empty((width // 16, self.starts.size - 1, 16), np.float64)
        self.choose(key, first, start + count - first, width).spread(values, 0, sheets)
        return unstack(sheets, self.owners, start - first, count)

    @kernel
    def resample(
        self, table: Floats2, key: Key, start: int, count: int, ordered: bool
    ) -> tuple[Floats2, Ints]:
        height, n = table.shape
        found = self.design.decompose(table, not self.clustered)
        residuals, roots = found.coordinates[found.coefficients.size], found.roots
        multipliers, values = self.adjust(residuals, found.leverage)
        out = empty((height, count * n), np.float64)
        weights = self.weights(values, key, start, count)
        for r in range(count):
            copy_columns(table, 0, n, out, r * n)
            response = out[height - 1 - self.design.weighted][r * n :]
            for i in range(n):
                if roots[i]:
                    response[i] += (multipliers[i] * weights[r, i] - residuals[i]) / roots[i]
        return out, regular_edges(self.shape.sizes, count)


def _responses(inner: Sampler, values: Array, owners: Array, *more: Any) -> Responses:
    n, units = owners.size, inner.shape.length
    signs, positions = (inner, None) if isinstance(inner, Flips) else (None, inner)
    shape, starts = shape_of(n, n, inner.shape.tile, units), cluster_starts(owners, units)
    return Responses(shape, signs, positions, values, owners, starts, members_of(owners), *more)


class ResponseScheme(Scheme):
    responses = True

    def redraw_for(self, rows: Rows, design: Design, most: float) -> tuple[Responses, float]:
        """Give the sampler and the number of patterns; enumerate if there are at most `most`."""
        raise NotImplementedError


class Residuals(ResponseScheme):
    """Add resampled residuals to the fitted values, for errors that share one distribution.

    Parameters
    ----------
    replace : bool
        True draws the centred residuals ``e / sqrt(1 - h)``, where h is a row's leverage. False
        permutes the raw residuals, which in `coefficient_test` is the Freedman-Lane test.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4, 5], [1.2, 1.9, 3.3, 3.9, 5.2]
    >>> rs.bootstrap((x, y), rs.ols, scheme=rs.Residuals(), rng=1).method
    'studentized'
    """

    def __init__(self, replace: bool = True) -> None:
        self.replace = flag(replace, "replace")

    def __repr__(self) -> str:
        return "Residuals()" if self.replace else "Residuals(replace=False)"

    def redraw_for(self, rows: Rows, design: Design, most: float) -> tuple[Responses, float]:
        if design.weighted:
            raise ValueError(
                f"weights cannot go with scheme {self}, which moves residuals away from the rows "
                "that their weights belong to. Use Wild()."
            )
        (n,) = rows.sizes
        inner, patterns = (
            (with_replacement(n, n), np.inf) if self.replace else orders(n, None, most)
        )
        power = 0.5 * self.replace
        return _responses(inner, np.empty(0), np.arange(n), power, False, design), patterns


class Wild(ResponseScheme):
    """Multiply each residual by a random weight, for errors whose variances differ.

    By row, the residuals are ``e / (1 - h)``, where h is a row's leverage. By cluster they are
    raw, and a cluster's rows share one weight.

    Parameters
    ----------
    weights : {"rademacher", "mammen", "webb"}
        Signs; two values with a third moment of 1; or six values, for very few clusters.
    clusters : array_like, optional
        Each row's cluster.

    Examples
    --------
    >>> np.unique(rs.weights(10, 100, scheme=rs.Wild(), rng=1))
    array([-1.,  1.])
    """

    def __init__(
        self, weights: Literal["rademacher", "mammen", "webb"] = "rademacher", clusters: Any = None
    ) -> None:
        self.weights, self.clusters = choice(weights, "weights", _WILD_VALUES), clusters

    def __repr__(self) -> str:
        return f"Wild({self.weights!r}{', by cluster' * (self.clusters is not None)})"

    def labels(self) -> dict[str, Any]:
        return {} if self.clusters is None else {"clusters": self.clusters}

    def redraw_for(self, rows: Rows, design: Design, most: float) -> tuple[Responses, float]:
        clustered = self.clusters is not None
        owners = dense(rows.labels["clusters"][0]) if clustered else np.arange(rows.sizes[0])
        units = int(owners.max()) + 1
        if clustered and units < 2:
            raise ValueError("clusters has only one cluster, which shows no variance.")
        inner: Sampler
        if self.weights == "webb":
            inner, patterns = with_replacement(6, units), np.inf
        else:
            inner, patterns = flips(
                units, 1, most, _MAMMEN_PROBABILITY if self.weights == "mammen" else 0.5
            )
        values = _WILD_VALUES[self.weights]
        return _responses(inner, values, owners, 1.0 - clustered, clustered, design), patterns
