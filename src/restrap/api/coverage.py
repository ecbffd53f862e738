"""Coverage studies: how often does an interval hold the truth?"""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Literal

import numpy as np

from restrap.analysis import intervals
from restrap.analysis.answers import ESTIMATE, FIRST
from restrap.analysis.classical import theory_of
from restrap.analysis.intervals import Method
from restrap.analysis.plans import bootstrap_plan, method_of, rows_of
from restrap.analysis.runs import Analysis
from restrap.analysis.streaming import Execution
from restrap.api.simulating import Doubts, bind_example, datasets_of, each_dataset, waves
from restrap.compiler import Array, Key
from restrap.estimators.base import Estimator
from restrap.inputs.alignment import by_name
from restrap.inputs.arguments import choice, flag, level, whole
from restrap.inputs.columns import numbers_of
from restrap.inputs.keys import key
from restrap.inputs.missing import NanPolicy
from restrap.parallel import Progress, Share
from restrap.parents.reading import is_parent, parents_of
from restrap.results.rates import CoverageResult
from restrap.schemes.base import Rows, Scheme, scheme_of
from restrap.statistics.bind import bind
from restrap.statistics.bound import Bound
from restrap.statistics.one_sample import preferring_built_in


def coverage(
    parent: Any,
    statistic: Callable[..., Any],
    size: Any,
    *,
    truth: Any = None,
    methods: Sequence[Method | Literal["theory"]] | None = None,
    scheme: Scheme | None = None,
    confidence_level: float = 0.95,
    n_datasets: int = 10_000,
    n_resamples: int = 999,
    replace: bool = False,
    paired: bool | None = None,
    nan_policy: NanPolicy | None = None,
    vectorized: bool | None = None,
    rng: Any = None,
    keep: bool = False,
    workers: Any = None,
    progress: bool | None = None,
) -> CoverageResult:
    """Draw many data sets, bootstrap each, and count the intervals that hold the truth.

    Parameters
    ----------
    parent : parent or population
        As for `simulate`, or data to draw from as in `sample`.
    statistic : Statistic or callable
    size : int, or one for each sample
    truth : float, array_like or dict
        For a population, by default the statistic of the whole of it. A dict or a series is
        matched to the statistic's values by their names.
    methods : sequence of str, optional
        Any of the methods of `bootstrap`, and "theory" for the classical t interval of `mean`,
        `mean_difference` (Welch's) or `ols`, with the robust error that suits the scheme. By
        default "percentile", and the scheme's default interval.
    scheme : Scheme, optional
        Its labels are for the rows of a data set. With a population they are for its rows, and
        `Strata` then also stratifies the draw.
    confidence_level : float
    n_datasets, n_resamples : int
    replace : bool
        Whether a population is drawn from with replacement.
    paired : bool, optional
        By default, only the columns that one parent gives to your own function share their rows.
        It must be stated when your own function is given a frame.
    nan_policy : {"raise", "omit", "propagate"}, optional
        For a population, as for `bootstrap`. A parent must return no missing values.
    keep : bool
        True keeps every interval, in the result's `intervals`.
    vectorized, rng, workers, progress
        As for `bootstrap`.

    Returns
    -------
    CoverageResult

    Examples
    --------
    >>> from scipy import stats
    >>> result = rs.coverage(stats.expon(), rs.mean, 20, truth=1, rng=1)
    >>> {method: round(float(rate), 1) for method, rate in result.coverage.items()}
    {'percentile': 0.9, 'BCa': 0.9}
    """
    scheme, execution = scheme_of(scheme), Execution(keep, workers, progress, "data sets")
    counts = whole(n_datasets, "n_datasets"), whole(n_resamples, "n_resamples", 1, 2**28)
    confidence_level = level(confidence_level)
    own = key(rng)
    statistic = preferring_built_in(statistic)
    names = None if methods is None else _methods(methods)
    reading: dict[str, Any] = {
        "labels": scheme.labels(),
        "nan_policy": nan_policy,
        "vectorized": vectorized,
        "floats": scheme.responses,
    }
    paired = True if scheme.responses else paired
    if is_parent(parent):
        if truth is None:
            raise ValueError("truth is needed: the value of the statistic in the parent.")
        parents, sizes = parents_of(parent, size)
        bound = bind_example(parents, sizes, statistic, paired, least=2, **reading)
        datasets, rows = datasets_of(bound, parents, sizes), rows_of(bound)
    else:
        bound = bind(parent, statistic, paired=paired, argument="parent", simulated=True, **reading)
        if bound.parts:
            raise ValueError("parent has variables whose gaps differ. Take them one by one.")
        datasets, rows = _from_population(bound, scheme, size, flag(replace, "replace"))
    target = _truth(truth, bound)
    plan = bootstrap_plan(bound, scheme, counts[1], rows=rows)
    names = names or {name: name for name in ("percentile", intervals.METHODS[plan.default_method])}
    codes = [method_of(name, scheme, "methods") for name in names if name != "theory"]
    errors, freedom = theory_of(bound, plan) if "theory" in names else (None, None)
    analysis = (
        plan.analysis(codes, confidence_level, 0)
        if codes
        else Analysis(plan.problem, FIRST, 1e-6, False)
    )
    extras = [each for each in (errors, freedom) if isinstance(each, Estimator)]
    picks = [*range(FIRST, analysis.width), ESTIMATE]
    problem = each_dataset(analysis, target.size, picks, datasets, own, counts[0], extras)
    doubts = Doubts()
    totals, kept = np.zeros((len(names), 4, target.size)), []
    with closing(Progress(counts[0], execution.unit, progress)) as bar:
        execution.progress = Share(bar)
        for block in waves(problem, bound.table, own, execution):
            found = doubts.split(block, target.size)
            limits = found[: 2 * len(codes)].reshape(-1, 2, *found.shape[1:])
            if errors:
                estimate, error, *own_freedom = found[2 * len(codes) :]
                limits = np.insert(
                    limits,
                    list(names).index("theory"),
                    _t_limits(
                        estimate,
                        error,
                        own_freedom[0] if own_freedom else freedom,
                        confidence_level,
                    ),
                    axis=0,
                )
            totals += _count(target, limits)
            kept += [limits] * execution.keep
    doubts.report(bound.name)
    result = CoverageResult(
        bound, dict(zip(names.values(), totals, strict=True)), target, confidence_level, counts, own
    )
    if execution.keep:
        each = zip(names.values(), np.concatenate(kept, axis=-1), strict=True)
        result.intervals = {
            name: np.array([bound.shaped(end) for end in ends]) for name, ends in each
        }
    return result


def _t_limits(estimate: Array, error: Array, freedom: Any, confidence_level: float) -> Array:
    from scipy.special import stdtrit

    margin = np.where(error == 0, 0, error * stdtrit(freedom, (1 + confidence_level) / 2))
    return np.array([estimate - margin, estimate + margin])


def _methods(methods: Any) -> dict[str, str]:
    """Map each method's own name to the caller's spelling of it."""
    given = [methods] if isinstance(methods, str) else list(methods)
    if not given:
        raise ValueError("methods is empty. Name at least one interval.")
    return {choice(name, "methods", (*intervals.METHODS, "theory")): name for name in given}


def _truth(truth: Any, bound: Bound) -> Array:
    listed = by_name(truth, bound.labels(), "truth", "statistic")
    if listed is not truth and len(listed) == bound.outputs:
        truth = np.reshape(listed, bound.shape)
    values = bound.shaped(bound.estimate) if truth is None else numbers_of(truth, "truth")
    if np.shape(values) not in ((), bound.shape) or not np.isfinite(values).all():
        raise ValueError(
            f"truth must be finite, with the statistic's shape {bound.shape}, not {values}."
        )
    return bound.flat(np.broadcast_to(values, bound.shape).astype(np.float64))[:, 0].copy()


def _from_population(bound: Bound, scheme: Scheme, size: Any, replace: bool) -> tuple[Any, Rows]:
    """Give the sampler that draws data sets, and what a scheme knows of one of them."""
    rows, size = rows_of(bound), by_name(size, bound.sample_names(), "size", "parent")
    sizes = rows.sample_sizes(size, replace, max(bound.least(), 2))
    sampler = (scheme if rows.labels else scheme_of(None)).sample(rows, sizes, replace)
    labels = {}
    for name, codes in rows.labels.items():  # each place of a stratified sample keeps its stratum
        drawn = np.concatenate(codes)[sampler.rows(Key(0, 0), 0, 1, True)[0]]
        labels[name] = np.split(drawn, np.cumsum(sizes)[:-1])
    return sampler, Rows(sizes, rows.paired, labels, rows.label_values)


def _count(truth: Array, limits: Array) -> Array:
    """Give for each method and output: intervals defined, too low, too high, and total width."""
    low, high = limits.swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        width = np.where(low == high, 0.0, high - low)
    defined, target = width == width, truth[:, None]
    slack = 2e-15 * abs(target) + 1e-12 * np.where(np.isfinite(width), width, 0)  # for lattices
    parts = defined, defined & (high < target - slack), defined & (low > target + slack)
    return np.stack([part.sum(axis=-1) for part in (*parts, np.where(defined, width, 0))], axis=1)
