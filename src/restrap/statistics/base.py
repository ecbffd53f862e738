"""The class of the built-in statistics."""

from typing import Any

from restrap.inputs.arguments import ALTERNATIVES, choice, flag, whole
from restrap.inputs.missing import NanPolicy
from restrap.statistics.bind import bind
from restrap.statistics.definition import Definition


class Statistic(Definition):
    """A statistic that runs in the kernels. Call it on data for its value.

    Attributes
    ----------
    name : str
    samples : int or None
        How many samples it takes; None means two or more.
    columns : int
        How many arrays make up one sample.
    permutation_type, alternative : str
        Its defaults in `permutation_test`.
    """

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"name must be text, not {self.name!r}.")
        own_formulas = type(self) is not Statistic and self.function is None
        if not (own_formulas or callable(self.function)):
            raise TypeError(f"function must be a formula in the columns, not {self.function!r}.")
        for name in ("samples",) * (self.samples is not None) + ("columns", "least"):
            vars(self)[name] = whole(getattr(self, name), name)
        for name in "sums", "whole_rows", "takes_weights":
            vars(self)[name] = flag(getattr(self, name), name)
        kinds = "independent", "samples", "pairings"
        for name, options in ("permutation_type", kinds), ("alternative", ALTERNATIVES):
            vars(self)[name] = choice(getattr(self, name), name, options)

    def __call__(
        self,
        *samples: Any,
        axis: int = 0,
        weights: Any = None,
        nan_policy: NanPolicy | None = None,
    ) -> Any:
        problem = bind(samples, self, axis=axis, weights=weights, nan_policy=nan_policy, least=1)
        return problem.shaped(problem.estimate)
