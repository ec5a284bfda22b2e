"""The measures side by side, with a row for each cell and method."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from termsift.analysis.display.figures import estimate, interval, percent, whole
from termsift.analysis.display.layout import Columns, sheet_of, worded
from termsift.analysis.display.sheet import Sheet
from termsift.analysis.measures import is_rate

PLUS_MINUS = "± is one Monte Carlo standard error."
POOLING = "Each cell weighs the same. The standard errors allow for their shared random numbers."
ONLY_IF_ANY = ("reached_cap", "free_run_diverged")


def basis(counts: pd.DataFrame) -> str:
    """How much the tables rest on."""
    total = counts.sum()
    wanted = total.sum() - total["not_needed"]
    finished = f"{wanted - total['pending']:,} of {wanted:,} runs are finished"
    lost = ", ".join(f"{total[name]:,} {name}" for name in ("diverged", "failed"))
    spared = f" The precision spared {total['not_needed']:,} more." if total["not_needed"] else ""
    return f"{'Unfinished: ' if total['pending'] else ''}{finished}; {lost}.{spared}"


def count_columns(counts: pd.DataFrame) -> Columns:
    """`runs` is what rates rest on. The others are shown if there are any."""
    shown = [name for name in ("diverged", "failed", "pending") if counts[name].any()]
    columns = {"runs": [whole(count) for count in counts["ok"] + counts["failed"]]}
    return columns | {name: worded(counts, whole, name) for name in shown}


def measure_columns(measures: pd.DataFrame, index: pd.Index, names: Sequence[str]) -> Columns:
    columns, given = {}, measures.index.unique("measure") if names else []
    for name in (name for name in names if name in given):
        own = measures.xs(name, level="measure").reindex(index)
        if name in ONLY_IF_ANY and not (own["mean"] > 0).any():
            continue
        columns[name] = worded(own, percent if is_rate(name) else estimate, "mean", "se")
        if name == "recovered":
            columns["95% interval"] = worded(own, partial(interval, scale=100), "low", "high")
    return columns


def overview(
    title: str, counts: pd.DataFrame, measures: pd.DataFrame, names: Sequence[str]
) -> Sheet:
    columns = count_columns(counts) | measure_columns(measures, counts.index, names)
    stable = "free_run_rmse" in columns and "free_run_diverged" not in columns
    return sheet_of(title, counts.index, columns, ["No free run diverged."] if stable else [])


def pooled_overview(counts: pd.DataFrame, pooled: pd.DataFrame, measures: pd.DataFrame) -> Sheet:
    totals = counts.groupby(level="method", sort=False).sum()
    names = pooled.index.unique("measure").tolist()
    columns = count_columns(totals) | measure_columns(pooled, totals.index, names)
    first = measures.xs(names[0], level="measure")["mean"].groupby(level="method")
    ends = first.agg(["min", "max"]).reindex(totals.index)
    scale, heading = (100, "% by cell") if is_rate(names[0]) else (1, "by cell")
    columns[heading] = worded(ends, partial(interval, scale=scale), "min", "max")
    title = f"Mean over {len(counts) // len(totals):,} cells"
    return sheet_of(title, totals.index, columns, [POOLING])
