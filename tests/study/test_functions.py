"""Users' own methods, systems and candidate families."""

import os
import sys

import numpy as np
import pytest

import termsift
from small_studies import assert_same_bits, command, narx

MODULE = """
import numpy as np

COUNT = 4

def strongest(X, y, rng, jitter=0.0):
    weights = np.linalg.lstsq(X, y)[0] + jitter * rng.normal(size=X.shape[1])
    return np.argsort(-abs(weights))[:COUNT]
"""
STUDY_FILE = """
replications = 40
[system]
preset = "samad"
[candidates]
output_lags = 1
input_lags = 2
degree = 2
[methods.mine]
function = "my_methods:strongest"
jitter = 0.1
"""


@pytest.fixture
def study_file(tmp_path):
    (tmp_path / "my_methods.py").write_text(MODULE)
    (tmp_path / "mine.toml").write_text(STUDY_FILE)
    yield tmp_path / "mine.toml"
    sys.modules.pop("my_methods", None)


def test_a_method_gives_the_same_bits_on_a_thread_processes_and_a_cluster(study_file):
    from distributed import Client, LocalCluster

    reference = termsift.run(study_file, workers=1)
    assert (reference.model_size == 4).all()
    assert 0.1 < reference.recovered.mean() < 1
    assert_same_bits(termsift.run(study_file, workers=2), reference)
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **loopback) as cluster, Client(cluster) as client:
        assert_same_bits(termsift.run(study_file, client=client), reference)


def test_it_is_replayed_and_an_edit_refuses_the_resume(study_file):
    folder, module = study_file.parent, study_file.with_name("my_methods.py")
    termsift.run(study_file, folder / "mine.zarr", workers=1)
    module.write_text("# A comment changes nothing.\n" + MODULE)
    assert "bit for bit" in command("replay", "mine.zarr", cwd=folder).stdout
    module.write_text(MODULE.replace("COUNT = 4", "COUNT = 2 + 3"))
    refused = command("run", "mine.toml", "--replications", 50, cwd=folder)
    assert refused.returncode == 1
    assert "methods.mine.function" in refused.stderr


def test_pure_python_runs_in_other_processes_and_failures_are_kept():
    def flaky(X, y, rng):
        if rng.random() < 0.3:
            raise RuntimeError(f"in {os.getpid()}")
        return np.ones(X.shape[1], bool)

    results = termsift.run(narx(methods__mine={"function": flaky}), workers=2)
    forward, mine = results.isel(method=0), results.isel(method=1)
    failed = mine.status == 3
    assert 5 < failed.sum() < 35
    assert (mine.recovered[failed] == 0).all()
    assert (mine.model_size.fillna(0) == 10 * ~failed).all()
    messages = set(mine.error.values[failed].tolist())
    assert all(message.startswith("RuntimeError: in ") for message in messages)
    assert f"RuntimeError: in {os.getpid()}" not in messages
    np.testing.assert_array_equal(forward.rss, termsift.run(narx()).rss[0])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"function": lambda X, y, rng: 1 / 0}, "failed in all .* ZeroDivisionError"),
        ({"function": lambda X, y, rng: [0, 1, 1, 0]}, "distinct column numbers"),
        ({"function": lambda X, y: []}, "Let it take X, y, rng"),
        ({"function": lambda X, y, rng, alpha=1: [], "alpa": 2}, "Did you mean 'alpha'"),
        ({"function": "no_such_module:f"}, "cannot be imported"),
        ({"function": "math.sin"}, "module:function"),
    ],
)
def test_a_method_that_cannot_work_stops_the_run(table, message, tmp_path):
    with pytest.raises(termsift.TermsiftError, match=message):
        termsift.run(narx(replications=10**6, methods={"mine": table}), tmp_path / "a.zarr")
    assert not list(tmp_path.iterdir())


def test_a_system_and_a_family(tmp_path):
    def wave(samples, rng, gain):
        if rng.random() < 0.1:
            raise ValueError("no data today")
        u = rng.uniform(-3, 3, samples)
        return {"u": u, "y": gain * np.sin(np.roll(u, 1)) + rng.normal(0, 0.1, samples)}

    def shapes(signals, rng):
        return {f.__name__: f(signals["u"][:-1]) for f in (np.sin, np.cos, np.tanh)}

    system = {"function": wave, "samples": 200, "inputs": ["u"], "gain": 2}
    study = narx(system=system | {"true_terms": {"sin": 2}}, candidates={"function": shapes})
    study["validation"] = {"samples": 100}
    results = termsift.run(study, tmp_path / "a.zarr", workers=1).load()
    assert results.term.values.tolist() == ["1", "sin", "cos", "tanh"]
    assert results.fitted_rows == 199
    assert results.coefficient.sel(term="sin").mean() == pytest.approx(2, abs=0.02)
    assert results.test_rmse.mean() == pytest.approx(0.1, abs=0.01)
    assert set(results.error.values.ravel().tolist()) == {"", "ValueError: no data today"}
    assert termsift.replay(tmp_path / "a.zarr", 7, study=study).verdict == "identical"
