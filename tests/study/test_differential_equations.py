"""Differential equations as a study's system."""

import numpy as np
import pytest
from scipy.signal import lsim

import termsift
from flows import LORENZ, TIMES, lorenz, lorenz_rates, solved
from termsift import TermsiftError
from termsift_studies import presets
from termsift_tasks.algebra.problems import stored_columns
from termsift_tasks.candidates.rates import Rates
from termsift_tasks.recording import Layout
from termsift_tasks.streams import Streams

FLOWS = [name for name, own in presets().items() if own["candidates"]["family"] == "ode"]
DECAY = {"equation": "dx/dt = -x", "initial": 1, "step": 0.1, "samples": 50}


def replayed(tmp_path, system, replication=0, **tables):
    study = {"system": system, "methods": {"exchange": {}}} | tables
    termsift.run(study, tmp_path / "s.zarr", replications=2, workers=1)
    return termsift.replay(tmp_path / "s.zarr", replication)


def test_a_system_is_solved_as_scipy_does_and_scored_as_a_whole(tmp_path):
    equation = presets()["lorenz"]["system"]["equation"]
    system = {"equation": equation, "initial": [-8, 8, 27], "step": 0.01, "samples": 300}
    again = replayed(tmp_path, system | {"burn_in": 20})
    np.testing.assert_allclose(
        again.data, solved(lorenz_rates, [-8, 8, 27], TIMES[:320])[20:], atol=1e-4
    )
    true = {
        f"{o}: {term}": c for o, own in zip("xyz", LORENZ, strict=True) for term, c in own.items()
    }
    assert again.truth == pytest.approx(true)
    assert again.selections["exchange"].terms == list(true)
    assert again.verdict == "identical"


def test_inputs_are_held_and_only_positions_are_recorded(tmp_path):
    system = {"equation": "d2x/dt2 = -4*x - 0.4*x' + 2*u", "step": 0.1, "samples": 200}
    data = replayed(tmp_path, system | {"inputs": {"u": {"distribution": "normal"}}}).data
    expected = lsim(([2], [1, 0.4, 4]), data["u"], np.arange(200) / 10, interp=False)[1]
    np.testing.assert_allclose(data["x"], expected, atol=1e-7)


def test_a_study_measures_the_model_that_a_user_gets(tmp_path):
    again = replayed(tmp_path, {"preset": "van_der_pol"}, 1)
    model = termsift.ODE(seed=(0, 1, "exchange")).fit(
        None, again.data.reset_index(drop=True), t=0.07
    )
    np.testing.assert_allclose(again.selections["exchange"].coefficients, np.hstack(model.coef_))
    assert not np.allclose(again.data.iloc[0], termsift.replay(tmp_path / "s.zarr").data.iloc[0])


@pytest.mark.parametrize("preset", FLOWS)
def test_the_default_recovers_each_preset(preset):
    results = termsift.run(
        {"preset": preset, "methods": {"exchange": {}}}, replications=3, workers=1
    )
    assert results["recovered"].sum() >= 2


@pytest.mark.parametrize(("form", "tolerance"), [("weak", 1e-3), ("differences", 3e-2)])
def test_the_true_terms_solve_each_regression(form, tolerance):
    family, layout = Rates(degree=2, form=form), Layout(tuple("xyz"), 1000, 3)
    recordings = np.vstack([lorenz(0).T, TIMES])[None]
    batch = family.batch(recordings, layout, Streams(0, np.arange(1)))
    catalogue = family.catalogue(layout, 1000)
    for output, own in enumerate(LORENZ):
        columns = stored_columns(batch.problems, 0, np.array([catalogue.places[n] for n in own]))
        target = batch.candidates.targets(recordings, output)[0]
        assert np.std(list(own.values()) @ columns - target) < tolerance * target.std()


def test_an_optimizer_of_pysindy_is_a_rival():
    optimizers = pytest.importorskip("pysindy.optimizers")
    methods = {
        "theirs": optimizers.STLSQ(threshold=0.2),
        "ours": {"algorithm": "stlsq", "threshold": 0.2},
    }
    system = {"preset": "lorenz", "measurement_noise": {"snr_db": 60}}
    study = {"system": system, "candidates": {"degree": 2}, "methods": methods}
    assert termsift.run(study, replications=2, workers=1)["recovered"].all()


def test_a_system_that_escapes_counts_as_diverged():
    study = {"system": DECAY | {"equation": "dx/dt = x^2"}, "methods": {"ols": {}}}
    results = termsift.run(study, replications=2, workers=1)
    assert not (results["model_size"] >= 0).any()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"system": DECAY | {"equation": "dx/dt = -x[t-1]"}}, "has a time"),
        ({"system": DECAY | {"equation": "dx/dt = -x + w"}}, "'w'"),
        ({"system": DECAY | {"equation": "dx/dt = __import__('os')"}}, "cannot be read"),
        ({"system": DECAY | {"equation": ["dx/dt = y", "d2y/dt2 = x"]}}, "Begin every equation"),
        ({"system": DECAY | {"initial": [1, 2]}}, "initial has 2 numbers"),
        ({"system": DECAY | {"initial": 0}}, "Nothing moves x"),
        ({"system": DECAY, "candidates": {"family": "polynomial", "output_lags": 1}}, '"ode"'),
        ({"system": DECAY, "validation": {"samples": 50}}, r"no \[validation\]"),
        ({"preset": "samad", "candidates": {"family": "ode"}}, "dx/dt"),
    ],
)
def test_a_mistake_is_named(tables, message):
    with pytest.raises(TermsiftError, match=message):
        termsift.run({"methods": {"ols": {}}} | tables, replications=1, workers=1)
