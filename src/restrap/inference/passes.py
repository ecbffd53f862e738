"""One pass over a run: where it happens, and what it does with each range of replicates."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.inference.sources import Pivots, Source
from restrap.inputs.arguments import flag
from restrap.kernels.compiler import Array
from restrap.parallel import check_progress, check_workers

Tally = Callable[[Array, int, int], Any]  # summarises some columns of values


Collector = tuple[Tally, Callable[[Any], Any]]  # and adds those summaries up, in order


@dataclasses.dataclass(slots=True)
class Execution:
    keep: bool = True
    workers: Any = None
    progress: Any = None
    unit: str = "replicates"

    def __post_init__(self) -> None:
        self.keep = flag(self.keep, "keep")
        check_workers(self.workers)
        check_progress(self.progress)


@dataclasses.dataclass(slots=True)
class Pass:
    source: Source | Pivots
    values: Array  # room for all the replicates, or just the first few
    known: int  # how many of them are there already
    tallies: list[Tally]

    def __call__(self, start: int, stop: int) -> list[Any]:
        out, to, first = self.values, start, max(start, self.known)
        if stop > out.shape[1]:
            out, to = np.empty((len(out), stop - start)), 0
            out[:, : first - start] = self.values[:, start:first]
        if first < stop:
            self.source.fill(first, stop, out, to + first - start)
        return [tally(out, to, to + stop - start) for tally in self.tallies]
