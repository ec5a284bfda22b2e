"""The rules of the layout."""

import ast
import subprocess
import sys
from pathlib import Path

import termsift_tasks

HEAVY = {"numba", "dask", "distributed", "xarray", "zarr", "numpy", "pandas", "matplotlib"}


def test_the_core_imports_nothing_of_the_pipeline():
    imported = set()
    for path in Path(termsift_tasks.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if hasattr(node, "module") else [n.name for n in node.names]
                imported |= {module.partition(".")[0] for module in modules}
    third_party = imported - sys.stdlib_module_names - {"termsift_tasks"}
    assert third_party == {"annotated_types", "numba", "numpy", "scipy"}


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "termsift", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & HEAVY
