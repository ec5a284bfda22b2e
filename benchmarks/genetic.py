"""The GA inside a study, beside the same GA with one `lstsq` for each fitness."""

import math
import tempfile

import numpy as np

import termsift
from benchmarks.harness import faster, same_answer, side_by_side
from termsift_tasks.streams import Streams, as_generator
from tests.oracle import Evolution, Member, Regression

ROWS, LAGS, REPLICATIONS, COMPARED = 1_000, 30, 5_000, 10
STUDY = {
    "replications": REPLICATIONS,
    "system": {
        "equation": "y[t] = 0.5*y[t-4] - 0.3*y[t-8] + e[t]",
        "samples": ROWS + LAGS,
        "noise": {"distribution": "normal"},
    },
    "candidates": {"family": "polynomial", "output_lags": LAGS},
    "methods": {"ga": {"population": 9, "constant": "absent"}},
}


class PlainGA(Evolution):
    def express(self, genes):
        model, y = np.flatnonzero(genes) + 1, self.regression.y
        rss = np.linalg.lstsq(self.regression.columns[:, model], y)[1][0]
        mdl = ROWS * math.log(rss / ROWS) + len(model) * math.log(ROWS)
        return Member(genes, model.tolist(), mdl)


def measure():
    with tempfile.TemporaryDirectory() as store:
        stored = termsift.run(STUDY, store, replications=COMPARED).iterations.values[0]
        outputs = [termsift.replay(store, number).data.y.to_numpy() for number in range(COMPARED)]
    states = Streams(0, np.arange(COMPARED)).within("method:ga").states("search")
    problems = [
        Regression(
            np.array([y[LAGS - k : -k] for k in range(1, LAGS + 1)]).T, y[LAGS:], "mdl", "absent"
        )
        for y in outputs
    ]

    def plain():
        pairs = zip(problems, states, strict=True)
        return [PlainGA(problem, as_generator(state)).iterations for problem, state in pairs]

    same_answer(plain() == stored.tolist(), "the GA's iterations")
    ours, theirs = side_by_side(lambda: termsift.run(STUDY, workers=1), plain, rounds=2)
    work = f"one run, {ROWS:,} × {LAGS}, P = 9, with its simulation and storage"
    yield faster(work, ours / REPLICATIONS, "`lstsq` as the fitness", theirs / COMPARED, 200)
