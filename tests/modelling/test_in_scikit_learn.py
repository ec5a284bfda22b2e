"""`NARX` keeps scikit-learn's contract, and says so where it cannot."""

import numpy as np
import pytest
import sklearn
from scipy.signal import lfilter
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from termsift import NARX, TermsiftError

RNG = np.random.default_rng(0)
U = RNG.uniform(-1, 1, (400, 1))
Y = lfilter([0, 1], [1, -0.5], U[:, 0] + U[:, 0] ** 2) + RNG.normal(0, 0.01, 400)


def test_a_named_scorer_finds_the_degree():
    narx, folds = NARX(1, 1, algorithm="ols"), TimeSeriesSplit(2)
    search = GridSearchCV(narx, {"degree": [1, 2]}, scoring="r2", cv=folds).fit(U, Y)
    linear, quadratic = search.cv_results_["mean_test_score"]
    assert 0.6 < linear < 0.9 < 0.98 < quadratic


def test_without_outputs_it_predicts_the_free_run_from_the_means():
    narx = NARX(1, 1, 1, "ols", constant="absent").fit(U, Y)
    pole, gain = narx.coef_
    before = [pole * Y.mean() + gain * U.mean()]
    np.testing.assert_allclose(
        narx.predict(U), lfilter([0, gain], [1, -pole], U[:, 0], zi=before)[0]
    )
    with pytest.raises(TermsiftError, match="u has 2 inputs"):
        narx.predict(np.hstack([U, U]))


def test_a_pipeline_scores_with_metadata_routing():
    weights = np.arange(400) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        narx = NARX(1, 1, 1, "ols").set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler(), narx).fit(U, Y)
        scores = pipeline.score(U, Y), pipeline.score(U, Y, sample_weight=weights)
    run = narx.simulate(pipeline[0].transform(U), Y[:1])
    expected = [r2_score(Y[1:], run[1:], sample_weight=weight) for weight in (None, weights[1:])]
    assert scores == pytest.approx(expected)


def test_coefficients_cannot_be_changed_for_show():
    narx = NARX(1, 1, 1, "ols").fit(U, Y)
    with pytest.raises(AttributeError, match="coef_ is a result of fit"):
        narx.coef_ = 2 * narx.coef_
    with pytest.raises(ValueError, match="read-only"):
        narx.coef_[0] = 0
