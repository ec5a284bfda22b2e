"""`Tables`: the results of an analysis, which can show themselves."""

from termsift.analysis.frames import Frames


class Tables(Frames):
    """DataFrames by name, which print as text and show in a notebook as HTML.

    Each table is an item and an attribute: `tables["measures"]` or `tables.measures`.

    Attributes:
        notes: how many runs the tables rest on, and any caution.
    """

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.text("html")

    def text(self, format: str = "table", table: str | None = None) -> str:
        """One table or all, as `table`, `markdown`, `latex`, `html`, `csv` or `json`.

        Without a table's name, CSV has the first, and the others have all. CSV and JSON keep
        every digit.
        """
        from termsift.presentation.study_tables import tables_text

        return tables_text(self, format, table)
