"""A bootstrap of one statistic under one scheme, and what its intervals need."""

from typing import Any

import numpy as np

from restrap.designs.left_out import LeftOut
from restrap.designs.responses import Responses
from restrap.inference import intervals
from restrap.inference.analyses import Errors, Intervals, own_error
from restrap.inference.cautions import warn, warn_too_few
from restrap.inference.coefficients import check_leverage
from restrap.inference.influence import accelerations
from restrap.inference.intervals import BCA, METHODS, NORMAL, STUDENTIZED
from restrap.inference.passes import Execution
from restrap.inference.preparing import cells_of, rounding_of, source_of, tolerances_of
from restrap.inference.replicates import Replicates
from restrap.inference.sources import Pivots, Span
from restrap.inputs.arguments import choice
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key
from restrap.reducers.gathered import Direct
from restrap.reducers.inner import InnerErrors
from restrap.reducers.linear import Refit, Scores
from restrap.reducers.protocol import jackknife
from restrap.schemes.base import Independent, Rows, Scheme
from restrap.schemes.responses import ResponseScheme, unchanged
from restrap.statistics.bound import Bound
from restrap.statistics.regression import OLS

_NO_TAILS = np.empty((0, 3), np.int64)


def jackknife_values(bound: Bound, design: LeftOut, execution: Execution) -> Array:
    if bound.statistic:
        return jackknife(bound.core, design, bound.table)
    source = source_of(bound, bound.core, design, [Span(Key(0, 0), 0, int(design.strata[-1]))])
    replicates = Replicates(source, bound.estimate, None, execution)
    replicates.collect([])
    return replicates.values


def method_of(method: Any, scheme: Scheme, name: str = "method") -> int:
    if method is None:
        return BCA if scheme.has_jackknife else intervals.PERCENTILE
    code = METHODS.index(choice(method, name, METHODS))
    if code == BCA and not scheme.has_jackknife:
        raise ValueError(f"{name} 'BCa' needs a jackknife, which scheme {scheme} does not define.")
    return code


class Bootstrap:
    def __init__(self, bound: Bound, scheme: Scheme, rows: Rows, checks: bool = True) -> None:
        self.bound, self.scheme, self.rows, self.core = bound, scheme, rows, bound.core
        self._acceleration: Array | None = None
        self._pivots: Replicates | None = None
        if not isinstance(scheme, ResponseScheme):
            self.design = scheme.bootstrap(rows)
            return
        statistic, data = bound.statistic, bound.data
        regression = len(data.samples) == 1 and len(data.samples[0]) == 2 and not data.variables
        if not (isinstance(statistic, OLS) if statistic else regression):
            raise ValueError(f"scheme {scheme} is for ols, or for your own function of (X, y).")
        self.design = scheme.redraw(rows, getattr(statistic, "intercept", True), 0)[0]
        if not self.design.power and not self.design.clustered:
            raise ValueError(f"scheme {scheme} is for coefficient_test. Use Residuals().")
        if checks:
            check_leverage(self.design, bound.table)
        if bound.compiled:
            self.core = Refit(bound.core) if statistic else Direct(bound.core)

    def errors(self) -> Errors:
        statistic = self.bound.statistic
        if statistic and isinstance(self.design, Responses):
            scores = Scores(-1, 0.0, unchanged(self.design))
            return Errors(scores, scores)
        plain = isinstance(self.scheme, Independent) and not self.rows.paired
        if statistic and statistic.errors and plain:
            return Errors(statistic.errors, statistic.errors)
        return Errors(InnerErrors(self.core), None)

    def analysis(self, n_resamples: int, methods: list[int], low: float, high: float) -> Intervals:
        left_out = self.scheme.jackknife(self.rows) if BCA in methods else None
        errors = self.errors() if STUDENTIZED in methods else None
        rounding = rounding_of(self.bound, cells_of(self.rows, True))
        chosen = np.array(methods)
        return Intervals(
            self.core, self.design, n_resamples, chosen, low, high, rounding, left_out, errors
        )

    def _tolerance(self, pilot: Array, observed: Array) -> Array:
        rounding = rounding_of(self.bound, cells_of(self.rows, True))
        return tolerances_of(self.bound, rounding, pilot, observed)

    def acceleration(self, execution: Execution) -> Array:
        if self._acceleration is None:
            design = self.scheme.jackknife(self.rows)
            aside = Execution(True, execution.workers, execution.progress and None, "units")
            values = jackknife_values(self.bound, design, aside)
            self._acceleration = accelerations(values, design.strata, design.pools)
        return self._acceleration

    def draw(
        self, spans: list[Span], known: Array | None, execution: Execution, method: int, ends: Any
    ) -> Replicates:
        """Draw the replicates, with the first interval in mind."""
        bound = self.bound
        source = source_of(bound, self.core, self.design, spans)
        replicates = Replicates(source, bound.estimate, self._tolerance, execution, known)
        if method in (NORMAL, STUDENTIZED):
            return replicates.draw(False)
        return replicates.draw(
            method == BCA, lambda tails: self._levels(method, ends, tails, execution)
        )

    def _levels(self, method: int, ends: Any, tails: Array, execution: Execution) -> Array:
        skew = self.acceleration(execution) if method == BCA else self.bound.estimate
        return intervals.levels(method, ends[0], ends[1], tails, skew)

    def _studentized(self, replicates: Replicates, levels: Array) -> tuple[Replicates, Array]:
        bound, errors, source = self.bound, self.errors(), replicates.source
        assert not isinstance(source, Pivots)
        if any(span.key is None for span in source.spans):
            raise ValueError("method 'studentized' needs a bootstrap_result that restrap made.")
        if self._pivots is None:
            each = source_of(bound, errors.core, self.design, source.spans)
            pivots, zero = Pivots(source, each, bound.estimate), np.zeros(source.outputs)
            self._pivots = Replicates(pivots, zero, None, replicates.execution).draw(
                False, lambda _: levels
            )
        return self._pivots, own_error(
            errors.closed, bound.table, bound.samples, replicates.summary
        )

    def limits(self, replicates: Replicates, method: int, ends: tuple[float, float]) -> Array:
        estimate, sifted = self.bound.estimate, replicates
        tails = replicates.tails() if method == BCA else _NO_TAILS
        levels = self._levels(method, ends, tails, replicates.execution)
        found, error = levels, estimate
        if method == STUDENTIZED:
            sifted, error = self._studentized(replicates, levels)
            lost = int((sifted.undefined() - replicates.undefined()).max())
            if lost > 0:
                warn(
                    f"{lost:,} replicates have no standard error, and are left out of the interval."
                )
        if method != NORMAL:
            found = sifted.quantiles(levels)
            needed, undefined = intervals.doubts(*ends, levels, sifted.summary)
            warn_too_few(needed)
            if undefined and not np.isnan(estimate).any():
                warn("BCa is undefined: every replicate is on one side of the estimate.")
            sifted.detach()
        return intervals.limits(method, *ends, found, estimate, replicates.summary, error)
