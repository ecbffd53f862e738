"""The zip plot of Morris, White and Crowther (2019): each trial's interval, beside the truth."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.results.figures import BLUE, ORANGE, literal
from restrap.studies.conditions import Condition, brief, columns, identity
from restrap.studies.frames import distinct
from restrap.studies.measures import Values, covers
from restrap.studies.panels import finish, grid

_MOST_DRAWN = 2000  # intervals in a panel, taken evenly by rank: more than print can resolve
_VIEW = 0.005, 0.995  # the quantiles of the ends that set the axis, so a wild one does not


def _chosen(where: Any, conditions: list[Condition], methods: list[str]) -> tuple[list[int], ...]:
    """The positions of the conditions, and of the methods, that `where` picks."""
    if not isinstance(where, Mapping | None):
        raise TypeError(f"where must be a dict such as {{'n': 20}}, not {where!r}.")
    factors = distinct([*columns(conditions).items(), ("method", methods)])
    rows, cols = list(range(len(conditions))), list(range(len(methods)))
    for name, wanted in (where or {}).items():
        if name not in factors:
            raise ValueError(f"where names {name!r}, which is not one of {list(factors)}.")
        levels = [identity({name: level}) for level in factors[name]]
        several = isinstance(wanted, list | tuple) and identity({name: wanted}) not in levels
        picked = [identity({name: level}) for level in (wanted if several else [wanted])]
        kept = cols if factors[name] is methods else rows
        kept[:] = [position for position in kept if levels[position] in picked]
        if not kept or not set(picked) <= set(levels):
            raise ValueError(f"where asks for {name}={wanted!r}, which the study does not have.")
    return rows, cols


def _zip(ax: Any, low: Values, high: Values, truth: float) -> Values:
    """Draw one panel, and return the finite ends of its intervals."""
    both = ~(np.isnan(low) | np.isnan(high))
    low, high = low[both], high[both]
    hit = covers(low, high, truth)
    with np.errstate(all="ignore"):  # for a Wald interval, this ranks as |z| does
        distance = np.nan_to_num(abs(low + high - 2 * truth) / (high - low), nan=0)
    order = np.lexsort([distance, ~hit])
    centiles = 100 * (np.arange(len(order)) + 0.5) / max(len(order), 1)
    step = len(order) // _MOST_DRAWN + 1
    order, centiles = order[::step], centiles[::step]
    ends = np.r_[low, high, truth]
    ends = ends[np.isfinite(ends)]
    far = 100 * (np.ptp(ends) or 1)  # where an infinite end is drawn
    left, right = (end[order].clip(truth - far, truth + far) for end in (low, high))
    colors = np.where(hit[order], BLUE, ORANGE).tolist()
    ax.hlines(centiles, left, right, colors=colors, linewidth=0.5, rasterized=True)
    ax.axvline(truth, color="black", linewidth=0.8)
    return ends


def draw(
    ax: Any,
    conditions: list[Condition],
    intervals: dict[str, tuple[Values, Values, Values]],
    where: Any,
    confidence_level: float | Values,
) -> Any:
    """`intervals` holds each method's lows and highs by condition and trial, and its truths."""
    methods = list(intervals)
    rows, cols = _chosen(where, conditions, methods)
    levels = np.broadcast_to(confidence_level, len(conditions))
    advice = "Pick some conditions or methods with where."
    axes = grid(ax, (len(rows), len(cols)), (1.6, 1.9), advice, sharex="row", sharey=True)
    for panels, row in zip(axes, rows, strict=True):
        limits = []
        for panel, col in zip(panels, cols, strict=True):
            low, high, truth = (each[row] for each in intervals[methods[col]])
            limits += [*np.quantile(_zip(panel, low, high, truth), _VIEW), truth]
            panel.axhline(100 * levels[row], color="black", linestyle="--", linewidth=0.8)
        margin = np.ptp(limits) / 20 or 1
        for panel in panels:
            panel.set(xlim=(min(limits) - margin, max(limits) + margin), ylim=(0, 100))
    varying = [
        name for name, levels in columns(conditions).items() if len({*map(brief, levels)}) > 1
    ]
    row_titles = [
        "\n".join(literal(f"{name}={brief(conditions[row].get(name))}") for name in varying)
        for row in rows
    ]
    entries = {
        text: axes[0, 0].plot([], [], color=color)[0]
        for text, color in (("covers", BLUE), ("misses", ORANGE))
    }
    titles = row_titles, [literal(methods[col]) for col in cols]
    return finish(axes, titles, ("interval", "centile"), entries, ax is None)
