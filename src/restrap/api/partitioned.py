"""The bootstrap of partitioned data: the ordinary call on a pilot, with replicates from sums."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from restrap.analysis.groups import Grouped, Setup
from restrap.analysis.intervals import STUDENTIZED
from restrap.analysis.outcome import Outcome
from restrap.analysis.plans import BootstrapPlan
from restrap.analysis.streaming import Execution
from restrap.api.grouping import Pending, Prepare, run_together
from restrap.api.selecting import Selection, select
from restrap.compiler import Array, Key
from restrap.formulas.expressions import column
from restrap.inputs.alignment import formula_of
from restrap.inputs.columns import is_same_table
from restrap.inputs.labels import label_text
from restrap.inputs.partitioned import load_advice, refuse_partitioned
from restrap.kernels.stream import fold
from restrap.partitions.arguments import Arguments, Column, arguments_of, columns_in_a_sample
from restrap.partitions.census import Census, census
from restrap.partitions.features import Summation, is_of_sums
from restrap.partitions.passes import Sample
from restrap.partitions.readers import Columns, Design, Reader
from restrap.partitions.replicates import Cell, resample, summation_of
from restrap.partitions.streams import Layout, Partition, Stream
from restrap.partitions.tables import concatenate, take
from restrap.schemes.base import Scheme
from restrap.schemes.poisson import Poisson
from restrap.statistics.definition import Definition
from restrap.statistics.models import Model

_NO_STUDENTIZING = (
    "method 'studentized' needs each resample's rows, which partitioned data does not keep. Use "
    "'percentile', 'basic' or 'normal'."
)


class _PilotPlan(BootstrapPlan):
    @property
    def errors(self) -> NoReturn:  # type: ignore[override]
        raise ValueError(_NO_STUDENTIZING)


def check_partitioned(data: Any, scheme: Scheme, method: int | None, **unusable: Any) -> None:
    """Refuse the options that need all the rows at once."""
    if not isinstance(scheme, Poisson):
        refuse_partitioned(data)
    if method == STUDENTIZED:
        raise ValueError(_NO_STUDENTIZING)
    for name, value in unusable.items():
        if value is not None:
            raise ValueError(
                f"{name} does not go with partitioned data. Leave it out, or {load_advice(data)}."
            )


def _needs_rows(data: Any, name: str, built_in: bool) -> ValueError:
    why = "" if built_in else " If it is a formula in sums, trace=True says why it is not traced."
    return ValueError(
        f"statistic {name} needs all its rows at once, but data is partitioned. Use one that is "
        f"made of sums, as mean, sd, ratio, correlation and ols are, or {load_advice(data)}.{why}"
    )


def _check_statistic(data: Any, statistic: Any) -> None:
    """Refuse a built-in before anything is read."""
    if isinstance(statistic, Definition) and isinstance(statistic.inner, Definition):
        groups, width = statistic.samples or 2, statistic.columns
        samples = [[column(c, g) for c in range(width)] for g in range(groups)]
        formulas = not statistic.whole_rows and statistic.expressions(samples, False)
        merges = (model := _model_of(statistic)) and model.is_plain_least_squares()
        if not (is_of_sums(tuple(formulas), width, groups) if formulas else merges):
            raise _needs_rows(data, statistic.name, True)


class _Call:
    def __init__(self, arguments: Arguments, omit: bool) -> None:
        self.arguments, self.omit = arguments, omit
        self.layouts: list[Layout] = []
        self.censuses: list[Census] = []
        self.metrics: list[list[list[Column]]] = []  # the columns of each of their samples

    def _label(self, argument: str, source: int) -> list[Any]:
        return [each.name for each in self.arguments.labels[argument] if each.source == source]

    def count(self, metrics: Sequence[list[list[Any]]]) -> None:
        """Take the census, unless it is known. Each source has some sets of columns."""
        arguments, layouts = self.arguments, []
        for i, own in enumerate(metrics):
            sets = [[*names, *self._label("weights", i)] for names in own]
            groups = [*self._label("within", i), *self._label("by", i)]
            clusters = next(iter(self._label("clusters", i)), None)
            layouts.append(
                Layout(sets, groups, clusters, arguments.factors, self.omit, arguments.titles[i])
            )
        if layouts != self.layouts:
            self.layouts = layouts
            self.censuses = [
                source.first_pass(functools.partial(census, layout))
                for source, layout in zip(arguments.sources, layouts, strict=True)
            ]

    def divide(self, chosen: Selection, statistic: Any) -> None:
        """Find the columns of each metric's samples, and count the rows that those keep."""
        self.metrics, paired, by = [], chosen.reading["paired"], chosen.reading["by"]
        sets: list[list[list[Any]]] = [[] for _ in self.layouts]
        for data in chosen.metrics.values():
            columns = self.arguments.columns_of(data)
            if formula_of(statistic):
                columns = [Column(0, name) for name in self.arguments.values[0]]
            step = columns_in_a_sample(statistic, len(columns), paired, by)
            step = len(columns) if formula_of(statistic) else step
            self.metrics.append([columns[i : i + step] for i in range(0, len(columns), step)])
            for sample in self.metrics[-1]:
                if (names := [each.name for each in sample]) not in sets[sample[0].source]:
                    sets[sample[0].source].append(names)
        if self.omit:
            self.count(sets)

    @functools.cached_property
    def pilots(self) -> list[tuple[Partition, dict[Stream, Array]]]:
        """Give each source's pilot, and the rows of its streams."""
        pilots = [Partition(each.layout, each.pilot) for each in self.censuses]
        return [(each, {stream: rows for stream, rows, _ in each.streams()}) for each in pilots]

    @functools.cached_property
    def arms(self) -> dict[str, Any]:
        """Give the labels of `by`, by the names of their samples."""
        labels = self.pilots[0][0].labels[self._label("by", 0)[0]][1]
        return {label_text(label): label for label in labels}

    def _streams(self, pending: Pending) -> list[tuple[int, Stream, list[Any]]] | None:
        """Give each sample's source, stream and columns, or None if it has no stream."""
        data, found, labels = pending.setup.problem.data, [], [pending.labels]
        blocks, within = self.metrics[pending.metric], len(self._label("within", 0))
        if self._label("by", 0) and data.groups:
            labels = [(*pending.labels[:within], self.arms[arm]) for arm in data.groups]
        shares = len(data.samples) if data.matched else 1  # samples in one set of columns
        for own, columns in itertools.product(labels, blocks):
            source, names = columns[0].source, [each.name for each in columns]
            weights, step = self._label("weights", source), len(names) // shares
            metric = self._set_of(columns)
            found += [
                (source, Stream(metric, own), names[i * step : (i + 1) * step] + weights)
                for i in range(shares)
            ]
        return found if len(found) == len(data.samples) else None

    def cell(self, statistic: Any, pending: Pending, summation: Summation | None) -> Cell:
        problem, streams = pending.setup.problem, self._streams(pending)
        if problem.parts or not streams:
            raise _unread()
        rows = [self.pilots[source][1][stream] for source, stream, _ in streams]
        readers: list[Reader] = [Columns(names, problem.data.variables) for *_, names in streams]
        if formula_of(statistic):
            table = {name: self.pilots[0][0].table[name] for name in streams[0][2]}
            pilot = concatenate([take(table, own) for own in rows])
            design = Design(statistic, pilot, self._label("weights", 0), problem.table)
            readers = [design] * len(rows)
        together = problem.data.matched or bool(self.arguments.labels["clusters"])
        samples, sizes, tables = [], [], []
        for g, ((source, stream, _), reader) in enumerate(zip(streams, readers, strict=True)):
            key = pending.key if together or len(streams) == 1 else fold(pending.key, g)
            samples.append(Sample(source, stream, reader, g, key, summation))
            sizes.append(self.arguments.sources[source].counts[stream])
            tables.append(reader.read(self.pilots[source][0], rows[g]))
        alike = len({len(each) for each in tables}) == 1
        read = [each for pilot, _ in self.pilots for each in pilot.numbers.values()]
        # The table of a function that is not traced may hold integers as their bits.
        if summation and not (alike and is_same_table(np.hstack(tables), problem.table, read)):
            raise _unread()
        return Cell(problem, pending.key, together, samples, sizes)

    def _set_of(self, columns: list[Column]) -> int:
        """Give the number of some columns among the `metrics` of their source's layout."""
        source = columns[0].source
        names = [each.name for each in columns] + self._label("weights", source)
        return self.layouts[source].metrics.index(names) if self.omit else 0

    def omitted(self, arms: set[Any] | None) -> int:
        """Count the rows without labels, and the most that any metric has lost in some `arms`."""
        lost = Counter[Any]()
        for source, each in enumerate(self.censuses):
            for (number, labels), count in each.omitted.items():
                if None in labels:
                    lost[None] += count * (number == 0)
                elif arms is None or labels[-1] in arms:
                    lost[source, number] += count
        return lost[None] + max(
            sum(lost[columns[0].source, self._set_of(columns)] for columns in samples)
            for samples in self.metrics
        )


def _unread() -> ValueError:
    return ValueError(
        "data cannot be read a partition at a time in this form. Its variables must have the same "
        "order in every sample and the same gaps, paired samples must be columns of the same rows, "
        "and weights must lie within a factor of 2**64 of 1."
    )


def _outcome(cell: Cell, setup: Setup, execution: Execution) -> Outcome | str:
    if cell.failure:
        return cell.failure
    if cell.values is None:  # the pilot is all of its data
        return Outcome(setup.problem, setup.analysis, cell.key, execution, setup.plan)
    problem = dataclasses.replace(setup.problem, known_estimate=cell.values[:, 0].copy())
    plan = _PilotPlan(*[getattr(setup.plan, each.name) for each in dataclasses.fields(setup.plan)])
    spans, given = np.array([[*cell.key, -1, setup.plan.count]]), cell.values[:, 1:].copy()
    return Outcome(problem, setup.analysis, cell.key, execution, plan, spans, given)


def _is_whole(cell: Cell) -> bool:
    """Say whether the pilot is all its data. A model's rank is still to be checked."""
    return tuple(cell.sizes) == cell.problem.data.sizes and not _model_of(cell.problem.statistic)


def _model_of(statistic: Any) -> Model | None:
    inner = getattr(statistic, "inner", None)
    return inner if isinstance(inner, Model) else None


def run_partitioned(
    given: dict[str, Any],
    statistic: Any,
    scheme: Any,
    reading: dict[str, Any],
    prepare: Prepare,
    key: Key,
    execution: Execution,
) -> Outcome | Grouped:
    """`given` holds `data`, `columns`, `within` and `control`."""
    data, columns, control = given["data"], given["columns"], given["control"]
    _check_statistic(data, statistic)
    labels = {"by": reading["by"], "weights": reading["weights"], "clusters": scheme.clusters}
    lazy = {"data": data, "within": given["within"], **labels}
    arguments = arguments_of(lazy, statistic, columns, reading["paired"], execution)
    call = _Call(arguments, reading["nan_policy"] == "omit")
    if _model_of(statistic):  # whose rank the pilot cannot show
        reading = reading | {"simulated": True}

    def choose() -> Selection:
        own = arguments.on([each.pilot for each in call.censuses])
        options = reading | {"by": own["by"], "weights": own["weights"]}
        pilot = Poisson(own["clusters"])
        return select(own["data"], statistic, pilot, options, columns, own["within"], control)

    # Which columns lose their rows together may depend on the groups, so the first count guesses.
    apart = call.omit and arguments.is_frame and getattr(statistic, "columns", 1) == 1
    call.count([[[name] for name in own] if apart else [own] for own in arguments.values])
    call.divide(chosen := choose(), statistic)
    chosen = choose() if call.omit else chosen
    here, omitted = dataclasses.replace(execution, workers=1, progress=False), 0

    def run_all(pendings: list[Pending]) -> list[Outcome | str]:
        nonlocal omitted
        summations = [summation_of(each.setup.problem) for each in pendings]
        problem = pendings[0].setup.problem
        if not any(summations):
            raise _needs_rows(data, problem.name, bool(problem.statistic))
        cells = list(map(functools.partial(call.cell, statistic), pendings, summations))
        large = [cell for cell in cells if not _is_whole(cell)]
        if not all(cell.summation for cell in large):
            raise _needs_rows(data, problem.name, bool(problem.statistic))
        sources = list(zip(arguments.sources, call.layouts, strict=True))
        resample(sources, large, pendings[0].setup.plan.count, here)
        used = (sample.stream.labels[-1] for cell in cells for sample in cell.samples)
        omitted = call.omitted(None if reading["order"] is None else set(used))
        if all(cell.failure for cell in cells):
            raise ValueError(cells[0].failure)
        return [_outcome(c, each.setup, here) for c, each in zip(cells, pendings, strict=True)]

    outcome: Any
    if chosen.grouped:
        outcome = run_together(chosen, statistic, prepare, key, here, run_all)
    else:
        problem, set_up = prepare(chosen.data, chosen.scheme, chosen.reading)
        (outcome,) = run_all([Pending(set_up(problem), key, 0, ())])
    outcome.problem.data.n_omitted = omitted
    return outcome
