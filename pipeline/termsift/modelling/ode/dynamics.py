"""Differential equations at constant inputs: where they rest, and how they respond from there."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import root
from scipy.special import ndtri
lazy import pandas as pd

from termsift.modelling.control.operating_points import as_asked, as_table, read_points
from termsift.modelling.control.python_control import plain_names, python_control
from termsift.modelling.ode.model import OdeModel
from termsift.modelling.remarks import DivergenceWarning
from termsift.modelling.uncertainty import Level
from termsift.settings import check
from termsift_tasks.arrays import Floats
from termsift_tasks.flow import Flow, rates_at, slopes_at


def steady_state(model: OdeModel, inputs: Any) -> Any:
    """The outputs at rest, in the form of the user's inputs. It warns of anything doubtful."""
    points, is_one = read_points(model, inputs)
    states = np.array([_rest(model, model.flow, point) for point in points])
    if np.isnan(states).any():
        message = "The equations have no steady state near the data. That gives NaN."
        warnings.warn(message, DivergenceWarning, stacklevel=3)
    elif any(np.linalg.eigvals(linearized(model, point)[0]).real.max() > 0 for point in points):
        message = "The steady state is unstable, so only feedback can hold the model there."
        warnings.warn(message, DivergenceWarning, stacklevel=3)
    return as_asked(states[:, : model.outputs], is_one)


def linearized(model: OdeModel, point: Floats, flow: Flow | None = None) -> list[Floats]:
    """The matrices A, B, C and D about the steady state, or else about the training means.

    `flow` may stand in for the model's equations.
    """
    flow = flow or model.flow
    state = _rest(model, flow, point)
    state = _mean_state(model) if np.isnan(state).any() else state
    slopes = slopes_at(flow, np.append(state, point)[:, None])[..., 0]
    reading = np.eye(model.outputs, flow.states)
    return [*np.hsplit(slopes, [flow.states]), reading, np.zeros((model.outputs, len(point)))]


@np.errstate(all="ignore")
def dynamics(model: OdeModel, point: Floats, level: float) -> pd.DataFrame:
    """Each input's gain, and the time constants and periods that all inputs share."""
    flow, reach = model.flow, ndtri((1 + check("level", level, Level)) / 2)
    centre = _figures(model, point, flow)
    # Gains, decay rates and frequencies are nearly linear in the coefficients.
    changes = [
        _figures(model, point, flow._replace(coefficients=flow.coefficients + direction))
        - _figures(model, point, flow._replace(coefficients=flow.coefficients - direction))
        for direction in model.coefficient_directions
    ]
    half = reach * np.sqrt(np.square(changes).sum(axis=0)) / 2
    gains, decays, turns = np.split(
        np.array([centre, centre - half, centre + half]).T, [-2 * flow.states, -flow.states]
    )
    shared, unit = [], model.step.unit
    for label, rates, scale in (
        ("time constant", decays[turns[:, 0] >= 0], 1),
        ("period", turns[turns[:, 0] > 0], 2 * np.pi),
    ):
        for number, (rate, low, high) in enumerate(rates, 1):
            is_sure = low * high > 0
            ends = (scale / high, scale / low) if is_sure else (scale / high, np.inf)
            shared.append((label + f" {number}" * (number > 1), scale / rate, *ends, unit))
    pairs = [(o, i) for o in model.signals[: model.outputs] for i in model.signals[model.outputs :]]
    rows = [
        (*pair, *row)
        for pair, gain in zip(pairs, gains, strict=True)
        for row in (("gain", *gain, "{} per {}".format(*pair)), *shared)
    ]
    return as_table(model, rows)


def control_system(model: OdeModel, point: Floats | None) -> Any:
    """The equations as a system of python-control, or their linearization at constant inputs."""
    control, names, states = python_control(), plain_names(model.names), model.flow.states
    labels = {"outputs": names[: model.outputs], "inputs": names[states:], "states": names[:states]}
    if point is not None:
        return control.ss(*linearized(model, point), 0, **labels)
    return control.nlsys(
        lambda t, x, u, params: rates_at(model.flow, np.append(x, u).astype(float)[:, None])[:, 0],
        lambda t, x, u, params: x[: model.outputs],
        dt=0,
        **labels,
    )


def _figures(model: OdeModel, point: Floats, flow: Flow) -> Floats:
    """The gains, and then each pole's rate of decay and its frequency, the slowest first."""
    a, b, c, _ = linearized(model, point, flow)
    poles = -np.sort_complex(-np.linalg.eigvals(a))
    is_singular = np.linalg.matrix_rank(a) < len(a)
    gains = np.full((len(c), len(point)), np.inf) if is_singular else -c @ np.linalg.solve(a, b)
    return np.concatenate([gains.ravel(), -poles.real, poles.imag])


def _mean_state(model: OdeModel) -> Floats:
    return np.pad(model.mean[: model.outputs], (0, model.flow.states - model.outputs))


def _rest(model: OdeModel, flow: Flow, point: Floats) -> Floats:
    """The state without any rate that a search from the training means finds, or NaN."""
    start, scales = _mean_state(model), np.tile(model.ranges.scales[: model.outputs], model.order)

    def rates(change: Floats) -> tuple[Floats, Floats]:
        at = np.append(start + scales * change, point)[:, None]
        slopes = slopes_at(flow, at)[:, : flow.states, 0] * scales
        return rates_at(flow, at)[:, 0] / scales, slopes / scales[:, None]

    found = root(rates, np.zeros(flow.states), jac=True, tol=1e-12)
    left, slopes = rates(found.x)
    is_rest = abs(left).max() <= 1e-9 * abs(slopes).max() and abs(found.x).max() < 1e6
    return start + scales * found.x if is_rest else np.full(flow.states, np.nan)
