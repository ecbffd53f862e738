"""Westfall and Young's (1993) single-step correction for testing many variables at once."""

import numpy as np

from restrap.inference.replicates import Replicates
from restrap.kernels import summaries
from restrap.kernels.compiler import Array


def _finite_summary(replicates: Replicates) -> Array:
    """Summarise the replicates without the infinite ones, which have no scale."""
    if np.isfinite(replicates.summary[replicates.summary[:, summaries.COUNT] > 0]).all():
        return replicates.summary.copy()
    summary, reference = np.zeros_like(replicates.summary), replicates.reference

    def tally(values: Array, low: int, high: int) -> Array:
        some = values[:, low:high]
        return summaries.moments(np.where(np.isinf(some), np.nan, some), 0, high - low, reference)

    replicates.collect([(tally, lambda part: summaries.merge(summary, part))])
    return summary


def adjusted_pvalues(replicates: Replicates, pvalues: Array, side: int) -> Array:
    """Set each variable's standardised statistic against the largest one in each replicate."""
    observed, exact = replicates.observed, replicates.source.exact
    if observed.size != replicates.source.outputs:  # no joint null distribution: Bonferroni
        return np.minimum(pvalues * np.count_nonzero(pvalues == pvalues), 1.0)
    if observed.size == 1:
        return pvalues
    summary = _finite_summary(replicates)
    if not exact:  # the data is one more arrangement, and so has its say in the scale
        summaries.merge(summary, np.isfinite(observed)[:, None] * [1.0, 0.0, 0.0])
    centres = replicates.reference + summary[:, summaries.OFFSET]
    scales = summaries.standard_errors(summary)
    scales[~(scales > replicates.tolerance) | np.isnan(pvalues)] = np.nan  # constant: no evidence
    scores = (observed - centres) / scales
    scores = scores * side if side else abs(scores)
    scores -= 2 * replicates.tolerance / scales + 1e-10
    order = np.argsort(scores)
    ladder, reached = scores[order], np.zeros(observed.size + 1, np.int64)

    def tally(values: Array, low: int, high: int) -> Array:
        largest = summaries.largest_scores(values, low, high, centres, scales, side)
        steps = np.searchsorted(ladder, largest[largest > -np.inf], side="right")
        return np.bincount(steps, minlength=ladder.size + 1)

    replicates.collect([(tally, lambda part: np.add(reached, part, out=reached))])
    adjusted = np.empty(observed.size)
    adjusted[order] = (reached[:0:-1].cumsum()[::-1] + (not exact)) / (reached.sum() + (not exact))
    return np.maximum(np.where(np.isnan(scores), 1.0, adjusted), pvalues)
