"""The test of one regression term in the presence of the others."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.analysis.coefficients import check_leverage, position_of
from restrap.analysis.outcome import Outcome
from restrap.analysis.plans import rows_of, test_of, traits_of
from restrap.analysis.streaming import Execution
from restrap.analysis.tests import Test
from restrap.api.permuting import count_of, resamples_of
from restrap.estimators.responses import Scores
from restrap.inputs.arguments import Alternative, real, side_of
from restrap.inputs.keys import key
from restrap.inputs.missing import NanPolicy
from restrap.kernels.least_squares import is_regular
from restrap.results.tests import CoefficientTestResult
from restrap.schemes.base import Scheme
from restrap.schemes.responses import Residuals, ResponseScheme, Wild
from restrap.statistics.bind import bind
from restrap.statistics.bound import Bound
from restrap.statistics.regression import OLS, ols


def coefficient_test(
    data: Any,
    term: int | str,
    *,
    value: float = 0,
    scheme: Scheme | None = None,
    alternative: Alternative = "two-sided",
    n_resamples: float = 9999,
    model: OLS = ols,
    nan_policy: NanPolicy | None = None,
    rng: Any = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> CoefficientTestResult:
    """Test a coefficient by redrawing the errors of the fit in which it equals `value`.

    The statistic is the HC3 t, or with clusters the cluster-robust (CR1) t. A two-sided
    test compares its size, |t|.

    Parameters
    ----------
    data : (X, y), or a frame if `model` has a formula
    term : str or int
        A name, or a position with the intercept at 0.
    value : float
        The coefficient under the null hypothesis.
    scheme : Wild or Residuals, optional
        By default ``Wild()``. ``Residuals(replace=False)`` is the Freedman-Lane test.
    alternative : {"two-sided", "less", "greater"}
    n_resamples : int or numpy.inf
        If there are no more sign patterns or permutations than this, each is used once.
    model : OLS
    nan_policy, rng, keep, workers, progress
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
    bound, test, null = plan_coefficient(
        data,
        term,
        value=value,
        scheme=scheme,
        alternative=alternative,
        n_resamples=n_resamples,
        model=model,
        nan_policy=nan_policy,
    )
    return CoefficientTestResult(Outcome(bound, test(bound), own, execution), null)


def plan_coefficient(
    data: Any,
    term: Any,
    *,
    value: Any = 0,
    scheme: Any = None,
    alternative: str | None = None,
    n_resamples: Any = 9999,
    model: Any = ols,
    nan_policy: str | None = None,
    simulated: bool = False,
) -> tuple[Bound, Callable[[Bound], Test], str]:
    """Like `plan_permutation`. The statistic of the data that it gives is the term's t."""
    scheme, value = Wild() if scheme is None else scheme, real(value, "value")
    (asked, most), side = resamples_of(n_resamples), side_of(alternative)
    if not isinstance(scheme, ResponseScheme):
        raise ValueError(f"scheme must be Wild or Residuals, not {scheme}. Try Wild(clusters=...).")
    if not isinstance(model, OLS):
        raise TypeError(f"model must be an OLS, such as rs.OLS('y ~ x'), not {model!r}.")
    bound = bind(data, model, labels=scheme.labels(), nan_policy=nan_policy, simulated=simulated)
    assert isinstance(bound.statistic, OLS) and bound.terms
    position, rows = position_of(term, bound.terms), rows_of(bound)
    sampler, patterns = scheme.redraw(rows, bound.statistic.intercept, most)
    if not simulated:
        check_leverage(sampler, bound.table)
    if isinstance(scheme, Residuals) and not scheme.replace and _is_level(bound, position):
        raise ValueError(
            f"term {bound.terms[position]} sets the level of the response, which permuting residuals cannot "
            "move, since they always have the same sum. Use Wild() or Residuals()."
        )
    name, t = bound.terms[position], Scores(len(bound.table), 1, sampler, position, True, value)
    bound = dataclasses.replace(bound, name=f"t of {name}", estimator=t, shape=())
    traits, (count, exact) = traits_of(bound), count_of(asked, patterns)
    test = test_of(
        traits.problem(sampler, rows, count, traits.rounding(), exact), side, folded=True
    )
    return bound, lambda _: test, f"the coefficient of {name} is {value:g}"


def _is_level(bound: Bound, position: int) -> bool:
    """Say whether the model holds a constant only so long as it has this term."""
    assert isinstance(bound.statistic, OLS)
    if bound.statistic.intercept:
        return position == 0
    n, (whole, rest) = bound.table.shape[1], (bound.table, np.delete(bound.table, position, axis=0))
    return not is_regular(whole, 0, n, True) and is_regular(rest, 0, n, True)
