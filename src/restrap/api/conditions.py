"""The grid of conditions that `power` makes of sizes and keywords."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.parents.reading import is_distribution, parameters_of


def broadcast_settings(n_observations: Any, kwargs: Any) -> tuple[list[Array], dict[str, Array]]:
    """Broadcast the sizes and keywords together. Each keeps its own dtype."""
    if not isinstance(kwargs, dict | None):
        raise TypeError(f"kwargs must be a dict of keywords and arrays, not {kwargs!r}.")
    keywords = kwargs or {}
    try:
        arrays = list(np.broadcast_arrays(*n_observations, *keywords.values()))
    except ValueError as error:
        raise ValueError(f"n_observations and kwargs must broadcast together: {error}") from None
    if arrays[0].size == 0:
        raise ValueError("n_observations or kwargs is empty, which leaves no condition.")
    split = len(arrays) - len(keywords)
    return arrays[:split], dict(zip(keywords, arrays[split:], strict=True))


def route_keywords(names: Iterable[str], functions: list[Any]) -> list[list[str]]:
    """Give each keyword to the functions that name it, or else to those with ``**kwargs``."""
    taken = [parameters_of(f) if callable(f) and not is_distribution(f) else {} for f in functions]
    routes: list[list[str]] = [[] for _ in functions]
    for name in names:
        takers = [i for i, parameters in enumerate(taken) if name in parameters] or [
            i for i, each in enumerate(taken) if any(p.kind == p.VAR_KEYWORD for p in each.values())
        ]
        if not takers:
            raise ValueError(f"kwargs has {name!r}, which neither rvs nor test takes.")
        for i in takers:
            routes[i].append(name)
    return routes
