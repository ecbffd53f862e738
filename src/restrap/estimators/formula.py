"""The estimator of a formula: from the rows, or from sums of features and L-statistics."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Floats3,
    Ints,
    Ints2,
    Key,
    Record,
    empty,
    inline,
    kernel,
    reshaped,
    zeros,
)
from restrap.estimators.base import Estimator, Gathered, Reducer, Units
from restrap.estimators.linearised import Linearised, LinearisedErrors, add_variance
from restrap.estimators.scans import leaves_single_rows, scanned
from restrap.estimators.summed import WIDE_BATCH, Summed, cost_of_sums
from restrap.estimators.typed import Judge, compare_typed, is_coarse, judge_of, typing_precision
from restrap.formulas import programs
from restrap.formulas.calculus import gradient
from restrap.formulas.direct import from_rows
from restrap.formulas.expressions import ZERO, Expression, apply, is_number, translate, walk
from restrap.formulas.machine import BLOCK, POOL, Program, Step, begin, output, run_rows, run_steps
from restrap.formulas.rounding import tolerances
from restrap.formulas.scans import Scans, lower
from restrap.formulas.summed import Expansion, Resampling
from restrap.kernels.replacement import NARROW
from restrap.kernels.selection import sorting_order
from restrap.kernels.vector import get, put, splat, store
from restrap.kernels.weighted import CountWeights
from restrap.schemes.features import Features
from restrap.schemes.flips import Flips
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.pairings import Pairings
from restrap.schemes.sampler import Sampler, Shape, Sorted


class Formula(Estimator):
    program: Program
    groups: int
    formulas: tuple[Expression, ...]

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        program = self.program
        terms = self.terms
        stride = out.shape[1]
        total = table.shape[0] // self.columns * count
        work, lanes, used = begin(program, empty(0, np.float64)), empty((BLOCK, 2), np.int64), 0
        v = r = 0
        for i in range(total):
            wanted = not redo
            for j in range(terms if redo else 0):
                wanted |= math.isnan(get(out, (v * terms + j) * stride + to + r))
            put(lanes, 2 * used, v)
            put(lanes, 2 * used + 1, r)
            used, (v, r) = used + wanted, (v, r + 1) if r + 1 < count else (v + 1, 0)
            if used == BLOCK or i == total - 1:
                run_steps(program.steps, table, edges, self.groups, lanes[:used], work, table)
                for at in range(used):
                    first = get(lanes, 2 * at) * terms * stride + to + get(lanes, 2 * at + 1)
                    for j in range(terms):
                        put(out, first + j * stride, output(program, work, j, at))
                used = 0

    def under(self, sampler: Sampler) -> Estimator:
        resampling = _resampling(sampler, self.groups, _has_ranks(self.formulas))
        plan = _plan(self.formulas, self.columns, resampling, False) if sampler.has_rows else None
        if plan is None or ((plan.windows.size or plan.scans) and not sampler.can_rank()):
            return self
        parameters = np.append(0.0, sampler.shape.sizes)
        return _SummedFormula(
            self.columns,
            self.terms,
            self.program,
            self.groups,
            self.formulas,
            plan,
            parameters,
            sampler if plan.scans and isinstance(sampler, Jackknife) else None,
        )

    def reads_every_row(self, sampler: Sampler) -> bool:
        """Say whether each value of a jackknife takes a pass over the rows."""
        fast = self.under(sampler)
        return not isinstance(fast, _SummedFormula) or fast.plan.passes()

    def errors(self, units: Units) -> Estimator | None:
        plan = _plan(self.formulas, self.columns, Resampling(self.groups, False, False), True)
        return _Errors(self.columns, self.terms, *units, plan) if plan else None


@functools.lru_cache(maxsize=256)
def _has_ranks(formulas: tuple[Expression, ...]) -> bool:
    return any(each.operation == "rank_sum" for each in walk(formulas))


def _resampling(sampler: Sampler, groups: int, ranks: bool) -> Resampling:
    shape, fixed = sampler.shape, sampler.fixed if isinstance(sampler, Pairings) else 0
    plain = Resampling(groups, not shape.apart, shape.regular, fixed)
    if not ranks:
        return plain
    flips = groups == 1 and isinstance(getattr(sampler, "units", sampler), Flips)
    whole = shape.length == shape.source if shape.regular else groups > 1
    return plain._replace(
        permutes=plain.pooled and whole, flips=flips, leaves_one=leaves_single_rows(sampler)
    )


@functools.lru_cache(maxsize=256)
def formula_estimator(formulas: tuple[Expression, ...], columns: int, groups: int) -> Formula:
    return Formula(
        columns, len(formulas), programs.assemble(from_rows(formulas), columns), groups, formulas
    )


class _Plan(Record):
    """A formula's programs for one kind of resampling."""

    program: Program  # stores the features; its outputs are `finish`'s parameters, then the bounds
    keys: list[Step]  # store the columns to be sorted
    bounds: list[Step]
    finish: Program  # of one step, whose rows are replicates
    n_parameters: int
    width: int  # the sums of one variable
    stored: int  # its features, which under pairings are two for each sum
    n_keys: int
    windows: Floats2  # as in `Sorted`, for one variable
    subtracts: bool
    judge: Judge
    scans: Scans | None
    factors: list[Step]  # store those of the scans
    leaves_one: bool

    def passes(self) -> bool:
        """Say whether its scans go over the rows for each replicate."""
        return bool(self.scans and (self.scans.sheets or not self.leaves_one))


@functools.lru_cache(maxsize=256)
def _plan(
    formulas: tuple[Expression, ...], columns: int, resampling: Resampling, slopes: bool
) -> _Plan | None:
    """With `slopes`, the plan's values are the derivatives of the formulas in each sum and size."""
    try:
        expansion = Expansion(formulas, resampling)
    except NotImplementedError:
        return None
    few = sum(map(len, expansion.features.values())) <= NARROW
    if expansion.scans and few and resampling.regular and not resampling.pooled:
        expansion = Expansion(formulas, resampling, counted=True)
    groups, windows = resampling.groups, expansion.windows
    if slopes and (windows or expansion.scans):
        return None
    width, n_keys = (
        max(map(len, pools.values())) for pools in (expansion.features, expansion.keys)
    )
    values = _slopes(expansion, width) if slopes else expansion.guarded()

    def locate(detail: tuple[str, int, int]) -> tuple[int, int, int]:
        kind, g, position = detail
        if kind == "scan":
            return groups + position, len(expansion.scans), groups * width + len(windows)
        if kind == "window":
            return groups + position, len(windows), groups * width
        return (g, 0, (g + 1) * width) if kind == "size" else (g + position, width, g * width)

    def stores(pools: dict[int, list[Expression]], count: int) -> list[Expression]:
        padded = {pool: [*own, *[ZERO] * count][:count] for pool, own in pools.items()}
        return [each for pool, own in padded.items() for each in programs.stores(own, pool, count)]

    features, stored = expansion.features, width
    if resampling.fixed:
        features, stored = {0: [part for pair in features[0] for part in pair.operands]}, 2 * width
    finish, numbers = _finishing(values, locate)
    bounds = [] if slopes else tolerances(expansion)
    assembler = programs.Assembler(lambda position: (position, columns, 0), 1 + groups)
    first = assembler.steps([*stores(features, stored), *numbers])
    keys = assembler.steps(stores(expansion.keys, n_keys))
    scans, factors = lower(expansion.scans) if expansion.scans else (None, [])
    storing = assembler.steps(programs.stores(factors, POOL, len(factors)))
    last = assembler.steps(bounds)
    judge = judge_of(formulas, columns, expansion)
    # A difference of means has the rounding of its larger group anyway.
    used = {each.detail[1] for each in walk(values, is_number) if each.operation == "column"}
    subtracts = (
        resampling.pooled and judge.degree == 1 and len(used) == groups > 1 and len(values) == 1
    )
    program = assembler.program(first, [*numbers, *bounds])
    table = np.array(windows, float).reshape(-1, 4)
    return _Plan(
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
        judge,
        scans,
        storing,
        resampling.leaves_one,
    )


def _slopes(expansion: Expansion, width: int) -> list[Expression]:
    details = [
        ("sum", g, f) if f < width else ("size", g, 0)
        for g in range(expansion.resampling.groups)
        for f in range(width + 1)
    ]
    slopes = []
    for value in expansion.values:
        found = {
            each.detail: slope
            for each, slope in gradient(value).items()
            if each.operation == "column"
        }
        slopes += [found.get(detail, ZERO) for detail in details]
    return slopes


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


class _Prepared(Record):
    """A plan after its pass over one data set."""

    plan: _Plan
    table: Floats2
    samples: Ints
    lanes: Ints2
    work: Floats
    features: Features

    @kernel
    def finish(self, totals: Floats2, first: int, count: int, out: Floats2, to: int) -> bool:
        plan, variables, missing = self.plan, self.lanes.shape[0], False
        work, constants = begin(plan.finish, empty(0, np.float64)), plan.finish.constants
        for v in range(variables):
            for i in range(plan.n_parameters):
                store(
                    work,
                    int(get(constants, 2 * i)),
                    splat(output(plan.program, self.work, i, v), 16),
                )
            missing |= run_rows(
                plan.finish.steps[0],
                totals,
                v,
                variables,
                first,
                first + count,
                0,
                work,
                out,
                to,
                work,
            )
        return missing


@kernel
def _prepare(
    plan: _Plan, parameters: Floats, table: Floats2, samples: Ints, variables: int
) -> _Prepared:
    work, lanes = begin(plan.program, parameters), zeros((variables, 2), np.int64)
    for v in range(variables):
        put(lanes, 2 * v, v)
    stored = empty((variables * plan.stored, table.shape[1]), np.float64)
    run_steps(plan.program.steps, table, samples, samples.size - 1, lanes, work, stored)
    return _Prepared(
        plan, table, samples, lanes, work, Features(stored, plan.subtracts, None, stored)
    )


@kernel
def _sort(prepared: _Prepared, apart: bool) -> Sorted:
    plan = prepared.plan
    samples = prepared.samples
    variables = prepared.lanes.shape[0]
    n = prepared.table.shape[1]
    keys = empty((variables * plan.n_keys, n), np.float64)
    run_steps(
        plan.keys, prepared.table, samples, samples.size - 1, prepared.lanes, prepared.work, keys
    )
    values, order, pools = empty(keys.shape, np.float64), empty(keys.shape, np.int32), samples
    if not apart:
        pools = zeros(2, np.int64)
        pools[1] = n
    for c in range(keys.shape[0]):
        for p in range(pools.size - 1):
            low, high = get(pools, p), get(pools, p + 1)
            sorting_order(keys[c][low:high], order[c][low:high])
            for i in range(c * n + low, c * n + high):
                put(values, i, get(keys, c * n + low + get(order, i)))
    windows, size = empty((variables * plan.windows.shape[0], 4), np.float64), plan.windows.size
    for i in range(windows.size):
        put(windows, i, get(plan.windows, i % size) + (i % 4 == 1) * (i // size) * plan.n_keys)
    return Sorted(values, order, pools, windows)


class _SummedFormula(Formula):
    plan: _Plan
    parameters: Floats
    layout: Jackknife | None  # the sampler, if it is one and there are scans

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        plan, variables = self.plan, table.shape[0] // self.columns
        prepared = _prepare(plan, self.parameters, table, samples, variables)
        rows, windows = Gathered(self, sampler, table, False), variables * plan.windows.shape[0]
        sums = (
            sampler.tabulate(prepared.features) if plan.width or not sampler.shape.regular else None
        )
        ranks = sampler.rank(_sort(prepared, sampler.shape.apart)) if windows else None
        scans = plan.scans
        if scans:
            factors = empty((variables * scans.factors, table.shape[1]), np.float64)
            lanes, work = prepared.lanes, prepared.work
            run_steps(plan.factors, table, samples, samples.size - 1, lanes, work, factors)
            ranks = scanned(scans, factors, samples, sampler, self.layout, plan.leaves_one, ranks)
            windows += variables * scans.count
        return _Reducer(rows, sums, variables * plan.width, ranks, windows, prepared)

    def cost(self, shape: Shape) -> float:
        plan, scans = self.plan, len(self.plan.windows)
        if plan.scans and plan.passes():
            scans += len(plan.scans.ranks) + 5 * len(plan.scans.sheets)
        return cost_of_sums(shape, self.plan.width) + shape.source * (0.6 + 0.2 * scans) * (
            scans > 0
        )

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, WIDE_BATCH if self.plan.width > NARROW else 16)


class _Reducer(Summed):
    prepared: _Prepared

    @kernel
    def finish(self, totals: Floats2, first: int, count: int, out: Floats2, to: int) -> bool:
        return self.prepared.finish(totals, first, count, out, to)

    @kernel
    def bound(self, eps: float, out: Floats) -> bool:
        prepared, plan, terms = self.prepared, self.prepared.plan, self.rows.estimator.terms
        table, samples, work = prepared.table, prepared.samples, prepared.work
        store(work, 0, splat(typing_precision(table, eps) if eps > 1e-15 else eps, 16))
        run_steps(plan.bounds, table, samples, samples.size - 1, prepared.lanes, work, table)
        for row in range(out.size):
            put(out, row, output(plan.program, work, plan.n_parameters + row % terms, row // terms))
        return True

    @kernel
    def is_resolved(self, row: int, eps: float, narrow: bool) -> bool:
        judge = self.prepared.plan.judge
        return (narrow or judge.degree == 1) and is_coarse(judge, _columns_of(self, row), eps)

    @kernel
    def compare(self, row: int, eps: float, key: Key, numbers: Ints) -> tuple[int, int]:
        prepared, term = self.prepared, row % self.rows.estimator.terms
        return compare_typed(
            prepared.plan.judge,
            self.rows.sampler,
            _columns_of(self, row),
            prepared.samples,
            term,
            eps,
            key,
            numbers,
        )


@inline
def _columns_of(reducer: _Reducer, row: int) -> Array:
    columns, variable = reducer.rows.estimator.columns, row // reducer.rows.estimator.terms
    return reducer.prepared.table[variable * columns : (variable + 1) * columns]


class _Errors(LinearisedErrors):
    """The delta method: a unit's influence is its features times the formula's derivatives."""

    plan: _Plan

    @kernel
    def linearise(self, table: Floats2, samples: Ints) -> Linearised:
        variables = table.shape[0] // self.columns
        prepared = _prepare(self.plan, empty(0, np.float64), table, samples, variables)
        return _Influences(self, self.by_unit(prepared.features), prepared)

    def cost(self, shape: Shape) -> float:
        return self.layout.n_units * (1 + 0.2 * self.plan.width * (1 + self.terms)) + 20


class _Influences(Linearised):
    prepared: _Prepared

    @kernel
    def errors(self, totals: Floats3, counts: list[CountWeights], out: Floats2) -> None:
        groups, height, width = totals.shape
        layout = self.estimator.layout
        features = self.prepared.plan.width
        each, terms = groups * (features + 1), self.estimator.terms
        slopes, rows = empty((out.shape[0] * each, width), np.float64), empty(each, np.int64)
        self.prepared.finish(reshaped(totals, (groups * height, width)), 0, width, slopes, 0)
        units = reshaped(self.units, (groups * height, layout.n_units))
        for row in range(out.shape[0]):
            for k in range(each):
                f = k % (features + 1)
                rows[k] = k // (features + 1) * height + (
                    row // terms * features + f if f < features else height - 1
                )
            for pool in range(len(counts)):
                low, high = (
                    (pool * (features + 1), (pool + 1) * (features + 1))
                    if len(counts) > 1
                    else (0, each)
                )
                own = slopes[row * each + low : row * each + high]
                add_variance(
                    units, rows[low:high], own, layout, pool, counts[pool].counts, out[row]
                )
