"""The cache of compiled code, in real processes, on a small copy of the core."""

import gc
import itertools
import os
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
import pytest

from termsift_tasks import jit

CALLEE = """
from termsift_tasks.jit import inner_kernel

@inner_kernel
def factor():
    return 2
"""
CALLER = """
from termsift_tasks.callee import factor
from termsift_tasks.jit import kernel

@kernel
def scaled(x):
    return factor() * x
"""
PROGRAM = """
from termsift_tasks.caller import scaled
print(scaled(10), "loaded" if scaled.stats.cache_hits else "compiled")
"""


@pytest.fixture(params=["internals", "public interface"])
def package(tmp_path, request):
    folder = tmp_path / "termsift_tasks"
    folder.mkdir()
    shutil.copytree(jit.__path__[0], folder / "jit", ignore=shutil.ignore_patterns("__pycache__"))
    for name, source in {"__init__": "", "callee": CALLEE, "caller": CALLER}.items():
        (folder / f"{name}.py").write_text(source)
    if request.param == "public interface":
        (folder / "__init__.py").write_text("import numba; numba.__version__ = '9.0.0'")
        (folder / "jit" / "compiler.py").unlink()
        (folder / "jit" / "cache.py").unlink()
    return folder


with_internals = pytest.mark.parametrize("package", ["internals"], indirect=True)


def run(package):
    environment = {**os.environ, "HOME": str(package / "home")}
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        environment.pop(name, None)
    command = [sys.executable, "-B", "-c", PROGRAM]
    done = subprocess.run(
        command, cwd=package.parent, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@with_internals
def test_truncated_files_are_compiled_again(package):
    assert run(package) == "20 compiled"
    for file in package.rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:500])
    assert run(package) == "20 compiled"
    assert run(package) == "20 loaded"


def test_an_edited_callee_is_compiled_again(package):
    assert run(package) == "20 compiled"
    assert run(package) == "20 loaded"
    (package / "callee.py").write_text(CALLEE.replace("2", "3"))
    assert run(package) == "30 compiled"


def test_kernels_run_where_no_folder_is_writable(package):
    for name in ("__pycache__", "home"):  # a file in a folder's place stops even root
        (package / name).touch()
    assert run(package) == "20 compiled"
    assert not list(package.parent.rglob("*.nbc"))


@with_internals
def test_only_an_edit_that_reaches_the_kernel_compiles_it_again(package):
    callee = CALLEE.replace("return 2", "return FACTOR") + "FACTOR = 2\n"
    (package / "callee.py").write_text(callee)
    assert run(package) == "20 compiled"
    (package / "callee.py").write_text("UNUSED = 1\n" + callee)
    assert run(package) == "20 loaded"
    (package / "callee.py").write_text(callee.replace("= 2", "= 5"))
    assert run(package) == "50 compiled"


@pytest.mark.skipif(os.name != "posix", reason="needs flock")
def test_processes_that_start_together_compile_a_kernel_once(package):
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(run, [package] * 3)) == ["20 compiled", "20 loaded", "20 loaded"]


def test_a_fit_runs_with_compiling_switched_off(tmp_path):
    program = """
import numpy as np, termsift
u, y = np.random.default_rng(0).normal(size=(2, 60))
print(termsift.NARX(1, 1, 1).fit(u, 0.01 * y + np.roll(u, 1)).terms_)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("['u[t-1]']\n", "")


class Pair(NamedTuple):
    values: np.ndarray
    weight: float


class Nested(NamedTuple):
    count: int
    pair: Pair


@jit.inner_kernel
def weigh(pair):
    values, weight = pair
    for i in range(len(values)):
        values[i] *= weight


@jit.inner_kernel
def weigh_both(nested, other):
    weigh(nested.pair)
    weigh(Pair(other.values, nested[1].weight + nested.count))
    return nested.count


def test_inner_kernels_take_named_tuples_apart_as_python_does():
    @numba.njit
    def run_all(nested, other):
        return weigh_both(nested, other) + weigh_both(Nested(2, other), nested.pair)

    first, second = np.ones(3), np.ones(2)
    assert run_all(Nested(1, Pair(first, 2.0)), Pair(second, 5.0)) == 3
    assert (first.tolist(), second.tolist()) == ([14] * 3, [15] * 2)


@jit.kernel
def tail_of(nested):
    return nested.pair.values[nested.count :]


@jit.kernel
def weighed_sum(nested):
    weigh(nested.pair)
    return tail_of(nested).sum()


def test_kernels_hold_a_named_tuples_arrays_just_as_long_as_they_need_them():
    nested = Nested(1, Pair(np.ones(3), 2.0))
    alive = weakref.ref(nested.pair.values)
    assert [weighed_sum(nested) for _ in range(3)] == [4, 8, 16]
    tail = tail_of(nested)
    del nested
    gc.collect()  # a compilation's frames may still hold it
    assert alive() is not None and tail.tolist() == [8, 8]
    del tail
    assert alive() is None


@jit.kernel
def indexed(cube, i, start, stop):
    cube[i, -1, i] = -(cube[0, i, 1] ** 2)
    return cube[i], cube[i, i], cube[start:stop], cube[i, start:], cube[1, i, :stop], len(cube[i])


def test_kernels_index_as_numpy_does():
    bounds = (-9, -2, 0, 1, 3, 9)
    for arguments in itertools.product((-3, -1, 0, 2), bounds, bounds):
        compiled, plain = (
            function(np.arange(60.0).reshape(3, 4, 5), *arguments)
            for function in (indexed, indexed.py_func)
        )
        for ours, theirs in zip(compiled, plain, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
