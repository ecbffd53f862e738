"""Formulas in weighted L-statistics, which have an estimator of their own, and in other terms."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from restrap.compiler import Floats, Floats2, Ints, Key, empty, kernel
from restrap.estimators.base import Estimator, Reducer
from restrap.estimators.l_statistics import LStatistic
from restrap.formulas import programs
from restrap.formulas.expressions import Expression, apply, node, translate, walk
from restrap.formulas.machine import Program, begin, run_rows
from restrap.formulas.weights import WEIGHTED_L_STATISTIC
from restrap.kernels.positions import LINEAR, TRIMMED
from restrap.schemes.sampler import Sampler, Shape


class Composite(Estimator):
    """A formula in the values of other estimators."""

    parts: list[Estimator]
    inputs: int  # the terms of all the parts
    program: Program
    is_plain: bool  # whether the formulas are just the values of the first part
    formulas: tuple[Expression, ...]

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        variables, low = table.shape[0] // self.columns, 0
        values = empty((variables * self.inputs, count), np.float64)
        for j in range(len(self.parts)):
            high = low + variables * self.parts[j].terms
            self.parts[j].evaluate(table, edges, count, False, values[low:high], 0)
            low = high
        _combine(self, values, variables, out, to)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        reducers = empty(len(self.parts), Reducer)
        for j in range(len(self.parts)):
            reducers[j] = self.parts[j].prepare(sampler, table, samples)
        return _Combined(self, reducers, table.shape[0] // self.columns)

    def under(self, sampler: Sampler) -> Estimator:
        return dataclasses.replace(self, parts=[part.under(sampler) for part in self.parts])

    def cost(self, shape: Shape) -> float:
        return sum(part.cost(shape) for part in self.parts)

    def batch(self, shape: Shape) -> int:
        return max(part.batch(shape) for part in self.parts)


@kernel
def _combine(composite: Composite, values: Floats2, variables: int, out: Floats2, to: int) -> None:
    program = composite.program
    work = begin(program, empty(0, np.float64))
    for v in range(variables):
        run_rows(program.steps[0], values, v, variables, 0, values.shape[1], 0, work, out, to, work)


class _Combined(Reducer):
    composite: Composite
    reducers: list[Reducer]
    variables: int

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        values, low = empty((self.variables * self.composite.inputs, count), np.float64), 0
        for j in range(len(self.reducers)):
            high = low + self.variables * self.composite.parts[j].terms
            self.reducers[j].fill(key, start, count, values[low:high], 0)
            low = high
        _combine(self.composite, values, self.variables, out, to)

    @kernel
    def tolerances(self, eps: float, out: Floats) -> bool:
        """Known only if the values are those of its one part."""
        return self.composite.is_plain and self.reducers[0].tolerances(eps, out)

    @kernel
    def is_resolved(self, row: int, eps: float, narrow: bool) -> bool:
        return True


def _is_l_statistic(each: Expression) -> bool:
    """Say whether it is an L-statistic of all the rows of one of the data's own columns."""
    plain = each.operation == "l_statistic" and len(each.operands) == 1
    plain = plain and each.detail[1] in (LINEAR, TRIMMED)
    return (plain or each.operation == WEIGHTED_L_STATISTIC) and all(
        operand.operation == "column" for operand in each.operands
    )


def has_weighted_l_statistics(formulas: Sequence[Expression]) -> bool:
    return any(each.operation == WEIGHTED_L_STATISTIC for each in walk(formulas))


def composite_of(
    formulas: Sequence[Expression],
    columns: int,
    of_l_statistics: Callable[[list[LStatistic]], Estimator],
    of_rest: Callable[[tuple[Expression, ...]], Estimator],
) -> Estimator:
    """Join an estimator of the formulas' L-statistics to one of the parts that hold none."""
    holding: set[Expression] = set()
    for each in walk(formulas):
        is_arithmetic = each.operands and all(o.sample is None for o in each.operands)
        if _is_l_statistic(each) or (is_arithmetic and holding.intersection(each.operands)):
            holding.add(each)
    if not holding:
        return of_rest(tuple(formulas))

    def is_leaf(each: Expression) -> bool:
        return _is_l_statistic(each) or each not in holding

    leaves = [e for e in walk(formulas, is_leaf) if is_leaf(e) and e.operation != "constant"]
    ordered, rest = (
        [e for e in leaves if _is_l_statistic(e) == wanted] for wanted in (True, False)
    )
    places = {each: (j, len(ordered), 0) for j, each in enumerate(ordered)}
    places |= {each: (j, len(rest), len(ordered)) for j, each in enumerate(rest)}

    def rule(each: Expression, *operands: Expression) -> Expression:
        if each in places:
            return node("column", (), places[each], 0)
        return apply(each.operation, *operands) if operands else each

    assembler = programs.Assembler(lambda place: place)
    stores = programs.stores(translate(formulas, rule, is_leaf), 0, len(formulas))
    parts = [of_l_statistics(list(map(_described, ordered)))]
    parts += [of_rest(tuple(rest))] if rest else []
    program = assembler.program(assembler.steps(stores), [])
    is_plain = ordered == list(formulas)
    return Composite(columns, len(formulas), parts, len(leaves), program, is_plain, tuple(formulas))


def _described(each: Expression) -> LStatistic:
    values, *weights = each.operands
    assert values.sample is not None
    return LStatistic(
        values.sample, values.detail, weights[0].detail if weights else -1, *each.detail
    )
