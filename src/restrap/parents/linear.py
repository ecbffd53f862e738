"""A linear model as a parent."""

import copy
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats, Floats2, Ints, Key, kernel
from restrap.inputs.alignment import is_frame
from restrap.inputs.arguments import MOST_ROWS, real, whole
from restrap.inputs.columns import numbers_of
from restrap.inputs.keys import key as key_of
from restrap.kernels.lists import copy_columns
from restrap.kernels.stream import fold
from restrap.kernels.totals import is_within
from restrap.parents.base import LARGEST, Model, Parent
from restrap.parents.joint import Joint, add_combination
from restrap.parents.labels import called
from restrap.parents.reading import is_parent, parent_of
from restrap.parents.seeded import Generated
from restrap.parents.univariate import normal


class Linear(Model):
    """A parent of data sets ``(X, y)``, in which y = intercept + X @ slopes + error.

    Parameters
    ----------
    X : array, frame, parent, or list of parents
        Fixed predictors, with a row for each observation; or a parent that draws them anew for
        each data set. The parents in a list give independent columns.
    coefficients : array
        The intercept, and then a slope for each column of `X`, as `ols` gives them. The labels
        of a pandas series must be the names of a frame's columns, after the intercept's.
    errors : parent or float
        A parent of one column, independent of `X`, or the standard deviation of normal errors.

    Examples
    --------
    >>> from scipy import stats
    >>> line = rs.Linear(stats.uniform(0, 10), [1, 2], stats.t(5))
    >>> line
    Linear(uniform(loc=0, scale=10), [1, 2], t(df=5))
    >>> rs.simulate(line, rs.ols, 30, rng=1).sampling_distribution.mean(axis=1).round(1)
    array([1., 2.])
    """

    def __init__(self, X: Any, coefficients: Any, errors: Any) -> None:
        self.coefficients = _finite(coefficients, "coefficients")
        if self.coefficients.ndim != 1 or self.coefficients.size < 2:
            raise ValueError("coefficients must be a list of the intercept and then the slopes.")
        self.coefficients.flags.writeable = False
        if not is_parent(X):
            _finite(X, "X")
            X = copy.deepcopy(X) if hasattr(X, "to_numpy") else np.array(numbers_of(X, "X"))
        if not is_parent(errors) and (errors := real(errors, "errors")) < 0:
            raise ValueError(f"errors must be a parent or a standard deviation, not {errors}.")
        labels = list(coefficients.keys()) if hasattr(coefficients, "keys") else []
        self._terms = None if labels == list(range(len(labels))) else labels[1:]
        # One public tuple, so that a checkpoint's fingerprint reaches any functions in it.
        self.arguments = X, self.coefficients, errors
        self.as_parent("Linear")

    @property
    def X(self) -> Any:
        return self.arguments[0]

    @property
    def errors(self) -> Any:
        return self.arguments[2]

    def __repr__(self) -> str:
        return called("Linear", *self.arguments)

    def rvs(self, size: int | None = None, random_state: Any = None) -> tuple[Array, Array]:
        """Draw one data set as arrays ``(X, y)``. With a fixed `X`, `size` may be left out."""
        model = self.as_parent("Linear")
        size = whole(model.rows if size is None and model.rows else size, "size", 1, MOST_ROWS)
        table = model.generate(key_of(random_state), 0, 1, size)
        return table[0] if np.ndim(model.design(size)) == 1 else table[:-1].T, table[-1]

    def as_parent(self, name: str) -> "LinearModel":
        X, coefficients, errors = self.arguments
        if not is_parent(X):
            predictors: list[Parent] = [_fixed(X)]
        elif isinstance(X, tuple | list):
            predictors = [parent_of(each, f"X[{j}]") for j, each in enumerate(X)]
        else:
            predictors = [parent_of(X, "X")]
        if isinstance(errors, float):
            errors = normal(errors, "errors")
        model = LinearModel(
            coefficients.size,
            name,
            predictors,
            np.zeros(len(predictors), np.int64),
            coefficients,
            parent_of(errors, "errors"),
            0 if is_parent(X) else len(X),
            self._terms,
        )
        if not any(isinstance(part, Generated | LinearModel) for part in model.parts()):
            model.design(model.rows or 2)  # a function is only ever asked for the size wanted
        return model


def _finite(values: Any, name: str) -> Array:
    array = np.array(numbers_of(values, name), np.float64)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds missing or infinite values.")
    return array


class _Fixed(Parent):
    """The same rows in every data set."""

    table: Floats2
    given: Any

    def tile(self, size: int) -> int:
        return 1

    def example(self, size: int) -> tuple[Any, ...]:
        return (copy.deepcopy(self.given),)

    @kernel
    def draw(self, key: Key, start: int, count: int, size: int, out: Floats2) -> None:
        for r in range(count):
            copy_columns(self.table, 0, size, out, r * size)


def _fixed(X: Any) -> _Fixed:
    table = _finite(X, "X")
    if table.ndim not in (1, 2) or table.size == 0:
        raise ValueError(f"X must be a parent, a vector or a matrix, not of shape {table.shape}.")
    return _Fixed(np.ascontiguousarray(np.atleast_2d(table.T)), X)


def _example(parent: Parent, size: int) -> tuple[Any, ...]:
    return parent.returned(size) if isinstance(parent, Generated) else parent.example(size)


def _width(arrays: tuple[Any, ...]) -> int:
    return sum(np.shape(array)[1] if np.ndim(array) == 2 else 1 for array in arrays)


class LinearModel(Joint):
    """Its columns are those of the `predictors`, in turn, and then the response."""

    predictors: list[Parent]
    widths: Ints  # of the predictors, which are zero until `design` has seen them
    coefficients: Floats
    errors: Parent
    rows: int  # of fixed predictors, or 0
    terms: list[Any] | None  # the labels of the slopes
    columns: list[Any] | None = None  # the names in a frame of predictors

    def parts(self) -> list[Parent]:
        return [*self.predictors, self.errors]

    def is_python(self) -> bool:
        return any(part.is_python() for part in self.parts())

    def tile(self, size: int) -> int:
        self._check(size)
        return max(part.tile(size) for part in self.parts())

    def example(self, size: int) -> tuple[Any, ...]:
        return self.design(size), self.generate(Key(0, 0), 0, 1, size)[-1]

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        self._check(size)
        return super().generate(key, start, count, size)

    def _check(self, size: int) -> None:
        if self.rows not in (0, size):
            raise ValueError(f"{self.name} has a fixed X of {self.rows} rows, not of {size}.")
        if not self.widths.all():
            self.design(size)

    def design(self, size: int) -> Any:
        """Give the predictors of one data set as one argument, and check the model against it."""
        examples = [_example(parent, size) for parent in self.predictors]
        widths, arrays = list(map(_width, examples)), sum(examples, ())
        if sum(widths) + 1 != self.width:
            raise ValueError(
                f"coefficients has {self.width} values, but needs {sum(widths) + 1}: the intercept "
                f"and a slope for each of the {sum(widths)} column(s) of X."
            )
        if _width(_example(self.errors, size)) != 1:
            raise ValueError("errors must be a parent of one column.")
        X: Any = arrays[0] if len(arrays) == 1 else np.column_stack(arrays)
        self.columns = list(X.columns) if is_frame(X) else None
        if self.columns and self.terms not in (None, self.columns):
            raise ValueError(f"coefficients has slopes for {self.terms}, but X has {self.columns}.")
        self.widths[:] = widths
        return X

    @kernel
    def draw(self, key: Key, start: int, count: int, size: int, out: Floats2) -> None:
        if out.shape[0] != self.width:
            self.refuse_width()
        filled = 0
        for j in range(len(self.predictors)):
            own = out[filled : filled + self.widths[j]]
            self.predictors[j].draw(fold(key, j + 1), start, count, size, own)
            filled += self.widths[j]
        response = out[filled : filled + 1]
        self.errors.draw(fold(key, 0), start, count, size, response)
        add_combination(self.coefficients[0], self.coefficients[1:], out, response)
        if not is_within(response, LARGEST):
            self.refuse_values()
