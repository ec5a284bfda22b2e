"""A store of each released format opens, whole. The archives must never be made again.

Beside each store lie its study, and its values as plain xarray read them at the time.
"""

import json
import os
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import termsift
from forked import Forked, killed_at
from small_studies import assert_same_bits, files_of
from termsift.running.agreement import agree
from termsift.study.study import load_study

ARCHIVES = sorted(Path(__file__).with_name("released_stores").glob("format-*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def folder(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_the_current_format_has_an_archive():
    current = termsift.run("hald").attrs["termsift_format"]
    assert f"format-{current}" in [archive.stem for archive in ARCHIVES]


def assert_every_value_is_read(store):
    results = termsift.open_results(store)
    expected = json.loads(store.with_suffix(".json").read_text("utf-8"))
    plain = xr.open_zarr(store, consolidated=False, chunks=None)
    for variable, values in expected.items():
        own = results["selector" if variable == "method" else variable]
        assert "method" not in own.dims
        np.testing.assert_equal(own.values.tolist(), values)
        np.testing.assert_equal(plain[variable].values.tolist(), values)
    assert termsift.verify(store) == []


def test_every_value_is_read(folder):
    for name in ("simulated", "measured"):
        assert_every_value_is_read(folder / f"{name}.zarr")


def test_it_is_analysed_and_replayed(folder):
    store = folder / "simulated.zarr"
    expected = json.loads((folder / "simulated.json").read_text("utf-8"))
    means = termsift.summary(store).measures.xs("mse", level="measure")["mean"]
    np.testing.assert_allclose(means, np.nanmean(expected["mse"], axis=-1).ravel())
    replayed = termsift.replay(folder / "measured.zarr", 2)
    stored = termsift.open_results(folder / "measured.zarr").rss[0, 2]
    assert replayed.verdict in ("identical", "changed environment")
    assert replayed.selections["ols"].rss == pytest.approx(float(stored))


def assert_old_values_are_kept(old, new):
    """But `model_size` once counted false terms that were forced, which growth mends."""
    old = old.drop_vars("model_size") if "missed" in old else old
    kept = new[list(old.data_vars)].sel({name: old[name] for name in old.dims})
    xr.testing.assert_equal(kept, old)


def assert_agrees_with_a_fresh_run(results, study, names):
    """Another machine made the archive, so the last bits may differ."""
    fresh = termsift.run(study)
    assert results.sizes == fresh.sizes
    for name in set(names) - {"seconds"}:
        assert agree(results[name].values, fresh[name].values), name


def test_it_is_continued_and_grows(folder):
    store, study = folder / "simulated.zarr", tomllib.loads((folder / "simulated.toml").read_text())
    old, before = termsift.open_results(store).load(), files_of(store)
    termsift.run(study, store)
    assert files_of(store) == before
    study["sweep"]["lags"].append(3)
    study |= {"replications": 15, "methods": study["methods"] | {"ols": {}}}
    grown = termsift.run(study, store)
    assert_old_values_are_kept(old, grown)
    assert_agrees_with_a_fresh_run(
        grown, study, [*old.data_vars, "f1", "coefficient_error", "false_discovery"]
    )
    assert_same_bits(xr.open_zarr(store, consolidated=False), grown.drop_vars("replication"))
    assert termsift.verify(store) == []


def test_it_is_repaired(folder):
    store = folder / "measured.zarr"
    old = termsift.open_results(store).load()
    (store / "rss/c/0/0").unlink()
    assert termsift.verify(store, repair=True) == [("rss/c/0/0", "missing")]
    assert termsift.verify(store) == []
    assert agree(termsift.open_results(store).rss.values, old.rss.values)


@pytest.fixture
def with_exchange(tmp_path):
    """Made by 0.1.0, with a precision, which one of its two cells has reached."""
    shutil.unpack_archive(ARCHIVES[0].with_name("exchange-format-1.zip"), tmp_path)
    return tmp_path / "out.zarr", tomllib.loads((tmp_path / "study.toml").read_text())


def test_only_the_method_that_has_changed_is_recomputed(with_exchange, monkeypatch):
    store, study = with_exchange
    old = termsift.open_results(store).load()
    method = load_study(study).experiments[0].methods["exchange"]
    monkeypatch.setattr(type(method), "revision", max(method.revision, 2))
    with pytest.raises(termsift.TermsiftError, match="with --recompute exchange, or"):
        termsift.run(study, store)
    results = termsift.run(study, store, recompute="exchange")
    others = old.drop_sel(selector="exchange")
    done = results.drop_sel(selector="exchange").isel(replication=others.replication)
    xr.testing.assert_equal(done.seconds.where(others.status == 1), others.seconds)
    assert termsift.status(store).missing == 0


@pytest.mark.skipif(os.name != "posix", reason="needs signals and process groups")
def test_a_migration_that_is_killed_loses_nothing(tmp_path):
    shutil.unpack_archive(ARCHIVES[0], tmp_path)
    start, out, study = tmp_path / "measured.zarr", tmp_path / "out", tmp_path / "measured.toml"
    old = termsift.open_results(start).load()

    def attempt(step):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(start, out)
        with Forked(killed_at, step, out, "run", study, out, replications=6) as process:
            process.wait()
            return process.output().splitlines()

    steps = attempt(None)
    names = set(files_of(out))
    switch = [i for i, path in enumerate(steps) if path.endswith("manifest.json")][-1]
    for step in [switch - 1, switch, switch + 1, *range(5, len(steps), len(steps) // 6)]:
        attempt(step)
        assert_old_values_are_kept(old, termsift.open_results(out))
        assert_old_values_are_kept(old, termsift.run(study, out, replications=6))
        assert termsift.verify(out) == []
        assert set(files_of(out)) == names


def test_it_is_archived_and_reproduced(folder):
    for name in ("simulated", "measured"):
        termsift.archive(folder / f"{name}.zarr", folder / f"{name}.zip")
        assert termsift.reproduce(folder / f"{name}.zip", sample=None).verdict != "different"


@pytest.fixture
def third_release(tmp_path):
    """Made by 0.3.0: differential equations, and a design with drawn truths and a cell left out."""
    shutil.unpack_archive(ARCHIVES[0].with_name("ode-and-design-format-2.zip"), tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "rates"), [("ode", [2 / 3, 0]), ("design", [5 / 6, 1, 0.5, 1, 0.5, 1])]
)
def test_a_store_of_the_third_release_is_read_and_analysed(third_release, name, rates):
    store = third_release / f"{name}.zarr"
    assert_every_value_is_read(store)
    recovered = termsift.summary(store).measures.xs("recovered", level="measure")
    np.testing.assert_allclose(recovered["mean"], rates)


def test_a_store_with_drawn_truths_grows(third_release):
    store, study = third_release / "design.zarr", third_release / "design.toml"
    old = termsift.open_results(store).load()
    grown = termsift.run(study, store, replications=8)
    xr.testing.assert_equal(grown[list(old.data_vars)].sel(replication=old.replication), old)
    assert grown.sizes["replication"] == 8
    assert termsift.status(store).missing == 0
