import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from termsift import TermSelector, select


@parametrize_with_checks([TermSelector(), TermSelector("ols")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_gets_the_true_columns_by_name():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 6)), columns=list("abcdef"))
    y = 3 + X["b"] - 2 * X["f"] + rng.normal(0, 0.1, 200)
    pipeline = make_pipeline(TermSelector(), LinearRegression()).fit(X, y)
    assert list(pipeline[0].get_feature_names_out()) == ["b", "f"]
    np.testing.assert_allclose(pipeline[1].coef_, [1, -2], atol=0.03)


@pytest.mark.parametrize("output", ["pandas", "default"])
@pytest.mark.parametrize("intercept", [0, 3])
def test_it_follows_polynomial_features_with_their_column_of_ones(output, intercept):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    y = intercept + X["a"] * X["c"] + rng.normal(0, 0.1, 200)
    steps = PolynomialFeatures(2), TermSelector(), LinearRegression(fit_intercept=False)
    pipeline = make_pipeline(*steps).set_output(transform=output).fit(X, y)
    assert pipeline[:-1].get_feature_names_out().tolist() == ["1", "a c"][not intercept :]
    np.testing.assert_allclose(pipeline[-1].coef_, [intercept, 1][not intercept :], atol=0.03)


def test_masked_values_are_not_used():
    X = np.random.default_rng(0).normal(size=(50, 3))
    with pytest.raises(ValueError, match="NaN"):
        TermSelector().fit(np.ma.masked_greater(X, 1), X[:, 0])


def test_names_do_not_carry_over_from_an_earlier_table():
    X = np.random.default_rng(0).normal(size=(50, 2))
    for names in ([400, 500], [400.0, 500.0]):
        assert select(pd.DataFrame(X, columns=names), X[:, 0]).terms == [str(names[0])]
