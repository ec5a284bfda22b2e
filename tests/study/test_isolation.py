"""A function that crashes or hangs costs its own replication, and nothing else."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import termsift
from forked import until
from small_studies import assert_same_bits, narx

FAILED = 3


def troubled(X, y, rng, trouble):
    if rng.random() < 0.3:
        trouble()
    return [int(abs(y @ X).argmax())]


def study_with(trouble, **keys):
    method = {"function": troubled, "trouble": trouble, **keys}
    return narx(replications=12, methods__mine=method)


@pytest.fixture(scope="module")
def raising():
    """The same replications fail by an exception, in this process."""
    results = termsift.run(study_with(lambda: 1 / 0, isolated=False), workers=1)
    assert 0 < (results.status == FAILED).sum() < 8
    return results


def assert_only_those_failed(results, raising, message):
    assert_same_bits(results.drop_vars("error"), raising.drop_vars("error"))
    for error in results.error.values[results.status.values == FAILED].tolist():
        assert f":troubled {message}" in error


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (lambda: ctypes.string_at(0), "ended its process (SIGSEGV)"),
        (lambda: os._exit(0), "ended its process (exit status 0)"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "ended its process (SIGKILL)"),
        (lambda: sum(range(10**15)), "was stopped at its time_limit of 1 s"),  # holds the GIL
    ],
)
def test_on_one_thread(raising, trouble, message):
    results = termsift.run(study_with(trouble, time_limit=1), workers=1)
    assert_only_those_failed(results, raising, message)


def test_by_default_in_processes_and_in_a_replay(raising, tmp_path):
    study = study_with(lambda: os.abort())
    results = termsift.run(study, tmp_path / "a.zarr", workers=2).load()
    assert_only_those_failed(results, raising, "ended its process (SIGABRT)")
    failed = int(np.flatnonzero((results.status == FAILED).values.any(axis=0))[0])
    assert termsift.replay(tmp_path / "a.zarr", failed, study=study).verdict == "identical"


def test_a_dask_worker_outlives_it(raising):
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **loopback) as cluster, Client(cluster) as client:
        workers = client.run(os.getpid)
        results = termsift.run(study_with(lambda: os.abort()), client=client)
        assert client.run(os.getpid) == workers
    assert_only_those_failed(results, raising, "ended its process (SIGABRT)")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == "zombie"
    except psutil.NoSuchProcess:
        return True


def test_the_programs_that_it_started_are_stopped_with_it(tmp_path):
    def wait_for_a_program():
        program = subprocess.Popen(["sleep", "600"])
        (tmp_path / str(program.pid)).touch()
        program.wait()

    termsift.run(study_with(wait_for_a_program, time_limit=1), workers=1)
    started = [int(path.name) for path in tmp_path.iterdir()]
    until(lambda: started and all(map(has_ended, started)))


def test_it_and_its_programs_end_with_the_run_even_in_compiled_code(tmp_path):
    script = """
import os, pathlib, subprocess
from termsift.study.functions import UserFunction

def spin():
    pathlib.Path(f"{os.getpid()} {subprocess.Popen(['sleep', '150']).pid}").touch()
    sum(range(10**15))

UserFunction(spin, "spin")()
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as parent:
        [started] = until(lambda: list(tmp_path.iterdir()))
        parent.kill()
    until(lambda: all(has_ended(int(pid)) for pid in started.name.split()))


def test_a_kill_from_outside_is_not_blamed_on_the_function(tmp_path):
    def killed_once():
        if not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            os.kill(os.getpid(), signal.SIGTERM)

    assert (termsift.run(study_with(killed_once), workers=1).status != FAILED).all()
    assert (tmp_path / "done").exists()


def test_a_system_that_crashes_fails_its_replication():
    def system(samples, rng):
        if rng.random() < 0.15:
            os.abort()
        return {"y": rng.normal(size=samples), "u": rng.normal(size=samples)}

    study = narx(replications=12, system={"function": system, "samples": 50, "inputs": ["u"]})
    errors = termsift.run(study, workers=1).error.values.ravel().tolist()
    assert {error.rpartition(".")[2] for error in errors} == {
        "",
        "system ended its process (SIGABRT)",
    }


def test_its_time_is_counted_and_it_may_print():
    def busy(X, y, rng):
        began = time.process_time()
        os.write(1, b"from compiled code\n")
        while time.process_time() < began + 0.02:
            pass
        return [0]

    results = termsift.run(narx(replications=3, methods={"mine": busy}), workers=1)
    assert (results.seconds >= 0.02).all()


def test_a_time_limit_may_be_added_on_resuming(tmp_path):
    termsift.run(narx(replications=2, methods={"mine": lambda X, y, rng: [1]}), tmp_path)
    limited = {"mine": {"function": lambda X, y, rng: [1], "time_limit": 60}}
    assert (termsift.run(narx(replications=4, methods=limited), tmp_path).model_size == 1).all()


def test_a_time_limit_is_never_ignored():
    lock = threading.Lock()
    with pytest.raises(termsift.TermsiftError, match="cannot have a time_limit"):
        termsift.run(study_with(lock.locked, time_limit=1), workers=1)
    with pytest.raises(termsift.TermsiftError, match="cannot be stopped"):
        termsift.run(study_with(print, time_limit=1, isolated=False), workers=1)


def test_a_functions_own_time_limit_stays_its_own():
    method = {"function": lambda X, y, rng, time_limit: list(range(time_limit)), "time_limit": 2}
    assert (termsift.run(narx(methods={"mine": method}), workers=1).model_size == 2).all()
