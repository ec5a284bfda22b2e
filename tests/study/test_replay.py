"""Replay agrees with a sound store, and tells damage from a changed environment."""

import pandas as pd
import pytest
import zarr

import termsift
from small_studies import command, narx
from termsift.running import agreement
from termsift.store import environment as software

STUDY = narx(
    sweep={"sd": [0.1, 0.2], "lags": [1, 2]},
    system__noise__sd="$sd",
    candidates__input_lags="$lags",
    methods={name: {} for name in ("fsp", "ga", "exchange")},
)
CELL = {"sd": 0.2, "lags": 1}


@pytest.fixture
def store(tmp_path):
    termsift.run(STUDY, tmp_path / "a.zarr")
    return tmp_path / "a.zarr"


def test_a_sound_store(store):
    replayed = termsift.replay(store, 17, CELL)
    stored = termsift.open_results(store).sel(CELL).isel(replication=17)
    assert replayed.verdict == "identical"
    assert [s.rss for s in replayed.selections.values()] == stored.rss.values.tolist()
    cell = ("--cell", "sd=0.2", "--cell", "lags=1", "--data", store.with_name("data.csv"))
    shown = command("replay", store, "--replication", 17, *cell).stdout
    for part in ("fsp: steps", "ga: improvements", "exchange: the model", "bit for bit"):
        assert part in shown
    saved = pd.read_csv(store.with_name("data.csv"), index_col="t")
    pd.testing.assert_frame_equal(saved, replayed.data)


def test_altered_numbers_are_damage(store):
    zarr.open_array(store / "rss")[1, 0, 0, 17] *= 1 + 1e-15
    assert termsift.replay(store, 17, CELL).verdict == "damaged"


def rounding_differently(*arguments, compute=agreement.run_replications):
    results = compute(*arguments)
    return results | {"rss": results["rss"] * (1 + 1e-15)}


def test_other_numbers_are_put_down_to_the_environment_only_if_it_changed(store, monkeypatch):
    monkeypatch.setattr(agreement, "run_replications", rounding_differently)
    assert termsift.replay(store, 17, CELL).verdict == "damaged"
    newer = software.environment() | {"numba": "9.9"}
    monkeypatch.setattr(software, "environment", lambda: newer)
    replayed = termsift.replay(store, 17, CELL)
    assert replayed.verdict == "changed environment"
    assert "differs in rss" in replayed.explanation
    assert "and is 9.9" in replayed.explanation


@pytest.mark.parametrize("setting", ["NUMBA_CPU_NAME", "NPY_DISABLE_CPU_FEATURES"])
def test_code_for_another_cpu_is_another_environment(tmp_path, monkeypatch, setting):
    with monkeypatch.context() as then:
        then.setenv(setting, "generic")
        then.setattr(software, "environment", software.environment.__wrapped__)
        termsift.run(narx(replications=2), tmp_path)
    monkeypatch.setattr(agreement, "run_replications", rounding_differently)
    replayed = termsift.replay(tmp_path)
    assert replayed.verdict == "changed environment"
    assert f"{setting}=generic" in replayed.explanation


def test_a_store_of_measured_data_needs_no_file(tmp_path):
    (tmp_path / "d.csv").write_text("y,a\n" + "".join(f"{i * i % 7},{i}\n" for i in range(30)))
    study = {"data": {"file": tmp_path / "d.csv", "output": "y"}, "methods": {"ols": {}}}
    termsift.run(study, tmp_path / "a.zarr", replications=5)
    (tmp_path / "d.csv").unlink()
    assert termsift.replay(tmp_path / "a.zarr", 3).verdict == "identical"


@pytest.mark.parametrize(
    ("replication", "cell", "message"),
    [
        (60, CELL, "0 to 59"),
        (0, {"sd": 0.1}, "give lags a value"),
        (0, CELL | {"sd": 3}, "0.1, 0.2"),
    ],
)
def test_a_replication_that_is_not_there(store, replication, cell, message):
    with pytest.raises(termsift.TermsiftError, match=message):
        termsift.replay(store, replication, cell)


def test_saved_data_replace_no_file(store):
    kept = store.with_name("data.csv")
    kept.write_text("measurements")
    refused = command("replay", store, "--cell", "sd=0.2", "--cell", "lags=1", "--data", kept)
    assert "exists already" in refused.stderr
    assert kept.read_text() == "measurements"
