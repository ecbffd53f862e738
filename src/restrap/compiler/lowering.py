"""Short LLVM code for what kernels mostly do: assign, loop over a range and subscript an array.

The time that a kernel takes to compile is in step with the length of this code. Numba's own is
several times longer, as it keeps every value in memory and allows for arrays with gaps.
"""

import collections
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core import ir as numba_ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.codegen import JITCodeLibrary
from numba.core.lowering import Lower
from numba.extending import intrinsic

from restrap.compiler import words
from restrap.compiler.words import WORD

_PURE = frozenset(["insertvalue", "extractvalue", "getelementptr", "inttoptr", "load", "mul"])


class Builder(ir.IRBuilder):
    """Sees through a structure that it has just put together, as it does for every array."""

    def extract_value(self, whole: Any, index: Any, name: str = "") -> Any:
        path, latest = list(index) if isinstance(index, list | tuple) else [index], whole
        while isinstance(latest, ir.InsertValue):
            shared = min(len(path), len(latest.indices))
            if list(latest.indices[:shared]) != path[:shared]:
                latest = latest.aggregate
            elif len(latest.indices) > len(path):
                break
            else:
                rest = path[shared:]
                return self.extract_value(latest.value, rest) if rest else latest.value
        return super().extract_value(whole, index)


def _drop_unused(function: Any) -> None:
    """Most members of a structure are never read, and printing them would take time."""
    every = [each for block in function.blocks for each in block.instructions]
    uses = collections.Counter(id(operand) for each in every for operand in each.operands)
    uses.update(id(value) for each in every for value, _ in getattr(each, "incomings", ()))
    unused = set()
    for each in reversed(every):
        if each.opname in _PURE and not uses[id(each)]:
            unused.add(id(each))
            uses.subtract(map(id, each.operands))
    for block in function.blocks:
        block.instructions = [each for each in block.instructions if id(each) not in unused]


def _declare(context: Any, module: Any, descriptor: Any) -> Any:
    """As in Numba, a function returns a status, and first takes room for a result and an error."""
    usual = context.call_conv.get_function_type(descriptor.restype, ())
    kinds = [*usual.args, *map(context.get_value_type, descriptor.argtypes)]
    signature = ir.FunctionType(usual.return_type, kinds)
    return cgutils.get_or_insert_function(module, signature, descriptor.mangled_name)


def call_lowered(
    context: Any, builder: Any, descriptor: Any, arguments: Any, error: Any = None
) -> tuple[Any, Any]:
    """Call what `Lowering` made, and give its status and its result."""
    callee = _declare(context, builder.module, descriptor)
    with builder.goto_entry_block():
        result, error = (
            given or builder.alloca(room.type.pointee)
            for given, room in zip((None, error), callee.args, strict=False)
        )
    status = builder.call(callee, [result, error, *arguments])
    return status, context.get_returned_value(builder, descriptor.restype, builder.load(result))


class Library(JITCodeLibrary):
    """Holds a function as LLVM's input. Numba would optimise and assemble it at every level."""

    def add_ir_module(self, module: Any) -> None:
        self._final_module = binding.parse_assembly(str(module))

    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True


def _extreme(builder: Any, comparison: str, x: Any, y: Any) -> Any:
    compare = builder.icmp_signed if x.type == WORD else builder.fcmp_ordered
    return builder.select(compare(comparison, y, x), y, x)


def _counted(builder: Any, subscript: Any, length: Any) -> Any:
    """Count a negative subscript from the end."""
    negative = builder.icmp_signed("<", subscript, WORD(0))
    return builder.select(negative, builder.add(subscript, length), subscript)


def _of_two(comparison: str) -> Any:
    def definition(_: Any, x: Any, y: Any) -> Any:
        kind = types.float64 if types.float64 in (x, y) else types.int64
        return kind(kind, kind), lambda c, builder, _, pair: _extreme(builder, comparison, *pair)

    return intrinsic(definition)


# `min` and `max` take two numbers. Numba's own three compile a whole function for each type.
BUILTINS = {"min": _of_two("<"), "max": _of_two(">"), "int": np.int64}


def is_member(whole: Any, index: Any) -> bool:
    """Say whether these are a tuple and a constant subscript."""
    return isinstance(whole, types.BaseTuple) and isinstance(index, types.IntegerLiteral)


class Lowering(Lower):
    """Lowers a function whose variables are each assigned once, so that they need no memory."""

    def init(self) -> None:
        self.values: dict[str, Any] = {}
        self.slots: dict[str, Any] = {}  # of the variables in which branches meet

    def loadvar(self, name: str) -> Any:
        return self.values[name]

    def lower(self) -> None:
        assert not isinstance(self.fndesc.restype, types.Optional)
        self.function = _declare(self.context, self.module, self.fndesc)
        self.function.attributes.add("alwaysinline")
        self.fnargs, entry = self.function.args[2:], self.function.append_basic_block()
        self.builder = builder = Builder(entry)
        handed: dict[int, list[Any]] = {label: [] for label in self.blocks}
        graph = compute_cfg_from_blocks(self.blocks)
        order = graph.topo_order()
        for label in order:
            self.blkmap[label] = self.function.append_basic_block()
            for statement in self.blocks[label].find_insts(numba_ir.Assign):
                if getattr(phi := statement.value, "op", None) == "phi":
                    name = statement.target.name
                    self.slots[name] = builder.alloca(
                        self.context.get_value_type(self.typeof(name))
                    )
                    for source, value in zip(phi.incoming_blocks, phi.incoming_values, strict=True):
                        if value is not numba_ir.UNDEFINED:
                            handed[source].append((name, value))
        for label in order:
            builder.position_at_end(self.blkmap[label])
            for statement in self.blocks[label].body:
                self.loc = statement.loc
                for name, value in handed[label] if statement.is_terminator else ():
                    builder.store(self._cast_var(value, self.typeof(name)), self.slots[name])
                if not isinstance(statement, numba_ir.Assign):
                    self.lower_inst(statement)
                elif (name := statement.target.name) in self.slots:
                    self.values[name] = builder.load(self.slots[name])
                else:
                    self.values[name] = self.lower_assign(self.typeof(name), statement)
            if any(order.index(to) <= order.index(label) for to, _ in graph.successors(label)):
                builder.block.terminator.set_metadata("llvm.loop", self._loop_options())
        builder.position_at_end(entry)
        builder.branch(self.blkmap[order[0]])
        _drop_unused(self.function)
        self.library.add_ir_module(self.module)

    def _loop_options(self) -> Any:
        """Unroll only loops of known length. Others would compile slower and hardly run faster."""
        options = self.module.add_metadata([str(len(self.module.metadata))])
        options.operands = options, self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        return options

    def lower_binop(self, kind: Any, expression: Any, function: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        operands = map(self._cast_var, (expression.lhs, expression.rhs), signature.args)
        found = self.context.get_function(function, signature)(self.builder, list(operands))
        return self.context.cast(self.builder, found, signature.return_type, kind)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        builder, form = self.builder, expression.op
        if form == "call" and isinstance(kind, types.RangeType):
            given = [self._cast_var(each, kind.dtype) for each in expression.args]
            number = given[0].type
            given = [number(0), *given] if len(given) == 1 else given
            return self._structure(kind, *[*given, number(1)][:3])
        elif form in ("getattr", "getiter", "iternext", "pair_first", "pair_second"):
            source, value = self.typeof(expression.value.name), self.values[expression.value.name]
            if isinstance(source, types.Pair):
                return builder.extract_value(value, int(form == "pair_second"))
            if isinstance(source, types.RangeType | types.RangeIteratorType):
                step = self._begin_range if form == "getiter" else self._next_in_range
                return self._structure(kind, *step(*cgutils.unpack_tuple(builder, value, 3)))
            if isinstance(source, types.Array) and form == "getattr":
                name = {"size": "nitems", "shape": "shape"}[expression.attr]
                return words.field(self.context, builder, source, value, name)
        return super().lower_expr(kind, expression)

    def _structure(self, kind: Any, *members: Any) -> Any:
        whole = self.context.get_value_type(kind)(None)
        for position, member in enumerate(members):
            whole = self.builder.insert_value(whole, member, position)
        return whole

    def _begin_range(self, start: Any, stop: Any, step: Any) -> tuple[Any, ...]:
        with self.builder.goto_entry_block():
            counter = self.builder.alloca(start.type)
        self.builder.store(start, counter)
        return counter, stop, step

    def _next_in_range(self, counter: Any, stop: Any, step: Any) -> tuple[Any, ...]:
        """Give the next number, and whether it is still in the range."""
        builder, compare = self.builder, self.builder.icmp_signed
        now, rising = builder.load(counter), compare(">", step, step.type(0))
        builder.store(builder.add(now, step, flags=["nsw"]), counter)
        return now, builder.select(rising, compare("<", now, stop), compare(">", now, stop))

    def _locate(self, array: Any, index: Any) -> tuple[Any, list[Any]]:
        """Give the address and the shape of `array[i, j]` or `array[i, low:high]`, or the like."""
        kind, builder, kinds = self.typeof(array.name), self.builder, self.typeof(index.name)
        subscripts = [self.values[index.name]]
        if isinstance(kinds, types.BaseTuple):
            subscripts = cgutils.unpack_tuple(builder, subscripts[0], len(kinds))
        else:
            kinds = [kinds]
        data, shape = words.parts(self.context, builder, kind, self.values[array.name])
        offset, lengths = None, []
        for axis, length in enumerate(shape):
            position = None
            if axis >= len(kinds):
                lengths.append(length)
            elif isinstance(kinds[axis], types.SliceType):
                assert axis == len(kinds) - 1 and not kinds[axis].has_step, self.loc
                position, stop = (
                    _extreme(builder, ">", _counted(builder, end, length), WORD(0))
                    for end in cgutils.unpack_tuple(builder, subscripts[axis], 2)
                )
                stop = _extreme(builder, "<", stop, length)
                position = _extreme(builder, "<", position, stop)
                lengths.append(builder.sub(stop, position))
            else:
                position = self.context.cast(builder, subscripts[axis], kinds[axis], types.int64)
                position = _counted(builder, position, length)
                if self.context.enable_boundscheck:
                    cgutils.do_boundscheck(self.context, builder, position, length)
            if offset is None:
                offset = position
            else:
                offset = builder.mul(offset, length, flags=["nsw"])
                offset = builder.add(offset, position, flags=["nsw"]) if position else offset
        return builder.gep(data, [offset], inbounds=True), lengths

    def lower_getitem(self, kind: Any, expression: Any, array: Any, index: Any, call: Any) -> Any:
        if is_member(*call.args):
            position = call.args[1].literal_value % len(call.args[0])
            value = self.builder.extract_value(self.values[array.name], position)
        elif isinstance(call.args[0], types.Array):
            address, shape = self._locate(array, index)
            if shape:
                value = words.array_at(self.context, self.builder, call.return_type, address, shape)
            else:
                value = self.context.unpack_value(self.builder, call.return_type, address)
        else:
            return super().lower_getitem(kind, expression, array, index, call)
        return self.context.cast(self.builder, value, call.return_type, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, call: Any) -> None:
        if not isinstance(call.args[0], types.Array):
            super().lower_setitem(array, index, value, call)
            return
        address, shape = self._locate(array, index)
        assert not shape, f"{self.loc}: kernels assign to one element at a time"
        kind = call.args[0].dtype
        self.context.pack_value(self.builder, kind, self._cast_var(value, kind), address)
