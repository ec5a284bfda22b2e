"""Outputs that drive one another, in `NARX`, on the command line and in a study."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares
from typer.testing import CliRunner

import termsift
from noisy_data import coupled, respond_together, value
from termsift import NARX
from termsift.cli import app

MODELS = [
    {"y1[t-1]": 0.9, "y2[t-1]": -0.3, "u[t-1]": 0.5},
    {"y1[t-1]": 0.3, "y2[t-1]": 0.8, "u[t-2]^2": 0.1},
]


def as_models(narx):
    return [dict(zip(*own, strict=True)) for own in zip(narx.terms_, narx.coef_, strict=True)]


def is_true(narx):
    return list(map(set, narx.terms_)) == list(map(set, MODELS))


@pytest.mark.filterwarnings("ignore:These were set aside")
@pytest.mark.parametrize("flaw", ["none", "gaps", "recordings", "spike"])
def test_a_coupled_system_is_found_under_sensor_noise(flaw):
    found = 0
    for seed in range(8):
        u, y = coupled(MODELS, seed)
        if flaw == "gaps":
            u[100] = y[200, 0] = y[300, 1] = np.nan
        y[150, 1] += 5 * (flaw == "spike")
        parts = (np.split(x, [150])[::-1] if flaw == "recordings" else x for x in (u, y))
        found += is_true(NARX(2, 2, 2).fit(*parts))
    assert found >= 7


def test_the_joint_fit_is_that_of_scipy():
    u, y = coupled(MODELS, 0, samples=150)
    narx = NARX(2, 2, 2).fit(u, y)
    assert is_true(narx)
    sds = np.array([noise.sd for noise in narx.noise_])

    def errors(parameters):
        pairs = zip(narx.terms_, parameters[:6].reshape(2, 3), strict=True)
        start = np.vstack([parameters[6:].reshape(2, 2), y[2:]])
        run = respond_together([dict(zip(*own, strict=True)) for own in pairs], u, start)
        return ((y - run) / sds).ravel()

    best = least_squares(errors, np.append(np.round(narx.coef_, 1), y[:2]), method="lm")
    standard_errors = np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)))[:6]
    assert (abs(np.ravel(narx.coef_) - best.x[:6]) < 0.1 * standard_errors).all()
    np.testing.assert_allclose(np.ravel(narx.standard_errors_), standard_errors, rtol=0.02)


@pytest.mark.parametrize("noise", ["white", "sensor"])
def test_a_saved_model_predicts_and_simulates_as_a_slow_loop(noise, tmp_path):
    u, y = coupled(MODELS, 0)
    frame = pd.DataFrame(y, columns=["y1", "y2"])
    NARX(2, 2, 2, noise=noise, choose_by="criterion").fit(u, frame).save(tmp_path / "model.json")
    narx = NARX.load(tmp_path / "model.json")
    models, signals, t = as_models(narx), {"y1": y[:, 0], "y2": y[:, 1], "u": u}, np.arange(2, 400)
    free = respond_together(models, u, y)
    np.testing.assert_allclose(narx.simulate(u, y[:2]), free, atol=1e-12)
    one = free[2:] if noise == "sensor" else np.transpose([value(m, signals, t) for m in models])
    swapped = narx.predict(u, frame[["y2", "y1"]])
    known = 300 * (noise == "sensor")  # by then the filter has forgotten how it started
    np.testing.assert_allclose(np.asarray(swapped)[2 + known :], one[known:], atol=1e-12)
    three = free if noise == "sensor" else respond_together(models, u, y, first=397)
    np.testing.assert_allclose(narx.predict(u, y, 3)[-1], three[-1], atol=1e-12)


def test_the_command_fits_each_output_that_is_named(tmp_path):
    u, y = coupled(MODELS, 0)
    pd.DataFrame({"u": u, "y1": y[:, 0], "y2": y[:, 1]}).to_csv(tmp_path / "d.csv", index=False)
    options = "--output y1 --output y2 --output-lags 2 --input-lags 2 --degree 2"
    result = CliRunner().invoke(app, ["select", str(tmp_path / "d.csv"), *options.split()])
    assert result.exit_code == 0, result.output
    for line in NARX(2, 2, 2).fit(u, y).equation_.splitlines():
        assert line in " ".join(result.output.split())


def test_a_study_simulates_both_outputs_and_chooses_what_narx_chooses(tmp_path):
    sums = (" + ".join(f"({c})*{term}" for term, c in model.items()) for model in MODELS)
    study = {
        "system": {
            "equation": [f"y{i}[t] = {right}" for i, right in enumerate(sums, 1)],
            "samples": 400,
            "inputs": {"u": {"distribution": "uniform"}},
            "measurement_noise": {"snr_db": 30},
        },
        "candidates": {"family": "polynomial", "output_lags": 2, "input_lags": 2, "degree": 2},
        "methods": {"exchange": {}},
        "validation": {"samples": 100},
    }
    results = termsift.run(study, tmp_path / "store", replications=8, workers=1).isel(selector=0)
    assert results.recovered.sum() >= 7
    assert results.noise_free_rmse.median() < results.free_run_rmse.median() / 2
    data = termsift.replay(tmp_path / "store", 3).data
    y = data[["y1", "y2"]].to_numpy()
    free = respond_together(MODELS, np.pad(data.u, (2, 0)), np.zeros((402, 2)))[2:]
    np.testing.assert_allclose((y - free).std(axis=0) / free.std(axis=0), 10**-1.5, rtol=0.15)
    assert abs(np.corrcoef((y - free).T)[0, 1]) < 0.2
    stored = results.coefficient.isel(replication=3).to_series()
    models = as_models(NARX(2, 2, 2).fit(data.u, y))
    fitted = {f"y{i}: {term}": c for i, own in enumerate(models, 1) for term, c in own.items()}
    assert stored[stored != 0].to_dict() == pytest.approx(fitted, rel=1e-9)
