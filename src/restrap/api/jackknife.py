"""The jackknife: how much does each row, or cluster, move the statistic?"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.analysis.answers import ESTIMATE
from restrap.analysis.datasets import HELD, analyse
from restrap.analysis.groups import Setup
from restrap.analysis.plans import SMALL, Traits, rows_of, summaries_of, traits_of
from restrap.analysis.replicator import Replicator
from restrap.analysis.streaming import Execution, all_replicates
from restrap.api.repeats import call_of, recalled, remember
from restrap.api.selecting import select_one
from restrap.compiler import Array, Key
from restrap.inputs.missing import NanPolicy
from restrap.results.jackknife import JackknifeResult
from restrap.schemes.base import Independent, Rows, Scheme, scheme_of
from restrap.schemes.jackknife import Jackknife
from restrap.statistics.bind import bind
from restrap.statistics.one_sample import preferring_built_in

_NO_KEY = Key(0, 0)
_BRIEF = 1e-3  # seconds of work that would not repay threads or a progress bar


def jackknife(
    data: Any,
    statistic: Callable[..., Any],
    *,
    scheme: Scheme | None = None,
    paired: bool | None = None,
    axis: int = 0,
    columns: Any = None,
    by: Any = None,
    order: Any = None,
    pairs: Any = None,
    weights: Any = None,
    nan_policy: NanPolicy | None = None,
    trace: bool | None = None,
    vectorized: bool | None = None,
    batch: int | None = None,
    workers: Any = None,
    progress: bool | None = None,
) -> JackknifeResult:
    """Compute a statistic without each row in turn, for its bias and standard error.

    It takes O(n) time for statistics made of sums, and O(n log n) for quantiles. Its standard error
    is for smooth statistics: that of a median or a quantile stays erratic however many rows there
    are, so use `bootstrap` for those.

    Parameters
    ----------
    data, statistic, paired, axis, columns, by, order, pairs, weights, nan_policy, trace
        As for `bootstrap`.
    vectorized, batch, workers, progress
        As for `bootstrap`.
    scheme : Strata or Clusters, optional
        Count only the variation within strata, or leave out whole clusters.

    Returns
    -------
    JackknifeResult

    Examples
    --------
    >>> rs.jackknife([1, 2, 6], rs.mean).values
    array([4. , 3.5, 1.5])
    """
    execution = Execution(True, workers, progress, "units")
    statistic = preferring_built_in(statistic)
    options = scheme, paired, axis, columns, by, order, pairs, weights, nan_policy, trace
    call = call_of(data, statistic, "jackknife", *options, vectorized, batch)
    if known := recalled(call, data):
        return _run(known[0], execution, known[1])
    scheme = scheme_of(scheme)
    reading = {"paired": paired, "by": by, "order": order, "pairs": pairs, "weights": weights}
    data, scheme, reading = select_one(data, statistic, scheme, reading, columns)
    problem = bind(
        data,
        statistic,
        axis=axis,
        labels=scheme.labels(),
        nan_policy=nan_policy,
        trace=trace,
        vectorized=vectorized,
        batch=batch,
        **reading,
    )
    if problem.parts:
        raise ValueError(
            "data has variables whose gaps differ, so their jackknife values would be of "
            "different rows. Take them one by one."
        )
    if problem.reusable and type(scheme) is Independent and problem.table.shape[1] <= SMALL:
        layout, replicator = _remembered(
            traits_of(problem), problem.data.sizes, problem.data.matched
        )
    else:
        layout, replicator = _plan(traits_of(problem), scheme, rows_of(problem))
    if scheme.labels() and np.diff(layout.strata).min() == 1:
        scheme.units(rows_of(problem))  # which refuses a lone unit, as the bootstrap does
    order = _listing(layout, problem.data.labels)
    remember(call, Setup(problem, analysis := summaries_of(replicator), layout), order)
    return _run(Setup(problem, analysis, layout), execution, order)


def _listing(layout: Jackknife, labels: dict[str, list[Array]]) -> Any:
    """Order the units, which lie stratum by stratum, by their rows or their clusters' labels."""
    if "strata" not in labels:
        return slice(None)
    firsts = layout.members[layout.edges[: -1 : layout.shape.sizes.size]]
    if "clusters" not in labels:
        return np.argsort(firsts)
    pools = layout.pools.searchsorted(np.arange(firsts.size), "right")
    return np.lexsort((np.concatenate(labels["clusters"])[firsts], pools))


def _run(setup: Setup, execution: Execution, order: Any) -> JackknifeResult:
    problem, analysis, layout = setup
    replicator, table = analysis.replicator, problem.table
    if analysis.seconds < _BRIEF and not (execution.progress or replicator.estimator.is_users()):
        values = np.empty((replicator.outputs, replicator.count))
        answers = np.zeros((len(values), analysis.width))
        analyse(
            analysis,
            HELD,
            table,
            _NO_KEY,
            observes := problem.known_estimate is None,
            values,
            answers,
        )
        if observes:
            problem.known_estimate = answers[:, ESTIMATE].copy()
    else:
        values = all_replicates(replicator, table, execution)
    return JackknifeResult(problem, values, layout, order)


def _plan(traits: Traits, scheme: Scheme, rows: Rows) -> tuple[Jackknife, Replicator]:
    layout = scheme.jackknife(rows)
    return layout, traits.replicator(layout, rows, layout.n_units)


@functools.lru_cache(maxsize=128)
def _remembered(
    traits: Traits, sizes: tuple[int, ...], paired: bool
) -> tuple[Jackknife, Replicator]:
    """Small calls come in loops, and planning is most of their cost."""
    return _plan(traits, scheme_of(None), Rows(sizes, paired))
