"""A formula as a function of sums of features, which is what the fast kernels compute.

A mean is written as a centre, which is the same in every resample, plus an offset. An expression
of rows is then a polynomial: features of the data, each times a coefficient that varies between
resamples. So ``x - x.mean()`` comes out as a centred feature, and its powers lose no digits.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from restrap.formulas import programs
from restrap.formulas.direct import Split, rank_window, weighted
from restrap.formulas.expressions import (
    ONE,
    ZERO,
    Expression,
    apply,
    column,
    node,
    translate,
    walk,
    where,
)
from restrap.formulas.machine import POOL

CANCELLED = (
    2.0**-10
)  # a replicate is redone from its rows if centring leaves less of a sum than this
_UNDERFLOWS = 1e-65  # the square of a scaled deviation below this may have lost digits
_REPLICATES = 1  # the "sample" of expressions that have a value for each replicate

Polynomial = dict[Expression, Expression]  # each coefficient's feature, or its fixed number


class Resampling(NamedTuple):
    """What a formula needs to know of a scheme."""

    groups: int
    pooled: bool  # whether rows move between the samples
    regular: bool  # whether every resample has the same sizes
    fixed: int = 0  # the leading columns, which stay while the others are reordered


class Expansion:
    """`values` are expressions in columns of replicates, whose details say what they hold.

    Those are ("sum", group, feature), ("size", group, 0) and ("window", group, its number). A
    `NotImplementedError` means that the formula has no such form.
    """

    def __init__(self, formulas: Sequence[Expression], resampling: Resampling) -> None:
        self.resampling = resampling
        pools = [POOL] if resampling.pooled else range(resampling.groups)
        self.features: dict[int, list[Expression]] = {pool: [] for pool in pools}
        self.keys: dict[int, list[Expression]] = {pool: [] for pool in pools}  # to be sorted
        self.windows: list[tuple[int, int, float, bool]] = []  # group, key, fraction, trims
        self.guards: dict[Expression, None] = {}  # all true where no digits have cancelled
        parts = walk(formulas)
        inside = walk(each for each in parts if each.sample is not None)
        spreads = [
            (x, each.operands[2])
            for each in parts
            if each.operation == "scatter"
            for x in each.operands[:2]
        ]
        self._subtracted = {each for each in inside if each.operation == "mean"}
        self._spreads = {*spreads, *(each.operands for each in self._subtracted)}
        self.values = [each.whole for each in translate(formulas, self._rule)]

    def guarded(self) -> list[Expression]:
        sound = functools.reduce(operator.mul, self.guards, ONE)
        return [where(sound, value, np.nan) for value in self.values]

    def pool(self, group: int) -> int:
        return POOL if self.resampling.pooled else group

    def size(self, group: int) -> Expression:
        if self.resampling.regular:
            return programs.parameter(1 + group)
        return node("column", (), ("size", group, 0), _REPLICATES)

    def _moves(self, rows: Expression) -> set[bool]:
        columns = (
            each
            for each in walk([rows], lambda each: each.sample is None)
            if each.operation == "column"
        )
        return {each.detail >= self.resampling.fixed for each in columns}

    def _separate(self, rows: Expression) -> list[tuple[Expression, Expression]]:
        """Write rows as a sum of products of a part that stays and a part that moves."""
        if len(moves := self._moves(rows)) < 2:
            return [(ONE, rows) if True in moves else (rows, ONE)]
        if rows.operation not in ("add", "subtract", "multiply"):
            raise NotImplementedError
        first, second = map(self._separate, rows.operands)
        if rows.operation == "multiply":
            return [(a * c, b * d) for (a, b), (c, d) in itertools.product(first, second)]
        return first + [(a if rows.operation == "add" else -a, b) for a, b in second]

    def _total(self, rows: Expression, group: int) -> Expression:
        if rows.sample is None:
            return rows * self.size(group)
        features = self.features[self.pool(group)]
        if not self.resampling.fixed:
            return node("column", (), ("sum", group, _position(features, rows)), _REPLICATES)
        total = ZERO
        for stays, moves in self._separate(rows):
            if stays.sample is None or moves.sample is None:
                total += np.add(*programs.total(stays * moves, group))
            else:
                position = _position(features, node("pair", (stays, moves), None, 0))
                total += node("column", (), ("sum", group, position), _REPLICATES)
        return total

    def _terms(self, rows: Polynomial, weights: Expression, group: int) -> list[Expression]:
        return [c * self._total(weighted(f, weights), group) for c, f in rows.items()]

    def _sum(self, rows: Polynomial, weights: Expression, group: int) -> Expression:
        return sum(self._terms(rows, weights, group), ZERO)

    def _centred(
        self, rows: Polynomial, weights: Expression, group: int, always: bool
    ) -> tuple[Expression, Polynomial]:
        if list(rows) != [ONE]:
            return ZERO, rows
        centre = node("centre", (where(weights, rows[ONE], np.nan),), (self.pool(group), always))
        return centre, {ONE: rows[ONE] - centre}

    def _scatter(self, x: Polynomial, y: Polynomial, weights: Expression, group: int) -> Expression:
        x, y = (self._centred(rows, weights, group, True)[1] for rows in (x, y))
        terms = self._terms(_product(x, y), weights, group)
        n = self._total(weights, group)
        scatter = n * sum(terms, ZERO) - self._sum(x, weights, group) * self._sum(y, weights, group)
        if x == y:
            size = abs(next(iter(x.values())))
            faint = programs.largest((size > 0) * (size < _UNDERFLOWS), self.pool(group))
            floor = apply("fma", n * terms[0], CANCELLED, faint * _UNDERFLOWS**2)
            self.guards[floor <= scatter] = None
        return scatter

    def _window(self, each: Expression, rows: Expression, group: int) -> Expression:
        if self.resampling.fixed and len(self._moves(rows)) == 1:
            return programs.window(rows, group, *rank_window(each, programs.count(group)))
        if self.resampling.fixed or len(each.operands) > 1:
            raise NotImplementedError
        window = (group, _position(self.keys[self.pool(group)], rows), *each.detail)
        return node("column", (), ("window", group, _position(self.windows, window)), _REPLICATES)

    def _rule(self, each: Expression, *parts: Any) -> Split | Polynomial:
        operation = each.operation
        if operation == "column":
            return {ONE: column(each.detail)}
        if operation == "rank_sum":
            raise NotImplementedError
        if each.sample is not None:
            return _of_rows(operation, *map(_polynomial, parts))
        if operation == "constant":
            return Split(each)
        if operation == "size":
            return _split(self.size(each.detail))
        group = each.operands[0].sample
        if group is None:
            if operation in ("add", "subtract"):
                return Split(*(apply(operation, *pair) for pair in zip(*parts, strict=True)))
            return _split(apply(operation, *(part.whole for part in parts)))
        return self._reduce(each, group, *map(_polynomial, parts))

    def _reduce(self, each: Expression, group: int, rows: Polynomial, *others: Polynomial) -> Split:
        if each.operation == "range":
            own, pool = _fixed(rows), self.pool(group)
            return Split(programs.largest(own, pool) + programs.largest(-own, pool))
        if each.operation == "l_statistic":
            return _split(self._window(each, _fixed(rows), group))
        weights = _fixed(others[-1]) if others else ONE
        if each.operation == "scatter":
            for own in rows, others[0]:
                self._scatter(own, own, weights, group)
            return _split(self._scatter(rows, others[0], weights, group))
        if each in self._subtracted:
            self._scatter(rows, rows, weights, group)
        centre, source = ZERO, each.operands[0]
        if each.operation == "mean":
            centre, rows = self._centred(rows, weights, group, each.operands in self._spreads)
        terms = self._terms(rows, weights, group)
        total = sum(terms, ZERO)
        if len(terms) > 1 and source.operation == "multiply" and len(set(source.operands)) == 1:
            self.guards[terms[0] * CANCELLED <= total] = None  # a sum of squared residuals
        if each.operation == "sum":
            return _split(total)
        offset = total / self._total(weights, group)
        return Split(centre, offset) if offset.sample else Split(centre + offset)


def _position(items: list[Any], item: Any) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


def _split(number: Expression) -> Split:
    """Here the base is the same in every resample, and the offset is not."""
    return Split(number) if number.sample is None else Split(ZERO, number)


def _polynomial(part: Split | Polynomial) -> Polynomial:
    if isinstance(part, dict):
        return part
    if part.offset is ZERO:
        return {ONE: part.base}
    return {part.offset: ONE} if part.base is ZERO else {ONE: part.base, part.offset: ONE}


def _fixed(rows: Polynomial) -> Expression:
    if list(rows) != [ONE]:
        raise NotImplementedError
    return rows[ONE]


def _product(first: Polynomial, second: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for (a, x), (b, y) in itertools.product(first.items(), second.items()):
        coefficient, feature = b * a if b * a in product else a * b, x * y
        known = product.get(coefficient, ZERO)
        product[coefficient] = feature + known
    if len(product) > 64:
        raise NotImplementedError
    return product


def _of_rows(operation: str, *parts: Polynomial) -> Polynomial:
    first, last = parts[0], parts[-1]
    if all(list(part) == [ONE] for part in parts):
        return {ONE: apply(operation, *(part[ONE] for part in parts))}
    if operation in ("add", "subtract", "where"):
        condition, (first, last) = [_fixed(part) for part in parts[:-2]], parts[-2:]
        return {
            c: apply(operation, *condition, first.get(c, ZERO), last.get(c, ZERO))
            for c in first | last
        }
    if operation == "multiply":
        return _product(first, last)
    if operation == "divide" and all(each.sample is None for each in last.values()):
        divisor = sum((c * number for c, number in last.items()), ZERO)
        return _product(first, _polynomial(_split(1 / divisor)))
    if operation == "divide":
        return {c: feature / _fixed(last) for c, feature in first.items()}
    raise NotImplementedError
