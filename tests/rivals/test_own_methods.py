"""Estimators and functions as a study's methods."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import SelectFromModel, SelectKBest, f_regression
from sklearn.linear_model import HuberRegressor, Lasso, LassoCV, LassoLarsIC
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import termsift
from small_studies import assert_same_bits, narx
from termsift import TermsiftError
from termsift.study.study import load_study
from termsift_tasks.replication.batches import draw_batch, run_replications
from termsift_tasks.streams import Streams

DESIGN = {"rows": 40, "columns": 6, "coefficients": [2, 0, -1], "correlation": 0.5, "snr": 3}


def one_run(method, study=None):
    """The results of replication 0 in this process, and its signals."""
    study = study or {"system": DESIGN}
    method = {"isolated": False} | method if "algorithm" not in method else method
    experiment = load_study(study | {"methods": {"m": method}}).experiments[0]
    results = run_replications(experiment, 0, range(1))
    recording = draw_batch(experiment, Streams(0, np.arange(1)))[1].recordings[0]
    return {name: values[0, 0] for name, values in results.items()}, recording[1:].T, recording[0]


@pytest.mark.parametrize(
    "estimator", [Lasso(0.2), HuberRegressor(), Lasso(0.2, fit_intercept=False)], ids=repr
)
def test_an_estimator_is_judged_with_its_own_coefficients(estimator):
    found, X, y = one_run({"estimator": estimator})
    estimator.fit(X, y)
    expected = [estimator.intercept_, *estimator.coef_]
    np.testing.assert_allclose(np.nan_to_num(found["coefficient"]), expected, atol=1e-6)
    assert found["rss"] == pytest.approx(((y - estimator.predict(X)) ** 2).sum())
    assert found["model_size"] == np.count_nonzero(expected[1:])  # the constant is forced


def test_the_model_is_the_one_that_predicts():
    """The intercept of partial least squares is meant for centred columns."""
    found, X, y = one_run({"estimator": PLSRegression(1)})
    assert found["rss"] == pytest.approx(((y - PLSRegression(1).fit(X, y).predict(X)) ** 2).sum())


def test_a_pipelines_coefficients_are_in_the_datas_units():
    pipeline = make_pipeline(StandardScaler(), Lasso(0.2))
    found, X, y = one_run({"estimator": pipeline})
    scaler, lasso = pipeline.fit(X, y)
    assert found["coefficient"][1:] == pytest.approx(lasso.coef_ / scaler.scale_)
    assert (found["selected"][1:] == (lasso.coef_ != 0)).all()


@pytest.mark.parametrize(
    "method",
    [
        {"estimator": Lasso(0.6), "refit": True},
        {"estimator": SelectKBest(f_regression, k=2)},
        {"estimator": make_pipeline(StandardScaler(), SelectKBest(f_regression, k=2))},
    ],
)
def test_selectors_and_refits_are_least_squares(method):
    found, X, y = one_run(method)
    chosen = found["selected"] == 1
    assert chosen[0] and 1 < chosen.sum() < 7
    expected = np.linalg.lstsq(np.column_stack([np.ones(40), X])[:, chosen], y)[0]
    assert found["coefficient"][chosen] == pytest.approx(expected)


@pytest.mark.parametrize("setting", [{"include": "x6"}, {"constant": "candidate"}, {}])
def test_an_estimator_and_the_named_lasso_treat_forced_terms_alike(setting):
    theirs = one_run({"estimator": Lasso(0.05, tol=1e-13)} | setting)[0]
    ours = one_run({"algorithm": "lasso", "penalty": 0.05, "standardize": False} | setting)[0]
    np.testing.assert_allclose(theirs["coefficient"], ours["coefficient"], atol=1e-8)


def test_a_key_that_the_estimator_has_is_its_own():
    study = {"system": DESIGN, "methods": {"m": {"estimator": LassoLarsIC, "criterion": "bic"}}}
    method = load_study(study).experiments[0].methods["m"]
    assert (method.options, method.criterion) == ({"criterion": "bic"}, "ebic")


def test_a_grid_is_tuned_on_fresh_rows():
    alphas = [3, 0.5, 0.1, 0.001]
    found, X, y = one_run({"estimator": Lasso(), "grid": {"alpha": alphas}, "tune": "fresh"})
    source = load_study({"system": DESIGN, "methods": {"ols": {}}}).experiments[0].source
    fresh = source.record(Streams(0, np.arange(1)).within("tuning")).recordings[0]
    assert not np.isin(fresh[0], y).any()
    best = max(alphas, key=lambda alpha: Lasso(alpha).fit(X, y).score(fresh[1:].T, fresh[0]))
    assert found["tuned_value"] == best


def test_fresh_rows_that_diverge_are_drawn_again():
    system = {"equation": "y[t] = 0.6*y[t-1]^2 + e[t]", "samples": 60}
    system["noise"] = {"distribution": "normal", "sd": 0.48}
    study = narx(system=system, candidates__input_lags=0, methods={"ols": {"tune": "fresh"}})
    experiment = load_study(study).experiments[0]
    together = run_replications(experiment, 0, range(40))
    assert 10 < (together["status"] == 2).sum() < 35
    assert np.nanmean(together["coefficient"][0, :, 2]) > 0.3
    alone = [run_replications(experiment, 0, range(i, i + 1))["rss"][0, 0] for i in range(40)]
    np.testing.assert_array_equal(together["rss"][0], alone)


def test_random_estimators_do_not_depend_on_the_workers_and_replay_from_the_store(tmp_path):
    methods = {
        "trees": SelectFromModel(ExtraTreesRegressor(2)),
        "shuffled": LassoCV(alphas=10, cv=KFold(2, shuffle=True)),
        "relaxed_lasso": {"folds": 2},
        "from_a_file": {"estimator": "sklearn.linear_model:SGDRegressor", "penalty": "l1"},
    }
    study = {"data": {"dataset": "hald_cement", "output": "y", "subsample": 1}, "methods": methods}
    alone = termsift.run(study, replications=6, workers=1)
    assert_same_bits(alone, termsift.run(study, replications=6, workers=2))
    assert (alone.status == 1).all() and (alone.rss.std("replication") > 0).all()

    plain = {"object": Lasso(0.3, positive=True), "file": methods["from_a_file"]}
    plain["grid"] = {"estimator": Lasso(), "grid": {"alpha": [1, 0.1]}, "folds": 2}
    termsift.run(study | {"methods": plain}, out=tmp_path / "s.zarr", replications=2, workers=1)
    assert termsift.replay(tmp_path / "s.zarr", 1).verdict == "identical"


def test_a_function_may_ask_for_signals_and_names_and_answer_with_names():
    def by_name(names, signals):
        assert list(signals) == ["y", "u"] and len(signals["u"]) == 120 and names[0] == "1"
        return {"y[t-1]": 0.4, "u[t-2]": 0.3, "u[t-1] * y[t-1]": 0.3, "u[t-1]*u[t-1]": 0.5}

    def chooses(X, y, rng, count, names=None):
        assert X.shape == (118, len(names))
        return names[1 : 1 + count]

    found = one_run({"function": by_name}, narx())[0]
    assert found["recovered"] and found["coefficient_error"] == pytest.approx(0.1)
    found = one_run({"function": chooses, "count": 2}, narx())[0]
    assert np.flatnonzero(found["selected"]).tolist() == [1, 2]


def test_a_function_may_return_coefficients_or_a_fitted_estimator():
    def lasso(X, y, rng):
        return Lasso(0.2).fit(X, y)

    expected = one_run({"estimator": Lasso(0.2)})[0]["coefficient"]
    for function in (lasso, lambda X, y, rng: lasso(X, y, rng).coef_):
        found = one_run({"function": function, "constant": "forced"})[0]
        assert found["coefficient"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"function": lambda X, y, rng: ["x9"]}, "Unknown term 'x9'"),
        ({"function": lambda X, y, rng: ["x2"], "exclude": "x2"}, "'x2', which is excluded"),
        ({"function": lambda X, y, rng: np.full(7, np.nan)}, "NaN"),
        ({"function": lambda X, y, rng: np.ones(3)}, "7 coefficients"),
        ({"function": lambda X, y, rng: None}, "returned None"),
        ({"estimator": ExtraTreesRegressor(2)}, "neither a linear model nor a selector"),
    ],
)
def test_a_bad_answer_fails_its_replication(method, message):
    found = one_run(method)[0]
    assert found["status"] == 3 and message in found["error"]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"estimator": "sklearn.linear_model:Lasso", "alpah": 1}, "Did you mean 'alpha'"),
        ({"estimator": Lasso(), "tune": "cv"}, "nothing to tune"),
        ({"estimator": Lasso(), "grid": {"alpha": []}}, "grid"),
        ({"estimator": Lasso(), "algorithm": "ols"}, "both estimator and algorithm"),
        ({"function": lambda signals, a: [], "grid": {"a": [1, 2]}}, "no fold can be held out"),
        ({"function": lambda signals: []}, "Set subsample = 1"),
        ({"algorithm": "lasso", "tune": "fresh"}, "no fresh rows"),
    ],
)
def test_mistakes_are_refused_before_any_work(method, message):
    with pytest.raises(TermsiftError, match=message):
        load_study({"data": {"dataset": "hald_cement", "output": "y"}, "methods": {"m": method}})


def test_fastcan_and_abess_give_what_they_give_when_called_directly():
    selector = pytest.importorskip("fastcan").FastCan(2, verbose=0)
    estimator = pytest.importorskip("abess").LinearRegression()
    found, X, y = one_run({"estimator": selector})
    assert (found["selected"][1:] == selector.fit(X, y).get_support()).all()
    found, estimator = one_run({"estimator": estimator})[0], estimator.fit(X, y)
    assert found["coefficient"] == pytest.approx(np.append(estimator.intercept_, estimator.coef_))
