"""Notice when a user's function, or anything of theirs that it uses, has been edited."""

import functools
import hashlib
import inspect
import sysconfig
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(function: Callable[..., Any]) -> str:
    return hashlib.sha256("\n".join(_behaviour(function, {})).encode()).hexdigest()[:16]


def users_modules(function: Callable[..., Any]) -> list[ModuleType]:
    """The modules of the user's own that the function draws on."""
    seen: dict[int, Any] = {}
    list(_behaviour(function, seen))
    modules = {inspect.getmodule(value) for value in seen.values()}
    return [module for module in modules if module and _is_users(module)]


def _is_users(thing: Any) -> bool:
    """Whether a module, class or function is not part of an installed library."""
    module = thing if isinstance(thing, ModuleType) else inspect.getmodule(thing)
    if module is None or module.__name__ == "__main__":
        return True
    if module.__name__.startswith("termsift"):
        return False
    return not (getattr(module, "__file__", None) or INSTALLED[0]).startswith(INSTALLED)


def _behaviour(value: Any, seen: dict[int, Any], names: tuple[str, ...] = ()) -> Iterator[str]:
    """Text that changes with a function's code, or with the user's code and data that it uses."""
    if isinstance(value, str | bytes | int | float | complex | np.generic | None):
        yield repr(value)
        return
    if id(value) in seen:
        return
    is_root, parts = not seen, []
    seen[id(value)] = value
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
        parts = [*value.co_consts, *value.co_names]
    elif isinstance(value, FunctionType) and (is_root or _is_users(value)):
        names = tuple(_names_used(value.__code__))
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__]
        parts += [cell.cell_contents for cell in value.__closure__ or ()]
        parts += [value.__globals__.get(name) for name in names]
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, set | frozenset):
        parts = sorted(map(repr, value))
    elif isinstance(value, ModuleType):
        parts = [vars(value).get(name) for name in names] if _is_users(value) else []
    elif hasattr(value, "__wrapped__"):
        parts = [value.__wrapped__]
    elif hasattr(value, "get_params") and not isinstance(value, type):  # a scikit-learn estimator
        parts = [type(value), *value.get_params().values()]
    elif _is_users(value if isinstance(value, type) else type(value)):
        parts = [type(value), *getattr(value, "__dict__", {}).values()]
    else:
        yield getattr(value, "__qualname__", type(value).__qualname__)
    for part in parts:
        yield from _behaviour(part, seen, names)


def _names_used(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_used(constant)
