"""The data of a call that has many groups: checked as a whole, and bound a group at a time."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.analysis.groups import Grouped, Setup
from restrap.api.metrics import Metrics, batched, columns_of, is_built_in, read_metric
from restrap.api.selecting import Selection, relabelled
from restrap.api.templates import Template, template_of
from restrap.compiler import Array
from restrap.inputs.alignment import check_aligned
from restrap.inputs.arguments import MOST_ROWS, whole
from restrap.inputs.columns import name_of
from restrap.inputs.groups import Members, cells_of, check_order
from restrap.inputs.labels import Numbered, label_text, parts_of, read_labels
from restrap.inputs.missing import policy_of, unlabelled
from restrap.inputs.weights import HEAVIEST, LIGHTEST, NUMERIC, read_numbers
from restrap.schemes.base import Scheme
from restrap.statistics.problem import Problem

Prepared = tuple[Problem, Callable[..., Setup]]  # the data, and what sets up each of its parts
Prepare = Callable[[Any, Scheme, dict[str, Any]], Prepared]  # given the arguments for `bind`

TOO_SMALL = ValueError, ArithmeticError, IndexError  # what a function raises on too few rows


def _take(data: Any, rows: Array) -> Any:
    if isinstance(data, tuple):
        return tuple([_take(each, rows) for each in data])
    return getattr(data, "iloc", data)[rows] if hasattr(data, "shape") else data.take(rows)


@dataclasses.dataclass
class Batch:
    """Some metrics, and the rows that each group has of them."""

    metrics: Metrics
    members: Members
    omitted: dict[int, int] = dataclasses.field(default_factory=dict)  # in binding, by block
    failures: dict[int, Exception] = dataclasses.field(default_factory=dict)  # by group

    def n_omitted(self) -> int:
        dropped = self.metrics.dropped
        return int(sum(self.omitted.values()) + (0 if dropped is None else dropped.sum()))


class GroupedData:
    def __init__(self, chosen: Selection, statistic: Any, prepare: Prepare, joins: bool) -> None:
        """If it `joins` metrics, those that can share their resamples make one batch."""
        self.chosen, self.statistic, self.prepare = chosen, statistic, prepare
        reading, built_in = chosen.reading, is_built_in(statistic)
        by, policy = reading["by"], policy_of(reading["nan_policy"])
        self.omit, self.compares = policy == "omit", by is not None and not chosen.each
        self._check()
        entries = columns_of(chosen.data)
        given = {name: reading.get(name) for name in ("pairs", "weights")} | chosen.scheme.labels()
        given = {name: labels for name, labels in given.items() if labels is not None}
        self.by_name = name_of(parts_of(by)[0], "by")
        if by is not None and self.by_name in chosen.within:
            raise ValueError(f"by and within both have {self.by_name!r}. Give it to only one.")
        self.cells = cells_of(
            whole(len(entries[0]), "the number of rows in data", 0, MOST_ROWS),
            chosen.within,
            None if by is None else (self.by_name, by),
            reading["order"],
            chosen.control,
            chosen.each,
            self.omit,
        )
        labels = [*chosen.within.values(), *given.values(), by]
        check_aligned(
            [(entry, -len(entry.shape)) for entry in entries if hasattr(entry, "shape")]
            + [(parts_of(column)[0], -1) for column in labels]
        )
        used = self.cells.codes < self.cells.n_blocks
        self.plain_labels = "pairs" not in given  # whether `bind` would only take their rows
        self.labels = {name: self._read_labels(name, own, used) for name, own in given.items()}
        # Arrays that are separate samples lose their own rows, and pairs are lost whole.
        whole_rows = self.compares or len(entries) == 1 or getattr(statistic, "samples", 0) == 1
        drops = self.omit and reading["pairs"] is None and whole_rows
        refuse = policy == "raise" or (built_in and not self.omit)
        metrics = [
            read_metric(name, data, statistic, used, drops, refuse)
            for name, data in chosen.metrics.items()
        ]
        self.batches = [
            Batch(own, self.cells.members(own.dropped))
            for own in (batched(metrics) if built_in and joins else metrics)
        ]

    def _check(self) -> None:
        reading, statistic = self.chosen.reading, self.statistic
        if whole(reading["axis"], "axis", -64, 64) != 0:
            raise ValueError("axis must be 0 for data that is divided into groups or metrics.")
        check_order(reading["by"], reading["order"])
        kind = reading.get("permutation_type") or "independent"
        paired = reading.get("paired") and not self.chosen.scheme.responses
        paired = paired or kind != "independent" or getattr(statistic, "samples", 0) == 1
        if self.compares and paired and reading["pairs"] is None:
            raise ValueError(
                "by gives groups whose rows are to be paired, so with within, control or several "
                "metrics, pairs must say whose each row is."
            )

    def _read_labels(self, name: str, given: Any, used: Array) -> Numbered | Array:
        """Refuse the labels that are wrong in any group."""
        if len(parts_of(given)) > 1:
            raise ValueError(
                f"{name} must be one array if data is divided into groups or metrics. Put separate "
                "samples end to end, and tell them apart with by=."
            )
        if name in NUMERIC:
            column: Any = read_numbers(given, name, used.shape)[0]
        else:
            (codes,), values = read_labels(given, name, used.shape)
            column = Numbered(codes, values)
        if unlabelled(name, getattr(column, "codes", column), self.omit, used).size:
            self.plain_labels = False
        if name == "weights":  # some group's could be rescaled
            self.plain_labels &= ((column == 0) | (column > LIGHTEST) & (column < HEAVIEST)).all()
        return column

    def _bind(self, batch: Batch, group: int, **changes: Any) -> Prepared:
        blocks, arms = self.cells.blocks[group], self.cells.arms
        sizes = batch.members.sizes(blocks)
        if self.chosen.control is None and getattr(self.statistic, "samples", 0) is None:
            blocks, sizes = (each[sizes > 0] for each in (blocks, sizes))  # any number will do
        if not sizes.size or not sizes.all():
            empty = arms[blocks[sizes.argmin()] % len(arms)] if arms and sizes.size else None
            raise ValueError(f"{'data' if empty is None else f'group {empty}'} has no rows.")
        rows = batch.members.rows(blocks)
        labels = {name: column.take(rows) for name, column in self.labels.items()}
        reading = self.chosen.reading | {"by": None, "order": None} | changes
        reading |= {name: labels.pop(name) for name in ("pairs", "weights") if name in labels}
        if self.compares:
            names = [label_text(arms[block % len(arms)]) for block in blocks]
            levels = names if len(set(names)) == len(names) else blocks.tolist()
            reading |= {
                "by": Numbered(np.arange(sizes.size).repeat(sizes), levels),
                "order": levels,
            }
        scheme = relabelled(self.chosen.scheme, labels)
        problem, set_up = self.prepare(_take(batch.metrics.data, rows), scheme, reading)
        if len(batch.metrics.names) > 1:
            problem.data.variable_names = batch.metrics.names
        return problem, set_up

    def template(self, batch: Batch, group: int) -> Template | None:
        """Make a template of a group, if it binds and can stand for others."""
        with contextlib.suppress(*TOO_SMALL):
            problem, set_up = self._bind(batch, group)
            rows = batch.members.rows(self.cells.blocks[group])
            return template_of(problem, set_up, rows, self.statistic, batch.metrics, self.labels)
        return None

    def set_up(self, batch: Batch, group: int) -> tuple[Problem, list[Setup]] | None:
        """Bind a group and set up each of its parts, or note why that cannot be done."""
        try:
            problem, set_up = self._bind(batch, group)
            setups = list(map(set_up, parts := [part for _, part in problem.parts] or [problem]))
        except TOO_SMALL as error:
            if self._has_gaps(batch, group):
                where = ", ".join(f"{n}={own[group]}" for n, own in self.cells.labels.items())
                where = where or ", ".join(batch.metrics.names)
                raise ValueError(f"In {where}: {error}") from error
            batch.failures[group] = error
            return None
        blocks, lost = self.cells.blocks[group], problem.data.n_omitted
        if lost and self.chosen.control is not None and "pairs" not in self.labels:
            # The control is in several groups, but its rows must count only once.
            worst = max((part.data for part in parts), key=lambda data: data.n_omitted)
            batch.omitted[blocks[1]] = batch.members.sizes(blocks)[1] - worst.sizes[1]
            lost -= batch.omitted[blocks[1]]
        batch.omitted[blocks[0]] = lost
        return problem, setups

    def _has_gaps(self, batch: Batch, group: int) -> bool:
        """Say whether a group that failed did so only because of its missing values."""
        if batch.metrics.arrays or self.omit:
            return False
        with contextlib.suppress(*TOO_SMALL):
            return self._bind(batch, group, nan_policy="omit")[0].data.n_omitted > 0
        return False

    def described(self, grouped: Grouped) -> Grouped:
        """Make the joint `Problem` speak of the whole call, and not of its first group."""
        chosen, data = self.chosen, grouped.problem.data
        data.n_omitted = self.cells.n_unlabelled + max(map(Batch.n_omitted, self.batches))
        data.groups, data.named, grouped.scheme = None, False, chosen.scheme
        if chosen.control is not None:
            data.groups = [self.by_name if self.by_name != "by" else "group", str(chosen.control)]
        elif self.compares:
            data.groups = list(map(label_text, self.cells.arms))
        elif len(chosen.metrics) == 1 and (len(data.samples) > 1 or grouped.problem.comparison):
            names = [name_of(entry, "") for entry in columns_of(chosen.data)]
            data.groups = names if all(names) and len(names) == len(data.sample_names) else None
        return grouped
