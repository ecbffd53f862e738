"""Means, bias and RMSE for each condition and outcome, with their Monte Carlo errors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from restrap.results.tables import Table, digits
from restrap.studies import figure
from restrap.studies.conditions import Condition, brief
from restrap.studies.frames import distinct, frame, repeated
from restrap.studies.moments import Moments
from restrap.studies.truths import truths

ByOutcome = dict[str, npt.NDArray[Any]]


class StudySummary:
    """A study's estimates. Each dict maps an outcome to an array with an entry for each condition.

    Attributes
    ----------
    conditions : list of dict
    n_trials : int
    n_errors, n_warnings : ndarray
        How many trials raised, and how many gave a warning, for each condition.
    n_values : dict
        How many trials gave a value other than NaN. The estimates rest on these.
    mean, monte_carlo_error : dict
        The mean and its standard error, which is also that of the bias.
    truth, bias, rmse, rmse_error : dict
        For the outcomes that were given a truth. `rmse_error` is the RMSE's Monte Carlo error.

    Examples
    --------
    >>> result = rs.study(lambda rng, n: {"x": n / 2}, {"n": [2, 6]}, 10)
    >>> result.summary().mean["x"]
    array([1., 3.])
    """

    def __init__(
        self,
        conditions: list[Condition],
        n_trials: int,
        moments: dict[str, list[Moments]],
        n_errors: npt.NDArray[np.int64],
        n_warnings: npt.NDArray[np.int64],
        notes: list[str],
        truth: Any,
    ) -> None:
        self.conditions = conditions
        self.n_trials = n_trials
        self.n_errors = n_errors
        self.n_warnings = n_warnings
        self._notes = notes
        names = list(moments)
        if not isinstance(truth, Mapping | None):
            if len(names) != 1:
                raise TypeError(
                    f"truth must be a dict that says which of {names} it is the truth of."
                )
            truth = {names[0]: truth}
        self.truth = truths(truth or {}, names, "outcomes", conditions)
        self.n_values: ByOutcome = {}
        self.mean: ByOutcome = {}
        self.monte_carlo_error: ByOutcome = {}
        self.bias: ByOutcome = {}
        self.rmse: ByOutcome = {}
        self.rmse_error: ByOutcome = {}
        for name, cells in moments.items():
            self.n_values[name] = np.array([cell.n for cell in cells])
            self.mean[name], self.monte_carlo_error[name] = np.array([c.mean() for c in cells]).T
            if name in self.truth:
                pairs = list(zip(cells, self.truth[name].tolist(), strict=True))
                self.bias[name] = np.array([cell.mean(minus=true)[0] for cell, true in pairs])
                rmse = np.array([cell.rmse(true) for cell, true in pairs])
                self.rmse[name], self.rmse_error[name] = rmse.T

    def _long(self) -> dict[str, npt.NDArray[Any]]:
        """Columns with a row for each condition and outcome, even if no trial gave an outcome."""
        names = list(self.mean) or [""]
        fields = ["n_values", "mean", "monte_carlo_error"]
        fields += ["truth", "bias", "rmse", "rmse_error"] if self.truth else []
        table = {"outcome": np.tile(names, len(self.conditions))}
        for field in fields:
            absent = np.full(len(self.conditions), 0 if field == "n_values" else np.nan)
            table[field] = np.ravel([getattr(self, field).get(n, absent) for n in names], "F")
        table["n_errors"] = self.n_errors.repeat(len(names))
        if self.n_warnings.any():
            table["n_warnings"] = self.n_warnings.repeat(len(names))
        return table

    def to_frame(self) -> Any:
        """Make a pandas frame with one row for each condition and outcome.

        Examples
        --------
        >>> result = rs.study(lambda rng, n: {"x": rng.random()}, {"n": [5]}, 3)
        >>> list(result.summary().to_frame())
        ['n', 'outcome', 'n_values', 'mean', 'monte_carlo_error', 'n_errors']
        """
        return frame(self.conditions, len(self.mean) or 1, self._long().items())

    def plot(
        self,
        ax: Any = None,
        *,
        outcome: str | None = None,
        x: str | None = None,
        color: figure.Names = None,
        row: figure.Names = None,
        col: figure.Names = None,
        nominal: float | None = None,
    ) -> Any:
        """Plot the means against the conditions, with bars of 1.96 Monte Carlo errors.

        A truth is drawn as black dashes.

        Parameters
        ----------
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.
        outcome : str, optional
            The one outcome to draw. By default, all of them.
        x : str, optional
            The entry of the conditions, or ``"outcome"``, that runs along the axis. By default,
            the entry with the most levels.
        color, row, col : str or list of str, optional
            The entries that colours, rows of panels and columns of panels stand for. Those that
            are left make a line each.
        nominal : float, optional
            Where to draw a line, such as 0.95 for a rate of coverage.

        Returns
        -------
        Axes, or an array of them by row and column

        Examples
        --------
        >>> result = rs.study(lambda rng, n: {"x": rng.random(n).max()}, {"n": [2, 4, 8]}, 50)
        >>> result.summary(truth=1).plot().get_ylabel()
        'mean of x'
        """
        if outcome is not None and outcome not in self.mean:
            raise ValueError(f"outcome must be one of {list(self.mean)}, not {outcome!r}.")
        means = self.mean if outcome is None else {outcome: self.mean[outcome]}
        if not means:
            raise ValueError("This study has no outcome to plot.")
        series = figure.Series("outcome", means, self.monte_carlo_error, self.truth)
        title = f"mean of {next(iter(means))}" if len(means) == 1 else "mean"
        roles = figure.Roles(x, color, row, col)
        return figure.draw(ax, self.conditions, series, roles, title, nominal, panels=False)

    def _table(self) -> Table:
        long = self._long()

        def rounded(field: str, error: str) -> list[str]:
            rows = zip(long["outcome"], long[field].tolist(), long[error].tolist(), strict=True)
            known = getattr(self, field)
            return [digits(value, spread) if name in known else "" for name, value, spread in rows]

        own = [
            ("outcome", long["outcome"].tolist()),
            ("mean", rounded("mean", "monte_carlo_error")),
            ("MC error", rounded("monte_carlo_error", "monte_carlo_error")),
        ]
        if self.truth:
            own += [
                ("bias", rounded("bias", "monte_carlo_error")),
                ("RMSE", rounded("rmse", "rmse_error")),
                ("RMSE MC error", rounded("rmse_error", "rmse_error")),
            ]
        if (long["n_values"] < self.n_trials).any():
            own.append(("values", [f"{count:,}" for count in long["n_values"]]))
        if self.n_errors.any():
            own.append(("errors", [f"{count:,}" for count in long["n_errors"]]))
        if self.n_warnings.any():
            own.append(("warnings", [f"{count:,}" for count in long["n_warnings"]]))
        leading = repeated(self.conditions, len(self.mean) or 1, brief)
        title = f"Simulation study: {self.n_trials:,} trials a condition"
        return Table(title, distinct([*leading, *own]), self._notes)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
