"""Users' own functions: find them, check their options, send them to workers and call them."""

import functools
import importlib
import inspect
import operator
import pickle
import pkgutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import LazyImportType, ModuleType
from typing import Annotated, Any

import cloudpickle
from annotated_types import Gt, Le

from termsift.study.fingerprint import fingerprint, is_users, is_users_module, users_modules
from termsift.study.isolation import ProcessEnded, Unsendable, call_isolated
from termsift_tasks.errors import FunctionFailed, TermsiftError, unknown
from termsift_tasks.user_code import CannotCall

_modified: dict[str, int] = {}  # when each file had last been changed, as it was imported


def _reduce_cached(cached: Any) -> Any:
    """A cached function would go by its name, which a worker cannot find in a script."""
    if not is_users(cached.__wrapped__):
        return cached.__reduce__()
    return _cached, (cached.__wrapped__, cached.cache_parameters())


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_lazy(waiting: Any) -> Any:
    """A lazy import goes as what it names. One that fails stays lazy, to fail where it is used."""
    try:
        return operator.getitem, ([waiting.resolve()], 0)
    except Exception:
        return _lazy, (repr(waiting).split("'")[1],)


def _lazy(name: str) -> Any:
    namespace: dict[str, Any] = {}
    exec(f"lazy import {name}", namespace)  # which no function may do itself
    return namespace[name.partition(".")[0]]


cloudpickle.Pickler.dispatch_table[type(functools.cache(len))] = _reduce_cached
cloudpickle.Pickler.dispatch_table[LazyImportType] = _reduce_lazy


@dataclass(frozen=True, kw_only=True)
class Guard:
    """How a study is protected from a function.

    Attributes:
        time_limit: the wall-clock seconds that one call may take. The function is then stopped,
            with any program that it started. Leave a wide margin, since a busy machine is slower.
        isolated: call it in a process of its own. Otherwise a crash ends the run, but a debugger
            works, with `workers=1`.
    """

    time_limit: Annotated[float, Gt(0), Le(1e6)] | None = None
    isolated: bool = True

    def __post_init__(self) -> None:
        if self.time_limit and not self.isolated:
            raise TermsiftError(
                "A function that is not isolated cannot be stopped. Remove time_limit or isolated."
            )


class UserFunction:
    """What the core calls in place of a user's function."""

    def __init__(self, function: Callable[..., Any], name: str, folder: str = "") -> None:
        self.function, self.name, self.folder = function, name, folder
        self.fingerprint, self._modules = fingerprint(function), users_modules(function)
        self.guard, self.session = Guard(), ""
        self.caller: Callable[..., Any] | None = None  # gets the function and each call's arguments
        self.loading_error = ""
        self._is_unsendable = False
        self._fatal: dict[int, str] = {}  # by the hash of a call's arguments

    def guarded(self, guard: Guard, session: str) -> UserFunction:
        """Return a copy with this guard. Functions of one `session` share their processes."""
        function = object.__new__(UserFunction)
        vars(function).update(vars(self), guard=guard, session=session, _fatal={})
        return function

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if self.loading_error:
            raise CannotCall(
                f"{self.name} cannot be loaded in another process ({self.loading_error}). Put what "
                "it uses in a module that can be imported, or run with --workers 1."
            )
        if not self.guard.isolated or self._is_unsendable:
            return self.call_here(*arguments, **options)
        from termsift_tasks.jit import count_as_work

        # A batch that fails is repeated one by one, which need not wait for the same hang again.
        if self._fatal and (error := self._fatal.pop(hash(pickle.dumps(arguments)), "")):
            raise ProcessEnded(error)
        began = time.thread_time()
        try:
            reply = call_isolated(self, arguments, options)
        except ProcessEnded as ending:
            self._fatal = {hash(pickle.dumps(arguments)): str(ending)}
            raise
        except Unsendable:
            if self.guard.time_limit:
                raise
            self._is_unsendable = True
            return self(*arguments, **options)
        count_as_work(reply.seconds - (time.thread_time() - began))
        if reply.error:
            failure = FunctionFailed(reply.error)
            failure.add_note(reply.traceback)
            raise failure
        return reply.result

    def call_here(self, /, *arguments: Any, **options: Any) -> Any:
        """Call it in this process."""
        if self.caller:
            return self.caller(self.function, *arguments, **options)
        return self.function(*arguments, **options)

    def __getstate__(self) -> tuple[str, bytes]:
        """Pickle by value, so that workers run this very code without having to import it."""
        for module in self._modules:
            if module.__name__ in sys.modules:  # otherwise it goes by value unasked
                cloudpickle.register_pickle_by_value(module)
        return self.name, cloudpickle.dumps({**vars(self), "_modules": [], "_fatal": {}})

    def __setstate__(self, state: tuple[str, bytes]) -> None:
        try:
            vars(self).update(pickle.loads(state[1]))
        except Exception as error:  # which here would end a worker without a word
            vars(self).update(vars(UserFunction(print, state[0])), loading_error=repr(error))
        if self.folder and self.folder not in sys.path:  # for imports within the function
            sys.path.append(self.folder)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of its parameters. A class's are those of its constructor."""
        return tuple(inspect.signature(self.function).parameters)

    def check_options(self, arguments: tuple[str, ...], options: dict[str, Any]) -> None:
        """Refuse options that it does not take, or a signature that cannot be called."""
        signature = inspect.signature(self.function)
        parameters = signature.parameters.values()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            accepted = list(signature.parameters)[len(arguments) :]
            for key in options.keys() - accepted:
                raise unknown(f"option of {self.name}", key, accepted)
        try:
            signature.bind(*arguments, **options)
        except TypeError as error:
            mend = (
                f"Let it take {', '.join(arguments)}, then its options" if arguments else "Add it"
            )
            raise TermsiftError(f"{self.name} cannot be called ({error}). {mend}.") from None


def load_function(reference: Any, folder: Path) -> UserFunction:
    """Wrap a function, or import `module:function` with `folder` searched first."""
    if isinstance(reference, UserFunction):
        return reference
    if callable(reference):
        named = getattr(reference, "func", reference)
        name = getattr(named, "__qualname__", type(named).__name__)
        return UserFunction(reference, f"{named.__module__}:{name}")
    location, _, expected = str(reference).partition("#")  # a store adds the fingerprint
    module_name, colon, name = location.partition(":")
    if not (module_name and colon and name):
        raise TermsiftError(f'function = {reference!r} should look like "module:function".')
    with _importing_from(folder):
        module = _imported(module_name.removesuffix(".py"), folder)
        if not callable(getattr(module, name, None)):
            raise unknown("function", name, [n for n, v in vars(module).items() if callable(v)])
        function = UserFunction(
            getattr(module, name), f"{module.__name__}:{name}", str(folder.absolute())
        )
    if expected not in ("", function.fingerprint):
        raise TermsiftError(
            f"{location} has been edited since these results were made. Restore it, or run the "
            "study into a new store."
        )
    return function


def _imported(name: str, folder: Path) -> ModuleType:
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise TermsiftError(
            f"{name!r} cannot be imported ({type(error).__name__}: {error}). Put a working "
            f"{name}.py beside the study file, or install it."
        ) from None
    file = folder / f"{name}.py"
    if file.is_file() and file.resolve() != Path(getattr(module, "__file__", None) or "").resolve():
        raise TermsiftError(f"{file} has the name of a module that is in use. Rename it.")
    return module


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Look for modules in `folder` first, and forget those that are stale.

    Python would reuse a module of the same name from another folder, or from before an edit.
    """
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
    """Return the files of the imported modules that have these top-level names."""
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
