"""How a NARX model responds from rest: its linearization, gains, time constants and steps."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit
lazy import pandas as pd

from termsift.modelling.control.operating_points import COLUMNS, as_table
from termsift.modelling.control.python_control import plain_names, python_control
from termsift.modelling.control.responses import Response, figures, responses
from termsift.modelling.narx.bands import FREEDOM, coefficient_directions, noise_freedom
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.narx.steady_states import rest, state_map
from termsift.modelling.uncertainty import USUAL_LEVEL, Level
from termsift.settings import check
from termsift_tasks.arrays import Floats
from termsift_tasks.models.committee import say_at
from termsift_tasks.models.model import Model
from termsift_tasks.models.state_space import Linear
from termsift_tasks.recording import Recording
from termsift_tasks.terms import TIME

SETTLED = 0.01  # of a response's largest change
SHORTEST_RESPONSE, LONGEST_RESPONSE = 12, 5000

Responses = dict[tuple[int, int], Response]  # by output and input


@np.errstate(all="ignore")
def linearized(
    model: NarxModel, point: Floats, core: Model | None = None, near: Floats | None = None
) -> Linear:
    """Linearize about the steady state at these inputs.

    `core` may stand in for the model's equations, and `near` holds outputs to search from.
    """
    system, time = state_map(model, core), model.ranges.samples
    return system.linear(system.rest(point[None], time, near)[0][0], point, time)


def dynamics(model: NarxModel, point: Floats, level: float = USUAL_LEVEL) -> list[dict[str, Any]]:
    """A record with the keys `COLUMNS` for each figure of each output's response to each input."""
    level, records = check("level", level, Level), []
    step, unit = model.sample_time or (1.0, "samples")
    with np.errstate(all="ignore"):
        found = responses(linearized(model, point)) if model.inputs_read else {}
        variances = _variances(model, point, found) if found else {}
        freedom = np.full(model.outputs, FREEDOM) if model.is_committee else noise_freedom(model)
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


def gain_changes(old: NarxModel, new: NarxModel) -> pd.DataFrame:
    """Compare the gains at the new data's mean inputs, taking the two fits as independent."""
    point = new.ranges.mean[new.outputs :]
    before, after = (
        as_table(model, [r for r in dynamics(model, point) if r["quantity"] == "gain"]).droplevel(
            -1
        )
        for model in (old, new)
    )
    change = after.estimate - before.estimate
    below = np.hypot(after.estimate - after.low, before.high - before.estimate)
    above = np.hypot(after.high - after.estimate, before.estimate - before.low)
    columns = {"before": before.estimate, "after": after.estimate, "change": change}
    return pd.DataFrame(columns | {"low": change - below, "high": change + above})


def step_responses(model: NarxModel) -> dict[int, Floats]:
    """The step responses to each input that is read, as (up and down, outputs, samples).

    The model settles with its inputs at their training means. Then one steps to the top or the
    bottom of its training range, and the response is the change from a run without the step.
    """
    (low, mean, high, samples), lag = model.ranges, model.core.longest_lag
    slowest = float(np.clip(model.poles.max(), 0.1, 0.999))
    settling = math.ceil(3 * math.log(SETTLED) / math.log(slowest))
    length = lag + min(max(settling, SHORTEST_RESPONSE), LONGEST_RESPONSE)

    def run(signal: int, level: float) -> Floats:
        values = np.tile(mean[:, None], 2 * length)
        values[signal, length:] = level
        return model.predict(Recording(values, lag, start=samples), None)[:, -length:]

    responses = {
        signal: np.array([run(signal, end[signal]) for end in (high, low)])
        - run(signal, mean[signal])
        for signal in model.inputs_read
    }
    shown = lag + SHORTEST_RESPONSE
    for response in responses.values():
        sizes = np.fmax.reduce(abs(response), axis=2, keepdims=True)
        is_moving = ~(abs(response - response[..., -1:]) <= SETTLED * sizes).all(axis=(0, 1))
        shown = max(shown, round(1.3 * np.flatnonzero(is_moving).max(initial=0)))
    return {signal: response[..., :shown] for signal, response in responses.items()}


def control_system(model: NarxModel, point: Floats | None) -> Any:
    """The model as a system of python-control, or its linearization at constant inputs."""
    control = python_control()
    system, names, step = state_map(model), plain_names(model.signals), model.step
    labels = {"outputs": names[: system.outputs], "inputs": names[system.outputs :]}
    labels["states"] = system.names(names)
    if point is None and _is_proportional(model):
        point = model.ranges.mean[system.outputs :]
    if point is not None:
        return control.ss(*linearized(model, point), step, **labels)

    @functools.lru_cache(maxsize=4)  # python-control asks for each sample several times
    def advance(time: float, state: tuple[float, ...], inputs: tuple[float, ...]) -> Any:
        with np.errstate(all="ignore"):
            return system.advance(
                np.array([state], float), np.array([inputs], float), round(time / step)
            )

    def part(which: int) -> Any:
        return lambda t, x, u, params: advance(t, tuple(x), tuple(u))[which][0].copy()

    return control.nlsys(part(0), part(1), dt=step, **labels)


def _variances(model: NarxModel, point: Floats, found: Responses) -> dict[tuple[int, int], Floats]:
    """The variances of `Response.as_numbers`, from the coefficients and a committee's spread."""

    def numbers(core: Model, near: Floats | None = None) -> Floats:
        others = responses(linearized(model, point, core, near), found)
        none = Response(0, 0, 0, np.empty(0))
        return np.array([others.get(pair, none).as_numbers() for pair in found])

    leader = replace(model, core=Model(model.core.equations))
    outputs = rest(leader, point[None])[1]
    near = None if np.isnan(outputs).any() else outputs
    centre = np.array([response.as_numbers() for response in found.values()])
    total = np.zeros(centre.shape)
    for up, down in _nudged(leader):
        change = numbers(up, near) - numbers(down, near)
        total += np.square(np.nan_to_num(change, posinf=np.inf, neginf=np.inf) / 2)
    if not model.is_committee and not all(np.isfinite(c).all() for c in model.covariances):
        total[:] = np.nan
    states = rest(model, point[None])[0][0]
    members = [run for run in state_map(model).runs if run.member]
    says = np.array(
        [run.member.weight * say_at(states[run.leverage]) for run in members if run.member]
    )
    for run, say in zip(members, says, strict=True):
        is_its_output = np.array([output == run.outputs[0] for output, _ in found])
        share = say / says[[other.outputs[0] == run.outputs[0] for other in members]].sum()
        squares = np.nan_to_num(np.square(numbers(run.model) - centre))
        total[is_its_output] += share * squares[is_its_output]
    return dict(zip(found, total, strict=True))


def _nudged(model: NarxModel) -> Iterator[tuple[Model, Model]]:
    """A standard deviation either way, for each independent doubt about the coefficients."""
    for output in range(model.outputs):
        for direction in coefficient_directions(model, output):
            if direction.any():
                yield model.core.moved(output, direction), model.core.moved(output, -direction)


def _is_proportional(model: NarxModel) -> bool:
    """Whether it is one linear equation without a constant, and so its own linearization."""
    terms = [term for equation in model.core.equations for term in equation.terms]
    is_plain = (len(t) == 1 and t[0] == t[0].argument and t[0].signal != TIME for t in terms)
    return not model.is_committee and all(is_plain)
