"""Bootstrap p-values: the level at which an interval just reaches a value.

Each formula here is the inverse of one in `intervals`.
"""

from typing import Any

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
from restrap.analysis.groups import Grouped, scattered
from restrap.analysis.intervals import BASIC, BCA, NORMAL, STUDENTIZED
from restrap.analysis.outcome import Outcome, Stitched
from restrap.analysis.streaming import LONG, Streamed
from restrap.analysis.tallies import Brackets
from restrap.compiler import Array

Outcomes = Outcome | Stitched | Grouped


def _neighbours(values: Array, points: Array) -> Array:
    """Count the values below each point and at most it, and give the nearest on each side."""
    under, at_least = values < points[:, None], values >= points[:, None]
    low = np.where(under, values, -np.inf).max(axis=1)
    high = np.where(at_least, values, np.inf).min(axis=1)
    return np.array([under.sum(axis=1), (values <= points[:, None]).sum(axis=1), low, high]).T


def _streamed_neighbours(run: Streamed, points: Array, defined: Array) -> Array:
    outputs = len(points)
    ends = np.where(np.isnan(points), 0, points)[:, None].repeat(2, axis=1)
    counts = np.zeros((outputs, 4), np.int64)
    run.sweep([Brackets(counts, np.arange(outputs), ends, np.empty((outputs, 0)))])
    found = np.clip((counts[:, :1] - [1, 0]) / np.maximum(defined - 1, 1)[:, None], 0, 1)
    counted = np.zeros((outputs, FIRST))
    counted[:, COUNT] = defined
    run.quantiles(found, counted)
    return np.hstack([counts[:, :2], found])


def _levels(outcome: Outcomes, points: Array, answers: Array, of_pivots: bool) -> Array:
    """Give the last level whose quantile is at most each point, and the first at least that."""
    defined = answers[:, COUNT] - answers[:, LOST]

    def ask(rows: Array, part: Outcome) -> Array:
        if not of_pivots and part.values is not None and part.values.size <= LONG:
            return _neighbours(part.values, points[rows])
        with part.reopened() as run:
            own: Any = run.studentized(part.plan.errors, answers[rows]) if of_pivots else run
            return _streamed_neighbours(own, points[rows], defined[rows])

    below, at_most, low, high = scattered(outcome, ask).T
    share = np.nan_to_num((points - low) / (high - low), nan=1.0)
    between = np.where(below == defined, defined, below - 1 + share)
    ranks = np.where(at_most > below, [at_most - 1, below], between)
    return np.clip(ranks / np.maximum(defined - 1, 1), 0, 1).T


def _probabilities(outcome: Outcomes, method: int, null: Array, answers: Array) -> Array:
    """Give the last probability whose limit is at most `null`, and the first at least that."""
    from scipy.special import ndtr, ndtri  # slow to import, and no interval needs it

    estimate, defined = answers[:, ESTIMATE], answers[:, COUNT] - answers[:, LOST]
    if method == NORMAL:
        z = (null - estimate + answers[:, OFFSET]) / (answers[:, NORM] / np.sqrt(defined - 1))
        return np.where(np.isnan(z)[:, None], [1.0, 0.0], ndtr(z)[:, None])
    count = defined[:, None]
    if method == STUDENTIZED:
        points = (estimate - null) / answers[:, ERROR]
        levels = _levels(outcome, points, answers, True)
        levels = np.where(np.isnan(points)[:, None], [1.0, 0.0], levels)
        levels = (levels * (count - 1) + 1) / (count + 1)
    else:
        levels = _levels(outcome, 2 * estimate - null if method == BASIC else null, answers, False)
    resolved = 1 / (count + 1), count / (count + 1)  # no interval can end further out
    levels = np.clip(levels, *resolved)
    if method == BCA:
        share = (answers[:, AT_MOST] + defined - answers[:, AT_LEAST]) / (2 * defined)
        bias = ndtri(share)[:, None]
        w = ndtri(levels) - bias
        return np.clip(
            ndtr(w / np.maximum(1 + answers[:, [ACCELERATION]] * w, 0) - bias), *resolved
        )
    return 1 - levels[:, ::-1] if method in (BASIC, STUDENTIZED) else levels


def pvalues(outcome: Outcomes, answers: Array, method: int, side: int, null: Array) -> Array:
    """Give the largest significance level at which each output's interval still holds `null`.

    `answers` are those of any interval by this method.
    """
    with np.errstate(all="ignore"):
        last, first = _probabilities(outcome, method, null, answers).T
    found = last if side > 0 else 1 - first if side < 0 else 2 * np.minimum(last, 1 - first)
    undefined = np.isnan(answers[:, [ESTIMATE, FIRST, FIRST + 1]]).any(axis=1)
    return np.where(undefined, np.nan, np.minimum(found, 1))
