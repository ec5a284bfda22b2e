"""The tests that engineers really run: steps, oversampled logs, dead times and closed loops."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from typer.testing import CliRunner

from noisy_data import noisy
from termsift import NARX
from termsift.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::termsift.ExtrapolationWarning")


def settled(narx, u, y, samples=3000):
    return narx.simulate(np.full(samples, float(u)), np.full(narx.max_lag_, float(y)))[-1]


@pytest.mark.parametrize("seed", range(3))
def test_a_step_test_of_two_coupled_heaters_serves_for_a_new_step(seed):
    def temperatures(power):
        heat = lfilter([0, 0.02], [1, -0.96], power, axis=0)
        total, gap = heat @ [1, 1], heat @ [1, -1]
        total, gap = lfilter([0, 0.01], [1, -0.99], total), lfilter([0, 0.01], [1, -0.975], gap)
        return 21 + np.column_stack([total + gap, total - gap]) / 2

    rng = np.random.default_rng(seed)
    power = np.repeat([[0, 0], [60, 0], [60, 40], [20, 40], [20, 80], [0, 0]], 110, axis=0) * 1.0
    narx = NARX().fit(power, temperatures(power) + rng.normal(0, 0.1, power.shape))
    fresh = np.repeat([[0, 0], [40, 50]], [60, 500], axis=0) * 1.0
    assert (narx.rmse(fresh, temperatures(fresh)) < 0.3).all()


def test_an_oversampled_plant_has_its_gain_and_dead_time():
    rng = np.random.default_rng(0)
    u, poles = np.repeat(rng.uniform(30, 70, 10), 500), np.exp(-1 / np.array([200, 60]))
    y = 10 + 0.8 * u[0] + lfilter([0] * 16 + [0.8 * np.prod(1 - poles)], np.poly(poles), u - u[0])
    narx = NARX().fit(u, np.round(y + rng.normal(0, 0.1, len(y)), 1))
    assert settled(narx, 65, 38) == pytest.approx(62, abs=0.2)
    assert "moved only a few times" in narx.choice_


@pytest.mark.parametrize(("dead_time", "pole"), [(120, 0), (250, 0.9)])
def test_a_long_dead_time_is_found(dead_time, pole):
    rng = np.random.default_rng(0)
    u = lfilter([1], [1, -pole], rng.normal(size=3300))
    y = lfilter([0] * dead_time + [0.5], [1, -0.8], u) + rng.normal(0, 0.05, 3300)
    assert NARX().fit(u[300:], y[300:]).terms_ == ["y[t-1]", f"u[t-{dead_time}]"]


def closed_loop(setpoints, seed=0):
    """A plant with a gain of 1.5 and a drifting load, under PI control."""
    rng = np.random.default_rng(seed)
    load = lfilter([0.03], [1, -0.95], rng.normal(size=len(setpoints)))
    (x, u, y), integral = np.zeros((3, len(setpoints))), 0.0
    for t in range(3, len(setpoints)):
        x[t] = 0.9 * x[t - 1] + 0.15 * u[t - 3]
        y[t] = x[t] + load[t] + rng.normal(0, 0.05)
        integral += 0.05 * (setpoints[t] - y[t])
        u[t] = integral + 0.6 * (setpoints[t] - y[t])
    return np.round(u + 50, 3), np.round(y + 80, 3)


def test_a_loop_at_one_setpoint_does_not_give_the_controller_and_says_what_to_do():
    with pytest.warns(UserWarning, match="u follows from y.*Record steps of the setpoint"):
        narx = NARX().fit(*closed_loop(np.zeros(2000)))
    assert not any("u[t]" in term for term in narx.terms_)


@pytest.mark.parametrize("offset", [0, -5, 20])
def test_steps_of_the_setpoint_show_the_plants_gain_whatever_its_level(offset):
    u, y = closed_loop(np.repeat(np.random.default_rng(1).uniform(-2, 2, 10), 200))
    narx = NARX().fit(u, y + offset)
    assert settled(narx, 51, 80 + offset) - settled(narx, 50, 80 + offset) == pytest.approx(
        1.5, rel=0.05
    )
    assert "leaves out u[t]" in narx.choice_


@pytest.mark.parametrize("numerator", [[1, 0.5], [-0.5, 1]])
def test_a_plant_that_responds_at_once_is_not_taken_for_a_controller(numerator):
    rng = np.random.default_rng(0)
    u = lfilter([1], [1, -0.9], rng.normal(size=1000))
    narx = NARX().fit(u, lfilter(numerator, [1, -0.6], u) + rng.normal(0, 0.01, 1000))
    assert narx.terms_ == ["y[t-1]", "u[t]", "u[t-1]"]


@pytest.mark.filterwarnings("ignore::termsift.PoorFitWarning")
def test_a_driven_chaotic_plant_is_predicted_one_step_ahead():
    u, y = np.random.default_rng(0).uniform(2, 3, 600), np.full(600, 0.5)
    for t in range(1, 600):
        y[t] = (3.5 + 0.4 * np.sqrt(u[t - 1] - 1.9)) * y[t - 1] * (1 - y[t - 1])
    assert NARX().fit(u[:400], y[:400]).rmse(u[400:], y[400:], steps=1) < 0.002


@pytest.mark.filterwarnings("ignore::termsift.PoorFitWarning")
def test_poles_on_the_circle_are_said_to_ring():
    u = np.random.default_rng(0).normal(size=300)
    narx = NARX(2, 1, 1).fit(u, lfilter([0, 1], [1, 1, 1], u))
    assert "rings, with a period of 3 samples" in narx.choice_


def test_a_band_follows_a_loud_spell():
    sd = np.repeat([0.02, 0.2, 0.02], [300, 200, 200])
    narx, (u, y) = (
        NARX(2, 2, 2).fit(*noisy("white", 0, sd=sd, samples=700)),
        noisy("white", 1, sd=sd[::-1], samples=700),
    )
    low, high = narx.predict_band(u, y)
    for spell in (slice(20, 200), slice(220, 400), slice(480, 700)):
        assert np.median((high - low)[spell]) == pytest.approx(
            4.3 * sd[::-1][spell.start], rel=0.25
        )
        assert ((low < y) & (y < high))[spell].mean() > 0.88


def test_a_free_runs_band_follows_noise_that_grows_with_the_level():
    rng = np.random.default_rng(0)
    u = rng.uniform(0, 1, 2000)
    x = lfilter([0, 1], [1, -0.2], u)
    y = x + np.where(x > 0.6, 0.2, 0.02) * rng.normal(size=2000)
    widths = np.ptp(NARX(1, 1, 1, choose_by="criterion").fit(u, y).simulate_band(u, y), axis=0)
    assert np.nanmedian(widths[x > 0.8]) > 5 * np.nanmedian(widths[x < 0.4])


def test_apply_fails_when_its_run_diverges(tmp_path):
    u, y = noisy("white", 0, {"y[t-1]^2": 0.2, "u[t-1]": 1})
    NARX(1, 1, 2).fit(u, y).save(tmp_path / "model.json")
    for scale, status in [(1, 0), (30, 1)]:
        pd.DataFrame({"u": scale * u, "y": y}).to_csv(tmp_path / "d.csv", index=False)
        result = CliRunner().invoke(
            app, ["apply", str(tmp_path / "model.json"), str(tmp_path / "d.csv")]
        )
        assert (result.exit_code, "diverged" in result.stderr) == (status, bool(status))
