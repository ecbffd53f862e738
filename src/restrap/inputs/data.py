"""Data once it has been read, and the samples that the argument `data` holds."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.columns import is_frame, series_of


@dataclasses.dataclass(slots=True)
class Data:
    """Samples, each a list of arrays of the same rows, which lie along the last axis."""

    samples: list[list[Array]]
    names: list[list[str]]  # of the arrays
    variables: tuple[int, ...]  # the shape that is resampled together; () for one variable
    variable_names: list[str] | None  # or the names of a matrix's columns, if rows are whole
    labels: dict[str, list[Array]]  # a scheme's label numbers, for each sample
    label_values: dict[str, list[Any]]
    groups: list[str] | None = None  # the labels of `by`: of the samples, or of one's columns
    n_omitted: int = 0
    named: bool = False  # whether every array brought a name of its own
    matched: bool = False  # whether the samples share their rows
    gappy: bool = False  # whether variables still have gaps to omit: see `missing.by_gaps`
    weighted: bool = False  # whether the last array of each sample holds its weights

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple([sample[0].shape[-1] for sample in self.samples])

    @property
    def observations(self) -> tuple[int, ...]:
        """Count each sample's rows, as often as `Counts` says."""
        counts = self.labels.get("counts")
        return tuple([int(own.sum()) for own in counts]) if counts else self.sizes

    @property
    def sample_names(self) -> list[str]:
        """Name what a statistic sets against each other: the samples, or the columns of one."""
        own = [names[:-1] for names in self.names] if self.weighted else self.names
        if self.groups and (len(self.groups) > 1 or len(own[0]) == 1):
            return self.groups
        return own[0] if len(own) == 1 else [", ".join(names) for names in own]

    def arrays(self) -> Iterator[tuple[str, Array]]:
        return zip(itertools.chain(*self.names), itertools.chain(*self.samples), strict=True)

    def table(self, dtype: Any = np.float64) -> Array:
        return table_of(self.samples, self.variables, dtype)


def table_of(
    samples: list[list[Array]], variables: tuple[int, ...], dtype: Any = np.float64
) -> Array:
    """Copy some samples end to end, as (variables and their columns x rows)."""
    first = samples[0]
    if len(first) == 1 and not variables and first[0].ndim == 1:
        return np.concatenate([sample[0] for sample in samples], dtype=dtype)[None]
    widths = [len(a) if a.ndim > len(variables) + 1 else 1 for a in first]
    sizes = [sample[0].shape[-1] for sample in samples]
    out = np.empty((*variables, sum(widths), sum(sizes)), dtype)
    for sample, rows in zip(samples, spans_of(sizes), strict=True):
        for array, columns in zip(sample, spans_of(widths), strict=True):
            target = out[..., columns, rows]
            target[...] = array if target.shape[-2] > 1 else array.reshape(target.shape)
    return out.reshape(-1, sum(sizes))


def spans_of(sizes: Iterable[int]) -> list[slice]:
    """Give the slices that parts of these sizes take up, end to end."""
    end = 0
    return [slice(end, end := end + size) for size in sizes]


def entries_of(data: Any) -> list[Any]:
    """Give the samples or columns in `data`, which may also be one bare sample."""
    if type(data) is np.ndarray and data.ndim == 1 and data.size and data.dtype.kind != "O":
        return [data]  # the commonest case, which small calls in a loop should not wait for
    if is_frame(data):
        return series_of(data)
    if isinstance(data, str | bytes | Mapping | set) or not hasattr(data, "__len__"):
        raise TypeError(
            f"data must be a sample or a sequence of samples, not a {type(data).__name__}."
        )
    if getattr(data, "ndim", 1) == 0:
        raise TypeError("data must be a sample or a sequence of samples, not one number.")
    if len(data) == 0:
        raise ValueError("data is empty. Give at least one sample.")
    first = next(iter(data))
    nested = hasattr(first, "__len__") and getattr(first, "ndim", 1) > 0
    return list(data) if nested and not isinstance(first, str | bytes) else [data]
