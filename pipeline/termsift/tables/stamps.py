"""Read time stamps, and find the clock in a pandas index."""

import contextlib
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from termsift.tables.clock import Clock, Mends, Placement, elapsed, is_regular, place_rows
from termsift.tables.columns import words_of
from termsift.tables.messages import row_label
from termsift.tables.sample_time import unit_named
from termsift_tasks.arrays import Floats

DAY = 86400
DATE_NAMES = ("date", "datetime", "timestamp")
SURE_NAMES = (*DATE_NAMES, "time")
UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
TIME_NAMES = {*SURE_NAMES, *UNITS, *(f"{unit}s" for unit in UNITS), "epoch", "elapsed"}
MONTHS = "january february march april may june july august september october november december"
MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS.split())
DATE = (
    r".*\b\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}(?!\d).*|\d{8}[ t]\d.*"  # a day
    r"|\d\d?[-. ]+[^\W\d]{3,9}[-. ]+\d{4}.*"  # with its month in any language
    r"|\d{4}[-/ ]?[-/mqw]\d\d?|(?:\d\d?/|q\d[- ])\d{4}"  # a week, month or quarter
    rf"|(?=.*\d).*(?<![a-z])(?:{MONTH})(?![a-z]).*"
)
FORMATS = ("ISO8601", "%b-%y", "%G-W%V-%u")  # besides those that pandas guesses
# Into the spellings that pandas reads.
RESPELLINGS = {
    r"(:\d\d),": r"\1.",
    r"(:\d\d) [A-Z]{3,4}$": r"\1",  # a zone's abbreviation
    r"^Q(\d)[- ](\d{4})$": r"\2Q\1",
    r"^(\d{4}) Q": r"\1Q",
    r"^(\d{4})M": r"\1-",
    r"^(\d{4})[- ]?W(\d+)$": r"\1-W\2-1",
}
TIME_OF_DAY = r"(?:\d+ days? )?\d+:\d\d.*"


def place_by_index(index: pd.Index, values: Floats, is_even: bool = True) -> Placement:
    """Place rows by a pandas index. In a MultiIndex, the other levels name the recordings."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    clocks = [_level_clock(level) for level in levels]
    # Dates before numbers, and then the innermost level.
    ranks = [(c.stamps.dtype.kind in "mM", c.is_time, j) for j, c in enumerate(clocks) if c]
    chosen = max(ranks)[-1] if ranks else -1
    others = [level for j, level in enumerate(levels) if j != chosen and not level.is_unique]
    recordings = (
        pd.MultiIndex.from_arrays(others).factorize()[0] if others else np.zeros(len(index), int)
    )
    mends = Mends(
        "drop it with reset_index(drop=True)",
        "pass the recordings as a list",
        "Put them on an even grid with pandas' resample" if is_even else None,
    )
    return place_rows(
        clocks[chosen], recordings, values, lambda row: row_label(row, index[row]), mends
    )


def numeric_clock(name: str, numbers: pd.Index) -> Clock:
    """A clock of numbers, whose name may give their unit, as in `time (min)` or `elapsed_ms`."""
    stamps = _compact_dates(numbers)
    if stamps.dtype.kind == "M":
        return Clock(name, stamps)
    words = re.findall(r"[^\W_]+", str(numbers.name or ""))
    # In `time_h`, h may be a signal.
    units = [unit_named(w) for w in words if w not in "hd" or f"_{w}" not in str(numbers.name)]
    return Clock(name, stamps, next(filter(None, reversed(units)), ""))


def _level_clock(level: pd.Index) -> Clock | None:
    name = "index" if level.name is None else f"index {level.name!r}"
    if isinstance(level, pd.PeriodIndex):
        return Clock(name, level.to_timestamp())
    if level.dtype.kind in "mM":
        return Clock(name, {"M": pd.DatetimeIndex, "m": pd.TimedeltaIndex}[level.dtype.kind](level))
    if level.dtype.kind in "fiu":
        clock = numeric_clock(name, level)
        if level.dtype.kind == "f" or is_time(str(level.name)):
            return clock
        # Sorting a table by its time leaves its integers in any order.
        return clock._replace(is_time=False, unit="s" if clock.stamps.dtype.kind == "M" else None)
    texts = level.astype(str).str.lower()
    is_dates = len(texts) and re.fullmatch(f"{DATE}|{TIME_OF_DAY}", str(texts[0]))
    return Clock(name, read_dates(texts)) if is_dates else None


def is_time(name: str) -> bool:
    """Whether this is a name for a time. A capital T may be a temperature."""
    return bool(
        re.match(r"t($| ?[(\[]|_m?s$|\.\d+$)", name) or TIME_NAMES & {*words_of(name).split()}
    )


def _compact_dates(numbers: pd.Index) -> pd.Index:
    """Numbers such as 20240131 and 202401 are dates, if all of them can be."""
    for parts in range(1, 6):
        form, scale = "%Y%m%d%H%M%S"[: 2 + 2 * parts], 100**parts
        if ((numbers > 1700 * scale) & (numbers < 2200 * scale)).all() and not any(numbers % 1):
            with contextlib.suppress(ValueError):
                return pd.to_datetime(numbers.astype(int).astype(str), format=form)
    return numbers


def read_dates(texts: pd.Index) -> pd.Index:
    """Read dates or durations. If 01/02 may be in January or February, the evener steps win."""
    texts = texts.str.upper()
    first = next(iter(texts.dropna()[:1]), "")
    for spelling, plain in RESPELLINGS.items():
        if re.search(spelling, first):
            texts = texts.str.replace(spelling, plain, regex=True)
            first = re.sub(spelling, plain, first)
    if re.fullmatch(r"(\d+ DAYS? )?\d+:[\d:.]+|[\d.]+ ?(M?S|MIN|H)", first):
        return _read_durations(texts.str.lower())
    is_next_day = texts.str.contains("[ T]24:00", na=False)
    if is_next_day.any():
        texts = texts.str.replace(" 24:00", " 00:00").str.replace("T24:00", "T00:00")
        first = texts.dropna()[0]
    with warnings.catch_warnings(action="ignore"):  # that a guess has the day first
        guesses = {day: guess_datetime_format(first, dayfirst=day) for day in (False, True)}
        for forms in (FORMATS[:1], (*FORMATS[1:], *guesses.values()), ["mixed"]):
            ways = [(form, day) for form in forms if form for day in (False, form == "mixed")]
            # A way that fails is slow to fail, so the first stamp is tried alone.
            ways = [way for way in ways if forms == ["mixed"] or not _dates([first], *way).hasnans]
            readings = [_dates(texts, *way) for way in dict.fromkeys(ways)]
            if not all(reading.hasnans for reading in readings):
                break
    readings = [reading + pd.to_timedelta(1 * is_next_day, "D") for reading in readings]
    if not re.search(r"\d{4}", first):
        readings = list(map(_in_one_century, readings))
    return max(readings, key=_evenness) if readings[1:] else readings[0]


def _dates(texts: pd.Index | list[str], form: str, has_day_first: bool) -> pd.Index:
    dates = pd.to_datetime(texts, format=form, dayfirst=has_day_first, utc=True, errors="coerce")
    return dates.tz_localize(None)


def _in_one_century(stamps: pd.Index) -> pd.Index:
    """Years of two digits lie as close together as they can, so 68 is followed by 69."""
    years = np.unique(stamps.dropna().year)
    if len(years) < 2 or np.diff(years).max() <= 100 - np.ptp(years):
        return stamps
    is_late = stamps.year > years[np.diff(years).argmax()]
    return stamps.where(~is_late, stamps - pd.DateOffset(years=100))


def _read_durations(texts: pd.Index) -> pd.Index:
    """Times of day are such too, and they run on past midnight."""
    texts = texts.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
    texts = texts.str.replace(r"^(\d+:\d\d\.)", r"0:\1", regex=True)
    durations = pd.to_timedelta(texts, errors="coerce")
    seconds = durations.total_seconds().to_numpy()
    if not (seconds <= DAY).all():
        return durations
    return durations + pd.to_timedelta(np.rint(np.unwrap(seconds, period=DAY) - seconds), "s")


def _evenness(stamps: pd.Index) -> tuple[int, int]:
    known = stamps.dropna().sort_values()
    return len(known), int(is_regular(np.diff(elapsed(known))).sum()) if len(known) else 0
