"""Users' own methods, systems and candidate families."""

import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import termsift
from small_studies import assert_same_bits, command, narx
from termsift.study.fingerprint import fingerprint
from termsift.study.functions import load_function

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
    forward, mine = results.isel(selector=0), results.isel(selector=1)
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
    [error] = set(results.error.values.ravel().tolist()) - {""}
    assert error.startswith("system ") and error.endswith("wave: ValueError: no data today")
    assert termsift.replay(tmp_path / "a.zarr", 7, study=study).verdict == "identical"


@pytest.fixture
def study_in(tmp_path, monkeypatch):
    """Writes a study with its modules into a folder."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(folder, **modules):
        (tmp_path / folder).mkdir(exist_ok=True)
        for name, source in modules.items():
            (tmp_path / folder / f"{name}.py").write_text(source)
        (tmp_path / folder / "mine.toml").write_text(STUDY_FILE)
        return tmp_path / folder / "mine.toml"

    yield write
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


def test_each_study_gets_the_modules_that_are_beside_it_now(study_in):
    method = MODULE.replace("COUNT = 4", "from my_helpers import COUNT")
    for folder, count in [("a", 1), ("b", 2), ("b", 3)]:
        study = study_in(folder, my_methods=method, my_helpers=f"COUNT = {count}")
        assert (termsift.run(study, workers=1).model_size == count).all()


def test_a_module_with_a_librarys_name_is_refused(study_in):
    study = study_in("a", random=MODULE)
    study.write_text(STUDY_FILE.replace("my_methods", "random"))
    with pytest.raises(termsift.TermsiftError, match="Rename it"):
        termsift.run(study)


def test_a_helper_may_be_imported_within_the_function(study_in, tmp_path):
    method = MODULE.replace("    weights =", "    from my_helpers import COUNT\n    weights =")
    study = study_in("a", my_methods=method, my_helpers="COUNT = 2")
    assert (termsift.run(study, tmp_path / "a.zarr", workers=2).model_size == 2).all()
    with pytest.raises(termsift.TermsiftError, match="--recompute mine"):
        termsift.run(study_in("a", my_helpers="COUNT = 3"), tmp_path / "a.zarr")


LAZY_MODULE = """
lazy import numpy as np
lazy import my_helpers
lazy import my_package.first
lazy import my_package.second
lazy import not_installed
lazy from statistics import fmean

def strongest(X, y, rng, jitter):
    if fmean(y) > 1e9:
        not_installed.help()
    return np.arange(my_helpers.count() + my_package.first.MORE + my_package.second.MORE)
"""
LAZY_HELPERS = """
lazy import json
lazy from not_installed import anything
lazy from my_counts import COUNT

def count():
    return COUNT
"""


def test_lazy_imports_are_followed_whether_or_not_they_have_happened(study_in, tmp_path):
    study = study_in("a", my_methods=LAZY_MODULE, my_helpers=LAZY_HELPERS, my_counts="COUNT = 2")
    (package := study.with_name("my_package")).mkdir()
    for name in ("__init__", "first", "second"):
        (package / f"{name}.py").write_text("MORE = 1")
    function = load_function("my_methods:strongest", study.parent)
    assert not pickle.loads(pickle.dumps(function)).loading_error
    assert len(function.call_here(None, [0], None, 0)) == 4
    assert fingerprint(function.function) == function.fingerprint
    assert (termsift.run(study, tmp_path / "a.zarr", workers=1).model_size == 4).all()
    with pytest.raises(termsift.TermsiftError, match="--recompute mine"):
        termsift.run(study_in("a", my_counts="COUNT = 30"), tmp_path / "a.zarr")


@pytest.mark.parametrize(
    "source",
    [
        "class Base:\n def k(self): return @\nclass used(Base): pass",
        "class used:\n k = property(lambda self: @)",
        "class A:\n __slots__ = ('k',)\nused = A()\nused.k = @",
        "class A:\n def k(self): return @\nused = A().k",
        "import numpy\nused = numpy.vectorize(lambda x: @)",
        "import types\nused = types.SimpleNamespace(k=@)",
        "import pandas\nused = pandas.DataFrame({'k': [@], 'name': ['a']})",
        "import scipy.stats\nused = scipy.stats.norm(@)",
        "used = range(@)",
        "import types\nm = types.ModuleType('m')\nm.__file__, m.a, m.b = 'm.py', 0, @\n"
        "one, other = lambda: m.a, lambda: m.b\nused = one, other",
    ],
)
def test_the_fingerprint_follows_what_a_function_uses(source):
    def with_value(value):
        namespace = {"__name__": "__main__"}
        exec(source.replace("@", value) + "\nf = lambda: used", namespace)
        return fingerprint(namespace["f"])

    assert with_value("1") == with_value("1") != with_value("2")


@pytest.mark.parametrize("jitter", [np.full(10, 0.1), None])
def test_a_repair_never_runs_with_an_option_that_the_store_lost(jitter, study_in, monkeypatch):
    source = "def f(X, y, rng, jitter=[]): return [int(isinstance(jitter, list))]"
    monkeypatch.chdir(study_in("a", my_methods=source).parent)
    study = narx(methods={"mine": {"function": "my_methods:f", "jitter": jitter}})
    before = termsift.run(study, "a.zarr", workers=1).load()
    Path("a.zarr/rss/c/0/0").unlink()
    with pytest.raises(termsift.TermsiftError, match="study="):
        termsift.verify("a.zarr", repair=True, workers=1)
    termsift.verify("a.zarr", repair=True, study=study, workers=1)
    assert_same_bits(termsift.open_results("a.zarr"), before)


def test_an_error_with_an_undecodable_file_name_is_kept():
    def reads(X, y, rng):
        if rng.random() < 0.5:
            raise OSError("caf\udce9")
        return []

    errors = termsift.run(narx(methods={"mine": reads}), workers=1).error
    assert "OSError: caf\\udce9" in errors.values


def test_a_function_that_cannot_reach_other_processes_says_so():
    lock = threading.Lock()
    study = narx(methods={"mine": lambda X, y, rng: [int(lock.locked())]})
    with pytest.raises(termsift.TermsiftError, match="--workers 1"):
        termsift.run(study, workers=2)
    assert (termsift.run(study, workers=1).model_size == 1).all()


def own_system(function=None, **keys):
    def product(samples, rng):
        u, v = rng.normal(size=(2, samples))
        return {"u": u, "v": v, "y": np.roll(u * v, 1) + rng.normal(0, 0.1, samples)}

    system = {"function": function or product, "samples": 100, "inputs": ["u", "v"]}
    return narx(system=system | {"isolated": False} | keys, replications=5)


def test_a_true_term_may_have_its_factors_in_any_order():
    results = termsift.run(own_system(true_terms={"v[t-1] * u[t-1]": 1}), workers=1)
    assert results.true_coefficient.sel(term="u[t-1]*v[t-1]") == 1
    assert (results.missed == 0).all()


def test_a_true_term_that_is_not_offered_must_be_meant():
    truth = {"u[t-1]*v[t-1]": 1, "u[t-9]": 0.01}
    with pytest.raises(termsift.TermsiftError, match=r"'u\[t-9\]'.*unoffered_terms"):
        termsift.run(own_system(true_terms=truth))
    results = termsift.run(own_system(true_terms=truth, unoffered_terms=["u[t-9]"]), workers=1)
    assert (results.missed == 1).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"inputs": ["u"]}, r"returns the signals \['u', 'v', 'y'\], but .* \['y', 'u'\]"),
        ({"inputs": ["u", "v", "w"]}, "returns the signals"),
        ({"output": "Y"}, "returns the signals"),
        ({"function": lambda samples, rng: (1, 2)}, "returns a tuple"),
        ({"function": lambda n, rng: dict.fromkeys("yuv", np.ones(9))}, r"'y' with shape \(9,\)"),
        ({"function": lambda samples, rng: 1 / 0}, "failed in all .* ZeroDivisionError"),
        ({"true_terms": {"u[t-1]*v[t-1]": 1, "v[t-1]*u[t-1]": 1}}, "twice"),
    ],
)
def test_a_system_that_is_not_as_described_is_refused_before_any_work(keys, message, tmp_path):
    with pytest.raises(termsift.TermsiftError, match=rf"\[system\]: .*{message}"):
        termsift.run(own_system(**keys), tmp_path / "a.zarr")
    assert not list(tmp_path.iterdir())


def test_a_global_that_only_shares_an_attributes_name_changes_nothing():
    notebook = {}
    exec("def mine(data): return [scale * row.y for row in data.T]", notebook)
    before = fingerprint(notebook["mine"])
    notebook.update(y=np.arange(3), T=300)
    assert fingerprint(notebook["mine"]) == before
    notebook.update(scale=2)
    assert fingerprint(notebook["mine"]) != before


SCRIPT = """
import functools, termsift

@functools.lru_cache(maxsize=8)
def count(n):
    return n and 1 + count(n - 1)

class Named:
    def __reduce__(self):
        return "named"

named = Named()

def run(method):
    study = {"preset": "S1", "methods": {"mine": method}}
    return termsift.run(study, replications=4, workers=2, progress=False)

if __name__ == "__main__":
    print(run(lambda X, y, rng: list(range(count(3)))).model_size.values.astype(int).tolist())
    try:
        run(lambda X, y, rng: named and [0])
    except termsift.TermsiftError as error:
        print(error)
"""


def test_a_scripts_cached_function_reaches_workers_and_what_cannot_is_named(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    sizes, refusal = done.stdout.splitlines()
    assert sizes == "[[3, 3, 3, 3]]"
    assert "cannot be loaded in another process" in refusal and "'named'" in refusal


def test_a_system_that_returns_no_numbers_is_named():
    system = {"function": lambda samples, rng: {"y": ["low"] * samples}, "samples": 50}
    with pytest.raises(termsift.TermsiftError, match=r"The system .*lambda.* failed .*'low'"):
        termsift.run(narx(system=system), workers=1)


def test_a_system_that_fails_only_in_the_run_is_named():
    def plant(samples, rng):
        return {"y": rng.normal(size=50), "u": rng.normal(size=50)}

    system = {"function": plant, "samples": 50, "inputs": ["u"]}
    with pytest.raises(termsift.TermsiftError, match=r"The system failed .* system .*plant: "):
        termsift.run(narx(system=system, validation={"samples": 80}), workers=1)
