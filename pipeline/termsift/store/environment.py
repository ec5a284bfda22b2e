"""What the bits of a result may depend on."""

import functools
import platform
from importlib.metadata import version

import termsift

LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "dask", "xarray", "zarr")


@functools.cache
def environment() -> dict[str, str]:
    from llvmlite.binding import get_host_cpu_name

    return {
        "termsift": termsift.__version__,
        "python": platform.python_version(),
        **{library: version(library) for library in LIBRARIES},
        "cpu": f"{platform.machine()} {get_host_cpu_name()}",
    }
