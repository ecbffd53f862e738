"""The picture of a study: means with error bars, against one entry of the conditions."""

from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np
import numpy.typing as npt

from restrap.inputs.extras import require
from restrap.studies.conditions import Condition, brief, columns


def _literal(text: str) -> str:
    """Stop matplotlib from reading users' dollar signs as mathematics."""
    return text.replace("$", r"\$")


def draw(
    ax: Any,
    conditions: list[Condition],
    means: dict[str, npt.NDArray[Any]],
    errors: dict[str, npt.NDArray[Any]],
    truths: dict[str, npt.NDArray[Any]],
) -> Any:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    levels = columns(conditions) or {"": [""]}
    labels = {name: [_literal(brief(level)) for level in levels[name]] for name in levels}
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
        lines[tuple(f"{_literal(name)}={labels[name][row]}" for name in others)].append(row)
    legend = {}
    for outcome, mean in means.items():
        for parts, rows in lines.items():
            name = ", ".join((_literal(outcome), *parts) if len(means) > 1 else parts)
            bars = 1.96 * errors[outcome][rows]
            style = "o-" if numeric else "o"
            legend[name or "mean"] = ax.errorbar(
                x[rows], mean[rows], bars, fmt=style, markersize=4, capsize=3
            )
        if outcome in truths:
            (legend["truth"],) = ax.plot(x, truths[outcome], "k_", markersize=16)
    if len(legend) > 1:
        ax.legend(legend.values(), legend.keys(), frameon=False)
    ax.set_xlabel(_literal(along))
    ax.set_ylabel(f"mean of {_literal(next(iter(means)))}" if len(means) == 1 else "mean")
    return ax
