"""What a user gets under each noise model: the terms, the noise, and predictions that use it."""

import numpy as np
import pytest

from dynamic_data import as_model
from noisy_data import RIG, noisy, respond, value
from termsift import NARX
from termsift_tasks.models.model import NOISE_MODELS

ONE_PLACE = NOISE_MODELS[:4]


@pytest.mark.parametrize("noise", [*ONE_PLACE, "both"])
def test_the_terms_and_the_noise_are_found_and_intervals_cover(noise):
    samples = 2000 if noise == "both" else 500  # it takes more to tell two noises from one
    fits = [NARX(4, 4, 3).fit(*noisy(noise, seed, samples=samples)) for seed in range(40)]
    right = [narx for narx in fits if set(narx.terms_) == set(RIG)]
    assert len(right) >= 36
    assert sum(narx.noise_.name == noise for narx in right) >= (22 if noise == "both" else 33)
    assert np.median([narx.noise_.sd for narx in right]) == pytest.approx(0.03, rel=0.1)
    errors = np.array([(n.coef_ - [RIG[t] for t in n.terms_]) / n.standard_errors_ for n in right])
    assert abs(errors.mean(axis=0)).max() < 0.5
    assert 0.8 < errors.std() < 1.2


def test_least_squares_is_misled_by_the_same_sensor_noise():
    plain = NARX(4, 4, 3, noise="white", choose_by="criterion")
    fits = (plain.fit(*noisy("sensor", seed)).terms_ for seed in range(10))
    assert sum(set(terms) == set(RIG) for terms in fits) <= 2


def slow_prediction(narx, u, y, t, steps):
    """Of y[t], with the outputs measured up to t - steps."""
    model, lag, colour = as_model(narx), narx.max_lag_, narx.noise_.autoregression
    is_sensor, known = narx.noise_.name.endswith("sensor"), max(t - steps + 1, lag)
    free = respond(model, u, None, y, range(lag, t + 1))
    v, past = np.zeros(len(y) + len(colour)), np.arange(lag, known)  # zero before the start
    v[past] = y[past] - (free[past] if is_sensor else value(model, {"y": y, "u": u}, past))
    for later in range(known, t + 1):
        v[later] = sum(a * v[later - k] for k, a in enumerate(colour, 1))
    return free[t] + v[t] if is_sensor else respond(model, u, v, y, range(known, t + 1))[t]


@pytest.mark.parametrize("steps", [1, 2, 7])
@pytest.mark.parametrize("noise", ONE_PLACE)
def test_predictions_are_those_of_a_slow_loop(noise, steps, tmp_path):
    model = RIG | {"y[t-1]*u[t-1]": 0.3}
    u, y = noisy(noise, 1, model)
    NARX(2, 2, 2, noise=noise).fit(u, y).save(tmp_path / "model.json")
    narx, recordings = NARX.load(tmp_path / "model.json"), [slice(0, 90), slice(200, 285)]
    assert narx.noise_.name == noise
    predicted = narx.predict([u[part] for part in recordings], [y[p] for p in recordings], steps)
    for part, own in zip(recordings, predicted, strict=True):
        slow = [slow_prediction(narx, u[part], y[part], t, steps) for t in range(2, len(own))]
        # Under sensor noise, the filter first corrects the start that the slow loop takes as it is.
        known = 60 * noise.endswith("sensor")
        np.testing.assert_allclose(own[2 + known :], slow[known:], atol=1e-12)
        np.testing.assert_allclose(own[2:], slow, atol=0.03)


@pytest.mark.parametrize("noise", ONE_PLACE)
def test_a_last_output_that_is_missing_is_forecast(noise):
    u, y = noisy(noise, 2)
    narx = NARX(2, 2, 2, noise=noise).fit(u, y)
    forecast = narx.predict(u, np.append(y[:-1], np.nan))[-1]
    assert forecast == pytest.approx(slow_prediction(narx, u, y, len(y) - 1, 1))


@pytest.mark.parametrize("noise", NOISE_MODELS[1:])
def test_gaps_and_several_recordings(noise):
    found = 0
    for seed in range(8):
        u, y = noisy(noise, seed)
        y[[40, 41, 333]], u[250] = np.nan, np.nan
        parts = (np.split(x, [120, 400])[::-1] for x in (u, y))
        found += set(NARX(4, 4, 3).fit(*parts).terms_) == set(RIG)
    assert found >= 7


@pytest.mark.parametrize("algorithm", ["exchange", "ols", "dma", "ga", "backward", "exact"])
def test_any_search_takes_a_named_noise_and_keeps_its_rules(algorithm):
    u, y = noisy("sensor", 0)
    size = {} if algorithm == "ga" else {"n_terms": 4}
    options = {"include": ["u[t-1]*u[t-2]"], "exclude": ["y[t-2]"]}
    narx = NARX(2, 2, 2, algorithm, "ebic", noise="sensor", options=options, **size).fit(u, y)
    assert (set(narx.terms_), narx.noise_.name) == ({*RIG, "u[t-1]*u[t-2]"}, "sensor")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", ["auto", *NOISE_MODELS])
def test_data_without_noise_are_fitted_exactly(noise):
    u, y = noisy("white", 0, sd=0, samples=100)
    assert as_model(NARX(2, 2, 2, noise=noise).fit(u, y)) == pytest.approx(RIG)
    for level in (0, 3):
        narx = NARX(2, 2, 2, noise=noise).fit(u, np.full(100, level))
        np.testing.assert_allclose(narx.predict(u, np.full(100, level)), level)


@pytest.mark.filterwarnings("ignore::termsift.PoorFitWarning")
def test_sensor_noise_can_be_named_though_the_winner_of_least_squares_cannot_be_simulated():
    u, y = noisy("sensor", 0, RIG | {"y[t-1]*u[t-1]": 0.3})
    y[100] = -999
    assert NARX(4, 4, 3, noise="sensor", choose_by="criterion").fit(u, y).noise_.name == "sensor"


@pytest.mark.filterwarnings("ignore:These were set aside")
def test_a_plant_whose_terms_have_delayed_copies_is_searched_thoroughly():
    """Other dynamics fit it nearly as well. A quick search finds its terms in about half."""
    truth = {"y[t-1]": 0.6, "u[t-1]": 1, "u[t-1]^2": 0.5, "u[t-2]": -0.3, "u[t-2]^2": -0.15}
    found = 0
    for seed in range(40):
        u, e = np.random.default_rng(seed).normal(size=(2, 500))
        y = respond(truth, u)
        found += set(NARX(4, 4, 3).fit(u, y + 0.08 * y.std() * e).terms_) == set(truth)
    assert found >= 30
