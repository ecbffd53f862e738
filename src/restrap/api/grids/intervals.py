"""The procedures that give every method's interval for each of many data sets."""

import dataclasses
from typing import Any

import numpy as np

from restrap.analysis.answers import ESTIMATE, FIRST, FLAGS, NEEDED
from restrap.analysis.classical import theory_of
from restrap.analysis.datasets import dataset_keys
from restrap.analysis.fitted import fitted_plan, is_fitted
from restrap.analysis.intervals import METHODS
from restrap.analysis.outcome import Outcome
from restrap.analysis.plans import BootstrapPlan, bootstrap_plan, method_of
from restrap.analysis.runs import Analysis
from restrap.analysis.streaming import Execution
from restrap.api.grids.own_methods import Methods, called_limits, compiled_method, methods_of
from restrap.api.grids.simulations import Analysed, arguments_of, order_of
from restrap.compiler import Array, Key
from restrap.estimators.base import Estimator
from restrap.inputs.weights import with_weights
from restrap.kernels.stream import fold
from restrap.schemes.base import Rows, Scheme
from restrap.schemes.sampler import Sampler
from restrap.statistics.problem import Problem
from restrap.studies.rates import DIAGNOSTICS, coverage_fields


@dataclasses.dataclass
class Settings:
    scheme: Scheme
    methods: Methods | None  # until the first data set has shown the scheme's default
    confidence_level: float
    n_resamples: int


def intervals_of(problem: Problem, rows: Rows, settings: Settings) -> "Intervals":
    """`rows` are those of one data set, while the bound data may be a population."""
    if is_fitted(settings.scheme):
        return _FittedIntervals(problem, rows, settings)
    plan = bootstrap_plan(problem, settings.scheme, settings.n_resamples, rows=rows)
    return Intervals(problem, rows, settings, plan)


class Intervals(Analysed):
    """The methods are resampled ones, "theory", and users' functions, compiled or called."""

    compiles = True  # whether users' `@njit` methods and "theory" can run beside the analysis

    def __init__(
        self, problem: Problem, rows: Rows, settings: Settings, plan: BootstrapPlan
    ) -> None:
        if settings.methods is None:
            settings.methods = methods_of(["percentile", METHODS[plan.default_method]])
        self.settings, self.methods, self.rows = settings, settings.methods, rows
        named = dict.fromkeys(each for each in self.methods.values() if isinstance(each, str))
        self.resampled = [name for name in named if name != "theory"]
        if "theory" in named and not self.compiles:
            raise ValueError(
                f"methods has 'theory', but scheme {settings.scheme} has no classical interval."
            )
        self.theory = theory_of(problem, plan) if "theory" in named else ()
        self.compiled, self.called = {}, {}
        for name, each in self.methods.items():
            if self.compiles and (own := compiled_method(each, problem, settings.confidence_level)):
                self.compiled[name] = own
            elif callable(each):
                self.called[name] = each
        analysis = self.analysis_of(plan)
        super().__init__(
            problem,
            [*DIAGNOSTICS, *coverage_fields(list(self.methods))],
            analysis,
            [ESTIMATE, *range(FIRST, analysis.width)],
            [*self.compiled.values(), *(e for e in self.theory if isinstance(e, Estimator))],
        )
        if self.called or not self.compiles:
            self.python, self.seconds = True, np.inf

    def analysis_of(self, plan: BootstrapPlan) -> Analysis:
        if not self.resampled:
            return Analysis(plan.replicator, FIRST, 1e-6, False)  # which gives the estimate alone
        codes = [method_of(name, self.settings.scheme, "methods") for name in self.resampled]
        return plan.analysis(codes, self.settings.confidence_level, 0)

    def draw(self, datasets: Sampler, key: Key, start: int, count: int) -> Array:
        """Give (columns x data sets x rows)."""
        table = datasets.resample(self.problem.table, key, start, count, True)[0]
        return table.reshape(len(table), count, -1)

    def apply(self, datasets: Sampler, key: Key, start: int, numbers: Array, threads: int) -> Array:
        problem, level = self.problem, self.settings.confidence_level
        values = self.answers(datasets, key, start, numbers, threads)
        rows = iter(values[:, order_of(problem)])
        first = [next(rows) for _ in [*DIAGNOSTICS, "estimate"]]
        named: dict[Any, Any] = {name: (next(rows), next(rows)) for name in self.resampled}
        own: dict[str, Any] = {name: (next(rows), next(rows)) for name in self.compiled}
        if self.theory:
            named["theory"] = _t_limits(first[-1], next(rows), next(rows, self.theory[1]), level)
        if self.called:
            table = self.draw(datasets, key, start, numbers.size)
            for name, function in self.called.items():
                arguments = arguments_of(problem.data, table, self.rows.sizes)  # its own copy
                own[name] = called_limits(name, function, problem, arguments, level, key, numbers)
        for name, (low, high) in own.items():
            if (low > high).any():
                raise ValueError(f"methods has {name!r}, which returned a low above its high.")
        limits = (own[name] if name in own else named[each] for name, each in self.methods.items())
        return np.array([*first, *(end for pair in limits for end in pair)])


class _FittedIntervals(Intervals):
    """Plans each data set's bootstrap by itself, as `Counts()` and `Blocks()` need its values."""

    compiles = False

    def __init__(self, problem: Problem, rows: Rows, settings: Settings) -> None:
        plan = fitted_plan(problem, settings.scheme, settings.n_resamples)[1]
        # `Bayesian` gives a user's function a column of equal weights, which no parent draws.
        self.weighted = problem.data.weighted
        drawn = _without_weights(problem) if self.weighted else problem
        super().__init__(drawn, rows, settings, plan)

    def _bound_to(self, table: Array) -> Problem:
        """Put one data set in the place of the example or the population."""
        data, sizes = self.problem.data, self.rows.sizes
        arrays = (np.moveaxis(each[0], 0, -1) for each in arguments_of(data, table[:, None], sizes))
        samples = [[next(arrays) for _ in sample] for sample in data.samples]
        data = dataclasses.replace(data, samples=samples, labels=self.rows.labels)
        if self.weighted:
            data.labels = data.labels | {"weights": list(map(np.ones, sizes))}
            data = with_weights(data, False)
            table = data.table()
        return dataclasses.replace(self.problem, data=data, table=table, known_estimate=None)

    def answers(
        self, datasets: Sampler, key: Key, start: int, numbers: Array, threads: int
    ) -> Array:
        settings, execution, found = self.settings, Execution(True, threads, False), []
        tables = self.draw(datasets, key, start, numbers.size).swapaxes(0, 1)
        for number, table in zip(numbers.tolist(), tables, strict=True):
            problem = self._bound_to(np.ascontiguousarray(table))
            problem, plan = fitted_plan(problem, settings.scheme, settings.n_resamples)
            own = fold(dataset_keys(key), number)
            outcome = Outcome(problem, self.analysis_of(plan), own, execution)
            found.append(outcome.answers[:, [NEEDED, FLAGS, *self.picks]])
        return np.transpose(found)


def _without_weights(problem: Problem) -> Problem:
    samples = [arrays[:-1] for arrays in problem.data.samples]
    names = [own[:-1] for own in problem.data.names]
    data = dataclasses.replace(problem.data, samples=samples, names=names, weighted=False)
    return dataclasses.replace(
        problem, data=data, table=data.table(), known_estimate=problem.estimate
    )


def _t_limits(estimate: Array, error: Array, freedom: Any, confidence_level: float) -> Array:
    from scipy.special import stdtrit

    margin = np.where(error == 0, 0, error * stdtrit(freedom, (1 + confidence_level) / 2))
    return np.array([estimate - margin, estimate + margin])
