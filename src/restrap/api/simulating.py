"""Joining parent distributions to a statistic, by way of one example."""

from typing import Any

from restrap.inputs.arguments import whole
from restrap.parents.base import Parent
from restrap.parents.reading import example_of
from restrap.schemes.simulated import Simulated, simulated
from restrap.statistics.base import Statistic
from restrap.statistics.bind import bind
from restrap.statistics.one_sample import preferring_built_in
from restrap.statistics.problem import Problem


def check_size(statistic: Any, sizes: tuple[int, ...], least: int) -> None:
    if isinstance(statistic := preferring_built_in(statistic), Statistic):
        least = max(least, statistic.least)
    whole(min(sizes), "size", least)


def bind_drawn(
    example: tuple[Any, ...], n_parents: int, statistic: Any, paired: bool | None, **reading: Any
) -> Problem:
    """By default, the columns that one parent gives to a user's function share their rows."""
    statistic = preferring_built_in(statistic)
    built_in = statistic if isinstance(statistic, Statistic) else None
    if paired is None:
        paired = n_parents == 1 and built_in is None
    if not isinstance(getattr(built_in, "inner", built_in), Statistic):
        reading["nan_policy"] = "propagate"  # gaps are judged in the data sets that count
    problem = bind(example, statistic, paired=paired, argument="parent", simulated=True, **reading)
    if problem.data.variables and len(problem.data.samples[0]) > 1:
        raise ValueError("parent must give vectors to a statistic of several columns.")
    return problem


def bind_example(
    parents: list[Parent], sizes: tuple[int, ...], statistic: Any, **reading: Any
) -> Problem:
    check_size(statistic, sizes, 1)
    return bind_drawn(example_of(parents, sizes), len(parents), statistic, None, least=1, **reading)


def datasets_of(
    problem: Problem, parents: list[Parent], sizes: tuple[int, ...], variables: int = 1
) -> Simulated:
    """If so many `variables` share their data sets, the parents draw the columns of one."""
    columns = len(problem.table) // variables
    return simulated(parents, sizes, problem.data.sizes, columns)


def for_parents(problem: Problem, parents: list[Parent], nan_policy: str | None) -> Any:
    """Give the estimator for simulated data sets, whose dtype and gaps are the parents' own."""
    return problem.for_parents(any(parent.unseeded for parent in parents), nan_policy)
