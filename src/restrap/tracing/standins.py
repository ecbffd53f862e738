"""Stand-ins for NumPy's arrays and for numbers, which build expressions as they are used.

Expressions are all float64. A stand-in keeps the type that the real value would have, and guards
or refuses whatever float64 would get differently.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from restrap.formulas.classical import Subset
from restrap.formulas.expressions import ONE, ZERO, Expression, column, expression, where
from restrap.tracing import ufuncs
from restrap.tracing.recording import LARGEST_WHOLE, Untraceable, current, insist, observe, require
from restrap.tracing.rounding import is_clear_of, is_own_quantile, is_rounded

BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(float)
PYTHON_TYPES = {bool: BOOL, int: INT, float: FLOAT}
MOST_NUMBERS = 256  # in an array that is traced element by element
METHODS: dict[str, Callable[..., Any]] = {}  # of arrays, filled in by `numpy_rules`
OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"},
    **{"floordiv": "floor_divide", "mod": "remainder"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
}
OPERATORS_WITHOUT_REFLECTION = {
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
    **{"eq": "equal", "ne": "not_equal"},
    **{"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"},
}


class Opaque:
    """Something that may be passed around, but stops the trace if it is used in any way."""

    __array_ufunc__ = None  # makes NumPy's operators defer to ours

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def _refuse(self, *args: Any, **keywords: Any) -> NoReturn:
        raise Untraceable(self._reason)

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":  # which `inspect` asks any object for
            raise AttributeError(name)
        self._refuse()


for _name in (
    *("call", "bool", "int", "float", "index", "round", "hash", "repr", "format", "array"),
    *("len", "iter", "contains", "getitem", "setitem", "enter", "exit"),
    *OPERATORS_WITHOUT_REFLECTION,
    *(side + name for name in OPERATORS for side in ("", "r")),
):
    setattr(Opaque, f"__{_name}__", Opaque._refuse)


class StandIn(Opaque):
    _reason = "A value that differs between resamples is needed as a plain one."

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        insist(name in METHODS, f"The attribute `{name}` is not traced.")
        return METHODS[name](self) if name == "T" else functools.partial(METHODS[name], self)

    def __matmul__(self, other: Any) -> Any:
        return METHODS["dot"](self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return METHODS["dot"](other, self)


class Value(StandIn):
    """A stand-in with one expression. If `python`, it is Python's own int, float or bool."""

    def __init__(
        self, value: Expression, type: np.dtype, mask: Expression = ONE, python: bool = False
    ) -> None:
        self.expression, self.type, self.mask, self.python = value, type, mask, python

    def like(self, value: Expression, type: np.dtype) -> "Value":
        return self.__class__(value, type, self.mask)

    @property
    def truth(self) -> Expression:
        return self.expression if self.type == BOOL else call("not_equal", self, 0).expression


class Number(Value):
    ndim, size, shape = 0, 1, ()

    def __getitem__(self, key: Any) -> Any:
        return Numbers(cells_of(self))[key]

    def __bool__(self) -> bool:
        truth = self.truth
        taken = bool(observe(truth))
        require(truth if taken else ONE - truth)
        current.get().branches.append(truth)
        return taken

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return Number(cast(call("rint", self), INT).expression, INT, python=True)
        if self.python:  # Python rounds the exact decimal, which differs only beside a half
            current.get().rewritten.add(self.expression)
        rounded = METHODS["round"](self, digits)
        return Number(rounded.expression, rounded.type, python=self.python)


class Rows(Value):
    """A one-dimensional array, with a value for each row of a sample that is in the `mask`.

    A view of it is the same object, and so sees a change in place.
    """

    _reason = "The rows are used one by one, by their order, or as a plain array."
    ndim = 1

    @property
    def subset(self) -> Subset:
        return Subset(self.expression, self.mask)

    @property
    def size(self) -> Number:
        return Number(self.subset.size, INT, python=True)

    @property
    def shape(self) -> tuple[Number]:
        return (self.size,)

    def filled(self, value: Value) -> "Rows":
        """Give these rows with other values, which may be one number."""
        made = value.expression
        if made.sample is None:
            made = where(column(0, self.expression.sample or 0), made, made)
        return Rows(made, value.type, self.mask)

    def __getitem__(self, key: Any) -> Any:
        given = key if type(key) is tuple else (key,)
        keys = [each for each in given if not is_everything(each)]
        if not keys:
            return self
        if len(keys) == 1 and keys[0] is None:
            return METHODS["_upright"](self, int(given[-1] is not None or len(given) == 1))
        key = keys[0].chosen if isinstance(keys[0], Positions) else keys[0]
        insist(len(keys) == 1 and isinstance(key, Rows | np.ndarray), self._reason)
        _, chosen = lined_up(self, key)
        insist(chosen.type == BOOL, self._reason)
        return Rows(self.expression, self.type, self.mask * chosen.expression)

    def __setitem__(self, key: Any, value: Any) -> None:
        part = self[key]
        new = cast(part.filled(lined_up(part, value)[1]), self.type).expression
        self.expression = new if part is self else where(part.mask, new, self.expression)
        current.get().assigns = True


def is_everything(key: Any) -> bool:
    whole = type(key) is slice and key.start is None and key.stop is None and key.step is None
    return whole or key is Ellipsis


class Positions(Opaque):
    """The numbers of the rows that a condition has `chosen`, which serve only as an index."""

    def __init__(self, condition: Any) -> None:
        super().__init__(Rows._reason)
        self.chosen = cast(lined_up(condition)[0], BOOL)
        self.size = Number(self.chosen.subset.sum(), INT, python=True)


class Joined(StandIn):
    """Arrays of rows, end to end. Arithmetic and reductions work through its `parts`."""

    _reason = "Joined samples are used for more than arithmetic, sums and extremes."
    ndim = 1

    def __init__(self, parts: Sequence[Any]) -> None:
        insist(all(isinstance(part, Rows) for part in parts), self._reason)
        self.type = np.result_type(*(part.type for part in parts))
        self.parts: list[Any] = [cast(part, self.type) for part in parts]
        self.size = sum(part.size for part in parts)
        self.shape = (self.size,)

    def __getitem__(self, key: Any) -> Any:
        """Take a mask, or a slice that ends where the parts do, as in ``pooled[: len(x)]``."""
        key = key[1] if type(key) is tuple and len(key) == 2 and key[0] is Ellipsis else key
        if isinstance(key, Joined):
            return Joined([part[own] for part, own in zip(self.parts, key.parts, strict=True)])
        insist(type(key) is slice and key.step is None, self._reason)
        edges = [ZERO, *itertools.accumulate(part.size.expression for part in self.parts)]
        ends = [None if end is None else lift(end).expression for end in (key.start, key.stop)]
        insist(set(ends) <= {None, *edges}, self._reason)
        parts = self.parts[slice(*(end and edges.index(end) for end in ends))]
        return parts[0] if len(parts) == 1 else Joined(parts)


class Numbers(StandIn):
    """A small array of fixed shape, such as a covariance matrix.

    `cells` holds each `Number`. It is an array of objects, which NumPy itself can rearrange.
    """

    def __init__(self, cells: np.ndarray) -> None:
        insist(0 < cells.size <= MOST_NUMBERS, "An array is empty, or long and not of rows.")
        numbers = [lift(each) for each in cells.flat]
        self.type = np.result_type(*{each.type for each in numbers})
        if any(each.python or each.type != self.type for each in numbers):
            alike = (Number(each.expression, self.type) for each in numbers)
            cells = np.fromiter(alike, object).reshape(cells.shape)
        self.cells, self.shape, self.size, self.ndim = cells, cells.shape, cells.size, cells.ndim

    @property
    def parts(self) -> list[Number]:
        return list(self.cells.flat)

    def tolist(self) -> Any:
        return [each.tolist() for each in self] if self.ndim > 1 else [each.item() for each in self]

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        found: Any = self.cells[key]
        return found if isinstance(found, Number) else Numbers(found)

    def __setitem__(self, key: Any, value: Any) -> None:
        places = np.arange(self.size).reshape(self.shape)[key]
        new = cells_of(broadcast(lambda each: cast(each, self.type), value))
        self.cells.flat[places.ravel()] = np.broadcast_to(new, places.shape).flatten()
        current.get().assigns = True


def cells_of(value: Any) -> np.ndarray:
    """Give a number, or an array or nested lists of them, as an array of stand-ins."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        insist(len(value) <= MOST_NUMBERS, "A long array is used apart from the rows.")
        current.get().step()
        return np.stack([cells_of(each) for each in value])
    if isinstance(value := lift(value), Numbers):
        return value.cells
    insist(isinstance(value, Number), "Arrays of rows are stacked.")
    return np.fromiter([value], object).reshape(())


class Fixed(np.ndarray):
    """An array that the function reads from outside. It can be indexed by a mask of rows."""

    def __getitem__(self, key: Any) -> Any:
        return lined_up(self, key)[0][key] if isinstance(key, Rows) else super().__getitem__(key)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(Fixed)


def is_real(type: np.dtype) -> bool:
    return type.kind in "biuf" and type.itemsize <= 8


def lift(value: Any) -> Any:
    """Give the stand-in for a constant, or for a list of numbers. A stand-in is its own."""
    if isinstance(value, StandIn):
        return value
    if isinstance(value, Opaque):
        value._refuse()
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return Numbers(cells_of(value))
    python = type(value) in PYTHON_TYPES
    if not (python or (isinstance(value, np.generic | np.ndarray) and is_real(value.dtype))):
        raise Untraceable(f"A {type(value).__name__} is used where a real number is needed.")
    kind = PYTHON_TYPES[type(value)] if python else value.dtype
    insist(kind.kind == "f" or abs(int(value)) <= LARGEST_WHOLE, "An integer is too large.")
    return Number(expression(value), kind, python=python)


def lined_up(*values: Any) -> list[Any]:
    """Lift values that are used row by row, together with at least one `Rows`."""
    rows = next((value for value in values if isinstance(value, Rows)), None)
    if rows is None:
        raise Untraceable("The function needs rows here.")
    lifted = []
    for value in values:
        if isinstance(value, Rows):
            same = value.mask is rows.mask and value.expression.sample == rows.expression.sample
            insist(same, "Rows of different samples or subsets are matched by position.")
        elif isinstance(value, Numbers):
            insist(value.shape in ((), (1,)), "Results are matched with rows by position.")
            (value,) = value.parts
        elif isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
            array = np.asarray(value)
            insist(rows.mask is ONE and is_real(array.dtype), "An array does not match the rows.")
            value = Rows(current.get().line_up(array, rows.expression), array.dtype)
        lifted.append(lift(value))
    return lifted


def broadcast(function: Callable[..., Value], *values: Any) -> Any:
    """Apply a function of `Value`s element by element."""
    if joined := [value for value in values if isinstance(value, Joined)]:
        insist(all(isinstance(lift(v), Joined | Number) for v in values), Joined._reason)
        count = len(joined[0].parts)
        operands = (v.parts if isinstance(v, Joined) else [v] * count for v in values)
        return Joined([broadcast(function, *each) for each in zip(*operands, strict=True)])
    if any(isinstance(value, Rows) for value in values):
        return function(*lined_up(*values))
    parts = [lift(value) for value in values]
    if all(isinstance(part, Number) for part in parts):
        return function(*parts)
    arrays = np.broadcast_arrays(*map(cells_of, parts))
    results = map(function, *(array.flat for array in arrays))
    return Numbers(np.fromiter(results, object).reshape(arrays[0].shape))[()]


def call(name: str, *values: Any, operator: bool = False) -> Any:
    """Apply a ufunc, or `where`. An `operator` on Python's own numbers keeps Python's rules."""
    for value in values:
        if own_rule := getattr(type(value), "_ufunc", None):
            return own_rule(value, name, *values)
    return broadcast(functools.partial(_call, name, operator), *values)


def require_fit(value: Expression, type: np.dtype, mask: Expression = ONE) -> None:
    """Guard against an integer that wraps round in its type, or that float64 cannot hold."""
    limits = np.iinfo(type)
    require(value >= max(limits.min, -LARGEST_WHOLE), mask)
    require(value <= min(limits.max, LARGEST_WHOLE), mask)


def insist_on_double(type: np.dtype) -> None:
    if type.kind == "f" and type != FLOAT:
        raise Untraceable(f"Arithmetic in {type} rounds differently. Convert to float64 first.")


@functools.cache
def _types(name: str, *given: Any) -> tuple[np.dtype, ...]:
    """Give the types in which NumPy takes each operand, and the type of its result."""
    if name == "where":
        chosen = np.result_type(*(t() if isinstance(t, type) else t for t in given[1:]))
        return BOOL, chosen, chosen, chosen
    if name.startswith("logical"):
        return (BOOL,) * (len(given) + 1)
    if all(isinstance(t, type) for t in given):
        given = tuple(PYTHON_TYPES[t] for t in given)
    return getattr(np, name).resolve_dtypes((*given, None))


def _given_type(value: Value, python: bool, name: str) -> Any:
    """Python's numbers take the precision of the other operand, and its booleans are integers."""
    if not value.python or (value.type == BOOL and (not python or name.startswith("bitwise"))):
        return value.type
    return float if value.type == FLOAT else int


def _converted(value: Value, type: np.dtype) -> Expression:
    """Give an operand as a ufunc takes it."""
    if type == BOOL:
        return value.truth
    if value.python and type != FLOAT and type != INT:
        if type.kind != "f":
            require_fit(value.expression, type)
        elif value.expression.operation == "constant":
            return expression(type.type(value.expression.detail))
        else:
            insist_on_double(type)
    return value.expression


def _call(name: str, operator: bool, *values: Value) -> Value:
    current.get().step()
    python = operator and all(value.python for value in values)
    *inputs, result = _types(name, *(_given_type(value, python, name) for value in values))
    operands = [_converted(value, type) for value, type in zip(values, inputs, strict=True)]
    rows = next((value for value in values if isinstance(value, Rows)), None)
    mask = ONE if rows is None else rows.mask
    if result != BOOL and name.startswith("bitwise"):  # traced for labels that are 0 or 1
        for each in operands:
            require((each >= 0) * (each <= 1), mask)
    if result == BOOL or name.startswith("bitwise"):
        name = ufuncs.ON_BOOLEANS.get(name, name)
    insist(name in ufuncs.FORMULAS, "Bitwise arithmetic on integers is not traced.")
    made = ufuncs.FORMULAS[name](*operands)

    if name not in ufuncs.SELECTIONS and name != "absolute":
        insist_on_double(result)
    if name == "reciprocal":
        insist(result == FLOAT, "The reciprocal of an integer is not traced.")
        current.get().assigns = True
    if result.kind in "iu" and name not in ufuncs.SELECTIONS:
        if name == "power":
            insist(values[0].type != BOOL, "The type of a boolean's power varies with NumPy.")
            require(operands[1] >= 0, mask)
            made = ufuncs.FORMULAS["rint"](made) if made.operation == "power" else made
        if not python or name in ("multiply", "power"):
            require_fit(made, result, mask)
    if name in ufuncs.REWRITTEN and made is not operands[0] * operands[0]:
        current.get().rewritten.add(made)
    if python and name in ("divide", "power"):
        require(abs(made) < np.inf)  # where NumPy gives inf or NaN, Python raises
    if name == "arctanh" and is_rounded(operands[0]):  # of a perfect correlation, it is 18 or inf
        require(abs(operands[0]) < 1 - 1e-7, mask)
    if name in ufuncs.JUMPS:
        _guard_jump(name, values, operands, mask)
    number = Number(made, result, python=python)
    return number if rows is None else rows.filled(number)


def _guard_jump(
    name: str, values: Sequence[Value], operands: Sequence[Expression], mask: Expression
) -> None:
    first, last = operands[0], operands[-1]
    if name in ufuncs.COMPARISONS and (
        is_own_quantile(first, last, mask) or is_own_quantile(last, first, mask)
    ):
        return
    rounded = any(value.type.kind == "f" and is_rounded(value.expression) for value in values)
    if rounded or name in ufuncs.DIVISIONS:
        safe = is_clear_of(first, ufuncs.JUMPS[name](*operands))
        if name in ufuncs.DIVISIONS:
            # NumPy divides exactly, as in 1 // 0.1 == 9. For whole numbers, so does the formula.
            x, y = operands
            whole = ufuncs.equal(ufuncs.floor(x), x) * ufuncs.equal(ufuncs.floor(y), y)
            safe = safe if rounded else ufuncs.maximum(safe, whole)
            require((abs(x) + abs(y) <= LARGEST_WHOLE) * ufuncs.nonzero(y), mask)
        require(safe, mask)


def cast(value: Value, type: np.dtype) -> Value:
    insist(is_real(type), f"The type {type} is not traced.")
    if type == BOOL:
        return value.like(value.truth, type)
    if not np.can_cast(value.type, type):
        insist_on_double(type)
        value = call("trunc", value) if value.type.kind == "f" else value
        require_fit(value.expression, type, value.mask)
    return value.like(value.expression, type)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(*values: Any) -> Any:
        if isinstance(values[0], Number) and isinstance(values[-1], list | tuple):
            raise Untraceable("An operator joins a number and a list.")
        return call(name, *(values[::-1] if reflected else values), operator=True)

    return method


def assign(target: Any, result: Any) -> Any:
    """Store the result of a ufunc in an array, as its `out` does."""
    insist(isinstance(target, Rows | Numbers), "This array cannot be changed in place.")
    insist(np.can_cast(result.type, target.type, "same_kind"), "A result does not fit its array.")
    target[...] = result
    return target


def _in_place(name: str) -> Callable[..., Any]:
    return lambda target, other: assign(target, call(name, target, other))


for _name, _ufunc in (OPERATORS | OPERATORS_WITHOUT_REFLECTION).items():
    setattr(StandIn, f"__{_name}__", _operator(_ufunc))
for _name, _ufunc in OPERATORS.items():
    setattr(StandIn, f"__r{_name}__", _operator(_ufunc, reflected=True))
    for _class in (Rows, Joined, Numbers):
        setattr(_class, f"__i{_name}__", _in_place(_ufunc))
