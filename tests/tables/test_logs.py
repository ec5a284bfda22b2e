"""Logs as historians write them give the clean series, or are refused with the option to use."""

import numpy as np
import pandas as pd
import pytest

from termsift import TermsiftError
from termsift.settings import build
from termsift.study.study import load_study
from termsift.tables.options import TableOptions
from termsift.tables.reader import read_data

N = 200
RNG = np.random.default_rng(0)
Y, U = VALUES = RNG.normal(size=(2, N))
TIMES = pd.date_range("2024-05-01 08:00:03", periods=N, freq="10s")
WIDE = pd.DataFrame({"time": TIMES, "u": U, "y": Y})
LONG = WIDE.melt("time", var_name="tag")
STEPS = np.repeat(np.resize([20.0, 35, 50], 40), RNG.integers(1, 15, 40))[:N]
CHANGES = np.where(np.diff(STEPS, prepend=0) != 0, STEPS, np.nan)


@pytest.fixture(params=["frame", "csv"])
def read(request, tmp_path):
    def read(table, output="y", inputs=None, **options):
        table = pd.DataFrame(table).reset_index(drop=True)
        if request.param == "csv":
            table.to_csv(tmp_path / "t.csv", index=False)
            table = tmp_path / "t.csv"
        return read_data(table, output, inputs, build(TableOptions, options))

    return read


LONG_FORMS = {
    "by tag": LONG,
    "by time": LONG.sort_values("time"),
    "shuffled": LONG.sample(frac=1, random_state=0),
    "exported twice": pd.concat([LONG, LONG[150:]]),
    "with a quality": LONG.assign(quality=192, unit="bar"),
    "with a state": pd.concat([LONG, LONG[:N].assign(tag="pump", value="running")]),
    "in capitals": LONG.assign(tag=LONG.tag.str.upper()).rename(columns=str.title),
    "in seconds": LONG.assign(time=np.tile(np.arange(N) * 10, 2)),
}


@pytest.mark.parametrize("form", LONG_FORMS)
def test_a_long_log_needs_tags(read, form):
    for output in ("value", "y"):
        with pytest.raises(TermsiftError, match="--tags"):
            read(LONG_FORMS[form], output)
    for grid in ({}, {"resample": "10s"}):
        signals = read(LONG_FORMS[form], tags="tag", **grid)
        np.testing.assert_array_equal(signals.values, VALUES)
        assert signals.sample_time.step == 10


def test_a_bad_reading_is_missing(read):
    log = LONG.assign(Quality=np.where(np.arange(2 * N) == N + 7, "Bad: comms", "Good"))
    np.testing.assert_array_equal(
        read(log, tags="tag").values[0], np.where(np.r_[:N] == 7, np.nan, Y)
    )


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LONG, {"output": "z"}, "Unknown tag 'z'"),
        (LONG.rename(columns={"value": "a"}).assign(b=0.5), {}, "'a', 'b'.*--tag-values"),
        (pd.concat([LONG, LONG[-1:].assign(value=9)]), {}, "'y' has a second value for 2024"),
        (LONG.drop(columns="time"), {}, "need a clock"),
        (LONG, {"resample": "soon"}, "resample = 'soon' is not valid"),
        (LONG, {"resample": "0s"}, "resample = '0s' is not valid"),
        (LONG, {"resample": "1ms"}, "Give a longer one"),
        (LONG_FORMS["in seconds"], {"resample": "1min"}, "names no unit"),
    ],
)
def test_mistakes_are_named(read, table, options, message):
    with pytest.raises(TermsiftError, match=message):
        read(table, tags="tag", **options)


@pytest.mark.parametrize("lag", [0, 2.5, 5])
def test_tags_with_their_own_jitter_need_a_grid(read, lag):
    seconds = RNG.uniform(-1, 1, 2 * N) + lag * (LONG.tag == "u") * 0.96
    log = LONG.assign(time=LONG.time + pd.to_timedelta(seconds, "s").dt.round("ms"))
    with pytest.raises(TermsiftError, match="--resample"):
        read(log, tags="tag")
    y, u = read(log, tags="tag", resample="10s").values
    np.testing.assert_array_equal([y[~np.isnan(y)], u[~np.isnan(u)]], VALUES)


@pytest.mark.parametrize("inputs", [None, ["u"]])
def test_an_input_that_was_logged_on_change_is_held(read, inputs):
    with pytest.raises(TermsiftError, match=r"'u' has a value in only .* --resample"):
        read(WIDE.assign(u=CHANGES), inputs=inputs)
    signals = read(WIDE.assign(u=CHANGES), inputs=inputs, resample="10s")
    np.testing.assert_array_equal(signals.values, [Y, STEPS])


def test_a_binary_input_that_changes_in_most_rows_is_not_taken_for_a_lossy_one(read):
    changes = RNG.random(N) < 0.7
    levels = np.cumsum(changes | (np.r_[:N] == 0)) % 2
    table = WIDE.assign(u=np.where(np.diff(levels, prepend=0) != 0, levels, np.nan))
    with pytest.raises(TermsiftError, match="--resample"):
        read(table)
    np.testing.assert_array_equal(read(table, resample="10s").values, [Y, levels])
    assert read(WIDE.assign(u=np.where(changes, U > 0, np.nan))).names == ("y", "u")


def test_a_faster_input_is_averaged_and_an_output_is_never_made_up(read):
    by_minute = WIDE.set_index("time").resample("1min", origin="start")
    expected = [by_minute.y.first(), by_minute.u.mean()]
    np.testing.assert_allclose(read(WIDE, resample="1min").values, expected)
    slow = np.where(np.r_[:N] % 4 == 0, Y, np.nan)
    np.testing.assert_array_equal(read(WIDE.assign(y=slow), resample="10s").values, [slow, U])


def test_nothing_is_held_across_an_outage(read):
    times = TIMES + pd.to_timedelta(np.where(np.r_[:N] < 100, 0, 5000), "s")
    values = read(WIDE.assign(time=times, u=CHANGES), resample="10s").values
    np.testing.assert_array_equal(values, np.insert([Y, STEPS], [100] * 500, np.nan, axis=1))


@pytest.mark.parametrize(
    "header",
    [
        ["time_u", "u", "time_y", "y"],
        ["time", "u", "time", "y"],
        ["u", "t (s)", "y", "time (s)"],
        ["time_u", "time_y", "u", "y"],
    ],
    ids=",".join,
)
@pytest.mark.parametrize("clock", [np.arange(N + 3) / 10, pd.date_range("2024", periods=N + 3)])
def test_signals_with_their_own_clocks_are_not_paired_by_row(read, header, clock):
    def table(shift):
        clocks = iter([clock[:N], clock[shift : N + shift]])
        columns = [{"u": U, "y": Y}[name] if name in "uy" else next(clocks) for name in header]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(header, axis=1)

    np.testing.assert_array_equal(read(table(0)).values, VALUES)
    with pytest.raises(TermsiftError, match=r"'y' has the clock in .* --resample"):
        read(table(3))
    values = read(table(3), resample="1d" if clock.dtype.kind == "M" else 0.1).values
    np.testing.assert_array_equal(values, [np.r_[[np.nan] * 3, Y], np.r_[U, [np.nan] * 3]])


@pytest.mark.parametrize("seconds", [np.r_[0:150, 150:400:5], RNG.exponential(size=N).cumsum()])
def test_a_rate_that_changes_is_refused(read, seconds):
    with pytest.raises(TermsiftError, match=r"not evenly spaced.*--resample"):
        read({"t": seconds, "u": U, "y": Y})


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], [7, 3, 12, 9], list("abcd")])
def test_a_column_that_is_called_a_run_names_the_recordings(read, labels):
    for name in ("run", "Trial No", "batch_id"):
        signals = read({name: np.repeat(labels, 50), "u": U, "y": Y})
        np.testing.assert_array_equal(signals.values, np.insert(VALUES, [50, 100, 150], np.nan, 1))


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], list("abcd")])
def test_other_blocks_may_be_recordings(read, labels):
    table = {"u": U, "y": Y, "Versuch": np.repeat(labels, 50)}
    with pytest.raises(TermsiftError, match="--recordings Versuch"):
        read(table)
    np.testing.assert_array_equal(read(table, recordings="none").values[:2], VALUES)


def test_a_switch_and_a_staircase_are_inputs(read):
    table = {"run": np.repeat([0, 1], 100), "level": np.repeat([10, 20, 30, 40], 50), "y": Y}
    assert read(table).names == ("y", "run", "level")


def test_a_study_takes_tags_and_a_grid():
    log = WIDE.assign(u=CHANGES).melt("time", var_name="tag").dropna().reset_index(drop=True)
    data = {"file": log, "output": "y", "tags": "tag", "resample": "10s"}
    candidates = {"family": "polynomial", "output_lags": 1, "input_lags": 1, "degree": 1}
    study = load_study({"data": data, "candidates": candidates, "methods": {"ols": {}}})
    np.testing.assert_array_equal(study.experiments[0].source.values, [Y, STEPS])
