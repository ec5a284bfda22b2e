"""Differential equations, solved by SciPy."""

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

LORENZ = [{"x": -10, "y": 10}, {"x": 28, "y": -1, "x*z": -1}, {"z": -8 / 3, "x*y": 1}]
LORENZ_TERMS = [list(own) for own in LORENZ]
TIMES = np.arange(1000) * 0.01


def lorenz_rates(t, state):
    x, y, z = state
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]


def solved(rates, start, times, rtol=1e-11):
    span = times[0], times[-1]
    method = "RK45" if rtol > 1e-6 else "DOP853"
    return solve_ivp(rates, span, start, method, times, rtol=rtol, atol=rtol / 1000).y.T


def noisy(values, share, seed=0):
    draws = np.random.default_rng(seed).normal(size=np.shape(values))
    return values + share * np.std(values, axis=0) * draws


def lorenz(share=0.02, times=TIMES, start=(-8, 8, 27), seed=0, rtol=1e-11):
    path = solved(lorenz_rates, start, times, rtol)
    return pd.DataFrame(noisy(path, share, seed), columns=list("xyz"))
