"""Plots of how often terms are chosen. They take the same arguments as those in `plots`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from termsift.analysis.display.summary import frequency_name
from termsift.analysis.summary import summary
from termsift.analysis.tallies.terms import CENTRE
from termsift.reporting.drawing import (
    Where,
    axes_or_new,
    described,
    draw_curves,
    rows_where,
    varying,
)
from termsift.reporting.heat_map import draw_heat_map, frame_cells
from termsift.reporting.plots import Plottable, table_of
from termsift_tasks.errors import TermsiftError

MOST_TERMS = 20
ROW_BINS = 20


def plot_terms(
    results: Plottable, ax: Axes | None = None, where: Where = None, most: int = MOST_TERMS
) -> Axes:
    """A heat map of the true terms, which are framed, and the `most` frequent ones in all."""
    tables, rows = table_of(results, summary, "terms")
    rows, ax = rows_where(rows, where), axes_or_new(ax)
    levels = varying(rows, tables.levels) or ["method"]
    columns, runs = pd.factorize(pd.MultiIndex.from_frame(rows.index.to_frame()[levels]))
    places, terms = pd.factorize(rows.index.get_level_values("term"))
    percents, true = np.full((2, len(terms), len(runs)), np.nan)
    percents[places, columns], true[places, columns] = 100 * rows["frequency"], rows["true"]
    is_true = np.nan_to_num(true) != 0
    ranked = np.lexsort((-np.nanmax(percents, axis=1), ~is_true.any(axis=1)))
    shown = np.sort(ranked[:most])
    cells = [described(dict(zip(levels, run, strict=True))) if run[1:] else run[0] for run in runs]
    name = f"{frequency_name(tables)} (%)"
    draw_heat_map(ax, percents[shown], terms[shown].tolist(), cells, name, percent=True)
    frame_cells(ax, is_true[shown])
    ax.set_xlabel("" if levels[-1] == "method" or levels[1:] else levels[0])
    return ax


def plot_centres(results: Plottable, ax: Axes | None = None, where: Where = None) -> Axes:
    """How often an RBF centre is kept once it is offered, by stretch of the data's rows."""
    tables, rows = table_of(results, summary, "terms")
    if not is_centre(rows).any():
        raise TermsiftError("These results have no centres that are drawn from the data's rows.")
    rows, ax = rows_where(rows[is_centre(rows)], where), axes_or_new(ax)
    at = rows.index.get_level_values("term").str.removeprefix(CENTRE).astype(int)
    parts = {"offered": rows["count"], "kept": rows["count"] * rows["frequency"]}
    stretch = (at - at.min()) * ROW_BINS // (np.ptp(at) + 1)
    keys = [*(rows.index.get_level_values(name) for name in tables.levels), stretch]
    sums = pd.DataFrame(parts | {"at": at * rows["count"]}).groupby(keys, sort=False).sum()
    shares = {"x": sums["at"] / sums["offered"], "y": 100 * sums["kept"] / sums["offered"]}
    draw_curves(
        ax, pd.DataFrame(shares).assign(low=np.nan, high=np.nan), tables.levels, tables.methods
    )
    ax.set(xlabel="row of the data", ylabel="centres kept, of those offered (%)")
    ax.set_ylim(bottom=0)
    return ax


def is_centre(rows: pd.DataFrame) -> np.ndarray:
    return np.asarray(rows.index.get_level_values("term").str.fullmatch(CENTRE + r"\d+"))
