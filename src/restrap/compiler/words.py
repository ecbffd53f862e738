"""The types that kernels exchange, and how each is laid out in 64-bit words.

A number is one word, a record is its address, and an array is its address and then its shape.
Arguments, results and the fields of records all take this form, in Python and in compiled code.
"""

import ctypes
import functools
import itertools
import math
import struct
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba import types

Array = npt.NDArray[Any]

# C-contiguous arrays. A digit gives the number of dimensions, if that is not one.
Floats = Annotated[Array, types.float64[::1]]
Floats2 = Annotated[Array, types.float64[:, ::1]]
Floats3 = Annotated[Array, types.float64[:, :, ::1]]
Ints = Annotated[Array, types.int64[::1]]
Ints2 = Annotated[Array, types.int64[:, ::1]]
Indices = Annotated[Array, types.int32[::1]]
Indices2 = Annotated[Array, types.int32[:, ::1]]
Words = Annotated[Array, types.uint64[::1]]
Words2 = Annotated[Array, types.uint64[:, ::1]]
Bytes3 = Annotated[Array, types.uint8[:, :, ::1]]

WORD = ir.IntType(64)
# NumPy's C interface has an array's address first in the object. `array.ctypes` is far slower.
_DATA, _word_at = object.__basicsize__, ctypes.c_int64.from_address


class Key(NamedTuple):
    """128 bits that fix every resample of a run. `restrap.key` makes one."""

    low: int
    high: int


class Reference(types.Type):
    """Numba's type for the address of a record, or 0 for None."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"{record.__module__}.{record.__name__}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        derived = isinstance(other, Reference) and issubclass(other.record, self.record)
        return context.can_convert(types.int32, types.int64) if derived else None

    def unify(self, context: Any, other: Any) -> Any:
        if isinstance(other, Reference):
            return Reference(next(c for c in self.record.__mro__ if issubclass(other.record, c)))
        return self if other == types.none else None


class Address(NamedTuple):
    """A record that compiled code made, which Python can only pass on."""

    address: int


KEY = types.NamedUniTuple(types.int64, 2, Key)
_SIMPLE = {int: types.int64, float: types.float64, bool: types.boolean, Key: KEY}


def type_of(annotation: Any) -> Any:
    """Give Numba's type for an annotation, or None if compiled code has none for it."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return arguments[1]
    if origin is list:
        element = type_of(arguments[0])
        return types.Array(element, 1, "C") if isinstance(element, Reference) else None
    if origin is tuple:
        parts = [type_of(argument) for argument in arguments]
        return None if None in parts else types.Tuple(parts)
    if arguments[1:] == (type(None),):
        return type_of(arguments[0]) if hasattr(arguments[0], "virtuals") else None
    if annotation is type(None):
        return types.none
    return Reference(annotation) if hasattr(annotation, "virtuals") else _SIMPLE.get(annotation)


def codes(kind: Any) -> str:
    """Give the `struct` module's code for each word of a value."""
    if isinstance(kind, types.Array):
        return "q" * (1 + kind.ndim)
    if isinstance(kind, types.BaseTuple):
        return "".join(map(codes, kind))
    return "d" if kind == types.float64 else "" if kind == types.none else "q"


def holds_memory(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(holds_memory, kind))
    return isinstance(kind, types.Array | Reference)


# In compiled code


def field(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    return context.data_model_manager[kind].get(builder, array, name)


def parts(context: Any, builder: Any, kind: Any, array: Any) -> tuple[Any, list[Any]]:
    """Give the pointer and the shape of a contiguous array."""
    assert kind.layout == "C"
    at = context.data_model_manager[kind].get_field_position
    shape = [builder.extract_value(array, [at("shape"), axis]) for axis in range(kind.ndim)]
    return builder.extract_value(array, at("data")), shape


@functools.cache
def _blank(model: Any) -> Any:
    """Make an array's constant members: the size of an element, which is also the last stride."""
    kind, size = model.get_value_type(), dtype_of(model.fe_type).itemsize
    members: list[Any] = [None] * len(kind)
    members[model.get_field_position("itemsize")] = size
    members[model.get_field_position("strides")] = [size] * model.fe_type.ndim
    return kind(members)


def array_at(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    """See some memory as an array. It counts no references, so its owner must outlive it."""
    model = context.data_model_manager[kind]
    at, array = model.get_field_position, _blank(model)
    if address.type == WORD:
        address = builder.inttoptr(address, array.type.elements[at("data")])
    array, count = builder.insert_value(array, address, at("data")), None
    for axis in reversed(range(kind.ndim)):
        array = builder.insert_value(array, shape[axis], [at("shape"), axis])
        if count:
            stride = builder.mul(count, WORD(dtype_of(kind).itemsize))
            array = builder.insert_value(array, stride, [at("strides"), axis])
        count = builder.mul(count, shape[axis]) if count else shape[axis]
    return builder.insert_value(array, count, at("nitems"))


def _words(context: Any, builder: Any, kind: Any, value: Any) -> Iterator[Any]:
    if isinstance(kind, types.Array):
        data, shape = parts(context, builder, kind, value)
        yield from [builder.ptrtoint(data, WORD), *shape]
    elif isinstance(kind, types.BaseTuple):
        for i, part in enumerate(kind):
            yield from _words(context, builder, part, builder.extract_value(value, i))
    elif kind == types.float64:
        yield builder.bitcast(value, WORD)
    elif kind != types.none:
        yield builder.zext(value, WORD)


def word_at(builder: Any, address: Any, position: int) -> Any:
    """The address may be a number or a pointer."""
    pointer = builder.inttoptr(address, WORD.as_pointer()) if address.type == WORD else address
    return builder.gep(pointer, [WORD(position)]) if position else pointer


def write(context: Any, builder: Any, address: Any, kinds: Iterable[Any], values: Any) -> None:
    """Store values one after another."""
    pairs = zip(kinds, values, strict=True)
    words = [word for pair in pairs for word in _words(context, builder, *pair)]
    start = word_at(builder, address, 0)
    for position, word in enumerate(words):
        builder.store(word, word_at(builder, start, position))


def read(context: Any, builder: Any, address: Any, kind: Any, position: int = 0) -> Any:
    """Load the value that starts so many words after an address."""
    address = word_at(builder, address, 0)
    if isinstance(kind, types.BaseTuple):
        members = []
        for part in kind:
            members.append(read(context, builder, address, part, position))
            position += len(codes(part))
        return context.make_tuple(builder, kind, members)
    places = range(position, position + len(codes(kind)))
    words = [builder.load(word_at(builder, address, place)) for place in places]
    if isinstance(kind, types.Array):
        return array_at(context, builder, kind, words[0], words[1:])
    if kind == types.float64:
        return builder.bitcast(words[0], ir.DoubleType())
    if kind == types.boolean:
        return builder.trunc(words[0], ir.IntType(1))
    return words[0] if words else context.get_dummy_value()


# In Python


class Layout:
    """Packs and unpacks a sequence of values of given types.

    A small call does both some twenty times, so each is one expression, compiled as a named
    tuple's methods are. Unpacked arrays are views, which last as long as the memory they show.
    """

    packed: Callable[..., Any]  # (values, memory to use if not new) -> memory
    unpack: Callable[[Any], Any]

    def __init__(self, kinds: Iterable[Any], room: int = 0) -> None:
        """What it packs has at least so many bytes of `room`."""
        whole = types.Tuple(list(kinds))
        self.format = struct.Struct(codes(whole))
        self.memory = ctypes.c_int64 * (max(self.format.size, room, 8) // 8)
        words = "".join(f"{word}, " for word in _encoded(whole, "v"))
        values = _decoded(whole, (f"w[{i}]" for i in itertools.count()))
        scope = _SCOPE | {"Memory": self.memory, "form": self.format}
        self.packed = eval(
            f"lambda v, m=None: form.pack_into(m := m or Memory(), 0, {words}) or m", scope
        )
        self.unpack = eval(f"lambda m: (w := form.unpack_from(m), {values})[1]", scope)


def dtype_of(kind: Any) -> np.dtype[Any]:
    return np.dtype(np.int64 if isinstance(kind.dtype, Reference) else kind.dtype.name)


def _address_of(array: Array, dtype: np.dtype[Any], ndim: int) -> int:
    fits = (array.dtype is dtype or array.dtype == dtype) and array.ndim == ndim
    if not (fits and array.flags.c_contiguous):
        raise TypeError(
            f"A kernel needs a contiguous {ndim}-d array of {dtype}, not {array.dtype} of shape "
            f"{array.shape}."
        )
    return _word_at(id(array) + _DATA).value


def _encoded(kind: Any, value: str) -> list[str]:
    """Write the words of a value as Python."""
    if isinstance(kind, types.Array):
        return [f"address_of({value}, {dtype_of(kind)}, {kind.ndim})", f"*{value}.shape"]
    if isinstance(kind, types.BaseTuple):
        return [word for i, part in enumerate(kind) for word in _encoded(part, f"{value}[{i}]")]
    if isinstance(kind, Reference):
        return [f"0 if {value} is None else {value}.address"]
    return [] if kind == types.none else [f"bool({value})" if kind == types.boolean else value]


def view(address: int, shape: list[int], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = _ANY_SIZE.from_address(address) if size else None
    return np.ndarray(shape, dtype, memory)  # type: ignore[arg-type]


_ANY_SIZE = ctypes.c_char * 2**56  # one type, since ctypes keeps every array type that it makes


def _record(address: int) -> Any:
    if address and _word_at(address + 8).value:
        return ctypes.py_object.from_address(address + 8).value
    return Address(address) if address else None


def _decoded(kind: Any, words: Iterator[str]) -> str:
    """Write a value as Python, from the next words."""
    if isinstance(kind, types.Array):
        address, *shape = itertools.islice(words, 1 + kind.ndim)
        return f"view({address}, [{', '.join(shape)}], {dtype_of(kind)})"
    if isinstance(kind, types.BaseTuple):
        members = "".join(f"{_decoded(part, words)}, " for part in kind)
        return f"Key({members})" if kind == KEY else f"({members})"
    if isinstance(kind, Reference):
        return f"record({next(words)})"
    if kind == types.none:
        return "None"
    return f"bool({next(words)})" if kind == types.boolean else next(words)


_SCOPE = {"address_of": _address_of, "view": view, "record": _record, "Key": Key} | {
    name: np.dtype(name) for name in ("float64", "int64", "int32", "uint64", "uint8")
}
