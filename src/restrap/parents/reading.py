"""From the `parent` and `rvs` arguments to things that generate data sets."""

import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from restrap.compiler import Array, Key
from restrap.inputs.alignment import check_same_columns
from restrap.inputs.arguments import sizes_of
from restrap.inputs.columns import numbers_of
from restrap.inputs.data import Data
from restrap.parents.base import Model, Parent
from restrap.parents.compiled import wrapped_function
from restrap.parents.families import family_of
from restrap.parents.seeded import Sampled

_GENERATORS = np.random.Generator, np.random.RandomState


def is_distribution(value: Any) -> bool:
    if isinstance(value, Parent):
        return True
    return hasattr(value, "rvs") or (hasattr(value, "sample") and hasattr(value, "cdf"))


def parameters_of(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # some functions written in C do not say
        return {}


def _required(function: Any) -> Sequence[str]:
    """Name its positional parameters that have no default."""
    if type(function) is functools.partial:
        names = _required(function.func)[len(function.args) :]
        return [name for name in names if name not in function.keywords]
    plain = getattr(function, "__func__", function)
    if hasattr(plain, "__code__") and not getattr(plain, "__dict__", True):  # `inspect` is slow
        code, first = plain.__code__, int(plain is not function)
        return code.co_varnames[first : code.co_argcount - len(plain.__defaults__ or ())]
    found = parameters_of(function).items()
    return [name for name, p in found if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]


def takes_generator(function: Any) -> bool:
    """Tell a function of (rng, size) from a SciPy-style one of `size` alone."""
    required = _required(function)
    return len(required) >= 2 or "rng" in required


def parent_of(value: Any, name: str) -> Parent:
    """Wrap a SciPy distribution or a function (rng, size)."""
    if isinstance(value, Parent | Model):
        return value if isinstance(value, Parent) else value.as_parent(name)
    if getattr(value, "shapes", None):
        raise ValueError(f"{name} needs its parameters ({value.shapes}), as in stats.gamma(2).")
    if is_distribution(value):
        return family_of(value, name) or Sampled(value, name)
    if callable(value) and takes_generator(value):
        return wrapped_function(value, name)
    raise TypeError(
        f"{name} must be a SciPy distribution or a function (rng, size), "
        f"not {type(value).__name__}."
    )


def is_parent(value: Any) -> bool:
    first = value[0] if isinstance(value, tuple | list) and value else value
    return callable(first) or is_distribution(first)


def parents_of(parent: Any, size: Any) -> tuple[list[Parent], tuple[int, ...]]:
    """Read a parent and a size for each sample, where a single one of either serves them all."""
    sizes = sizes_of(size, "size")
    if not isinstance(parent, tuple | list):
        return [parent_of(parent, "parent")] * len(sizes), sizes
    if not parent or len(sizes) not in (1, len(parent)):
        raise ValueError(f"size has {len(sizes)} entries, but parent has {len(parent)}.")
    parents = [parent_of(each, f"parent[{j}]") for j, each in enumerate(parent)]
    return parents, sizes * (len(parents) // len(sizes))


def rvs_of(value: Any, name: str, keywords: dict[str, Any]) -> Parent:
    """Wrap a parent or a SciPy-style function of `size`, and give a function its keywords."""
    if is_distribution(value):
        return parent_of(value, name)
    if not callable(value):
        raise TypeError(f"{name} must be callable or a SciPy distribution, not {value!r}.")
    function = functools.partial(value, **keywords) if keywords else value
    return (wrapped_function if takes_generator(function) else Unseeded)(function, name)


def check_seeded(parents: list[Parent], rng: Any, shared_memory: bool) -> None:
    for parent in parents:
        if isinstance(parent, Unseeded) and (rng is not None or not shared_memory):
            argument = "workers would repeat the draws of" if rng is None else "rng cannot seed"
            raise ValueError(
                f"{argument} {parent.name}, which has its own generator. Give a SciPy distribution "
                "or a function (rng, size) instead."
            )


def example_of(parents: list[Parent], sizes: tuple[int, ...]) -> tuple[Any, ...]:
    """Draw one data set. Later ones are read by position, so frames must agree in their columns."""
    pairs = zip(parents, sizes, strict=True)
    arrays = tuple(array for parent, size in pairs for array in parent.example(size))
    framed: list[Any] = [parent for parent in parents if getattr(parent, "columns", None)]
    for parent in framed[1:]:
        check_same_columns(framed[0].columns, parent.columns, parent.name, framed[0].name)
    return arrays


def check_like_data(parent: Any, size: int, data: Data) -> None:
    """Refuse a parent whose frames would be matched by position with other columns in `data`."""
    if hasattr(parent, "columns") and (data.named or data.variable_names):
        parent.example(size)
        if parent.columns:
            names = data.names[0]
            names = [*data.variable_names, *names[1:]] if data.variable_names else names
            found = list(map(str, parent.columns))
            check_same_columns(names[: len(found)], found, parent.name, "data")


class Unseeded(Parent):
    """A SciPy-style function of `size`, which brings its own generator."""

    source: Any
    name: str
    unseeded = True

    def is_complete(self) -> bool:
        """Say whether it is one of NumPy's samplers, whose default parameters give no NaN."""
        return type(getattr(self.source, "__self__", None)) in _GENERATORS

    def is_python(self) -> bool:
        return True

    def tile(self, size: int) -> int:
        return 1

    def example(self, size: int) -> tuple[Any, ...]:
        return (np.arange(1.0, size + 1),)  # drawing one would move the user's generator

    def generate(self, key: Key, start: int, count: int, size: int) -> Array:
        values = numbers_of(self.source(size=(count, size)), f"what {self.name} returned")
        fresh = object()
        # An array that the function still holds may change, and must not be changed by a statistic.
        if sys.getrefcount(values) > sys.getrefcount(fresh) or not values.flags.owndata:
            values = values.copy()
        if values.shape != (count, size):
            raise ValueError(f"{self.name} returned shape {values.shape} for size={(count, size)}.")
        return values.reshape(1, -1)
