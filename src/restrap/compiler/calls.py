"""Kernels: functions with one signature, which Python and compiled code both call by pointer."""

import contextlib
import ctypes
import functools
import gc
import pkgutil
import sys
import typing
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from restrap.compiler import cache, codegen, words
from restrap.compiler.runtime import Arena, runtime
from restrap.compiler.translation import intrinsic_type
from restrap.compiler.words import WORD, Layout, Reference

F = TypeVar("F", bound=Callable[..., Any])

_idle: list[Arena] = []  # kept between calls, so that a small call touches no new memory


class once:
    """A cached property that takes no lock, which a fork could inherit. The first value stands."""

    def __init__(self, method: Callable[[Any], Any]) -> None:
        self.method = method

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.method.__name__, self.method(instance))


def emit_call(context: Any, builder: Any, cell: Any, signature: Any, arguments: Any) -> Any:
    """Call through a cell from compiled code, and pass on any exception."""
    result = signature.return_type
    size = max(len(words.codes(types.Tuple(signature.args))), len(words.codes(result)), 1)
    with builder.goto_entry_block():
        frame = builder.alloca(WORD, size)
    words.write(context, builder, frame, signature.args, arguments)
    code = builder.load(words.word_at(builder, cell, 0))
    callee = builder.inttoptr(code, codegen.ENTRY.as_pointer())
    status = builder.call(callee, [builder.ptrtoint(frame, WORD), cell])
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
        context.call_conv.return_exc(builder)
    if words.holds_memory(result):  # which the caller now has to release
        codegen.declared(builder, codegen.HOLDS, ir.VoidType())
    return words.read(context, builder, frame, result)


def records_in(kind: Any) -> list[Any]:
    if isinstance(kind, types.BaseTuple):
        return [record for part in kind for record in records_in(part)]
    kind = getattr(kind, "dtype", kind)
    return [kind.record] if isinstance(kind, Reference) else []


@functools.cache
def _announce() -> None:
    with contextlib.suppress(AttributeError, ValueError):  # it may be a logger, or closed
        if sys.stderr.isatty():
            print("restrap is compiling for this CPU, which it does only once.", file=sys.stderr)


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Numba makes millions of objects, and looking for cycles in them takes a tenth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Kernel:
    def __init__(self, function: Any, compiled: bool) -> None:
        self.function, self.compiled, self.owner = function, compiled, None
        self.__module__, self.__doc__ = function.__module__, function.__doc__
        self.name = f"{function.__module__}:{function.__qualname__}"
        self._cell = (ctypes.c_int64 * 2)()

    def __set_name__(self, owner: Any, name: str) -> None:
        self.owner = owner

    def __get__(self, record: Any, owner: Any = None) -> Any:
        if record is None:
            return self
        return MethodType(self if self.compiled else self.function, record)

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (self.name,)

    @once
    def signature(self) -> Any:
        hints = typing.get_type_hints(self.function, include_extras=True) | {"self": self.owner}
        names = self.function.__code__.co_varnames[: self.function.__code__.co_argcount]
        return words.type_of(hints["return"])(*[words.type_of(hints[name]) for name in names])

    def outline(self) -> tuple[str, list[Any]]:
        """Give what the code of a caller depends on, for `cache`."""
        kinds = types.Tuple([self.signature.return_type, *self.signature.args])
        return f"{self.name}{self.signature}", records_in(kinds)

    def _typed(self, *_: Any) -> tuple[Any, Any]:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            cell = codegen.symbol(builder, self.name)
            return emit_call(context, builder, cell, signature, arguments)

        return self.signature, emit

    @once
    def _numba_type_(self) -> Any:
        return intrinsic_type(self.function.__code__.co_argcount, self._typed)

    @property
    def symbol(self) -> int:
        """The address of its cell, which leads back to Python until the code is loaded."""
        with global_compiler_lock:
            if not self._cell[0]:
                self._callback = self._load_and_run if self.compiled else self._interpret
                self._cell[:] = [runtime().call_python, id(self._callback)]
        return ctypes.addressof(self._cell)

    def load(self) -> None:
        """Compile it or read it from the cache, unless that is done."""
        with global_compiler_lock:
            if self.symbol and self._cell[0] != runtime().call_python:
                return
            name = self.name.removeprefix("restrap.").replace(":", ".")
            stamp = cache.fingerprint(self.function, self)
            stored = cache.load(name, stamp)
            if stored is None:
                _announce()
                with _without_collections():
                    code, others = codegen.object_code(name, self.function, self.signature)
                cache.save(name, stamp, stored := " ".join(others).encode() + b"\n" + code)
            header, _, code = stored.partition(b"\n")
            for other in header.decode().split():
                binding.add_symbol(codegen.SYMBOL + other, pkgutil.resolve_name(other).symbol)
            linker = runtime().linker
            linker.add_object_file(binding.ObjectFileRef.from_data(code))
            linker.finalize_object()
            self._cell[0] = linker.get_function_address(name)

    def _load_and_run(self, frame: int) -> None:
        self.load()
        runtime().enter(frame, self._cell, runtime().arena())

    @once
    def _layouts(self) -> tuple[Layout, Layout]:
        result = Layout([self.signature.return_type])
        return Layout(self.signature.args, room=result.format.size), result

    def _interpret(self, address: int) -> None:
        """Run the function for a compiled caller. What it returns must outlive that caller."""
        arguments, result = self._layouts
        frame = arguments.memory.from_address(address)
        result.packed([self.function(*arguments.unpack(frame))], frame)

    @once
    def _enter(self) -> Any:
        self.load()
        return runtime().enter

    def __call__(self, *values: Any, arena: Arena | None = None) -> Any:
        """Run without the GIL. Arrays and records that it returns live in the `arena` given."""
        arguments, result = self._layouts
        frame = arguments.packed(values)
        if arena is not None:
            self._enter(frame, self._cell, arena.words)
            arena.trim()
            return result.unpack(frame)[0]
        try:
            arena = _idle.pop()
        except IndexError:
            arena = Arena()
        self._enter(frame, self._cell, arena.words)
        answer = _copied(result.unpack(frame)[0])
        arena.clear()
        _idle.append(arena)
        return answer


def _copied(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_copied, value))
    return value.copy() if type(value) is np.ndarray else value


def kernel(function: F) -> F:
    """Compile a function on its first call, for the types in its annotations."""
    return cast(F, Kernel(function, compiled=True))


def interpreted(function: F) -> F:
    """Let kernels call a method that stays in Python. The call takes the GIL."""
    return cast(F, Kernel(function, compiled=False))
