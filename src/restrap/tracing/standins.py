"""Stand-ins for NumPy's arrays and for numbers, which build expressions as they are used.

Expressions are all float64. A stand-in keeps the type that the real value would have, and guards
or refuses whatever float64 would get differently.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from restrap.formulas.classical import Subset
from restrap.formulas.expressions import ONE, Expression, expression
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
        return functools.partial(METHODS[name], self)

    def __matmul__(self, other: Any) -> Any:
        return METHODS["dot"](self, other)

    __rmatmul__ = __matmul__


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
    def __bool__(self) -> bool:
        truth = self.truth
        taken = bool(observe(truth))
        require(truth if taken else ONE - truth)
        current.get().branches.append(truth)
        return taken

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return Number(cast(call("rint", self), INT).expression, INT, python=True)
        insist(not self.python, "Python's rounding to decimal places is not traced.")
        return METHODS["round"](self, digits)


class Rows(Value):
    """A one-dimensional array, with a value for each row of a sample that is in the `mask`."""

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

    def __getitem__(self, key: Any) -> "Rows":
        if type(key) is tuple and len(key) == 2 and key[0] is Ellipsis:
            key = key[1]
        insist(isinstance(key, Rows | np.ndarray), self._reason)
        _, chosen = lined_up(self, key)
        insist(chosen.type == BOOL, self._reason)
        return Rows(self.expression, self.type, self.mask * chosen.expression)


class Numbers(StandIn):
    """A small array of fixed shape, such as a covariance matrix. `cells` holds each `Number`."""

    def __init__(self, items: Sequence[Any], shape: tuple[int, ...] | None = None) -> None:
        insist(len(items) <= MOST_NUMBERS, "A long array is used apart from the rows.")
        parts = [lift(item) for item in items]
        insist(not any(isinstance(p, Rows) for p in parts), "Arrays of rows are stacked.")
        shapes = {p.shape if isinstance(p, Numbers) else () for p in parts}
        insist(len(shapes) == 1, "An array is empty or ragged.")
        flat = [c for p in parts for c in (p.cells.flat if isinstance(p, Numbers) else [p])]
        self.type = np.result_type(*{each.type for each in flat})
        self.shape: tuple[int, ...] = (len(parts), *shapes.pop()) if shape is None else shape
        self.size, self.ndim = len(flat), len(self.shape)
        cells = (Number(each.expression, self.type) for each in flat)
        self.cells: np.ndarray = np.fromiter(cells, object).reshape(self.shape)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        found: Any = self.cells[key]
        return found if isinstance(found, Number) else Numbers(list(found.flat), found.shape)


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
        current.get().step()
        return Numbers(list(value))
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
            insist(value.shape == (1,), "An array of results is matched with rows by position.")
            value = value[0]
        elif isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
            array = np.asarray(value)
            insist(rows.mask is ONE and is_real(array.dtype), "An array does not match the rows.")
            value = Rows(current.get().line_up(array, rows.expression), array.dtype)
        lifted.append(lift(value))
    return lifted


def broadcast(function: Callable[..., Value], *values: Any) -> Any:
    """Apply a function of `Value`s element by element."""
    if any(isinstance(value, Rows) for value in values):
        return function(*lined_up(*values))
    parts = [lift(value) for value in values]
    if not any(isinstance(part, Numbers) for part in parts):
        return function(*parts)
    grid = np.broadcast(
        *(
            p.cells if isinstance(p, Numbers) else np.fromiter([p], object).reshape(())
            for p in parts
        )
    )
    cells = grid if len(parts) > 1 else ((cell,) for cell in parts[0].cells.flat)
    return Numbers([function(*operands) for operands in cells], grid.shape)


def call(name: str, *values: Any, operator: bool = False) -> Any:
    """Apply a ufunc, or `where`. An `operator` on Python's own numbers keeps Python's rules."""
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
    if result == BOOL:
        name = ufuncs.ON_BOOLEANS.get(name, name)
    insist(name in ufuncs.FORMULAS, "Bitwise arithmetic on integers is not traced.")
    made = ufuncs.FORMULAS[name](*operands)
    rows = next((value for value in values if isinstance(value, Rows)), None)
    insist(rows is None or made.sample is not None, "An array does not depend on the data.")
    mask = ONE if rows is None else rows.mask

    if name not in ufuncs.SELECTIONS and name != "absolute":
        insist_on_double(result)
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
    if name in ufuncs.JUMPS:
        _guard_jump(name, values, operands, mask)
    return Number(made, result, python=python) if rows is None else Rows(made, result, mask)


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


def _in_place(*values: Any) -> NoReturn:
    raise Untraceable("An array is changed in place.")


for _name, _ufunc in (OPERATORS | OPERATORS_WITHOUT_REFLECTION).items():
    setattr(StandIn, f"__{_name}__", _operator(_ufunc))
for _name, _ufunc in OPERATORS.items():
    setattr(StandIn, f"__r{_name}__", _operator(_ufunc, reflected=True))
for _name in ("setitem", *(f"i{name}" for name in OPERATORS)):
    setattr(Rows, f"__{_name}__", _in_place)
    setattr(Numbers, f"__{_name}__", _in_place)
