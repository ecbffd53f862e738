"""Textbook standard errors and their degrees of freedom, to set beside resampling."""

import math

import numpy as np

from restrap.analysis.plans import BootstrapPlan
from restrap.compiler import Floats2, Ints, empty, kernel
from restrap.estimators.base import Estimator
from restrap.estimators.formula import formula_estimator
from restrap.estimators.models import design_of
from restrap.formulas.expressions import column, unit
from restrap.kernels.designs import Design
from restrap.kernels.totals import largest, power_of_two
from restrap.schemes.base import Independent
from restrap.schemes.responses import Residuals, Responses
from restrap.statistics.comparisons import mean_difference
from restrap.statistics.one_sample import mean
from restrap.statistics.problem import Problem


class ClassicalErrors(Estimator):
    """Those of least squares, for independent errors of one variance."""

    design: Design

    @kernel
    def evaluate(
        self, table: Floats2, edges: Ints, count: int, redo: bool, out: Floats2, to: int
    ) -> None:
        fitted, total = self.design.decompose(table, False), 0.0
        rows, parameters, _ = self.design.sizes(table, empty(0, np.int64))
        scale = power_of_two(largest(fitted.coordinates[self.terms]))
        for residual in fitted.coordinates[self.terms]:
            total += (residual / scale) ** 2
        spread = math.sqrt(total / (rows - parameters)) * scale if rows > parameters else np.nan
        for j in range(self.terms):
            length = 0.0
            for value in fitted.transform[j]:
                length = math.hypot(length, value)
            out[j, to] = length * spread


def classical_errors(problem: Problem) -> tuple[Estimator, int]:
    """Give those of a least-squares model, and their degrees of freedom."""
    design = design_of(problem.estimator)
    assert design
    rows, parameters, _ = design.sizes(problem.table, np.empty(0, np.int64))
    return ClassicalErrors(len(problem.table), problem.outputs, design), rows - parameters


def errors_of_means(groups: int) -> tuple[Estimator, Estimator]:
    """Give the error of a mean or a difference, and Welch and Satterthwaite's freedom."""
    samples = [column(0, g) for g in range(groups)]
    scale = unit(*samples)
    shares = [(x * (1 / scale)).var(1) / x.size for x in samples]
    freedom = 1 / sum(
        (share / sum(shares)) ** 2 / (x.size - 1) for share, x in zip(shares, samples, strict=True)
    )
    error = np.sqrt(sum(shares)) * scale
    return formula_estimator((error,), 1, groups), formula_estimator((freedom,), 1, groups)


def theory_of(problem: Problem, plan: BootstrapPlan) -> tuple[Estimator, Estimator | float]:
    """Give the standard errors that suit the scheme, and their degrees of freedom."""
    scheme, rows, estimator = plan.scheme, plan.rows, problem.estimator
    name, design = getattr(problem.statistic, "function", None), design_of(estimator)
    if not design and name not in (mean.function, mean_difference.function):
        raise ValueError(
            f"methods has 'theory', which {problem.name} lacks. Use mean, mean_difference or ols."
        )
    n, sampler = rows.sizes[0], plan.replicator.sampler
    if design and isinstance(scheme, Independent | Residuals):
        return ClassicalErrors(estimator.columns, estimator.terms, design), n - estimator.terms
    if isinstance(scheme, Independent) and not rows.paired:
        errors, freedom = errors_of_means(len(rows.sizes))
        return errors, freedom if len(rows.sizes) > 1 else n - 1
    if plan.closed_form is None:
        raise ValueError(f"methods has 'theory', but scheme {scheme} has no classical interval.")
    if isinstance(sampler, Responses):
        clusters = sampler.starts.size - 1
        return plan.closed_form, clusters - 1 if sampler.clustered else n - estimator.terms
    fitted = estimator.terms - 1 if "clusters" not in rows.labels else 0
    return plan.closed_form, plan.layout.n_units - (plan.layout.strata.size - 1) - fitted
