"""Calling functions that Numba compiled in its usual way, such as loops around users' code."""

import inspect
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted


def address_of(function: Any) -> int:
    """Find the machine code of an `@njit` function that has one signature."""
    (compiled,) = function.overloads.values()
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def is_parallel(function: Any, seen: frozenset[Any] = frozenset()) -> bool:
    """Say whether an `@njit` function, or one that it names, starts Numba's own threads."""
    if function.targetoptions.get("parallel"):
        return True
    found = inspect.getclosurevars(function.py_func)
    named = [*found.nonlocals.values(), *found.globals.values()]
    names = function.py_func.__code__.co_names
    named += [vars(each).get(name) for each in named if inspect.ismodule(each) for name in names]
    callees = {each for each in named if is_jitted(each)} - seen
    return any(is_parallel(each, seen | {function}) for each in callees)


@intrinsic
def call_numba(_: Any, address: Any, arguments: Any) -> Any:
    """Call a function that returns None, and turn what it raises into a Python exception."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, tuple(arguments)
        pointer = convention.get_function_type(types.none, kinds).as_pointer()
        status, _ = convention.call_function(
            builder,
            builder.inttoptr(values[0], pointer),
            types.none,
            kinds,
            cgutils.unpack_tuple(builder, values[1]),
        )
        with cgutils.if_unlikely(builder, status.is_error):
            python = context.get_python_api(builder)
            state = python.gil_ensure()
            convention.raise_error(builder, python, status)
            python.gil_release(state)
            convention.return_exc(builder)
        return context.get_dummy_value()

    return types.none(types.int64, arguments), emit
