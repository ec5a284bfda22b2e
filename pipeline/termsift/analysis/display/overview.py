"""The measures side by side, with a row for each cell and method."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from termsift.analysis.display.figures import estimate, interval, percent, whole
from termsift.analysis.display.layout import Columns, Section, worded
from termsift.analysis.measures import is_rate

PLUS_MINUS = "± is one Monte Carlo standard error."
POOLING = "Each cell weighs the same. The standard errors allow for their shared random numbers."
MOST_ROWS = 40  # that a terminal shows of a table, unless it is asked for
ONLY_IF_ANY = ("reached_cap", "free_run_diverged")


def basis(counts: pd.DataFrame) -> str:
    """How much the tables rest on."""
    total = counts.sum()
    wanted = total.sum() - total["not_needed"]
    finished = f"{wanted - total['pending']:,} of {wanted:,} runs are finished"
    lost = ", ".join(f"{total[name]:,} {name}" for name in ("diverged", "failed"))
    spared = f" The precision spared {total['not_needed']:,} more." if total["not_needed"] else ""
    return f"{'Unfinished: ' if total['pending'] else ''}{finished}; {lost}.{spared}"


def counts_section(counts: pd.DataFrame) -> Section:
    def columns(rows: pd.DataFrame) -> Columns:
        return {str(name): worded(rows, whole, str(name)) for name in rows}

    return Section("counts", "Replications", counts, columns)


def overview(
    title: str, counts: pd.DataFrame, measures: pd.DataFrame, names: Sequence[str]
) -> Section:
    found = {name: rows.droplevel("measure") for name, rows in _by_measure(measures, names).items()}
    hidden = [name for name in ONLY_IF_ANY if name in found and not found[name]["mean"].any()]

    def columns(rows: pd.DataFrame) -> Columns:
        shown = {name: own.reindex(rows.index) for name, own in found.items() if name not in hidden}
        return _count_columns(rows) | _measure_columns(shown)

    notes = []
    if "free_run_diverged" in hidden:
        notes.append("No free run diverged.")
    elif "free_run_diverged" in found:
        notes.append("free_run_rmse leaves out the free runs that diverged.")
    return Section("measures", title, counts, columns, notes)


def pooled_overview(counts: pd.DataFrame, pooled: pd.DataFrame, measures: pd.DataFrame) -> Section:
    totals = counts.groupby(level="method", sort=False).sum()
    names, cells = pooled.index.unique("measure").tolist(), len(counts) // len(totals)
    notes = [POOLING]
    if cells > MOST_ROWS:
        means = measures.xs(names[0], level="measure")["mean"].groupby(level="method", sort=False)
        form = ".1%" if is_rate(names[0]) else ".4g"
        ends = (f"{own.min():{form}} to {own.max():{form}} for {method}" for method, own in means)
        notes.append(f"By cell, {names[0]} ranges from {', '.join(ends)}.")
    if pooled["cells"].min() < cells:
        notes.append("Cells without a value are left out.")
    section = overview(f"Mean over {cells:,} cells", totals, pooled, names)
    return section._replace(table="pooled", notes=notes)


def grid_overview(counts: pd.DataFrame, measures: pd.DataFrame) -> Section:
    """The leading measure, with a row for each cell and a column for each method."""
    name, methods = measures.index.unique("measure")[0], counts.index.unique("method")
    own = measures.xs(name, level="measure").reindex(counts.index)
    texts = worded(own, percent if is_rate(name) else estimate, "mean", "se")
    cells = counts.index[:: len(methods)].droplevel("method")
    grid = pd.DataFrame({m: texts[first :: len(methods)] for first, m in enumerate(methods)}, cells)
    return Section("measures", f"{name}, by cell", grid, lambda rows: rows.to_dict("list"))


def _by_measure(measures: pd.DataFrame, names: Sequence[str]) -> dict[str, pd.DataFrame]:
    labels = measures.index.get_level_values("measure")
    return {name: measures[labels == name] for name in names if name in labels}


def _count_columns(counts: pd.DataFrame) -> Columns:
    """`runs` is what rates rest on. The others are shown if there are any."""
    shown = [name for name in ("diverged", "failed", "pending") if counts[name].any()]
    columns = {"runs": [whole(count) for count in counts["ok"] + counts["failed"]]}
    return columns | {name: worded(counts, whole, name) for name in shown}


def _measure_columns(measures: dict[str, pd.DataFrame]) -> Columns:
    columns = {}
    for name, own in measures.items():
        columns[name] = worded(own, percent if is_rate(name) else estimate, "mean", "se")
        if name == "recovered":
            columns["95% interval"] = worded(own, partial(interval, scale=100), "low", "high")
    return columns
