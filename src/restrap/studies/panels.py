"""A grid of panels that share their axes and one legend."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from restrap.inputs.extras import require
from restrap.results.figures import axes, legend

MOST_PANELS = 60
_MOST_INSIDE = 3  # entries of a legend that may lie over the data
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"


def grid(
    ax: Any, shape: tuple[int, int], inches: tuple[float, float], advice: str, **sharing: Any
) -> npt.NDArray[Any]:
    """The user's axes in this shape, or new ones of about so many inches each."""
    n_rows, n_columns = shape
    count = n_rows * n_columns
    if ax is not None or count == 1:
        given = [axes(each) for each in np.ravel(np.asarray(ax, object))]
        if len(given) != count:
            raise ValueError(
                f"This plot needs {n_rows} by {n_columns} Axes, but ax holds {len(given)}."
            )
        return np.array(given, object).reshape(shape)
    if count > MOST_PANELS:
        raise ValueError(f"This plot has {count} panels, and the limit is {MOST_PANELS}. {advice}")
    size = max(inches[0] * n_columns + 0.9, 5), inches[1] * n_rows + 1.1
    pyplot = require("matplotlib.pyplot", "plot")
    return pyplot.subplots(*shape, figsize=size, layout="constrained", squeeze=False, **sharing)[1]


def finish(
    panels: npt.NDArray[Any],
    titles: tuple[list[str], list[str]],
    labels: tuple[str, str],
    entries: dict[str, Any],
    is_new: bool,
) -> Any:
    """Title the rows and columns, label the axes, add the legend, and give what `plot` returns."""
    for ax, title in zip(panels[:, -1], titles[0], strict=True):
        style = {"rotation": 270, "va": "center", "xycoords": "axes fraction"}
        ax.annotate(title, (1, 0.5), (5, 0), textcoords="offset points", **style)
    for ax, title in zip(panels[0], titles[1], strict=True):
        if title:
            ax.set_title(title, fontsize="medium")
    for ax in panels[-1]:
        ax.set_xlabel(labels[0])
    for ax in panels[:, 0]:
        ax.set_ylabel(labels[1])
    first = panels[0, 0]
    if is_new and panels.size > 1:
        longest = max(map(len, entries), default=0)
        across = max(1, int(first.figure.get_figwidth() / (0.65 + 0.085 * longest)))
        n_rows = math.ceil(len(entries) / across) or 1
        columns = math.ceil(len(entries) / n_rows)
        legend(first.figure, entries, loc="outside upper center", ncols=columns)
    elif is_new and len(entries) > _MOST_INSIDE:
        legend(first, entries, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        legend(first, entries)
    return panels if panels.size > 1 else first
