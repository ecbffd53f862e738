"""Performance measures of one method, each with its Monte Carlo error.

They are those of Morris, White and Crowther (2019), "Using simulation studies to evaluate
statistical methods", Statistics in Medicine 38, as the R package rsimsum computes them.
"""

from typing import Literal

import numpy as np

from restrap.compiler import Array
from restrap.results.base import rate_error
from restrap.results.hits import SLACK, misses

Estimate = tuple[Array, Array]  # a measure in each condition, and its Monte Carlo error
Measure = Literal[
    "bias", "empirical_se", "mse", "model_se", "relative_error", "coverage", "width", "power"
]

# For each method of `Trials`: its title, and the arguments that it needs.
MEASURES = {
    "bias": ("bias", ["estimate", "truth"]),
    "empirical_se": ("empirical SE", ["estimate"]),
    "mse": ("MSE", ["estimate", "truth"]),
    "model_se": ("model SE", ["standard_error"]),
    "relative_error": ("% error in SE", ["estimate", "standard_error"]),
    "coverage": ("coverage", ["low", "high", "truth"]),
    "width": ("width", ["low", "high"]),
    "power": ("power", ["pvalue", "significance"]),
}


class Trials:
    """The trials that have all of some arguments, which broadcast to (conditions x trials)."""

    def __init__(self, arguments: list[Array]) -> None:
        self.known = ~np.isnan(np.broadcast_arrays(*arguments)).any(axis=0)
        self.n = self.known.sum(axis=1)

    def _average(self, values: Array) -> Array:
        return np.where(self.known, values, 0).sum(axis=1) / self.n

    def _mean(self, values: Array) -> Estimate:
        mean = self._average(values)
        # A second pass removes the rounding of the first, so equal values have no spread at all.
        mean += np.where(np.isfinite(mean), self._average(values - mean[:, None]), 0)
        deviations = abs(np.where(self.known, values - mean[:, None], 0))
        scale = deviations.max(axis=1, initial=1e-300)  # or their squares might leave the doubles
        variance = self._average((deviations / scale[:, None]) ** 2)
        return mean, scale * np.sqrt(variance / (self.n - 1))

    def _rate(self, hits: Array) -> Estimate:
        return (rate := self._average(hits)), rate_error(rate, self.n)

    def bias(self, estimate: Array, truth: Array) -> Estimate:
        return self._mean(estimate - truth)

    def empirical_se(self, estimate: Array) -> Estimate:
        sd = self._mean(estimate)[1] * np.sqrt(self.n)
        return sd, sd / np.sqrt(2 * (self.n - 1))

    def mse(self, estimate: Array, truth: Array) -> Estimate:
        return self._mean((estimate - truth) ** 2)

    def model_se(self, standard_error: Array) -> Estimate:
        """The root of the mean variance, with its error by the delta method."""
        variance, error = self._mean(standard_error**2)
        return np.sqrt(variance), error / (2 * np.sqrt(variance))

    def relative_error(self, estimate: Array, standard_error: Array) -> Estimate:
        """By what percentage the model's standard error exceeds the empirical one."""
        model, model_error = self.model_se(standard_error)
        empirical, empirical_error = self.empirical_se(estimate)
        relative = np.hypot(model_error / model, empirical_error / empirical)
        return 100 * (model / empirical - 1), 100 * model / empirical * relative

    def coverage(self, low: Array, high: Array, truth: Array) -> Estimate:
        _, too_low, too_high = misses(low, high, truth)
        return self._rate(~(too_low | too_high))

    def width(self, low: Array, high: Array) -> Estimate:
        return self._mean(misses(low, high, 0)[0])

    def power(self, pvalue: Array, significance: Array) -> Estimate:
        return self._rate(pvalue <= significance * SLACK)
