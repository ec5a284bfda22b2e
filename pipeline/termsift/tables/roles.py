"""What each of a table's columns is for: the clock, the recordings, a label or an input."""

from contextlib import suppress

import numpy as np
import pandas as pd

from termsift.tables.arrays import is_rising
from termsift.tables.clock_columns import COUNTER_NAMES, ClockColumns, likely_clocks, read_clock
from termsift.tables.columns import Column, column_named, name_key
from termsift.tables.messages import option
from termsift.tables.numbers import is_numeric
from termsift.tables.options import TableOptions
from termsift.tables.stamps import DATE_NAMES, is_time
from termsift_tasks.errors import TermsiftError

RUN_NAMES = {"run", "trial", "experiment", "exp", "batch", "recording", "episode", "session"}
TAG_NAMES = {"tag", "tagname", "signal", "variable", "channel", "parameter", "sensor", "point"}
VALUE_NAMES = {"value", "values", "val", "reading"}
FEWEST_BLOCKS = 3  # two may be a switch that was thrown once
FEWEST_ROWS = 5  # for each label, on average


class Roles:
    """The columns that say when each row of a table was taken, and in which recording."""

    def __init__(
        self, columns: list[Column], named: list[Column], options: TableOptions, is_series: bool
    ) -> None:
        """Find the roles. `named` are the columns that the user gave as signals or as tags."""
        self.columns, self.named, self.options, self.is_series = columns, named, options, is_series
        self.free = [column for column in columns if column not in named]
        self.recordings: Column | None = None
        if options.recordings and name_key(options.recordings) != "none":
            self.recordings = column_named(options.recordings, columns)
        elif is_series and not options.recordings:
            self.recordings = next(filter(_names_runs, self.free), None)
        self.free = [column for column in self.free if column is not self.recordings]
        is_ignored = [*map(name_key, options.time)] == ["none"]
        self.likely: list[ClockColumns] = []
        if options.time and not is_ignored:
            parts = [column_named(name, columns) for name in options.time]
            self.likely = [read_clock(parts, named[0], options)]
        elif is_series or options.tags or options.resample:
            others = [column for column in columns if column is not self.recordings]
            self.likely = list(likely_clocks(others, named, options))
        self.best = None if is_ignored else min(self.likely, key=lambda c: c.faults, default=None)

    def of(self, column: Column) -> str:
        """What a column is for, if it is a clock or names the recordings."""
        if any(column in parts for _, parts in self.likely):
            return "a clock"
        return "the recordings" if column is self.recordings else ""

    def follows_a_clock(self) -> bool:
        """Whether a plain table's rows are in the order of time. No clock of its is refused."""
        if self.options.time:
            return bool(self.best and is_rising(self.best.clock.stamps))
        with suppress(TermsiftError):
            clocks = (found.clock for found in likely_clocks(self.free, self.named, self.options))
            return any(clock.is_time and is_rising(clock.stamps) for clock in clocks)
        return False

    def check_is_wide(self, output: Column) -> None:
        """Refuse a table whose output holds the values of several signals."""
        stamps = self.best.clock.stamps if self.best else pd.Index([])
        spare = [column for column in self.free if not self.of(column)]
        is_value = output.words in VALUE_NAMES
        if not (is_value or stamps.has_duplicates) or self.options.recordings:
            return
        is_alone = len(self.named) == 1 and not any(map(is_numeric, spare))
        for column in spare:
            is_tag = bool(TAG_NAMES & {*column.words.split()})
            is_stacked = (is_value or is_alone) and stamps.has_duplicates and not is_numeric(column)
            is_likely = (is_tag and is_value) or is_stacked
            if is_likely and 0 < FEWEST_ROWS * column.codes().max() < len(column.rows):
                raise TermsiftError(
                    f"{output.name!r} may hold a signal for each label in {column.name!r}. If so, "
                    f"give {option('tags', column.name)}, and a label as the output. If they are "
                    f"recordings of one signal, give {option('recordings', column.name)}."
                )

    def check_no_blocks(self, inputs: list[Column]) -> None:
        """Refuse a column that seems to number recordings, if nothing else tells them apart."""
        has_time = self.best and self.best.clock.is_time
        for column in () if self.options.recordings or self.recordings else self.free:
            is_input = column in inputs
            if self.of(column) or is_time(column.name) or (is_input and len(inputs) == 1):
                continue
            if (is_input or not has_time) and _blocks(column) >= FEWEST_BLOCKS:
                labels = pd.to_numeric(column.cells.unique().to_pandas(), errors="coerce")
                if not is_numeric(column) or (labels[0] in (0, 1) and set(np.diff(labels)) == {1}):
                    raise TermsiftError(
                        f"The column {column.name!r} labels blocks of rows, which may be separate "
                        f"recordings. Say so with {option('recordings', column.name)}, or give "
                        "--recordings none."
                    )


def check_is_no_tag(name: str, columns: list[Column]) -> None:
    """Refuse an output that is no column, but a label in one."""
    if name_key(name) not in (name_key(column.name) for column in columns):
        for column in (column for column in columns if name_key(name) in column.sample()):
            raise TermsiftError(f"{name!r} is a tag. Give {option('tags', column.name)}.")


def counts_rows(column: Column, is_alone: bool) -> bool:
    """Whether a column of numbers only says which row this is.

    A year may be meant as a trend, and so may a count that is the only possible input.
    """
    if not column.name or column.words in DATE_NAMES:
        return True
    whole = r"\d{1,15}(?:\.0*)?"
    if column.share_of(whole) < 1 or is_time(column.name):
        return False
    known = column.part(column.is_known)
    if not known.matches(whole).all():
        return False
    values = known.cells.cast("float64").to_numpy()
    steps = np.diff(np.sort(values))
    if column.words.rpartition(" ")[2] in COUNTER_NAMES:
        return bool(steps.all())
    is_count = (steps == 1).all() and (values.min() <= 1 or (np.diff(values) == 1).all())
    return bool(is_count and not is_alone)


def _names_runs(column: Column) -> bool:
    """A `run` of 0 and 1 may tell whether a pump runs."""
    name, *rest = column.words.split() or [""]
    is_named = name in RUN_NAMES and {*rest} <= {"number", "num", "name", *COUNTER_NAMES}
    return (
        is_named and _blocks(column) > 1 and not {*column.sample()} <= {"0", "1", "true", "false"}
    )


def _blocks(column: Column) -> int:
    """How many labels there are, if each has one stretch of several rows. Otherwise 0."""
    if column.cells.null_count or len(column.cells[:3].unique()) > 1:
        return 0
    codes = column.codes()
    is_in_blocks = (np.diff(codes) >= 0).all() and FEWEST_ROWS * codes[-1] < len(codes)
    return int(codes[-1] + 1) if is_in_blocks else 0
