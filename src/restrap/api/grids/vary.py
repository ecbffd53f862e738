"""`Vary`, and the grid of calls that the `Vary` objects among some arguments stand for."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from restrap.inputs.conditions import Condition, distinct, label
from restrap.parents.labels import label_of
from restrap.parents.reading import is_distribution

_LONGEST = 80  # characters of a label, beyond which a value is known by its position
_MOST_CELLS = 100_000


class Vary:
    """Several values for an argument of `coverage` or `power`, which then runs each of them.

    Every combination of different `Vary` objects is a cell of the grid, and gives just what the
    call with those values would. One object that is used in two places has the same value in both.
    It may also stand inside a tuple, `kwargs`, or the keywords of a `functools.partial`.

    Parameters
    ----------
    values : list or dict
        A dict gives each value its label for tables and plots.

    Attributes
    ----------
    values : list

    Examples
    --------
    >>> from scipy import stats
    >>> parents = rs.Vary({"normal": stats.norm(1), "skewed": stats.expon()})
    >>> result = rs.coverage(parents, rs.mean, rs.Vary([10, 20, 40]), truth=1, n_datasets=500)
    >>> result.coverage["BCa"].shape
    (2, 3)
    >>> result.conditions[0]
    {'parent': 'normal', 'size': 10}
    """

    def __init__(self, values: Iterable[Any] | Mapping[Any, Any]) -> None:
        if (
            not isinstance(values, Iterable)
            or isinstance(values, str | bytes | Set)
            or hasattr(values, "columns")
        ):
            raise TypeError(f"Vary takes a list or a dict of values, not {values!r:.200}.")
        self._keys = list(values) if isinstance(values, Mapping) else None
        self.values = list(values.values() if isinstance(values, Mapping) else values)
        if not self.values:
            raise ValueError("Vary is empty, so there is nothing to run.")
        if _found({"values": self.values}):
            raise ValueError("Vary holds another Vary. List all the values in one.")

    def __repr__(self) -> str:
        return f"Vary({self._labels('values')})"

    def _labels(self, name: str) -> list[Any]:
        given = self.values if self._keys is None else self._keys
        labels = labels_of(given, name)
        ((commonest, count),) = Counter(labels).most_common(1)
        if count > 1:
            raise ValueError(f"The Vary for {name} holds {commonest!r} twice.")
        return labels


def _text(value: Any) -> str | None:
    """Name a value in a way that is the same in every process, if it has such a name."""
    parts: list[Any]
    if isinstance(value, functools.partial):
        keywords = [(name, _text(each)) for name, each in value.keywords.items()]
        parts = [*map(_text, value.args), *(text and f"{name}={text}" for name, text in keywords)]
        start = _text(value.func)
    elif isinstance(value, tuple | list):
        start, parts = "", [_text(each) for each in value[:_LONGEST]]
    elif getattr(value, "ndim", 0) or hasattr(value, "shape") and hasattr(value, "__len__"):
        return None
    else:
        text = repr(value) if type(value).__module__.startswith("restrap.") else label(value)
        if is_distribution(value) and (" at 0x" in text or "\n" in text):
            text = label_of(value)
        return None if "<lambda>" in text or " at 0x" in text or "\n" in text else text
    return None if start is None or None in parts else f"{start}({', '.join(parts)})"


def labels_of(values: list[Any], name: str) -> list[Any]:
    """Numbers and strings are their own labels. Others go by their names, or else positions."""
    labels, used = [], set()
    for position, value in enumerate(values):
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, int | float | str | None):
            text = _text(value)
            fits = text and len(text) <= _LONGEST and text not in used
            value = text if fits else f"{name}[{position}]"
        labels.append(value)
        used.add(value)
    return labels


def _replaced(value: Any, name: str, replace: Callable[[Vary, str], Any]) -> Any:
    """Rebuild an argument around what `replace` gives for each `Vary`, if it holds any."""
    if isinstance(value, Vary):
        return replace(value, name)
    if isinstance(value, functools.partial):
        keywords = _replaced(value.keywords, name, replace)
        same = keywords is value.keywords
        return value if same else functools.partial(value.func, *value.args, **keywords)
    if isinstance(value, dict):
        entries = {key: _replaced(each, str(key), replace) for key, each in value.items()}
        return value if all(entries[key] is value[key] for key in value) else entries
    if type(value) in (tuple, list) and not set(map(type, value)) <= {int, float}:
        alone = len({id(each) for each in value if isinstance(each, Vary)}) == 1
        items = [
            _replaced(each, name if alone else f"{name}_{position + 1}", replace)
            for position, each in enumerate(value)
        ]
        same = all(new is old for new, old in zip(items, value, strict=True))
        return value if same else type(value)(items)
    return value


def _found(arguments: dict[str, Any]) -> dict[Vary, str]:
    """Find each `Vary`, and name it after the first place where it stands."""
    names: dict[Vary, str] = {}

    def note(vary: Vary, name: str) -> Vary:
        names.setdefault(vary, name)
        return vary

    _replaced(arguments, "", note)
    return names


def check_fixed(**arguments: Any) -> None:
    for name, value in arguments.items():
        if _found({name: value}):
            raise TypeError(f"{name} cannot be a Vary, since it is for the grid as a whole.")


class Grid:
    """Its axes are in the order of the arguments, and the last varies fastest."""

    def __init__(self, **arguments: Any) -> None:
        self.arguments = arguments
        self.axes = distinct((name, vary) for vary, name in _found(arguments).items())
        self.shape = tuple(len(vary.values) for vary in self.axes.values())
        if (count := np.prod(self.shape, dtype=float)) > _MOST_CELLS:
            raise ValueError(f"Vary makes {count:,.0f} cells, and the limit is {_MOST_CELLS:,}.")
        self.labels = {name: vary._labels(name) for name, vary in self.axes.items()}

    def _with(self, values: Iterable[Any]) -> dict[str, Any]:
        chosen = dict(zip(self.axes.values(), values, strict=True))
        return _replaced(self.arguments, "", lambda vary, _: chosen[vary])

    def calls(self) -> Iterator[tuple[Condition, dict[str, Any]]]:
        """Give each cell's labels, and its arguments."""
        labels = itertools.product(*self.labels.values())
        values = itertools.product(*(vary.values for vary in self.axes.values()))
        for own, chosen in zip(labels, values, strict=True):
            yield dict(zip(self.axes, own, strict=True)), self._with(chosen)

    def parts(self, *ignored: str) -> dict[str, Any]:
        """Name all that a checkpoint's data sets depend on, so that values can be added to it."""
        parts = self._with(f"Vary for {name}" for name in self.axes)
        for name, vary in self.axes.items():
            for own, value in zip(self.labels[name], vary.values, strict=True):
                parts[f"{name}={own}"] = value
        return {name: part for name, part in parts.items() if name not in ignored}
