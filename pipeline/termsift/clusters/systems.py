"""How the batch systems differ: their directives, their commands and the states of their jobs."""

import itertools
import re
import shlex
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import ClassVar, NamedTuple

from termsift_tasks.errors import unknown

WARNING_SECONDS = 30  # before the time limit, for a task to save what it has finished


class JobState(StrEnum):
    """An array is in the first of these states that any of its tasks is in."""

    ACTIVE = "is in the queue"  # waiting, running or suspended
    HELD = "is held, and goes on only when it is released"
    FAILED = "could not be started"  # and stays listed until it is deleted
    ENDED = "has ended"

    @property
    def is_alive(self) -> bool:
        return self in (JobState.ACTIVE, JobState.HELD)


class Flag(NamedTuple):
    """One way for a directive to set what one of termsift's options sets."""

    option: str
    start: str  # a pattern for all that comes before the value
    template: str  # for the option's value
    value: str = r"\S+"

    @property
    def pattern(self) -> str:
        return rf"(?<![\w-])({self.start}){self.value}"


class BatchSystem:
    """What they have in common. Most directives for resources come from dask-jobqueue."""

    name: str
    job_class: str  # in dask-jobqueue
    account_key = "account"  # as that class calls it
    prefix: str  # of a directive
    directives: tuple[str, ...] = ()  # of every job. Logs go to the folder it is submitted from
    array: tuple[str, ...]  # for an array of {tasks} called {name}
    single: tuple[str, ...] = ()  # for any other job
    index: str  # the variable that holds a task's number, from 1
    flags: tuple[Flag, ...]
    site_keys: ClassVar[dict[str, str]] = {}  # by option: a further key that sets it
    variables: ClassVar[dict[str, str]] = {}  # by option: how the variables that set it begin
    expands = ""  # characters that it would not take as text in the path of a log

    submit: tuple[str, ...]  # reads the script from its input
    job_id: str  # a pattern for what that prints
    server = "(?!)"  # a pattern for that or the script, where the job goes to another cluster
    listing: tuple[str, ...]  # prints a line for each job of {user}
    line = r"(\d+(?:\[\])?)()"  # a pattern for the job's id and its state
    states: ClassVar[dict[JobState, str]] = {}  # patterns. A job in any other state is active
    cancel: str
    ignored_variables = ""  # a pattern for those that would mislead the commands
    server_variable = ""  # chooses where a job goes, and must not redirect what is asked of it

    def walltime(self, seconds: int) -> str:
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"

    def completed(self, lines: list[str], values: Mapping[str, str], needed: set[str]) -> list[str]:
        """Append the directives that are still missing, above all for what is `needed`."""
        return lines

    def submit_command(self, script: str) -> list[str]:
        return list(self.submit)

    def list_command(self, user: str, server: str) -> list[str]:
        return [word.format(user=user) for word in self.listing]

    def cancel_command(self, ids: Sequence[str], server: str) -> list[str]:
        return [self.cancel, *ids]

    def is_set(self, option: str, lines: Sequence[str]) -> bool:
        patterns = [flag.pattern for flag in self.flags if flag.option == option]
        return any(re.search(pattern, line) for pattern in patterns for line in lines)


class Slurm(BatchSystem):
    name, job_class, prefix = "slurm", "SLURMJob", "#SBATCH"
    directives = ("--open-mode=append",)  # a requeued job would erase its log
    array = ("--array=1-{tasks}", "--output=task-%a.log")
    single = ("--output=job-%j.log",)
    index = "SLURM_ARRAY_TASK_ID"
    flags = (
        Flag("cores", "-c *|--cpus-per-task[= ]", "{cores}"),
        Flag("memory", "--mem[= ]|--mem-per-gpu[= ]", "{memory}M"),
        Flag("memory", "--mem-per-cpu[= ]", "{core_memory}M"),
        Flag("time", "-t *|--time[= ]", "{time}"),
        Flag("queue", "-p *|--partition[= ]", "{queue}"),
        Flag("account", "-A *|--account[= ]", "{account}"),
    )
    site_keys: ClassVar = {"cores": "job-cpu", "memory": "job-mem"}
    variables: ClassVar = {"time": "SBATCH_TIMELIMIT", "memory": "SBATCH_MEM_PER_"}
    expands = "%\\"

    submit = ("sbatch", "--parsable")
    job_id = r"^(\d+)(?:;|$)"
    server = r"^\d+;(\S+)$"
    listing = ("squeue", "--all", "-h", "-u", "{user}", "-t", "all", "-o", "%F %T %r")
    line = r"(\d+) *(.*)"
    states: ClassVar = {
        # Not COMPLETING, which a job also is on its way back into the queue.
        JobState.ENDED: "BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY"
        "|PREEMPTED|TIMEOUT",
        JobState.HELD: "REQUEUE_HOLD|RESV_DEL_HOLD|SPECIAL_EXIT|PENDING .*([Hh]eld|Hold)",
    }
    cancel = "scancel"
    ignored_variables = "SQUEUE_.*|SCANCEL_.*|SBATCH_(ARRAY_INX|ERROR|WAIT)"
    server_variable = "SLURM_CLUSTERS"

    def submit_command(self, script: str) -> list[str]:
        """SBATCH_* variables override a script's directives, but not the command line."""
        lines = script.splitlines()[1:]
        header = itertools.takewhile(lambda line: line.startswith(self.prefix), lines)
        words = (shlex.split(line.removeprefix(self.prefix), comments=True) for line in header)
        return [*self.submit, *itertools.chain(*words)]

    def list_command(self, user: str, server: str) -> list[str]:
        return super().list_command(user, server) + (["-M", server] if server else [])

    def cancel_command(self, ids: Sequence[str], server: str) -> list[str]:
        return [self.cancel, *(["-M", server] if server else []), *ids]


class PBS(BatchSystem):
    name, job_class, prefix = "pbs", "PBSJob", "#PBS"
    directives = ("-S /bin/bash", "-j oe")
    array = ("-J 1-{tasks}", "-r y")
    index = "PBS_ARRAY_INDEX"
    flags = (
        Flag("nodes", "select=|nodes=", ""),
        Flag("cores", "ncpus=|ppn=", "{cores}", r"\d+"),
        Flag("memory", "mem=", "{memory}MB", r"\w+"),
        Flag("time", "walltime=", "{time}", r"[\d:]+"),
        Flag("queue", "-q *", "{queue}"),
        Flag("account", "-A *", "{account}"),
    )
    ignored_variables = "PBS_DPREFIX"  # which would hide every directive

    submit = ("qsub",)
    job_id = r"^(\d+(?:\[\])?)"
    server = r"^#PBS -q *\S*@(\S+)"
    listing = ("qselect", "-u", "{user}")  # which leaves out finished jobs
    cancel = "qdel"

    def completed(self, lines: list[str], values: Mapping[str, str], needed: set[str]) -> list[str]:
        """A resource belongs inside the `select` statement, if there is one."""
        for option, template in (("cores", "ncpus={cores}"), ("memory", "mem={memory}MB")):
            if option in needed and not self.is_set(option, lines):
                request = template.format(**values)
                inside = [re.sub(r"select=[^,+\s]+", rf"\g<0>:{request}", line) for line in lines]
                lines = inside if inside != lines else [*lines, f"-l {request}"]
        return lines

    def list_command(self, user: str, server: str) -> list[str]:
        return super().list_command(user, server) + (["-q", f"@{server}"] if server else [])

    def cancel_command(self, ids: Sequence[str], server: str) -> list[str]:
        return [self.cancel, *(f"{job}@{server}" if server else job for job in ids)]


class GridEngine(BatchSystem):
    name, job_class, prefix = "sge", "SGEJob", "#$"
    account_key = "project"
    directives = ("-S /bin/bash",)
    array = ("-t 1-{tasks}",)
    index = "SGE_TASK_ID"
    flags = (
        Flag("cores", r"-pe +\S+ +", "{cores}"),
        Flag("memory", "(?:m_)?mem_free=|h_vmem=|h_rss=", "{core_memory}M", r"[\w.]+"),
        Flag("time", "h_rt=", "{time}", r"[\d:]+"),
        Flag("queue", "-q +", "{queue}"),
        Flag("account", "-P +", "{account}"),
    )
    expands = "$"

    submit = ("qsub", "-terse")
    job_id = r"^(\d+)(?:\.|$)"
    listing = ("qstat", "-u", "{user}", "-s", "prs")  # whatever a .sge_qstat file selects
    line = r"(\d+)(?:(?: +\S+){3} +(\S+))?"
    states: ClassVar = {JobState.ENDED: ".*[dz]", JobState.FAILED: ".*E", JobState.HELD: ".*h.*w"}
    cancel = "qdel"

    def completed(self, lines: list[str], values: Mapping[str, str], needed: set[str]) -> list[str]:
        """Sites name cores and memory as they like. At h_rt comes SIGKILL, at s_rt SIGUSR1."""
        header, added = "\n".join(lines), []
        if "cores" in needed and not self.is_set("cores", lines):
            added.append("-pe smp {cores}".format(**values))
        if "memory" in needed and not self.is_set("memory", lines):
            added.append("-l mem_free={core_memory}M".format(**values))
        if "s_rt=" not in header and (limits := re.findall(r"h_rt=([\d:]+)", header)):
            parts = reversed(limits[-1].split(":"))
            seconds = sum(int(part or 0) * 60**place for place, part in enumerate(parts))
            added.append(f"-l s_rt={self.walltime(seconds - min(WARNING_SECONDS, seconds // 2))}")
        return lines + added


class LSF(BatchSystem):
    name, job_class, prefix = "lsf", "LSFJob", "#BSUB"
    account_key = "project"
    array = ('-J "{name}[1-{tasks}]"', "-o task-%I.log")
    single = ("-J {name}", "-o job-%J.log")
    index = "LSB_JOBINDEX"
    reservation = Flag("memory", r"rusage\[[^]]*?\bmem=", "{memory}MB", r"[\w.]+")
    flags = (
        Flag("cores", "-n +", "{cores}"),
        Flag("memory", "-M +", "{memory}MB"),
        reservation,
        Flag("time", "-W +", "{time}"),
        Flag("queue", "-q +", "{queue}"),
        Flag("account", "-P +", "{account}"),
    )
    site_keys: ClassVar = {"cores": "ncpus", "memory": "mem"}
    expands = "%"

    submit = ("bsub",)
    job_id = r"^Job <(\d+)>"
    listing = ("bjobs", "-w", "-u", "{user}")
    line = r"(\d+)(?: +\S+ +(\S+))?"
    states: ClassVar = {JobState.ENDED: "DONE|EXIT|ZOMBI", JobState.HELD: "PSUSP|USUSP"}
    cancel = "bkill"
    ignored_variables = "LSB_BJOBS_FORMAT|BSUB_QUIET"

    def walltime(self, seconds: int) -> str:
        return "{}:{:02}".format(*divmod(-(-seconds // 60), 60))

    def completed(self, lines: list[str], values: Mapping[str, str], needed: set[str]) -> list[str]:
        """-M is only a limit, and reserves nothing."""
        if any(re.search(self.reservation.pattern, line) for line in lines):
            return lines
        return [*lines, '-R "rusage[mem={memory}MB]"'.format(**values)]


SYSTEMS = {system.name: system for system in (Slurm(), PBS(), GridEngine(), LSF())}


def system_named(name: str) -> BatchSystem:
    if name.lower() not in SYSTEMS:
        raise unknown("cluster", name, SYSTEMS)
    return SYSTEMS[name.lower()]
