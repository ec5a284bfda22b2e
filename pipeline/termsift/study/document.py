"""Find and read a study file."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from termsift_studies import bundled_studies
from termsift_tasks.errors import TermsiftError, unknown

LARGEST_FILE = 10_000_000

Table = dict[str, Any]
StudySource = str | os.PathLike[str] | Mapping[str, Any]


def read_document(study: StudySource) -> tuple[Table, Path]:
    """Return the study's tables, and the folder that its file names and modules are relative to."""
    if isinstance(study, Mapping):
        return {"name": "study", **study}, Path.cwd()
    if not isinstance(study, str | os.PathLike):
        raise TermsiftError(f"{study!r:.80} is not a study. Give a name, a file or a dict.")
    path = study_file(study)
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise TermsiftError(f"{path} is over 10 MB, which no study is. Name a TOML file.")
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise TermsiftError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TermsiftError(f"{path} is not valid TOML: {error}. Mend that line.") from None
    return {"name": path.stem, **document}, path.resolve().parent


def study_file(study: str | os.PathLike[str]) -> Path:
    path, bundled = Path(study).expanduser(), bundled_studies()
    if path.is_file():
        return path
    if str(study).lower() in bundled:
        return bundled[str(study).lower()]
    if path.suffix or len(path.parts) > 1:
        raise TermsiftError(f"There is no study file {str(path)!r}. `termsift new` writes one.")
    raise unknown("study", str(study), bundled)


def as_table(value: Any, name: str) -> Table:
    if not isinstance(value, Mapping):
        raise TermsiftError(f"{name} = {value!r:.80} should be a table: {{ key = value, ... }}.")
    return dict(value)


def leaves(table: Table, path: str = "") -> Iterator[tuple[str, Any]]:
    """Return each value of nested tables, under its dotted key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{path}{key}.")
        else:
            yield f"{path}{key}", value


def pop_kind[Kind](table: Table, key: str, kinds: dict[str, type[Kind]]) -> type[Kind]:
    """Take `key` out of the table, and return the class that it names."""
    if key not in table:
        raise TermsiftError(f"The key {key!r} is missing. Choose from: {', '.join(kinds)}.")
    name = table.pop(key)
    if str(name).lower() not in kinds:
        raise unknown(key, name, kinds)
    return kinds[str(name).lower()]
