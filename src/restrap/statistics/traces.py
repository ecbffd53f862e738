"""Replacing a called function by its trace, once that is seen to give the same values."""

import dataclasses
import functools
import itertools
from typing import Any, Literal, NamedTuple

import numpy as np

from restrap.compiler import Array
from restrap.estimators.aligned import Aligned
from restrap.estimators.base import Estimator
from restrap.estimators.called import Called
from restrap.estimators.guarded import Guarded, folded
from restrap.estimators.traced import Fallback, Traced, limits_of
from restrap.formulas.expressions import Expression, column, node, translate
from restrap.inputs.data import Data
from restrap.inputs.returned import ByName
from restrap.kernels.totals import is_within
from restrap.statistics.agreement import checked
from restrap.statistics.definition import Definition
from restrap.statistics.in_traces import built_in
from restrap.statistics.problem import Problem
from restrap.statistics.remembered import recall, remember
from restrap.tracing import Trace, Untraceable, trace
from restrap.tracing.copies import OWN_RULES
from restrap.tracing.recording import Reads, insist, is_current

Moves = Literal["within", "independent", "samples", "pairings"]  # how rows will be resampled
Columns = list[list[Array]]  # of each sample

_NO_LIMITS = np.empty((0, 3))
OWN_RULES[Definition] = built_in


class Calling(NamedTuple):
    """How a function is to be called. The fields are arguments of `bind`."""

    vectorized: bool | None
    batch: int | None
    batch_first: bool
    pooled: bool
    signed: bool
    floats: bool
    simulated: bool
    permuted: bool
    trace: bool | None

    @property
    def moves(self) -> Moves:
        if not self.permuted:
            return "within"
        return "samples" if self.signed else "independent" if self.pooled else "pairings"


def traced(
    problem: Problem, by_name: ByName, key: Any, lift: bool | None, options: Calling
) -> Untraceable | None:
    """Replace the estimator. If it cannot be, give the reason or raise it.

    Calls with the same `key` may share their work. `lift` is given if two samples are compared.
    """
    called, data, function = problem.estimator, problem.data, by_name.function
    moves, simulated = options.moves, options.simulated
    assert isinstance(called, Called)
    insist(not called.has_matrix, "A matrix of predictors is not traced.")
    matched = moves in ("samples", "pairings")
    insist(not matched or len(set(data.sizes)) == 1, "The samples differ in length.")
    found, aligned = _find(problem, called, function, lift, moves, key)
    if isinstance(found, Untraceable):
        return found
    insist(
        not found.fixed or moves == "pairings",
        "An array from outside the function is matched with rows that move.",
    )
    insist(
        any(value.operation != "constant" for value in found.values),
        "The function does not depend on the data.",
    )
    terms, width, own = len(found.values), len(data.samples[0]), found.shape
    problem.shape = called.shape = (*own, *data.variables)
    formulas, formula = _formulas(found, aligned, width, len(data.samples))
    pooled, signed = moves in ("independent", "samples"), moves == "samples"
    check = functools.partial(checked, formula, called, pooled=pooled, signed=signed)
    estimate, sound = check(problem)

    names = tuple(by_name.names or ())
    key = ("traced", key, formulas, own, names, sound) if key and not found.fixed else None
    if (estimator := recall(key)) is None:
        single = dataclasses.replace(
            called,
            columns=width,
            terms=terms,
            variables=(),
            shape=own,
            packed=False,
            batch_axis=None,
        )
        estimator = Traced(
            width,
            terms,
            formula=formula,
            fast=formula,
            exact=False,
            fallback=Fallback(width, terms, single),
            limits=limits_of(called.dtypes) if simulated else _NO_LIMITS,
            formulas=formulas,
            dtype=np.result_type(*called.dtypes),
            vetted=sound and not simulated,
            own_rows=sound and not simulated and moves == "within",
            swaps=moves == "samples",
        )
        if key:
            remember(key, estimator)
    problem.estimator, problem.known_estimate = estimator, estimate
    problem.traced, problem.reusable = True, bool(key)
    if key and sound and found.reads is not None:
        problem.recheck = functools.partial(_still_holds, found.reads, check)
    return None


def _still_holds(reads: Reads, check: Any, problem: Problem) -> bool:
    if not is_current(reads):
        return False
    try:
        problem.known_estimate, sound = check(problem)
    except Untraceable:
        return False
    return bool(sound)


def _find(
    problem: Problem, called: Called, function: Any, lift: bool | None, moves: Moves, key: Any
) -> tuple[Trace | Untraceable, bool]:
    """Give the trace or why there is none, and whether it has the samples side by side."""
    finite = not called.bits and is_within(problem.table, 2.0**53)
    key = ("trace", key) if key and finite else None
    known: Any = recall(key)  # which may be a failure
    if not known or not is_current(known[0].reads):
        example = _example(problem, called, finite)
        keywords = {"axis": -1} if called.vectorized else {}
        try:
            if lift is not None:
                return _compared(function, example, keywords, lift), False
            known = _trace(function, example, keywords, moves)
        except Untraceable as error:
            known = error.detached(), False
        if key and known[0].reads is not None:
            remember(key, known)
    return known


def has_long_integers(data: Data) -> bool:
    return any(
        array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) >= 2**53
        for sample in data.samples
        for array in sample
        if array.size
    )


def _example(problem: Problem, called: Called, finite: bool) -> Columns:
    """Give the variable to trace: one with gaps if there is any, so that the trace allows them."""
    data, table, dtypes = problem.data, problem.table, iter(called.dtypes)
    variable = 0
    if not finite:
        insist(not has_long_integers(data), "The data hold integers too large for float64.")
        variable = int(np.isfinite(table).all(axis=1).argmin()) // len(data.samples[0])
    index = np.unravel_index(variable, data.variables) if data.variables else ()
    return [[np.asarray(a[index], next(dtypes)) for a in sample] for sample in data.samples]


def _apart(example: Columns) -> list[tuple[int, int, Array]]:
    return [(g, c, array) for g, sample in enumerate(example) for c, array in enumerate(sample)]


def _trace(
    function: Any, example: Columns, keywords: dict[str, int], moves: Moves
) -> tuple[Trace, bool]:
    """Also say whether the samples had to be laid side by side, as the columns of one."""
    matched = moves == "pairings" or (moves == "samples" and len(example) > 1)
    if moves != "pairings":
        try:
            return trace(function, _apart(example), keywords), False
        except Untraceable:
            if not matched:
                raise
    return trace(function, _apart([list(itertools.chain(*example))]), keywords), True


def _compared(function: Any, example: Columns, keywords: dict[str, int], lift: bool) -> Trace:
    first, second = (trace(function, [argument], keywords) for argument in _apart(example))
    insist(first.shape == second.shape, "The samples give different numbers of values.")
    insist(first.names == second.names, "The samples give their values under different names.")
    pairs = zip(first.values, second.values, strict=True)
    return first._replace(
        values=[x / y - 1 if lift else x - y for x, y in pairs],
        guards=first.guards + second.guards,
        rowwise=first.rowwise + second.rowwise,
        branches=first.branches + second.branches,
        assigns=first.assigns or second.assigns,
        fixed=first.fixed + second.fixed,
    )


@functools.lru_cache(maxsize=256)
def _fixed_first(formulas: tuple[Expression, ...], arrays: int) -> tuple[Expression, ...]:
    """Make the fixed arrays the leading columns."""

    def rule(each: Expression, *operands: Expression) -> Expression:
        if each.operation in ("fixed", "column"):
            return column(each.detail + arrays * (each.operation == "column"))
        return node(each.operation, operands, each.detail, each.sample)

    return tuple(translate(formulas, rule))


def _formulas(found: Trace, aligned: bool, width: int, groups: int) -> tuple[Guarded, Estimator]:
    arrays = len(found.fixed)
    parts = map(tuple, (found.values, found.guards, found.rowwise, found.branches))
    values, guards, rowwise, branches = (_fixed_first(p, arrays) if arrays else p for p in parts)
    layout = (arrays + groups * width, 1) if aligned else (width, groups)
    formulas = Guarded(values, guards, rowwise, branches, found.assigns, *layout)
    try:
        formula = folded(formulas)[0]
    except NotImplementedError as error:
        raise Untraceable(f"The kernels cannot compute its formula. {error}") from error
    if aligned:
        fixed = np.array(found.fixed, float) if arrays else np.empty((0, 0))
        formula = Aligned(width, len(values), formula, groups, fixed)
    return formulas, formula
