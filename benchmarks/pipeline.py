"""What the graph, the store and the progress bar add to the kernels, and what a worker gains."""

import tempfile
import time
import tomllib

import numpy as np

import termsift
from benchmarks.harness import MILLION_STUDY, faster, same_answer, within
from termsift.study.study import load_study
from termsift_tasks.replication.batches import run_replications

BLOCK = 10_000
ROUNDS = 3


def measure():
    study = tomllib.loads(MILLION_STUDY.read_text())
    _stored(study | {"replications": 10}, 1)
    bare, one, two = _best_times(study)
    yield within("1,000,000 replications, one worker", one, "bare kernels", bare, 1.15)
    yield faster("the same, two workers", two, "one worker", one, 1.8)

    study["system"]["noise"] = {"distribution": "uniform", "low": -0.01, "high": "$high"}
    study |= {"sweep": {"high": np.linspace(0.01, 0.02, 1000)}, "replications": 100}
    bare, one, two = _best_times(study)
    yield within("1,000 cells × 100, one worker", one, "bare kernels", bare, None)
    yield faster("the same, two workers", two, "one worker", one, None)


def _best_times(study):
    rounds = [[_bare(study), _stored(study, 1), _stored(study, 2)] for _ in range(ROUNDS)]
    times, recovered = np.transpose(rounds)
    same_answer(np.ptp(recovered) == 0, "the count of recoveries")
    return times.min(axis=1)


def _bare(study):
    loaded = load_study(study)
    seed, replications = loaded.heading.seed, range(loaded.heading.replications)
    began = time.perf_counter()
    recovered = sum(
        run_replications(experiment, seed, replications[start : start + BLOCK])["recovered"].sum()
        for experiment in loaded.experiments
        for start in replications[::BLOCK]
    )
    return time.perf_counter() - began, recovered


def _stored(study, workers):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        results = termsift.run(study, folder, workers=workers, progress=True)
        return time.perf_counter() - began, results.recovered.values.astype(int).sum()
