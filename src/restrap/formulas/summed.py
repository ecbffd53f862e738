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
from restrap.formulas.classical import total as added
from restrap.formulas.direct import Split, rank_window, weighted
from restrap.formulas.expressions import (
    ONE,
    ZERO,
    Expression,
    apply,
    column,
    is_number,
    node,
    position_in,
    translate,
    walk,
    where,
)
from restrap.formulas.machine import POOL
from restrap.formulas.ranks import by_sample, with_plain_ranks
from restrap.formulas.scans import TOP, Scan, is_leaf, is_ranked, varying_rank, without_each
from restrap.kernels.positions import LINEAR

# A replicate is redone from its rows if centring leaves less of a sum than this.
CANCELLED = 2.0**-10
_UNDERFLOWS = 1e-65  # the square of a scaled deviation below this may have lost digits
_REPLICATES = 1  # the "sample" of expressions that have a value for each replicate

Polynomial = dict[Expression, Expression]  # each coefficient's feature, or its fixed number


class Resampling(NamedTuple):
    """What a formula needs to know of a scheme."""

    groups: int
    pooled: bool  # whether rows move between the samples
    regular: bool  # whether every resample has the same sizes
    fixed: int = 0  # the leading columns, which stay while the others are reordered
    permutes: bool = False  # whether the groups together always hold each row once
    flips: bool = False  # whether the one group holds either row i, or row i of the second half
    leaves_one: bool = False  # whether a resample is the data without one row


class Expansion:
    """`values` are expressions in columns of replicates, whose details say what they hold.

    Those are ("sum", group, feature), ("size", group, 0), and ("window" or "scan", group, its
    number). A `NotImplementedError` means that the formula has no such form.
    """

    def __init__(
        self, formulas: Sequence[Expression], resampling: Resampling, counted: bool = False
    ) -> None:
        """With `counted`, plain sums are scans too, which saves drawing each resample again."""
        self.resampling, self._counted = resampling, counted
        pools = [POOL] if resampling.pooled else range(resampling.groups)
        self.features: dict[int, list[Expression]] = {pool: [] for pool in pools}
        self.keys: dict[int, list[Expression]] = {pool: [] for pool in pools}  # to be sorted
        self.l_statistics: list[tuple[int, int, float, int]] = []  # group, key, fraction, kind
        self.scans: list[Scan] = []
        self._summed: dict[Expression, Expression] = {}  # the feature of each plain sum
        self.guards: dict[Expression, None] = {}  # all true where no digits have cancelled
        formulas = with_plain_ranks(formulas) if resampling.fixed else formulas
        if resampling.fixed or (resampling.pooled and not resampling.permutes):
            formulas = by_sample(formulas, resampling.groups)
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

    def guarded(self, values: Sequence[Expression] = ()) -> list[Expression]:
        """Make its values, or others from the same sums, NaN where those have cancelled."""
        sound = functools.reduce(operator.mul, self.guards, ONE)
        return [where(sound, value, np.nan) for value in values or self.values]

    def reads_sizes(self) -> bool:
        parts = walk(self.guarded(), is_number)
        return any(each.operation == "column" and each.detail[0] == "size" for each in parts)

    def pool(self, group: int) -> int:
        return POOL if self.resampling.pooled else group

    def size(self, group: int) -> Expression:
        if self.resampling.regular:
            return programs.parameter(1 + group)
        return node("column", (), ("size", group, 0), _REPLICATES)

    def _moves(self, rows: Expression) -> set[bool]:
        parts = walk([rows], is_number)
        parts += walk(each for each in parts if each.operation == "kept")
        return {
            each.detail >= self.resampling.fixed for each in parts if each.operation == "column"
        }

    def _separate(self, rows: Expression) -> list[tuple[Expression, Expression]]:
        """Write rows as a sum of products of a part that stays and a part that moves."""
        if len(moves := self._moves(rows)) < 2:
            return [(ONE, rows) if True in moves else (rows, ONE)]
        if rows.operation == "where" and rows.operands[2] is ZERO:
            # A value that is not finite spoils the product, and the rows then decide.
            return self._separate((ONE - apply("equal", rows.operands[0], 0)) * rows.operands[1])
        if rows.operation not in ("add", "subtract", "multiply"):
            raise NotImplementedError
        first, second = map(self._separate, rows.operands)
        if rows.operation == "multiply":
            return [(a * c, b * d) for (a, b), (c, d) in itertools.product(first, second)]
        return first + [(a if rows.operation == "add" else -a, b) for a, b in second]

    def total(self, rows: Expression, group: int) -> Expression:
        if rows.sample is None:
            return rows * self.size(group)
        if is_ranked(rows):
            return self._total_of_ranks(rows, group)
        if self._counted:
            return self._scan(Scan(group, rows))
        features = self.features[self.pool(group)]
        if not self.resampling.fixed:
            return node("column", (), ("sum", group, position_in(features, rows)), _REPLICATES)
        terms = []
        for stays, moves in self._separate(rows):
            if stays.sample is None or moves.sample is None:
                terms.append(np.add(*programs.total(stays * moves, group)))
            else:
                position = position_in(features, node("pair", (stays, moves), None, 0))
                terms.append(node("column", (), ("sum", group, position), _REPLICATES))
        if (found := added(terms)).sample is not None:
            self._guard_terms(terms, found)
        return found

    def _scan(self, scan: Scan) -> Expression:
        return node("column", (), ("scan", scan.group, position_in(self.scans, scan)), _REPLICATES)

    def _total_of_ranks(self, rows: Expression, group: int) -> Expression:
        """A factor times a rank has a kernel of its own, as has the jackknife of two ranks."""
        terms = _in_ranks(rows)
        if not terms or max(map(len, terms)) > 1 + self.resampling.leaves_one:
            alone = self.resampling.leaves_one and self.resampling.groups == 1
            return self._scan(Scan(group, (without_each(rows) if alone else None) or rows))
        totals = (
            self._scan(Scan(group, factor, ranks)) if ranks else self.total(factor, group)
            for ranks, factor in terms.items()
        )
        return added(totals)

    def _rank(
        self, each: Expression, x: Expression, y: Expression, weights: Expression
    ) -> Expression:
        """A rank that no resample can change is a feature like any other."""
        resampling, group = self.resampling, each.operands[1].sample or 0
        if is_ranked(x, y, weights):
            raise NotImplementedError
        if group == POOL and resampling.permutes:
            return programs.rank_sum(x, POOL, y, weights, POOL, each.detail)
        if resampling.fixed:
            if len(self._moves(x + y + weights)) > 1:
                raise NotImplementedError
            return programs.rank_sum(x, group, y, weights, group, each.detail)
        if resampling.flips and _is_magnitude(y):
            for rows in y, weights:
                self.guards[programs.mirrored(rows, POOL)] = None
            return programs.rank_sum(x, POOL, y, weights, POOL, each.detail) * 0.5
        return self._pooled(varying_rank(x, y, weights, group, each.detail))

    def _pooled(self, rows: Expression) -> Expression:
        """Permuting leaves alone a rank among all the groups, which is the sum of one in each."""
        first, left = rows, self.resampling.groups - 1
        while first.operation == "add" and first.operands[1].operation == "rank":
            first, left = first.operands[0], left - 1
        if first.operation != "rank" or left or not self.resampling.permutes:
            return rows
        (x, y, weights), inclusive = first.operands, first.detail[1]
        each = [varying_rank(x, y, weights, g, inclusive) for g in range(self.resampling.groups)]
        if rows not in (added(each), added(each[::-1])):
            return rows
        return programs.rank_sum(x, POOL, y, weights, POOL, inclusive)

    def _terms(self, rows: Polynomial, weights: Expression, group: int) -> list[Expression]:
        return [c * self.total(weighted(f, weights), group) for c, f in rows.items()]

    def _guard_terms(self, terms: list[Expression], total: Expression) -> None:
        """Multiplying differences out leaves terms that cancel, unless each one was centred.

        One difference from a number loses no more than the data has. One between rows may.
        """
        if len(terms) > (1 if self.resampling.fixed else 2):
            self.guards[added(map(abs, terms)) * CANCELLED**2 <= abs(total)] = None

    def _sum(self, rows: Polynomial, weights: Expression, group: int) -> Expression:
        return added(self._terms(rows, weights, group))

    def _centred(
        self, rows: Polynomial, weights: Expression, group: int, always: bool
    ) -> tuple[Expression, Polynomial]:
        if list(rows) != [ONE] or is_ranked(rows[ONE], weights):
            return ZERO, rows
        centre = node("centre", (where(weights, rows[ONE], np.nan),), (self.pool(group), always))
        return centre, {ONE: rows[ONE] - centre}

    def _from_centre(self, part: Any, rows: Any, group: int) -> Split | Polynomial:
        """Measure a number such as a median from the centre of the rows that it is set against."""
        if isinstance(part, dict) or part.base is not ZERO or part.offset is ZERO:
            return part
        centre = self._centred(rows, ONE, group, False)[0]
        return Split(centre, part.offset - centre)

    def _scatter(self, x: Polynomial, y: Polynomial, weights: Expression, group: int) -> Expression:
        x, y = (self._centred(rows, weights, group, True)[1] for rows in (x, y))
        terms = self._terms(_product(x, y), weights, group)
        n = self.total(weights, group)
        scatter = n * added(terms) - self._sum(x, weights, group) * self._sum(y, weights, group)
        if x == y:
            size = abs(next(iter(x.values())))
            faint = (size > 0) * (size < _UNDERFLOWS)
            faint = ONE if is_ranked(size) else programs.largest(faint, self.pool(group))
            floor = apply("fma", n * terms[0], CANCELLED, faint * _UNDERFLOWS**2)
            self.guards[floor <= scatter] = None
            self._guard_terms(terms, scatter / n)
        return scatter

    def _window(
        self, each: Expression, rows: Expression, kept: Expression, group: int
    ) -> Expression:
        if is_ranked(rows, kept):
            if each.detail not in ((0, LINEAR), (1, LINEAR)):
                raise NotImplementedError
            signed = operator.neg if each.detail[0] == 0 else lambda value: value
            top = self._scan(Scan(group, where(kept, signed(rows), -np.inf), largest=True))
            return signed(where(top > -np.inf, top, np.nan))
        key = where(kept, rows, np.nan)  # the kernels pass over NaN, so none may be meant
        missing = programs.largest(where(kept, 1 - np.equal(rows, rows), 0), self.pool(group))
        self.guards[ONE - missing] = None
        if self.resampling.fixed:
            if len(self._moves(key)) > 1:
                raise NotImplementedError
            return window_of(key, group, each.detail)
        window = (group, position_in(self.keys[self.pool(group)], key), *each.detail)
        return node(
            "column", (), ("window", group, position_in(self.l_statistics, window)), _REPLICATES
        )

    def _rule(self, each: Expression, *parts: Any) -> Split | Polynomial:
        operation = each.operation
        if operation == "column":
            return {ONE: column(each.detail)}
        if operation == "rank_sum":
            return {ONE: self._rank(each, *(_fixed(_polynomial(part)) for part in parts))}
        if each.sample is not None:
            if operation == "subtract":
                x, y = parts
                parts = self._from_centre(x, y, each.sample), self._from_centre(y, x, each.sample)
            rows = _of_rows(operation, *self._row_operands(each, parts))
            return {ONE: self._pooled(rows[ONE])} if list(rows) == [ONE] else rows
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

    def _row_operands(self, each: Expression, parts: Sequence[Any]) -> list[Polynomial]:
        """Beside ranks, a size that varies is the rank of infinity, so that a scan can use it."""
        rows = [_polynomial(part) for part in parts]
        varying = (o.operation == "size" or o in self._summed for o in each.operands)
        if not any(varying) or not is_ranked(*(f for own in rows for f in own.values())):
            return rows
        for i, operand in enumerate(each.operands):
            if operand.operation == "size" and not self.resampling.regular:
                rows[i] = {ONE: varying_rank(TOP, ZERO, ONE, operand.detail, True)}
            elif operand in self._summed:
                group = operand.operands[0].sample or 0
                rows[i] = {ONE: varying_rank(TOP, ZERO, self._summed[operand], group, True)}
        return rows

    def _reduce(self, each: Expression, group: int, rows: Polynomial, *others: Polynomial) -> Split:
        if each.operation == "range":
            own, pool = _fixed(rows), self.pool(group)
            if is_ranked(own):
                raise NotImplementedError
            return Split(programs.largest(own, pool) + programs.largest(-own, pool))
        weights = _fixed(others[-1]) if others else ONE
        if each.operation == "l_statistic":
            return _split(self._window(each, _fixed(rows), weights, group))
        if each.operation == "scatter":
            for one in rows, others[0]:
                self._scatter(one, one, weights, group)
            return _split(self._scatter(rows, others[0], weights, group))
        if each in self._subtracted:
            self._scatter(rows, rows, weights, group)
        centre, source = ZERO, each.operands[0]
        if each.operation == "mean":
            centre, rows = self._centred(rows, weights, group, each.operands in self._spreads)
        terms = self._terms(rows, weights, group)
        total = added(terms)
        self._guard_terms(terms, total)
        if len(terms) > 1 and source.operation == "multiply" and len(set(source.operands)) == 1:
            self.guards[terms[0] * CANCELLED <= total] = None  # a sum of squared residuals
        if each.operation == "sum":
            if list(rows) == [ONE] and total.sample is not None and not is_ranked(rows[ONE]):
                self._summed[each] = rows[ONE]
            return _split(total)
        offset = total / self.total(weights, group)
        return Split(centre, offset) if offset.sample else Split(centre + offset)


def window_of(key: Expression, group: int, detail: Any) -> Expression:
    """Compute an L-statistic of the data itself, passing over the rows that a mask made NaN."""
    n = programs.count(group)
    if key.operation == "where":
        kept = np.equal(key, key)
        key, n = where(kept, key, np.inf), programs.total(kept, group)[0]
    return programs.window(key, group, *rank_window(node("l_statistic", (), detail), n))


def _is_magnitude(rows: Expression) -> bool:
    """Guess, from its form, that flipping a sign or swapping a pair leaves a value alone."""
    while rows.operation == "where":
        rows = rows.operands[1]
    return rows.operation == "absolute"


def _in_ranks(rows: Expression) -> dict[tuple[Expression, ...], Expression] | None:
    """Write rows as a sum of factors, each times up to two varying ranks, if they are one."""

    def rule(each: Expression, *parts: Polynomial) -> Polynomial:
        if parts:
            return _of_rows(each.operation, *parts)
        return {each: ONE} if each.operation == "rank" else {ONE: each}

    try:
        (terms,) = translate([rows], rule, is_leaf)
    except NotImplementedError:
        return None
    found = {
        () if c is ONE else c.operands if c.operation == "multiply" else (c,): factor
        for c, factor in terms.items()
    }
    return found if all(each.operation == "rank" for ranks in found for each in ranks) else None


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
        divisor = added(c * number for c, number in last.items())
        return _product(first, _polynomial(_split(ONE / divisor)))
    if operation == "divide":
        return {c: feature / _fixed(last) for c, feature in first.items()}
    raise NotImplementedError
