import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from termsift import TermSelector


@parametrize_with_checks([TermSelector()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_gets_the_true_columns_by_name():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 6)), columns=list("abcdef"))
    y = 3 + X["b"] - 2 * X["f"] + rng.normal(0, 0.1, 200)
    pipeline = make_pipeline(TermSelector(), LinearRegression()).fit(X, y)
    assert list(pipeline[0].get_feature_names_out()) == ["b", "f"]
    np.testing.assert_allclose(pipeline[1].coef_, [1, -2], atol=0.03)
