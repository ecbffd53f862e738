"""Reusing one call's setup for the next, which differs only in its numbers.

Small calls come in loops, where reading the arguments again would cost more than resampling.
"""

import dataclasses
import functools
import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from restrap.analysis.groups import Setup
from restrap.analysis.plans import SMALL
from restrap.compiler import Array
from restrap.inputs.columns import EXACT
from restrap.kernels.totals import is_within
from restrap.statistics import remembered
from restrap.statistics.definition import Definition
from restrap.statistics.models import Model
from restrap.statistics.problem import Problem

_PLAIN = frozenset([type(None), bool, int, float, str])


@functools.lru_cache(maxsize=128)
def is_blind(statistic: Definition) -> bool:
    """Say whether it is a built-in that binds to any moderate numbers without looking at them."""
    if not isinstance(statistic.inner, Definition) or statistic.whole_rows:
        return False
    if statistic.inner is not statistic:
        return is_blind(statistic.inner)
    if members := getattr(statistic, "members", ()):
        return all(map(is_blind, members))
    kind = type(statistic)  # a statistic of pairs adapts only to the number of columns
    adapts = kind.adapt is not Definition.adapt and statistic.permutation_type != "samples"
    return not adapts and kind.check_values is Definition.check_values


def call_of(data: Any, statistic: Any, *options: Any) -> Hashable | None:
    """Sum up a call on short arrays of doubles, all but for their values."""
    kinds, sizes = tuple(map(type, options)), []
    for x in data if type(data) is tuple else (data,):
        if type(x) is not np.ndarray or x.ndim != 1 or x.dtype != np.float64 or x.size > SMALL:
            return None
        sizes.append(x.size)
    own = statistic if isinstance(statistic, Definition) else remembered.key_of(statistic)
    return (own, type(data), options, kinds, *sizes) if own and _PLAIN.issuperset(kinds) else None


def remember(call: Any, setup: Setup, more: Any) -> None:
    """Keep a setup, with what else its result needs, if its table is the arrays end to end."""
    problem, data = setup.problem, setup.problem.data
    if not call or data.n_omitted or (len(data.samples) > 1 and len(data.samples[0]) > 1):
        return
    built_in = problem.statistic and (is_blind(call[0]) or isinstance(call[0], Model))
    if (built_in or problem.recheck) and is_within(problem.table, float(EXACT)):
        # The user's arrays may be views of vast ones, which must not be kept alive.
        own = _holding(problem, problem.table)
        remembered.remember(call, (setup._replace(problem=own), more))


def recalled(call: Hashable, data: Any) -> tuple[Setup, Any] | None:
    """Give what was remembered, with this data in it, unless that must be read in full."""
    if (found := remembered.recall(call)) is None:
        return None
    (old, analysis, plan), more = found
    table = (np.concatenate(data) if type(data) is tuple else data.copy()).reshape(old.table.shape)
    if not is_within(table, float(EXACT)):
        return None
    problem = _holding(old, table)
    if problem.statistic:
        problem.statistic.check_values(problem.data, table)
    elif not (problem.recheck and problem.recheck(problem)):
        return None
    return Setup(problem, analysis, plan), more


def _holding(old: Problem, table: Array) -> Problem:
    """Give a like problem, whose data is all in this table."""
    problem, samples, low = _with(old, "table", table), [], 0
    for sample in old.data.samples:
        samples.append(list(table[:, low : (low := low + len(sample[0]))]))
    problem.data = _with(old.data, "samples", samples)
    return problem


@functools.cache
def _fields(kind: type) -> Any:
    return operator.attrgetter(*(field.name for field in dataclasses.fields(kind)))


def _with(old: Any, field: str, value: Any) -> Any:
    """Like `dataclasses.replace`, which is slow beside a small call."""
    kind: Any = type(old)
    new = kind(*_fields(kind)(old))
    setattr(new, field, value)
    return new
