"""A list or dict of statistics, whose values all come from one set of resamples."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.formulas.expressions import Expression
from restrap.inputs.data import Data, entries_of
from restrap.statistics.base import Statistic
from restrap.statistics.definition import Definition, Samples
from restrap.statistics.together import as_function


class Several(Statistic):
    """Built-ins that take the same data."""

    several = True

    def __init__(self, names: tuple[str, ...], members: tuple[Definition, ...]) -> None:
        self.names, self.members, first = names, members, members[0]

        comparisons = {each.comparison for each in members}
        super().__init__(
            ", ".join(names),
            None,
            samples=next((each.samples for each in members if each.samples), None),
            columns=first.columns,
            least=max(each.least for each in members),
            sums=any(each.sums for each in members),
            permutation_type=first.permutation_type,
            alternative=first.alternative,
            comparison=first.comparison if len(comparisons) == 1 else "",
        )

    def expressions(self, samples: Samples, permuted: bool) -> list[Expression] | None:
        return [f for each in self.members for f in each.expressions(samples, permuted) or ()]

    def adapt(self, data: Any) -> tuple[Definition, Any]:
        members, forms = zip(*(each.adapt(data) for each in self.members), strict=True)
        for each, form in zip(members, forms, strict=True):
            if each.columns != members[0].columns or not _is_same(form, forms[0]):
                raise ValueError(_unlike(members[0], each))
        return _several(self.names, members), forms[0]

    def weighted(self) -> Definition:
        return _several(self.names, tuple(each.weighted() for each in self.members))

    def terms(self, data: Data) -> list[str] | None:
        terms = []
        for name, each in zip(self.names, self.members, strict=True):
            own = each.terms(data) or [name]
            terms += own if name in (each.name, *own) else [f"{name}[{term}]" for term in own]
        return terms

    def check_shape(self, data: Data) -> None:
        for each in self.members:
            each.check_shape(data)

    def check_values(self, data: Data, table: Array) -> None:
        for each in self.members:
            each.check_values(data, table)


_several = functools.lru_cache(maxsize=128)(Several)


def _is_same(data: Any, other: Any) -> bool:
    if data is other:
        return True
    pairs = zip(entries_of(data), entries_of(other), strict=True)
    return all(a is b or np.array_equal(a, b) for a, b in pairs)


def _unlike(first: Definition, other: Definition) -> str:
    return f"statistic lists {first} and {other}, which do not take the same data."


def _named(statistics: Any) -> dict[Any, Any]:
    if isinstance(statistics, dict):
        return dict(statistics)
    names = [getattr(each, "__name__", getattr(each, "name", "statistic")) for each in statistics]
    counts = collections.Counter(names)
    names = [f"{name}[{i}]" if counts[name] > 1 else name for i, name in enumerate(names)]
    return dict(zip(names, statistics, strict=True))


def together(statistics: Any, preferred: Callable[[Any], Any]) -> Callable[..., Any]:
    """Make one statistic of several. `preferred` gives the built-in for a function, if any."""
    members = _named(statistics)
    if not members:
        raise ValueError("statistic is empty. Give at least one, such as rs.mean.")
    if any(isinstance(each, list | tuple | dict) for each in members.values()):
        raise TypeError("statistic must be a flat list or dict of statistics.")
    built_ins = [each for each in map(preferred, members.values()) if isinstance(each, Definition)]
    for each in built_ins:
        first = built_ins[0]
        counts = {first.samples or 2, each.samples or 2}
        if len(counts) > 1 or (first.columns > 1) != (each.columns > 1):
            raise ValueError(_unlike(first, each))
    if len(built_ins) == len(members) and all(
        isinstance(each.inner, Definition) and not each.whole_rows for each in built_ins
    ):
        return _several(tuple(map(str, members)), tuple(built_ins))
    return as_function(members)
