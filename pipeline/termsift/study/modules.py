"""Import a user's modules from the study's folder, as they stand there now."""

import importlib
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)

_modified: dict[str, int] = {}  # when each file had last been changed, as it was imported


def is_users_module(name: str, file: str | None) -> bool:
    return bool(file and not file.startswith(INSTALLED) and not name.startswith("termsift"))


def imported_if_users(name: str) -> ModuleType | None:
    """A library is not imported. A module that fails is left for the function to trip over."""
    with suppress(Exception):
        spec = find_spec(name.partition(".")[0])
        if spec and spec.has_location and is_users_module(name, spec.origin):
            return importlib.import_module(name)
    return None


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Python would reuse a module of the same name from another folder, or from before an edit."""
    importlib.invalidate_caches()
    beside = {module.name for module in pkgutil.iter_modules([str(folder)])} - {"__main__"}
    loaded = _users_files(beside)
    if any(_is_stale(name, file, folder) for name, file in loaded.items()):
        for name, file in loaded.items():
            del sys.modules[name]
            _modified.pop(file, None)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for file in _users_files(beside).values():
            _modified.setdefault(file, _modified_at(file))


def _users_files(packages: set[str]) -> dict[str, str]:
    """The files of the imported modules that have these top-level names."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    files = {name: getattr(sys.modules[name], "__file__", "") for name in names}
    return {name: file for name, file in files.items() if is_users_module(name, file)}


def _is_stale(name: str, file: str, folder: Path) -> bool:
    spec = None if "." in name else PathFinder.find_spec(name, [str(folder)])
    if spec and Path(str(spec.origin)).resolve() != Path(file).resolve():
        return True
    return file in _modified and _modified[file] != _modified_at(file)


def _modified_at(file: str) -> int:
    return Path(file).stat().st_mtime_ns if Path(file).exists() else 0
