"""Explain the wait when a kernel has to be compiled."""

import functools
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event

_to_stderr = functools.partial(print, file=sys.stderr)


def compile_notice(say: Callable[[str], None] = _to_stderr) -> AbstractContextManager[Any]:
    return event.install_listener("numba:compile", _Notice(say))


class _Notice(event.Listener):
    def __init__(self, say: Callable[[str], None]) -> None:
        self.say, self.said = say, False

    def on_start(self, started: Any) -> None:
        if not self.said:
            self.said = True
            self.say("Compiling the kernels that this needs. Later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass
