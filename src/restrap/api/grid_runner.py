"""Running the cells of a grid, by way of the checkpoints and shards of `study`."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Generator, Iterator
from time import perf_counter
from typing import Any

from restrap.api.cells import Simulation
from restrap.compiler import Key
from restrap.parallel import Progress, check_workers, in_process, run_unordered, thread_count
from restrap.parallel.batches import nested
from restrap.results.cells import Cell
from restrap.studies.blocks import Block, Stretch
from restrap.studies.conditions import Condition, describe, identity
from restrap.studies.conduct import complete
from restrap.studies.fingerprint import Fingerprint, fingerprint
from restrap.studies.plan import Plan, shard_of
from restrap.studies.rates import GridTally, outcome_names, recorded

_PACE = 0.5  # seconds between blocks, and so about the work that a crash loses
_PIECES = 256  # that a stretch is cut into for other processes, unless they would be too quick
_LEAST_SECONDS = 0.005  # of such a piece
_UNIT = "data sets"


@contextlib.contextmanager
def naming(condition: Condition) -> Iterator[None]:
    """Say in an error which cell it came from."""
    try:
        yield
    except Exception as error:
        if condition:
            error.add_note(f"This was in the cell {describe(condition)}.")
        raise


@dataclasses.dataclass
class GridRunner:
    """Every cell draws from the study's own key, and so gives what a call for it alone would."""

    conditions: list[Condition]
    simulations: list[Simulation]
    parts: dict[str, Any]  # the arguments that the outcomes depend on
    workers: Any

    def here(self) -> "GridRunner":
        return dataclasses.replace(self, workers=None)

    def fingerprint(self) -> Fingerprint:
        return fingerprint({"kind of study": "grid", **self.parts})

    def is_local(self) -> bool:
        python = any(each.python for each in self.simulations)
        return in_process(self.workers, python and not self.is_unseeded())

    def is_unseeded(self) -> bool:
        return any(each.unseeded for each in self.simulations)

    def block(self, key: Key, cell: int, numbers: range, threads: int) -> Block:
        simulation, outer = self.simulations[cell], nested.set(True)
        try:
            with naming(self.conditions[cell]):
                values = simulation.values(key, numbers, threads)
        finally:
            nested.reset(outer)
        names = outcome_names(simulation.procedure.fields, values.shape[1])
        return Block(cell, numbers, names, values.reshape(len(names), -1).T, {}, {})

    def run(
        self, key: Key, stretches: list[Stretch], progress: bool | None
    ) -> Generator[list[Block], None, None]:
        total = sum(len(numbers) for _, numbers in stretches)
        arrivals = self._here if self.is_local() else self._elsewhere
        with (
            contextlib.closing(Progress(total, _UNIT, progress)) as bar,
            contextlib.closing(arrivals(key, stretches)) as each,
        ):
            for blocks in each:
                bar.advance(sum(len(block.numbers) for block in blocks))
                yield blocks

    def _here(self, key: Key, stretches: list[Stretch]) -> Generator[list[Block], None, None]:
        threads = thread_count(self.workers)
        for cell, numbers in stretches:
            simulation = self.simulations[cell]
            size = max(_PACE * threads / simulation.procedure.seconds, 1)
            while numbers:
                # Every thread should have several data sets, however long each takes.
                least = 1 if simulation.procedure.python or threads == 1 else 4 * threads
                count, began = _whole_units(max(size, least), simulation), perf_counter()
                block = self.block(key, cell, numbers[:count], threads)
                size = count * min(_PACE / (perf_counter() - began), 16)
                numbers = numbers[count:]
                yield [block]
            simulation.release()

    def _elsewhere(self, key: Key, stretches: list[Stretch]) -> Generator[list[Block], None, None]:
        pieces = []
        for cell, numbers in stretches:
            simulation = self.simulations[cell]
            size = max(len(numbers) / _PIECES, _LEAST_SECONDS / simulation.procedure.seconds)
            count = _whole_units(size, simulation)
            pieces += [(cell, numbers[i : i + count]) for i in range(0, len(numbers), count)]
        task = _Task(dataclasses.replace(self, parts={}, workers=None), key, pieces)
        arrivals = run_unordered(
            task, len(pieces), workers=self.workers, progress=False, unit=_UNIT, pace=_PACE
        )
        with contextlib.closing(arrivals):
            for reports in arrivals:
                yield [block for report in reports for block in report.results]


def _whole_units(size: float, simulation: Simulation) -> int:
    return math.ceil(min(size, simulation.most()) / simulation.unit) * simulation.unit


@dataclasses.dataclass
class _Task:
    runner: GridRunner
    key: Key
    pieces: list[Stretch]
    latest: int = 0

    def __call__(self, position: int, _: int) -> Block:
        cell, numbers = self.pieces[position]
        if cell != self.latest:
            self.runner.simulations[self.latest].release()
            self.latest = cell
        return self.runner.block(self.key, cell, numbers, 1)


def tally_grid(
    runner: GridRunner,
    cell_of: Callable[[int], Cell],
    *,
    keep: bool,
    checkpoint: Any = None,
    shard: Any = None,
    version: Any = None,
    rng: Any,
    progress: bool | None,
) -> tuple[GridTally, Key]:
    """`cell_of` describes a cell, and is not asked before it must be."""
    check_workers(runner.workers)
    if checkpoint is not None and runner.is_unseeded():
        raise ValueError(
            "checkpoint cannot resume an rvs that has its own generator. Give a SciPy "
            "distribution or a function (rng, size) instead."
        )
    conditions: dict[str, Condition] = {}
    for position, condition in enumerate(runner.conditions):
        name = identity(condition)
        name = identity({**condition, "": position}) if name in conditions else name
        known = checkpoint is not None or not runner.is_local()
        conditions[name] = recorded(cell_of(position)) if known else condition
    plan = Plan(conditions, runner.simulations[0].count, shard_of(shard))
    tally = GridTally(cell_of, len(conditions), plan.n_trials, keep)
    options = {"checkpoint": checkpoint, "version": version, "rng": rng, "progress": progress}
    return tally, complete(runner, plan, tally, **options)


def run_grid(runner: GridRunner, cell_of: Callable[[int], Cell], **options: Any) -> Any:
    tally, key = tally_grid(runner, cell_of, **options)
    return tally.result(key, shard_of(options["shard"]).note())
