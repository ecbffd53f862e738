"""What `study` returns."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from restrap.analysis.diagnostics import warn
from restrap.compiler import Array, Key
from restrap.inputs.arguments import whole
from restrap.inputs.conditions import describe, identity
from restrap.results.tables import Printed, Table
from restrap.studies import seeds
from restrap.studies.performance import StudyPerformance
from restrap.studies.plan import Plan
from restrap.studies.summary import StudySummary
from restrap.studies.tables import frame
from restrap.studies.tally import StudyTally


class StudyResult(Printed):
    """The trials of a study. It prints as its summary.

    Attributes
    ----------
    key : Key
        Pass it as `rng` to repeat the study.
    conditions : list of dict
        The conditions, in the order of every array's first axis.
    n_trials : int
        Trials for each condition.
    outcomes : dict of str to ndarray, or None
        For each outcome, its values by condition and trial, NaN where a trial raised, did not
        return it or has not been run. None under ``keep=False``.
    errors : dict of (int, int) to str
        What each failed trial raised, by the condition's position and the trial's number. Under
        ``keep=False``, only the first of each condition.
    warnings : dict of (int, int) to str
        Likewise, the warnings that each trial gave, one to a line.
    n_errors, n_warnings : ndarray
        How many trials raised, and how many gave a warning, for each condition.
    n_missing : ndarray
        How many trials have not been run, for each condition: those of other shards, or of a
        study that has not finished.

    Examples
    --------
    >>> result = rs.study(lambda rng, p: {"hit": rng.random() < p}, {"p": [0.2, 0.5]}, 100)
    >>> result.outcomes["hit"].shape
    (2, 100)
    """

    def __init__(self, key: Key, plan: Plan, tally: StudyTally, gaps: str = "") -> None:
        names = tally.names()
        self.key = key
        self.conditions = list(plan.conditions.values())
        self.n_trials = plan.n_trials
        self.outcomes: dict[str, Array] | None = (
            {name: tally.values[name] for name in names} if tally.keep else None
        )
        self.errors, self.n_errors = tally.errors.by_trial(), tally.errors.counts
        self.warnings, self.n_warnings = tally.warnings.by_trial(), tally.warnings.counts
        self.n_missing = plan.n_trials - tally.n_finished
        self._identities = list(plan.conditions)
        self._finished = tally.finished
        self._moments = {name: tally.moments[name] for name in names}
        troubles = list(self._troubles())
        for text in troubles:
            warn(text)
        self._study = self.conditions, self.n_trials, [gaps] * bool(gaps) + troubles

    def _troubles(self) -> Iterator[str]:
        """Say how many trials raised, and how many warned, with the first of each."""
        n_run = self.n_trials * len(self.conditions) - self.n_missing.sum()
        for texts, counts, what in [
            (self.errors, self.n_errors, "raised and are left out of the means"),
            (self.warnings, self.n_warnings, "gave warnings"),
        ]:
            for (condition, number), text in islice(texts.items(), 1):
                yield (
                    f"{counts.sum():,} of {n_run:,} trials {what}. The first was trial {number} of "
                    f"{describe(self.conditions[condition])}: {text:.200}"
                )

    def _kept(self, advice: str) -> dict[str, Array]:
        if self.outcomes is None:
            raise ValueError(f"A study run with keep=False has no single trials. {advice}")
        return self.outcomes

    def summary(self, truth: Any = None) -> StudySummary:
        """Summarise each outcome in each condition.

        Parameters
        ----------
        truth : dict, optional
            For each outcome whose bias and RMSE are wanted, its true value: a number, the name of
            one of the conditions' entries, or a function ``truth(**condition)``. A study with one
            outcome may give its truth without the dict.

        Returns
        -------
        StudySummary

        Examples
        --------
        >>> result = rs.study(lambda rng, mu: {"guess": mu + 0.5}, {"mu": [1, 2]}, 10)
        >>> result.summary(truth={"guess": "mu"}).bias["guess"]
        array([0.5, 0.5])
        """
        return StudySummary(self._study, self._moments, [self.n_errors, self.n_warnings], truth)

    def performance(
        self, truth: Any = None, *, confidence_level: float = 0.95, significance: float = 0.05
    ) -> StudyPerformance:
        """Measure the bias, standard errors, coverage and power of each method in each condition.

        The trial returns ``{method: {field: value}}``, with any of the fields ``estimate``,
        ``standard_error``, ``low``, ``high`` and ``pvalue``.

        Parameters
        ----------
        truth : number, str, callable or dict, optional
            The estimand's value, the name of the conditions' entry that holds it, or a function
            ``truth(**condition)``. A dict gives one of those for each method.
        confidence_level : float, optional
            The level that the intervals claim, which plots mark.
        significance : float, optional
            A p-value of at most this rejects.

        Returns
        -------
        StudyPerformance

        Examples
        --------
        >>> def trial(rng, mu):
        ...     return {"wide": {"low": mu - 1, "high": mu + 1}, "off": {"low": 0, "high": 1.5}}
        >>> rs.study(trial, {"mu": [1, 2]}, 10).performance("mu").coverage
        {'wide': array([1., 1.]), 'off': array([1., 0.])}
        """
        outcomes = self._kept("Run it with keep=True, or read its checkpoint with load_study.")
        return StudyPerformance(self._study, outcomes, truth, confidence_level, significance)

    def generator(self, condition: Mapping[str, Any], number: int) -> np.random.Generator:
        """Make the generator that one trial was given, to run that trial again alone.

        Parameters
        ----------
        condition : dict
            One of `conditions`.
        number : int
            The trial's number, from 0.

        Returns
        -------
        numpy.random.Generator

        Examples
        --------
        >>> def trial(rng, n):
        ...     return {"largest": rng.random(n).max()}
        >>> result = rs.study(trial, {"n": [5]}, 20)
        >>> again = trial(result.generator({"n": 5}, 17), n=5)
        >>> bool(again["largest"] == result.outcomes["largest"][0, 17])
        True
        """
        if not isinstance(condition, Mapping):
            raise TypeError(f"condition must be a dict, not {type(condition).__name__}.")
        # A study read from a file holds only the labels of objects, and their true identities.
        known = dict(zip(map(identity, self.conditions), self._identities, strict=True))
        name = known.get(identity(condition), identity(condition))
        if name not in self._identities:
            raise ValueError(f"condition {describe(condition)} is not in this study.")
        number = whole(number, "number", 0, self.n_trials - 1)
        return seeds.generator(seeds.stem(self.key, name), number)

    def to_frame(self) -> Any:
        """Make a pandas frame with one row for each trial that was run.

        Returns
        -------
        pandas.DataFrame
            The condition, ``trial``, the outcomes, ``error``, and ``warning`` if there were any. A
            name that is already taken gets an underscore at its end.

        Examples
        --------
        >>> result = rs.study(lambda rng, n: {"x": rng.random()}, {"n": [5, 10]}, 3)
        >>> list(result.to_frame())
        ['n', 'trial', 'x', 'error']
        """
        outcomes = self._kept("Use summary().to_frame().")

        def column(texts: dict[tuple[int, int], str]) -> Array:
            cells = np.full(self._finished.shape, None)
            for place, text in texts.items():
                cells[place] = text
            return cells[self._finished]

        own = [
            ("trial", self._finished.nonzero()[1]),
            *((name, values[self._finished]) for name, values in outcomes.items()),
            ("error", column(self.errors)),
        ]
        if self.warnings:
            own.append(("warning", column(self.warnings)))
        return frame(self.conditions, self.n_trials - self.n_missing, own)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Plot the means, with the options of `StudySummary.plot`.

        Examples
        --------
        >>> result = rs.study(lambda rng, n: {"x": rng.random(n).max()}, {"n": [2, 4, 8]}, 50)
        >>> result.plot().get_xlabel()
        'n'
        """
        return self.summary().plot(ax, **options)

    def _table(self) -> Table:
        return self.summary()._table()
