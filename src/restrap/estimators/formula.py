"""The estimator of a formula: from the rows, or from sums of features and L-statistics."""

import functools
import math

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Ints,
    Key,
    empty,
    inline,
    kernel,
    zeros,
)
from restrap.estimators.base import Estimator, Gathered, Reducer, Units
from restrap.estimators.expanded import Plan, Prepared, plan_of, prepare_plan
from restrap.estimators.linearised import linearised_errors
from restrap.estimators.scans import leaves_single_rows, scanned
from restrap.estimators.summed import WIDE_BATCH, Summed, cost_of_sums
from restrap.estimators.typed import compare_typed, is_coarse, typing_precision
from restrap.estimators.unit_products import by_products
from restrap.formulas import programs
from restrap.formulas.direct import from_rows
from restrap.formulas.expressions import Expression, walk
from restrap.formulas.machine import BLOCK, Program, begin, output, run_steps
from restrap.formulas.summed import Resampling
from restrap.kernels.selection import sorting_order
from restrap.kernels.sinks import NARROW
from restrap.kernels.vector import get, put, splat, store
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
        plan = plan_of(self.formulas, self.columns, resampling) if sampler.has_rows else None
        if plan is None or ((plan.l_statistics.size or plan.scans) and not sampler.can_rank()):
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
        plain = linearised_errors(self.formulas, self.columns, self.groups, units)
        return plain and by_products(plain)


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


@kernel
def _sort(prepared: Prepared, apart: bool) -> Sorted:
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
    l_statistics, size = (
        empty((variables * plan.l_statistics.shape[0], 4), np.float64),
        plan.l_statistics.size,
    )
    for i in range(l_statistics.size):
        put(
            l_statistics,
            i,
            get(plan.l_statistics, i % size) + (i % 4 == 1) * (i // size) * plan.n_keys,
        )
    return Sorted(values, order, pools, l_statistics)


class _SummedFormula(Formula):
    plan: Plan
    parameters: Floats
    layout: Jackknife | None  # the sampler, if it is one and there are scans

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        plan, variables = self.plan, table.shape[0] // self.columns
        prepared = prepare_plan(plan, self.parameters, table, samples, variables)
        rows, l_statistics = (
            Gathered(self, sampler, table, False),
            variables * plan.l_statistics.shape[0],
        )
        sums = sampler.tabulate(prepared.features) if plan.width or plan.sized else None
        ranks = sampler.rank(_sort(prepared, sampler.shape.apart)) if l_statistics else None
        scans = plan.scans
        if scans:
            factors = empty((variables * scans.factors, table.shape[1]), np.float64)
            lanes, work = prepared.lanes, prepared.work
            run_steps(plan.factors, table, samples, samples.size - 1, lanes, work, factors)
            ranks = scanned(scans, factors, samples, sampler, self.layout, plan.leaves_one, ranks)
            l_statistics += variables * scans.count
        return _Reducer(rows, sums, variables * plan.width, ranks, l_statistics, prepared)

    def cost(self, shape: Shape) -> float:
        plan, scans = self.plan, len(self.plan.l_statistics)
        if plan.scans and plan.passes():
            scans += len(plan.scans.ranks) + 5 * len(plan.scans.sheets)
        return cost_of_sums(shape, self.plan.width) + shape.source * (0.6 + 0.2 * scans) * (
            scans > 0
        )

    def batch(self, shape: Shape) -> int:
        return max(shape.tile, WIDE_BATCH if self.plan.width > NARROW else 16)


class _Reducer(Summed):
    prepared: Prepared

    @kernel
    def finish(self, totals: Floats2, first: int, count: int, out: Floats2, to: int) -> bool:
        return self.prepared.finish(totals, first, count, out, to)

    @kernel
    def tolerances(self, eps: float, out: Floats) -> bool:
        prepared, plan, terms = self.prepared, self.prepared.plan, self.rows.estimator.terms
        table, samples, work = prepared.table, prepared.samples, prepared.work
        store(work, 0, splat(typing_precision(table, eps) if eps > 1e-15 else eps, 16))
        run_steps(plan.bounds, table, samples, samples.size - 1, prepared.lanes, work, table)
        for row in range(out.size):
            put(out, row, output(plan.program, work, plan.n_parameters + row % terms, row // terms))
        return True

    @kernel
    def is_resolved(self, row: int, eps: float, narrow: bool) -> bool:
        precise = self.prepared.plan.precise
        return (narrow or precise.degree == 1) and is_coarse(precise, _columns_of(self, row), eps)

    @kernel
    def compare(self, row: int, eps: float, key: Key, numbers: Ints) -> tuple[int, int]:
        prepared, term = self.prepared, row % self.rows.estimator.terms
        return compare_typed(
            prepared.plan.precise,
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
