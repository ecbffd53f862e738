"""The pictures of many intervals: a forest plot of named values, and a band about a curve."""

import dataclasses
from typing import Any

import numpy as np

from restrap.inputs.extras import require
from restrap.results.bars import Array
from restrap.results.figures import axes, legend, literal

_MOST_NAMED = 80  # lines of a forest plot, beyond which they are sorted and go unnamed
_MOST_PANELS = 6
_MARKERS = "osD^v<>pXh"  # one for each of matplotlib's colours


@dataclasses.dataclass
class Intervals:
    """Estimates with their limits. Each has a place, a series and a panel, which may be ""."""

    estimate: Array
    low: Array
    high: Array
    places: Array
    series: Array
    panels: Array
    title: str
    statistic: str
    contrast: str
    place_label: str = ""
    series_label: str = ""
    reference: float | None = None


def _distinct(labels: Array) -> list[Any]:
    return list(dict.fromkeys(labels.tolist()))


def joined(*labels: Any) -> Array:
    parts = zip(*labels, strict=True)
    return np.array([", ".join(filter(None, map(str, own))) for own in parts], object)


def _fitted(drawn: Intervals, ax: Any, named: bool) -> Intervals:
    """Fold the panels into the series or the places if there is no room for them."""
    blank, panels = np.full(len(drawn.places), "", object), len(_distinct(drawn.panels))
    if panels > 1 and (panels > _MOST_PANELS if ax is None else np.size(ax) == 1):
        field = "places" if named else "series"
        own = {field: joined(getattr(drawn, field), drawn.panels)}
        drawn = dataclasses.replace(drawn, panels=blank, **own)  # type: ignore[arg-type]
    several = len(_distinct(drawn.series))
    if named and (several > len(_MARKERS) or len(_distinct(drawn.places)) == 1):
        places = joined(drawn.places, drawn.series)
        label = ", ".join(filter(None, (drawn.place_label, drawn.series_label)))
        drawn = dataclasses.replace(drawn, places=places, series=blank, place_label=label)
    return drawn


def _panels(ax: Any, count: int, size: tuple[float, float], **shared: bool) -> list[Any]:
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        grid = pyplot.subplots(1, count, figsize=size, layout="constrained", **shared)[1]
        return list(np.ravel(grid))
    given = [axes(each) for each in np.ravel(np.asarray(ax, object))]
    if len(given) != count:
        raise ValueError(f"This plot needs {count} Axes, or one, but ax holds {len(given)}.")
    return given


def _open_ends(drawn: Intervals, own: Array) -> tuple[Array, Array, tuple[float, float]]:
    """Give the limits with infinite ones moved to the edge of the view, and that view."""
    values = np.concatenate([drawn.estimate[own], drawn.low[own], drawn.high[own]])
    values = np.append(
        values[np.isfinite(values)], [drawn.reference] * (drawn.reference is not None)
    )
    low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
    margin = (high - low) / 20 or abs(high) / 10 or 1
    view = low - margin, high + margin
    return np.clip(drawn.low, *view), np.clip(drawn.high, *view), view


def _finish(grid: list[Any], drawn: Intervals, entries: dict[str, Any], own_figure: bool) -> Any:
    if len(entries) > 1:  # beside the last panel, where it can cover nothing
        title = literal(drawn.series_label) or None
        legend(grid[-1], entries, loc="upper left", bbox_to_anchor=(1.01, 1), title=title)
    if own_figure:
        grid[0].figure.suptitle(literal(drawn.title), fontsize="medium")
    else:
        grid[0].set_title(literal(drawn.title), fontsize="medium", wrap=True)
    return grid[0] if len(grid) == 1 else np.array(grid, object)


def _value_label(drawn: Intervals, panel: str) -> str:
    first = ": ".join(filter(None, (drawn.statistic, panel)))
    return "\n".join(map(literal, filter(None, (first, drawn.contrast))))


def draw_forest(ax: Any, drawn: Intervals) -> Any:
    """Draw a line for each interval, in a colour for its series and a panel for its metric."""
    drawn = _fitted(drawn, ax, True)
    places, series, panels = map(_distinct, (drawn.places, drawn.series, drawn.panels))
    named, entries = len(places) <= _MOST_NAMED, {}
    if not named:
        places = _distinct(drawn.places[np.argsort(drawn.estimate, kind="stable")])
    numbers = {place: number for number, place in enumerate(places)}
    heights = np.array([numbers[place] for place in drawn.places], float)
    tall = 1.5 + len(places) * (0.13 + 0.1 * len(series)) if named else 5
    grid = _panels(ax, len(panels), (3 + 3.4 * len(panels), min(max(tall, 2.4), 24)), sharey=True)
    for each, panel in zip(grid, panels, strict=True):
        low, high, view = _open_ends(drawn, drawn.panels == panel)
        for s, name in enumerate(series):
            own = (drawn.panels == panel) & (drawn.series == name)
            y, colour = heights[own] + 0.7 * ((s + 0.5) / len(series) - 0.5), f"C{s}"
            each.hlines(y, low[own], high[own], color=colour, linewidth=1.5 if named else 0.5)
            (entries[literal(name)],) = each.plot(
                drawn.estimate[own],
                y,
                _MARKERS[s],
                color=colour if named or len(series) > 1 else "black",
                markersize=4.5 if named else 1,
            )
            place = each.get_yaxis_transform()
            for at in y[np.isnan(drawn.estimate[own])] if named else ():
                each.text(0.01, at, "no answer", transform=place, va="center", c=colour, size=7)
        for line in range(1, len(places) * (named and len(series) > 1), 2):
            each.axhspan(line - 0.5, line + 0.5, color="0.95", linewidth=0, zorder=0)
        if drawn.reference is not None:
            each.axvline(drawn.reference, color="0.4", linewidth=0.8, zorder=1)
        each.set(xlim=view, ylim=(len(places) - 0.5, -0.5), xlabel=_value_label(drawn, panel))
        each.locator_params(axis="x", nbins=6)
        each.set_yticks(*((range(len(places)), list(map(literal, places))) if named else ([],)))
    sorted_label = f"in order of the {len(places):,} estimates"
    grid[0].set_ylabel(
        literal(", ".join(filter(None, (drawn.place_label, sorted_label * (not named)))))
    )
    return _finish(grid, drawn, entries, ax is None)


def draw_band(ax: Any, drawn: Intervals) -> Any:
    """Draw the estimates as a curve over their places, and shade between the limits."""
    drawn = _fitted(drawn, ax, False)
    series, panels, entries = _distinct(drawn.series), _distinct(drawn.panels), {}
    grid = _panels(ax, len(panels), (2.4 + 4.2 * len(panels), 4.2), sharex=True)
    for each, panel in zip(grid, panels, strict=True):
        low, high, view = _open_ends(drawn, drawn.panels == panel)
        for s, name in enumerate(series):
            own = np.flatnonzero((drawn.panels == panel) & (drawn.series == name))
            own = own[np.argsort(drawn.places[own], kind="stable")]
            x, colour = drawn.places[own], f"C{s}"
            each.fill_between(x, low[own], high[own], color=colour, alpha=0.25, linewidth=0)
            (entries[literal(name)],) = each.plot(x, drawn.estimate[own], color=colour)
        if drawn.reference is not None:
            each.axhline(drawn.reference, color="0.4", linewidth=0.8, zorder=1)
        if drawn.places.dtype.kind == "M":
            dates = require("matplotlib.dates", "plot")
            each.xaxis.set_major_formatter(
                dates.ConciseDateFormatter(each.xaxis.get_major_locator())
            )
        each.set(ylim=view, xlabel=literal(drawn.place_label), ylabel=_value_label(drawn, panel))
    return _finish(grid, drawn, entries, ax is None)
