"""Comparisons of every row with every other, as in ``(x[:, None] > y).mean()``, which are ranks."""

from typing import Any

import numpy as np

from restrap.formulas import ranks
from restrap.formulas.classical import Subset
from restrap.tracing.recording import current, insist, require
from restrap.tracing.rounding import insist_on_same_ties
from restrap.tracing.standins import FLOAT, INT, METHODS, Number, Rows, StandIn, require_fit
from restrap.tracing.ufuncs import COMPARISONS

_SIGNS = np.array([-1, 0, 1])
_REASON = "Pairs of rows are traced only as far as they count which of the two is greater."


class Upright(StandIn):
    """Rows that have been given a second axis, and lie along `axis`."""

    _reason = "An array of rows is given further axes."

    def __init__(self, rows: Rows, axis: int) -> None:
        self._rows, self._axis = rows, axis

    def _ufunc(self, name: str, *values: Any) -> "Pairs":
        sides = [Upright(v, 1) if isinstance(v, Rows) else v for v in values]
        crossed = all(isinstance(side, Upright) for side in sides)
        insist(crossed and sorted(side._axis for side in sides) == [0, 1], self._reason)
        insist(name in COMPARISONS or name == "subtract", _REASON)
        x, y = (side._rows for side in sides)
        type = np.result_type(x.type, y.type)
        insist(name in COMPARISONS or type in (INT, FLOAT), f"A difference in {type} may overflow.")
        for each in x, y:
            insist_on_same_ties(each.expression)
            require(abs(each.expression) < np.inf, each.mask)
        cases = _SIGNS.astype(type) if name == "subtract" else getattr(np, name)(_SIGNS, 0)
        return Pairs((x.subset, y.subset, sides[0]._axis), cases, name == "subtract")


class Pairs(StandIn):
    """A matrix with one of three `cases` for each x and y: for x < y, x == y, and x > y.

    Of `differences`, only the signs are known.
    """

    _reason = _REASON

    def __init__(self, sides: tuple[Subset, Subset, int], cases: Any, differences: bool) -> None:
        self._sides, self._cases, self._differences = sides, cases, differences
        self.size = Number(sides[0].size * sides[1].size, INT, python=True)

    def _ufunc(self, name: str, *values: Any) -> "Pairs":
        current.get().step()
        own = [v for v in values if isinstance(v, Pairs)]
        plain = [v for v in values if type(v) in (bool, int, float)]
        insist(len(own) + len(plain) == len(values), _REASON)
        insist(all(v._sides == self._sides for v in own), _REASON)
        by_sign = name == "sign" or (name in COMPARISONS and plain == [0])
        insist(by_sign or not any(v._differences for v in own), _REASON)
        cases = getattr(np, name)(*(v._cases if isinstance(v, Pairs) else v for v in values))
        return Pairs(self._sides, cases, False)

    def astype(self, dtype: Any) -> "Pairs":
        insist(not self._differences, _REASON)
        return Pairs(self._sides, self._cases.astype(dtype), False)

    def total(self, axis: Any) -> Number:
        """Sum them by way of Mann and Whitney's U, which has the quickest kernels."""
        whole = axis is None or (type(axis) is tuple and sorted(a % 2 for a in axis) == [0, 1])
        type_ = self._cases.sum().dtype
        insist(whole and not self._differences and type_ in (INT, FLOAT), _REASON)
        (x, y, _), (below, level, above) = self._sides, self._cases.astype(float).tolist()
        value = below * self.size.expression + (above - below) * ranks.mann_whitney(x, y)
        if excess := level - (above + below) / 2:
            low, high = (ranks.rank_sum(x.padded, y.padded, y.mask, each) for each in (False, True))
            value += excess * Subset(high - low, x.mask).sum()
        if type_ == INT:
            require_fit(value, INT)
        return Number(value, type_)


METHODS["_upright"] = Upright
