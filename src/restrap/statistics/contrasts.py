"""Any statistic of one sample, compared between two."""

import functools
from collections.abc import Callable
from typing import Any

from restrap.compiler import Array
from restrap.estimators.base import Estimator
from restrap.estimators.contrast import Contrast
from restrap.formulas.expressions import Expression
from restrap.inputs.data import Data
from restrap.statistics.base import Statistic
from restrap.statistics.comparisons import mean_difference
from restrap.statistics.definition import Definition, Samples
from restrap.statistics.one_sample import mean, preferring_built_in


class Comparison(Statistic):
    lift = False

    def __init__(self, statistic: Definition | Callable[..., Any]) -> None:
        inner = statistic if isinstance(statistic, Definition) else preferring_built_in(statistic)
        self._inner = inner
        own = (
            inner
            if isinstance(inner, Definition)
            else Definition(getattr(inner, "__name__", "statistic"), None, sums=False)
        )
        if own.samples != 1:
            raise ValueError(f"statistic must be of one sample, but {inner} compares several.")
        self._own, self.several = own, own.several
        super().__init__(
            f"{type(self).__name__}({own.name})",
            None,
            samples=2,
            columns=own.columns,
            least=own.least,
            sums=own.sums,
            whole_rows=own.whole_rows,
            comparison="{} relative to {}" if self.lift else "{} - {}",
        )

    @property
    def inner(self) -> Any:
        return self._inner

    def expressions(self, samples: Samples, permuted: bool) -> list[Expression] | None:
        first, second = (self._own.expressions([sample], permuted) for sample in samples)
        pairs = zip(first or (), second or (), strict=True)
        return [x / y - 1 if self.lift else x - y for x, y in pairs]

    def model(self, width: int) -> Estimator:
        inner = self._own.model(width)
        return Contrast(inner.columns, inner.terms, inner, self.lift)

    def adapt(self, data: Any) -> tuple[Definition, Any]:
        if self.columns == 1:
            return mean_difference if self._own is mean and not self.lift else self, data
        inner, data = self._own.adapt(data)
        return self if inner is self._own else _compared(self.lift, inner), data

    def weighted(self) -> Definition:
        if not isinstance(self._inner, Definition):
            raise ValueError(
                f"weights cannot go with {self}, which compares your own function. Write one "
                "function of both samples, whose argument weights takes an array for each."
            )
        return _compared(self.lift, self._own.weighted())

    def terms(self, data: Data) -> list[str] | None:
        return self._own.terms(data)

    def check_shape(self, data: Data) -> None:
        self._own.check_shape(data)

    def check_values(self, data: Data, table: Array) -> None:
        self._own.check_values(data, table)


@functools.lru_cache(maxsize=256)
def _compared(lift: bool, statistic: Definition) -> Comparison:
    """Remembered, since estimators are looked up by their statistic's identity."""
    return Lift(statistic) if lift else Difference(statistic)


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

    lift = True
