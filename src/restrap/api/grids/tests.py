"""The procedures that give a p-value for each of many data sets."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from restrap.analysis.plans import rows_of, traits_of
from restrap.analysis.tests import PVALUE, Test
from restrap.api.coefficient_test import coefficient_test, plan_coefficient
from restrap.api.grids.simulations import Analysed, FromParents, Procedure, Simulation, replicates
from restrap.api.permutation_test import permutation_test
from restrap.api.permuting import plan_permutation
from restrap.api.simulating import bind_drawn, for_parents
from restrap.compiler import Array, Key
from restrap.inputs.arguments import flag, whole
from restrap.inputs.conditions import Condition
from restrap.inputs.missing import policy_of
from restrap.parents.base import Parent
from restrap.parents.reading import is_distribution, parameters_of, rvs_of
from restrap.results.cells import Cell
from restrap.results.hits import SLACK
from restrap.schemes.sampler import Sampler, Shape
from restrap.statistics.base import Statistic
from restrap.studies.rates import DIAGNOSTICS

_PLANS: dict[Any, Any] = {permutation_test: plan_permutation, coefficient_test: plan_coefficient}
# Resamples beyond the critical value. With so many, a test loses under 0.01 of its power.
_IN_THE_TAILS = 50
_ROUNDING = 1e-4  # by which a p-value that is 1 less an approximate sum may be negative


class Testing(NamedTuple):
    """A test, and how it is to be called."""

    function: Callable[..., Any]
    vectorized: bool
    batch: int | None
    nan_policy: str | None

    @classmethod
    def of(cls, test: Any, level: float, vectorized: Any, batch: Any, nan_policy: Any) -> "Testing":
        if not callable(test):
            raise TypeError(f"test must be callable, not {test!r}.")
        if isinstance(test, Statistic):  # which gives no p-value, and so stands for its test
            count = math.ceil(_IN_THE_TAILS / min(level or 0.05, 0.05) / SLACK) - 1
            test = functools.partial(permutation_test, statistic=test, n_resamples=count)
        if vectorized is None:
            vectorized = "axis" in parameters_of(test)
        policy = policy_of(nan_policy, ("raise", "propagate"))
        batch = batch if batch is None else whole(batch, "batch")
        return cls(test, flag(vectorized, "vectorized"), batch, policy)

    def with_parents(
        self, rvs: Sequence[Any], keywords: dict[str, Any], argument: str
    ) -> tuple["Testing", list[Parent]]:
        """Give each keyword to the functions that name it, or else to those with ``**kwargs``."""
        every = [*rvs, self.function]
        taken = [parameters_of(f) if callable(f) and not is_distribution(f) else {} for f in every]
        take_any = [any(p.kind == p.VAR_KEYWORD for p in own.values()) for own in taken]
        routes: list[dict[str, Any]] = [{} for _ in every]
        for name, value in keywords.items():
            naming = [name in own for own in taken]
            if not any(naming + take_any):
                raise ValueError(f"kwargs has {name!r}, which neither rvs nor test takes.")
            for route in itertools.compress(routes, naming if any(naming) else take_any):
                route[name] = value
        names = [f"{argument}[{j}]" for j in range(len(rvs))] if len(rvs) > 1 else [argument]
        test = functools.partial(self.function, **routes[-1])
        return self._replace(function=test), list(map(rvs_of, rvs, names, routes))

    def simulation(self, parents: list[Parent], sizes: tuple[int, ...], count: int) -> Simulation:
        if getattr(self.function, "func", None) in list(_PLANS):  # a test may have no hash
            return FromParents(functools.partial(_compiled, self.function), parents, sizes, count)
        return FromParents(functools.partial(_Called, self, parents, []), parents, sizes, count)


def _compiled(test: Any, example: tuple[Any, ...]) -> Analysed:
    """Plan one of restrap's own tests, which then runs in the kernels."""
    options = {name: value for name, value in test.keywords.items() if value is not None}
    for name in ("rng", "random_state", "by", "order", "pairs", "axis", "within", "control"):
        if name in options:
            raise ValueError(f"test must not set {name}: each data set has its own rows and key.")
    if test.args:
        raise ValueError(
            "test must take its arguments by keyword, as in partial(..., statistic=rs.welch_t)."
        )
    for name in "keep", "workers", "progress":
        options.pop(name, None)
    problem, plan, _ = _PLANS[test.func](example, **options, simulated=True)
    return Analysed(problem, [*DIAGNOSTICS, "pvalue"], plan(problem), [PVALUE])


def never_rejects(simulation: Simulation, levels: Any, *, ignore_exact: bool = False) -> str:
    """Word a warning if a resampling test's smallest p-value is above a significance level."""
    test, significance = getattr(simulation.procedure, "analysis", None), float(np.min(levels))
    if not isinstance(test, Test) or not significance or (ignore_exact and test.replicator.exact):
        return ""
    tails, replicator = 1 if test.side or test.folded else 2, test.replicator
    if tails / (replicator.count + (not replicator.exact)) <= significance * SLACK:
        return ""
    least = np.ceil(tails / significance / SLACK) - 1
    needs = "larger samples" if replicator.exact else f"n_resamples of at least {least:,.0f}"
    return f"test can never give a p-value of {significance} or less. It needs {needs}."


def _pvalue(test: Callable[..., Any], *samples: Array, **axis: int) -> Any:
    result = test(*samples, **axis)
    result = getattr(result, "pvalue", result)
    if getattr(result, "dtype", type(result)) in (bool, np.bool_):
        raise TypeError("test must return a p-value, and not whether it rejects.")
    return result


class _Drawn(Sampler):
    """Data sets that have been drawn already, in their own dtype."""

    data: Any
    has_rows = False

    def datasets(self, table: Array, key: Key, start: int, count: int) -> tuple[Array, Array]:
        length, edges = self.shape.length, np.tile(self.shape.sizes, count).cumsum()
        return self.data[:, start * length : (start + count) * length], np.append(0, edges)


class _Called(Procedure):
    """Any other test. Only its first call can show how many p-values it gives."""

    seconds, python, raw = math.inf, True, True

    def __init__(
        self,
        testing: Testing,
        parents: list[Parent],
        seen: list[tuple[int, ...]],
        example: tuple[Any, ...],
    ) -> None:
        """`seen` gets the shape of the p-values, which data sets of every size must share."""
        options = {"vectorized": testing.vectorized, "batch": testing.batch, "trace": False}
        # Vectors need not be of one length, while a matrix has the rows of the other arrays.
        paired = None if any(np.ndim(array) > 1 for array in example) else False
        self.problem = bind_drawn(
            example, len(parents), lambda *_, **__: 0, paired, least=1, **options
        )
        self.estimator = for_parents(self.problem, parents, testing.nan_policy)
        self.estimator.function = functools.partial(_pvalue, testing.function)
        self.fields, self.seen, self.ready = ["pvalue"], seen, False
        self.whole_batches = testing.vectorized or any(parent.unseeded for parent in parents)

    def batch(self, shape: Shape) -> int:
        return self.estimator.batch(shape) if self.whole_batches else 1

    def stored(self, shape: Shape, data: Array) -> Sampler:
        return _Drawn(shape, data)

    def outputs(self) -> int:
        return math.prod(self.seen[0]) if self.seen else 1

    def apply(self, datasets: Sampler, key: Key, start: int, numbers: Array, threads: int) -> Array:
        problem, estimator, known = self.problem, self.estimator, None
        if not self.ready:
            first = min(self.batch(datasets.shape), numbers.size)
            known = estimator.first_batch(*datasets.datasets(problem.table, key, 0, first), first)
            known, self.ready = np.ascontiguousarray(known, np.float64), True
            self.seen[:] = self.seen or [estimator.shape]
            if estimator.shape != self.seen[0]:
                raise ValueError("test must return the same number of p-values every time.")
        traits = traits_of(problem)._replace(estimator=estimator)
        replicator = traits.replicator(datasets, rows_of(problem), numbers.size)
        pvalues = replicates(replicator, problem.table, key, 0, threads, known)
        if (negative := pvalues[pvalues < -_ROUNDING]).size:
            raise ValueError(f"test must return a p-value, but it gave {negative[0]}.")
        return pvalues[None]


def cell_of(
    simulation: Simulation, condition: Condition, grid: list[int], place: int, levels: Any
) -> Cell:
    procedure, problem = simulation.procedure, simulation.procedure.problem
    if isinstance(procedure, _Called):
        if not procedure.seen:  # one data set will show it
            simulation.values(Key(0, 0), range(min(simulation.count, 2)), 1)
            simulation.release()
        problem = dataclasses.replace(problem, name="pvalue", shape=(*procedure.seen, ())[0])
    return Cell(condition, grid, place, problem.name, list(problem.shape), problem.labels(), levels)
