"""When an interval holds the truth, and a p-value rejects. Equal but for rounding is equal."""

from typing import Any

import numpy as np

from restrap.compiler import Array

SLACK = 1 + 1e-12  # the factor by which a p-value may exceed a level that it equals


def misses(low: Array, high: Array, truth: Any) -> tuple[Array, Array, Array]:
    """Give the intervals' widths, NaN if they are undefined, and which are too low and too high."""
    with np.errstate(invalid="ignore"):
        width = np.where(low == high, 0, high - low)
    # On a lattice, a limit may equal the truth but for rounding.
    slack = 2e-15 * abs(truth) + 1e-12 * np.where(np.isinf(width), 0, width)
    return width, high < truth - slack, low > truth + slack
