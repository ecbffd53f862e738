"""Least squares with absorbed effects, on resampled rows.

If whole levels of the main factor are drawn, it may be taken out once, which leaves plain least
squares. Otherwise each replicate is refitted: see `within`.
"""

import dataclasses

import numpy as np

from restrap.compiler import Floats, Floats2, Indices, Ints, empty, kernel, zeros
from restrap.estimators.base import Estimator, Gathered, Reducer
from restrap.estimators.models import Fitter, picked
from restrap.estimators.plain_fits import plain_fitter
from restrap.estimators.refits import Refitted, refits_of, typical_size
from restrap.estimators.regression import from_sums
from restrap.estimators.sandwich import owners_of
from restrap.estimators.within import within_fitter
from restrap.kernels.designs import AbsorbedDesign, Design, fit_within, level_numbers, roots_of
from restrap.kernels.effects import demean, projector_for
from restrap.kernels.factors import Effects, effects_of, is_direct, is_main_nested
from restrap.kernels.lists import columns, gather
from restrap.kernels.selection import middle
from restrap.kernels.symmetric import reciprocal, triangle
from restrap.kernels.vector import get, put
from restrap.schemes.sampler import Sampler, Shape
from restrap.schemes.several import Grouped

_MOST_DUMMIES = 1 << 23  # values that may be written out for the minor factors
_ROUNDING = 2.0**-50  # what subtracting a mean can leave of a value that equals it
# Refits start from the data's residuals. A response this many times further out than is typical
# leaves too few digits in those for a resample that lacks it, so each is fitted from its rows.
_FAR = 2.0**22
_NO_CLUSTERS = np.empty(0, np.int64)


class AbsorbedCoefficients(Refitted):
    absorbed: AbsorbedDesign
    owners: Ints = dataclasses.field(default_factory=lambda: _NO_CLUSTERS)  # each row's cluster

    def design(self) -> Design:
        return self.absorbed

    @kernel
    def coefficients(self, table: Floats2, low: int, high: int) -> Floats:
        own = columns(table, low, high)
        return fit_within(self.absorbed, own, False, empty(0, np.int32)).fitted.coefficients

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        plain = _demeaned(self.absorbed, table, self.owners)
        if plain.size:
            rows = Gathered(self, sampler, table, False)
            return from_sums(rows, plain, plain.shape[0] - 1, False, False, False)
        return refits_of(self, sampler, table)

    @kernel
    def fitter(self, table: Floats2, typical: Indices, starts: Ints) -> Fitter:
        owners = owners_of(starts) if starts.size else self.owners
        plain = _demeaned(self.absorbed, table, owners) if starts.size else table[:0]
        if plain.size:
            return plain_fitter(
                plain, picked(plain, typical), plain.shape[0] - 1, False, False, starts, True
            )
        response = table[table.shape[0] - 1 - self.absorbed.weighted]
        centre, spoilt = middle(response), False
        limit = _FAR * typical_size(response, centre)
        for value in response:
            spoilt |= abs(value - centre) > limit
        within = fit_within(self.absorbed, table, False, typical)
        return within_fitter(within, owners, max(starts.size - 1, 0), 0xFFFF * spoilt)

    def under(self, sampler: Sampler) -> Estimator:
        own, shape = super().under(sampler), sampler.shape
        if isinstance(sampler, Grouped) and not shape.regular and shape.sizes.size == 1:
            return dataclasses.replace(own, owners=sampler.owners.astype(np.int64))  # type: ignore[call-arg]
        return own

    def for_any_rows(self) -> Estimator:
        return dataclasses.replace(self, owners=_NO_CLUSTERS)

    def cost(self, shape: Shape) -> float:
        each = self.absorbed.factors * (2 + self.terms) + self.terms**2 / 8
        return shape.length * each * (0.25 if self.counted else 20)


@kernel
def _demeaned(design: AbsorbedDesign, table: Floats2, owners: Ints) -> Floats2:
    """Give a plain table, with the minor factors as dummies, if that pays; or else an empty one.

    Drawing clusters moves no mean of a level that lies within one. So if the main factor's levels
    do, it is taken out once, and replicates need only the clusters' sums.
    """
    if not owners.size:
        return table[:0]
    effects, n, clusters = effects_of(level_numbers(design, table)), table.shape[1], 0
    terms, levels = table.shape[0] - 1 - design.weighted - design.factors, effects.levels
    for i in range(n):
        clusters = max(clusters, get(owners, i) + 1)
    products = clusters * triangle(terms + levels)
    pays = levels * n <= _MOST_DUMMIES and products <= min(_MOST_DUMMIES, 4 * n * (1 + terms))
    if (levels and not (pays and is_direct(levels, n))) or not is_main_nested(effects, owners):
        return table[:0]
    out = empty((terms + levels + 1, n), np.float64)
    return out[: _demean(design, table, effects, out)]


@kernel
def _demean(design: AbsorbedDesign, table: Floats2, effects: Effects, out: Floats2) -> int:
    """Write the predictors, the dummies that are not redundant and the response, and count them."""
    (height, n), order, minor = out.shape, effects.order, effects.minor
    roots = roots_of(gather(table[table.shape[0] - 1 :], order), design.weighted)
    terms, projector = height - 1 - effects.levels, projector_for(effects, roots, True)
    values, kept, size = zeros((n, 4), np.float64), empty(height, np.int64), 0
    for c in range(height):
        level = c - terms  # which no row has, unless this is a dummy
        put(kept, size, level)
        size += not 0 <= level < effects.levels or reciprocal(projector.factor, level, 0) > 0
    for first in range(0, size, 4):
        for c in range(first, min(first + 4, size)):
            given = table[c if c < terms else terms + design.factors]
            for i in range(n):
                value = 0.0 if terms <= c < size - 1 else get(given, get(order, i))
                for k in range(minor.shape[1]):
                    value += get(minor, i * minor.shape[1] + k) == get(kept, c)
                put(values, 4 * i + c - first, value)
                put(out, c * n + get(order, i), value)
        demean(projector, values)
        demean(projector, values)
        for c in range(first, min(first + 4, size)):
            for i in range(n):  # what is constant within a level must leave exactly nothing
                place, rest = c * n + get(order, i), get(values, 4 * i + c - first)
                rest = rest if abs(rest) > _ROUNDING * abs(get(out, place)) else 0.0
                put(out, place, rest * get(roots, i))
    return size
