"""From the `truth` argument to a true value for each condition."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import numpy.typing as npt

from restrap.studies.conditions import Condition, describe


def truths(
    truth: Mapping[str, Any], names: list[str], kind: str, conditions: list[Condition]
) -> dict[str, npt.NDArray[np.float64]]:
    """Evaluate the truth of each outcome or method, which is what `kind` calls the `names`."""
    for name in truth:
        if name not in names:
            raise ValueError(f"truth names {name!r}, but the {kind} are {names}.")
    return {name: np.array([_truth(truth[name], cell) for cell in conditions]) for name in truth}


def _truth(rule: Any, condition: Condition) -> float:
    if isinstance(rule, str):
        if rule not in condition:
            raise ValueError(f"truth names {rule!r}, which is not in {describe(condition)}.")
        value = condition[rule]
    else:
        value = rule(**condition) if callable(rule) else rule
    if not isinstance(value, Real):
        raise TypeError(f"truth must be a number, but for {describe(condition)} it is {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"truth must be finite, but for {describe(condition)} it is {value}.")
    return float(value)
