"""Running each cell until its measure is precise enough."""

import os

import numpy as np
import pytest

import termsift
from small_studies import assert_same_bits, narx
from termsift.store import grid
from termsift.store.reading import SELECTOR

STUDY = narx(
    replications=3000,
    sweep={"sd": [1e-3, 0.15, 0.3]},
    system__noise__sd="$sd",
    methods={"a": {"algorithm": "ols", "criterion": "ebic"}, "b": {"algorithm": "dma"}},
    precision={"measure": "recovered", "standard_error": 0.02},
)


def counts(results):
    return results.status.isin([1, 2]).sum("replication").values


def test_each_cell_stops_with_all_its_methods_soon_after_it_is_precise():
    results = termsift.run(STUDY)
    stops = counts(results)
    assert (stops[:, 0] == stops[:, 1]).all()
    assert len(set(stops[:, 0])) > 1
    errors = (results.recovered.std("replication", ddof=1) / np.sqrt(stops)).max(SELECTOR)
    assert ((errors > 0.016) & (errors <= 0.02)).all()
    assert ((results.status == 4).sum("replication") == 3000 - stops).all()
    fixed = termsift.run({key: STUDY[key] for key in STUDY if key != "precision"})
    np.testing.assert_array_equal(results.rss, fixed.rss.where(results.status == 1))


def test_the_stops_depend_on_neither_workers_chunks_nor_resuming(tmp_path, monkeypatch):
    reference = termsift.run(STUDY, workers=1)
    monkeypatch.setattr(grid, "CHUNK_BYTES", 2e5)
    capped = termsift.run(STUDY, tmp_path / "a.zarr", replications=333, workers=2)
    assert counts(capped).max() == 333
    assert_same_bits(termsift.run(STUDY, tmp_path / "a.zarr", workers=2), reference)


@pytest.mark.parametrize("error", [0.005, 0.001])
def test_a_rate_of_zero_is_not_precise_after_a_few_runs(error):
    precision = {"standard_error": error, "at_least": 10}
    results = termsift.run(narx(replications=9000, candidates__degree=1, precision=precision))
    assert results.recovered.max() == 0
    assert 1 / error < counts(results).item() < 2 / error


def test_a_users_own_measure_sets_the_stop():
    def level(data, truth, model):
        return data.y.mean() - 1

    own = {"level": {"function": level, "isolated": False}}
    precision = {"measure": "level", "standard_error": 0.002, "at_least": 10}
    results = termsift.run(narx(replications=3000, measures=own, precision=precision))
    row = termsift.summary(results).measures.xs("level", level="measure").iloc[0]
    assert 10 < row["count"] == counts(results).item() < 3000
    assert 0.0015 < row["se"] <= 0.002


def test_the_workers_processes_last_from_one_checkpoint_to_the_next():
    def process(data, truth, model):
        return os.getpid()

    own = {"process": {"function": process, "isolated": False}}
    precision = {"measure": "mse", "standard_error": 1e-9, "at_least": 10}
    results = termsift.run(narx(replications=40, measures=own, precision=precision), workers=2)
    assert len(set(results.process.values.ravel()) - {os.getpid()}) in (1, 2)
