"""A store of each released format opens, whole. The archives must never be made again.

Beside each store lie its study, and its values as plain xarray read them at the time.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import termsift

ARCHIVES = sorted(Path(__file__).with_name("released_stores").glob("format-*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def folder(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_the_current_format_has_an_archive():
    current = termsift.run("hald").attrs["termsift_format"]
    assert f"format-{current}" in [archive.stem for archive in ARCHIVES]


def test_every_value_is_read(folder):
    for name in ("simulated", "measured"):
        results = termsift.open_results(folder / f"{name}.zarr")
        expected = json.loads((folder / f"{name}.json").read_text("utf-8"))
        plain = xr.open_zarr(folder / f"{name}.zarr", consolidated=False, chunks=None)
        for variable, values in expected.items():
            np.testing.assert_equal(results[variable].values.tolist(), values)
            np.testing.assert_equal(plain[variable].values.tolist(), values)
        assert termsift.verify(folder / f"{name}.zarr") == []


def test_it_is_analysed_and_replayed(folder):
    store = folder / "simulated.zarr"
    expected = json.loads((folder / "simulated.json").read_text("utf-8"))
    means = termsift.summary(store).measures.xs("mse", level="measure")["mean"]
    np.testing.assert_allclose(means, np.nanmean(expected["mse"], axis=-1).ravel())
    replayed = termsift.replay(folder / "measured.zarr", 2)
    stored = termsift.open_results(folder / "measured.zarr").rss[0, 2]
    assert replayed.verdict in ("identical", "changed environment")
    assert replayed.selections["ols"].rss == pytest.approx(float(stored))
