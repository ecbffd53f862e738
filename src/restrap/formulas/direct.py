"""A formula as it is computed from a resample's own rows, which is the statistic's definition."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from restrap.formulas import programs
from restrap.formulas.expressions import (
    ONE,
    ZERO,
    Expression,
    apply,
    column,
    is_number,
    translate,
    where,
)
from restrap.kernels.positions import TRIMMED, position


class Split(NamedTuple):
    """A value as a large part and a small one, so that a difference of means keeps its digits."""

    base: Expression
    offset: Expression = ZERO

    @property
    def whole(self) -> Expression:
        return self.base + self.offset


def combine(operation: str, *parts: Split) -> Split:
    """Add or subtract numbers part by part, and apply any other operation to their wholes."""
    if operation not in ("add", "subtract"):
        return Split(apply(operation, *(part.whole for part in parts)))
    first, second = parts
    base, offset = (apply(operation, *pair) for pair in zip(first, second, strict=True))
    if base.sample is None:
        return Split(base, offset)
    return Split(apply(operation, base + first.offset, second.offset))


def weighted(rows: Expression, weights: Expression) -> Expression:
    return rows if weights is ONE else where(weights, rows * weights, 0)


def rank_window(each: Expression, n: Expression) -> tuple[Expression, Expression]:
    """Give the first rank and the length of an L-statistic's window among n values."""
    fraction, kind = each.detail
    if kind == TRIMMED:
        return (cut := np.floor(fraction * n)), n - 2 * cut
    return position(fraction, kind, n), ONE + 0 * n


def _sum(rows: Expression, sample: int) -> Expression:
    return programs.count(sample) if rows is ONE else np.add(*programs.total(rows, sample))


def _mean(rows: Expression, weights: Expression, sample: int) -> Split:
    own, factor = _without_unit(weighted(rows, weights))  # a power of two, so it can wait
    total, remainder = (part * factor for part in programs.total(own, sample))
    n = _sum(weights, sample)
    mean = (total + remainder) / n
    left = (apply("fma", -mean, n, total) + remainder) / n
    left = where(np.equal(left, left), left, 0)
    if weights is ONE:
        return Split(mean, left)
    # Products with the weights round, which must not give equal values a spread about their mean.
    high, low = (programs.largest(where(weights, own, -np.inf), sample) for own in (rows, -rows))
    constant = np.equal(high + low, 0) * np.equal(mean, mean)
    return Split(where(constant, high, mean), where(constant, 0, left))


def _without_unit(rows: Expression) -> tuple[Expression, Expression]:
    """Take apart rows that have been divided by a `unit`. Others have the factor 1."""
    if rows.operation == "multiply":
        own, factor = rows.operands
        if factor.operation == "divide" and factor.operands[1].operation == "power_of_two":
            return (own, factor) if is_number(factor) else (rows, ONE)
    return rows, ONE


def _rule(each: Expression, *parts: Split) -> Split:
    operation, rows = each.operation, [part.whole for part in parts]
    sample: Any = each.operands[0].sample if parts else each.detail
    if operation == "constant":
        return Split(each)
    if operation == "column":
        return Split(column(each.detail))
    if operation == "size":
        return Split(programs.count(sample))
    if operation == "sum":
        return Split(_sum(rows[0], sample))
    if operation == "mean":
        return _mean(rows[0], rows[1], sample)
    if operation == "scatter":
        *pair, weights = rows
        own, factor = _without_unit(pair[0])
        if pair[0] is pair[1] and weights is ONE and own.operation == "column":
            squares, unit = programs.squares(own, sample)
            return Split(programs.count(sample) * (squares * (unit * factor) * (unit * factor)))
        x, y = (combine("subtract", Split(own), _mean(own, weights, sample)).base for own in pair)
        return Split(_sum(weights, sample) * _sum(weighted(x * y, weights), sample))
    if operation == "range" and rows[0].operation == "column":  # which serves only for a `unit`
        return Split(programs.squares(rows[0], sample)[1])
    if operation == "range":
        return Split(programs.largest(rows[0], sample) + programs.largest(-rows[0], sample))
    if operation == "rank_sum":
        x, y, weights = rows
        other: Any = each.operands[1].sample
        return Split(programs.rank_sum(x, sample, y, weights, other, each.detail))
    if operation == "l_statistic":
        values, kept = (*rows, ONE)[:2]
        ranks = rank_window(each, _sum(kept, sample))
        return Split(programs.window(where(kept, values, np.inf), sample, *ranks))
    return combine(operation, *parts)


def from_rows(formulas: Sequence[Expression]) -> list[Expression]:
    return [part.whole for part in translate(formulas, _rule)]
