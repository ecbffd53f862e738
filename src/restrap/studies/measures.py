"""Performance measures of one method in one condition, each with its Monte Carlo error.

They are those of Morris, White and Crowther (2019), "Using simulation studies to evaluate
statistical methods", Statistics in Medicine 38, as the R package rsimsum computes them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

Values = npt.NDArray[np.float64]
Estimate = tuple[float, float]  # a measure, and its Monte Carlo error

FIELDS = "estimate", "standard_error", "low", "high", "pvalue"


def _sd(values: Values) -> float:
    return values.std(ddof=1) if len(values) > 1 else np.float64(np.nan)


def _mean(values: Values) -> Estimate:
    return values.mean(), _sd(values) / np.sqrt(len(values))


def _rate(hits: npt.NDArray[np.bool_]) -> Estimate:
    rate = hits.mean()
    return rate, np.sqrt(rate * (1 - rate) / len(hits))


def bias(estimate: Values, truth: float) -> Estimate:
    return _mean(estimate - truth)


def empirical_se(estimate: Values) -> Estimate:
    """The Monte Carlo error takes the estimates to be normal."""
    return _sd(estimate), _sd(estimate) / np.sqrt(2 * (len(estimate) - 1))


def mse(estimate: Values, truth: float) -> Estimate:
    return _mean((estimate - truth) ** 2)


def model_se(standard_error: Values) -> Estimate:
    """The root of the mean variance, with its error by the delta method."""
    variance, error = _mean(standard_error**2)
    return np.sqrt(variance), error / (2 * np.sqrt(variance))


def relative_error(estimate: Values, standard_error: Values) -> Estimate:
    """By what percentage the model's standard error exceeds the empirical one."""
    model, model_error = model_se(standard_error)
    empirical, empirical_error = empirical_se(estimate)
    ratio = model / empirical
    relative = np.hypot(model_error / model, empirical_error / empirical)
    return 100 * (ratio - 1), 100 * ratio * relative


def covers(low: Values, high: Values, truth: float) -> npt.NDArray[np.bool_]:
    return (low <= truth) & (truth <= high)


def coverage(low: Values, high: Values, truth: float) -> Estimate:
    return _rate(covers(low, high, truth))


def width(low: Values, high: Values) -> Estimate:
    return _mean(high - low)


def power(pvalue: Values, significance: float) -> Estimate:
    return _rate(pvalue <= significance)


class Measure(NamedTuple):
    title: str
    formula: Callable[..., Estimate]
    fields: tuple[str, ...]  # the formula's first arguments, with a value for each trial
    settings: tuple[str, ...] = ()  # and its last


MEASURES = {
    "bias": Measure("bias", bias, ("estimate",), ("truth",)),
    "empirical_se": Measure("empirical SE", empirical_se, ("estimate",)),
    "mse": Measure("MSE", mse, ("estimate",), ("truth",)),
    "model_se": Measure("model SE", model_se, ("standard_error",)),
    "relative_error": Measure("% error in SE", relative_error, ("estimate", "standard_error")),
    "coverage": Measure("coverage", coverage, ("low", "high"), ("truth",)),
    "width": Measure("width", width, ("low", "high")),
    "power": Measure("power", power, ("pvalue",), ("significance",)),
}


def evaluate(
    measure: Measure, fields: dict[str, Values], settings: dict[str, float]
) -> tuple[float, float, int]:
    """The measure, its Monte Carlo error, and the number of trials that have all it needs."""
    values = np.array([fields[name] for name in measure.fields])
    values = values[:, ~np.isnan(values).any(axis=0)]
    if not values.size:
        return np.nan, np.nan, 0
    with np.errstate(all="ignore"):  # one trial, or an infinite value, has no spread
        estimate = measure.formula(*values, *(settings[name] for name in measure.settings))
    return *estimate, values.shape[1]
