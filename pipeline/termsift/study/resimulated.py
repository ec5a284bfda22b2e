"""A fitted model as a study's system, driven by the inputs that it was fitted to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from termsift.modelling.narx.model import NarxModel
from termsift.modelling.narx.saving import model_from_table
from termsift.modelling.ode.model import OdeModel, Run
from termsift_tasks.arrays import Floats
from termsift_tasks.recording import Layout
from termsift_tasks.replication.noisy_runs import NoisyModel
from termsift_tasks.simulation import ran_away
from termsift_tasks.sources.equation import has_switch_or_time
from termsift_tasks.sources.measured import Measured
from termsift_tasks.sources.source import Draw
from termsift_tasks.streams import Streams, as_generator
from termsift_tasks.terms import Sum, output_term_name


@dataclass(frozen=True, kw_only=True, eq=False)
class Resimulated(Measured):
    """The measured inputs, starts and gaps, with the outputs that the model and its noise give."""

    model: dict[str, Any]  # as in a saved model's file
    subsample: float = 1.0

    def truth(self) -> dict[str, float]:
        return {
            output_term_name(name, output, self.signals, self.outputs): float(coefficient)
            for output, equation in enumerate(self._fitted.core.equations)
            for name, coefficient in zip(
                self._fitted.terms[output], equation.coefficients, strict=True
            )
        }

    def equation_terms(self) -> Sum | None:
        """Return the terms of every output, so that automatic candidates list them all by name.

        Switched terms already have their family's names, in `truth`.
        """
        model = self._fitted.core
        if any(has_switch_or_time(term) for each in model.equations for term in each.terms):
            return None
        return {
            t: float(c) for equation in model.equations for t, c in zip(*equation[:2], strict=True)
        }

    def record(self, streams: Streams) -> Draw:
        model, outputs, recordings = self._fitted.core, self.outputs, super().record(streams)[0]
        coefficients = [equation.coefficients[None] for equation in model.equations]
        sds = np.array([[equation.noise.white_sd for equation in model.equations]])
        recording = model.recording(self.values)
        for values, state in zip(recordings, streams.states("noise"), strict=True):
            generator = as_generator(state)
            for part in recording.stretches:
                runs = self._noisy.runs(recording, part, generator, coefficients, sds)
                values[:outputs, part][:, model.longest_lag :] = np.concatenate([*runs], axis=2)[0]
        return _with_gaps(recordings, self.values, self._fitted.ranges.largest[:outputs])

    @cached_property
    def _fitted(self) -> NarxModel:
        return model_from_table(self.model)[1]

    @cached_property
    def _noisy(self) -> NoisyModel:
        return NoisyModel(self._fitted.core, len(self.signals))


@dataclass(frozen=True, kw_only=True, eq=False)
class ResimulatedOde(Measured):
    """As `Resimulated`, for differential equations. The last of `values` is the time."""

    model: dict[str, Any]
    subsample: float = 1.0

    @property
    def order(self) -> int:
        return self._fitted.order

    def layout(self) -> Layout:
        return Layout.of(self.signals, self.values[:-1], self.outputs)

    def fitted_rows(self, samples: int, history: int, streams: Streams) -> None:
        return None

    def truth(self) -> dict[str, float]:
        return {
            output_term_name(name, output, self.signals, self.outputs): value
            for output, equation in enumerate(self._fitted.equations)
            for name, value in zip(self._fitted.terms[output], equation.values(), strict=True)
        }

    def record(self, streams: Streams) -> Draw:
        model, outputs, recordings = self._fitted, self.outputs, super().record(streams)[0]
        for values, state in zip(recordings, streams.states("noise"), strict=True):
            generator = as_generator(state)
            for run in self._runs:
                values[:outputs, run.samples] = model.noisy_run(run, model.flow, generator)
        return _with_gaps(recordings, self.values, np.nanmax(abs(self.values[:outputs]), axis=1))

    @cached_property
    def _fitted(self) -> OdeModel:
        return OdeModel.from_table(self.model)

    @cached_property
    def _runs(self) -> list[Run]:
        return self._fitted.runs(self._fitted.hidden_path(self.values), self.values)


def _with_gaps(recordings: Floats, measured: Floats, largest: Floats) -> Draw:
    """Blank what was not measured, and judge the rest by the `largest` size of each output."""
    is_gap = np.isnan(measured)
    outputs = np.where(is_gap, 0, recordings)[:, : len(largest)]
    recordings[:, is_gap] = np.nan
    return Draw(recordings, np.array(ran_away(outputs, largest).any(axis=1)))
