"""A job's directives, each resource taken from the first place that names it.

The places are the user's directives, the user's options, the site's configuration of
dask-jobqueue, the environment, and the defaults.
"""

import math
import os
import re
import signal
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import dask
from dask.utils import parse_bytes

from termsift.clusters.options import JobOptions
from termsift.running.checks import replication_bytes
from termsift.study.study import Study

JOB_BYTES = 1_000_000_000
CORE_BYTES = 500_000_000
DEFAULT_WALLTIME = "00:30:00"  # dask-jobqueue's
REPLACED_DIRECTIVES = ("-e ./", "-o ./", "#BSUB -J")  # dask-jobqueue's, which suit no array
FORMER_KEYS = {  # which dask-jobqueue still honours
    "job-script-prologue": "env-extra",
    "job-extra-directives": "job-extra",
    "job-directives-skip": "header-skip",
    "worker-extra-args": "extra",
}


class JobRequest:
    """What each job of a study asks of the batch system."""

    def __init__(self, options: JobOptions, study: Study) -> None:
        self.options, self.system = options, options.system
        self.job_class = getattr(_jobqueue(self.system.name), self.system.job_class)
        self.name = "termsift-" + re.sub(r"[^A-Za-z0-9_.-]", "_", study.heading.name)[:40]
        self.cores = int(options.cores or self.site("cores") or 1)
        stated = options.memory_bytes() or self.site("memory") or self.site("mem")
        needed = JOB_BYTES + self.cores * (CORE_BYTES + replication_bytes(study))
        self.memory, self.is_memory_estimated = parse_bytes(stated or needed), not stated
        self.walltime = self.system.walltime(seconds) if (seconds := options.seconds()) else None
        self.given = {f.option for f in self.system.flags if getattr(options, f.option, None)}

    def site(self, key: str) -> Any:
        """Return a value of dask-jobqueue's configuration for this batch system."""
        section = f"jobqueue.{self.system.name}"
        value = dask.config.get(f"{section}.{key}", None)
        return value or dask.config.get(f"{section}.{FORMER_KEYS.get(key, key)}", None)

    def job(self, tasks: int = 1, **settings: Any) -> Any:
        """Make dask-jobqueue's job, with the directives for an array of that many tasks.

        PBS takes no array of one, so a single task is a plain job everywhere.
        """
        system, options = self.system, self.options
        # These keys would outrank an option, or are merged in below.
        taken = [key for option, key in system.site_keys.items() if option in self.given]
        hidden: dict[str, Any] = dict.fromkeys([*taken, "resource-spec", "job-extra"])
        hidden["job-extra-directives"] = []
        overrides = {f"jobqueue.{system.name}.{key}": hidden[key] for key in hidden}
        with dask.config.set(overrides), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # of the former keys
            job = self.job_class(
                **{system.account_key: options.account, "processes": 1, **settings},
                cores=self.cores,
                memory=self.memory,
                queue=options.queue,
                walltime=self.walltime,
                job_name=self.name,
                log_directory=".",
                job_directives_skip=REPLACED_DIRECTIVES,
            )
        ours = [*system.directives, *(system.array if tasks > 1 else system.single)]
        lines = self._merged(
            self._bare(job.job_header.splitlines()),
            [line.format(name=self.name, tasks=tasks) for line in ours],
        )
        job.job_header = "\n".join(f"{system.prefix} {line}" for line in lines)
        return job

    def _merged(self, generated: list[str], ours: list[str]) -> list[str]:
        system = self.system
        specs = [f"-l {spec}"] if (spec := self.site("resource-spec")) else []
        specs = self._with_options(self._unskipped(specs))
        site = self._with_options(self._bare(self.site("job-extra-directives") or ()))
        users = self._bare(self.options.directives)
        for flag in system.flags:
            if system.is_set(flag.option, users):
                site = [line for line in site if not re.fullmatch(flag.pattern, line)]
            if system.is_set(flag.option, specs + site + users) or self._is_inherited(flag.option):
                generated = [line for line in generated if not re.search(flag.pattern, line)]
        lines = self._unskipped(generated) + ours + specs + site + users
        completed = system.completed(lines, self._values(), self._needed(has_spec=bool(specs)))
        return completed[: len(lines)] + self._unskipped(completed[len(lines) :])

    def _needed(self, has_spec: bool) -> set[str]:
        """Return what some directive must ask for.

        A site's `resource-spec` may leave memory out.
        """
        needed = {"cores": self.cores > 1, "memory": not has_spec}
        return self.given | {option for option in needed if needed[option]}

    def _values(self) -> dict[str, str]:
        """Return the values for the flags' templates. Memory is in MiB."""
        return {
            "cores": str(self.cores),
            "memory": str(math.ceil(self.memory / 2**20)),
            "core_memory": str(math.ceil(self.memory / self.cores / 2**20)),
            "time": self.walltime or "",
            "queue": self.options.queue or "",
            "account": self.options.account or "",
        }

    def _with_options(self, lines: list[str]) -> list[str]:
        """An option replaces a value in the site's line, and leaves the rest of it."""
        for flag in self.system.flags:
            if flag.option in self.given:
                value = flag.template.format(**self._values())
                lines = [re.sub(flag.pattern, rf"\g<1>{value}", line) for line in lines]
        return lines

    def _is_inherited(self, option: str) -> bool:
        """Return whether a variable sets what would otherwise be only a default."""
        is_default = {
            "time": self.site("walltime") == DEFAULT_WALLTIME,
            "memory": self.is_memory_estimated and not self.site("job-mem"),
        }
        start = self.system.variables.get(option)
        if not start or option in self.given or not is_default[option]:
            return False
        return any(variable.startswith(start) for variable in os.environ)

    def _unskipped(self, lines: list[str]) -> list[str]:
        skips, prefix = self.site("job-directives-skip") or (), self.system.prefix
        return [line for line in lines if not any(skip in f"{prefix} {line}" for skip in skips)]

    def _bare(self, lines: Sequence[str]) -> list[str]:
        return [line.removeprefix(self.system.prefix).strip() for line in lines]


def _jobqueue(module: str) -> Any:
    """Importing dask-jobqueue loads its configuration, but also makes Ctrl-C exit as a success."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        return import_module(f"dask_jobqueue.{module}")
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)
