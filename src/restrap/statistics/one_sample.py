"""Location and spread of one sample."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.formulas.expressions import ONE, Expression, rescaled, unit, where
from restrap.inputs.arguments import real
from restrap.statistics.base import Statistic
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
    q : float
        From 0 to 1.

    Examples
    --------
    >>> float(rs.Quantile(0.25)([1, 2, 3, 4, 5]))
    2.0
    """

    def __init__(self, q: float) -> None:
        if not 0 <= real(q, "q") <= 1:
            raise ValueError(f"q must be from 0 to 1, not {q}.")
        super().__init__(
            f"Quantile({q})",
            functools.partial(Expression.quantile, q=q),
            sums=False,
            takes_weights=True,
        )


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
