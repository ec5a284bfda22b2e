"""Where a store lives: whole files by key, on a disk, in memory or behind a URL."""

import errno
import os
import re
import shutil
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from termsift_tasks.errors import TermsiftError

DRAFT = ".partial"
REQUESTS_AT_ONCE = 10
RETRY_PAUSES = (0.01, 0.03, 0.1, 0.3, 1, 2)  # in seconds

Location = str | os.PathLike[str]


class Files(ABC):
    """Whole files by key, which is a path with `/` from the store's root."""

    @abstractmethod
    def get(self, key: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

    @abstractmethod
    def put(self, contents: Mapping[str, bytes]) -> None:
        """Write files.

        Each appears whole or not at all, in any order. A key has one writer at a time.
        """

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete a file, which need not exist."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """List what lies directly in a folder, which need not exist."""

    @abstractmethod
    def delete_all(self, keys: Iterable[str]) -> None:
        """Delete files, or folders with all that they hold."""

    def get_all(self, keys: Iterable[str]) -> dict[str, bytes | None]:
        return {key: self.get(key) for key in keys}

    def touch(self, key: str) -> None:
        """Make an empty file, which need not outlast a power cut."""
        self.put({key: b""})


@dataclass(frozen=True)
class LocalFiles(Files):
    root: Path

    def get(self, key: str) -> bytes | None:
        try:
            return _patiently((self.root / key).read_bytes)
        except FileNotFoundError, NotADirectoryError:
            return None

    def put(self, contents: Mapping[str, bytes]) -> None:
        """Write drafts, and rename them.

        A draft has a fixed name, so one that a kill leaves behind is used up by the resume.
        """
        paths = {self.root / f"{key}{DRAFT}": self.root / key for key in contents}
        changed = set().union(*(_make_folder(path.parent) for path in paths))
        try:
            _together(partial(_patiently, _write_durably), paths, contents.values())
            for draft, path in paths.items():
                _patiently(draft.replace, path)
        except BaseException:
            for draft in paths:
                draft.unlink(missing_ok=True)
            raise
        _together(_sync_folder, changed)

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            _patiently((self.root / key).unlink)

    def delete_all(self, keys: Iterable[str]) -> None:
        for key in keys:
            path = self.root / key
            if not path.parent.resolve().is_relative_to(self.root):
                continue  # a link leads out of the store, which may come from a stranger
            if path.is_dir() and not path.is_symlink():
                _patiently(shutil.rmtree, path)
            else:
                self.delete(key)

    def names(self, folder: str) -> list[str]:
        try:
            return _patiently(os.listdir, self.root / folder)
        except FileNotFoundError:
            return []

    def touch(self, key: str) -> None:
        for folder in _make_folder((self.root / key).parent) - {(self.root / key).parent}:
            _sync_folder(folder)
        (self.root / key).touch()


class MemoryFiles(Files):
    def __init__(self) -> None:
        self._folders: defaultdict[str, dict[str, bytes]] = defaultdict(dict)

    def get(self, key: str) -> bytes | None:
        folder, _, name = key.rpartition("/")
        return self._folders[folder].get(name)

    def put(self, contents: Mapping[str, bytes]) -> None:
        for key, content in contents.items():
            folder, _, name = key.rpartition("/")
            self._folders[folder][name] = content

    def delete(self, key: str) -> None:
        folder, _, name = key.rpartition("/")
        self._folders[folder].pop(name, None)

    def delete_all(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.delete(key)
            for folder in [f for f in self._folders if f"{f}/".startswith(f"{key}/")]:
                del self._folders[folder]

    def names(self, folder: str) -> list[str]:
        return list(self._folders[folder])


def _together[Result](action: Callable[..., Result], *arguments: Collection[Any]) -> list[Result]:
    """Do as `map` does, but let the waits for a disk or a server overlap."""
    if len(arguments[0]) < 2:
        return list(map(action, *arguments, strict=False))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(action, *arguments))


def _patiently[Result](action: Callable[..., Result], *arguments: Any) -> Result:
    """Outlast a file that NFS has just seen replaced, or that a reader holds open on Windows."""
    for pause in RETRY_PAUSES:
        try:
            return action(*arguments)
        except OSError as error:
            if error.errno not in (errno.ESTALE, errno.EACCES):
                raise
        time.sleep(pause)
    return action(*arguments)


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _make_folder(folder: Path) -> set[Path]:
    """Make a folder. Return it, and those that got a new entry on the way."""
    if folder.is_dir():
        return {folder}
    changed = _make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    return {folder, *changed}


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@dataclass(frozen=True)
class RemoteFiles(Files):
    """Only the URL travels to a worker, which uses its own credentials."""

    url: str

    def get(self, key: str) -> bytes | None:
        with self._reach(key) as (system, path), suppress(FileNotFoundError):
            return bytes(system.cat_file(path))
        return None

    def get_all(self, keys: Iterable[str]) -> dict[str, bytes | None]:
        keys = list(keys)
        return dict(zip(keys, _together(self.get, keys), strict=True))

    def put(self, contents: Mapping[str, bytes]) -> None:
        _together(self._put, contents, contents.values())

    def delete(self, key: str) -> None:
        with self._reach(key) as (system, path), suppress(FileNotFoundError):
            system.rm_file(path)

    def delete_all(self, keys: Iterable[str]) -> None:
        def delete(key: str) -> None:
            with self._reach(key) as (system, path):
                for name in system.find(path):  # `rm` would take a `*` in the URL for a pattern
                    system.rm_file(name)

        _together(delete, list(keys))

    def names(self, folder: str) -> list[str]:
        with self._reach(folder) as (system, path), suppress(FileNotFoundError):
            # A folder that was made in S3's console is an empty object, and lists itself.
            entries = (name for name in system.ls(path, detail=False) if name != f"{path}/")
            return [name.rstrip("/").rpartition("/")[2] for name in entries]
        return []

    def _put(self, key: str, content: bytes) -> None:
        with self._reach(key) as (system, path):
            if not system.async_impl:  # the others are object stores, which have no folders
                system.makedirs(path.rpartition("/")[0], exist_ok=True)
            system.pipe_file(path, content)

    @contextmanager
    def _reach(self, key: str) -> Iterator[tuple[Any, str]]:
        from fsspec import url_to_fs

        try:
            system, root = url_to_fs(self.url, use_listings_cache=False)
            yield system, f"{root}/{key}".rstrip("/")
        except ImportError as error:
            mend = "pip install 'termsift[s3]'" if self.url.startswith("s3") else error
            raise TermsiftError(f"{self.url} needs another package: {mend}") from None
        except Exception as error:  # each service's library has its own kinds
            raise TermsiftError(
                f"{self.url} cannot be used: {error}. Check the URL and the credentials."
            ) from None


def files_at(location: Location | None) -> Files:
    """Return the files at a path or a URL, or in memory for None."""
    if location is None:
        return MemoryFiles()
    text = os.fspath(location)
    if text.startswith("file://"):
        text = _path_in(text)
    elif re.match(r"[\w+:-]{2,}://", text):
        return RemoteFiles(text)
    # An absolute path means the same to a worker in another folder.
    root = Path(text).expanduser().resolve()
    for path in (root, *root.parents):
        if path.is_file():
            raise TermsiftError(f"{path} is a file, and a store is a folder. Name another.")
    return LocalFiles(root)


def _path_in(url: str) -> str:
    from urllib.request import url2pathname

    host = urlsplit(url).netloc
    return url2pathname(url.removeprefix("file://localhost" if host == "localhost" else "file://"))
