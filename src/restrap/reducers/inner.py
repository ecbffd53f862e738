"""The standard error of each replicate, by a bootstrap of its own."""

from typing import Any, NamedTuple

from restrap.designs.features import columns
from restrap.designs.protocol import nested, resample
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key, fold
from restrap.kernels.summaries import finite_or_zero, moments, standard_errors
from restrap.reducers import protocol
from restrap.reducers.gathered import resamples_at_once

INNER_RESAMPLES = 100


class InnerErrors(NamedTuple):
    core: Any

    def reducer(self, design: Any, table: Array, samples: Array) -> "_Inner":
        return _Inner(self.core, design, table)


class _Inner(NamedTuple):
    core: Any
    design: Any
    table: Array

    def cost(self) -> float:
        return 20_000 + INNER_RESAMPLES * self.design.shape.length * len(self.table)

    def fill(self, key: Key, start: int, count: int, out: Array, to: int) -> None:
        (core, design, table), keys = self, fold(key, -1)
        groups, step = design.shape.sizes.size, resamples_at_once(design.shape, table.shape[0])
        for first in range(start, start + count, step):
            number = min(step, start + count - first)
            data, edges = resample(design, table, key, first, number, True)
            for r in range(number):
                own = edges[r * groups : (r + 1) * groups + 1]
                values = protocol.replicate(
                    core,
                    nested(design, key, first + r),
                    columns(data, own[0], own[-1]),
                    own - own[0],
                    fold(keys, first + r),
                    INNER_RESAMPLES,
                )
                summary = moments(
                    values, 0, INNER_RESAMPLES, finite_or_zero(values[:, 0].copy(), len(values))
                )
                for row, error in enumerate(standard_errors(summary)):
                    out[row, to + first - start + r] = error
