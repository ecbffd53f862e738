"""The test of one regression term in the presence of the others."""

from typing import Any

from restrap.inference.coefficients import plan_coefficient
from restrap.inference.passes import Execution
from restrap.inputs.keys import key
from restrap.results.tests import CoefficientTestResult
from restrap.schemes.base import Scheme
from restrap.statistics.regression import OLS, ols


def coefficient_test(
    data: Any,
    term: int | str,
    *,
    value: float = 0,
    scheme: Scheme | None = None,
    alternative: str = "two-sided",
    n_resamples: float = 9999,
    model: OLS = ols,
    nan_policy: str | None = None,
    rng: Any = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> CoefficientTestResult:
    """Test a coefficient by redrawing the errors of the fit in which it equals `value`.

    The statistic is the HC3 t, or with clusters the cluster-robust (CR1) t.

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
    plan = plan_coefficient(
        data,
        term,
        value=value,
        scheme=scheme,
        alternative=alternative,
        n_resamples=n_resamples,
        model=model,
        nan_policy=nan_policy,
    )
    return CoefficientTestResult(*plan, own, execution)
