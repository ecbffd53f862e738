"""How restrap's code is compiled, cached and composed.

`kernel` is a loop that Python may call. `inline` is a piece of such a loop. `jitable` strings
kernels together: from Python it runs as Python, so only the kernels on the path taken are
compiled, and inside compiled code it is compiled too. `generic` picks a method by the class of a
NamedTuple, in both worlds; its own body is the default.
"""

import contextlib
import functools
import hashlib
import io
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy.typing as npt
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types.misc import unliteral
from numba.extending import overload, register_jitable

Array = npt.NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# Division by zero gives NaN or an infinity, as in NumPy. There is no fastmath anywhere.
_FLAGS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Numba raises the first two when no folder can hold a cache.
_UNCACHEABLE = (RuntimeError, OSError, pickle.PicklingError, AttributeError)


@functools.cache
def _source_hash() -> str:
    """Fingerprint every module with compiled code, since Numba watches only the caller's file."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = re.compile(rb"@\w*(kernel|inline|jitable|generic)|def formula").search
    return hashlib.sha256(b"".join(filter(compiled, sources))).hexdigest()


class _OwnTypes(pickle.Pickler):
    """Refuses signatures that hold users' code, which may change without the cache knowing."""

    def reducer_override(self, value: Any) -> Any:
        is_tuple = isinstance(value, type) and issubclass(value, tuple)
        if is_tuple and not value.__module__.startswith(("restrap.", "numba.", "builtins")):
            raise pickle.PicklingError(value)
        return NotImplemented


class _Cache(NullCache):
    """A disk cache with one file for each version of the source, signature and CPU.

    Numba keeps a function's signatures in one index, which processes that save at the same time
    can leave pointing at each other's code.
    """

    def __init__(self, function: Any) -> None:
        self.function = function

    def _file(self, signature: Any, context: Any) -> Any:
        _OwnTypes(io.BytesIO()).dump(signature)
        build = (_source_hash(), str(signature), numba.__version__, numba.config.BOUNDSCHECK)
        digest = hashlib.sha256(repr((build, context.codegen().magic_tuple())).encode())
        twin = FunctionType(self.function.__code__, self.function.__globals__)
        twin.__qualname__ = f"{self.function.__qualname__}-{digest.hexdigest()[:24]}"
        return FunctionCache(twin)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(*_UNCACHEABLE):
            return self._file(signature, context).load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(*_UNCACHEABLE):
            self._file(signature, result.target_context).save_overload(signature, result)


class _Kernel(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Leave it all to the passes over the whole module, which would do this again."""
        module.data_layout = self._codegen._data_layout


class _Piece(_Kernel):
    """Code that only compiled code calls, and so needs no machine code of its own.

    Numba would optimise and assemble it, with all that it calls, once at every level of nesting.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        names = [v.name for v in self._get_module_for_linking().global_variables]
        stub = self._codegen._create_empty_module(self.name)
        for name in filter(re.compile("_ZN08NumbaEnv").match, names):  # which Numba will fill in
            environment = ir.GlobalVariable(stub, cgutils.voidptr_t, name)
            environment.linkage, environment.initializer = "common", cgutils.voidptr_t(None)
        self._final_module = binding.parse_assembly(str(stub))
        super()._finalize_final_module()


class _KernelCompiler(Compiler):
    library_class = _Kernel

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        library = self.library_class(target.codegen(), "restrap")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class _PieceCompiler(_KernelCompiler):
    library_class = _Piece


PIECE = _FLAGS | {"pipeline_class": _PieceCompiler}


def kernel(function: F, **flags: Any) -> F:
    """Compile on first use, release the GIL while running, and keep the code on disk."""
    options = _FLAGS | {"nogil": True, "pipeline_class": _KernelCompiler} | flags
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache, template = _Cache(function), dispatcher.get_call_template
    # Otherwise each constant that a compiled caller passes would get a copy of the kernel.
    dispatcher.get_call_template = lambda args, kws: template([*map(unliteral, args)], kws)
    return cast(F, dispatcher)


def bare_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so can take views without counting references."""
    return kernel(function, _nrt=False)


def brief_kernel(function: F) -> F:
    """A kernel that keeps the GIL, since getting it back could take longer than its work."""
    return kernel(function, nogil=False)


def inline(function: F) -> F:
    """A piece of a kernel. It allocates nothing, returns no array and costs no call."""
    return cast(F, register_jitable(forceinline=True, _nrt=False, **PIECE)(function))


def jitable(function: F) -> F:
    """Leave a function as Python, and let compiled code call it too."""
    return cast(F, register_jitable(**PIECE)(function))


def generic(declaration: F, **flags: Any) -> F:
    """Make `name(value, ...)` call the NamedTuple's method `name`, if it has one."""
    name = declaration.__name__

    @functools.wraps(declaration)
    def call(value: Any, *args: Any) -> Any:
        return getattr(type(value), name, declaration)(value, *args)

    def choose(*types: Any) -> Any:
        method = getattr(types[0].instance_class, name, declaration)
        return getattr(method, "py_func", method)

    overload(call, jit_options=PIECE | flags, strict=False)(choose)
    return cast(F, call)


def inline_generic(declaration: F) -> F:
    """A `generic` whose methods are pieces of a kernel, as with `inline`."""
    return generic(declaration, forceinline=True, _nrt=False)
