"""Binding many small groups for the price of one, by putting their rows in the place of its own."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from restrap.analysis.groups import Setup
from restrap.api.metrics import Metrics
from restrap.api.repeats import is_blind
from restrap.compiler import Array
from restrap.estimators.called import Called
from restrap.estimators.traced import Traced
from restrap.inputs.data import spans_of, table_of
from restrap.inputs.labels import Numbered
from restrap.statistics.problem import Problem


@dataclasses.dataclass
class Template:
    """One group's bound data. That of a traced function serves only groups of the same sizes."""

    problem: Problem
    set_up: Callable[[Problem], Setup]
    arrays: list[Array]  # as a sample holds them, but with the rows of all the groups
    labels: Mapping[str, Numbered | Array]

    def rebound(self, rows: Array, sizes: Sequence[int]) -> Problem:
        """Give what `bind` would for some rows, which make samples of these sizes."""
        spans, labels, values = spans_of(sizes), {}, {}
        for name, column in self.labels.items():
            if isinstance(own := column.take(rows), Numbered):
                values[name], own = own.values, own.codes
            labels[name] = [own[span] for span in spans]
        arrays = [array.take(rows, axis=-1) for array in self.arrays]
        samples = [[array[..., span] for array in arrays] for span in spans]
        data = dataclasses.replace(
            self.problem.data, samples=samples, labels=labels, label_values=values
        )
        problem = dataclasses.replace(
            self.problem, data=data, table=data.table(), known_estimate=None
        )
        if isinstance(problem.estimator, Called):
            trial = dataclasses.replace(problem.estimator)  # as a first call notes what it returns
            problem.known_estimate = trial.first_call(problem.table, problem.samples)
            if (trial.shape, trial.dtype) != (problem.shape, problem.estimator.dtype):
                raise ValueError("statistic gives this group another kind of value.")
        return problem

    def table(self, rows: Array) -> Array:
        """Give the tables of some groups (groups x rows), end to end."""
        sample = [array.take(rows.ravel(), axis=-1) for array in self.arrays]
        return table_of([sample], self.problem.data.variables)

    def by_labels(self, rows: Array, groups: Array, renamed: bool) -> list[list[int]]:
        """Sort some of the groups (groups x rows) into sets that have the same labels.

        If those may be `renamed`, it is enough that they follow one pattern.
        """
        if not self.labels or groups.size < 2:
            return [groups.tolist()] if groups.size else []
        codes = [column.codes[rows] for column in self.labels.values()]  # type: ignore[union-attr]
        patterns = np.concatenate([own - own[:, :1] if renamed else own for own in codes], axis=1)
        sets: dict[bytes, list[int]] = {}
        for group in groups.tolist():
            sets.setdefault(patterns[group].tobytes(), []).append(group)
        return list(sets.values())

    def accepts(self, rows: Array, sizes: Sequence[int]) -> Array:
        """Say for each of some groups (groups x rows) whether `bind` would raise no objection."""
        problem, count = self.problem, len(rows)
        if min(sizes) < max(problem.least(), 2):
            return np.zeros(count, bool)
        if isinstance(problem.estimator, Traced):  # where its formula fails, the function is asked
            edges, out = np.cumsum([0, *list(sizes) * count]), np.empty((problem.outputs, count))
            problem.estimator.formula.evaluate(self.table(rows), edges, count, False, out, 0)
            return np.asarray(np.isfinite(out).all(axis=0))
        if not problem.statistic or is_blind(problem.statistic):
            return np.ones(count, bool)
        return np.array([_passes_checks(self.rebound(own, sizes)) for own in rows])


def _passes_checks(problem: Problem) -> bool:
    assert problem.statistic
    try:
        problem.statistic.check_values(problem.data, problem.table)
    except ValueError:
        return False
    return True


def template_of(
    problem: Problem,
    set_up: Callable[[Problem], Setup],
    rows: Array,
    statistic: Any,
    metrics: Metrics,
    labels: Mapping[str, Numbered | Array],
) -> Template | None:
    """Make a template of the group that has these rows, unless binding did more than copy them."""
    data, estimator = problem.data, problem.estimator
    if isinstance(estimator, Traced):
        general = estimator.formulas.is_unconditional()
    elif isinstance(estimator, Called):
        general = problem.reusable and not data.weighted and "counts" not in labels
    else:
        general = bool(problem.statistic) and _suits_all_rows(problem, statistic, metrics)
    if not general or problem.parts or sum(data.sizes) != rows.size:
        return None
    arrays, labels = [array.T for array in metrics.arrays], dict(labels)
    if "weights" in labels:
        weights: Any = labels.pop("weights")
        arrays.append(np.broadcast_to(weights, (*data.variables, len(weights))))
    template = Template(problem, set_up, list(map(np.ascontiguousarray, arrays)), labels)
    return template if np.array_equal(template.table(rows), problem.table) else None


def _suits_all_rows(problem: Problem, statistic: Any, metrics: Metrics) -> bool:
    """Say whether a built-in has the form for this group that it would for all, as to classes."""
    if problem.known_estimate is not None or is_blind(statistic):
        return problem.known_estimate is None
    try:
        adapted = statistic.adapt(metrics.data)[0]
    except ValueError:
        return False
    return problem.statistic is (adapted.weighted() if problem.data.weighted else adapted)
