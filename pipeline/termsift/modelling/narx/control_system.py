"""A model as a system of python-control, which is an optional dependency."""

import functools
import re
from typing import Any

import numpy as np

from termsift.modelling.narx.dynamics import linearized, state_map
from termsift.modelling.narx.model import NarxModel
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.flow import rates_at
from termsift_tasks.terms import TIME
lazy from termsift.modelling.ode import dynamics as ode_dynamics
lazy from termsift.modelling.ode.model import OdeModel


def control_system(model: NarxModel, point: Floats | None) -> Any:
    """The whole model, or its linearization at some constant inputs."""
    control = _library()
    own, names, step = state_map(model), _plain_names(model.signals), model.step
    labels = {"outputs": names[: own.outputs], "inputs": names[own.outputs :]}
    labels["states"] = own.names(names)
    if point is None and _is_proportional(model):
        point = model.ranges.mean[own.outputs :]
    if point is not None:
        return control.ss(*linearized(model, point), step, **labels)

    @functools.lru_cache(maxsize=4)  # python-control asks for each sample several times
    def advance(time: float, state: tuple[float, ...], inputs: tuple[float, ...]) -> Any:
        with np.errstate(all="ignore"):
            return own.advance(
                np.array([state], float), np.array([inputs], float), round(time / step)
            )

    def part(which: int) -> Any:
        return lambda t, x, u, params: advance(t, tuple(x), tuple(u))[which][0].copy()

    return control.nlsys(part(0), part(1), dt=step, **labels)


def ode_control_system(model: OdeModel, point: Floats | None) -> Any:
    """The same in continuous time."""
    control, names, states = _library(), _plain_names(model.names), model.flow.states
    labels = {"outputs": names[: model.outputs], "inputs": names[states:], "states": names[:states]}
    if point is not None:
        return control.ss(*ode_dynamics.linearized(model, point), 0, **labels)
    return control.nlsys(
        lambda t, x, u, params: rates_at(model.flow, np.append(x, u).astype(float)[:, None])[:, 0],
        lambda t, x, u, params: x[: model.outputs],
        dt=0,
        **labels,
    )


def _library() -> Any:
    try:
        import control
    except ImportError:
        raise TermsiftError(
            'to_control needs python-control. Install it with pip install "termsift[control]".'
        ) from None
    return control


def _is_proportional(model: NarxModel) -> bool:
    """Whether it is one linear equation without a constant, and so its own linearization."""
    terms = [term for own in model.core.equations for term in own.terms]
    is_plain = (len(t) == 1 and t[0] == t[0].argument and t[0].signal != TIME for t in terms)
    return not model.caption and all(is_plain)


def _plain_names(signals: tuple[str, ...]) -> list[str]:
    """python-control reads dots, brackets and signs in a name as its own syntax."""
    names: list[str] = []
    for signal in signals:
        name = re.sub(r"\W+", "_", signal).strip("_") or "signal"
        while name in names:
            name += "_"
        names.append(name)
    return names
