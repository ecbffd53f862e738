"""How far the fast value of a replicate can lie from its value in the data as typed.

This is a running error bound at the observed data, in which each sum has the error that it could
have in any resample. A replicate farther than this from the estimate cannot be a tie.
"""

import numpy as np

from restrap.formulas import programs
from restrap.formulas.calculus import EPS, carried_error
from restrap.formulas.direct import rank_window
from restrap.formulas.expressions import OPERATIONS, ZERO, Expression, apply, node, translate, where
from restrap.formulas.summed import Expansion

# A replicate that ties may be more sensitive to rounding than the data, and has an error of its own.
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
            _, key, *detail = expansion.windows[position]
            ranks = rank_window(node("l_statistic", (), detail), n)
            return programs.window(expansion.keys[pool][key], group, *ranks)
        if kind == "size":
            return n
        feature = expansion.features[pool][position]
        rows = np.multiply(*feature.operands) if feature.operation == "pair" else feature
        return programs.total(rows, group)[0]

    return translate(expansion.values, rule, lambda each: each.sample is None)


def tolerances(expansion: Expansion) -> list[Expression]:
    """Parameter 0 is the precision of the data's dtype."""

    def rule(
        each: Expression, *parts: tuple[Expression, Expression]
    ) -> tuple[Expression, Expression]:
        operation, operands, errors = each.operation, [p[0] for p in parts], [p[1] for p in parts]
        if operation == "column":
            whole = np.equal(np.floor(each), each) * (abs(each) < 2.0**53)
            return each, where(whole, 0, abs(each) * (_TYPING * programs.parameter(0)))
        if operation in ("total", "window"):
            rows, pool = each.operands[0], expansion.pool(each.detail[0])
            if rows.operation == "multiply" and expansion.resampling.fixed:  # any rows may meet
                reach = np.multiply(*(programs.largest(abs(o), pool) for o in rows.operands))
            else:
                reach = programs.largest(where(abs(rows) < np.inf, abs(rows), 0), pool)
            n, typed = programs.count(pool), programs.largest(errors[0], pool)
            if operation == "window":
                spread = reach * (np.sqrt(n) * (each.operands[2] > 1) + 2)
                return each, np.minimum(typed, 2.0**1000) + EPS * spread
            return each, n * (typed + reach * EPS * (4 + np.sqrt(np.minimum(n, 2**16))))
        if operation not in OPERATIONS:
            return each, ZERO
        if operation == "sqrt":  # of a variance of 0, which rounding can make negative
            operands = [np.maximum(operands[0], 0)]
        value = apply(operation, *operands)
        return value, carried_error(operation, value, operands, errors, EPS)

    def is_exact(each: Expression) -> bool:
        return each.operation in ("centre", "largest", "remainder")

    return [_MARGIN * error for _, error in translate(observed(expansion), rule, is_exact)]
