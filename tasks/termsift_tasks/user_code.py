"""Call a user's own function."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from termsift_tasks.errors import FunctionFailed, TermsiftError

LONGEST_MESSAGE = 500
GUESSED_SECONDS = 0.01  # for one call
MOST_WARNINGS = 5  # that are kept of one run

_this_thread = threading.local()


class CannotCall(TermsiftError):
    """No fault of one replication, so it stops the run and is never stored."""


@contextmanager
def recording_failure() -> Iterator[None]:
    """Whatever goes wrong within fails one replication, and not the study."""
    try:
        yield
    except (CannotCall, FunctionFailed):
        raise
    except (Exception, SystemExit) as error:
        raise FunctionFailed(storable(error)) from error


def storable(problem: BaseException) -> str:
    """An undecodable file name holds surrogates, which cannot be stored."""
    message = f"{type(problem).__name__}: {problem}".encode(errors="backslashreplace").decode()
    return message[:LONGEST_MESSAGE]


@contextmanager
def collecting_warnings() -> Iterator[dict[str, None]]:
    """Gives the distinct warnings that `report_warnings` gets on this thread meanwhile, as keys."""
    _this_thread.warnings = {}
    try:
        yield _this_thread.warnings
    finally:
        _this_thread.warnings = None


def report_warnings(messages: Iterable[str]) -> None:
    """Those of a trial, which nothing collects, are dropped."""
    kept = getattr(_this_thread, "warnings", None)
    for message in messages:
        if kept is not None and len(kept) < MOST_WARNINGS:
            kept[message] = None
