"""From a kernel to an object file."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from restrap.compiler import translation, words
from restrap.compiler.lowering import Builder, call_lowered
from restrap.compiler.runtime import runtime
from restrap.compiler.words import WORD

ENTRY = ir.FunctionType(ir.IntType(32), [WORD, WORD])  # (frame, cell) -> status
HOLDS = "llvm.donothing"  # a call of this marks code that is given memory by another kernel
SYMBOL = "restrap:"  # the prefix of the kernels and records that an object file refers to


def declared(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call a function of the runtime, or of the C library."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def symbol(builder: Any, name: str) -> Any:
    """Give the address that the linker has for a kernel's cell or a record's table of methods."""
    known = builder.module.globals.get(SYMBOL + name)
    return builder.ptrtoint(known or ir.GlobalVariable(builder.module, WORD, SYMBOL + name), WORD)


def _entry(name: str, descriptor: Any, signature: Any, releases: bool) -> ir.Module:
    """Wrap a function so that it reads its arguments from a frame, and writes its result there."""
    context = translation.context()
    module = context.create_module(name)
    entry = ir.Function(module, ENTRY, name)
    builder, frame = Builder(entry.append_basic_block()), entry.args[0]
    packed = words.read(context, builder, frame, types.Tuple(signature.args))
    if releases:
        arena = declared(builder, "restrap.arena", ir.ArrayType(WORD, 3).as_pointer())
        before = builder.load(arena)
    arguments = cgutils.unpack_tuple(builder, packed, len(signature.args))
    status, result = call_lowered(context, builder, descriptor, arguments)
    with cgutils.if_unlikely(builder, builder.icmp_signed(">", status, status.type(0))):
        declared(builder, "restrap.out_of_bounds", ir.VoidType())
    if releases:
        builder.store(before, arena)
    words.write(context, builder, frame, [signature.return_type], [result])
    builder.ret(status)
    return module


def object_code(name: str, function: Any, signature: Any) -> tuple[bytes, list[str]]:
    """Compile a function, and list the kernels and records that it refers to."""
    descriptor, library = translation.translate(function, signature.args, signature.return_type)
    library.finalize()
    body = library._final_module
    allocates = any(each.name in ("restrap.allocate", HOLDS) for each in body.functions)
    releases = allocates and not words.holds_memory(signature.return_type)
    module = binding.parse_assembly(str(_entry(name, descriptor, signature, releases)))
    module.link_in(body)
    module.verify()
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name != name:
            value.linkage = "internal"
    machine, tuning = runtime().machine, binding.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    names = [each.name for each in module.global_variables if each.name.startswith(SYMBOL)]
    return machine.emit_object(module), [each.removeprefix(SYMBOL) for each in names]
