"""Job scripts. No directive holds a path, and a path reaches the shell only in quotes."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from termsift.clusters.directives import JobRequest
from termsift.clusters.options import JobOptions
from termsift.clusters.submissions import job_folder
from termsift.store.files import Files
from termsift.study.isolation import ONE_BLAS_THREAD
from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError

NO_HTTP_ROUTES = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"


class JobScripts:
    """Writes the scripts of one study's jobs."""

    def __init__(self, options: JobOptions, study: Study) -> None:
        self.options, self.system = options, options.system
        self.request = JobRequest(options, study)
        self.site, self.cores = self.request.site, self.request.cores
        # The site's own may name a variable. -P keeps the user's files from shadowing modules.
        self.python = f"{self.site('python') or quoted(sys.executable)} -P"

    def folder(self, files: Files) -> Path:
        """Choose a folder for the script and the logs.

        A path that would not stay text is refused.
        """
        folder = job_folder(files, self.site("log-directory"))
        quoted(folder), quoted(Path.cwd())
        for character in set(self.system.expands) & set(str(folder)):
            raise TermsiftError(
                f"The logs would go to {folder}, but {self.system.name} does not take {character} "
                "in a path as text. Choose another --out."
            )
        return folder

    def array(self, tasks: int, assignment: Path) -> str:
        job = self.request.job(tasks)
        index = f'"${self.system.index}"' if tasks > 1 else "1"
        command = f"exec {self.python} -m termsift array-task {quoted(assignment)} {index}"
        return "\n".join([job.shebang, job.job_header, "", *self._prologue(), command, ""])

    def worker(self, address: str, name: str, arguments: Sequence[str], **settings: Any) -> str:
        """Write the script that starts a `distributed` worker, as dask-jobqueue would."""
        # An estimate is no reason for Dask to end a worker that the batch system has room for.
        limit = ["--memory-limit", "0"] if self.request.is_memory_estimated else []
        job = self.request.job(
            scheduler=address,
            name=name,
            python=f"exec {self.python}",
            worker_extra_args=[
                *limit,
                *(self.site("worker-extra-args") or ()),
                *map(quoted, arguments),
            ],
            job_script_prologue=[*self._prologue(), NO_HTTP_ROUTES],
            **settings,
        )
        return str(job.job_script())

    def _prologue(self) -> list[str]:
        return [
            f"cd {quoted(Path.cwd())} || exit",
            *(self.site("job-script-prologue") or ()),
            *self.options.setup,
            "export " + " ".join(f"{key}={value}" for key, value in ONE_BLAS_THREAD.items()),
        ]


def quoted(text: str | Path) -> str:
    """Quote a text for the shell, and refuse a line break.

    Some batch systems read directives from any line of a script, even within quotes.
    """
    if re.search(r"[\x00-\x1f\x7f]", str(text)):
        raise TermsiftError(
            f"{str(text)!r} has a line break or another control character, which cannot stand in a "
            "job script. Use another path."
        )
    return shlex.quote(str(text))
