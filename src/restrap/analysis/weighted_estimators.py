"""Choosing the quickest estimator that a statistic has under a scheme that gives weights."""

import contextlib
import dataclasses
import functools
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.estimators.base import Estimator, estimate
from restrap.estimators.composite import Composite, composite_of, has_weighted_l_statistics
from restrap.estimators.formula import formula_estimator
from restrap.estimators.l_statistics import UNCOUNTED, LStatistic, LStatistics
from restrap.estimators.models import ModelFit
from restrap.estimators.reweighted import Repeated, Reweighted
from restrap.estimators.sorted_quantiles import SortedQuantiles
from restrap.estimators.traced import Traced, WithFallback
from restrap.formulas.expressions import Expression, column, walk
from restrap.formulas.weights import reweighted
from restrap.schemes.base import Rows
from restrap.schemes.weighting import WeightScheme
from restrap.statistics.definition import estimator_of
from restrap.statistics.problem import Problem

_FEW = 512  # repeated rows, up to which drawing them all is quicker than descending the tree
MOST_REPEATED = 1 << 27  # values in a resample that is written out for a function: a gigabyte


def weighted_estimator(
    problem: Problem, table: Array, rows: Rows, counted: Array, scheme: WeightScheme
) -> Estimator:
    """`table` and `rows` are of the distinct rows. `counted` is empty unless the scheme counts."""
    own, statistic, data = problem.estimator, problem.statistic, problem.data
    if statistic and (formulas := getattr(own, "formulas", None)):
        try:
            return _of_formulas(formulas, own.columns, table, rows, counted)
        except NotImplementedError:
            if not counted.size:
                raise
    fits = not counted.size or counted[-1] * len(table) <= MOST_REPEATED
    if isinstance(own, Traced) and counted.size:
        with contextlib.suppress(NotImplementedError):
            fast = _of_formulas(own.guarded_formulas(), own.columns, table, rows, counted)
            if fits:
                of_data = Repeated(own.columns, own.terms, own.fallback, counted)
                return WithFallback(own.columns, own.terms, fast, own.fallback, of_data)
            # Without a branch, only a degenerate resample fails a guard, and it has no value.
            known = estimate(fast, table, rows.edges())
            if not own.formulas.has_branches() and np.isfinite(known).all():
                return fast
    # A model's weighted fit is also its fit to repeated rows, which is not so of every statistic.
    if not counted.size or (statistic and statistic.whole_rows):
        plain = own if isinstance(own, ModelFit) else None
        if data.weighted:
            return Reweighted(own.columns, own.terms, own, plain, counted)
        if not statistic:
            raise ValueError(
                f"scheme {scheme} gives weights, but {problem.name} has no argument called weights "
                "or sample_weight. Add one, or use a built-in."
            )
        with contextlib.suppress(ValueError):  # if it has no weighted form
            weighted = estimator_of(statistic.weighted(), len(rows.sizes), own.columns + 1)
            return Reweighted(own.columns, own.terms, weighted, plain, counted)
    if not fits:
        raise ValueError(
            f"counts adds up to {counted[-1]:,} rows, which are too many to write out for "
            f"{problem.name}. Use a built-in statistic."
        )
    return Repeated(own.columns, own.terms, own, counted)


def _of_formulas(
    formulas: tuple[Expression, ...], columns: int, table: Array, rows: Rows, counted: Array
) -> Estimator:
    estimator, edges = _uncounted(formulas, columns, len(rows.sizes)), rows.edges()
    if not counted.size:
        return estimator

    def is_sorted_quantile(own: LStatistic) -> bool:
        values = table[own.column, edges[own.group] : edges[own.group + 1]]
        return not own.trims and own.weights < 0 and bool((values[1:] >= values[:-1]).all())

    def with_counts(part: Any) -> Estimator:
        descends = counted[-1] > _FEW and len(table) == columns and not rows.paired
        if (
            descends
            and isinstance(part, LStatistics)
            and all(map(is_sorted_quantile, part.statistics))
        ):
            return SortedQuantiles(columns, part.terms, part.statistics, counted)
        return dataclasses.replace(part, counted=counted)

    if isinstance(estimator, Composite):
        return dataclasses.replace(estimator, parts=list(map(with_counts, estimator.parts)))
    return with_counts(estimator)


@functools.lru_cache(maxsize=256)
def _uncounted(formulas: tuple[Expression, ...], columns: int, groups: int) -> Estimator:
    """Give the estimator for rows that each count once."""

    def of_l_statistics(statistics: list[LStatistic]) -> Estimator:
        return LStatistics(columns, len(statistics), statistics, groups, UNCOUNTED)

    def of_rest(rest: tuple[Expression, ...]) -> Estimator:
        weighted = tuple(reweighted(rest, {g: column(columns, g) for g in range(groups)}))
        if has_weighted_l_statistics(weighted):
            raise NotImplementedError("A weighted quantile cannot be part of a sum over rows.")
        forms = (
            formula_estimator(weighted, columns + 1, groups),
            formula_estimator(rest, columns, groups),
        )
        ranks = all(each.operation != "l_statistic" for each in walk(rest))
        return Reweighted(columns, len(rest), *forms, UNCOUNTED, ranks)

    return composite_of(formulas, columns, of_l_statistics, of_rest)
