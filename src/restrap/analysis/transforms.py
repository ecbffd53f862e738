"""A function of a statistic's values, bootstrapped on the statistic's own replicates."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from restrap.analysis import ties
from restrap.analysis.answers import ESTIMATE
from restrap.analysis.groups import Grouped, joined
from restrap.analysis.outcome import Outcome
from restrap.analysis.plans import BootstrapPlan, method_of
from restrap.analysis.replicator import Replicator, prepare, replicator_of
from restrap.compiler import Array, Floats2, Ints, Key, empty, interpreted, kernel
from restrap.compiler.calls import once
from restrap.estimators.base import Estimator, Reducer
from restrap.estimators.models import ModelFit
from restrap.estimators.nested import inner_errors
from restrap.inputs.arguments import level, side_of
from restrap.inputs.returned import ByName, values_of
from restrap.schemes.jackknife import Jackknife
from restrap.schemes.sampler import Sampler, Shape
from restrap.statistics.problem import Problem


class Named(np.ndarray):
    """A statistic's values, which their names index too. What is computed from it is plain."""

    names: Sequence[str] = ()  # a copy or a view has none, as its values may have moved

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            if self.names.count(index) != 1:
                raise KeyError(f"function reads {index!r}, which is not one of {self.names[:20]}.")
            return self.view(np.ndarray).flat[self.names.index(index)]
        return self.view(np.ndarray)[index]

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        return array[()] if scalar else array.view(np.ndarray)


class Transform:
    """Calls a function on each replicate, in the shape that users see."""

    def __init__(self, function: Callable[..., Any], problem: Problem, estimate: Array) -> None:
        self.function, self.names = ByName(function), problem.labels()
        self.order = np.asarray(problem.shaped(np.arange(problem.outputs)))
        self.estimate = self._call(estimate)

    def _call(self, values: Array) -> Array:
        own = values[self.order]
        if own.ndim:
            own = own.view(Named)
            own.names = self.names
        return values_of(self.function(own))

    def __call__(self, replicates: Array) -> Array:
        out = np.full((self.estimate.size, replicates.shape[1]), np.nan)
        with np.errstate(all="ignore"):  # what has no value is counted as undefined
            for r in np.flatnonzero(~np.isnan(replicates).all(axis=0)):
                if (value := self._call(replicates[:, r])).shape != self.estimate.shape:
                    raise ValueError("function must return the same number of values every time.")
                out[:, r] = value.ravel()
        return out


class _Transformed(Estimator):
    """It takes all the variables at once."""

    inner: Estimator
    outputs: int  # of `inner`
    transform: Transform

    @interpreted
    def apply(self, values: Floats2, out: Floats2, to: int) -> None:
        out[:, to : to + values.shape[1]] = self.transform(values)

    @kernel
    def prepare(self, sampler: Sampler, table: Floats2, samples: Ints) -> Reducer:
        return _Applied(self, prepare(self.inner, sampler, table, samples))

    def cost(self, shape: Shape) -> float:
        return self.inner.cost(shape) * (self.outputs // self.inner.terms) + 5000

    def batch(self, shape: Shape) -> int:
        return self.inner.batch(shape)

    def is_python(self) -> bool:
        return True


class _Applied(Reducer):
    estimator: _Transformed
    inner: Reducer

    @kernel
    def fill(self, key: Key, start: int, count: int, out: Floats2, to: int) -> None:
        values = empty((self.estimator.outputs, count), np.float64)
        self.inner.fill(key, start, count, values, 0)
        self.estimator.apply(values, out, to)


class _TransformedPlan(BootstrapPlan):
    """Each of its parts is that of the statistic's plan, followed by the function."""

    def __init__(self, plan: BootstrapPlan, transform: Transform, columns: int) -> None:
        vars(self).update(
            {field.name: getattr(plan, field.name) for field in dataclasses.fields(plan)}
        )
        self.plan, self.transform, self.columns = plan, transform, columns
        self.standard_error, self._analyses = None, {}
        self.replicator = self._followed(
            plan.replicator, self._estimator(plan.replicator.estimator)
        )

    def _estimator(self, inner: Estimator) -> Estimator:
        terms, outputs = self.transform.estimate.size, self.transform.order.size
        return _Transformed(self.columns, terms, inner, outputs, self.transform)

    def _followed(self, replicator: Replicator, estimator: Estimator) -> Replicator:
        rounding = replicator.rounding and dataclasses.replace(
            replicator.rounding, order=ties.UNKNOWN
        )
        return replicator_of(
            estimator, replicator.sampler, replicator.samples, replicator.count, 1, rounding
        )

    @once
    def layout(self) -> Jackknife:
        return self.plan.layout

    @once
    def influences(self) -> Jackknife:
        return self.plan.influences

    @once
    def repeats(self) -> Array:
        return self.plan.repeats

    @once
    def jackknife(self) -> Replicator:
        return self._followed(self.plan.jackknife, self._estimator(self.plan.jackknife.estimator))

    @once
    def closed_form(self) -> None:
        return None

    @once
    def errors(self) -> Replicator:
        own = self.plan.replicator.estimator
        inner = self._estimator(own.for_any_rows() if isinstance(own, ModelFit) else own)
        return self._followed(self.replicator, inner_errors(inner))


def transformed(
    outcome: Any, function: Any, confidence_level: Any, method: Any, alternative: Any
) -> Outcome | Grouped:
    """Analyse a function of a bootstrap's replicates, which are drawn again only if not kept."""
    if not callable(function):
        raise TypeError(f"function must be a function of the statistic's values, not {function!r}.")
    options = function, confidence_level, method, alternative
    if isinstance(outcome, Outcome):
        return _transformed(outcome, *options)
    if not isinstance(outcome, Grouped) or outcome.turns > 1:
        raise ValueError(
            "transform needs values that share their resamples, which metrics do only if they "
            "have one column each, a built-in statistic and the same gaps."
        )
    firsts = outcome.starts[:-1]
    found: list[Any] = outcome.reasons[firsts].tolist()
    for rows, part in outcome.each():
        found[np.searchsorted(firsts, rows[0])] = _transformed(part, *options, grouped=True)
    labels = {name: values[firsts] for name, values in outcome.labels.items()}
    keys, metrics = outcome.keys[firsts], [["" if outcome.several else outcome.metrics[0]]]
    return joined(outcome.key, outcome.execution, labels, keys, found, metrics)


def _transformed(
    outcome: Outcome,
    function: Any,
    confidence_level: Any,
    method: Any,
    alternative: Any,
    grouped: bool = False,
) -> Outcome:
    problem, ends = outcome.problem, (level(confidence_level), side_of(alternative))
    if grouped and 0 < len(problem.data.variables) < len(problem.shape):
        # A result of groups lists its values metric by metric, and so must the function see them.
        names = problem.flat(np.array(problem.labels(), object))[:, 0].tolist()
        problem = dataclasses.replace(problem, shape=(problem.outputs,), terms=names)
    code = None if method is None else method_of(method, outcome.plan.scheme)
    transform = Transform(function, problem, outcome.answers[:, ESTIMATE])
    if not transform.estimate.size:
        raise ValueError("function returns no values.")
    plan = _TransformedPlan(outcome.plan, transform, len(problem.table))
    analysis = plan.analysis((plan.default_method if code is None else code,), *ends)
    name = getattr(function, "__name__", "function").replace("<lambda>", "function")
    own = dataclasses.replace(
        problem,
        name=f"{name} of {problem.name}",
        data=dataclasses.replace(problem.data, variables=(), variable_names=None),
        estimator=plan.replicator.estimator,
        shape=transform.estimate.shape,
        known_estimate=transform.estimate.astype(np.float64).ravel(),
        terms=[str(each) for each in transform.function.names or ()] or None,
    )
    if isinstance(function, np.ufunc) and problem.shape:  # which keeps each value in its place
        own.terms = [f"{name}({each})" for each in transform.names]
    run = outcome.run
    if analysis.layout or analysis.errors or not run.kept:
        outcome.check_function()
    given = transform(run.values if run.kept else run.values[:, : run.known])
    return Outcome(own, analysis, outcome.key, outcome.execution, plan, run.recipe.spans, given)
