"""`ODE`: what it finds, what it says of the data, and what can be done with the result."""

import json
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lsim
from sklearn.base import clone

import termsift
from flows import LORENZ, LORENZ_TERMS, TIMES, lorenz, lorenz_rates, noisy, solved
from termsift import ODE, DivergenceWarning, PoorFitWarning, TermsiftError
from termsift.cli import app

SLOW = 5 * TIMES
STEPS = np.repeat(np.random.default_rng(0).normal(size=20), 50)


def assert_lorenz(model, rtol=0.1):
    assert model.terms_ == LORENZ_TERMS
    true = [value for equation in LORENZ for value in equation.values()]
    np.testing.assert_allclose(np.concatenate(model.coef_), true, rtol=rtol)


@pytest.fixture(scope="module")
def model():
    return ODE().fit(None, lorenz(), t=0.01)


@pytest.fixture(scope="module")
def driven():
    y = lsim(([2], [1, 0.4, 4]), STEPS, SLOW, interp=False)[1]
    return ODE(order=2).fit(STEPS, noisy(y, 0.03), t=SLOW), y


@pytest.mark.parametrize(("share", "rtol"), [(0, 1e-4), (0.01, 0.02), (0.1, 0.2)])
@pytest.mark.parametrize("step", [0.01, 0.05])
def test_it_finds_lorenz_at_any_noise_and_step(share, rtol, step):
    assert_lorenz(ODE().fit(None, lorenz(share, step * np.arange(1000)), t=step), rtol)


def test_a_solvers_own_error_gives_no_terms():
    assert_lorenz(ODE().fit(None, lorenz(0, rtol=1e-3), t=0.01))


def test_a_faint_term_that_explains_the_rest_is_found():
    times = np.arange(3000) / 10
    y = noisy(np.exp(-1e-4 * times) * np.cos(times), 0.001)
    np.testing.assert_allclose(ODE(order=2).fit(None, y, t=0.1).coef_, [-1, -2e-4], rtol=0.05)


def test_missing_values_and_gaps():
    y = lorenz().mask(np.random.default_rng(1).random((1000, 3)) < 0.3)
    y[400:450] = np.nan
    assert_lorenz(ODE().fit(None, y, t=TIMES))


def test_uneven_times_may_come_from_an_index():
    times = np.sort(np.random.default_rng(1).uniform(0, 10, 800))
    y = lorenz(times=times)
    given = ODE().fit(None, y, t=times)
    assert_lorenz(given)
    dated = y.set_axis(pd.Timestamp("2024") + pd.to_timedelta(times, "s"))
    for frame in (y.set_axis(times), dated):
        found = ODE().fit(None, frame)
        np.testing.assert_allclose(np.hstack(found.coef_), np.hstack(given.coef_), rtol=1e-3)


def test_a_file_of_uneven_times_may_be_in_any_order(tmp_path, capsys):
    times = np.sort(np.random.default_rng(1).uniform(0, 5, 400))
    lorenz(times=times).assign(t=times).sample(frac=1, random_state=0).to_csv(
        tmp_path / "a.csv", index=False
    )
    outputs = [word for name in "xyz" for word in ("--output", name)]
    app(["select", str(tmp_path / "a.csv"), "--ode", "--json", *outputs], standalone_mode=False)
    assert [
        output["terms"] for output in json.loads(capsys.readouterr().out)["outputs"]
    ] == LORENZ_TERMS


def test_several_short_recordings():
    starts = np.random.default_rng(1).normal([0, 0, 25], 8, (10, 3))
    parts = [solved(lorenz_rates, start, TIMES[:40]) for start in starts]
    noise = np.random.default_rng(2).normal(0, 0.1, (10, 40, 3))
    frames = [pd.DataFrame(part, columns=list("xyz")) for part in parts + noise]
    found = ODE().fit(None, frames, t=0.01)
    assert_lorenz(found)
    for smoothed, true in zip(found.smooth(None, frames, 0.01), parts, strict=True):
        assert np.std(smoothed - true) < 0.05


@pytest.mark.parametrize("spike", [-999, 6])
def test_spikes_are_set_aside_and_named(spike):
    y = lorenz()
    y.iloc[[100, 500, 501], 1] += spike
    found = ODE().fit(None, y, t=0.01)
    assert_lorenz(found)
    assert found.notes_ == ["Outliers were set aside in row 100, row 500, row 501."]


def test_units_change_no_term(model):
    found = ODE().fit(None, lorenz() * [1e-4, 1e3, 1], t=36)
    assert found.terms_ == LORENZ_TERMS
    assert found.coef_[2][0] * 3600 == pytest.approx(model.coef_[2][0], rel=1e-4)


def test_held_and_smooth_inputs_are_told_apart(driven):
    assert driven[0].terms_ == ["y", "y'", "u"]
    np.testing.assert_allclose(driven[0].coef_, [-4, -0.4, 2], rtol=0.02)

    def duffing(t, x):
        return [x[1], x[0] - x[0] ** 3 - 0.3 * x[1] + 0.5 * np.cos(1.2 * t)]

    times = 8 * TIMES
    found = ODE(order=2).fit(np.cos(1.2 * times), solved(duffing, [1, 0], times)[:, 0], t=times)
    assert found.terms_ == ["y", "y'", "u", "y^3"]
    np.testing.assert_allclose(found.coef_, [1, -0.3, 0.5, -1], rtol=1e-4)


def test_many_states_are_narrowed_equation_by_equation():
    def ring(t, x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    path = solved(ring, np.random.default_rng(0).normal(2, 1, 5), 2 * TIMES[:500])
    found = ODE().fit(None, noisy(path, 0.02), t=0.02)
    assert found.terms_[2] == ["1", "y3", "y1*y2", "y2*y4"]
    assert list(map(len, found.terms_)) == [4] * 5


def test_the_measured_pendulum(reference_data):
    table = pd.read_csv(reference_data / "pendulum.csv").query("segment == 0").set_index("t")
    with pytest.warns(PoorFitWarning, match="almost as well"):
        found = ODE(order=2, functions=["sin"]).fit(None, table["theta"])
    assert len(found.terms_) <= 4
    assert found.summary()["coefficient"]["sin(theta)"] == pytest.approx(64.07, rel=0.01)


def test_standard_errors_and_bands_cover():
    def swing(t, x):
        return [x[1], -4 * x[0] - 0.3 * x[1]]

    times, true, scores, inside = np.arange(200) / 10, np.array([-4, -0.3]), [], []
    path = solved(swing, [1, 0], times)[:, 0]
    for seed in range(40):
        found = ODE(1, 2, n_terms=2).fit(None, noisy(path, 0.1, seed), t=0.1)
        scores.append((found.coef_ - true) / found.standard_errors_)
        if seed < 5:
            (low, high), fresh = (
                found.simulate_band(None, [1, 0], times),
                noisy(path, 0.1, 99 + seed),
            )
            inside.append((low < fresh) & (fresh < high))
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.25
    assert 0.91 < np.mean(inside) < 0.99


@pytest.mark.parametrize(
    ("y", "doubt"),
    [
        (lorenz(0.01, 30 * TIMES[:300]), "too coarse"),
        (lorenz(0.01)[["x", "y"]], "A state or an input may not have been measured"),
        (noisy(np.exp(-TIMES), 0.01), "only settles to rest"),
    ],
)
def test_it_says_when_the_data_cannot_decide(y, doubt):
    with pytest.warns(PoorFitWarning) as caught:
        found = ODE().fit(None, y, t=0.01)
    assert doubt in str(caught[0].message)
    assert doubt in " ".join(found.notes_)


@pytest.mark.parametrize("walks", [False, True])
def test_noise_gives_no_terms(walks):
    y = np.random.default_rng(0).normal(size=(500, 2))
    with pytest.warns(PoorFitWarning):
        found = ODE().fit(None, y.cumsum(axis=0) if walks else y, t=1)
    assert found.equation_ == "dy1/dt = 0\ndy2/dt = 0"


def test_a_simulation_follows_scipy_on_the_same_equations(driven):
    found, _ = driven
    stiffness, damping, gain = found.coef_
    expected = lsim(([gain], [1, -damping, -stiffness]), STEPS, SLOW, interp=False)[1]
    for solver in ("LSODA", "DOP853"):
        np.testing.assert_allclose(
            found.simulate(STEPS, [0, 0], solver=solver), expected, atol=1e-6
        )


def test_a_run_may_start_from_measurements(driven):
    found, y = driven
    run = found.simulate(STEPS[300:], noisy(y, 0.03, 1)[300:400])
    assert np.std(run - y[300:]) < 0.02 * y.std()
    assert found.rmse(STEPS, y) < 0.02 * y.std()


def test_a_state_and_the_outputs_are_matched_by_name(model):
    start = pd.Series({"z": 27, "x": -8, "y": 8})
    np.testing.assert_array_equal(model.simulate(None, start, samples=5)[0], [-8, 8, 27])
    smoothed = model.smooth(None, lorenz()[["z", "x", "y"]], 0.01)
    assert np.std(smoothed - lorenz(0).to_numpy()) < 0.03


def test_a_run_that_diverges_ends_in_nan():
    found = ODE().fit(None, noisy(1 / (11 - TIMES), 0.001), t=TIMES)
    with pytest.warns(DivergenceWarning):
        run = found.simulate(None, 1, t=0.1, samples=20)
    assert np.isfinite(run[:9]).all()
    assert np.isnan(run[12:]).all()


def test_it_is_saved_pickled_and_cloned(model, tmp_path):
    model.save(tmp_path / "m.json")
    run = model.simulate(None, [1, 1, 1], samples=50)
    for copy in (ODE.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.simulate(None, [1, 1, 1], samples=50), run)
    assert clone(model).get_params() == model.get_params()
    content = json.loads((tmp_path / "m.json").read_text())
    content["factors"][0][0][0][0] = 7
    (tmp_path / "m.json").write_text(json.dumps(content))
    with pytest.raises(TermsiftError, match="do not agree"):
        ODE.load(tmp_path / "m.json")


def test_exported_code_gives_the_rates(driven, tmp_path):
    found, names = driven[0], {}
    expected = [0.7, found.coef_ @ [0.2, 0.7, -1.5]]
    exec(found.export("python"), names)
    np.testing.assert_allclose(names["rates"](0, [0.2, 0.7], [-1.5]), expected)
    assert found.export("latex").splitlines()[1].startswith(r"\ddot{y} &= - ")
    main = """#include <stdio.h>
        int main(void) { double y[] = {0.2, 0.7}, u[] = {-1.5}, d[2]; rates(y, u, d);
        printf("%.17g %.17g", d[0], d[1]); return 0; }
        """
    (tmp_path / "rates.c").write_text(found.export("c") + main)
    (tmp_path / "rates.m").write_text(found.export("matlab"))
    commands = {
        "cc": "cc -std=c99 -Wall -Wextra -pedantic -Werror rates.c -lm && ./a.out",
        "octave": """octave -q --eval "printf('%.17g ', rates(0, [0.2; 0.7], -1.5))" """,
    }
    for command in (command for program, command in commands.items() if shutil.which(program)):
        printed = subprocess.check_output(command, shell=True, cwd=tmp_path, text=True)
        np.testing.assert_allclose(list(map(float, printed.split())), expected)


def test_trust_repeats_the_procedure_and_can_grow(driven, tmp_path):
    termsift.trust(driven[0], 3, out=tmp_path / "t.zarr", workers=1)
    trusted = termsift.trust(driven[0], 6, out=tmp_path / "t.zarr", workers=1)
    assert trusted.terms["found"].to_dict() == {"y": 1, "y'": 1, "u": 1}
    assert termsift.replay(tmp_path / "t.zarr", 4).verdict == "identical"


def test_the_command_gives_the_estimators_model(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lorenz().assign(t=TIMES).to_csv("timed.csv", index=False)
    lorenz().to_csv("plain.csv", index=False)

    def printed(*arguments):
        assert not app([*arguments, "--json"], standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    outputs = ["--ode", "--output", "x", "--output", "y", "--output", "z"]
    files = ["--save", "m.json", "--report", "r.html", "--predictions", "p.csv"]
    assert printed("select", "timed.csv", *outputs, *files)["equation"] == model.equation_
    assert printed("select", "plain.csv", *outputs, "--step", "0.01")["equation"] == model.equation_
    applied = printed("apply", "m.json", "plain.csv")["outputs"][0]
    assert applied["smoothed_rmse"] == pytest.approx(0.02 * applied["sd"], rel=0.1)
    assert np.std(pd.read_csv("p.csv")["x smoothed"] - lorenz(0)["x"]) < 0.03
    assert "dz/dt = " in (tmp_path / "r.html").read_text()
    app(["export-model", "m.json", "flow.py"], standalone_mode=False)
    assert "def flow(t, y, u=())" in (tmp_path / "flow.py").read_text()


@pytest.mark.parametrize(
    ("settings", "y", "t", "message"),
    [
        ({"order": 3}, TIMES, 1, "order = 3"),
        ({"algorithm": "lasso"}, TIMES, 1, "lasso"),
        ({"options": {"noise": "white"}}, TIMES, 1, "leave out the likelihood"),
        ({"degree": 20}, np.random.default_rng(0).normal(size=(50, 4)), 1, "Lower the degree"),
        ({}, np.ones(50), 1, "never changes"),
        ({}, np.c_[TIMES, TIMES], 1, "'y2' is a copy of 'y1'"),
        ({}, TIMES[:5], 1, "has 5 values"),
        ({}, np.append(TIMES, np.inf), 1, "inf"),
        ({}, TIMES, -1, "t = -1"),
        ({}, TIMES, TIMES[:9], "t has 9 values"),
        ({}, TIMES, TIMES.round(1), "does not advance"),
    ],
)
def test_bad_input_is_named(settings, y, t, message):
    with pytest.raises(TermsiftError, match=message):
        ODE(**settings).fit(None, y, t=t)


def test_a_users_own_terms_are_offered():
    def tank(t, x):
        return [3 / x[0] - 0.5 * x[0] * np.sin(x[1]), x[0] - 1]

    y = pd.DataFrame(noisy(solved(tank, [1, 0], TIMES / 2), 0.005), columns=["flow rate", "x"])
    offered = ["flow rate", "1/flow rate", "flow rate*sin(x)", "x"]
    found = ODE(degree=0, terms=offered).fit(None, y, t=0.005)
    assert found.terms_ == [["1/flow rate", "flow rate*sin(x)"], ["1", "flow rate"]]
    with pytest.raises(TermsiftError, match=r"'x\*w' cannot be read.*like sin"):
        ODE(terms=["x*w"]).fit(None, y, t=0.005)


def test_bounds_fix_limit_and_remove_coefficients():
    bounds = {"x: x": (-10, -10), "y: x": (None, 27.5), "z: z": (-3, 0)}
    found = ODE(2, bounds=bounds).fit(None, lorenz(), t=0.01)
    table = found.summary()
    assert table.loc["x", "x"].tolist() == [-10, 0]
    assert table.loc[("y", "x"), "coefficient"] == 27.5
    assert table.loc[("z", "z"), "coefficient"] == pytest.approx(-8 / 3, rel=0.02)
    assert "z" not in ODE(2, bounds={"z": (0, None)}).fit(None, lorenz(), t=0.01).terms_[2]


def test_refit_keeps_the_terms_of_each_equation(model):
    aged = pickle.loads(pickle.dumps(model)).refit(None, lorenz(0.2, seed=1), t=0.02)
    assert aged.terms_ == LORENZ_TERMS
    assert aged.coef_[2][0] == pytest.approx(-4 / 3, rel=0.05)


def test_its_dynamics_are_those_of_the_plant(driven):
    found, table = driven[0], driven[0].dynamics().loc["u"]
    true = pd.Series({"gain": 0.5, "time constant": 5, "period": 2 * np.pi / np.sqrt(3.96)})
    assert (abs(table["estimate"] - true) < table["high"] - table["low"]).all()
    assert (table["high"] - table["low"] < 0.1 * true).all()
    np.testing.assert_allclose(found.steady_state([1, 2]), table["estimate"]["gain"] * np.r_[1, 2])


def test_its_linearization_agrees_with_python_control():
    control = pytest.importorskip("control")

    def plant(t, x):
        return [2 * np.cos(t) + 3 - x[0] - 0.5 * x[0] ** 3]

    u = 2 * np.cos(SLOW) + 3
    found = ODE().fit(u, noisy(solved(plant, [-2], SLOW)[:, 0], 0.002), t=SLOW)
    assert found.steady_state(1.5) == pytest.approx(1, rel=0.01)
    theirs, ours = (
        control.linearize(found.to_control(), [found.steady_state(1.5)], [1.5]),
        found.linearize(1.5),
    )
    np.testing.assert_allclose([ours.A, ours.B], [theirs.A, theirs.B], rtol=1e-5)
    assert ours.dt is None
    assert found.to_control(1.5).dcgain() == pytest.approx(0.4, rel=0.02)
