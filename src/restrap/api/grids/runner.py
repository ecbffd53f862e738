"""Running the cells of a grid, by way of the checkpoints and shards of `study`."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Generator, Iterator
from time import perf_counter
from typing import Any

from restrap.api.grids.simulations import Simulation
from restrap.compiler import Key
from restrap.inputs.conditions import Condition, describe, identity
from restrap.parallel import Progress, check_workers, in_process, run_unordered, thread_count
from restrap.parallel.batches import as_task
from restrap.results.cells import Cell
from restrap.studies.chunks import Chunk, Stretch
from restrap.studies.fingerprint import Fingerprint, fingerprint
from restrap.studies.plan import Plan, shard_of
from restrap.studies.rates import GridTally, outcome_names
from restrap.studies.running import run_plan

_PACE = 0.5  # seconds between chunks, and so about the work that a crash loses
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

    def chunk(self, key: Key, cell: int, numbers: range, threads: int) -> Chunk:
        simulation = self.simulations[cell]
        with naming(self.conditions[cell]):
            values = as_task(simulation.values, key, numbers, threads)
        names = outcome_names(simulation.procedure.fields, values.shape[1])
        return Chunk(cell, numbers, names, values.reshape(len(names), -1).T, {}, {})

    def run(
        self, key: Key, stretches: list[Stretch], progress: bool | None
    ) -> Generator[list[Chunk], None, None]:
        total = sum(len(numbers) for _, numbers in stretches)
        arrivals = self._here if self.is_local() else self._elsewhere
        with (
            contextlib.closing(Progress(total, _UNIT, progress)) as bar,
            contextlib.closing(arrivals(key, stretches)) as each,
        ):
            for chunks in each:
                bar.advance(sum(len(chunk.numbers) for chunk in chunks))
                yield chunks

    def _here(self, key: Key, stretches: list[Stretch]) -> Generator[list[Chunk], None, None]:
        threads = thread_count(self.workers)
        for cell, numbers in stretches:
            simulation = self.simulations[cell]
            size = max(_PACE * threads / simulation.procedure.seconds, 1)
            while numbers:
                # Every thread should have several data sets, however long each takes.
                least = 1 if simulation.procedure.python or threads == 1 else 4 * threads
                count, began = _whole_batches(max(size, least), simulation), perf_counter()
                chunk = self.chunk(key, cell, numbers[:count], threads)
                size = count * min(_PACE / (perf_counter() - began), 16)
                numbers = numbers[count:]
                yield [chunk]
            simulation.release()

    def _elsewhere(self, key: Key, stretches: list[Stretch]) -> Generator[list[Chunk], None, None]:
        pieces = []
        for cell, numbers in stretches:
            simulation = self.simulations[cell]
            size = max(len(numbers) / _PIECES, _LEAST_SECONDS / simulation.procedure.seconds)
            count = _whole_batches(size, simulation)
            pieces += [(cell, numbers[i : i + count]) for i in range(0, len(numbers), count)]
        task = _Task(dataclasses.replace(self, parts={}, workers=None), key, pieces)
        arrivals = run_unordered(
            task, len(pieces), workers=self.workers, progress=False, unit=_UNIT, pace=_PACE
        )
        with contextlib.closing(arrivals):
            for reports in arrivals:
                yield [chunk for report in reports for chunk in report.results]


def _whole_batches(size: float, simulation: Simulation) -> int:
    return math.ceil(min(size, simulation.most()) / simulation.batch) * simulation.batch


@dataclasses.dataclass
class _Task:
    """Runs the piece at each position, and keeps the memory of only the `latest` cell."""

    runner: GridRunner
    key: Key
    pieces: list[Stretch]
    latest: int = 0

    def __call__(self, position: int, _: int) -> Chunk:
        cell, numbers = self.pieces[position]
        if cell != self.latest:
            self.runner.simulations[self.latest].release()
            self.latest = cell
        return self.runner.chunk(self.key, cell, numbers, 1)


def tally_grid(
    runner: GridRunner,
    cell_of: Callable[[int], Cell],
    *,
    keep: bool,
    checkpoint: Any = None,
    shard: Any = None,
    **options: Any,
) -> tuple[GridTally, Key]:
    """Run every cell. `cell_of` is asked as late as can be, since it may have to call a test."""
    check_workers(runner.workers)
    if checkpoint is not None and runner.is_unseeded():
        raise ValueError(
            "checkpoint cannot resume an rvs that has its own generator. Give a SciPy "
            "distribution or a function (rng, size) instead."
        )
    conditions: dict[str, Condition] = {}
    for position, condition in enumerate(runner.conditions):
        name = identity(condition)
        if name in conditions:  # as when an array of sizes holds one twice
            name = identity({**condition, "": position})
        conditions[name] = condition
    cells = {}
    if checkpoint is not None or not runner.is_local():  # what a worker learns stays there
        cells = {name: cell_of(position).to_json() for position, name in enumerate(conditions)}
    plan = Plan(conditions, runner.simulations[0].count, shard_of(shard), cells)
    tally = GridTally(cell_of, len(conditions), plan.n_trials, keep)
    return tally, run_plan(runner, plan, tally, checkpoint=checkpoint, **options)


def run_grid(runner: GridRunner, cell_of: Callable[[int], Cell], **options: Any) -> Any:
    tally, key = tally_grid(runner, cell_of, **options)
    return tally.result(key, shard_of(options["shard"]).note())
