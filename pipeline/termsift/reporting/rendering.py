"""From a plot to pictures."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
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
        for number, where in enumerate(plot.panels, 1):
            figure, svg = _panel(plot, where), io.BytesIO()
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


def _panel(plot: Plot, where: dict[str, Any]) -> Figure:
    figure = Figure((WIDTH, plot.height), layout="constrained")
    ax = plot.draw(ax=figure.subplots(), where=where)
    ax.set_title(described(where), wrap=True)
    if legend := ax.get_legend():  # moved to where it covers no line
        names = [text.get_text() for text in legend.get_texts()]
        across = max(LEGEND_CHARACTERS // (max(map(len, names)) + HANDLE_CHARACTERS), 1)
        lines = -(-len(names) // across)
        looks = {"frameon": False, "handlelength": 2.6, "columnspacing": 1.2}
        looks["ncols"] = -(-len(names) // lines)
        figure.legend(legend.legend_handles, names, loc="outside lower center", **looks)
        figure.set_figheight(plot.height + 0.18 * (lines - 1))
        legend.remove()
    return figure
