"""How well models predict data that they were not fitted to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.problems import predictions
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.procedure import Identification
from termsift_tasks.ranges import CountOrZero
from termsift_tasks.recording import Recording
from termsift_tasks.simulation import free_run, ran_away
from termsift_tasks.term_set import TermSet


@dataclass(frozen=True, kw_only=True)
class Validation:
    """The data on which each model is tested, without having been fitted to them.

    Attributes:
        samples: the length of a fresh recording of the system.
        held_out: in place of that, the number of rows at the end of the data that are kept back.
    """

    samples: CountOrZero = 0
    held_out: CountOrZero = 0

    def __post_init__(self) -> None:
        if bool(self.samples) == bool(self.held_out):
            raise TermsiftError(
                "Give either samples, for a fresh realization, or held_out, for the last rows."
            )


class TestData(NamedTuple):
    """Data that the models were not fitted to."""

    recordings: Floats
    diverged: Flags
    noise_free: Floats | None = None  # what the same inputs would have given


def validation_errors(
    identified: Identification, coefficients: Floats, test: TestData, start: int
) -> dict[str, Floats | Flags]:
    """Return each model's one-step and free-run errors on the test data.

    An error is NaN where the test data diverged, and a free run's also where it did.
    """
    candidates, outputs = identified.batch.candidates, identified.procedure.outputs
    assert candidates is not None
    measured = test.recordings[:, :outputs, candidates.history :]

    def predict(recordings: Floats, steps: int | None) -> Floats:
        return _predict(identified, coefficients, recordings, steps, start)

    with np.errstate(all="ignore"):
        errors: dict[str, Floats | Flags]
        errors = {"test_rmse": _rmse(predict(test.recordings, 1), measured, test.diverged)}
        if not isinstance(candidates, TermSet):
            return errors
        simulated = predict(test.recordings, None)
        largest = abs(test.recordings[:, :outputs]).max(axis=2)
        diverged = ran_away(simulated, largest).any(axis=1)
        errors["free_run_rmse"] = _rmse(simulated, measured, diverged | test.diverged)
        errors["free_run_diverged"] = np.where(test.diverged, -1, diverged)
        if test.noise_free is not None:
            simulated = predict(test.noise_free, None)
            true = test.noise_free[:, :outputs, candidates.history :]
            diverged = ran_away(simulated, largest).any(axis=1)
            errors["noise_free_rmse"] = _rmse(simulated, true, diverged | test.diverged)
    return errors


def _predict(
    identified: Identification,
    coefficients: Floats,
    recordings: Floats,
    steps: int | None,
    start: int,
) -> Floats:
    """Predict so many steps ahead, or run freely, as (recordings, outputs, rows).

    Models of the batch's candidates and white noise go together, and the others one by one.
    """
    candidates, catalogue = identified.batch.candidates, identified.procedure.catalogue
    assert candidates is not None
    if steps is None:
        assert isinstance(candidates, TermSet)
        predicted = free_run(recordings, candidates, coefficients, start)
    else:
        problems = candidates.problems(recordings, start=start)
        by_output = np.hsplit(coefficients, identified.procedure.outputs)
        predicted = np.stack(
            [predictions(problems, weights.copy()) for weights in by_output], axis=1
        )
    for index, estimates in enumerate(identified.staged if isinstance(candidates, TermSet) else ()):
        if any(
            e.panel
            or e.task.catalogue is not catalogue
            or (e.noise.name != "white" and (steps or len(e.noise.start_map)))
            for e in estimates
        ):
            model = identified.model(index)
            # A model may have chosen longer lags than the test data begin with.
            lacking = max(model.longest_lag - candidates.history, 0)
            values = np.pad(recordings[index], [(0, 0), (lacking, 0)], "edge")
            recording = Recording(values, candidates.history + lacking, start=start - lacking)
            predicted[index] = model.predict(recording, steps)
    return predicted


def _rmse(predicted: Floats, measured: Floats, is_missing: Flags) -> Floats:
    squares = ((predicted - measured) ** 2).reshape(len(measured), -1)
    return np.where(is_missing, np.nan, np.sqrt(squares.mean(axis=1)))
