"""`predict`, one sample at a time. The same filter runs on a window of the latest samples."""

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.models.committee import (
    Committee,
    Panel,
    followed,
    member_leverages,
    middle_half,
    recent_errors,
    say_at,
    weights_by,
)
from termsift_tasks.models.forecasting import Forecaster, forecast_newest, forecast_rest
from termsift_tasks.models.model import Model
from termsift_tasks.recording import Recording, held
from termsift_tasks.term_set import equation_terms
from termsift_tasks.terms import TIME

NO_RUN = -1  # in place of the age of a run


class Predictor:
    """A sample holds the outputs and then the inputs, with NaN for any that is missing.

    Runs start and end as in `Model.recording`.
    """

    def __init__(self, model: Model, signals: int, start: int = 0) -> None:
        self.model, history = model, model.longest_lag
        self._window, self._held = np.full((2, signals, history + 1), np.nan)
        self._is_read = np.zeros(self._window.shape, np.bool_)
        for factor in model.factors:
            if factor.signal >= model.outputs:
                self._is_read[factor.signal, history - factor.lag] = True
        self._age, self._lacking = NO_RUN, history
        self._parts: list[_Filter] | list[_Panel]
        if isinstance(model, Committee):
            self._parts = [
                _Panel(
                    panel, [_Filter(member, signals, history, start) for member in alone], output
                )
                for output, (panel, alone) in enumerate(zip(model.panels, model.alone, strict=True))
            ]
        else:
            self._parts = [_Filter(model, signals, history, start)]

    def step(self, sample: Floats) -> Floats | None:
        """The outputs as predicted before they were measured, or None while lags are lacking."""
        self._window, self._held, self._age = self._after(sample)
        self._lacking = max(self._lacking - 1, 0)
        predicted = [part.step(sample, self._age, self._held) for part in self._parts]
        return None if self._age == NO_RUN else np.concatenate(predicted)

    def ahead(self, inputs: Floats) -> Floats | None:
        """Predict (outputs, samples) for the next inputs. This changes nothing."""
        samples = np.vstack([np.full((self.model.outputs, inputs.shape[1]), np.nan), inputs])
        _, known, age = self._after(samples[:, 0])
        if age == NO_RUN:
            return None
        return np.vstack([part.ahead(samples, age, known) for part in self._parts])

    def _after(self, sample: Floats) -> tuple[Floats, Floats, int]:
        """The window, the same with missing values held, and the age of the run."""
        window = np.column_stack([self._window[:, 1:], sample])
        known = held(np.column_stack([self._held, sample]))[:, 1:]
        outputs, lag = self.model.outputs, self.model.output_lag
        can_start = not (lag and np.isnan(window[:outputs, -1 - lag]).any())
        has_lags = not (self._lacking or np.isnan(window[self._is_read]).any())
        runs = has_lags and (self._age != NO_RUN or can_start)
        return window, known, self._age + 1 if runs else NO_RUN


class _Filter:
    def __init__(self, model: Model, signals: int, history: int, start: int) -> None:
        self.model, self.history, self.time = model, history, start
        self.memory = max(history, 1, *(equation.noise.order for equation in model.equations))
        self.forecaster = self._over(np.full((signals, self.memory + 1), np.nan), start - 1)
        self._is_time = self.forecaster.filter.equations.terms.signals == TIME

    def step(self, sample: Floats, age: int, known: Floats) -> Floats:
        self.forecaster.filter.equations.terms.at[0, self._is_time] -= 1
        self.time += 1
        forecast_newest(self.forecaster, sample, age)
        return self.forecaster.result.predicted[:, -1]

    def ahead(self, samples: Floats, age: int, known: Floats) -> Floats:
        now, old, outputs = self.memory, self.forecaster, self.model.outputs
        new = self._over(np.hstack([old.filter.measured.values[:, 1:], samples]), self.time)
        new.filter.states[: now * outputs] = old.filter.states[outputs:]
        for name in ("levels", "covariance", "is_uncertain"):
            getattr(new.filter, name)[:] = getattr(old.filter, name)
        for name in ("errors", "disturbances"):
            getattr(new.result, name)[:, :now] = getattr(old.result, name)[:, 1:]
        new.pushes[:] = old.pushes
        path = np.empty((samples.shape[1], outputs))
        forecast_rest(new, now, age, path)
        return path.T

    def _over(self, values: Floats, time: int) -> Forecaster:
        """`time` is that of the first sample after its memory."""
        rows = np.arange(self.memory, values.shape[1]) - self.history
        return self.model.forecaster(Recording(values, self.history, rows, time - self.memory))


class _Panel:
    def __init__(self, panel: Panel, filters: list[_Filter], output: int) -> None:
        self.panel, self.filters, self.output = panel, filters, output
        history = filters[0].history
        self.terms = [equation_terms(member.equation.terms, history) for member in panel.members]
        self.errors, self.leverages = panel.errors_ahead(1), np.ones(len(filters))

    def step(self, sample: Floats, age: int, known: Floats) -> Floats:
        predicted = np.array(
            [member.step(sample, age, known)[self.output] for member in self.filters]
        )
        if age == NO_RUN:
            return np.full(1, np.nan)
        self.leverages = self._leverages(age, known)
        weights = weights_by(self.errors) * say_at(self.leverages)
        now_and_next = np.column_stack([predicted, predicted]), np.full(2, sample[self.output])
        self.errors = recent_errors(*now_and_next, self.errors, 1)[:, 1].copy()
        return middle_half(predicted[:, None].copy(), weights[:, None].copy())[0]

    def ahead(self, samples: Floats, age: int, known: Floats) -> Floats:
        """Errors several steps ahead are not yet known, so they are judged from the latest ones."""
        predicted = np.array(
            [member.ahead(samples, age, known)[self.output] for member in self.filters]
        )
        later = (self.panel.errors_ahead(k + 1, self.errors) for k in range(1, samples.shape[1]))
        weights = weights_by(np.column_stack([self.errors, *later]))
        return middle_half(predicted, weights * say_at(self._leverages(age, known))[:, None])[0]

    def _leverages(self, age: int, known: Floats) -> Floats:
        pairs = zip(self.panel.members, self.terms, strict=True)
        newest = [member_leverages(member, terms, known, self.output)[0] for member, terms in pairs]
        return followed(self.leverages if age else 1.0, np.array(newest))
