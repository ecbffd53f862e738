"""One function that gives the values of several, some of which are a user's own."""

import functools
from collections.abc import Callable
from typing import Any

from restrap.compiler import Array
from restrap.parents.reading import parameters_of
from restrap.statistics.definition import Definition


def as_function(members: dict[Any, Any]) -> Callable[..., Any]:
    """It is vectorized if all of them are, and has the permutation type of the built-ins."""
    built_ins = [each for each in members.values() if isinstance(each, Definition)]
    for each in built_ins:
        if each.columns > 1 and each.samples != 1:
            raise ValueError(f"statistic cannot list {each} beside a function of your own.")
    vectorized = all("axis" in parameters_of(each) for each in members.values())
    vectorized = vectorized and not any(each.whole_rows for each in built_ins)
    function = functools.partial(_each_along if vectorized else _each, members)
    vars(function).update(__name__="statistics", members=members)
    if built_ins:
        vars(function)["permutation_type"] = built_ins[0].permutation_type
    return function


def _each(members: dict[Any, Any], *samples: Array) -> dict[Any, Any]:
    return {name: function(*[a.copy() for a in samples]) for name, function in members.items()}


def _each_along(members: dict[Any, Any], *samples: Array, axis: int) -> dict[Any, Any]:
    return {name: f(*[a.copy() for a in samples], axis=axis) for name, f in members.items()}


def pairing_for(function: Any, paired: bool | None) -> bool | None:
    """Keep rows whole if one of several statistics is a built-in that needs them so."""
    members = getattr(function, "members", {}).values()
    needs_rows = any(
        isinstance(each, Definition) and (each.columns > 1 or each.permutation_type == "samples")
        for each in members
    )
    return True if needs_rows else paired
