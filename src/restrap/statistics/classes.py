"""Statistics of class labels. Each finds the data's classes, and writes them in its formula."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from numbers import Real
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.formulas import ranks
from restrap.formulas.expressions import Expression, apply, where
from restrap.inputs.classes import Classes, columns_of, read_classes
from restrap.inputs.data import Data
from restrap.statistics.base import Statistic
from restrap.statistics.definition import Definition

MOST_CELLS = 400  # each is a sum of its own


def _some(labels: list[Any]) -> str:
    return ", ".join(map(repr, labels[:4])) + ", ..." * (len(labels) > 4)


def _scored(
    formula: Callable[..., Expression], positive: float, labels: Expression, scores: Expression
) -> Expression:
    return formula(apply("equal", labels, positive), scores)


def _scored_if_last(
    formula: Callable[..., Expression], positive: float, labels: Expression, scores: Expression
) -> Expression:
    return where((labels > positive).sum(), np.nan, _scored(formula, positive, labels, scores))


class OfClasses(Statistic):
    """A statistic whose formula names the classes that `adapt` has found in its `class_columns`."""

    def for_resamples(self, data: Any) -> Statistic:
        """Give a form to call or trace beside a user's function. It allows a class to be absent."""
        own: Any = self.adapt(data)[0]
        return _ForResamples(**_fields_of(own) | {"function": own.guarded()}, general=self)

    def guarded(self) -> Any:
        """Give a formula that is NaN if other classes would change its meaning."""
        return self.function

    def class_counts(self, column: int, rows: int) -> tuple[int, int] | None:
        """Give the least and most classes in a column that are never refused."""
        return None if column else (2, 2)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class _ForResamples(Statistic):
    """Its formula is NaN where a class is new to it, and calling it then finds the classes anew."""

    general: Any = None

    def __call__(self, *samples: Any, **options: Any) -> Any:
        own, data = self.general.adapt(samples)
        return _unchecked(own)(*data, **options)


def _fields_of(statistic: Definition) -> dict[str, Any]:
    return {field.name: getattr(statistic, field.name) for field in dataclasses.fields(Definition)}


@functools.lru_cache(maxsize=128)
def _unchecked(statistic: Definition) -> Statistic:
    return Statistic(**_fields_of(statistic))


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Ranker(OfClasses):
    """How well scores put the rows of one class, the positive one, above those of the other.

    The data is ``(labels, scores)``. Unless `of` names it, the positive class is the one that
    sorts last: 1, True, or "yes" beside "no".
    """

    formula_of: Callable[..., Expression] = ranks.auc
    family: str = ""
    label: Any = None  # of the positive class, if the user has named it
    positive: float = 1.0  # the number that stands for that class

    def of(self, positive: Any) -> "Ranker":
        """Name the positive class.

        Examples
        --------
        >>> float(rs.auc.of("ill")(["ill", "well", "ill", "well"], [0.9, 0.4, 0.3, 0.1]))
        0.75
        """
        if positive is None or not isinstance(positive, Hashable):
            raise TypeError(f"positive must be the label of one class, not {positive!r}.")
        return dataclasses.replace(self, name=f"{self.family}.of({positive!r})", label=positive)

    def adapt(self, data: Any) -> tuple[Statistic, Any]:
        columns = columns_of(data)
        if len(columns) % 2:
            return self, data
        classes = read_classes(columns[::2], "data[0]")
        if len(classes.labels) > 2:
            raise ValueError(
                f"{classes.name} holds {len(classes.labels)} classes ({_some(classes.labels)}), "
                f"but {self} takes the labels of two classes, and then the scores."
            )
        if classes.columns[0] is not columns[0]:
            data = [c for pair in zip(classes.columns, columns[1::2], strict=True) for c in pair]
        return _for_class(self, *self._positive(classes)), data

    @property
    def class_columns(self) -> tuple[int, ...]:
        return (0,) if self.label is None else ()

    def guarded(self) -> Any:
        if self.label is not None:
            return self.function
        return functools.partial(_scored_if_last, self.formula_of, self.positive)

    def _positive(self, classes: Classes) -> tuple[str, float]:
        """Give a name that says which class is positive, and that class's number."""
        labels = classes.labels
        if len(labels) < 2:  # which `check_values` refuses, unless other data sets are to come
            return self.name, float(self.label) if isinstance(self.label, Real) else 1.0
        if self.label is None:
            if set(labels) <= {-1, 0, 1} and set(labels) != {-1, 0}:
                return self.name, 1.0
            return f"{self.family}.of({labels[-1]!r})", classes.numbers[-1]
        if self.label not in labels:
            raise ValueError(
                f"{classes.name} holds {_some(labels)}, but not the positive class of {self}."
            )
        return self.name, classes.numbers[labels.index(self.label)]

    def check_values(self, data: Data, table: Array) -> None:
        for (labels, _), names in zip(data.samples, data.names, strict=True):
            hits = labels == self.positive
            if not hits.any(axis=-1).all() or hits.all(axis=-1).any():
                raise ValueError(f"{names[0]} holds only one class, but {self} needs both.")


@functools.lru_cache(maxsize=128)
def _for_class(statistic: Ranker, name: str, positive: float) -> Ranker:
    if (name, positive) == (statistic.name, statistic.positive):
        return statistic
    function = functools.partial(_scored, statistic.formula_of, positive)
    return dataclasses.replace(statistic, name=name, function=function, positive=positive)


def _ranker(formula: Callable[..., Expression], alternative: str) -> Ranker:
    return Ranker(
        formula.__name__,
        functools.partial(_scored, formula, 1.0),
        columns=2,
        least=2,
        sums=False,
        permutation_type="pairings",
        alternative=alternative,
        takes_weights=True,
        formula_of=formula,
        family=formula.__name__,
    )


class _ChiSquare(OfClasses):
    class_columns = 0, 1

    def class_counts(self, column: int, rows: int) -> tuple[int, int]:
        return 1, min(rows - 1, MOST_CELLS)

    def adapt(self, data: Any) -> tuple[Statistic, Any]:
        columns = columns_of(data)
        if len(columns) % 2:
            return self, data
        x, y = (read_classes(columns[i::2], f"data[{i}]") for i in range(2))
        if len(x.labels) * len(y.labels) > MOST_CELLS:
            raise ValueError(
                f"{x.name} holds {len(x.labels)} classes and {y.name} {len(y.labels)}, but {self} "
                f"takes a table of at most {MOST_CELLS} cells. Give each row's two classes."
            )
        if x.columns[0] is not columns[0] or y.columns[0] is not columns[1]:
            data = [c for pair in zip(x.columns, y.columns, strict=True) for c in pair]
        return _for_table(x.numbers, y.numbers), data

    def check_values(self, data: Data, table: Array) -> None:
        for name, array in data.arrays():
            if array.ndim == 1 and array.size <= MOST_CELLS and np.unique(array).size == array.size:
                raise ValueError(
                    f"{name} puts every row in a class of its own. Give {self} each row's two "
                    "classes, and not a table of counts."
                )


@functools.lru_cache(maxsize=128)
def _for_table(x_classes: tuple[float, ...], y_classes: tuple[float, ...]) -> Statistic:
    function = functools.partial(ranks.chi_square, x_classes=x_classes, y_classes=y_classes)
    return dataclasses.replace(chi_square, function=function)


auc = _ranker(ranks.auc, "two-sided")
average_precision = _ranker(ranks.average_precision, "greater")
chi_square = _ChiSquare(
    "chi_square", None, columns=2, sums=False, permutation_type="pairings", alternative="greater"
)
