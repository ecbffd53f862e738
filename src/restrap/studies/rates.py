"""The tallies of `coverage` and `power`. The order in which chunks are added does not matter."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from restrap.analysis import diagnostics
from restrap.compiler import Array, Key
from restrap.inputs.arguments import check_kept, flag
from restrap.inputs.conditions import describe
from restrap.results.base import rate_error
from restrap.results.cells import Cell, CellSummary
from restrap.results.hits import SLACK, misses
from restrap.results.rates import CoverageResult, PowerResult
from restrap.studies.chunks import Chunk
from restrap.studies.moments import Moments

DIAGNOSTICS = ["needed", "flags"]  # the resamples that an analysis would need, and its warnings
_NOTABLE = 0.05  # the share of data sets that must raise a flag for it to become a warning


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

    def add(self, chunk: Chunk) -> None:
        numbers, values = chunk.numbers, chunk.values.T
        if chunk.names != self.names:  # a called test has no diagnostics
            rows = dict(zip(chunk.names, values, strict=True))
            absent = np.full(len(numbers), np.nan)
            values = np.array([rows.get(name, absent) for name in self.names])
        values = values.reshape(-1, self.outputs, len(numbers))
        needed, flags, fields = values[0], values[1], values[len(DIAGNOSTICS) :]
        flags = np.bitwise_or.reduce(np.fmax(flags, 0).astype(np.int64))
        self.flagged.update(flags[flags > 0].tolist())
        self.needed = float(np.fmax.reduce(needed, axis=None, initial=self.needed))
        self.n_finished += len(numbers)
        self.count(fields)
        if self.kept is not None:
            self.kept[..., numbers.start : numbers.stop : numbers.step] = fields

    def count(self, values: Array) -> None:
        """Take in (fields x outputs x data sets)."""
        raise NotImplementedError

    def measures(self) -> dict[str, Array]:
        raise NotImplementedError

    def warnings(self) -> dict[str, str]:
        """Word what many data sets were flagged for. The keys are alike from cell to cell."""
        counts: Counter[tuple[str, str]] = Counter()
        for flags, count in sorted(self.flagged.items()):
            kinds, texts = (
                diagnostics.describe(flags, self.cell.name, "Some", needed, "Some")
                for needed in (0, self.needed)
            )
            counts.update(dict.fromkeys(zip(kinds, texts, strict=True), count))
        return {
            kind: f"In {count:,} of {self.n_finished:,} data sets: {text}"
            for (kind, text), count in counts.items()
            if count > _NOTABLE * self.n_finished
        }


class CoverageTally(CellTally):
    def __init__(self, cell: Cell, n_datasets: int, keep: bool) -> None:
        super().__init__(cell, coverage_fields(cell.methods), n_datasets, keep)
        # For each method and output: the intervals that are defined, too low and too high.
        self.counts = np.zeros((3, len(cell.methods), self.outputs), np.int64)
        self.widths = [Moments(1) for _ in range(self.counts[0].size)]
        self.estimates = [Moments(2) for _ in range(self.outputs)]

    def count(self, values: Array) -> None:
        width, *sides = misses(values[1::2], values[2::2], np.array(self.cell.truth)[:, None])
        self.counts += np.count_nonzero([~np.isnan(width), *sides], axis=-1)
        rows = [*width.reshape(-1, width.shape[-1]), *values[0]]
        for moments, row in zip([*self.widths, *self.estimates], rows, strict=True):
            moments.add(row)

    def measures(self) -> dict[str, Array]:
        """Give arrays of (methods x outputs), or of the outputs alone for the estimator's."""
        defined, low, high = self.counts
        pairs = zip(self.estimates, self.cell.truth, strict=True)
        with_errors = {
            "coverage": _rate(defined - low - high, defined),
            "too_low": _rate(low, defined),
            "too_high": _rate(high, defined),
            "width": np.transpose([each.mean() for each in self.widths]).reshape(2, *defined.shape),
            "bias": np.transpose([moments.mean(minus=truth) for moments, truth in pairs]),
            "empirical_se": np.transpose([moments.sd() for moments in self.estimates]),
        }
        measures = {"n_undefined": self.n_finished - defined, "truth": np.array(self.cell.truth)}
        for name, pair in with_errors.items():
            measures[name], measures[f"{name}_mc_error"] = pair
        return measures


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
        power, error = _rate(self.counts[1:], self.n_finished)
        undefined = self.n_finished - self.counts[0]
        return {"power": power, "power_mc_error": error, "n_undefined": undefined}


def _rate(hits: Array, count: Array | int) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):  # a shard may have no data set of a cell
        return np.array([hits / count, rate_error(hits / count, count)])


def warn_no_pvalue(undefined: int, count: int) -> None:
    if undefined:
        diagnostics.warn(
            f"{undefined:,} of {count:,} p-values have no value (NaN), and count as no rejection."
        )


class GridTally:
    """A tally for each cell, made when it is needed: only a test's first call shows its shape."""

    def __init__(
        self, cell_of: Callable[[int], Cell], n_cells: int, n_datasets: int, keep: bool
    ) -> None:
        self.cell_of, self.shape, self.keep = cell_of, (n_cells, n_datasets), flag(keep, "keep")
        self.tallies: dict[int, CellTally] = {}
        self.n_finished = np.zeros(n_cells, np.int64)

    def has_worked(self) -> bool:
        return True  # an error stops the run, so there is no need of a pilot

    def __getitem__(self, position: int) -> CellTally:
        if position not in self.tallies:
            cell = self.cell_of(position)
            if self.keep:
                each = len(cell.names) * (1 + 2 * len(cell.methods))
                check_kept(each * math.prod(self.shape), "The number of data sets")
            kind = CoverageTally if cell.methods else PowerTally
            self.tallies[position] = kind(cell, self.shape[1], self.keep)
        return self.tallies[position]

    def add(self, chunk: Chunk) -> None:
        self[chunk.condition].add(chunk)
        self.n_finished[chunk.condition] += len(chunk.numbers)

    def result(self, key: Key, gaps: str) -> CoverageResult | PowerResult:
        """Give the result, with one warning of each kind for all the cells."""
        tallies = _arranged([self[position] for position in range(self.shape[0])])
        texts = [tally.warnings() for tally in tallies]
        for kind in dict.fromkeys(kind for own in texts for kind in own):
            first, *others = (i for i, own in enumerate(texts) if kind in own)
            where = f" This is the cell {describe(tallies[first].cell.condition)}"
            where += f", and {len(others):,} more are like it." if others else "."
            diagnostics.warn(texts[first][kind] + (where if len(tallies) > 1 else ""))
        summaries = [CellSummary(t.cell, t.n_finished, t.measures(), t.kept) for t in tallies]
        undefined = sum(int(each.measures["n_undefined"].max()) for each in summaries)
        if tallies[0].cell.methods:
            diagnostics.warn_undefined(undefined, int(self.n_finished.sum()), "intervals")
            return CoverageResult(summaries, self.shape[1], key, gaps)
        warn_no_pvalue(undefined, int(self.n_finished.sum()))
        return PowerResult(summaries, self.shape[1], key, gaps)


def _arranged(tallies: list[CellTally]) -> list[CellTally]:
    """Put cells in the order of their grid. Those of several calls' grids lie along one axis."""
    ordered = sorted(tallies, key=lambda tally: tally.cell.place)
    grid = ordered[0].cell.grid
    places = [(tally.cell.grid, tally.cell.place) for tally in ordered]
    if places == [(grid, place) for place in range(math.prod(grid))]:
        return ordered
    for place, tally in enumerate(tallies):
        tally.cell = dataclasses.replace(tally.cell, grid=[len(tallies)], place=place)
    return tallies
