"""Check the data that a user gives to a model, and put them in the order of its signals."""

from typing import Any

import numpy as np

from termsift.modelling.narx.model import NarxModel
from termsift.settings import check
from termsift.tables.arrays import as_floats, refuse_infinity, refuse_values
from termsift.tables.sample_time import check_same_rate
from termsift.tables.signals import Signals, as_signals
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Count
from termsift_tasks.recording import Recording, held


def read_recording(model: NarxModel, u: Any, y: Any, start: int = 0) -> tuple[Signals, Recording]:
    """A user's measurements, and the samples of them that can be predicted."""
    signals = read_signals(model, u, y)
    return signals, model.recording(signals.values, start, breaks=signals.breaks)


def read_signals(model: NarxModel, u: Any, y: Any) -> Signals:
    """A user's measurements, with their columns in the model's order."""
    signals = at_its_rate(model, as_signals(u, _in_output_order(model, y), model.input_names))
    if signals.outputs != model.outputs:
        names = ", ".join(model.signals[: model.outputs])
        raise TermsiftError(f"y has {signals.outputs} outputs. Give {names}.")
    refuse_infinity(signals.names, signals.values)
    return signals


def read_inputs(model: NarxModel, u: Any, samples: int | None, key: str = "samples") -> Signals:
    """The inputs of a run. Without any, the user's argument `key` tells its length."""
    if u is None and samples is None and len(model.signals) == model.outputs:
        raise TermsiftError(f"There is no input to tell the length of the run. Give {key}=N.")
    length = 0 if samples is None else check(key, samples, Count)
    if u is None:
        return Signals((), np.empty((0, length)), 0)
    given = at_its_rate(model, as_signals(u, None, model.input_names))
    if length and length != given.values.shape[1]:
        raise TermsiftError(f"{key} = {length}, but u has {len(u)}. Leave {key} out.")
    return given


def at_its_rate(model: NarxModel, signals: Signals) -> Signals:
    """Return the signals, or refuse them if their sample time is not the model's."""
    if model.core.longest_lag or any(equation.noise.order for equation in model.core.equations):
        check_same_rate(signals.sample_time, model.sample_time, "the model")
    return signals


def several_runs(model: NarxModel, u: Any, y_initial: Any) -> list[tuple[Any, Any]]:
    """The inputs and the start of each run, or nothing if the arguments are those of one run."""
    if not isinstance(y_initial, list | tuple):
        return []
    inputs = [None] * len(y_initial) if u is None else u
    are_starts = all(np.ndim(initial) > (model.outputs > 1) for initial in y_initial)
    are_paired = isinstance(inputs, list | tuple) and len(inputs) == len(y_initial)
    return list(zip(inputs, y_initial, strict=True)) if are_starts and are_paired else []


def start_of_run(
    model: NarxModel, u: Any, y_initial: Any, samples: int | None, start: int = 0
) -> tuple[Signals, Recording]:
    """The inputs of a free run, and the recording whose outputs it is to fill in."""
    given, initial = read_inputs(model, u, samples), _initial_outputs(model, y_initial)
    length, lag, outputs = given.values.shape[1], model.core.longest_lag, model.outputs
    if initial.shape[1] >= length:
        if u is None:
            raise TermsiftError(
                f"y_initial has {initial.shape[1]} samples, and the run only {length}. To "
                f"forecast {length} samples from its end, give "
                f"samples={initial.shape[1] + length}."
            )
        initial = initial[:, : min(lag, length)]  # it is a whole record, to be run again
    known = initial.shape[1]
    values = np.vstack([np.zeros((outputs, length)), given.values])
    values[:outputs, :known] = initial
    if model.core.output_lag:
        for never_measured in initial[np.isnan(initial).all(axis=1)]:
            refuse_values(never_measured, "y_initial")
    # Missing outputs are estimated, from a first one that is known.
    values[:outputs, : min(lag, known)] = held(initial)[:, :lag]
    for signal in (signal for signal in model.signals_used() if signal < len(values)):
        series = held(values[signal]) if signal < outputs else values[signal]
        needed = np.where(np.arange(length) < known - lag, 0, series)
        if not np.isfinite(needed).all():
            refuse_values(needed, "u" if signal >= outputs else "y_initial")
    return given, model.recording(values, start, known, breaks=np.zeros(length, np.bool_))


def _initial_outputs(model: NarxModel, y_initial: Any) -> Floats:
    """Check `y_initial`, and give it the shape (outputs, samples)."""
    initial = as_floats([] if y_initial is None else y_initial, "y_initial")
    if hasattr(y_initial, "iloc"):
        initial = at_its_rate(model, as_signals(None, _in_output_order(model, y_initial))).values.T
    initial, lag = np.atleast_1d(initial), model.core.longest_lag
    if initial.size != len(initial) * model.outputs or len(initial) < lag:
        raise TermsiftError(f"y_initial has shape {initial.shape}. Give the first {lag} outputs.")
    return initial.reshape(len(initial), model.outputs).T


def _in_output_order(model: NarxModel, y: Any) -> Any:
    """Pick the columns of a table that names every output. Other data stay as they are."""
    names = list(model.signals[: model.outputs])
    return y[names] if len(names) > 1 and set(names) <= set(getattr(y, "columns", ())) else y
