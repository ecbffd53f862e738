"""The linearised error of a replicate whose sums have cancelled, from its own rows."""

import functools
import math

import numpy as np

from restrap.compiler import Array, Floats2, Record, empty, inline, kernel, zeros
from restrap.estimators.stratified_variance import add_variance, keeps_both
from restrap.formulas import programs
from restrap.formulas.calculus import influence
from restrap.formulas.direct import from_rows
from restrap.formulas.expressions import Expression, is_number, walk
from restrap.formulas.machine import Program, Step, begin, run_steps
from restrap.kernels.lists import gather, sum_lists
from restrap.kernels.vector import get, put, splat, store
from restrap.kernels.weighted import CountWeights
from restrap.schemes.jackknife import Jackknife


class RowInfluences(Record):
    program: Program  # finds the means and other numbers of a resample
    stores: list[Step]  # give from those the influence of any rows on each value


@functools.lru_cache(maxsize=256)
def row_influences(formulas: tuple[Expression, ...], columns: int, groups: int) -> RowInfluences:
    found = from_rows([each for value in formulas for each in influence(value, groups)])
    stores = [s for g in range(groups) for s in programs.stores(found[g::groups], g, len(formulas))]
    numbers = filter(is_number, walk([each.operands[0] for each in stores], is_number))
    assembler = programs.Assembler(lambda position: (position, columns, 0))
    first, last = assembler.steps(numbers), assembler.steps(stores)
    return RowInfluences(assembler.program(first, []), last)


@inline
def _resample(layout: Jackknife, times: Array) -> tuple[Array, Array]:
    """List the rows of units that are drawn so many times, and give the edges of the samples."""
    groups, edges, size = layout.samples.size - 1, layout.edges, 0
    for unit in range(times.size):
        size += get(times, unit) * (get(edges, (unit + 1) * groups) - get(edges, unit * groups))
    rows, samples, at = empty(size + 8, np.int32), zeros(groups + 1, np.int64), 0
    for g in range(groups):
        for unit in range(times.size):
            for j in range(get(edges, unit * groups + g), get(edges, unit * groups + g + 1)):
                for copy in range(at, at + get(times, unit) + 1, 8):  # nearly always just once
                    store(rows, copy, splat(get(layout.members, j), 8))
                at += get(times, unit)
        samples[g + 1] = at
    return rows[:size], samples


@kernel
def errors_from_rows(
    exact: RowInfluences,
    layout: Jackknife,
    table: Floats2,
    counts: list[CountWeights],
    r: int,
    out: Floats2,
) -> None:
    """Replace those of one variable's errors in replicate r that are NaN."""
    terms, groups = out.shape[0], layout.samples.size - 1
    times, pools = empty(layout.n_units, np.int64), layout.pools
    for pool in range(len(counts)):
        own = counts[pool].counts[r // 16]
        for i in range(pools[pool + 1] - pools[pool]):
            put(times, pools[pool] + i, get(own, 16 * i + r % 16))
    rows, samples = _resample(layout, times)
    work, lanes = begin(exact.program, empty(0, np.float64)), zeros((1, 2), np.int64)
    by_row = empty((terms, table.shape[1]), np.float64)
    run_steps(exact.program.steps, gather(table, rows), samples, groups, lanes, work, by_row)
    run_steps(exact.stores, table, layout.samples, groups, lanes, work, by_row)
    parts = empty((groups, terms, layout.n_units), np.float64)
    sum_lists(by_row, layout.members, layout.edges, False, 0, parts)
    units, ones = zeros((1, layout.n_units), np.float64), empty((1, 16), np.float64)
    store(ones, 0, splat(1.0, 16))
    for term in range(terms):
        errors = zeros(16, np.float64)
        for pool in range(len(counts) if math.isnan(out[term, r]) else 0):
            first, end, sheet = pools[pool], pools[pool + 1], counts[pool].counts[r // 16 :]
            for s in range(layout.strata.size - 1):
                low, high = max(layout.strata[s], first), min(layout.strata[s + 1], end)
                for unit in range(low, high if high - low > 1 else 0):
                    total = 0.0
                    for g in range(groups):
                        total += get(parts, (g * terms + term) * times.size + unit)
                    # A unit that was not drawn may be of any size. A spread of 0 has no derivative.
                    counted = (get(times, unit) > 0) | keeps_both(high - low, end - first)
                    put(units, unit, total if counted & math.isfinite(total) else 0.0)
            add_variance(units, lanes[0][:1], ones, layout, pool, sheet, errors)
            out[term, r] = errors[r % 16]
