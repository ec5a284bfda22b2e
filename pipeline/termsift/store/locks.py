"""One writer at a time, on any file system or object store, and never a lock that a kill jams.

A writer puts down a claim and then lists the claims. It goes ahead only if it sees no other, and
of two writers the later one to list is sure to see the other.
"""

import os
import random
import re
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from termsift.store.files import Files
from termsift_tasks.errors import TermsiftError

LOCKS = "_termsift/locks"
LEASE_SECONDS = 30  # after which a claim from another machine is taken to be dead
PATIENCE_SECONDS = 120


class Claim(NamedTuple):
    """All of it stands in the name of an empty file, so that one listing tells everything."""

    subject: str
    host: str
    process: int
    made: int
    token: str

    @property
    def key(self) -> str:
        return f"{LOCKS}/{'~'.join(map(str, self))}"

    def is_dead(self) -> bool:
        if self.host != _host() or self.process == os.getpid():
            return abs(time.time() - self.made) > LEASE_SECONDS
        try:
            process = psutil.Process(self.process)
            is_namesake = process.create_time() > self.made + 2
            return is_namesake or process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return True


@contextmanager
def locked(files: Files, subject: str) -> Iterator[Callable[[], None]]:
    """Hold the lock on a subject.

    A long write must often call what this yields, to renew its claim.
    """

    def new_claim() -> Claim:
        return Claim(subject, _host(), os.getpid(), int(time.time()), secrets.token_hex(4))

    claim = new_claim()

    def renew() -> None:
        nonlocal claim
        if time.time() - claim.made > LEASE_SECONDS / 10:
            old, claim = claim, new_claim()
            files.touch(claim.key)
            files.delete(old.key)

    began = time.monotonic()
    while True:
        try:
            files.touch(claim.key)
            others = [c for c in _live_claims(files) if c.subject == subject and c != claim]
            if not others:
                yield renew
                return
        finally:
            files.delete(claim.key)
        if time.time() - others[0].made > PATIENCE_SECONDS:
            raise TermsiftError(
                f"Process {others[0].process} on {others[0].host} has been suspended while writing "
                "to this store. Continue it or end it, then run again."
            )
        time.sleep(random.SystemRandom().uniform(0, min(0.02 + time.monotonic() - began, 1)))
        claim = new_claim()


def wait_for_writers(files: Files, held_subject: str) -> None:
    """Wait until all that are writing now have finished."""
    for subject in {claim.subject for claim in _live_claims(files)} - {held_subject}:
        with locked(files, subject):
            pass


def _live_claims(files: Files) -> Iterator[Claim]:
    """Yield the claims that are alive, and delete the dead ones."""
    for name in files.names(LOCKS):
        if parts := re.fullmatch(r"([^~]+)~([^~]*)~(\d+)~(\d+)~(\w+)", name):
            claim = Claim(parts[1], parts[2], int(parts[3]), int(parts[4]), parts[5])
            if claim.is_dead():
                files.delete(claim.key)
            else:
                yield claim


def _host() -> str:
    return re.sub(r"[^\w.-]", "_", socket.gethostname())
