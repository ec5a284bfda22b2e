"""See what a user's function draws on and warns of, in whichever process it runs."""

import functools
import hashlib
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from termsift.study.fingerprint import is_users_module
from termsift_tasks.user_code import report_warnings, storable

MOST_FILES = 100  # that are followed for one function
CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time may lag the clock
SYSTEM_FOLDERS = ("/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr", "/var")
CODE = (".py", ".pyc", ".nbi", ".nbc")  # which fingerprints cover

_this_thread = threading.local()
_warnings_lock = threading.Lock()


class Seen(NamedTuple):
    """What one call returned, warned of, read and imported."""

    result: Any
    warnings: list[str]
    files: dict[str, str | None]  # each one's digest, or None if the call wrote it
    modules: set[str]  # the top-level names of all that are loaded, if there are new ones


class Watched:
    """Stands for a `UserFunction`, and remembers what its calls have used.

    Attributes:
        files: the digest of each file that was read, by `file_key`. It is None for one that was
            also written, and so is no input.
        modules: the top-level names of the modules that took part.
    """

    def __init__(
        self, wrapped: Any, caller: Callable[..., Any] | None, folder: Path, modules: set[str]
    ) -> None:
        wrapped.caller = _Watcher(caller, folder.resolve())
        self.wrapped, self.modules = wrapped, modules
        self.files: dict[str, str | None] = {}

    def __getattr__(self, name: str) -> Any:
        if name == "wrapped" or name.startswith("__"):  # as unpickling asks for
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        seen: Seen = self.wrapped(*arguments, **options)
        report_warnings(seen.warnings)
        # Other threads may be reading these, so they are replaced and not changed.
        if seen.modules:
            self.modules = self.modules | seen.modules
        if seen.files and len(self.files) < MOST_FILES:
            written = dict.fromkeys(key for key, digest in self.files.items() if not digest)
            self.files = self.files | seen.files | written
        return seen.result


class _Watcher:
    """Goes with the function to the process that calls it."""

    def __init__(self, caller: Callable[..., Any] | None, folder: Path) -> None:
        self.caller, self.folder, self.loaded = caller, folder, (0, 0)

    def __call__(self, function: Any, /, *arguments: Any, **options: Any) -> Seen:
        call = functools.partial(self.caller, function) if self.caller else function
        began = time.time_ns()
        with _recorded_warnings() as raised, opened_files() as opened:
            result = call(*arguments, **options)
        files = {}
        for path, is_written in opened.items():
            with suppress(OSError):
                if key := file_key(path, self.folder):
                    # A program that the function starts writes unseen.
                    age = began - Path(path).stat().st_mtime_ns
                    is_new = began - time.time_ns() <= age < CLOCK_TICK
                    files[key] = None if is_written or is_new else file_digest(Path(path))
        modules = set()
        if self.loaded != (loaded := (os.getpid(), len(sys.modules))):
            self.loaded, modules = loaded, {name.partition(".")[0] for name in list(sys.modules)}
        messages = [" ".join(storable(warning.message).split()) for warning in raised]
        return Seen(result, messages, files, modules)


@contextmanager
def opened_files() -> Iterator[dict[str, bool]]:
    """Collect each path that Python opens on this thread, and whether it is for writing."""
    _listen_for_files()
    before, _this_thread.opened = getattr(_this_thread, "opened", None), {}
    try:
        yield _this_thread.opened
    finally:
        _this_thread.opened = before


def file_key(path: str, folder: Path) -> str:
    """Name a file as it was given, or from the study's folder.

    Return "" unless it is a user's data.
    """
    given, whole = Path(path), Path(path).resolve()
    if whole.suffix in CODE or not is_users_module("", str(whole)) or not whole.is_file():
        return ""
    if "__pycache__" in whole.parts:
        return ""
    if not given.is_absolute():
        return Path(os.path.normpath(given)).as_posix()
    if whole.is_relative_to(folder):
        return whole.relative_to(folder).as_posix()
    is_hidden = any(part.startswith(".") for part in whole.parts)  # as libraries' caches are
    is_system = any(map(whole.is_relative_to, (*SYSTEM_FOLDERS, sys.prefix, sys.base_prefix)))
    return "" if is_hidden or is_system else whole.as_posix()


def file_digest(path: Path) -> str | None:
    """Return the SHA-256, or None if there is no such file."""
    if not path.is_file():
        return None
    found = path.stat()
    if abs(time.time_ns() - found.st_ctime_ns) < CLOCK_TICK:  # another edit would not show
        return _digest.__wrapped__(path)
    return _digest(path.resolve(), found.st_size, found.st_mtime_ns, found.st_ctime_ns)


@functools.lru_cache(1024)
def _digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def _listen_for_files() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := getattr(_this_thread, "opened", None)) is not None:
            path, _, flags = arguments
            if isinstance(path, str | bytes | os.PathLike):
                name, is_written = os.fsdecode(path), bool(flags & (os.O_WRONLY | os.O_RDWR))
                opened[name] = is_written or opened.get(name, False)

    sys.addaudithook(hear)


@contextmanager
def _recorded_warnings() -> Iterator[list[Any]]:
    """Collect the warnings that are raised meanwhile.

    Python's record is the whole process's. While one thread has it, the others go without.
    """
    if not _warnings_lock.acquire(blocking=False):
        yield []
        return
    try:
        with warnings.catch_warnings(record=True) as raised:
            yield raised
    finally:
        _warnings_lock.release()
