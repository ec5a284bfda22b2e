"""The clock of a time series: the order of its rows, its gaps and its separate recordings.

There is one rule. Two rows are neighbours if they are about one sampling interval apart, and lags
cross nothing else.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from termsift.tables.messages import listed
from termsift.tables.sample_time import SampleTime
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.errors import TermsiftError

TOLERANCE = 0.5  # of the interval; any more, and a late row could not be told from a lost one
NOTED_JITTER = 0.15  # months stay within this
ANOTHER_RATE = 10  # steps in a row that are all too long or too short
HOUR = 3600
# One for each common rule by which wall clocks change.
ZONES = (
    *("America/New_York", "Europe/London", "Europe/Berlin", "Europe/Athens"),
    *("Australia/Sydney", "Pacific/Auckland"),
)

Label = Callable[[int], str]


class Clock(NamedTuple):
    name: str  # for messages, such as "column 'date'"
    stamps: pd.Index  # numbers, durations or dates: one for each row
    unit: str | None = "s"  # empty if it is not known, and None for a count of the rows
    is_time: bool = True  # otherwise it may be a mere count, by which no rows are reordered


class Mends(NamedTuple):
    """How the user ignores the clock, tells recordings apart, and resamples."""

    ignore: str
    separate: str
    resample: str | None  # None if the steps may be uneven


class Placement(NamedTuple):
    places: Ints  # each row's sample, with one left vacant at every gap and border
    notes: list[str]
    sample_time: SampleTime | None
    times: Floats | None = None  # by row, if the clock is a time


def place_rows(
    clock: Clock | None, recordings: Ints, values: Floats, label: Label, mends: Mends
) -> Placement:
    """Put rows in order of time. One that repeats another's time and values gets its place.

    Args:
        recordings: a number for each row. Without a clock, each change begins a recording.
        label: names a row.
    """
    order, notes, sample_time = np.arange(len(recordings)), list[str](), None
    times = None
    kept, kinds = _without_copies(clock, recordings, values) if clock else (order, order)
    if len(kept) < len(order):
        copies = listed(np.setdiff1d(order, kept).tolist(), label)
        notes.append(f"Rows that repeat an earlier time and its values count once: {copies}.")
    is_border = np.diff(recordings[kept]) != 0
    is_gap, order = np.zeros_like(is_border), order[: len(kept)]
    if clock and len(kept) > 1:
        clock = clock._replace(stamps=clock.stamps[kept])
        reading = _Reading(clock, recordings[kept], lambda row: label(kept[row]), mends)
        is_border, is_gap, sample_time = reading.steps_found()
        order, notes = reading.order, notes + reading.notes
        times = reading.times[kinds] if sample_time else None
    if is_border.any():
        starts = listed(kept[order[1:][is_border]].tolist(), label)
        notes.append(f"There are {is_border.sum() + 1} recordings: a new one begins at {starts}.")
    places = np.empty_like(order)
    places[order] = np.cumsum(np.append(0, 1 + (is_border | is_gap)))[: len(order)]
    return Placement(places[kinds], notes, sample_time, times)


def is_regular(steps: Floats) -> Flags:
    """Which steps are about the usual one."""
    interval = _interval(steps)
    return abs(steps - interval) < TOLERANCE * interval


def elapsed(stamps: pd.Index) -> Floats:
    """The time since the first stamp, in seconds for dates and durations."""
    if stamps.dtype.kind in "mM":
        return (stamps - stamps[0]).to_numpy() / np.timedelta64(1, "s")
    values = stamps.to_numpy(np.int64 if stamps.dtype.kind in "iu" else np.float64)
    return (values - values[0]).astype(np.float64)


def _without_copies(clock: Clock, recordings: Ints, values: Floats) -> tuple[Ints, Ints]:
    """The rows to keep, and each row's place among those. Times that repeat with other values are
    no overlap of exports, and then all rows stay.
    """
    rows = np.arange(len(recordings))
    if clock.stamps.is_unique or clock.stamps.hasnans:
        return rows, rows
    kinds = pd.Series(rows).groupby([recordings, clock.stamps], sort=False).ngroup().to_numpy()
    kept = np.unique(kinds, return_index=True)[1]
    are_copies = np.array_equal(values[:, kept[kinds]], values, equal_nan=True)
    return (kept, kinds) if are_copies else (rows, rows)


def _roundest(steps: Floats) -> float:
    """The mean step, to no more digits than the jitter lets one know."""
    mean, doubt = steps.mean(), 2 * np.ptp(steps) / len(steps)
    roundings = [float(f"{mean:.{digits}g}") for digits in range(1, 13)]
    return next((r for r in roundings if abs(r - mean) <= min(doubt, mean / 100)), roundings[-1])


def _interval(steps: Floats) -> float:
    forward = steps[steps > 0]
    forward.sort()
    return float(forward[(len(forward) - 1) // 2]) if len(forward) else 0.0


class _Reading:
    """Puts the rows in order of time, and notes whatever it finds."""

    def __init__(self, clock: Clock, recordings: Ints, label: Label, mends: Mends) -> None:
        self.clock, self.recordings, self.label, self.mends = clock, recordings, label, mends
        for row in np.flatnonzero(clock.stamps.isna()).tolist():
            raise self._refusal(f"has no time that can be read in {label(row)}", "Correct it")
        self.times = elapsed(clock.stamps)
        self.order = np.argsort(recordings, kind="stable")
        self.notes: list[str] = []

    def steps_found(self) -> tuple[Flags, Flags, SampleTime | None]:
        """Which steps between the rows in `order` are borders and gaps, and the usual one."""
        if (self._steps() < 0).sum() > 3 * (self._steps() > 0).sum():
            self._reorder(self.order[::-1], "runs backwards", "reversed")
        if self.clock.stamps.dtype.kind == "M":
            self._allow_for_daylight_saving()
        if self._is_shuffled():
            self._reorder(np.lexsort((self.times, self.recordings)), "is out of order", "sorted")
        steps = self._steps()
        is_border = ~(steps >= 0)
        self._check_repeats(steps, is_border)
        is_gap = ~is_border & ~is_regular(steps) & bool(self.mends.resample)
        if self.mends.resample:
            self._check_evenness(steps, is_border, is_gap, self.mends.resample)
        if is_gap.any():
            where = listed(self.order[1:][is_gap].tolist(), self.label)
            count = "a gap" if is_gap.sum() == 1 else f"{is_gap.sum():,} gaps"
            hint = (
                f". If time stands still in the gaps, as between trading days, {self.mends.ignore}"
            )
            hint = hint if is_gap.mean() > 1 / 10 else ""
            self._note(f"has {count}, before {where}. Lags do not cross a gap{hint}")
        usual, unit = steps[~is_border & ~is_gap], self.clock.unit
        has_time = len(usual) and unit is not None
        return is_border, is_gap, SampleTime(_roundest(usual), unit or "") if has_time else None

    def _steps(self, order: Ints | None = None, times: Floats | None = None) -> Floats:
        """The time between neighbouring rows, with NaN from one named recording to the next."""
        order = self.order if order is None else order
        steps = np.diff((self.times if times is None else times)[order])
        return np.where(np.diff(self.recordings[order]) == 0, steps, np.nan)

    def _reorder(self, order: Ints, fault: str, done: str) -> None:
        if not self.clock.is_time:
            raise self._refusal(f"{fault}, and may be no time", "If it is, sort the rows by it")
        self.order = order
        self._note(f"{fault}, so the rows were {done}")

    def _is_shuffled(self) -> bool:
        """Stacked recordings go back too, but sorting would put one's rows between another's."""
        steps = self._steps()
        if not (steps < 0).any():
            return False
        closest = np.nanmin(self._steps(np.lexsort((self.times, self.recordings))))
        return bool((steps < 0).mean() > 1 / 4 or closest > TOLERANCE * _interval(steps))

    def _allow_for_daylight_saving(self) -> None:
        steps = self._steps()
        interval = _interval(steps)
        is_an_hour_off = abs(abs(steps - interval) - HOUR) < TOLERANCE * interval
        if self.clock.stamps.tz or not (is_an_hour_off & ~is_regular(steps)).any():
            return
        readings = [self.times, *self._in_zones()]
        best = max(readings, key=lambda times: is_regular(self._steps(times=times)).sum())
        if best is not self.times:
            self.times = best
            self._note("changes for daylight saving, which is no gap")

    def _in_zones(self) -> Iterator[Floats]:
        for zone in ZONES:
            try:
                local = self.clock.stamps[self.order].tz_localize(zone, ambiguous="infer")
            except Exception:  # no such time or zone exists; the error's class varies with pandas
                continue
            yield elapsed(local)[np.argsort(self.order)]

    def _check_repeats(self, steps: Floats, is_border: Flags) -> None:
        """A clock that starts again goes back most of the way. Otherwise rows overlap."""
        times, borders = self.times[self.order], np.flatnonzero(is_border)
        spans = times[borders] - times[[0, *(borders + 1)]][:-1]
        overlaps = borders[-steps[borders] < spans / 2]
        for step in np.union1d(np.flatnonzero(steps == 0), overlaps):
            before, row = map(self.label, self.order[step : step + 2])
            raise self._refusal(
                f"does not advance from {before} to {row}",
                f"Keep one row for each time, or {self.mends.separate}",
            )

    def _check_evenness(self, steps: Floats, is_border: Flags, is_gap: Flags, mend: str) -> None:
        if is_border.all():
            return
        ratios, gaps = steps[~is_border] / _interval(steps), is_gap[~is_border]
        longest = np.diff(np.flatnonzero(np.r_[True, ~gaps, True])).max() - 1
        is_early = (ratios[gaps] < 1).sum() > max(len(ratios) / 10, 2)
        if gaps.mean() > 1 / 2 or is_early or longest >= ANOTHER_RATE:
            first = self.label(self.order[1:][is_gap][0])
            raise self._refusal(
                f"is not evenly spaced: {gaps.sum():,} of its {len(gaps):,} steps are far from "
                f"the usual one, first before {first}",
                mend,
            )
        low, high = ratios[~gaps].min(), ratios[~gaps].max()
        if max(1 - low, high - 1) > NOTED_JITTER:
            self._note(f"has steps of {low:.0%} to {high:.0%} of the usual one, taken as equal")

    def _note(self, finding: str) -> None:
        self.notes.append(f"The {self.clock.name} {finding}.")

    def _refusal(self, fault: str, mend: str) -> TermsiftError:
        return TermsiftError(
            f"The {self.clock.name} {fault}. {mend}. If the rows are evenly spaced as they stand, "
            f"{self.mends.ignore}."
        )
