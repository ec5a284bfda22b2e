"""A model at constant inputs: where it rests, and how it responds to small changes from there."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit
lazy import pandas as pd

from termsift.modelling.control.responses import Response, figures, responses
from termsift.modelling.narx.bands import (
    FREEDOM,
    USUAL_LEVEL,
    Level,
    coefficient_directions,
    noise_freedom,
)
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.remarks import DivergenceWarning, ExtrapolationWarning
from termsift.settings import check
from termsift.tables.arrays import as_floats
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.identification.committee import say_at
from termsift_tasks.identification.model import Model
from termsift_tasks.identification.state_space import Linear, StateMap
lazy from termsift.modelling.ode.model import OdeModel

Responses = dict[tuple[int, int], Response]  # by output and input
COLUMNS = ("output", "input", "quantity", "estimate", "low", "high", "unit")


class Points(NamedTuple):
    """Constant inputs, with one case in each row."""

    values: Floats
    is_one: bool  # the user gave one case, and not a list of them


def state_map(model: NarxModel, core: Model | None = None) -> StateMap:
    return StateMap(core or model.core, model.ranges.mean, model.ranges.scales)


def read_points(model: NarxModel | OdeModel, inputs: Any) -> Points:
    """An input that is not given is at its training mean."""
    names, means = model.signals[model.outputs :], model.ranges.mean[model.outputs :]
    is_labelled = hasattr(inputs, "iloc") and set(inputs.keys()) <= set(names)
    if inputs is None or isinstance(inputs, Mapping) or is_labelled:
        given = {} if inputs is None else dict(inputs)
        for name in given.keys() - set(names):
            raise unknown("input", name, names)
        columns = [as_floats(given.get(n, x), n) for n, x in zip(names, means, strict=True)]
        if len({own.shape for own in columns if own.ndim}) > 1:
            raise TermsiftError(
                "The inputs differ in length. Give each one value, or equally many."
            )
        values = np.stack(np.broadcast_arrays(*columns), axis=-1) if columns else np.empty(0)
    else:
        values = as_floats(inputs, "inputs")
        values = values[..., None] if len(names) == 1 and values.ndim < 2 else values
    if (
        values.ndim not in (1, 2)
        or values.shape[-1] != len(names)
        or not len(np.atleast_2d(values))
    ):
        raise TermsiftError(
            f"inputs has the shape {np.shape(inputs)}. Give a value for each of: "
            f"{', '.join(names) or 'none'}."
        )
    for value in values[~np.isfinite(values)]:
        raise TermsiftError(f"inputs has the value {value}. Give finite numbers.")
    return Points(np.atleast_2d(values), values.ndim == 1)


def one_point(model: NarxModel | OdeModel, inputs: Any) -> Floats:
    points = read_points(model, inputs).values
    if len(points) > 1:
        raise TermsiftError(f"inputs has {len(points)} operating points. Give one.")
    return points[0]


def read_point(model: NarxModel, inputs: Any) -> Floats:
    """One operating point, with a warning if the data do not reach it."""
    point = one_point(model, inputs)
    _warn_if_beyond(model, point[None], np.full((1, model.outputs), np.nan))
    return point


@np.errstate(all="ignore")
def rest(model: NarxModel, points: Floats) -> tuple[Floats, Floats]:
    """As `StateMap.rest`. A model that reads the time is taken at the end of its training data."""
    return state_map(model).rest(points, model.ranges.samples)


def steady_state(model: NarxModel, inputs: Any) -> Any:
    """`rest`, in the form of the inputs, and with a warning of anything doubtful."""
    points, is_one = read_points(model, inputs)
    outputs, doubt = rest(model, points)[1], ""
    for point, own in zip(points, outputs, strict=True):
        if np.isnan(own).any():
            doubt = "The model has no steady state{}: it integrates or runs away. That gives NaN."
        elif not model.caption:
            poles = model.core.complex_poles(np.append(own, point), model.ranges.scales)
            if abs(poles).max() > 1:
                doubt = "The steady state{} is unstable, so only feedback can hold the model there."
        if doubt:
            warnings.warn(doubt.format(at(model, point, " at ")), DivergenceWarning, stacklevel=3)
            break
    else:
        _warn_if_beyond(model, points, outputs)
    return as_asked(outputs, is_one)


def as_asked(outputs: Floats, is_one: bool) -> Any:
    """From (cases, outputs), without the axis of a single output, or of a single case."""
    outputs = outputs[:, 0] if outputs.shape[1] == 1 else outputs
    return (outputs[0].item() if outputs.ndim == 1 else outputs[0]) if is_one else outputs


def steady_state_curves(model: NarxModel, count: int) -> dict[int, tuple[Floats, Floats]]:
    """For each input that is read: values across its range, and the outputs at rest there."""
    (low, mean, high, _), curves = model.ranges, {}
    for signal in model.inputs_read:
        points = np.tile(mean, (count, 1))
        points[:, signal] = np.linspace(low[signal], high[signal], count)
        curves[signal] = points[:, signal], rest(model, points[:, model.outputs :])[1]
    return curves


def at(model: NarxModel, point: Floats, prefix: str = "") -> str:
    """An operating point in words, by the inputs that the model reads."""
    values = (f"{model.signals[s]} = {point[s - model.outputs]:.4g}" for s in model.inputs_read)
    return prefix * bool(model.inputs_read) + ", ".join(values)


@np.errstate(all="ignore")
def linearized(
    model: NarxModel, point: Floats, core: Model | None = None, near: Floats | None = None
) -> Linear:
    """About the rest at these inputs. `model` may stand in for the fitted one."""
    own, time = state_map(model, core), model.ranges.samples
    return own.linear(own.rest(point[None], time, near)[0][0], point, time)


def dynamics(model: NarxModel, point: Floats, level: float = USUAL_LEVEL) -> list[dict[str, Any]]:
    """A record with the keys `COLUMNS` for each figure of each output's response to each input."""
    level, records = check("level", level, Level), []
    step, unit = model.sample_time or (1.0, "samples")
    with np.errstate(all="ignore"):
        found = responses(linearized(model, point)) if model.inputs_read else {}
        variances = _variances(model, point, found) if found else {}
        freedom = np.full(model.outputs, FREEDOM) if model.caption else noise_freedom(model)
        for (output, signal), response in found.items():
            names = model.signals[output], model.signals[model.outputs + signal]
            reach = stdtrit(freedom[output], (1 + level) / 2) * np.sqrt(variances[output, signal])
            units = {1: unit, 0: "{} per {}".format(*names)}
            units[-1] = f"{units[0]} per {(unit or 'time') if model.sample_time else 'sample'}"
            for quantity, values, power in figures(response, reach):
                numbers = (float(value * step**power) + 0.0 for value in values)
                row = *names, quantity, *numbers, units[power]
                records.append(dict(zip(COLUMNS, row, strict=True)))
    return records


def as_table(model: NarxModel | OdeModel, records: list[Any]) -> pd.DataFrame:
    table = pd.DataFrame(records, columns=COLUMNS).set_index(list(COLUMNS[:3]))
    return table.droplevel("output") if model.outputs == 1 else table


def gain_changes(old: NarxModel, new: NarxModel) -> pd.DataFrame:
    """At the new data's mean inputs. The two fits are taken to be independent."""
    point = new.ranges.mean[new.outputs :]
    before, after = (
        as_table(own, [r for r in dynamics(own, point) if r["quantity"] == "gain"]).droplevel(-1)
        for own in (old, new)
    )
    change = after.estimate - before.estimate
    below = np.hypot(after.estimate - after.low, before.high - before.estimate)
    above = np.hypot(after.high - after.estimate, before.estimate - before.low)
    columns = {"before": before.estimate, "after": after.estimate, "change": change}
    return pd.DataFrame(columns | {"low": change - below, "high": change + above})


def _variances(model: NarxModel, point: Floats, found: Responses) -> dict[tuple[int, int], Floats]:
    """Of each of `Response.as_numbers`: from the coefficients, and from a committee's members."""

    def numbers(core: Model, near: Floats | None = None) -> Floats:
        own = responses(linearized(model, point, core, near), found)
        return np.array([own.get(p, Response(0, 0, 0, np.empty(0))).as_numbers() for p in found])

    leader = replace(model, core=Model(model.core.equations))
    outputs = rest(leader, point[None])[1]
    near = None if np.isnan(outputs).any() else outputs
    centre = np.array([own.as_numbers() for own in found.values()])
    total = np.zeros(centre.shape)
    for up, down in _nudged(leader):
        total += np.square(
            np.nan_to_num(numbers(up, near) - numbers(down, near), posinf=np.inf, neginf=np.inf) / 2
        )
    if not model.caption and not all(np.isfinite(own).all() for own in model.covariances):
        total[:] = np.nan
    own = state_map(model)
    states, members = rest(model, point[None])[0][0], [run for run in own.runs if run.member]
    says = np.array(
        [run.member.weight * say_at(states[run.leverage]) for run in members if run.member]
    )
    for run, say in zip(members, says, strict=True):
        is_own = np.array([output == run.outputs[0] for output, _ in found])
        share = say / says[[other.outputs[0] == run.outputs[0] for other in members]].sum()
        total[is_own] += share * np.nan_to_num(np.square(numbers(run.model) - centre))[is_own]
    return dict(zip(found, total, strict=True))


def _nudged(model: NarxModel) -> Iterator[tuple[Model, Model]]:
    """A standard deviation either way, for each independent doubt about the coefficients."""
    for output in range(model.outputs):
        for direction in coefficient_directions(model, output):
            if direction.any():
                yield model.core.moved(output, direction), model.core.moved(output, -direction)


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
