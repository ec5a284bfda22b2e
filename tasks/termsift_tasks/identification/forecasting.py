"""Predictions from the filter, one step or several ahead.

New data may hold a disturbance that the training data never had. A model with noise at the sensor
would take that for noise and ignore it. So when its errors are too large for too long, the filter
forgets what it knew of the output and of its level, and learns both again.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats
from termsift_tasks.identification import kalman
from termsift_tasks.identification.kalman import Filter
from termsift_tasks.jit import inner_kernel, kernel

SURPRISE = 5.0  # standard deviations, of two errors in a row or of the recent errors' mean
MEMORY = 0.8  # of that mean, from one sample to the next


class Colours(NamedTuple):
    """By output, as in `Noise`, and padded with zeros."""

    autoregression: Floats
    moving_average: Floats
    white_shares: Floats  # of the variance
    start_maps: Floats  # (outputs, depth, depth)


class Forecast(NamedTuple):
    """Each is (outputs, samples), and NaN outside the runs."""

    predicted: Floats
    variances: Floats  # of the one-step errors
    errors: Floats  # one step ahead, and zero where nothing was measured
    disturbances: Floats  # the same, before their colour is taken out
    states: Floats  # the true outputs, as last estimated
    levels: Floats


def forecast(own: Filter, colours: Colours, steps: int) -> Forecast:
    """From outputs that are at least `steps` samples old, or else from the start of the run."""
    result = Forecast(*np.full((len(Forecast._fields), *own.drive.shape), np.nan))
    _forecast(own, colours, steps, result, np.zeros((3, len(own.drive))))
    return result


@kernel
def _forecast(own: Filter, colours: Colours, steps: int, result: Forecast, recent: Floats) -> None:
    """`recent` has the errors' mean, the last error, and how much of an error moves the state."""
    measured, equations, outputs, pushes = own.measured, own.equations, len(own.drive), recent[2]
    kalman.prepare(own)
    for first, end in measured.runs:
        kalman.begin(own, first)
        _smooth_start(own, colours.start_maps, first)
        for output in range(outputs):
            recent[0, output] = recent[1, output] = 0.0
            pushes[output] = equations.inside[output] / (
                equations.inside[output] + equations.sensor[output]
            )
        for t in range(first, end):
            if steps > 1:
                _look_ahead(own, colours, result, pushes, first, t, min(t + steps, end), steps)
            kalman.advance(own, t)
            for output in range(outputs):
                _predict(own, colours, result, first, output, t, steps == 1)
            for output in range(outputs):
                _take_in(own, result, recent, output, t)
                result.levels[output, t] = own.levels[output]
                if t > first + measured.history and own.is_uncertain[0]:
                    pushes[output] = own.gain[own.tracked - outputs + output]
        for output in range(outputs):
            for t in range(first - measured.history, end):
                result.states[output, t] = own.states[t * outputs + output]


@inner_kernel
def _smooth_start(own: Filter, maps: Floats, first: int) -> None:
    """The start, and the doubt about it, given how smoothly the true output moves."""
    outputs, depth = len(maps), maps.shape[1]
    for output in range(outputs):
        oldest, sensor = (first - depth) * outputs + output, own.equations.sensor[output]
        for a in range(depth):
            own.gain[a] = own.states[oldest + a * outputs]
        for a in range(depth):
            own.states[oldest + a * outputs] = vectors.dot(maps[output, a], own.gain)
            for b in range(depth):
                change = sensor * (maps[output, a, b] - (a == b))
                own.covariance[a * outputs + output, b * outputs + output] += change


@inner_kernel
def _colour(colours: Colours, result: Forecast, first: int, output: int, t: int) -> float:
    """What the earlier errors say of this one. Each run starts from rest."""
    total = 0.0
    for lag in range(1, 1 + min(colours.autoregression.shape[1], t - first)):
        total += colours.autoregression[output, lag - 1] * result.disturbances[output, t - lag]
        total += colours.moving_average[output, lag - 1] * result.errors[output, t - lag]
    return total


@inner_kernel
def _predict(
    own: Filter, colours: Colours, result: Forecast, first: int, output: int, t: int, is_kept: bool
) -> None:
    colour, plain = _colour(colours, result, first, output, t), kalman.expected(own, output, t)
    value = own.measured.values[output, t]
    result.variances[output, t] = kalman.weigh(own, output, t) * colours.white_shares[output]
    result.errors[output, t] = 0.0 if math.isnan(value) else value - (plain + colour)
    result.disturbances[output, t] = colour if math.isnan(value) else value - plain
    if is_kept:
        result.predicted[output, t] = plain + colour


@inner_kernel
def _take_in(own: Filter, result: Forecast, recent: Floats, output: int, t: int) -> None:
    innovation = own.measured.values[output, t] - kalman.expected(own, output, t)
    if math.isnan(innovation):
        kalman.weigh(own, output, t)
        kalman.correct(own, t, result.disturbances[output, t])
        return
    error = result.errors[output, t] / math.sqrt(result.variances[output, t])
    mean = MEMORY * recent[0, output] + (1 - MEMORY) * min(max(error, -SURPRISE), SURPRISE)
    is_surprise = abs(mean) > SURPRISE * math.sqrt((1 - MEMORY) / (1 + MEMORY))
    is_surprise |= min(abs(error), abs(recent[1, output])) > SURPRISE
    recent[0, output], recent[1, output] = mean * (not is_surprise), error
    if is_surprise and own.equations.sensor[output] > 0:
        if not own.is_uncertain[0]:
            for row in own.covariance:
                vectors.fill(row, 0.0)
        own.is_uncertain[0], newest = True, own.tracked - len(own.levels) + output
        own.covariance[newest, newest] += innovation**2
        own.covariance[own.tracked + output, own.tracked + output] += innovation**2
    kalman.observe(own, output, t, innovation, kalman.weigh(own, output, t))


@inner_kernel
def _look_ahead(
    own: Filter,
    colours: Colours,
    result: Forecast,
    pushes: Floats,
    first: int,
    now: int,
    end: int,
    steps: int,
) -> None:
    """Run on without measurements, in the places of samples that are yet to come."""
    outputs = len(pushes)
    for t in range(now, end if now == first or end == now + steps else now):
        kalman.extrapolate(own, t, False)
        for output in range(outputs):
            colour = _colour(colours, result, first, output, t)
            result.disturbances[output, t], result.errors[output, t] = colour, 0.0
            if now == first or t == end - 1:
                result.predicted[output, t] = kalman.expected(own, output, t) + colour
            own.states[t * outputs + output] += pushes[output] * colour
