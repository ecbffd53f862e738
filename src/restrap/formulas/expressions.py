"""The language of formulas. An expression is a number, or has a value for each row of a sample.

NumPy's operators and ufuncs build expressions, so a formula reads as NumPy code. Equal
expressions are one object, and `==` tests for that. Truth values are 0 and 1.
"""

import math
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from restrap.kernels.positions import LINEAR, TRIMMED

# What the machine computes for each element, in the order of its codes.
ARITHMETIC = (
    *("add", "subtract", "multiply", "divide", "fma", "sqrt", "absolute", "minimum", "maximum"),
    *("less", "less_equal", "equal", "where", "floor", "power_of_two"),
)
ELEMENTARY = ("exp", "expm1", "log", "log1p", "power", "sin", "cos", "tanh", "arctan2", "erfc")
OPERATIONS = ARITHMETIC + ELEMENTARY
COMPARISONS = ("less", "less_equal", "equal")


if TYPE_CHECKING:  # NumPy's stubs do not know that its ufuncs take expressions
    _Operand = Any
else:
    _Operand = object


class Expression(_Operand):
    """An `operation` on some `operands`, with a constant `detail` if it needs one."""

    __slots__ = ("__weakref__", "detail", "has_rank", "operands", "operation", "sample")
    operation: str
    operands: tuple["Expression", ...]
    detail: Any
    sample: int | None  # whose rows it has a value for; None for a number
    has_rank: bool  # whether it holds a `scans.varying_rank`

    def __reduce__(self) -> Any:
        return node, (self.operation, self.operands, self.detail, self.sample)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "Expression":
        return apply(ufunc.__name__, *operands)

    def __add__(self, other: Any) -> "Expression":
        return apply("add", self, other)

    def __sub__(self, other: Any) -> "Expression":
        return apply("subtract", self, other)

    def __mul__(self, other: Any) -> "Expression":
        return apply("multiply", self, other)

    def __truediv__(self, other: Any) -> "Expression":
        return apply("divide", self, other)

    def __pow__(self, other: Any) -> "Expression":
        return apply("power", self, other)

    def __lt__(self, other: Any) -> "Expression":
        return apply("less", self, other)

    def __le__(self, other: Any) -> "Expression":
        return apply("less_equal", self, other)

    def __gt__(self, other: Any) -> "Expression":
        return apply("less", other, self)

    def __ge__(self, other: Any) -> "Expression":
        return apply("less_equal", other, self)

    def __radd__(self, other: Any) -> "Expression":
        return apply("add", other, self)

    def __rsub__(self, other: Any) -> "Expression":
        return apply("subtract", other, self)

    def __rmul__(self, other: Any) -> "Expression":
        return apply("multiply", other, self)

    def __rtruediv__(self, other: Any) -> "Expression":
        return apply("divide", other, self)

    def __neg__(self) -> "Expression":
        return apply("multiply", self, -1)

    def __abs__(self) -> "Expression":
        return apply("absolute", self)

    @property
    def size(self) -> "Expression":
        return node("size", (), self.sample)

    def sum(self) -> "Expression":
        return node("sum", (self,))

    def mean(self, weights: Any = 1) -> "Expression":
        """Rows of weight 0 are left out, whatever they hold."""
        return node("mean", (self, expression(weights)))

    def var(self, ddof: Any = 0, weights: Any = 1) -> "Expression":
        return self.cov(self, ddof, weights)

    def cov(self, other: "Expression", ddof: Any = 0, weights: Any = 1) -> "Expression":
        """Weights count as frequencies."""
        weights = expression(weights)
        n = self.size if weights is ONE else weights.sum()
        # The scatter is n times the sum of the products of deviations, which stays whole.
        return node("scatter", (self, other, weights)) / (n * (n - ddof))

    def quantile(self, q: float) -> "Expression":
        return node("l_statistic", (self,), (float(q), LINEAR))

    def trimmed_mean(self, proportion: float) -> "Expression":
        return node("l_statistic", (self,), (float(proportion), TRIMMED))


_known: weakref.WeakValueDictionary[Any, Expression] = weakref.WeakValueDictionary()


def node(
    operation: str,
    operands: Iterable[Expression] = (),
    detail: Any = None,
    sample: int | None = None,
) -> Expression:
    """Give the one expression that has these parts."""
    operands = tuple(operands)
    identity = (operation, operands, repr(detail), sample)
    found = _known.get(identity)
    if found is None:
        made = Expression()
        made.operation = operation
        made.operands = operands
        made.detail = detail
        made.sample = sample
        made.has_rank = operation == "rank" or any(each.has_rank for each in operands)
        found = _known.setdefault(identity, made)
    return found


def expression(value: Any) -> Expression:
    return value if isinstance(value, Expression) else node("constant", (), float(value))


def column(position: int, sample: int = 0) -> Expression:
    return node("column", (), position, sample)


ZERO, ONE = expression(0), expression(1)


def where(condition: Any, chosen: Any, otherwise: Any) -> Expression:
    return apply("where", condition, chosen, otherwise)


def unit(*columns: Expression) -> Expression:
    """Give a power of two near the columns' range. Dividing by it keeps squares from overflowing.

    It is not found anew for each resample, so it must cancel out of the formula.
    """
    reach = ZERO
    for each in columns:
        own = node("range", (each,))
        reach = own if reach is ZERO else apply("maximum", reach, own)
    return apply("power_of_two", reach)


def rescaled(rows: Expression) -> Expression:
    """Rescale a column by its `unit`, for a formula that is the same at any scale."""
    return rows * (1 / unit(rows))


def _power(base: Expression, exponent: Expression) -> Expression | None:
    """Write a small power as products and a root, so that it can be expanded into sums."""
    twice = 2 * exponent.detail if exponent.operation == "constant" else math.nan
    if not (abs(twice) <= 16 and twice.is_integer()):
        return None
    whole, half = divmod(int(abs(twice)), 2)
    value = ONE if whole < 2 else _power(base * base, expression(whole // 2))
    value = value * (base if whole % 2 else ONE) * (apply("sqrt", base) if half else ONE)
    return value if twice >= 0 else ONE / value


def _simpler(operation: str, *operands: Expression) -> Expression | None:
    first, last = operands[0], operands[-1]
    if operation in ("add", "subtract") and last is ZERO:
        return first
    if operation in ("multiply", "divide") and last is ONE:
        return first
    if (operation, first) in (("add", ZERO), ("multiply", ONE)):
        return last
    if operation == "power":
        return _power(first, last)
    if operation == "where" and first.operation == "constant":
        return operands[1] if first.detail else last
    return None


def apply(operation: str, *values: Any) -> Expression:
    """Apply one of the `OPERATIONS` to numbers, and to the rows of at most one sample."""
    operands = [expression(value) for value in values]
    samples = {each.sample for each in operands if each.sample is not None}
    if operation not in OPERATIONS or len(samples) > 1:
        raise NotImplementedError(f"A formula cannot apply {operation} to these operands.")
    return _simpler(operation, *operands) or node(
        operation, operands, None, min(samples, default=None)
    )


def is_number(each: Expression) -> bool:
    return each.sample is None


def position_in(items: list[Any], item: Any) -> int:
    """Find an item in a list, to which it is added if it is new."""
    if item not in items:
        items.append(item)
    return items.index(item)


def walk(
    roots: Iterable[Expression], stop: Callable[[Expression], Any] = lambda _: False
) -> list[Expression]:
    """List the parts of some expressions, each after its operands unless it is one to `stop` at."""
    listed: dict[Expression, None] = {}
    waiting = [(root, False) for root in reversed(list(roots))]
    while waiting:
        each, expanded = waiting.pop()
        if each in listed:
            continue
        if expanded or stop(each):
            listed[each] = None
        else:
            waiting += [(each, True), *((operand, False) for operand in reversed(each.operands))]
    return list(listed)


def translate(
    roots: Iterable[Expression],
    rule: Callable[..., Any],
    stop: Callable[[Expression], Any] = lambda _: False,
) -> list[Any]:
    """Apply ``rule(expression, *translated operands)`` from the leaves up."""
    roots = list(roots)
    done: dict[Expression, Any] = {}
    for each in walk(roots, stop):
        done[each] = rule(each, *(() if stop(each) else (done[o] for o in each.operands)))
    return [done[root] for root in roots]
