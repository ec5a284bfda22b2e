"""The figures of noise.md and choosing.md in docs/explanation that no bundled study gives.

Run `python -m benchmarks.recovery [NAME ...]`, with names from `CHECKS`.
"""

import math
import sys
import tomllib

import numpy as np
import pandas as pd

import termsift
from termsift_studies import bundled_studies

NORMAL, UNIFORM = {"distribution": "normal"}, {"distribution": "uniform"}
COLOURED = {"distribution": "normal", "sd": 0.3, "filter": {"denominator": [1, -0.8]}}

# None of these had a part in the design of the criterion. Each has its input.
OTHER_SYSTEMS = {
    "linear": ("1.2*y[t-1] - 0.6*y[t-2] + 0.1*y[t-4] + u[t-1] - 0.4*u[t-3]", COLOURED),
    "delayed": ("0.4*y[t-3] + u[t-4] + 0.4*u[t-4]^3 - 0.3*y[t-4]*u[t-3]", UNIFORM),
    "Hammerstein": ("0.6*y[t-1] + u[t-1] + 0.5*u[t-1]^2 - 0.3*u[t-2] - 0.15*u[t-2]^2", NORMAL),
    "Volterra": ("0.5 + u[t-1] + 0.6*u[t-2]*u[t-3] - 0.5*u[t-1]*u[t-2]*u[t-4]", COLOURED),
    "Duffing": ("1.1*y[t-1] - 0.6*y[t-2] - 0.1*y[t-1]^3 + 0.5*u[t-1]", UNIFORM),
    "eight terms": (
        "0.3*y[t-1] - 0.2*y[t-3] + 0.7*u[t-1] - 0.4*u[t-4] + 0.3*u[t-2]^2 + 0.25*y[t-2]*u[t-1]"
        " + 0.4*u[t-1]*u[t-3] - 0.3*u[t-2]*u[t-3]^2",
        UNIFORM,
    ),
}
MAPS = ("henon", "logistic")
# More chaotic maps, each with the range that its start is drawn from.
OTHER_MAPS = {
    "quadratic": ("1 - 1.8*y[t-1]^2", 0, 0.5),
    "cubic": ("3.8*y[t-1]^3 - 2.8*y[t-1]", 0.1, 0.6),
    "Holmes": ("2.77*y[t-1] - 0.2*y[t-2] - y[t-1]^3", 0.1, 0.6),
    "delayed logistic": ("2.2*y[t-1] - 2.2*y[t-1]*y[t-2]", 0.2, 0.5),
}
SENSOR_SHARES = (0.01, 0.05, 0.1, 0.3)  # of a map's sd

NONE, RED = {"sd": 0}, {"filter": {"denominator": [1, -0.8]}}
# The noise inside the recursion, and the sensor's.
KINDS = {
    "white": ({"snr_db": 26}, NONE),
    "sensor, 40 dB": (NONE, {"snr_db": 40}),
    "sensor, 20 dB": (NONE, {"snr_db": 20}),
    "coloured": ({"snr_db": 26, **RED}, NONE),
    "coloured sensor": (NONE, {"snr_db": 20, **RED}),
    "both": ({"snr_db": 30.5}, {"snr_db": 26}),
    "spikes": ({"snr_db": 36}, {**NONE, "spikes": {"share": 0.01, "size": 3}}),
    "sensor, 10 dB": (NONE, {"snr_db": 10}),
}
COUPLED = {
    "bilinear": [
        "y1[t] = 0.5*y1[t-1] + 0.3*y2[t-1] + u1[t-1] + 0.4*u2[t-2]^2",
        "y2[t] = 0.6*y2[t-1] - 0.3*y1[t-2] + 0.8*u2[t-1] + 0.3*y1[t-1]*u1[t-1]",
    ],
    "product": [
        "y1[t] = 0.7*y1[t-1] - 0.1*y1[t-1]*y2[t-2] + 0.5*u1[t-1]",
        "y2[t] = 0.4*y2[t-2] + 0.6*y1[t-1] + 0.3*u1[t-2]*u2[t-1]",
    ],
    "oscillator": [
        "y1[t] = 0.9*y1[t-1] - 0.3*y2[t-1] + 0.5*u1[t-1]",
        "y2[t] = 0.8*y2[t-1] + 0.3*y1[t-1]",
    ],
}
CANDIDATES = {"family": "polynomial", "output_lags": 4, "input_lags": 4, "degree": 3}
DEFAULT = {"default": {"algorithm": "exchange"}}
LEAST_SQUARES = {"algorithm": "exchange", "noise": "white", "choose_by": "criterion"}


def recovery(study, replications):
    """In percent, with a column for each value of the last key."""
    recovered = termsift.run(study, replications=replications, seed=1, workers=1).recovered
    return (100 * recovered.mean("replication")).squeeze(drop=True).to_series().unstack(sort=False)


def bundled(name, **tables):
    study = tomllib.loads(bundled_studies()[name].read_text("utf-8"))
    return {key: study[key] for key in ("sweep", "system")} | {"methods": DEFAULT} | tables


def noise_study(systems=None, **tables):
    study = bundled("noise-benchmarks", **tables)
    kinds = {name: {"inside": inside, "sensor": sensor} for name, (inside, sensor) in KINDS.items()}
    systems = systems or {
        k: system for k, system in study["sweep"]["system"].items() if k not in MAPS
    }
    return study | {"sweep": {"noise": kinds, "system": systems}}


def with_means(rates):
    return rates.assign(mean=rates.mean(axis=1))


def kinds_of_noise():
    """Exact recovery in percent of 500 realizations, by the default."""
    return with_means(recovery(noise_study(), 500))


def least_squares():
    """The same for 50 realizations, by least squares."""
    return with_means(recovery(noise_study(methods={"least_squares": LEAST_SQUARES}), 50))


def other_systems():
    """The same for 50 realizations of six other systems, by the default."""
    systems = {
        name: {"equation": f"y[t] = {equation} + e[t]", "inputs": {"u": signal}}
        for name, (equation, signal) in OTHER_SYSTEMS.items()
    }
    study = noise_study(systems, candidates=CANDIDATES)
    del study["system"]["preset"]
    study["system"] |= {"equation": "$system.equation", "samples": 500}
    return with_means(recovery(study, 50))


def intervals():
    """Under 20 dB of sensor noise, in those of 500 runs that found the true terms."""
    study, rows = noise_study(measures={"interval_coverage": {}}), {}
    study["sweep"]["noise"] = {"sensor": study["sweep"]["noise"]["sensor, 20 dB"]}
    results = termsift.run(study, replications=500, seed=1, workers=1).squeeze(drop=True)
    for system in results.system.to_numpy():
        cell = results.sel(system=system)
        right = cell.isel(replication=cell.recovered.to_numpy() == 1)
        errors = (right.coefficient - cell.true_coefficient).where(cell.true_coefficient != 0)
        bias = abs(errors.mean("replication")) / errors.std("replication")
        rows[system] = {
            "largest bias, % of its SE": 100 * float(bias.max()),
            "coverage of 95% intervals": 100 * float(right.interval_coverage.mean()),
        }
    return pd.DataFrame(rows)


def maps():
    """Maps without an input, by the sensor's noise: the percentage of 200 runs with exactly the
    true terms, and in those, of the 95% intervals that hold the true coefficient."""
    studies = {name: {"system": {"preset": name}} for name in MAPS}
    for name, (equation, low, high) in OTHER_MAPS.items():
        start = UNIFORM | {"low": low, "high": high}
        system = {"preset": "henon", "equation": f"y[t] = {equation} + e[t]", "initial": start}
        studies[name] = {"system": system}
    rows = {}
    for name, study in studies.items():
        study["system"]["measurement_noise"] = {"snr_db": "$snr_db"}
        study["sweep"] = {"snr_db": [-20 * math.log10(share) for share in SENSOR_SHARES]}
        study |= {"methods": DEFAULT, "measures": {"interval_coverage": {}}}
        results = termsift.run(study, replications=200, seed=1, workers=1).squeeze(drop=True)
        results = results.sel(snr_db=study["sweep"]["snr_db"])
        covered = results.interval_coverage.where(results.recovered == 1)
        for measure, values in (("recovered", results.recovered), ("covered", covered)):
            rows[measure, name] = 100 * values.mean("replication").to_numpy()
    columns = [f"{share:.0%}" for share in SENSOR_SHARES]
    return pd.DataFrame(rows, columns).T.sort_index(level=0, ascending=False, sort_remaining=False)


def presets():
    """The first row of narx-benchmarks: exact recovery in percent of 1,000 realizations."""
    recovered = termsift.run(bundled("narx-benchmarks"), seed=1, workers=1).recovered
    rates = (100 * recovered.mean(["replication", "selector"])).to_series()
    return with_means(rates.to_frame().T)


def coupled():
    """Exact recovery of both equations under 30 dB of sensor noise, in percent of 200."""
    study = {
        "sweep": {"system": COUPLED},
        "system": {
            "equation": "$system",
            "samples": 500,
            "burn_in": 50,
            "inputs": {"u1": UNIFORM, "u2": UNIFORM},
            "measurement_noise": {"snr_db": 30},
        },
        "candidates": {"family": "polynomial", "output_lags": 2, "input_lags": 2, "degree": 2},
        "methods": DEFAULT | {"least_squares": LEAST_SQUARES},
    }
    return recovery(study, 200)


def pure_noise():
    """The percentage of runs that select nothing: of 1,000, or 200 for the largest problems."""
    rng, rates = np.random.default_rng(1), {}
    for rows in (100, 500):
        for columns in (1, 10, 100, 5000):
            X = np.asfortranarray(rng.normal(size=(rows, columns)))
            runs = 200 if columns > 1000 else 1000
            empty = [not termsift.select(X, y).terms for y in rng.normal(size=(runs, rows))]
            rates[f"{columns + 1} in a table", rows] = 100 * np.mean(empty)
        for lags, degree in ((2, 2), (4, 3), (8, 4)):
            study = {
                "name": "pure-noise",
                "system": {
                    "equation": "y[t] = e[t]",
                    "samples": rows + lags,
                    "inputs": {"u": UNIFORM},
                    "noise": NORMAL,
                },
                "candidates": {
                    "family": "polynomial",
                    "output_lags": lags,
                    "input_lags": lags,
                    "degree": degree,
                },
                "methods": {"exchange": {}},
            }
            runs = 200 if lags > 4 else 1000
            results = termsift.run(study, replications=runs, seed=1, workers=1)
            name = f"{results.sizes['term']} of degree {degree}"
            rates[name, rows] = 100 * float((results.model_size == 0).mean())
    return pd.Series(rates).unstack(sort=False)


def optimum():
    """How often `exchange` reaches the score that `exact` proves, with 30 candidates."""
    rows = {}
    for name, settings in {
        "default": {},
        "mdl": {"criterion": "mdl"},
        "aic": {"criterion": "aic"},
        "8 terms": {"n_terms": 8},
    }.items():
        settings |= {"constant": "absent"}
        methods = {"exchange": LEAST_SQUARES | settings, "exact": settings}
        study = {
            "name": "optimum",
            "data": {"dataset": "sunspots_yearly", "output": "sunspots", "subsample": 1},
            "candidates": {"family": "rbf", "output_lags": 4, "centres": 30},
            "methods": methods,
        }
        study["data"]["inputs"] = []
        results = termsift.run(study, replications=300, seed=2, workers=1)
        gap = results.optimality_gap.sel(selector="exchange")
        milliseconds = 1000 * results.seconds.median("replication").to_series()
        rows["sunspot RBFs", name] = {"found": 100 * float((gap < 1e-6).mean()), **milliseconds}
    return pd.DataFrame(rows).T


def correlated_tables():
    """The same for 60 rows of 30 columns that follow a random walk, of which 8 make y."""
    rng, rates = np.random.default_rng(1), {}
    for criterion, columns in (("graded", 30), ("mdl", 30), ("aicc", 30), ("press", 14)):
        found = []
        for _ in range(300):
            X = rng.normal(size=(60, columns)).cumsum(axis=1)
            y = X[:, rng.choice(columns, 8, replace=False)] @ rng.normal(size=8)
            y += rng.normal(size=60)
            exchange, exact = (
                termsift.select(X, y, a, criterion, noise="white") for a in ("exchange", "exact")
            )
            found.append(exchange.score <= exact.score + 1e-6)
        rates[criterion, columns] = 100 * np.mean(found)
    return pd.Series(rates)


CHECKS = {
    check.__name__: check
    for check in (
        *(kinds_of_noise, least_squares, other_systems, intervals, coupled, maps),
        *(presets, pure_noise, optimum, correlated_tables),
    )
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CHECKS:
        print(
            f"\n{CHECKS[name].__doc__}\n{CHECKS[name]().astype(float).round(1).to_string()}",
            flush=True,
        )
