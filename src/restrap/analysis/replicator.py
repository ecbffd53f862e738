"""A replicator is a statistic under a scheme. A source gives its replicates for one data set."""

from typing import cast

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Ints, Ints2, Key, Record, empty, inline, kernel
from restrap.estimators.base import Estimator, Reducer, Values
from restrap.kernels.lists import copy_columns
from restrap.kernels.vector import get, put
from restrap.schemes.sampler import Sampler

VARIABLES_AT_ONCE = 128  # few enough for their sums to stay in cache
_RANGE_NANOSECONDS = 1e6
_RANGE_VALUES = 1 << 15


class Rounding(Record):
    """What `ties` needs to know. Only `eps` matters to an estimator that bounds its own error."""

    eps: float  # of the data's dtype
    summation: int  # how carefully the statistic adds: one of the constants in `ties`
    relative: float  # its own relative error
    columns: int  # of one variable
    order: int  # of its outputs: one of the constants in `ties`
    cells: Ints  # each row's set, within which rows are resampled; empty for one set
    apart: bool = False  # whether the samples divide those sets further
    signed: bool = False  # whether values are negated, and so vary about zero
    closed: bool = False  # whether data that is constant in each cell makes every replicate a tie
    rolls: bool = False  # whether proportional columns can do so too
    simulated: bool = False  # whether the replicates come from a parent
    sides: int = 1  # the samples, if each is reordered against the others like a column
    probe: Sampler | None = None  # of single rows, if clusters with equal means can do so too


class Replicator(Record):
    """All that replicates depend on but the data and the key."""

    estimator: Estimator
    sampler: Sampler
    samples: Ints  # their edges in the table
    count: int
    exact: bool  # whether the replicates are an enumeration, and not a random sample
    step: int  # the replicates in a range, which is what one thread takes at a time
    rounding: Rounding  # None if no tails are to be counted
    each: float  # roughly the seconds for one replicate
    outputs: int
    python: bool  # whether users' code keeps it from threads
    noise: Floats  # if the replicates are standard errors, factors for them in turn; or empty


def replicator_of(
    estimator: Estimator,
    sampler: Sampler,
    samples: Array,
    count: int,
    variables: int = 1,
    rounding: Rounding | None = None,
    exact: bool = False,
) -> Replicator:
    estimator, shape = estimator.under(sampler), sampler.shape
    outputs = variables * estimator.terms
    cost, unit = variables * estimator.cost(shape) + 2 * outputs, estimator.batch(shape)
    unit = max(unit, 128) if variables > 8 and sampler.has_rows and unit <= 256 else unit
    most = int(min(_RANGE_NANOSECONDS / cost, _RANGE_VALUES / max(outputs, 1)))
    python = estimator.is_python() or sampler.is_python()
    step = max(most - most % unit, unit)
    return Replicator(
        estimator,
        sampler,
        samples,
        count,
        exact,
        step,
        cast(Rounding, rounding),
        cost * 1e-9,
        outputs,
        python,
        np.empty(0),
    )


class _Blocks(Reducer):
    parts: list[Reducer]
    outputs: int  # of each

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        for b in range(len(self.parts)):
            self.parts[b].fill(
                key, start, count, out[b * self.outputs : (b + 1) * self.outputs], to
            )

    @kernel
    def tolerances(self, eps: float, out: Floats) -> bool:
        known = True
        for b in range(len(self.parts)):
            known &= self.parts[b].tolerances(eps, out[b * self.outputs : (b + 1) * self.outputs])
        return known

    @kernel
    def is_resolved(self, row: int, eps: float, narrow: bool) -> bool:
        return self.parts[row // self.outputs].is_resolved(row % self.outputs, eps, narrow)

    @kernel
    def compare(self, row: int, eps: float, key: Key, numbers: Ints) -> tuple[int, int]:
        return self.parts[row // self.outputs].compare(row % self.outputs, eps, key, numbers)


@kernel
def prepare(estimator: Estimator, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
    """Prepare any number of variables."""
    if table.shape[0] <= VARIABLES_AT_ONCE * estimator.columns:
        return estimator.prepare(sampler, table, samples)
    return _prepare_blocks(estimator, sampler, table, samples)


@kernel
def _prepare_blocks(
    estimator: Estimator, sampler: Sampler, table: Floats2, samples: Ints
) -> Reducer:
    height = VARIABLES_AT_ONCE * estimator.columns
    parts = empty((table.shape[0] + height - 1) // height, Reducer)
    for b in range(len(parts)):
        parts[b] = estimator.prepare(sampler, table[b * height : (b + 1) * height], samples)
    return _Blocks(parts, VARIABLES_AT_ONCE * estimator.terms)


class Source(Record):
    """Gives any range of a run's replicates, in any thread.

    With a `base`, they are the pivots of that source's replicates, and its own are their errors.
    """

    replicator: Replicator
    table: Floats2
    reducer: Reducer
    spans: Ints2  # each stretch of the run: its key's halves, its first replicate or -1, its length
    values: Floats2  # room for all the replicates, or for just the first few
    known: int  # how many of them are there already
    base: "Source | None"
    estimate: Floats

    @kernel
    def draw(self, start: int, stop: int, out: Floats2, to: int) -> None:
        """Compute replicates, whether or not they are known."""
        if self.base:
            _studentize(self, self.base, start, stop, out, to)
        else:
            _fill(self, start, stop, out, to, None)

    @kernel
    def block(self, start: int, stop: int) -> tuple[Floats2, int]:
        """Give an array that holds some replicates, and the column where they start."""
        out, to, first = _room(self, start, stop)
        if first < stop:
            self.draw(first, stop, out, to + first - start)
        return out, to


@inline
def _room(source: Source, start: int, stop: int) -> tuple[Array, int, int]:
    """Like `block`, but leave out the replicates that are not known, and say which is the first."""
    out, to, first = source.values, start, min(max(start, source.known), stop)
    if stop > out.shape[1]:
        out, to = empty((out.shape[0], stop - start), np.float64), 0
        copy_columns(source.values, start, first - start, out, 0)
    return out, to, first


@kernel
def _fill(
    source: Source, start: int, stop: int, out: Floats2, to: int, base: Values | None
) -> None:
    spans, passed = source.spans, 0
    for s in range(0, spans.size, 4):
        low, high = max(start - passed, 0), min(stop - passed, get(spans, s + 3))
        key, first = Key(get(spans, s), get(spans, s + 1)), get(spans, s + 2) + low
        done, passed = passed + low - start, passed + get(spans, s + 3)
        if low >= high:
            continue
        if base:
            values = Values(base.reducer, base.out, base.to + done)
            source.reducer.fill_beside(values, key, first, high - low, out, to + done)
        else:
            source.reducer.fill(key, first, high - low, out, to + done)


@kernel
def _studentize(
    source: Source, base: Source, start: int, stop: int, errors: Floats2, to: int
) -> None:
    """A replicate that equals the estimate has the pivot 0, whatever its error."""
    (values, first, new), noise = _room(base, start, stop), source.replicator.noise
    _fill(source, start, new, errors, to, Values(base.reducer, values[:0], 0))
    wanted = Values(base.reducer, values, first + new - start)
    _fill(source, new, stop, errors, to + new - start, wanted)
    for row in range(errors.shape[0]):
        here = row * values.shape[1] + first
        there = row * errors.shape[1] + to
        centre = get(source.estimate, row)
        for r in range(stop - start if noise.size else 0):
            put(errors, there + r, get(errors, there + r) * get(noise, (start + r) % noise.size))
        for r in range(stop - start):
            distance = get(values, here + r) - centre
            put(errors, there + r, distance / get(errors, there + r) if distance != 0 else 0.0)
