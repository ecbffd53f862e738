"""Sums and maxima, over a resample's rows, of expressions in ranks that vary between resamples.

The data is sorted once. A resample's rank sums are then running totals of its counts in that
order, which `estimators.scans` finds for sixteen replicates at a time.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restrap.compiler import Ints, Ints2, Record
from restrap.formulas import programs
from restrap.formulas.expressions import (
    COMPARISONS,
    ONE,
    ZERO,
    Expression,
    apply,
    expression,
    is_number,
    node,
    position_in,
    translate,
    walk,
    where,
)
from restrap.formulas.machine import POOL, Program

TOP = expression(np.inf)  # whose rank sum is the weight of all the rows
FACTOR, RANK = range(2)  # what a register of a `Sheet` is loaded from


def varying_rank(
    x: Expression, y: Expression, weights: Expression, group: int, inclusive: bool
) -> Expression:
    """Stand for a rank sum among the rows that one group of a resample holds."""
    return node("rank", (x, y, weights), (group, inclusive), 0)


def is_ranked(*rows: Expression) -> bool:
    return any(each.has_rank for each in rows)


class Scan(NamedTuple):
    """The total or the `largest` of some `rows`, times any `ranks` that have been factored out.

    Under the jackknife of rows, a total that has no ranks at all holds values of `without_each`.
    """

    group: int
    rows: Expression
    ranks: tuple[Expression, ...] = ()
    largest: bool = False


def without_each(rows: Expression) -> Expression | None:
    """Give, for each row of the one sample, the total of `rows` once that row has been left out.

    This needs ranks of a single key, whose weights are 0 or 1. Leaving a row out then lowers the
    ranks of all the rows above it in one of a few ways, and the changes add up as a rank sum does.
    """
    ranks = [each for each in walk([rows], is_leaf) if each.operation == "rank"]
    (key, _, _), (_, inclusive) = ranks[0].operands, ranks[0].detail
    masks = list(dict.fromkeys(r.operands[2] for r in ranks if r.operands[2] is not ONE))
    if len(masks) > 2 or any(mask.operation not in COMPARISONS for mask in masks):
        return None
    if any((*r.operands[:2], r.detail[1]) != (key, key, inclusive) for r in ranks):
        return None

    def lowered(by: dict[Expression, int]) -> Expression:
        def rule(each: Expression, *operands: Expression) -> Expression:
            if each.operation != "rank":
                return apply(each.operation, *operands) if operands else each
            weights = each.operands[2]
            rank = programs.rank_sum(key, POOL, key, weights, POOL, inclusive)
            return rank - by.get(weights, 0)

        return translate([rows], rule, is_leaf)[0]

    whole, change = lowered({}), ZERO
    for held in itertools.product((0, 1), repeat=len(masks)):
        by = dict(zip(masks, held, strict=True))
        after = lowered({ONE: 1, **by})
        above = programs.rank_sum(-key, POOL, -key, after - whole, POOL, inclusive)
        alike = math.prod((apply("equal", *pair) for pair in by.items()), start=ONE)
        change = where(alike, above - (after if inclusive else whole), change)
    return where(apply("equal", key, key), np.add(*programs.total(whole, POOL)) + change, np.nan)


def is_leaf(each: Expression) -> bool:
    """Say whether an expression is a rank, or a factor."""
    return each.operation == "rank" or not is_ranked(each)


class Sheet(Record):
    """A program whose registers hold sixteen rows of sixteen replicates."""

    group: int
    mask: int  # a factor that is 0 in the rows that add nothing
    leader: int  # the rank in whose order the rows are taken, or -1
    program: Program  # of one step, which stores each scan's rows in the place of its number
    maxima: Ints  # for each scan, whether it asks for the largest


class Scans(Record):
    """Factors are the parts that are the same in every resample, and are stored row by row."""

    count: int
    factors: int
    orders: Ints2  # group, the factor that is sorted, and that of the weights
    ranks: Ints2  # order, group and factor that are ranked in it, and whether ties count
    products: Ints2  # scan, group, factor, and two ranks, for either of which -1 stands for none
    numbers: Ints  # the factors that are the same in every row, and are the sheets' parameters
    sheets: list[Sheet]


def lower(scans: Sequence[Scan]) -> tuple[Scans, list[Expression]]:
    """Give the tables and programs of some scans, and their factors."""
    factors: list[Expression] = []
    orders: list[tuple[int, ...]] = []
    ranks: list[tuple[int, ...]] = []
    numbers: list[int] = []

    def rank(each: Expression, group: int) -> int:
        x, y, weights = (position_in(factors, operand) for operand in each.operands)
        order = position_in(orders, (each.detail[0], y, weights))
        return position_in(ranks, (order, group, x, each.detail[1]))

    def loaded(rows: Expression, group: int) -> Expression:
        def rule(each: Expression, *operands: Expression) -> Expression:
            if operands:
                return apply(each.operation, *operands)
            if each.operation == "constant":
                return each
            if is_number(each):
                return programs.parameter(position_in(numbers, position_in(factors, each)))
            if each.operation == "rank":
                return node("column", (), (RANK, rank(each, group), 0), 0)
            return node("column", (), (FACTOR, position_in(factors, each), 0), 0)

        return translate(translate([rows], _absorb_size, is_leaf), rule, is_leaf)[0]

    products, stores = [], dict[tuple[int, int], list[Expression]]()
    for number, (group, rows, factored, largest) in enumerate(scans):
        if not largest and not is_ranked(rows):
            pair = [*(rank(each, group) for each in factored), -1, -1][:2]
            products.append((number, group, position_in(factors, rows), *pair))
            continue
        mask = ONE
        if rows.operation == "where" and rows.operands[2] is ZERO and not largest:
            mask, rows = (ONE, rows) if is_ranked(rows.operands[0]) else rows.operands[:2]
        store = node("store", (loaded(rows, group),), (0, number, 0))
        stores.setdefault((group, position_in(factors, mask)), []).append(store)
    maxima = np.array([scan.largest for scan in scans], np.int64)
    sheets = [
        Sheet(*key, _leader(own), _assembled(own, len(numbers)), maxima)
        for key, own in stores.items()
    ]
    tables = (
        programs.table_of(orders, 3),
        programs.table_of(ranks, 4),
        programs.table_of(products, 5),
    )
    return Scans(len(scans), len(factors), *tables, np.array(numbers, np.int64), sheets), factors


def _absorb_size(each: Expression, *operands: Expression) -> Expression:
    """Move a fixed size that multiplies a rank into its weights, where it costs nothing."""
    if [each.operation, *(o.operation for o in operands)] == ["multiply", "rank", "parameter"]:
        (x, y, weights), (group, inclusive) = operands[0].operands, operands[0].detail
        return varying_rank(x, y, weights * operands[1], group, inclusive)
    return apply(each.operation, *operands) if operands else each


def _leader(stores: list[Expression]) -> int:
    loads = (each.detail for each in walk(stores) if each.operation == "column")
    return next((position for kind, position, _ in loads if kind == RANK), -1)


def _assembled(stores: list[Expression], parameters: int) -> Program:
    assembler = programs.Assembler(lambda place: place, parameters)
    return assembler.program(assembler.steps(stores), [])
