"""Counting the replicates on either side of the estimate, with ties as in the data as typed.

A formula bounds its own rounding, and settles the replicates within that bound precisely. Of any
other statistic only the values are known. There the data's rounding, as a share of its spread, is
taken to carry over to the statistic, whose own spread a pilot of the first replicates shows.
"""

import math

import numpy as np

from restrap.analysis.answers import ESTIMATE, TOLERANCE
from restrap.analysis.replicator import Rounding, Source, prepare
from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Key,
    empty,
    inline,
    kernel,
    reshaped,
    zeros,
)
from restrap.estimators.typed import column_precision
from restrap.formulas.calculus import EPS
from restrap.kernels.lists import copy_columns
from restrap.kernels.selection import middle, select
from restrap.kernels.vector import (
    add_atomically,
    bits,
    floor,
    get,
    load_some,
    magnitude,
    popcount,
    put,
    splat,
)

PILOT = 63
BUILT_IN, COMPILED, CALLED = range(3)  # the kinds of summation: centred, one by one, and pairwise
BY_VARIABLE, BY_TERM, UNKNOWN = range(3)  # which changes slowest among the outputs
DEFINED, AT_MOST, AT_LEAST = range(3)  # the columns of a table of tails

# Of a variable: its rounding as a share of its spread, and of the spread of its bulk; that rounding
# itself; the spread; and its largest size.
_SHARE, _BULK_SHARE, _NOISE, _SPREAD, _TOP = range(5)
_LEAST_SHARE = 2.0**-44  # for a parent's data sets, which may be noisier than the data
# A user's function may lose digits of its own, as in log(mean + 5). So this share of the data's
# finest step is put down to rounding too, since no true difference is likely to be so small.
_CANCELLED = 2.0**-36
# What varies by less than this share of its size is mostly an offset. A built-in centres its sums,
# so it loses digits only of the rest, and never as much as this share of the replicates' spread.
_VARYING = 2.0**-20


@inline
def _value(table: Array, column: int, i: int) -> float:
    value = get(table, column * table.shape[1] + i)
    return value if math.isfinite(value) else 0.0


@inline
def _least_positive(values: Array) -> float:
    least = np.inf
    for i in range(values.size):
        least = min(least, get(values, i)) if get(values, i) > 0 else least
    return least if least < np.inf else 0.0


@kernel
def _cells_apart(cells: Ints, samples: Ints) -> Ints:
    """Split cells by sample. Most statistics never need this, so no plan holds it."""
    out, groups = empty(samples[-1], np.int64), samples.size - 1
    for g in range(groups):
        for i in range(samples[g], samples[g + 1]):
            put(out, i, g + (groups * get(cells, i) if cells.size else 0))
    return out


@kernel
def _spread(signed: bool, cells: Ints, table: Floats2, c: int, unit: float, work: Floats) -> float:
    """Find the root mean square deviation within cells; exactly 0 if each is constant."""
    n = table.shape[1]
    for i in range(work.size):
        put(work, i, 0.0)
    for i in range(0 if signed or not cells.size else n):
        at, value = 3 * get(cells, i), _value(table, c, i)
        if get(work, at + 2) == 0:
            put(work, at, value)
        put(work, at + 1, get(work, at + 1) + (value - get(work, at)) * unit)
        put(work, at + 2, get(work, at + 2) + 1)
    total = squares = 0.0
    if cells.size and not signed:
        for i in range(n):
            at = 3 * get(cells, i)
            deviation = (_value(table, c, i) - get(work, at)) * unit
            squares += (deviation - get(work, at + 1) / get(work, at + 2)) ** 2
        return math.sqrt(squares / n) / unit
    anchor = 0.0 if signed else _value(table, c, 0)
    for i in range(n):
        deviation = (_value(table, c, i) - anchor) * unit
        total, squares = total + deviation, squares + deviation * deviation
    return math.sqrt(max(squares - (0 if signed else total * total / n), 0) / n) / unit


@kernel
def _noise(rounding: Rounding, table: Floats2, samples: Ints) -> Floats2:
    """Describe each variable, or all together if it is not known which outputs are whose."""
    variables = 1 if rounding.order == UNKNOWN else table.shape[0] // rounding.columns
    height, n, sets = table.shape[0] * rounding.sides, table.shape[1] // rounding.sides, 1
    table = reshaped(table, (height, n))
    cells = _cells_apart(rounding.cells, samples) if rounding.apart else rounding.cells
    for cell in cells:
        sets = max(sets, cell + 1)
    out, work = zeros((variables, 5), np.float64), empty(3 * sets, np.float64)
    some, root = empty(min(n, 31), np.float64), math.sqrt(n)
    for c in range(height):
        low, high, size, whole = np.inf, -np.inf, 0.0, True
        for i in range(n):
            value = _value(table, c, i)
            low, high, size = min(low, value), max(high, value), size + abs(value)
            whole &= value == floor(value)
        top, size = max(-low, high), size / n
        held = column_precision(table[c], rounding.eps)  # in which a called function computes
        for g in range(samples.size - 1 if rounding.sides == 1 else 0):
            held = max(held, column_precision(table[c][samples[g] : samples[g + 1]], rounding.eps))
        whole &= top < 1 / held
        eps = EPS if whole else held
        if rounding.summation == BUILT_IN:  # it centres its sums, and adds whole numbers exactly
            typed = 0.0 if whole else 8 * eps
            size = size if rounding.signed else min(size, high - low)
            summed = EPS * (2 * root if whole and top * n < 2.0**50 else min(n, 256) * root + n)
        else:
            typed = 8 * eps
            summed = held * 4 * root if rounding.summation == CALLED else EPS * (4 * root + n / 2)
        error, v = typed * top + summed * size, c * variables // height
        if top == 0:
            continue
        spread = _spread(rounding.signed, cells, table, c, 1 / max(top, 1e-300), work)
        for i in range(some.size):
            some[i] = _value(table, c, i * (n // some.size))
        centre = middle(some)
        for i in range(some.size):
            some[i] = abs(some[i] - centre)
        bulk = 0.0 if rounding.signed else middle(some)
        share = error / spread if spread else 0.0
        if spread and rounding.summation != BUILT_IN:
            share = max(share, _CANCELLED * min(_least_positive(some) / spread, 1.0))
        out[v, _SHARE] = max(out[v, _SHARE], min(share, 0.01))
        out[v, _BULK_SHARE] = max(
            out[v, _BULK_SHARE], min(typed * abs(centre) / bulk, 0.01) if bulk else 0.0
        )
        out[v, _NOISE], out[v, _SPREAD] = max(out[v, _NOISE], error), max(out[v, _SPREAD], spread)
        out[v, _TOP] = max(out[v, _TOP], top)
    return out


@kernel
def _pilot(source: Source) -> Floats2:
    """Give a fair sample of the replicates. Those of an enumeration come in a pattern."""
    count = source.replicator.count
    out = empty((source.values.shape[0], min(count, PILOT)), np.float64)
    run = 1 if source.replicator.exact else out.shape[1]
    for i in range(0, out.shape[1], run):
        values, first = source.block(i * count // out.shape[1], i * count // out.shape[1] + run)
        copy_columns(values, first, run, out, i)
    return out


@kernel
def _widen(
    rounding: Rounding, noises: Floats2, least_share: float, pilot: Floats2, answers: Floats2
) -> bool:
    """Raise each tolerance to what a pilot shows, and say if its spread may be mere rounding."""
    distances, rows, doubtful = empty(PILOT, np.float64), answers.shape[0], False
    for row in range(rows):
        own = noises[
            row % noises.shape[0] if rounding.order == BY_TERM else row * noises.shape[0] // rows
        ]
        share, value = max(own[_SHARE], least_share), answers[row, ESTIMATE]
        if not math.isfinite(value):
            continue
        # The scale is a middle distance, so no huge replicate inflates it. Distances that may be
        # mere rounding are left out of it, unless there are no others.
        least, count = share * min(own[_SPREAD], 1.0), 0
        for floor_ in (max(least, (share + rounding.relative) * abs(value)), least, 0.0):
            for r in range(0 if count else pilot.shape[1]):
                distances[count] = abs(pilot[row % pilot.shape[0], r] - value)
                count += floor_ < distances[count] < np.inf
        scale = select(distances[:count], (count - 1) // 2) if count else 0.0
        lost = rounding.relative * abs(value)
        if rounding.summation == BUILT_IN and (
            scale > lost or 0 < own[_SPREAD] < own[_TOP] * _VARYING
        ):
            lost = min(lost, 8 * EPS * abs(value) + scale * _VARYING)
        tolerance = max(share * scale, min(own[_BULK_SHARE] * scale, own[_NOISE])) + lost
        answers[row, TOLERANCE] = (
            np.inf
            if rounding.closed and not own[_SPREAD]
            else max(answers[row, TOLERANCE], tolerance)
        )
        doubtful |= 0 < scale < math.sqrt(rounding.eps) * max(own[_TOP], 1.0)
    return doubtful


@kernel
def _estimate_tolerances(source: Source, answers: Floats2) -> None:
    """Where every replicate may be a tie, take the statistic's scale from data where none is.

    That happens if clusters have equal means, or if one column is a multiple of another.
    """
    replicator, table, rounding = source.replicator, source.table, source.replicator.rounding
    noises, pilot = _noise(rounding, table, replicator.samples), _pilot(source)
    least_share = _LEAST_SHARE if rounding.simulated else 0.0
    rolls = _widen(rounding, noises, least_share, pilot, answers) and rounding.rolls
    if not rolls and not rounding.probe:
        return
    (height, n), probed = table.shape, empty(table.shape, np.float64)
    for c in range(height):
        shift = rolls and c % rounding.columns == 0
        for i in range(n):
            probed[c, (i + shift) % n] = table[c, i]
    sampler = rounding.probe if rounding.probe else replicator.sampler
    prepare(replicator.estimator, sampler, probed, replicator.samples).fill(
        Key(0, 0), 0, pilot.shape[1], pilot, 0
    )
    _widen(rounding, noises, least_share, pilot, answers)


@kernel
def find_tolerances(source: Source, answers: Floats2) -> bool:
    """Fill in how far from the estimate a tie can lie, and say whether that is a strict bound."""
    bounds = zeros(source.values.shape[0], np.float64)
    bounded = source.reducer.tolerances(source.replicator.rounding.eps, bounds)
    for row in range(answers.shape[0]):
        problem, at = get(bounds, row % bounds.size), row * answers.shape[1]
        problem = problem if problem == problem else np.inf
        put(answers, at + TOLERANCE, problem if math.isfinite(get(answers, at + ESTIMATE)) else 0.0)
    if not bounded:
        _estimate_tolerances(source, answers)
    return bounded


@kernel
def count_tails(
    source: Source,
    values: Floats2,
    low: int,
    high: int,
    start: int,
    answers: Floats2,
    bounded: bool,
    folded: bool,
    tails: Ints2,
) -> None:
    """Add to each row's tails the columns that hold the replicates from `start`.

    With `folded`, their sizes are set against that of the estimate.
    """
    missing = splat(np.nan, 16)
    for row in range(answers.shape[0]):
        own, at = values[row % values.shape[0]], row * answers.shape[1]
        estimate, tolerance = get(answers, at + ESTIMATE), get(answers, at + TOLERANCE)
        estimate = abs(estimate) if folded else estimate
        defined = at_most = at_least = 0
        for i in range(low, high, 16):
            some = load_some(own, i, high - i, missing)
            some = magnitude(some) if folded else some
            defined += popcount(bits(some == some))
            at_most += popcount(bits(some <= estimate + tolerance))
            at_least += popcount(bits(some >= estimate - tolerance))
        if bounded and tolerance and at_most + at_least > defined:
            below, above = _settle(source, own[low:high], start, row, estimate, tolerance)
            at_most, at_least = at_most - above, at_least - below
        add_atomically(tails, 3 * row + DEFINED, defined)
        add_atomically(tails, 3 * row + AT_MOST, at_most)
        add_atomically(tails, 3 * row + AT_LEAST, at_least)


@kernel
def _settle(
    source: Source, values: Floats, start: int, row: int, estimate: float, tolerance: float
) -> tuple[int, int]:
    """Count the replicates within the tolerance that truly lie below the estimate, and above."""
    narrow, spans, numbers = False, source.spans, empty(values.size, np.int64)
    for i in range(values.size):
        narrow = 2.0**20 * tolerance < abs(get(values, i) - estimate) < np.inf
        if narrow:
            break
    eps = source.replicator.rounding.eps
    if source.reducer.is_resolved(row, eps, narrow):
        return 0, 0
    below = above = passed = 0
    for s in range(0, spans.size, 4):
        count, first = 0, get(spans, s + 2)
        for i in range(
            max(passed - start, 0), min(passed + get(spans, s + 3) - start, values.size)
        ):
            put(numbers, count, first + start + i - passed)
            count += estimate - tolerance <= get(values, i) <= estimate + tolerance
        if count and first >= 0:
            lower, higher = source.reducer.compare(
                row, eps, Key(get(spans, s), get(spans, s + 1)), numbers[:count]
            )
            below, above = below + lower, above + higher
        passed += get(spans, s + 3)
    return below, above
