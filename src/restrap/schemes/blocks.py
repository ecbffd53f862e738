"""Resampling blocks of a time series."""

from typing import Any

from restrap.designs.blocks import blocked, stationary
from restrap.inputs.arguments import choice, real, whole
from restrap.schemes.base import Rows, Scheme, combine


class Blocks(Scheme):
    """Bootstrap runs of consecutive rows, which keeps short-range dependence.

    Parameters
    ----------
    length : int or float
        The rows in a block; for stationary blocks their mean, which need not be whole. The last
        block of a resample is cut to fit.
    kind : {"circular", "moving", "stationary"}
        Circular blocks wrap from the last row to the first. Moving blocks do not, so rows near
        the ends are drawn less often. Stationary blocks wrap and have geometric lengths.

    Examples
    --------
    >>> rows = rs.indices(6, 100, scheme=rs.Blocks(2), rng=1)
    >>> bool((rows[:, 1] == (rows[:, 0] + 1) % 6).all())
    True
    """

    def __init__(self, length: float, kind: str = "circular") -> None:
        self.kind = choice(kind, "kind", ("circular", "moving", "stationary"))
        self.length = (
            real(length, "length") if self.kind == "stationary" else whole(length, "length")
        )
        if self.length < 1:
            raise ValueError(f"length must be at least 1, not {length}.")

    def __repr__(self) -> str:
        return f"Blocks({self.length:g}, {self.kind!r})"

    def bootstrap(self, rows: Rows) -> Any:
        if self.length > min(rows.sizes):
            raise ValueError(
                f"length is {self.length:g}, but a sample has only {min(rows.sizes)} rows."
            )
        if self.kind == "stationary":
            return combine([stationary(n, self.length) for n in rows.sizes], rows.paired)
        parts = [blocked(n, int(self.length), self.kind == "circular") for n in rows.sizes]
        return combine(parts, rows.paired)
