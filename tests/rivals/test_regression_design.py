"""Regression designs, and the bundled study that is built on them."""

import tomllib

import numpy as np
import pytest
from sklearn.linear_model import lasso_path

import termsift
from termsift import TermsiftError
from termsift.presentation.papers import beside_paper
from termsift.settings import build
from termsift.store.reading import SELECTOR
from termsift.study.study import load_study
from termsift_studies import bundled_studies
from termsift_tasks.replication.batches import run_replications
from termsift_tasks.sources.regression import RegressionDesign
from termsift_tasks.streams import Streams

STREAMS = Streams(1, np.arange(3))


def design(**settings):
    return build(
        RegressionDesign, {"rows": 20, "columns": 7, "coefficients": 3, "snr": 2} | settings
    )


def covariance(columns, correlation):
    return correlation ** abs(np.subtract.outer(range(columns), range(columns)))


@pytest.mark.parametrize("correlation", [0, 0.7, -0.4])
def test_the_draws_have_the_stated_moments(correlation):
    source = design(rows=100_000, correlation=correlation, coefficients=[1, 0, -2])
    y, *columns = source.record(STREAMS.of(slice(1))).recordings[0]
    np.testing.assert_allclose(np.cov(columns), covariance(7, correlation), atol=0.025)
    signal = columns[0] - 2 * columns[2]
    assert signal.var() / (y - signal).var() == pytest.approx(2, rel=0.03)
    assert abs(np.corrcoef(y - signal, columns)[0, 1:]).max() < 0.015


def test_patterns_and_common_random_numbers():
    assert design().beta.tolist() == [1, 1, 1, 0, 0, 0, 0]
    assert design(pattern="spaced").beta.tolist() == [1, 0, 0, 1, 0, 0, 1]
    assert design(pattern="halving").beta.tolist() == [1, 0.5, 0.25, 0, 0, 0, 0]
    assert design(coefficients=0).noise_variances(np.zeros((1, 7))) == 1
    short, long = (design(rows=rows).record(STREAMS).recordings for rows in (9, 20))
    np.testing.assert_array_equal(short, long[..., :9])


def test_the_relative_test_error_is_exact():
    source, models = design(correlation=0.6), np.random.default_rng(0).normal(size=(4, 8))
    sigma, errors = covariance(7, 0.6), models[:, 1:] - source.beta
    noise = source.beta @ sigma @ source.beta / 2
    expected = (np.diag(errors @ sigma @ errors.T) + models[:, 0] ** 2 + noise) / noise
    assert source.relative_test_errors(models, source.beta[None]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"coefficients": 8}, "8 coefficients for 7 columns"),
        ({"noise_sd": 1}, "either snr or noise_sd"),
        ({"coefficients": [1], "pattern": "spaced"}, "needs no pattern"),
        ({"correlation": 1}, "less than 1"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(TermsiftError, match=message):
        design(**settings)


def bundled(**sweep):
    study = tomllib.loads(bundled_studies()["best-subset-vs-lasso"].read_text("utf-8"))
    settings = {name: study["sweep"]["setting"][name] for name in sweep.pop("setting")}
    study["sweep"] |= {"pattern": ["first"], "correlation": [0.35], "setting": settings} | sweep
    return study


def test_the_bundled_lasso_is_scikit_learns():
    for experiment in load_study(bundled(setting=["low", "high-5"], snr=[0.42, 6.0])).experiments:
        ours = run_replications(experiment.only(["lasso"]), 1, range(3))["coefficient"][0]
        training = experiment.source.record(STREAMS).recordings
        tuning = experiment.source.record(STREAMS.within("tuning")).recordings
        for own, data, fresh in zip(ours, training, tuning, strict=True):
            X, scales = data[1:].T, np.sqrt((data[1:] ** 2).mean(axis=1))
            settings = {"eps": 1e-4 if len(X) > X.shape[1] else 1e-2, "max_iter": 10**5}
            path = lasso_path(X / scales, data[0], tol=1e-9, **settings)[1].T / scales
            best = ((path @ fresh[1:] - fresh[0]) ** 2).sum(axis=1).argmin()
            np.testing.assert_allclose(own[1:], path[best], atol=1e-4)


def test_the_papers_finding_is_printed_beside_ours_and_can_differ():
    results = termsift.run(bundled(setting=["low"], snr=[0.145, 6.0]), replications=80, workers=1)

    def verdicts(results):
        return [row[-1] for row in beside_paper(results)[-1].rows]

    assert verdicts(results) == ["agrees"] * 4
    swapped = ["lasso", "forward_stepwise", "best_subset", "relaxed_lasso"]
    assert verdicts(results.assign_coords({SELECTOR: swapped}))[:2] == ["differs"] * 2
