"""What a built-in statistic is."""

import dataclasses
from typing import Any

from restrap.inputs.data import Data
from restrap.kernels.compiler import Array

EPS = 2.0**-52


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Statistic:
    """A statistic that runs in the kernels. Call it on data for its value.

    Attributes
    ----------
    name : str
    samples : int or None
        How many samples it takes; None means two or more.
    columns : int
        How many arrays make up one sample.
    permutation_type, alternative : str
        Its defaults in `permutation_test`.
    """

    name: str
    core: Any
    samples: int | None = 1
    columns: int = 1
    errors: Any = None  # the core of its standard error, where that has a closed form
    reshuffled: Any = None  # its core for when only the last column is reordered
    least: int = 1  # the rows that each sample needs
    rounding: float = 2 * EPS  # a bound on its relative rounding error
    sums: bool = True  # whether an infinite value spoils it
    whole_rows: bool = False  # whether its first array may be a matrix of predictors
    permutation_type: str = "independent"
    alternative: str = "two-sided"
    comparison: str = ""  # how it sets the first sample against the second

    def __repr__(self) -> str:
        return self.name

    @property
    def _numba_type_(self) -> Any:
        """Numba asks this of a statistic that compiled code names or is passed."""
        from restrap.jit.arguments import StatisticType  # which needs this class

        return StatisticType(self)

    def __call__(self, *samples: Any, axis: int = 0) -> Any:
        from restrap.statistics.bind import bind  # which needs this class

        bound = bind(samples, self, axis=axis, least=1)
        return bound.shaped(bound.estimate)

    def adapt(self, data: Any) -> tuple["Statistic", Any]:
        """Give the form of this statistic that suits the data, and the data as it needs it."""
        return self, data

    def terms(self, data: Data) -> list[str] | None:
        """Name its values, if it has several."""
        return None

    def check_shape(self, data: Data) -> None:
        """Refuse the shapes that it can never be computed from."""

    def check_values(self, data: Data, table: Array) -> None:
        """Refuse data, of the right shape, that it cannot be computed from."""
