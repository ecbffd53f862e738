"""Bootstrap p-values: the level at which an interval just reaches a value.

Each formula here is the inverse of one in `intervals`.
"""

import numpy as np

from restrap.analysis.answers import (
    ACCELERATION,
    AT_LEAST,
    AT_MOST,
    COUNT,
    ERROR,
    ESTIMATE,
    FIRST,
    LOST,
    NORM,
    OFFSET,
)
from restrap.analysis.intervals import BASIC, BCA, NORMAL, STUDENTIZED
from restrap.analysis.outcome import Outcome
from restrap.analysis.streaming import Streamed
from restrap.analysis.tallies import Brackets
from restrap.compiler import Array


def _levels(run: Streamed, points: Array, defined: Array) -> Array:
    """Give the last level whose quantile is at most each point, and the first at least that."""
    outputs, last = len(points), np.maximum(defined - 1, 1)[:, None]
    ends = np.nan_to_num(points, posinf=np.inf, neginf=-np.inf)[:, None].repeat(2, axis=1)
    counts = np.zeros((outputs, 4), np.int64)
    run.sweep([Brackets(counts, np.arange(outputs), ends, np.empty((outputs, 0)))])
    below, at_most = counts[:, :2].T
    found = np.clip(np.column_stack([below - 1, below]) / last, 0, 1)
    counted = np.zeros((outputs, FIRST))
    counted[:, [COUNT]] = defined[:, None]
    run.quantiles(found, counted)
    low, high = found.T
    between = below - 1 + np.nan_to_num((points - low) / (high - low), nan=1.0)
    tied = np.column_stack([at_most - 1, below])
    return np.clip(np.where((at_most > below)[:, None], tied, between[:, None]) / last, 0, 1)


def _probabilities(outcome: Outcome, method: int, null: Array, answers: Array) -> Array:
    """Give the last probability whose limit is at most `null`, and the first at least that."""
    from scipy.special import ndtr, ndtri  # slow to import, and no interval needs it

    estimate, defined = answers[:, ESTIMATE], answers[:, COUNT] - answers[:, LOST]
    if method == NORMAL:
        z = (null - estimate + answers[:, OFFSET]) / (answers[:, NORM] / np.sqrt(defined - 1))
        return np.where(np.isnan(z)[:, None], [1.0, 0.0], ndtr(z)[:, None])
    count = defined[:, None]
    with outcome.reopened() as run:
        if method == STUDENTIZED:
            pivots = run.studentized(outcome.plan.errors, answers)
            assert isinstance(pivots, Streamed)
            points = (estimate - null) / answers[:, ERROR]
            levels = _levels(pivots, points, defined)
            levels = np.where(np.isnan(points)[:, None], [1.0, 0.0], levels)
            levels = (levels * (count - 1) + 1) / (count + 1)
        else:
            levels = _levels(run, 2 * estimate - null if method == BASIC else null, defined)
    levels = np.clip(
        levels, 1 / (count + 1), count / (count + 1)
    )  # no interval can end further out
    if method == BCA:
        share = (answers[:, AT_MOST] + defined - answers[:, AT_LEAST]) / (2 * defined)
        bias = ndtri(share)[:, None]
        w = ndtri(levels) - bias
        levels = ndtr(w / np.maximum(1 + answers[:, [ACCELERATION]] * w, 0) - bias)
        return np.clip(levels, 1 / (count + 1), count / (count + 1))
    return 1 - levels[:, ::-1] if method in (BASIC, STUDENTIZED) else levels


def pvalues(outcome: Outcome, method: int, side: int, null: Array) -> Array:
    """Give the largest significance level at which each output's interval still holds `null`."""
    answers = outcome.again(outcome.plan.analysis((method,), 0.5, 0))
    with np.errstate(all="ignore"):
        last, first = _probabilities(outcome, method, null, answers).T
    found = last if side > 0 else 1 - first if side < 0 else 2 * np.minimum(last, 1 - first)
    undefined = np.isnan(answers[:, [ESTIMATE, FIRST, FIRST + 1]]).any(axis=1)
    return np.where(undefined, np.nan, np.minimum(found, 1))
