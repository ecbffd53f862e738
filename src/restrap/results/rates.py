"""The results of `coverage` and `power`: how often something happens over many data sets."""

import math
from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np

from restrap.compiler import Array, Key
from restrap.inputs.arguments import choice
from restrap.inputs.conditions import Condition, distinct
from restrap.results.base import Columns, Values, beside
from restrap.results.cells import CellSummary, GridResult, column_of
from restrap.results.figures import Names, Roles, Series, draw_estimates, draw_zip_plot

Measure = Literal["coverage", "too_low", "too_high", "width", "bias", "empirical_se"]

_RATES = "coverage", "too_low", "too_high"
_MOST_LINES = 8  # in one panel of a plot of power


class CoverageResult(GridResult):
    """How intervals fared. Each field that is a dict has one entry for each method.

    Arrays have an axis for each `Vary`, and then those of the statistic. What a cell lacks, such
    as a method that only another scheme has, is NaN.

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
    bias, empirical_se : float or ndarray
        The mean of the estimates less the truth, and their standard deviation.
    bias_mc_error, empirical_se_mc_error : float or ndarray
        Their Monte Carlo errors. The second takes the estimates to be normal.
    intervals : dict or None
        Under ``keep=True``, the lower and upper limits, with the data sets along the last axis.
    estimates : ndarray or None
        Likewise, the statistic of each data set.
    conditions : list of dict
        The labels of each cell, with the last `Vary` changing fastest.
    truth, confidence_level, n_resamples : number or ndarray
    n_datasets : int
    n_missing : int or ndarray
        The data sets that have not been run: those of other shards, or of an unfinished run.
    key : Key
        Pass it as `rng` to repeat the run.
    """

    def __init__(self, summaries: list[CellSummary], n_datasets: int, key: Key, gaps: str) -> None:
        super().__init__(summaries, n_datasets, key, gaps)
        self.n_datasets = n_datasets
        self.names = max((cell.names for cell in self._cells), key=len)
        self.confidence_level = self._shared([cell.level for cell in self._cells])
        self.n_resamples = self._shared([cell.n_resamples for cell in self._cells])
        self.coverage: dict[str, Values] = self._measure("coverage")
        self.monte_carlo_error: dict[str, Values] = self._measure("coverage_mc_error")
        self.too_low: dict[str, Values] = self._measure("too_low")
        self.too_high: dict[str, Values] = self._measure("too_high")
        self.width: dict[str, Values] = self._measure("width")
        self.n_undefined: dict[str, Any] = self._measure("n_undefined")
        self.truth: Values = self._measure("truth")
        self.bias: Values = self._measure("bias")
        self.bias_mc_error: Values = self._measure("bias_mc_error")
        self.empirical_se: Values = self._measure("empirical_se")
        self.empirical_se_mc_error: Values = self._measure("empirical_se_mc_error")
        self.estimates: Array | None = None
        self.intervals: dict[str, Array] | None = None
        if kept := [each.kept for each in summaries if each.kept is not None]:
            self.estimates = self._gathered([own[0] for own in kept])
            low, high = (self._by_method([own[end::2] for own in kept]) for end in (1, 2))
            self.intervals = {method: np.array([low[method], high[method]]) for method in low}

    def _measure(self, name: str) -> Any:
        """Gather a measure from the cells: by method, unless it is the estimator's."""
        parts = [own[name] for own in self._measures]
        return self._by_method(parts) if parts[0].ndim == 2 else self._gathered(parts)

    def _by_method(self, parts: list[Array]) -> dict[str, Any]:
        named = [
            dict(zip(cell.methods, part, strict=True))
            for cell, part in zip(self._cells, parts, strict=True)
        ]
        methods = dict.fromkeys(method for own in named for method in own)
        return {method: self._gathered([own.get(method) for own in named]) for method in methods}

    def _contrast(self) -> str:
        return "; ".join(filter(None, dict.fromkeys(cell.direction for cell in self._cells)))

    def _long(self, name: str) -> Array:
        """Give a measure for each cell, method and value in turn."""
        parts = [np.broadcast_to(own[name], own["coverage"].shape) for own in self._measures]
        return np.concatenate(parts, axis=None)

    def _labels(self) -> dict[str, Array]:
        return self._condition_columns([own["coverage"].size for own in self._measures])

    def _describe(self) -> tuple[str, Columns, list[str]]:
        error, width = self._long("coverage_mc_error"), self._long("width")
        columns: Columns = {
            "method": ([m for cell in self._cells for m in cell.methods for _ in cell.names], None),
            "name": ([name for c in self._cells for name in c.names * len(c.methods)], None),
            "coverage": (self._long("coverage"), error),
            "monte carlo error": (error, error),
            "too low": (self._long("too_low"), error),
            "too high": (self._long("too_high"), error),
            "width": (width, 0.3 * abs(width) / np.sqrt(self.n_datasets)),
            "n undefined": (self._long("n_undefined"), None),
            "bias": (self._long("bias"), self._long("bias_mc_error")),
            "empirical se": (self._long("empirical_se"), self._long("empirical_se_mc_error")),
        }
        level = "" if np.ndim(self.confidence_level) else f" {100 * self.confidence_level:.10g}%"
        statistics = ", ".join(dict.fromkeys(cell.name for cell in self._cells))
        each = "" if np.ndim(self.n_resamples) else f", {self.n_resamples:,} resamples each"
        notes = [f"{self.n_datasets:,} data sets{' a cell' if self._grid else ''}{each}."]
        if contrast := self._contrast():
            notes.append(f"Data: {contrast}.")
        return f"Coverage of{level} intervals for {statistics}", columns, notes + self._gaps

    def _points(self) -> tuple[list[Condition], list[int], Array]:
        """Give a condition for each value of each cell, its place in any array, and its level."""
        size, conditions, places, levels = math.prod(self._shape), [], [], []
        for position, cell in enumerate(self._cells):
            for i, name in enumerate(cell.names):
                conditions.append(cell.condition | ({"name": name} if self._shape else {}))
                places.append(position * size + i)
                levels.append(cell.level)
        return conditions, places, np.array(levels)

    def plot(
        self,
        ax: Any = None,
        *,
        measure: Measure = "coverage",
        x: str | None = None,
        color: Names = None,
        row: Names = None,
        col: Names = None,
        nominal: float | None = None,
    ) -> Any:
        """Draw each method's coverage, with bars of 1.96 Monte Carlo errors.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            One for each panel. A single one gets all the lines.
        measure : {"coverage", "too_low", "too_high", "width", "bias", "empirical_se"}
            The width has no bars.
        x, color, row, col, nominal
            As for `StudyPerformance.plot`. Each `Vary` goes by the name of its argument.

        Returns
        -------
        Axes, or an array of them by row and column
        """
        shown, roles = choice(measure, "measure", get_args(Measure)), Roles(x, color, row, col)
        conditions, places, levels = self._points()
        panels = _has_panels(ax)
        if not (self._grid or any(roles)) and shown == "coverage":
            roles, panels = Roles(x="method"), False
        elif x is None and "size" in conditions[0] and not roles.include("size"):
            roles = roles._replace(x="size")

        def by_series(name: str) -> dict[str, Array]:
            found = self._measure(name)
            named = found if isinstance(found, dict) else {shown: found}
            return {series: np.ravel(values)[places] for series, values in named.items()}

        errors = by_series(f"{shown}_mc_error")
        series = Series("method", by_series(shown), errors, is_rate=shown in _RATES)
        tail = (1 - levels) / 2
        lines = {"coverage": levels, "too_low": tail, "too_high": tail, "bias": 0 * levels}
        line = lines.get(shown) if nominal is None else nominal
        title = shown.replace("_se", " SE").replace("_", " ")
        title += f" ({self._contrast()})" if self._contrast() else ""
        return draw_estimates(ax, conditions, series, roles, title, line, panels=panels)

    def zip_plot(self, where: Mapping[str, Any] | None = None, *, ax: Any = None) -> Any:
        """Draw every interval, as `StudyPerformance.zip_plot` does. It needs ``keep=True``."""
        if self.intervals is None:
            raise ValueError("zip_plot draws every interval, so coverage needs keep=True.")
        conditions, places, levels = self._points()
        intervals = {}
        for method, limits in self.intervals.items():
            low, high = limits.reshape(2, -1, self.n_datasets)[:, places]
            intervals[method] = low, high, np.ravel(self.truth)[places]
        return draw_zip_plot(ax, conditions, intervals, where, levels)


def _has_panels(ax: Any) -> bool:
    return ax is None or np.size(np.asarray(ax, object)) > 1


class PowerResult(GridResult):
    """How often a test rejected.

    Attributes
    ----------
    power, monte_carlo_error : float or ndarray
        With the axes of an array of `significance`, then one for each `Vary`, then those that
        `n_observations` and `kwargs` broadcast to, and then those of the test's p-values.
    pvalues : ndarray or None
        The data sets lie along the last axis. None under ``keep=False``.
    n_undefined : int or ndarray
        The p-values that are NaN, which count as no rejection.
    conditions : list of dict
        The labels of each cell, with the last axis changing fastest.
    n_resamples : int
    n_missing : int or ndarray
        The data sets that have not been run: those of other shards, or of an unfinished run.
    key : Key
        Pass it as `rng` to repeat the run.
    """

    def __init__(self, summaries: list[CellSummary], n_datasets: int, key: Key, gaps: str) -> None:
        super().__init__(summaries, n_datasets, key, gaps)
        self.n_resamples = n_datasets
        self.power: Values = self._by_level("power")
        self.monte_carlo_error: Values = self._by_level("power_mc_error")
        kept = [each.kept[0] for each in summaries if each.kept is not None]
        self.pvalues: Array | Any = self._gathered(kept) if kept else None
        self.n_undefined: Any = self._gathered([own["n_undefined"] for own in self._measures])

    def _by_level(self, name: str) -> Values:
        values = np.moveaxis(self._gathered([own[name].T for own in self._measures]), -1, 0)
        return values.reshape(np.shape(self._cells[0].level) + values.shape[1:])[()]

    def _long(self, name: str) -> Array:
        """Give a measure for each level, cell and p-value in turn."""
        return np.hstack([own[name] for own in self._measures]).ravel()

    def _levels(self) -> Array:
        by_cell = np.array([np.ravel(cell.level) for cell in self._cells])
        return by_cell.repeat([len(cell.names) for cell in self._cells], axis=0).T.ravel()

    def _labels(self) -> dict[str, Array]:
        labels = self._condition_columns([len(cell.names) for cell in self._cells])
        if self._shape:
            names = column_of(name for cell in self._cells for name in cell.names)
            labels = beside(labels, {"name": names})
        n_levels = np.size(self._cells[0].level)
        labels = {name: np.tile(each, n_levels) for name, each in labels.items()}
        if n_levels == 1 and "significance" in labels:  # a Vary's labels say it all
            return {"significance": labels["significance"]} | labels
        return distinct([("significance", self._levels()), *labels.items()])

    def _describe(self) -> tuple[str, Columns, list[str]]:
        power, error = self._long("power"), self._long("power_mc_error")
        columns: Columns = {"power": (power, error), "monte carlo error": (error, error)}
        return f"Power: {self.n_resamples:,} data sets for each row", columns, self._gaps

    def plot(
        self,
        ax: Any = None,
        *,
        x: str | None = None,
        color: Names = None,
        row: Names = None,
        col: Names = None,
        nominal: float | None = None,
    ) -> Any:
        """Draw the power, with bars of 1.96 Monte Carlo errors.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            One for each panel. A single one gets all the lines.
        x, color, row, col : str, optional
            Columns of the table, as for `StudyPerformance.plot`. By default, `x` is the number
            that varies most, and there are panels only if there would be over eight lines.
        nominal : float, optional
            Where to draw a line. By default, at the significance level.

        Returns
        -------
        Axes, or an array of them by row and column
        """
        labels = distinct(self._labels().items(), taken=["power"])
        rows = zip(*(each.tolist() for each in labels.values()), strict=True)
        conditions = [dict(zip(labels, each, strict=True)) for each in rows]
        counts = {name: len(set(each.tolist())) for name, each in labels.items()}
        varying = [name for name in labels if counts[name] > 1 and name != "significance"]
        numeric = {name: each.dtype.kind in "iuf" for name, each in labels.items()}
        numeric["significance"] = False  # so that it is the last choice for the axis
        x = x or max(labels, key=lambda name: (counts[name] > 1, numeric[name], counts[name]))
        roles = Roles(x, color, row, col)
        crowded = len(conditions) > _MOST_LINES * counts.get(x, 1)
        panels = _has_panels(ax) and (crowded or ax is not None or bool(row or col))
        if panels and not color:
            roles = roles._replace(color=[name for name in varying if not roles.include(name)][:1])
        power, error = self._long("power"), self._long("power_mc_error")
        series = Series("measure", {"power": power}, {"power": error}, is_rate=True)
        line = self._levels() if nominal is None else nominal
        return draw_estimates(ax, conditions, series, roles, "power", line, panels=panels)
