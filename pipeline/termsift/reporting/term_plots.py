"""Plots of how often terms are chosen. They take the same arguments as those in `plots`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from termsift.analysis.display.summary import frequency_name
from termsift.analysis.summary import summary
from termsift.analysis.tallies.terms import CENTRE
from termsift.reporting.drawing import (
    MOST_NAMES,
    Where,
    axes_or_new,
    described,
    draw_curves,
    plain,
    rows_where,
    set_names,
    varying,
)
from termsift.reporting.plots import Plottable, table_of
from termsift_tasks.errors import TermsiftError

MOST_TERMS = 16
MOST_NUMBERED = 9  # columns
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
    percents, is_true = percents[shown], is_true[shown]

    mesh = ax.pcolormesh(
        range(len(runs)), range(len(shown)), percents, cmap="Blues", vmin=0, vmax=100
    )
    mesh.set_edgecolor("face")  # or viewers show seams between the cells
    ax.figure.colorbar(mesh, ax=ax, label=f"{frequency_name(tables)} (%)").outline.set_visible(
        False
    )
    for (row, column), percent in np.ndenumerate(percents):
        if len(runs) <= MOST_NUMBERED and percent >= 0:
            colour = "white" if percent > 55 else "black"
            ax.text(
                column,
                row,
                _rounded(percent),
                ha="center",
                va="center_baseline",
                color=colour,
                size="small",
            )
    for row, flags in enumerate(is_true):
        for start, stop in np.flatnonzero(np.diff(flags, prepend=0, append=0)).reshape(-1, 2):
            corner = (start - 0.5, row - 0.5)
            ax.add_patch(
                Rectangle(corner, stop - start, 1, fill=False, ec="#E69F00", lw=1.5, clip_on=False)
            )
    ax.set_yticks(range(len(shown)), [plain(term) for term in terms[shown]])
    ax.set(xlim=(-0.5, len(runs) - 0.5), ylim=(len(shown) - 0.5, -0.5))
    if len(levels) == 1:
        numeric = runs.dtypes.iloc[0].kind in "iuf"
        set_names(ax, [plain(each[0]) for each in runs], MOST_NUMBERED if numeric else MOST_NAMES)
        ax.set_xlabel("" if levels == ["method"] else levels[0])
    else:
        set_names(ax, [described(dict(zip(levels, labels, strict=True))) for labels in runs])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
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


def _rounded(percent: float) -> str:
    """Only never and always read as 0 and 100."""
    return "<1" if 0 < percent < 1 else ">99" if 99 < percent < 100 else f"{percent:.0f}"
