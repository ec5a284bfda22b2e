"""A file's clock and a pandas index give the same order, gaps and recordings, or are refused."""

import numpy as np
import pandas as pd
import pytest

import termsift
from termsift import TermsiftError
from termsift.study.study import load_study
from termsift.tables.options import TableOptions
from termsift.tables.reader import read_data
from termsift.tables.signals import as_signals

N = 120
RNG = np.random.default_rng(0)
Y, U = VALUES = RNG.normal(size=(2, N))
DAYS = pd.date_range("2023-12-20", periods=N)
AUTUMN = pd.date_range("2024-10-25", periods=N, freq="h", tz="Europe/Berlin")
SPRING = pd.date_range("2024-03-09", periods=N, freq="30min", tz="America/Chicago")
CLOCKS = {
    "seconds": np.arange(N) / 10,
    "jitter": np.arange(N) + RNG.uniform(-0.2, 0.2, N),
    "nanoseconds": 1_700_000_000 * 10**9 + np.arange(N) * 10**6,
    "durations": pd.to_timedelta(np.arange(N), "s"),
    "past midnight": pd.date_range("2024-01-01 22:00", periods=N, freq="5min").strftime("%H:%M"),
    "days": DAYS,
    "day first": DAYS.strftime("%d.%m.%Y"),
    "month first": DAYS.strftime("%m/%d/%y"),
    "month named": DAYS.strftime("%d %b %Y"),
    "compact": DAYS.strftime("%Y%m%d").astype(int),
    "months": pd.date_range("2001-01-31", periods=N, freq="ME"),
    "firsts of months": pd.date_range("2001", periods=N, freq="MS").strftime("%d/%m/%Y"),
    "quarters": pd.period_range("1990Q1", periods=N, freq="Q"),
    "spelt quarters": pd.period_range("1990Q1", periods=N, freq="Q").strftime("Q%q %Y"),
    "weeks": pd.date_range("2019", periods=N, freq="W").strftime("%G-W%V"),
    "zone by name": AUTUMN.strftime("%Y-%m-%d %H:%M:%S %Z"),
    "arrow": DAYS.astype("timestamp[ns][pyarrow]"),
    "zoned": AUTUMN,
    "autumn": AUTUMN.tz_localize(None),
    "spring": SPRING.tz_localize(None),
}


def table_with(clock):
    return pd.DataFrame({"y": Y, "u": U}, pd.Index(clock, name="time"))


@pytest.fixture(params=["file", "index"])
def read(request, tmp_path):
    def read(table):
        if request.param == "index":
            return as_signals(table[["u"]], table["y"])
        table.to_csv(tmp_path / "t.csv")
        return read_data(tmp_path / "t.csv", "y", None, TableOptions())

    return read


def with_breaks(values, before):
    return np.insert(values, before, np.nan, axis=1)


@pytest.mark.parametrize("clock", CLOCKS)
def test_real_clocks_have_no_gaps_but_those_of_lost_rows(read, clock):
    table = table_with(CLOCKS[clock])
    np.testing.assert_array_equal(read(table).values, VALUES)
    newest_first = read(table[::-1])
    np.testing.assert_array_equal(newest_first.values, VALUES)
    np.testing.assert_array_equal(newest_first.by_row(Y), Y[::-1])
    assert "reversed" in " ".join(newest_first.notes)
    kept = np.delete(np.arange(N), [10, 80, 81, 82])
    holey = read(table.iloc[kept])
    np.testing.assert_array_equal(holey.values, with_breaks(VALUES[:, kept], [10, 79]))
    assert "2 gaps" in " ".join(holey.notes)


@pytest.mark.parametrize("clock", ["seconds", "days", "day first"])
def test_rows_in_any_order_are_sorted(read, clock):
    for order in (np.random.default_rng(1).permutation(N), np.roll(np.arange(N), 30)):
        signals = read(table_with(CLOCKS[clock]).iloc[order])
        np.testing.assert_array_equal(signals.values, VALUES)
        np.testing.assert_array_equal(signals.by_row(Y), Y[order])


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_a_clock_that_starts_again_begins_a_recording(read, jitter):
    clock = np.r_[0:70, 0:10, 2:42] + np.random.default_rng(2).normal(0, jitter, N)
    signals = read(table_with(clock))
    np.testing.assert_array_equal(signals.values, with_breaks(VALUES, [70, 80]))
    assert "3 recordings" in " ".join(signals.notes)


@pytest.mark.parametrize(
    ("clock", "message"),
    [
        (np.r_[0:50, 49:119], r"does not advance from row \d+ \(49\) to row \d+ \(49\)"),
        (np.r_[0:50, 45:115], r"does not advance from row \d+ \(49\) to row \d+ \(45\)"),
        (DAYS[:60].repeat(2), "does not advance"),
        (RNG.exponential(size=N).cumsum(), "not evenly spaced"),
        (DAYS.where(np.arange(N) != 7), "no time that can be read in row"),
    ],
)
def test_a_clock_that_makes_no_sense_is_refused(read, clock, message):
    with pytest.raises(TermsiftError, match=message):
        read(table_with(clock))


def test_dates_in_another_language_are_refused_and_not_passed_over():
    table = {"Datum": DAYS.strftime("%d. %b %Y").str.replace("Dec", "Dez"), "u": U, "y": Y}
    with pytest.raises(TermsiftError, match=r"no time that can be read in row 1 \(20. Dez"):
        read_data(table, "y", ["u"], TableOptions())


def test_the_clock_can_be_ignored():
    signals = read_data(table_with(np.r_[:N] // 2), "y", None, TableOptions(time=("none",)))
    np.testing.assert_array_equal(signals.values, VALUES)


def test_a_mere_count_shows_gaps_but_reorders_nothing(read):
    table = table_with(range(N)).reset_index(drop=True)
    holey = with_breaks(np.delete(VALUES, 5, axis=1), [5])
    np.testing.assert_array_equal(read(table.drop(5)).values, holey)
    with pytest.raises(TermsiftError, match="runs backwards, and may be no time"):
        read(table[::-1])


def test_a_saved_index_does_not_overrule_the_time():
    table = table_with(DAYS).reset_index().set_axis(np.arange(N)[::-1])
    np.testing.assert_array_equal(read_data(table, "y", None, TableOptions()).values, VALUES)
    with pytest.raises(TermsiftError, match="does not advance"):
        read_data(table.assign(time=DAYS[:60].repeat(2)), "y", None, TableOptions())


def test_recordings_are_named_by_a_column_or_a_level():
    table = table_with(DAYS[:60].repeat(2)).assign(site=["a", "b"] * 60)
    expected = with_breaks(np.hstack([VALUES[:, ::2], VALUES[:, 1::2]]), [60])
    signals = read_data(table, "y", None, TableOptions(recordings="Site"))
    np.testing.assert_array_equal(signals.values, expected)
    table = table.set_index("site", append=True)
    np.testing.assert_array_equal(as_signals(table["u"], table["y"]).values, expected)
    runs = {"run": np.r_[:N] // 50, "y": Y, "u": U}
    signals = read_data(runs, "y", None, TableOptions(recordings="run"))
    np.testing.assert_array_equal(signals.values, with_breaks(VALUES, [50, 100]))


MONTHS = pd.date_range("2001", periods=N, freq="MS")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "clock",
    [
        {"Date": AUTUMN.date, "Time": AUTUMN.time},
        {"date": AUTUMN.strftime("%d/%m/%Y"), "hour": AUTUMN.hour},
        {"Year": MONTHS.year, "Month": MONTHS.month},
        {"year": MONTHS.year, "month": MONTHS.month_name()},
        {"period": MONTHS.strftime("%b-%y")},
        {"Zeit": np.arange(N) * 0.5},
        {"calibrated": "2020-01-01", "t [s]": np.arange(N) * 0.5},
    ],
    ids=" ".join,
)
def test_the_clock_is_found_among_the_columns(tmp_path, clock, suffix):
    table, path = pd.DataFrame({**clock, "u": U, "y": Y}).drop(100), tmp_path / f"t.{suffix}"
    (table.to_csv if suffix == "csv" else table.to_excel)(path, index=False)
    signals = read_data(path, "y", None, TableOptions())
    expected = with_breaks(np.delete(VALUES, 100, axis=1), [100])
    np.testing.assert_allclose(signals.values, expected, rtol=1e-14)
    assert signals.label(101).startswith("row 102 (")


def test_a_signal_that_falls_steadily_is_no_clock():
    ramp = np.linspace(80, 20, N)
    for name in ("T", "t", "level"):
        signals = read_data({name: ramp, "y": Y}, "y", [name], TableOptions())
        np.testing.assert_array_equal(signals.values, [Y, ramp])
    signals = read_data({"y": Y, "T": ramp, "dwell time": abs(U)}, "y", None, TableOptions())
    np.testing.assert_array_equal(signals.values, [Y, ramp, abs(U)])


def test_a_table_without_lags_keeps_its_rows():
    table = table_with(DAYS[:60].repeat(2)[::-1])
    signals = read_data(table, "y", None, TableOptions(), is_series=False)
    np.testing.assert_array_equal(signals.values, VALUES)


def test_a_run_says_what_it_found_in_its_data(capsys):
    data = {"file": table_with(DAYS).drop(DAYS[50]).assign(site="a"), "output": "y"}
    candidates = {"family": "polynomial", "output_lags": 1, "input_lags": 1, "degree": 1}
    termsift.run({"data": data, "candidates": candidates, "methods": {"ols": {}}}, replications=1)
    said = capsys.readouterr().err
    assert "'site' (text" in said
    assert "has a gap, before row 51" in said


def test_a_studys_rows_are_those_of_its_table():
    data = {"file": table_with(DAYS).drop(DAYS[115])[::-1], "output": "y", "rows": [1, 50]}
    candidates = {"family": "polynomial", "output_lags": 1, "input_lags": 1, "degree": 1}
    study = load_study({"data": data, "candidates": candidates, "methods": {"ols": {}}})
    expected = np.where(np.arange(N) == 115, np.nan, VALUES)[:, 69:]
    np.testing.assert_array_equal(study.experiments[0].source.values, expected)


def test_weekends_are_gaps(read):
    signals = read(table_with(pd.bdate_range("2024-01-01", periods=N)))
    np.testing.assert_array_equal(signals.values, with_breaks(VALUES, range(5, N, 5)))
    assert "trading days" in " ".join(signals.notes)


@pytest.mark.parametrize("form", ["%b-%y", "%m/%d/%y", "%d.%m.%y", "%d %B %y"])
@pytest.mark.parametrize("first", ["1962", "1995", "1972"])
def test_years_of_two_digits_run_on(read, form, first):
    table = table_with(pd.date_range(first, periods=N, freq="MS").strftime(form))
    for rows in (table, table[::-1]):
        np.testing.assert_array_equal(read(rows).values, VALUES)


@pytest.mark.parametrize("form", ["%Y-%m-%d {}:00:00", "%Y-%m-%dT{}:00", "%d.%m.%Y {}:00", "{}:00"])
def test_a_day_may_end_at_24(read, form):
    hours = pd.date_range("2024-02-27", periods=N, freq="h")
    signals = read(
        table_with([hour.strftime(form).format(f"{hour.hour + 1:02}") for hour in hours])
    )
    np.testing.assert_array_equal(signals.values, VALUES)
