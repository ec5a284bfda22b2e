"""Figures of several panels, which share their range and their legend."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from termsift.analysis.summary import summary
from termsift.analysis.tables import Tables
from termsift.presentation.drawing import Where, described, grouped, rows_where, varying
from termsift.presentation.plots import Plottable, default_x, measure_rows, plot_measure
from termsift_tasks.errors import TermsiftError, unknown

PANEL_INCHES = (2.7, 2.1)
MARGIN_INCHES = 0.9
HEAT_MAP_INCHES = 4.4  # across
MARGIN = 0.05  # of the data's range
FLATTENED = 10  # times too wide a range
MOST_FACETS = 100
LEGEND_CHARACTERS = 13  # that fit in an inch
HANDLE_CHARACTERS = 8


def plot_facets(
    results: Plottable,
    measure: str | Callable[..., Axes] = "recovered",
    rows: str | None = None,
    columns: str | None = None,
    x: str | None = None,
    where: Where = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw a grid of plots, with a row or a column for each swept value, and return the Figure.

    The panels zoom to their data. They share their axes, unless that would flatten a whole row or
    column.

    Args:
        results, x, where: as for `plot_measure`.
        measure: a measure to plot against `x`, or another plot, such as `termsift.plot_r2`.
        rows, columns: swept keys, or `"method"`. The default is the keys that are left.
        figure: an empty one to draw on. The default is a new one.

    Examples:
        >>> system = {"preset": "S4", "samples": "$n"}
        >>> methods = {"ols": {}, "fsp": {}}
        >>> study = {"sweep": {"n": [50, 200]}, "system": system, "methods": methods}
        >>> results = termsift.run(study, replications=20)
        >>> figure = termsift.plot_facets(results, "spurious", columns="method")
        >>> [ax.get_title() for ax in figure.axes]
        ['ols', 'fsp']
    """
    draw: Callable[..., Axes]
    if isinstance(measure, str):
        tables, given = measure_rows(results, measure, where)
        x = x or default_x(tables, given, (rows, columns))
        draw = partial(plot_measure, tables, measure, x=x)
    else:
        tables = results if isinstance(results, Tables) else summary(results)
        given = rows_where(tables.counts[tables.counts["ok"] > 0], where)
        draw = partial(measure, tables, **({"x": x} if x else {}))
    named = [key for key in (rows, columns, x) if key]
    for key in named:
        if key not in tables.levels:
            raise unknown("key", key, tables.levels)
        if named.count(key) > 1:
            raise TermsiftError(f"Give {key!r} as only one of rows, columns and x.")
    left = [key for key in varying(given, tables.levels[:-1]) if key not in named]
    columns = columns or (left.pop() if left else None)
    rows = rows or (left.pop() if left else None)
    if figure is not None:
        return draw_facets(figure, draw, given, rows, columns, where, resize=False)
    import matplotlib.pyplot as plt

    return draw_facets(plt.figure(layout="constrained"), draw, given, rows, columns, where)


def draw_facets(
    figure: Figure,
    draw: Callable[..., Axes],
    given: pd.DataFrame,
    rows: str | None,
    columns: str | None,
    where: Where = None,
    resize: bool = True,
) -> Figure:
    """A panel is left empty if `given` has no row for it."""
    down, across = (_places(given, key) for key in (rows, columns))
    if len(down) * len(across) > MOST_FACETS:
        raise TermsiftError(
            f"That would be {len(down)} by {len(across)} panels, and the limit is {MOST_FACETS}. "
            "Select fewer values."
        )
    if resize:
        figure.set_size_inches(*np.multiply(PANEL_INCHES, (len(across), len(down))) + MARGIN_INCHES)
    filled = [place for place, _ in grouped(given[[]], [key for key in (rows, columns) if key])]
    axes, drawn = figure.subplots(len(down), len(across), squeeze=False), []
    for row, line in zip(down, axes, strict=True):
        for column, ax in zip(across, line, strict=True):
            if row | column in filled:
                drawn.append(draw(ax=ax, where={**(where or {}), **row, **column}))
            else:
                ax.set_axis_off()
                ax.text(0.5, 0.5, "no results", ha="center", color="0.5")
        beside: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        line[-1].annotate(described(row), (1, 0.5), (6, 0), rotation=-90, va="center", **beside)
    for column, ax in zip(across, axes[0], strict=True):
        ax.set_title(described(column), size="medium")
    if resize and not drawn[0].lines:  # heat maps need room for their names and scales
        height = max(1.1 + 0.19 * len(ax.get_yticks()) for ax in drawn)
        figure.set_size_inches(HEAT_MAP_INCHES * len(across), height * len(down) + MARGIN_INCHES)
    for ax in drawn:
        _zoom(ax)
    for panels in _alike(axes, drawn):
        share_ranges(panels)
    figure.supylabel(drawn[0].get_ylabel(), size="medium")
    for ax in drawn:
        ax.set(ylabel="", xlabel=ax.get_xlabel() if ax in axes[-1] else "")
    move_legend_below(figure)
    return figure


def _places(given: pd.DataFrame, key: str | None) -> list[dict[str, Any]]:
    """The labels along one side of the grid, with numbers in rising order."""
    places = [place for place, _ in grouped(given[[]], [key] if key else [])]
    if key and given.index.get_level_values(key).dtype.kind in "iuf":
        places.sort(key=lambda place: place[key])
    return places


def _zoom(ax: Axes) -> None:
    """Narrow the axis from a measure's whole range to that of the lines and their bands."""
    side = "x" if ax.yaxis_inverted() else "y"
    if not ax.lines or getattr(ax, f"get_{side}scale")() != "linear":
        return
    least, most = getattr(ax, f"get_{side}lim")()
    low, high = getattr(ax.dataLim, f"interval{side}")
    margin = MARGIN * ((high - low) or (most - least) / FLATTENED)
    if np.isfinite(margin) and (low := max(low - margin, least)) < (
        high := min(high + margin, most)
    ):
        ax.set(**{f"{side}lim": (low, high)})


def _alike(axes: Any, drawn: list[Axes]) -> list[list[Axes]]:
    """All panels, or those of each column or row if one range would flatten some of them."""

    def span(panels: list[Axes]) -> float:
        return float(np.ptp([ax.get_ylim() for ax in panels]))

    if all(ax.get_yscale() == "linear" and not ax.yaxis_inverted() for ax in drawn):
        for lines in (axes.T, axes):
            groups = list(filter(None, ([ax for ax in line if ax in drawn] for line in lines)))
            if FLATTENED * min(map(span, groups)) < span(drawn):
                return groups
    return [drawn]


def share_ranges(axes: Sequence[Any]) -> None:
    """Give the panels the same ranges, so that they can be compared by eye.

    An inverted axis is left alone, since it lists names, as a heat map's does.
    """
    if not all(ax.lines for ax in axes):
        return
    for place, side in enumerate("x" if axes[0].yaxis_inverted() else "xy"):
        linear = [ax for ax in axes if getattr(ax, f"get_{side}scale")() != "log"]
        if 0 < len(linear) < len(axes):
            if min(ax.dataLim.min[place] for ax in linear) <= 0:
                continue
            model = next(getattr(ax, f"{side}axis") for ax in axes if ax not in linear)
            for ax in linear:
                ax.set(**{f"{side}scale": "log"})
                axis = getattr(ax, f"{side}axis")
                axis.major, axis.minor = model.major, model.minor  # its ticks and their wording
                ax.autoscale(axis=side)
        lows, highs = zip(*(getattr(ax, f"get_{side}lim")() for ax in axes), strict=True)
        for ax in axes:
            ax.set(**{f"{side}lim": (min(lows), max(highs))})


def move_legend_below(figure: Figure) -> int:
    """Put one legend below all panels, and return how many lines of text it takes."""
    entries, title = dict[str, Any](), ""
    for legend in filter(None, (ax.get_legend() for ax in figure.axes)):
        names = (text.get_text() for text in legend.get_texts())
        entries |= dict(zip(names, legend.legend_handles, strict=True))
        title = legend.get_title().get_text()
        legend.remove()
    if not entries:
        return 0
    room = LEGEND_CHARACTERS * figure.get_figwidth()
    across = max(room // (max(map(len, entries)) + HANDLE_CHARACTERS), 1)
    lines = math.ceil(len(entries) / across)
    looks: dict[str, Any] = {"frameon": False, "handlelength": 2.6, "columnspacing": 1.2}
    looks |= {"title": title, "ncols": math.ceil(len(entries) / lines)}
    figure.legend(entries.values(), entries, loc="outside lower center", **looks)
    return lines + bool(title)
