"""A million replications from process start to exit, beside a joblib loop on the same cores."""

import os
import tempfile
from pathlib import Path

import numpy as np

import termsift
from benchmarks import baseline_study
from benchmarks.harness import MILLION_STUDY, faster, python_process, same_answer

REPLICATIONS = 1_000_000
CHECKED = 50


def measure():
    workers = os.cpu_count()
    with tempfile.TemporaryDirectory() as folder:
        store, saved = Path(folder, "ours.zarr"), Path(folder, "theirs.npz")

        def ours(count, out):
            options = ("--replications", count, "--workers", workers, "--out", out)
            return python_process("-m", "termsift", "run", MILLION_STUDY, *options).seconds

        def theirs(count):
            return python_process(baseline_study.__file__, count, workers, saved).seconds

        ours(CHECKED, Path(folder, "warm.zarr"))  # both sides fill their caches
        theirs(CHECKED)
        _check_single_replications(Path(folder, "warm.zarr"))
        our_time, their_time = ours(REPLICATIONS, store), theirs(REPLICATIONS)
        our_rate = float(termsift.open_results(store).recovered.mean())
        their_rate = (np.load(saved)["chosen"] == baseline_study.TRUE_COLUMNS).all(axis=1).mean()
        same_answer(abs(our_rate - their_rate) < 5 * (0.5 / REPLICATIONS) ** 0.5, "the recovery")
    work = f"{REPLICATIONS:,} replications, stored, on {workers} cores"
    yield faster(work, our_time, "joblib, Numba and FastCan", their_time, 15)


def _check_single_replications(store):
    for number in range(CHECKED):
        replayed = termsift.replay(store, number)
        theirs = baseline_study.choose(replayed.data.u.to_numpy(), replayed.data.y.to_numpy())
        ours = replayed.selections["forward"].indices[1:] - 1
        same_answer(ours.tolist() == theirs.tolist(), f"replication {number}")
