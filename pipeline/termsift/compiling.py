"""When a kernel has to be compiled: explain the wait, and shorten it on a second core."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import event

IS_ASSISTANT = "TERMSIFT_COMPILING"  # in the environment of a process that only compiles


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


def compile_notice(
    say: Callable[[str], None] = _to_stderr,
) -> contextlib.AbstractContextManager[Any]:
    """Say once that kernels are being compiled, if any is."""
    return _on_first_compile(
        lambda: say("Compiling the kernels that this needs. Later runs skip this.")
    )


@contextlib.contextmanager
def compiling_alongside(example: str) -> Iterator[None]:
    """If this has to compile, another process meanwhile caches the kernels that it needs next."""
    with contextlib.ExitStack() as stack:

        def start() -> None:
            if usable_cores() > 1 and IS_ASSISTANT not in os.environ and not hasattr(sys, "frozen"):
                with contextlib.suppress(OSError):
                    process = stack.enter_context(start_example(example, subprocess.DEVNULL))
                    stack.callback(process.kill)

        with _on_first_compile(start):
            yield


def start_example(name: str, errors: int | None = None) -> subprocess.Popen[bytes]:
    """A process that runs one of the examples of `termsift compile`."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "termsift", "compile", "--example", name],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=errors,
        env={**os.environ, IS_ASSISTANT: "1"},
    )


def usable_cores() -> int:
    """Within the limits of a container or a batch job."""
    from joblib import cpu_count

    return cpu_count()


def _on_first_compile(action: Callable[[], None]) -> contextlib.AbstractContextManager[Any]:
    return event.install_listener("numba:compile", _Once(action))


class _Once(event.Listener):
    def __init__(self, action: Callable[[], None]) -> None:
        self.waiting = [action]

    def on_start(self, started: Any) -> None:
        if self.waiting:
            self.waiting.pop()()

    def on_end(self, ended: Any) -> None:
        pass
