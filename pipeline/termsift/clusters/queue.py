"""Talk to a batch system through its own commands. No shell is involved."""

import getpass
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from termsift.clusters.systems import BatchSystem
from termsift_tasks.errors import TermsiftError

ANSWER_SECONDS = 120
NO_LSF_JOBS = "No unfinished job found"  # with which some versions of bjobs fail


def check_installed(system: BatchSystem) -> None:
    if not shutil.which(system.submit[0]):
        raise TermsiftError(
            f"There is no `{system.submit[0]}` command here. Run this on a login node of the "
            f"{system.name} cluster, or use `termsift run` alone for this machine."
        )


def submit_script(system: BatchSystem, script: str, folder: Path) -> str:
    """Returns the job's id."""
    answer = _call(system.submit, script, folder)
    found = re.search(system.job_id, answer.stdout, re.MULTILINE)
    if answer.returncode or not found:
        raise TermsiftError(
            f"{system.submit[0]} refused the job. Mend the options that it names:\n"
            + (answer.stderr + answer.stdout).strip()
        )
    return found[1]


def active_jobs(system: BatchSystem) -> set[str] | None:
    """The ids of this user's jobs that are waiting or running. None if the system cannot say."""
    try:
        answer = _call([word.format(user=getpass.getuser()) for word in system.active])
    except (OSError, TermsiftError):
        return None
    if answer.returncode and NO_LSF_JOBS not in answer.stderr + answer.stdout:
        return None
    return set(re.findall(r"^\s*(\d+(?:\[\])?)", answer.stdout, re.MULTILINE))


def cancel_jobs(system: BatchSystem, ids: Iterable[str]) -> None:
    """Any of them may have ended already."""
    if ids := list(ids):
        _call([system.cancel, *ids])


def polling_pause(waited: float) -> float:
    """Often at first, and then seldom enough to spare a busy controller."""
    return min(0.5 + waited / 10, 30)


def _call(
    command: Sequence[str], text: str = "", folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            input=text,
            cwd=folder,
            capture_output=True,
            errors="surrogateescape",
            timeout=ANSWER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise TermsiftError(
            f"{command[0]} gave no answer in {ANSWER_SECONDS} s. Look at the queue, then try again."
        ) from None
