"""Any statistic of one sample, compared between two."""

from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.inputs.data import Data
from restrap.kernels.compiler import Array
from restrap.statistics.base import EPS, Statistic
from restrap.statistics.comparisons import mean_difference
from restrap.statistics.one_sample import mean, median, numpy_std, numpy_var, summation

_NUMPY: list[tuple[Any, Statistic]] = [
    (np.mean, mean),
    (np.sum, summation),
    (np.var, numpy_var),
    (np.std, numpy_std),
    (np.median, median),
]


def as_built_in(statistic: Any) -> Statistic | None:
    if isinstance(statistic, Statistic):
        return statistic
    if not callable(statistic):
        raise TypeError(f"statistic must be callable, such as rs.mean, not {statistic!r}.")
    for function, built_in in _NUMPY:
        if statistic is function:
            return built_in
    return None


class Comparison(Statistic):
    """Its core is made once the data shows how many values `statistic` has."""

    def __init__(self, statistic: Statistic | Callable[..., Any], lift: bool) -> None:
        inner = as_built_in(statistic)
        if inner and inner.samples != 1:
            raise ValueError(f"statistic must be of one sample, but {inner} compares several.")
        self.inner, self.lift = inner or statistic, lift
        name = inner.name if inner else getattr(statistic, "__name__", "statistic")
        super().__init__(
            f"{type(self).__name__}({name})",
            None,
            samples=2,
            columns=inner.columns if inner else 1,
            least=inner.least if inner else 1,
            rounding=4 * inner.rounding if inner else 100 * EPS,
            sums=bool(inner and inner.sums),
            whole_rows=bool(inner and inner.whole_rows),
            comparison="{} relative to {}" if lift else "{} - {}",
        )

    def adapt(self, data: Any) -> tuple[Statistic, Any]:
        if not isinstance(self.inner, Statistic) or not self.whole_rows:
            return self, data
        inner, data = self.inner.adapt(data)
        return type(self)(inner), data  # type: ignore[call-arg]

    def terms(self, data: Data) -> list[str] | None:
        return self.inner.terms(data) if isinstance(self.inner, Statistic) else None

    def check_shape(self, data: Data) -> None:
        if isinstance(self.inner, Statistic):
            self.inner.check_shape(data)

    def check_values(self, data: Data, table: Array) -> None:
        if isinstance(self.inner, Statistic):
            self.inner.check_values(data, table)


class Difference(Comparison):
    """A statistic of the first sample, minus that of the second.

    Parameters
    ----------
    statistic : Statistic or callable
        Of one sample. If that has two columns, give the data as ``((x1, u1), (x2, u2))``, or as
        ``(x, u)`` with `by`.

    Examples
    --------
    >>> float(rs.Difference(rs.median)([5, 6, 9], [1, 2, 3]))
    4.0
    """

    def __init__(self, statistic: Statistic | Callable[..., Any]) -> None:
        super().__init__(statistic, lift=False)

    def adapt(self, data: Any) -> tuple[Statistic, Any]:
        return (
            (mean_difference, data)
            if self.name == "Difference(mean)" and isinstance(self.inner, Statistic)
            else super().adapt(data)
        )


class Lift(Comparison):
    """A statistic of the first sample, over that of the second, minus 1.

    Parameters
    ----------
    statistic : Statistic or callable
        As for `Difference`.

    Examples
    --------
    >>> float(rs.Lift(rs.mean)([5, 7], [3, 5]))
    0.5
    """

    def __init__(self, statistic: Statistic | Callable[..., Any]) -> None:
        super().__init__(statistic, lift=True)
