"""The jackknife: how much does each row, or cluster, move the statistic?"""

from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.analysis.plans import rows_of, traits_of
from restrap.analysis.streaming import Execution, all_replicates
from restrap.api.selecting import select_one
from restrap.inputs.missing import NanPolicy
from restrap.results.jackknife import JackknifeResult
from restrap.schemes.base import Scheme, scheme_of
from restrap.schemes.strata import Strata
from restrap.statistics.bind import bind
from restrap.statistics.one_sample import preferring_built_in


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

    It takes O(n) time for statistics made of sums, and O(n log n) for quantiles.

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
    scheme, execution = scheme_of(scheme), Execution(True, workers, progress, "units")
    statistic = preferring_built_in(statistic)
    reading = {"paired": paired, "by": by, "order": order, "pairs": pairs, "weights": weights}
    data, scheme, reading = select_one(data, statistic, scheme, reading, columns)
    bound = bind(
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
    if bound.parts:
        raise ValueError(
            "data has variables whose gaps differ, so their jackknife values would be of "
            "different rows. Take them one by one."
        )
    rows = rows_of(bound)
    layout = scheme.jackknife(rows)
    by_row: Any = slice(None)
    if isinstance(scheme, Strata):
        by_row = np.argsort(layout.members[layout.edges[: -1 : layout.shape.sizes.size]])
    values = all_replicates(
        traits_of(bound).problem(layout, rows, layout.n_units), bound.table, execution
    )
    return JackknifeResult(bound, values, layout, by_row)
