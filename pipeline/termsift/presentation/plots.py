"""Plots of the measures, the terms, the paths and the searches.

Each takes results, or the tables that were already made of them, draws on one Axes and returns
it. `where` fixes swept values or the method, as in {"sd": 0.1}. Bands are 95% intervals.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from termsift.analysis.convergence import convergence
from termsift.analysis.inference import t_interval
from termsift.analysis.results import ResultsLike, as_results, in_numeric_order
from termsift.analysis.summary import means, summary
from termsift.analysis.tables import Tables
from termsift.analysis.terms import CENTRE
from termsift.presentation.drawing import (
    Where,
    axes_or_new,
    described,
    draw_by_method,
    draw_curves,
    draw_dots,
    draw_heat_map,
    frame_cells,
    plain,
    rows_where,
    set_log_axis,
    set_swept_axis,
    set_whole_ticks,
    space_ticks,
    varying,
)
from termsift.presentation.numbers import duration
from termsift.presentation.study_tables import frequency_name
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.replication.variables import Variable

type Plottable = "ResultsLike | Tables"

MOST_TERMS = 20
ROW_BINS = 20
FEWEST_TERMS = 12  # that a plot of R² goes up to
MOST_DOTS = 32
WIDE_RANGE = 30  # errors that span this ratio get a logarithmic axis


def plot_recovery(
    results: Plottable, ax: Axes | None = None, x: str | None = None, where: Where = None
) -> Axes:
    """Draw the share of replications in which exactly the true terms were found.

    Many methods on many named cells are drawn as a heat map.

    Args:
        results, ax, x, where: as for `plot_measure`.

    Examples:
        >>> system = {"preset": "S4", "samples": "$n"}
        >>> study = {"sweep": {"n": [50, 200]}, "system": system, "methods": {"ols": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> termsift.plot_recovery(results).get_ylabel()
        'exact recovery (%)'
    """
    return plot_measure(results, "recovered", ax, x, where)


def plot_measure(
    results: Plottable,
    measure: str,
    ax: Axes | None = None,
    x: str | None = None,
    where: Where = None,
) -> Axes:
    """Draw each method's mean of a measure, with its 95% band, and return the Axes.

    Args:
        results: a store's path, a dataset of results, or the tables that were made of them.
        measure: its name.
        ax: the Matplotlib Axes to draw on. The default is a new one.
        x: the swept key along the horizontal axis. The default is the one with most values.
        where: a dict that fixes swept values or the `"method"`.

    Examples:
        >>> system = {"preset": "S4", "samples": "$n"}
        >>> study = {"sweep": {"n": [50, 200]}, "system": system, "methods": {"ols": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> ax = termsift.plot_measure(results, "spurious")
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('n', 'spurious terms')
    """
    tables, rows = measure_rows(results, measure, where)
    x = x or default_x(tables, rows)
    if x not in tables.levels:
        raise unknown("key", x, tables.levels)
    record = tables.records[measure]
    is_rate = record.kind == "rate"
    along, ax = rows.index.get_level_values(x), axes_or_new(ax)
    points = (100 if is_rate else 1) * rows[["mean", "low", "high"]]
    points = points.assign(x=along, y=points["mean"])
    others = [name for name in tables.levels if name != x]
    name = plain(measure_name(tables, rows, measure), 80) + " (%)" * is_rate
    if is_grid(tables, rows, x):
        (columns, cells), (places, methods) = map(
            pd.factorize, (along, rows.index.get_level_values("method"))
        )
        grid = np.full((len(methods), len(cells)), np.nan)
        grid[places, columns] = points["y"]
        draw_heat_map(
            ax,
            grid,
            methods.tolist(),
            cells.tolist(),
            name + " (s)" * (record.kind == "time"),
            is_rate,
        )
        ax.set_xlabel(x)
        return ax
    by_method = x == "method" and not varying(rows, others)
    if by_method:
        draw_by_method(ax, points, tables.methods)
    elif along.dtype.kind in "iuf" and along.nunique() > 1:
        draw_curves(ax, points, others, tables.methods)
        set_swept_axis(ax, points["x"])
    else:
        draw_dots(ax, points, others, tables.methods)
    ax.set_xlabel("" if x == "method" else x)
    side = "x" if by_method else "y"
    ax.set(
        **{side + key: value for key, value in {"label": name, **_scale(points, record)}.items()}
    )
    if record.kind == "time":
        getattr(ax, f"{side}axis").set_major_formatter(lambda seconds, _: duration(max(seconds, 0)))
        getattr(ax, f"{side}axis").set_minor_formatter("")
    if record.aim is not None:
        (ax.axvline if by_method else ax.axhline)(record.aim, color="0.4", lw=0.8, zorder=0)
    if by_method:
        space_ticks(ax)
    return ax


def plot_terms(
    results: Plottable, ax: Axes | None = None, where: Where = None, most: int = MOST_TERMS
) -> Axes:
    """Draw a heat map of how often each term is chosen, with the true terms framed.

    Args:
        results, ax, where: as for `plot_measure`.
        most: how many terms to show. They are the true ones and the most frequent.

    Examples:
        >>> study = {"preset": "samad", "methods": {"fsp": {}, "exchange": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> ax = termsift.plot_terms(results, most=4)
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['y[t-1]', 'u[t-2]', 'y[t-1]*u[t-1]', 'u[t-1]^2']
    """
    tables, rows = table_of(results, summary, "terms")
    rows, ax = rows_where(rows, where), axes_or_new(ax)
    levels = varying(rows, tables.levels) or ["method"]
    columns, runs = pd.factorize(pd.MultiIndex.from_frame(rows.index.to_frame()[levels]))
    places, terms = pd.factorize(rows.index.get_level_values("term"))
    values = pd.DataFrame({"true": rows["true"].abs() > 0, "percent": 100 * rows["frequency"]})
    peaks = values.groupby(places).max()
    shown = np.sort(np.lexsort((-peaks["percent"], ~peaks["true"]))[:most])
    kept = np.isin(places, shown)
    at = np.searchsorted(shown, places[kept]), columns[kept]
    percents = np.full((len(shown), len(runs)), np.nan)
    is_true = np.zeros(percents.shape, bool)
    percents[at], is_true[at] = values["percent"][kept], values["true"][kept]
    cells = [described(dict(zip(levels, run, strict=True))) if run[1:] else run[0] for run in runs]
    name = f"{frequency_name(tables)} (%)"
    draw_heat_map(ax, percents, terms[shown].tolist(), cells, name, percent=True)
    frame_cells(ax, is_true)
    ax.set_xlabel("" if levels[-1] == "method" or levels[1:] else levels[0])
    return ax


def plot_centres(results: Plottable, ax: Axes | None = None, where: Where = None) -> Axes:
    """Draw how often an RBF centre is kept once it is offered, along the data's rows.

    Args:
        results, ax, where: as for `plot_measure`.

    Examples:
        >>> data = {"dataset": "sunspots_yearly", "output": "sunspots", "inputs": []}
        >>> candidates = {"family": "rbf", "output_lags": 2, "centres": 20}
        >>> study = {"data": data, "candidates": candidates, "methods": {"ols": {}}}
        >>> termsift.plot_centres(termsift.run(study, replications=20)).get_xlabel()
        'row of the data'
    """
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


def plot_r2(results: Plottable, ax: Axes | None = None, where: Where = None) -> Axes:
    """Draw the mean R² as a forward search adds terms, to somewhat beyond the chosen size.

    A step that fewer than half of the paths take is left out.

    Args:
        results, ax, where: as for `plot_measure`.

    Examples:
        >>> results = termsift.run({"preset": "samad", "methods": {"dma": {}}}, replications=5)
        >>> termsift.plot_r2(results).get_ylabel()
        'mean R²'
    """
    tables, rows = table_of(results, summary, "steps")
    rows, ax = rows_where(rows, where), axes_or_new(ax)
    rows = rows[2 * rows["count"] >= rows["count"].groupby(level=tables.levels).transform("max")]
    sizes = tables["measures"].xs("model_size", level="measure")["mean"]
    rows = rows[
        rows["model_size"]
        <= max(1.5 * rows_where(sizes.to_frame(), where)["mean"].max(), FEWEST_TERMS)
    ]
    points = _band(rows, "r2", "se").clip(upper=1).assign(x=rows["model_size"])
    draw_curves(ax, points, tables.levels, tables.methods)
    set_whole_ticks(ax)
    ax.set(xlabel="terms in the model", ylabel="R²" if rows["count"].max() == 1 else "mean R²")
    return ax


def plot_convergence(results: Plottable, ax: Axes | None = None, where: Where = None) -> Axes:
    """Draw how far the GA's best score is above the best known one, in each generation.

    Args:
        results, ax, where: as for `plot_measure`.

    Examples:
        >>> study = {"preset": "S1", "candidates": {"degree": 1}, "methods": {"ga": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> termsift.plot_convergence(results).get_xlabel()
        'generation'
    """
    tables, rows = table_of(results, convergence, "generations")
    rows, ax = rows_where(rows, where), axes_or_new(ax)
    generations = rows.index.get_level_values("generation")
    points = _band(rows, "gap", "gap_se").assign(x=generations)
    final = rows["gap"].groupby(level=tables.levels).transform("last")
    unsettled = generations[rows["gap"] - final > 0.01]
    # A last generation that is still falling holds the end of longer runs, and so is left out.
    last = min(1.2 * max(unsettled, default=0) + 2, max(generations.max() - 1, generations.min()))
    points = points[generations <= max(last, generations.min())]
    draw_curves(ax, points.assign(low=points["low"].clip(0)), tables.levels, tables.methods)
    set_whole_ticks(ax)
    ax.set_yscale("symlog", linthresh=1, linscale=0.6)
    ax.yaxis.set_major_formatter("{x:,g}")
    ax.set(xlabel="generation", ylabel=f"mean {_score(tables, rows)} above the best known")
    ax.set_ylim(bottom=0 if points["y"].min() < 10 else 10)
    return ax


def plot_success(results: Plottable, ax: Axes | None = None, where: Where = None) -> Axes:
    """Draw the share of searches that have reached the best known score, against evaluations.

    Args:
        results, ax, where: as for `plot_measure`.

    Examples:
        >>> study = {"preset": "S1", "candidates": {"degree": 1}, "methods": {"ga": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> termsift.plot_success(results).get_xlabel()
        'models evaluated'
    """
    tables, rows = table_of(results, convergence, "success")
    rows, ax = rows_where(rows, where), axes_or_new(ax)
    budgets = rows.index.get_level_values("evaluations")
    points = (100 * rows[["low", "high"]]).assign(x=budgets, y=100 * rows["share"])
    first = min(budgets[rows["share"] > 0], default=0)
    draw_curves(ax, points[budgets >= first / 2], tables.levels, tables.methods, marks=False)
    set_log_axis(ax, "{x:,.0f}")
    space_ticks(ax)
    ax.set(xlabel="models evaluated", ylim=(-3, 103))
    ax.set_ylabel("reached the best known score (%)")
    return ax


def table_of(
    results: Plottable, analyse: Callable[[ResultsLike], Tables], name: str
) -> tuple[Tables, pd.DataFrame]:
    tables = results if isinstance(results, Tables) else analyse(results)
    if name not in tables:
        raise TermsiftError(
            f"This plot needs the table {name!r} of `{analyse.__name__}`, and there is only: "
            f"{', '.join(tables)}."
        )
    return tables, in_numeric_order(tables[name])


def measure_rows(results: Plottable, measure: str, where: Where) -> tuple[Tables, pd.DataFrame]:
    tables = results if isinstance(results, Tables) else means(as_results(results), [measure])
    rows = table_of(tables, summary, "measures")[1]
    return tables, rows_where(rows, {"measure": measure, **(where or {})})


def default_x(tables: Tables, rows: pd.DataFrame, taken: Sequence[str | None] = ()) -> str:
    swept = varying(rows, [key for key in tables.levels[:-1] if key not in taken])
    return max(reversed(swept), key=lambda key: len(rows.index.unique(key)), default="method")


def is_centre(rows: pd.DataFrame) -> np.ndarray:
    return np.asarray(rows.index.get_level_values("term").str.fullmatch(CENTRE + r"\d+"))


def is_grid(tables: Tables, rows: pd.DataFrame, x: str) -> bool:
    """Many methods on many named cells would be a cloud of dots, and so become a heat map."""
    named = x != "method" and rows.index.get_level_values(x).dtype.kind not in "iuf"
    return named and len(rows) > MOST_DOTS and varying(rows, tables.levels) == [x, "method"]


def measure_name(tables: Tables, rows: pd.DataFrame, measure: str) -> str:
    if measure == "score":
        return _score(tables, rows)
    return tables.records[measure].label or measure.replace("_", " ")


def _scale(points: pd.DataFrame, record: Variable) -> dict[str, Any]:
    """The limits or the scale of a measure's axis."""
    low, high = points["y"].min(), points["y"].max()
    if record.least is not None and record.most is not None:
        least, most = (100 if record.kind == "rate" else 1) * np.array([record.least, record.most])
    elif record.least == 0 and record.dtype.startswith("int"):
        least, most = 0, points[["y", "high"]].max(axis=None) or 1
    else:
        return {"scale": "log"} if record.least is not None and 0 < WIDE_RANGE * low < high else {}
    return {"lim": (least - 0.03 * (most - least), most + 0.03 * (most - least))}


def _score(tables: Tables, rows: pd.DataFrame) -> str:
    criteria = {tables.criteria.get(method, "score") for method in rows.index.unique("method")}
    return plain(criteria.pop()) if len(criteria) == 1 else "score"


def _band(rows: pd.DataFrame, mean: str, se: str) -> pd.DataFrame:
    ends = t_interval(*(rows[name].to_numpy() for name in (mean, se, "count")))
    return pd.DataFrame({"y": rows[mean], **ends})
