"""Free runs on the training data, and on other starts and inputs that those make plausible."""

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.polynomial import Products
from termsift_tasks.dynamics.recording import Recording
from termsift_tasks.replication.validation import ran_away

RESTARTS, RESTART_STEPS = 32, 100
WIDER = 1.2


class Trials:
    def __init__(self, products: Products, recording: Recording) -> None:
        self.products, self.recording, self.target = products, recording, recording.target
        self._largest = np.nanmax(abs(recording.values[0]))
        self._reordered = [_reordered(recording.values[:, part]) for part in recording.stretches]
        self._restarts = _restarts(recording)

    def squared_errors(self, coefficients: Floats) -> Floats:
        """(models, rows), and infinite throughout for a model that diverges."""
        runs = self.recording.free_runs(self.products, coefficients)
        return np.where(ran_away(runs, self._largest)[:, None], np.inf, (runs - self.target) ** 2)

    def survives(self, coefficients: Floats, widen: bool) -> bool:
        """Whether one model stays bounded, with `widen` also on inputs that swing further."""
        trials = [self._restarts, *(runs if widen else runs[:-1] for runs in self._reordered)]
        runs = (self.products.free_run(trial, coefficients[None]) for trial in trials)
        return not any(ran_away(run, self._largest).any() for run in runs)


def _restarts(recording: Recording) -> Floats:
    """Short recordings that begin at measured states from all over the data."""
    firsts = np.arange(0, recording.rows, -(-recording.rows // RESTARTS))[:, None]
    lags = recording.samples[firsts] + np.arange(-recording.history, 0)
    ahead = recording.samples[(firsts + np.arange(RESTART_STEPS)) % recording.rows]
    return np.ascontiguousarray(recording.values[:, np.hstack([lags, ahead])].transpose(1, 0, 2))


def _reordered(stretch: Floats) -> Floats:
    """With its inputs backwards, from its middle round to its middle, and with wider inputs."""
    variants = np.tile(stretch, (3, 1, 1))
    inputs = stretch[1:]
    means = inputs.mean(axis=1, keepdims=True)
    variants[0, 1:] = inputs[:, ::-1]
    variants[1] = np.roll(stretch, stretch.shape[1] // 2, axis=1)
    variants[2, 1:] = means + WIDER * (inputs - means)
    return variants
