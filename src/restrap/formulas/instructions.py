"""The elementwise operations of the `machine`, on registers that lie in one array, `work`.

An instruction is eight words: the operation, its register, and three operands. An operand is an
offset and a mask, and a mask of 0 reads the same sixteen values again and again.
"""

import math

from restrap.compiler import (
    Array,
    Floats,
    Ints,
    Ints2,
    inline,
    kernel,
)
from restrap.formulas.expressions import ARITHMETIC, OPERATIONS
from restrap.kernels.totals import power_of_two
from restrap.kernels.vector import (
    bits,
    floor,
    fma,
    get,
    load,
    magnitude,
    put,
    root,
    splat,
    store,
    where,
)

(
    _ADD,
    _SUBTRACT,
    _MULTIPLY,
    _DIVIDE,
    _FMA,
    _SQRT,
    _ABSOLUTE,
    _MINIMUM,
    _MAXIMUM,
    _LESS,
    _LESS_EQUAL,
    _EQUAL,
    _WHERE,
    _FLOOR,
    _POWER_OF_TWO,
) = range(len(ARITHMETIC))
(_EXP, _EXPM1, _LOG, _LOG1P, _POWER, _SIN, _COS, _TANH, _ARCTAN2, _ERFC) = range(
    len(ARITHMETIC), len(OPERATIONS)
)


@inline
def _divide(work: Array, source: int, mask: int, size: Array, target: int, count: int) -> None:
    """Divide by one number for each lane with multiplications, which are faster and round alike.

    See Brisebarre, Muller and Raina (2004), Accelerating correctly rounded floating-point division
    when the divisor is known in advance.
    """
    inverse, negated = splat(1.0, 16) / size, size * -1.0
    for i in range(0, count, 16):
        x = load(work, source + (i & mask), 16)
        quotient = x * inverse
        left = fma(quotient, negated, x)
        store(work, target + i, where(magnitude(left) > 0, fma(left, inverse, quotient), quotient))


@kernel
def run_code(code: Ints2, work: Floats, count: int) -> None:
    for at in range(0, code.size, 8):
        operation, target = get(code, at), get(code, at + 1)
        a = get(code, at + 2)
        a_mask = get(code, at + 3)
        b = get(code, at + 4)
        b_mask = get(code, at + 5)
        c, c_mask = get(code, at + 6), get(code, at + 7)
        if operation >= _POWER_OF_TWO:
            _run_elementary(code[at // 8], work, count)
            continue
        if operation == _DIVIDE and not b_mask:
            size = load(work, b, 16)
            if bits((size >= 1) & (size <= 2.0**53)) == 0xFFFF:
                _divide(work, a, a_mask, size, target, count)
                continue
        for i in range(0, count, 16):
            x, y = load(work, a + (i & a_mask), 16), load(work, b + (i & b_mask), 16)
            if operation == _ADD:
                store(work, target + i, x + y)
            elif operation == _SUBTRACT:
                store(work, target + i, x - y)
            elif operation == _MULTIPLY:
                store(work, target + i, x * y)
            elif operation == _DIVIDE:
                store(work, target + i, x / y)
            elif operation == _FMA:
                store(work, target + i, fma(x, y, load(work, c + (i & c_mask), 16)))
            elif operation == _SQRT:
                store(work, target + i, root(x))
            elif operation == _ABSOLUTE:
                store(work, target + i, magnitude(x))
            elif operation == _MINIMUM:
                store(work, target + i, where((x < y) | (x != x), x, y))
            elif operation == _MAXIMUM:
                store(work, target + i, where((x > y) | (x != x), x, y))
            elif operation == _LESS:
                store(work, target + i, where(x < y, 1.0, 0.0))
            elif operation == _LESS_EQUAL:
                store(work, target + i, where(x <= y, 1.0, 0.0))
            elif operation == _EQUAL:
                store(work, target + i, where(x == y, 1.0, 0.0))
            elif operation == _WHERE:
                store(work, target + i, where(x != 0, y, load(work, c + (i & c_mask), 16)))
            else:
                store(work, target + i, floor(x))


@kernel
def _run_elementary(instruction: Ints, work: Floats, count: int) -> None:
    operation = get(instruction, 0)
    for i in range(count):
        x = get(work, get(instruction, 2) + (i & (get(instruction, 3) | 15)))
        y = get(work, get(instruction, 4) + (i & (get(instruction, 5) | 15)))
        if operation == _POWER_OF_TWO:
            x = power_of_two(x)
        elif operation == _EXP:
            x = math.exp(x)
        elif operation == _EXPM1:
            x = math.expm1(x)
        elif operation == _LOG:
            x = math.log(x)
        elif operation == _LOG1P:
            x = math.log1p(x)
        elif operation == _POWER:
            x = x**y
        elif operation == _SIN:
            x = math.sin(x)
        elif operation == _COS:
            x = math.cos(x)
        elif operation == _TANH:
            x = math.tanh(x)
        elif operation == _ARCTAN2:
            x = math.atan2(x, y)
        else:
            x = math.erfc(x)
        put(work, get(instruction, 1) + i, x)
