"""What the plots share: which rows make a line, and how lines, heat maps and labels look."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullFormatter, NullLocator

from termsift.presentation.numbers import label, number, short_labels
from termsift.presentation.text_tables import printable
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.errors import TermsiftError, unknown

# The first seven are Okabe and Ito's. Dashes and markers tell lines apart in grey too.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#888888"),
)
DASHES = ("-", (0, (5, 2)), (0, (1.2, 1.4)), (0, (6, 1.5, 1.2, 1.5)))
MARKERS = ("o", "s", "^", "D", "v", "x", "+", "<", ">")
MOST_LINES = 40
MOST_MARKS = 14  # on a line; up to so many swept values also get a tick each
MOST_NAMES = 24  # along an axis
FEW_DECADES = 60  # as a ratio
LONGEST_LABEL = 36
MOST_NUMBERED = 16  # columns of a heat map
SMALLEST_FONT = 5  # points
CHARACTER_WIDTH = 0.64  # of a digit, in font sizes
FRAME: dict[str, Any] = {"fill": False, "edgecolor": "#E69F00", "lw": 1.5, "clip_on": False}

Where = Mapping[str, Any] | None


class Line(NamedTuple):
    place: dict[str, Any]  # the labels that tell it from the others
    points: pd.DataFrame
    style: dict[str, Any]


class SpacedTicks(Locator):
    """Leaves out ticks whose labels would touch, at whatever size the x axis is drawn."""

    def __init__(self, ticks: Locator) -> None:
        self.ticks = ticks

    def __call__(self) -> Any:
        axis: Any = self.axis
        ticks = np.asarray(self.ticks(), float)
        at = axis.axes.get_xaxis_transform().transform(np.column_stack([ticks, ticks]))[:, 0]
        inside = (at >= axis.axes.bbox.xmin - 1) & (at <= axis.axes.bbox.xmax + 1)
        ticks, example = ticks[inside], axis.majorTicks[0].label1
        at = at[inside] * 72 / axis.figure.dpi / example.get_fontsize()
        widths = CHARACTER_WIDTH * np.array([*map(len, axis.major.formatter.format_ticks(ticks))])
        if slant := np.sin(np.radians(example.get_rotation())):
            widths = np.full(len(ticks), 0.6 / slant)
        for step in range(1, len(ticks)):
            needed = (widths[::step][1:] + widths[::step][:-1]) / 2 + 0.5
            if (abs(np.diff(at[::step])) >= needed).all():
                return ticks[::step]
        return ticks[:1]

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self.ticks.nonsingular(v0, v1)


class CellText(Text):
    """A heat map's number, as large as lets the longest of them fit its cell, or else unseen."""

    def __init__(self, longest: int, *arguments: Any, **looks: Any) -> None:
        super().__init__(*arguments, ha="center", va="center_baseline", size="small", **looks)
        self.room, self.wanted = (CHARACTER_WIDTH * longest + 0.5, 1.1), float(self.get_fontsize())
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        cell = abs(np.diff(self.get_transform().transform([(0, 0), (1, 1)]), axis=0)[0])
        size = min(self.wanted, *(cell / renderer.points_to_pixels(1) / self.room))
        if size != self.get_fontsize():
            self.set(fontsize=size, visible=size >= SMALLEST_FONT)
        super().draw(renderer)


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    return ax


def plain(value: Any, longest: int = LONGEST_LABEL) -> str:
    """Matplotlib would read what stands between two $ as mathematics."""
    text = printable(label(value))
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return text.replace("$", r"\$")


def described(place: Mapping[str, Any]) -> str:
    parts = (plain(v) if key == "method" else f"{key} = {plain(v)}" for key, v in place.items())
    return ", ".join(parts)


def rows_where(rows: pd.DataFrame, where: Where) -> pd.DataFrame:
    for key, value in (where or {}).items():
        if key not in rows.index.names:
            raise unknown("key", key, map(str, rows.index.names))
        labels = rows.index.get_level_values(key)
        if value not in labels:
            raise unknown(key, value, map(label, labels.unique()))
        rows = rows[labels == value]
    if rows.empty:
        raise TermsiftError("There is nothing to plot: no finished replication gives these values.")
    return rows


def varying(rows: pd.DataFrame, levels: Sequence[str]) -> list[str]:
    return [name for name in levels if len(rows.index.unique(name)) > 1]


def grouped(rows: pd.DataFrame, levels: Sequence[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """The rows that share their labels on these levels, in the table's order."""
    if not levels:
        return [({}, rows)]
    groups = rows.groupby([rows.index.get_level_values(name) for name in levels], sort=False)
    return [(dict(zip(levels, labels, strict=True)), group) for labels, group in groups]


def draw_curves(
    ax: Axes, points: pd.DataFrame, levels: Sequence[str], methods: list[str], marks: bool = True
) -> None:
    """A line with a band for each label on `levels`, from the columns x, y, low and high."""
    lines, handles = list(_lines(points, levels, methods)), []
    crowded = not marks or max(len(line.points) for line in lines) > MOST_MARKS
    for _, curve, style in lines:
        curve = curve.iloc[curve["x"].to_numpy().argsort()]  # a swept key may be called x too
        handles += ax.plot(
            curve["x"], curve["y"], lw=1.5, **(style | {"marker": ""} if crowded else style)
        )
        ax.fill_between(
            curve["x"], curve["low"], curve["high"], color=style["color"], alpha=0.16, lw=0
        )
    _finish(ax)
    _legend(ax, lines, handles, methods)


def draw_by_method(ax: Axes, points: pd.DataFrame, methods: list[str]) -> None:
    """Draw a row for each method, with `y` along the horizontal axis."""
    lines = list(_lines(points, ["method"], methods))
    for row, (_, point, style) in enumerate(lines):
        ax.hlines(row, point["low"], point["high"], color=style["color"], lw=2)
        style.update(linestyle="", markersize=7)
        ax.plot(point["y"], row, **style)
    ax.set_yticks(range(len(lines)), [plain(name) for name in points.index.unique("method")])
    ax.set_ylim(len(lines) - 0.5, -0.5)
    _finish(ax)
    ax.grid(axis="x", color="0.9", lw=0.7)


def draw_dots(ax: Axes, points: pd.DataFrame, levels: Sequence[str], methods: list[str]) -> None:
    """Draw what `draw_curves` does, for an x that is not a number."""
    places, names = pd.factorize(points["x"])
    lines, handles = list(_lines(points.assign(x=places), levels, methods)), []
    for nth, (_, dots, style) in enumerate(lines):
        shift = (0.8 if len(lines) > 4 else 0.5) * (nth - (len(lines) - 1) / 2) / len(lines)
        style["linestyle"] = ""
        handles += ax.plot(dots["x"] + shift, dots["y"], **style)
        ax.vlines(dots["x"] + shift, dots["low"], dots["high"], color=style["color"], lw=1.3)
    set_names(ax, [plain(name) for name in names])
    ax.set_xlim(-0.5, len(names) - 0.5)
    for place in range(1, len(names) if len(lines) > 1 else 0, 2):
        ax.axvspan(place - 0.5, place + 0.5, color="0.95", lw=0, zorder=0)
    _finish(ax)
    _legend(ax, lines, handles, methods)


def draw_heat_map(
    ax: Axes, values: Floats, rows: Sequence[Any], columns: Sequence[Any], name: str, percent: bool
) -> None:
    """Draw the values as coloured cells, and leave NaN blank."""
    mesh = ax.pcolormesh(range(len(columns)), range(len(rows)), values, cmap="Blues")
    mesh.set_edgecolor("face")  # or viewers show seams between the cells
    mesh.set_clim(*((0, 100) if percent else (None, None)))
    ax.figure.colorbar(mesh, ax=ax, label=name).ax.spines[:].set_visible(False)
    dark = np.interp(0.55, (0, 1), mesh.get_clim())
    if len(columns) <= MOST_NUMBERED:
        known = {at: value for at, value in np.ndenumerate(values) if not np.isnan(value)}
        largest = max(known.values(), default=0)
        texts = {at: _percent(v) if percent else _figure(v, largest) for at, v in known.items()}
        longest = max(map(len, texts.values()), default=0)
        for (row, column), text in texts.items():
            colour = "white" if values[row, column] > dark else "black" if text != "0" else "0.65"
            ax.add_artist(CellText(longest, column, row, text, color=colour))
    set_names(ax, list(map(plain, short_labels(columns))))
    ax.set_yticks(range(len(rows)), list(map(plain, rows)))
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def frame_cells(ax: Axes, framed: Flags) -> None:
    """Neighbours in a row share a frame."""
    for row, flags in enumerate(framed):
        for start, stop in np.flatnonzero(np.diff(flags, prepend=0, append=0)).reshape(-1, 2):
            ax.add_patch(Rectangle((start - 0.5, row - 0.5), stop - start, 1, **FRAME))


def set_names(ax: Axes, names: Sequence[str]) -> None:
    """Label the x axis with names, slanted or upright if they would touch."""
    shown = range(0, len(names), -(-len(names) // MOST_NAMES))
    font = float(ax.xaxis.majorTicks[0].label1.get_fontsize())
    room = 0.8 * ax.bbox.width * 72 / ax.figure.dpi / font
    slant: dict[str, Any] = {}
    if (CHARACTER_WIDTH * max(map(len, names)) + 0.5) * len(shown) > room:
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        slant |= {"rotation": 90, "va": "center"} if 2 * len(shown) > room else {}
    ax.set_xticks(shown, [names[place] for place in shown], **slant)
    space_ticks(ax)


def space_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(SpacedTicks(ax.xaxis.get_major_locator()))


def set_swept_axis(ax: Axes, swept: pd.Series) -> None:
    """Logarithmic if that spaces the values more evenly. They get the ticks if those have room."""
    values = places = np.unique(swept)
    if len(values) > 2 and values[0] > 0 and _unevenness(np.log(values)) < _unevenness(values) / 2:
        set_log_axis(ax, "{x:g}")
        places = np.log(values)
    if np.diff(places).min() >= np.ptp(places) / MOST_MARKS:
        ax.set_xticks(values, short_labels(values.tolist()))
        ax.xaxis.set_minor_locator(NullLocator())
    space_ticks(ax)


def set_log_axis(ax: Axes, pattern: str) -> None:
    """Make x logarithmic, with labels that stay apart even if it spans few decades."""
    ax.set_xscale("log")
    left, right = ax.get_xlim()
    if right / left < FEW_DECADES:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(pattern)
    ax.xaxis.set_minor_formatter(NullFormatter())


def set_whole_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    space_ticks(ax)


def _unevenness(values: Any) -> float:
    gaps = np.diff(values)
    return float(gaps.max() / gaps.min())


def _lines(points: pd.DataFrame, levels: Sequence[str], methods: list[str]) -> Iterator[Line]:
    """A method has the same colour in every plot, unless colours must tell cells apart."""
    levels = varying(points, levels)
    groups = grouped(points, sorted(levels, key=lambda name: name != "method"))
    if len(groups) > MOST_LINES:
        raise TermsiftError(
            f"That would be {len(groups):,} lines. Fix some of {', '.join(levels)} with `where`."
        )
    cells: dict[tuple[Any, ...], int] = {}
    for place, rows in groups:
        cell = cells.setdefault(tuple(v for k, v in place.items() if k != "method"), len(cells))
        method = methods.index(place.get("method", rows.index.get_level_values("method")[0]))
        colour = method if "method" in levels or not levels else cell
        shape = method if levels in ([], ["method"]) else cell
        style = {"color": _nth(COLOURS, colour), "linestyle": _nth(DASHES, shape)}
        style |= {"marker": _nth(MARKERS, shape), "markersize": 5, "markerfacecolor": "none"}
        yield Line(place, rows, style)


def _nth(choices: Sequence[Any], place: int) -> Any:
    return choices[place % len(choices)]


def _finish(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="0.9", lw=0.7)
    ax.set_axisbelow(True)


def _legend(ax: Axes, lines: list[Line], handles: list[Any], methods: list[str]) -> None:
    """What all lines have in common goes into its title, or names the only line."""
    keys, common = list(lines[0].place), []
    if "method" not in keys and len(methods) > 1:
        common.append(plain(lines[0].points.index.get_level_values("method")[0]))
    if len(keys) == 1:
        names = [plain(line.place[keys[0]]) for line in lines]
        common += [key for key in keys if key != "method"]
    else:
        names = [described(line.place) for line in lines]
    if not keys:
        names, common = common, []
    if names:
        ax.legend(handles, names, title=", by ".join(common), frameon=False, handlelength=2.6)


def _percent(value: float) -> str:
    """Round a percentage so that only never and always read as 0 and 100."""
    return "<1" if 0 < value < 1 else ">99" if 99 < value < 100 else f"{value:.0f}"


def _figure(value: float, largest: float) -> str:
    """Beside large values, the digits of a tiny one would only shrink the whole map's type."""
    if 0 < value < 0.01 and largest >= 0.5:
        return "<.01"
    return f"{value:.2f}" if 0.01 <= abs(value) < 10 else number(value, 2)
