"""Telling ties from near misses, in the data as typed.

A column of short decimals is taken to hold exactly those decimals. Any other value is taken as it
is if it is whole or has few digits to spare, and otherwise as uncertain in its last bits.
"""

import decimal
import math
from typing import Any

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Ints,
    Key,
    Record,
    empty,
    inline,
    interpreted,
    kernel,
    zeros,
)
from restrap.estimators.base import resamples_at_once
from restrap.formulas import programs
from restrap.formulas.calculus import EPS
from restrap.formulas.expressions import COMPARISONS, Expression, is_number, translate, walk
from restrap.formulas.machine import BLOCK, Program, begin, output, run_steps
from restrap.formulas.plain import has_decimal_form, in_decimals
from restrap.formulas.precise import PARTS, PRECISE_EPS, precisely
from restrap.formulas.summed import Expansion
from restrap.kernels.positions import TRIMMED
from restrap.kernels.selection import middle, select
from restrap.kernels.vector import floor, fma, get, put
from restrap.schemes.sampler import Sampler

_FINEST = 1e22  # the last power of ten that a double holds exactly
_ORDINARY = 32  # the range of data without outliers is within so many of its bulk's distances
_FLOAT32_EPS = 2.0**-23
_RESOLVED = 2.0**-16  # rounding this far below the data's finest step cannot hide a difference


class PreciseForm(Record):
    """What is needed to compute a formula more precisely."""

    degree: int  # how many of the data's values the formula may multiply together
    squares: Ints  # for each term, whether it sums products of them
    sums: bool  # whether it adds up rows, rather than picking some
    ranks: bool
    decimal: bool  # whether `decide` can compute it
    measured: Ints  # for each column, whether its values count for more than their order
    groups: int
    made: list[Program]  # holds the precise program, once that is needed
    formulas: tuple[Expression, ...]
    columns: int

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"made": np.zeros(1, np.int64)}

    @interpreted
    def assemble(self) -> Program:
        made = programs.assemble(precisely(self.formulas, self.columns), PARTS * self.columns)
        program = vars(self).setdefault("program", made)
        self.made[0] = program.address
        return program

    @interpreted
    def decide(
        self,
        term: int,
        digits: int,
        error: float,
        data: Floats2,
        samples: Ints,
        other: Floats2,
        edges: Ints,
    ) -> int:
        """Give the sign of a resample's value minus that of the data, in decimal arithmetic.

        `error` bounds that of twice double precision.
        """
        formula, data, other = self.formulas[term], data[: self.columns], other[: self.columns]
        samples = samples[: self.groups + 1]
        if all(map(np.array_equal, _sorted_rows(data, samples), _sorted_rows(other, edges))):
            return 0  # the commonest tie, and far quicker to see this way
        with decimal.localcontext(decimal.Context(prec=digits + 40, traps=[])):
            gap = in_decimals(formula, other, edges) - in_decimals(formula, data, samples)
            if not abs(gap) > decimal.Decimal(error).scaleb(-digits):
                return 0
        return 1 if gap > 0 else -1


def _sorted_rows(table: Array, edges: Array) -> list[Array]:
    return [own[:, np.lexsort(own)] for own in np.split(table, edges, axis=1)[1:-1]]


def precise_form(
    formulas: tuple[Expression, ...], columns: int, expansion: Expansion
) -> PreciseForm:
    def degree(each: Expression, *operands: int) -> int:
        kind = each.detail[0] if each.operation == "column" and type(each.detail) is tuple else ""
        if kind == "sum":
            feature = expansion.features[expansion.pool(each.detail[1])][each.detail[2]]
            return translate([feature], degree, is_number)[0]
        if kind == "scan":
            scan = expansion.scans[each.detail[2]]
            return translate([scan.rows], degree, is_number)[0] + len(scan.ranks)
        if not operands or each.operation in ("kept", "rank"):
            return int(each.sample is not None)
        if each.operation in ("multiply", "pair"):
            return sum(operands)
        linear = each.operation in ("add", "subtract", "absolute") or (
            each.operation == "divide" and not operands[1]
        )
        return max(operands) if linear else max(*operands, 2)

    highest = min(max(translate(expansion.values, degree, is_number)), 4)
    squares = [
        any(each.operation == "column" and degree(each) > 1 for each in walk([value], is_number))
        for value in expansion.values
    ]
    sums = any(expansion.features.values()) or TRIMMED in [
        own[-1] for own in expansion.l_statistics
    ]
    weights = [each.operands[2] for each in walk(formulas) if each.operation == "rank_sum"]
    parts = walk([*formulas, *weights], lambda each: each.operation in ("rank_sum", *COMPARISONS))
    measured = np.zeros(columns, np.int64)
    measured[[each.detail for each in parts if each.operation == "column"]] = 1
    return PreciseForm(
        max(highest, 1),
        np.array(squares, np.int64),
        sums or bool(expansion.scans),
        bool(weights),
        has_decimal_form(formulas),
        measured,
        expansion.resampling.groups,
        np.zeros(1, np.int64),  # type: ignore[arg-type]
        formulas,
        columns,
    )


@inline
def _is_whole(value: float) -> bool:
    return floor(value) == value and not 2.0**53 <= abs(value) < np.inf


@inline
def column_precision(values: Floats, eps: float) -> float:
    """Give a column's precision, where `eps` is that of the shortest dtype in the data."""
    return eps if eps <= EPS or _holds_float32(values) else EPS


@kernel
def _holds_float32(values: Floats) -> bool:
    fit = True
    for i in range(values.size):
        fit &= not abs(get(values, i) - np.float32(get(values, i))) > 0
    return fit


@kernel
def _decimal_scale(values: Floats, eps: float) -> float:
    """Find the least power of ten that makes every value whole, as typed; 0 if there is none."""
    scale, typical, i = 1.0, -1.0, 0
    while i < values.size:
        value = get(values, i)
        if _is_whole(value):
            i += 1
            continue
        typical = abs(middle(values)) if typical < 0 else typical
        miss, ulp = abs(floor(value * scale + 0.5) / scale - value), abs(value) * eps
        slack = 4 * max(ulp, typical * eps)  # for decimals that have been through some arithmetic
        if miss <= ulp / 2 and 2 * ulp * scale <= 1 or miss <= slack and 1024 * slack * scale <= 1:
            i += 1
        elif ulp * scale > 1 or scale >= _FINEST or abs(value) >= 2.0**53:
            return 0.0
        else:
            scale, i = scale * 10, 0
    return scale


@kernel
def widen_as_typed(table: Floats2, samples: Ints, precisions: Floats) -> None:
    """Where samples of different `precisions` share a column, restore the short ones' decimals.

    As a double, float32's 0.1 is 0.10000000149, which would not tie with the 0.1 of another sample.
    """
    for c in range(table.shape[0]):
        for g in range(precisions.size):
            values = table[c][samples[g] : samples[g + 1]]
            eps = column_precision(values, precisions[g])
            if eps > _FLOAT32_EPS or eps > column_precision(table[c], eps):
                scale = _decimal_scale(values, eps)
                for i in range(values.size if scale else 0):
                    if not _is_whole(values[i]):
                        values[i] = floor(values[i] * scale + 0.5) / scale


@kernel
def typing_precision(table: Floats2, eps: float) -> float:
    """Give the precision of a short dtype if it holds decimals, and else that of doubles."""
    for c in range(table.shape[0] if eps > EPS else 0):
        if column_precision(table[c], eps) > EPS and _decimal_scale(table[c], eps) > 1:
            return eps
    return EPS


@kernel
def _extent(values: Floats) -> tuple[float, float]:
    """Give the largest size of the finite values, and their range."""
    low, high = np.inf, -np.inf
    for i in range(values.size):
        if math.isfinite(get(values, i)):
            low, high = min(low, get(values, i)), max(high, get(values, i))
    return max(-low, high), high - low


@kernel
def _fineness(precise: PreciseForm, squares: bool, values: Floats, scale: float) -> float:
    """Bound the ratio of the formula's terms to the least difference that the data can make.

    Outliers that cancel in a ratio or root of `squares` leave differences of higher order.
    """
    top, reach = _extent(values)
    stride, apart, count = values.size // 32 + 1, empty(32 * 16, np.float64), 0
    for i in range(0, values.size if squares or not scale else 0, stride):
        for j in range(0, i, stride):
            put(apart, count, abs(get(values, i) - get(values, j)))
            count += 0 < get(apart, count) < np.inf
    step = 1 / scale if scale else select(apart[:count], 0) if count else reach
    bulk = select(apart[:count], count // 4) if count else step
    if not reach > 0:
        return 0.0
    outlying = max(reach / bulk / _ORDINARY, 1.0) if squares else 1.0
    terms = values.size if precise.sums else 1
    return top / step * (reach / step) ** (precise.degree - 1.0) * terms * outlying**2


@kernel
def is_coarse(precise: PreciseForm, table: Floats2, eps: float) -> bool:
    """Say whether the fast kernels' rounding is far below any difference that the data can make."""
    if precise.ranks and not table.shape[1] ** (precise.degree + 1.0) * EPS < _RESOLVED:
        return False
    squares = False
    for own in precise.squares:
        squares |= own > 0
    typing = typing_precision(table, eps)  # which the tolerance allows for in every column
    for c in range(table.shape[0]):
        if not precise.measured[c]:
            continue
        scale = _decimal_scale(table[c], column_precision(table[c], eps))
        fineness = _fineness(precise, squares, table[c], scale)
        if not fineness * (EPS if scale == 1 else typing) < _RESOLVED:
            return False
    return True


@kernel
def _as_typed(table: Floats2, scales: Floats, eps: float) -> Floats2:
    """Give the leading parts, the trailing parts, the errors and the values of the columns."""
    k, n = table.shape
    out = zeros((PARTS * k, n), np.float64)
    for c in range(k):
        scale, reach = scales[c], _extent(table[c])[1]
        doubles = column_precision(table[c], eps) <= EPS
        for i in range(c * n, c * n + n):
            value = get(table, i)
            put(out, 3 * k * n + i, value)
            if scale and not _is_whole(value):
                whole = floor(value * scale + 0.5)
                value = whole / scale
                put(out, k * n + i, fma(-value, scale, whole) / scale)
                put(out, 2 * k * n + i, abs(value) * PRECISE_EPS)
            elif not _is_whole(value) and doubles and abs(value) < 2.0**20 * reach:
                put(out, 2 * k * n + i, 2 * abs(value) * EPS)
            put(out, i, value)
    return out


@inline
def _parts(program: Program, work: Array, term: int, at: int) -> tuple[float, float, float]:
    """Give the leading part of a precise value, its trailing part, and its error."""
    high, low = output(program, work, 3 * term, at), output(program, work, 3 * term + 1, at)
    return high, low, output(program, work, 3 * term + 2, at)


class _Comparison(Record):
    precise: PreciseForm
    program: Program
    sampler: Sampler
    typed: Floats2
    samples: Ints
    term: int
    digits: int  # beyond twice double precision, which decimal data needs; often none


@kernel
def compare_typed(
    precise: PreciseForm,
    sampler: Sampler,
    table: Floats2,
    samples: Ints,
    term: int,
    eps: float,
    key: Key,
    numbers: Ints,
) -> tuple[int, int]:
    """Count the replicates that truly lie below the estimate, and above, of some that are close."""
    program = precise.made[0] if precise.made[0] else precise.assemble()
    scales, finest, decimals = empty(table.shape[0], np.float64), 0.0, precise.decimal
    for c in range(scales.size):
        scales[c] = _decimal_scale(table[c], column_precision(table[c], eps))
        finest = max(finest, _fineness(precise, precise.squares[term] > 0, table[c], scales[c]))
        decimals = decimals and scales[c] > 0
    digits = (
        int(math.log10(min(finest, 1e300))) if decimals and finest * PRECISE_EPS > _RESOLVED else 0
    )
    comparison = _Comparison(
        precise, program, sampler, _as_typed(table, scales, eps), samples, term, digits
    )
    step, below, above, low = resamples_at_once(sampler.shape, PARTS * scales.size), 0, 0, 0
    for high in range(1, numbers.size + 1):
        gap = numbers[high] - numbers[high - 1] if high < numbers.size else 0
        far = not gap or gap > sampler.shape.tile or numbers[high] - numbers[low] >= step
        if far or high - low == BLOCK:
            lower, higher = _compare_some(comparison, key, numbers[low:high])
            below, above, low = below + lower, above + higher, high
    return below, above


@kernel
def _compare_some(own: _Comparison, key: Key, numbers: Ints) -> tuple[int, int]:
    program, groups, first = own.program, own.precise.groups, numbers[0]
    work, lanes = begin(program, empty(0, np.float64)), zeros((numbers.size, 2), np.int64)
    run_steps(program.steps, own.typed, own.samples, groups, lanes[:1], work, own.typed)
    high, low, error = _parts(program, work, own.term, 0)
    data, edges = own.sampler.resample(own.typed, key, first, numbers[-1] + 1 - first, False)
    for i in range(numbers.size):
        lanes[i, 1] = numbers[i] - first
    run_steps(program.steps, data, edges, groups, lanes, work, data)
    below = above = 0
    for i in range(numbers.size):
        r, found = lanes[i, 1], _parts(program, work, own.term, i)
        gap, slack = (found[0] - high) + (found[1] - low), 2 * (error + found[2])
        if own.digits and not abs(gap) > slack:
            its = edges[r * groups : (r + 1) * groups + 1]
            gap = float(
                own.precise.decide(own.term, own.digits, slack, own.typed, own.samples, data, its)
            )
            slack = 0.0
        below, above = below + (gap < -slack), above + (gap > slack)
    return below, above
