"""The core that runs an analysis on each of many data sets, with a key for each."""

from typing import Any, NamedTuple

from restrap.designs.features import columns
from restrap.designs.protocol import resample
from restrap.inference.analyses import analyse
from restrap.kernels.compiler import Array, jitable, kernel
from restrap.kernels.stream import Key, fold
from restrap.kernels.vector import borrowed


@jitable
def _each(
    analysis: Any, data: Array, edges: Array, key: Key, start: int, out: Array, span: Any
) -> None:
    to, count = span
    groups = (edges.size - 1) // count
    samples = edges[: groups + 1]
    for r in range(count):
        table = columns(data, edges[r * groups], edges[(r + 1) * groups])
        for row, answer in enumerate(analyse(analysis, table, samples, fold(key, start + r))):
            out[row, to + r] = answer


@kernel
def _compiled_each(
    analysis: Any, data: Array, edges: Array, key: Key, start: int, out: Array, span: Any
) -> None:
    _each(borrowed(analysis), data, borrowed(edges), key, start, out, span)


class EachDataset(NamedTuple):
    analysis: Any
    key: Key
    compiled: bool
    nanoseconds: float  # for one data set, roughly

    def reducer(self, design: Any, table: Array, samples: Array) -> "_Datasets":
        return _Datasets(self, design, table)


class _Datasets(NamedTuple):
    core: EachDataset
    design: Any
    table: Array

    def cost(self) -> float:
        return self.core.nanoseconds

    def fill(self, key: Key, start: int, count: int, out: Array, to: int) -> None:
        data, edges = resample(self.design, self.table, key, start, count, True)
        each = _compiled_each if self.core.compiled else _each
        each(self.core.analysis, data, edges, self.core.key, start, out, (to, count))


def dataset_keys(key: Key) -> Key:
    """Give the key whose fold i resamples data set i. No parent draws from it."""
    return fold(key, -2)
