"""Means, bias and RMSE for each condition and outcome, with their Monte Carlo errors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.conditions import truths
from restrap.results.figures import Names, Roles, Series, draw_estimates
from restrap.results.tables import Table, digits
from restrap.studies.moments import Moments
from restrap.studies.tables import LongTable, Study, frame

ByOutcome = dict[str, Array]


class StudySummary(LongTable):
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
        self, study: Study, moments: dict[str, list[Moments]], troubles: list[Array], truth: Any
    ) -> None:
        names = list(moments)
        super().__init__(study, names or [""])  # a condition with no outcome has a row for errors
        self.n_errors, self.n_warnings = troubles
        if not isinstance(truth, Mapping | None):
            if len(names) != 1:
                raise TypeError(
                    f"truth must be a dict that says which of {names} it is the truth of."
                )
            truth = {names[0]: truth}
        self.truth = truths(truth or {}, names, "outcomes", self.conditions)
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

    def _columns(self) -> dict[str, Array]:
        fields = ["mean", "monte_carlo_error"]
        fields += ["truth", "bias", "rmse", "rmse_error"] if self.truth else []
        columns = {
            "outcome": np.tile(self._names, len(self.conditions)),
            "n_values": np.nan_to_num(self._long(self.n_values)).astype(np.int64),
            **{field: self._long(getattr(self, field)) for field in fields},
            "n_errors": self.n_errors.repeat(len(self._names)),
        }
        if self.n_warnings.any():
            columns["n_warnings"] = self.n_warnings.repeat(len(self._names))
        return columns

    def to_frame(self) -> Any:
        """Make a pandas frame with one row for each condition and outcome.

        Examples
        --------
        >>> result = rs.study(lambda rng, n: {"x": rng.random()}, {"n": [5]}, 3)
        >>> list(result.summary().to_frame())
        ['n', 'outcome', 'n_values', 'mean', 'monte_carlo_error', 'n_errors']
        """
        return frame(self.conditions, len(self._names), self._columns().items())

    def plot(
        self,
        ax: Any = None,
        *,
        outcome: str | None = None,
        x: str | None = None,
        color: Names = None,
        row: Names = None,
        col: Names = None,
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
        series = Series("outcome", means, self.monte_carlo_error, self.truth)
        title = f"mean of {next(iter(means))}" if len(means) == 1 else "mean"
        roles = Roles(x, color, row, col)
        return draw_estimates(ax, self.conditions, series, roles, title, nominal, panels=False)

    def _table(self) -> Table:
        long = self._columns()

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
        return self._beside_conditions("Simulation study", own)
