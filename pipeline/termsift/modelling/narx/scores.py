"""The score by which scikit-learn compares models."""

from typing import Any

import numpy as np

from termsift.modelling.narx.training import as_weights
from termsift.tables.signals import Signals
from termsift_tasks.arrays import Floats
from termsift_tasks.recording import Recording


@np.errstate(all="ignore")
def r_squared(signals: Signals, recording: Recording, series: Floats, sample_weight: Any) -> float:
    """The outputs' mean R² on the rows that were predicted. A run that diverged scores -inf."""
    weights = np.ones(series.shape[1])
    if sample_weight is not None:
        places = np.arange(len(weights)) if signals.places is None else signals.places
        weights[places] = as_weights(sample_weight, len(places))
    scores = []
    for measured, predicted in zip(signals.values, series, strict=False):
        rows = recording.samples[~np.isnan(measured[recording.samples])]
        target, weight = measured[rows], weights[rows]
        error = weight @ (predicted[rows] - target) ** 2
        spread = weight @ (target - weight @ target / (weight.sum() or 1)) ** 2
        scores.append(-np.inf if np.isnan(error) else 1 - error / spread if spread else error == 0)
    return float(np.mean(scores))
