"""Coverage studies: how often does an interval hold the truth?"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from restrap.designs.protocol import resample
from restrap.inference import intervals
from restrap.inference.bootstrapping import Bootstrap, method_of
from restrap.inference.cautions import warn_too_few
from restrap.inference.classical import TIntervals, has_theory
from restrap.inference.passes import Execution
from restrap.inference.preparing import rows_of
from restrap.inference.replicates import Replicates
from restrap.inference.simulating import bind_example, design_of, each_dataset
from restrap.inference.sources import Source, Span
from restrap.inputs.alignment import by_name
from restrap.inputs.arguments import choice, flag, level, whole
from restrap.inputs.columns import numbers_of
from restrap.inputs.keys import key
from restrap.inputs.parents import is_parent, parents_of
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key
from restrap.reducers.gathered import Direct
from restrap.results.rates import CoverageResult
from restrap.schemes.base import Rows, Scheme, scheme_of
from restrap.statistics.bind import bind
from restrap.statistics.bound import Bound


def coverage(
    parent: Any,
    statistic: Callable[..., Any],
    size: Any,
    *,
    truth: Any = None,
    methods: Sequence[str] | None = None,
    scheme: Scheme | None = None,
    confidence_level: float = 0.95,
    n_datasets: int = 10_000,
    n_resamples: int = 999,
    replace: bool = False,
    paired: bool | None = None,
    nan_policy: str | None = None,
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
        `mean_difference` (Welch's) or `ols`. By default "percentile", and "BCa" if it is defined.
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
    confidence_level, own, names = level(confidence_level), key(rng), _methods(methods, scheme)
    codes = [method_of(name, scheme, "methods") for name in names if name != "theory"]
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
        design, rows = design_of(bound, parents, sizes, True), rows_of(bound)
    else:
        bound = bind(parent, statistic, paired=paired, argument="parent", simulated=True, **reading)
        design, rows = _from_population(bound, scheme, size, flag(replace, "replace"))
    target = _truth(truth, bound)
    if "theory" in names and not has_theory(bound.statistic):
        raise ValueError(
            f"methods has 'theory', which {bound.name} lacks. Use mean, mean_difference or ols."
        )
    ends, outputs = intervals.ends(confidence_level, 0), 2 * target.size
    sources = []
    if codes:
        plan = Bootstrap(bound, scheme, rows, checks=False)
        if set(codes) != {intervals.NORMAL}:
            warn_too_few(
                intervals.doubts(*ends, np.array([ends]), np.full((1, 3), float(counts[1])))[0]
            )
        analysis = plan.analysis(counts[1], codes, *ends)
        weight = 100 if analysis.errors and analysis.errors.closed is None else 1
        sources.append(
            each_dataset(analysis, outputs * len(codes), bound, design, own, counts[0], weight)
        )
    if bound.statistic and "theory" in names:
        core = Direct(TIntervals(bound.statistic, ends[1], rows.paired))
        sources.append(
            Source(core, design, bound.table, bound.samples, outputs, [Span(own, 0, counts[0])])
        )
    quiet = dataclasses.replace(execution, progress=False)
    runs = [_tally(source, target, quiet if i else execution) for i, source in enumerate(sources)]
    order = [names[name] for name in sorted(names, key=lambda name: name == "theory")]
    totals = dict(zip(order, np.concatenate([total for total, _ in runs]), strict=True))
    result = CoverageResult(
        bound,
        {name: totals[name] for name in names.values()},
        target,
        confidence_level,
        counts,
        own,
    )
    if execution.keep:
        kept = np.concatenate([values for _, values in runs]).reshape(
            len(names), 2, target.size, -1
        )
        result.intervals = {
            name: np.array([bound.shaped(end) for end in kept[order.index(name)]])
            for name in names.values()
        }
    return result


def _methods(methods: Any, scheme: Scheme) -> dict[str, str]:
    """Map each method's own name to the caller's spelling of it."""
    if methods is None:
        methods = ["percentile", "BCa"] if scheme.has_jackknife else ["percentile"]
    given = [methods] if isinstance(methods, str) else list(methods)
    if not given:
        raise ValueError("methods is empty. Name at least one interval.")
    return {choice(name, "methods", (*intervals.METHODS, "theory")): name for name in given}


def _truth(truth: Any, bound: Bound) -> Array:
    listed = by_name(truth, bound.labels(), "truth", "statistic")
    if listed is not truth and len(listed) == bound.estimate.size:
        truth = np.reshape(listed, bound.shape)
    values = bound.shaped(bound.estimate) if truth is None else numbers_of(truth, "truth")
    if np.shape(values) not in ((), bound.shape) or not np.isfinite(values).all():
        raise ValueError(
            f"truth must be finite, with the statistic's shape {bound.shape}, not {values}."
        )
    return bound.flat(np.broadcast_to(values, bound.shape).astype(np.float64))[:, 0].copy()


def _from_population(bound: Bound, scheme: Scheme, size: Any, replace: bool) -> tuple[Any, Rows]:
    """Give the design that draws data sets, and what a scheme knows of one of them."""
    rows, size = rows_of(bound), by_name(size, bound.sample_names(), "size", "parent")
    sizes = rows.sample_sizes(size, replace, max(bound.least(), 2))
    design = (scheme if rows.labels else scheme_of(None)).sample(rows, sizes, replace)
    labels = {}
    for name, codes in rows.labels.items():  # each place of a stratified sample keeps its stratum
        drawn = resample(design, np.concatenate(codes)[None], Key(0, 0), 0, 1, True)[0][0]
        labels[name] = np.split(drawn, np.cumsum(sizes)[:-1])
    return design, Rows(sizes, rows.paired, labels, rows.label_values)


def _count(truth: Array, values: Array, first: int, end: int) -> Array:
    """Give for each method and output: intervals defined, too low, too high, and total width."""
    low, high = values[:, first:end].reshape(-1, 2, truth.size, end - first).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        width = np.where(low == high, 0.0, high - low)
    defined, target = width == width, truth[:, None]
    slack = 2e-15 * abs(target) + 1e-12 * np.where(np.isfinite(width), width, 0)  # for lattices
    parts = defined, defined & (high < target - slack), defined & (low > target + slack)
    return np.stack([part.sum(axis=-1) for part in (*parts, np.where(defined, width, 0))], axis=1)


def _tally(source: Source, truth: Array, execution: Execution) -> tuple[Array, Array]:
    replicates = Replicates(source, np.zeros(source.outputs), None, execution)
    total = np.zeros((source.outputs // (2 * truth.size), 4, truth.size))
    replicates.collect(
        [(functools.partial(_count, truth), lambda part: np.add(total, part, out=total))]
    )
    return total, replicates.values
