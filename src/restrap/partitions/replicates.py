"""The replicates of some analyses of partitioned data, found together in the same passes."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from restrap.analysis.replicator import replicator_of
from restrap.analysis.streaming import Execution, one_span, streamed
from restrap.compiler import Array, Key
from restrap.estimators.base import estimate
from restrap.estimators.formula import Formula
from restrap.estimators.guarded import folded
from restrap.estimators.traced import Traced
from restrap.inputs.arguments import check_kept
from restrap.partitions.features import FormulaSums, Summation
from restrap.partitions.least_squares import LeastSquaresSums
from restrap.partitions.passes import Gathering, Sample, Summaries, Totals, sampler_of
from restrap.partitions.sources import Source
from restrap.partitions.streams import Layout
from restrap.schemes.several import several
from restrap.statistics.problem import Problem

MOST_GATHERED = 1 << 23  # values that may be loaded, for the analyses whose sums will not do
Sources = Sequence[tuple[Source, Layout]]


def summation_of(problem: Problem) -> Summation | None:
    """Give None if the statistic is not made of sums."""
    estimator = problem.estimator
    if isinstance(estimator, Traced):
        estimator = folded(estimator.formulas)[0]
    try:
        if isinstance(estimator, Formula):
            return FormulaSums(
                estimator.formulas, estimator.columns, problem.table, problem.samples
            )
        return LeastSquaresSums(estimator, problem.table, problem.samples)
    except NotImplementedError:
        return None


@dataclasses.dataclass(eq=False)
class Cell:
    """One analysis."""

    problem: Problem  # of the pilot
    key: Key
    together: bool  # whether its samples share their weights
    samples: list[Sample]
    sizes: list[int]
    values: Any = None  # the estimates, and then the replicates
    cancelled: Any = None  # the columns of `values` that sums have not given
    failure: str = ""

    @property
    def summation(self) -> Any:
        return self.samples[0].summation


def _by_cell(sources: Sources, each: Any, cells: list[Cell]) -> zip:
    found = iter(each.run(sources, [sample for cell in cells for sample in cell.samples]))
    return zip(cells, [[next(found) for _ in cell.samples] for cell in cells], strict=True)


def _summarised(sources: Sources, wanted: dict[Cell, Any]) -> Iterator[tuple[Cell, list[Any]]]:
    """Give for each replicate that a cell wants, as in `Sample`, the summaries of its samples."""
    for cell, own in wanted.items():
        for sample in cell.samples:
            sample.wanted = own
    for cell, found in _by_cell(sources, Summaries(), list(wanted)):
        yield cell, list(zip(*found, strict=True))


def _find_bases(sources: Sources, cells: list[Cell]) -> None:
    wanted = {cell: [(-1, cell.summation.summarise)] for cell in cells}
    for cell, (triangles,) in _summarised(sources, wanted):
        if (term := cell.summation.based(triangles)) >= 0:
            cell.failure = (
                f"data is rank-deficient: {(cell.problem.terms or [])[term]} is constant, or a "
                "combination of the terms before it. Drop it."
            )


def _finish(cell: Cell, summation: Summation, totals: Sequence[Array]) -> tuple[Array, Array]:
    """Give some replicates' values, and mark those that these sums cannot give."""
    values, cancels = summation.finish(totals)
    if cell.problem.traced:  # the function itself is called where its formula fails
        cancels |= ~np.isfinite(values).all(axis=0)
    return values, cancels & np.all([own[-1] > 0 for own in totals], axis=0)


def _total(summation: Summation, sample: int, table: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.append(summation.describe(sample, table).sum(axis=1), table.shape[1])[:, None]


def _one_by_one(sources: Sources, cells: list[Cell]) -> None:
    """Redo each doubtful replicate from its own rows: by QR, or by sums about its own centres."""
    wanted = {c: [(column - 1, c.summation.summarise) for column in c.cancelled] for c in cells}
    again: dict[Cell, dict[int, Summation]] = {}
    for cell, found in _summarised(sources, wanted):
        for column, summaries in zip(cell.cancelled, found, strict=True):
            if isinstance(answer := cell.summation.redo(summaries), np.ndarray):
                cell.values[:, column] = answer
            else:
                again.setdefault(cell, {})[column] = answer
        cell.cancelled = []
    wanted = {
        cell: [(column - 1, functools.partial(_total, each)) for column, each in own.items()]
        for cell, own in again.items()
    }
    for cell, found in _summarised(sources, wanted):
        for (column, summation), totals in zip(again[cell].items(), found, strict=True):
            cell.values[:, [column]], (cancels,) = _finish(cell, summation, totals)
            cell.cancelled += [column] * bool(cancels)


def _from_rows(cell: Cell, gathered: list[Any], count: int, execution: Execution) -> None:
    tables, parts = [], []
    for stretches in gathered:
        own, prints = zip(*stretches, strict=True)
        tables.append(np.hstack(own))
        clusters = None if prints[0] is None else np.concatenate(prints)
        parts.append(sampler_of(tables[-1].shape[1], 0, clusters))
    table, edges, estimator = np.hstack(tables), np.cumsum([0, *cell.sizes]), cell.problem.estimator
    table = np.ascontiguousarray(table)
    if isinstance(estimator, Traced):  # only the pilot's rows are known to pass its guards
        estimator = dataclasses.replace(estimator, own_rows=False)
    sampler, variables = several(parts, cell.together), len(table) // estimator.columns
    replicator = replicator_of(estimator, sampler, edges, count, variables)
    values = streamed(replicator, table, one_span(cell.key, count), execution).hold(count)
    cell.values = np.column_stack([estimate(estimator, table, edges), values])


def resample(sources: Sources, cells: list[Cell], count: int, execution: Execution) -> None:
    """Give each cell its values, or else the reason why it has none."""
    sums = sum(cell.summation.width(s.number) + 1 for cell in cells for s in cell.samples)
    advice = f"Partitioned data keeps {sums:,} sums for each. Use fewer resamples, terms or groups."
    check_kept(sums * count, "n_resamples", advice)
    _find_bases(sources, [cell for cell in cells if isinstance(cell.summation, LeastSquaresSums)])
    cells = [cell for cell in cells if not cell.failure]
    for cell, totals in _by_cell(sources, Totals(count), cells):
        cell.values, cancels = _finish(cell, cell.summation, totals)
        cell.cancelled = np.flatnonzero(cancels).tolist()
    room, small, large = MOST_GATHERED, list[Cell](), list[Cell]()
    doubtful = [cell for cell in cells if cell.cancelled]
    for cell in sorted(doubtful, key=lambda cell: sum(cell.sizes)):
        room -= sum(cell.sizes) * len(cell.problem.table)
        (small if room >= 0 else large).append(cell)
    for cell, gathered in _by_cell(sources, Gathering(), small):
        _from_rows(cell, gathered, count, execution)
    _one_by_one(sources, large)
    for cell in large:
        if cell.cancelled:
            cause = "its sums lose too many digits"
            if cell.problem.traced:
                cause = f"the function takes another branch or has no value, or {cause}"
            cell.failure = (
                f"{cell.problem.name} needs all the rows at once for "
                f"{min(len(cell.cancelled), count):,} of {count:,} resamples, in which {cause}. "
                "Load the rows into memory."
            )
