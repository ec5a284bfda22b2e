"""What an analysis returns: named DataFrames that can also be written as text."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from termsift.analysis.display.layout import Section, flattened
from termsift.analysis.display.overview import MOST_ROWS, PLUS_MINUS, basis, counts_section
from termsift.analysis.display.sheet import Sheet, as_latex, as_markdown, as_text, spreadsheet_text
from termsift.analysis.results import Results
from termsift.analysis.scores import criteria_by_method
from termsift_tasks.errors import unknown

WRITERS: dict[str, Callable[[Sheet], str]] = {
    "table": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
}
FORMATS = (*WRITERS, "csv", "json")


class Tables(Mapping[str, pd.DataFrame]):
    """Each table is an item and an attribute: `tables["measures"]` or `tables.measures`."""

    def __init__(
        self,
        frames: dict[str, pd.DataFrame],
        results: Results,
        layout: Callable[["Tables"], Iterator[Section]],
        notes: Sequence[str] = (),
    ) -> None:
        self._frames, self._layout, self._notes = frames, layout, notes
        self.study: str = results.dataset.attrs.get("name", "")
        self.levels, self.methods = results.levels, results.methods
        self.criteria, self.subsampled = criteria_by_method(results), results.is_subsampled()
        vars(self).update(frames)

    def __getattr__(self, name: str) -> pd.DataFrame:
        held = ", ".join(vars(self).get("_frames", ()))
        raise AttributeError(f"These results give no table {name!r}, only: {held}.")

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._frames[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._frames)

    def __len__(self) -> int:
        return len(self._frames)

    def __repr__(self) -> str:
        return self.text()

    @cached_property
    def notes(self) -> list[str]:
        """How much the tables rest on, and what they leave out."""
        return [basis(self["counts"]), *self._notes]

    @cached_property
    def _sections(self) -> list[Section]:
        return list(self._layout(self))

    def sheets(self, table: str | None = None, most_rows: int | None = None) -> list[Sheet]:
        sections = (s for s in self._sections if table in (None, s.table) and len(s.rows))
        return [section.sheet(most_rows) for section in sections]

    def text(self, format: str = "table", table: str | None = None) -> str:
        """As `table`, `markdown`, `latex`, `csv` or `json`.

        Without a table's name, CSV has the first, and the others have all. CSV and JSON keep
        every digit.
        """
        if format not in FORMATS:
            raise unknown("format", format, FORMATS)
        if table is not None and table not in self:
            raise unknown("table", table, self)
        if format == "csv":
            return _csv(flattened(self[table or next(iter(self))]))
        if format == "json":
            tables = {
                name: _records(flattened(self[name])) for name in ([table] if table else self)
            }
            whole = {"study": self.study, "notes": self.notes, **tables}
            return json.dumps(whole, ensure_ascii=False, allow_nan=False) + "\n"
        sheets = self.sheets(table, MOST_ROWS if format == "table" and not table else None)
        sheets = sheets or [counts_section(self["counts"]).sheet(None if table else MOST_ROWS)]
        notes = [" ".join([*self.notes, PLUS_MINUS]), *sheets[0].notes]
        return "\n".join(map(WRITERS[format], [sheets[0]._replace(notes=notes), *sheets[1:]]))


def _csv(rows: pd.DataFrame) -> str:
    texts = rows.select_dtypes(exclude=["number", "bool"]).map(spreadsheet_text)
    return rows.assign(**texts).to_csv(index=False, lineterminator="\n")


def _records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """JSON has neither NaN nor infinity, so both are null."""
    known = rows.notna() & ~rows.isin([np.inf, -np.inf])
    return rows.astype(object).where(known, None).to_dict("records")
