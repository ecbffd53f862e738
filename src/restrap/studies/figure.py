"""The picture of a study: estimates with error bars, against the entries of the conditions."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from restrap.inputs.arguments import real
from restrap.results.figures import literal
from restrap.studies.conditions import Condition, brief
from restrap.studies.frames import distinct, repeated
from restrap.studies.panels import COLORS, finish, grid

Names = str | Sequence[str] | None

_MARKERS = "osD^vPX"  # one fewer than the colours, so that pairs last, and legible in grey
_DASHES = "-", "--", ":", "-."
_MOST_TICKS = 8


class Series(NamedTuple):
    """For each outcome or method, which `kind` says, an array with an entry for each condition."""

    kind: str
    values: dict[str, npt.NDArray[Any]]
    errors: dict[str, npt.NDArray[Any]]
    truths: dict[str, npt.NDArray[Any]]


class Roles(NamedTuple):
    """Which factors each part of the picture stands for, as the user gave them."""

    x: Names
    color: Names
    row: Names
    col: Names


class _Points:
    """The factors of a point for each condition and series."""

    def __init__(self, conditions: list[Condition], series: Series) -> None:
        own = series.kind, list(series.values) * len(conditions)
        self.factors = distinct([*repeated(conditions, len(series.values)), own])
        self.series = list(self.factors)[-1]
        self.count = len(own[1])

    def n_levels(self, name: str) -> int:
        return len(set(map(brief, self.factors[name])))

    def groups(self, names: list[str]) -> tuple[list[str], list[int]]:
        """A title for each combination of some factors' levels, and which one each point has."""
        places: dict[str, int] = {}
        codes = []
        for point in range(self.count):
            levels = ((name, brief(self.factors[name][point])) for name in names)
            parts = (level if name == self.series else f"{name}={level}" for name, level in levels)
            codes.append(places.setdefault(literal(", ".join(parts)), len(places)))
        return list(places), codes

    def cast(self, roles: Roles, panels: bool) -> dict[str, list[str]]:
        """Give the factors their roles. Those left over get panels, or else lines."""
        cast: dict[str, list[str]] = {}
        free = list(self.factors)
        for role, given in roles._asdict().items():
            several = role != "x" and isinstance(given, list | tuple)
            cast[role] = [] if given is None else list(given) if several else [given]
            for name in cast[role]:
                if name not in list(self.factors):
                    raise ValueError(f"{role} must be one of {list(self.factors)}, not {name!r}.")
                if name not in free:
                    raise ValueError(f"{role} is {name!r}, which already has a place in the plot.")
                free.remove(name)
        if not cast["x"]:
            entries = [name for name in free if name != self.series] or free or [self.series]
            cast["x"] = [max(entries, key=self.n_levels)]
        placed = [name for names in cast.values() for name in names]
        for name in list(free):  # one that the others fix, as a scenario fixes its n, needs none
            if len(self.groups([*placed, name])[0]) > len(self.groups(placed)[0]):
                placed.append(name)
            else:
                free.remove(name)
        free.sort(key=lambda name: name != self.series)
        if not cast["color"]:
            count = (self.series in free) if panels else len(free)
            cast["color"], free = free[:count], free[count:]
        if panels and not cast["col"]:
            free.sort(key=self.n_levels, reverse=True)
            cast["col"], free = free[:1], free[1:]
        if panels and not cast["row"]:
            cast["row"], free = free, []
        return cast | {"dashes": free}


def _scale(ax: Any, levels: list[Any], is_numeric: bool) -> npt.NDArray[np.float64]:
    """Put ticks on the x axis, and return the place of each point."""
    if not is_numeric:
        labels = [literal(brief(level)) for level in levels]
        ticks = list(dict.fromkeys(labels))
        crowded = {"rotation": 40, "ha": "right"} if len("".join(ticks)) > 20 else {}
        ax.set_xticks(range(len(ticks)), ticks, **crowded)
        return np.array([ticks.index(label) for label in labels], float)
    x = np.array(levels, float)
    steps = np.unique(x)
    if 2 < len(steps) <= _MOST_TICKS and steps[0] > 0:
        linear, logarithmic = np.diff(steps), np.diff(np.log(steps))
        if logarithmic.max() / logarithmic.min() < linear.max() / linear.min() / 2:
            ax.set_xscale("log")  # as for sizes that double
            ax.set_xticks(steps, [brief(step) for step in steps.tolist()])
            ax.set_xticks([], minor=True)
    return x


def draw(
    ax: Any,
    conditions: list[Condition],
    series: Series,
    roles: Roles,
    title: str,
    nominal: Any,
    *,
    panels: bool,
) -> Any:
    """`nominal` is where to draw a line: None, a number, or an array by condition."""
    if nominal is not None and not isinstance(nominal, np.ndarray):
        nominal = np.full(len(conditions), real(nominal, "nominal"))
    points = _Points(conditions, series)
    cast = points.cast(roles, panels)
    titles, codes = zip(
        *(points.groups(cast[r]) for r in ("row", "col", "color", "dashes")), strict=True
    )
    lines = defaultdict(list)
    for point, line in enumerate(zip(*codes, strict=True)):
        lines[line].append(point)
    absent = np.full(len(conditions), np.nan)
    y, errors, truths = (
        np.ravel([each.get(name, absent) for name in series.values], "F") for each in series[1:]
    )
    levels = points.factors[cast["x"][0]]
    is_numeric = all(
        isinstance(level, Real) and not isinstance(level, bool) and np.isfinite(float(level))
        for level in levels
    )
    advice = "Give an entry of the conditions to color, or pass your own Axes as ax."
    axes = grid(ax, (len(titles[0]), len(titles[1])), (2.1, 1.9), advice, sharex=True, sharey=True)
    x = [_scale(each, levels, is_numeric) for each in axes.flat][0]

    entries, n_dashes = {}, len(titles[3])
    n_lines = len(titles[2]) * n_dashes
    for (row, col, color, dashes), members in lines.items():
        members.sort(key=x.__getitem__)
        # Points of one category stand side by side, so that no bar hides another.
        shift = 0 if is_numeric else 0.7 * ((color * n_dashes + dashes + 0.5) / n_lines - 0.5)
        name = ", ".join(filter(None, (titles[2][color], titles[3][dashes])))
        entries[name or title] = axes[row, col].errorbar(
            x[members] + shift,
            y[members],
            1.96 * errors[members],
            color=COLORS[color % len(COLORS)],
            marker=_MARKERS[(color * n_dashes + dashes) % len(_MARKERS)],
            linestyle=_DASHES[dashes % len(_DASHES)] if is_numeric else "",
            markersize=3.5,
            linewidth=1,
        )
        if not np.isnan(truths[members]).all():
            (truth,) = axes[row, col].plot(x[members] + shift, truths[members], "k_", ms=16)
    if not np.isnan(truths).all():
        entries["truth"] = truth
    if nominal is not None:
        heights = np.repeat(nominal, len(series.values)).tolist()
        for row, col, height in sorted({*zip(codes[0], codes[1], heights, strict=True)}):
            axes[row, col].axhline(height, color="0.3", linestyle="--", linewidth=0.8, zorder=0)
    labels = literal(cast["x"][0]), literal(title)
    return finish(
        axes, (titles[0], titles[1]), labels, entries if len(entries) > 1 else {}, ax is None
    )
