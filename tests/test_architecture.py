"""The rules of the layout."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import termsift
import termsift.modelling
import termsift_tasks

HEAVY = {"numba", "dask", "distributed", "xarray", "zarr", "numpy", "pandas", "matplotlib"}
# Each may import only from those before it.
LAYERS = {
    termsift_tasks: "arrays errors ranges user_code jit threads streams terms catalogue algebra "
    "search term_set recording simulation flow models sources candidates rivals identification "
    "replication",
    termsift: "settings compiling tables modelling study store analysis running clusters upkeep "
    "presentation archiving cli __main__",
}


def imports(node, with_showing):
    """The modules that some code imports.

    A result's methods, such as `plot`, import presentation to show it. Those imports count only
    `with_showing`.
    """
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (name.name for name in child.names)
        elif isinstance(child, ast.ImportFrom):
            yield from (f"{child.module}.{name.name}" for name in child.names)
        else:
            for name in imports(child, with_showing):
                shows = isinstance(child, ast.ClassDef) and name.startswith("termsift.presentation")
                if with_showing or not shows:
                    yield name


def modules(package, with_showing=True):
    folder = Path(package.__file__).parent
    for path in folder.rglob("*.py"):
        yield (
            path.relative_to(folder),
            set(imports(ast.parse(path.read_text("utf-8")), with_showing)),
        )


@pytest.mark.parametrize("package", LAYERS, ids=lambda package: package.__name__)
def test_layers_import_one_way(package):
    layers = LAYERS[package].split()
    for path, imported in modules(package, with_showing=False):
        if path != Path("__init__.py"):  # which names the public interface
            above = layers[layers.index(path.parts[0].removesuffix(".py")) + 1 :]
            prefixes = tuple(f"{package.__name__}.{layer}." for layer in above)
            assert not [name for name in imported if f"{name}.".startswith(prefixes)], path


def test_the_kinds_of_model_import_one_way():
    """What they share imports none of them, and differential equations need nothing of NARX."""
    kinds = {"regression": set(), "narx": {"regression"}, "ode": set()}
    for path, imported in modules(termsift.modelling):
        kind = path.parts[0]
        used = {k for k in kinds for name in imported if f".modelling.{k}." in name}
        assert used <= {kind, *kinds.get(kind, ())}, path


@pytest.mark.parametrize("package", LAYERS, ids=lambda package: package.__name__)
def test_no_files_import_in_a_circle(package):
    imported = {
        ".".join([package.__name__, *path.with_suffix("").parts]): names
        for path, names in modules(package)
    }
    graph = {
        module: {m for name in names for m in (name, name.rpartition(".")[0]) if m in imported}
        for module, names in imported.items()
    }
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()  # which names any circle


def test_the_core_imports_nothing_of_the_pipeline():
    imported = {name.partition(".")[0] for _, names in modules(termsift_tasks) for name in names}
    third_party = imported - sys.stdlib_module_names - {"termsift_tasks"}
    assert third_party <= {"annotated_types", "numba", "numpy", "scipy", "sklearn", "threadpoolctl"}


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "termsift", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & HEAVY
