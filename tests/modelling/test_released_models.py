"""A model of each released format loads, and runs as it did. The files must never be made again."""

import json
from pathlib import Path

import numpy as np
import pytest

from dynamic_data import SAMAD, record, saturating
from flows import LORENZ_TERMS
from termsift import NARX, ODE

FOLDER = Path(__file__).with_name("released_models")
THIRD_RELEASE = {"format-3.json": NARX, "committee-format-3.json": NARX, "ode-format-1.json": ODE}


def last_values(narx, u, y):
    """One step ahead, three steps ahead, and in free run."""
    run = narx.simulate(u, y[: narx.max_lag_])
    return [narx.predict(u, y)[-1], narx.predict(u, y, 3)[-1], run[-1]]


def test_a_model_that_the_first_release_saved_predicts_what_it_did():
    narx = NARX.load(FOLDER / "format-1.json")
    u, y = record()
    assert narx.terms_ == ["y[t-1]", "u[t-2]", "y[t-1]*u[t-1]", "u[t-1]^2", "e[t-1]"]
    assert last_values(narx, u, y) == pytest.approx(
        [0.560074035873174, 0.5687492383022165, 0.5701121080716125], rel=1e-12
    )


def test_a_model_of_the_second_format_predicts_what_it_did():
    narx = NARX.load(FOLDER / "format-2.json")
    u, y = record()
    assert narx.noise_.name == "coloured_sensor"
    assert last_values(narx, u, y) == pytest.approx(
        [0.5547425268616367, 0.5635018129026826, 0.5689194473620695], rel=1e-12
    )
    assert narx.predict_band(u, y).high[-1] == pytest.approx(0.5949, abs=0.002)


def test_an_equation_of_the_third_format_predicts_what_it_did():
    narx, (u, y) = NARX.load(FOLDER / "format-3.json"), record()
    assert (narx.terms_, narx.noise_.name, narx.sample_time_) == (list(SAMAD), "both", 10)
    assert last_values(narx, u, y) == pytest.approx(
        [0.5680204183829267, 0.570143071957932, 0.5707013967992901], rel=1e-10
    )
    assert narx.predict_band(u, y).high[-1] == pytest.approx(0.6848, abs=0.002)
    assert narx.steady_state(0.2) == pytest.approx(0.18383437)


def test_a_committee_of_the_third_format_predicts_what_it_did():
    narx, (u, y) = NARX.load(FOLDER / "committee-format-3.json"), saturating(1)
    assert (len(narx.members_), narx.max_lag_) == (19, 20)
    assert last_values(narx, u, y) == pytest.approx(
        [0.009047994593329589, -0.03679434231254665, -0.006312575039300553], abs=1e-9
    )
    assert narx.simulate_band(u, y).high[-1] == pytest.approx(0.1958, abs=0.002)
    assert narx.steady_state(0.2) == pytest.approx(0.31310904)


def test_differential_equations_of_the_first_format_run_as_they_did():
    ode = ODE.load(FOLDER / "ode-format-1.json")
    assert (ode.terms_, ode.sample_time_) == (LORENZ_TERMS, 0.01)
    np.testing.assert_allclose(ode.summary().loc["y", "x"], [28.031104, 0.033788], atol=1e-6)
    run = ode.simulate(None, [-8, 8, 27], t=[0, 0.5])
    np.testing.assert_allclose(run[-1], [9.83697565, 3.84140487, 34.71773788], rtol=1e-6)


@pytest.mark.parametrize("name", THIRD_RELEASE)
def test_nothing_is_lost_in_loading(name, tmp_path):
    THIRD_RELEASE[name].load(FOLDER / name).save(tmp_path / name)
    old, new = (json.loads((folder / name).read_text("utf-8")) for folder in (FOLDER, tmp_path))
    assert {key: new[key] for key in old} == old
