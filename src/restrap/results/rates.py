"""The results of `coverage` and `power`: how often something happens over many data sets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from restrap.compiler import Array, Key
from restrap.inputs.arguments import choice
from restrap.results.base import Columns, Values
from restrap.results.cells import Cell, GridResult, column_of
from restrap.results.figures import draw_rates

Names = str | Sequence[str] | None
Measures = list[dict[str, Array]]  # for each cell

_OF_METHODS = "coverage", "monte_carlo_error", "too_low", "too_high", "width", "n_undefined"
_OF_ESTIMATOR = "truth", "bias", "bias_mc_error", "empirical_se", "empirical_se_mc_error"
_RATE = "power", "monte_carlo_error"
_MOST_LINES = 8  # in one panel of a plot of power
_TITLES = {
    "coverage": "coverage",
    "too_low": "too low",
    "too_high": "too high",
    "width": "width",
    "bias": "bias",
    "empirical_se": "empirical SE",
}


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

    coverage: dict[str, Values]
    monte_carlo_error: dict[str, Values]
    too_low: dict[str, Values]
    too_high: dict[str, Values]
    width: dict[str, Values]
    n_undefined: dict[str, Any]
    truth: Values
    bias: Values
    bias_mc_error: Values
    empirical_se: Values
    empirical_se_mc_error: Values

    def __init__(
        self,
        cells: list[Cell],
        measures: Measures,
        kept: list[Array] | None,
        finished: list[int],
        n_datasets: int,
        key: Key,
        gaps: str,
    ) -> None:
        super().__init__(cells, finished, n_datasets, key, gaps)
        self._measures, self.n_datasets = measures, n_datasets
        self.names = max((cell.names for cell in cells), key=len)
        self.confidence_level = self._shared([cell.level for cell in cells])
        self.n_resamples = self._shared([cell.n_resamples for cell in cells])
        for name in _OF_METHODS:
            setattr(self, name, self._by_method([own[name] for own in measures]))
        for name in _OF_ESTIMATOR:
            setattr(self, name, self._gathered([own[name] for own in measures]))
        self.estimates: Array | None = None
        self.intervals: dict[str, Array] | None = None
        if kept:
            self.estimates = self._gathered([own[0] for own in kept])
            low, high = (self._by_method([own[end::2] for own in kept]) for end in (1, 2))
            self.intervals = {method: np.array([low[method], high[method]]) for method in low}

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

    def _describe(self) -> tuple[str, Columns, list[str]]:
        rows = [
            (position, method, name)
            for position, cell in enumerate(self._cells)
            for method in cell.methods
            for name in cell.names
        ]
        cells, methods, names = map(list, zip(*rows, strict=True))
        error, width = self._long("monte_carlo_error"), self._long("width")
        own: Columns = {
            "method": (methods, None),
            "name": (names, None),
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
        notes = [f"{self.n_datasets:,} data sets{' a cell' * bool(self._grid)}{each}."]
        notes += [f"Data: {self._contrast()}."] * bool(self._contrast())
        columns = self._leading(cells, own) | own
        return f"Coverage of{level} intervals for {statistics}", columns, notes + self._gaps

    def _points(self) -> tuple[list[dict[str, Any]], list[int], Array]:
        """Give a condition for each value of each cell, its place in any array, and its level."""
        size, conditions, places, levels = int(np.prod(self._shape)), [], [], []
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
        measure: str = "coverage",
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
        from restrap.studies import figure

        measure, roles = choice(measure, "measure", _TITLES), figure.Roles(x, color, row, col)
        title = _TITLES[measure] + f" ({self._contrast()})" * bool(self._contrast())
        if not (self._grid or any(roles)) and measure == "coverage":
            by_name = [
                dict(zip(self.names, self._measures[0][name].T, strict=True))
                for name in ("coverage", "monte_carlo_error")
            ]
            level = self.confidence_level if nominal is None else nominal
            return draw_rates(
                ax, list(self.coverage), by_name[0], by_name[1], level, "method", title
            )
        conditions, places, levels = self._points()
        if x is None and "size" in conditions[0].keys() - {*np.hstack([r or () for r in roles])}:
            roles = roles._replace(x="size")
        values, errors = (
            {name: np.ravel(each)[places] for name, each in field.items()}
            for field in self._with_errors(measure)
        )
        tail = (1 - levels) / 2
        lines = {"coverage": levels, "too_low": tail, "too_high": tail, "bias": 0}
        series = figure.Series("method", values, errors, {})
        marked = lines.get(measure) if nominal is None else nominal
        return figure.draw(ax, conditions, series, roles, title, marked, panels=_has_panels(ax))

    def _with_errors(self, measure: str) -> tuple[dict[str, Any], dict[str, Any]]:
        values = getattr(self, measure)
        if measure in _OF_ESTIMATOR:
            return {measure: values}, {measure: getattr(self, f"{measure}_mc_error")}
        if measure == "width":
            return values, {}
        finished = self.n_datasets - np.reshape(
            self.n_missing, self._grid + (1,) * len(self._shape)
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            return values, {
                method: np.sqrt(rate * (1 - rate) / (finished - self.n_undefined[method]))
                for method, rate in values.items()
            }

    def zip_plot(self, where: Mapping[str, Any] | None = None, *, ax: Any = None) -> Any:
        """Draw every interval, as `StudyPerformance.zip_plot` does. It needs ``keep=True``."""
        from restrap.studies import zip_plot

        if self.intervals is None:
            raise ValueError("zip_plot draws every interval, so coverage needs keep=True.")
        conditions, places, levels = self._points()
        intervals = {}
        for method, limits in self.intervals.items():
            low, high = limits.reshape(2, -1, self.n_datasets)[:, places]
            intervals[method] = low, high, np.ravel(self.truth)[places]
        return zip_plot.draw(ax, conditions, intervals, where, levels)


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
        The p-values that are NaN, which `power` leaves out.
    conditions : list of dict
        The labels of each cell, with the last axis changing fastest.
    n_resamples : int
    n_missing : int or ndarray
        The data sets that have not been run: those of other shards, or of an unfinished run.
    key : Key
        Pass it as `rng` to repeat the run.
    """

    def __init__(
        self,
        cells: list[Cell],
        measures: Measures,
        kept: list[Array] | None,
        finished: list[int],
        n_datasets: int,
        key: Key,
        gaps: str,
    ) -> None:
        super().__init__(cells, finished, n_datasets, key, gaps)
        self.n_resamples, self._measures = n_datasets, measures
        power, error = (
            np.moveaxis(self._gathered([own[name].T for own in measures]), -1, 0) for name in _RATE
        )
        shape = np.shape(cells[0].level) + power.shape[1:]
        self.power: Values = power.reshape(shape)[()]
        self.monte_carlo_error: Values = error.reshape(shape)[()]
        self.pvalues: Array | Any = kept and self._gathered([own[0] for own in kept])
        self.n_undefined: Any = self._gathered([own["n_undefined"] for own in measures])

    def _describe(self) -> tuple[str, Columns, list[str]]:
        rows = [
            (position, np.ravel(cell.level)[k].item(), name, *(own[f][k, i] for f in _RATE))
            for k in range(np.size(self._cells[0].level))
            for position, (cell, own) in enumerate(zip(self._cells, self._measures, strict=True))
            for i, name in enumerate(cell.names)
        ]
        cells, levels, names, power, error = map(list, zip(*rows, strict=True))
        last: Columns = {"name": (column_of(names), None)} if self._shape else {}
        last |= {"power": (power, error), "monte carlo error": (error, error)}
        # A Vary of the significance has a column of its own, whose labels may be text.
        columns = {"significance": (column_of(levels), None)} | self._leading(cells, last) | last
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
        from restrap.studies import figure

        *settings, (_, (power, error)), _ = self._describe()[1].items()
        table = {name: values.tolist() for name, (values, _) in settings}
        counts = {name: len(set(values)) for name, values in table.items()}
        numeric = {name: values.dtype.kind in "iuf" for name, (values, _) in settings}
        x = x or max(
            table,
            key=lambda n: (counts[n] > 1, numeric[n] and n != "significance", counts[n]),
        )
        conditions = [
            dict(zip(table, each, strict=True)) for each in zip(*table.values(), strict=True)
        ]
        crowded = len(conditions) > _MOST_LINES * counts.get(x, 1)
        panels = _has_panels(ax) and (crowded or ax is not None or bool(row or col))
        if panels and not color:
            placed = {x, *np.ravel(row or ()), *np.ravel(col or ())}
            free = [n for n in table if n not in placed and counts[n] > 1 and n != "significance"]
            color = free[:1]
        levels = [
            np.ravel(cell.level)[k]
            for k in range(np.size(self._cells[0].level))
            for cell in self._cells
            for _ in cell.names
        ]
        series = figure.Series(
            "measure", {"power": np.array(power)}, {"power": np.array(error)}, {}
        )
        roles = figure.Roles(x, color, row, col)
        marked = np.array(levels) if nominal is None else nominal
        return figure.draw(ax, conditions, series, roles, "power", marked, panels=panels)
