"""Arguments and options that `select` and `apply` share."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from termsift.cli.options import text_option
lazy from termsift.tables.options import TableOptions

File = Annotated[
    Path,
    Argument(
        metavar="FILE", help="A table: CSV, TSV, spaced text, xlsx, Parquet, .mat, .npy or .npz."
    ),
]
Predictions = Annotated[
    Path | None,
    text_option("Write each row's number, its predictions and their 95% bands.", "FILE.csv"),
]
Report = Annotated[
    Path | None, text_option("Write a page with the model's tables and plots.", "FILE.html")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object in place of the text.")]

Separator = Annotated[
    str | None, text_option("What separates columns: a character, tab or space.", "CHAR")
]
Decimal = Annotated[str | None, text_option("The decimal mark: . or ,", "MARK")]
HeaderRow = Annotated[
    int | None, text_option("The row of the names, from 1. With 0, columns go by number.", "N")
]
Sheet = Annotated[str | None, text_option("The sheet of a workbook.", "NAME")]
Encoding = Annotated[str | None, text_option("That of a text file. [default: utf-8]", "NAME")]
Missing = Annotated[
    list[str] | None, text_option("What marks a missing value. Repeatable.", "TEXT")
]
EmptyRows = Annotated[str | None, text_option("What to do with empty rows: skip, or gap.", "HOW")]
Time = Annotated[
    list[str] | None,
    text_option("The clock's column; repeat for its parts. `none` ignores it.", "NAME"),
]
Recordings = Annotated[
    str | None, text_option("The column that tells recordings apart, or `none`.", "NAME")
]
Tags = Annotated[
    str | None, text_option("In a log of tag, time and value: the column of the tags.", "COLUMN")
]
TagValues = Annotated[str | None, text_option("The column of those tags' values.", "COLUMN")]
Resample = Annotated[
    str | None, text_option("Put all signals on one grid with this step, such as 10s.", "STEP")
]


def table_options(arguments: dict[str, Any]) -> TableOptions:
    """Collect the command's arguments that say how to read its file."""
    from termsift.settings import build

    return build(
        TableOptions, {field.name: arguments[field.name] for field in fields(TableOptions)}
    )


def show(found: dict[str, Any], notes: Sequence[str], as_json: bool) -> None:
    """Print a model's findings. JSON also holds the notes that went to standard error."""
    from termsift.presentation.model_text import as_plain_text, finding_parts
    from termsift.presentation.ode_pages import ode_parts

    if as_json:
        print(json.dumps(found | {"notes": [*notes, *found.get("notes", ())]}, indent=2))
    else:
        parts = ode_parts if "time_unit" in found else finding_parts
        print(as_plain_text(parts(found)), end="\n\n")
