"""The study in narx-million.toml without termsift: joblib, a compiled simulator, NumPy, FastCan.

Usage: python baseline_study.py REPLICATIONS WORKERS OUT.npz
"""

import sys

import numba
import numpy as np
from fastcan import FastCan
from joblib import Parallel, delayed

SAMPLES, TERMS, BLOCK = 500, 4, 2_000
TRUE_COLUMNS = [0, 2, 4, 6]


@numba.njit(cache=True)
def simulate(u, e):
    y = np.zeros(len(u))
    y[0] = e[0]
    for t in range(1, len(u)):
        older = u[t - 2] if t > 1 else 0.0
        y[t] = 0.5 * y[t - 1] + 0.3 * older + 0.3 * y[t - 1] * u[t - 1] + 0.5 * u[t - 1] ** 2 + e[t]
    return y


def choose(u, y):
    y1, u1, u2 = y[1:-1], u[1:-1], u[:-2]
    table = np.array([y1, u1, u2, y1 * y1, y1 * u1, y1 * u2, u1 * u1, u1 * u2, u2 * u2]).T
    return np.sort(FastCan(TERMS, verbose=0).fit(table, y[2:]).indices_)


def run_block(start, count):
    rng, chosen = np.random.default_rng(start), []
    for _ in range(count):
        u = rng.uniform(-1, 1, SAMPLES)
        chosen.append(choose(u, simulate(u, rng.uniform(-0.01, 0.01, SAMPLES))))
    return np.array(chosen)


if __name__ == "__main__":
    from baseline_study import run_block  # so that workers import it, and use Numba's cache

    replications, workers = int(sys.argv[1]), int(sys.argv[2])
    starts = range(0, replications, BLOCK)
    blocks = Parallel(workers)(delayed(run_block)(s, min(BLOCK, replications - s)) for s in starts)
    np.savez(sys.argv[3], chosen=np.concatenate(blocks))
