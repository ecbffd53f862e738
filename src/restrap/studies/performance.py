"""What `StudyResult.performance` returns."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.arguments import choice, level
from restrap.inputs.conditions import truths
from restrap.results.figures import Names, Roles, Series, draw_estimates, draw_zip_plot
from restrap.results.tables import Table, digits
from restrap.studies.measures import MEASURES, Measure, Trials
from restrap.studies.tables import LongTable, Study, frame

ByMethod = dict[str, Array]

_OUTCOME = re.compile(r"(?:(.*)\.)?(estimate|standard_error|low|high|pvalue)(\[.*\])?", re.DOTALL)


def _by_method(outcomes: dict[str, Array]) -> dict[str, dict[str, Array]]:
    """Group outcomes such as ``ols.low``. An array's ``ols.low[0]`` is the method ``ols[0]``."""
    methods: dict[str, dict[str, Array]] = {}
    for name, values in outcomes.items():
        if match := _OUTCOME.fullmatch(name):
            method, field, index = match.groups("")
            methods.setdefault(method + index, {})[field] = values
    if not methods:
        raise ValueError(
            "performance needs a trial that returns {method: {'estimate': ..., 'standard_error': "
            "..., 'low': ..., 'high': ..., 'pvalue': ...}}, or some of those fields, but the "
            f"outcomes are {list(outcomes)!s:.200}."
        )
    return methods


class StudyPerformance(LongTable):
    """How each method did. Each dict maps a method to an array with an entry for each condition.

    A measure lacks the methods that do not return its fields, or have no truth if it needs one.

    Attributes
    ----------
    conditions : list of dict
    methods : list of str
    truth : dict
    bias, empirical_se, mse : dict
        From each ``estimate``.
    model_se, relative_error : dict
        The root mean square of ``standard_error``, and the percentage by which it exceeds
        `empirical_se`.
    coverage, width : dict
        From ``low`` and ``high``.
    power : dict
        How often ``pvalue`` is at most the significance level.
    monte_carlo_error, n_values : dict of dict
        For each measure and method, the measure's standard error, and the trials it rests on.

    Examples
    --------
    >>> result = rs.study(lambda rng, mu: {"shy": {"estimate": mu - 0.5}}, {"mu": [1, 2]}, 10)
    >>> result.performance("mu").mse["shy"]
    array([0.25, 0.25])
    """

    bias: ByMethod
    empirical_se: ByMethod
    mse: ByMethod
    model_se: ByMethod
    relative_error: ByMethod
    coverage: ByMethod
    width: ByMethod
    power: ByMethod

    def __init__(
        self,
        study: Study,
        outcomes: dict[str, Array],
        truth: Any,
        confidence_level: float,
        significance: float,
    ) -> None:
        self.confidence_level = level(confidence_level)
        self.significance = level(significance, "significance", "")
        self._fields = _by_method(outcomes)
        self.methods = list(self._fields)
        super().__init__(study, self.methods)
        if not isinstance(truth, Mapping):
            truth = {} if truth is None else dict.fromkeys(self.methods, truth)
        self.truth = truths(truth, self.methods, "methods", self.conditions)
        self.monte_carlo_error: dict[str, ByMethod] = {}
        self.n_values: dict[str, ByMethod] = {}
        for name in MEASURES:
            setattr(self, name, {})
            for method in self.methods:
                self._measure(name, method)

    def _measure(self, name: str, method: str) -> None:
        given = self._fields[method] | {"significance": np.array(self.significance)}
        if method in self.truth:
            given["truth"] = self.truth[method][:, None]
        if given.keys() >= set(needs := MEASURES[name][1]):
            trials = Trials(arguments := [given[each] for each in needs])
            with np.errstate(all="ignore"):  # one trial, or an infinite value, has no spread
                getattr(self, name)[method], error = getattr(trials, name)(*arguments)
            self.monte_carlo_error.setdefault(name, {})[method] = error
            self.n_values.setdefault(name, {})[method] = trials.n

    def _method_column(self) -> list[tuple[str, list[str]]]:
        return [("method", self.methods * len(self.conditions))] if any(self.methods) else []

    def _fewest_values(self) -> Array:
        counts = [self._long(counts) for counts in self.n_values.values()] or [self._long({})]
        return np.nan_to_num(np.fmin.reduce(counts)).astype(np.int64)

    def to_frame(self) -> Any:
        """Make a pandas frame with one row for each condition and method.

        Returns
        -------
        pandas.DataFrame
            The condition, ``method``, the fewest ``n_values`` of any measure, and each measure
            followed by its Monte Carlo error.

        Examples
        --------
        >>> result = rs.study(lambda rng, n: {"t": {"pvalue": rng.random()}}, {"n": [5]}, 10)
        >>> list(result.performance().to_frame())
        ['n', 'method', 'n_values', 'power', 'power_mc_error']
        """
        own: list[tuple[str, Any]] = [*self._method_column(), ("n_values", self._fewest_values())]
        for name, errors in self.monte_carlo_error.items():
            own.append((name, self._long(getattr(self, name))))
            own.append((f"{name}_mc_error", self._long(errors)))
        return frame(self.conditions, len(self.methods), own)

    def _require(self, name: str) -> None:
        if name not in self.n_values:
            needs = MEASURES[name][1]
            fields = " and ".join(repr(n) for n in needs if n not in ("truth", "significance"))
            truth = ", and a truth" * ("truth" in needs)
            raise ValueError(f"The measure {name!r} needs a method that returns {fields}{truth}.")

    def plot(
        self,
        measure: Measure = "coverage",
        *,
        x: str | None = None,
        color: Names = None,
        row: Names = None,
        col: Names = None,
        nominal: float | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot one measure against the conditions, with bars of 1.96 Monte Carlo errors.

        Parameters
        ----------
        measure : str, optional
            The name of one of the measures.
        x : str, optional
            The entry of the conditions, or ``"method"``, that runs along the axis. By default,
            the entry with the most levels.
        color, row, col : str or list of str, optional
            The entries that colours, rows of panels and columns of panels stand for. By default
            the methods get the colours, and the entries that are left get the panels.
        nominal : float, optional
            Where to draw a line. By default, at the confidence level for coverage, the
            significance level for power, and 0 for the bias and the relative error.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        Axes, or an array of them by row and column

        Examples
        --------
        >>> def trial(rng, n):
        ...     return {"max": {"estimate": rng.random(n).max()}}
        >>> rs.study(trial, {"n": [2, 4, 8]}, 50).performance(1).plot("bias").get_xlabel()
        'n'
        """
        self._require(name := choice(measure, "measure", MEASURES))
        if nominal is None:
            levels = {"coverage": self.confidence_level, "power": self.significance}
            nominal = (levels | {"bias": 0, "relative_error": 0}).get(name)
        errors, is_rate = self.monte_carlo_error[name], name in ("coverage", "power")
        series = Series("method", getattr(self, name), errors, is_rate=is_rate)
        roles, title = Roles(x, color, row, col), MEASURES[name][0]
        return draw_estimates(ax, self.conditions, series, roles, title, nominal, panels=True)

    def zip_plot(self, where: Mapping[str, Any] | None = None, *, ax: Any = None) -> Any:
        """Draw every trial's interval, sorted by how far it lies from the truth.

        There is a row of panels for each condition, and a column for each method. The intervals
        that miss are at the top in a second colour, which should begin at the dashed line.

        Parameters
        ----------
        where : dict, optional
            Picks conditions and methods by a value or a list of values, as in
            ``{"n": 20, "method": ["t", "BCa"]}``. By default, all of them.
        ax : Axes or array of Axes, optional
            One for each panel. By default, those of a new figure.

        Returns
        -------
        Axes, or an array of them by row and column

        Examples
        --------
        >>> def trial(rng, mu):
        ...     x = rng.normal(mu)
        ...     return {"z": {"low": x - 1.96, "high": x + 1.96}}
        >>> rs.study(trial, {"mu": [0, 1, 2]}, 50).performance("mu").zip_plot({"mu": [0, 2]}).shape
        (2, 1)
        """
        self._require("coverage")
        intervals = {
            method: (self._fields[method]["low"], self._fields[method]["high"], self.truth[method])
            for method in self.coverage
        }
        return draw_zip_plot(ax, self.conditions, intervals, where, self.confidence_level)

    def _table(self) -> Table:
        own = self._method_column()
        for name, errors in self.monte_carlo_error.items():
            known = [method in errors for method in self.methods] * len(self.conditions)
            rows = zip(self._long(getattr(self, name)), self._long(errors), known, strict=True)
            cells = [f"{digits(v, e)} ({digits(e, e)})" if has else "" for v, e, has in rows]
            own.append((MEASURES[name][0], cells))
        if (self._fewest_values() < self.n_trials).any():
            own.append(("values", [f"{count:,}" for count in self._fewest_values()]))
        return self._beside_conditions("Performance (Monte Carlo error)", own)
