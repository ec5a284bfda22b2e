"""A fitted model, and what it predicts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from termsift_tasks.algebra.problems import predictions, stored_columns
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.polynomial import Products
from termsift_tasks.dynamics.recording import Recording
from termsift_tasks.sources.recursion import recursion_of, run_recursion
from termsift_tasks.terms import Factor, Term

VALUES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Model:
    """y[t] = the sum of its terms + c1 e[t-1] + c2 e[t-2] + ... + e[t].

    Attributes:
        noise: c1, c2 and so on.
    """

    terms: tuple[Term, ...]
    coefficients: Floats
    noise: Floats

    @property
    def longest_lag(self) -> int:
        return max((factor.lag for term in self.terms for factor in term), default=0)

    def residuals(self, recording: Recording) -> Floats:
        """The one-step errors, by row. Each stretch starts from errors of zero."""
        problems = recording.problems(Products(self.terms, recording.history))
        errors = (problems.targets - predictions(problems, self.coefficients[None]))[0]
        if not len(self.noise):
            return errors
        # e[t] = errors[t] - c1 e[t-1] - c2 e[t-2] - ...
        lags = range(1, len(self.noise) + 1)
        whitening = recursion_of([(Factor(1, 0),), *((Factor(0, lag),) for lag in lags)])
        for own in np.split(errors, recording.first_rows[1:]):
            pair = np.array([[own, own]])
            run_recursion(pair, whitening, np.array([1, *-self.noise]))
            own[:] = pair[0, 0]
        return errors

    def predict(self, recording: Recording, steps: int | None) -> Floats:
        """By row, from outputs measured at least `steps` earlier. None is a free run."""
        if steps == 1:
            return recording.target - self.residuals(recording)
        products = Products(self.terms, recording.history)
        free_run = recording.free_runs(products, self.coefficients[None])[0]
        if steps is None:
            return free_run
        # The first rows of a stretch have no earlier start than the free run's.
        by_sample = np.empty(recording.values.shape[1])
        by_sample[recording.samples] = free_run
        values = recording.with_signal(self.residuals(recording)).values
        for part in recording.stretches:
            first = part.start + recording.history + steps - 1
            if first < part.stop:
                by_sample[first : part.stop] = self._ahead(
                    values[:, part], recording.history, steps
                )
        return by_sample[recording.samples]

    def _ahead(self, stretch: Floats, history: int, steps: int) -> Floats:
        """The end of a free run of `steps` from each start. The last signal is the residual."""
        terms = (*self.terms, *noise_terms(len(stretch) - 1, len(self.noise)))
        recursion, coefficients = recursion_of(terms), self.all_coefficients
        windows = sliding_window_view(stretch, history + steps, axis=1).transpose(1, 0, 2)
        ends, count = np.empty(len(windows)), 1 + VALUES_AT_ONCE // windows[0].size
        for first in range(0, len(windows), count):
            runs = windows[first : first + count].copy()
            runs[:, -1, history:] = 0  # the best guess at noise that is still to come
            run_recursion(runs, recursion, coefficients, history)
            ends[first : first + count] = runs[:, 0, -1]
        return ends

    @cached_property
    def all_coefficients(self) -> Floats:
        return np.concatenate([self.coefficients, self.noise])

    def regressors(self, recording: Recording) -> Floats:
        """(terms and then lagged residuals, rows)."""
        terms = (*self.terms, *noise_terms(len(recording.values), len(self.noise)))
        extended = recording.with_signal(self.residuals(recording))
        problems = extended.problems(Products(terms, recording.history))
        return stored_columns(problems, 0, np.arange(len(terms)))


def noise_terms(signal: int, lags: int) -> tuple[Term, ...]:
    return tuple((Factor(signal, lag),) for lag in range(1, lags + 1))
