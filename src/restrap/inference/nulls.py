"""Drawing a test's null distribution."""

import functools

import numpy as np

from restrap.inference.analyses import Test
from restrap.inference.binding import source_of, tolerances_of
from restrap.inference.replicates import Execution, Replicates
from restrap.inference.sources import Span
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


def null_replicates(
    bound: Bound, test: Test, key: Key, execution: Execution, outputs: int
) -> Replicates:
    source = source_of(bound, test.core, test.design, [Span(key, 0, test.n_resamples)], test.exact)
    source.outputs, ties = outputs, functools.partial(_tolerances, bound, test)
    return Replicates(source, bound.estimate, ties, execution).draw(True, moments=False)
