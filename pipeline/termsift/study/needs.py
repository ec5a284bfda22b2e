"""What someone else would need to run a study: its text, the user's files, and the packages."""

import ast
import functools
import inspect
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from termsift.study.document import Table
from termsift.study.estimators import is_estimator, with_class
from termsift.study.fingerprint import is_users_module, users_modules
from termsift.study.watching import file_digest, file_key, opened_files

# A module is imported once, however many studies use it.
_read_on_import: defaultdict[tuple[Path, str], set[str]] = defaultdict(set)


@dataclass
class Needs:
    """Gathered while a study is read, or taken from a store."""

    folder: Path = field(default_factory=Path.cwd)
    text: str = ""  # of the study file; empty if TOML cannot express the study
    files: dict[str, str] = field(default_factory=dict)  # each one's digest, by its path
    packages: dict[str, str] = field(default_factory=dict)  # the versions that a store knows of

    @contextmanager
    def importing(self, reference: str) -> Iterator[None]:
        """Note the files that a module reads as it is imported."""
        with opened_files() as opened:
            yield
        read = _read_on_import[self.folder, reference.partition(":")[0]]
        read.update(path for path, is_written in opened.items() if not is_written)
        for path in read:
            self._add(file_key(path, self.folder.resolve()), Path(path))

    def add_data(self, file: object) -> None:
        """Note a study's data file.

        A file outside the study's folder is left out, since the store holds its values.
        """
        if isinstance(file, str | Path):
            path = (self.folder / Path(file).expanduser()).absolute()
            folder = self.folder.absolute()
            if path.is_relative_to(folder) and ".." not in path.parts:
                self._add(path.relative_to(folder).as_posix(), path)

    def add_code(self, function: Any) -> set[str]:
        """Note the user's modules that it needs, and return the names of the others it imports."""
        others: set[str] = set()
        for module in filter(None, (inspect.getmodule(function), *users_modules(function))):
            name, file = module.__name__, getattr(module, "__file__", None)
            if name != "__main__" and file and is_users_module(name, file):
                depth = name.count(".") + (Path(file).stem == "__init__")
                others |= self._add_module(Path(file).parents[depth], name)
        return others

    def _add_module(self, root: Path, name: str) -> set[str]:
        pending, seen, others = [name], set(), set()
        while pending:
            if (name := pending.pop()) in seen or not name:
                continue
            seen.add(name)
            pending.append(name.rpartition(".")[0])
            stem = name.replace(".", "/")
            keys = [key for key in (f"{stem}/__init__.py", f"{stem}.py") if (root / key).is_file()]
            if keys:
                self._add(keys[0], root / keys[0])
                pending += _imports(root, keys[0], self.files[keys[0]])
            elif "." not in name:
                others.add(name)
        return others

    def _add(self, key: str, path: Path) -> None:
        if key and (digest := file_digest(path)):
            self.files[key] = digest


@functools.lru_cache(256)
def _imports(root: Path, key: str, digest: str) -> list[str]:
    """Return every name that a file may import, also within its functions."""
    names, package = [], key.split("/")[:-1]
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse((root / key).read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) + 1 - node.level] if node.level else []
                base += [node.module] if node.module else []
                names += [".".join([*base, alias.name]) for alias in node.names]
    return names


def package_versions(modules: Iterable[str]) -> dict[str, str]:
    """Return the versions of the installed packages that these top-level modules belong to."""
    names = {name for name in modules if not name.startswith(("_", "termsift"))}
    found = (_versions(name) for name in names - sys.stdlib_module_names)
    return dict(sorted(pair for pairs in found for pair in pairs))


def normal_name(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


@functools.cache
def _versions(module: str) -> list[tuple[str, str]]:
    return [(normal_name(name), metadata.version(name)) for name in _packages().get(module, ())]


@functools.cache
def _packages() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def as_toml(document: Table) -> str:
    """Write a study from Python as a file, or return "" if it holds what no file can name."""
    tables = dict(document)
    try:
        if isinstance(methods := tables.get("methods"), Mapping):
            tables["methods"] = {name: _method_table(method) for name, method in methods.items()}
        return tomli_w.dumps(_plain(tables))
    except TypeError, ValueError:
        return ""


def with_heading(text: str, heading: Table) -> str:
    """Return the study file, with these values for the keys at its top."""
    document = tomllib.loads(text)
    changed = {key: value for key, value in heading.items() if document.get(key) != value}
    edited = text
    for key in changed.keys() & document.keys():
        edited = re.sub(rf"(?m)^{key} *=.*\n", "", edited, count=1)
    with suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(edited := tomli_w.dumps(changed) + edited) == document | changed:
            return edited
    return tomli_w.dumps(document | changed)


def _method_table(method: Any) -> Any:
    table = dict(method) if isinstance(method, Mapping) else {"function": method}
    for key in ("estimator", "algorithm"):
        if is_estimator(table.get(key)):
            table["function"] = table.pop(key)
    return with_class(table) if "function" in table else table


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, Path):
        return value.as_posix()
    if callable(value) and is_importable(name := _reference(value)):
        return name
    return value


def _reference(code: Any) -> str:
    return f"{getattr(code, '__module__', '')}:{getattr(code, '__qualname__', '')}"


def is_importable(reference: str) -> bool:
    """Return whether another session could find a function by its name, `module:function`."""
    module, _, name = reference.partition(":")
    return module != "__main__" and name.isidentifier()
