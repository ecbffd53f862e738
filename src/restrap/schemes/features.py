"""Features: the numbers, a few to a row, whose sums a statistic is a function of."""

from restrap.compiler import (
    Array,
    Floats2,
    Floats3,
    Indices,
    Ints,
    Record,
    inline,
    interpreted,
    kernel,
)
from restrap.kernels.complements import add_totals, is_dominated, is_exact
from restrap.kernels.lists import clear, clip_edges, columns, gather, in_order, sum_lists
from restrap.kernels.weighted import Weights

MOST_STORED = 1 << 22  # more values than this are computed a stretch at a time, if they can be


class Recipe(Record):
    @interpreted
    def describe(self, table: Floats2) -> Floats2:
        """Compute the features (features x rows) of some rows."""
        raise NotImplementedError


class Features(Record):
    stored: Floats2  # features x rows, or features x 0 if `recipe` makes them from `table`
    subtracts: bool  # whether a sum may always be found as the difference of two others
    recipe: Recipe | None
    table: Floats2
    sized: bool = True  # whether the sizes of resamples are wanted too, where they vary


@inline
def rearranged(features: Features, rows: Array) -> Features:
    """Replace what is held of each row: its features, or else what the recipe makes them from."""
    stored = features.stored if features.recipe else rows
    return Features(stored, features.subtracts, features.recipe, rows, features.sized)


@inline
def held(features: Features) -> Array:
    return features.table if features.recipe else features.stored


@inline
def replaced(features: Features, stored: Array) -> Features:
    """Replace the rows' features by those of other units."""
    return Features(stored, features.subtracts, None, stored, features.sized)


@inline
def _stretch(features: Features) -> int:
    """Count the rows computed at once: a multiple of 256, so they add up as stored ones would."""
    return 256 * (512 // features.stored.shape[0] + 1)


@kernel
def _of_stretch(features: Features, low: int, high: int) -> Floats2:
    return features.recipe.describe(columns(features.table, low, high))  # type: ignore[union-attr]


@kernel
def _add_stretch(features: Features, low: int, high: int, weights: Weights, out: Floats2) -> None:
    weights.multiply(_of_stretch(features, low, high), 0, low, high - low, low > 0, out)


@kernel
def add_weighted(features: Features, units: int, weights: Weights, out: Floats2) -> None:
    if not features.recipe:
        weights.multiply(features.stored, 0, 0, units, False, out)
        return
    for low in range(0, units, _stretch(features)):
        _add_stretch(features, low, min(low + _stretch(features), units), weights, out)


@kernel
def _add_listed(features: Features, rows: Indices, edges: Ints, low: int, out: Floats3) -> None:
    values = features.recipe.describe(gather(features.table, rows))  # type: ignore[union-attr]
    first, inside = clip_edges(edges, out.shape[0], low, low + rows.size)
    sum_lists(values, in_order(1, rows.size)[0], inside, True, first, out)


@kernel
def add_lists(features: Features, rows: Indices, edges: Ints, out: Floats3) -> None:
    if not features.recipe:
        sum_lists(features.stored, rows, edges, False, 0, out)
        return
    stretch, end = _stretch(features), edges[edges.size - 1]
    clear(out, features.stored.shape[0])
    for low in range(edges[0], end, stretch):
        _add_listed(features, rows[low : min(low + stretch, end)], edges, low, out)


@kernel
def totals(features: Features, low: int, high: int, out: Floats2) -> None:
    """Add the sums of some rows' features, and of their sizes, to `out` (2 x features)."""
    if not features.recipe:
        add_totals(features.stored, low, high, out)
    elif high - low <= _stretch(features):
        add_totals(_of_stretch(features, low, high), 0, high - low, out)
    else:
        totals(features, low, (low + high) // 2, out)
        totals(features, (low + high) // 2, high, out)


@kernel
def may_subtract(features: Features, share: float, compensated: bool) -> bool:
    """Say whether the sum over a share of the rows is accurate as a difference of larger sums."""
    if features.recipe:
        return False
    stored, ratio = features.stored, 2.0**-44 if compensated else 2.0**-10
    return (
        features.subtracts
        or is_exact(stored)
        or not is_dominated(stored, share, ratio, not compensated)
    )
