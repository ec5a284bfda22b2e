"""What the bits of a result may depend on."""

import functools
import hashlib
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import termsift
import termsift_tasks
from termsift.study.needs import package_versions
from termsift.study.watching import file_digest

# Raise this with any change to the core that alters a stored number, however rarely.
REVISION = 1
LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "scikit-learn", "dask", "xarray", "zarr")
ARITHMETIC = ("termsift", "core", "numpy", "scipy", "numba", "scikit-learn")
PACKAGE, FILE = "package ", "file "  # begin the keys of what users' functions drew on
# These make Numba, NumPy or OpenBLAS use other instructions than the CPU's own.
CPU_SETTINGS = (
    "NUMBA_CPU_NAME",
    "NUMBA_CPU_FEATURES",
    "NUMBA_ENABLE_AVX",
    "NUMBA_OPT",
    "NUMBA_LOOP_VECTORIZE",
    "NUMBA_SLP_VECTORIZE",
    "NUMBA_DISABLE_INTEL_SVML",
    "NUMBA_DISABLE_JIT",
    "NPY_DISABLE_CPU_FEATURES",
    "NPY_ENABLE_CPU_FEATURES",
    "OPENBLAS_CORETYPE",
)


@functools.cache
def environment() -> dict[str, str]:
    from llvmlite.binding import get_host_cpu_name

    settings = [f"{name}={os.environ[name]}" for name in CPU_SETTINGS if name in os.environ]
    return {
        "termsift": termsift.__version__,
        "core": _core_digest(),
        "python": platform.python_version(),
        **{library: version(library) for library in LIBRARIES},
        "cpu": " ".join([platform.machine(), get_host_cpu_name(), *settings]),
        "system": " ".join([platform.system(), *platform.libc_ver()]).strip(),
    }


def packages_of(functions: Iterable[Any]) -> dict[str, str]:
    """Return the versions that users' functions have used so far, beside those of `environment`."""
    versions = package_versions(set().union(*(function.modules for function in functions)))
    return {name: number for name, number in versions.items() if name not in LIBRARIES}


def environment_of(functions: Sequence[Any]) -> dict[str, str]:
    """Return `environment`, with the packages and the files that these functions have used."""
    files = {key: digest for function in functions for key, digest in function.files.items()}
    return {
        **environment(),
        **{PACKAGE + name: number for name, number in packages_of(functions).items()},
        **{FILE + key: digest for key, digest in sorted(files.items()) if digest},
    }


def recorded(environments: Iterable[Mapping[str, str]], prefix: str) -> dict[str, set[str]]:
    """Collect the values that the environments have for each key with this prefix."""
    found: dict[str, set[str]] = {}
    for key, value in (pair for each in environments for pair in each.items()):
        if key.startswith(prefix):
            found.setdefault(key.removeprefix(prefix), set()).add(str(value))
    return found


def changes_since(environments: Iterable[Mapping[str, str]], folder: Path) -> list[str]:
    """List in words all that is different here. `folder` is the study's."""
    changes, environments = [], list(environments)
    for key, values in recorded(environments, "").items():
        if not key.startswith(FILE):
            now = environment().get(key) or installed_version(key.removeprefix(PACKAGE))
            was = sorted(values - {now})
            changes += [f"{key.removeprefix(PACKAGE)} was {value} and is {now}" for value in was]
    return changes + [f"{key} has been edited" for key in edited_files(environments, folder)]


def edited_files(environments: Iterable[Mapping[str, str]], folder: Path) -> list[str]:
    """Name the files that functions read, and that differ now.

    A file that is not found is not among them. It may have been a cache.
    """
    return [
        key
        for key, digests in recorded(environments, FILE).items()
        if (now := {file_digest(place / key) for place in (folder, Path.cwd())} - {None})
        and not digests <= now
    ]


def installed_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError, ValueError:
        return "not installed"


def software_changes(one: Mapping[str, str], other: Mapping[str, str]) -> str:
    """Say how `other` differs in what computes the numbers, or return "" if it does not."""
    changed = (name for name in ARITHMETIC if one.get(name) != other.get(name))
    return ", ".join(f"{name} {other.get(name)} in place of {one.get(name)}" for name in changed)


def _core_digest() -> str:
    """Hash the core's source, to tell apart two checkouts that have the same version number."""
    folder = Path(termsift_tasks.__file__).parent
    sources = (path.read_text("utf-8") for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:12]
