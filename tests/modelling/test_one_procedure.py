"""A study measures the very model that `NARX` gives a user."""

import numpy as np
import pytest

import termsift
from dynamic_data import record
from termsift import NARX

SYSTEM = {
    "equation": "y[t] = 0.6*y[t-1] - 0.9*(y[t-1] > 0.2)*y[t-1] + u[t-1] + (t >= 90) + e[t]",
    "samples": 200,
    "inputs": {"u": {"distribution": "uniform"}},
    "noise": {"distribution": "normal", "sd": 0.1, "filter": {"denominator": [1, -0.6]}},
}
LAGS = {"output_lags": 2, "input_lags": 2}
FAMILIES = {
    "polynomial": {"degree": 3},
    "rbf": {"centres": 25},
    "piecewise": {"thresholds": 9},
    "segments": {"spacing": 10},
}
METHODS = {
    "default": {"algorithm": "exchange"},
    "narmax": {"algorithm": "ols", "noise_lags": 1},
    "genetic": {"algorithm": "ga"},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_study_chooses_what_narx_chooses_from_the_replayed_data(family, tmp_path):
    study = {
        "seed": 7,
        "system": SYSTEM,
        "candidates": {"family": family, **LAGS, **FAMILIES[family]},
        "methods": METHODS,
        "validation": {"held_out": 40},
    }
    results = termsift.run(study, tmp_path / "store", replications=3, workers=1)
    for replication in range(3):
        data = termsift.replay(tmp_path / "store", replication).data
        for place, (name, settings) in enumerate(METHODS.items()):
            stored = results.isel({results.rss.dims[0]: place, "replication": replication})
            seed = (7, replication, name)
            narx = NARX(**LAGS, family=family, **settings, options=FAMILIES[family], seed=seed)
            narx.fit(data.u[:160], data.y[:160])
            chosen = stored.coefficient[stored.selected.to_numpy() == 1].to_series().to_dict()
            fitted = dict(zip(narx.terms_, narx.coef_, strict=True))
            assert chosen == {term: c for term, c in fitted.items() if term != "e[t-1]"}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_of_any_family_follows_its_equation_and_can_be_saved(family, tmp_path):
    u, y = record(sd=0.05)
    y += (np.arange(len(y)) > 100) + (np.roll(u, 1) > 0.3)
    y[50] = np.nan
    plain = {"noise": "white", "options": FAMILIES[family]}
    NARX(**LAGS, family=family, **plain).fit(u, y).save(tmp_path / "model.json")
    narx, y[50] = NARX.load(tmp_path / "model.json"), 0
    formula = compile(narx.equation_.partition(" = ")[2].replace("^", "**"), "equation", "eval")
    run, lag = y.copy(), narx.max_lag_
    for t in range(lag, len(y)):
        run[t] = eval(formula, {"y": run, "u": u, "e": 0 * y, "t": t, "exp": np.exp})
    np.testing.assert_allclose(narx.simulate(u, y[:lag]), run, atol=1e-2)
    np.testing.assert_allclose(narx.predict(u, y, steps=290)[:290], run[:290], atol=1e-2)
    np.testing.assert_allclose(narx.predict(u, y, steps=290)[-1], run[-1], atol=1e-2)
