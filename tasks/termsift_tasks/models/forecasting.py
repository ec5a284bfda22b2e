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
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.models import kalman
from termsift_tasks.models.kalman import Filter

SURPRISE = 5.0  # standard deviations, of two errors in a row or of the recent errors' mean
MEMORY = 0.8  # of that mean, from one sample to the next
NUDGE = 1e-3  # of an error's standard deviation, to see how far it carries


class Colours(NamedTuple):
    """The colour of each output's noise, as in `Noise` and padded with zeros."""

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
    carried: Floats  # what the errors on the way add to the variance, if that is asked for


class Forecaster(NamedTuple):
    filter: Filter
    colours: Colours
    result: Forecast
    recent: Floats  # (2, outputs): the errors' mean and the last error, in standard deviations
    pushes: Floats  # by output: how much of an error moves the state


def new_forecaster(filtering: Filter, colours: Colours) -> Forecaster:
    result = Forecast(*np.full((len(Forecast._fields), *filtering.drive.shape), np.nan))
    return Forecaster(
        filtering,
        colours,
        result,
        np.zeros((2, len(filtering.drive))),
        np.zeros(len(filtering.drive)),
    )


@kernel
def forecast(forecaster: Forecaster, steps: int, with_variance: bool) -> None:
    """Predict from outputs at least `steps` samples old, or else from the run's start."""
    filtering, result = forecaster.filter, forecaster.result
    outputs, paths = len(filtering.drive), np.empty((2, steps, len(filtering.drive)))
    kalman.prepare(filtering)
    for first, end in filtering.measured.runs:
        _begin(forecaster, first)
        for output in range(outputs * with_variance):
            vectors.fill(result.carried[output, first:end], 0.0)
        for t in range(first, end):
            if steps > 1 and (t == first or t + steps <= end):
                path = paths[0, : min(steps, end - t)]
                _look_ahead(forecaster, first, t, path)
                for ahead in range(0 if t == first else steps - 1, len(path)):
                    for output in range(outputs):
                        result.predicted[output, t + ahead] = path[ahead, output]
            _predict(forecaster, first, t, steps == 1)
            for output in range(outputs):
                variance = _take_in(forecaster, first, output, t)
                if with_variance and variance > 0:
                    _carry(forecaster, first, output, t, variance, paths, min(steps, end - t) - 1)
        for output in range(outputs):
            for t in range(first - filtering.measured.history, end):
                result.states[output, t] = filtering.states[t * outputs + output]


@kernel
def forecast_newest(forecaster: Forecaster, sample: Floats, age: int) -> None:
    """Predict one more sample of a window, whose others move back to make room for it.

    `age` is how many samples of the run came before it, and is negative if no run is under way.
    """
    filtering, result = forecaster.filter, forecaster.result
    (outputs, length), values = filtering.drive.shape, filtering.measured.values
    for signal in range(len(values)):
        _shift(values[signal], 1)
        values[signal, length - 1] = sample[signal]
    _shift(filtering.states, outputs)
    for output in range(outputs):
        _shift(result.errors[output], 1)
        _shift(result.disturbances[output], 1)
    if age >= 0:
        kalman.prepare(filtering)
        if not age:
            _begin(forecaster, length - 1)
        _predict(forecaster, length - 1 - age, length - 1, True)
        for output in range(outputs):
            _take_in(forecaster, length - 1 - age, output, length - 1)


@kernel
def forecast_rest(forecaster: Forecaster, now: int, age: int, path: Floats) -> None:
    """Predict from sample `now` to the end, as `forecast_newest` left the filter."""
    kalman.prepare(forecaster.filter)
    if not age:
        _begin(forecaster, now)
    _look_ahead(forecaster, now - age, now, path)
    _predict(forecaster, now - age, now, True)  # one step ahead, the doubt about the state counts
    for output in range(path.shape[1]):
        path[0, output] = forecaster.result.predicted[output, now]


@inner_kernel
def _shift(values: Floats, places: int) -> None:
    for place in range(len(values) - places):
        values[place] = values[place + places]


@inner_kernel
def _begin(forecaster: Forecaster, first: int) -> None:
    filtering, recent = forecaster.filter, forecaster.recent
    kalman.begin(filtering, first)
    _smooth_start(filtering, forecaster.colours.start_maps, first)
    for output, inside in enumerate(filtering.equations.inside):
        recent[0, output] = recent[1, output] = 0.0
        forecaster.pushes[output] = inside / (inside + filtering.equations.sensor[output])


@inner_kernel
def _smooth_start(filtering: Filter, maps: Floats, first: int) -> None:
    """The start, and the doubt about it, given how smoothly the true output moves."""
    outputs, depth = len(maps), maps.shape[1]
    for output in range(outputs):
        oldest, sensor = (first - depth) * outputs + output, filtering.equations.sensor[output]
        for a in range(depth):
            filtering.gain[a] = filtering.states[oldest + a * outputs]
        for a in range(depth):
            filtering.states[oldest + a * outputs] = vectors.dot(maps[output, a], filtering.gain)
            for b in range(depth):
                change = sensor * (maps[output, a, b] - (a == b))
                filtering.covariance[a * outputs + output, b * outputs + output] += change


@inner_kernel
def _colour(colours: Colours, result: Forecast, first: int, output: int, t: int) -> float:
    """What the earlier errors say of this one. Each run starts from rest."""
    total = 0.0
    for lag in range(1, 1 + min(colours.autoregression.shape[1], t - first)):
        total += colours.autoregression[output, lag - 1] * result.disturbances[output, t - lag]
        total += colours.moving_average[output, lag - 1] * result.errors[output, t - lag]
    return total


@inner_kernel
def _predict(forecaster: Forecaster, first: int, t: int, is_kept: bool) -> None:
    filtering, colours, result = forecaster.filter, forecaster.colours, forecaster.result
    kalman.advance(filtering, t)
    for output in range(len(filtering.drive)):
        colour, plain = (
            _colour(colours, result, first, output, t),
            kalman.expected(filtering, output, t),
        )
        value = filtering.measured.values[output, t]
        result.variances[output, t] = (
            kalman.weigh(filtering, output, t) * colours.white_shares[output]
        )
        result.errors[output, t] = 0.0 if math.isnan(value) else value - (plain + colour)
        result.disturbances[output, t] = colour if math.isnan(value) else value - plain
        if is_kept:
            result.predicted[output, t] = plain + colour


@inner_kernel
def _take_in(forecaster: Forecaster, first: int, output: int, t: int) -> float:
    """Returns the variance of the measurement's error, or 0 if there is no measurement."""
    filtering, result = forecaster.filter, forecaster.result
    innovation = filtering.measured.values[output, t] - kalman.expected(filtering, output, t)
    if math.isnan(innovation):
        variance = 0 * kalman.weigh(filtering, output, t)
        kalman.correct(filtering, t, result.disturbances[output, t])
    else:
        _forget_if_surprised(forecaster, output, t, innovation)
        variance = kalman.weigh(filtering, output, t)
        kalman.observe(filtering, output, t, innovation, variance)
    result.levels[output, t] = filtering.levels[output]
    if t > first + filtering.measured.history and filtering.is_uncertain[0]:
        forecaster.pushes[output] = filtering.gain[
            filtering.tracked - len(filtering.drive) + output
        ]
    return variance * forecaster.colours.white_shares[output]


@inner_kernel
def _forget_if_surprised(forecaster: Forecaster, output: int, t: int, innovation: float) -> None:
    filtering, result, recent = forecaster.filter, forecaster.result, forecaster.recent
    error = result.errors[output, t] / math.sqrt(result.variances[output, t])
    mean = MEMORY * recent[0, output] + (1 - MEMORY) * min(max(error, -SURPRISE), SURPRISE)
    is_surprise = abs(mean) > SURPRISE * math.sqrt((1 - MEMORY) / (1 + MEMORY))
    is_surprise |= min(abs(error), abs(recent[1, output])) > SURPRISE
    recent[0, output], recent[1, output] = mean * (not is_surprise), error
    if is_surprise and filtering.equations.sensor[output] > 0:
        if not filtering.is_uncertain[0]:
            for row in filtering.covariance:
                vectors.fill(row, 0.0)
        filtering.is_uncertain[0], newest = True, filtering.tracked - len(filtering.levels) + output
        filtering.covariance[newest, newest] += innovation**2
        filtering.covariance[filtering.tracked + output, filtering.tracked + output] += (
            innovation**2
        )


@inner_kernel
def _look_ahead(forecaster: Forecaster, first: int, now: int, path: Floats) -> None:
    """Run on without measurements, in the places of samples that are yet to come."""
    filtering, result, outputs = forecaster.filter, forecaster.result, path.shape[1]
    for t in range(now, now + len(path)):
        kalman.extrapolate(filtering, t, False)
        for output in range(outputs):
            colour = _colour(forecaster.colours, result, first, output, t)
            result.disturbances[output, t], result.errors[output, t] = colour, 0.0
            path[t - now, output] = kalman.expected(filtering, output, t) + colour
            filtering.states[t * outputs + output] += forecaster.pushes[output] * colour


@inner_kernel
def _carry(
    forecaster: Forecaster,
    first: int,
    output: int,
    t: int,
    variance: float,
    paths: Floats,
    length: int,
) -> None:
    """Add what this sample's error does to the next ones, for a prediction that cannot know it."""
    result, nudge = forecaster.result, NUDGE * math.sqrt(variance)
    for side in range(2):
        _look_ahead(forecaster, first, t + 1, paths[side, :length])
        kalman.correct(forecaster.filter, t, nudge)
        result.disturbances[output, t] += nudge
        result.errors[output, t] += nudge
        nudge = -nudge
    for ahead in range(length):
        for other in range(paths.shape[2]):
            moved = paths[1, ahead, other] - paths[0, ahead, other]
            result.carried[other, t + 1 + ahead] += (moved / NUDGE) ** 2
