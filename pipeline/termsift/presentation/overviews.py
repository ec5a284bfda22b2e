"""Tables of a study's measures side by side."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from termsift.analysis.frames import AMPLE_SHARE, FINISHED, Frames, are_few
from termsift.analysis.results import in_numeric_order
from termsift.analysis.scores import unranked
from termsift.presentation.numbers import (
    duration,
    estimate,
    interval,
    label,
    percent,
    short_labels,
    whole,
)
from termsift.presentation.text_tables import TextTable
from termsift_tasks.replication.variables import Variable

PLUS_MINUS = "± is one Monte Carlo standard error."
POOLING = "Each cell weighs the same. The standard errors allow for their shared random numbers."
MOST_ROWS = 40  # that a terminal shows of a table, unless it is asked for

Columns = dict[str, list[str]]


class Section(NamedTuple):
    """Some rows of a table, and how to word them. Only those that are shown get worded."""

    table: str
    title: str
    rows: pd.DataFrame
    columns: Callable[[pd.DataFrame], Columns]
    notes: Sequence[str] = ()
    texts: int = 0  # leading columns that are words, not figures

    def text_table(self, most_rows: int | None = None) -> TextTable:
        """Blank columns are left out."""
        rows, notes = in_numeric_order(self.rows).iloc[:most_rows], list(self.notes)
        if len(rows) < len(self.rows):
            notes.append(
                f"These are the first {len(rows):,} of {len(self.rows):,} rows. "
                f"`--table {self.table}` gives all, and `--where` picks cells or methods."
            )
        index = rows.index
        labels = [map(label, index.get_level_values(i).tolist()) for i in range(index.nlevels)]
        filled = {heading: column for heading, column in self.columns(rows).items() if any(column)}
        lines = list(zip(*labels, *filled.values(), strict=True))
        headings = [*map(str, index.names), *filled]
        return TextTable(self.title, headings, lines, index.nlevels + self.texts, notes)


def worded(frame: pd.DataFrame, word: Callable[..., str], *names: str) -> list[str]:
    """A column of text from some columns of numbers. It is blank if the frame lacks them."""
    values = frame.reindex(columns=list(names))
    return [word(*row) for row in zip(*(values[name].tolist() for name in names), strict=True)]


def worded_means(rows: pd.DataFrame, record: Variable) -> list[str]:
    if record.kind == "time":
        return worded(rows, duration, "mean")
    return worded(rows, percent if record.kind == "rate" else estimate, "mean", "se")


def with_basis(texts: list[str], rows: pd.DataFrame, are_marked: pd.Series) -> list[str]:
    """Add to each marked figure how many replications it rests on."""
    each = zip(texts, rows["count"], are_marked, strict=True)
    return [
        f"{text} (of {whole(count)})" if text and marked else text for text, count, marked in each
    ]


def with_counts(texts: list[str], rows: pd.DataFrame, counts: pd.DataFrame) -> list[str]:
    """Add counts to the figures that rest on few runs, or to all if some cells ran longer."""
    finished = counts[FINISHED].sum(axis=1)
    is_uneven = finished[finished > 0].nunique() > 1
    return with_basis(texts, rows, are_few(rows["count"], counts) | is_uneven)


def share_intervals(rows: pd.DataFrame) -> Columns:
    return {"95% interval": worded(rows, partial(interval, scale=100), "low", "high")}


def shown_in(place: str, records: dict[str, Variable], criteria: dict[str, str]) -> list[str]:
    """The measures for the headline or the plots. Scores side by side would be ranked."""
    hidden = {
        name for name, record in records.items() if record.stand_in and "recovered" in records
    }
    hidden |= {"score"} if len(set(criteria.values())) > 1 else set()
    return [name for name in records if place in records[name].shown and name not in hidden]


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def criteria_notes(tables: Frames) -> list[str]:
    used = set(tables.criteria.values())
    return [unranked(tables.criteria)] if len(used) > 1 else [f"The score is {c}." for c in used]


def overview(title: str, tables: Frames, names: Sequence[str], table: str = "measures") -> Section:
    """A row for each cell and method, or from the table `pooled` for each method."""
    counts, found, notes = tables.counts, by_measure(tables[table], names), list[str]()
    if table == "pooled":
        counts = counts.groupby(level="method", sort=False).sum()
    for name, record in ((name, tables.records[name]) for name in list(found)):
        never = record.warning and not found[name]["mean"].any()
        notes += filter(None, [record.all_clear if never else record.note])
        if never:
            del found[name]

    def columns(rows: pd.DataFrame) -> Columns:
        """`runs` is what rates rest on."""
        lost = [name for name in rows.columns.drop("ok") if rows[name].any()]
        runs = rows["ok"] + rows["failed"]
        shown = {"runs": [whole(count) for count in runs]}
        shown |= {name: worded(rows, whole, name) for name in lost}
        for name, record in ((name, tables.records[name]) for name in found):
            estimates = found[name].reindex(rows.index)
            texts = worded_means(estimates, record)
            # The title names a category, so each of its columns needs only the value.
            category = name.removeprefix(f"{title.partition(':')[0]}=")
            heading = "time" if record.kind == "time" else category
            few = estimates["count"] < AMPLE_SHARE * runs
            few = are_few(estimates["count"], rows) if record.kind == "rate" else few
            shown[heading] = with_basis(texts, estimates, few) if table == "measures" else texts
            shown |= share_intervals(estimates) if name == "recovered" else {}
        return shown

    return Section(table, title, counts, columns, notes)


def pooled_overview(tables: Frames) -> Section:
    names = tables.pooled.index.unique("measure").tolist()
    cells, notes = len(tables.counts) // len(tables.methods), [POOLING]
    if cells > MOST_ROWS:
        first = tables.measures.xs(names[0], level="measure")["mean"]
        form = ".1%" if tables.records[names[0]].kind == "rate" else ".4g"
        ends = (
            f"{by_cell.min():{form}} to {by_cell.max():{form}} for {method}"
            for method, by_cell in first.groupby(level="method", sort=False)
        )
        notes.append(f"By cell, {names[0]} ranges from {', '.join(ends)}.")
    if tables.pooled["cells"].min() < cells:
        notes.append("Cells without a value are left out.")
    return overview(f"Mean over {cells:,} cells", tables, names, "pooled")._replace(notes=notes)


def cell_table(tables: Frames) -> Section:
    """The leading measure, with a column for each method."""
    name = tables.measures.index.unique("measure")[0]
    estimates = tables.measures.xs(name, level="measure").reindex(tables.counts.index)
    texts = with_counts(worded_means(estimates, tables.records[name]), estimates, tables.counts)
    grid = spread(pd.DataFrame({"text": texts}, estimates.index), "text", "method")
    grid = grid[(grid.fillna("") != "").any(axis=1)].fillna("").replace("", "–")
    return Section("measures", f"{name}, by cell", grid, lambda rows: rows.to_dict("list"))


def spread(entries: pd.DataFrame, column: str, across: str) -> pd.DataFrame:
    """One of the columns, with a column for each label of a level. Swept numbers rise."""
    entries = in_numeric_order(entries)
    along, index = entries.index.get_level_values(across), entries.index.droplevel(across)
    places, labels = pd.factorize(along, sort=along.dtype.kind in "iuf")
    lines = pd.factorize(index)[0]
    grid = np.full((lines.max() + 1, len(labels)), None, object)
    grid[lines, places] = entries[column].to_numpy(object)
    return pd.DataFrame(grid, index.unique(), short_labels(labels.tolist()), object)


def by_measure(measures: pd.DataFrame, names: Sequence[str]) -> dict[str, pd.DataFrame]:
    given = measures.index.unique("measure")
    return {name: measures.xs(name, level="measure") for name in names if name in given}
