"""Monte Carlo tests: could data from a given distribution give a statistic this extreme?"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from restrap.analysis.groups import Setup
from restrap.analysis.outcome import Outcome, each_part
from restrap.analysis.plans import rows_of, test_of, traits_of
from restrap.analysis.replicator import Replicator
from restrap.analysis.streaming import Execution
from restrap.api import repeats
from restrap.api.simulating import datasets_of, for_parents
from restrap.inputs.arguments import Alternative, side_of, whole
from restrap.inputs.columns import numbers_of
from restrap.inputs.keys import key
from restrap.inputs.missing import NanPolicy, policy_of
from restrap.parallel import in_process
from restrap.parents.base import Parent
from restrap.parents.reading import Unseeded, check_like_data, check_seeded, example_of, rvs_of
from restrap.results.tests import MonteCarloTestResult
from restrap.statistics.base import Statistic
from restrap.statistics.bind import bind
from restrap.statistics.one_sample import preferring_built_in
from restrap.statistics.problem import Problem
from restrap.statistics.remembered import first_like, key_of, recall, remember
from restrap.statistics.together import alternative_for

_NULL = "the data come from the given distribution"


def monte_carlo_test(
    data: Any = None,
    rvs: Any = None,
    statistic: Callable[..., Any] | None = None,
    *,
    vectorized: bool | None = None,
    n_resamples: int = 9999,
    batch: int | None = None,
    alternative: Alternative | None = None,
    axis: int = 0,
    sample: Any = None,
    nan_policy: NanPolicy | None = None,
    trace: bool | None = None,
    rng: Any = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> MonteCarloTestResult:
    """Test whether data come from given distributions.

    Parameters
    ----------
    data, sample : sample, or a sequence with one for each of `rvs`
        `sample` is the older name.
    rvs : parent or callable, or a sequence of them
        A SciPy distribution or a function ``(rng, size)``, which `rng` makes reproducible; or a
        function of `size` alone, as in SciPy, which brings its own generator.
    statistic, vectorized, n_resamples, batch, axis, nan_policy, trace, rng, keep, workers, progress
        As for `bootstrap`.
    alternative : {"two-sided", "less", "greater"}, optional
        By default two-sided, but "greater" for a built-in such as `anova_f` or `ks`.

    Returns
    -------
    MonteCarloTestResult

    Examples
    --------
    >>> from scipy import stats
    >>> result = rs.monte_carlo_test([2.1, 3.3, 2.8], stats.norm(), rs.mean, n_resamples=99, rng=1)
    >>> float(result.pvalue)
    0.02
    """
    if (data is None) == (sample is None):
        raise TypeError("data must be given once, under that name or its older one, sample.")
    data, execution = data if sample is None else sample, Execution(keep, workers, progress)
    count, statistic = whole(n_resamples, "n_resamples"), preferring_built_in(statistic)
    built_in, own = statistic if isinstance(statistic, Statistic) else None, key(rng)
    side = side_of(alternative_for(statistic, alternative))
    several = isinstance(rvs, Sequence)
    named = [(f"rvs[{j}]", each) for j, each in enumerate(rvs)] if several else [("rvs", rvs)]
    parents = [rvs_of(first_like(each), name, {}) for name, each in named]
    check_seeded(parents, rng, in_process(workers))
    seeded = not any(isinstance(parent, Unseeded) for parent in parents)
    if several and not (hasattr(data, "__len__") and len(data) == len(parents)):
        raise ValueError(
            f"data must have one sample for each of the {len(parents)} entries of rvs."
        )
    policy = policy_of(nan_policy)
    if all(isinstance(each, Unseeded) and each.is_complete() for each in parents):
        policy = "propagate"  # which spares the search for gaps in what they draw
    sources = [key_of(each.source) if isinstance(each, Unseeded) else None for each in parents]
    whole_call: Any = None
    if all(sources) and several == (type(data) is tuple):
        options = vectorized, count, batch, side, axis, nan_policy, trace
        whole_call = repeats.call_of(data, statistic, "monte_carlo_test", *options)
        whole_call = whole_call and (*whole_call, *sources)
    if (known := repeats.recalled(whole_call, data)) and _judges_gaps(known[0].analysis, policy):
        return MonteCarloTestResult(known[0].run(own, execution), _NULL)

    # A tuple of arrays goes with one parent that returns such a tuple.
    first = data[0] if isinstance(data, tuple) and data else None
    columns = not several and seeded and hasattr(first, "__len__")
    problem = bind(
        data if several or columns else (data,),
        statistic,
        axis=axis,
        paired=columns and built_in is None,
        nan_policy=nan_policy,
        vectorized=vectorized,
        batch=batch,
        least=1,
        trace=trace,
    )

    def run(part: Problem) -> Outcome:
        part.known_estimate, call = part.estimate, None
        if part.reusable and all(sources) and not (part.compiled or part.data.variables):
            call = traits_of(part), part.data.sizes, several, policy, count, side, *sources
        test = recall(call)
        if not (test and _judges_gaps(test, policy)):
            test = test_of(_replicator(part, parents, several, policy, count), side)
        if call:
            repeats.remember(whole_call, Setup(part, remember(call, test)), None)
        return Outcome(part, test, own, execution)

    return MonteCarloTestResult(each_part(problem, run), _NULL)


def _judges_gaps(test: Any, policy: str | None) -> bool:
    """A test stops looking for gaps in the draws once its function is seen to ignore them."""
    return bool(test.replicator.estimator.drawn_policy == policy)


def _replicator(
    problem: Problem, parents: list[Parent], several: bool, nan_policy: str | None, count: int
) -> Replicator:
    lengths = tuple(array.shape[-1] for _, array in problem.data.arrays())
    sizes, variables = lengths if several else lengths[:1], problem.data.variables
    estimator = for_parents(problem, parents, nan_policy)
    check_like_data(parents[0], sizes[0], problem.data)
    datasets = datasets_of(problem, parents, sizes, math.prod(variables))
    if not problem.compiled and variables:  # which all share one null distribution
        if problem.shape != variables:
            raise ValueError("statistic must give one number for each variable of N-d data.")
        estimator.shape = estimator.variables = ()
        estimator.terms, estimator.columns = 1, datasets.columns
    if (problem.traced or not problem.compiled) and not datasets.is_unseeded():
        dtypes = [numbers_of(array, "rvs").dtype for array in example_of(parents, sizes)]
        if problem.traced:
            estimator = estimator.for_dtypes(dtypes)
        elif len(dtypes) == len(estimator.dtypes):
            estimator.dtypes = dtypes
    traits = traits_of(problem)._replace(estimator=estimator, variables=1)
    return traits.replicator(datasets, rows_of(problem), count, traits.rounding(simulated=True))
