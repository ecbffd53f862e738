"""Simultaneous intervals: the level at which each must be taken for all to hold at once.

This calibrates the intervals by the replicates' ranks, as Davison and Hinkley (1997, section 4.2.4)
do for an envelope. So it does not depend on the scale of any value, or on its skewness.
"""

import numpy as np

from restrap.analysis.outcome import Outcome
from restrap.compiler import Array

_MOST_REPLICATES = 1 << 17  # that are ranked, however many there are
_MOST_VALUES = 1 << 25


def _first_replicates(outcome: Outcome) -> Array:
    count = min(outcome.count, _MOST_REPLICATES, max(_MOST_VALUES // len(outcome.answers), 1))
    with outcome.reopened() as run:
        return run.hold(count)[:, :count]


def pointwise_error(outcome: Outcome, error: float, side: int) -> float:
    """Give the error rate for each interval, such that some interval misses at the rate `error`."""
    outputs = len(outcome.answers)
    if outputs == 1:
        return error
    values = _first_replicates(outcome)
    depth = np.ones(values.shape[1])  # the smallest tail that each replicate reaches into
    for row in values:
        order = np.argsort(row)[: np.count_nonzero(row == row)]
        ordered = row[order]
        at_most = np.searchsorted(ordered, ordered, "right")
        at_least = ordered.size - np.searchsorted(ordered, ordered, "left")
        tail = at_most if side > 0 else at_least if side < 0 else 2 * np.minimum(at_most, at_least)
        depth[order] = np.minimum(depth[order], tail / (ordered.size + 1))
    depth.sort()
    allowed = depth[depth < depth[min(int(error * (depth.size + 1)), depth.size - 1)]]
    # The linear quantile at the level j / (B + 1) is near the (j + 1)th replicate, not the jth.
    found = allowed[-1] - (1 if side else 2) / (depth.size + 1) if allowed.size else 0
    # Bonferroni's rate is always enough, and stands in where the ranks are too coarse.
    return float(np.clip(found, error / outputs, error))
