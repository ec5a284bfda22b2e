"""What becomes of the criterion's winner, on true systems and on others."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from dynamic_data import SAMAD, record, record_with_output_noise, saturating
from termsift import NARX, DivergenceWarning, PoorFitWarning

pytestmark = pytest.mark.filterwarnings("ignore::termsift.ExtrapolationWarning")

S3 = {
    "y[t-1]^3": 0.2,
    "y[t-1]*u[t-1]": 0.7,
    "u[t-2]^2": 0.6,
    "y[t-2]*u[t-2]^2": -0.7,
    "y[t-2]": -0.5,
}
S4 = {"y[t-1]*u[t-1]": 0.7, "y[t-2]": -0.5, "u[t-2]^2": 0.6, "y[t-2]*u[t-2]^2": -0.7}


def test_a_winner_that_diverges_is_replaced():
    (u, y), test = saturating(3, 150), saturating(4, 1000)
    settings = {"criterion": "aic", "noise": "white"}
    with pytest.warns(DivergenceWarning):
        assert NARX(4, 4, 4, **settings, choose_by="criterion").fit(u, y).rmse(*test) == np.inf
    judged = NARX(4, 4, 4, **settings).fit(u, y)
    assert "single out no equation" in judged.choice_
    assert judged.rmse(*test) < 0.5 * test[1].std()


def test_a_free_run_that_is_worse_than_the_mean_is_said_to_be(reference_data):
    table = pd.read_csv(reference_data / "measured" / "daisy_ball_beam.csv")[:500]
    with pytest.warns((DivergenceWarning, PoorFitWarning)):
        narx = NARX(8, 8, 1, choose_by="criterion").fit(table.u, table.y)
    assert "unstable" in narx.choice_ and "worse than the mean" in narx.choice_
    assert not narx.stable_


@pytest.mark.parametrize(("u_unit", "y_unit"), [(1e6, 1e-6), (1e-5, 1e8)])
def test_units_do_not_matter(u_unit, y_unit):
    u, y = record_with_output_noise(0)
    narx, scaled = NARX().fit(u, y), NARX().fit(u * u_unit, y * y_unit)
    assert scaled.terms_ == narx.terms_
    assert scaled.rmse(u * u_unit, y * y_unit) == pytest.approx(narx.rmse(u, y) * y_unit, 1e-4)


@pytest.mark.filterwarnings("ignore::termsift.PoorFitWarning")
@pytest.mark.parametrize(
    ("model", "sd"),
    [
        *[(SAMAD, 0.01), (S3, 0.01), (S4, 0.04)],
        *[({"y[t-1]": pole, "u[t-1]": 1.0}, 0.3) for pole in (0.99, 1.0)],
    ],
)
def test_judging_keeps_a_true_model(model, sd):
    with np.errstate(all="ignore"):
        recordings = [record(model, 500, sd, seed) for seed in range(10)]
    bounded = [(u, y) for u, y in recordings if abs(y).max() < 100]
    assert sum(set(NARX().fit(*data).terms_) != set(model) for data in bounded) <= 1 < len(bounded)


@pytest.mark.parametrize("sd", [0.05, 0.5])
def test_an_unstable_plant_under_feedback_is_found_and_called_unstable(sd):
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, 500), rng.normal(0, sd, 500)
    for t in range(1, 500):
        y[t] += 1.2 * y[t - 1] + u[t - 1]
        u[t] -= 0.7 * y[t]
    with pytest.warns(DivergenceWarning, match="unstable, with a pole at 1.[12]"):
        narx = NARX().fit(u, y)
    assert (narx.terms_, narx.stable_) == (["y[t-1]", "u[t-1]"], False)


def test_the_default_simulates_a_plant_outside_its_candidates_better_than_least_squares():
    errors = np.zeros((5, 2))
    for seed in range(5):
        train, test = record_with_output_noise(seed, 400), record_with_output_noise(100 + seed)
        models = NARX(4, 4, 3), NARX(4, 4, 3, noise="white", choose_by="criterion")
        errors[seed] = [model.fit(*train).rmse(*test) for model in models]
    assert np.isfinite(errors[:, 0]).all()
    assert errors[:, 0].mean() < errors[:, 1].mean()


@pytest.mark.parametrize("has_idle_input", [False, True])
def test_an_undriven_series_keeps_its_dynamics_though_its_mean_simulates_as_well(has_idle_input):
    u, e = np.random.default_rng(4).normal(size=(2, 400))
    y = lfilter([1], [1, -1.4, 0.7], e)
    assert NARX().fit(u if has_idle_input else None, y).terms_ == ["y[t-1]", "y[t-2]"]


def test_a_fit_says_when_its_only_model_diverges():
    y = 1.05 ** np.arange(100) * np.random.default_rng(5).normal(1, 0.01, 100)
    only_squares = {"exclude": ["1", "y[t-1]"]}
    with pytest.warns(DivergenceWarning):
        narx = NARX(1, degree=2, n_terms=1, noise="white", options=only_squares).fit(None, y[::-1])
    assert "diverges on the training data" in narx.choice_


@pytest.mark.filterwarnings("error::termsift.PoorFitWarning", "ignore:These were set aside")
@pytest.mark.parametrize("sample", [1, 2])
def test_a_glitch_before_the_first_fitted_row_does_not_shift_the_training_run(sample):
    u, e = np.random.default_rng(0).normal(size=(2, 400))
    y = lfilter([0, 1], [1, -0.6], u) + 0.1 * e
    y[sample] += 8
    narx = NARX(4, 4, 2).fit(u, y)
    assert narx.terms_ == ["y[t-1]", "u[t-1]"]
    training = narx._training.recording
    assert narx._model.rmse(training, narx._model.predict(training, None)) < 0.12
