"""The replicates of some analyses of partitioned data, found together in the same passes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from restrap.analysis.problem import problem_of
from restrap.analysis.streaming import Execution, one_span, streamed
from restrap.compiler import Array, Key
from restrap.estimators.base import estimate
from restrap.estimators.formula import Formula
from restrap.estimators.traced import Traced, folded
from restrap.partitions.features import FormulaSums, Summation
from restrap.partitions.least_squares import LeastSquaresSums, Triangles
from restrap.partitions.passes import Gathering, Sample, Totals, sampler_of
from restrap.partitions.sources import Source
from restrap.partitions.streams import Layout
from restrap.schemes.several import several
from restrap.statistics.bound import Bound

MOST_GATHERED = 1 << 23  # values that may be loaded, for the analyses whose sums will not do
Sources = Sequence[tuple[Source, Layout]]


def summation_of(bound: Bound) -> Summation | None:
    """Give None if the statistic is not made of sums."""
    estimator = bound.estimator
    if isinstance(estimator, Traced):
        estimator = folded(estimator.formulas)[0]
    try:
        if isinstance(estimator, Formula):
            return FormulaSums(estimator.formulas, estimator.columns, bound.table, bound.samples)
        return LeastSquaresSums(estimator, bound.table, bound.samples)
    except NotImplementedError:
        return None


@dataclasses.dataclass(eq=False)
class Cell:
    """One analysis."""

    bound: Bound  # of the pilot
    key: Key
    together: bool  # whether its samples share their weights
    samples: list[Sample]
    sizes: list[int]
    values: Any = None  # the estimates, and then the replicates
    failure: str = ""

    @property
    def summation(self) -> Any:
        return self.samples[0].summation


def _by_cell(sources: Sources, each: Any, cells: list[Cell]) -> zip:
    found = iter(each.run(sources, [sample for cell in cells for sample in cell.samples]))
    return zip(cells, [[next(found) for _ in cell.samples] for cell in cells], strict=True)


def _whiten(sources: Sources, cells: list[Cell]) -> None:
    for cell, triangles in _by_cell(sources, Triangles(), cells):
        for g, (triangle, size) in enumerate(zip(triangles, cell.sizes, strict=True)):
            if (term := cell.summation.dependent_term(g, triangle, size)) is not None:
                cell.failure = (
                    f"data is rank-deficient: {(cell.bound.terms or [])[term]} is constant, or a "
                    "combination of the terms before it. Drop it."
                )
        cell.summation.whitened(triangles, cell.sizes)


def _from_sums(cell: Cell, totals: list[Array]) -> int:
    """Finish a cell, and count the values that only its rows can give."""
    cell.values, doubtful = cell.summation.finish(totals)
    empty = np.any([own[-1] == 0 for own in totals], axis=0)
    if cell.bound.traced:  # the function itself is called where its formula fails
        doubtful |= ~np.isfinite(cell.values).all(axis=0)
    return int((doubtful & ~empty).sum())


def _from_rows(cell: Cell, gathered: list[Any], count: int, execution: Execution) -> None:
    tables, parts = [], []
    for stretches in gathered:
        own, prints = zip(*stretches, strict=True)
        tables.append(np.hstack(own))
        clusters = None if prints[0] is None else np.concatenate(prints)
        parts.append(sampler_of(tables[-1].shape[1], 0, clusters))
    table, edges, estimator = np.hstack(tables), np.cumsum([0, *cell.sizes]), cell.bound.estimator
    table = np.ascontiguousarray(table)
    if isinstance(estimator, Traced):  # only the pilot's rows are known to pass its guards
        estimator = dataclasses.replace(estimator, own_rows=False)
    sampler, variables = several(parts, cell.together), len(table) // estimator.columns
    problem = problem_of(estimator, sampler, edges, count, variables)
    values = streamed(problem, table, one_span(cell.key, count), execution).hold(count)
    cell.values = np.column_stack([estimate(estimator, table, edges), values])


def resample(sources: Sources, cells: list[Cell], count: int, execution: Execution) -> None:
    """Give each cell its values, or else the reason why it has none."""
    _whiten(sources, [cell for cell in cells if isinstance(cell.summation, LeastSquaresSums)])
    sound = [cell for cell in cells if not cell.failure]
    doubts = {cell: _from_sums(cell, own) for cell, own in _by_cell(sources, Totals(count), sound)}
    room, small = MOST_GATHERED, []
    for cell in sorted(filter(doubts.get, doubts), key=lambda cell: sum(cell.sizes)):
        room -= sum(cell.sizes) * len(cell.bound.table)
        if room >= 0:
            small.append(cell)
            continue
        cause = "their sums have lost too many digits, or a term is not determined"
        if cell.bound.traced:
            cause = "the function takes another branch or has no value, or its sums lose digits"
        cell.failure = (
            f"{cell.bound.name} needs all the rows at once for {min(doubts[cell], count):,} of "
            f"{count:,} resamples, in which {cause}. Load the rows into memory."
        )
    for cell, gathered in _by_cell(sources, Gathering(), small):
        _from_rows(cell, gathered, count, execution)
