"""Call a user's own function."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from termsift_tasks.errors import FunctionFailed, TermsiftError

LONGEST_MESSAGE = 500
GUESSED_SECONDS = 0.01  # for one call
MOST_WARNINGS = 5  # that are kept of one run

Warnings = dict[int | None, list[str]]  # by replication, or under None if that is not known

_this_thread = threading.local()


class CannotCall(TermsiftError):
    """No fault of one replication, so it stops the run and is never stored."""


@contextmanager
def recording_failure(replication: int | None = None) -> Iterator[None]:
    """Whatever goes wrong within fails one replication, and not the study.

    Args:
        replication: the number of the one that any warnings belong to, if it is known.
    """
    _this_thread.replication = replication
    try:
        yield
    except CannotCall, FunctionFailed:
        raise
    except (Exception, SystemExit) as error:
        raise FunctionFailed(storable(error)) from error


def storable(problem: BaseException) -> str:
    """Word an error for the store.

    An undecodable file name holds surrogates, which cannot be stored.
    """
    message = f"{type(problem).__name__}: {problem}".encode(errors="backslashreplace").decode()
    return message[:LONGEST_MESSAGE]


@contextmanager
def collecting_warnings() -> Iterator[Warnings]:
    """Collect the warnings that `report_warnings` gets on this thread meanwhile."""
    _this_thread.warnings = {}
    try:
        yield _this_thread.warnings
    finally:
        _this_thread.warnings = None


def report_warnings(messages: Sequence[str]) -> None:
    """Hand warnings to `collecting_warnings`.

    Those of a trial, which nothing collects, are dropped.
    """
    if messages and (kept := getattr(_this_thread, "warnings", None)) is not None:
        so_far = kept.setdefault(_this_thread.replication, [])
        so_far[:] = list(dict.fromkeys([*so_far, *messages]))[:MOST_WARNINGS]
