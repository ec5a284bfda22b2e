"""The default's choice among finalists."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from dynamic_data import SAMAD, record, record_with_output_noise
from termsift import NARX, DivergenceWarning

S3 = {
    "y[t-1]^3": 0.2,
    "y[t-1]*u[t-1]": 0.7,
    "u[t-2]^2": 0.6,
    "y[t-2]*u[t-2]^2": -0.7,
    "y[t-2]": -0.5,
}
S4 = {"y[t-1]*u[t-1]": 0.7, "y[t-2]": -0.5, "u[t-2]^2": 0.6, "y[t-2]*u[t-2]^2": -0.7}


def measured(folder, name):
    """The training pair, the test pair, the lags and the better peer's free-run RMSE."""
    table = pd.read_csv(folder / f"{name}.csv").to_numpy().T
    if name == "cascaded_tanks":
        return table[[0, 2]], table[[1, 3]], 4, 0.648
    split, lags, peer = (200, 5, 1.419) if name == "gas_furnace" else (500, 3, 76.7)
    return table[:, :split], table[:, split:], lags, peer


@pytest.mark.parametrize("name", ["cascaded_tanks", "gas_furnace", "dc_generator_dec500"])
def test_measured_data_are_simulated_as_well_as_by_the_peers_in_any_units(reference_data, name):
    (u, y), test, lags, peer = measured(reference_data, name)
    narx = NARX(lags, lags, 2).fit(u, y)
    assert narx.rmse(*test) <= 1.05 * peer
    assert NARX(lags, lags, 2).fit(u * 1e-7, y * 3e5).terms_ == narx.terms_


def test_a_winner_that_diverges_is_replaced(reference_data):
    train, test, *_ = measured(reference_data, "cascaded_tanks")
    with pytest.warns(DivergenceWarning):
        assert (
            NARX(4, 4, 2, criterion="ebic", choose_by="criterion").fit(*train).rmse(*test) == np.inf
        )
    judged = NARX(4, 4, 2, criterion="ebic").fit(*train)
    assert "winner diverges" in judged.choice_
    assert judged.rmse(*test) < 0.7


@pytest.mark.parametrize(("u_unit", "y_unit"), [(1e6, 1e-6), (1e-5, 1e8)])
def test_units_do_not_matter(u_unit, y_unit):
    u, y = record_with_output_noise(0)
    narx, scaled = NARX().fit(u, y), NARX().fit(u * u_unit, y * y_unit)
    assert scaled.terms_ == narx.terms_
    assert scaled.rmse(u * u_unit, y * y_unit) == pytest.approx(narx.rmse(u, y) * y_unit)


@pytest.mark.parametrize(("model", "sd"), [(SAMAD, 0.01), (S3, 0.01), (S4, 0.04)])
def test_judging_keeps_a_true_model(model, sd):
    with np.errstate(all="ignore"):
        recordings = [record(model, 500, sd, seed) for seed in range(10)]
    bounded = [(u, y) for u, y in recordings if abs(y).max() < 100]
    assert sum(set(NARX().fit(*data).terms_) != set(model) for data in bounded) <= 1 < len(bounded)


@pytest.mark.filterwarnings("ignore::termsift.DivergenceWarning")
def test_judging_simulates_better_under_output_noise():
    errors = np.zeros((10, 2))
    for seed in range(10):
        train, test = record_with_output_noise(seed, 400), record_with_output_noise(100 + seed)
        errors[seed] = [NARX(choose_by=by).fit(*train).rmse(*test) for by in (None, "criterion")]
    assert np.isfinite(errors[:, 0]).all()
    assert errors[:, 0].mean() < errors[:, 1].mean()


@pytest.mark.parametrize("has_idle_input", [False, True])
def test_an_undriven_series_keeps_its_dynamics_though_its_mean_simulates_as_well(has_idle_input):
    u, e = np.random.default_rng(4).normal(size=(2, 400))
    y = lfilter([1], [1, -1.4, 0.7], e)
    assert NARX().fit(u if has_idle_input else None, y).terms_ == ["y[t-1]", "y[t-2]"]


def test_a_fit_says_when_no_finalist_is_stable():
    y = 1.05 ** np.arange(100) * np.random.default_rng(5).normal(1, 0.01, 100)
    only_squares = {"exclude": ["1", "y[t-1]"]}
    with pytest.warns(DivergenceWarning, match="No finalist is stable"):
        NARX(1, degree=2, n_terms=1, options=only_squares).fit(None, y[::-1])
