"""Other libraries' searches as a study's methods, beside a bare loop over the same data."""

import numpy as np
from abess import LinearRegression
from fastcan import FastCan
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import LeastSquares

from benchmarks.harness import same_answer, side_by_side, within
from termsift.study.study import load_study
from termsift_tasks.algebra.problems import stored_columns
from termsift_tasks.replication.batches import draw_batch, run_replications
from termsift_tasks.streams import Streams

REPLICATIONS = 10


def frols(signals):
    fixed = {"info_criteria": "bic", "estimator": LeastSquares(), "basis_function": Polynomial(3)}
    fit = FROLS(ylag=4, xlag=4, **fixed).fit(X=signals["u"][:, None], y=signals["y"][:, None])
    terms = [[f"{'yu'[c // 2000]}[t-{c % 1000}]" for c in row if c] for row in fit.final_model]
    return {"*".join(t) or "1": c for t, c in zip(terms, fit.theta, strict=True)}


# Each method, and the size of its model when it is called directly, without the constant.
METHODS = {
    "fastcan": (FastCan(4, verbose=0), lambda rival, X, y, _: rival.fit(X, y).get_support().sum()),
    "abess": (LinearRegression(), lambda rival, X, y, _: np.count_nonzero(rival.fit(X, y).coef_)),
    "SysIdentPy's FROLS": (frols, lambda rival, X, y, signals: len(rival(signals).keys() - {"1"})),
}


def measure():
    for name, (method, directly) in METHODS.items():
        yield _row(name, method, directly)


def _row(name, method, directly):
    experiment = load_study({"preset": "samad", "methods": {"rival": method}}).experiments[0]
    batch = draw_batch(experiment, Streams(0, np.arange(REPLICATIONS)))[1]
    columns = np.arange(1, len(experiment.catalogue))
    data = [
        (stored_columns(batch.problems, i, columns).T, batch.problems.targets[i], {"y": y, "u": u})
        for i, (y, u, *_) in enumerate(batch.recordings)
    ]

    def ours():
        return run_replications(experiment, 0, range(REPLICATIONS))["selected"][0, :, 1:].sum(1)

    def bare():
        return [directly(method, *problem) for problem in data]

    work = f"{name} as a method, {REPLICATIONS} replications of 496 × 165"
    same_answer(ours().tolist() == bare(), work)
    our_time, bare_time = side_by_side(ours, bare, rounds=3)
    return within(work, our_time, "called directly", bare_time, None)
