"""Assembling expressions into programs for the `machine`.

By now a formula holds only elementwise operations, columns and the machine's own reductions.
"""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.formulas.expressions import OPERATIONS, Expression, is_number, node, walk
from restrap.formulas.machine import (
    BLOCK,
    KEEPING,
    KEPT,
    POOL,
    REDUCTIONS,
    SIDE_BY_SIDE,
    Program,
    Step,
)

_REGISTER = BLOCK + 16  # not a power of two, which would crowd a few of the cache's sets
_PAIRED = ("total", "squares")  # reductions that give a second number, which is their "remainder"


def count(sample: int) -> Expression:
    return node("count", (), (sample,))


def total(rows: Expression, sample: int) -> tuple[Expression, Expression]:
    """Give a sum, and what rounding left out of it."""
    summed = node("total", (rows,), (sample,))
    return summed, node("remainder", (summed,))


def squares(column: Expression, sample: int) -> tuple[Expression, Expression]:
    """Give a column's sum of squared deviations, and their unit, as in `kernels.squares`."""
    summed = node("squares", (column,), (sample,))
    return summed, node("remainder", (summed,))


def largest(rows: Expression, sample: int) -> Expression:
    """NaN is passed over."""
    return node("largest", (rows,), (sample,))


def window(rows: Expression, sample: int, first: Expression, length: Expression) -> Expression:
    """Average the values whose ranks lie in a window, as in `kernels.ranks`."""
    return node("window", (rows, first, length), (sample,))


def mirrored(rows: Expression, sample: int) -> Expression:
    """Tell whether the second half of the rows equals the first."""
    return node("mirrored", (rows,), (sample,))


def rank_sum(
    x: Expression, own: int, y: Expression, weights: Expression, other: int, inclusive: bool
) -> Expression:
    """For each x in sample `own`, add the weights of the rows of `other` whose y lies below it."""
    orders = node("sorted", (x,), (own,)), node("sorted", (y,), (other,))
    place = node("up_to" if inclusive else "below", (weights, *orders), (other,))
    return node("kept", (place,), own == POOL, 0)


def stores(rows: Iterable[Expression], sample: int, width: int) -> list[Expression]:
    """Ask for some expressions to be written out, `width` of them for each variable."""
    return [node("store", (each,), (sample, position, width)) for position, each in enumerate(rows)]


def parameter(position: int) -> Expression:
    return node("parameter", (), position)


def table_of(rows: list[Any], width: int) -> Array:
    return np.array(rows, np.int64).reshape(-1, width)


class Assembler:
    """Gives registers to expressions. Later steps may use the numbers that earlier ones found.

    `locate` turns a column's detail into its place in the table, as `Step.loads` has it.
    """

    def __init__(self, locate: Callable[[Any], tuple[int, int, int]], parameters: int = 0) -> None:
        self.locate, self.size = locate, 0
        self.numbers: dict[Expression, tuple[int, int]] = {}
        self.constants: list[tuple[int, float]] = []
        self.row_registers: list[int] = []  # every step uses these anew
        for position in range(parameters):
            self._constant(parameter(position), 0.0)

    def _allocate(self, length: int = _REGISTER) -> int:
        self.size += length
        return self.size - length

    def _constant(self, each: Expression, value: float) -> None:
        self.numbers[each] = self._allocate(16), 0
        self.constants.append((self.numbers[each][0], value))

    def _instruction(
        self, operation: str, target: int, operands: list[tuple[int, int]]
    ) -> list[int]:
        padded = [*operands, operands[0], operands[0]][:3]
        return [OPERATIONS.index(operation), target, *(word for each in padded for word in each)]

    def steps(self, roots: Iterable[Expression]) -> list[Step]:
        """Compute some expressions in as few passes over the rows as their reductions allow."""
        depths: dict[Expression, int] = {}
        passes: dict[int, dict[int, list[Expression]]] = collections.defaultdict(dict)
        code: dict[int, list[list[int]]] = collections.defaultdict(list)
        # Earlier steps stored their rows to another array, and their `scratch` is gone.
        for each in [each for each in self.numbers if each.operation in ("store", *KEEPING)]:
            del self.numbers[each]
        known = set(self.numbers)
        for each in walk(roots, known.__contains__):
            depth = 0 if each in known else max([depths[o] for o in each.operands], default=0)
            depths[each] = depth = depth + (each.operation in REDUCTIONS and each not in known)
            if each.sample is not None or each in self.numbers:
                continue
            if each.operation == "constant":
                self._constant(each, each.detail)
                continue
            self.numbers[each] = self._allocate(), -1
            if each.operation in _PAIRED:
                self.numbers[node("remainder", (each,))] = self._allocate(), -1
            if each.operation in REDUCTIONS:
                passes[depth].setdefault(each.detail[0], []).append(each)
            else:
                operands = [self.numbers[operand] for operand in each.operands]
                code[depth].append(
                    self._instruction(each.operation, self.numbers[each][0], operands)
                )
        steps = []
        for depth in sorted({*passes, *code}):
            *others, last = passes[depth].items() or [(0, [])]
            steps += [*(self._step(*other, []) for other in others), self._step(*last, code[depth])]
        return steps

    def _step(self, sample: int, reductions: list[Expression], after: list[list[int]]) -> Step:
        loads, splats, code, table = [], [], [], []
        places: dict[Expression, tuple[int, int]] = {}
        spare = iter(self.row_registers.copy())

        def register() -> int:
            if (found := next(spare, None)) is None:
                self.row_registers.append(found := self._allocate())
            return found

        def is_given(each: Expression) -> bool:
            return is_number(each) or each.operation == "kept"

        for each in walk([r.operands[0] for r in reductions if r.operands], is_given):
            if is_number(each):
                offset, mask = self.numbers[each]
                places[each] = (self._allocate(16) if mask else offset), 0
                splats += [(places[each][0], offset)] if mask else []
                continue
            places[each] = register(), -1
            if each.operation == "column":
                loads.append((places[each][0], *self.locate(each.detail)))
            elif each.operation == "kept":
                loads.append(
                    (places[each][0], KEPT, self.numbers[each.operands[0]][0], each.detail)
                )
            else:
                operands = [places[operand] for operand in each.operands]
                code.append(self._instruction(each.operation, places[each][0], operands))
        kinds = {each: REDUCTIONS.index(each.operation) for each in reductions}
        in_table = {load[0]: ~i for i, load in enumerate(loads) if load[1] != KEPT}
        for each in sorted(reductions, key=lambda each: -kinds[each]):
            source, mask = places[each.operands[0]] if each.operands else (0, -1)
            if not mask:  # a number, which has to be copied out to every row
                code.append(self._instruction("maximum", copy := register(), [(source, 0)]))
                source = copy
            elif each.operands and (not code or each.operation == "squares"):
                source = in_table.get(source, source)
            others = (
                [node("remainder", (each,))] if each.operation in _PAIRED else each.operands[1:]
            )
            more = [*each.detail[1:], *(self.numbers[other][0] for other in others), 0, 0][:2]
            table.append((kinds[each], source, self.numbers[each][0], *more))
        held = sum(kind >= REDUCTIONS.index("centre") for kind in kinds.values())
        tables = table_of(loads, 4), table_of(splats, 2), table_of(code, 8), table_of(table, 5)
        orders = [each for each in kinds if each.operation == "sorted"]
        ranked = [each.operands[1] for each in kinds if each.operation in ("below", "up_to")]
        keeps = np.array([each.detail[0] for each in 2 * orders + ranked], np.int64)
        plain = all(each.operation in SIDE_BY_SIDE for each in kinds)
        plain = plain and all(each.operation != "kept" for each in places)
        return Step(sample, *tables, held, keeps, table_of(after, 8), plain)

    def program(self, steps: list[Step], outputs: Sequence[Expression]) -> Program:
        places = table_of([self.numbers[each] for each in outputs], 2)
        return Program(steps, np.array(self.constants, float).reshape(-1, 2), places, self.size)


def assemble(outputs: Sequence[Expression], columns: int) -> Program:
    """Make the program that computes some numbers from a variable's columns."""
    assembler = Assembler(lambda position: (position, columns, 0))
    return assembler.program(assembler.steps(outputs), outputs)
