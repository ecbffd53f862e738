"""What compiled callers ask of restrap, and how that is answered.

A request is a table with a row for each argument. Python plans it the first time, exactly as the
verbs would, and later requests that differ only in their values and key find that plan here. So
the caller's own code holds nothing of restrap but the layout of this table. Data that is at all
doubtful goes back to Python, so that what is refused does not depend on the earlier calls.
"""

import ctypes
import threading
from typing import Any

import numpy as np
from numba.extending import is_jitted

from restrap.analysis import diagnostics
from restrap.analysis.answers import COUNT, FIRST, MOSTLY_UNDEFINED, NO_ESTIMATE
from restrap.analysis.coefficients import check_leverage
from restrap.analysis.datasets import HELD, analyse
from restrap.analysis.fitted import fitted_plan, is_fitted, weights_under
from restrap.analysis.plans import method_of
from restrap.analysis.replicator import Replicator
from restrap.analysis.runs import Analysis, Runner
from restrap.api.permuting import plan_permutation
from restrap.api.repeats import is_blind
from restrap.compiler import (
    Array,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Key,
    Record,
    empty,
    interpreted,
    kernel,
    zeros,
)
from restrap.compiler.runtime import runtime
from restrap.compiler.words import view
from restrap.estimators.typed import widen_as_typed
from restrap.inputs.arguments import MOST_ROWS, check_kept, level, whole
from restrap.jit.layout import (
    ADDRESS,
    ARRAY,
    IDENTITY,
    TEXT,
    WIDTH,
    copy_array,
    decoded,
    hash_text,
    memory_at,
)
from restrap.kernels.lists import copy_columns
from restrap.kernels.totals import is_within
from restrap.kernels.vector import get, put
from restrap.schemes.base import Scheme, scheme_of
from restrap.schemes.replacement import WithReplacement, with_replacement
from restrap.statistics.bind import bind
from restrap.statistics.classes import OfClasses
from restrap.statistics.definition import Definition
from restrap.statistics.one_sample import preferring_built_in
from restrap.statistics.problem import Problem, mixed_precisions, typed_table

# The rows of a request. The arrays of the data come last.
OUT, KEY_LOW, KEY_HIGH, VERB = range(4)
DATA = VERB + 7  # after the verb come the statistic, the scheme, the count and three options
_SLOTS = 1 << 13
_IN_PARTS = "Draw them in parts, each with a fold of the key."
_MOST_BYTES = 1 << 28  # roughly, of the plans that are remembered


class Plan(Record):
    identity: Ints2  # of the requests that it serves
    outputs: int
    count: int  # the columns that it fills
    # The table's shape. Then for each array its first row and column in the table, and the least
    # and most classes that it surely may hold, if it is of labels.
    places: Ints2
    samples: Ints
    precisions: Floats  # of the samples, if they differ

    @interpreted
    def run(self, table: Floats2, key: Key, out: Floats2, checked: bool) -> bool:
        """Say whether it was done. Unless Python has `checked` the data, it may be passed back."""
        raise NotImplementedError


class _Indices(Plan):
    sampler: WithReplacement

    @kernel
    def run(self, table: Floats2, key: Key, out: Floats2, checked: bool) -> bool:
        self.sampler.list_into(key, 0, True, memory_at(out, (self.outputs, self.count), np.int32))
        return True


class _Replicates(Plan):
    replicator: Replicator
    draws: bool  # or else it gives the estimate
    refuses: bool  # whether Python refuses some data on which the statistic has no value

    @kernel
    def run(self, table: Floats2, key: Key, out: Floats2, checked: bool) -> bool:
        replicator, doubts = self.replicator, self.refuses and not checked
        estimate = empty((self.outputs, 1), np.float64) if self.draws else out
        if doubts or not self.draws:
            replicator.estimator.evaluate(table, replicator.samples, 1, False, estimate, 0)
            if doubts and not is_within(estimate, np.inf):
                return False
        if self.draws:
            reducer = replicator.estimator.prepare(replicator.sampler, table, replicator.samples)
            reducer.fill(key, 0, self.count, out, 0)
        undefined = 0  # a scheme for residuals gives nothing but NaN where Python refuses
        while doubts and undefined < self.count and np.isnan(get(out, undefined)):
            undefined += 1
        return undefined < self.count


class _Analysed(Plan):
    analysis: Analysis
    runner: Runner
    name: str

    @kernel
    def run(self, table: Floats2, key: Key, out: Floats2, checked: bool) -> bool:
        values = empty((self.outputs, self.analysis.replicator.count), np.float64)
        answers = zeros((self.outputs, self.analysis.width), np.float64)
        flags = analyse(self.analysis, self.runner, table, key, True, values, answers)
        if flags & (NO_ESTIMATE | MOSTLY_UNDEFINED) and not checked:
            return False
        if flags:
            self.warn(answers)
        copy_columns(answers, FIRST, self.count, out, 0)
        return True

    @interpreted
    def warn(self, answers: Floats2) -> None:
        count = self.analysis.replicator.count
        diagnostics.report(answers, self.name, count - answers[:, COUNT], count)


class _Plans(Record):
    """There is a limit, but no plan is forgotten, since another thread may be running it."""

    slots: list[Plan]

    def __post_init__(self) -> None:
        self.kept: list[Plan] = []
        self.weight = 0

    @kernel
    def serve(self, request: Ints2) -> None:
        for row in range(VERB, request.shape[0]):
            if get(request, WIDTH * row) == TEXT:
                hash_text(request[row])
        slot = _slot(self, request)
        if not (self.slots[slot] and _answer(self.slots[slot], request)):
            self.plan(request)

    @interpreted
    def plan(self, request: Ints2) -> None:
        out, low, high, *question = map(decoded, request.tolist())
        question, data = question[: DATA - VERB], question[DATA - VERB :]
        whole(max(map(len, data), default=0), "the number of rows in data", 0, MOST_ROWS)
        identity = request[VERB:, :IDENTITY].copy()
        plan, table, reusable = _planned(identity, tuple(map(np.array, data)), *question)
        with _LOCK:
            slot = _slot(self, request)
            room = len(self.kept) < _SLOTS // 2 and self.weight < _MOST_BYTES
            if reusable and room and not self.slots[slot]:
                self.kept.append(plan)
                self.slots[slot], self.weight = plan.address, self.weight + 40 * table.size
        if out is not None:
            shape = request[OUT, 3:5].tolist()
            if shape[0] != plan.outputs:
                raise ValueError("out must have a row for each of the statistic's values.")
            if any(np.shares_memory(out, array) for array in data):
                raise ValueError("out must not share memory with data.")
            plan.run(table, Key(low, high), view(out.ctypes.data, shape, np.dtype(float)), True)
        request[OUT, 3:5] = plan.outputs, plan.count


@kernel
def _slot(plans: _Plans, request: Ints2) -> int:
    """Find the slot that holds a request's plan, or the empty one that would."""
    mixed = 0
    for row in range(VERB, request.shape[0]):
        for i in range(IDENTITY):
            mixed = (mixed ^ (mixed >> 29) ^ get(request, WIDTH * row + i)) * -0x61C8864680B583EB
    slot = (mixed >> 40) & (_SLOTS - 1)
    while plans.slots[slot]:
        identity = plans.slots[slot].identity
        same = identity.shape[0] == request.shape[0] - VERB
        for i in range(identity.size if same else 0):
            same &= get(identity, i) == get(request, WIDTH * (VERB + i // IDENTITY) + i % IDENTITY)
        if same:
            break
        slot = (slot + 1) & (_SLOTS - 1)
    return slot


@kernel
def _answer(plan: Plan, request: Ints2) -> bool:
    """Fill `out` if there is one, and leave the shape of the answer in its row of the request.

    Say whether that was done, or Python must look at the request.
    """
    own, places = request[OUT], plan.places
    if get(own, 0) == ARRAY:
        start = get(own, ADDRESS)
        out = memory_at(start, (get(own, 3), get(own, 4)), np.float64)
        table = empty((places[0, 0], places[0, 1]), np.float64)
        clean = out.shape[0] == plan.outputs and out.shape[1] >= plan.count
        for i in range(1, places.shape[0]):
            rows = table[places[i, 0] :]
            clean &= copy_array(request[DATA + i - 1], rows, places[i, 1], start, 8 * out.size)
            if places[i, 3]:
                labels = rows[0][places[i, 1] : places[i, 1] + request[DATA + i - 1, 4]]
                clean &= places[i, 2] <= _count_classes(labels, places[i, 3]) <= places[i, 3]
        if plan.precisions.size:
            widen_as_typed(table, plan.samples, plan.precisions)
        key = Key(request[KEY_LOW, 1], request[KEY_HIGH, 1])
        if not (clean and is_within(table, 2.0**53) and plan.run(table, key, out, False)):
            return False
    put(own, 3, plan.outputs)
    put(own, 4, plan.count)
    return True


@kernel
def _count_classes(labels: Floats, most: int) -> int:
    """Stop at one more than `most`."""
    seen, count = empty(most + 1, np.float64), 0
    for label in labels:
        new = count <= most
        for j in range(count):
            new &= get(seen, j) != label
        if new:
            seen[count], count = label, count + 1
    return count


def _planned(
    identity: Array, data: Any, verb: str, statistic: Any, scheme: Any, count: Any, *options: Any
) -> tuple[Plan, Array, bool]:
    """Check a request as its verb would. Give a plan, its table, and whether it can be reused."""
    count, scheme = whole(count, "n_resamples"), scheme_of(scheme)
    if verb == "indices":
        n = whole(options[0], "n", 1, MOST_ROWS)
        size = whole(options[1], "the columns of out", 1, MOST_ROWS)
        check_kept(count * size, "n_resamples", _IN_PARTS)
        layout = np.zeros((1, 4), np.int64), np.zeros(1, np.int64), np.empty(0)
        return _Indices(identity, count, size, *layout, with_replacement(n, size)), np.eye(0), True
    statistic = preferring_built_in(statistic)
    inner = getattr(statistic, "inner", statistic)
    if getattr(inner, "formula", None):
        raise TypeError(f"statistic is {statistic}, but compiled code has no frames for a formula.")
    # A function that is traced must not be fitted to the values of this one data set.
    simulated = not (isinstance(inner, Definition) or is_jitted(inner))
    prepare = _test if verb in ("permutation", "pvalue") else _bootstrap
    problem, analysis = prepare(data, verb, statistic, scheme, count, simulated, *options)
    if problem.data.variables:
        raise TypeError("data must hold 1-D arrays, apart from the predictors of a regression.")
    if problem.shape and not (is_jitted(statistic) or getattr(statistic, "several", False)):
        raise TypeError(f"statistic {problem.name} must give one number in compiled code.")
    replicator, table = analysis.replicator, problem.table
    check_kept(problem.outputs * replicator.count, "n_resamples", _IN_PARTS)
    reusable = not is_fitted(scheme) and is_within(table, 2.0**53)
    reusable = reusable and np.array_equal(table, typed_table(problem.data))  # or it has an offset
    precisions = mixed_precisions(problem.data)
    reusable = reusable and not (simulated and precisions.size)  # a function may keep its dtypes
    columns = {"estimate": 1, "pvalue": 1, "interval": 2}.get(verb, replicator.count)
    common = identity, problem.outputs, columns, _places(problem), problem.samples, precisions
    if verb in ("interval", "pvalue"):
        return _Analysed(*common, analysis, HELD, problem.name), table, reusable
    refuses = scheme.responses or bool(problem.statistic and not is_blind(problem.statistic))
    return _Replicates(*common, replicator, verb != "estimate", refuses), table, reusable


def _test(
    data: Any, verb: str, statistic: Any, scheme: Scheme, count: int, simulated: bool, *options: Any
) -> tuple[Problem, Analysis]:
    named = zip(["alternative", "permutation_type"], options, strict=False)
    given = {name: value for name, value in named if value != "default"}
    if len(data) == 1 and getattr(statistic, "samples", 1) == 1:
        given.setdefault("permutation_type", "samples")
    problem, test, _ = plan_permutation(
        data, statistic, n_resamples=count, scheme=scheme, simulated=simulated, **given
    )
    problem.allow_other_classes()
    return problem, test(problem)


def _bootstrap(
    data: Any, verb: str, statistic: Any, scheme: Scheme, count: int, simulated: bool, *options: Any
) -> tuple[Problem, Analysis]:
    paired, confidence_level, method = options
    problem = bind(
        data,
        statistic,
        paired=scheme.responses or bool(paired),
        weights=weights_under(scheme, statistic, None),
        labels=scheme.labels(),
        floats=scheme.responses,
        least=1 if verb == "estimate" else 2,
        simulated=simulated and not is_fitted(scheme),
    )
    if not is_fitted(scheme):
        problem.allow_other_classes()
    problem, plan = fitted_plan(problem, scheme, count)
    if scheme.responses:
        check_leverage(plan.replicator.sampler, problem.table)  # type: ignore[arg-type]
    if verb != "interval":
        return problem, Analysis(plan.replicator, 0, 0.0, False)
    code = plan.default_method if method == "default" else method_of(method, scheme)
    return problem, plan.analysis((code,), level(confidence_level), 0)


def _places(problem: Problem) -> Array:
    places, low = [(*problem.table.shape, 0, 0)], 0
    inner = getattr(problem.statistic, "inner", None)
    of_classes = [
        each for each in getattr(inner, "members", [inner]) if isinstance(each, OfClasses)
    ]
    for sample, size in zip(problem.data.samples, problem.data.sizes, strict=True):
        for row in np.cumsum([0, *(array.size // size for array in sample[:-1])]):
            limits = [own for each in of_classes if (own := each.class_counts(row, size))]
            places.append((row, low, *max(limits, default=(0, 0))))
        low += size
    return np.array(places)


_LOCK = threading.Lock()
_PLANS = _Plans(np.zeros(_SLOTS, np.int64))  # type: ignore[arg-type]
_ENTRY = (ctypes.c_int64 * 3)()


def link() -> int:
    """Give the address of three words: the code to call, its cell, and the plans to pass it."""
    _ENTRY[:] = [runtime().run_alone, _Plans.serve.symbol, _PLANS.address]  # type: ignore[attr-defined]
    return ctypes.addressof(_ENTRY)


serve = _PLANS.serve  # for callers in Python
