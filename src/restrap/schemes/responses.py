"""Schemes for regression that keep the predictors and redraw the errors."""

from typing import Any

import numpy as np

from restrap.designs.drawn import drawn
from restrap.designs.flipped import flipped
from restrap.designs.grouped import cluster_starts
from restrap.designs.protocol import one_group
from restrap.designs.responses import MAMMEN_CHANCE, WILD_VALUES, Listed, Responses, Tossed
from restrap.inputs.arguments import choice, flag
from restrap.kernels.compiler import Array
from restrap.kernels.labels import dense, members_of
from restrap.schemes.base import Rows, Scheme, coin_flips, orders


def _design(
    chooser: Any, values: Array, owners: Array, power: float, clustered: bool, intercept: bool
) -> Responses:
    inner, n = chooser.design.shape, owners.size
    shape = one_group(n, n, inner.tile, inner.length)
    starts = cluster_starts(owners, inner.length)
    return Responses(
        shape, chooser, values, owners, starts, members_of(owners), power, clustered, intercept
    )


def unchanged(design: Responses) -> Responses:
    """Give the design whose every replicate is the data."""
    chooser = Tossed(flipped(design.starts.size - 1, 1, False, 0.5))
    return design._replace(chooser=chooser, values=np.ones(2), power=0.0)


class ResponseScheme(Scheme):
    responses = True

    def redraw(self, rows: Rows, intercept: bool, most: float) -> tuple[Responses, float]:
        """Give the design and the number of patterns; enumerate if there are at most `most`."""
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
    'percentile'
    """

    def __init__(self, replace: bool = True) -> None:
        self.replace = flag(replace, "replace")

    def __repr__(self) -> str:
        return "Residuals()" if self.replace else "Residuals(replace=False)"

    def redraw(self, rows: Rows, intercept: bool, most: float) -> tuple[Responses, float]:
        (n,) = rows.sizes
        inner, ways = (drawn(n, n), np.inf) if self.replace else orders(n, None, most)
        power = 0.5 * self.replace
        return _design(Listed(inner), np.empty(0), np.arange(n), power, False, intercept), ways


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

    def __init__(self, weights: str = "rademacher", clusters: Any = None) -> None:
        self.weights, self.clusters = choice(weights, "weights", WILD_VALUES), clusters

    def __repr__(self) -> str:
        return f"Wild({self.weights!r}{', by cluster' * (self.clusters is not None)})"

    def labels(self) -> dict[str, Any]:
        return {} if self.clusters is None else {"clusters": self.clusters}

    def redraw(self, rows: Rows, intercept: bool, most: float) -> tuple[Responses, float]:
        clustered = self.clusters is not None
        owners = dense(rows.labels["clusters"][0]) if clustered else np.arange(rows.sizes[0])
        units = int(owners.max()) + 1
        if clustered and units < 2:
            raise ValueError("clusters has only one cluster, which shows no variance.")
        if self.weights == "webb":
            chooser, ways = Listed(drawn(6, units)), np.inf
        else:
            coins, ways = coin_flips(
                units, 1, most, MAMMEN_CHANCE if self.weights == "mammen" else 0.5
            )
            chooser = Tossed(coins)  # type: ignore[assignment]
        values = WILD_VALUES[self.weights]
        return _design(chooser, values, owners, 1.0 - clustered, clustered, intercept), ways
