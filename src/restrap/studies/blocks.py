"""Finished trials, and what is asked of anything that runs them."""

import itertools
from collections.abc import Generator, Iterator
from typing import NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from restrap.compiler import Key
from restrap.studies.fingerprint import Fingerprint

Stretch = tuple[int, range]  # a condition's position, and the numbers of some of its trials


class Block(NamedTuple):
    """Trials of one condition: consecutive ones, or in one of n shards every n-th."""

    condition: int
    numbers: range
    names: list[str]
    values: npt.NDArray[np.float64]  # a row for each trial, NaN where it gave no value
    errors: dict[int, str]  # by the trial's number
    warnings: dict[int, str]

    def rows(self, start: int, stop: int) -> "Block":
        numbers = self.numbers[start:stop]
        return self._replace(
            numbers=numbers,
            values=self.values[start:stop],
            errors={n: self.errors[n] for n in numbers if n in self.errors},
            warnings={n: self.warnings[n] for n in numbers if n in self.warnings},
        )

    def before(self, number: int) -> "Block":
        if self.numbers[-1] < number:
            return self
        return self.rows(0, len(range(self.numbers.start, number, self.numbers.step)))

    def successes(self) -> Iterator["Block"]:
        """The pieces between the trials that raised."""
        failed = sorted(map(self.numbers.index, self.errors))
        for last, following in itertools.pairwise([-1, *failed, len(self.numbers)]):
            if following > last + 1:
                yield self.rows(last + 1, following)


class Sink(Protocol):
    """Takes in blocks, in any order."""

    shape: tuple[int, int]  # conditions and trials
    n_finished: npt.NDArray[np.int64]  # for each condition

    def add(self, block: Block) -> None: ...

    def has_worked(self) -> bool:
        """Whether some trial is known not to raise."""


class Runner(Protocol):
    """Runs trials. Checkpoints, shards and results need to know no more about them than this."""

    def run(
        self, key: Key, stretches: list[Stretch], progress: bool | None
    ) -> Generator[list[Block], None, None]:
        """Yield blocks that cover the stretches, as they finish. No block spans two stretches.

        A trial's random numbers depend on nothing but the key, its condition and its number.
        """

    def here(self) -> "Runner":
        """The same runner with no workers, so that what its trials change is changed here."""

    def fingerprint(self) -> Fingerprint:
        """All that decides the outcomes, apart from the key and the conditions' identities."""
