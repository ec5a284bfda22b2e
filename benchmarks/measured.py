"""Free-run error on held-out measurements, with default settings, beside the peers'."""

import time
import warnings

import numpy as np
import pandas as pd

import termsift
from benchmarks.harness import faster, reference_file, within
from benchmarks.narx import fit_fastcan, fit_sysidentpy

DEGREE = 2
SCORE, WORST = 0.75, 1.3  # the targets for the mean and the largest ratio to the best peer
LOW_COVERAGE = 0.8
# The file, the training rows, the test rows, and the RMSEs that Champneys and others give for a
# polynomial NARX and for a GRU.
OFFICIAL_SPLITS = {
    "Silverbox, multisine": ("silverbox.csv", "40650:105712", "105712:127400", 0.640e-3, None),
    "Silverbox, arrow": ("silverbox.csv", "40650:105712", "100:40575", 2.25e-3, None),
    "Wiener-Hammerstein": (
        *("wiener_hammerstein.csv", "5200:105200", "105200:184000"),
        *(27.3e-3, 3.97e-3),
    ),
    "tanks": ("cascaded_tanks_train.csv", ":", None, 0.413, 0.396),
    "coupled drives, low": ("ced_low.csv", ":400", "400:", 0.10, None),
    "coupled drives, high": ("ced_high.csv", ":400", "400:", 0.141, None),
}


def shown(value):
    return f"{value:.4g}"


def rows_of(file, rows, inputs="u", outputs="y"):
    """`rows` is a slice in Python's notation."""
    part = slice(*(int(end) if end else None for end in rows.split(":")))
    table = pd.read_csv(reference_file(f"measured/{file}")).iloc[part]
    return table[inputs.split()].to_numpy(float), table[outputs.split()].squeeze(axis=1).to_numpy()


def timed(fit, *arguments):
    began = time.perf_counter()
    return fit(*arguments), time.perf_counter() - began


def fit_free_run(u, y, lags, degree, terms):
    return fit_fastcan(u, y, lags, degree, terms).fit(u, y, coef_init="one_step_ahead")


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def measure():
    from threadpoolctl import threadpool_limits

    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        yield from given_lags()
        yield from chosen_lags()
        yield from official_splits()
        yield from several_outputs()


def given_lags():
    tanks = pd.read_csv(reference_file("cascaded_tanks.csv")).to_numpy().T
    data_sets = [("cascaded tanks", tanks[[0, 2]], tanks[[1, 3]], 4)]
    for name, file, split, lags in [
        ("gas furnace", "gas_furnace.csv", 200, 5),
        ("DC generator", "dc_generator_dec500.csv", 500, 3),
    ]:
        table = pd.read_csv(reference_file(file)).to_numpy().T
        data_sets.append((name, table[:, :split], table[:, split:], lags))
    for name, train, (u, y), lags in data_sets:
        pair = train[0, :, None], train[1]
        frols = fit_sysidentpy(*pair, lags, lags, DEGREE, info_criteria="bic")
        fastcan = fit_fastcan(*pair, lags, DEGREE, len(frols.theta)).fit(*pair)
        runs = {
            "termsift": termsift.NARX(lags, lags, DEGREE).fit(*train).simulate(u, y[:lags]),
            "SysIdentPy": frols.predict(X=u[:, None], y=y[:lags, None])[:, 0],
            "fastcan": fastcan.predict(u[:, None], y_init=y[:lags]),
        }
        errors = {who: np.sqrt(np.mean((run - y)[lags:] ** 2)) for who, run in runs.items()}
        peer = min(("SysIdentPy", "fastcan"), key=errors.get)
        work = f"{name}, {lags} lags, degree {DEGREE}"
        yield within(work, errors["termsift"], peer, errors[peer], 1.05, shown)


def cases():
    for case in pd.read_csv(reference_file("measured/cases.csv")).itertuples():
        train = rows_of(case.train_file, case.train_rows, case.inputs, case.output)
        yield case, train, rows_of(case.test_file, case.test_rows, case.inputs, case.output)


def chosen_lags():
    """`NARX()` against the lowest of three peers' errors and the test output's sd.

    Its time, on all cores, is set against one fit of fastcan to the free run, with as many terms as
    FROLS takes.
    """
    scores, coverages, seconds, infinite = [], [], [], 0
    for case, train, (u, y) in cases():
        if not seconds:
            termsift.NARX().fit(*train)  # loads the kernels
        model, ours = timed(termsift.NARX().fit, *train)
        lags, degree = case.peer_lags, case.peer_degree
        terms = len(fit_sysidentpy(*train, lags, lags, degree, info_criteria="bic").theta)
        seconds.append((ours, timed(fit_free_run, *train, lags, degree, terms)[1]))
        low, high = (end[model.max_lag_ :] for end in model.simulate_band(u, y))
        infinite += not np.isfinite([low, high]).all()
        coverages.append(np.mean((low <= y[model.max_lag_ :]) & (y[model.max_lag_ :] <= high)))
        best = min(case.sysidentpy, case.fastcan, case.fastcan_free_run_fit, y.std())
        work = f"{case.case}, members: {len(model.members_)}, in the band: {coverages[-1]:.0%}"
        row = within(work, model.rmse(u, y), "best peer", best, WORST, shown)
        scores.append(row.ratio)
        yield row
    yield within("geometric mean of those ratios", geometric_mean(scores), "peers", 1, SCORE, shown)
    yield within("95% bands that are infinite somewhere", infinite, "all", len(scores), 0, str)
    narrow = sum(share < LOW_COVERAGE for share in coverages)
    yield within(
        f"those that cover under {LOW_COVERAGE:.0%}", narrow, "all", len(scores), 1 / 7, str
    )
    ours, theirs = map(geometric_mean, zip(*seconds, strict=True))
    yield faster("`NARX()` on all cores, geometric mean", ours, "fastcan's free-run fit", theirs, 2)


def official_splits():
    models = {}
    for name, (file, train, test, polynomial, gru) in OFFICIAL_SPLITS.items():
        if file not in models:
            models[file] = termsift.NARX().fit(*rows_of(file, train))
        held_out = rows_of(file, test) if test else rows_of("cascaded_tanks_test.csv", ":")
        work, error = f"{name}, official split", models[file].rmse(*held_out)
        limit = None if "drives" in name else 1
        yield within(work, error, "polynomial NARX", polynomial, limit, shown)
        if gru:
            yield within(work, error, "GRU", gru, None, shown)


def several_outputs():
    """Each output's RMSE is taken over its sd, and those are averaged."""
    for name, file, inputs, split, lags, degree in [
        ("reactor", "daisy_cstr.csv", "u", 3750, 4, 3),
        ("winding process", "daisy_winding.csv", "u1 u2 u3 u4 u5", 1250, 3, 2),
    ]:
        train, (u, y) = (
            rows_of(file, rows, inputs, "y1 y2") for rows in (f":{split}", f"{split}:")
        )
        ours = np.mean(termsift.NARX().fit(*train).rmse(u, y) / y.std(axis=0))
        errors = [1.0]
        for start in (None, "one_step_ahead"):
            model = fit_fastcan(*train, lags, degree, 15).fit(*train, coef_init=start)
            run = model.predict(u, y_init=y[:lags])
            errors.append(np.mean(np.sqrt(np.mean((run - y) ** 2, axis=0)) / y.std(axis=0)))
        work = f"{name}, two outputs simulated together"
        yield within(work, ours, "fastcan", np.nanmin(errors), 1, shown)
