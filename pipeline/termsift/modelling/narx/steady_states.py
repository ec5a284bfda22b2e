"""Where a NARX model comes to rest while its inputs are constant."""

import warnings
from typing import Any

import numpy as np

from termsift.modelling.control.operating_points import as_asked, one_point, read_points
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.remarks import DivergenceWarning, ExtrapolationWarning
from termsift_tasks.arrays import Floats
from termsift_tasks.models.model import Model
from termsift_tasks.models.state_space import StateMap


def state_map(model: NarxModel, core: Model | None = None) -> StateMap:
    return StateMap(core or model.core, model.ranges.mean, model.ranges.scales)


def read_point(model: NarxModel, inputs: Any) -> Floats:
    """Read one operating point, and warn if the training data do not reach it."""
    point = one_point(model, inputs)
    _warn_if_beyond(model, point[None], np.full((1, model.outputs), np.nan))
    return point


@np.errstate(all="ignore")
def rest(model: NarxModel, points: Floats) -> tuple[Floats, Floats]:
    """The states and the outputs at rest. Terms in t are taken at the end of the training."""
    return state_map(model).rest(points, model.ranges.samples)


def steady_state(model: NarxModel, inputs: Any) -> Any:
    """The outputs at rest, in the form of the user's inputs. It warns of anything doubtful."""
    points, is_one = read_points(model, inputs)
    outputs, doubt = rest(model, points)[1], ""
    for point, resting in zip(points, outputs, strict=True):
        if np.isnan(resting).any():
            doubt = "The model has no steady state{}: it integrates or runs away. That gives NaN."
        elif not model.is_committee:
            poles = model.core.complex_poles(np.append(resting, point), model.ranges.scales)
            if abs(poles).max() > 1:
                doubt = "The steady state{} is unstable, so only feedback can hold the model there."
        if doubt:
            warnings.warn(
                doubt.format(_point_text(model, point, " at ")), DivergenceWarning, stacklevel=3
            )
            break
    else:
        _warn_if_beyond(model, points, outputs)
    return as_asked(outputs, is_one)


def steady_state_curves(model: NarxModel, count: int) -> dict[int, tuple[Floats, Floats]]:
    """For each input that is read, values across its range and the outputs at rest there."""
    (low, mean, high, _), curves = model.ranges, {}
    for signal in model.inputs_read:
        points = np.tile(mean, (count, 1))
        points[:, signal] = np.linspace(low[signal], high[signal], count)
        curves[signal] = points[:, signal], rest(model, points[:, model.outputs :])[1]
    return curves


def _point_text(model: NarxModel, point: Floats, prefix: str = "") -> str:
    """An operating point in words, by the inputs that the model reads."""
    values = (f"{model.signals[s]} = {point[s - model.outputs]:.4g}" for s in model.inputs_read)
    return prefix * bool(model.inputs_read) + ", ".join(values)


def _warn_if_beyond(model: NarxModel, points: Floats, outputs: Floats) -> None:
    values, (low, _, high, _) = np.hstack([outputs, points]).T, model.ranges
    is_beyond = model.ranges.is_beyond(values)
    for signal in model.signals_used():
        for value in values[signal, is_beyond[signal]]:
            warnings.warn(
                f"{model.signals[signal]} is {value:.4g}, beyond its training range of "
                f"{low[signal]:.4g} to {high[signal]:.4g}. "
                "The data do not vouch for the model there.",
                ExtrapolationWarning,
                stacklevel=4,
            )
            return
