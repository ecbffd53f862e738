"""Making analyses, from what is known before the data's values: the statistic, sizes and labels."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from restrap.analysis import intervals, ties
from restrap.analysis.answers import FIRST
from restrap.analysis.bootstrap import Intervals, Summaries
from restrap.analysis.intervals import BCA, METHODS, STUDENTIZED
from restrap.analysis.replicator import Replicator, Rounding, replicator_of
from restrap.analysis.tests import Test
from restrap.compiler import Array
from restrap.compiler.calls import once
from restrap.estimators.base import Estimator, Units
from restrap.estimators.called import Called
from restrap.estimators.formula import Formula
from restrap.estimators.models import ModelFit, design_of
from restrap.estimators.nested import inner_errors
from restrap.estimators.responses import Refit
from restrap.estimators.scores import Scores
from restrap.estimators.stratified_variance import unseen_noise
from restrap.estimators.traced import Traced
from restrap.formulas.calculus import EPS
from restrap.inputs.arguments import choice
from restrap.kernels.designs import Design
from restrap.schemes.base import Independent, Rows, Scheme, scheme_of
from restrap.schemes.clusters import Clusters
from restrap.schemes.jackknife import Jackknife, grouped
from restrap.schemes.responses import Responses, ResponseScheme
from restrap.schemes.sampler import Sampler
from restrap.schemes.strata import Strata
from restrap.statistics.problem import Problem

ONE_CELL = np.empty(0, np.int64)
SMALL = 4096  # rows, up to which plans are worth remembering
_BUILT_IN_ROUNDING = 2.0**-40  # a few units in the last place, of sums that may have lost ten bits


class Traits(NamedTuple):
    """What a plan needs of a statistic that is bound to data."""

    estimator: Estimator
    variables: int  # that the estimator takes one by one
    eps: float
    summation: int  # these are as in `Rounding`
    relative: float
    columns: int
    order: int

    def rounding(self, cells: Array = ONE_CELL, **more: Any) -> Rounding:
        return Rounding(*self[2:], cells, **more)

    def replicator(
        self,
        sampler: Sampler,
        rows: Rows,
        count: int,
        rounding: Rounding | None = None,
        exact: bool = False,
    ) -> Replicator:
        return replicator_of(
            self.estimator, sampler, rows.edges(), count, self.variables, rounding, exact
        )


def _eps_of(dtype: Any) -> float:
    return EPS if dtype.kind != "f" or dtype.itemsize == 8 else float(np.finfo(dtype).eps)


def traits_of(problem: Problem) -> Traits:
    estimator, variables, eps = problem.estimator, problem.data.variables, EPS
    for sample in problem.data.samples:
        for array in sample:
            eps = eps if array.itemsize == 8 else max(eps, _eps_of(array.dtype))
    count = math.prod(variables)
    if problem.statistic:
        return Traits(
            estimator,
            count,
            eps,
            ties.BUILT_IN,
            _BUILT_IN_ROUNDING,
            estimator.columns,
            ties.BY_VARIABLE,
        )
    if (
        problem.traced
    ):  # where its formula cannot settle ties, they are judged as the function's are
        return Traits(
            estimator, count, eps, ties.CALLED, 102 * EPS, estimator.columns, ties.BY_VARIABLE
        )
    if not isinstance(estimator, Called):
        return Traits(
            estimator, count, eps, ties.COMPILED, 100 * EPS, estimator.columns, ties.BY_VARIABLE
        )
    order = ties.BY_VARIABLE if problem.shape[: len(variables)] == variables else ties.UNKNOWN
    order = ties.BY_TERM if variables and problem.shape[-len(variables) :] == variables else order
    return Traits(
        estimator,
        1,
        eps,
        ties.CALLED,
        100 * EPS + 2 * _eps_of(estimator.dtype),
        len(problem.table) // count,
        order,
    )


def rows_of(problem: Problem) -> Rows:
    data = problem.data
    return Rows(data.sizes, data.matched, data.labels, data.label_values)


def cells_of(rows: Rows) -> Array:
    """Give each row's stratum, as the `cells` of a `Rounding`."""
    strata = rows.labels.get("strata")
    return ONE_CELL if strata is None else np.concatenate(strata, dtype=np.int64)


def seconds_for(*replicators: Replicator | None) -> float:
    return 2e-6 + sum(
        each.count * each.each + 5e-9 * each.sampler.shape.source for each in replicators if each
    )


def summaries_of(replicator: Replicator) -> Summaries:
    return Summaries(replicator, FIRST, seconds_for(replicator), replicator.python)


def test_of(replicator: Replicator, side: int, **more: Any) -> Test:
    return Test(replicator, FIRST + 2, seconds_for(replicator), replicator.python, side, **more)


def method_of(method: Any, scheme: Scheme, name: str = "method") -> int:
    code = METHODS.index(choice(method, name, METHODS))
    if code == BCA and not scheme.has_jackknife:
        raise ValueError(f"{name} 'BCa' needs a jackknife, which scheme {scheme} does not define.")
    return code


@dataclasses.dataclass(eq=False)
class BootstrapPlan:
    """The parts of a bootstrap's analyses, each made when an interval first needs it."""

    traits: Traits
    scheme: Scheme
    rows: Rows
    count: int
    standard_error: Estimator | None = None  # the user's own

    def __post_init__(self) -> None:
        self._analyses: dict[Any, Intervals] = {}
        scheme, traits, estimator = self.scheme, self.traits, self.traits.estimator
        if not isinstance(scheme, ResponseScheme):
            sampler = scheme.bootstrap(self.rows)
        else:
            sampler = scheme.redraw_for(self.rows, design_of(estimator) or Design(True), 0)[0]
            if not sampler.power and not sampler.clustered:
                raise ValueError(f"scheme {scheme} is for coefficient_test. Use Residuals().")
            if design_of(estimator):
                traits = traits._replace(
                    estimator=Refit(estimator.columns, estimator.terms, sampler)
                )
        rounding = traits.rounding(cells_of(self.rows), apart=len(self.rows.sizes) > 1)
        self.replicator = traits.replicator(sampler, self.rows, self.count, rounding)

    @once
    def layout(self) -> Jackknife:
        return self.scheme.jackknife(self.rows)

    @once
    def influences(self) -> Jackknife:
        """The jackknife for BCa, which leaves out groups of units if each alone would cost much."""
        layout, estimator = self.layout, self.traits.estimator
        if layout.n_units > max(2 * self.count, 2000) and (
            estimator.is_users()
            or (
                isinstance(estimator, Traced | Formula | ModelFit)
                and estimator.reads_every_row(layout)
            )
        ):
            return grouped(layout, max(self.count // 4, 500))
        return layout

    @once
    def repeats(self) -> Array:
        return np.empty(0)

    @once
    def jackknife(self) -> Replicator:
        return self.traits.replicator(self.influences, self.rows, self.influences.n_units)

    @once
    def closed_form(self) -> Estimator | None:
        """The estimator of each replicate's standard error, if it needs no inner bootstrap."""
        estimator, sampler = self.traits.estimator, self.replicator.sampler
        if self.standard_error:
            return self.standard_error
        if isinstance(sampler, Responses) and design_of(estimator):
            return Scores(estimator.columns, estimator.terms, sampler)
        if self.scheme.has_jackknife and not estimator.is_users():
            return estimator.errors(Units(self.layout, self.scheme.units(self.rows)))
        return None

    @once
    def errors(self) -> Replicator:
        estimator = self.closed_form or inner_errors(self.replicator.estimator)
        strata = self.scheme.strata if isinstance(self.scheme, Clusters) else self.scheme
        if isinstance(strata, Strata) and strata.small_sample and not self.standard_error:
            units = Units(
                dataclasses.replace(self.layout, bootknife=True), self.scheme.units(self.rows)
            )
            estimator = (self.closed_form and self.traits.estimator.errors(units)) or estimator
        variables = (
            self.replicator.outputs // estimator.terms
        )  # a called function takes all at once
        traits = self.traits._replace(estimator=estimator, variables=variables)
        replicator = traits.replicator(self.replicator.sampler, self.rows, self.count)
        if isinstance(strata, Strata) and self.closed_form and not self.standard_error:
            replicator.noise = unseen_noise(self.layout)
        return replicator

    @once
    def default_method(self) -> int:
        if self.standard_error:
            return STUDENTIZED
        # A user's function has the same default, whether it was traced or must be called.
        traced = isinstance(self.traits.estimator, Traced)
        return METHODS.index(
            self.scheme.default_method(lambda: not traced and bool(self.closed_form))
        )

    def analysis(self, methods: Sequence[int], confidence_level: float, side: int) -> Intervals:
        key = (*methods, confidence_level, side)
        if (known := self._analyses.get(key)) is None:
            jackknife = (self.jackknife, self.influences) if BCA in methods else (None, None)
            errors = (self.errors, self.closed_form) if STUDENTIZED in methods else (None, None)
            replicators = self.replicator, jackknife[0], errors[0]
            python = any(each.python for each in replicators if each)
            known = Intervals(
                self.replicator,
                FIRST + 2 * len(methods),
                seconds_for(*replicators),
                python,
                np.array(methods, np.int64),
                intervals.ends(confidence_level, side),
                jackknife[0],
                jackknife[1],
                self.repeats if BCA in methods else np.empty(0),
                errors[0],
                errors[1],
            )
            self._analyses = {key: known} | (self._analyses if len(self._analyses) < 8 else {})
        return known


def bootstrap_plan(
    problem: Problem,
    scheme: Scheme,
    count: int,
    standard_error: Estimator | None = None,
    rows: Rows | None = None,
) -> BootstrapPlan:
    """`rows` is for data sets that differ in size from the bound data."""
    data = problem.data
    if (
        problem.reusable
        and type(scheme) is Independent
        and not (rows or standard_error)
        and problem.table.shape[1] <= SMALL
    ):
        return _remembered(traits_of(problem), data.sizes, data.matched, count)
    if scheme.responses:
        regression = len(data.samples) == 1 and len(data.samples[0]) == 2 and not data.variables
        if not (design_of(problem.estimator) if problem.statistic else regression):
            raise ValueError(f"scheme {scheme} is for ols, or for your own function of (X, y).")
    return BootstrapPlan(
        traits_of(problem), scheme, rows or rows_of(problem), count, standard_error
    )


@functools.lru_cache(maxsize=128)
def _remembered(traits: Traits, sizes: tuple[int, ...], paired: bool, count: int) -> BootstrapPlan:
    return BootstrapPlan(traits, scheme_of(None), Rows(sizes, paired), count)
