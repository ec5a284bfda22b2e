import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import t as student

import termsift
from dynamic_data import SAMAD, record, run_model

# The settings, the filter that colours the noise, and whether the sensor adds it.
NOISES = {
    "white": ({"noise": "white"}, ([1], [1]), False),
    "coloured": ({"noise": "coloured"}, ([1], [1, -0.7]), False),
    "moving_average": ({"noise_lags": 1}, ([1, 0.6], [1]), False),
    "sensor": ({"noise": "sensor"}, ([1], [1]), True),
    "coloured_sensor": ({"noise": "coloured_sensor"}, ([1], [1, -0.7]), True),
}


def noisy_record(kind, rng, samples=500):
    _, colour, is_sensor = NOISES[kind]
    u, noise = rng.uniform(-1, 1, samples), lfilter(*colour, rng.normal(0, 0.1, samples))
    y = run_model(SAMAD, {"y": np.zeros(samples), "u": u}, 2, None if is_sensor else noise)
    return u, y + is_sensor * noise


def inside(band, y, lag=2):
    return np.mean(((band.low <= y) & (y <= band.high))[lag:])


def coverages(kind, seeds, **settings):
    """For each training record: one step ahead and in free run, on a fresh one."""
    for rng in map(np.random.default_rng, seeds):
        narx = termsift.NARX(2, 2, 2, **NOISES[kind][0] | settings).fit(*noisy_record(kind, rng))
        (u, y), lag = noisy_record(kind, rng), narx.max_lag_
        yield inside(narx.predict_band(u, y), y, lag), inside(narx.simulate_band(u, y), y, lag)


@pytest.mark.parametrize("kind", NOISES)
def test_bands_cover_fresh_samples(kind):
    shares = np.mean(list(coverages(kind, range(6))), axis=0)
    assert ((shares > 0.92) & (shares < 0.98)).all(), shares


def test_a_small_regression_gets_the_textbook_interval():
    rng = np.random.default_rng(1)
    x, new = rng.normal(size=10), np.linspace(-4, 4, 50)
    y = 1 + 2 * x + rng.normal(size=10)
    narx = termsift.NARX(0, [0], 1, "ols", n_terms=2).fit(x, y)
    (slope, intercept), (rss,) = np.polyfit(x, y, 1, full=True)[:2]
    leverage = 1 / 10 + (new - x.mean()) ** 2 / (10 * x.var())
    reach = student.ppf(0.95, 8) * np.sqrt(rss / 8 * (1 + leverage))
    expected = intercept + slope * new + np.array([-reach, reach])
    np.testing.assert_allclose(narx.predict_band(new, 0 * new, 0.9), expected, atol=1e-8)
    drawn = np.array(narx.simulate_band(new, [], level=0.9))
    np.testing.assert_allclose(np.mean((drawn[1] - drawn[0]) / reach), 2, rtol=0.08)


def test_two_outputs_in_two_recordings_and_after_loading(tmp_path):
    def coupled(seed, samples=700):
        rng, y = np.random.default_rng(seed), np.zeros((samples, 2))
        u, noise = rng.normal(size=samples), rng.normal(0, [0.3, 0.02], (samples, 2))
        for t in range(1, samples):
            y[t] = noise[t] + (0.7 * y[t - 1, 0] + u[t - 1], 0.5 * y[t - 1].sum())
        return u, y

    narx = termsift.NARX(1, 1, 1, "ols").fit(*coupled(0, 2000))
    narx.save(tmp_path / "model.json")
    loaded, (u, y) = (
        termsift.NARX.load(tmp_path / "model.json"),
        zip(coupled(1), coupled(2), strict=True),
    )
    for method in ("predict_band", "simulate_band"):
        low, high = band = np.array(getattr(narx, method)(u, y))
        np.testing.assert_array_equal(getattr(loaded, method)(u, y), band)
        assert np.isnan(band[:, :, 0]).all()
        shares = ((low <= y) & (y <= high))[:, 1:].mean(axis=(0, 1))
        assert ((shares > 0.92) & (shares < 0.98)).all(), shares


def test_a_run_that_diverges_has_a_band_wider_than_the_data():
    u, y = record(sd=0.05)
    narx = termsift.NARX(2, 2, 2, "ols").fit(pd.Series(u), y)
    with warnings.catch_warnings(action="error"):
        low, high = narx.simulate_band(np.full(900, 50.0), y[:2])
    assert np.isfinite([low[-1], high[-1]]).all() and high[-1] - low[-1] > 4
    with pytest.raises(termsift.TermsiftError, match="level"):
        narx.predict_band(u, y, 95)


def test_the_first_saved_format_has_no_bands_but_has_pictures(tmp_path):
    old = termsift.NARX.load(Path(__file__).parent / "released_models" / "format-1.json")
    u, y = np.zeros((30, old.n_features_in_)), np.zeros(30)
    with pytest.raises(termsift.TermsiftError, match="Fit it again"):
        old.predict_band(u, y)
    assert old.terms_[-1] in old.report(tmp_path / "old.html", u, y).read_text()
