"""Drawing a test's null distribution."""

import dataclasses
import functools

import numpy as np

from restrap.driver import in_process
from restrap.inference.analyses import Test
from restrap.inference.passes import Execution
from restrap.inference.preparing import source_of, tolerances_of
from restrap.inference.replicates import Replicates
from restrap.inference.sources import BLOCK, Span
from restrap.inference.ties import PILOT
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key
from restrap.statistics.bound import Bound


def _tolerances(bound: Bound, test: Test, pilot: Array, observed: Array) -> Array:
    own = tolerances_of(bound, test.rounding, pilot, observed)
    if test.probe is None:
        return own
    rows = source_of(bound, test.core, test.probe, [Span(Key(0, 0), 0, PILOT)]).block(0, PILOT)
    return np.maximum(own, tolerances_of(bound, test.rounding, rows, observed))


def _replicates(bound: Bound, test: Test, key: Key, execution: Execution) -> Replicates:
    source = source_of(bound, test.core, test.design, [Span(key, 0, test.n_resamples)], test.exact)
    return Replicates(
        source, bound.estimate, functools.partial(_tolerances, bound, test), execution
    )


def null_replicates(bound: Bound, test: Test, key: Key, execution: Execution) -> Replicates:
    replicates, variables = _replicates(bound, test, key, execution), test.rounding.variables
    wide = bound.statistic and replicates.source.outputs == variables > 2 * BLOCK
    if not (wide and replicates.kept and in_process(execution.workers)):
        return replicates.draw(True, moments=False)
    columns = len(bound.table) // variables

    def part(low: int, high: int) -> Replicates:
        data = dataclasses.replace(bound.data, variables=(high - low,))
        table, estimate = bound.table[low * columns : high * columns], bound.estimate[low:high]
        some = dataclasses.replace(bound, data=data, table=table, estimate=estimate)
        own = test._replace(rounding=test.rounding._replace(variables=high - low))
        return _replicates(some, own, key, Execution(True, 1, False))

    return replicates.draw_in_parts(part, BLOCK)
