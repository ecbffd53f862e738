"""The result of `sample` and `simulate`."""

from typing import Any

import numpy as np

from restrap.analysis.answers import ESTIMATE, NO_ESTIMATE
from restrap.analysis.outcome import Outcome, Stitched
from restrap.compiler import Array
from restrap.inputs.columns import numbers_of
from restrap.results.base import Columns, ReplicateResult, Values, finely, floats


class SamplingResult(ReplicateResult):
    """A sampling distribution and its summaries.

    Attributes
    ----------
    mean, standard_error : float or ndarray
        The mean and the standard deviation of the replicates.
    parameter : float, ndarray or None
        The statistic of the whole population; None from `simulate`.
    bias : float, ndarray or None
        `mean` minus `parameter`.
    key : Key
        Pass it as `rng` to repeat the run.
    """

    def __init__(self, outcome: Outcome | Stitched, population: bool) -> None:
        super().__init__(outcome, 0 if population else NO_ESTIMATE)
        self.mean: Values = self._mean(0)
        self.standard_error: Values = self._spread()
        self.parameter: Values = self._answer(ESTIMATE) if population else None
        self.bias: Values = self._mean(self.parameter) if population else None

    @property
    def sampling_distribution(self) -> Array | Any:
        """The replicates, along the last axis; None under ``keep=False``."""
        return self._distribution

    def quantile(self, q: Any) -> Values:
        """Give exact linear quantiles of the replicates, kept or not.

        Parameters
        ----------
        q : float or sequence of floats
            From 0 to 1. Several come out along the last axis.
        """
        levels = numbers_of(q, "q").astype(np.float64)
        if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must be from 0 to 1, not {q}.")

        def find(part: Outcome) -> Array:
            with part.reopened() as run:
                run.quantiles(own := np.tile(levels, (len(part.answers), 1)), part.answers)
            return own

        found = self._outcome.gather(find)
        return self._shaped(found if levels.ndim else found[:, 0])

    def _describe(self) -> tuple[str, Columns, list[str]]:
        error = self.standard_error / np.sqrt(self.n_resamples)
        columns: Columns = {
            "name": (self.names, None),
            "mean": (self.mean, error),
            "standard error": (self.standard_error, error),
        }
        if self.parameter is not None:
            columns |= {
                "parameter": finely(self.parameter, self.standard_error),
                "bias": (self.bias, error),
            }
        title = f"Sampling distribution of {self._problem.name}: {self.n_resamples:,} samples"
        return title, columns, self._notes()

    def plot(self, ax: Any = None) -> Any:
        """Draw the distribution, the population's value and a normal curve about that value.

        Takes and returns matplotlib axes, a panel for each value.
        """
        label, marks = (
            ("mean", self.mean) if self.parameter is None else ("population", self.parameter)
        )
        features = [
            {"marks": {label: mark}, "normal": (mark, error)}
            for mark, error in floats(marks, self.standard_error)
        ]
        return self._plot(ax, "Sampling distribution", features)
