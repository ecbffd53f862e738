"""A run as any process can make it, and the tasks that are sent to other processes."""

import dataclasses
from typing import Any

import numpy as np

from restrap.analysis.replicator import Replicator, Source, prepare
from restrap.analysis.tallies import Sweep, Tally
from restrap.compiler import Arena, Array
from restrap.parallel.compiled import share


@dataclasses.dataclass
class Recipe:
    """Its fields mean what those of a `Source` do."""

    replicator: Replicator
    table: Array
    spans: Array
    base: "Recipe | None" = None
    estimate: Array = dataclasses.field(default_factory=lambda: np.empty(0))
    prepared: tuple[Any, Arena] | None = None  # the reducer, and its memory

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"prepared": None}

    def has_foreign(self) -> bool:
        """Say whether some replicates came from another library, and so cannot be drawn again."""
        return bool((self.spans[:, 2] < 0).any())

    def ranges_sent(self) -> int:
        """Count the ranges that another process runs for one reply."""
        return 1 if self.replicator.python else 8

    def source(
        self, values: Array | None = None, known: int = 0, base: Source | None = None
    ) -> tuple[Source, Any]:
        """Also give what holds the reducers, which must outlive the source."""
        prepared, own, memory = self.prepared, self.replicator, None
        if prepared is None:
            arena = Arena(1 << 18)
            reducer = prepare(own.estimator, own.sampler, self.table, own.samples, arena=arena)  # type: ignore[call-arg]
            prepared = self.prepared = reducer, arena
        if self.base and not base:
            base, memory = self.base.source()
        values = np.empty((own.outputs, 0)) if values is None else values
        source = Source(
            own, self.table, prepared[0], self.spans, values, known, base, self.estimate
        )
        return source, (prepared, memory)

    def tally(self, tallies: list[Tally], start: int, stop: int) -> list[Tally]:
        """Give tallies like these, of a range of replicates alone."""
        step, (source, memory) = self.replicator.step, self.source()
        own = [tally.blank(self.ranges_sent(), step) for tally in tallies]
        ranges = -(-(stop - start) // step)
        share(Sweep(source, start, stop, own, memory), ranges, 1, 0.01, python=True)
        return own

    def block(self, first: int, start: int, stop: int) -> Array:
        """Give the replicates of a range, from `first` on."""
        start, (source, _memory) = min(max(start, first), stop), self.source()
        source.draw(start, stop, out := np.empty((self.replicator.outputs, stop - start)), 0)
        return out
