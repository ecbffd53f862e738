"""Planning a bootstrap under a scheme that gives weights."""

import dataclasses

import numpy as np

from restrap.analysis.distinct import distinct_rows
from restrap.analysis.plans import BootstrapPlan, cells_of, rows_of, traits_of
from restrap.analysis.replicator import Replicator
from restrap.analysis.weighted_estimators import MOST_REPEATED, weighted_estimator
from restrap.compiler import Array
from restrap.compiler.calls import once
from restrap.estimators.base import Estimator, estimate
from restrap.estimators.composite import Composite
from restrap.estimators.formula import Formula
from restrap.estimators.l_statistics import UNCOUNTED
from restrap.estimators.models import ModelFit
from restrap.estimators.reweighted import Repeated, Reweighted
from restrap.estimators.sorted_quantiles import SortedQuantiles
from restrap.estimators.traced import WithFallback
from restrap.schemes.base import Rows
from restrap.schemes.counts import Counts, Decrements, cumulated, decrements, multinomial
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.weighting import Weighting, WeightScheme
from restrap.statistics.problem import Problem


@dataclasses.dataclass(eq=False, kw_only=True)
class _WeightedPlan(BootstrapPlan):
    """`rows` are those of the data as given, and `held` those of the table."""

    held: Rows
    weighting: Weighting
    counted: Array

    def __post_init__(self) -> None:
        self._analyses = {}
        rounding = self.traits.rounding(cells_of(self.held), apart=len(self.held.sizes) > 1)
        self.replicator = self.traits.replicator(self.weighting, self.held, self.count, rounding)

    @once
    def _units(self) -> tuple[Decrements, Array]:
        """Give the jackknife, and for how many of the repeated rows each of its units stands."""
        counted, samples, estimator = self.counted, self.held.edges(), self.replicator.estimator
        estimator = estimator.inner if isinstance(estimator, WithFallback) else estimator
        parts = estimator.parts if isinstance(estimator, Composite) else [estimator]
        pools = samples[:2] if self.held.paired else samples
        counts = np.diff(counted[: pools[-1] + 1])
        costly = pools[-1] > max(2 * self.count, 2000) and any(map(_reads_every_row, parts))
        if len(parts) == 1 and isinstance(parts[0], SortedQuantiles):
            cuts = parts[0].stretches(samples)
            rows = np.searchsorted(counted, (cuts[:-1] + cuts[1:]) // 2, "right") - 1
            units, repeats = np.arange(rows.size), np.diff(cuts)
        elif costly and counted[-1] <= MOST_REPEATED:  # or it would outlast the bootstrap
            rows, units = _random_groups(counts, pools, max(self.count // 4, 500))
            repeats = np.ones(units[-1] + 1)
        else:
            rows = np.flatnonzero(counts)
            units, repeats = np.arange(rows.size), counts[rows]
        return decrements(counted, samples, rows, units, self.held.paired), repeats.astype(float)

    @once
    def layout(self) -> Jackknife:
        return self._units[0].layout if self.counted.size else self.scheme.jackknife(self.rows)

    @once
    def influences(self) -> Jackknife:
        return self.layout

    @once
    def repeats(self) -> Array:
        return self._units[1]

    @once
    def jackknife(self) -> Replicator:
        return self.traits.replicator(self._units[0], self.held, self.layout.n_units)

    @once
    def closed_form(self) -> Estimator | None:
        return None

    @once
    def errors(self) -> Replicator:
        raise ValueError(
            f"method 'studentized', and standard_error, cannot go with scheme {self.scheme}."
        )


def _reads_every_row(estimator: Estimator) -> bool:
    """Say whether each value of its jackknife takes a pass over the rows."""
    if not isinstance(estimator, Reweighted):
        return isinstance(estimator, Repeated)
    plain, sums = estimator.plain, estimator.sums
    return not (plain and sums) or (
        isinstance(plain, Formula | ModelFit) and plain.reads_every_row(sums)
    )


def _random_groups(counts: Array, pools: Array, groups: int) -> tuple[Array, Array]:
    """List the repeated rows in random order within each pool, and put them in so many groups.

    This is `jackknife.grouped` for rows that have counts.
    """
    rows, rng = np.arange(counts.size, dtype=np.int32).repeat(counts), np.random.default_rng(0)
    units, first = [], 0
    for own in np.split(rows, rows.searchsorted(pools[1:-1])):
        rng.shuffle(own)
        units.append(first + np.arange(own.size) * min(groups, own.size) // own.size)
        first = units[-1][-1] + 1
    return rows, np.concatenate(units)


def weighted_plan(
    problem: Problem, scheme: WeightScheme, count: int, standard_error: Estimator | None = None
) -> tuple[Problem, BootstrapPlan]:
    """Give the plan, and the data with the table and the estimate that go with it."""
    rows = held = rows_of(problem)
    table, counted = problem.table, UNCOUNTED
    if not isinstance(scheme, Counts):
        if problem.statistic and not problem.data.weighted:
            _check_weighted(problem, scheme)
        weighting = scheme.weighting(rows)
    else:
        if scheme.counts is None:
            table, counted, sizes = distinct_rows(problem)
            held = Rows(sizes, rows.paired)
        else:
            counted = cumulated(rows, max(problem.least(), 2))
        weighting = multinomial(counted, held.edges(), rows.paired)
    estimator = weighted_estimator(problem, table, held, counted, scheme)
    plan = _WeightedPlan(
        traits_of(problem)._replace(estimator=estimator),
        scheme,
        rows,
        count,
        standard_error,
        held=held,
        weighting=weighting,
        counted=counted,
    )
    known = estimate(plan.replicator.estimator, table, plan.replicator.samples)
    return dataclasses.replace(problem, table=table, known_estimate=known), plan


def _check_weighted(problem: Problem, scheme: WeightScheme) -> None:
    try:
        problem.statistic.weighted()  # type: ignore[union-attr]
    except ValueError as error:
        raise ValueError(f"scheme {scheme} gives weights, but {error}") from None
