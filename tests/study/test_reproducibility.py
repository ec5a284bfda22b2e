"""A replication's numbers depend on the seed and its own number, and on nothing else."""

import numpy as np
import pytest
import xarray as xr

import termsift
from small_studies import assert_same_bits, narx
from termsift.running import schedulers
from termsift.store import grid
from termsift_tasks.replication import batches

METHODS = {
    "forward": {"algorithm": "fsp"},
    "genetic": {"algorithm": "ga"},
    "swaps": {"algorithm": "exchange"},
}
STUDY = narx(
    replications=100,
    sweep={"sd": [0.05, 0.3], "lags": [2, 3]},
    system__noise={"distribution": "normal", "sd": "$sd", "filter": {"denominator": [1, -0.3]}},
    candidates__input_lags="$lags",
    methods=METHODS,
    validation={"samples": 50},
)


@pytest.fixture(scope="module")
def reference():
    return termsift.run(STUDY, workers=1)


def test_two_threads_and_a_store_on_disk(reference, tmp_path):
    assert (reference.status == 1).mean() > 0.9
    assert_same_bits(termsift.run(STUDY, tmp_path / "a.zarr", workers=2), reference)


def test_a_distributed_cluster_of_processes(reference, tmp_path):
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **loopback) as cluster, Client(cluster) as client:
        assert_same_bits(termsift.run(STUDY, client=client), reference)
        assert_same_bits(termsift.run(STUDY, tmp_path / "a.zarr", client=client), reference)


@pytest.mark.parametrize(("batch", "block", "chunk"), [(1, 1e-2, 2e5), (5_000, 1e-4, 6e4)])
def test_other_sizes_of_batch_block_and_chunk(reference, monkeypatch, batch, block, chunk):
    monkeypatch.setattr(batches, "BATCH_VALUES", batch)
    monkeypatch.setattr(schedulers, "BLOCK_SECONDS", block)
    monkeypatch.setattr(grid, "CHUNK_BYTES", chunk)
    assert_same_bits(termsift.run(STUDY, workers=2), reference)


def test_more_methods_and_sweep_values_in_another_order(reference):
    methods = {"extra": {"algorithm": "dma"}, **dict(reversed(METHODS.items()))}
    sweep = {"lags": [4, 3, 2], "sd": [0.3, 0.1, 0.05]}
    larger = termsift.run({**STUDY, "methods": methods, "sweep": sweep})
    shared = larger.sel({name: reference[name] for name in reference.dims})
    shared = shared.transpose("sd", "lags", ...)
    assert_same_bits(shared, reference)


def test_the_first_hundred_of_a_thousand(reference):
    longer = termsift.run(STUDY, replications=1000)
    assert_same_bits(longer.isel(replication=slice(100)), reference)


def test_seeds_and_replications_differ(reference):
    other = termsift.run(STUDY, seed=6, replications=5)
    both = xr.concat([reference, other], "replication", data_vars="minimal").rss.values[0, 0, 0]
    both = both[np.isfinite(both)]
    assert len(np.unique(both)) == len(both) > 100


def test_methods_see_the_same_data_but_draw_their_own_numbers():
    results = termsift.run(narx(methods={"a": {"algorithm": "ga"}, "b": {"algorithm": "ga"}}))
    assert np.isclose(*results.score).mean() > 0.9
    assert np.equal(*results.iterations).mean() < 0.5
