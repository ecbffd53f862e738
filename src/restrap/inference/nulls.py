"""Drawing a test's null distribution."""

import dataclasses
import functools
import math

import numpy as np

from restrap.designs.simulated import Simulated
from restrap.inference.analyses import Test
from restrap.inference.passes import Execution
from restrap.inference.preparing import source_of, tolerances_of
from restrap.inference.replicates import Replicates
from restrap.inference.sources import BLOCK, Span
from restrap.inference.ties import PILOT
from restrap.kernels.compiler import Array
from restrap.kernels.stream import Key
from restrap.parallel import in_process
from restrap.statistics.bound import Bound


def _is_collinear(bound: Bound) -> bool:
    """Say whether, in a sample of rows, some variable's columns all but determine one another."""
    variables = math.prod(bound.data.variables)
    columns, n = len(bound.table) // variables, bound.table.shape[1]
    if columns == 1:
        return False
    some = bound.numbers()[:, :: max(n // (64 + 2 * columns), 1)].reshape(variables, columns, -1)
    some = np.where(np.isfinite(some), some, 0.0) / 2
    some -= some[..., :1]
    reach = abs(some).max(axis=-1, keepdims=True)
    sizes = np.linalg.svd(some / np.where(reach, reach, 1.0), compute_uv=False)
    return bool((sizes[:, -1] <= 1e-4 * sizes[:, 0]).any())


def _tolerances(bound: Bound, test: Test, pilot: Array, observed: Array) -> Array:
    """Where every replicate may be a tie, take the statistic's scale from data where none is.

    That happens if clusters have equal means, or if one column is a multiple of another.
    """
    own, design, probed = tolerances_of(bound, test.rounding, pilot, observed), test.probe, bound
    if bound.samples.size > 2 and not isinstance(test.design, Simulated) and _is_collinear(bound):
        first = slice(None, None, len(bound.table) // test.rounding.variables)
        probed, design = dataclasses.replace(bound, table=bound.table.copy()), design or test.design
        probed.table[first] = np.roll(probed.table[first], 1, axis=1)
    if design is None:
        return own
    count = min(PILOT, test.n_resamples) if design is test.design else PILOT  # it may be exact
    with np.errstate(all="ignore"):  # these values are not the user's to be warned of
        rows = source_of(probed, test.core, design, [Span(Key(0, 0), 0, count)]).block(0, count)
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
