"""The one evaluator of formulas, which runs a program over blocks that fit in cache.

All registers lie in one array, `work`. A register holds a block of rows, or a number for each of
a block of *lanes* (data sets), or one value sixteen times over. `instructions` does the arithmetic.
"""

import math

import numpy as np

from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Record,
    empty,
    inline,
    kernel,
    reshaped,
)
from restrap.formulas.instructions import run_code
from restrap.kernels.rank_sums import HEADER, keep_rank_sums, keep_sorted
from restrap.kernels.ranks import average_window, average_windows
from restrap.kernels.selection import middle, quantile
from restrap.kernels.squares import sum_of_squares, sums_of_squares
from restrap.kernels.totals import (
    compensated_sum,
    compensated_sums,
    greatest_lane,
    is_within,
    two_sum,
)
from restrap.kernels.vector import (
    bits,
    get,
    load,
    load_some,
    put,
    splat,
    store,
    transposed,
    where,
)

BLOCK = 256

# What can be made of a register of rows. Those from `centre` on need all the rows at once.
REDUCTIONS: tuple[str, ...] = ("count", "total", "squares", "largest", "store")
REDUCTIONS += ("centre", "window", "mirrored")
# These keep a value for each row in `scratch`, and their number is the place where it starts.
KEEPING = ("sorted", "below", "up_to")
REDUCTIONS += KEEPING
_COUNT, _TOTAL, _SQUARES, _LARGEST, _STORE = range(5)
_CENTRE, _WINDOW, _MIRRORED, _SORTED, _BELOW, _UP_TO = range(5, len(REDUCTIONS))
# A load from `scratch` has this for its row, then the number that holds the place, and then whether
# the column is of the data's `POOL`, of which a step may need only one sample.
KEPT = -1
SIDE_BY_SIDE = ("count", "total", "squares", "largest", "window")
_SIFTED = 800  # rows, from which a quantile is found sooner by a pilot than by partitions
POOL = -1  # stands for all the samples together


class Step(Record):
    """One pass over a sample's rows, and then some arithmetic on the numbers that it gave."""

    sample: int
    loads: Ints2  # register; row of the table: its start, its rise with each variable, and with all
    splats: Ints2  # register; the number to fill it with
    code: Ints2
    # Kind, register, result, and two more numbers that depend on the kind. The register ~i stands
    # for the column of load i where it lies, so a step that has no code copies no column.
    reductions: Ints2
    held: int  # how many of the reductions need all the rows at once
    keeps: Ints  # the sample of each column that they add to `scratch`
    after: Ints2  # code
    side_by_side: bool  # whether all its reductions can be made for many lanes at once


class Program(Record):
    steps: list[Step]
    constants: Floats2  # register, value. The first are parameters, which the caller fills in.
    outputs: Ints2  # operands
    size: int  # of `work`


@inline
def begin(program: Program, parameters: Array) -> Array:
    """Make the registers of a program."""
    work, constants = empty(program.size, np.float64), program.constants
    for i in range(constants.shape[0]):
        value = get(parameters, i) if i < parameters.size else get(constants, 2 * i + 1)
        store(work, int(get(constants, 2 * i)), splat(value, 16))
    return work


@inline
def output(program: Program, work: Array, position: int, at: int) -> float:
    return get(
        work, get(program.outputs, 2 * position) + (at & get(program.outputs, 2 * position + 1))
    )


@kernel
def _copy(source: Floats, first: int, count: int, target: Floats, to: int) -> bool:
    """Also say whether any value is NaN."""
    missing = 0
    for i in range(0, count - 15, 16):
        values = load(source, first + i, 16)
        store(target, to + i, values)
        missing |= bits(values != values)
    for i in range(count & -16, count):
        put(target, to + i, get(source, first + i))
        missing |= math.isnan(get(source, first + i))
    return missing != 0


@inline
def _row_of(loads: Array, at: int, variable: int, variables: int) -> int:
    return get(loads, at + 1) + get(loads, at + 2) * variable + get(loads, at + 3) * variables


@kernel
def run_rows(
    step: Step,
    table: Floats2,
    variable: int,
    variables: int,
    low: int,
    high: int,
    at: int,
    work: Floats,
    stored: Floats2,
    to: int,
    scratch: Floats,
) -> bool:
    """Pass over some rows of one variable, as lane `at`. Say whether any value stored is NaN.

    What is stored goes to the columns of `stored` from `to`.
    """
    loads = step.loads
    splats = step.splats
    reductions = step.reductions
    n = high - low
    missing = False
    whole = empty((step.held, n), np.float64) if step.held else table
    for i in range(0, splats.size, 2):
        store(work, get(splats, i), splat(get(work, get(splats, i + 1) + at), 16))
    for done in range(0, max(n, 1), BLOCK):
        count = min(BLOCK, n - done)
        for i in range(0, loads.size, 4):
            source = _row_of(loads, i, variable, variables) * table.shape[1] + low + done
            register = get(loads, i)
            if get(loads, i + 1) == KEPT:
                first = int(get(work, get(loads, i + 2) + at)) + get(loads, i + 3) * low
                _copy(scratch, first + done, count, work, register)
                continue
            for j in range(0, count if step.code.size else 0, 16):
                store(work, register + j, load_some(table, source + j, count - j, splat(1.0, 16)))
        if step.code.size:
            run_code(step.code, work, count)
        for i in range(0, reductions.size, 5):
            kind = get(reductions, i)
            values, first = work, get(reductions, i + 1)
            if first < 0:
                row = _row_of(loads, 4 * ~first, variable, variables)
                values, first = reshaped(table, table.size), row * table.shape[1] + low + done
            result = get(reductions, i + 2) + at
            if kind == _COUNT:
                put(work, result, float(n))
            elif kind == _TOTAL:
                total, error = compensated_sum(values, first, first + count)
                rest = get(reductions, i + 3) + at
                if done:
                    total, error = two_sum(get(work, result), get(work, rest) + error, total)
                put(work, result, total)
                put(work, rest, error if math.isfinite(total) else 0.0)
            elif kind == _SQUARES:
                if not done:
                    squares, unit = sum_of_squares(values[first : first + n])
                    put(work, result, squares)
                    put(work, get(reductions, i + 3) + at, unit)
            elif kind == _LARGEST:
                top = splat(get(work, result) if done else -np.inf, 16)
                for j in range(0, count, 16):
                    some = load_some(values, first + j, count - j, top)
                    top = where(some > top, some, top)
                put(work, result, greatest_lane(top))
            elif kind == _STORE:
                row = get(reductions, i + 3) + get(reductions, i + 4) * variable
                missing |= _copy(values, first, count, stored[row], to + done)
            else:
                _copy(values, first, count, whole[i // 5], done)
    for i in range(step.held):
        found = _of_all(reductions[i], whole[i], work, at, scratch)
        put(work, get(reductions, 5 * i + 2) + at, found)
    return missing


@kernel
def _of_all(reduction: Ints, values: Floats, work: Floats, at: int, scratch: Floats) -> float:
    kind = get(reduction, 0)
    if kind == _SORTED:
        return float(keep_sorted(values, scratch))
    if kind == _MIRRORED:
        half, same = values.size // 2, True
        for i in range(half):
            same &= get(values, i) == get(values, half + i)
        return 1.0 if same else 0.0
    if kind != _CENTRE:
        first, second = get(work, get(reduction, 3) + at), get(work, get(reduction, 4) + at)
        sifted = kind == _WINDOW and second == 1 and values.size >= _SIFTED
        if sifted and is_within(reshaped(values, (1, values.size)), np.inf):
            return quantile(values, values.size, first) + 0.0  # which is never -0.0
        if kind == _WINDOW:
            return average_window(first, second, values)
        return float(keep_rank_sums(values, int(first), int(second), kind == _UP_TO, scratch))
    # A centre is one of the values, so that whole numbers stay whole. Unless it is always wanted,
    # it is 0 if some value is nearer to that, since a mean of such values would lose digits.
    centre, helps = middle(values), True
    for i in range(0 if get(reduction, 3) else values.size):
        helps &= not abs(get(values, i) - centre) > abs(get(values, i))
    return centre if helps else 0.0


@inline
def _rows_of(sample: int, edges: Array, groups: int, resample: int) -> tuple[int, int]:
    first = resample * groups
    end = first + (groups if sample == POOL else sample + 1)
    return get(edges, first + max(sample, 0)), get(edges, end)


@inline
def _gather(table: Array, origins: Array, offset: int, count: int, work: Array, to: int) -> None:
    """Lay some rows of sixteen samples side by side."""
    for k in range(0, 16, 4):
        p, q = get(origins, k) + offset, get(origins, k + 1) + offset
        r, s = get(origins, k + 2) + offset, get(origins, k + 3) + offset
        for j in range(0, count - 3, 4):
            a, b = load(table, p + j, 4), load(table, q + j, 4)
            rows = transposed(a, b, load(table, r + j, 4), load(table, s + j, 4))
            for i in range(4):
                store(work, to + 16 * (j + i) + k, rows[i])
    for j in range(count & -4, count):
        for k in range(16):
            put(work, to + 16 * j + k, get(table, get(origins, k) + offset + j))


@kernel
def _run_side_by_side(
    step: Step, table: Floats2, lanes: Ints2, lows: Ints, n: int, at: int, work: Floats
) -> None:
    """Give every bit that `run_rows` would for the sixteen lanes from `at`, of n rows each.

    Here a register holds sixteen rows of each lane, so short samples share the cost of a pass.
    """
    loads, splats, reductions = step.loads, step.splats, step.reductions
    origins = empty((loads.shape[0], 16), np.int64)
    kept = empty((reductions.shape[0], 16 * n), np.float64)
    for i in range(loads.shape[0]):
        first, rise = loads[i, 1] * table.shape[1], loads[i, 2] * table.shape[1]
        for k in range(16):
            put(origins[i], k, first + rise * get(lanes, 2 * (at + k)) + get(lows, k))
    for i in range(0, splats.size, 2):
        store(work, get(splats, i), load(work, get(splats, i + 1) + at, 16))
    for done in range(0, n if step.code.size else 0, 16):
        count = min(16, n - done)
        for i in range(loads.shape[0]):
            _gather(table, origins[i], done, count, work, loads[i, 0])
        run_code(step.code, work, 16 * count)
        for i in range(reductions.shape[0]):
            own, register = kept[i], reductions[i, 1]
            for j in range(
                0, 16 * count if reductions[i, 0] != _COUNT and register >= 0 else 0, 16
            ):
                store(own, 16 * done + j, load(work, register + j, 16))
    for i in range(reductions.shape[0]):
        kind, result, other = reductions[i, 0], reductions[i, 2] + at, reductions[i, 3] + at
        if reductions[i, 1] < 0:
            _gather(table, origins[~reductions[i, 1]], 0, n, kept[i], 0)
        if kind == _COUNT:
            store(work, result, splat(float(n), 16))
        elif kind == _TOTAL:
            compensated_sums(kept[i], work[result:], work[other:])
        elif kind == _SQUARES:
            sums_of_squares(kept[i], work[result:], work[other:])
        elif kind == _LARGEST:
            top = splat(-np.inf, 16)
            for j in range(0, 16 * n, 16):
                top = where(load(kept[i], j, 16) > top, load(kept[i], j, 16), top)
            store(work, result, top)
        else:
            lengths = work[reductions[i, 4] + at :]
            average_windows(work[other:], lengths, reshaped(kept[i], (n, 16)), work[result:])


@inline
def _common_size(sample: int, edges: Array, groups: int, lanes: Array, lows: Array) -> int:
    """Find where sixteen lanes' samples start. Give their size, or 0 if they differ in it."""
    size = 0
    for k in range(16):
        low, high = _rows_of(sample, edges, groups, get(lanes, 2 * k + 1))
        put(lows, k, low)
        size = high - low if not k or size == high - low else 0
    return size


@kernel
def run_steps(
    steps: list[Step],
    table: Floats2,
    edges: Ints,
    groups: int,
    lanes: Ints2,
    work: Floats,
    stored: Floats2,
) -> None:
    """Run up to a `BLOCK` of lanes, each a variable and a resample whose samples have `edges`."""
    size = 1
    for s in range(len(steps)):
        for sample in steps[s].keeps:
            for at in range(lanes.shape[0]):
                low, high = _rows_of(sample, edges, groups, get(lanes, 2 * at + 1))
                size += high - low + HEADER
    scratch = empty(size, np.float64)
    put(scratch, 0, 1.0)
    lows = empty(16, np.int64)
    for s in range(len(steps)):
        step, count = steps[s], lanes.shape[0]
        for first in range(0, count if step.reductions.size else 0, 16):
            if step.side_by_side and first + 16 <= count:
                n = _common_size(step.sample, edges, groups, lanes[first:], lows)
                if 0 < n <= BLOCK:  # beyond which `run_rows` adds in another order
                    _run_side_by_side(step, table, lanes, lows, n, first, work)
                    continue
            for at in range(first, min(first + 16, count)):
                low, high = _rows_of(step.sample, edges, groups, get(lanes, 2 * at + 1))
                variable = get(lanes, 2 * at)
                run_rows(step, table, variable, 0, low, high, at, work, stored, low, scratch)
        run_code(step.after, work, count)
