"""Coverage studies: how often does an interval hold the truth?"""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from restrap.analysis.fitted import weights_under
from restrap.analysis.plans import rows_of
from restrap.api.grids.intervals import Intervals, Settings, intervals_of
from restrap.api.grids.own_methods import Interval, methods_of
from restrap.api.grids.runner import GridRunner, naming, run_grid
from restrap.api.grids.simulations import FromParents, Procedure, Simulation
from restrap.api.grids.vary import Grid, Vary, check_fixed
from restrap.api.simulating import bind_drawn, check_size
from restrap.compiler import Array, Key
from restrap.inputs.alignment import by_name
from restrap.inputs.arguments import flag, level, whole
from restrap.inputs.columns import numbers_of
from restrap.inputs.conditions import Condition
from restrap.inputs.missing import NanPolicy
from restrap.parents.reading import is_parent, parameters_of, parents_of
from restrap.results.cells import Cell
from restrap.results.rates import CoverageResult
from restrap.schemes.base import Rows, Scheme, scheme_of
from restrap.schemes.sampler import Sampler
from restrap.statistics.bind import bind
from restrap.statistics.one_sample import preferring_built_in
from restrap.statistics.problem import Problem


def coverage(
    parent: Any,
    statistic: Callable[..., Any] | Vary,
    size: Any,
    *,
    truth: Any = None,
    methods: Interval | Sequence[Interval] | Mapping[str, Interval] | Vary | None = None,
    scheme: Scheme | Vary | None = None,
    confidence_level: float | Vary = 0.95,
    n_datasets: int = 10_000,
    n_resamples: int | Vary = 999,
    replace: bool | Vary = False,
    paired: bool | Vary | None = None,
    nan_policy: NanPolicy | Vary | None = None,
    vectorized: bool | Vary | None = None,
    trace: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    version: str | int | None = None,
    shard: tuple[int, int] | None = None,
    rng: Any = None,
    keep: bool = False,
    workers: Any = None,
    progress: bool | None = None,
) -> CoverageResult:
    """Draw many data sets, bootstrap each, and count the intervals that hold the truth.

    Any argument that says what is simulated may be a `Vary`, which makes a grid of such runs.

    Parameters
    ----------
    parent : parent or population
        As for `simulate`, or data to draw from as in `sample`. A function may return data sets
        whose size varies about `size`.
    statistic : Statistic or callable
    size : int, or one for each sample
    truth : float, array_like, dict or callable
        For a population, by default the statistic of the whole of it. A dict or a series is
        matched to the statistic's values by their names. A function is given each parent, and
        any other argument that it names, as in ``lambda parent, statistic: ...``.
    methods : list or dict, optional
        Any of the methods of `bootstrap`, and "theory" for the classical t interval of `mean`,
        `mean_difference` (Welch's) or `ols`, with the robust error that suits the scheme. By
        default "percentile", and the scheme's default interval. A function of your own, plain or
        ``@njit``, takes the samples as `statistic` does, and returns ``(low, high)``. It gets
        `confidence_level`, and a generator as `rng`, if it names them. A dict names the methods.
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
    checkpoint, version, shard
        As for `study`. `load_study` reads the files, and merges those of shards.
    keep : bool
        True keeps every interval and estimate.
    vectorized, trace, rng, workers, progress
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
    running = {"checkpoint": checkpoint, "version": version, "shard": shard, "rng": rng}
    running |= {"keep": keep, "progress": progress}
    check_fixed(n_datasets=n_datasets, workers=workers, **running)
    count = whole(n_datasets, "n_datasets")
    grid = Grid(
        parent=parent,
        statistic=statistic,
        size=size,
        truth=truth,
        methods=methods,
        scheme=scheme,
        confidence_level=confidence_level,
        n_resamples=n_resamples,
        replace=replace,
        paired=paired,
        nan_policy=nan_policy,
        vectorized=vectorized,
        trace=trace,
    )
    cells: list[Cell] = []
    simulations = []
    for condition, arguments in grid.calls():
        with naming(condition):
            simulations.append(simulation := _simulation(count, **arguments))
            where = condition, list(grid.shape), len(cells)
            cells.append(_cell(where, simulation.procedure, arguments))
    conditions = [cell.condition for cell in cells]
    runner = GridRunner(conditions, simulations, grid.parts("truth"), workers)
    return run_grid(runner, cells.__getitem__, **running)


def _simulation(
    count: int,
    parent: Any,
    statistic: Any,
    size: Any,
    truth: Any,
    methods: Any,
    scheme: Any,
    confidence_level: Any,
    n_resamples: Any,
    replace: Any,
    paired: bool | None,
    **reading: Any,
) -> Simulation:
    scheme, statistic = scheme_of(scheme), preferring_built_in(statistic)
    methods = None if methods is None else methods_of(methods)
    n_resamples = whole(n_resamples, "n_resamples", 1, 2**28)
    settings = Settings(scheme, methods, level(confidence_level), n_resamples)
    reading |= {"labels": scheme.labels(), "floats": scheme.responses}
    reading["weights"] = weights_under(scheme, statistic, None)
    reading["paired"] = True if scheme.responses else paired
    if not is_parent(parent):
        problem = bind(parent, statistic, argument="parent", simulated=True, **reading)
        if problem.parts:
            raise ValueError("parent has variables whose gaps differ. Take them one by one.")
        datasets, rows = _from_population(problem, scheme, size, flag(replace, "replace"))
        return Simulation(intervals_of(problem, rows, settings), datasets, count)
    if truth is None:
        raise ValueError("truth is needed: the value of the statistic in the parent.")
    parents, sizes = parents_of(parent, size)
    check_size(statistic, sizes, 2)
    prepare = functools.partial(_for_example, len(parents), statistic, settings, reading)
    return FromParents(prepare, parents, sizes, count)


def _for_example(
    n_parents: int, statistic: Any, settings: Settings, reading: Any, example: tuple[Any, ...]
) -> Intervals:
    problem = bind_drawn(example, n_parents, statistic, least=2, **reading)
    return intervals_of(problem, rows_of(problem), settings)


def _cell(where: tuple[Condition, list[int], int], procedure: Procedure, arguments: Any) -> Cell:
    assert isinstance(procedure, Intervals)
    problem, settings = procedure.problem, procedure.settings
    return Cell(
        *where,
        name=problem.name,
        shape=list(problem.shape),
        names=problem.labels(),
        level=settings.confidence_level,
        methods=list(procedure.methods),
        truth=_truth(arguments, problem).tolist(),
        n_resamples=settings.n_resamples,
        direction=problem.contrast(),
    )


def _truth(arguments: dict[str, Any], problem: Problem) -> Array:
    truth = arguments["truth"]
    if callable(truth):
        named = [name for name in list(parameters_of(truth))[1:] if name in arguments]
        truth = truth(arguments["parent"], **{name: arguments[name] for name in named})
        if truth is None:
            raise ValueError("truth returned None, and not the value of the statistic.")
    listed = by_name(truth, problem.labels(), "truth", "statistic")
    if listed is not truth and len(listed) == problem.outputs:
        truth = np.reshape(listed, problem.shape)
    values = problem.shaped(problem.estimate) if truth is None else numbers_of(truth, "truth")
    if np.shape(values) not in ((), problem.shape) or not np.isfinite(values).all():
        raise ValueError(
            f"truth must be finite, with the statistic's shape {problem.shape}, not {values}."
        )
    return np.broadcast_to(values, problem.shape).astype(np.float64).ravel()


def _from_population(
    problem: Problem, scheme: Scheme, size: Any, replace: bool
) -> tuple[Sampler, Rows]:
    """Give the sampler that draws data sets, and what a scheme knows of one of them."""
    rows, size = rows_of(problem), by_name(size, problem.sample_names(), "size", "parent")
    sizes = rows.sample_sizes(size, replace, max(problem.least(), 2))
    sampler = (scheme if rows.labels else scheme_of(None)).sample(rows, sizes, replace)
    labels = {}
    for name, codes in rows.labels.items():  # each place of a stratified sample keeps its stratum
        drawn = np.concatenate(codes)[sampler.rows(Key(0, 0), 0, 1, True)[0]]
        labels[name] = np.split(drawn, np.cumsum(sizes)[:-1])
    return sampler, Rows(sizes, rows.paired, labels, rows.label_values)
