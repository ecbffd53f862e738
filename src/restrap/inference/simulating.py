"""Joining parent distributions to a statistic, by way of one example data set."""

import dataclasses
import math
from typing import Any

from restrap.designs.simulated import Simulated
from restrap.inference.datasets import EachDataset, dataset_keys
from restrap.inference.preparing import suits_threads
from restrap.inference.sources import Source, Span
from restrap.inputs.arguments import whole
from restrap.inputs.parents import Unseeded, example_of
from restrap.kernels.stream import Key
from restrap.reducers.gathered import Direct
from restrap.statistics.base import Statistic
from restrap.statistics.bind import bind
from restrap.statistics.bound import Bound
from restrap.statistics.contrasts import as_built_in


def bind_example(
    parents: list[Any],
    sizes: tuple[int, ...],
    statistic: Any,
    paired: bool | None = None,
    **reading: Any,
) -> Bound:
    """By default, the columns that one parent gives to a user's function share their rows."""
    built_in = as_built_in(statistic)
    whole(
        min(sizes), "size", max(reading.setdefault("least", 1), built_in.least if built_in else 1)
    )
    arrays = example_of(parents, sizes)
    if paired is None:
        paired = len(parents) == 1 and built_in is None
    if not isinstance(getattr(built_in, "inner", built_in), Statistic):
        reading["nan_policy"] = "propagate"  # gaps are judged in the data sets that count
    return bind(arrays, statistic, paired=paired, argument="parent", simulated=True, **reading)


def design_of(bound: Bound, parents: list[Any], sizes: tuple[int, ...], floats: bool) -> Simulated:
    columns = len(bound.table) // math.prod(bound.data.variables)
    return Simulated(parents, sizes, bound.data.sizes, columns, floats)


def direct_core(bound: Bound, parents: list[Any], nan_policy: str | None) -> Any:
    """Give the core that evaluates the statistic on simulated data sets of one variable."""
    if bound.compiled:
        return Direct(bound.core)
    core = dataclasses.replace(bound.core, packed=False, drawn_policy=nan_policy)
    if any(isinstance(parent, Unseeded) for parent in parents):
        core.dtypes = [None] * len(core.dtypes)
    return core


def each_dataset(
    analysis: Any,
    outputs: int,
    bound: Bound,
    design: Any,
    key: Key,
    count: int,
    weight: float = 1.0,
) -> Source:
    """Analyse the data sets that a design draws; `weight` is the work beyond the replicates."""
    draws = analysis.design.shape.draws * len(bound.table)
    nanoseconds = 3000 + analysis.n_resamples * (4 + 0.2 * draws) * weight * (
        1 if bound.statistic else 10
    )
    core = EachDataset(analysis, dataset_keys(key), bound.compiled, nanoseconds)
    source = Source(core, design, bound.table, bound.samples, outputs, [Span(key, 0, count)])
    source.threads = suits_threads(bound, design)
    most = 1 << max(int(1e7 / nanoseconds).bit_length() - 1, 0)  # in about 10 ms
    source.batch = min(max(design.shape.tile, most // 2), most)
    return source
