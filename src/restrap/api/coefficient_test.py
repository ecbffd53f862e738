"""Tests of some regression terms in the presence of the others."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.analysis.coefficients import check_leverage
from restrap.analysis.outcome import Outcome
from restrap.analysis.plans import rows_of, test_of, traits_of
from restrap.analysis.streaming import Execution
from restrap.analysis.tests import Test
from restrap.api.permuting import count_of, resamples_of
from restrap.api.selecting import select_one
from restrap.compiler import Array
from restrap.estimators.base import estimate
from restrap.estimators.models import design_of
from restrap.estimators.regression import Coefficients
from restrap.estimators.scores import Scores
from restrap.inputs.arguments import Alternative, side_of
from restrap.inputs.hypotheses import read_combinations, read_null
from restrap.inputs.keys import key
from restrap.inputs.missing import NanPolicy
from restrap.kernels.designs import Design
from restrap.results.coefficients import CoefficientTestResult
from restrap.schemes.base import Scheme
from restrap.schemes.responses import ResponseScheme, Wild
from restrap.statistics.bind import bind
from restrap.statistics.models import Model
from restrap.statistics.problem import Problem
from restrap.statistics.regression import OLS, ols


def coefficient_test(
    data: Any,
    term: Any,
    *,
    value: Any = 0,
    scheme: Scheme | None = None,
    alternative: Alternative = "two-sided",
    n_resamples: float = 9999,
    model: OLS = ols,
    weights: Any = None,
    nan_policy: NanPolicy | None = None,
    rng: Any = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> CoefficientTestResult:
    """Test coefficients by redrawing the errors of the fit in which they equal `value`.

    The statistic is the HC3 t, or with clusters the cluster-robust (CR1) t. A two-sided test
    compares its size, ``|t|``. Several terms are tested jointly, by the F of the same covariances.

    Parameters
    ----------
    data : (X, y), or a frame if `model` has a formula
    term : str, int or dict, or a list of them
        A name; a position, with the intercept at 0; a factor's name, for all its levels; or a
        combination such as ``"a - 2 * b"`` or ``{"a": 1, "b": -2}``. A matrix has a row of
        multipliers for each combination. A series or a frame is read by its labels.
    value : float, or one for each term
        The coefficient under the null hypothesis. A dict or a series is matched by name.
    scheme : Wild or Residuals, optional
        By default ``Wild()``. ``Residuals(replace=False)`` is the Freedman-Lane test.
    alternative : {"two-sided", "less", "greater"}
        A joint test is two-sided.
    n_resamples : int or numpy.inf
        If there are no more sign patterns or permutations than this, each is used once.
    model : OLS
    weights, nan_policy, rng, keep, workers, progress
        As for `bootstrap`.

    Returns
    -------
    CoefficientTestResult

    References
    ----------
    Roodman, MacKinnon, Nielsen and Webb (2019), Fast and wild.

    Examples
    --------
    >>> x, y = [0, 1, 1, 3, 2, 5, 4, 7], [1, 2, 4, 3, 5, 9, 6, 11]
    >>> pairs = rs.Wild(clusters=[1, 1, 2, 2, 3, 3, 4, 4])
    >>> float(rs.coefficient_test((x, y), 1, scheme=pairs).pvalue)
    0.125
    """
    own, execution = key(rng), Execution(keep, workers, progress)
    problem, test, null, terms = _plan(
        data, term, value, scheme, alternative, n_resamples, model, weights, nan_policy
    )
    return CoefficientTestResult(Outcome(problem, test, own, execution), null, terms)


def plan_coefficient(*given: Any, **options: Any) -> tuple[Problem, Callable[[Problem], Test], str]:
    """Like `plan_permutation`. The statistic of the data that it gives is the t or the F."""
    problem, test, null, _ = _plan(*given, **options)
    return problem, lambda _: test, null


def _plan(
    data: Any,
    term: Any,
    value: Any = 0,
    scheme: Any = None,
    alternative: str | None = None,
    n_resamples: Any = 9999,
    model: Any = ols,
    weights: Any = None,
    nan_policy: str | None = None,
    simulated: bool = False,
) -> tuple[Problem, Test, str, list[str]]:
    scheme = Wild() if scheme is None else scheme
    (asked, most), side = resamples_of(n_resamples), side_of(alternative)
    if not isinstance(scheme, ResponseScheme):
        raise ValueError(f"scheme must be Wild or Residuals, not {scheme}. Try Wild(clusters=...).")
    if not isinstance(model, Model):
        raise TypeError(f"model must be an OLS, such as rs.OLS('y ~ x'), not {model!r}.")
    reading: dict[str, Any] = {"by": None, "pairs": None, "weights": weights}
    data, scheme, reading = select_one(data, model, scheme, reading, None)
    problem = bind(
        data, model, labels=scheme.labels(), nan_policy=nan_policy, simulated=simulated, **reading
    )
    if not (design := design_of(problem.estimator)):
        raise ValueError(
            f"model {model} has no errors to redraw. Use an OLS, or an interval from bootstrap."
        )
    (combinations, names), rows = read_combinations(term, problem.labels()), rows_of(problem)
    null, joint = read_null(value, names), len(names) > 1
    sampler, patterns = scheme.redraw_for(rows, design, most)
    if joint and side:
        raise ValueError(f"alternative must be 'two-sided' for a joint test, not {alternative!r}.")
    if sampler.clustered and len(names) >= sampler.starts.size - 1:
        raise ValueError(
            f"term tests {len(names)} combinations, but {sampler.starts.size - 1} clusters show "
            f"the variance of at most {sampler.starts.size - 2}."
        )
    if not simulated:
        check_leverage(sampler, problem.table)
    listed = ", ".join(names)
    if not (sampler.power or sampler.clustered) and _sets_level(design, problem, combinations):
        raise ValueError(
            f"term {listed} sets the level of the response, which permuting residuals cannot "
            "move, since they always have the same sum. Use Wild() or Residuals()."
        )
    problem = dataclasses.replace(
        problem,
        name=f"{'F' if joint else 't'} of {listed}",
        estimator=Scores(len(problem.table), 1, sampler, combinations, null),
        shape=(),
    )
    traits, (count, exact) = traits_of(problem), count_of(asked, patterns)
    replicator = traits.replicator(sampler, rows, count, traits.rounding(), exact)
    claims = [f"{name} is {each:g}" for name, each in zip(names, null, strict=True)]
    hypothesis = f"the coefficient of {', and that of '.join(claims)}"
    return problem, test_of(replicator, side, folded=True), hypothesis, names


def _sets_level(design: Design, problem: Problem, combinations: Array) -> bool:
    """Say whether the model holds a constant, but not once the combinations are fixed."""
    if design.intercept:
        return bool(combinations[:, 0].any())
    table, terms = problem.table, combinations.shape[1]
    if len(table) > terms + 1 or Design(True).first_redundant(table) < 0:
        return False  # absorbed effects hold the constant, or nothing does
    ones = np.vstack([table[:-1], np.ones(table.shape[1])])
    constant = estimate(Coefficients(terms + 1, terms, False, False), ones, problem.samples)
    parts = combinations * np.where(abs(constant) * abs(table[:-1]).max(axis=1) > 1e-9, constant, 0)
    return bool((abs(parts.sum(axis=1)) > 1e-9 * abs(parts).sum(axis=1)).any())
