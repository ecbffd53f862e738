"""The pictures of results: distributions, rates with error bars, and curves."""

import math
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np

from restrap.inputs.extras import require
from restrap.results import bars
from restrap.results.bars import Array, Bars
from restrap.results.tables import printable

MOST_PANELS = 24
BLUE, ORANGE = "#6fa3cf", "#d55e00"


@dataclass
class Panel:
    """One distribution, given as replicates or as a fine histogram, and what to draw over it."""

    label: str
    values: Array | None
    histogram: tuple[Array, Array] | None = None
    marks: dict[str, float] = field(default_factory=dict)
    span: tuple[str, float, float] | None = None  # shaded between the ends
    tails: tuple[str, float, float] | None = None  # shaded at and beyond the ends
    normal: tuple[float, float] | None = None  # mean and standard deviation


def literal(text: str) -> str:
    """Stop matplotlib from reading users' dollar signs as mathematics."""
    return printable(text).replace("$", r"\$")


def axes(ax: Any) -> Any:
    """The user's axes, or new ones."""
    if ax is None:
        return require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    if not hasattr(ax, "errorbar"):
        raise TypeError(f"ax must be a matplotlib Axes, not {type(ax).__name__}.")
    return ax


def legend(ax: Any, entries: dict[str, Any], **options: Any) -> None:
    """Add a legend that keeps labels with a leading underscore, which matplotlib may drop."""
    if entries:
        box = ax.legend(list(entries.values()), ["-"] * len(entries), frameon=False, **options)
        for text, label in zip(box.get_texts(), entries, strict=True):
            text.set_text(label)


def _grid(ax: Any, n: int) -> list[Any]:
    if ax is not None:
        given = [axes(each) for each in np.ravel(np.asarray(ax, object))]
        if len(given) != n:
            raise ValueError(
                f"This result needs {n} Axes, one for each value, but ax holds {len(given)}."
            )
        return given
    if n > MOST_PANELS:
        raise ValueError(
            f"This result has {n} values, and plot() makes at most {MOST_PANELS} panels. "
            f"Pass {n} Axes as ax, or plot the replicates that you need yourself."
        )
    if n <= 1:
        return [axes(None) for _ in range(n)]
    columns = n if n <= 3 else min(math.ceil(math.sqrt(n)), 4)
    rows = math.ceil(n / columns)
    pyplot = require("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(4 * columns, 2.8 * rows + 0.5), layout="constrained")
    return [figure.add_subplot(rows, columns, place + 1) for place in range(n)]


def _view(drawn: Bars, wanted: list[float]) -> tuple[float, float]:
    """Limits that hold the bars, and the wanted points unless they would dwarf the bars."""
    wanted = [x for x in wanted if abs(x) < bars.LARGEST]
    if drawn.counts.size:
        low, high = float(drawn.edges[0]), float(drawn.edges[-1])
        if drawn.counts.size == 1:
            low, high = low - 5 * (high - low), high + 5 * (high - low)
        else:
            wanted = [x for x in wanted if low - 5 * (high - low) < x < high + 5 * (high - low)]
        wanted += [low, high]
    low, high = min(wanted, default=0), max(wanted, default=0)
    margin = (high - low) / 25 or abs(high) / 10 or 1
    return low - margin, high + margin


def _mark(ax: Any, marks: dict[str, float], left: float, right: float) -> dict[str, Any]:
    entries = {}
    for (label, x), style in zip(marks.items(), cycle(["-", "--", ":", "-."])):
        if left <= x <= right:
            entries[literal(label)] = ax.axvline(x, color="black", linestyle=style, linewidth=1.3)
        elif not math.isnan(x):
            (entries[literal(f"{label}: {x:.4g}, off the scale")],) = ax.plot([], [], " ")
    return entries


def _bars(panel: Panel) -> Bars:
    _, low, high = panel.tails or ("", -math.inf, math.inf)
    if panel.values is not None:
        return bars.of_values(panel.values, low, high)
    if panel.histogram is None:
        raise ValueError("A panel needs values or a histogram.")
    return bars.of_histogram(*panel.histogram, low, high)


def _draw_panel(ax: Any, panel: Panel) -> None:
    drawn = _bars(panel)
    left, right = _view(drawn, [*panel.marks.values(), *(panel.span[1:] if panel.span else ())])
    entries = _mark(ax, panel.marks, left, right)

    def shade(low: float, high: float, colour: str) -> Any:
        low, high = np.clip([low, high], left, right)
        return ax.axvspan(low, high, color=colour, alpha=0.12, linewidth=0, zorder=0)

    if panel.span and not np.isnan(panel.span[1:]).any():
        entries[literal(panel.span[0])] = shade(*panel.span[1:], ORANGE)
    if drawn.counts.size:
        total = drawn.counts.sum() + drawn.outside
        width = drawn.edges[1] - drawn.edges[0]
        tallest = drawn.counts.max() / total
        ax.stairs(drawn.counts / total, drawn.edges, fill=True, color=BLUE)
        if panel.tails and not np.isnan(panel.tails[1:]).any():
            label, low, high = panel.tails
            shade(left, low, ORANGE)
            shade(high, right, ORANGE)
            heights = drawn.in_tails / total
            entries[literal(label)] = ax.stairs(heights, drawn.edges, fill=True, color=ORANGE)
        if panel.normal and np.isfinite(panel.normal).all() and panel.normal[1] > width / 10:
            mean, sd = panel.normal
            x = np.linspace(left, right, 400)
            curve = np.exp(-0.5 * ((x - mean) / sd) ** 2) * (width / sd) / math.sqrt(2 * math.pi)
            (entries["normal curve"],) = ax.plot(x, curve, color=ORANGE)
            tallest = max(tallest, curve.max())
        ax.set_ylim(0, 1.3 * tallest)
    else:
        ax.text(0.5, 0.5, "no finite replicates", ha="center", transform=ax.transAxes)
    ax.set_xlim(left, right)
    ax.locator_params(axis="x", nbins=6)
    beyond = f"\n({drawn.outside:,} off the scale)" if drawn.outside else ""
    ax.set_xlabel(literal(panel.label) + beyond)
    ax.set_ylabel("share of replicates")
    # The legend takes the corner away from the marks, or else from the peak.
    busy = [x for x in panel.marks.values() if left <= x <= right] or [left]
    if not panel.marks and drawn.counts.size:
        busy = [drawn.edges[drawn.counts.argmax()]]
    corner = "upper left" if busy[0] > 0.45 * left + 0.55 * right else "upper right"
    legend(ax, entries, loc=corner, fontsize="small")


def draw_distributions(ax: Any, panels: list[Panel], title: str) -> Any:
    """Draw a histogram for each panel, and return the Axes, or an array of them if several."""
    grid = _grid(ax, len(panels))
    for each, panel in zip(grid, panels, strict=True):
        _draw_panel(each, panel)
    if len(grid) > 1 and ax is None:
        grid[0].figure.suptitle(literal(title))
    elif grid:
        grid[0].set_title(literal(title), fontsize="medium", wrap=True)
    return grid[0] if len(grid) == 1 else np.array(grid, object)


def draw_rates(
    ax: Any,
    x: list[str] | Array,
    rates: dict[str, Array],
    errors: dict[str, Array],
    reference: float | None,
    xlabel: str,
    ylabel: str,
) -> Any:
    """Draw a series of rates for each key, with bars of 1.96 errors that stay within 0 and 1."""
    ax = axes(ax)
    numeric = np.asarray(x).dtype.kind in "iuf"
    places = np.asarray(x, float) if numeric else np.arange(len(x))
    order = np.argsort(places, kind="stable")
    if not numeric:
        ax.set_xticks(places, [literal(text) for text in x])
        ax.set_xlim(-0.5, max(len(x), 1) - 0.5)
    entries = {}
    for series, name in enumerate(rates):
        rate, reach = np.ravel(rates[name])[order], 1.96 * np.ravel(errors[name])[order]
        aside = 0 if numeric else 0.5 * ((series + 0.5) / len(rates) - 0.5)
        drawn = ax.errorbar(
            places[order] + aside,
            rate,
            np.minimum(reach, [rate, 1 - rate]),
            fmt="o-" if numeric else "o",
            markersize=4,
            capsize=3,
        )
        if len(rates) > 1:
            entries[literal(name)] = drawn
    if reference is not None:
        line = ax.axhline(reference, color="black", linestyle="--", linewidth=1)
        entries[f"nominal {reference:g}"] = line
    legend(ax, entries, fontsize="small")
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    return ax


def draw_curve(
    ax: Any, x: Array, y: Array, marks: dict[str, float], xlabel: str, ylabel: str
) -> Any:
    """Draw a curve with labelled vertical lines."""
    ax = axes(ax)
    order = np.argsort(np.ravel(x))
    ax.plot(np.ravel(x)[order], np.ravel(y)[order])
    legend(ax, _mark(ax, marks, -bars.LARGEST, bars.LARGEST), fontsize="small")
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    return ax
