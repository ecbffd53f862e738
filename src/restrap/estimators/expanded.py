"""The programs that take a formula from rows to features, and from their sums to values."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from restrap.compiler import (
    Floats,
    Floats2,
    Ints,
    Ints2,
    Record,
    empty,
    kernel,
    zeros,
)
from restrap.estimators.typed import PreciseForm, precise_form
from restrap.formulas import programs
from restrap.formulas.expressions import ZERO, Expression, apply, is_number, translate, walk
from restrap.formulas.machine import POOL, Program, Step, begin, output, run_rows, run_steps
from restrap.formulas.rounding import tolerances
from restrap.formulas.scans import Scans, lower
from restrap.formulas.summed import Expansion, Resampling
from restrap.kernels.sinks import NARROW
from restrap.kernels.vector import get, put, splat, store
from restrap.schemes.features import Features


class Plan(Record):
    """A formula's programs for one kind of resampling."""

    program: Program  # stores the features; its outputs are `finish`'s parameters, then the bounds
    keys: list[Step]  # store the columns to be sorted
    bounds: list[Step]
    finish: Program  # of one step, whose rows are replicates
    n_parameters: int
    width: int  # the sums of one variable
    stored: int  # its features, which under pairings are two for each sum
    n_keys: int
    l_statistics: Floats2  # as in `Sorted`, for one variable
    subtracts: bool
    sized: bool  # whether the formula reads the size of a resample that varies in size
    precise: PreciseForm
    scans: Scans | None
    factors: list[Step]  # store those of the scans
    leaves_one: bool

    def passes(self) -> bool:
        """Say whether its scans go over the rows for each replicate."""
        return bool(self.scans and (self.scans.sheets or not self.leaves_one))


@functools.lru_cache(maxsize=256)
def plan_of(
    formulas: tuple[Expression, ...],
    columns: int,
    resampling: Resampling,
    derive: Callable[[Expansion], list[Expression]] | None = None,
) -> Plan | None:
    """Plan the formulas' values, or others that `derive` makes of them if they are smooth."""
    try:
        expansion = Expansion(formulas, resampling)
    except NotImplementedError:
        return None
    few = sum(map(len, expansion.features.values())) <= NARROW
    if expansion.scans and few and resampling.regular and not resampling.pooled:
        expansion = Expansion(formulas, resampling, counted=True)
    groups, l_statistics = resampling.groups, expansion.l_statistics
    if derive and (l_statistics or expansion.scans):
        return None
    values = derive(expansion) if derive else expansion.guarded()
    width, n_keys = (
        max(map(len, pools.values())) for pools in (expansion.features, expansion.keys)
    )

    def locate(detail: tuple[str, int, int]) -> tuple[int, int, int]:
        kind, g, position = detail
        if kind == "scan":
            return groups + position, len(expansion.scans), groups * width + len(l_statistics)
        if kind == "window":
            return groups + position, len(l_statistics), groups * width
        return (g, 0, (g + 1) * width) if kind == "size" else (g + position, width, g * width)

    def stores(pools: dict[int, list[Expression]], count: int) -> list[Expression]:
        padded = {pool: [*own, *[ZERO] * count][:count] for pool, own in pools.items()}
        return [each for pool, own in padded.items() for each in programs.stores(own, pool, count)]

    features, stored = expansion.features, width
    if resampling.fixed:
        features, stored = {0: [part for pair in features[0] for part in pair.operands]}, 2 * width
    finish, numbers = _finishing(values, locate)
    bounds = [] if derive else tolerances(expansion)
    assembler = programs.Assembler(lambda position: (position, columns, 0), 1 + groups)
    first = assembler.steps([*stores(features, stored), *numbers])
    keys = assembler.steps(stores(expansion.keys, n_keys))
    scans, factors = lower(expansion.scans) if expansion.scans else (None, [])
    storing = assembler.steps(programs.stores(factors, POOL, len(factors)))
    last = assembler.steps(bounds)
    precise = precise_form(formulas, columns, expansion)
    # A difference of means has the rounding of its larger group anyway.
    used = {each.detail[1] for each in walk(values, is_number) if each.operation == "column"}
    subtracts = (
        resampling.pooled and precise.degree == 1 and len(used) == groups > 1 and len(values) == 1
    )
    program = assembler.program(first, [*numbers, *bounds])
    table = np.array(l_statistics, float).reshape(-1, 4)
    return Plan(
        program,
        keys,
        last,
        finish,
        len(numbers),
        width,
        stored,
        n_keys,
        table,
        subtracts,
        expansion.reads_sizes(),
        precise,
        scans,
        storing,
        resampling.leaves_one,
    )


def _finishing(
    values: Sequence[Expression], locate: Callable[..., tuple[int, int, int]]
) -> tuple[Program, list[Expression]]:
    """Assemble the program from sums to values, and list the numbers it takes from the data."""
    numbers: list[Expression] = []

    def rule(each: Expression, *operands: Expression) -> Expression:
        if each.sample is not None or each.operation == "constant":
            return apply(each.operation, *operands) if operands else each
        numbers.append(each)
        return programs.parameter(len(numbers) - 1)

    values = translate(values, rule, is_number)
    assembler = programs.Assembler(locate, len(numbers))
    return assembler.program(assembler.steps(programs.stores(values, 0, len(values))), []), numbers


class Prepared(Record):
    """A plan after its pass over one data set."""

    plan: Plan
    table: Floats2
    samples: Ints
    lanes: Ints2
    work: Floats
    features: Features

    @kernel
    def finish(self, totals: Floats2, first: int, count: int, out: Floats2, to: int) -> bool:
        plan, variables, missing = self.plan, self.lanes.shape[0], False
        work, constants = begin(plan.finish, empty(0, np.float64)), plan.finish.constants
        step, end = plan.finish.steps[0], first + count
        for v in range(variables):
            for i in range(plan.n_parameters):
                value = output(plan.program, self.work, i, v)
                store(work, int(get(constants, 2 * i)), splat(value, 16))
            missing |= run_rows(step, totals, v, variables, first, end, 0, work, out, to, work)
        return missing


@kernel
def prepare_plan(
    plan: Plan, parameters: Floats, table: Floats2, samples: Ints, variables: int
) -> Prepared:
    work, lanes = begin(plan.program, parameters), zeros((variables, 2), np.int64)
    for v in range(variables):
        put(lanes, 2 * v, v)
    stored = empty((variables * plan.stored, table.shape[1]), np.float64)
    run_steps(plan.program.steps, table, samples, samples.size - 1, lanes, work, stored)
    features = Features(stored, plan.subtracts, None, stored, plan.sized)
    return Prepared(plan, table, samples, lanes, work, features)
