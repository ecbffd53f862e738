"""How a compiled caller writes its arguments into a request, and sends it.

Users' cached code keeps what is compiled from this file, so the layout must never change.
"""

import ctypes
import pickle
import pkgutil
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from restrap.compiler import Array, Floats2, Ints, inline, kernel, words
from restrap.compiler.codegen import ENTRY
from restrap.compiler.constants import Pickled, emit_pickled, pickled
from restrap.compiler.words import WORD
from restrap.kernels.vector import get, put

# An argument is a row of words. The first is its kind, and those up to IDENTITY decide the plan.
#   INTEGER, FLOAT: its bits
#   TEXT: a hash, the bytes in a character, the characters, 0, their address
#   PICKLE: a hash, the length, 0, 0, the address
#   ARRAY: its dtype, its dimensions, two lengths, the address, two strides
NOTHING, INTEGER, FLOAT, TEXT, PICKLE, ARRAY = range(6)
IDENTITY = ADDRESS = 5
WIDTH = 8
DTYPES = list(map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]))
LINK = "restrap.jit.requests:link"


def function_of(kind: Any) -> Any:
    """Give the Python function that one of Numba's types stands for, if it does."""
    return getattr(kind, "dispatcher", None) or getattr(kind, "typing_key", None)


def _array_row(dtype: Any, shape: Any, address: Any, strides: Any) -> list[Any]:
    """A vector is written as a matrix of one row."""
    code, missing = DTYPES.index(np.dtype(dtype)), 2 - len(shape)
    return [ARRAY, code, len(shape), *[1] * missing, *shape, address, *[0] * missing, *strides]


def _emit_row(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    if isinstance(kind, types.Integer | types.Boolean):
        return [INTEGER, context.cast(builder, value, kind, types.int64)]
    if isinstance(kind, types.Float):
        return [FLOAT, builder.bitcast(context.cast(builder, value, kind, types.float64), WORD)]
    if isinstance(kind, types.StringLiteral | types.UnicodeType):
        value = context.cast(builder, value, kind, types.unicode_type)
        text = cgutils.create_struct_proxy(types.unicode_type)(context, builder, value)
        width, address = builder.zext(text.kind, WORD), builder.ptrtoint(text.data, WORD)
        return [TEXT, 0, width, text.length, 0, address]
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        shape = cgutils.unpack_tuple(builder, array.shape)
        strides = cgutils.unpack_tuple(builder, array.strides)
        return _array_row(str(kind.dtype), shape, builder.ptrtoint(array.data, WORD), strides)
    if kind == types.none:
        return [NOTHING]
    if not isinstance(kind, Pickled):
        value = emit_pickled(context, builder, function_of(kind))
    digest, length = (builder.load(words.word_at(builder, value, i), align=1) for i in (0, 1))
    return [PICKLE, digest, length, 0, 0, value]


def python_row(value: Any, keep: list[Any]) -> list[int]:
    """Write an argument as `send` would. `keep` is given what the row points to."""
    if value is None or isinstance(value, int | np.integer | np.bool_):
        return [NOTHING] if value is None else [INTEGER, int(value)]
    if isinstance(value, float | np.floating):
        return [FLOAT, int(np.float64(value).view(np.int64))]
    if isinstance(value, np.ndarray):
        return _array_row(value.dtype, value.shape, value.ctypes.data, value.strides)
    keep.append(content := np.frombuffer(pickled(value), np.uint8))
    return [PICKLE, *content[:16].view(np.int64).tolist(), 0, 0, content.ctypes.data]


def padded(row: list[Any]) -> list[Any]:
    return row + [0] * (WIDTH - len(row))


def _emit_entry(context: Any, builder: Any) -> Any:
    """Ask Python once where to send requests, so that the code can be cached."""
    name = builder.module.get_unique_name("restrap.entry")
    known = cgutils.add_global_variable(builder.module, WORD, name)
    known.linkage, known.initializer = "internal", WORD(0)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(known))):
        python = context.get_python_api(builder)
        state = python.gil_ensure()
        link = python.unserialize(python.serialize_object(pkgutil.resolve_name(LINK)))
        found = python.call_function_objargs(link, [])
        with builder.if_then(cgutils.is_not_null(builder, found)):
            builder.store(python.long_as_longlong(found), known)
        for each in (link, found):
            python.decref(each)
        python.gil_release(state)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, found)):
            context.call_conv.return_exc(builder)
    return builder.load(known)


@intrinsic
def send(_: Any, arguments: Any, arrays: Any) -> Any:
    """Send a request, and give the shape of its answer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def on_stack(items: list[Any]) -> Any:
            address = builder.ptrtoint(cgutils.alloca_once(builder, WORD, len(items)), WORD)
            items = [WORD(item) if isinstance(item, int) else item for item in items]
            words.write(context, builder, address, [types.int64] * len(items), items)
            return address

        given = [each for own in values for each in cgutils.unpack_tuple(builder, own)]
        pairs = zip([*arguments, *arrays], given, strict=True)
        rows = [padded(_emit_row(context, builder, *pair)) for pair in pairs]
        request, entry = on_stack(sum(rows, [])), _emit_entry(context, builder)
        code, cell, plans = (builder.load(words.word_at(builder, entry, i)) for i in range(3))
        frame = on_stack([plans, request, len(rows), WIDTH])
        status = builder.call(builder.inttoptr(code, ENTRY.as_pointer()), [frame, cell])
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            context.call_conv.return_exc(builder)
        return words.read(context, builder, request, signature.return_type, 3)

    return types.UniTuple(types.int64, 2)(arguments, arrays), emit


# What restrap's own side needs to read a request


def decoded(row: list[int]) -> Any:
    """Give an argument back. An array is a view of the caller's."""
    kind, first, second, rows, columns, address, *strides = row
    if kind in (INTEGER, FLOAT):
        return first if kind == INTEGER else float(np.int64(first).view(np.float64))
    if kind == TEXT:
        encoding = {1: "latin-1", 2: "utf-16", 4: "utf-32"}[second]
        return ctypes.string_at(address, rows * second).decode(encoding)
    if kind != ARRAY:
        return pickle.loads(ctypes.string_at(address + 16, second)) if kind == PICKLE else None
    shape, dtype = [rows, columns][2 - second :], DTYPES[first]
    if not rows * columns:
        return np.empty(shape, dtype)
    start = words.view(address, [1], dtype)
    return np.lib.stride_tricks.as_strided(start, shape, strides[2 - second :])


@intrinsic
def memory_at(_: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """See an address, or the memory of an array, as an array with two dimensions."""
    kind = types.Array(dtype.instance_type, 2, "C")

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(address, types.Array):
            data = context.make_array(address)(context, builder, start).data
            start = builder.ptrtoint(data, WORD)
        lengths = cgutils.unpack_tuple(builder, values[1])
        return words.array_at(context, builder, kind, start, lengths)

    return kind(address, types.UniTuple(types.int64, 2), dtype), emit


@inline
def _at(address: int, dtype: Any) -> float:
    return float(get(memory_at(address, (1, 1), dtype), 0))


@inline
def hash_text(row: Array) -> None:
    characters, mixed = memory_at(get(row, ADDRESS), (1, get(row, 2) * get(row, 3)), np.uint8), 0
    for i in range(characters.size):
        mixed = (mixed ^ np.int64(get(characters, i))) * 0x100000001B3  # type: ignore[assignment]
    put(row, 1, mixed)


@kernel
def _number_at(address: int, dtype: int) -> float:
    if dtype < 4:
        if dtype < 2:
            return _at(address, np.float32) if dtype else _at(address, np.float64)
        return _at(address, np.int64) if dtype == 2 else _at(address, np.int32)
    if dtype < 6:
        return _at(address, np.int16) if dtype == 4 else _at(address, np.int8)
    if dtype < 8:
        return _at(address, np.uint64) if dtype == 6 else _at(address, np.uint32)
    return _at(address, np.uint16) if dtype == 8 else _at(address, np.uint8)


@kernel
def copy_array(row: Ints, table: Floats2, first: int, out: int, length: int) -> bool:
    """Copy an array's columns to a table, and say if it lies apart from some bytes of `out`."""
    dtype, apart = get(row, 1), True
    n, columns, down, across = (
        (row[3], row[4], row[6], row[7]) if get(row, 2) == 2 else (row[4], row[3], row[7], row[6])
    )
    for c in range(columns):
        for i in range(n):
            address = get(row, ADDRESS) + c * across + i * down
            apart &= not 0 <= address - out < length
            value = _number_at(address, dtype) if dtype else _at(address, np.float64)
            put(table, c * table.shape[1] + first + i, value)
    return apart
