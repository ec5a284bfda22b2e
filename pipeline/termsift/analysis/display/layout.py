"""From labelled frames to sheets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from termsift.analysis.display.figures import label
from termsift.analysis.display.sheet import Sheet

Columns = dict[str, list[str]]


class Section(NamedTuple):
    """Some rows of a table, and how to word them. Only those that are shown get worded."""

    table: str
    title: str
    rows: pd.DataFrame
    columns: Callable[[pd.DataFrame], Columns]
    notes: Sequence[str] = ()
    texts: int = 0  # leading columns that are words, not figures

    def sheet(self, most_rows: int | None = None) -> Sheet:
        """Blank columns are left out."""
        rows, notes = self.rows.iloc[:most_rows], list(self.notes)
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
        return Sheet(self.title, headings, lines, index.nlevels + self.texts, notes)


def worded(frame: pd.DataFrame, word: Callable[..., str], *names: str) -> list[str]:
    """A column of text from some columns of numbers. It is blank if the frame lacks them."""
    values = frame.reindex(columns=list(names))
    return [word(*row) for row in zip(*(values[name].tolist() for name in names), strict=True)]


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """The labels become columns. A swept key that is named like a column becomes `sweep.KEY`."""
    names = [f"sweep.{name}" if name in frame else name for name in frame.index.names]
    return frame.reset_index(names=names)
