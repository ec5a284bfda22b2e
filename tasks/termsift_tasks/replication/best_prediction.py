"""The one-step errors of someone who knows a simulated system and its noise."""

import numpy as np

from termsift_tasks.algebra.problems import Problems, predictions
from termsift_tasks.arrays import Floats
from termsift_tasks.replication.validation import TestData
from termsift_tasks.simulation import linear_filter
from termsift_tasks.sources.source import Source
from termsift_tasks.sources.system import System
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Function, Sum

NOISE_FREE = 1e-12  # the best RMSE, as a share of the output's


def noise_filter(source: Source) -> tuple[Floats, Floats] | None:
    """Return the numerator and denominator from white noise to the disturbance of the output.

    None if there is no such filter: with two noises, or with one that multiplies a signal.
    """
    if not isinstance(source, System) or not (noise := source.noise or source.measurement_noise):
        return np.ones(1), np.ones(1)
    terms = source.noise_terms()
    is_linear = all(len(term) == 1 and term[0].function == Function.IDENTITY for term in terms)
    has_two = source.noise and source.measurement_noise
    if has_two or not is_linear or (noise.filter and noise.spikes):
        return None
    by_lag = {term[0].lag: weight for term, weight in terms.items()} or {0: 1.0}
    moving = np.array([by_lag.get(lag, 0.0) for lag in range(max(by_lag) + 1)])
    if not noise.filter:
        return moving, np.ones(1)
    numerator = np.convolve(moving, noise.filter.numerator).astype(float)
    return numerator, np.array(noise.filter.denominator)


def true_regression(
    terms: Sum, test: TestData, history: int, start: int
) -> tuple[Problems, Floats]:
    """Evaluate an equation's terms on the test data. Rows that lack its lags are left out."""
    terms = {(): 0.0} | terms
    longest = max([history, *(factor.lag for term in terms for factor in term)])
    lacking = max(longest + 1 - test.recordings.shape[2], 0)  # one row stays, and gives NaN
    recordings = np.pad(test.recordings, [(0, 0), (0, 0), (lacking, 0)], constant_values=np.nan)
    problems = TermSet(list(terms), longest).problems(recordings, start=start - lacking)
    return problems, np.array(list(terms.values()))


def best_rmse(source: Source, test: TestData, problems: Problems, coefficients: Floats) -> Floats:
    """Return the true model's RMSE. It is NaN without noise, since nothing is relative to 0."""
    colouring, targets = noise_filter(source), problems.targets
    assert colouring is not None
    with np.errstate(all="ignore"):
        if getattr(source, "measurement_noise", None) and test.noise_free is not None:
            errors = targets - test.noise_free[:, 0, -targets.shape[1] :]
        else:
            errors = targets - predictions(problems, coefficients * np.ones((len(targets), 1)))
        numerator, denominator = colouring
        if len(numerator) + len(denominator) > 2:
            # A root outside the unit circle cannot be undone. Its mirror image has its spectrum.
            roots = np.roots(np.trim_zeros(numerator))
            invertible = np.poly(np.where(abs(roots) > 1, 1 / roots.conj(), roots))
            errors = linear_filter(denominator / denominator[0], np.ravel(invertible).real, errors)
        squares = (errors**2).mean(axis=1)
        has_noise = squares > NOISE_FREE**2 * (targets**2).mean(axis=1)
    return np.sqrt(np.where(has_noise, squares, np.nan))
