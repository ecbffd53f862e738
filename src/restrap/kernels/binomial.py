"""Binomial variates, which share a large resample's draws among blocks of rows."""

import math

import numpy as np

from restrap.compiler import Array, inline
from restrap.kernels.stream import advance
from restrap.kernels.vector import get, put

_HALF_LOG_TAU = 0.5 * math.log(math.tau)
_SMALL_REMAINDERS = np.array(
    [math.lgamma(k + 1) - (k + 0.5) * math.log(k + 1) + k + 1 - _HALF_LOG_TAU for k in range(32)]
)


@inline
def _stirling_remainder(k: float) -> float:
    """What Stirling's formula at k + 1 leaves of log k!."""
    if k < 32:
        return _SMALL_REMAINDERS[int(k)]
    square = 1 / ((k + 1) * (k + 1))
    return (1 / 12 - (1 / 360 - (1 / 1260 - square / 1680) * square) * square) / (k + 1)


@inline
def _log_odds(k: float, mode: float, n: float, odds: float) -> float:
    """Compute log P(k) / P(mode) without the cancellation of four large log-factorials."""
    return (
        (mode + 0.5) * math.log1p((mode - k) / (k + 1))
        + (n - mode + 0.5) * math.log1p((k - mode) / (n - k + 1))
        + (k - mode) * math.log(odds * (n - k + 1) / (k + 1))
        + (_stirling_remainder(mode) + _stirling_remainder(n - mode))
        - (_stirling_remainder(k) + _stirling_remainder(n - k))
    )


@inline
def _uniform(state: Array) -> float:
    """Draw from (0, 1) with the first generator alone."""
    word, after = advance((get(state, 0), get(state, 8), get(state, 16), get(state, 24)))
    put(state, 0, after[0])
    put(state, 8, after[1])
    put(state, 16, after[2])
    put(state, 24, after[3])
    return (np.int64(word >> 12) + 0.5) * 2.0**-52


@inline
def binomial(state: Array, n: int, p: float) -> int:
    """Draw with p <= 1/2, by Hörmann's (1993) transformed rejection with squeeze (BTRS)."""
    if n * p < 10:  # outside the method's range, and all but unreachable from blocks of rows
        successes = 0
        for _ in range(n):
            successes += _uniform(state) < p
        return successes
    spread = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u, v = _uniform(state) - 0.5, _uniform(state)
        margin = 0.5 - abs(u)
        k = np.floor((2 * a / margin + b) * u + n * p + 0.5)
        if k < 0 or k > n:
            continue
        if margin >= 0.07 and v <= 0.92 - 4.2 / b:
            return int(k)
        height = v * (2.83 + 5.1 / b) * spread / (a / (margin * margin) + b)
        if math.log(height) <= _log_odds(k, np.floor((n + 1) * p), float(n), p / (1 - p)):
            return int(k)
