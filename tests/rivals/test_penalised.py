"""The lasso, its relatives and the tuning, against scikit-learn and brute force."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import Lasso, LassoCV

import termsift
from termsift import TermsiftError, select
from termsift_tasks.rivals.tuning import Case, Context, held_out_rows
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams

RIVALS = ["lasso", "relaxed_lasso", "stlsq"]


def table(seed=0, rows=60, columns=8):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
    y = 3 + X[:, :3] @ [2, -1, 0.5] + rng.normal(size=rows)
    return (X + 1) * rng.uniform(0.2, 5, columns), y


def dense(found, columns):
    coefficients = np.zeros(1 + columns)
    coefficients[found.indices] = found.coefficients
    return coefficients


def folds_of(rows, count, is_series=False):
    rules = Rules._make([None] * len(Rules._fields))._replace(rows=rows)
    case = Case(None, rules, Streams(0, np.arange(1)), Context(is_series=is_series))
    return [(np.delete(np.arange(rows), out), out) for out in held_out_rows(case, count)]


def least_squares(X, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]


@pytest.mark.parametrize("shape", [(60, 8), (25, 80)])
@pytest.mark.parametrize("penalty", [0.02, 0.3, 50])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_lasso_is_scikit_learns(shape, penalty, standardize):
    X, y = table(1, *shape)
    scales = X.std(axis=0) if standardize else 1
    theirs = Lasso(penalty, tol=1e-13, max_iter=10**6).fit(X / scales, y)
    ours = select(X, y, "lasso", penalty=penalty, standardize=standardize)
    expected = [theirs.intercept_, *theirs.coef_ / scales]
    np.testing.assert_allclose(dense(ours, shape[1]), expected, atol=1e-7)
    assert ours.indices.tolist() == np.flatnonzero(expected).tolist()
    assert ours.rss == pytest.approx(((y - theirs.predict(X / scales)) ** 2).sum())


@pytest.mark.parametrize("binary", [False, True])
def test_the_lasso_is_optimal_among_nearly_and_wholly_dependent_terms(binary):
    """By the Karush-Kuhn-Tucker conditions. With a binary input, many products are equal."""
    from sklearn.preprocessing import PolynomialFeatures

    for seed in range(5):
        rng = np.random.default_rng(seed)
        u = rng.choice([-1.0, 1.0], 300) if binary else rng.uniform(-1, 1, 300)
        y = np.convolve(u + 0.5 * u**2, 0.8 ** np.arange(30))[:300] + rng.normal(0, 0.01, 300)
        lagged = np.column_stack([np.roll(s, lag) for s in (y, u) for lag in (1, 2, 3)])
        X, y = PolynomialFeatures(3, include_bias=False).fit_transform(lagged[3:]), y[3:]
        X = X[:, X.std(axis=0) > 0]
        for penalty in (1e-1, 1e-2, 1e-3, 1e-4):
            fit = dense(select(X, y, "lasso", penalty=penalty), X.shape[1])
            pull = (y - fit[0] - X @ fit[1:]) @ X / X.std(axis=0) / len(y) / penalty
            assert abs(pull).max() < 1 + 1e-5
            np.testing.assert_allclose(pull[fit[1:] != 0], np.sign(fit[1:][fit[1:] != 0]), 1e-5)


def test_cross_validation_chooses_as_scikit_learn_does():
    for seed in range(5):
        X, y = table(seed)
        ours = select(X, y, "lasso", standardize=False, folds=5, grid_size=30)
        theirs = LassoCV(alphas=30, eps=1e-4, cv=folds_of(60, 5), tol=1e-12, max_iter=10**5)
        theirs.fit(X, y)
        assert ours.tuned_value == pytest.approx(theirs.alpha_)
        np.testing.assert_allclose(dense(ours, 8)[1:], theirs.coef_, atol=1e-7)


def test_folds_of_a_series_are_stretches_and_those_of_a_table_are_not():
    for is_series in (True, False):
        folds = [out for _, out in folds_of(23, 4, is_series)]
        assert sorted(np.concatenate(folds)) == list(range(23))
        assert all((np.diff(out) == 1).all() for out in folds) == is_series


def test_refitting_and_relaxing():
    X, y = table()
    lasso = select(X, y, "lasso", penalty=0.3)
    refitted = least_squares(X[:, lasso.indices[1:] - 1], y)
    assert select(X, y, "lasso", penalty=0.3, refit=True).coefficients == pytest.approx(refitted)
    relaxed = select(X, y, "relaxed_lasso", penalty=0.3, relaxation=0.25)
    assert relaxed.coefficients == pytest.approx(0.75 * lasso.coefficients + 0.25 * refitted)


def test_an_included_term_is_not_shrunk():
    X, y = table()
    found = select(X, y, "lasso", penalty=0.3, include="x7")
    residuals = y - dense(found, 8) @ np.vstack([np.ones(60), X.T])
    assert residuals @ X[:, 7] == pytest.approx(0, abs=1e-9) == residuals.sum()


@pytest.mark.parametrize("threshold", [0.02, 0.1, 0.3, 100])
def test_thresholded_least_squares(threshold):
    X, y = table(2)
    kept = np.arange(8)
    for _ in range(9):
        expected = least_squares(X[:, kept], y)
        kept = kept[abs(expected[1:]) >= threshold]
    found = select(X, y, "stlsq", threshold=threshold, ridge=0, constant="forced")
    assert found.indices.tolist() == [0, *kept + 1]
    assert found.coefficients == pytest.approx(expected)


@pytest.mark.parametrize("algorithm", ["exact", "exchange"])
def test_best_subset_by_size_against_brute_force(algorithm):
    def best(X, y, size):
        def rss(some):
            fit = least_squares(X[:, some], y)
            return ((y - fit[0] - X[:, some] @ fit[1:]) ** 2).sum()

        return min(map(list, combinations(range(6), size)), key=rss)

    for seed in range(4):
        X, y = table(seed, 30, 6)
        errors = np.zeros(7)
        for kept, out in folds_of(30, 3):
            for size in range(7):
                some = best(X[kept], y[kept], size)
                fit = least_squares(X[kept][:, some], y[kept])
                errors[size] += ((y[out] - fit[0] - X[out][:, some] @ fit[1:]) ** 2).sum()
        found = select(X, y, algorithm, constant="forced", tune="cv", folds=3)
        assert (found.indices[1:] - 1).tolist() == best(X, y, errors.argmin())


@pytest.mark.parametrize("algorithm", ["ols", "fsp", "dma", "backward", "ga", "exchange", "exact"])
def test_every_search_can_be_tuned_on_few_rows(algorithm):
    X, y = table(0, 6, 8)
    assert len(select(X, y, algorithm, max_terms=5, tune="cv", folds=2).terms) <= 5
    X = table(0, 40, 5)[0]
    assert select(X, 2 * X[:, 1], algorithm, constant="absent", tune="cv").terms == ["x1"]


@pytest.mark.parametrize("algorithm", RIVALS)
def test_units_and_awkward_columns_change_nothing(algorithm):
    X, y = table(3)
    plain = select(X, y, algorithm, folds=3)
    awkward = np.column_stack([X * 10.0 ** np.arange(-20, 20, 5), np.zeros(60), np.full(60, 7)])
    scaled = select(awkward, y * 1e-9, algorithm, folds=3)
    assert scaled.terms == plain.terms
    assert scaled.rss * 1e18 == pytest.approx(plain.rss)
    assert select(X, np.full(60, 2.0), algorithm).terms == ["1"]
    assert len(select(X, y, algorithm, max_terms=2, folds=3).terms) <= 2
    X[4, 2] = np.nan
    with pytest.raises(TermsiftError, match="'x2' has NaN in row 4"):
        select(X, y, algorithm)


@pytest.mark.parametrize("size", [1, 2, 5, 9])
def test_a_lasso_of_a_given_size(size):
    assert len(select(*table(), "lasso", n_terms=size).terms) == size


def test_a_narx_model_keeps_the_lassos_coefficients():
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, 200), rng.normal(0, 0.1, 200)
    for t in range(1, 200):
        y[t] += 0.5 * y[t - 1] + u[t - 1]
    model = termsift.NARX(1, 1, 1, "lasso", options={"penalty": 0.1, "standardize": False})
    theirs = Lasso(0.1, tol=1e-12).fit(np.column_stack([y, u])[:-1], y[1:])
    assert model.fit(u, y).coef_ == pytest.approx([theirs.intercept_, *theirs.coef_])


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("lasso", {"penalty": 1, "tune": "cv"}, "leaves nothing to tune"),
        ("lasso", {"tune": "fresh"}, "needs a study"),
        ("lasso", {"folds": 61}, "60 rows cannot be cut into 61 folds"),
        ("lasso", {"noise_lags": 1}, "Leave noise_lags out"),
        ("stlsq", {"n_terms": 2}, "Use max_terms"),
        ("ols", {"folds": 3}, 'needs tune = "cv"'),
        ("ols", {"tune": "cv", "n_terms": 2}, "nothing to tune"),
        ("laso", {}, "Did you mean 'lasso'"),
    ],
)
def test_mistakes_are_named(algorithm, options, message):
    with pytest.raises(TermsiftError, match=message):
        select(*table(), algorithm, **options)


def test_the_lasso_of_an_orthogonal_design_with_ties_is_soft_thresholding():
    from scipy.linalg import hadamard

    X, beta = hadamard(32)[:, 1:20].astype(float), np.repeat([1, 0, -0.5, 0], [5, 2, 2, 10])
    for penalty in (0.1, 0.7):
        expected = np.sign(beta) * np.maximum(abs(beta) - penalty, 0)
        found = select(X, X @ beta, "lasso", penalty=penalty, constant="absent")
        np.testing.assert_allclose(dense(found, 19)[1:], expected, atol=1e-12)
        assert len(found.terms) == np.count_nonzero(expected)


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_only_the_ratios_of_the_weights_count(scale):
    from sklearn.linear_model import Lasso

    X, y = table()
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    for own in (np.ones(len(y)), weights):
        found = select(X, y, "lasso", penalty=0.1, standardize=False, sample_weight=scale * own)
        peer = Lasso(0.1, tol=1e-12).fit(X, y, sample_weight=own)
        assert dense(found, 8) == pytest.approx([peer.intercept_, *peer.coef_], abs=1e-7)
    for name, given in [("relaxed_lasso", {"penalty": 0.1}), ("stlsq", {"threshold": 0.2})]:
        one, other = (select(X, y, name, sample_weight=s * weights, **given) for s in (1, scale))
        assert dense(other, 8) == pytest.approx(dense(one, 8))


@pytest.mark.parametrize("threshold", [0.02, 0.05, 0.3])
def test_a_given_threshold_chooses_as_pysindy_does(threshold):
    optimizers = pytest.importorskip("pysindy.optimizers")
    study = {"preset": "S4", "candidates": {"output_lags": 2, "input_lags": 2}}
    study["system"] = {"samples": 150, "noise": {"sd": 0.1}}

    def peer(X, y, rng):
        return optimizers.STLSQ(threshold).fit(X, y).coef_[0]

    study["methods"] = {
        "stlsq": {"threshold": threshold},
        "peer": {"function": peer, "constant": "candidate", "isolated": False},
    }
    ours, theirs = termsift.run(study, replications=25, workers=1).coefficient.values
    assert len(np.unique(ours != 0, axis=0)) > 1 or threshold == 0.3
    np.testing.assert_array_equal(ours != 0, theirs != 0)
    np.testing.assert_allclose(ours, theirs, atol=1e-8)
