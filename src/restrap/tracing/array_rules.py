"""What NumPy's functions that make, copy and rearrange arrays mean for stand-ins."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.formulas.expressions import apply, column
from restrap.tracing.recording import current, insist, require
from restrap.tracing.standins import (
    FLOAT,
    METHODS,
    Joined,
    Number,
    Numbers,
    Opaque,
    Rows,
    StandIn,
    broadcast,
    cast,
    cells_of,
    lift,
)

Rule = Callable[..., Any]
_NEW_AXES = "An array of rows is given further axes."


class Stacked(StandIn):
    """A matrix of `variables`, which lie along `axis`. It can be reduced, or given to `cov`."""

    _reason = "Arrays of rows are stacked."

    def __init__(self, variables: Any, axis: int = 0) -> None:
        self.variables, self.axis = Joined(list(variables)).parts, range(2)[axis]
        for each in self.variables[1:]:
            if (size := each.size.expression) is not self.variables[0].size.expression:
                require(apply("equal", size, self.variables[0].size.expression))

    @property
    def T(self) -> "Stacked":
        return Stacked(self.variables, 1 - self.axis)


def has_rows(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(each, Rows | Joined) for each in items)


def array(a: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = None) -> Any:
    if isinstance(a, list | tuple) and has_rows(a):
        return Stacked([array(each, dtype) for each in a])
    a = lift(a)
    type = a.type if dtype is None else np.dtype(dtype)
    if copy or type != a.type:
        a = broadcast(lambda value: cast(value, type), a)
    return Numbers(cells_of(a)) if isinstance(a, Number) else a


asarray = functools.partial(array, copy=None)


def astype(a: Any, dtype: Any, *, copy: bool = True) -> Any:
    return cast(a, np.dtype(dtype)) if isinstance(a, Number) else array(a, dtype, copy=copy)


def _filled(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = astype(lift(fill_value), lift(a).type if dtype is None else dtype)
    insist(isinstance(value, Number), "An array is filled with another.")
    return a.filled(value) if isinstance(a, Rows) else _full(lift(a).shape, value)


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    current.get().assigns = True
    return _filled(a, fill_value, dtype)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    """The shape is a constant, or that of a sample."""
    size = shape[0] if isinstance(shape, tuple) and len(shape) == 1 else shape
    if isinstance(size, Number) and size.expression.operation == "size":
        rows = Rows(column(0, size.expression.detail), lift(fill_value).type)
        return _filled(rows, fill_value, dtype)
    return array(Numbers(np.broadcast_to(cells_of(fill_value), shape)), dtype)


def _rearranging(real: Rule, of_rows: Rule | None = None) -> Rule:
    """Let NumPy itself rearrange an array of numbers, or a list of such arrays if it joins them."""

    def rule(a: Any, *args: Any, **keywords: Any) -> Any:
        if of_rows and has_rows(a):
            return of_rows(a, *args, **keywords)
        cells = [cells_of(each) for each in a] if real.__name__ in _JOINING else cells_of(a)
        return Numbers(real(cells, *args, **keywords))

    return rule


def _same(a: Any, *axes: Any) -> Any:
    """Give rows as they are, since they have only one axis, and no others to remove or move."""
    insist(isinstance(a, Rows | Joined) and set(axes) <= {0, -1, (-1,)}, _NEW_AXES)
    return a


def _joined(arrays: Any, axis: Any = 0) -> Joined:
    insist(axis in (0, -1, None), _NEW_AXES)
    return Joined([part for a in arrays for part in (a.parts if isinstance(a, Joined) else [a])])


class _Indexed(Opaque):
    """Stands for `np.r_` or `np.c_`, which take their arguments in square brackets."""

    def __init__(self, rule: Rule) -> None:
        super().__init__("A function is used as a value.")
        self._rule = rule

    def __getitem__(self, key: Any) -> Any:
        return self._rule(key if type(key) is tuple else [key])


_JOINING: dict[str, Rule] = {
    **dict.fromkeys(["concatenate", "hstack"], _joined),
    **dict.fromkeys(["stack", "vstack"], Stacked),
    "column_stack": functools.partial(Stacked, axis=1),
}
_OF_ROWS: dict[str, Rule | None] = {
    **_JOINING,
    **dict.fromkeys(["ravel", "reshape", "squeeze", "transpose", "moveaxis", "atleast_1d"], _same),
    **dict.fromkeys(["expand_dims", "diag", "diagonal"]),
}
RULES: dict[str, Rule] = {
    **{name: _rearranging(getattr(np, name), of_rows) for name, of_rows in _OF_ROWS.items()},
    **dict.fromkeys(["array", "copy"], array),
    **dict.fromkeys(["asarray", "asanyarray"], asarray),
    "ascontiguousarray": lambda a, dtype=None: _same(asarray(a, dtype)),
    "append": lambda arr, values: RULES["concatenate"]([ravel(arr), ravel(values)]),
    "astype": astype,
    "full_like": _full_like,
    "ones_like": lambda a, dtype=None: _filled(a, 1, dtype),
    "zeros_like": lambda a, dtype=None: _filled(a, 0, dtype),
    "size": lambda a, axis=None: lift(a).size if axis is None else lift(a).shape[axis],
    "shape": lambda a: lift(a).shape,
    "ndim": lambda a: lift(a).ndim,
}
ravel: Rule = RULES["ravel"]
# These are followed even for constant arguments, so that results can be stored in their arrays.
MAKERS: dict[str, Any] = {
    "full": _full,
    "ones": lambda shape, dtype=FLOAT: _full(shape, 1, dtype),
    **dict.fromkeys(["zeros", "empty"], lambda shape, dtype=FLOAT: _full(shape, 0, dtype)),
    "r_": _Indexed(RULES["hstack"]),
    "c_": _Indexed(RULES["column_stack"]),
}
METHODS.update(
    {name: RULES[name] for name in ("astype", "ravel", "squeeze", "transpose", "diagonal")},
    T=RULES["transpose"],
    copy=lambda a: astype(a, a.type),
    flatten=lambda a: array(ravel(a)),
    reshape=lambda a, *shape: RULES["reshape"](a, shape[0] if len(shape) == 1 else shape),
)
