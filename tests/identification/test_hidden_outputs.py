"""What the likelihood over hidden outputs finds, where no free run or whole row would serve."""

import numpy as np
import pytest
from scipy.signal import lfilter

import termsift
from noisy_data import noisy, respond
from termsift import NARX, TermsiftError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MAPS = {
    "Hénon": {"1": 1, "y[t-2]": 0.3, "y[t-1]^2": -1.4},
    "logistic": {"y[t-1]": 3.9, "y[t-1]^2": -3.9},
    "cubic": {"y[t-1]": -2.8, "y[t-1]^3": 3.8},
    "third order": {"1": 1.76, "y[t-3]": -0.1, "y[t-2]^2": -1},
}
PLANT = {"y[t-1]": 0.8, "u[t-2]": 0.5}


def chaos(name, seed, share):
    rng = np.random.default_rng(seed)
    x = respond(MAPS[name], np.zeros(600), None, rng.uniform(0.1, 0.3, 600))[100:]
    return x + share * x.std() * rng.normal(size=500)


@pytest.mark.parametrize("share", [0.01, 0.1])
@pytest.mark.parametrize("name", MAPS)
def test_a_chaotic_map_is_found_under_sensor_noise(name, share):
    fits = [NARX().fit(None, chaos(name, seed, share)) for seed in range(15)]
    right = [narx for narx in fits if narx.terms_ == list(MAPS[name])]
    assert len(right) >= 12
    strays = np.array([(n.coef_ - list(MAPS[name].values())) / n.standard_errors_ for n in right])
    assert 0.5 < np.sqrt(np.mean(strays**2)) < 1.5


def test_a_chaotic_map_is_found_and_predicted_across_long_gaps():
    y = chaos("logistic", 0, 0.02)
    y[100:130] = y[300:303] = np.nan
    narx = NARX().fit(None, y)
    assert narx.terms_ == list(MAPS["logistic"])
    predicted = narx.predict(None, y)
    assert abs(predicted[1:]).max() < 2
    assert np.std((predicted - y)[135:300]) < 0.02


def test_recordings_without_an_input_are_not_joined():
    parts = [chaos("Hénon", seed, 0.01)[:60] for seed in range(8)]
    narx = NARX(2, 0, 2).fit(None, parts)
    assert (narx.terms_, narx.noise_.outliers) == (list(MAPS["Hénon"]), ())
    assert narx.noise_.sd < 0.01


@pytest.mark.parametrize("noise", ["white", "sensor"])
@pytest.mark.parametrize("pattern", [3, 10, "random"])
def test_an_output_that_is_seldom_measured_is_fitted(pattern, noise):
    found = 0
    for seed in range(5):
        u, y = noisy(noise, seed, PLANT, samples=1200)
        places = (
            np.random.default_rng(seed).integers(0, 7, 1200)
            if pattern == "random"
            else np.arange(1200) % pattern
        )
        narx = NARX().fit(u, np.where(places, np.nan, y))
        found += narx.terms_ == list(PLANT) and np.allclose(narx.coef_, [0.8, 0.5], atol=0.03)
    assert found >= 4
    assert narx.rmse(u, np.where(places, np.nan, y)) < 0.07


def test_least_squares_says_how_to_fit_such_an_output():
    u, y = noisy("white", 0, PLANT)
    with pytest.raises(TermsiftError, match='seldom measured, fit it with noise = "auto"'):
        NARX(2, 2, 1, "ols").fit(u, np.where(np.arange(500) % 3, np.nan, y))


@pytest.mark.filterwarnings("ignore:These were set aside")
@pytest.mark.parametrize("code", [-9999, 0])
def test_a_dropout_gives_the_model_that_missing_values_give(code):
    u = np.repeat([50.0, 55, 47, 53, 50, 58], 140)
    y = (
        80
        + lfilter([0] * 7 + [0.012], [1, -1.8, 0.808], u - 50)
        + np.random.default_rng(0).normal(0, 0.2, 840)
    )
    missing, coded = (np.where(abs(np.arange(840) - 402) < 3, value, y) for value in (np.nan, code))
    expected, narx = NARX().fit(u, missing), NARX().fit(u, coded)
    assert narx.noise_.outliers == tuple(range(400, 405))
    np.testing.assert_allclose(narx.simulate(u, y), expected.simulate(u, y), atol=0.02)
    assert np.ptp(
        narx.simulate(np.repeat([50.0, 54], 400), np.full(30, 80.0))[[399, -1]]
    ) == pytest.approx(6, rel=0.05)


@pytest.mark.filterwarnings("ignore::termsift.ExtrapolationWarning")
@pytest.mark.parametrize("noise", ["sensor", "coloured_sensor"])
def test_a_prediction_follows_a_load_step_and_passes_over_a_spike(noise):
    narx = NARX(2, 2, 2).fit(*noisy(noise, 0))
    u, y = noisy(noise, 1)
    stepped = y + 3 * (np.arange(500) >= 200)
    assert narx.noise_.name == noise
    assert abs(narx.predict(u, stepped) - stepped)[230:].max() < 0.15
    spiked = y + 3 * (np.arange(500) == 200)
    assert abs(narx.predict(u, spiked) - y)[215:].max() < 0.15


def test_the_start_of_a_free_run_is_estimated_from_noisy_samples():
    def smooth(seed):
        rng = np.random.default_rng(seed)
        u = np.repeat(rng.uniform(-1, 1, 12), 500)
        x = lfilter([0, 1e-4], np.poly([0.99, 0.99]), u)
        return u, x + rng.normal(0, 0.02, 6000), x

    narx, (u, y, x) = NARX(2, 1, 1, noise="sensor").fit(*smooth(0)[:2]), smooth(1)
    for known in (2, 50):
        errors = [
            (narx.simulate(u[t : t + 300], y[t : t + known]) - x[t : t + 300])[known:]
            for t in range(400, 5000, 500)
        ]
        # Taken as they are, two samples give a slope whose error grows to about 1.
        assert np.sqrt(np.mean(np.square(errors))) < 0.05


def test_three_chaotic_outputs_are_found_together():
    equations = [
        "x[t] = 0.9*x[t-1] + 0.1*y[t-1]",
        "y[t] = 0.99*y[t-1] + 0.28*x[t-1] - 0.01*x[t-1]*z[t-1]",
        "z[t] = 0.973*z[t-1] + 0.01*x[t-1]*y[t-1]",
    ]
    system = {
        "equation": equations,
        "samples": 600,
        "burn_in": 300,
        "measurement_noise": {"snr_db": 60},
    }
    study = {
        "system": system | {"initial": {"distribution": "normal", "sd": 5}},
        "candidates": {"family": "polynomial", "output_lags": 1, "degree": 2},
        "methods": {"exchange": {}},
    }
    assert termsift.run(study, replications=10, workers=1).recovered.sum() >= 9


def test_a_noise_that_is_mistaken_leaves_one_step_errors_bounded():
    system = {"preset": "S3", "samples": 100, "noise": {"snr_db": 5}}
    study = {
        "system": system,
        "candidates": {"output_lags": 2, "input_lags": 2},
        "validation": {"samples": 300},
        "methods": {"exchange": {"noise": "sensor", "choose_by": "criterion"}},
    }
    assert termsift.run(study, replications=30, seed=1, workers=1).test_rmse.max() < 10


def undriven(**system):
    equation = {"equation": "y[t] = 3.9*y[t-1]*(1 - y[t-1])", "samples": 50}
    candidates = {"family": "polynomial", "output_lags": 2, "degree": 2}
    return {"system": equation | system, "candidates": candidates, "methods": {"ols": {}}}


@pytest.mark.parametrize(
    ("initial", "first"), [(0.5, 1 - 0.35 + 0.15), ([0.2, 0.5], 1 - 0.35 + 0.06)]
)
def test_a_system_starts_from_its_initial_outputs(initial, first, tmp_path):
    study = undriven(equation="y[t] = 1 - 1.4*y[t-1]^2 + 0.3*y[t-2]", initial=initial)
    termsift.run(study, tmp_path / "store", replications=1, workers=1)
    assert termsift.replay(tmp_path / "store", 0).data.y[0] == pytest.approx(first)


def test_a_map_needs_no_drive_to_stay_within_its_limit():
    kicked = undriven(equation="y[t] = 3.9*y[t-1]*(1 - y[t-1]) + 1e-9*(t < 1)")
    assert (termsift.run(kicked, replications=2, workers=1).model_size > 0).all()
    assert termsift.run(undriven(initial=1.5), replications=2, workers=1).model_size.isnull().all()


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({}, "stays at 0"),
        ({"initial": 0}, "stays at 0"),
        ({"initial": [1, 2]}, "Give 1, one for each lag"),
    ],
)
def test_flat_data_and_a_wrong_start_are_refused(system, message):
    with pytest.raises(TermsiftError, match=message):
        termsift.run(undriven(**system), replications=1, workers=1)
