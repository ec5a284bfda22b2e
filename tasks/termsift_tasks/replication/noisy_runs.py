"""What a model would record if it were true: its free run, with fresh noise of its own kind."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.models.model import Equation, Model, Noise
from termsift_tasks.recording import Recording
from termsift_tasks.simulation import linear_filter, simulate
from termsift_tasks.terms import Factor

VALUES_AT_ONCE = 2**20
WARM_UP = 500  # samples of coloured noise before a run, so that it does not start from rest


class _Source(NamedTuple):
    """One output's noise in one place."""

    output: int
    is_sensor: bool
    noise: Noise
    size: float  # its sd, as a share of both places' together


class NoisyModel:
    """Its signals are the model's, then each source's disturbance v, then each one's white e."""

    def __init__(self, model: Model, signals: int) -> None:
        self.model, self.signals = model, signals
        self.sources = [
            _Source(output, is_sensor, equation.noise, math.sqrt(share))
            for output, equation in enumerate(model.equations)
            for is_sensor, share in (
                (False, 1 - equation.noise.sensor_share),
                (True, equation.noise.sensor_share),
            )
            if share
        ]
        plants, disturbances = list(model.equations), []
        for signal, (output, is_sensor, noise, _) in enumerate(self.sources, signals):
            white = signal + len(self.sources)
            terms = [(Factor(signal, 1 + k),) for k in range(len(noise.autoregression))]
            terms += [(Factor(white, k),) for k in range(1 + len(noise.moving_average))]
            weights = np.concatenate([noise.autoregression, noise.polynomials[0]])
            disturbances.append(Equation(tuple(terms), weights))
            if not is_sensor:
                plant = plants[output]
                plants[output] = Equation(
                    (*plant.terms, *terms), np.append(plant.coefficients, weights)
                )
        self._joint = Model(plants + disturbances)

    def runs(
        self,
        recording: Recording,
        part: slice,
        generator: np.random.Generator,
        coefficients: list[Floats],
        white_sds: Floats,
    ) -> Iterator[Floats]:
        """Simulate one stretch after its history, and yield (runs, outputs, samples) in blocks.

        Args:
            coefficients: for each output, (runs, its terms).
            white_sds: (runs, outputs).
        """
        outputs, signals, count = self.model.outputs, self.signals, len(self.sources)
        history, memory = recording.history, max(self._joint.longest_lag, recording.history)
        terms, weights = self._joint.term_set(memory), self._weights(coefficients)
        simulated = [*range(outputs), *range(signals, signals + count)]
        sds = np.column_stack(
            [white_sds[:, source.output] * source.size for source in self.sources]
        )
        sensed = [
            (source.output, i) for i, source in enumerate(self.sources, signals) if source.is_sensor
        ]

        def white(samples: int) -> Floats:
            return sds[..., None] * generator.standard_normal((*sds.shape, samples))

        values, (start, levels) = recording.values[:, part], self.model.start_of(recording, part)
        past = np.zeros((len(sds), signals + 2 * count, memory))
        past[:, :signals, memory - history :] = np.vstack([start, values[outputs:, :history]])
        before = white(memory + WARM_UP * any(source.noise.order for source in self.sources))
        for i, source in enumerate(self.sources if memory else ()):
            coloured = linear_filter(*source.noise.polynomials, before[:, i])
            past[:, signals + i] = coloured[:, -memory:]
            past[:, signals + count + i] = before[:, i, -memory:]
        for output, signal in sensed:  # the sensor's noise is in the measured start too
            past[:, output] -= self.model.equations[output].noise.smoothed(past[:, signal])
        length = max(VALUES_AT_ONCE // (len(past) * past.shape[1]), memory, 1)
        for first in range(history, values.shape[1], length):
            given = values[:, first : first + length]
            block = np.pad(past, [(0, 0), (0, 0), (0, given.shape[1])])
            block[:, :signals, memory:] = given
            block[:, signals + count :, memory:] = white(given.shape[1])
            time = recording.start + part.start + first - memory
            simulate(block, terms, weights, memory, simulated, time)
            past, recorded = block[..., given.shape[1] :], block[:, :outputs, memory:].copy()
            for output, signal in sensed:
                recorded[:, output] += block[:, signal, memory:] + levels[output]
            yield recorded

    def _weights(self, coefficients: list[Floats]) -> Floats:
        weights, first = np.tile(self._joint.coefficients, (len(coefficients[0]), 1, 1)), 0
        for output, of_output in enumerate(coefficients):
            weights[:, output, first : first + of_output.shape[1]] = of_output
            first += len(self._joint.equations[output].terms)
        return weights.reshape(len(weights), -1)
