"""The Gram matrix either gives the RSS to about ten digits, or says that it cannot."""

import numba
import numpy as np
import pytest

import oracle
from regressions import regression
from termsift_tasks.algebra.gram import IN_DOUBT, new_gram, start_gram, subset_rss
from termsift_tasks.algebra.problems import pick, table_problem


@numba.njit
def _each_rss(gram, problem, allowed, subsets):
    start_gram(gram, problem, allowed)
    return [subset_rss(gram, problem, terms) for terms in subsets]


def each_rss(X, y, subsets):
    allowed = np.ones(X.shape[1] + 1, bool)
    gram = new_gram(subsets.shape[1], len(allowed), len(y))
    return _each_rss(gram, pick(table_problem(X, y), 0), allowed, subsets)


@pytest.mark.parametrize("columns", [6, 7, 8, 1000])
def test_random_subsets_also_of_more_candidates_than_are_stored(columns):
    X, y = regression(0, 30, columns, ["scaled"])
    generator, problem = np.random.default_rng(0), oracle.Regression(X, y)
    subsets = np.array([generator.permutation(columns + 1)[:5] for _ in range(400)])
    expected = [problem.rss(terms) for terms in subsets]
    np.testing.assert_allclose(each_rss(X, y, subsets), expected, rtol=1e-10)


@pytest.mark.parametrize(("offset", "answers"), [(0, True), (1e4, True), (1e7, False)])
def test_an_ill_conditioned_subset_is_accurate_or_in_doubt(offset, answers):
    X, y = regression(0, 30, 4)
    (rss,) = each_rss(X + offset, y + offset, np.arange(5)[None])
    exact = oracle.Regression(X, y).rss(np.arange(5))
    assert rss == (pytest.approx(exact, rel=1e-10) if answers else IN_DOUBT)


@pytest.mark.parametrize("quirk", ["duplicate", "zero", "noise-free"])
def test_dependent_terms_and_exact_fits_are_in_doubt(quirk):
    assert each_rss(*regression(0, 30, 4, [quirk]), np.arange(5)[None]) == [IN_DOUBT]
