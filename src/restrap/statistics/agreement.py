"""Holding a trace to the real function, on the data and on a few resamples, at every call."""

import functools
import itertools
import math
import sys
from typing import Any

import numpy as np

from restrap.compiler import Array, Floats2, kernel
from restrap.estimators.base import Estimator
from restrap.estimators.called import Called
from restrap.formulas.calculus import EPS
from restrap.kernels.totals import is_within
from restrap.statistics.problem import Problem
from restrap.tracing.recording import Untraceable, insist

_CHECKS = 3  # the function is called on the data and on two resamples
_AGREEMENT = 1e-8  # relative to the largest of the values that are compared


def _draw_checks(sizes: tuple[int, ...], pooled: bool, count: int) -> tuple[Array, Array]:
    """Give the rows and the edges of the data itself, and then of some resamples."""
    rng, ends = np.random.default_rng(0), [0, *itertools.accumulate(sizes)]
    spans = [(0, ends[-1])] if pooled else list(itertools.pairwise(ends))
    drawn = [rng.integers(low, high, high - low) for low, high in spans * (count - 1)]
    return np.concatenate([np.arange(ends[-1]), *drawn]), np.cumsum([0, *sizes * count])


_remembered_checks = functools.lru_cache(maxsize=64)(_draw_checks)


def checked(
    formula: Estimator, called: Called, problem: Problem, pooled: bool, signed: bool
) -> tuple[Array, bool]:
    """Compare with the function. Give the estimate, and whether the formula holds for the data.

    Rows move between `pooled` samples, and the values of one `signed` sample may be negated.
    """
    table, groups = problem.table, len(problem.data.samples)
    n = table.shape[1]
    draw: Any = _remembered_checks if n <= 4096 else _draw_checks
    # A batch as long as an axis of the result would take another call to tell the two apart.
    count = _CHECKS + (called.vectorized and _CHECKS in called.shape)
    rows, edges = draw(problem.data.sizes, pooled, count)
    resamples = table.take(rows, axis=1)
    if signed and groups == 1:
        resamples[:, n::2] *= -1
    found = np.empty((problem.outputs, count))
    formula.evaluate(resamples, edges, count, False, found, 0)
    everywhere, calls = is_within(found, sys.float_info.max), count
    if not everywhere:
        defined = np.isfinite(found)
        insist(defined[:, 0].any(), "The function meets a special case on the data itself.")
        calls = count if defined[:, 1:].any() else 1
    real = found.copy()
    try:
        with np.errstate(all="ignore"):
            called.evaluate_own(resamples, edges[: calls * groups + 1], calls, real, 0)
    except Exception as error:
        raise Untraceable(f"The function fails on the data or a resample ({error!r}).") from error
    variables = len(table) // formula.columns
    if variables > 1:  # which come last in a function's values, and first in a formula's
        real = real.reshape(-1, variables, count).swapaxes(0, 1).reshape(found.shape)
    if not _agree(found, real, 0.0):
        # NumPy loses digits to a large offset, and leaves some rounding where the value is 0.
        noise = 64 * EPS * abs(table[np.isfinite(table)]).max(initial=0)
        insist(_agree(found, real, noise), "The trace does not give the function's values.")
    if everywhere:
        return found[:, 0].copy(), True
    return np.where(defined[:, 0], found[:, 0], real[:, 0]), bool(defined[:, 0].all())


@kernel
def _agree(found: Floats2, real: Floats2, noise: float) -> bool:
    """Compare the values (outputs x resamples) wherever the formula has one."""
    agree = True
    for row in range(found.shape[0]):
        scale = 0.0
        for r in range(found.shape[1]):
            scale = max(scale, abs(found[row, r]) if math.isfinite(found[row, r]) else 0.0)
        slack = _AGREEMENT * scale + min(noise, 1e-4 * scale + 1e-12)
        for r in range(found.shape[1]):
            agree &= not math.isfinite(found[row, r]) or abs(found[row, r] - real[row, r]) <= slack
    return agree
