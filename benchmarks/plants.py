"""`NARX()` on simulated plants that no polynomial describes, against a linear model."""

import itertools
import warnings

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

import termsift
from benchmarks.harness import within

SAMPLES, SETTLING = 1000, 200
SENSOR = 0.03  # of the output's sd
WIDER, FAR = 1.3, 3  # a run has diverged if it errs by FAR times the output's range
WORSE = 1.5


# Each plant gives its output and its next state. The input is between 0 and 1, and `h` is the step.
def friction(x, u, h):
    return x[0], [x[0] + h * (2 * u - 1 - x[0] - 0.3 * np.tanh(8 * x[0])), 0]


def saturating_sensor(x, u, h):
    speed = x[1] + h * (2 * u - 1 - x[0] - 0.8 * x[1])
    return np.tanh(1.5 * x[0]), [x[0] + h * speed, speed]


def tanks(x, u, h):
    flows = np.sqrt(np.maximum(x, 0))
    upper = min(x[1] + h * (0.4 + 0.8 * u - flows[1]), 1.2)
    return x[0], [x[0] + h * (flows[1] - flows[0]), upper]


def titration(x, u, h):
    return 7 + np.arcsinh(10 * x[0]), [x[0] + h * (u - 0.5 - x[0]), 0]


def dead_band(x, u, h):
    opening = u - 0.5 - np.clip(u - 0.5, -0.12, 0.12)
    return 40 + 20 * x[0], [x[0] + h * (x[1] - x[0]), x[1] + 2 * h * (opening - x[1])]


def radiator(x, u, h):
    loss = 0.5 * x[0] + 0.15 * ((1 + x[0]) ** 4 - 1) / (1 + 0.2 * abs(x[0]))
    return 20 + 50 * x[1], [x[0] + h * (u - loss), x[1] + 2 * h * (x[0] - x[1])]


PLANTS = (friction, saturating_sensor, tanks, titration, dead_band, radiator)


def steps(rng, count):
    levels = rng.permutation(np.linspace(0, 1, count))
    return np.repeat(levels, -(-SAMPLES // count))[:SAMPLES]


def ramps(rng):
    corners = np.append([0, 1], rng.uniform(0, 1, 3))
    return np.interp(np.linspace(0, 4, SAMPLES), range(5), rng.permutation(corners))


# The step in time, the input or the setpoint, and whether a controller closes the loop.
TESTS = {
    "step test": (0.1, lambda rng: steps(rng, 5), False),
    "slow ramps": (0.1, ramps, False),
    "oversampled": (0.025, lambda rng: steps(rng, 10), False),
    "feedback": (0.1, lambda rng: steps(rng, 10), True),
}


def respond(plant, u, h):
    x, y = [0.1, 0.1], []
    for value in np.append(np.full(int(20 / h), u[0]), u):
        output, x = plant(x, value, h)
        y.append(output)
    return np.array(y[-len(u) :])


def controlled(plant, wanted, h, rng):
    """A PI controller follows the setpoints, against a drifting load and with a noisy sensor."""
    low, high = (respond(plant, np.full(2, end), h)[-1] for end in (0.1, 0.9))
    x, integral, records = [0.1, 0.1], 0.5, []
    loads = lfilter([0.003], [1, -0.99], rng.normal(size=SETTLING + SAMPLES))
    for setpoint, load in zip(np.append(np.full(SETTLING, wanted[0]), wanted), loads, strict=True):
        measured = plant(x, 0, h)[0] + SENSOR * (high - low) / 3 * rng.normal()
        error = setpoint - (measured - low) / (high - low)
        integral = np.clip(integral + 0.25 * h * error, 0, 1)
        u = np.clip(integral + 0.4 * error, 0, 1)
        x = plant(x, u + load, h)[1]
        records.append((u, measured))
    return np.transpose(records[SETTLING:])


def records(seed):
    """For each plant and test: its name, the training data, and fresh data at two ranges."""
    for number, (plant, test) in enumerate(itertools.product(PLANTS, TESTS)):
        rng, (h, signal, is_closed) = np.random.default_rng([seed, number]), TESTS[test]
        if is_closed:
            u, y = controlled(plant, signal(rng), h, rng)
        else:
            y = respond(plant, u := signal(rng), h)
            y = y + SENSOR * y.std() * rng.normal(size=SAMPLES)
        middle, swing = (u.max() + u.min()) / 2, np.ptp(u) * (steps(rng, 12) - 0.5)
        fresh = [middle + factor * swing for factor in (1, WIDER)]
        yield f"{plant.__name__}, {test}", (u, y), [(v, respond(plant, v, h)) for v in fresh]


def linear_model(u, y):
    """The better of orders 1 and 2, each fitted to its free run by SciPy. Returns its simulator."""

    def run(parameters, inputs):
        level, poles = parameters[0], parameters[1 : 1 + len(parameters) // 2]
        numerator = np.append(0, parameters[1 + len(poles) :])
        denominator = np.append(1, poles)
        gain = numerator.sum() / denominator.sum()
        return level + gain * inputs[0] + lfilter(numerator, denominator, inputs - inputs[0])

    starts = [[y.mean(), *np.poly([p] * n)[1:], *[0.0] * n] for p in (0.8, 0.97) for n in (1, 2)]
    with np.errstate(all="ignore"):
        fits = [
            least_squares(lambda p: np.nan_to_num(run(p, u) - y).clip(-1e6, 1e6), s) for s in starts
        ]
    best = min(fits, key=lambda fit: fit.cost * (1 + 0.02 * len(fit.x))).x
    return lambda inputs: run(best, inputs)


def outcomes(seed):
    """For each record: its name, the error over the linear model's, and whether it diverged."""
    for name, training, ((u, y), (wide_u, wide_y)) in records(seed):
        model = termsift.NARX().fit(*training)
        errors = (model.simulate(u, y) - y, linear_model(*training)(u) - y)
        ours, linear = (
            np.sqrt(np.mean(run_errors[model.max_lag_ :] ** 2)) for run_errors in errors
        )
        strays = abs(model.simulate(wide_u, wide_y) - wide_y).max()
        yield name, np.nan_to_num(ours / linear, nan=np.inf), not strays < FAR * np.ptp(wide_y)


def measure():
    with warnings.catch_warnings(action="ignore"):
        _, ratios, diverged = zip(
            *(outcome for seed in (11, 12, 13) for outcome in outcomes(seed)), strict=True
        )
    count, mean = len(ratios), float(np.exp(np.mean(np.log(ratios))))
    yield within("free-run error, geometric mean", mean, "linear model", 1, 1, "{:.2f}".format)
    worse = sum(ratio > WORSE for ratio in ratios)
    yield within(f"models over {WORSE} times worse than that", worse, "all", count, 0.05, str)
    yield within(
        f"runs that diverge at {WIDER} times the range", sum(diverged), "all", count, 0, str
    )
