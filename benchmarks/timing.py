"""Timing a call, and cutting a slow one down to size. `call(count)` makes `count` replicates."""

import time
from functools import partial

import numba


def timed(call, *arguments):
    """Give the seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - start, result


def best(call, *arguments, rounds):
    return min(timed(call, *arguments)[0] for _ in range(rounds))


def rounds_for(seconds):
    """Repeat a quick call for half a second, a slower one three times, and a long one once."""
    return 1 if seconds > 3 else max(3, min(int(0.5 / seconds), 2000))


def affordable(call, most, seconds, least=16):
    """Find how many replicates, up to `most`, take about so many seconds."""
    count = min(least, most)
    while count < most:
        spent = timed(call, count)[0]
        if seconds / 2 < spent < 0.05:  # short enough that it may only have been interrupted
            spent = min(spent, timed(call, count)[0])
        count = max(int(count * seconds / spent), least)
        if spent > seconds / 2:
            return min(count, most)
    return most


def at_best_batch(call, most, values):
    """Fix the `batch` of `call(count, batch)`, whose replicates have so many values each."""
    sizes = sorted({min(max(2**power // values, 1), most) for power in range(13, 22)})
    count = min(max(sizes[-1], 2), most)
    if len(sizes) > 1:
        sizes.sort(key=lambda size: best(call, count, size, rounds=1))
        sizes = sorted(sizes[:3], key=lambda size: best(call, count, size, rounds=2))
    return partial(call, batch=sizes[0])


@numba.njit
def _chain(steps, a, b):
    x = 0
    for _ in range(steps):
        x = (x + a) ^ b
    return x


def clock_rate():
    """Measure cycles a second, since the nominal rate ignores boost.

    Each step is two instructions of one cycle, and each instruction waits for the last.
    """
    steps = 10**6
    return 2 * steps / best(_chain, steps, 12345, 54321, rounds=20)
