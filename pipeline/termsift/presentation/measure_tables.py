"""`measure_table`: measures by cell and method, as a paper prints them."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from termsift.analysis.leaders import leaders, oracles
from termsift.analysis.measures import Quantiles
from termsift.analysis.results import Results, ResultsLike, as_results
from termsift.analysis.summary import means
from termsift.analysis.tables import Tables
from termsift.presentation.numbers import label
from termsift.presentation.overviews import (
    PLUS_MINUS,
    capitalized,
    criteria_notes,
    spread,
    with_counts,
    worded_means,
)
from termsift.presentation.text_tables import TextTable
from termsift_tasks.errors import TermsiftError, unknown

BOLD = (
    "Bold marks the best method in each setting, and those that a paired test cannot tell from it "
    "at the 5% level, with Holm's correction."
)
ORACLE = " The oracle does not compete."


def measure_table(
    results: ResultsLike,
    measure: str | Sequence[str] | None = None,
    columns: str | None = None,
    statistic: str = "mean",
    bold: bool = True,
) -> TextTable:
    """One or more measures for each method and cell, as a paper prints them.

    Args:
        results: a store's path, or a dataset of results or a selection of it.
        measure: a name, or a list of them. The default is `recovered`, or `model_size` if the
            truth is unknown.
        columns: what runs across: `method`, a swept key, or with several measures `measure`. The
            default is the key with most values.
        statistic: `mean`, `median`, or a quantile in percent, such as `q90`.
        bold: in LaTeX, Markdown and HTML, mark each cell's best method, and those that a paired
            test cannot tell from it.

    Returns:
        A table that prints, shows in a notebook, and gives `.text("latex")` or `.text("markdown")`.

    Examples:
        >>> study = {"preset": "samad", "methods": {"fsp": {}, "exchange": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> print(termsift.measure_table(results, "recovered"))
        Exact recovery
        method    recovered
        -------------------
        fsp              0%
        exchange       100%
        ...
    """
    opened, share = as_results(results), _share(statistic)
    names = [measure] if isinstance(measure, str) else list(dict.fromkeys(measure or ()))
    names = names or [next(iter(opened.measures), "recovered")]
    sizes = dict(zip(opened.levels[:-1], opened.shape, strict=True))
    usual = "method" if sizes else "measure"
    across = columns or max(reversed(sizes), key=sizes.__getitem__, default=usual)
    if across not in (*opened.levels, "measure"):
        raise unknown("key", across, [*opened.levels, "measure"])
    tables = _estimates(opened, names, share)
    parts = {name: _entries(opened, tables, name, share, bold) for name in names}
    entries = pd.concat(parts, names=["measure"]).reorder_levels([*opened.levels, "measure"])
    texts, marks = (spread(entries, column, across) for column in ("text", "is_best"))
    texts = texts.fillna("")
    is_filled = (texts != "").any(axis=1).to_numpy()
    texts, marks = texts[is_filled].replace("", "–"), marks[is_filled].to_numpy().astype(bool)
    fixed = [key for key in texts.index.names if sizes.get(key) == 1]
    hidden = [*fixed, *["measure"] * (len(names) == 1)]
    shown = [key for key in texts.index.names if key not in hidden]
    labels = [map(label, texts.index.get_level_values(key).tolist()) for key in shown]
    title = [_title(tables, names, share) + f" by {across}" * (across in sizes)]
    title += [f"{key} = {label(texts.index.unique(key).item())}" for key in fixed]
    return TextTable(
        ", ".join(title),
        [*shown, *texts.columns],
        list(zip(*labels, *texts.to_numpy().T, strict=True)),
        len(shown),
        [_note(tables, names)],
        bold=frozenset((row, len(shown) + column) for row, column in np.argwhere(marks).tolist()),
        bold_note=(BOLD + ORACLE * bool(oracles(opened).any())) * bool(marks.any()),
        is_one_piece=True,
    )


def _share(statistic: str) -> float | None:
    """The share of the quantile that a statistic names, or None for the mean."""
    if statistic in ("mean", "median"):
        return 0.5 if statistic == "median" else None
    if (percent := re.fullmatch(r"q(\d\d?(\.\d+)?)", str(statistic))) and float(percent[1]):
        return float(percent[1]) / 100
    raise TermsiftError(
        f"Unknown statistic {statistic!r}. Give mean, median, or a quantile in percent, as in q90."
    )


def _estimates(results: Results, names: list[str], share: float | None) -> Tables:
    if share is None:
        return means(results, names)
    for name in (
        n for n in names if n in results.measures and results.measures[n].kind != "number"
    ):
        raise TermsiftError(f"{name} is a {results.measures[name].kind}, so show its mean.")
    return means(results, names, [partial(Quantiles, names, shares={"quantile": share})])


def _entries(
    results: Results, tables: Tables, name: str, share: float | None, bold: bool
) -> pd.DataFrame:
    """For each run, its figure as text, and whether it is among the best."""
    if name not in tables.measures.index.unique("measure"):
        raise TermsiftError(f"No finished replication gives {name}. {tables.notes[0]}")
    rows = tables.measures.xs(name, level="measure").reindex(tables.counts.index)
    if share is not None:
        rows = rows.assign(
            mean=rows["quantile"], se=rows["quantile_se"], count=rows["quantile_count"]
        )
    record, is_best = tables.records[name], np.zeros(len(rows), bool)
    is_ranked = record.kind != "time" and (
        name != "score" or len(set(tables.criteria.values())) < 2
    )
    if bold and is_ranked and len(results.methods) > 1:
        is_best = leaders(results, name, rows["mean"].to_numpy(), share is not None)
    texts = with_counts(worded_means(rows, record), rows, tables.counts)
    return pd.DataFrame({"text": texts, "is_best": is_best}, rows.index)


def _title(tables: Tables, names: list[str], share: float | None) -> str:
    said = tables.records[names[0]].label if len(names) == 1 else ""
    if share is None:
        return capitalized(said) or ", ".join(names)
    kind = "Median" if share == 0.5 else f"{100 * share:g}% quantile"
    return f"{kind} of {said or ', '.join(names)}"


def _note(tables: Tables, names: list[str]) -> str:
    records = [tables.records[name] for name in names]
    notes = [*tables.notes, *(record.note for record in records)]
    notes += [PLUS_MINUS] * any(record.kind != "time" for record in records)
    notes += criteria_notes(tables) if "score" in names else []
    return " ".join(filter(None, notes))
