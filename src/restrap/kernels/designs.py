"""The kinds of least squares: plain, weighted, and with absorbed effects.

A table holds the predictors, each absorbed factor's level numbers, the response, and any weights.
"""

import math

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Ints, Record, empty, inline, kernel, zeros
from restrap.kernels.effects import (
    MOST_FACTORISED,
    Effects,
    Projector,
    add_leverages,
    count_levels,
    effects_of,
    number_levels,
    projector_of,
    sweep,
)
from restrap.kernels.least_squares import basis, fit, leverages, one_minus_leverage
from restrap.kernels.orthogonal import (
    ROUNDING,
    Whitening,
    add_multiple,
    coefficients_of,
    inner_product,
    length_of,
    orthonormalise,
)
from restrap.kernels.totals import power_of_two
from restrap.kernels.vector import get, put, splat, store


class Decomposition(Record):
    """A fit, with each row multiplied by the root of its weight."""

    coefficients: Floats
    transform: Floats2  # from coordinates in the orthonormal basis to coefficients
    coordinates: Floats2  # of each row in that basis, and then its residual
    leverage: Floats
    roots: Floats  # of the weights; or none, if there are neither weights nor effects
    size: float  # of the largest response, which says how small a residual is mere rounding
    projector: Projector | None  # of the absorbed effects


class Design(Record):
    intercept: bool
    weighted: bool = False

    @kernel
    def decompose(self, table: Floats2, by_row: bool) -> Decomposition:
        """Fit the table. Leverages count absorbed effects only if they are wanted `by_row`."""
        return _decompose(table, self.intercept, empty(0, np.float64))

    @kernel
    def sizes(self, table: Floats2, clusters: Ints) -> tuple[int, int, int]:
        """Count the rows, parameters and clusters that degrees of freedom go by.

        `clusters` holds each row's, or is empty.
        """
        rows, count = _count(_weightless(self, table), clusters)
        return rows, table.shape[0] - 1 - self.weighted + self.intercept, count

    def check_rows(self, table: Array) -> None:
        """Refuse data whose leverages would take too long."""


@kernel
def _weightless(design: Design, table: Floats2) -> Ints:
    out = zeros(table.shape[1], np.int64)
    for i in range(out.size if design.weighted else 0):
        out[i] = table[table.shape[0] - 1, i] == 0
    return out


@kernel
def _count(dropped: Ints, clusters: Ints) -> tuple[int, int]:
    """Count the rows that are left, and their clusters."""
    seen, rows, count = zeros(clusters.size, np.int64), 0, 0
    for i in range(dropped.size):
        rows += not dropped[i]
        if clusters.size and not dropped[i]:
            count += 1 - seen[clusters[i]]
            seen[clusters[i]] = 1
    return rows, count


@inline
def largest(values: Array) -> float:
    top = 0.0
    for i in range(values.size):
        top = max(top, abs(get(values, i)))
    return top


@kernel
def _decompose(table: Floats2, intercept: bool, roots: Floats) -> Decomposition:
    fitted, size = fit(table, 0, table.shape[1], intercept), largest(table[table.shape[0] - 1])
    rows = basis(fitted, table, 0, table.shape[1])
    return Decomposition(
        fitted.coefficients, fitted.transform, rows, leverages(rows), roots, size, None
    )


@kernel
def weights_of(table: Floats2, weighted: bool) -> Floats:
    """Give the rows' weights, scaled to be near 1."""
    given, out = table[table.shape[0] - 1], empty(table.shape[1], np.float64)
    scale = 1 / power_of_two(largest(given)) if weighted else 0.0
    for i in range(out.size):
        put(out, i, get(given, i) * scale if weighted else 1.0)
    return out


@inline
def _roots(weights: Array) -> Array:
    out = empty(weights.size, np.float64)
    for i in range(out.size):
        put(out, i, math.sqrt(get(weights, i)))
    return out


@kernel
def scaled_by_weights(table: Floats2, intercept: bool) -> Floats2:
    """Give the table whose plain fit, through the origin, is this one's weighted fit."""
    (height, n), first = table.shape, int(intercept)
    roots, out = _roots(table[height - 1]), empty((first + height - 1, n), np.float64)
    for c in range(out.shape[0]):
        for i in range(n):
            value = get(table, (c - first) * n + i) if c >= first else 1.0
            put(out, c * n + i, value * get(roots, i))
    return out


class WeightedDesign(Design):
    @kernel
    def decompose(self, table: Floats2, by_row: bool) -> Decomposition:
        roots = _roots(table[table.shape[0] - 1])
        return _decompose(scaled_by_weights(table, self.intercept), False, roots)


class Within(Record):
    """A fit of what the effects leave of the columns, in the order of the effects' rows."""

    effects: Effects
    weights: Floats
    whitening: Whitening
    estimate: Floats  # in the orthonormal basis
    residuals: Floats


class AbsorbedDesign(Design):
    factors: int = 1

    @kernel
    def decompose(self, table: Floats2, by_row: bool) -> Decomposition:
        found, n = fit_within(self, table, by_row), table.shape[1]
        whitening, order = found.whitening, found.effects.order
        projector = projector_for(found.effects, found.weights, by_row)
        (terms, rank), roots = whitening.transform.shape, _roots(weights_of(table, self.weighted))
        rows, transform = empty((terms + 1, n), np.float64), empty((terms, terms), np.float64)
        coefficients, size = coefficients_of(whitening, found.estimate), 0.0
        for j in range(terms + 1):
            own = whitening.basis[j] if j < rank else found.residuals
            for i in range(n):
                value = get(own, i) * get(roots, get(order, i)) if rank == terms else np.nan
                put(rows, j * n + get(order, i), value)
        for j in range(terms):
            for k in range(terms):
                transform[j, k] = whitening.transform[j, k] if rank == terms else np.nan
        leverage, own = leverages(rows), zeros(n, np.float64)
        if by_row:
            add_leverages(projector, own)
        for i in range(n):
            size = max(size, abs(table[terms + self.factors, i]) * roots[i])
            if not math.isnan(one_minus_leverage(own[i])):
                leverage[i] += own[i]
            else:  # the effects alone fit this row, so it takes no part
                for j in range(terms + 1):
                    rows[j, i] = 0.0
        return Decomposition(coefficients, transform, rows, leverage, roots, size, projector)

    @kernel
    def sizes(self, table: Floats2, clusters: Ints) -> tuple[int, int, int]:
        """As in fixest: singletons are dropped, and a factor within clusters counts as 1."""
        codes, (n, factors) = level_numbers(self, table), (table.shape[1], self.factors)
        dropped, changed = _weightless(self, table), True
        while changed:
            changed = False
            for f in range(factors):
                changed |= _drop_singletons(codes[f], dropped)
        parameters = table.shape[0] - 1 - self.weighted - factors - (factors - 1)
        for f in range(factors):
            numbers, most = number_levels(codes[f])
            owners, levels, nested = zeros(most, np.int64), 0, clusters.size > 0
            for i in range(n):
                if not dropped[i]:
                    owner = clusters[i] + 1 if clusters.size else 1
                    levels += owners[numbers[i]] == 0
                    nested &= owners[numbers[i]] == 0 or owners[numbers[i]] == owner
                    owners[numbers[i]] = owner
            parameters += 1 if nested else levels
        rows, count = _count(dropped, clusters)
        return rows, parameters, count

    def check_rows(self, table: Array) -> None:
        last = len(table) - 1 - self.weighted
        counts = sorted(count_levels(codes) for codes in table[last - self.factors : last])
        if sum(counts[:-1]) > MOST_FACTORISED:
            raise ValueError(
                f"scheme redraws single rows, which needs their leverages, and those allow at most "
                f"{MOST_FACTORISED:,} absorbed levels beside the largest factor's, not "
                f"{sum(counts[:-1]):,}. Use Wild(clusters=...)."
            )


@inline
def level_numbers(design: AbsorbedDesign, table: Array) -> Array:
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
def sorted_weights(design: AbsorbedDesign, table: Floats2, effects: Effects) -> Floats:
    given, out = table[table.shape[0] - 1], empty(table.shape[1], np.float64)
    scale, order = 1 / power_of_two(largest(given)), effects.order
    for i in range(out.size):
        put(out, i, get(given, get(order, i)) * scale if design.weighted else 1.0)
    return out


@kernel
def projector_for(effects: Effects, weights: Floats, direct: bool) -> Projector:
    """Join effects to one set of weights."""
    copies = empty((weights.size, 4), np.float64)
    for i in range(weights.size):
        store(copies, 4 * i, splat(get(weights, i), 4))
    return projector_of(effects, copies, direct or is_direct(effects.levels, weights.size))


@inline
def is_direct(levels: int, rows: int) -> bool:
    """Say whether factorising the minor levels' system is quicker than iterating on it."""
    return levels <= 64 or (levels <= MOST_FACTORISED and levels**3 <= 200 * rows)


@kernel
def fit_within(design: AbsorbedDesign, table: Floats2, direct: bool) -> Within:
    effects, n = effects_of(level_numbers(design, table)), table.shape[1]
    terms, order = table.shape[0] - 1 - design.weighted - design.factors, effects.order
    weights, columns = sorted_weights(design, table, effects), empty((terms + 1, n), np.float64)
    noise = empty(terms + 1, np.float64)
    for c in range(terms + 1):
        given = table[c if c < terms else c + design.factors]
        for i in range(n):
            put(columns, c * n + i, get(given, get(order, i)))
        noise[c] = ROUNDING * length_of(columns[c], weights)
    _sweep_all(effects, weights, direct, columns)
    whitening, residuals = orthonormalise(columns[:terms], weights, noise), columns[terms]
    estimate = empty(whitening.basis.shape[0], np.float64)
    for k in range(estimate.size):
        estimate[k] = inner_product(whitening.basis[k], residuals, weights)
        add_multiple(residuals, -estimate[k], whitening.basis[k])
    return Within(effects, weights, whitening, estimate, residuals)


@kernel
def _sweep_all(effects: Effects, weights: Floats, direct: bool, columns: Floats2) -> None:
    projector = projector_for(effects, weights, direct)
    for c in range(0, columns.shape[0], 4):
        _sweep_columns(projector, columns[c : c + 4])


@kernel
def _sweep_columns(projector: Projector, columns: Floats2) -> None:
    """Sweep up to four columns twice, since the first time leaves the rounding of large effects."""
    count, n = columns.shape
    values = zeros((n, 4), np.float64)
    for c in range(count):
        scale = 1 / power_of_two(largest(columns[c]))
        for i in range(n):
            put(values, 4 * i + c, get(columns, c * n + i) * scale)
    sweep(projector, values)
    sweep(projector, values)
    for c in range(count):
        unit = power_of_two(largest(columns[c]))
        for i in range(n):
            put(columns, c * n + i, get(values, 4 * i + c) * unit)


@kernel
def first_absorbed(design: AbsorbedDesign, table: Floats2) -> int:
    """Find the first predictor that adds nothing to the effects and those before it, or -1."""
    return fit_within(design, table, False).whitening.redundant
