"""The results of `coverage` and `power`: how often something happens over many data sets."""

from typing import Any

import numpy as np

from restrap.analysis.diagnostics import warn_undefined
from restrap.compiler import Array, Key
from restrap.results.base import Columns, Result, Values
from restrap.results.figures import draw_rates
from restrap.statistics.bound import Bound


def _rate(hits: Array, trials: Array) -> tuple[Array, Array]:
    with np.errstate(invalid="ignore", divide="ignore"):
        rate = hits / trials
        return rate, np.sqrt(rate * (1 - rate) / trials)


class CoverageResult(Result):
    """How intervals fared. Each field that is a dict has one entry for each method.

    Attributes
    ----------
    coverage, monte_carlo_error : dict
        The share of defined intervals that hold the truth, and its standard error.
    too_low, too_high : dict
        The shares that lie wholly below the truth, and wholly above it.
    width : dict
        The mean width.
    n_undefined : dict
        The intervals with a NaN limit, which the other fields leave out.
    intervals : dict or None
        Under ``keep=True``, the lower and upper limits, with the data sets along the last axis.
    truth : float or ndarray
    confidence_level : float
    n_datasets, n_resamples : int
    key : Key
        Pass it as `rng` to repeat the run.
    """

    def __init__(
        self,
        bound: Bound,
        totals: dict[str, Array],
        truth: Array,
        level: float,
        counts: Any,
        key: Key,
    ) -> None:
        self.names, self.truth, self.key = bound.labels(), bound.shaped(truth), key
        self.n_datasets, self.n_resamples = counts
        self.confidence_level, self._name = level, bound.name
        self._direction = bound.contrast()
        self.coverage: dict[str, Values] = {}
        self.monte_carlo_error: dict[str, Values] = {}
        self.too_low: dict[str, Values] = {}
        self.too_high: dict[str, Values] = {}
        self.width: dict[str, Values] = {}
        self.n_undefined: dict[str, Any] = {}
        self.intervals: dict[str, Array] | None = None
        for method, (defined, low, high, width) in totals.items():
            rate, error = _rate(defined - low - high, defined)
            self.coverage[method], self.monte_carlo_error[method] = map(bound.shaped, (rate, error))
            self.too_low[method] = bound.shaped(_rate(low, defined)[0])
            self.too_high[method] = bound.shaped(_rate(high, defined)[0])
            self.width[method] = bound.shaped(width / np.where(defined, defined, np.nan))
            self.n_undefined[method] = bound.shaped(self.n_datasets - defined.astype(np.int64))
        warn_undefined(int(np.max(list(self.n_undefined.values()))), self.n_datasets, "intervals")

    def _contrast(self) -> str:
        return self._direction

    def _describe(self) -> tuple[str, Columns, list[str]]:
        error, width = (
            np.array(list(field.values())) for field in (self.monte_carlo_error, self.width)
        )
        columns: Columns = {
            "method": (np.repeat(list(self.coverage), len(self.names)), None),
            "name": (self.names * len(self.coverage), None),
            "coverage": (list(self.coverage.values()), error),
            "monte carlo error": (error, error),
            "too low": (list(self.too_low.values()), error),
            "too high": (list(self.too_high.values()), error),
            "width": (width, 0.3 * width / np.sqrt(self.n_datasets)),
            "n undefined": (list(self.n_undefined.values()), None),
        }
        title = f"Coverage of {100 * self.confidence_level:.10g}% intervals for {self._name}"
        notes = [f"{self.n_datasets:,} data sets, {self.n_resamples:,} resamples each."]
        return title, columns, notes + [f"Data: {self._direction}."] * bool(self._direction)

    def plot(self, ax: Any = None) -> Any:
        """Draw each method's coverage with its error bar. Takes and returns matplotlib axes."""
        rates, errors = (
            dict(zip(self.names, np.reshape(list(field.values()), (len(field), -1)).T, strict=True))
            for field in (self.coverage, self.monte_carlo_error)
        )
        label = "coverage" + f" ({self._direction})" * bool(self._direction)
        return draw_rates(
            ax, list(self.coverage), rates, errors, self.confidence_level, "method", label
        )


class PowerResult(Result):
    """How often a test rejected.

    Attributes
    ----------
    power, monte_carlo_error : float or ndarray
        With the axes of `significance`, then of the conditions, then of the test's p-values.
    pvalues : ndarray or None
        The data sets lie along the last axis. None under ``keep=False``.
    n_undefined : int or ndarray
        The p-values that are NaN, which `power` leaves out.
    n_resamples : int
    key : Key
        Pass it as `rng` to repeat the run.
    """

    def __init__(
        self,
        rejected: Array,
        defined: Array,
        pvalues: Any,
        settings: dict[str, Array],
        n_resamples: int,
        key: Key,
    ) -> None:
        power, error = _rate(rejected, defined)
        self.power: Values = power[()]
        self.monte_carlo_error: Values = error[()]
        self.pvalues: Array | Any = pvalues
        self.n_undefined: Any = (n_resamples - defined)[()]
        self.n_resamples, self.key = n_resamples, key
        self._settings = {
            name: np.broadcast_to(each, power.shape).ravel() for name, each in settings.items()
        }
        warn_undefined(int(np.max(self.n_undefined)), n_resamples, "p-values")

    def _describe(self) -> tuple[str, Columns, list[str]]:
        error = self.monte_carlo_error
        columns: Columns = {name: (values, None) for name, values in self._settings.items()}
        columns |= {"power": (self.power, error), "monte carlo error": (error, error)}
        return f"Power: {self.n_resamples:,} data sets for each row", columns, []

    def plot(self, ax: Any = None) -> Any:
        """Draw the power, with error bars, against the setting that varies most.

        Takes and returns matplotlib axes.
        """
        settings = {name: values.tolist() for name, values in self._settings.items()}
        along = max(settings, key=lambda name: (len(set(settings[name])), name != "significance"))
        ticks = list(dict.fromkeys(settings[along]))
        places = {tick: i for i, tick in enumerate(ticks)}
        # A setting that merely follows `along`, as a second sample's size may, makes no series.
        others = [
            n
            for n in settings
            if len(set(zip(settings[along], settings[n], strict=True))) > len(ticks)
        ]
        rates: dict[str, Array] = {}
        errors: dict[str, Array] = {}
        for row, pair in enumerate(
            zip(np.ravel(self.power), np.ravel(self.monte_carlo_error), strict=True)
        ):
            series = ", ".join(f"{name} = {settings[name][row]}" for name in others) or "power"
            for table, value in zip((rates, errors), pair, strict=True):
                table.setdefault(series, np.full(len(ticks), np.nan))[
                    places[settings[along][row]]
                ] = value
        numeric = self._settings[along].dtype.kind in "iuf" and len(ticks) > 1
        x = np.array(ticks) if numeric else [str(tick) for tick in ticks]
        levels = set(settings["significance"])
        return draw_rates(
            ax, x, rates, errors, levels.pop() if len(levels) == 1 else None, along, "power"
        )
