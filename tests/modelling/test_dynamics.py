"""Steady states, linearizations and their figures, against simulations and python-control."""

import json
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import termsift
from dynamic_data import saturating
from hand_built import NOISES, as_narx, random_model
from termsift.cli import app
from termsift_tasks.models.model import Equation
from termsift_tasks.terms import Factor

control = pytest.importorskip("control")
pytestmark = pytest.mark.filterwarnings("ignore::termsift.ExtrapolationWarning")


@pytest.fixture(scope="module")
def committee():
    narx = termsift.NARX().fit(*saturating(0))
    assert len(narx.members_) > 1
    return narx


@pytest.fixture(params=[*range(8), "committee"])
def case(request):
    """A model and an operating point."""
    if request.param == "committee":
        return request.getfixturevalue("committee"), np.array([0.21])
    narx = random_model(request.param)
    return narx, np.random.default_rng(request.param).uniform(-0.5, 0.5, narx.n_features_in_)


def run(narx, u):
    start = np.zeros((narx.max_lag_, narx._model.outputs))
    return narx.simulate(u, start).reshape(len(u), -1)


def linear(numerator, denominator):
    terms = [(Factor(0, lag),) for lag in range(1, len(denominator))]
    terms += [(Factor(1, lag),) for lag in np.flatnonzero(numerator).tolist()]
    coefficients = np.r_[-np.array(denominator[1:]), [b for b in numerator if b]]
    return as_narx([Equation(tuple(terms), coefficients, NOISES["white"])], ["y", "u"])


def test_linearize_is_the_finite_difference_of_simulate(case):
    (narx, point), settling, nudge = case, 1500, 1e-6
    u = np.tile(point, (settling + 60, 1))
    np.testing.assert_allclose(run(narx, u)[-1], np.ravel(narx.steady_state([point])), atol=1e-9)
    moves = np.random.default_rng(0).normal(size=u.shape)
    moves[:settling] = 0
    difference = (run(narx, u + nudge * moves) - run(narx, u - nudge * moves)) / (2 * nudge)
    system = narx.linearize(dict(zip(narx._model.signals[-len(point) :], point, strict=True)))
    assert isinstance(system, signal.StateSpace) and system.dt == 1
    response = signal.dlsim(system, moves[settling:])[1]
    np.testing.assert_allclose(response, difference[settling:], atol=1e-6)


def test_python_control_runs_and_linearizes_it_alike(case):
    narx, point = case
    named = dict(zip(narx._model.signals[-len(point) :], point, strict=True))
    system, state, ours = narx.to_control(), narx.rest_state(named), narx.to_control(named)
    theirs = control.linearize(system, state, point, eps=1e-7)
    for name in "ABCD":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-3, 1e-4)
    gains = narx.dynamics(named).xs("gain", level="quantity").estimate
    wanted = np.ravel(theirs.dcgain())
    np.testing.assert_allclose(gains, wanted[abs(wanted) > 1e-12], 1e-3, 1e-6)
    moves = np.random.default_rng(0).uniform(-1, 1, (40, len(point)))
    found = control.input_output_response(system, np.arange(40), moves.T, state, squeeze=False)
    wanted = run(narx, np.vstack([np.tile(point, (6000, 1)), moves]))[6000:]
    np.testing.assert_allclose(found.outputs.T, wanted, atol=1e-8)


@pytest.mark.parametrize(
    ("numerator", "poles", "wanted"),
    [
        ([0, 0, 0, 0, 0.2], [0.9], {"gain": 2, "dead time": 3, "time constant": 9.4912}),
        ([-0.5], [0.5], {"gain": -1, "dead time": 0, "time constant": 1.4427}),
        ([0, 1, 2], [], {"gain": 3, "dead time": 0}),
        (
            [0, 0.05],
            [0.9, 0.5],
            {"gain": 1, "dead time": 0, "time constant": 9.4912, "time constant 2": 1.4427},
        ),
        (
            [0, 1],
            0.9 * np.exp([0.5j, -0.5j]),
            {"gain": 4.3412, "dead time": 0, "time constant": 9.4912, "period": 4 * np.pi},
        ),
        (
            [0, 0, 0.1],
            [1, 0.5],
            {"gain": np.inf, "ramp": 0.2, "dead time": 1, "time constant": 1.4427},
        ),
        ([0, 0.1], [1.1], {"gain": -1, "dead time": 0, "time constant": -10.492}),
    ],
)
def test_the_figures_of_known_systems(numerator, poles, wanted):
    found = linear(numerator, np.atleast_1d(np.poly(poles)).real).dynamics().loc["u"]
    assert found.estimate.to_dict() == pytest.approx(wanted, rel=1e-4)


def test_many_poles_are_reduced_to_those_that_shape_the_response():
    slow, quick = np.exp(-1 / 40), [0.2, -0.5, 0.3j, -0.3j]
    found = linear([0, 0, 0, 1], np.poly([slow, *quick]).real).dynamics().loc["u"].estimate
    assert list(found.index) == ["gain", "dead time", "time constant"]
    assert found["time constant"] == pytest.approx(40, rel=0.01) and found["dead time"] == 2


def test_a_doubtful_steady_state_is_announced():
    with pytest.warns(termsift.DivergenceWarning, match="no steady state at u = 0.5"):
        assert np.isnan(linear([0, 0.1], [1, -1]).steady_state(0.5))
    with pytest.warns(termsift.DivergenceWarning, match="unstable"):
        assert linear([0, 0.1], [1, -1.1]).steady_state(0.5) == pytest.approx(-0.5)
    with pytest.warns(termsift.ExtrapolationWarning, match="u is 3"):
        assert linear([0, 0.1], [1, -0.5]).steady_state([0, 3]) == pytest.approx([0, 0.6])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"v": 1}, "'v'"),
        ([[1, 2]], "a value for each of: u"),
        (np.nan, "finite"),
        ([1, 2], "Give one"),
    ],
)
def test_a_wrong_operating_point_is_refused(inputs, message):
    with pytest.raises(termsift.TermsiftError, match=message):
        linear([0, 1], [1, -0.5]).linearize(inputs)


def test_to_control_names_the_extra(monkeypatch):
    narx = linear([0, 1], [1, -0.5])
    assert narx.to_control().poles().max() == pytest.approx(0.5)
    monkeypatch.setitem(sys.modules, "control", None)
    with pytest.raises(termsift.TermsiftError, match=r"termsift\[control\]"):
        narx.to_control()


def heater(seed, gain=2.0, samples=400):
    """Sampled every 10 s, with a dead time of 30 s and a time constant of 100 s."""
    rng, pole = np.random.default_rng(seed), np.exp(-0.1)
    u = np.repeat(rng.uniform(-10, 10, samples // 4), 4)
    y = signal.lfilter([0, 0, 0, 0, gain * (1 - pole)], [1, -pole], u) + rng.normal(0, 0.5, samples)
    clock = pd.date_range("2024-01-01", periods=samples, freq="10s", name="time")
    return pd.DataFrame({"power [%]": 50 + u, "T.out": 300 + y}, clock)


def test_the_intervals_cover_and_are_in_seconds():
    truth, covered = pd.Series({"gain": 2, "dead time": 30, "time constant": 100}), []
    settings = {"output_lags": 1, "input_lags": [4], "degree": 1, "constant": "forced"}
    for seed in range(60):
        data = heater(seed)
        narx = termsift.NARX(**settings, noise="sensor", choose_by="criterion")
        found = narx.fit(data.iloc[:, 0], data.iloc[:, 1]).dynamics(level=0.8).loc["power [%]"]
        covered.append((found.low <= truth) & (truth <= found.high))
    shares = np.mean(covered, axis=0)
    assert shares[1] == 1 and (abs(shares[[0, 2]] - 0.8) < 0.15).all()
    assert narx.linearize().dt == narx.to_control().dt == 10
    assert narx.to_control().input_labels == ["power"]


def test_a_gain_is_unbounded_if_the_plant_may_integrate():
    rng = np.random.default_rng(0)
    u = rng.normal(size=200)
    y = signal.lfilter([0, 0.1], [1, -1], u) + np.cumsum(rng.normal(0, 0.05, 200))
    with warnings.catch_warnings(action="ignore"):
        narx = termsift.NARX(1, 1, 1, "ols", n_terms=2).fit(u, y)
    assert (
        np.isinf(narx.dynamics(level=0.999).loc[("u", "gain"), ["low", "high"]].tolist()).sum() == 1
    )


def test_the_printout_and_the_report_show_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    heater(0).to_csv("heater.csv")
    command = ["select", "heater.csv", "--output", "T.out", "--output-lags", "auto"]
    app([*command, "--report", "r.html"], standalone_mode=False)
    for text in (capsys.readouterr().out, (tmp_path / "r.html").read_text()):
        assert all(word in text for word in ("dead time", "time constant", "T.out rests at"))
    app([*command, "--json"], standalone_mode=False)
    found = json.loads(capsys.readouterr().out)
    assert [figure["estimate"] for figure in found["dynamics"]] == pytest.approx(
        [2, 30, 100], rel=0.05
    )
    (curve,) = found["steady_state"]
    assert curve["rests"] == pytest.approx(200 + 2 * np.array(curve["values"]), abs=0.5)
