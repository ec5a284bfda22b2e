"""Notice when a user's function, or anything of theirs that it uses, has been edited."""

import dis
import functools
import hashlib
import importlib
import inspect
import re
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from types import CodeType, FunctionType, LazyImportType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

# Libraries may also come from another environment, as they do with a cluster's modules.
INSTALLED = re.compile(rf"^{re.escape(sysconfig.get_path('stdlib'))}|\b(site|dist)-packages\b")
GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
# Where the standard library's and NumPy's wrappers keep what they were given.
CONTENTS = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    SimpleNamespace: ("__dict__",),
    np.vectorize: ("pyfunc",),
}


def fingerprint(function: Callable[..., Any]) -> str:
    return hashlib.sha256("\n".join(_behaviour(function, {})).encode()).hexdigest()[:16]


def users_modules(function: Callable[..., Any]) -> list[ModuleType]:
    """Return the modules of the user's own that the function draws on."""
    seen: dict[Any, Any] = {}
    list(_behaviour(function, seen))
    modules = {inspect.getmodule(value) for value in seen.values()}
    return [module for module in modules if module and is_users(module)]


def is_users_module(name: str, file: str | None) -> bool:
    return bool(file and not INSTALLED.search(file) and not name.startswith("termsift"))


def is_users(thing: Any) -> bool:
    """Return whether a module, class or function is not part of an installed library."""
    module = thing if isinstance(thing, ModuleType) else inspect.getmodule(thing)
    if module is None or module.__name__ == "__main__":
        return True
    return is_users_module(module.__name__, getattr(module, "__file__", None))


def _behaviour(value: Any, seen: dict[Any, Any], names: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield text that changes with a function's code, or with the user's code and data in it."""
    if isinstance(value, str | bytes | int | float | complex | range | slice | np.generic | None):
        yield repr(value)
        return
    # Each function may use other parts of a module.
    key = (id(value), names if isinstance(value, ModuleType) else ())
    if key in seen:
        return
    is_root, parts = not seen, []
    seen[key] = value
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, np.ndarray):
        parts = value.ravel().tolist()
    elif hasattr(type(value), "to_numpy"):  # a table or a column
        parts = [value.to_numpy(), *map(list, getattr(value, "axes", ()))]
    elif type(value).__name__.endswith("_frozen") and hasattr(value, "kwds"):  # of scipy.stats
        parts = [value.dist.name, value.args, value.kwds]
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
        parts = [*value.co_consts, *value.co_names]
    elif isinstance(value, FunctionType) and (is_root or is_users(value)):
        names = tuple(_names_used(value.__code__))
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__]
        parts += [cell.cell_contents for cell in value.__closure__ or ()]
        # In X.T, T is no global, whatever a notebook has under that name.
        read = set(_globals_read(value.__code__))
        parts += [_global(value.__globals__, name) if name in read else None for name in names]
        parts += _imported_within(value.__code__)
    elif type(value) in CONTENTS:
        parts = [getattr(value, name) for name in CONTENTS[type(value)]]
    elif isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, set | frozenset):
        parts = sorted(map(repr, value))
    elif isinstance(value, ModuleType):
        parts = [_attribute(value, name) for name in names] if is_users(value) else []
    elif hasattr(value, "__wrapped__"):
        parts = [value.__wrapped__]
    elif hasattr(value, "get_params") and not isinstance(value, type):  # a scikit-learn estimator
        parts = [type(value), *value.get_params().values()]
    elif is_users(value if isinstance(value, type) else type(value)):
        parts = [type(value), *getattr(value, "__dict__", {}).values()]
        if isinstance(value, type):
            parts += value.__bases__
        else:
            parts += [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
    else:
        yield getattr(value, "__qualname__", type(value).__qualname__)
    for part in parts:
        yield from _behaviour(part, seen, names)


def _global(namespace: dict[str, Any], name: str) -> Any:
    """Look up a global, and make a lazy import now.

    One that fails is left for the function to trip over.
    """
    if isinstance(namespace.get(name), LazyImportType):
        with suppress(Exception):
            namespace[name] = namespace[name].resolve()
    return namespace.get(name)


def _attribute(module: ModuleType, name: str) -> Any:
    with suppress(Exception):
        getattr(module, name)  # a submodule that was imported lazily appears only now
    return _global(vars(module), name)


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the code's instructions, with those of the functions and comprehensions within it."""
    for step in dis.get_instructions(code):
        yield from _steps(step.argval) if isinstance(step.argval, CodeType) else [step]


def _globals_read(code: CodeType) -> Iterator[str]:
    return (step.argval for step in _steps(code) if step.opname in GLOBAL_READS)


def _imported_within(code: CodeType) -> Iterator[ModuleType]:
    """Return the user's modules that a function imports only when it runs."""
    names = (step.argval for step in _steps(code) if step.opname == "IMPORT_NAME")
    return filter(None, map(_imported_if_users, names))


def _imported_if_users(name: str) -> ModuleType | None:
    """Import a module, unless it is a library's.

    One that fails is left for the function to trip over.
    """
    with suppress(Exception):
        spec = find_spec(name.partition(".")[0])
        if spec and spec.has_location and is_users_module(name, spec.origin):
            return importlib.import_module(name)
    return None


def _names_used(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_used(constant)
