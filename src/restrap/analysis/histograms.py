"""Fine histograms, from which a run that is not kept is plotted."""

import numpy as np

from restrap.analysis.replicator import Source
from restrap.analysis.tallies import Counting
from restrap.compiler import Array, Floats2, empty, kernel, zeros
from restrap.kernels.vector import add_atomically, convert, get, load_some, put, splat, store, where

_BINS = 1024


class Histogram(Counting):
    """Counts each row in equal bins, with one more below, one above, and one for NaN."""

    grids: Floats2  # origin and width

    @kernel
    def add(self, source: Source, values: Floats2, low: int, high: int, start: int) -> None:
        last, places, missing = self.counts.shape[1] - 2, empty(16, np.int32), splat(np.nan, 16)
        own = zeros(self.counts.shape, np.int64)
        for row in range(values.shape[0]):
            origin, factor = self.grids[row, 0], 1 / self.grids[row, 1]
            for first in range(low, high, 16):
                at = (load_some(values[row], first, high - first, missing) - origin) * factor + 1
                at = where(at == at, where(at < 0, 0, where(at > last, last, at)), last + 1)
                store(places, 0, convert(at, np.int32))
                for i in range(16):
                    slot = row * (last + 2) + get(places, i)
                    put(own, slot, get(own, slot) + 1)
        for slot in range(own.size):
            if get(own, slot):
                add_atomically(self.counts, slot, get(own, slot))

    def bins(self) -> tuple[Array, Array]:
        """Give the counts of the defined values, and the edges of their bins."""
        edges = self.grids[:, :1] + self.grids[:, 1:] * np.arange(-1, _BINS + 2)
        edges[:, 0], edges[:, -1] = -np.inf, np.inf
        return self.counts[:, :-1].copy(), edges


def histogram_for(pilot: Array) -> Histogram:
    """Give an empty one, whose bins suit some of the replicates."""
    grids = np.array([_grid(row[np.isfinite(row)]) for row in pilot])
    return Histogram(np.zeros((len(grids), _BINS + 3), np.int64), grids)


def _grid(values: Array) -> tuple[float, float]:
    """Give an origin and a bin width that span twice the bulk of some values."""
    low, high = np.quantile(values, [0.001, 0.999]).tolist() if values.size else (0.0, 0.0)
    reach = max(high - low, abs(low) * 2.0**-40) if high > low else abs(low) or 1.0
    width = 2.0 ** np.ceil(np.log2(2 * reach / _BINS))  # so that every edge is exact
    return (np.floor((low / 2 + high / 2) / width) - _BINS // 2) * width, width
