"""Records: data that Python and kernels share, with methods that are found at run time.

A record's first word is the address of its class's table of methods. The second is the Python
object, if Python made it. Then come the fields whose types compiled code knows; the others are
for Python alone. A kernel that takes a base class is compiled once for all its subclasses.
"""

import ctypes
import dataclasses
import functools
import operator
import typing
from typing import Any

import numpy as np
from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    typeof_impl,
)

from restrap.compiler import codegen, words
from restrap.compiler.calls import Kernel, emit_call, once, records_in
from restrap.compiler.memory import emit_allocation
from restrap.compiler.translation import intrinsic_type
from restrap.compiler.words import WORD, Layout, Reference

_LAYOUTS: dict[type, tuple[Layout, Any]] = {}


@typing.dataclass_transform(eq_default=False)
class _RecordClass(type):
    virtuals: dict[str, Kernel]

    def __init__(cls, name: str, bases: Any, members: dict[str, Any]) -> None:
        super().__init__(name, bases, members)
        dataclasses.dataclass(cls, eq=False, repr=False)  # type: ignore[arg-type]
        own = {name: member for name, member in members.items() if isinstance(member, Kernel)}
        for method in own.keys() - getattr(cls, "virtuals", {}).keys():
            emit = functools.partial(_emit_method, method)
            lower_builtin(f"restrap.{method}", Reference, types.VarArg(types.Any))(emit)
        cls.virtuals = getattr(cls, "virtuals", {}) | own

    @functools.cache  # noqa: B019 (classes last as long as the process)
    def fields(cls) -> dict[str, Any]:
        hints = typing.get_type_hints(cls, include_extras=True)
        kinds = {field.name: words.type_of(hints[field.name]) for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
        return {name: kind for name, kind in kinds.items() if kind is not None}

    def arrangement(cls) -> tuple[Layout, Any]:
        """Give the layout of its words, and its table of methods."""
        if cls not in _LAYOUTS:
            cells = [method.symbol for method in cls.virtuals.values()]
            table = (ctypes.c_int64 * (len(cells) + 1))(*cells)
            _LAYOUTS.setdefault(cls, (Layout([types.int64] * 2 + [*cls.fields().values()]), table))
        return _LAYOUTS[cls]

    @property
    def symbol(cls) -> int:
        return ctypes.addressof(cls.arrangement()[1])

    def outline(cls) -> tuple[str, list[Any]]:
        """Give what the code that uses it depends on, for `cache`."""
        held = records_in(types.Tuple(list(cls.fields().values())))
        return f"{cls}{cls.fields()}{list(cls.virtuals)}", [*held, *cls.virtuals.values()]

    def _typed(cls, *_: Any) -> tuple[Any, Any]:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kinds = types.Tuple([types.int64, types.int64, *signature.args])
            address = emit_allocation(context, builder, WORD(8 * len(words.codes(kinds))))
            table = codegen.symbol(builder, f"{cls.__module__}:{cls.__qualname__}")
            words.write(context, builder, address, kinds, [table, WORD(0), *arguments])
            return address

        return Reference(cls)(*cls.fields().values()), emit


class Record(metaclass=_RecordClass):
    """A dataclass that kernels can read and make. Its fields must not change once one has."""

    @once
    def address(self) -> int:
        kind = type(self)
        layout, table = kind.arrangement()
        values = [ctypes.addressof(table), id(self)]
        for name in kind.fields():
            value = getattr(self, name)
            if type(value) is list:
                value = np.array([0 if each is None else each.address for each in value], np.int64)
            values.append(value)
        # The first memory stands, should two threads come here at once.
        memory, _ = vars(self).setdefault("_memory", (layout.packed(values), values))
        return ctypes.addressof(memory)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@typeof_impl.register(_RecordClass)
def _type_of_class(record: Any, context: Any) -> Any:
    return _constructor(record)


@functools.cache
def _constructor(record: Any) -> Any:
    return intrinsic_type(len(record.__dataclass_fields__), record._typed)


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, WORD)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        if name not in kind.record.virtuals:
            return kind.record.fields().get(name)
        return _bound(kind, name)


@functools.cache
def _bound(kind: Reference, name: str) -> Any:
    whole = kind.record.virtuals[name].signature

    class Method(AbstractTemplate):
        key = f"restrap.{name}"

        def generic(self, arguments: Any, keywords: Any) -> Any:
            fits = len(arguments) == len(whole.args) - 1
            return whole.return_type(*whole.args[1:]).replace(recvr=kind) if fits else None

    return types.BoundFunction(Method, kind)


def _emit_method(name: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    position = list(signature.args[0].record.virtuals).index(name)
    table = builder.load(words.word_at(builder, arguments[0], 0))
    cell = builder.load(words.word_at(builder, table, position))
    return emit_call(context, builder, cell, signature, arguments)


@lower_getattr_generic(Reference)
def _emit_field(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    fields = kind.record.fields()
    before = list(fields.values())[: list(fields).index(name)]
    position = 2 + len(words.codes(types.Tuple(before)))
    return words.read(context, builder, address, fields[name], position)


@lower_cast(Reference, Reference)
@lower_cast(types.NoneType, Reference)
@lower_cast(types.Optional, Reference)
def _emit_cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if isinstance(source, types.Optional):
        parts = context.make_helper(builder, source, value=value)
        return builder.select(parts.valid, parts.data, WORD(0))
    return value if isinstance(source, Reference) else WORD(0)


@type_callable(bool)
@type_callable(operator.not_)
def _type_truth(context: Any) -> Any:
    return lambda record: types.boolean if isinstance(record, Reference) else None


@lower_builtin(bool, Reference)
def _emit_truth(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.icmp_unsigned("!=", arguments[0], WORD(0))


@lower_builtin(operator.not_, Reference)
def _emit_falsity(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.icmp_unsigned("==", arguments[0], WORD(0))
