"""Submit, look up and cancel jobs through a batch system's own commands. No shell is involved."""

import os
import re
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from termsift.clusters.systems import BatchSystem, JobState
from termsift_tasks.errors import TermsiftError

COMMAND_TIMEOUT = 120
RETRY_SECONDS = 120
NO_LSF_JOBS = "No unfinished job found"  # with which some versions of bjobs fail
# How the four systems say that their controller is down or busy.
OUTAGE = re.compile(
    r"timed out|retrying|still trying|temporarily|not responding|is down|zero bytes"
    r"|(unable to|cannot|can't) (contact|connect|send message)|connect(ion)? (failure|refused)"
    r"|communication .*failure|commlib error|failed receiving gdi|standby mode",
    re.IGNORECASE,
)


class ControllerOutage(TermsiftError):
    """The batch system gave no answer, which says nothing about any job."""


class Job(NamedTuple):
    id: str
    server: str = ""  # the Slurm cluster or PBS server that has it, unless that is the default one


def check_installed(system: BatchSystem) -> None:
    if not shutil.which(system.submit[0]):
        raise TermsiftError(
            f"There is no `{system.submit[0]}` command here. Run this on a login node of the "
            f"{system.name} cluster, or use `termsift run` alone for this machine."
        )


def submit_script(system: BatchSystem, script: str, folder: Path) -> Job:
    """Submit one job.

    After an outage the job may exist all the same, so it must be harmless if it runs.
    """
    answer = _call(system, system.submit_command(script), script, folder)
    found = re.search(system.job_id, answer.stdout, re.MULTILINE)
    if answer.returncode or not found:
        raise TermsiftError(
            f"{system.submit[0]} refused the job. Mend the options that it names:\n"
            + (answer.stderr + answer.stdout).strip()
        )
    server = re.search(system.server, f"{answer.stdout}\n{script}", re.MULTILINE)
    return Job(found[1], server[1] if server else "")


def job_states(system: BatchSystem, jobs: Collection[Job], user: str = "") -> dict[Job, JobState]:
    """Ask the queue about these jobs. Raise a TermsiftError where it cannot say."""
    listed: defaultdict[Job, set[JobState]] = defaultdict(set)
    for server in _by_server(jobs):
        command = system.list_command(user or current_user(), server)
        answer = _call(system, command)
        if answer.returncode and NO_LSF_JOBS not in answer.stderr + answer.stdout:
            raise TermsiftError(f"{command[0]} failed: {answer.stderr.strip()}")
        for job_id, text in re.findall(rf"^ *{system.line}", answer.stdout, re.MULTILINE):
            matches = (state for state, words in system.states.items() if re.match(words, text))
            listed[Job(job_id, server)].add(next(matches, JobState.ACTIVE))
    return {job: min(listed[job], key=list(JobState).index, default=JobState.ENDED) for job in jobs}


def failure_reason(system: BatchSystem, job: Job) -> str:
    """A job that Grid Engine could not start has no log, and only the queue knows why."""
    try:
        details = _call(system, [system.listing[0], "-j", job.id]).stdout
    except TermsiftError as error:
        return str(error)
    found = re.search(r"^error reason[^:]*:\s*(.*)", details, re.MULTILINE)
    return found[1] if found else "The queue gives no reason"


def cancel_jobs(system: BatchSystem, jobs: Iterable[Job]) -> None:
    """Cancel these jobs, any of which may have ended already."""
    for server, ids in _by_server(jobs).items():
        _call(system, system.cancel_command(ids, server))


def current_user() -> str:
    """Name the process's owner, since `su` and containers leave $USER as it was."""
    return str(psutil.Process().username())


def poll_interval(waited: float) -> float:
    """Return a pause that is short at first, and then long enough to spare a busy controller."""
    return min(0.5 + waited / 10, 30)


def outlasting_outages[Result](action: Callable[[], Result]) -> Result:
    """Try it again and again, for as long as a user would wait at the prompt."""
    began = time.monotonic()
    while True:
        try:
            return action()
        except ControllerOutage as outage:
            if (waited := time.monotonic() - began) > RETRY_SECONDS:
                raise TermsiftError(f"{outage}\nSubmit again when it is back.") from None
            time.sleep(poll_interval(waited))


def _by_server(jobs: Iterable[Job]) -> dict[str, list[str]]:
    ids = defaultdict(list)
    for job in jobs:
        ids[job.server].append(job.id)
    return ids


def _call(
    system: BatchSystem, command: Sequence[str], script: str = "", folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    ignored = system.ignored_variables + ("" if script else f"|{system.server_variable}")
    try:
        answer = subprocess.run(
            command,
            input=script,
            cwd=folder,
            env={key: value for key, value in os.environ.items() if not re.fullmatch(ignored, key)},
            capture_output=True,
            errors="surrogateescape",
            timeout=COMMAND_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise ControllerOutage(f"{command[0]} gave no answer in {COMMAND_TIMEOUT} s.") from None
    except OSError as error:
        raise TermsiftError(f"{command[0]} cannot be run: {error.strerror}.") from None
    if answer.returncode and OUTAGE.search(said := answer.stderr + answer.stdout):
        raise ControllerOutage(f"The batch system does not answer: {said.strip()}")
    return answer
