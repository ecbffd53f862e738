"""Location and spread of one sample."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from restrap.formulas.expressions import ONE, Expression, rescaled, unit, where
from restrap.inputs.arguments import real
from restrap.inputs.data import Data
from restrap.statistics.base import Statistic
from restrap.statistics.definition import Samples
from restrap.statistics.several import together


def _spread(x: Expression, weights: Expression = ONE, *, ddof: int, root: bool) -> Expression:
    if weights is ONE:
        variance = rescaled(x).var(ddof)
    else:  # degrees of freedom count rows, whatever they weigh
        n = (weights > 0).sum() if ddof else ONE
        variance = rescaled(x).var(0, weights) * where(n > ddof, n / (n - ddof), np.nan)
    return np.sqrt(variance) * unit(x) if root else variance * unit(x) * unit(x)


class _Spread(Statistic):
    def __init__(self, name: str, ddof: int, root: bool) -> None:
        super().__init__(name, functools.partial(_spread, ddof=ddof, root=root), least=ddof + 1)
        self._weighted = Statistic(name, self.function, columns=2, least=self.least)

    def weighted(self) -> Statistic:
        return self._weighted


mean = Statistic("mean", Expression.mean, takes_weights=True)
var = _Spread("var", ddof=1, root=False)
sd = _Spread("sd", ddof=1, root=True)
median = Statistic(
    "median", functools.partial(Expression.quantile, q=0.5), sums=False, takes_weights=True
)

_NUMPY = {
    id(np.mean): mean,
    id(np.sum): Statistic("sum", Expression.sum),
    id(np.var): _Spread("np.var", ddof=0, root=False),
    id(np.std): _Spread("np.std", ddof=0, root=True),
    id(np.median): median,
}


def preferring_built_in(statistic: Any) -> Statistic | Callable[..., Any]:
    """Replace one of NumPy's reductions by the built-in of the same meaning."""
    if isinstance(statistic, list | tuple | dict):
        return together(statistic, preferring_built_in)
    if not callable(statistic):
        raise TypeError(f"statistic must be callable, such as rs.mean, not {statistic!r}.")
    return _NUMPY.get(id(statistic), statistic)


class Quantile(Statistic):
    """The quantile `q`, interpolated linearly as in `numpy.quantile`.

    Parameters
    ----------
    q : float, or a sequence of them
        From 0 to 1. Several quantiles come from one set of resamples.

    Examples
    --------
    >>> float(rs.Quantile(0.25)([1, 2, 3, 4, 5]))
    2.0
    >>> rs.Quantile([0.25, 0.75])([1, 2, 3, 4, 5])
    array([2., 4.])
    """

    def __init__(self, q: float | Iterable[float]) -> None:
        self.several = np.iterable(q) and not isinstance(q, str)
        given: list[Any] = list(q) if self.several else [q]  # type: ignore[arg-type]
        self._levels = [real(level, "q") for level in given]
        if not given or not all(0 <= level <= 1 for level in self._levels):
            raise ValueError(f"q must be from 0 to 1, not {q}.")
        name = f"Quantile({self._levels if self.several else q})"
        super().__init__(name, None, sums=False, takes_weights=True)

    def expressions(self, samples: Samples, permuted: bool) -> list[Expression]:
        return [samples[0][0].quantile(level) for level in self._levels]

    def terms(self, data: Data) -> list[str] | None:
        return [f"Quantile({level})" for level in self._levels] if self.several else None


class TrimmedMean(Statistic):
    """The mean without each tail's `proportion`, rounded down as in `scipy.stats.trim_mean`.

    Parameters
    ----------
    proportion : float
        At least 0, and below 0.5.

    Examples
    --------
    >>> float(rs.TrimmedMean(0.2)([1, 2, 3, 4, 50]))
    3.0
    """

    def __init__(self, proportion: float) -> None:
        if not 0 <= real(proportion, "proportion") < 0.5:
            raise ValueError(f"proportion must be at least 0 and below 0.5, not {proportion}.")
        super().__init__(
            f"TrimmedMean({proportion})",
            functools.partial(Expression.trimmed_mean, proportion=proportion),
            takes_weights=True,
        )
