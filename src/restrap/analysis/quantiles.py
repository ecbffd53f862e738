"""Exact quantiles of replicates that pass by in ranges and need not be kept."""

from collections.abc import Callable

import numpy as np

from restrap.analysis.runs import rank_of
from restrap.analysis.tallies import Brackets
from restrap.compiler import Array, Floats, Floats2, Ints2, kernel
from restrap.kernels.selection import interpolate, quantile
from restrap.parallel.compiled import Job, share

_ROOM = 1 << 23  # values held, over all the brackets
_ERRORS = 7.0  # standard errors of a pilot's quantile; five once BCa's moving levels are counted

Bracket = tuple[int, float, float]  # an output, and the ends of a stretch of its values


class _Selections(Job):
    values: Floats2
    wanted: Ints2  # a row, how many of its columns to look at, and how many of those are defined
    positions: Floats  # which become the values at them

    @kernel
    def task(self, number: int) -> None:
        row, length, defined = self.wanted[number]
        self.positions[number] = quantile(
            self.values[row][:length], defined, self.positions[number]
        )


def select(
    values: Array, rows: Array, lengths: Array | int, defined: Array, positions: Array, threads: int
) -> Array:
    """Interpolate at some ranks among the first values of some rows. The arguments broadcast."""
    *whole, positions = np.broadcast_arrays(rows, lengths, defined, positions)
    job = _Selections(
        values,
        np.stack(whole, axis=-1).reshape(-1, 3).astype(np.int64),
        positions.astype(float).ravel(),
    )
    share(job, positions.size, threads, 1e-6 + 5e-10 * float(np.max(lengths, initial=0)))
    return job.positions.reshape(positions.shape)


def ranks_of(levels: Array, defined: Array) -> Array:
    with np.errstate(invalid="ignore"):  # a level that is not needed is NaN
        return np.vectorize(rank_of, otypes=[float])(levels, defined[:, None])


def _bracketing(brackets: list[Bracket], count: int, fraction: float = 1.0) -> Brackets:
    """No bracket is expected to hold over a `fraction` of the `count` values."""
    room = max(min(int(fraction * count), count, _ROOM // len(brackets)), 256)
    table, counts = np.array(brackets), np.zeros((len(brackets), 4), np.int64)
    return Brackets(
        counts, table[:, 0].astype(np.int64), table[:, 1:].copy(), np.empty((len(brackets), room))
    )


def _enclose(
    values: Array,
    rows: Array,
    length: int,
    defined: Array,
    levels: Array,
    errors: float,
    threads: int,
) -> Array:
    """Give ends that enclose quantiles by so many standard errors, from a sample of the values."""
    margin = errors * np.sqrt(defined * levels * (1 - levels)) + 1
    ranks = np.floor(np.stack([defined * levels - margin, defined * levels + margin]))
    low, high = select(values, rows, length, defined, ranks, threads)
    ends = np.stack(
        [np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)], axis=-1
    )
    return np.where(np.isnan(levels)[..., None], 0.0, ends)


def around(
    pilot: Array, size: int, defined: Array, levels: Array, count: int, threads: int
) -> Brackets:
    """Bracket each output's quantiles, from the first `size` of `count` replicates."""
    ends = _enclose(
        pilot, np.arange(len(pilot))[:, None], size, defined[:, None], levels, _ERRORS, threads
    )
    brackets = [(row, low, high) for row, own in enumerate(ends.tolist()) for low, high in own]
    return _bracketing(brackets, count, 2 * _ERRORS / size**0.5)


def _place(tally: Brackets, b: int, rank: int) -> float | Bracket | None:
    """Give the value of some rank, or a better bracket, or None if it is among those held."""
    row, (low, high) = int(tally.rows[b]), tally.ends[b].tolist()
    below, up_to_low, between, up_to_high = tally.counts[b].tolist()
    if rank < below:
        return row, -np.inf, low
    if rank >= up_to_high:
        return (row, high, np.inf) if high < np.inf else np.nan  # fewer values than were counted
    if not 0 <= rank - up_to_low < between:
        return low if rank < up_to_low else high
    if between <= (room := tally.inside.shape[1]):
        return None
    level = np.array((rank - up_to_low) / between)
    first, last = _enclose(tally.inside, np.array(b), room, np.array(room), level, 5.0, 1).tolist()
    return row, max(first, low), min(last, high)


def quantiles(
    tally: Brackets,
    levels: Array,
    defined: Array,
    count: int,
    threads: int,
    refill: Callable[[Brackets], object],
) -> Array:
    """Find the quantiles that a full tally was made `around`, with more passes if it missed."""
    positions, found = ranks_of(levels, defined), {}
    valid = [
        (b, at)
        for b, at in enumerate(positions.ravel().tolist())
        if at >= 0 and defined[b // levels.shape[1]]
    ]
    wanted = [(b, rank) for b, at in valid for rank in {int(at), int(np.ceil(at))}]
    while wanted:
        missed: dict[Bracket, list[int]] = {}
        held = []
        for b, rank in wanted:
            place = _place(tally, b, rank)
            if isinstance(place, tuple):
                missed.setdefault(place, []).append(rank)
            elif place is None:
                held.append((b, rank))
            else:
                found[tally.rows[b], rank] = place
        which, ranks = np.array(held, np.int64).reshape(-1, 2).T
        _, up_to_low, between, _ = tally.counts[which].T
        values = select(tally.inside, which, between, between, ranks - up_to_low, threads)
        found.update(zip(zip(tally.rows[which], ranks, strict=True), values, strict=True))
        wanted = [(b, rank) for b, ranks in enumerate(missed.values()) for rank in ranks]
        if missed:
            refill(tally := _bracketing(list(missed), count))
    out = np.full(levels.shape, np.nan)
    for b, at in valid:
        row = b // levels.shape[1]
        out.flat[b] = interpolate(found[row, int(at)], found[row, int(np.ceil(at))], at % 1)
    return out
