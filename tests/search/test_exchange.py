"""The exchange search against the exact one, and on systems whose terms are known."""

import numpy as np
import pytest
from hypothesis import given

import oracle
from regressions import cases, quickly, regression
from subsets import all_models, lowest_scores, polynomial_problem, radial_basis
from termsift import TermsiftError, run, select
from termsift_tasks.algebra import working_model
from termsift_tasks.algebra.problems import column_problems, table_problem
from termsift_tasks.catalogue import plain_catalogue
from termsift_tasks.search.exchange import Exchange
from termsift_tasks.search.results import NO_TERM
from termsift_tasks.streams import Streams

SYSTEMS = ["samad", "S1", "S2", "S3", "S4", "S5", "S6", "slow"]


def plain_rules(method, rows, columns):
    return method.rules(plain_catalogue([f"x{j}" for j in range(columns)], rows))


def recovery(replications, **tables):
    study = {"name": "test", "methods": {"exchange": {}}, **tables}
    return run(study, replications=replications, seed=1, workers=1).recovered.mean("replication")


@quickly(150)
@given(cases(("mdl", "ebic", "aic", "aicc", "press")))
def test_it_reaches_the_optimum_on_awkward_data(case):
    X, y, options = case
    try:
        exact = select(X, y, "exact", **options)
    except TermsiftError:  # too few independent terms
        with pytest.raises(TermsiftError):
            select(X, y, **options)
    else:
        found = select(X, y, noise="white", **options)
        assert found.score == pytest.approx(exact.score, rel=1e-6, abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"criterion": "mdl"}, {"n_terms": 7}, {"max_terms": 5}])
def test_it_reaches_the_optimum_among_radial_basis_functions(options):
    for seed in range(12):
        X, y = radial_basis(seed, centres=24, width=1 + seed % 3)
        assert select(X, y, **options).terms == select(X, y, "exact", **options).terms


@pytest.mark.parametrize("seed", range(5))
def test_penalties_that_differ_by_term(seed):
    problems, catalogue, streams = polynomial_problem(seed)
    rules = Exchange().rules(catalogue)
    found = Exchange().search(problems, rules, streams)
    assert found.models.score[0] == pytest.approx(min(lowest_scores(problems, rules)))


def test_it_recovers_the_eight_systems():
    rates = recovery(60, sweep={"system": SYSTEMS}, system={"preset": "$system"})
    assert rates.mean() > 0.96 and rates.min() > 0.8


def test_it_sees_through_an_equivalent_model_with_longer_lags():
    """Multiplying both sides by a polynomial in the delay gives a deep local minimum."""
    equation = (
        "y[t] = 0.9*y[t-1] - 0.2*y[t-2] + u[t-1] + 0.5*u[t-1]^2 + 0.2*u[t-1]^3"
        " + 0.4*u[t-2] + 0.2*u[t-2]^2 + 0.08*u[t-2]^3 + e[t]"
    )
    inputs = {"u": {"distribution": "normal"}}
    assert recovery(40, system={"preset": "S2", "equation": equation, "inputs": inputs}) > 0.9


@pytest.mark.parametrize("columns", [1, 30, 2000])
def test_pure_noise_selects_nothing(columns):
    generator = np.random.default_rng(columns)
    X = np.asfortranarray(generator.normal(size=(100, columns)))
    empty = [not select(X, y, effort=0.2).terms for y in generator.normal(size=(200, 100))]
    assert np.mean(empty) >= 0.95


def test_terms_that_pay_only_together():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(200, 25))
    X[:, 20] = X[:, 5] + 0.01 * X[:, 20]
    y = 100 * (X[:, 20] - X[:, 5]) + 0.1 * generator.normal(size=200)
    assert select(X, y).terms == ["x5", "x20"]


@pytest.mark.parametrize("noise", [0, 1e-11, 1e-6])
def test_little_or_no_noise_among_many_candidates(noise):
    generator = np.random.default_rng(1)
    X = generator.normal(size=(150, 600)) + 3 * generator.normal(size=(150, 1))
    y = X[:, [7, 300, 599]] @ [1, -1, 1e-4] + noise * generator.normal(size=150)
    assert select(X, y).terms == ["x7", "x300", "x599"]


def test_a_full_cache_of_gram_rows_changes_nothing(monkeypatch):
    X, y = radial_basis(0, centres=150, width=0.3)
    expected = select(X, y)
    monkeypatch.setattr(working_model, "CACHED_PRODUCTS", 3 * 151)
    found = select(X, y)
    assert found.terms == expected.terms
    assert found.runners_up.terms.tolist() == expected.runners_up.terms.tolist()


def test_effort_buys_better_models_and_the_seed_fixes_them():
    X, y = radial_basis(0, centres=100, width=0.5)

    def scores(effort):
        return [select(X, y, criterion="mdl", effort=effort, seed=seed).score for seed in range(6)]

    assert scores(1) == scores(1) and len(set(scores(1))) > 1
    assert np.mean(scores(10)) < np.mean(scores(1)) < np.mean(scores(0.01))


@pytest.mark.parametrize("options", [{}, {"n_terms": 4}, {"include": ["x2"], "max_terms": 5}])
def test_the_runners_up_are_the_next_best_models(options):
    X, y = regression(3)
    problem = oracle.Regression(X, y, "ebic", **options)
    scores = sorted(problem.score(m) for m in all_models(problem) if len(m) >= problem.min_size)
    found = select(X, y, criterion="ebic", runners_up=3, **options)
    assert [found.score, *found.runners_up.score] == pytest.approx(scores[:4])


@pytest.mark.parametrize("count", [0, 1, 200])
@pytest.mark.parametrize("options", [{}, {"n_terms": 4}])
def test_as_many_distinct_runners_up_as_were_asked_for(count, options):
    found = select(*regression(0, rows=100, columns=120), runners_up=count, **options)
    assert len({tuple(terms) for terms in [found.terms, *found.runners_up.terms]}) == count + 1
    assert found.runners_up.score.is_monotonic_increasing
    assert (found.runners_up.score >= found.score).all()


def test_by_size_holds_the_chosen_model_and_reaches_past_it():
    found = select(*regression(0, rows=100, columns=20))
    assert found.by_size.terms[len(found.terms)] == found.terms
    assert found.by_size.index.tolist() == list(range(1, len(found.by_size) + 1))
    assert len(found.by_size) > len(found.terms)


@pytest.mark.parametrize(
    ("rows", "columns", "true"),
    [(100, 40, 30), (45, 40, 30), (100, 90, 60), (320, 500, 50), (800, 700, 400), (1500, 700, 400)],
)
def test_many_true_terms_of_which_none_pays_alone(rows, columns, true):
    generator = np.random.default_rng(rows)
    X, terms = generator.normal(size=(rows, columns)), generator.permutation(columns)[:true]
    found = select(X, X[:, terms].sum(axis=1) + 0.01 * generator.normal(size=rows))
    assert set(found.indices - 1) >= set(terms) and len(found.terms) <= true + 1


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
@pytest.mark.parametrize("cached", [2**22, 5000])
def test_gram_rows_that_are_computed_together_change_nothing(monkeypatch, layout, cached):
    X, y = regression(0, rows=333, columns=1001, quirks=["correlated"])
    monkeypatch.setattr(working_model, "CACHED_PRODUCTS", cached)
    together = select(layout(X), y, exclude="x9")
    monkeypatch.setattr(working_model, "ROWS_AT_ONCE", 1)
    singly = select(layout(X), y, exclude="x9")
    assert together.by_size.terms.tolist() == singly.by_size.terms.tolist()


@pytest.mark.parametrize("options", [{}, {"max_terms": 15}, {"criterion": "ebic"}])
def test_copies_of_rows_are_no_evidence(options):
    for seed in range(20):
        generator = np.random.default_rng(seed)
        X, y = generator.normal(size=(10, 100)), generator.normal(size=10)
        y += seed % 2 * 20 * X[:, 7]
        rows = np.append(np.arange(10), generator.integers(10, size=15))
        found = select(X[rows], y[rows], **options)
        weighted = select(X, y, sample_weight=np.bincount(rows), **options)
        assert found.terms == weighted.terms and found.rss > 1e-6
        columns = np.column_stack([np.ones(10), X])[rows][:, found.indices]
        assert found.coefficients == pytest.approx(np.linalg.lstsq(columns, y[rows])[0])
        # In a study the copies reach the search, which counts each row once.
        method, streams = Exchange(**options), Streams(0, np.zeros(1, np.int64))
        batch = column_problems(X[rows].T[None].copy(), y[None, rows])
        selected = method.search(batch, plain_rules(method, 25, 100), streams).models.selected
        assert np.flatnonzero(selected[0]).tolist() == select(X, y, **options).indices.tolist()


def test_rows_that_are_equal_by_chance_all_count():
    generator = np.random.default_rng(0)
    X = generator.integers(2, size=(5000, 3))
    y = generator.random(5000) < 0.1 + 0.2 * X[:, 1]
    assert select(X, y.astype(float)).terms == ["1", "x1"]


def test_copies_in_one_problem_leave_the_rest_of_its_batch_alone():
    (X, y), (other_X, other_y) = regression(0, 30, 12), regression(1, 30, 12)
    X[10:], y[10:] = X[0], y[0]
    rules, streams = plain_rules(Exchange(), 30, 12), Streams(0, np.zeros(2, np.int64))
    batch = column_problems(np.array([X.T, other_X.T]), np.array([y, other_y]))
    selected = Exchange().search(batch, rules, streams).models.selected
    assert np.flatnonzero(selected[0]).tolist() == select(X[:10], y[:10]).indices.tolist()
    assert np.flatnonzero(selected[1]).tolist() == select(other_X, other_y).indices.tolist()


def test_a_start_leads_to_a_model_that_no_search_would_meet():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(60, 2000))
    y = X[:, :14].sum(axis=1) + 1e-4 * generator.normal(size=60)
    method, start = Exchange(effort=0.05, include=("x0",), exclude=("x99",)), [*range(1, 14)]
    task = (table_problem(X, y), plain_rules(method, 60, 2000), Streams(0, np.arange(1)))
    cold = method.search(*task)
    warm = method.search(*task, np.array([[*start, 100, 500, 500, NO_TERM]]))
    assert np.flatnonzero(warm.models.selected).tolist() == [*start, 14]
    assert warm.models.score < cold.models.score


@pytest.mark.parametrize("size", [0, 1, 5])
def test_rules_of_one_size(size):
    X, y = regression(0)
    rules = plain_rules(Exchange(), 40, 8)._replace(min_size=size, max_size=size)
    found = Exchange().search(table_problem(X, y), rules, Streams(0, np.arange(1)))
    assert found.models.size[0] == size
