"""Free-run error on held-out measurements, with default settings, beside the peers'."""

import numpy as np
import pandas as pd

import termsift
from benchmarks.harness import reference_file, within
from benchmarks.narx import fit_fastcan, fit_sysidentpy

DEGREE = 2


def data_sets():
    """The name, the training pair (u, y), the test pair and the lags."""
    tanks = pd.read_csv(reference_file("cascaded_tanks.csv")).to_numpy().T
    yield "cascaded tanks", tanks[[0, 2]], tanks[[1, 3]], 4
    for name, file, split, lags in [
        ("gas furnace", "gas_furnace.csv", 200, 5),
        ("DC generator", "dc_generator_dec500.csv", 500, 3),
    ]:
        table = pd.read_csv(reference_file(file)).to_numpy().T
        yield name, table[:, :split], table[:, split:], lags


def measure():
    for name, train, (u, y), lags in data_sets():
        frols = fit_sysidentpy(*train, lags, lags, DEGREE, info_criteria="bic")
        fastcan = fit_fastcan(*train, lags, DEGREE, len(frols.theta)).fit(
            train[0, :, None], train[1]
        )
        runs = {
            "termsift": termsift.NARX(lags, lags, DEGREE).fit(*train).simulate(u, y[:lags]),
            "SysIdentPy": frols.predict(X=u[:, None], y=y[:lags, None])[:, 0],
            "fastcan": fastcan.predict(u[:, None], y_init=y[:lags]),
        }
        errors = {who: np.sqrt(np.mean((run - y)[lags:] ** 2)) for who, run in runs.items()}
        for peer in ("SysIdentPy", "fastcan"):
            work = f"free-run RMSE, {name}"
            yield within(work, errors["termsift"], peer, errors[peer], 1.05, "{:.4g}".format)
