"""The zip plot of Morris, White and Crowther (2019): each trial's interval, beside the truth."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from restrap.compiler import Array
from restrap.inputs.conditions import Condition, columns, distinct, identity, level_names
from restrap.results.figures.axes import BLUE, ORANGE, facets, label_facets, literal, padded
from restrap.results.hits import misses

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


def _zip(ax: Any, low: Array, high: Array, truth: float) -> Array:
    """Draw one panel, and return the finite ends of its intervals."""
    both = ~(np.isnan(low) | np.isnan(high))
    low, high = low[both], high[both]
    missed = np.logical_or(*misses(low, high, truth)[1:])
    with np.errstate(all="ignore"):  # for a Wald interval, this ranks as |z| does
        distance = np.nan_to_num(abs(low + high - 2 * truth) / (high - low), nan=0)
    order = np.lexsort([distance, missed])
    centiles = 100 * (np.arange(len(order)) + 0.5) / max(len(order), 1)
    step = len(order) // _MOST_DRAWN + 1
    order, centiles = order[::step], centiles[::step]
    ends = np.r_[low, high, truth]
    ends = ends[np.isfinite(ends)]
    far = 100 * (np.ptp(ends) or 1)  # where an infinite end is drawn
    left, right = (end[order].clip(truth - far, truth + far) for end in (low, high))
    colors = np.where(missed[order], ORANGE, BLUE).tolist()
    ax.hlines(centiles, left, right, colors=colors, linewidth=0.5, rasterized=True)
    ax.axvline(truth, color="black", linewidth=0.8)
    return ends


def draw_zip_plot(
    ax: Any,
    conditions: list[Condition],
    intervals: dict[str, tuple[Array, Array, Array]],
    where: Any,
    confidence_level: float | Array,
) -> Any:
    """`intervals` holds each method's lows and highs by condition and trial, and its truths."""
    methods = list(intervals)
    rows, cols = _chosen(where, conditions, methods)
    levels = np.broadcast_to(confidence_level, len(conditions))
    advice = "Pick some conditions or methods with where."
    axes = facets(ax, (len(rows), len(cols)), (1.6, 1.9), advice, sharex="row", sharey=True)
    for panels, row in zip(axes, rows, strict=True):
        limits = []
        for panel, col in zip(panels, cols, strict=True):
            low, high, truth = (each[row] for each in intervals[methods[col]])
            limits += [*np.quantile(_zip(panel, low, high, truth), _VIEW), truth]
            panel.axhline(100 * levels[row], color="black", linestyle="--", linewidth=0.8)
        for panel in panels:
            panel.set(xlim=padded(min(limits), max(limits)), ylim=(0, 100))
    shown = {name: level_names(each) for name, each in columns(conditions).items()}
    varying = {name: each for name, each in shown.items() if len(set(each)) > 1}
    row_titles = [
        "\n".join(literal(f"{name}={each[row]}") for name, each in varying.items()) for row in rows
    ]
    entries = {
        text: axes[0, 0].plot([], [], color=color)[0]
        for text, color in (("covers", BLUE), ("misses", ORANGE))
    }
    titles = row_titles, [literal(methods[col]) for col in cols]
    return label_facets(axes, titles, ("interval", "centile"), entries, ax is None)
