"""Power studies: how often does a test reject?"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from restrap.inference.cautions import warn
from restrap.inference.coefficients import plan_coefficient
from restrap.inference.passes import Execution
from restrap.inference.permuting import plan_permutation
from restrap.inference.preparing import source_of
from restrap.inference.replicates import Replicates
from restrap.inference.simulating import (
    bind_example,
    design_of,
    direct_core,
    each_dataset,
)
from restrap.inference.sources import Source, Span
from restrap.inputs.arguments import check_kept, flag, sizes_of, whole
from restrap.inputs.conditions import broadcast_settings, route_keywords
from restrap.inputs.keys import key
from restrap.inputs.missing import policy_of
from restrap.inputs.parents import check_seeded, example_of, parameters_of, rvs_of
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key
from restrap.parallel import Progress, Share, in_process
from restrap.results.rates import PowerResult
from restrap.statistics.bound import Bound
from restrap.verbs.coefficient_test import coefficient_test
from restrap.verbs.permutation_test import permutation_test

_PLANS: dict[Any, Any] = {permutation_test: plan_permutation, coefficient_test: plan_coefficient}
_Prepared = tuple[Bound, Source, Array | None]  # with the p-values that are known already


def power(
    test: Callable[..., Any],
    rvs: Any,
    n_observations: Any,
    *,
    significance: Any = 0.01,
    vectorized: bool | None = None,
    n_resamples: int = 10_000,
    batch: int | None = None,
    kwargs: dict[str, Any] | None = None,
    nan_policy: str | None = None,
    rng: Any = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> PowerResult:
    """Draw many data sets, test each, and count the p-values below `significance`.

    Parameters
    ----------
    test : callable
        Takes the samples, and returns a p-value or something with the attribute `pvalue`. A
        `functools.partial` of `permutation_test` or `coefficient_test` runs in compiled code,
        with a key for each data set.
    rvs : parent or callable, or a sequence of them
        As for `monte_carlo_test`.
    n_observations : array_like, or one for each of `rvs`
        Arrays broadcast, with each other and with `kwargs`, to a grid of conditions. Every
        condition uses the same key.
    significance : float or array_like
    vectorized, batch, rng, keep, workers, progress
        As for `bootstrap`.
    n_resamples : int
        The data sets for each condition.
    kwargs : dict, optional
        Keywords for whichever of `rvs` and `test` take them.
    nan_policy : {"raise", "propagate"}, optional
        As for `simulate`.

    Returns
    -------
    PowerResult

    Examples
    --------
    >>> from scipy import stats
    >>> parents = stats.norm(0), stats.norm(1)
    >>> result = rs.power(stats.ttest_ind, parents, (17, 17), significance=0.05, rng=1)
    >>> round(float(result.power), 1)
    0.8
    """
    execution, own = Execution(keep, workers, progress, "data sets"), key(rng)
    count, levels = whole(n_resamples, "n_resamples"), np.asarray(significance)
    if levels.dtype.kind != "f" or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"significance must hold floats from 0 to 1, not {significance!r}.")
    nan_policy = policy_of(nan_policy, ("raise", "propagate"))
    if not callable(test):
        raise TypeError(f"test must be callable, not {test!r}.")
    if not isinstance(rvs, Sequence):
        rvs, n_observations = (rvs,), (n_observations,)
    elif not hasattr(n_observations, "__len__") or len(n_observations) != len(rvs) or not rvs:
        raise ValueError(f"n_observations must have one entry for each of the {len(rvs)} of rvs.")
    vectorized = (
        "axis" in parameters_of(test) if vectorized is None else flag(vectorized, "vectorized")
    )
    sizes, keywords = broadcast_settings(n_observations, kwargs)
    *routes, for_test = route_keywords(keywords, [*rvs, test])
    grid, conditions = sizes[0].shape, []
    if execution.keep:
        check_kept(count * sizes[0].size, "n_resamples")
    for at in np.ndindex(grid):
        given = {name: values.item(at) for name, values in keywords.items()}
        parents = [
            rvs_of(each, f"rvs[{j}]" if len(rvs) > 1 else "rvs", {k: given[k] for k in routes[j]})
            for j, each in enumerate(rvs)
        ]
        check_seeded(parents, rng, in_process(workers))
        call = functools.partial(test, **{name: given[name] for name in for_test})
        conditions.append((call, parents, sizes_of([each[at] for each in sizes], "n_observations")))
    with closing(Progress(count * len(conditions), execution.unit, progress)) as bar:
        execution.progress, runs = Share(bar), []
        for condition in conditions:
            if condition[0].func in _PLANS:
                bound, source, known = _nested(*condition, own, count, float(levels.min()))
            else:
                bound, source, known = _called(
                    *condition, own, count, vectorized, batch, nan_policy
                )
            runs.append(_rejections(bound, source, known, levels, execution))
    shape = (*grid, *bound.shape, -1)
    counts = np.reshape([tally for tally, _ in runs], shape)
    rejected = np.moveaxis(counts[..., 1:], -1, 0).reshape(levels.shape + counts.shape[:-1])
    pvalues = np.reshape([kept for _, kept in runs], shape) if execution.keep else None
    settings = _settings(levels, sizes, keywords, bound)
    return PowerResult(rejected, counts[..., 0], pvalues, settings, count, own)


def _settings(
    levels: Array, sizes: list[Array], keywords: dict[str, Array], bound: Bound
) -> dict[str, Array]:
    """Name what varies, in arrays that broadcast to the shape of the power."""
    names = ["n"] if len(sizes) == 1 else [f"n_{j + 1}" for j in range(len(sizes))]
    own_axes = (1,) * len(bound.shape)
    settings = {"significance": levels.reshape(levels.shape + (1,) * sizes[0].ndim + own_axes)}
    for name, each in [*zip(names, sizes, strict=True), *keywords.items()]:
        settings[name] = each.reshape(each.shape + own_axes)
    return settings | ({"name": np.reshape(bound.labels(), bound.shape)} if bound.shape else {})


def _pvalue(test: Callable[..., Any], *samples: Array, **axis: int) -> Any:
    result = test(*samples, **axis)
    return getattr(result, "pvalue", result)


def _called(
    test: Any,
    parents: list[Any],
    sizes: tuple[int, ...],
    own: Key,
    count: int,
    vectorized: bool,
    batch: Any,
    nan_policy: str | None,
) -> _Prepared:
    """Prepare any other test. Only its first batch can show how many p-values it gives."""
    bound = bind_example(parents, sizes, lambda *_, **__: 0, vectorized=vectorized, batch=batch)
    core, design = direct_core(bound, parents, nan_policy), design_of(bound, parents, sizes, False)
    core.function, first = (
        functools.partial(_pvalue, test),
        min(core.batch_size(design.shape, design.columns), count),
    )
    known = core.first_batch(*design.resample(bound.table, own, 0, first, True), first)
    bound = dataclasses.replace(
        bound, name="pvalue", estimate=np.zeros(len(known)), shape=core.shape
    )
    return bound, source_of(bound, core, design, [Span(own, 0, count)]), known


def _nested(
    test: Any, parents: list[Any], sizes: tuple[int, ...], own: Key, count: int, significance: float
) -> _Prepared:
    options = {name: value for name, value in test.keywords.items() if value is not None}
    for name in ("rng", "random_state", "by", "order", "pairs", "axis"):
        if name in options:
            raise ValueError(
                f"test must not set {name}: power gives each data set its rows and key."
            )
    if test.args:
        raise ValueError(
            "test must take its arguments by keyword, as in partial(..., statistic=rs.welch_t)."
        )
    options = {
        name: value
        for name, value in options.items()
        if name not in ("keep", "workers", "progress")
    }
    bound, analysis, _ = _PLANS[test.func](example_of(parents, sizes), **options, simulated=True)
    if test.func is coefficient_test:
        bound = dataclasses.replace(bound, estimate=bound.estimate[:1], shape=(), terms=None)
    tails = 1 if analysis.side else 2
    if significance and tails / (analysis.n_resamples + (not analysis.exact)) >= significance:
        needs = (
            "larger samples"
            if analysis.exact
            else f"n_resamples of at least {int(tails / significance):,}"
        )
        warn(f"test can never give a p-value below {significance}. It needs {needs}.")
    design = design_of(bound, parents, sizes, True)
    return bound, each_dataset(analysis, bound.estimate.size, bound, design, own, count), None


def _count(levels: Array, values: Array, low: int, high: int) -> Array:
    some = values[:, low:high]
    return np.column_stack([(some == some).sum(axis=1), *((some < a).sum(axis=1) for a in levels)])


def _rejections(
    bound: Bound, source: Source, known: Array | None, levels: Array, execution: Execution
) -> tuple[Array, Any]:
    """Count the p-values that are defined, and then those below each level."""
    replicates = Replicates(source, bound.estimate, None, execution, known)
    total = np.zeros((source.outputs, 1 + levels.size), np.int64)
    tally = functools.partial(_count, levels.ravel())
    replicates.collect([(tally, lambda part: np.add(total, part, out=total))])
    return bound.shaped(total), bound.shaped(replicates.values) if execution.keep else None
