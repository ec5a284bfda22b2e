"""Inputs that a controller sets from the output.

The present value of such an input is an effect of the present output, so a model that read it would
be the controller's inverse. The data alone cannot tell that from a plant that responds at once. But
a controller is nearly exact and stable, its output wanders, and it integrates or opposes the plant.
"""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.least_squares import least_squares
from termsift_tasks.arrays import Floats
from termsift_tasks.recording import whole_rows
from termsift_tasks.simulation import linear_filter

LAW_LAGS, PLANT_LAGS = 2, 8  # a PID controller's, and those that show which way the plant responds
FEWEST_ROWS, MOST_ROWS = 50, 4000
NEARLY_EXACT = 0.25  # what the law leaves of an input's typical surprise
INTEGRATING = 0.01  # the distance of a pole from 1
REWEIGHTINGS = 5


class Controller(NamedTuple):
    input: int
    output: int
    is_excited: bool  # the input also has moves of its own, such as steps of the setpoint


def find_controllers(values: Floats, outputs: int) -> list[Controller]:
    """`values` has shape (signals, samples), with the outputs first."""
    found = []
    for signal in range(outputs, len(values)):
        u = values[signal, :MOST_ROWS]
        if np.isnan(u).all() or not np.nanmean(np.square(np.diff(u))) < np.nanvar(u):
            continue
        for output in range(outputs):
            if (is_excited := _is_excited(values[[output, signal], :MOST_ROWS])) is not None:
                found.append(Controller(signal, output, is_excited))
    return found


def _is_excited(pair: Floats) -> bool | None:
    """None unless the second signal follows the first."""
    samples = PLANT_LAGS + whole_rows(pair, PLANT_LAGS)
    if len(samples) < FEWEST_ROWS:
        return None
    centred = pair - pair[:, samples].mean(axis=1, keepdims=True)
    y, u = (own[samples - np.arange(PLANT_LAGS + 1)[:, None]] for own in centred)
    # In the signals' changes, the setpoint shows only where it moves.
    dy, du = (-np.diff(own[: LAW_LAGS + 2], axis=0) for own in (y, u))
    surprises = _robust_fit(du[1:], du[0])[1]
    law, left = _robust_fit(np.vstack([du[1:], dy]), du[0])
    typical = np.median(abs(surprises))
    if not np.median(abs(left)) < NEARLY_EXACT * typical > 1e-9 * u[0].std():
        return None
    leak, gains = 1 - law[:LAW_LAGS].sum(), law[LAW_LAGS:]
    plant = least_squares(np.vstack([np.ones(len(samples)), y[1:], u[1:]]), y[0]).coefficients[1:]
    poles, zeros = np.append(1, -plant[:PLANT_LAGS]), np.append(0, plant[PLANT_LAGS:])
    with np.errstate(all="ignore"):
        response = linear_filter(zeros, poles, np.ones((1, 3 * PLANT_LAGS)))[0].sum()
    opposes = response * gains[np.argmax(abs(gains) > abs(gains).max() / 3)] < 0
    if abs(leak) < INTEGRATING or (leak > 0 and opposes):
        return bool(left.std() > NEARLY_EXACT / 2 * surprises.std())
    return None


def _robust_fit(columns: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The coefficients and errors of a fit that passes over saturation and setpoint steps."""
    # A step of the setpoint misleads as a lag too.
    largest = np.maximum(abs(columns[:LAW_LAGS]).max(axis=0), abs(target))
    roots = 1.0 * (largest <= np.quantile(largest, 0.9))
    for _ in range(REWEIGHTINGS):
        coefficients = least_squares(columns * roots, target * roots).coefficients
        errors = target - np.einsum("k,kt->t", coefficients, columns)
        roots = 1.0 * (abs(errors) <= 4 * np.median(abs(errors)))
    return coefficients, errors
