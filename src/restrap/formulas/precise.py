"""A formula to twice double precision with a bound on its error, for telling ties from near misses.

The arithmetic is Dekker's (1971), written out as expressions, so it needs no kernel of its own.
A table of k columns is given as 4k: the leading parts, the trailing parts, the errors, and the
values themselves. Rows are ranked and compared by those, as they are in the fast kernels.
"""

import decimal
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from restrap.formulas import programs
from restrap.formulas.calculus import EPS, carried_error
from restrap.formulas.direct import from_rows, rank_window
from restrap.formulas.expressions import (
    COMPARISONS,
    ONE,
    ZERO,
    Expression,
    apply,
    column,
    expression,
    node,
    translate,
    where,
)
from restrap.formulas.ranks import is_feature
from restrap.kernels.positions import LINEAR

PRECISE_EPS = 2.0**-102
PARTS = 4


class Precise(NamedTuple):
    high: Expression
    low: Expression = ZERO
    error: Expression = ZERO


def _two_sum(
    x: Expression, y: Expression, rest: Expression = ZERO
) -> tuple[Expression, Expression]:
    total = x + y
    taken = total - x
    return total, (x - (total - taken)) + (y - taken) + rest


def _rough(operation: str, x: Precise, y: Precise) -> tuple[Expression, Expression]:
    """Give the value of an operation, and a correction to it."""
    if operation in ("add", "subtract"):
        sign = 1 if operation == "add" else -1
        return _two_sum(x.high, y.high * sign, x.low + y.low * sign)
    if operation == "multiply":
        value = x.high * y.high
        return value, apply("fma", x.high, y.high, -value) + (x.high * y.low + x.low * y.high)
    if operation == "divide":
        value = x.high / y.high
        return value, (apply("fma", -value, y.high, x.high) + (x.low - value * y.low)) / y.high
    value = np.sqrt(x.high)
    return value, (apply("fma", -value, value, x.high) + x.low) / (2 * value)


def _apply(operation: str, *parts: Precise) -> Precise:
    highs, _, errors = zip(*parts, strict=True)
    if operation in ("add", "subtract", "multiply", "divide", "sqrt"):
        value, correction = _rough(operation, parts[0], parts[-1])
        high, low = _two_sum(value, where(np.equal(correction, correction), correction, 0))
        error = carried_error(operation, value, highs, errors, PRECISE_EPS)
        if operation in ("add", "subtract"):
            error += PRECISE_EPS * abs(highs[0])
        return Precise(high, low, error)
    if operation == "where":
        return Precise(*(where(highs[0], *pair) for pair in zip(*parts[1:], strict=True)))
    if operation == "absolute":
        return Precise(abs(highs[0]), where(highs[0] < 0, -1, 1) * parts[0].low, errors[0])
    if operation in ("minimum", "maximum"):
        smaller = _apply("subtract", *parts).high < 0
        return _apply("where", Precise(smaller), *parts[:: 1 if operation == "minimum" else -1])
    value = apply(operation, *highs)
    uncertainties = [abs(part.low) + part.error for part in parts]
    return Precise(value, ZERO, carried_error(operation, value, highs, uncertainties, 2 * EPS))


def _sum(rows: Precise, sample: int) -> Precise:
    if rows.high is ONE:
        return Precise(programs.count(sample))
    (high, rest), n = programs.total(rows.high, sample), programs.count(sample)
    error = rows.error + abs(rows.high) * (PRECISE_EPS * np.sqrt(n))
    low, error = (programs.total(each, sample)[0] for each in (rows.low, error))
    return Precise(*_two_sum(high, rest + low), error)


def _weighted_sum(rows: Precise, weights: Precise, sample: int) -> Precise:
    if weights.high is not ONE:
        rows = _apply("where", weights, _apply("multiply", rows, weights), Precise(ZERO))
    return _sum(rows, sample)


def _mean(rows: Precise, weights: Precise, sample: int) -> Precise:
    return _apply("divide", _weighted_sum(rows, weights, sample), _sum(weights, sample))


def _l_statistic(each: Expression, rows: Precise, kept: Precise, sample: int) -> Precise:
    n, (fraction, kind) = _sum(kept, sample).high, each.detail
    values, (first, length) = where(kept.high, rows.high, np.inf), rank_window(each, n)

    def ranked(rank: Expression) -> Precise:
        value = programs.window(values, sample, rank, ONE + 0 * n)
        own = np.equal(values, value)
        return Precise(value, *(programs.largest(where(own, x, -np.inf), sample) for x in rows[1:]))

    lowest, highest = ranked(np.floor(first)), ranked(-np.floor(1 - first - length))
    if kind == LINEAR:
        position = _apply("multiply", Precise(n - 1), _typed(fraction))
        share = _apply("subtract", position, Precise(np.floor(first)))
        return _apply("add", lowest, _apply("multiply", share, _apply("subtract", highest, lowest)))
    clipped = _apply("minimum", _apply("maximum", rows, lowest), highest)
    tails = _apply("multiply", Precise(first), _apply("add", lowest, highest))
    return _apply(
        "divide", _apply("subtract", _weighted_sum(clipped, kept, sample), tails), Precise(length)
    )


def _rank_sum(
    x: Expression, own: int, y: Expression, weights: Precise, other: int, inclusive: bool
) -> Precise:
    def running(rows: Expression) -> Expression:
        return rows if rows is ZERO else programs.rank_sum(x, own, y, rows, other, inclusive)

    if weights.high is ONE:
        return Precise(running(ONE))
    # Multiples of a coarse enough power of two add up exactly, and what is left over is tiny.
    size = programs.total(abs(weights.high), other)[0]
    step = apply("power_of_two", size) * 2.0**-50
    coarse = np.floor(weights.high / step + 0.5) * step
    rest = (weights.high - coarse) + weights.low
    error = weights.error + abs(rest) * (EPS * programs.count(other))
    return Precise(*_two_sum(running(coarse), running(rest)), running(error))


def _typed(number: float) -> Precise:
    """Take a constant for the short decimal that it prints as, if it is one."""
    if not np.isfinite(number) or number.is_integer():
        return Precise(expression(number))
    low = float(decimal.Decimal(repr(number)) - decimal.Decimal(number))
    eps = PRECISE_EPS if float(f"{number:.12g}") == number else EPS
    return Precise(*map(expression, (number, low, eps * abs(number))))


def precisely(formulas: Sequence[Expression], columns: int) -> list[Expression]:
    """Give the three parts of each value in turn."""

    def plain(rows: Expression) -> Expression:
        def moved(each: Expression, *operands: Expression) -> Expression:
            detail = each.detail + 3 * columns if each.operation == "column" else each.detail
            return node(each.operation, operands, detail, each.sample)

        return from_rows(translate([rows], moved))[0]

    def rule(each: Expression, *parts: Precise) -> Precise:
        operation = each.operation
        sample: Any = each.operands[0].sample if parts else each.detail
        if operation == "constant":
            return _typed(each.detail)
        if operation == "column":
            return Precise(*(column(each.detail + part * columns) for part in range(3)))
        if operation in (*COMPARISONS, "floor") and each.sample is not None and is_feature(each):
            return Precise(plain(each))
        if operation == "rank_sum":
            own, others = map(plain, each.operands[:2])
            other: Any = each.operands[1].sample
            return _rank_sum(own, sample, others, parts[2], other, each.detail)
        if operation == "size":
            return Precise(programs.count(sample))
        if operation == "sum":
            return _sum(parts[0], sample)
        if operation == "mean":
            return _mean(parts[0], parts[1], sample)
        if operation == "scatter":
            # The error of a mean moves all deviations alike, which a sum of products hardly feels.
            means = [_mean(own, parts[2], sample)._replace(error=ZERO) for own in parts[:2]]
            x, y = (_apply("subtract", *pair) for pair in zip(parts, means, strict=False))
            products = _weighted_sum(_apply("multiply", x, y), parts[2], sample)
            return _apply("multiply", _sum(parts[2], sample), products)
        if operation == "range":
            return Precise(np.add(*(programs.largest(parts[0].high * s, sample) for s in (1, -1))))
        if operation == "l_statistic":
            return _l_statistic(each, parts[0], (*parts, Precise(ONE))[1], sample)
        return _apply(operation, *parts)

    return [part for value in translate(formulas, rule) for part in value]
