"""Check the data that a user gives to differential equations, and put them on their clock."""

from typing import Any

import numpy as np
lazy import pandas as pd

from termsift.modelling.ode.model import OdeModel, Run
from termsift.settings import check
from termsift.tables.arrays import as_floats, refuse_values
from termsift.tables.signals import Signals
from termsift.tables.times import timed_signals
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.rates import FEWEST_SAMPLES
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Count


def read_signals(model: OdeModel, u: Any, y: Any, t: Any) -> Signals:
    """A user's measurements and their times, with the columns in the model's order."""
    outputs, inputs = model.signals[: model.outputs], model.signals[model.outputs :]
    return timed_signals(u, y, t, outputs, inputs if model.has_input_names else None)


def on_its_clock(model: OdeModel, signals: Signals) -> Floats:
    """The signals and their time, in the model's unit. Without a clock, its own step applies."""
    inputs, wanted = len(signals.names) - signals.outputs, len(model.signals) - model.outputs
    if inputs != wanted or signals.outputs not in (0, model.outputs):
        raise TermsiftError(
            f"The model has {model.outputs} outputs and {wanted} inputs, and these data have "
            f"{signals.outputs} and {inputs}. Give it {', '.join(model.signals)}."
        )
    recording, step = signals.with_time(), signals.sample_time
    recording[-1] *= step.in_unit(model.step.unit) / step.step if step else model.step.step
    return recording


def start_of_run(
    model: OdeModel, u: Any, y_initial: Any, t: Any, samples: int | None
) -> tuple[Signals, Run]:
    """The inputs of a free run, and the run that sets out from `y_initial`."""
    given = as_floats(y_initial, "y_initial")
    if u is None:
        samples = check("samples", samples, Count | None)
        if not (samples or np.ndim(t)) and given.size == model.flow.states:
            raise TermsiftError("Nothing tells the length of the run. Give t, or samples=N.")
        u = np.empty((samples or len(t if np.ndim(t) else given), 0))
        if hasattr(y_initial, "index") and t is None and not samples:
            u = pd.DataFrame(u, y_initial.index)
    signals = read_signals(model, u, None, t)
    recording = on_its_clock(model, signals)
    if np.isnan(recording[-1]).any() or recording.shape[1] < 2:
        raise TermsiftError("A run needs two or more times that rise. Simulate each alone.")
    for name, values in zip(signals.names, recording, strict=False):
        if np.isnan(values).any():
            refuse_values(values, name)
    recording = np.pad(recording, [(model.outputs, 0), (0, 0)], constant_values=np.nan)
    state = _first_state(model, y_initial, recording)
    return signals, model.run(state, recording, np.arange(recording.shape[1]))


def _first_state(model: OdeModel, y_initial: Any, recording: Floats) -> Floats:
    """Take `y_initial` as the first state, or estimate that state if it holds measurements."""
    given = as_floats(y_initial, "y_initial")
    states = model.names[: model.flow.states]
    if given.size == len(states):
        labels = getattr(y_initial, "columns", getattr(y_initial, "index", ()))
        if not callable(labels) and set(labels) == set(states):
            given = as_floats(y_initial[list(states)], "y_initial")
        if not np.isfinite(given).all():
            refuse_values(given.ravel(), "y_initial")
        return given.ravel()
    if given.size < FEWEST_SAMPLES * model.outputs or given.size != len(given) * model.outputs:
        raise TermsiftError(
            f"y_initial has shape {given.shape}. Give a number for each of "
            f"{', '.join(states)}, or at least {FEWEST_SAMPLES} measurements of the outputs."
        )
    measured = timed_signals(None, y_initial, 1, states[: model.outputs]).values
    first = recording[:, : measured.shape[1]].copy()
    first[: model.outputs] = measured[:, : first.shape[1]]
    path = model.hidden_path(first)
    if path.grid.samples[0]:
        raise TermsiftError("y_initial begins with a gap. Begin it with a measured sample.")
    return path.states[:, 0]
