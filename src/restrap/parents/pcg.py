"""NumPy's PCG64DXSM generator, made and seeded in compiled code.

A user's `@njit` parent gets one of these, and draws from it what it would draw from
``Generator(PCG64DXSM([low, high]))``. The algorithms and their constants are O'Neill's.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from restrap.compiler import Ints, Key, Words, empty, inline, kernel, zeros

GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
# The state and the increment take two words each, the high one first. Then come a flag and the
# half of a word that a 32-bit draw left over.
_STATE, _INCREMENT, _HAS_HALF, _HALF, STATE_WORDS = 0, 2, 4, 5, 6
_LOW = 0xFFFFFFFF
_MULTIPLIER = np.uint64(0xDA942042E4DD58B5)
_SEEDING_HIGH, _SEEDING_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)


@intrinsic
def _multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """Compute x * y + z modulo 2**128, on pairs of a high and a low word."""
    pair, word, wide = types.UniTuple(types.uint64, 2), ir.IntType(64), ir.IntType(128)

    def emit(context: Any, builder: Any, _: Any, pairs: Any) -> Any:
        def joined(halves: Any) -> Any:
            high, low = (builder.zext(half, wide) for half in cgutils.unpack_tuple(builder, halves))
            return builder.or_(builder.shl(high, wide(64)), low)

        x, y, z = map(joined, pairs)
        total = builder.add(builder.mul(x, y), z)
        halves = builder.lshr(total, wide(64)), total
        return context.make_tuple(builder, pair, [builder.trunc(half, word) for half in halves])

    return pair(pair, pair, pair), emit


@inline
def _hashed(value: int, constant: int, multiplier: int) -> tuple[int, int]:
    """Give `SeedSequence`'s hash of 32 bits, and its next constant."""
    following = constant * multiplier & _LOW
    value = (value ^ constant) * following & _LOW
    return value ^ value >> 16, following


@kernel
def seed_pcg(key: Key, state: Words) -> None:
    pool, filled = zeros(4, np.int64), 0
    for half in (key.low, key.high):  # NumPy takes no leading zeros from an integer
        pool[filled], pool[filled + 1] = half & _LOW, half >> 32 & _LOW
        filled += 1 + (pool[filled + 1] != 0)
    constant = 0x43B0D7E5
    for i in range(4):
        pool[i], constant = _hashed(pool[i], constant, 0x931E8875)
    for source in range(4):
        for target in range(4):
            if source != target:
                value, constant = _hashed(pool[source], constant, 0x931E8875)
                value = 0xCA01F9DD * pool[target] - 0x4973F715 * value & _LOW
                pool[target] = value ^ value >> 16
    words, constant = empty(4, np.uint64), 0x8B51F9DD
    for i in range(4):
        low, constant = _hashed(pool[2 * i % 4], constant, 0x58F38DED)
        high, constant = _hashed(pool[(2 * i + 1) % 4], constant, 0x58F38DED)
        words[i] = high << 32 | low
    zero, one = np.uint64(0), np.uint64(1)
    increment = _multiply_add((words[2], words[3]), (zero, np.uint64(2)), (zero, one))
    first = _multiply_add((words[0], words[1]), (zero, one), increment)
    state[_STATE], state[_STATE + 1] = _multiply_add(
        first, (_SEEDING_HIGH, _SEEDING_LOW), increment
    )
    state[_INCREMENT], state[_INCREMENT + 1] = increment
    state[_HAS_HALF] = 0


@inline
def _word(state: Any) -> Any:
    high, low = state[_STATE], state[_STATE + 1]
    state[_STATE], state[_STATE + 1] = _multiply_add(
        (high, low), (np.uint64(0), _MULTIPLIER), (state[_INCREMENT], state[_INCREMENT + 1])
    )
    high = (high ^ high >> np.uint64(32)) * _MULTIPLIER
    return (high ^ high >> np.uint64(48)) * (low | np.uint64(1))


def _half_word(state: Any) -> Any:
    if state[_HAS_HALF]:
        state[_HAS_HALF] = 0
        return np.uint32(state[_HALF])
    word = _word(state)
    state[_HAS_HALF], state[_HALF] = 1, word >> np.uint64(32)
    return np.uint32(word)


def _double(state: Any) -> float:
    return np.int64(_word(state) >> np.uint64(11)) * 2.0**-53


@functools.cache
def callbacks() -> list[Any]:
    """Compile the three C functions through which a generator draws."""
    state = types.CPointer(types.uint64)
    return [
        numba.cfunc(types.uint64(state))(lambda state: _word(state)),
        numba.cfunc(types.uint32(state))(_half_word),
        numba.cfunc(types.float64(state))(_double),
    ]


@intrinsic
def _generator(_: Any, state: Any, word: Any, half_word: Any, double: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        generator = cgutils.create_struct_proxy(GENERATOR)(context, builder)
        kind = context.data_model_manager[GENERATOR].get_type("bit_generator")
        bits = cgutils.create_struct_proxy(kind)(context, builder)
        address = context.make_array(state)(context, builder, values[0]).data
        bits.state = bits.state_address = builder.ptrtoint(address, values[1].type)
        bits.fnptr_next_uint64, bits.fnptr_next_uint32, bits.fnptr_next_double = values[1:]
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return GENERATOR(state, types.int64, types.int64, types.int64), emit


@inline
def generator_at(state: Words, addresses: Ints) -> Any:
    """Make a generator from the addresses of the `callbacks`. It has no Python object."""
    return _generator(state, addresses[0], addresses[1], addresses[2])
