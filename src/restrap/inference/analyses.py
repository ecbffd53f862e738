"""A whole bootstrap or test of one data set, in a form that compiled code can call.

An analysis holds everything but the data and the key. `coverage`, `power` and `restrap.jit` run
them; the Python verbs take the same steps, a range at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from restrap.inference import intervals
from restrap.inference.influence import accelerations
from restrap.inference.intervals import BCA, STUDENTIZED
from restrap.inference.pvalues import pvalues
from restrap.inference.ties import PILOT, Rounding, noise, tolerances
from restrap.kernels import summaries
from restrap.kernels.compiler import Array, generic, inline, jitable
from restrap.kernels.stream import Key
from restrap.reducers import protocol
from restrap.reducers.protocol import observe, replicate


@generic
def analyse(analysis: Any, table: Array, samples: Array, key: Key) -> Array:
    """Give the answers for one data set, flat."""
    raise NotImplementedError


@jitable
def count_tails(
    rounding: Rounding, table: Array, values: Array, observed: Array, exact: bool
) -> Array:
    pilot = summaries.spaced(values, PILOT) if exact else values
    tolerance = tolerances(rounding, noise(rounding, table), pilot, observed)
    return summaries.tails(values, 0, values.shape[1], observed, tolerance)


class Test(NamedTuple):
    """Its answers are p-values."""

    core: Any
    design: Any
    n_resamples: int
    exact: bool
    side: int
    rounding: Rounding
    probe: Any = None  # a design of single rows, if the design's own replicates may all be ties

    def analyse(self, table: Array, samples: Array, key: Key) -> Array:
        observed = observe(self.core, table, samples)
        values = replicate(self.core, self.design, table, samples, key, self.n_resamples)
        tails = count_tails(self.rounding, table, values, observed, self.exact)
        return pvalues(tails, observed, self.side, self.exact)[0]


class Errors(NamedTuple):
    """Where the studentized interval gets its standard errors."""

    core: Any
    closed: Any  # `core` again if it can give the data's own; None to use the bootstrap's


class Intervals(NamedTuple):
    """Its answers are limits, as (methods x 2 x outputs)."""

    core: Any
    design: Any
    n_resamples: int
    methods: Array
    low: float
    high: float
    rounding: Rounding
    left_out: Any  # None unless BCa is wanted, so that what is not needed is not compiled
    errors: Any  # likewise, for the studentized interval

    def analyse(self, table: Array, samples: Array, key: Key) -> Array:
        estimate = observe(self.core, table, samples)
        values = replicate(self.core, self.design, table, samples, key, self.n_resamples)
        summary = _summary(values, estimate)
        tails, acceleration = _skew(self, self.left_out, table, values, estimate)
        pivots, error = _pivots(self, self.errors, table, samples, key, values, estimate, summary)
        out = np.empty(2 * self.methods.size * estimate.size)
        for i, method in enumerate(self.methods):
            levels = intervals.levels(method, self.low, self.high, tails, acceleration)
            if method == STUDENTIZED:
                found = summaries.quantiles(pivots, _summary(pivots, estimate), levels)
            else:
                found = summaries.quantiles(values, summary, levels)
            limits = intervals.limits(method, self.low, self.high, found, estimate, summary, error)
            for j, limit in enumerate(limits.ravel()):
                out[i * limits.size + j] = limit
        return out


@inline
def _wants(analysis: Intervals, method: int) -> bool:
    wanted = False
    for each in analysis.methods:
        wanted |= each == method
    return wanted


@jitable
def _summary(values: Array, estimate: Array) -> Array:
    reference = summaries.finite_or_zero(estimate, estimate.size)
    return summaries.moments(values, 0, values.shape[1], reference)


@jitable
def _skew(
    analysis: Intervals, left_out: Any, table: Array, values: Array, estimate: Array
) -> tuple[Array, Array]:
    if left_out is not None and _wants(analysis, BCA):
        jackknife = protocol.jackknife(analysis.core, left_out, table)
        tails = count_tails(analysis.rounding, table, values, estimate, False)
        return tails, accelerations(jackknife, left_out.strata, left_out.pools)
    return np.empty((0, 3), np.int64), estimate


@jitable
def _pivots(
    analysis: Intervals,
    errors: Any,
    table: Array,
    samples: Array,
    key: Key,
    values: Array,
    estimate: Array,
    summary: Array,
) -> tuple[Array, Array]:
    if errors is not None and _wants(analysis, STUDENTIZED):
        each = replicate(errors.core, analysis.design, table, samples, key, analysis.n_resamples)
        error = own_error(errors.closed, table, samples, summary)
        return intervals.pivot(values, each, estimate), error
    return values, estimate


@jitable
def own_error(closed: Any, table: Array, samples: Array, summary: Array) -> Array:
    if closed is not None:
        return observe(closed, table, samples)
    return summaries.standard_errors(summary)
