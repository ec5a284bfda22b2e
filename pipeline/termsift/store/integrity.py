"""Checksums, JSON files that carry their own, and the error for a file that fails one."""

import json
import zlib
from typing import Any

from termsift_tasks.errors import TermsiftError

SEAL_LENGTH = len('{"crc32":"00000000",')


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
    """JSON whose first key holds the checksum of all the bytes after it."""
    rest = json.dumps(table, separators=(",", ":")).encode()[1:]
    return _seal_of(rest) + rest


def unseal(content: bytes) -> dict[str, Any] | None:
    """None if it is damaged."""
    rest = content[SEAL_LENGTH:]
    return json.loads(b"{" + rest) if rest and content == _seal_of(rest) + rest else None


def _seal_of(rest: bytes) -> bytes:
    return b'{"crc32":"%s",' % hex_checksum(rest)
