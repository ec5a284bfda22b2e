"""Find the clock, or each signal's clock, among a table's columns."""

import contextlib
from bisect import bisect
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from termsift.tables.clock import Clock, elapsed, is_regular
from termsift.tables.columns import Column, words_of
from termsift.tables.numbers import decimal_mark, is_numeric, to_numbers
from termsift.tables.options import TableOptions
from termsift.tables.stamps import (
    DATE,
    SURE_NAMES,
    TIME_NAMES,
    TIME_OF_DAY,
    is_time,
    numeric_clock,
    read_dates,
)
from termsift_tasks.errors import TermsiftError

COUNTER_NAMES = {"", "id", "index", "row", "sample", "no", "nr", "obs", "step", "unnamed 0"}
PLAIN_NUMBER = r"[-+]?[\d.,' ]+(?:e[-+]?\d+)?"


class ClockColumns(NamedTuple):
    clock: Clock
    parts: list[Column]

    @property
    def faults(self) -> tuple[bool, int]:
        """A count ranks last, or it would hide a time that repeats."""
        stamps = self.clock.stamps
        return not self.clock.is_time, int(stamps.isna().sum() + (stamps[1:] == stamps[:-1]).sum())


def read_clock(parts: list[Column], output: Column, options: TableOptions) -> ClockColumns:
    """Several columns are the parts of one stamp, such as its date and its time of day."""
    first, *others = parts
    names = " and ".join(repr(part.name) for part in parts)
    name = f"clock in {names}" if first.name else "index"
    if not others and pa.types.is_timestamp(first.cells.type):
        return ClockColumns(Clock(name, pd.Index(first.cells.to_pandas())), parts)
    if not others and first.share_of(PLAIN_NUMBER) > 1 / 2 and not first.share_of(DATE):
        decimal = options.decimal or decimal_mark([first, output], None)
        numbers = pd.Index(to_numbers(first, decimal, options), name=first.name)
        return ClockColumns(numeric_clock(name, numbers), parts)
    texts, *rest = (part.cells.cast("string").to_pandas() for part in parts)
    for other in rest:  # a workbook's dates have a midnight
        texts = texts.str.replace(r" 00:00:[0.]+$", "", regex=True) + " " + other
    if others and others[-1].words == "hour":
        texts = texts.str.replace(r"( \d\d?)$", r"\1:00", regex=True)
    return ClockColumns(Clock(name, read_dates(pd.Index(texts))), parts)


def likely_clocks(
    columns: list[Column], signals: list[Column], options: TableOptions
) -> Iterator[ClockColumns]:
    """The likeliest first: dates, then numbers that are named as a time, then counts."""
    free = [column for column in columns if column not in signals]
    dates = [column for column in free if column.share_of(DATE) > 1 / 2]
    times = [column for column in free if column.share_of(TIME_OF_DAY) > 1 / 2]
    by_name = {column.words: column for column in reversed(free)}
    days = [[date] for date in dates]
    if not dates and {"year", "month"} <= set(by_name):
        days = [[by_name[name] for name in ("year", "month", "day") if name in by_name]]
    hours = times or ([by_name["hour"]] if "hour" in by_name else [])
    pairs = zip(days, hours, strict=True) if len(days) == len(hours) else product(days, hours)
    alone = dict.fromkeys([*dates, *times, *(c for c in free if c.words in SURE_NAMES)])
    joined = [*([*day, hour] for day, hour in pairs), *(day for day in days if day[1:])]
    for parts in [*joined, *([column] for column in alone)]:
        # A date that never changes is no clock. One that cannot be read is, to be refused.
        if any(len(set(part.sample())) > 1 for part in parts):
            yield read_clock(parts, signals[0], options)
    for column in columns:
        is_named, is_signal = is_time(column.name), column in signals
        may_count = column is columns[0] or column.words in COUNTER_NAMES
        is_likely = column.words in TIME_NAMES if is_signal else is_named or may_count
        if is_likely and column not in alone and is_numeric(column):
            with contextlib.suppress(TermsiftError):
                clock = read_clock([column], signals[0], options).clock._replace(is_time=is_named)
                if column.words in COUNTER_NAMES or (not is_named and _rises_by_one(clock)):
                    clock = clock._replace(unit=None)
                found = ClockColumns(clock, [column])
                if _is_steady(clock, is_signal) and not (is_signal and any(found.faults)):
                    yield found


def clocks_by_signal(
    likely: list[ClockColumns], best: ClockColumns, signals: list[Column], columns: list[Column]
) -> list[ClockColumns]:
    """Each signal's clock. Of several alike, it is the one named after it, or else beside it."""
    clocks: list[ClockColumns] = []
    for found in likely if likely[1:] else ():
        stamps, last = found.clock.stamps.dropna(), found.parts[-1]
        is_alike = found.clock.is_time and stamps.dtype.kind == best.clock.stamps.dtype.kind
        is_taken = last in signals or any(last in other.parts for other in clocks)
        if is_alike and not is_taken and 2 * stamps.nunique() > len(stamps):
            clocks.append(found)
    if len(clocks) < 2:
        return [best] * len(signals)
    by_place = {columns.index(found.parts[-1]): found for found in clocks}
    apart = sorted(place for place in by_place if place - 1 not in by_place)
    come_first = min(map(columns.index, signals)) > apart[0]

    def clock_of(signal: Column) -> ClockColumns:
        for found in clocks:
            words = words_of(found.parts[-1].name.replace("(", " "))
            if signal.words and {*signal.words.split()} < {*words.split()}:
                return found
        beside = min(bisect(apart, columns.index(signal)) - come_first, len(apart) - 1)
        return by_place[apart[beside]] if apart[1:] else best

    return list(map(clock_of, signals))


def _rises_by_one(clock: Clock) -> bool:
    return clock.stamps.dtype.kind == "f" and np.median(abs(np.diff(clock.stamps))) == 1


def _is_steady(clock: Clock, is_signal: bool) -> bool:
    """Whether it mostly runs one way in equal steps. A time may be uneven, or shuffled."""
    times = elapsed(known) if len(known := clock.stamps.dropna()) else np.empty(0)
    steps = np.diff(times)
    if len(moves := steps[steps != 0]) < 2:
        return False
    if (direction := abs(np.sign(moves).mean())) < 0.6:
        return clock.is_time and bool(is_regular(np.diff(np.sort(times))).mean() > 3 / 4)
    if clock.is_time and not is_signal and direction > 0.9:
        return True
    return bool(is_regular(abs(moves if clock.is_time else steps)).mean() > 1 / 2)
