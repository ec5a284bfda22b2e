"""What a user may have to say about a table's file."""

import re
from dataclasses import dataclass
from typing import Literal

from termsift.tables.sample_time import SampleTime, unit_named
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import CountOrZero

NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class TableOptions:
    """What may have to be said about a file. Otherwise the file itself must settle it.

    Attributes:
        separator: one character, `tab`, or `space` for any run of white space. A tab, `;`, `,`, a
            vertical bar and spaces are found without it.
        decimal: the decimal mark, where `1,234` could mean either number. Once it is given, the
            other mark may group thousands.
        header_row: the row of the columns' names, counted from 1. It is needed if a title also
            names the output, if the output's name is a number, or below row 200. With 0 there is
            none, and the columns are `c1`, `c2` and so on, or simply `--output 2`.
        sheet: the name of a workbook's sheet, if several have the output's column.
        encoding: that of a text file.
        missing: what marks a missing value, besides an empty cell, `NA`, `N/A`, `NaN` and `null`.
            The reader cannot notice a number such as -999, so name it.
        empty_rows: in a time series without a clock, whether to skip a row of empty cells or to
            take it as a gap.
        time: the column of the clock, or several such as a date and a time of day. `none` takes the
            rows as evenly spaced.
        recordings: the column that says which run, site or subject each row belongs to. `none` says
            that no column does.
        tags: in a log with a row for each reading, the column that names the signal. Outputs and
            inputs are then tags.
        tag_values: the column of those readings, if there are several and none is called `value`.
        resample: the step of one even grid for all signals, such as `10s`, `5min` or `1h`. A plain
            number is in the clock's unit.
    """

    separator: str | None = None
    decimal: str | None = None
    header_row: CountOrZero | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    empty_rows: Literal["skip", "gap"] | None = None
    time: tuple[str, ...] = ()
    recordings: str | None = None
    tags: str | None = None
    tag_values: str | None = None
    resample: str | float | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise TermsiftError(f"decimal = {self.decimal!r} is not valid. Use '.' or ','.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise TermsiftError(
                f"separator = {self.separator!r} is not valid. Use one character, tab or space."
            )
        if self.resample is not None and not self.step:
            raise TermsiftError(
                f"resample = {self.resample!r} is not valid. Give a step such as 10s, 5min or 0.5."
            )
        if self.tag_values and not self.tags:
            raise TermsiftError("tag_values needs the column of the tags. Give tags too.")

    @property
    def step(self) -> SampleTime | None:
        """The step of the grid, if `resample` gives one."""
        found = re.fullmatch(r"(\d*\.?\d+(?:e-?\d+)?) *(\w*)", str(self.resample).strip())
        if not found or not 0 < float(found[1]) < 1e18 or (found[2] and not unit_named(found[2])):
            return None
        return SampleTime(float(found[1]), unit_named(found[2]))

    @property
    def delimiter(self) -> str | None:
        return self.separator and NAMED_SEPARATORS.get(self.separator.lower(), self.separator)
