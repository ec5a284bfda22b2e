"""The exact search against R's `leaps`, and the exchange search against the GA."""

import shutil
import subprocess

import numpy as np
import pandas as pd

import termsift
from benchmarks.harness import Skip, faster, reference_file, same_answer, side_by_side

LEAPS = """
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
x <- as.matrix(data[, seq_len(as.integer(arguments[2]))])
library(leaps)
seconds <- system.time(
  fit <- regsubsets(x, data$y, nvmax = as.integer(arguments[3]), really.big = TRUE)
)[["elapsed"]]
cat(seconds, format(summary(fit)$rss, digits = 15))
"""


def measure():
    yield exchange_against_ga()
    yield exact_against_leaps("exact, diabetes64, best of each size up to 8", 64, 8)
    yield exact_against_leaps("exact, its first 40 columns, every size", 40, 40)


def exchange_against_ga():
    shared = {"criterion": "mdl", "constant": "absent"}
    study = {
        "name": "rbf",
        "data": {"dataset": "sunspots_yearly", "output": "sunspots", "inputs": [], "subsample": 1},
        "validation": {"held_out": 13},
        "candidates": {"family": "rbf", "output_lags": 4, "centres": 100},
        "methods": {"exchange": shared, "ga": {**shared, "idle_generations": 50}},
    }
    results = termsift.run(study, replications=200, seed=1, workers=1)
    score = results.score.mean("replication").to_series()
    seconds = results.seconds.median("replication").to_series()
    work = f"exchange, 100 sunspot RBFs, mean MDL {score.ga - score.exchange:.0f} lower"
    same_answer(score.exchange <= score.ga - 20, work)
    return faster(work, seconds.exchange, "termsift's GA", seconds.ga, 1)


def exact_against_leaps(work, columns, terms):
    if not shutil.which("Rscript"):
        raise Skip("install R and its package leaps, which conda-forge has as r-leaps")
    path = reference_file("diabetes64.csv")
    data = pd.read_csv(path)

    def ours():
        X = data.iloc[:, :columns]
        return termsift.select(X, data.y, "exact", constant="forced", max_terms=terms + 1).by_size

    command = ["Rscript", "-", path, str(columns), str(terms)]
    output = subprocess.run(command, input=LEAPS, text=True, capture_output=True, check=True).stdout
    their_time, *their_rss = map(float, output.split())
    same_answer(np.allclose(ours().rss.loc[2:], their_rss, rtol=1e-9), work)
    return faster(work, side_by_side(ours, rounds=3)[0], "leaps", their_time, 10)
