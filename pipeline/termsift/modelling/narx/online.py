"""A model in use on a running plant."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from termsift.modelling.narx.given_data import read_inputs
from termsift.modelling.narx.model import NarxModel
from termsift.tables.arrays import as_floats, refuse_values
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.models.online import Predictor


class Online:
    """Predicts one sample at a time, in constant memory. `NARX.online` makes one.

    Attributes:
        extrapolates: whether an input or a prediction of the last step had passed its training
            range by a tenth of that range, or was missing.

    Examples:
        >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
        >>> y = np.convolve(u, 0.5 ** np.arange(50))[:200]  # y[t] = 0.5*y[t-1] + u[t]
        >>> online = termsift.NARX().fit(u, y).online()
        >>> online.extrapolates
        False
    """

    def __init__(self, model: NarxModel, start: int = 0) -> None:
        self._model, self.extrapolates = model, False
        self._predictor = Predictor(model.core, len(model.signals), start)
        self._used, self._trusted = model.signals_used(), model.ranges.trusted

    def step(self, u: Any, y: Any = None) -> Any:
        """Return this sample's prediction, and then take in its measurement `y`, if there is one.

        `u` and `y` are a number, one for each signal, or a mapping by name. None and NaN are
        missing values. As in `NARX.predict`, a sample that only supplies lags returns `y`. So do
        those that lack an input, after which the model starts afresh from the measurements.

        Examples:
            >>> online.step(0.0, y=1.0), round(online.step(0.0), 3), round(online.step(0.0), 3)
            (1.0, 0.5, 0.25)
        """
        names, outputs = self._model.signals, self._model.outputs
        sample = np.append(one_sample(y, names[:outputs], "y"), one_sample(u, names[outputs:], "u"))
        with np.errstate(all="ignore"):
            predicted = self._predictor.step(sample)
        self.extrapolates = False
        if predicted is not None:
            sample[:outputs], (least, most) = predicted, self._trusted
            self.extrapolates = not ((least <= sample) & (sample <= most))[self._used].all()
        return sample[0].item() if outputs == 1 else sample[:outputs]

    def ahead(self, u: Any = None, steps: int | None = None) -> Floats:
        """Predict the samples that follow the last step, without taking any step.

        `u` has their inputs. A model without inputs takes their number, as `steps`.

        Examples:
            >>> online.ahead([1.0, 1.0, 1.0]).round(2).tolist()
            [1.12, 1.56, 1.78]
        """
        model = self._model
        inputs = read_inputs(model, u, steps, "steps").values
        model.check_inputs(len(inputs))
        for signal in model.inputs_read:
            if not np.isfinite(values := inputs[signal - model.outputs]).all():
                refuse_values(values, "u")
        with np.errstate(all="ignore"):
            predicted = self._predictor.ahead(inputs)
        if predicted is None:
            raise TermsiftError(
                f"There is nothing to start from. Call step for {model.core.longest_lag} samples "
                "first, with their inputs and measurements."
            )
        return predicted[0] if model.outputs == 1 else predicted.T


def one_sample(given: Any, names: tuple[str, ...], label: str) -> Floats:
    """A value for each of these signals, with NaN for any that is missing."""
    if given is None:
        return np.full(len(names), np.nan)
    if isinstance(given, Mapping) or (hasattr(given, "iloc") and set(names) <= set(given.keys())):
        for name in (name for name in names if name not in given):
            raise TermsiftError(f"{label} has no {name!r}. Give {', '.join(names)}.")
        given = [given[name] for name in names]
    values = np.ravel(as_floats(given, label))
    if len(values) != len(names):
        raise TermsiftError(
            f"{label} has {len(values)} values. Give one for each of: {', '.join(names) or 'none'}."
        )
    for name in np.array(names)[np.isinf(values)]:
        raise TermsiftError(f"{name} is infinite. Give a number, or NaN if it is missing.")
    return values
