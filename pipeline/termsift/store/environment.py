"""What the bits of a result may depend on."""

import functools
import hashlib
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import termsift
import termsift_tasks

# Raise this with any change to the core that alters a stored number, however rarely.
REVISION = 1
LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "scikit-learn", "dask", "xarray", "zarr")
ARITHMETIC = ("termsift", "core", "numpy", "scipy", "numba", "scikit-learn")


@functools.cache
def environment() -> dict[str, str]:
    from llvmlite.binding import get_host_cpu_name

    return {
        "termsift": termsift.__version__,
        "core": _core_digest(),
        "python": platform.python_version(),
        **{library: version(library) for library in LIBRARIES},
        "cpu": f"{platform.machine()} {get_host_cpu_name()}",
    }


def software_changes(one: Mapping[str, str], other: Mapping[str, str]) -> str:
    """How `other` differs in what computes the numbers. Empty if it does not."""
    changed = (name for name in ARITHMETIC if one.get(name) != other.get(name))
    return ", ".join(f"{name} {other.get(name)} in place of {one.get(name)}" for name in changed)


def _core_digest() -> str:
    """Tells apart two checkouts that have the same version number."""
    folder = Path(termsift_tasks.__file__).parent
    sources = (path.read_text("utf-8") for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:12]
