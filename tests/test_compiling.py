"""Compiling ahead, and on a second core."""

import subprocess
import sys

import numba
import pytest

from termsift import compiling

UNUSED_KERNELS = """
import importlib, pkgutil
import termsift_tasks
from termsift.cli.compile import EXAMPLES, compile_all

for name in EXAMPLES:
    compile_all(name)
modules = pkgutil.walk_packages(termsift_tasks.__path__, "termsift_tasks.")
items = (i for module in modules for i in vars(importlib.import_module(module.name)).items())
named = {(name, value) for name, value in items if hasattr(value, "py_func")}
kernels = {kernel for _, kernel in named}
called = {name for kernel in kernels for name in kernel.py_func.__code__.co_names}
inside_others = {kernel for name, kernel in named if name in called}
assert len(kernels) > 100
print(sorted(kernel.__name__ for kernel in kernels - inside_others if not kernel.signatures))
"""


def test_the_examples_reach_every_kernel():
    done = subprocess.run([sys.executable, "-c", UNUSED_KERNELS], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


@pytest.mark.parametrize(("cores", "compiles", "count"), [(2, 2, 1), (2, 0, 0), (1, 1, 0)])
def test_a_second_process_lives_only_while_the_first_compiles(monkeypatch, cores, compiles, count):
    started, start = [], compiling.start_example
    monkeypatch.setattr(compiling, "usable_cores", lambda: cores)
    monkeypatch.setattr(
        compiling, "start_example", lambda *a: started.append(start(*a)) or started[0]
    )
    with compiling.compiling_alongside("after-the-search"):
        for _ in range(compiles):
            numba.njit(lambda: 1)()
    assert len(started) == count and all(process.returncode is not None for process in started)
