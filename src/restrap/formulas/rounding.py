"""How far the fast value of a replicate can lie from its value in the data as typed.

This is a running error bound at the observed data, in which each sum has the error that it could
have in any resample. A replicate farther than this from the estimate cannot be a tie.
"""

import functools
import operator

import numpy as np

from restrap.formulas import programs
from restrap.formulas.calculus import EPS, carried_error
from restrap.formulas.expressions import (
    ONE,
    OPERATIONS,
    ZERO,
    Expression,
    apply,
    is_number,
    translate,
    where,
)
from restrap.formulas.machine import POOL
from restrap.formulas.scans import Scan
from restrap.formulas.summed import Expansion, window_of

# A replicate that ties may be more sensitive to rounding than the data, and has its own error.
_MARGIN = 16
_TYPING = 4  # the units in the last place that a value may have gathered before restrap sees it


def observed(expansion: Expansion) -> list[Expression]:
    """Write the formula's values for the resample that is the data itself."""

    def rule(each: Expression, *operands: Expression) -> Expression:
        if each.operation != "column":
            return apply(each.operation, *operands) if operands else each
        kind, group, position = each.detail
        n, pool = programs.count(group), expansion.pool(group)
        if kind == "window":
            _, key, *detail = expansion.l_statistics[position]
            return window_of(expansion.keys[pool][key], group, detail)
        if kind == "scan":
            return _scanned(expansion.scans[position], pool)
        if kind == "size":
            return n
        feature = expansion.features[pool][position]
        rows = np.multiply(*feature.operands) if feature.operation == "pair" else feature
        return programs.total(rows, group)[0]

    return translate(expansion.values, rule, is_number)


def _scanned(scan: Scan, pool: int) -> Expression:
    """Every row of the pool is ranked, since the bounds are of any row that a resample may hold."""

    def rule(each: Expression, *operands: Expression) -> Expression:
        if each.operation == "rank":
            x, y, weights = each.operands
            return programs.rank_sum(x, pool, y, weights, *each.detail)
        return apply(each.operation, *operands) if operands else each

    product = functools.reduce(operator.mul, scan.ranks, scan.rows)
    (rows,) = translate([product], rule, lambda e: is_number(e) or e.operation in ("rank", "kept"))
    if not scan.largest:
        return programs.total(rows, scan.group)[0]
    n = programs.count(scan.group)
    return programs.window(rows, scan.group, n - 1, ONE + 0 * n)


def _error_of_reduction(each: Expression, errors: Expression, expansion: Expansion) -> Expression:
    """Bound the error of a sum or an L-statistic in any resample, given those of its rows."""
    rows, pool = each.operands[0], expansion.pool(each.detail[0])
    sizes, n = where(abs(rows) < np.inf, abs(rows), 0), programs.count(pool)
    reach, typed = programs.largest(sizes, pool), programs.largest(errors, pool)
    if each.operation == "window":
        spread = reach * (np.sqrt(n) * (each.operands[2] > 1) + 2)
        return np.minimum(typed, 2.0**1000) + EPS * spread
    rounding = EPS * (4 + np.sqrt(np.minimum(n, 2**16)))
    if rows.operation == "multiply" and expansion.resampling.fixed:  # any rows may meet
        reach = np.multiply(*(programs.largest(abs(o), pool) for o in rows.operands))
    elif expansion.resampling.pooled:  # no row is drawn twice, so an outlier counts only once
        typed = programs.total(where(np.equal(errors, errors), errors, 0), pool)[0]
        return typed + 2 * rounding * programs.total(sizes, pool)[0]
    return n * (typed + reach * rounding)


def tolerances(expansion: Expansion) -> list[Expression]:
    """Parameter 0 is the precision of the data's dtype."""

    def rule(
        each: Expression, *parts: tuple[Expression, Expression]
    ) -> tuple[Expression, Expression]:
        operation, operands, errors = each.operation, [p[0] for p in parts], [p[1] for p in parts]
        if operation in ("column", "kept"):
            whole = np.equal(np.floor(each), each) * (abs(each) < 2.0**53)
            share = _TYPING * programs.parameter(0)
            if operation == "kept":  # a running total of weights
                share += EPS * np.sqrt(programs.count(POOL))
            return each, where(whole, 0, abs(each) * share)
        if operation in ("total", "window"):
            return each, _error_of_reduction(each, errors[0], expansion)
        if operation not in OPERATIONS:
            return each, ZERO
        if operation == "sqrt":  # of a variance of 0, which rounding can make negative
            operands = [apply("maximum", operands[0], 0)]
        value = apply(operation, *operands)
        return value, carried_error(operation, value, operands, errors, EPS)

    def is_exact(each: Expression) -> bool:
        return each.operation in ("centre", "largest", "remainder", "kept")

    return [error * _MARGIN for _, error in translate(observed(expansion), rule, is_exact)]
