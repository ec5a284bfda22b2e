"""The GA's settings and reports, and its convergence beside Grüter and Vesin's tables."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy.signal import lfilter

from regressions import regression
from termsift import TermsiftError, select

TRIALS = 100


def autoregression(generator, length):
    """Their equation 3."""
    y = lfilter([1], [1, 0, 0, 0, -0.5, 0, 0, 0, 0.3], generator.normal(size=1000 + length))
    return np.column_stack([y[length - lag : -lag] for lag in range(1, length + 1)]), y[length:]


def polynomial_filter(generator):
    """Their equation 4."""
    signal = generator.normal(size=1005)
    x = {lag: signal[5 - lag : -lag] for lag in range(1, 6)}
    y = 0.8 * x[3] + 0.6 * x[1] * x[3] - 0.5 * x[2] * x[4] + 0.4 * x[3] * x[5]
    products = [a * b for a, b in combinations_with_replacement(x.values(), 2)]
    return np.column_stack([*x.values(), *products]), y + 0.1 * generator.normal(size=1000)


def mean_iterations(draw, population):
    runs = (
        select(*draw(), "ga", constant="absent", population=population, seed=seed)
        for seed in range(TRIALS)
    )
    return np.mean([run.iterations for run in runs])


@pytest.mark.parametrize(
    ("population", "length", "mean", "sd"),
    [
        *[(9, 10, 7.67, 3.7), (9, 20, 18.5, 6.7), (9, 30, 31.05, 9.0)],
        *[(11, 10, 5.84, 2.3), (11, 20, 14.23, 5.2), (11, 30, 29.48, 8.3)],
        *[(13, 10, 6.85, 3.3), (13, 20, 12.96, 4.3), (13, 30, 23.80, 7.8)],
    ],
)
def test_table_1(population, length, mean, sd):
    generator = np.random.default_rng(0)
    assert abs(mean_iterations(lambda: autoregression(generator, length), population) - mean) < sd


@pytest.mark.parametrize(
    ("population", "mean", "sd"),
    [(7, 24.97, 8.8), (9, 17.88, 6.2), (11, 15.33, 5.1), (13, 14.57, 4.6)],
)
def test_table_2(population, mean, sd):
    generator = np.random.default_rng(0)
    assert abs(mean_iterations(lambda: polynomial_filter(generator), population) - mean) < sd


def test_the_record_ends_with_the_final_score_however_long_it_is():
    X, y = regression(0, 100, 30)
    short, long = (select(X, y, "ga", recorded_generations=count) for count in (3, 500))
    assert 3 < long.iterations == long.total_iterations - 60 < 400
    assert short.best_score.tolist() == [*long.best_score[:2], long.best_score[-1]]
    assert long.best_score[long.iterations - 2] > long.score
    assert long.best_score[long.iterations - 1 :] == pytest.approx(long.score)


def test_max_generations_ends_a_run():
    found = select(*regression(0, 100, 30), "ga", max_generations=5)
    assert (found.total_iterations, found.total_evaluations) == (5, 41)


def test_a_seed_fixes_the_run():
    X, y = regression(0, 100, 30)
    first, again, other = (select(X, y, "ga", seed=seed).best_score for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_the_defaults_find_three_terms_among_thousands():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(150, 2000))
    y = X[:, [5, 700, 1999]].sum(axis=1) + 0.1 * generator.normal(size=150)
    assert select(X, y, "ga", "ebic").terms == ["x5", "x700", "x1999"]


def test_nan_is_refused_in_a_column_that_the_run_never_meets():
    X, y = regression(0, 20, 2000)
    X[4, 1234] = np.nan
    with pytest.raises(TermsiftError, match="'x1234' has NaN in row 4"):
        select(X, y, "ga", max_generations=1)


@pytest.mark.parametrize(("population", "message"), [(8, "Use 9"), (1, "or equal to 3")])
def test_a_population_is_odd_and_at_least_three(population, message):
    with pytest.raises(TermsiftError, match=message):
        select(*regression(0), "ga", population=population)
