"""Inputs that a controller sets from the output.

The present value of such an input is an effect of the present output, so a model that read it would
be the controller's inverse. The data alone cannot tell that from a plant that responds at once. But
a controller is stable, and opposes the plant or integrates. It is taken as certain only if its law
is nearly exact and the input wanders, and as suspected if the output's past merely foretells it.
"""

import itertools
import math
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
EVIDENT = 20.0  # twice the log-likelihood ratio
REWEIGHTINGS = 5


class Controller(NamedTuple):
    input: int
    output: int
    is_certain: bool
    is_excited: bool  # the input also has moves of its own, such as steps of the setpoint


def find_controllers(values: Floats, outputs: int) -> list[Controller]:
    """`values` has shape (signals, samples), with the outputs first."""
    found = []
    for signal, output in itertools.product(range(outputs, len(values)), range(outputs)):
        pair = values[[output, signal], :MOST_ROWS]
        samples = PLANT_LAGS + whole_rows(pair, PLANT_LAGS)
        if len(samples) >= FEWEST_ROWS:
            centred = pair - pair[:, samples].mean(axis=1, keepdims=True)
            centred /= abs(centred[:, samples]).max(axis=1, keepdims=True).clip(1e-300)
            y, u = centred.take(samples - np.arange(PLANT_LAGS + 1)[:, None], axis=1)
            if _may_follow(y, u) and (traits := _traits(y, u)):
                found.append(Controller(signal, output, *traits))
    return found


def _may_follow(y: Floats, u: Floats) -> bool:
    """A quick look, for signals as (lags, rows): whether the output says anything more of it."""
    columns = np.vstack([u[1 : LAW_LAGS + 2], y[: LAW_LAGS + 2], u[0]])
    products = np.einsum("it,jt->ij", columns, columns)
    factor = np.linalg.cholesky(products + 1e-12 * np.eye(len(columns)) * (products.max() or 1))
    left = np.square(factor[-1, LAW_LAGS + 1 :])
    return bool(left.sum() > left[-1] * math.exp(EVIDENT / len(u[0])))


def _traits(y: Floats, u: Floats) -> tuple[bool, bool] | None:
    """Return whether a controller is certain and excited, or None if there is none."""
    # In the signals' changes, the setpoint shows only where it moves.
    dy, du = (-np.diff(signal[: LAW_LAGS + 2], axis=0) for signal in (y, u))
    surprises = _robust_fit(du[1:], du[0])[1]
    law, left = _robust_fit(np.vstack([du[1:], dy]), du[0])
    is_exact = np.median(abs(left)) < NEARLY_EXACT * np.median(abs(surprises)) > 1e-9 * u[0].std()
    is_exact &= np.square(du[0]).mean() < u[0].var()  # a controller's output wanders
    leak, gains = 1 - law[:LAW_LAGS].sum(), law[LAW_LAGS:]
    traits = bool(is_exact), bool(left.std() > NEARLY_EXACT / 2 * surprises.std())
    if is_exact and abs(leak) < INTEGRATING:
        return traits
    if leak <= 0 or not (is_exact or _is_foretold(y, u)):
        return None
    plant = least_squares(np.vstack([y[1:], u[1:], np.ones(len(y[0]))]), y[0]).coefficients
    poles, zeros = np.append(1, -plant[:PLANT_LAGS]), np.append(0, plant[PLANT_LAGS:-1])
    with np.errstate(all="ignore"):
        response = linear_filter(zeros, poles, np.ones((1, 3 * PLANT_LAGS)))[0].sum()
    return traits if response * gains[np.argmax(abs(gains) > abs(gains).max() / 3)] < 0 else None


def _is_foretold(y: Floats, u: Floats) -> bool:
    """Granger's test: whether the output's past says more of the input than its own past does."""
    squares = []
    for columns in (u[1:], np.vstack([u[1:], y[1 : LAW_LAGS + 1]])):
        fitted = np.einsum("k,kt->t", least_squares(columns, u[0]).coefficients, columns)
        squares.append(np.square(u[0] - fitted).sum())
    return bool(squares[0] > squares[1] * math.exp(EVIDENT / len(u[0])))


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
