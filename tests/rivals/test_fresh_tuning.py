"""Tuning on fresh rows, in a system of several outputs."""

import numpy as np
from sklearn.linear_model import Lasso

from termsift.study.study import load_study
from termsift_tasks.replication.batches import draw_batch, identify_batch
from termsift_tasks.streams import Streams

SYSTEM = {
    "equation": ["y[t] = u[t-1] + e[t]", "z[t] = -2*u[t-1] + e[t]"],
    "samples": 100,
    "inputs": {"u": {"distribution": "uniform"}},
    "noise": {"sd": 0.1},
}


def test_each_output_is_tuned_on_its_own_fresh_targets():
    alphas = [3, 0.3, 0.03, 0.003]
    method = {"estimator": Lasso(), "grid": {"alpha": alphas}, "tune": "fresh", "isolated": False}
    candidates = {"family": "polynomial", "input_lags": 1}
    study = {"system": SYSTEM, "candidates": candidates, "methods": {"lasso": method}}
    experiment, streams = load_study(study).experiments[0], Streams(0, np.arange(1))
    batch = draw_batch(experiment, streams)[1]
    searches = identify_batch(experiment, "lasso", batch).searches

    training = batch.recordings[0]
    fresh = experiment.source.record(streams.within("tuning")).recordings[0]
    for output, search in enumerate(searches):
        fits = (Lasso(alpha).fit(training[2, :-1, None], training[output, 1:]) for alpha in alphas)
        best = max(fits, key=lambda fit: fit.score(fresh[2, :-1, None], fresh[output, 1:]))
        assert search.reports["tuned_value"] == best.alpha, output
