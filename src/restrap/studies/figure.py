"""The picture of a study: means with error bars, against one entry of the conditions."""

from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np
import numpy.typing as npt

from restrap.results.figures import axes, legend, literal
from restrap.studies.conditions import Condition, brief, columns


def draw(
    ax: Any,
    conditions: list[Condition],
    means: dict[str, npt.NDArray[Any]],
    errors: dict[str, npt.NDArray[Any]],
    truths: dict[str, npt.NDArray[Any]],
) -> Any:
    ax = axes(ax)
    levels = columns(conditions) or {"": [""]}
    labels = {name: [literal(brief(level)) for level in levels[name]] for name in levels}
    along = max(labels, key=lambda name: len(set(labels[name])))
    numeric = all(isinstance(x, Real) and not isinstance(x, bool) for x in levels[along])
    if numeric:
        x = np.array(levels[along], float)
    else:
        ticks = list(dict.fromkeys(labels[along]))
        x = np.array([ticks.index(text) for text in labels[along]])
        ax.set_xticks(range(len(ticks)), ticks)

    others = [name for name in labels if name != along and len(set(labels[name])) > 1]
    lines = defaultdict(list)
    for row in np.argsort(x, kind="stable"):
        lines[tuple(f"{literal(name)}={labels[name][row]}" for name in others)].append(row)
    entries = {}
    for outcome, mean in means.items():
        for parts, rows in lines.items():
            name = ", ".join((literal(outcome), *parts) if len(means) > 1 else parts)
            bars = 1.96 * errors[outcome][rows]
            style = "o-" if numeric else "o"
            entries[name or "mean"] = ax.errorbar(
                x[rows], mean[rows], bars, fmt=style, markersize=4, capsize=3
            )
        if outcome in truths:
            (entries["truth"],) = ax.plot(x, truths[outcome], "k_", markersize=16)
    if len(entries) > 1:
        legend(ax, entries)
    ax.set_xlabel(literal(along))
    ax.set_ylabel(f"mean of {literal(next(iter(means)))}" if len(means) == 1 else "mean")
    return ax
