"""The bootstrap: how much would the statistic vary in a new sample?"""

from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.inference import intervals
from restrap.inference.bootstrapping import Bootstrap, method_of
from restrap.inference.passes import Execution
from restrap.inference.permuting import side_of
from restrap.inference.preparing import rows_of
from restrap.inference.sources import Source, Span
from restrap.inputs.arguments import check_kept, flag, level, whole
from restrap.inputs.columns import numbers_of
from restrap.inputs.keys import key_of
from restrap.kernels.compiler import Array
from restrap.results.bootstrap import BootstrapResult
from restrap.schemes.base import Scheme, scheme_of
from restrap.statistics.bind import bind


def bootstrap(
    data: Any,
    statistic: Callable[..., Any],
    *,
    n_resamples: int = 9999,
    batch: int | None = None,
    vectorized: bool | None = None,
    paired: bool | None = None,
    axis: int = 0,
    confidence_level: float = 0.95,
    alternative: str = "two-sided",
    method: str | None = None,
    bootstrap_result: Any = None,
    rng: Any = None,
    random_state: Any = None,
    scheme: Scheme | None = None,
    by: Any = None,
    order: Any = None,
    pairs: Any = None,
    nan_policy: str | None = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """Estimate a statistic's standard error, bias and confidence interval by resampling.

    Parameters
    ----------
    data : sample, or sequence of samples
        Regression data is ``(X, y)``.
    statistic : Statistic or callable
        A built-in or an ``@njit`` function runs in the kernels. Any other function is called on
        batches in the calling thread.
    n_resamples : int
    batch : int, optional
        The resamples in one call of a vectorized function. It never changes the result.
    vectorized : bool, optional
        Whether a plain function takes `axis`. By default its signature says.
    paired : bool, optional
        Resample the same rows of every sample. By default False, but it must be stated when your
        own function is given a frame.
    axis : int
        The axis of the rows. The other axes are variables, which share their resamples.
    confidence_level : float
    alternative : {"two-sided", "less", "greater"}
        "less" gives only an upper limit, and "greater" only a lower one.
    method : {"BCa", "percentile", "basic", "normal", "studentized"}, optional
        By default BCa, or percentile under a scheme that has no jackknife.
    bootstrap_result : BootstrapResult, optional
        An earlier result, to which `n_resamples` new replicates are added.
    rng, random_state : seed, Generator or Key, optional
        By default, fresh entropy. `random_state` is the older name.
    scheme : Strata, Clusters, Blocks, Residuals or Wild, optional
        By default, rows are independent.
    by : array_like, optional
        Labels that split the rows of `data` into samples.
    order : sequence, optional
        The labels of `by` in the order wanted; by default sorted, or as ordered categories are.
    pairs : array_like, optional
        Labels that say which rows of the groups of `by` belong together. It implies `paired`.
    nan_policy : {"raise", "omit", "propagate"}, optional
        By default missing values are refused, unless your own function is seen to ignore them.
        "propagate" hands them to it regardless.
    keep : bool
        False keeps only summaries, in constant memory.
    workers : int, Executor or Dask Client, optional
        By default, a thread for each core. It never changes the result.
    progress : bool, optional
        By default a bar shows for long work, on a terminal or in a notebook.

    Returns
    -------
    BootstrapResult

    References
    ----------
    Efron and Tibshirani (1993), An Introduction to the Bootstrap.

    Examples
    --------
    >>> result = rs.bootstrap([96, 98, 112, 101, 114, 106], rs.mean, n_resamples=100_000, rng=1)
    >>> float(result.estimate), round(float(result.standard_error), 1)
    (104.5, 2.8)
    """
    scheme, execution = scheme_of(scheme), Execution(keep, workers, progress)
    count = whole(n_resamples, "n_resamples", 1 if bootstrap_result is None else 0)
    code, confidence_level = method_of(method, scheme), level(confidence_level)
    side, key = side_of(alternative), key_of(rng, random_state)
    if execution.keep:
        check_kept(count, "n_resamples")
    paired = paired if paired is None else flag(paired, "paired")
    bound = bind(
        data,
        statistic,
        axis=axis,
        paired=scheme.responses or paired,
        by=by,
        order=order,
        pairs=pairs,
        labels=scheme.labels(),
        nan_policy=nan_policy,
        vectorized=vectorized,
        batch=batch,
        floats=scheme.responses,
    )
    plan = Bootstrap(bound, scheme, rows_of(bound))
    spans, known = ([], None) if bootstrap_result is None else _earlier(bootstrap_result, plan)
    start = max([span.start + span.length for span in spans if span.key == key], default=0)
    spans = [*spans, Span(key, start, count)]
    replicates = plan.draw(spans, known, execution, code, intervals.ends(confidence_level, side))
    return BootstrapResult(plan, replicates, key, code, confidence_level, side)


def _earlier(result: Any, plan: Bootstrap) -> tuple[list[Span], Array | None]:
    """Give the spans of an earlier result, and its replicates if it holds them."""
    bound = plan.bound
    if isinstance(result, BootstrapResult):
        before, source = result._bootstrap, result._replicates.source
        assert isinstance(source, Source)
        same = before.bound.shape == bound.shape and str(before.scheme) == str(plan.scheme)
        same = same and (before.rows.sizes, before.rows.paired) == (
            plan.rows.sizes,
            plan.rows.paired,
        )
        estimate = bound.shaped(bound.estimate)
        if not (
            same
            and np.allclose(result.estimate, estimate, 1e-6, 1e-9 * result.standard_error, True)
        ):
            raise ValueError(
                "bootstrap_result is of other data, another statistic or another scheme."
            )
        if not result._replicates.kept:
            foreign = source.spans[0].length * (source.spans[0].key is None)
            return source.spans, bound.flat(
                before.bound.shaped(result._replicates.values[:, :foreign])
            )
        return source.spans, bound.flat(before.bound.shaped(result._replicates.values))
    if not hasattr(result, "bootstrap_distribution"):
        raise ValueError("bootstrap_result must have the attribute bootstrap_distribution.")
    values = numbers_of(result.bootstrap_distribution, "bootstrap_result")
    if values.shape[:-1] != bound.shape or not values.size or not values.ndim:
        raise ValueError(
            f"bootstrap_result has shape {values.shape}, but statistic has {bound.shape}."
        )
    return [Span(None, 0, values.shape[-1])], bound.flat(values)
