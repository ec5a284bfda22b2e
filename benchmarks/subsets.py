"""The exact search against R's `leaps`, and the exchange search against abess and the GA."""

import shutil
import subprocess
from functools import partial

import abess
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


# Rows, candidates and true terms.
WIDE = [(120, 900, 6), (450, 6_000, 12), (1_100, 1_800, 45), (1_800, 4_000, 120)]
TABLES = 3  # of each shape


def measure():
    for shape in WIDE:
        yield exchange_against_abess(*shape)
    yield exchange_against_ga()
    yield exact_against_leaps("exact, diabetes64, best of each size up to 8", 64, 8)
    yield exact_against_leaps("exact, its first 40 columns, every size", 40, 40)


def exchange_against_abess(rows, columns, true):
    """Both at their defaults, with the size unknown. Wrong terms are missed or spurious."""
    rng, times, wrong = np.random.default_rng(), [], []
    for _ in range(TABLES):
        X, beta = rng.normal(size=(rows, columns)), np.zeros(columns)
        beta[rng.permutation(columns)[:true]] = rng.uniform(0.5, 2, true) * rng.choice(
            [-1, 1], true
        )
        y = X @ beta + rng.normal(size=rows)
        fits = partial(termsift.select, X, y), partial(abess.LinearRegression().fit, X, y)
        times.append(side_by_side(*fits, rounds=2))
        chosen = fits[0]().indices - 1, np.flatnonzero(fits[1]().coef_)
        wrong.append([len(np.setxor1d(terms, np.flatnonzero(beta))) for terms in chosen])
    (our_time, their_time), (ours, theirs) = np.mean(times, axis=0), np.mean(wrong, axis=0)
    work = f"exchange, {rows:,} × {columns:,}, {true} terms, {ours:.1f} wrong"
    return faster(work, our_time, f"abess, {theirs:.1f} wrong", their_time, 3)


def exchange_against_ga():
    """The searches alone: `exchange` would go on to noise models, which the GA does not fit."""
    shared = {"criterion": "mdl", "constant": "absent", "noise": "white", "choose_by": "criterion"}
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
    lead = score.ga - score.exchange
    work = f"exchange without its noise models, 100 sunspot RBFs, MDL {lead:.0f} lower"
    same_answer(lead >= 20, work)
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
