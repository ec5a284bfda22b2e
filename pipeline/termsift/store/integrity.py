"""Checksums, and the record that says how far a chunk has got and what its files must hold."""

import json
import math
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from termsift_tasks.arrays import Flags
from termsift_tasks.errors import TermsiftError

SEAL_LENGTH = len('{"crc32":"00000000",')
RECORDS = "completed"


class Damaged(TermsiftError):
    """A file of a store is missing, or is not what was written."""

    def __init__(self, label: str, key: str, problem: str) -> None:
        super().__init__(label, key, problem)
        self.label, self.key, self.problem = label, key, problem

    def __str__(self) -> str:
        return f"{self.label}: {self.key} is {self.problem}. `termsift verify --repair` mends it."


def damaged(label: str, key: str, content: bytes | None) -> Damaged:
    return Damaged(label, key, fault(content))


def fault(content: bytes | None) -> str:
    return "missing" if content is None else "damaged"


def checksum(content: bytes | None) -> int | None:
    return None if content is None else zlib.crc32(content)


def hex_checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


def seal(table: dict[str, Any]) -> bytes:
    """Write jSON whose first key holds the checksum of all the bytes after it."""
    rest = json.dumps(table, separators=(",", ":")).encode()[1:]
    return _seal_of(rest) + rest


def unseal(content: bytes) -> dict[str, Any] | None:
    """Read what `seal` wrote, or return None if it is damaged."""
    rest = content[SEAL_LENGTH:]
    return json.loads(b"{" + rest) if rest and content == _seal_of(rest) + rest else None


def _seal_of(rest: bytes) -> bytes:
    return b'{"crc32":"%s",' % hex_checksum(rest)


class Rows(NamedTuple):
    """What has become of a chunk's rows, by method, slot and row."""

    done: Flags
    not_needed: Flags  # since a precision was reached
    lost: Flags  # to damage, and not yet computed again

    @property
    def pending(self) -> Flags:
        return ~(self.done | self.not_needed)


class Entry(NamedTuple):
    """One method's part of a chunk's record. Rows are given by where their runs start and stop."""

    done: list[int]
    not_needed: list[int]
    lost: list[int]
    environments: list[dict[str, str]]  # that computed them
    # By variable. During a write both the old file and the new one are right. None is no file.
    checksums: dict[str, list[int | None]]

    def accepts(self, name: str, content: bytes | None) -> bool:
        return checksum(content) in self.checksums.get(name, [None])

    def with_rows(self, rows: Rows, method: int) -> Entry:
        done, not_needed, lost = (as_runs(flags[method]) for flags in rows)
        return self._replace(done=done, not_needed=not_needed, lost=lost)


NO_ENTRY = Entry([], [], [], [], {})
Record = list[Entry]  # by method


def rows_of(record: Record, shape: tuple[int, int]) -> Rows:
    """Turn a record's runs into flags. `shape` gives the slots and the rows."""
    flags = np.zeros((len(Rows._fields), len(record), math.prod(shape)), bool)
    for method, entry in enumerate(record):
        for of_method, runs in zip(flags[:, method], entry[:3], strict=True):
            for start, stop in zip(runs[::2], runs[1::2], strict=True):
                of_method[start:stop] = True
    return Rows(*flags.reshape(*flags.shape[:2], *shape))


def as_runs(flags: Flags) -> list[int]:
    """Give the start and the stop of each run of true flags, one after another."""
    return np.flatnonzero(np.diff(flags.ravel(), prepend=False, append=False)).tolist()


def environments_in(records: Iterable[Record]) -> list[dict[str, str]]:
    """Give the distinct environments that computed these records' rows, in order."""
    entries = (entry for record in records for entry in record)
    return distinct(environment for entry in entries for environment in entry.environments)


def distinct(environments: Iterable[dict[str, str]]) -> list[dict[str, str]]:
    return list({str(environment): environment for environment in environments}.values())
