"""What a built-in statistic is: a formula in its columns, and its defaults."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from restrap.compiler import Array
from restrap.compiler.constants import Constant
from restrap.estimators.base import Estimator
from restrap.estimators.composite import composite_of, has_weighted_l_statistics
from restrap.estimators.formula import formula_estimator
from restrap.estimators.l_statistics import UNCOUNTED, LStatistics
from restrap.formulas.expressions import Expression, column
from restrap.formulas.weights import reweighted
from restrap.inputs.data import Data

Samples = Sequence[Sequence[Expression]]  # each sample's columns


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Definition(Constant):
    name: str
    function: Callable[..., Expression] | None  # of each sample's columns in turn
    samples: int | None = 1
    columns: int = 1
    least: int = 1  # the rows that each sample needs
    sums: bool = True  # whether an infinite value spoils it
    whole_rows: bool = False  # whether its first array may be a matrix of predictors
    permutation_type: str = "independent"
    alternative: str = "two-sided"
    comparison: str = ""  # how it sets the first sample against the second
    # Whether its formula, with weighted sums for plain ones, ignores the scale of the weights and
    # is the standard weighted statistic
    takes_weights: bool = False

    def __post_init__(self) -> None:
        """`Statistic`, which users can make, checks its fields here."""

    def __repr__(self) -> str:
        return self.name

    @property
    def inner(self) -> Any:
        """The statistic of one sample that it compares, which may be a user's; or else itself."""
        return self

    def expressions(self, samples: Samples, permuted: bool) -> list[Expression] | None:
        """Write its values as formulas, if it has any. `permuted` asks for exact ties above all."""
        if not self.function:
            return None
        fault = (
            f"function of {self} must be a formula that makes one number of "
            f"{sum(map(len, samples))} column(s). Pass any other function as the statistic itself."
        )
        try:
            value = self.function(*itertools.chain(*samples))
        except (AttributeError, NotImplementedError, TypeError) as error:
            raise TypeError(fault) from error
        if not isinstance(value, Expression) or value.sample is not None:
            raise TypeError(fault)
        return [value]

    def model(self, width: int) -> Estimator:
        """Give its estimator for so many columns, if it has no formulas."""
        raise NotImplementedError

    def adapt(self, data: Any) -> tuple["Definition", Any]:
        """Give the form of this statistic that suits the data, and the data as it needs it."""
        return self, data

    def weighted(self) -> "Definition":
        """Give its weighted form, which takes each sample's weights as one more, last, column."""
        if not self.takes_weights:
            raise ValueError(
                f"weights cannot go with {self}, which has no standard weighted form that ignores "
                "their scale. Use your own function, with an argument called weights."
            )
        return _weighted(self)

    def terms(self, data: Data) -> list[str] | None:
        """Name its values, if it has several."""
        return None

    def check_shape(self, data: Data) -> None:
        """Refuse the shapes that it can never be computed from."""

    def check_values(self, data: Data, table: Array) -> None:
        """Refuse data, of the right shape, that it cannot be computed from."""


class _Weighted(Definition):
    def __init__(self, plain: Definition) -> None:
        fields = {
            field.name: getattr(plain, field.name) for field in dataclasses.fields(Definition)
        }
        fields.update(columns=plain.columns + 1, takes_weights=False)
        super().__init__(**fields)
        self.plain, self.several = plain, plain.several

    def expressions(self, samples: Samples, permuted: bool) -> list[Expression] | None:
        formulas = self.plain.expressions([sample[:-1] for sample in samples], permuted)
        weights = {sample[-1].sample: sample[-1] for sample in samples}
        return reweighted(formulas or (), weights)

    def terms(self, data: Data) -> list[str] | None:
        return self.plain.terms(data)

    def check_shape(self, data: Data) -> None:
        self.plain.check_shape(data)

    def check_values(self, data: Data, table: Array) -> None:
        if type(self.plain).check_values is Definition.check_values:
            return  # without copying the table for nothing
        plain = dataclasses.replace(
            data,
            samples=[sample[:-1] for sample in data.samples],
            names=[names[:-1] for names in data.names],
            weighted=False,
        )
        self.plain.check_values(plain, plain.table())


_weighted = functools.lru_cache(maxsize=256)(_Weighted)


@functools.lru_cache(maxsize=256)
def estimator_of(
    statistic: Definition, groups: int, width: int, permuted: bool = False
) -> Estimator:
    formulas = statistic.expressions(
        [[column(c, g) for c in range(width)] for g in range(groups)], permuted
    )
    if not formulas:
        return statistic.model(width)
    of_rest = functools.partial(formula_estimator, columns=width, groups=groups)
    if not has_weighted_l_statistics(formulas):
        return formula_estimator(tuple(formulas), width, groups)
    return composite_of(
        formulas, width, lambda own: LStatistics(width, len(own), own, groups, UNCOUNTED), of_rest
    )
