"""The bootstrap: how much would the statistic vary in a new sample?"""

from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.analysis.coefficients import check_leverage
from restrap.analysis.fitted import fitted_plan, is_fitted, weights_under
from restrap.analysis.groups import Setup
from restrap.analysis.intervals import Method
from restrap.analysis.outcome import Outcome, each_part
from restrap.analysis.plans import method_of, rows_of
from restrap.analysis.streaming import Execution
from restrap.api.grouping import Prepared, run_groups
from restrap.api.repeats import call_of, recalled, remember
from restrap.api.selecting import select
from restrap.compiler import Array, Key
from restrap.estimators.base import Estimator
from restrap.inputs.alignment import is_frame
from restrap.inputs.arguments import Alternative, check_kept, flag, level, side_of, whole
from restrap.inputs.columns import numbers_of
from restrap.inputs.keys import key_of
from restrap.inputs.missing import NanPolicy
from restrap.inputs.partitioned import kind_of
from restrap.results.bootstrap import BootstrapResult
from restrap.schemes.base import Scheme, scheme_of
from restrap.statistics.bind import bind
from restrap.statistics.one_sample import preferring_built_in
from restrap.statistics.problem import Problem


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
    alternative: Alternative = "two-sided",
    method: Method | None = None,
    standard_error: Callable[..., Any] | None = None,
    bootstrap_result: Any = None,
    rng: Any = None,
    random_state: Any = None,
    scheme: Scheme | None = None,
    columns: Any = None,
    by: Any = None,
    order: Any = None,
    control: Any = None,
    within: Any = None,
    pairs: Any = None,
    weights: Any = None,
    nan_policy: NanPolicy | None = None,
    trace: bool | None = None,
    keep: bool = True,
    workers: Any = None,
    progress: bool | None = None,
) -> BootstrapResult:
    """Estimate a statistic's standard error, bias and confidence interval by resampling.

    Parameters
    ----------
    data : sample, or sequence of samples
        Regression data is ``(X, y)``. It may be a frame, and under `Poisson` one that is larger
        than memory.
    statistic : Statistic or callable, or a list or dict of them
        A built-in, an ``@njit`` function or a function that can be traced runs in the kernels. Any
        other is called on batches in the calling thread.
    n_resamples : int
    batch : int, optional
        The resamples in one call of a vectorized function. It never changes the result.
    vectorized : bool, optional
        Whether a plain function takes `axis`. By default its signature says.
    paired : bool, optional
        Resample the same rows of every sample. By default False, but it must be stated when your
        own function of several arguments is given a frame without `columns`.
    axis : int
        The axis of the rows. The other axes are variables, which share their resamples.
    confidence_level : float
    alternative : {"two-sided", "less", "greater"}
        "less" gives only an upper limit, and "greater" only a lower one.
    method : {"BCa", "percentile", "basic", "normal", "studentized"}, optional
        By default BCa for independent rows. Another scheme may choose studentized, if the standard
        error has a closed form, or percentile; the result's `method` says which.
    standard_error : callable, optional
        Gives the statistic's standard error from the same arguments, for the studentized interval,
        which it makes the default. If both name their values, the names and order must agree.
    bootstrap_result : BootstrapResult, optional
        An earlier result, to which `n_resamples` new replicates are added.
    rng, random_state : seed, Generator or Key, optional
        By default, fresh entropy. `random_state` is the older name.
    scheme : Strata, Clusters, Blocks, Counts, Bayesian, Poisson, Residuals or Wild, optional
        By default, rows are independent.
    columns : name, list or dict, optional
        The statistic's columns, if `data` is a frame. More than it takes are separate metrics. With
        a frame, `by`, `within`, `pairs`, `weights` and a scheme's labels may be column names too.
    by : array_like, optional
        Labels that split the rows of `data` into samples. A statistic of one sample is computed for
        each group.
    order : sequence, optional
        The labels of `by` to use, in the order wanted; by default all, sorted, or as ordered
        categories are.
    control : label, optional
        The group of `by` against which a comparison sets each of the others.
    within : array_like, or a list of them, optional
        Labels of segments, in each of which the analysis is repeated.
    pairs : array_like, optional
        Labels that say which rows of the groups of `by` belong together. It implies `paired`.
    weights : array_like, optional
        Sampling weights, which travel with their rows. Their scale does not matter.
    nan_policy : {"raise", "omit", "propagate"}, optional
        By default missing values are refused, unless your own function is seen to ignore them.
        "propagate" hands them to it regardless.
    trace : bool, optional
        By default your own function is recorded as a formula if it can be, and otherwise called.
        True raises the reason if it cannot be, and False always calls it.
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
    key, execution = key_of(rng, random_state), Execution(keep, workers, progress)
    statistic = preferring_built_in(statistic)
    options = n_resamples, batch, vectorized, paired, axis, confidence_level, alternative, method
    more = standard_error, bootstrap_result, scheme, columns, by, order, control, within, pairs
    call = call_of(data, statistic, "bootstrap", *options, *more, weights, nan_policy, trace, keep)
    if known := recalled(call, data):
        return BootstrapResult(known[0].run(key, execution), known[1])
    scheme = scheme_of(scheme)
    count = whole(n_resamples, "n_resamples", 1 if bootstrap_result is None else 0)
    code = None if method is None else method_of(method, scheme)
    confidence_level, side = level(confidence_level), side_of(alternative)
    if execution.keep:
        check_kept(count, "n_resamples")
    reading: dict[str, Any] = {
        "axis": axis,
        "paired": scheme.responses or (paired if paired is None else flag(paired, "paired")),
        "by": by,
        "order": order,
        "pairs": pairs,
        "weights": weights,
        "nan_policy": nan_policy,
        "batch": batch,
        "floats": scheme.responses or standard_error is not None,
    }

    def prepare(data: Any, scheme: Scheme, reading: "dict[str, Any]") -> Prepared:
        reading["labels"] = scheme.labels()
        reading["weights"] = weights_under(scheme, statistic, reading["weights"])
        problem = bind(data, statistic, vectorized=vectorized, trace=trace, **reading)
        errors = {}
        if standard_error is not None:
            errors = _errors(problem, data, standard_error, reading | {"trace": trace and None})

        def set_up(part: Problem, count: int = count) -> Setup:
            nonlocal code  # so that every part and group has the same kind of interval
            part, plan = fitted_plan(part, scheme, count, errors.get(id(part)))
            if scheme.responses:
                check_leverage(plan.replicator.sampler, part.table)  # type: ignore[arg-type]
            code = plan.default_method if code is None else code
            return Setup(part, plan.analysis((code,), confidence_level, side), plan)

        return problem, set_up

    if kind_of(data):
        from restrap.api.partitioned import check_partitioned, run_partitioned

        unusable = {"pairs": pairs, "bootstrap_result": bootstrap_result, "axis": axis or None}
        check_partitioned(data, scheme, code, standard_error=standard_error, **unusable)
        asked = {"data": data, "columns": columns, "within": within, "control": control}
        found = run_partitioned(asked, statistic, scheme, reading, prepare, key, execution)
        return BootstrapResult(found, confidence_level)
    if not (columns is by is control is within is None) or is_frame(data):
        chosen = select(data, statistic, scheme, reading, columns, within, control)
        if chosen.grouped:
            if bootstrap_result is not None:
                raise ValueError(
                    "bootstrap_result cannot go on from a run of many groups or metrics. Run it "
                    "again with its key as rng, and a larger n_resamples."
                )
            grouped = run_groups(chosen, statistic, prepare, key, execution, not standard_error)
            return BootstrapResult(grouped, confidence_level)
        data, scheme, reading = chosen.data, chosen.scheme, chosen.reading
    problem, set_up = prepare(data, scheme, reading)
    earlier = None if bootstrap_result is None else _Earlier(bootstrap_result, problem, scheme)

    def run(part: Problem) -> Outcome:
        spans, given = earlier.continued(part, key, count) if earlier else (None, None)
        setup = set_up(part, count if spans is None else int(spans[:, 3].sum()))
        remember(call, setup, confidence_level)
        return Outcome(setup.problem, setup.analysis, key, execution, setup.plan, spans, given)

    return BootstrapResult(each_part(problem, run), confidence_level)


def _parts(problem: Problem) -> list[Problem]:
    return [part for _, part in problem.parts] or [problem]


def _errors(
    problem: Problem, data: Any, function: Any, reading: dict[str, Any]
) -> dict[int, Estimator]:
    """Give the estimator of a user's standard error, for each part of the data by its `id`."""
    if not callable(function):
        raise TypeError(f"standard_error must be a function, not {function!r}.")
    if problem.statistic and problem.statistic.columns > 1:  # whose columns share their rows
        reading = reading | {"paired": reading["paired"] or problem.statistic.samples == 1}
    found, own = {}, bind(data, preferring_built_in(function), **reading)
    for part, errors in zip(_parts(problem), _parts(own), strict=True):
        if errors.shape != part.shape or errors.table.shape != part.table.shape:
            raise ValueError(
                "standard_error must take the statistic's arguments and give its shape, "
                f"{part.shape}, not {errors.shape}."
            )
        if errors.terms and part.terms and errors.terms != part.terms:
            raise ValueError(
                f"standard_error names its values {errors.terms[:20]}, but the statistic's are "
                f"{part.terms[:20]}. Return the same names in the same order, or an array."
            )
        found[id(part)] = errors.estimator
    return found


class _Earlier:
    """A result that a run goes on from."""

    def __init__(self, result: Any, problem: Problem, scheme: Scheme) -> None:
        self.outcomes: dict[int, Outcome] = {}
        if isinstance(result, BootstrapResult):
            before = result._outcome
            parts = getattr(before, "parts", [before])
            same = (
                not result._grouped
                and before.problem.shape == problem.shape
                and len(parts) == len(_parts(problem))
            )
            same = same and all(
                _is_same(old, new, scheme) for old, new in zip(parts, _parts(problem), strict=True)
            )
            slack = 1e-9 * np.nan_to_num(result.standard_error, posinf=0)
            if same and not is_fitted(scheme):
                same = np.allclose(
                    result.estimate, problem.shaped(problem.estimate), 1e-6, slack, True
                )
            if not same:
                raise ValueError(
                    "bootstrap_result is of other data, another statistic, another scheme or "
                    "other labels."
                )
            self.outcomes = {id(new): old for old, new in zip(parts, _parts(problem), strict=True)}
            return
        if not hasattr(result, "bootstrap_distribution"):
            raise ValueError("bootstrap_result must have the attribute bootstrap_distribution.")
        values = numbers_of(result.bootstrap_distribution, "bootstrap_result")
        if values.shape[:-1] != problem.shape or not values.size or not values.ndim:
            raise ValueError(
                f"bootstrap_result has shape {values.shape}, but statistic has {problem.shape}."
            )
        values = problem.flat(values.astype(np.float64))
        self.foreign = {id(part): values[rows] for rows, part in problem.parts} or {
            id(problem): values
        }

    def continued(self, part: Problem, key: Key, count: int) -> tuple[Array, Array]:
        """Give the spans of the whole run, and the first replicates that need not be drawn."""
        if old := self.outcomes.get(id(part)):
            run, spans = old.run, old.run.recipe.spans
            known = run.values[:, : run.known if run.kept else spans[0, 3] * (spans[0, 2] < 0)]
            given = part.flat(old.problem.shaped(known))
        else:
            given = self.foreign[id(part)]
            spans = np.array([[0, 0, -1, given.shape[1]]])
        start = max(
            [
                first + length
                for *own, first, length in spans.tolist()
                if Key(*own) == key and first >= 0
            ],
            default=0,
        )
        return np.vstack([spans, [*key, start, count]]), np.ascontiguousarray(given)


def _is_same(old: Outcome, new: Problem, scheme: Scheme) -> bool:
    if is_fitted(scheme):
        new, plan = fitted_plan(new, scheme, 1)
        scheme = plan.scheme
        if not np.array_equal(old.problem.estimate, new.estimate, equal_nan=True):
            return False
    before, now = old.plan.rows, rows_of(new)
    strata = [
        getattr(each, "strata", each) if "clusters" in now.labels else each
        for each in (old.plan.scheme, scheme)
    ]
    if len({getattr(each, "small_sample", None) for each in strata}) > 1:
        return False
    if (str(old.plan.scheme), before.sizes, before.paired, list(before.labels)) != (
        str(scheme),
        now.sizes,
        now.paired,
        list(now.labels),
    ):
        return False
    return all(
        np.array_equal(np.concatenate(before.labels[name]), np.concatenate(now.labels[name]))
        for name in now.labels
    )
