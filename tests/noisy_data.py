"""Recordings under each kind of noise, from loops that share no code with termsift."""

import functools

import numpy as np
from scipy.signal import lfilter

RIG = {"y[t-1]": 0.5, "u[t-2]": 0.3, "u[t-1]^2": 0.5}
FUNCTIONS = {
    name: getattr(np, name) for name in ("abs", "sign", "sin", "cos", "tanh", "exp", "log")
}
FUNCTIONS["sqrt"] = lambda x: np.sqrt(np.maximum(x, 0))


@functools.cache
def compiled(term):
    return compile(term.replace("^", "**"), term, "eval")


def value(model, signals, t):
    """Of a dict of terms and coefficients."""
    names = FUNCTIONS | signals | {"t": t}
    return sum(c * eval(compiled(term), names) for term, c in model.items())


def respond(model, u, inside=None, y=None, samples=None):
    y = np.zeros(len(u)) if y is None else y.copy()
    for t in range(4, len(u)) if samples is None else samples:
        y[t] = value(model, {"y": y, "u": u}, t) + (0 if inside is None else inside[t])
    return y


def noisy(noise, seed, model=RIG, samples=500, sd=0.03, u=None):
    """`sd` may have a value for each sample."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, samples + 20) if u is None else np.pad(u, (20, 0), "edge")
    v = rng.normal(size=len(u))
    v = lfilter([0.6], [1, -0.8], v) if noise.startswith("coloured") else v
    v = v * np.pad(np.broadcast_to(sd, len(u) - 20), (20, 0), "edge")
    if noise.endswith("both"):
        return u[20:], (respond(model, u, 0.6 * v) + 0.8 * v[::-1])[20:]
    y = respond(model, u) + v if noise.endswith("sensor") else respond(model, u, v)
    return u[20:], y[20:]


def coupled(models, seed, samples=400, sd=0.03):
    """Outputs y1 and y2 of one input u, as noisy sensors measure them."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, samples)
    y = respond_together(models, u, np.zeros((samples, 2)))
    return u, y + rng.normal(size=y.shape) * sd * y.std(axis=0)


def respond_together(models, u, y, first=2):
    y = y.copy()
    for t in range(first, len(u)):
        y[t] = [value(model, {"y1": y[:, 0], "y2": y[:, 1], "u": u}, t) for model in models]
    return y
