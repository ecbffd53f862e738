"""The tallies of `coverage` and `power`. The order in which blocks are added does not matter."""

import dataclasses
import json
import math
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.analysis import diagnostics
from restrap.compiler import Array, Floats, Floats3, Ints2, Key, kernel
from restrap.inputs.arguments import check_kept, flag
from restrap.results.cells import Cell
from restrap.results.rates import CoverageResult, PowerResult
from restrap.studies.blocks import Block
from restrap.studies.conditions import CELL, Condition, describe
from restrap.studies.moments import Moments

DIAGNOSTICS = ["needed", "flags"]
SLACK = 1 + 1e-12  # a p-value that equals the level may differ from it by rounding
_NOTABLE = 0.05  # the share of data sets in which something must be doubtful for a warning


def recorded(cell: Cell) -> Condition:
    """A cell as a checkpoint holds it: its condition, with the rest as one more entry."""
    rest = {name: value for name, value in vars(cell).items() if name != "condition"}
    return {**cell.condition, CELL: json.dumps(rest)}


def restored(record: Condition) -> Cell:
    return Cell({n: v for n, v in record.items() if n != CELL}, **json.loads(record[CELL]))


def differ(first: dict[str, Condition], second: dict[str, Condition]) -> bool:
    """Whether two files describe a cell differently, apart from its place in the grid."""

    def described(record: Condition) -> Cell | None:
        return dataclasses.replace(restored(record), grid=[], place=0) if CELL in record else None

    return any(described(first[name]) != described(second[name]) for name in first.keys() & second)


def coverage_fields(methods: list[str]) -> list[str]:
    return ["estimate", *(f"{method}.{end}" for method in methods for end in ("low", "high"))]


def outcome_names(fields: list[str], outputs: int) -> list[str]:
    return fields if outputs == 1 else [f"{field}[{i}]" for field in fields for i in range(outputs)]


class CellTally:
    """Counts one cell's data sets, and those whose analysis raised each flag."""

    def __init__(self, cell: Cell, fields: list[str], n_datasets: int, keep: bool) -> None:
        self.cell, self.outputs = cell, len(cell.names)
        self.names = outcome_names([*DIAGNOSTICS, *fields], self.outputs)
        self.n_finished, self.needed = 0, 0.0
        self.flagged: Counter[int] = Counter()  # by the set of flags
        self.kept = np.full((len(fields), self.outputs, n_datasets), np.nan) if keep else None

    def add(self, block: Block) -> None:
        numbers, values = block.numbers, block.values.T
        if block.names != self.names:
            rows, absent = (
                dict(zip(block.names, values, strict=True)),
                np.full(len(numbers), np.nan),
            )
            values = np.array([rows.get(name, absent) for name in self.names])
        values = values.reshape(-1, self.outputs, len(numbers))
        flags = np.bitwise_or.reduce(np.fmax(values[1], 0).astype(np.int64))
        self.flagged.update(flags[flags > 0].tolist())
        self.needed = float(np.fmax.reduce(values[0], axis=None, initial=self.needed))
        self.n_finished += len(numbers)
        self.count(values[2:])
        if self.kept is not None:
            self.kept[..., numbers.start : numbers.stop : numbers.step] = values[2:]

    def count(self, values: Array) -> None:
        raise NotImplementedError

    def doubts(self) -> dict[str, str]:
        """Word what is doubtful in many data sets. The keys are alike from cell to cell."""
        texts: Counter[str] = Counter()
        for flags, count in sorted(self.flagged.items()):
            own = diagnostics.describe(flags, self.cell.name, "Some", self.needed, "Some")
            texts.update(dict.fromkeys(own, count))
        return {
            re.sub(r"\d+", "", text): f"{count:,} of {self.n_finished:,} data sets: {text}"
            for text, count in texts.items()
            if count > _NOTABLE * self.n_finished
        }


@kernel
def _judge(values: Floats3, truth: Floats, widths: Floats3, counts: Ints2) -> None:
    """Measure the intervals that follow the estimates, and count the defined, low and high."""
    for i in range(counts.shape[1]):
        method, output = i // truth.size, i % truth.size
        lows, highs = values[2 * method + 1][output], values[2 * method + 2][output]
        for r in range(lows.size):
            low, high, target = lows[r], highs[r], truth[output]
            widths[method, output, r] = width = 0.0 if low == high else high - low
            # On a lattice, a limit may equal the truth but for rounding.
            slack = 2e-15 * abs(target) + (1e-12 * width if abs(width) < np.inf else 0.0)
            if width == width:
                counts[0, i] += 1
                counts[1, i] += high < target - slack
                counts[2, i] += low > target + slack


class CoverageTally(CellTally):
    def __init__(self, cell: Cell, n_datasets: int, keep: bool) -> None:
        super().__init__(cell, coverage_fields(cell.methods), n_datasets, keep)
        # For each method and output: the intervals that are defined, too low and too high.
        self.counts = np.zeros((3, len(cell.methods), self.outputs), np.int64)
        self.widths = [Moments(1) for _ in range(self.counts[0].size)]
        self.estimates = [Moments(2) for _ in range(self.outputs)]

    def count(self, values: Array) -> None:
        values, truth = np.ascontiguousarray(values), np.array(self.cell.truth, float)
        width = np.empty((len(self.cell.methods), *values.shape[1:]))
        _judge(values, truth, width, self.counts.reshape(3, -1))
        rows = [*width.reshape(-1, width.shape[-1]), *values[0]]
        for moments, row in zip([*self.widths, *self.estimates], rows, strict=True):
            moments.add(row)

    def measures(self) -> dict[str, Array]:
        """Give arrays of (methods x outputs), or of the outputs alone for the estimator's."""
        defined, low, high = self.counts
        coverage, error = rate(defined - low - high, defined)
        pairs = zip(self.estimates, self.cell.truth, strict=True)
        bias, bias_error = np.transpose([moments.mean(truth) for moments, truth in pairs])
        spread, spread_error = np.transpose([moments.sd() for moments in self.estimates])
        return {
            "coverage": coverage,
            "monte_carlo_error": error,
            "too_low": rate(low, defined)[0],
            "too_high": rate(high, defined)[0],
            "width": np.reshape([moments.mean()[0] for moments in self.widths], defined.shape),
            "n_undefined": self.n_finished - defined,
            "truth": np.array(self.cell.truth),
            "bias": bias,
            "bias_mc_error": bias_error,
            "empirical_se": spread,
            "empirical_se_mc_error": spread_error,
        }


class PowerTally(CellTally):
    def __init__(self, cell: Cell, n_datasets: int, keep: bool) -> None:
        super().__init__(cell, ["pvalue"], n_datasets, keep)
        self.levels = np.append(np.inf, np.ravel(cell.level) * SLACK)
        # The p-values that are defined, and then those at or below each level.
        self.counts = np.zeros((self.levels.size, self.outputs), np.int64)

    def count(self, values: Array) -> None:
        self.counts += np.array([(values[0] <= level).sum(axis=1) for level in self.levels])

    def measures(self) -> dict[str, Array]:
        """Give arrays of (levels x outputs), or of the outputs alone."""
        power, error = rate(self.counts[1:], self.counts[0])
        undefined = self.n_finished - self.counts[0]
        return {"power": power, "monte_carlo_error": error, "n_undefined": undefined}


def rate(hits: Any, trials: Any) -> tuple[Array, Array]:
    with np.errstate(invalid="ignore", divide="ignore"):
        share = hits / trials
        return share, np.sqrt(share * (1 - share) / trials)


class GridTally:
    """A tally for each cell, made when it is needed: only a test's first call shows its shape."""

    def __init__(
        self, cell_of: Callable[[int], Cell], n_cells: int, n_datasets: int, keep: bool
    ) -> None:
        self.cell_of, self.shape, self.keep = cell_of, (n_cells, n_datasets), flag(keep, "keep")
        self.tallies: dict[int, CoverageTally | PowerTally] = {}
        self.n_finished = np.zeros(n_cells, np.int64)

    def has_worked(self) -> bool:
        return True  # an error stops the run, so there is no need of a pilot

    def __getitem__(self, position: int) -> Any:
        if position not in self.tallies:
            cell = self.cell_of(position)
            if self.keep:
                each = len(cell.names) * (1 + 2 * len(cell.methods))
                check_kept(each * math.prod(self.shape), "The number of data sets")
            kind = CoverageTally if cell.methods else PowerTally
            self.tallies[position] = kind(cell, self.shape[1], self.keep)
        return self.tallies[position]

    def add(self, block: Block) -> None:
        self[block.condition].add(block)
        self.n_finished[block.condition] += len(block.numbers)

    def result(self, key: Key, gaps: str) -> Any:
        """Give the result, and warn once of each thing that is doubtful in some cell."""
        tallies = _arranged([self[position] for position in range(self.shape[0])])
        doubts = [tally.doubts() for tally in tallies]
        for kind in dict.fromkeys(kind for own in doubts for kind in own):
            first, *others = (i for i, own in enumerate(doubts) if kind in own)
            where = f" This is the cell {describe(tallies[first].cell.condition)}"
            where += f", and {len(others):,} more are like it." if others else "."
            diagnostics.warn(f"In {doubts[first][kind]}" + where * (len(tallies) > 1))
        is_coverage = bool(tallies[0].cell.methods)
        measures = [tally.measures() for tally in tallies]
        diagnostics.warn_undefined(
            sum(int(own["n_undefined"].max()) for own in measures),
            int(self.n_finished.sum()),
            "intervals" if is_coverage else "p-values",
        )
        return (CoverageResult if is_coverage else PowerResult)(
            [tally.cell for tally in tallies],
            measures,
            [tally.kept for tally in tallies] if self.keep else None,
            [tally.n_finished for tally in tallies],
            self.shape[1],
            key,
            gaps,
        )


def _arranged(tallies: list[Any]) -> list[Any]:
    """Put cells in the order of their grid. Those of several calls' grids lie along one axis."""
    ordered = sorted(tallies, key=lambda tally: tally.cell.place)
    grid = ordered[0].cell.grid
    places = [(tally.cell.grid, tally.cell.place) for tally in ordered]
    if places == [(grid, place) for place in range(math.prod(grid))]:
        return ordered
    for place, tally in enumerate(tallies):
        tally.cell = dataclasses.replace(tally.cell, grid=[len(tallies)], place=place)
    return tallies
