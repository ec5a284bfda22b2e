"""The report's figures: which plots fit a study, their panels, and the pictures of them."""

import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from termsift.analysis.results import in_numeric_order
from termsift.analysis.tables import Tables
from termsift.presentation import plots
from termsift.presentation.drawing import MOST_LINES, described, grouped, rows_where, varying
from termsift.presentation.export import replacing
from termsift.presentation.facets import draw_facets, move_legend_below, share_ranges
from termsift.presentation.overviews import capitalized, shown_in
from termsift.presentation.pages import data_url
from termsift.presentation.study_tables import frequency_name

MOST_PANELS = 9  # of one plot
MOST_FACETS = (2, 6, 4)  # grids, and the rows and columns of each
LINES_IN_PANEL = 8
WIDTH = 4.4  # inches
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.formatter.useoffset": False,
    "pdf.fonttype": 42,  # journals refuse Matplotlib's default, Type 3
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "termsift",
}


class Plot(NamedTuple):
    name: str
    caption: str
    draw: Callable[..., Any]  # takes `ax` and `where`
    rows: pd.DataFrame  # that it draws
    panels: list[dict[str, Any]]  # the `where` of each
    facets: tuple[str, str] | None = None  # the keys of the rows and columns, if each is a grid
    height: float = 3.3  # inches


def measure_plots(tables: Tables) -> Iterator[Plot]:
    measures = dict(list(tables["measures"].groupby(level="measure")))
    for name in shown_in("plots", tables.records, tables.criteria):
        record, rows = tables.records[name], measures.get(name)
        if rows is None or (record.better == "lower" and not rows["mean"].any()):
            continue
        x = plots.default_x(tables, rows)
        if x == "method" and (len(rows) == 1 or rows["count"].max() == 1 or name == "evaluations"):
            continue  # the table says it better
        said = plots.measure_name(tables, rows, name)
        drawn = rows["low"].notna().any() and not plots.is_grid(tables, rows, x)
        intervals = ", with 95% intervals" if drawn else ""
        caption = f"{capitalized(said)}, by {x}{intervals}."
        caption = f"{caption} {record.note}".strip()
        draw = partial(plots.plot_measure, tables, name, x=x)
        plot = _plot(name, caption, draw, rows, _beyond_lines(rows, tables.levels, x))
        if plots.is_grid(tables, rows, x):
            plot = plot._replace(height=max(plot.height, 1.2 + 0.2 * len(tables.methods)))
        yield plot._replace(height=0.8 + 0.35 * len(rows)) if x == "method" else plot


def term_frequency_plots(tables: Tables) -> Iterator[Plot]:
    if "terms" not in tables:
        return
    rows = tables["terms"]
    if (centres := plots.is_centre(rows)).any():
        caption = "The share of centres that are kept, by where in the data they lie."
        draw, rows = partial(plots.plot_centres, tables), rows[centres]
        yield _plot("centres", caption, draw, rows, _beyond_lines(rows, tables.levels))
        return
    terms, x = len(rows.index.unique("term")), plots.default_x(tables, rows)
    some = f"the {plots.MOST_TERMS} leading terms"
    caption = (
        f"The {frequency_name(tables)} of {some if terms > plots.MOST_TERMS else 'each term'}."
    )
    caption += " True terms are framed." if rows["true"].fillna(0).any() else ""
    fixed = [name for name in varying(rows, tables.levels) if name != x]
    plot = _plot("terms", caption, partial(plots.plot_terms, tables), rows, fixed, False)
    yield plot._replace(height=max(1.4 + 0.19 * min(terms, plots.MOST_TERMS), 2.8))


def path_plots(tables: Tables) -> Iterator[Plot]:
    if "steps" in tables:
        rows, draw = tables["steps"], partial(plots.plot_r2, tables)
        caption = "R² as terms enter, for the steps that at least half of the paths take."
        yield _plot("r2", caption, draw, rows, _beyond_lines(rows, tables.levels))


def search_plots(tables: Tables) -> Iterator[Plot]:
    kinds = {
        "generations": (plots.plot_convergence, "The best score in the recorded generations."),
        "success": (plots.plot_success, "Searches that have reached the best known score."),
    }
    for name, (function, caption) in kinds.items():
        if len(rows := tables.get(name, pd.DataFrame())):
            draw, fixed = partial(function, tables), _beyond_lines(rows, tables.levels)
            yield _plot(name, f"{caption} Bands are 95% intervals.", draw, rows, fixed)


def pictures(plot: Plot, folder: Path | None, format: str) -> list[str]:
    """Each panel as a data URL. With a folder, it is also saved there."""
    urls = []
    with styled():
        figures = _figures(plot)
        for number, figure in enumerate(figures, 1):
            urls.append(data_url(figure))
            if folder:
                name = re.sub(r"\W", "_", plot.name) + (f"-{number}" if figures[1:] else "")
                with replacing(folder / f"{name}.{format}") as draft:
                    figure.savefig(draft)
    return urls


def _beyond_lines(rows: pd.DataFrame, levels: Sequence[str], x: str = "") -> list[str]:
    """The levels that need panels. Lines tell the methods apart, or else the values of one key."""
    free = [name for name in varying(rows, levels) if name != x]
    room = {name: MOST_LINES if name == "method" else LINES_IN_PANEL for name in free}
    fitting = [name for name in free if len(rows.index.unique(name)) <= room[name]]
    as_lines = "method" if "method" in fitting else next(iter(fitting), None)
    return [name for name in free if name != as_lines]


def _plot(
    name: str,
    caption: str,
    draw: Callable[..., Any],
    rows: pd.DataFrame,
    fixed: list[str],
    as_grid: bool = True,
) -> Plot:
    rows = in_numeric_order(rows)
    if as_grid and len(fixed) > 1:
        sizes = {key: len(rows.index.unique(key)) for key in fixed}
        *others, fewer, more = sorted(fixed, key=sizes.__getitem__)
        grids = [place for place, _ in grouped(rows[[]], others)]
        for down, across in ((fewer, more), (more, fewer)):
            if all(np.less_equal((len(grids), sizes[down], sizes[across]), MOST_FACETS)):
                return Plot(name, caption, draw, rows, grids, (down, across))
    places = [place for place, _ in grouped(rows[[]], fixed)]
    if len(places) > MOST_PANELS:
        caption += f" These are {MOST_PANELS} of {len(places):,} panels: --where picks others."
        spread = np.linspace(0, len(places) - 1, MOST_PANELS)
        places = [places[math.floor(number + 0.5)] for number in spread]
    return Plot(name, caption, draw, rows, places)


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the reports' style, whatever the user's Matplotlib settings are."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        # A browser has the glyphs that Matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not|constrained_layout")
        yield


def _figures(plot: Plot) -> list[Figure]:
    figures = [Figure((WIDTH, plot.height), layout="constrained") for _ in plot.panels]
    if plot.facets:
        for figure, where in zip(figures, plot.panels, strict=True):
            draw_facets(figure, plot.draw, rows_where(plot.rows, where), *plot.facets, where)
            if where:
                figure.suptitle(described(where))
        return figures
    for figure, where in zip(figures, plot.panels, strict=True):
        plot.draw(ax=figure.subplots(), where=where).set_title(described(where), wrap=True)
        figure.set_figheight(plot.height + 0.18 * max(move_legend_below(figure) - 1, 0))
    share_ranges([figure.axes[0] for figure in figures])
    return figures
