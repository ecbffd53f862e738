"""How restrap's code is compiled, cached and composed.

`kernel` is a loop that Python may call. `inline` is a piece of such a loop. `jitable` strings
kernels together: from Python it runs as Python, so only the kernels on the path taken are
compiled, and inside compiled code it is compiled too. `generic` picks a method by the class of a
NamedTuple, in both worlds.
"""

import contextlib
import functools
import hashlib
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy.typing as npt
from numba.core.caching import FunctionCache, NullCache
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
    compiled = filter(
        re.compile(rb"import numba|NamedTuple|@\w*(kernel|inline|jitable)").search, sources
    )
    return hashlib.sha256(b"".join(compiled)).hexdigest()


class _Cache(NullCache):
    """A disk cache with one file for each version of the source, signature and CPU.

    Numba keeps a function's signatures in one index, which processes that save at the same time
    can leave pointing at each other's code.
    """

    def __init__(self, function: Any) -> None:
        self.function = function

    def _file(self, signature: Any, context: Any) -> Any:
        pickle.dumps(signature)  # fails for the local classes that wrap users' functions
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


def kernel(function: F, **flags: Any) -> F:
    """Compile on first use, release the GIL while running, and keep the code on disk."""
    dispatcher = numba.njit(nogil=True, **_FLAGS, **flags)(function)
    dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def bare_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so can take views without counting references."""
    return kernel(function, _nrt=False)


def inline(function: F) -> F:
    """A piece of a kernel. It allocates nothing, returns no array and costs no call."""
    return cast(F, register_jitable(forceinline=True, _nrt=False, **_FLAGS)(function))


def jitable(function: F) -> F:
    """Leave a function as Python, and let compiled code call it too."""
    return cast(F, register_jitable(**_FLAGS)(function))


def generic(declaration: F, **flags: Any) -> F:
    """Make `name(value, ...)` call the method `name` of the NamedTuple `value`."""
    name = declaration.__name__

    @functools.wraps(declaration)
    def call(value: Any, *args: Any) -> Any:
        return getattr(value, name)(*args)

    def choose(*types: Any) -> Any:
        method = getattr(types[0].instance_class, name)
        return getattr(method, "py_func", method)

    overload(call, jit_options=_FLAGS | flags, strict=False)(choose)
    return cast(F, call)


def inline_generic(declaration: F) -> F:
    """A `generic` whose methods are pieces of a kernel, as with `inline`."""
    return generic(declaration, forceinline=True, _nrt=False)
