"""`online` and the exported C, sample by sample, against `predict`."""

import ctypes
import pickle
import shlex
import shutil
import subprocess
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import termsift
from dynamic_data import record, saturating
from hand_built import NOISES, as_narx, random_model
from termsift.cli import app
from termsift_tasks.models.model import Equation
from termsift_tasks.terms import RADIAL, TIME, Factor, Function

pytestmark = pytest.mark.filterwarnings("ignore::termsift.ExtrapolationWarning")
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
GCC = ["gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-O2"]
START, HORIZON, WAITING, EXTRAPOLATES = 7, 4, 1, 2


def spoiled(u, y, seed=0):
    """With a load that the model never saw, gaps in the outputs, and one in the inputs."""
    rng = np.random.default_rng(seed)
    u, y = np.array(u, ndmin=2).T if np.ndim(u) == 1 else u.copy(), y.reshape(len(y), -1).copy()
    y[90:] += 1.0
    y[rng.random(y.shape) < 0.2] = y[0] = y[40:55] = u[70] = np.nan
    return u, y


def measured(narx, seed, samples=120):
    rng = np.random.default_rng(seed)
    u, outputs = rng.uniform(0.2, 1, (samples, narx.n_features_in_)), narx._model.outputs
    y = narx.simulate(u, np.zeros((narx.max_lag_, outputs)), samples, start=START)
    return spoiled(u, y + rng.normal(0, 0.05, y.shape), seed)


def every_function():
    plain = [f for f in Function if f not in (*RADIAL, Function.IDENTITY)]
    terms = [
        (Factor(0, 1 + f % 2, f, -3.0 if f >= Function.SQRT else 0.1), Factor(0, 3)) for f in plain
    ]
    terms += [(Factor(0, 1, f, 0.3, 1.5), Factor(1, 2, f, -0.2, 1.5)) for f in RADIAL]
    terms += [(Factor(0, 1), Factor(TIME, 0, Function.AT_LEAST, 30.0)), (Factor(0, 40),)]
    coefficients = np.append(np.random.default_rng(0).uniform(-0.01, 0.01, len(terms)), 0.5)
    equation = Equation((*terms, (Factor(1, 0),)), coefficients, NOISES["both"], 0.0, 0.3)
    return as_narx([equation], ["y", "u"])


@pytest.fixture(scope="module")
def cases():
    """By name: a model, and inputs and outputs as tables."""
    models = {
        f"{name}_{seed}": random_model(seed, noise)
        for name, noise in NOISES.items()
        for seed in (0, 1, 11)
    }
    models["every_function"] = every_function()
    undriven = Equation(((), (Factor(0, 1),) * 2), np.array([0.3, -0.6]), NOISES["sensor"])
    models["undriven"] = as_narx([undriven], ["y"])
    static = Equation(((Factor(1, 0),),), np.ones(1), NOISES["coloured"])
    models["static_map"] = as_narx([static], ["y", "u"])
    with warnings.catch_warnings(action="ignore"):
        found = {name: (narx, *measured(narx, i)) for i, (name, narx) in enumerate(models.items())}
        (u, y), (fresh, new) = saturating(0), saturating(1, 120)
        found["committee"] = termsift.NARX().fit(u, y), *spoiled(fresh, new)
        both = termsift.NARX(3, 3, 2).fit(u, np.column_stack([y, y**2]))
        found["committees"] = both, *spoiled(fresh, np.column_stack([new, new**2]))
        u = np.repeat(u, 10)
        slow = lfilter([0, 0.001], np.poly([0.97, 0.97]), u)
        slow += np.random.default_rng(0).normal(0, 0.05, len(u))
        smooth = termsift.NARX(2, 1, 1, noise="sensor", choose_by="criterion").fit(u, slow)
        found["estimated_start"] = smooth, *spoiled(u[500:620], slow[500:620])
    assert {narx._model.outputs for narx in models.values()} == {1, 2}
    assert min(len(found[name][0].members_) for name in ("committee", "committees")) > 1
    assert smooth._model.core.equations[0].noise.start_map.size
    return found


def predictions(narx, u, y, steps=1):
    return narx.predict(u if u.size else None, y, steps, start=START).reshape(y.shape)


def stepped(narx, u, y):
    """Each sample's prediction and flag, and the look ahead from some samples."""
    online, rows, flags, ahead = narx.online(start=START), [], [], {}
    for t in range(len(y)):
        if t in (45, 60, 65, 115):
            ahead[t] = online.ahead(u[t : t + HORIZON] if u.size else None, HORIZON)
        rows.append(online.step(u[t], y[t]))
        flags.append(online.extrapolates)
    return np.reshape(rows, y.shape), flags, {t: a.reshape(HORIZON, -1) for t, a in ahead.items()}


def test_online_is_predict(cases):
    for name, (narx, u, y) in cases.items():
        rows, _, ahead = stepped(narx, u, y)
        assert np.isfinite(rows[115:]).all() or name == "every_function"
        np.testing.assert_allclose(rows, predictions(narx, u, y), 0, 1e-9, err_msg=name)
        for steps in range(1, HORIZON + 1 if len(narx.members_) == 1 else 2):
            wanted = predictions(narx, u, y, steps)
            for t in (45, 60, 65):
                found = ahead[t][steps - 1]
                np.testing.assert_allclose(found, wanted[t + steps - 1], 0, 1e-9, err_msg=name)


def test_a_committee_looks_ahead_about_as_well_as_predict(cases):
    narx, (u, y), errors = cases["committee"][0], saturating(2, 150), []
    online = narx.online()
    for t in range(len(u) - HORIZON):
        if t >= 50:
            errors.append(online.ahead(u[t : t + HORIZON])[-1] - y[t + HORIZON - 1])
        online.step(u[t], y[t])
    usual = (narx.predict(u, y, HORIZON) - y)[49 + HORIZON : -1]
    assert np.square(errors).mean() < 1.5 * np.square(usual).mean()


@needs_gcc
def test_c_is_predict(cases, tmp_path):
    source = "".join(
        case[0].export("c", name) + f"long {name}_size = sizeof({name}_state);\n"
        for name, case in cases.items()
    )
    (tmp_path / "all.c").write_text(source)
    command = [*GCC, "-O1", "-shared", "-fPIC", "all.c", "-o", "all.so", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "all.so"))
    for name, (narx, u, y) in cases.items():
        state = np.ones(ctypes.c_long.in_dll(library, f"{name}_size").value // 8)
        library[f"{name}_reset"](state.ctypes, ctypes.c_long(START))
        (_, flags, ahead), rows, u = stepped(narx, u, y), np.empty(y.shape), np.array(u, order="C")
        for t in range(len(y)):
            if t in ahead:
                path, steps = np.empty(ahead[t].shape), ctypes.c_long(HORIZON)
                code = library[f"{name}_ahead"](state.ctypes, u[t:].ctypes, steps, path.ctypes)
                assert not code & WAITING
                np.testing.assert_allclose(path, ahead[t], 0, 1e-9, err_msg=name)
            given = None if np.isnan(y[t]).all() else y[t].ctypes
            code = library[f"{name}_update"](state.ctypes, u[t].ctypes, given, rows[t].ctypes)
            assert bool(code & EXTRAPOLATES) == flags[t]
        np.testing.assert_allclose(rows, predictions(narx, u, y), 0, 1e-9, err_msg=name)


MILLION = """
#include <math.h>
#include <stdio.h>
#include "plant.h"

int main(void)
{
    static plant_state state;
    double y = 0, predicted, squares = 0;
    plant_reset(&state, 0);
    for (long t = 0; t < 1000000; t++) {
        double u = sin(0.1 * (double)t);
        plant_update(&state, &u, t % 10 ? NULL : &y, &predicted);
        squares += t > 100 ? (predicted - y) * (predicted - y) : 0;
        y = 0.8 * y + 0.2 * u;
    }
    printf("%g", sqrt(squares / 1e6));
    return 0;
}
"""


@needs_gcc
def test_c_with_its_header_runs_a_million_steps_and_allocates_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    u, y = record({"y[t-1]": 0.8, "u[t-1]": 0.2}, sd=0)
    termsift.NARX().fit(u, y + np.random.default_rng(0).normal(0, 0.01, len(y))).save("m.json")
    app(["export-model", "m.json", "plant.c", "plant.h"], standalone_mode=False)
    (tmp_path / "main.c").write_text(MILLION)
    subprocess.run([*GCC, "-c", "plant.c"], check=True)
    symbols = subprocess.check_output(["nm", "plant.o"], text=True).splitlines()
    kinds = {line.split()[-1]: line.split()[-2] for line in symbols}
    assert not set(kinds.values()) & set("bBdD")  # no memory of its own
    assert not [name for name in kinds if "alloc" in name]
    subprocess.run([*GCC, "main.c", "plant.o", "-lm"], check=True)
    assert float(subprocess.check_output(["./a.out"])) < 0.01


def test_its_memory_does_not_grow():
    online = random_model(1, NOISES["both"]).online()
    sample = np.zeros(online._model.outputs), np.zeros(len(online._model.inputs_read))
    tracemalloc.start()
    sizes = []
    for _ in range(5):
        for _ in range(500):
            online.step(sample[1], sample[0])
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert np.diff(sizes).min() < 2000  # a leak would show in every round


def test_it_takes_names_flags_extrapolation_and_can_be_stored():
    u, y = record()
    inputs = pd.DataFrame({"u": u, "idle": np.random.default_rng(1).normal(size=len(u))})
    online = termsift.NARX(2, 2, 2).fit(inputs, y).online()
    with pytest.raises(termsift.TermsiftError, match="Call step for 2 samples"):
        online.ahead(inputs[:3])
    for t in range(5):
        online.step(inputs.iloc[t, ::-1], y[t])
    twin = pickle.loads(pickle.dumps(online))
    assert online.step({"u": 0.5, "idle": 99}) == twin.step([0.5, 0])
    assert not online.extrapolates
    online.step([1.5, 0])
    assert online.extrapolates
    for given, message in [
        (0.5, "has 1 values"),
        ({"u": 1}, "no 'idle'"),
        ([np.inf, 0], "u is inf"),
    ]:
        with pytest.raises(termsift.TermsiftError, match=message):
            online.step(given)


@pytest.mark.parametrize("name", ["white", "coloured", "moving_average", "both"])
def test_a_band_several_steps_ahead_holds_its_share(name):
    rng, noise, steps = np.random.default_rng(0), NOISES[name], 6
    equation = Equation(((Factor(0, 1),), (Factor(1, 1),)), np.array([0.9, 0.1]), noise)
    u, (inside, sensor) = rng.normal(size=20_000), rng.normal(0, noise.white_sd, (2, 20_000))
    inside = lfilter(*noise.polynomials, inside) * np.sqrt(1 - noise.sensor_share)
    y = lfilter([0, 0.1], [1, -0.9], u) + lfilter([1], [1, -0.9], inside)
    y += sensor * np.sqrt(noise.sensor_share)
    narx = as_narx([equation], ["y", "u"], reach=9)
    low, high = narx.predict_band(u, y, 0.9, steps=steps)
    np.testing.assert_allclose((low + high)[1:] / 2, narx.predict(u, y, steps)[1:], atol=1e-12)
    assert ((low < y) & (y < high)).mean() == pytest.approx(0.9, abs=0.015)


def test_apply_takes_a_horizon(cases, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    narx, (u, y) = cases["committee"][0], saturating(3)
    narx.save("m.json")
    pd.DataFrame({"u": u, "y": y}).to_csv("new.csv", index=False)
    app(shlex.split("apply m.json new.csv --steps 5 --predictions p.csv"), standalone_mode=False)
    assert f"{narx.rmse(u, y, 5):.6g}" in capsys.readouterr().out.partition("RMSE 5 steps ahead")[2]
    table = pd.read_csv("p.csv")[narx.max_lag_ :]
    np.testing.assert_allclose(table.y_5_steps, narx.predict(u, y, 5)[narx.max_lag_ :], atol=1e-9)
    assert table.y.between(table.y_5_steps_low, table.y_5_steps_high).mean() > 0.88
