"""From a plot to pictures."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from termsift.analysis.files import replacing
from termsift.reporting.drawing import described
from termsift.reporting.gallery import Plot

WIDTH = 4.4  # inches
LEGEND_CHARACTERS = 58  # that fit across it
HANDLE_CHARACTERS = 8
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.formatter.useoffset": False,
    "pdf.fonttype": 42,  # journals refuse Matplotlib's default, Type 3
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "termsift",
}


def pictures(plot: Plot, folder: Path | None, format: str) -> list[str]:
    """Each panel as a data URL. With a folder, it is also saved there."""
    urls = []
    with _styled():
        figures = [_panel(plot, where) for where in plot.panels]
        _share_range([figure.axes[0] for figure in figures])
        for number, figure in enumerate(figures, 1):
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
            urls.append("data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())
            if folder:
                name = f"{plot.name}-{number}" if len(plot.panels) > 1 else plot.name
                with replacing(folder / f"{name}.{format}") as draft:
                    figure.savefig(draft)
    return urls


@contextmanager
def _styled() -> Iterator[None]:
    """Whatever the user's own Matplotlib settings are."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        # A browser has the glyphs that Matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not|constrained_layout")
        yield


def _share_range(axes: list[Axes]) -> None:
    """So that panels can be compared by eye. An inverted axis lists names."""
    if len({ax.get_yscale() for ax in axes}) == 1 and not axes[0].yaxis_inverted():
        bottoms, tops = zip(*(ax.get_ylim() for ax in axes), strict=True)
        for ax in axes:
            ax.set_ylim(min(bottoms), max(tops))


def _panel(plot: Plot, where: dict[str, Any]) -> Figure:
    figure = Figure((WIDTH, plot.height), layout="constrained")
    ax = plot.draw(ax=figure.subplots(), where=where)
    ax.set_title(described(where), wrap=True)
    if legend := ax.get_legend():  # moved to where it covers no line
        names = [text.get_text() for text in legend.get_texts()]
        across = max(LEGEND_CHARACTERS // (max(map(len, names)) + HANDLE_CHARACTERS), 1)
        lines = -(-len(names) // across)
        title = legend.get_title().get_text()
        looks: dict[str, Any] = {"frameon": False, "handlelength": 2.6, "columnspacing": 1.2}
        looks |= {"loc": "outside lower center", "ncols": -(-len(names) // lines), "title": title}
        figure.legend(legend.legend_handles, names, **looks)
        figure.set_figheight(plot.height + 0.18 * (lines - 1 + bool(title)))
        legend.remove()
    return figure
