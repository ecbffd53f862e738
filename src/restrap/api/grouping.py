"""Running a verb on each metric, arm and segment, as if each had been passed to it alone."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from restrap.analysis.groups import Grouped, Loop, Setup, joined
from restrap.analysis.outcome import Outcome, Stitched, each_part
from restrap.analysis.streaming import LONG, Execution
from restrap.api.repeats import for_any_table, has_values, is_blind
from restrap.api.selecting import Selection, relabelled
from restrap.compiler import Array, Key
from restrap.inputs.alignment import check_aligned, is_frame
from restrap.inputs.arguments import whole
from restrap.inputs.columns import EXACT, name_of, numbers_of, unmasked
from restrap.inputs.data import entries_of
from restrap.inputs.groups import cells_of, keys_of, rows_in
from restrap.inputs.labels import indexable, parts_of
from restrap.inputs.missing import describe_missing, policy_of
from restrap.inputs.weights import HEAVIEST, LIGHTEST, NUMERIC, read_numbers
from restrap.parallel import Progress, in_process
from restrap.schemes.base import Independent, Scheme
from restrap.statistics.bind import LARGEST
from restrap.statistics.bound import Bound
from restrap.statistics.definition import Definition

Prepared = tuple[Bound, Callable[..., Setup]]  # the data, and what sets up each of its parts
Prepare = Callable[[Any, Scheme, dict[str, Any]], Prepared]  # given the arguments for `bind`

_SMALL = 5e-4  # seconds of work that one group would not share among threads
_LONGEST = 0.05  # seconds that a group in the loop may take, as later questions draw it again
_TOO_SMALL = ValueError, ArithmeticError, IndexError  # what a function raises on too few rows


def run_alone(
    bound: Bound, set_up: Callable[[Bound], Setup], key: Key, execution: Execution
) -> Outcome | Stitched:
    def run(part: Bound) -> Outcome:
        part, analysis, plan = set_up(part)
        return Outcome(part, analysis, key, execution, plan)

    return each_part(bound, run)


def _take(column: Any, rows: Array) -> Any:
    if isinstance(column, tuple):
        return tuple([_take(each, rows) for each in column])
    return getattr(column, "iloc", column)[rows] if hasattr(column, "shape") else column.take(rows)


@dataclasses.dataclass
class _Metrics:
    """Metrics that are resampled together, as variables."""

    names: list[str]
    data: Any  # a tuple of arrays, or anything else that `_take` takes rows of
    dropped: Array | None = None  # the rows that are omitted
    plain: bool = False  # whether it is arrays, whose other rows hold only moderate numbers


def _entries(data: Any) -> list[Any]:
    entries = [data] if is_frame(data) else entries_of(data)
    lengths = [len(entry) if hasattr(entry, "__len__") else 0 for entry in entries]
    if len(set(lengths)) > 1:
        raise ValueError(f"data must have columns of one length to form groups, not {lengths}.")
    return entries


def _read(name: str, data: Any, statistic: Any, used: Array, omit: bool, refuse: bool) -> _Metrics:
    """Read one metric, and `omit` or `refuse` its missing values for all the groups at once."""
    if is_frame(data):
        return _Metrics([name], data)
    entries, built_in = _entries(data), isinstance(getattr(statistic, "inner", None), Definition)
    if len(entries[0]) != used.size:
        raise ValueError(f"data has {len(entries[0])} rows in {name}, but {used.size} elsewhere.")
    if getattr(statistic, "whole_rows", False) or (built_in and not is_blind(statistic)):
        return _Metrics([name], tuple(map(_as_rows, entries)))  # it reads names or text itself
    called = ["data" if is_frame(entry) else name_of(entry, "data") for entry in entries]
    arrays = tuple(map(numbers_of, entries, called))
    gaps, moderate = np.zeros(used.size, bool), np.ones(used.size, bool)
    for array, own in zip(arrays, called, strict=True):
        sizes = abs(array.reshape(used.size, -1).astype(float, copy=False)).max(axis=1, initial=0)
        gaps |= np.isnan(sizes) & used
        moderate &= sizes < EXACT
        if refuse and gaps.any():
            raise ValueError(describe_missing(own, gaps))
        if built_in and statistic.sums and (wrong := (sizes > LARGEST) & used).any():
            raise ValueError(
                f"{own} holds an infinity or a value beyond {LARGEST} (at position "
                f"{wrong.argmax()}), which no sum survives."
            )
    if any(array.ndim > 1 for array in arrays):
        return _Metrics([name], tuple(map(_as_rows, entries)))
    dropped = gaps if omit and gaps.any() else None
    return _Metrics([name], arrays, dropped, bool((moderate | gaps & omit)[used].all()))


def _as_rows(entry: Any) -> Any:
    """Leave a frame or a series as it is, and make a list an array that keeps its values' types."""
    if not isinstance(entry, list | tuple):
        return entry
    array = np.asarray(unmasked(entry))
    return np.array(entry, object) if array.dtype.kind in "US" else array


def _are_moderate(weights: Array) -> bool:
    """Say whether no group's weights would be omitted or rescaled."""
    return bool(((weights == 0) | (weights > LIGHTEST) & (weights < HEAVIEST)).all())


def _batched(metrics: list[_Metrics]) -> list[_Metrics]:
    """Join the neighbours that have one column, and the same rows."""

    def kind(metric: _Metrics) -> Any:
        if not metric.plain or len(metric.data) > 1:
            return id(metric)
        return metric.dropped is not None and metric.dropped.tobytes()

    batches = []
    for _, (first, *rest) in itertools.groupby(metrics, kind):
        if rest:
            matrix = np.array([each.data[0] for each in (first, *rest)], float).T
            names = [each.names[0] for each in (first, *rest)]
            first = _Metrics(names, (matrix,), first.dropped, True)
        batches.append(first)
    return batches


class _Run:
    """The cells of one call: one for each batch of metrics in each group."""

    def __init__(self, chosen: Selection, statistic: Any, prepare: Prepare, by_size: bool) -> None:
        self.chosen, self.statistic, self.prepare = chosen, statistic, prepare
        reading, scheme = chosen.reading, chosen.scheme
        by, policy = reading["by"], policy_of(reading["nan_policy"])
        self.omit, self.compares = policy == "omit", by is not None and not chosen.each
        built_in = isinstance(getattr(statistic, "inner", None), Definition)
        self._check()
        entries = _entries(chosen.data)
        n = len(entries[0])
        given = {name: reading.get(name) for name in ("pairs", "weights")} | scheme.labels()
        given = {name: labels for name, labels in given.items() if labels is not None}
        self.by_name = name_of(parts_of(by)[0], "by")
        if by is not None and self.by_name in chosen.within:
            raise ValueError(f"by and within both have {self.by_name!r}. Give it to only one.")
        self.cells = cells_of(
            n,
            chosen.within,
            None if by is None else (self.by_name, by),
            reading["order"],
            chosen.control,
            chosen.each,
            self.omit,
        )
        labels = [*chosen.within.values(), *given.values(), by]
        check_aligned(
            [(entry, -np.ndim(entry)) for entry in entries if not isinstance(entry, list | tuple)]
            + [(parts_of(column)[0], -1) for column in labels]
        )
        used = self.cells.codes < self.cells.n_blocks
        self.labels = {name: self._whole(name, each, used) for name, each in given.items()}
        # Arrays that are separate samples lose their own rows, and pairs are lost whole.
        whole_rows = self.compares or len(entries) == 1 or getattr(statistic, "samples", 0) == 1
        drops = self.omit and reading["pairs"] is None and whole_rows
        refuse = policy == "raise" or (built_in and not self.omit)
        self.metrics = [
            _read(name, data, statistic, used, drops, refuse)
            for name, data in chosen.metrics.items()
        ]
        self.batches = _batched(self.metrics) if built_in else self.metrics
        self.shares_plans = (
            by_size
            and (is_blind(statistic) if built_in else not getattr(statistic, "whole_rows", False))
            and type(scheme) is Independent
            and "pairs" not in self.labels
            and _are_moderate(self.labels.get("weights", np.ones(1)))
        )
        self.omitted = np.zeros(len(self.batches), np.int64)
        self.looped: dict[Any, list[Loop]] = {}
        self.large: dict[int, Prepared] = {}
        self.failures: dict[int, Exception] = {}

    def _check(self) -> None:
        reading, statistic = self.chosen.reading, self.statistic
        if whole(reading["axis"], "axis", -64, 64) != 0:
            raise ValueError("axis must be 0 for data that is divided into groups or metrics.")
        if reading["by"] is None and reading["order"] is not None:
            raise ValueError("order arranges the groups of by, but by is not given.")
        kind = reading.get("permutation_type") or "independent"
        paired = reading.get("paired") and not self.chosen.scheme.responses
        paired = paired or kind != "independent" or getattr(statistic, "samples", 0) == 1
        if self.compares and paired and reading["pairs"] is None:
            raise ValueError(
                "by gives groups whose rows are to be paired, so with within, control or several "
                "metrics, pairs must say whose each row is."
            )

    def _whole(self, name: str, labels: Any, used: Array) -> Any:
        """Refuse the labels that are wrong in any group, and give them in a form with rows."""
        if name in NUMERIC:
            (column,) = read_numbers(labels, name, used.shape)
            missing = np.isnan(column)
        else:
            column, missing = indexable(labels, name, used.size)
        if not self.omit and (missing := missing & used).any():
            what = "missing value" if name in NUMERIC else "missing label"
            raise ValueError(describe_missing(name, missing, what))
        return column

    def _bind(
        self, batch: _Metrics, group: int, members: Array, edges: Array, **changes: Any
    ) -> Prepared:
        blocks, arms = self.cells.blocks[group], self.cells.arms
        sizes = edges[blocks + 1] - edges[blocks]
        if self.chosen.control is None and getattr(self.statistic, "samples", 0) is None:
            blocks, sizes = (each[sizes > 0] for each in (blocks, sizes))  # any number will do
        if not sizes.size or not sizes.all():
            empty = arms[blocks[sizes.argmin()] % len(arms)] if arms and sizes.size else None
            raise ValueError(f"{'data' if empty is None else f'group {empty}'} has no rows.")
        rows = rows_in(blocks, members, edges)
        labels = {name: _take(column, rows) for name, column in self.labels.items()}
        reading = self.chosen.reading | {"by": None, "order": None} | changes
        reading |= {name: labels.pop(name) for name in ("pairs", "weights") if name in labels}
        if self.compares:
            names = [str(arms[block % len(arms)]) for block in blocks]
            levels = names if len(set(names)) == len(names) else blocks.tolist()
            reading |= {"by": np.array(levels, object).repeat(sizes), "order": levels}
        return self.prepare(
            _take(batch.data, rows), relabelled(self.chosen.scheme, labels), reading
        )

    def _has_gaps(self, batch: _Metrics, group: int, members: Array, edges: Array) -> bool:
        """Say whether a group that failed did so only because of its missing values."""
        if batch.plain or self.omit:
            return False
        with contextlib.suppress(*_TOO_SMALL):
            return self._bind(batch, group, members, edges, nan_policy="omit")[0].data.n_omitted > 0
        return False

    def _set_up(self, turn: int, group: int, members: Array, edges: Array) -> Any:
        """Give a group's `Setup`, or what makes those of its parts, or None if it has failed."""
        batch = self.batches[turn]
        try:
            bound, set_up = self._bind(batch, group, members, edges)
            if len(batch.names) > 1:
                bound.data.variable_names = batch.names
            parts = {id(part): set_up(part) for part in [p for _, p in bound.parts] or [bound]}
        except _TOO_SMALL as error:
            if self._has_gaps(batch, group, members, edges):
                where = ", ".join(f"{n}={own[group]}" for n, own in self.cells.labels.items())
                raise ValueError(f"In {where or ', '.join(batch.names)}: {error}") from error
            self.failures[group * len(self.batches) + turn] = error
            return None
        self.omitted[turn] += bound.data.n_omitted
        return (bound, lambda part: parts[id(part)]) if bound.parts else parts[id(bound)]

    def plan(self, turn: int, keys: Array, execution: Execution) -> None:
        """Sort one batch's cells into those for the compiled loop, the large, and the failed."""
        batch, groups = self.batches[turn], np.arange(len(keys))
        members, edges = self.cells.members(batch.dropped)
        if batch.dropped is not None:
            self.omitted[turn] += (batch.dropped & (self.cells.codes < self.cells.n_blocks)).sum()
        many = len(keys) * len(self.batches) >= 2 * execution.threads()
        limit = (_LONGEST if many else _SMALL) if in_process(execution.workers) else 0

        def suits(setup: Any) -> bool:
            if not isinstance(setup, Setup) or (analysis := setup.analysis).python:
                return False
            held = analysis.problem.count * analysis.problem.outputs
            return analysis.seconds < limit and held <= LONG

        def add(some: Array, setups: list[Setup], which: Array, table: Array) -> None:
            bound = setups[0].bound
            known = bound.known_estimate is not None
            kind = turn, len(table), bound.shape, bound.traced, known, *(bound.terms or ())
            loop = Loop(some * len(self.batches) + turn, setups, which, table, keys[some])
            self.looped.setdefault(kind, []).append(loop)

        if self.shares_plans and batch.plain and len(keys) > 1:
            groups = self._plan_by_size(turn, members, edges, suits, add)
        for group in groups.tolist():
            if suits(setup := self._set_up(turn, group, members, edges)):
                add(np.array([group]), [setup], np.zeros(1, np.int64), setup.bound.table)
            elif setup is not None:
                own = (setup.bound, lambda _, s=setup: s) if isinstance(setup, Setup) else setup
                self.large[group * len(self.batches) + turn] = own

    def _plan_by_size(self, turn: int, members: Array, edges: Array, suits: Any, add: Any) -> Array:
        """Bind only one group of each size, since the rest differ only in their tables.

        Give the groups that are left.
        """
        blocks, arrays = self.cells.blocks, self.batches[turn].data
        sizes = edges[blocks + 1] - edges[blocks]
        kinds = np.zeros(len(sizes), np.int64)
        for own in sizes.T:
            _, firsts, kinds = np.unique(kinds * (own.max() + 1) + own, True, True)
        if "weights" in self.labels:
            arrays = (*arrays, np.broadcast_to(self.labels["weights"], arrays[0].T.shape).T)
        # The table has the columns of each variable in turn.
        table = np.stack([np.atleast_2d(array.T) for array in arrays], axis=1, dtype=np.float64)
        table = table.reshape(-1, table.shape[-1])
        setups: list[Setup] = []
        places = np.full(firsts.size, -1)
        for kind, group in enumerate(firsts.tolist()):
            setup = self._set_up(turn, group, members, edges)
            if suits(setup) and (setup := for_any_table(setup)):
                own = table.take(rows_in(blocks[group], members, edges), axis=1)
                if np.array_equal(own, setup.bound.table):
                    places[kind] = len(setups)
                    setups.append(setup)
        which = places[kinds]
        for place, setup in enumerate(setups):
            if setup.bound.traced:  # where its formula fails, the function must be asked first
                some = np.flatnonzero(which == place)
                own = table.take(rows_in(blocks[some], members, edges), axis=1)
                which[some[~has_values(setup, own)]] = -1
        if (some := np.flatnonzero(which >= 0)).size:
            add(
                some, setups, which[some], table.take(rows_in(blocks[some], members, edges), axis=1)
            )
        return np.flatnonzero(which < 0)

    def describe(self, grouped: Grouped) -> None:
        """Make the joint `Bound` speak of the whole call, and not of its first group."""
        chosen, data = self.chosen, grouped.bound.data
        data.n_omitted = self.cells.n_unlabelled + int(self.omitted.max())
        data.groups, data.named, grouped.scheme = None, False, chosen.scheme
        if chosen.control is not None:
            data.groups = [self.by_name if self.by_name != "by" else "group", str(chosen.control)]
        elif self.compares:
            data.groups = [str(arm) for arm in self.cells.arms]
        elif len(chosen.metrics) == 1 and (len(data.samples) > 1 or grouped.bound.comparison):
            names = [name_of(entry, "") for entry in _entries(chosen.data)]
            data.groups = names if all(names) and len(names) == len(data.sample_names) else None


def _merged(loops: list[Loop]) -> Loop:
    if len(loops) == 1:
        return loops[0]
    offsets = itertools.accumulate((len(loop.setups) for loop in loops), initial=0)
    return Loop(
        np.concatenate([loop.cells for loop in loops]),
        [setup for loop in loops for setup in loop.setups],
        np.concatenate([loop.which + at for loop, at in zip(loops, offsets, strict=False)]),
        np.hstack([loop.table for loop in loops]),
        np.vstack([loop.keys for loop in loops]),
    )


def run_groups(
    chosen: Selection,
    statistic: Any,
    prepare: Prepare,
    key: Key,
    execution: Execution,
    by_size: bool = True,
) -> Grouped:
    """Check every group before any runs. The metrics of a group share its key.

    `by_size` says that `prepare` gives a built-in the same analysis for all data of one size.
    """
    run = _Run(chosen, statistic, prepare, by_size)
    keys, turns = keys_of(key, list(run.cells.labels.values())), len(run.batches)
    for turn in range(turns):
        run.plan(turn, keys, execution)
    if not (run.looped or run.large):
        raise run.failures[min(run.failures)]
    keys, loops, singles = keys.repeat(turns, axis=0), [], {}
    total = len(keys) - len(run.failures)
    quiet = dataclasses.replace(execution, progress=False) if total > 1 else execution
    with contextlib.closing(Progress(total, "groups", total > 1 and execution.progress)) as bar:
        for loop in map(_merged, run.looped.values()):
            analyses, before = [setup.analysis for setup in loop.setups], bar.done

            def advance(done: int, before: int = before) -> None:
                bar.advance(before + done - bar.done)

            loops.append((loop, loop.run(analyses, execution.threads(), advance)))
        for cell, (bound, set_up) in run.large.items():
            singles[cell] = run_alone(bound, set_up, Key(*keys[cell].tolist()), quiet)
            bar.advance(1)
    grouped = Grouped(
        key,
        execution,
        {name: values.repeat(turns) for name, values in run.cells.labels.items()},
        keys,
        [batch.names for batch in run.batches],
        loops,
        singles,
        {cell: str(error) for cell, error in run.failures.items()},
    )
    run.describe(grouped)
    return grouped


class Pending(NamedTuple):
    """One metric of one group, bound and waiting to run."""

    setup: Setup
    key: Key
    metric: int
    labels: tuple[Any, ...]


def run_together(
    chosen: Selection,
    statistic: Any,
    prepare: Prepare,
    key: Key,
    execution: Execution,
    run_all: Callable[[list[Pending]], list[Outcome | str]],
) -> Grouped:
    """Like `run_groups`, where `run_all` gives every cell its outcome, or the reason for none."""
    run = _Run(chosen, statistic, prepare, False)
    run.batches, run.omitted = run.metrics, np.zeros(len(run.metrics), np.int64)
    labels, turns, pending = run.cells.labels, len(run.batches), {}
    keys = keys_of(key, list(labels.values()))
    for turn, batch in enumerate(run.batches):
        members, edges = run.cells.members(batch.dropped)
        for group, halves in enumerate(keys.tolist()):
            if setup := run._set_up(turn, group, members, edges):
                if not isinstance(setup, Setup):
                    setup = Setup(setup[0], *setup[1](setup[0].parts[0][1])[1:])
                own = tuple(values[group] for values in labels.values())
                pending[group * turns + turn] = Pending(setup, Key(*halves), turn, own)
    if not pending:
        raise run.failures[min(run.failures)]
    found: dict[int, Outcome | str] = {cell: str(error) for cell, error in run.failures.items()}
    found.update(zip(pending, run_all(list(pending.values())), strict=True))
    grouped = joined(
        key,
        execution,
        {name: values.repeat(turns) for name, values in labels.items()},
        keys.repeat(turns, axis=0),
        [found[cell] for cell in sorted(found)],
        [batch.names for batch in run.batches],
    )
    run.describe(grouped)
    return grouped
