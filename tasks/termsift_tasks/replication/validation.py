"""How well models predict data that they were not fitted to."""

from dataclasses import dataclass

import numpy as np

from termsift_tasks.algebra.problems import predictions
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.candidates.family import Candidates
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import CountOrZero
from termsift_tasks.sources.source import Recorded

FREE_RUN_LIMIT = 1000  # times the largest measured output


@dataclass(frozen=True, kw_only=True)
class Validation:
    samples: CountOrZero = 0  # of a fresh realization
    held_out: CountOrZero = 0  # rows at the end of the data

    def __post_init__(self) -> None:
        if bool(self.samples) == bool(self.held_out):
            raise TermsiftError(
                "Give either samples, for a fresh realization, or held_out, for the last rows."
            )


def validation_errors(
    candidates: Candidates, test: Recorded, coefficients: Floats
) -> dict[str, Floats | Flags]:
    """An error is NaN where the test data diverged, and a free run's also where it did."""
    problems = candidates.problems(test.recordings)
    with np.errstate(all="ignore"):
        one_step = _rmse(predictions(problems, coefficients), problems.targets)
        errors = {"test_rmse": np.where(test.diverged, np.nan, one_step)}
        simulated = candidates.free_run(test.recordings, coefficients)
        if simulated is not None:
            diverged = ran_away(simulated, abs(test.recordings[:, 0]).max(axis=1))
            free_run = _rmse(simulated, problems.targets)
            errors["free_run_rmse"] = np.where(diverged | test.diverged, np.nan, free_run)
            errors["free_run_diverged"] = np.where(test.diverged, -1, diverged)
    return errors


def ran_away(simulated: Floats, largest_output: Floats | float) -> Flags:
    """Whether each free run, along the last axis, diverged."""
    return ~(abs(simulated).max(axis=-1) <= FREE_RUN_LIMIT * largest_output)


def _rmse(predicted: Floats, measured: Floats) -> Floats:
    return np.sqrt(((predicted - measured) ** 2).mean(axis=1))
