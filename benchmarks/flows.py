"""Differential equations: how often `ODE()` finds every term, and its time beside PySINDy's."""

import json
import warnings
from statistics import geometric_mean

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import termsift
from benchmarks.harness import Row, faster, reference_file, side_by_side, within
from termsift_studies import presets
from termsift_tasks.flow import Flow, rate_term_name, rates_at
from termsift_tasks.sources.equation import parse_rates

SAMPLES, RUNS = 1000, 5
# Samples in a period, noise as a share of each signal's sd, and the share to be recovered.
CONDITIONS = [
    *((100, 0.01, 0.97), (100, 0.05, 0.97), (100, 0.1, 0.94), (100, 0.2, 0.85)),
    *((100, 0, 0.9), (20, 0.01, 0.9)),
]


def measure():
    systems = json.loads(reference_file("chaotic_odes.json").read_text()).values()
    paths = {
        per: [_solved(s["equations"], s["initial"], s["period"] / per) for s in systems]
        for per in (100, 20)
    }
    rng, lorenz = np.random.default_rng(0), presets()["lorenz"]["system"]["equation"]
    warnings.simplefilter("ignore")
    for per, noise, target in CONDITIONS:
        found = [
            _recovers(_noisy(path, noise * path.std(), rng), terms)
            for path, terms in paths[per] * (RUNS if noise else 1)
        ]
        yield _rate(
            f"{len(systems)} systems, {per} samples a period, {noise:.0%} of noise", found, target
        )
    path, terms = _solved(lorenz, [-8, 8, 27], 0.01)
    for noise, target in ((0.2, 0.9), (0.3, 0.7)):
        sd = noise * path.to_numpy().std()
        found = [_recovers(_noisy(path, sd, rng), terms, degree=2) for _ in range(100)]
        yield _rate(f"Lorenz, {noise:.0%} of the pooled sd as noise", found, target)
    short = _noisy(path, 0.05 * path.std(), rng)
    long = _noisy(_solved(lorenz, [-8, 8, 27], 0.01, 10 * SAMPLES)[0], 0.05 * path.std(), rng)
    times = side_by_side(lambda: _fit(long), lambda: _fit(short), rounds=3)
    yield within("Lorenz, 10,000 samples", times[0], "1,000 samples", times[1], 12)
    data = [_noisy(path, 0.05 * path.std(), rng) for path, _ in paths[100]]
    times = [side_by_side(lambda y=y: _fit(y), lambda y=y: _pysindy(y), rounds=1) for y in data]
    ours, theirs = map(geometric_mean, zip(*times, strict=True))
    yield faster(
        "a fit at 5% of noise, geometric mean", ours, "PySINDy, weak form and bagging", theirs, 3
    )


def _solved(equations, start, step, samples=SAMPLES):
    """The path by SciPy, and the true terms."""
    names, sums, order = parse_rates(tuple(equations), ())
    flow, times = Flow.of(sums, order), step * np.arange(samples)

    def rates(t, state):
        return rates_at(flow, state[:, None].copy())[:, 0]

    path = solve_ivp(rates, (0, times[-1]), start, "DOP853", times, rtol=1e-10, atol=1e-12).y
    terms = [{rate_term_name(term, names) for term in equation} for equation in sums]
    return pd.DataFrame(path.T, times, names), terms


def _noisy(path, sds, rng):
    return path + rng.normal(size=path.shape) * np.asarray(sds)


def _fit(y, **settings):
    return termsift.ODE(**settings).fit(None, y)


def _recovers(y, terms, **settings):
    return list(map(set, _fit(y, **settings).terms_)) == terms


def _rate(work, found, target):
    share = np.mean(found)
    return Row(work, f"{share:.1%} of {len(found)}", "", share, f"≥ {target:g}", share >= target)


def _pysindy(y):
    import pysindy

    times = y.index.to_numpy()
    library = pysindy.WeakPDELibrary(
        function_library=pysindy.PolynomialLibrary(3, include_bias=False),
        spatiotemporal_grid=times,
        K=300,
        H_xt=25 * times[1],
        include_bias=True,
    )
    optimizer = pysindy.EnsembleOptimizer(pysindy.STLSQ(), bagging=True)
    return pysindy.SINDy(optimizer, library).fit(y.to_numpy(), t=times[1])
