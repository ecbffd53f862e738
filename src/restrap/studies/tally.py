"""Everything a study has finished so far. The order in which blocks are added does not matter."""

from collections import defaultdict

import numpy as np
import numpy.typing as npt

from restrap.studies.moments import Moments
from restrap.studies.trials import Block, Stretch

_MOST_KEPT = 2**31


class Tally:
    def __init__(self, n_conditions: int, n_trials: int, keep: bool) -> None:
        self.shape = n_conditions, n_trials
        self.keep = keep
        self.moments: dict[str, list[Moments]] = {}
        self.values: dict[str, npt.NDArray[np.float64]] = {}
        self.errors: dict[int, dict[int, str]] = defaultdict(dict)
        self.n_errors = np.zeros(n_conditions, np.int64)
        self._debut: dict[str, tuple[int, int, int]] = {}
        self._check_room(1)

    def _check_room(self, n_outcomes: int) -> None:
        count = n_outcomes * self.shape[0] * self.shape[1]
        if self.keep and count > _MOST_KEPT:
            raise ValueError(
                f"n_trials={self.shape[1]} would keep at least {count:,} values, and the limit is "
                "2**31. Pass keep=False."
            )

    def add(self, block: Block) -> None:
        condition, numbers = block.condition, block.numbers
        self._check_room(len(self.moments.keys() | block.names))
        for column, name in enumerate(block.names):
            debut = condition, block.first, column
            if name not in self.moments:
                self.moments[name] = [Moments() for _ in range(self.shape[0])]
                if self.keep:
                    self.values[name] = np.full(self.shape, np.nan)
            self._debut[name] = min(debut, self._debut.get(name, debut))
            self.moments[name][condition].add(block.values[:, column])
            if self.keep:
                self.values[name][condition, numbers.start : numbers.stop] = block.values[:, column]
        if block.errors:
            self.n_errors[condition] += len(block.errors)
            self.errors[condition] |= block.errors
            if not self.keep:
                self.errors[condition] = dict([min(self.errors[condition].items())])

    def names(self) -> list[str]:
        """The outcomes, in the order in which one thread would first meet them."""
        return sorted(self._debut, key=self._debut.__getitem__)


def remaining(done: list[Stretch], n_conditions: int, n_trials: int) -> list[Stretch]:
    """The trials that lie outside `done`, which is in order within each condition."""
    reached = [0] * n_conditions
    gaps = []
    for condition, numbers in done:
        gaps.append((condition, range(reached[condition], numbers.start)))
        reached[condition] = numbers.stop
    gaps += [(condition, range(start, n_trials)) for condition, start in enumerate(reached)]
    return sorted((gap for gap in gaps if gap[1]), key=lambda gap: gap[0])
