"""Put signals that were logged each at its own times onto one clock."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from termsift.tables.clock import Clock, elapsed, is_regular
from termsift.tables.messages import option
from termsift.tables.sample_time import SampleTime
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.errors import TermsiftError

# The share of regular steps from which a signal is periodic, and else it was logged on change.
# Wrongly holding an output invents dynamics, and wrongly not holding an input loses it.
PERIODIC_OUTPUT, PERIODIC_INPUT = 0.6, 0.9
LATENESS = 0.1  # of a step, by which a change's stamp may be late
OUTAGE = 100  # times the usual wait for any reading
MOST_SAMPLES = 20_000_000


class Log(NamedTuple):
    """One signal's readings, of which NaN is one that is known to be bad."""

    name: str
    clock: Clock
    values: Floats
    recordings: Ints
    rows: Ints

    def part(self, kept: Flags) -> Log:
        clock = self.clock._replace(stamps=self.clock.stamps[kept])
        return Log(self.name, clock, self.values[kept], self.recordings[kept], self.rows[kept])


def on_one_clock(logs: list[Log], outputs: int, step: SampleTime | None) -> pd.DataFrame:
    """A column for each signal, by recording and time: every time, or those of a grid."""
    readings = pd.concat(map(_readings, logs), keys=range(len(logs)), names=["signal"])
    if step is None:
        return readings.unstack("signal")
    unit = logs[0].clock.unit or ""
    if any((log.clock.unit or "") != unit for log in logs):
        raise TermsiftError("The signals' clocks have different units. Give them one.")
    if not unit and step.unit not in ("", "s"):
        raise TermsiftError(
            f"The {logs[0].clock.name} names no unit, so {step} means nothing on it. Give a plain "
            f"number of its units to {option('resample')}."
        )
    parts = readings.reset_index().sort_values(["time", "signal"]).groupby("recording")
    grids = {key: _resampled(part, outputs, step.in_unit(unit)) for key, part in parts}
    return pd.concat(grids).reindex(columns=range(len(logs)))


def is_intermittent(is_known: Flags, is_output_known: Flags) -> bool:
    """Whether a signal has single values here and there, and none beside most of the output's."""
    stretches = np.count_nonzero(np.diff(is_known, prepend=False) & is_known)
    is_rare = (is_known & is_output_known).sum() <= 0.55 * is_output_known.sum()
    return bool(is_rare and stretches > 1 and is_known.sum() < 3 * stretches)


def check_one_rate(names: tuple[str, ...], values: Floats, outputs: int) -> None:
    """Refuse a signal that was logged at a lower rate than the output, or on change."""
    is_known = ~np.isnan(values)
    is_needed = is_known[0] if outputs else np.ones_like(is_known[0])
    for signal in np.flatnonzero(is_known.mean(axis=1) < 0.9):
        known = values[signal, is_known[signal]]
        # A signal of a few levels that was merely lost now and then would sometimes repeat.
        never_repeats = len(known) > max(30, 5 * len(np.unique(known))) and np.diff(known).all()
        if never_repeats or (signal >= outputs and is_intermittent(is_known[signal], is_needed)):
            raise TermsiftError(
                f"{names[signal]!r} has a value in only {len(known):,} of {values.shape[1]:,} "
                "rows, as if it was logged on change or at other times. Give the step of one grid "
                f"with {option('resample', 'STEP')}, or name the inputs without it."
            )


def _readings(log: Log) -> pd.Series:
    """A signal's values by recording and time. A reading that was exported twice counts once."""
    if np.isnan(log.values).all():
        raise TermsiftError(f"{log.name!r} has no values. Choose another.")
    for row in log.rows[log.clock.stamps.isna()]:
        raise TermsiftError(
            f"The {log.clock.name} has no time that can be read in row {row}. Correct it."
        )
    columns = {"recording": log.recordings, "time": log.clock.stamps, "value": log.values}
    table = pd.DataFrame(columns).drop_duplicates()
    for place in table.index[table.duplicated(["recording", "time"])]:
        raise TermsiftError(
            f"{log.name!r} has a second value for {table.time[place]} in row {log.rows[place]}. "
            "Keep one, export times in UTC if the clocks went back, or name the recordings' column "
            f"with {option('recordings')}."
        )
    return table.set_index(["recording", "time"])["value"]


def _resampled(readings: pd.DataFrame, outputs: int, step: float) -> pd.DataFrame:
    """One recording on a grid that passes through the output's first reading."""
    first = int(readings["signal"].to_numpy().argmin())
    seconds = elapsed(pd.Index(readings["time"]))
    ticks = (seconds - seconds[first]) / step
    waits = np.diff(moments := np.unique(ticks))
    if np.ptp(ticks) > MOST_SAMPLES or (outputs and len(waits) and waits.min() > 2):
        raise TermsiftError(
            f"A step of {step:g} makes {np.ptp(ticks):,.0f} samples of {len(moments):,} times. "
            f"Give a longer one to {option('resample')}."
        )
    grid = np.arange(round(ticks[0]), round(ticks[-1]) + 1, dtype=np.float64)
    by_signal = pd.Series(readings["value"].to_numpy(), ticks).groupby(
        readings["signal"].to_numpy()
    )
    table = pd.DataFrame({j: _on_grid(log, grid, j < outputs) for j, log in by_signal})
    for outage in (
        np.flatnonzero(waits > OUTAGE * np.maximum(np.median(waits), 1)) if len(waits) else ()
    ):
        table[(grid > moments[outage] + 0.5) & (grid < moments[outage + 1] - 0.5)] = np.nan
    kept = slice(table.first_valid_index(), table.last_valid_index())
    table, origin = table.loc[kept], readings["time"].iloc[first]
    offsets = grid[table.index] * step
    if readings["time"].dtype.kind in "mM":
        return table.set_axis(origin + pd.to_timedelta(offsets, "s").round("ns"))
    return table.set_axis((origin + offsets).round(6 - int(np.log10(step))))


def _on_grid(readings: pd.Series, grid: Floats, is_output: bool) -> Floats:
    """One signal's values on the grid, from readings whose index is their time in its steps."""
    ticks = readings.index.to_numpy()
    waits, share = np.diff(ticks), PERIODIC_OUTPUT if is_output else PERIODIC_INPUT
    if len(waits) < 10 or is_regular(waits).mean() < share:
        return readings.reindex(grid + LATENESS, method="ffill").to_numpy()
    period, turn = float(np.median(waits)), np.exp(2j * np.pi * ticks).mean()
    # Readings halfway between two samples must all go to the same side.
    phase = np.angle(turn) / (2 * np.pi) if abs(turn) > 0.5 else 0
    steps = readings.groupby(np.floor(ticks - phase + min(period, 1) / 2))
    if is_output:
        return steps.first().reindex(grid).to_numpy()
    held = max(round(1.25 * period) - 1, 0)
    return steps.mean().reindex(grid, method="ffill", tolerance=held).to_numpy()
