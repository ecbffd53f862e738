"""From a Python function to an object file, by way of Numba and LLVM.

This is the module that leans on Numba's private classes, so look here first if a new Numba fails.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NopythonTypeInference
from numba.extending import intrinsic, overload

from restrap.compiler import words
from restrap.compiler.runtime import runtime
from restrap.compiler.words import WORD

F = TypeVar("F", bound=Callable[..., Any])

ENTRY = ir.FunctionType(ir.IntType(32), [WORD, WORD])  # (frame, cell) -> status
HOLDS = "llvm.donothing"  # a call of this marks code that is given memory by another kernel
SYMBOL = "restrap:"  # the prefix of the kernels and records that an object file refers to


class _Unoptimised(JITCodeLibrary):
    """Holds a function as LLVM's input. Numba would optimise and assemble it at every level."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        stub = self._codegen._create_empty_module(self.name)
        for variable in self._get_module_for_linking().global_variables:
            if variable.name.startswith("_ZN08NumbaEnv"):  # which Numba insists on filling in
                environment = ir.GlobalVariable(stub, cgutils.voidptr_t, variable.name)
                environment.linkage, environment.initializer = "common", cgutils.voidptr_t(None)
        self._final_module = binding.parse_assembly(str(stub))
        super()._finalize_final_module()


@register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(NopythonTypeInference):
    """Lets a function return an array, which Numba forbids where it counts no references."""

    _name = "restrap_typing"

    def run_pass(self, state: Any) -> bool:
        target, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = target


class _Pipeline(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Unoptimised(target.codegen(), "restrap"), *rest)

    def define_pipelines(self) -> Any:
        (manager,) = super().define_pipelines()
        manager.passes = [
            (_Typing if each is NopythonTypeInference else each, name)
            for each, name in manager.passes
        ]
        manager.finalize()
        return [manager]


# Division by zero gives NaN or an infinity, as in NumPy. There is no fastmath anywhere.
OPTIONS = {
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "no_rewrites": True,
    "pipeline_class": _Pipeline,
    "_nrt": False,
}


def _extreme(comparison: str) -> Any:
    def definition(_: Any, x: Any, y: Any) -> Any:
        kind = types.float64 if types.float64 in (x, y) else types.int64

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            compare = builder.icmp_signed if kind == types.int64 else builder.fcmp_ordered
            return builder.select(compare(comparison, values[1], values[0]), values[1], values[0])

        return kind(kind, kind), emit

    return intrinsic(definition)


# These take two numbers. Numba's own compile a whole function for each pair of types.
_BUILTINS = {"min": _extreme("<"), "max": _extreme(">")}


def _with_builtins(function: Any) -> Any:
    return FunctionType(function.__code__, _BUILTINS | function.__globals__)


def inline(function: F) -> F:
    """Make a piece of a kernel, which takes any types and costs no call. Python can run it too."""
    twin = functools.cache(lambda: _with_builtins(function))
    overload(function, jit_options=OPTIONS, strict=False)(lambda *_: twin())
    return function


def declared(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call a function of the runtime, or of the C library."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def symbol(builder: Any, name: str) -> Any:
    """Give the address that the linker has for a kernel's cell or a record's table of methods."""
    known = builder.module.globals.get(SYMBOL + name)
    return builder.ptrtoint(known or ir.GlobalVariable(builder.module, WORD, SYMBOL + name), WORD)


def _entry(name: str, compiled: Any, releases: bool) -> ir.Module:
    """Wrap a function so that it reads its arguments from a frame, and writes its result there."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(name)
    entry = ir.Function(module, ENTRY, name)
    builder, frame = ir.IRBuilder(entry.append_basic_block()), entry.args[0]
    packed = words.read(context, builder, frame, types.Tuple(signature.args))
    if releases:
        arena = declared(builder, "restrap.arena", ir.ArrayType(WORD, 3).as_pointer())
        before = builder.load(arena)
    status, result = context.call_conv.call_function(
        builder,
        context.declare_function(module, compiled.fndesc),
        signature.return_type,
        signature.args,
        cgutils.unpack_tuple(builder, packed, len(signature.args)),
    )
    with cgutils.if_unlikely(builder, status.is_user_exc):
        declared(builder, "restrap.out_of_bounds", ir.VoidType())
    if releases:
        builder.store(before, arena)
    words.write(context, builder, frame, [signature.return_type], [result])
    builder.ret(builder.sext(status.is_error, ENTRY.return_type))
    return module


def object_code(name: str, function: Any, signature: Any) -> tuple[bytes, list[str]]:
    """Compile a function, and list the kernels and records that it refers to."""
    dispatcher = numba.njit(**OPTIONS)(_with_builtins(function))
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature.args]
    body = compiled.library._get_module_for_linking()
    allocates = any(each.name in ("restrap.allocate", HOLDS) for each in body.functions)
    releases = allocates and not words.holds_memory(signature.return_type)
    module = binding.parse_assembly(str(_entry(name, compiled, releases)))
    module.link_in(body, preserve=True)
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name != name:
            value.linkage = "internal"
    machine, tuning = runtime().machine, binding.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    names = [each.name for each in module.global_variables if each.name.startswith(SYMBOL)]
    return machine.emit_object(module), [each.removeprefix(SYMBOL) for each in names]
