"""What each of a table's columns is for: the clock, the recordings, a label or an input."""

import contextlib
from bisect import bisect
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from termsift.tables.clock import Clock, elapsed, is_regular
from termsift.tables.columns import Column, column_named, name_key, words_of
from termsift.tables.messages import option
from termsift.tables.numbers import decimal_mark, is_numeric, to_numbers
from termsift.tables.options import TableOptions
from termsift.tables.stamps import (
    DATE,
    DATE_NAMES,
    SURE_NAMES,
    TIME_NAMES,
    TIME_OF_DAY,
    is_time,
    numeric_clock,
    read_dates,
)
from termsift_tasks.errors import TermsiftError

COUNTER_NAMES = {"", "id", "index", "row", "sample", "no", "nr", "obs", "step", "unnamed 0"}
RUN_NAMES = {"run", "trial", "experiment", "exp", "batch", "recording", "episode", "session"}
TAG_NAMES = {"tag", "tagname", "signal", "variable", "channel", "parameter", "sensor", "point"}
VALUE_NAMES = {"value", "values", "val", "reading"}
PLAIN_NUMBER = r"[-+]?[\d.,' ]+(?:e[-+]?\d+)?"
FEWEST_BLOCKS = 3  # two may be a switch that was thrown once


class ClockColumns(NamedTuple):
    clock: Clock
    parts: list[Column]


class Roles:
    """The columns that say when each row of a table was taken, and in which recording."""

    def __init__(
        self, columns: list[Column], named: list[Column], options: TableOptions, is_series: bool
    ) -> None:
        """`named` are those of the columns that the user named as signals or as tags."""
        self.columns, self.named, self.options, self.is_series = columns, named, options, is_series
        self.places = {id(column): j for j, column in enumerate(columns)}
        self.free = [column for column in columns if not _is_among(column, named)]
        self.recordings: Column | None = None
        if options.recordings and name_key(options.recordings) != "none":
            self.recordings = column_named(options.recordings, columns)
        elif is_series and not options.recordings:
            self.recordings = next(filter(_names_runs, self.free), None)
        self.free = [column for column in self.free if column is not self.recordings]
        is_ignored = [*map(name_key, options.time)] == ["none"]
        self.likely: list[ClockColumns] = []
        if options.time and not is_ignored:
            self.likely = [self._read([column_named(name, columns) for name in options.time])]
        elif is_series or options.tags or options.resample:
            self.likely = list(self._search())
        self.best = None if is_ignored else min(self.likely, key=_faults, default=None)

    def of(self, column: Column) -> str:
        """What a column is for, if it is a clock or names the recordings."""
        if any(_is_among(column, parts) for _, parts in self.likely):
            return "a clock"
        return "the recordings" if column is self.recordings else ""

    def clocks_of(self, signals: list[Column]) -> list[ClockColumns | None]:
        """Each signal's clock. Of several, it is the one named after it, or else beside it."""
        kind = self.best and self.best.clock.stamps.dtype.kind
        clocks: list[ClockColumns] = []
        for own in self.likely:
            stamps = own.clock.stamps.dropna()
            is_part = any(_is_among(own.parts[-1], other.parts) for other in clocks)
            is_alike = own.clock.is_time and stamps.dtype.kind == kind and not is_part
            if is_alike and self.likely[1:] and 2 * stamps.nunique() > len(stamps):
                clocks += [] if _is_among(own.parts[-1], self.named) else [own]
        places = {self.places[id(own.parts[-1])]: own for own in clocks}
        apart = sorted(place for place in places if place - 1 not in places)
        come_first = bool(apart) and all(self.places[id(c)] > apart[0] for c in signals)

        def clock_of(signal: Column) -> ClockColumns | None:
            words, place = set(signal.words.split()), self.places[id(signal)]
            for own in clocks if clocks[1:] else ():
                if words and words < {*words_of(own.parts[-1].name.replace("(", " ")).split()}:
                    return own
            if len(apart) < 2:
                return self.best
            return places[apart[min(bisect(apart, place) - come_first, len(apart) - 1)]]

        return list(map(clock_of, signals))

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
            if ((is_tag and is_value) or is_stacked) and 0 < column.codes().max() < len(
                column.rows
            ) / 5:
                raise TermsiftError(
                    f"{output.name!r} may hold a signal for each label in {column.name!r}. If so, "
                    f"give {option('tags', column.name)}, and a label as the output. If they are "
                    f"recordings of one signal, give {option('recordings', column.name)}."
                )

    def check_no_blocks(self, inputs: list[Column]) -> None:
        """Refuse a column that seems to number recordings, if nothing else tells them apart."""
        has_time = self.best and self.best.clock.is_time
        for column in () if self.options.recordings or self.recordings else self.free:
            is_input = _is_among(column, inputs)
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

    def _search(self) -> Iterator[ClockColumns]:
        """The likeliest first: dates, then numbers that are named as a time, then counts."""
        dates = [column for column in self.free if column.share_of(DATE) > 1 / 2]
        times = [column for column in self.free if column.share_of(TIME_OF_DAY) > 1 / 2]
        by_name = {column.words: column for column in reversed(self.free)}
        days = [[date] for date in dates]
        if not dates and {"year", "month"} <= set(by_name):
            days = [[by_name[name] for name in ("year", "month", "day") if name in by_name]]
        hours = times or ([by_name["hour"]] if "hour" in by_name else [])
        pairs = zip(days, hours, strict=False) if len(days) == len(hours) else product(days, hours)
        sure = [column for column in self.free if column.words in SURE_NAMES]
        alone = {id(column): [column] for column in (*dates, *times, *sure)}
        for parts in [*([*d, h] for d, h in pairs), *(d for d in days if d[1:]), *alone.values()]:
            # A date that never changes is no clock. One that cannot be read is, to be refused.
            if any(len(set(part.sample())) > 1 for part in parts):
                yield self._read(parts)
        for column in self.columns:
            is_named, is_signal = is_time(column.name), _is_among(column, self.named)
            may_count = column is self.columns[0] or column.words in COUNTER_NAMES
            is_likely = column.words in TIME_NAMES if is_signal else is_named or may_count
            is_taken = id(column) in alone or column is self.recordings
            if is_likely and not is_taken and is_numeric(column):
                with contextlib.suppress(TermsiftError):
                    clock = self._read([column]).clock._replace(is_time=is_named)
                    if column.words in COUNTER_NAMES or (not is_named and _counts(clock)):
                        clock = clock._replace(unit=None)
                    found = ClockColumns(clock, [column])
                    if _is_steady(clock, is_signal) and not (is_signal and any(_faults(found))):
                        yield found

    def _read(self, parts: list[Column]) -> ClockColumns:
        """Several columns are the parts of one stamp, such as its date and its time of day."""
        first, *others = parts
        names = " and ".join(repr(part.name) for part in parts)
        name = f"clock in {names}" if first.name else "index"
        if not others and pa.types.is_timestamp(first.cells.type):
            return ClockColumns(Clock(name, pd.Index(first.cells.to_pandas())), parts)
        if not others and first.share_of(PLAIN_NUMBER) > 1 / 2 and not first.share_of(DATE):
            decimal = self.options.decimal or decimal_mark([first, self.named[0]], None)
            numbers = pd.Index(to_numbers(first, decimal, self.options), name=first.name)
            return ClockColumns(numeric_clock(name, numbers), parts)
        texts, *rest = (part.cells.cast("string").to_pandas() for part in parts)
        for other in rest:  # a workbook's dates have a midnight
            texts = texts.str.replace(r" 00:00:[0.]+$", "", regex=True) + " " + other
        if others and others[-1].words == "hour":
            texts = texts.str.replace(r"( \d\d?)$", r"\1:00", regex=True)
        return ClockColumns(Clock(name, read_dates(pd.Index(texts))), parts)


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


def _is_among(column: Column, others: list[Column]) -> bool:
    return id(column) in map(id, others)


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
    return int(codes[-1] + 1) if (np.diff(codes) >= 0).all() and 5 * codes[-1] < len(codes) else 0


def _faults(found: ClockColumns) -> tuple[bool, int]:
    """A count ranks last, or it would hide a time that repeats."""
    stamps = found.clock.stamps
    return not found.clock.is_time, int(stamps.isna().sum() + (stamps[1:] == stamps[:-1]).sum())


def _counts(clock: Clock) -> bool:
    return clock.stamps.dtype.kind == "f" and np.median(abs(np.diff(clock.stamps))) == 1


def _is_steady(clock: Clock, is_signal: bool) -> bool:
    """Whether it mostly runs one way in equal steps. A time may be uneven, or shuffled."""
    times = elapsed(known) if len(known := clock.stamps.dropna()) else np.empty(0)
    moves = np.diff(times)[np.diff(times) != 0]
    if len(moves) < 2:
        return False
    if (direction := abs(np.sign(moves).mean())) < 0.6:
        return clock.is_time and bool(is_regular(np.diff(np.sort(times))).mean() > 3 / 4)
    if clock.is_time and not is_signal and direction > 0.9:
        return True
    return bool(is_regular(abs(moves if clock.is_time else np.diff(times))).mean() > 1 / 2)
