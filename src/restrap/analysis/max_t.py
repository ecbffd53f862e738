"""Westfall and Young's (1993) single-step correction for testing many variables at once."""

import math

import numpy as np

from restrap.analysis.answers import ESTIMATE, OFFSET, TOLERANCE
from restrap.analysis.outcome import Outcome
from restrap.analysis.replicator import Source
from restrap.analysis.tallies import Counting, Moments
from restrap.analysis.tests import PVALUE
from restrap.compiler import Array, Floats, Floats2, empty, kernel, zeros
from restrap.kernels.moments import COUNT, NORM, add_moments, merge
from restrap.kernels.vector import add_atomically, get, put


class _FiniteMoments(Moments):
    """Infinite replicates have no scale, and are left out."""

    @kernel
    def add(self, source: Source, values: Floats2, low: int, high: int, start: int) -> None:
        part = self.parts[start // source.replicator.step % self.parts.shape[0]]
        finite = empty((1, high - low), np.float64)
        for row in range(values.shape[0]):
            for r in range(high - low):
                value = get(values, row * values.shape[1] + low + r)
                put(finite, r, np.nan if math.isinf(value) else value)
            add_moments(finite, 0, high - low, self.references[row:], part[row:])


class _Largest(Counting):
    """Counts how many of the observed scores, which ascend, each replicate's largest reaches."""

    centres: Floats
    scales: Floats
    side: int
    observed: Floats

    @kernel
    def add(self, source: Source, values: Floats2, low: int, high: int, start: int) -> None:
        largest, side = empty(high - low, np.float64), self.side
        for r in range(high - low):
            put(largest, r, -np.inf)
        for row in range(values.shape[0]):
            centre, factor = self.centres[row], 1 / self.scales[row]
            for r in range(high - low):
                score = (get(values, row * values.shape[1] + low + r) - centre) * factor
                put(largest, r, max(get(largest, r), score * side if side else abs(score)))
        own = zeros(self.counts.size, np.int64)
        for r in range(high - low):
            first, last = 0, self.observed.size
            while first < last:
                half = (first + last) // 2
                reached = get(self.observed, half) <= get(largest, r)
                first, last = (half + 1, last) if reached else (first, half)
            own[first] += get(largest, r) > -np.inf
        for step in range(own.size):
            if own[step]:
                add_atomically(self.counts, step, own[step])


def adjusted_pvalues(outcome: Outcome, side: int) -> Array:
    """Set each variable's standardised statistic against the largest one in each replicate."""
    answers, replicator = outcome.answers, outcome.analysis.replicator
    observed, tolerance, pvalues = answers[:, [ESTIMATE, TOLERANCE, PVALUE]].T.copy()
    if observed.size != replicator.outputs:  # no joint null distribution: Bonferroni
        return np.minimum(pvalues * np.count_nonzero(pvalues == pvalues), 1.0)
    if np.count_nonzero(pvalues == pvalues) <= 1:
        return pvalues
    with outcome.reopened() as run:
        run.sweep([moments := run.moments(answers, _FiniteMoments)])
    summary, extra = moments.summary, int(not replicator.exact)
    # Unless the test is exact, the data is one more arrangement, and so has its say in the scale.
    merge(summary, np.isfinite(observed)[None, :, None] * [float(extra), 0.0, 0.0])
    centres = np.where(np.isfinite(observed), observed, 0) + summary[:, OFFSET]
    with np.errstate(all="ignore"):
        scales = summary[:, NORM] / np.sqrt(summary[:, COUNT] - 1)
        scales[~(scales > tolerance) | np.isnan(pvalues)] = np.nan  # constant: no evidence
        scores = (observed - centres) / scales
        scores = (scores * side if side else abs(scores)) - (2 * tolerance / scales + 1e-10)
    order, reached = np.argsort(scores), np.zeros((1, observed.size + 1), np.int64)
    with outcome.reopened() as run:
        run.sweep([_Largest(reached, centres, scales, side, scores[order])])
    adjusted = np.empty(observed.size)
    adjusted[order] = (reached[0, :0:-1].cumsum()[::-1] + extra) / (reached.sum() + extra)
    return np.maximum(np.where(np.isnan(scores), 1.0, adjusted), pvalues)
