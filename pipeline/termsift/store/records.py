"""A chunk's completion record: how far it has got, and what its files must hold."""

import re
from typing import NamedTuple

import numpy as np

from termsift.store.grid import Chunk
from termsift.store.integrity import checksum, seal, unseal
from termsift_tasks.arrays import Flags, Ints

RECORDS = "completed"


class Record(NamedTuple):
    done: Ints  # for each of the chunk's cells, how many of its replications there are finished
    stopped: Flags  # and whether the rest are not needed
    environments: list[dict[str, str]]  # that computed them
    # By variable. During a write both the old file and the new one are right. None is no file.
    checksums: dict[str, list[int | None]]

    @classmethod
    def empty(cls, cells: int) -> "Record":
        return cls(np.zeros(cells, np.int64), np.zeros(cells, bool), [], {})

    @classmethod
    def parse(cls, content: bytes) -> "Record | None":
        """None if it is damaged."""
        if (table := unseal(content)) is None:
            return None
        done, stopped = np.array(table["done"]), np.array(table["stopped"])
        return cls(done, stopped, table["environments"], table["checksums"])

    def to_bytes(self) -> bytes:
        return seal(self._asdict() | {"done": self.done.tolist(), "stopped": self.stopped.tolist()})

    def accepts(self, name: str, content: bytes | None) -> bool:
        return checksum(content) in self.checksums.get(name, [None])

    def awaiting(self, new: dict[str, int | None]) -> "Record":
        """The record for the time in which files with these checksums replace the present ones."""
        either = {name: [*self.checksums.get(name, [None]), new[name]] for name in new}
        return self._replace(checksums=self.checksums | either)

    def holding(self, new: dict[str, int | None]) -> "Record":
        return self._replace(checksums=self.checksums | {name: [new[name]] for name in new})


def record_key(chunk: Chunk) -> str:
    return f"{RECORDS}/{chunk.group}-{chunk.column}.json"


def recorded_chunk(file_name: str) -> Chunk | None:
    numbers = re.fullmatch(r"(\d+)-(\d+)\.json", file_name)
    return Chunk(int(numbers[1]), int(numbers[2])) if numbers else None
