"""`NARX()` chooses its own lags, dead time and degree."""

import numpy as np
import pytest
from scipy.signal import lfilter

from dynamic_data import run_model
from termsift import NARX, ExtrapolationWarning

SYSTEMS = {
    "dead time": {"y[t-1]": 0.6, "u[t-18]": 1.0, "u[t-18]*u[t-19]": 0.5},
    "no delay": {"y[t-1]": 0.6, "u[t]": 1.0, "u[t-1]^2": 0.5},
    "an echo": {"y[t-1]": 0.5, "u[t-1]": 1.0, "u[t-9]": 0.4, "u[t-1]^3": 0.5},
    "a season": {"y[t-1]": 0.3, "y[t-12]": 0.5, "u[t-1]": 1.0},
    "degree four": {"y[t-1]": 0.5, "u[t-1]": 1.0, "u[t-2]^4": 1.0},
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_it_finds_terms_beyond_the_usual_lags_and_degree(name):
    found = []
    for rng in map(np.random.default_rng, range(4)):
        u = rng.uniform(-1, 1, 600)
        y = run_model(SYSTEMS[name], {"y": np.zeros(600), "u": u}, 20, rng.normal(0, 0.02, 600))
        narx = NARX().fit(u[100:], y[100:])
        found.append(set(narx.terms_) == set(SYSTEMS[name]))
    assert sum(found) >= 3
    assert "Of the lags and degrees that were tried, degree" in narx.choice_


def test_what_the_user_gives_stays():
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 500)
    y = run_model(SYSTEMS["dead time"], {"y": np.zeros(500), "u": u}, 20, rng.normal(0, 0.02, 500))
    linear = NARX(degree=1).fit(u[50:], y[50:]).terms_
    assert "u[t-18]" in linear and not any("*" in term or "^" in term for term in linear)
    assert not any("y" in term for term in NARX(output_lags=0).fit(u[50:], y[50:]).terms_)


@pytest.mark.parametrize("seed", range(3))
def test_a_model_of_a_saturating_plant_stays_bounded_beyond_its_inputs_and_says_so(seed):
    rng = np.random.default_rng(seed)
    u, wider = (scale * np.repeat(rng.uniform(-1, 1, 100), 5) for scale in (1, 1.3))
    y = np.tanh(2 * lfilter([0, 0.1, 0.08], [1, -1.5, 0.7], u)) + rng.normal(0, 0.002, 500)
    narx = NARX().fit(u, y)
    with pytest.warns(ExtrapolationWarning, match="u is .* leaves its training range"):
        assert abs(narx.simulate(wider, np.zeros(narx.max_lag_))).max() < 10
