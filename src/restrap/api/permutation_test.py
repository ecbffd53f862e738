"""Permutation tests: could rearranging the data alone give a statistic this extreme?"""

from collections.abc import Callable
from typing import Any

from restrap.analysis.groups import Setup
from restrap.analysis.streaming import Execution
from restrap.api.grouping import Prepared, run_alone, run_groups
from restrap.api.permuting import PermutationType, plan_permutation
from restrap.api.repeats import call_of, recalled, remember
from restrap.api.selecting import select
from restrap.inputs.alignment import is_frame
from restrap.inputs.arguments import Alternative
from restrap.inputs.keys import key_of
from restrap.inputs.missing import NanPolicy
from restrap.results.tests import PermutationTestResult
from restrap.schemes.base import Scheme, scheme_of
from restrap.statistics.one_sample import preferring_built_in
from restrap.statistics.problem import Problem


def permutation_test(
    data: Any,
    statistic: Callable[..., Any],
    *,
    permutation_type: PermutationType | None = None,
    vectorized: bool | None = None,
    n_resamples: float = 9999,
    batch: int | None = None,
    alternative: Alternative | None = None,
    axis: int = 0,
    rng: Any = None,
    random_state: Any = None,
    scheme: Scheme | None = None,
    columns: Any = None,
    by: Any = None,
    order: Any = None,
    control: Any = None,
    within: Any = None,
    pairs: Any = None,
    weights: Any = None,
    nan_policy: NanPolicy | None = None,
    trace: bool | None = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> PermutationTestResult:
    """Test a null hypothesis under which some rearrangements of the data are equally likely.

    Permuting `mean_difference` tests "the same distribution". To compare means when the spreads
    may differ, use `welch_t`.

    Parameters
    ----------
    data, statistic
        As for `bootstrap`.
    permutation_type : {"independent", "samples", "pairings"}, optional
        Share the pooled rows among the samples; swap matched values between the samples, or flip
        the signs of one sample; or reorder the samples against each other. By default the
        statistic's own, and otherwise "independent", or with `pairs` "samples". It must be stated
        when your own function is given a frame.
    vectorized, batch, axis, columns, by, order, control, within, pairs, weights, nan_policy, trace
        As for `bootstrap`.
    rng, random_state, keep, workers, progress
        As for `bootstrap`.
    n_resamples : int or numpy.inf
        If there are no more arrangements than this, each is used once and the test is exact.
    alternative : {"two-sided", "less", "greater"}, optional
        By default two-sided, but "greater" for a built-in such as `anova_f` or `ks`.
    scheme : Strata or Clusters, optional
        Permute within strata, or move whole clusters.

    Returns
    -------
    PermutationTestResult

    References
    ----------
    Phipson and Smyth (2010), Permutation p-values should never be zero.

    Examples
    --------
    >>> groups = [2, 2, 3], [1, 2, 2]
    >>> result = rs.permutation_test(groups, rs.mean_difference, alternative="greater")
    >>> float(result.pvalue), result.exact
    (0.3, True)
    """
    key, execution = key_of(rng, random_state), Execution(keep, workers, progress)
    statistic = preferring_built_in(statistic)
    options = permutation_type, vectorized, n_resamples, batch, alternative, axis, scheme, columns
    more = by, order, control, within, pairs, weights, nan_policy, trace
    call = call_of(data, statistic, "permutation_test", *options, *more)
    if known := recalled(call, data):
        return PermutationTestResult(known[0].run(key, execution), known[1])
    scheme, nulls = scheme_of(scheme), []
    reading = {
        "permutation_type": permutation_type,
        "vectorized": vectorized,
        "batch": batch,
        "axis": axis,
        "by": by,
        "order": order,
        "pairs": pairs,
        "weights": weights,
        "nan_policy": nan_policy,
        "trace": trace,
    }

    def prepare(data: Any, scheme: Scheme, reading: "dict[str, Any]") -> Prepared:
        problem, test, null = plan_permutation(
            data,
            statistic,
            n_resamples=n_resamples,
            alternative=alternative,
            scheme=scheme,
            **reading,
        )
        nulls.append(null)

        def set_up(part: Problem) -> Setup:
            remember(call, setup := Setup(part, test(part)), null)
            return setup

        return problem, set_up

    if not (columns is by is control is within is None) or is_frame(data):
        chosen = select(data, statistic, scheme, reading, columns, within, control)
        if chosen.grouped:
            outcome = run_groups(chosen, statistic, prepare, key, execution)
            return PermutationTestResult(outcome, nulls[0])
        data, scheme, reading = chosen.data, chosen.scheme, chosen.reading
    return PermutationTestResult(
        run_alone(*prepare(data, scheme, reading), key, execution), nulls[0]
    )
