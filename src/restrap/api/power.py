"""Power studies: how often does a test reject?"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from restrap.analysis.diagnostics import warn
from restrap.analysis.plans import rows_of, traits_of
from restrap.analysis.streaming import Execution
from restrap.analysis.tests import PVALUE
from restrap.api.coefficient_test import coefficient_test, plan_coefficient
from restrap.api.conditions import broadcast_settings, route_keywords
from restrap.api.permutation_test import permutation_test
from restrap.api.permuting import plan_permutation
from restrap.api.simulating import (
    Doubts,
    bind_example,
    datasets_of,
    each_dataset,
    for_parents,
    waves,
)
from restrap.compiler import Array, Key
from restrap.inputs.arguments import check_kept, flag, sizes_of, whole
from restrap.inputs.keys import key
from restrap.inputs.missing import NanPolicy, policy_of
from restrap.parallel import Progress, Share, in_process
from restrap.parents.reading import check_seeded, example_of, parameters_of, rvs_of
from restrap.results.rates import PowerResult
from restrap.statistics.bound import Bound

_PLANS: dict[Any, Any] = {permutation_test: plan_permutation, coefficient_test: plan_coefficient}
_Prepared = tuple[Bound, Iterator[Array]]  # with the blocks of p-values
_SLACK = 1 + 1e-12  # a p-value that equals the level may differ from it by rounding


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
    nan_policy: NanPolicy | None = None,
    rng: Any = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> PowerResult:
    """Draw many data sets, test each, and count the p-values at or below `significance`.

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
    policy = policy_of(nan_policy, ("raise", "propagate"))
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
                bound, blocks = _nested(*condition, own, count, execution, float(levels.min()))
            else:
                bound, blocks = _called(
                    *condition, own, count, execution, vectorized, batch, policy
                )
            runs.append(_rejections(bound, blocks, levels, execution.keep))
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
    execution: Execution,
    vectorized: bool,
    batch: Any,
    nan_policy: str | None,
) -> _Prepared:
    """Prepare any other test. Only its first batch can show how many p-values it gives."""
    bound = bind_example(parents, sizes, lambda *_, **__: 0, vectorized=vectorized, batch=batch)
    estimator = for_parents(bound, parents, nan_policy)
    datasets = datasets_of(bound, parents, sizes)
    estimator.function = functools.partial(_pvalue, test)
    first = min(estimator.batch(datasets.shape), count)
    known = estimator.first_batch(*datasets.datasets(bound.table, own, 0, first), first)
    bound = dataclasses.replace(bound, name="pvalue", shape=estimator.shape)
    problem = (
        traits_of(bound)._replace(estimator=estimator).problem(datasets, rows_of(bound), count)
    )
    return bound, waves(
        problem, bound.table, own, execution, np.ascontiguousarray(known, np.float64)
    )


def _nested(
    test: Any,
    parents: list[Any],
    sizes: tuple[int, ...],
    own: Key,
    count: int,
    execution: Execution,
    significance: float,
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
    bound, plan, _ = _PLANS[test.func](example_of(parents, sizes), **options, simulated=True)
    analysis = plan(bound)
    tails, problem = 1 if analysis.side or analysis.folded else 2, analysis.problem
    if significance and tails / (problem.count + (not problem.exact)) > significance * _SLACK:
        needs = (
            "larger samples"
            if problem.exact
            else f"n_resamples of at least {np.ceil(tails / significance / _SLACK) - 1:,.0f}"
        )
        warn(f"test can never give a p-value of {significance} or less. It needs {needs}.")
    each = each_dataset(
        analysis, bound.outputs, [PVALUE], datasets_of(bound, parents, sizes), own, count
    )
    doubts = Doubts()

    def blocks() -> Iterator[Array]:
        for block in waves(each, bound.table, own, execution):
            yield doubts.split(block, bound.outputs)[0]
        doubts.report(bound.name)

    return bound, blocks()


def _rejections(
    bound: Bound, blocks: Iterator[Array], levels: Array, keep: bool
) -> tuple[Array, Any]:
    """Count the p-values that are defined, and then those at or below each level."""
    total, kept = np.zeros((bound.outputs, 1 + levels.size), np.int64), []
    for block in blocks:
        total += np.column_stack(
            [(block <= level).sum(axis=1) for level in (np.inf, *levels.ravel() * _SLACK)]
        )
        kept += [block] * keep
    return bound.shaped(total), bound.shaped(np.hstack(kept)) if keep else None
