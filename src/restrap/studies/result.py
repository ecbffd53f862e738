"""What `study` returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from restrap.kernels.stream import Key
from restrap.studies import seeds
from restrap.studies.conditions import Condition, describe, identity
from restrap.studies.frames import frame
from restrap.studies.summary import StudySummary
from restrap.studies.tally import Tally


class StudyResult:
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
        For each outcome, its values by condition and trial, NaN where a trial raised or did not
        return it. None under ``keep=False``.
    errors : dict of (int, int) to str
        What each failed trial raised, by the condition's position and the trial's number. Under
        ``keep=False``, only the first of each condition.
    n_errors : ndarray
        How many trials raised, for each condition.

    Examples
    --------
    >>> result = rs.study(lambda rng, p: {"hit": rng.random() < p}, {"p": [0.2, 0.5]}, 100)
    >>> result.outcomes["hit"].shape
    (2, 100)
    """

    def __init__(self, key: Key, conditions: list[Condition], tally: Tally) -> None:
        names = tally.names()
        self.key = key
        self.conditions = conditions
        self.n_trials = tally.shape[1]
        self.outcomes: dict[str, npt.NDArray[np.float64]] | None = (
            {name: tally.values[name] for name in names} if tally.keep else None
        )
        self.errors = {
            (condition, number): text
            for condition, errors in sorted(tally.errors.items())
            for number, text in sorted(errors.items())
        }
        self.n_errors = tally.n_errors
        self._moments = {name: tally.moments[name] for name in names}

    @property
    def _notes(self) -> list[str]:
        if not self.errors:
            return []
        (condition, number), text = next(iter(self.errors.items()))
        return [
            f"{self.n_errors.sum():,} of {self.n_trials * len(self.conditions):,} trials raised "
            f"and are left out of the means. The first was trial {number} of "
            f"{describe(self.conditions[condition])}: {text:.200}"
        ]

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
        return StudySummary(
            self.conditions, self.n_trials, self._moments, self.n_errors, self._notes, truth
        )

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
        if identity(condition) not in map(identity, self.conditions):
            raise ValueError(f"condition {describe(condition)} is not in this study.")
        if not isinstance(number, int | np.integer):
            raise TypeError(f"number must be an integer, not {number!r}.")
        if not 0 <= number < self.n_trials:
            raise ValueError(f"number must be from 0 to {self.n_trials - 1}, not {number}.")
        return seeds.generator(seeds.stem(self.key, identity(condition)), int(number))

    def to_frame(self) -> Any:
        """Make a pandas frame with one row for each trial.

        Returns
        -------
        pandas.DataFrame
            The condition, ``trial``, the outcomes and ``error``. A name that is already taken
            gets an underscore at its end.

        Examples
        --------
        >>> result = rs.study(lambda rng, n: {"x": rng.random()}, {"n": [5, 10]}, 3)
        >>> list(result.to_frame())
        ['n', 'trial', 'x', 'error']
        """
        if self.outcomes is None:
            raise ValueError(
                "A study run with keep=False has no single trials. Use summary().to_frame()."
            )
        errors = np.full((len(self.conditions), self.n_trials), None)
        for place, text in self.errors.items():
            errors[place] = text
        own = [
            ("trial", np.tile(np.arange(self.n_trials), len(self.conditions))),
            *((name, values.ravel()) for name, values in self.outcomes.items()),
            ("error", errors.ravel()),
        ]
        return frame(self.conditions, self.n_trials, own)

    def plot(self, ax: Any = None, *, outcome: str | None = None) -> Any:
        """Plot the means, as `StudySummary.plot` does.

        Examples
        --------
        >>> result = rs.study(lambda rng, n: {"x": rng.random(n).max()}, {"n": [2, 4, 8]}, 50)
        >>> result.plot().get_xlabel()
        'n'
        """
        return self.summary().plot(ax, outcome=outcome)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
