"""What one trace gathers besides its values: guards, and the fixed arrays that it reads."""

import dataclasses
import linecache
import operator
from contextvars import ContextVar
from typing import Any

import numpy as np

from restrap.formulas.classical import total
from restrap.formulas.expressions import ONE, Expression, apply, node, where
from restrap.formulas.plain import evaluate
from restrap.formulas.ranks import by_sample, is_feature

LARGEST_WHOLE = 2**53 - 1  # above this, float64 no longer tells all integers apart
MOST_STEPS = 5000  # a longer formula comes from a loop, and is no quicker than the function


# What a trace read from outside: namespaces, names, and their values. None once it has read
# anything whose changes cannot be seen, such as an array, or that depends on the data's values.
Reads = list[tuple[Any, str | None, tuple[Any, ...]]] | None


@dataclasses.dataclass(eq=False)
class Untraceable(Exception):
    """The function must be called."""

    reason: str
    file: str | None = None  # None if it is not Python
    line: int | None = None
    reads: Reads = None
    premature: bool = False  # whether it names something that its first call may yet import

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip() if self.file and self.line else ""

    def detached(self) -> "Untraceable":
        """Give a copy without the traceback, whose frames hold the data."""
        return dataclasses.replace(self)

    def __str__(self) -> str:
        place = f'\n  File "{self.file}", line {self.line}' if self.file else ""
        return self.reason + place + (f"\n    {self.source}" if self.source else "")


def insist(condition: Any, reason: str) -> None:
    if not condition:
        raise Untraceable(reason)


def _look_up(scope: Any, name: str | None) -> tuple[Any, ...]:
    """Give a name's value in a dict, or an attribute; or without a name, a container's contents."""
    if name is None:
        return (*scope, *scope.values()) if type(scope) is dict else tuple(scope)
    return (scope.get(name, Recording) if type(scope) is dict else getattr(scope, name),)


def is_current(reads: Reads) -> bool:
    """Say whether tracing again, on finite data of the same types, would give the same."""
    for scope, name, then in reads or ():
        now = _look_up(scope, name)
        if len(now) != len(then) or not all(map(operator.is_, now, then)):
            return False
    return reads is not None


class Recording:
    def __init__(self, samples: int) -> None:
        self.samples = samples  # how many the function is given
        self.arrays: dict[Expression, np.ndarray] = {}  # of each column and fixed array
        self.known: dict[Expression, Any] = {}  # values on the data, as far as they were needed
        self.fixed: list[np.ndarray] = []
        self.required: dict[Expression, None] = {}  # truth values that must be 1
        self.forbidden: dict[Expression, None] = {}  # truth values that must be 0 in every row
        self.branches: list[Expression] = []  # the truth values that an `if` asked for
        self.rewritten: set[Expression] = set()  # computed by other steps than NumPy takes
        self.assigns = False  # whether a value took on an array's type, which may truncate it
        self.steps = 0
        self.reads: Reads = []

    def read(self, scope: Any, name: str | None = None) -> None:
        if self.reads is not None:
            self.reads.append((scope, name, _look_up(scope, name)))

    def add(self, leaf: Expression, array: np.ndarray) -> Expression:
        if array.dtype.kind in "iu" and array.itemsize == 8:
            reach = max(int(array.max(initial=0)), -int(array.min(initial=0)))
            insist(reach <= LARGEST_WHOLE, "The data hold integers too large for float64.")
        self.arrays[leaf] = self.known[leaf] = array
        self.known[leaf.size] = len(array)
        return leaf

    def line_up(self, array: np.ndarray, rows: Expression) -> Expression:
        """Give the expression for an array that stays in place beside some moving `rows`."""
        self.reads = None
        insist(array.shape == (self.known[rows.size],), "An array does not match the rows.")
        same = [i for i, other in enumerate(self.fixed) if np.array_equal(array, other, True)]
        index = same[0] if same else len(self.fixed)
        if not same:
            self.fixed.append(np.array(array))
        return self.add(node("fixed", (), index, rows.sample), self.fixed[index])

    def step(self) -> None:
        self.steps += 1
        insist(self.steps <= MOST_STEPS, f"The function takes more than {MOST_STEPS} steps.")

    def guards(self) -> tuple[list[Expression], list[Expression]]:
        """List the guards, and those of them that hold for a sample if they hold for each row.

        All faults that a sample's rows can have on their own cost one sum.
        """
        faults: dict[tuple[int | None, bool], list[Expression]] = {}
        for fault in self.forbidden:
            faults.setdefault((fault.sample, is_feature(fault)), []).append(fault)
        sums = {kind: apply("equal", total(each).sum(), 0) for kind, each in faults.items()}
        return [*self.required, *sums.values()], [g for (_, alone), g in sums.items() if alone]


current: ContextVar[Recording] = ContextVar("recording")


def observe(value: Expression) -> Any:
    current.get().reads = None
    return evaluate(by_sample([value], current.get().samples)[0], current.get().known)


def require(truth: Expression, mask: Expression = ONE) -> None:
    """Leave a replicate to the real function unless `truth` is 1, in all rows of the `mask`."""
    if truth.sample is None:
        current.get().required[truth] = None
    else:
        current.get().forbidden[where(mask, 1 - truth, 0)] = None


def require_finite(value: Expression, mask: Expression = ONE) -> None:
    arrays = current.get().arrays
    # Rows may move between columns, so a column stays finite only if all of them are.
    if not (value in arrays and all(np.isfinite(each).all() for each in arrays.values())):
        require(abs(value) < np.inf, mask)
