"""Recordings of known systems, and slow predictions that share no code with termsift's."""

import re

import numpy as np
from scipy.signal import lfilter

SAMAD = {"y[t-1]": 0.5, "u[t-2]": 0.3, "y[t-1]*u[t-1]": 0.3, "u[t-1]^2": 0.5}


def term_value(name, signals, t):
    factors = re.findall(r"(\w+)\[t-?(\d*)\]\^?(\d*)", name)
    return np.prod([signals[s][t - int(lag or 0)] ** int(p or 1) for s, lag, p in factors], axis=0)


def run_model(model, signals, start, noise=None):
    """Overwrites signals["y"] from `start` on."""
    for t in range(start, len(signals["y"])):
        value = sum(c * term_value(name, signals, t) for name, c in model.items())
        signals["y"][t] = value + (0 if noise is None else noise[t])
    return signals["y"]


def record(model=SAMAD, samples=300, sd=0.01, seed=0, u=None):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, samples) if u is None else u
    return u, run_model(model, {"y": np.zeros(len(u)), "u": u}, 2, rng.normal(0, sd, len(u)))


def record_with_output_noise(seed, samples=1000):
    """The noise is added to the measurement, which biases one-step least squares."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, samples // 4), 4)
    y = np.tanh(1.2 * lfilter([0, 0.1, 0.08], [1, -1.5, 0.7], u))
    return u, y + rng.normal(0, 0.1 * y.std(), samples)


def as_model(narx):
    return dict(zip(narx.terms_, narx.coef_, strict=True))


def columns(terms, signals, samples):
    return np.column_stack([term_value(t, signals, samples) * np.ones(len(samples)) for t in terms])


def saturating(seed, samples=300):
    """A plant that no polynomial describes."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, samples // 5), 5)
    y = np.tanh(2 * lfilter([0, 0.1, 0.08], [1, -1.5, 0.7], u))
    return u, y + rng.normal(0, 0.01, samples)
