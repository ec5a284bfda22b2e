"""From labelled frames to sheets."""

from collections.abc import Callable, Sequence

import pandas as pd

from termsift.analysis.display.figures import label
from termsift.analysis.display.sheet import Sheet

Columns = dict[str, list[str]]


def worded(frame: pd.DataFrame, word: Callable[..., str], *names: str) -> list[str]:
    """A column of text from some columns of numbers. It is blank if the frame lacks them."""
    values = frame.reindex(columns=list(names))
    return [word(*row) for row in zip(*(values[name].tolist() for name in names), strict=True)]


def sheet_of(
    title: str, index: pd.Index, columns: Columns, notes: Sequence[str] = (), texts: int = 0
) -> Sheet:
    """Blank columns are left out. The first `texts` columns are set like the index's labels."""
    labels = [list(map(label, index.get_level_values(i).tolist())) for i in range(index.nlevels)]
    filled = {heading: column for heading, column in columns.items() if any(column)}
    rows = list(zip(*labels, *filled.values(), strict=True))
    return Sheet(title, [*map(str, index.names), *filled], rows, index.nlevels + texts, notes)
