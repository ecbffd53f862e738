"""Python objects that users' compiled code may name or be passed, and only hands on to restrap.

Such an object travels as its pickle, after two words: a hash of that pickle, and its length.
"""

import hashlib
import struct
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from numba import types
from numba.core.imputils import lower_constant
from numba.extending import NativeValue, models, register_model, unbox

from restrap.compiler.words import WORD


class Pickled(types.Type):
    def __init__(self, several: bool) -> None:
        self.several = several
        super().__init__(f"restrap.Pickled(several={several})")


class Constant:
    several = False  # for a statistic, whether it has several values

    @property
    def _numba_type_(self) -> Pickled:
        return Pickled(self.several)


def pickled(value: Any) -> bytes:
    content = cloudpickle.dumps(value)
    return hashlib.sha256(content).digest()[:8] + struct.pack("q", len(content)) + content


def emit_pickled(context: Any, builder: Any, value: Any) -> Any:
    content = pickled(value)
    return builder.ptrtoint(
        context.insert_const_bytes(builder.module, content, content[:8].hex()), WORD
    )


@register_model(Pickled)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pickled) -> None:
        super().__init__(manager, kind, WORD)


@lower_constant(Pickled)
def _emit_constant(context: Any, builder: Any, kind: Pickled, value: Any) -> Any:
    return emit_pickled(context, builder, value)


@unbox(Pickled)
def _unbox(kind: Pickled, value: Any, c: Any) -> NativeValue:
    function = c.pyapi.unserialize(c.pyapi.serialize_object(pickled))
    content = c.pyapi.call_function_objargs(function, [value])
    c.pyapi.decref(function)
    failed = c.builder.icmp_unsigned("==", content, content.type(None))
    before = c.builder.block
    with c.builder.if_then(c.builder.not_(failed), likely=True):
        found, inside = c.builder.ptrtoint(c.pyapi.bytes_as_string(content), WORD), c.builder.block
    address = c.builder.phi(WORD)
    address.add_incoming(WORD(0), before)
    address.add_incoming(found, inside)
    return NativeValue(address, is_error=failed, cleanup=lambda: c.pyapi.decref(content))
