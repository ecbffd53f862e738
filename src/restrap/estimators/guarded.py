"""The formulas of a traced function, and the guards under which they give its values."""

import dataclasses
import functools
import operator

import numpy as np

from restrap.estimators.base import Estimator
from restrap.estimators.formula import formula_estimator
from restrap.formulas.expressions import OPERATIONS, Expression, node, walk, where
from restrap.formulas.plain import evaluate
from restrap.kernels.positions import LINEAR, TRIMMED

_JUMPS = frozenset({"less", "less_equal", "equal", "floor"})
# What the precise backend settles ties in, just as it does for the built-ins
_PLAIN = frozenset(
    {"constant", "column", "size", "sum", "mean", "scatter", "l_statistic", "range"}
    | {"add", "subtract", "multiply", "divide", "sqrt", "absolute", "minimum", "maximum"}
    | {"power_of_two"}
)


@dataclasses.dataclass(frozen=True, slots=True)
class Guarded:
    """Formulas in so many samples of so many columns, and what they hold under."""

    values: tuple[Expression, ...]
    guards: tuple[Expression, ...]
    rowwise: tuple[Expression, ...]  # the guards that hold if they do for each row alone
    branches: tuple[Expression, ...]
    assigns: bool  # whether they would differ for whole numbers of another type
    columns: int
    groups: int

    def has_branches(self) -> bool:
        """Say whether the data's values chose between formulas."""
        return not all(map(_is_of_sizes, self.branches))

    def is_smooth(self, same_sizes: bool) -> bool:
        """Say whether one differentiable formula serves resamples, which may have `same_sizes`."""
        branches = self.has_branches() if same_sizes else self.branches
        return _is_smooth(self.values) and not branches

    def is_unconditional(self) -> bool:
        """Say whether they hold for all data of the sizes that were traced."""
        return all(map(_is_of_sizes, self.guards + self.branches))


def _is_of_sizes(truth: Expression) -> bool:
    return all(part.operation in ("size", "constant", *OPERATIONS) for part in walk([truth]))


def _holds_at(guard: Expression, sizes: tuple[int, ...]) -> bool:
    known = {node("size", (), sample): size for sample, size in enumerate(sizes)}
    return _is_of_sizes(guard) and bool(evaluate(guard, known) > 0)


def _is_plain(part: Expression) -> bool:
    """A constant such as 1/3 has been rounded, and would break a tie that its user meant."""
    if part.operation == "constant":
        return float(f"{part.detail:.12g}") == part.detail
    if part.operation == "l_statistic":
        return part.detail[1] in (LINEAR, TRIMMED)
    return part.operation in _PLAIN


def _compared_sums(roots: list[Expression]) -> list[Expression]:
    """List the sums whose NaN a comparison would hide.

    In the fast kernels, an infinite row makes a sum NaN even in resamples that lack that row.
    """
    hidden = [
        operand
        for part in walk(roots)
        if part.operation in ("less", "less_equal", "equal", "where", "power")
        for operand in (part.operands[:1] if part.operation == "where" else part.operands)
    ]
    return [part for part in walk(hidden) if part.operation in ("sum", "mean", "scatter")]


@functools.lru_cache(maxsize=256)
def folded(
    formulas: Guarded,
    sizes: tuple[int, ...] | None = None,
    own_rows: bool = False,
    vetted: bool = False,
) -> tuple[Estimator, bool]:
    """Fold the guards into the values, which are then NaN wherever one fails.

    Give the estimator for resamples of these sizes, and whether its ties can be settled exactly.
    `vetted` promises that the data passes the guards, and `own_rows` that each row does too.
    """
    guards = [
        guard
        for guard in formulas.guards
        if not (own_rows and guard in formulas.rowwise) and not (sizes and _holds_at(guard, sizes))
    ]
    values = formulas.values
    guards += [abs(each) < np.inf for each in _compared_sums([*values, *guards])]
    if guards:
        sound = functools.reduce(operator.mul, [guard > 0 for guard in guards])
        values = tuple(where(sound, value, np.nan) for value in values)
    estimator = formula_estimator(values, formulas.columns, formulas.groups)
    # Guards that only catch degenerate resamples leave the rounding at the data as it was.
    harmless = not guards or (
        vetted
        and not formulas.has_branches()
        and {part.operation for part in walk(guards)} <= _PLAIN | _JUMPS | {"where"}
    )
    return estimator, harmless and all(map(_is_plain, walk(formulas.values)))


@functools.lru_cache(maxsize=256)
def _is_smooth(values: tuple[Expression, ...]) -> bool:
    """Say whether no reduction is rounded or compared, but to choose between two formulas."""
    seen, waiting = set(), list(values)
    while waiting:
        if (part := waiting.pop()) not in seen and part.sample is None:
            seen.add(part)
            if part.operation in _JUMPS and not _is_of_sizes(part):
                return False
            waiting += part.operands[part.operation == "where" :]
    return True
