"""The numbers from which the exported C runs a model's filter."""

from typing import Any

import numpy as np

from termsift.modelling.narx.model import NarxModel
from termsift_tasks.algebra.problems import LARGEST
from termsift_tasks.models import forecasting
from termsift_tasks.models.committee import Committee
from termsift_tasks.models.forecasting import Forecaster
from termsift_tasks.models.kalman import CERTAIN
from termsift_tasks.models.model import Model
from termsift_tasks.recording import Recording
from termsift_tasks.terms import Function


def filter_tables(model: NarxModel) -> dict[str, Any]:
    """The values for the C templates.

    One filter serves all the outputs, but in a committee each member has one for its output.
    """
    core, lag = model.core, model.core.longest_lag
    parts = [(core, range(core.outputs))]
    if isinstance(core, Committee):
        parts = [(part, range(i, i + 1)) for i, alone in enumerate(core.alone) for part in alone]
    tables = _Tables(max(e.noise.order for part, _ in parts for e in part.equations))
    blank = np.zeros((len(model.signals), lag + 1))
    for part, outputs in parts:
        tables.add(part, part.forecaster(Recording(blank, lag)), outputs)
    return vars(tables) | {
        "hidden": len(parts[0][1]),
        "memory": max(lag, 1),
        "degree": max([1, *(row[2] for row in tables.terms)]),
        "output_lag": core.output_lag,
        "inputs_read": sorted({f[:2] for f in core.factors if f.signal >= core.outputs}),
        "used": model.signals_used(),
        "trusted": np.transpose(model.ranges.trusted).tolist(),
        "gaussian": int(Function.GAUSSIAN),
        "exponential": int(Function.EXPONENTIAL),
        "surprise": forecasting.SURPRISE,
        "error_memory": forecasting.MEMORY,
        "certain": CERTAIN,
        "largest": LARGEST,
    }


class _Tables:
    """The rows of the structures in `c_filter.jinja`, and the sizes of its arrays."""

    def __init__(self, order: int) -> None:
        self.order, self.depth, self.curved, self.covariances = order, 1, 1, 0
        self.factors: list[tuple[Any, ...]] = []
        self.terms: list[tuple[Any, ...]] = []
        self.filters: list[tuple[Any, ...]] = []
        self.filter_maps: list[list[float]] = []

    def add(self, core: Model, forecaster: Forecaster, outputs: range) -> None:
        kalman, first = forecaster.filter, len(self.terms)
        for place, output in enumerate(outputs):
            for term, coefficient in zip(*core.equations[output][:2], strict=True):
                if coefficient:
                    self.terms.append((place, len(self.factors), len(term), float(coefficient)))
                    self.factors += [(*map(int, f[:3]), *map(float, f[3:])) for f in term]
        depth, is_curved = kalman.tracked // core.outputs, int(len(kalman.curved) > 0)
        mapped, count = forecaster.colours.start_maps.shape[1], len(self.terms) - first
        sizes = outputs.start, first, count, depth, mapped, is_curved, self.covariances
        self.filters.append((sizes, [self._noise(forecaster, output) for output in outputs]))
        self.covariances += ((depth + 1) * len(outputs)) ** 2
        self.depth = max(self.depth, depth)
        self.curved = max(self.curved, is_curved * depth * len(outputs))

    def _noise(self, forecaster: Forecaster, output: int) -> tuple[Any, ...]:
        (measured, equations, *_), colours = forecaster[:2]
        numbers = (
            equations.inside,
            equations.sensor,
            colours.white_shares,
            measured.means,
            measured.variances,
        )
        by_lag = (
            np.pad(lags[output], (1, self.order - lags.shape[1])).tolist()
            for lags in (colours.autoregression, colours.moving_average)
        )
        place = sum(map(len, self.filter_maps))
        self.filter_maps += colours.start_maps[output, ::-1, ::-1].tolist()
        return [float(values[output]) for values in numbers], *by_lag, place
