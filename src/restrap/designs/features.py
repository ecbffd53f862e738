"""Features: the numbers, a few to a row, whose sums a statistic is a function of."""

from typing import Any, NamedTuple

import numpy as np

from restrap.kernels.compiler import Array, generic, jitable
from restrap.kernels.complements import add_totals, is_dominated
from restrap.kernels.lists import clear, clip_edges, copy_columns, gather, in_order, sum_lists
from restrap.kernels.weighted import sum_weighted

MOST_STORED = 1 << 22  # more than this many values are computed a window at a time, if they can be


@generic
def describe(recipe: Any, table: Array) -> Array:
    """Compute the features (features x rows) of some rows."""
    raise NotImplementedError


class Identity(NamedTuple):
    """The recipe of features that are all stored."""

    def describe(self, table: Array) -> Array:
        return table


class Features(NamedTuple):
    stored: Array  # features x rows, or features x 0 if `recipe` makes them from `table`
    subtracts: bool  # whether a sum may always be found as the difference of two others
    recipe: Any
    table: Array


@jitable
def kept(features: Features, stored: Array) -> Features:
    """Replace the rows' features by those of other units."""
    return Features(stored, features.subtracts, features.recipe, features.table)


@jitable
def columns(array: Array, low: int, high: int) -> Array:
    """Give a C-contiguous ``array[:, low:high]``."""
    if high - low == array.shape[1]:
        return array
    out = np.empty((array.shape[0], high - low), array.dtype)
    copy_columns(array, low, high - low, out, 0)
    return out


@jitable
def _span(features: Features) -> int:
    """Count the rows of a window: a multiple of 256, so that they add up as stored ones would."""
    return features.stored.shape[1] or 256 * (512 // features.stored.shape[0] + 1)


@jitable
def _window(features: Features, low: int, high: int) -> tuple[Array, int]:
    """Give an array that holds some rows' features, and the column where they start."""
    if features.stored.shape[1]:
        return features.stored, low
    return describe(features.recipe, columns(features.table, low, high)), 0


@jitable
def add_weighted(features: Features, units: int, weights: Array, out: Array) -> None:
    span = _span(features)
    for low in range(0, units, span):
        high = min(low + span, units)
        values, first = _window(features, low, high)
        sum_weighted(values, first, weights, low, high - low, low > 0, out)


@jitable
def add_lists(features: Features, rows: Array, edges: Array, out: Array) -> None:
    if features.stored.shape[1]:
        sum_lists(features.stored, rows, edges, False, 0, out)
        return
    span, groups = _span(features), out.shape[0]
    clear(out, features.stored.shape[0])
    for low in range(edges[0], edges[-1], span):
        high = min(low + span, edges[-1])
        values = describe(features.recipe, gather(features.table, rows[low:high]))
        first, inside = clip_edges(edges, groups, low, high)
        sum_lists(values, in_order(1, high - low)[0], inside, True, first, out)


@jitable
def totals(features: Features, low: int, high: int, out: Array) -> None:
    """Add the sums of some rows' features, and of their sizes, to `out` (2 x features)."""
    span = _span(features)
    for start in range(low, high, span):
        end = min(start + span, high)
        values, first = _window(features, start, end)
        add_totals(values, first, first + end - start, out)


@jitable
def may_subtract(features: Features, share: float, compensated: bool = False) -> bool:
    """Say whether the sum over a share of the rows is accurate as a difference of larger sums."""
    if features.stored.shape[1] == 0:
        return False
    ratio = 2.0**-44 if compensated else 2.0**-10
    return features.subtracts or not is_dominated(features.stored, share, ratio, not compensated)
