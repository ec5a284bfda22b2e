"""What every algorithm promises."""

import numpy as np
import pytest

import oracle
from regressions import LAYOUTS, regression
from termsift import TermsiftError, select
from termsift.settings import build_method
from termsift_tasks.algebra.problems import column_problems
from termsift_tasks.catalogue import plain_catalogue
from termsift_tasks.search.algorithms import ALGORITHMS
from termsift_tasks.streams import Streams

pytestmark = pytest.mark.parametrize("algorithm", ALGORITHMS)


@pytest.fixture
def data():
    """Ten columns, of which x1, x4 and x7 make y."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(200, 10))
    return X, 5 + X[:, [1, 4, 7]] @ [1, -2, 3] + 0.1 * generator.normal(size=200)


@pytest.mark.parametrize(("rows", "columns"), [(40, 8), (10, 14), (1000, 6)])
def test_a_result_does_not_depend_on_the_rest_of_the_batch(algorithm, rows, columns):
    quirks = [(), ("duplicate", "zero"), ("noise-free",), ("offset",), ()]
    data = [regression(seed, rows, columns, quirk) for seed, quirk in enumerate(quirks)]
    stored, targets = np.array([X.T for X, _ in data]), np.array([y for _, y in data])
    method = build_method(algorithm, {})
    rules = method.rules(plain_catalogue([f"x{j}" for j in range(columns)], rows))

    def search(batch):
        problems = column_problems(stored[batch], targets[batch])
        found = method.search(problems, rules, Streams(1, batch))
        assert set(found.reports) == set(method.reports)
        return [*found.models, *(found.paths or ()), *found.reports.values()]

    together = search(np.arange(len(data)))
    for index in range(len(data)):
        for of_all, alone in zip(together, search(np.array([index])), strict=True):
            np.testing.assert_array_equal(of_all[index], alone[0])
    assert method.seconds(rules) > 0


@pytest.mark.parametrize("criterion", ["mdl", "ebic", "aic", "aicc"])
def test_the_figures_describe_the_terms(algorithm, criterion):
    X, y = regression(1, quirks=["correlated"])
    found, problem = select(X, y, algorithm, criterion), oracle.Regression(X, y, criterion)
    model = found.indices.tolist()
    assert found.terms == [problem.names[j] for j in model]
    assert found.coefficients == pytest.approx(problem.coefficients(model))
    assert (found.rss, found.score) == pytest.approx((problem.rss(model), problem.score(model)))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_clear_model_is_found_and_the_data_are_left_alone(algorithm, data, layout):
    X, y = (layout(values.copy()) for values in data)
    assert select(X, y, algorithm, "ebic", max_terms=4).terms == ["1", "x1", "x4", "x7"]
    assert np.array_equal(X, data[0]) and np.array_equal(y, data[1])
    assert X.flags.writeable and y.flags.writeable


@pytest.mark.parametrize("size", [1, 2, 7, 11])
def test_sizes(algorithm, data, size):
    assert len(select(*data, algorithm, n_terms=size).terms) == size
    assert min(size, 4) <= len(select(*data, algorithm, max_terms=size).terms) <= size


def test_included_and_excluded_terms(algorithm, data):
    terms = select(*data, algorithm, constant="absent", include=["x9"], exclude=["x7"]).terms
    assert "x9" in terms and not {"1", "x7"} & set(terms)


def test_nothing_left_to_choose(algorithm, data):
    X, y = data
    assert select(X[:, :1], y, algorithm, constant="forced", include="x0").terms == ["1", "x0"]


def test_rescaling_changes_nothing(algorithm):
    for seed in range(10):
        X, y = regression(seed, quirks=["correlated", "duplicate"])
        scales = 10.0 ** np.random.default_rng(seed).choice([-40, -8, 0, 8, 40], X.shape[1])
        plain, scaled = select(X, y, algorithm), select(X * scales, y * 1e-8, algorithm)
        assert scaled.terms == plain.terms
        assert scaled.rss * 1e16 == pytest.approx(plain.rss)


def test_an_offset_changes_nothing_beside_a_forced_constant(algorithm):
    for seed in range(10):
        X, y = regression(seed)
        plain, moved = (select(X + by, y + by, algorithm, constant="forced") for by in (0, 1e6))
        assert moved.terms == plain.terms
        assert moved.rss == pytest.approx(plain.rss)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_noise_free_data_give_the_true_terms_and_no_more(algorithm, data, offset):
    X = data[0] + offset
    found = select(X, 5 + X[:, [1, 4, 7]] @ [1, -2, 3], algorithm, constant="forced")
    assert found.terms == ["1", "x1", "x4", "x7"]
    assert found.coefficients[1:] == pytest.approx([1, -2, 3])


def test_copies_constants_and_zeros_lose_to_earlier_terms(algorithm, data):
    X, y = data
    X[:, 0], X[:, 2], X[:, 8] = 0, 3, -2 * X[:, 4]
    assert select(X, y, algorithm, "ebic", max_terms=4).terms == ["1", "x1", "x4", "x7"]
    assert len(select(X, y, algorithm, n_terms=8).terms) == 8
    with pytest.raises(TermsiftError, match="only 8 candidates are independent"):
        select(X, y, algorithm, n_terms=9)


def test_a_target_of_zeros_needs_no_terms(algorithm, data):
    found = select(data[0], np.zeros(200), algorithm, constant="candidate")
    assert found.terms == [] and np.isfinite(found.score)


def test_more_candidates_than_rows(algorithm):
    X, y = regression(0, rows=12, columns=16)
    found = select(X, y, algorithm, "aic")
    assert len(found.terms) <= found.max_terms == 4
    assert found.reached_cap == (len(found.terms) == 4)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "has NaN in row 3"), (-np.inf, "has infinity in row 3"), (1e200, "reaches 1e.200")],
)
def test_unusable_values_are_refused(algorithm, data, layout, value, message):
    X, y = data
    bad_X, bad_y = X.copy(), y.copy()
    bad_X[3, 9] = bad_y[3] = value
    with pytest.raises(TermsiftError, match=f"'x9' {message}"):
        select(layout(bad_X), y, algorithm, max_terms=1)
    with pytest.raises(TermsiftError, match=f"y {message}"):
        select(layout(X), bad_y, algorithm)


def test_an_excluded_column_may_hold_anything(algorithm, data):
    X, y = data
    expected = select(X, y, algorithm, exclude="x2")
    X[3, 2] = np.nan
    found = select(X, y, algorithm, exclude="x2")
    assert (found.terms, found.rss) == (expected.terms, expected.rss)
