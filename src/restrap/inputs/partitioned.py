"""Recognising data that is read in partitions, without importing its library."""

import sys
from typing import Any

import numpy as np

_KINDS = (
    ("dask.dataframe", "DataFrame", "a Dask frame", "compute()"),
    ("dask.dataframe", "Series", "a Dask series", "compute()"),
    ("dask.array", "Array", "a Dask array", "compute()"),
    ("polars", "LazyFrame", "a polars LazyFrame", "collect()"),
    ("pyarrow.dataset", "Dataset", "a pyarrow dataset", "to_table().to_pandas()"),
)
_PLAIN = np.ndarray, float, int, np.generic  # ruled out first, for the sake of small calls
_MOST_ENTRIES = 4  # of a list that are looked at


def kind_of(data: Any) -> tuple[str, str] | None:
    """Say what partitioned data, or the first such sample in it, is, and what would load it."""
    if isinstance(data, tuple | list):
        if not data or isinstance(data[0], _PLAIN):
            return None
        return next(filter(None, map(kind_of, data[:_MOST_ENTRIES])), None)
    if isinstance(data, _PLAIN):
        return None
    for module, name, kind, loader in _KINDS:
        if isinstance(data, getattr(sys.modules.get(module), name, ())):
            return kind, loader
    return None


def load_advice(data: Any) -> str:
    return f"load the rows with .{(kind_of(data) or ('', 'compute()'))[1]}"


def refuse_arrow_table(data: Any, argument: str) -> None:
    if type(data).__module__ == "pyarrow.lib" and hasattr(data, "columns"):
        raise TypeError(f"{argument} is an Arrow table. Make a frame of it, as with .to_pandas().")


def refuse_partitioned(data: Any, argument: str = "data") -> None:
    refuse_arrow_table(data, argument)
    if kind := kind_of(data):
        raise TypeError(
            f"{argument} is {kind[0]}, which is read in partitions only by bootstrap with "
            f"scheme=rs.Poisson(). Use that, or {load_advice(data)}."
        )
