"""The kinds of least squares: plain, weighted, and with absorbed effects.

A table holds the predictors, each absorbed factor's level numbers, the response, and any weights.
"""

import math

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Indices,
    Ints,
    Record,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.kernels.effects import Projector, add_leverages, projector_for, sweep
from restrap.kernels.factors import Effects, effects_of
from restrap.kernels.least_squares import (
    Fit,
    columns_in,
    first_redundant,
    fit,
    one_minus_leverage,
    scaling_of,
    solve_triangle,
    triangle_of,
)
from restrap.kernels.lists import gather_into
from restrap.kernels.totals import largest, power_of_two
from restrap.kernels.vector import get, put

_ROUNDING = 2.0**-44  # if the effects leave a smaller share of a predictor, it is taken for 0


class Decomposition(Record):
    """A fit, with each row multiplied by the root of its weight."""

    coefficients: Floats
    transform: Floats2  # from coordinates in the orthonormal basis to coefficients
    coordinates: Floats2  # of each row in that basis, and then its residual
    leverage: Floats
    roots: Floats  # of the weights
    size: float  # of the largest response, which says how small a residual is mere rounding
    projector: Projector | None  # of the absorbed effects


class Design(Record):
    intercept: bool
    weighted: bool = False
    factors: int = 0  # that are absorbed

    @kernel
    def decompose(self, table: Floats2, by_row: bool) -> Decomposition:
        """Fit the table. Leverages count absorbed effects only if they are wanted `by_row`."""
        terms, n = table.shape[0] - 1 - self.weighted + self.intercept, table.shape[1]
        fitted = fit(table, 0, n, terms, self.intercept, self.weighted)
        columns = empty((terms + 1, n), np.float64)
        columns_in(fitted.basis, table, columns)
        return _decomposition(self, table, fitted, columns, None)

    @kernel
    def first_redundant(self, table: Floats2) -> int:
        """Find the first term that adds nothing to those before it, or -1."""
        terms = table.shape[0] - 1 - self.weighted + self.intercept
        return first_redundant(table, terms, self.intercept, self.weighted)

    @kernel
    def sizes(self, table: Floats2, clusters: Ints) -> tuple[int, int, int]:
        """Count the rows, parameters and clusters that degrees of freedom go by.

        `clusters` holds each row's, or is empty. As in fixest, rows that are alone in a level are
        dropped, and a factor within clusters counts as 1.
        """
        codes, (height, n), changed = level_numbers(self, table), table.shape, True
        dropped, seen = zeros(n, np.int64), zeros(clusters.size, np.int64)
        for i in range(n if self.weighted else 0):
            dropped[i] = table[height - 1, i] == 0
        while changed:
            changed = False
            for f in range(self.factors):
                changed |= _drop_singletons(codes[f], dropped)
        parameters, rows, count = height - 1 - self.weighted + self.intercept - self.factors, 0, 0
        for f in range(self.factors):
            parameters += _count_effects(codes[f], dropped, clusters) - (f > 0)
        for i in range(n):
            rows += not dropped[i]
            if clusters.size and not dropped[i]:
                count, seen[clusters[i]] = count + 1 - seen[clusters[i]], 1
        return rows, parameters, count


@kernel
def roots_of(table: Floats2, weighted: bool) -> Floats:
    out, given = empty(table.shape[1], np.float64), table[table.shape[0] - 1]
    for i in range(out.size):
        put(out, i, math.sqrt(get(given, i)) if weighted else 1.0)
    return out


@kernel
def divide_by_roots(columns: Floats2, roots: Floats) -> None:
    """Undo the weighting of some columns. A row of no weight stays 0."""
    for at in range(0, columns.size, roots.size):
        for i in range(roots.size):
            put(columns, at + i, get(columns, at + i) / get(roots, i) if get(roots, i) else 0.0)


@kernel
def _decomposition(
    design: Design, table: Floats2, fitted: Fit, columns: Floats2, projector: Projector | None
) -> Decomposition:
    """Complete a fit from its columns. If some term is redundant, those become NaN."""
    terms, n, transform = fitted.coefficients.size, table.shape[1], fitted.basis.transform
    roots, leverage, size = roots_of(table, design.weighted), zeros(n, np.float64), 0.0
    unit = transform.unit if fitted.redundant < 0 else np.nan
    for at in range(0, terms * n, n):
        for i in range(n):
            put(columns, at + i, get(columns, at + i) if fitted.redundant < 0 else np.nan)
            put(leverage, i, get(leverage, i) + get(columns, at + i) ** 2)
    response = table[table.shape[0] - 1 - design.weighted]
    for i in range(n):
        put(columns, terms * n + i, get(columns, terms * n + i) * unit)
        size = max(size, abs(get(response, i)) * get(roots, i))
    return Decomposition(
        fitted.coefficients, transform.matrix, columns, leverage, roots, size, projector
    )


class Within(Record):
    """A fit of what the effects leave of the columns, in the order of the effects' rows."""

    effects: Effects
    roots: Floats  # of the weights
    fitted: Fit
    columns: Floats2  # in its basis


class AbsorbedDesign(Design):
    @kernel
    def decompose(self, table: Floats2, by_row: bool) -> Decomposition:
        within = fit_within(self, table, by_row, empty(0, np.int32))
        (size, n), columns, order = within.columns.shape, within.columns, within.effects.order
        projector, own = projector_for(within.effects, within.roots, by_row), empty(n, np.float64)
        for at in range(0, columns.size, n):  # back into the order of the data
            for i in range(n):
                put(own, get(order, i), get(columns, at + i))
            for i in range(n):
                put(columns, at + i, get(own, i))
                put(own, i, 0.0)
        found = _decomposition(self, table, within.fitted, columns, projector)
        if by_row:
            add_leverages(projector, own)
        for i in range(n if by_row else 0):
            if not math.isnan(one_minus_leverage(own[i])):
                found.leverage[i] += own[i]
            else:  # the effects alone fit this row, so it takes no part
                for j in range(size):
                    columns[j, i] = 0.0
        return found

    @kernel
    def first_redundant(self, table: Floats2) -> int:
        return fit_within(self, table, False, empty(0, np.int32)).fitted.redundant


@inline
def level_numbers(design: Design, table: Array) -> Array:
    last = table.shape[0] - 1 - design.weighted
    return table[last - design.factors : last]


@kernel
def _drop_singletons(codes: Floats, dropped: Ints) -> bool:
    """Mark the rows that are alone in their level, and say whether there were any."""
    counts, changed = zeros(int(largest(codes)) + 1, np.int64), False
    for i in range(codes.size):
        counts[int(codes[i])] += 1 - dropped[i]
    for i in range(codes.size):
        if counts[int(codes[i])] == 1 and not dropped[i]:
            dropped[i], changed = 1, True
    return changed


@kernel
def _count_effects(codes: Floats, dropped: Ints, clusters: Ints) -> int:
    owners, levels, nested = zeros(int(largest(codes)) + 1, np.int64), 0, clusters.size > 0
    for i in range(codes.size):
        if not dropped[i]:
            level, owner = int(codes[i]), clusters[i] + 1 if clusters.size else 1
            levels += owners[level] == 0
            nested &= owners[level] == 0 or owners[level] == owner
            owners[level] = owner
    return 1 if nested else levels


@kernel
def sorted_columns(design: Design, table: Floats2, effects: Effects) -> Floats2:
    """Give the table without its factors, and in the order of their effects."""
    out = empty((table.shape[0] - design.factors, table.shape[1]), np.float64)
    terms = out.shape[0] - 1 - design.weighted
    gather_into(table[:terms], effects.order, out)
    gather_into(table[terms + design.factors :], effects.order, out[terms:])
    return out


@kernel
def fit_within(design: Design, table: Floats2, direct: bool, typical: Indices) -> Within:
    """Unless `typical` is empty, only the rows that stand for themselves in it are fitted."""
    effects, n, weighted = effects_of(level_numbers(design, table)), table.shape[1], design.weighted
    columns = sorted_columns(design, table, effects)
    terms, roots = columns.shape[0] - 1 - weighted, roots_of(columns, weighted)
    before = scaling_of(columns, 0, n, terms, False, weighted)
    noise = empty(terms, np.float64)  # goes by the columns as they were, effects and all
    for c in range(terms):
        total, scale = 0.0, get(before.scales, c)
        for i in range(n):
            total += (get(columns, c * n + i) * get(roots, i) * scale) ** 2
        put(noise, c, _ROUNDING * math.sqrt(total) / scale)
    sweep_columns(effects, roots, direct, columns[: terms + 1])
    held = _sweep_by(typical, effects, roots, columns, terms) if typical.size else columns
    scaling = scaling_of(held, 0, n, terms, False, weighted)
    for c in range(terms):
        put(noise, c, get(noise, c) * get(scaling.scales, c))
    fitted = solve_triangle(scaling, triangle_of(scaling, held, 0, n), noise)
    columns_in(fitted.basis, columns, columns)
    return Within(effects, roots, fitted, columns[: terms + 1])


@kernel
def _sweep_by(
    typical: Indices, effects: Effects, roots: Floats, columns: Floats2, terms: int
) -> Floats2:
    """Take from all rows the effects that the typical ones show. Give a copy of just those rows."""
    own, out = empty(roots.size, np.float64), empty(columns.shape, np.float64)
    for i in range(roots.size):
        own[i] = roots[i] if typical[effects.order[i]] == effects.order[i] else 0.0
    sweep_columns(effects, own, False, columns[: terms + 1])
    for i in range(out.size):
        put(out, i, get(columns, i) if own[i % roots.size] else 0.0)
    return out


@kernel
def sweep_columns(effects: Effects, roots: Floats, direct: bool, columns: Floats2) -> None:
    """Sweep each column twice, since the first time leaves the rounding of large effects."""
    projector, n = projector_for(effects, roots, direct), roots.size
    values = zeros((n, 4), np.float64)
    for first in range(0, columns.shape[0], 4):
        four = columns[first : first + 4]
        for c in range(4):
            own = four[min(c, four.shape[0] - 1)]
            scale = 1 / power_of_two(largest(own))
            for i in range(n):
                put(values, 4 * i + c, get(own, i) * scale)
        sweep(projector, values)
        sweep(projector, values)
        for c in range(four.shape[0]):
            unit = power_of_two(largest(four[c]))
            for i in range(n):
                put(four, c * n + i, get(values, 4 * i + c) * unit)
