"""Monte Carlo tests: could data from a given distribution give a statistic this extreme?"""

from collections.abc import Callable, Sequence
from typing import Any

from restrap.inference.analyses import Test
from restrap.inference.passes import Execution
from restrap.inference.permuting import side_of
from restrap.inference.preparing import rounding_of
from restrap.inference.simulating import design_of, direct_core
from restrap.inputs.arguments import whole
from restrap.inputs.columns import numbers_of
from restrap.inputs.keys import key
from restrap.inputs.missing import policy_of
from restrap.inputs.parents import Unseeded, check_like_data, check_seeded, example_of, rvs_of
from restrap.parallel import in_process
from restrap.results.tests import MonteCarloTestResult
from restrap.statistics.bind import bind
from restrap.statistics.contrasts import as_built_in


def monte_carlo_test(
    data: Any = None,
    rvs: Any = None,
    statistic: Callable[..., Any] | None = None,
    *,
    vectorized: bool | None = None,
    n_resamples: int = 9999,
    batch: int | None = None,
    alternative: str | None = None,
    axis: int = 0,
    sample: Any = None,
    nan_policy: str | None = None,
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
    statistic, vectorized, n_resamples, batch, axis, nan_policy, rng, keep, workers, progress
        As for `bootstrap`.
    alternative : {"two-sided", "less", "greater"}, optional
        By default two-sided, but "greater" for `anova_f`.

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
    count, built_in = whole(n_resamples, "n_resamples"), as_built_in(statistic)
    side, several = side_of(alternative, built_in), isinstance(rvs, Sequence)
    named = [(f"rvs[{j}]", each) for j, each in enumerate(rvs)] if several else [("rvs", rvs)]
    parents = [rvs_of(each, name, {}) for name, each in named]
    check_seeded(parents, rng, in_process(workers))
    seeded = not any(isinstance(parent, Unseeded) for parent in parents)
    if several and not (hasattr(data, "__len__") and len(data) == len(parents)):
        raise ValueError(
            f"data must have one sample for each of the {len(parents)} entries of rvs."
        )
    # A tuple of arrays goes with one parent that returns such a tuple.
    columns = not several and seeded and isinstance(data, tuple) and hasattr(data[0], "__len__")
    bound = bind(
        data if several or columns else (data,),
        statistic,
        axis=axis,
        paired=columns and built_in is None,
        nan_policy=nan_policy,
        vectorized=vectorized,
        batch=batch,
        least=1,
    )
    lengths = tuple(array.shape[-1] for _, array in bound.data.arrays())
    sizes = lengths if several else lengths[:1]
    core = direct_core(bound, parents, policy_of(nan_policy))
    check_like_data(parents[0], sizes[0], bound.data)
    if not bound.compiled:
        if bound.data.variables and bound.shape != bound.data.variables:
            raise ValueError("statistic must give one number for each variable of N-d data.")
        core.shape, core.variables = () if bound.data.variables else bound.shape, ()
        examples = example_of(parents, sizes) if seeded else ()
        if len(examples) == len(core.dtypes):
            core.dtypes = [numbers_of(array, "rvs").dtype for array in examples]
    design = design_of(bound, parents, sizes, bound.compiled)
    test = Test(core, design, count, False, side, rounding_of(bound))
    return MonteCarloTestResult(
        bound, test, "the data come from the given distribution", key(rng), execution
    )
