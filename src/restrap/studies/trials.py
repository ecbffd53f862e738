"""Running trials, and gathering what they return into blocks."""

import errno
import itertools
from array import array
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from restrap.kernels.stream import Key
from restrap.parallel import run_unordered
from restrap.studies import seeds
from restrap.studies.conditions import Condition, describe

Trial = Callable[..., Mapping[str, Any]]
Stretch = tuple[int, range]  # a condition's position, and consecutive numbers of its trials
Outcome = tuple[tuple[str, ...], "array[float]"] | str  # names and values, or an error

_PACE = 0.2  # seconds between a worker's reports, and so about the work that a crash loses
_COMPLEX = {np.complex64, np.complex128, np.clongdouble}  # `float` would drop half of these


class Design(NamedTuple):
    trial: Trial
    conditions: list[Condition]
    identities: list[str]
    key: Key


class Block(NamedTuple):
    """Consecutive trials of one condition."""

    condition: int
    first: int
    names: list[str]
    values: npt.NDArray[np.float64]  # a row for each trial, NaN where it gave no value
    errors: dict[int, str]  # by the trial's number

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + len(self.values))

    def before(self, stop: int) -> "Block":
        errors = {number: text for number, text in self.errors.items() if number < stop}
        return self._replace(values=self.values[: stop - self.first], errors=errors)


class _Task:
    """Stretches of trials laid end to end, so that the driver sees one range."""

    def __init__(self, design: Design, stretches: list[Stretch]) -> None:
        self.trial = design.trial
        self.conditions = design.conditions
        self.stems = [seeds.stem(design.key, identity) for identity in design.identities]
        self.stretches = stretches
        self.edges = [0, *itertools.accumulate(len(numbers) for _, numbers in stretches)]

    def _locate(self, position: int) -> tuple[int, int, int]:
        """The condition and the number of a trial, and how many its stretch has from there on."""
        stretch = bisect_right(self.edges, position) - 1
        condition, numbers = self.stretches[stretch]
        number = numbers[position - self.edges[stretch]]
        return condition, number, numbers.stop - number

    def __call__(self, position: int, _: int) -> Outcome:
        index, number, _ = self._locate(position)
        condition = self.conditions[index]
        try:
            returned = self.trial(seeds.generator(self.stems[index], number), **condition)
        except Exception as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", 0) == errno.ENOSPC:
                raise  # the machine's fault, which a resumed study must not inherit
            return f"{type(error).__name__}: {error}"
        try:
            "".join(returned)  # the quickest test that every name is a string
            if not _COMPLEX.isdisjoint(map(type, returned.values())):
                raise TypeError
            return tuple(returned), array("d", returned.values())
        except (AttributeError, OverflowError, TypeError):
            raise TypeError(
                "trial must return a dict of real numbers with strings for names, but trial "
                f"{number} of {describe(condition)} returned {returned!r:.200}."
            ) from None

    def blocks(self, position: int, outcomes: list[Outcome]) -> Iterator[Block]:
        while outcomes:
            condition, first, count = self._locate(position)
            yield _block(condition, first, outcomes[:count])
            position, outcomes = position + count, outcomes[count:]


def _block(condition: int, first: int, outcomes: list[Outcome]) -> Block:
    errors = {}
    shapes: dict[tuple[str, ...], tuple[list[int], array[float]]] = {}  # nearly always just one
    for row, outcome in enumerate(outcomes):
        if isinstance(outcome, str):
            errors[first + row] = outcome
        else:
            rows, flat = shapes.get(outcome[0]) or shapes.setdefault(outcome[0], ([], array("d")))
            rows.append(row)
            flat.extend(outcome[1])
    names = list(dict.fromkeys(itertools.chain(*shapes)))
    values = np.full((len(outcomes), len(names)), np.nan)
    for shape, (rows, flat) in shapes.items():
        cells = np.ix_(rows, [names.index(name) for name in shape])
        values[cells] = np.reshape(flat, (len(rows), len(shape)))
    return Block(condition, first, names, values, errors)


def run_trials(
    design: Design, stretches: list[Stretch], workers: Any, progress: bool | None
) -> Generator[list[Block], None, None]:
    """Yield blocks as soon as they finish, in any order."""
    task = _Task(design, stretches)
    arrivals = run_unordered(
        task, task.edges[-1], workers=workers, progress=progress, unit="trials", pace=_PACE
    )
    with closing(arrivals):
        for reports in arrivals:
            yield [
                block
                for report in reports
                for block in task.blocks(report.span.start, report.results)
            ]
