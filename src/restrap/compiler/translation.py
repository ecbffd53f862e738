"""From a Python function to LLVM's language, by Numba's own stages.

`numba.njit` runs some thirty passes over each function and each of its callees, counts references,
and optimises and links at every level. Kernels need four stages, and take under half the time.
This module and `lowering` hold what leans on Numba's private classes, so look here first if a new
Numba fails.
"""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar, cast

import numba
from numba.core import callconv, cgutils
from numba.core.bytecode import ByteCode, FunctionIdentity
from numba.core.compiler import Flags
from numba.core.funcdesc import PythonFunctionDescriptor
from numba.core.interpreter import Interpreter, peep_hole_list_to_tuple
from numba.core.registry import cpu_target
from numba.core.ssa import reconstruct_ssa
from numba.core.targetconfig import ConfigStack
from numba.core.typeinfer import TypeInferer
from numba.extending import intrinsic

from restrap.compiler.lowering import BUILTINS, Library, Lowering, call_lowered, is_member

F = TypeVar("F", bound=Callable[..., Any])


class Translation(NamedTuple):
    descriptor: Any
    library: Library


@functools.cache
def context() -> Any:
    """Numba's target, without reference counts. Division by zero is as in NumPy."""
    target = cpu_target.target_context
    own = target.subtarget(
        enable_nrt=False,
        error_model=callconv.create_error_model("numpy", target),
        enable_boundscheck=bool(numba.config.BOUNDSCHECK),
    )
    # Finding how to lower an operation takes longer than lowering it.
    own.get_function = functools.cache(own.get_function)
    return own


class _Reader(Interpreter):
    def post_process(self, _: Any, code: Any) -> Any:
        """Kernels have no `with`, dicts or keywords, which Numba's other peepholes are for."""
        return peep_hole_list_to_tuple(code)


def _read(function: FunctionType) -> Any:
    """Give Numba's form of a function, in which each variable is assigned once."""
    identity = FunctionIdentity.from_function(
        FunctionType(function.__code__, BUILTINS | function.__globals__)
    )
    return reconstruct_ssa(_Reader(identity).interpret(ByteCode(identity)))


@functools.cache
def _resolve(function: Any, arguments: tuple[Any, ...]) -> Any:
    if getattr(function, "typing_key", function) is operator.getitem and is_member(*arguments):
        return arguments[0][arguments[1].literal_value](*arguments)
    return context().typing_context.resolve_function_type(function, arguments, {})


@functools.cache
def _type_of_function(function: Any) -> Any:
    context().typing_context.refresh()
    return context().typing_context.resolve_value_type(function)


class _Typing(TypeInferer):
    """Remembers what each call returns, since inference asks again until nothing changes."""

    def resolve_call(self, function: Any, arguments: Any, keywords: Any) -> Any:
        assert not keywords
        return _resolve(function, tuple(arguments))

    def resolve_value_type(self, statement: Any, value: Any) -> Any:
        if callable(value):
            return _type_of_function(value)
        return super().resolve_value_type(statement, value)


def translate(function: FunctionType, arguments: tuple[Any, ...], result: Any) -> Translation:
    """Translate for some types. If that of the result is None, it is inferred."""
    target, code = context(), _read(function)
    target.refresh()  # for what has been imported since
    quiet = SimpleNamespace(catch_warnings=lambda **_: contextlib.nullcontext())
    typing = _Typing(target.typing_context, code, quiet)
    with target.typing_context.callstack.register(target.target, typing, code.func_id, arguments):
        for position, (name, kind) in enumerate(zip(code.arg_names, arguments, strict=True)):
            typing.seed_argument(name, position, kind)
        if result is not None:
            typing.seed_return(result)
        typing.build_constraint()
        typing.propagate()
        variables, result, calls = typing.unify()
    descriptor = PythonFunctionDescriptor.from_specialized_function(
        code, variables, result, calls, target.mangler, inline=True, noalias=False, abi_tags=()
    )
    library = Library(target.codegen(), function.__qualname__)
    with target.push_code_library(library), ConfigStack().enter(Flags()):
        Lowering(target, library, descriptor, code).lower()
    return Translation(descriptor, library)


def intrinsic_type(count: int, typer: Callable[..., tuple[Any, Any]]) -> Any:
    """Type a function of so many arguments, which Numba casts to the signature from `typer`."""

    def definition(_: Any, *kinds: Any) -> Any:
        return typer(*kinds)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(f"argument{i}", kind) for i in range(count + 1)]
    definition.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return _type_of_function(intrinsic(definition))


class _Piece:
    def __init__(self, function: Any) -> None:
        self.__wrapped__ = function

    def __call__(self, *arguments: Any) -> Any:
        return self.__wrapped__(*arguments)

    def _typed(self, *kinds: Any) -> tuple[Any, Any]:
        descriptor, library = translate(self.__wrapped__, kinds, None)  # which Numba remembers

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            context.add_linking_libs([library])
            error = builder.function.args[1]
            status, result = call_lowered(context, builder, descriptor, arguments, error)
            with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
                builder.ret(status)
            return result

        return descriptor.restype(*kinds), emit

    @functools.cached_property
    def _numba_type_(self) -> Any:
        return intrinsic_type(self.__wrapped__.__code__.co_argcount, self._typed)


def inline(function: F) -> F:
    """Make a piece of a kernel, which takes any types and costs no call. Python can run it too."""
    return cast(F, _Piece(function))
