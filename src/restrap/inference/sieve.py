"""Exact order statistics of replicates that pass by in ranges and need not be kept."""

from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.kernels.compiler import Array
from restrap.kernels.selection import bracket, interpolate, select
from restrap.kernels.summaries import sift_brackets, stash

_ROOM = 1 << 23  # values held, over all the brackets
_ERRORS = 7.0  # standard errors of a pilot's quantile; five once BCa's moving levels are counted
Bracket = tuple[int, float, float]  # an output, and the ends of a stretch of its values


class Sieve:
    """Counts the values on either side of some brackets, and holds those inside."""

    def __init__(self, brackets: list[Bracket], count: int, share: float = 1.0) -> None:
        """No bracket is expected to hold over a `share` of the `count` values."""
        self.brackets, self.count = brackets, count
        self.counts = np.zeros((len(brackets), 4), np.int64)
        room = min(int(share * count), count, _ROOM // len(brackets))
        self.inside = np.empty((len(brackets), max(room, 256)))

    @classmethod
    def around(cls, pilot: Array, levels: Array, count: int) -> "Sieve":
        """Bracket each output's quantiles (outputs x levels). A NaN level is not wanted."""
        brackets = []
        for row, own in enumerate(levels.tolist()):
            values = pilot[row][~np.isnan(pilot[row])]
            for level in own:
                low, high = bracket(values, level, _ERRORS) if level == level else (0.0, 0.0)
                brackets.append((row, low, high))
        return cls(brackets, count, 2 * _ERRORS / pilot.shape[1] ** 0.5)

    def tally(self) -> Callable[[Array, int, int], Any]:
        rows = np.array([row for row, _, _ in self.brackets])
        ends = np.array([ends for _, *ends in self.brackets])
        return lambda values, low, high: sift_brackets(values, low, high, rows, ends)

    def add(self, part: tuple[Array, Array]) -> None:
        stash(*part, self.counts, self.inside)

    def _find(self, b: int, rank: int) -> float | Bracket:
        """Give the value of some rank, or failing that a better bracket."""
        row, low, high = self.brackets[b]
        below, up_to_low, between, up_to_high = self.counts[b].tolist()
        if rank < below:
            return row, -np.inf, low
        if rank >= up_to_high:
            return (row, high, np.inf) if high < np.inf else np.nan  # fewer values than counted
        if not 0 <= rank - up_to_low < between:
            return low if rank < up_to_low else high
        held = self.inside[b, :between]
        if held.size == between:
            return select(held, rank - up_to_low)
        first, last = bracket(held, (rank - up_to_low) / between, 5.0)
        return row, max(first, low), min(last, high)

    def quantiles(self, levels: Array, defined: Array, refill: Callable[["Sieve"], None]) -> Array:
        """Find the quantiles that a full sieve was made `around`, with more passes if it missed."""
        positions, width = (defined[:, None] - 1) * levels, levels.shape[1]
        wanted = [
            (b, rank)
            for b, position in enumerate(positions.ravel().tolist())
            if position >= 0 and defined[b // width]
            for rank in {int(position), int(np.ceil(position))}
        ]
        sieve, found = self, {}
        while wanted:
            missed: dict[Bracket, list[int]] = {}
            for b, rank in wanted:
                outcome = sieve._find(b, rank)
                if isinstance(outcome, tuple):
                    missed.setdefault(outcome, []).append(rank)
                else:
                    found[sieve.brackets[b][0], rank] = outcome
            wanted = [(b, rank) for b, ranks in enumerate(missed.values()) for rank in ranks]
            if missed:
                sieve.inside = np.empty((0, 0))
                refill(sieve := Sieve(list(missed), self.count))
        out = np.full(levels.shape, np.nan)
        for (row, j), position in np.ndenumerate(positions):
            if position >= 0 and defined[row]:
                ends = found[row, int(position)], found[row, int(np.ceil(position))]
                out[row, j] = interpolate(*ends, position % 1)
        return out
