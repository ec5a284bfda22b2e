"""Blocks that are finished while their chunk is not.

A chunk is sized from a guess of its cost, and a user's function may take a thousand times longer.
Saving its blocks now and then keeps such a study moving under any time limit.
"""

import time
from collections.abc import Iterator
from typing import Any

from termsift.store.grid import Chunk

SAVE_SECONDS = 20.0


class Unsaved:
    def __init__(self) -> None:
        self._blocks: dict[Chunk, list[Any]] = {}
        self._since: dict[Chunk, float] = {}

    def add(self, chunk: Chunk, block: Any) -> None:
        self._blocks.setdefault(chunk, []).append(block)
        self._since.setdefault(chunk, time.monotonic())

    def written(self, chunk: Chunk) -> list[Any]:
        """Forget the chunk's blocks, and return them."""
        self._since.pop(chunk, None)
        return self._blocks.pop(chunk, [])

    def due(self, at_once: bool = False) -> Iterator[tuple[Chunk, list[Any]]]:
        for chunk, since in list(self._since.items()):
            if at_once or time.monotonic() - since >= SAVE_SECONDS:
                del self._since[chunk]
                yield chunk, self._blocks[chunk]
