"""What threads make of each range of replicates while it is in cache."""

import dataclasses
from typing import Any

import numpy as np

from restrap.analysis.answers import AT_LEAST, AT_MOST, COUNT, NORM
from restrap.analysis.replicator import Source
from restrap.analysis.ties import count_tails
from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Floats3,
    Ints,
    Ints2,
    Record,
    empty,
    interpreted,
    kernel,
)
from restrap.kernels.moments import add_moments, merge
from restrap.kernels.selection import sift
from restrap.kernels.vector import add_atomically, get, put
from restrap.parallel.compiled import Job


class Tally(Record):
    @interpreted
    def add(self, source: Source, values: Floats2, low: int, high: int, start: int) -> None:
        """Take the columns that hold the range of replicates from `start`."""
        raise NotImplementedError

    def blank(self, ranges: int, step: int) -> "Tally":
        """Give an empty one like this, for some ranges that are run elsewhere."""
        raise NotImplementedError

    def absorb(self, other: Any) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        """Make room for further ranges."""

    def record(self, answers: Array) -> None:
        """Fill in the answers that it has found."""


class Sweep(Job):
    """One task for each range of replicates from `first` to `end`."""

    source: Source
    first: int
    end: int
    tallies: list[Tally]
    memory: Any  # what holds the source's reducer, which threads may use after Ctrl-C

    @kernel
    def task(self, number: int) -> None:
        start = self.first + number * self.source.replicator.step
        stop = min(start + self.source.replicator.step, self.end)
        values, low = self.source.block(start, stop)
        for i in range(len(self.tallies)):
            self.tallies[i].add(self.source, values, low, low + stop - start, start)


class Moments(Tally):
    """Each range has a summary of its own, and those merge in order whatever the threads did."""

    references: Floats
    parts: Floats3
    summary: Floats2

    @kernel
    def add(self, source: Source, values: Floats2, low: int, high: int, start: int) -> None:
        add_moments(
            values,
            low,
            high,
            self.references,
            self.parts[start // source.replicator.step % self.parts.shape[0]],
        )

    def blank(self, ranges: int, step: int) -> Tally:
        return dataclasses.replace(self, parts=np.zeros((ranges, *self.summary.shape)))

    def absorb(self, other: "Moments") -> None:
        merge(self.summary, other.parts)

    def flush(self) -> None:
        self.absorb(self)
        self.parts[:] = 0

    def record(self, answers: Array) -> None:
        answers[:, : NORM + 1] = np.resize(self.summary, (len(answers), 3))


class Counting(Tally):
    counts: Ints2

    def blank(self, ranges: int, step: int) -> Tally:
        return dataclasses.replace(self, counts=np.zeros_like(self.counts))

    def absorb(self, other: Any) -> None:
        np.add(self.counts, other.counts, out=self.counts)


class Tails(Counting):
    answers: Floats2
    bounded: bool
    folded: bool

    @kernel
    def add(self, source: Source, values: Floats2, low: int, high: int, start: int) -> None:
        count_tails(
            source, values, low, high, start, self.answers, self.bounded, self.folded, self.counts
        )

    def record(self, answers: Array) -> None:
        answers[:, [COUNT, AT_MOST, AT_LEAST]] = self.counts


def tails_for(answers: Array, bounded: bool = False, folded: bool = False) -> Tails:
    return Tails(np.zeros((len(answers), 3), np.int64), answers, bounded, folded)


class Brackets(Counting):
    """Counts the values about some brackets, as `sift` does, and holds those inside if it can."""

    rows: Ints
    ends: Floats2
    inside: Floats2

    @kernel
    def add(self, source: Source, values: Floats2, low: int, high: int, start: int) -> None:
        found, room = empty(high - low, np.float64), self.inside.shape[1]
        for b in range(self.rows.size):
            below, up_to_low, between, up_to_high = sift(
                values[self.rows[b]][low:high], self.ends[b, 0], self.ends[b, 1], found
            )
            add_atomically(self.counts, 4 * b, below)
            add_atomically(self.counts, 4 * b + 1, up_to_low)
            add_atomically(self.counts, 4 * b + 3, up_to_high)
            at = add_atomically(self.counts, 4 * b + 2, between)
            for i in range(min(between, room - at)):
                put(self.inside, b * room + at + i, get(found, i))

    def blank(self, ranges: int, step: int) -> Tally:
        room = min(ranges * step, self.inside.shape[1])
        return Brackets(
            np.zeros_like(self.counts), self.rows, self.ends, np.empty((self.rows.size, room))
        )

    def absorb(self, other: Any) -> None:
        for held, used, more, count in zip(
            self.inside, self.counts[:, 2], other.inside, other.counts[:, 2], strict=True
        ):
            count = max(min(count, held.size - used), 0)
            held[used : used + count] = more[:count]
        super().absorb(other)

    def __getstate__(self) -> dict[str, Any]:
        """Only what it holds has to travel, but a blank one must keep its room."""
        return super().__getstate__() | {
            "inside": (self.inside[:, : self.counts[:, 2].max()], self.inside.shape[1])
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        held, room = state["inside"]
        vars(self).update(state, inside=np.empty((len(held), room)))
        self.inside[:, : held.shape[1]] = held
