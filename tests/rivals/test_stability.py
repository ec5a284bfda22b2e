"""Stability selection, the oracle, and rivals that are no regressions."""

import tomllib

import numpy as np
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression, OrthogonalMatchingPursuit
from sklearn.pipeline import make_pipeline

import termsift
from termsift import TermsiftError
from termsift.presentation.papers import beside_paper
from termsift_studies import bundled_studies

SYSTEM = {"rows": 41, "columns": 12, "coefficients": 3, "snr": 1}


def test_it_keeps_what_most_complementary_halves_choose():
    calls = []

    def strongest(X, y, rng):
        calls.append((set(y), np.argsort(-abs(y @ X))[:4], rng.random()))
        return calls[-1][1]

    base = {"function": strongest, "isolated": False}
    study = {"system": SYSTEM, "methods": {"stability": {"base": base, "pairs": 10}}}
    chosen = termsift.run(study, replications=1, workers=1).selected[0, 0]
    rows, picks, draws = zip(*calls[-20:], strict=True)
    assert all(
        len(a) == len(b) == 20 and not a & b for a, b in zip(rows[::2], rows[1::2], strict=True)
    )
    assert len(set(map(frozenset, rows))) == len(set(draws)) == 20
    expected = np.bincount(np.concatenate(picks), minlength=13) >= 12
    assert chosen.values.tolist() == expected.tolist() and 0 < expected.sum() < 5


def test_the_published_bound_holds_where_the_lasso_breaks_it():
    study = tomllib.loads(bundled_studies()["stability-selection"].read_text("utf-8"))
    study["sweep"] = {"correlation": [0.5], "snr": [4]}
    study["methods"]["stability"]["pairs"] = 10
    results = termsift.run(study, replications=10, workers=1)
    (table,) = beside_paper(results)
    assert [(row[2], row[-1]) for row in table.rows] == [
        ("stability", "within"),
        ("lasso", "beyond"),
    ]
    assert results.term_recall.sel(selector="stability").mean() > 0.9


def test_select_takes_it_and_refuses_the_oracle():
    X = np.random.default_rng(0).normal(size=(120, 41))
    X, y = X[:, 1:], X[:, 0] + X[:, 3] - X[:, 8]
    for options in ({"pairs": 5}, {"base": {"algorithm": "frols", "n_terms": 3}}):
        assert set(termsift.select(X, y, "stability", **options).terms) - {"1"} == {"x2", "x7"}
    with pytest.raises(TermsiftError, match="must be told the true terms"):
        termsift.select(X, y, "oracle")


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"base": "oracle"}, "cannot be oracle"),
        ({"base": lambda signals: []}, "asks for the signals"),
        ({"threshold": 0.5}, "above 0.5"),
        ({"false_terms": 0.01}, "not even one term"),
        ({"base": {"algorithm": "ols", "n_terms": 30}}, "base: 30 terms cannot be fitted to 20"),
    ],
)
def test_refusals(method, message):
    with pytest.raises(TermsiftError, match=message):
        termsift.run({"system": SYSTEM, "methods": {"stability": method}})


def test_methods_that_choose_the_same_terms_tie_in_size():
    rival = {"estimator": OrthogonalMatchingPursuit(n_nonzero_coefs=3), "isolated": False}
    methods = {"exchange": {"n_terms": 3}, "rival": rival, "fsp": {"n_terms": 4}}
    results = termsift.run(
        {"system": SYSTEM | {"snr": 99}, "methods": methods}, None, 20, workers=1
    )
    assert results.recovered.all() and (results.model_size == 3).all()
    assert termsift.compare(results, "model_size").differences["ties"].tolist() == [20] * 3


def logistic(samples, rng):
    a, b = rng.normal(size=(2, samples))
    return {"a": a, "b": b, "y": rng.random(samples) < 1 / (1 + np.exp(-4 * a))}


def test_a_binary_response_is_judged_by_its_terms_alone():
    system = {"function": logistic, "samples": 200, "inputs": ["a", "b"], "isolated": False}
    study = {
        "system": system | {"true_terms": {"a": 4}},
        "candidates": {"family": "columns"},
        "validation": {"samples": 50},
        "measures": {"interval_coverage": {}},
    }

    def run(estimator):
        methods = {"rival": {"estimator": estimator, "isolated": False, "constant": "candidate"}}
        return termsift.run(study | {"methods": methods}, replications=3, workers=1)

    results = run(SelectFromModel(LogisticRegression()))
    tables = termsift.summary(results)
    assert results.recovered.all() and tables.coefficients["bias"].isna().all()
    meaningless = {"relative_test_error", "coefficient_error", "interval_coverage"}
    assert not meaningless & set(tables.measures.index.unique("measure"))
    for classifier in (LogisticRegression(), make_pipeline(LogisticRegression())):
        with pytest.raises(TermsiftError, match=r"is a classifier.*SelectFromModel"):
            run(classifier)
