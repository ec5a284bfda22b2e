"""Whole files by key, on a disk, in memory or behind a URL. A file appears whole or not at all."""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

DRAFT = ".partial"


class Files(ABC):
    @abstractmethod
    def get(self, key: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def put(self, contents: Mapping[str, bytes]) -> None:
        """The last of them appears last. A key has one writer at a time."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """It need not exist."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder, which need not exist."""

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
            return (self.root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def put(self, contents: Mapping[str, bytes]) -> None:
        """A draft has a fixed name, so one that a kill leaves behind is used up by the resume."""
        paths = {self.root / f"{key}{DRAFT}": self.root / key for key in contents}
        changed = set().union(*(_make_folder(path.parent) for path in paths))
        try:
            for draft, content in zip(paths, contents.values(), strict=True):
                with draft.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            for draft, path in paths.items():
                draft.replace(path)
        except BaseException:
            for draft in paths:
                draft.unlink(missing_ok=True)
            raise
        for folder in changed:
            _sync_folder(folder)

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def names(self, folder: str) -> list[str]:
        try:
            return [path.name for path in (self.root / folder).iterdir()]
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

    def names(self, folder: str) -> list[str]:
        return list(self._folders[folder])


def _make_folder(folder: Path) -> set[Path]:
    """The folder, and those that got a new entry in making it."""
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
