"""What the core of a statistic does, and what the reducer that it makes does.

Data is a table (columns x rows) in which the samples lie end to end. With many variables, each
has its own columns in turn. Values come out as (outputs x replicates), variable by variable. A
core of one sample that is given several gives outputs for each. A core that wraps another, as
its field `core`, may leave `outputs` and `evaluate` to that one.
"""

from typing import Any

import numpy as np

from restrap.kernels.compiler import Array, generic, jitable
from restrap.kernels.stream import Key


@generic
def outputs(core: Any, columns: int, groups: int) -> int:
    """Count the values for a table with so many columns and groups."""
    return outputs(core.core, columns, groups)


@generic
def evaluate(core: Any, table: Array, edges: Array, redo: bool, out: Array, span: Any) -> None:
    """Compute straight from the rows: this is the statistic's definition.

    `span` is the first column of `out` to fill, and how many replicates `edges` describes. With
    `redo`, only values that are NaN need computing.
    """
    evaluate(core.core, table, edges, redo, out, span)


@generic
def reducer(core: Any, design: Any, table: Array, samples: Array) -> Any:
    """Prepare to compute replicates of `table`, whose samples have the edges `samples`."""
    raise NotImplementedError


@generic
def jackknife(core: Any, design: Any, table: Array) -> Array:
    """Compute every replicate of a `LeftOut` design."""
    return replicate(core, design, table, design.samples, Key(0, 0), design.strata[-1])


@generic
def fill(prepared: Any, key: Key, start: int, count: int, out: Array, to: int) -> None:
    """Compute `count` replicates from `start`, into the columns of `out` from `to`.

    What has this method also has `cost()`, for Python alone: rough nanoseconds a replicate.
    """
    raise NotImplementedError


@jitable
def observe(core: Any, table: Array, samples: Array) -> Array:
    """Compute the statistic of the data itself."""
    out = np.empty((outputs(core, table.shape[0], samples.size - 1), 1))
    evaluate(core, table, samples, False, out, (0, 1))
    return out.ravel()


@jitable
def replicate(core: Any, design: Any, table: Array, samples: Array, key: Key, count: int) -> Array:
    """Compute the first `count` replicates, in the calling thread."""
    out = np.empty((outputs(core, table.shape[0], design.shape.sizes.size), count))
    fill(reducer(core, design, table, samples), key, 0, count, out, 0)
    return out


@jitable
def chunk(tile: int, most: int) -> int:
    """Round a number of replicates down to whole tiles, but to no fewer than one."""
    return max(most - most % tile, tile)
