"""Which plots fit a study, each split into panels that can be read."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from termsift.analysis.display.summary import frequency_name
from termsift.analysis.measures import OUT_OF_SAMPLE, WITH_TRUTH, WITHOUT_TRUTH
from termsift.analysis.tables import Tables
from termsift.reporting import plots, term_plots
from termsift.reporting.drawing import MOST_LINES, grouped, varying

MOST_PANELS = 9  # of one plot
LINES_IN_PANEL = 8
ALWAYS = (*OUT_OF_SAMPLE, "optimality_gap", "evaluations")
ONLY_IF_ANY = ("missed", "spurious", "free_run_diverged", "optimality_gap")


class Plot(NamedTuple):
    name: str
    caption: str
    draw: Callable[..., Any]  # takes `ax` and `where`
    panels: list[dict[str, Any]]  # the `where` of each
    height: float = 3.3  # inches


def measure_plots(tables: Tables) -> Iterator[Plot]:
    measures = dict(list(tables["measures"].groupby(level="measure")))
    distances = [name for name in measures if name.endswith("_true_to_found")]
    for name in (
        *(WITH_TRUTH[:-1] if "recovered" in measures else WITHOUT_TRUTH),
        *distances,
        *ALWAYS,
    ):
        rows = measures.get(name)
        if rows is None or (name in ONLY_IF_ANY and not rows["mean"].any()):
            continue
        if name == "score" and len(set(tables.criteria.values())) > 1:
            continue
        x = plots.default_x(tables, rows)
        if x == "method" and (len(rows) == 1 or rows["count"].max() == 1 or name == "evaluations"):
            continue  # the table says it better
        said = plots.measure_name(tables, rows, name)
        drawn = rows["low"].notna().any() and not plots.is_grid(tables, rows, x)
        intervals = ", with 95% intervals" if drawn else ""
        caption = f"{said[0].upper()}{said[1:]}, by {x}{intervals}."
        caption += " Free runs that diverged are left out." * (name == "free_run_rmse")
        draw = partial(plots.plot_measure, tables, name, x=x)
        plot = _plot(name, caption, draw, rows, _beyond_lines(rows, tables.levels, x))
        yield plot._replace(height=0.8 + 0.35 * len(rows)) if x == "method" else plot


def term_frequency_plots(tables: Tables) -> Iterator[Plot]:
    if "terms" not in tables:
        return
    rows = tables["terms"]
    if (centres := term_plots.is_centre(rows)).any():
        caption = "The share of centres that are kept, by where in the data they lie."
        draw, rows = partial(term_plots.plot_centres, tables), rows[centres]
        yield _plot("centres", caption, draw, rows, _beyond_lines(rows, tables.levels))
        return
    terms, x = len(rows.index.unique("term")), plots.default_x(tables, rows)
    some = f"{term_plots.MOST_TERMS} leading terms, out of {terms:,}"
    caption = (
        f"The {frequency_name(tables)} of {some if terms > term_plots.MOST_TERMS else 'each term'}."
    )
    caption += " True terms are framed." if rows["true"].fillna(0).any() else ""
    fixed = [name for name in varying(rows, tables.levels) if name != x]
    plot = _plot("terms", caption, partial(term_plots.plot_terms, tables), rows, fixed)
    yield plot._replace(height=max(1.4 + 0.19 * min(terms, term_plots.MOST_TERMS), 2.8))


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


def _beyond_lines(rows: pd.DataFrame, levels: Sequence[str], x: str = "") -> list[str]:
    """The levels that need panels. Lines tell the methods apart, or else the values of one key."""
    free = [name for name in varying(rows, levels) if name != x]
    room = {name: MOST_LINES if name == "method" else LINES_IN_PANEL for name in free}
    fitting = [name for name in free if len(rows.index.unique(name)) <= room[name]]
    as_lines = "method" if "method" in fitting else next(iter(fitting), None)
    return [name for name in free if name != as_lines]


def _plot(
    name: str, caption: str, draw: Callable[..., Any], rows: pd.DataFrame, fixed: list[str]
) -> Plot:
    places = [place for place, _ in grouped(rows[[]], fixed)]
    if len(places) > MOST_PANELS:
        caption += f" These are {MOST_PANELS} of {len(places):,} panels: --where picks others."
        spread = np.linspace(0, len(places) - 1, MOST_PANELS)
        places = [places[math.floor(number + 0.5)] for number in spread]
    return Plot(name, caption, draw, places)
