"""How the batch systems differ. Their directives for resources come from dask-jobqueue."""

from dataclasses import dataclass

from termsift_tasks.errors import unknown


@dataclass(frozen=True, kw_only=True)
class BatchSystem:
    name: str
    job_class: str  # in dask-jobqueue
    account_key: str = "account"  # as that class calls it
    prefix: str  # of a directive
    directives: tuple[str, ...]  # for every job. Logs go to the folder that it is submitted from
    array: tuple[str, ...]  # for an array of {tasks} called {name}
    single: tuple[str, ...] = ()  # for any other job
    index: str  # the variable that holds a task's number, from 1
    submit: tuple[str, ...]  # reads the script from its input
    job_id: str  # a pattern for what that prints
    active: tuple[str, ...]  # prints a line for each job of {user} that is waiting or running
    cancel: str
    expands: str = ""  # characters that it would not take as text in the path of a log


SYSTEMS = {
    system.name: system
    for system in (
        BatchSystem(
            name="slurm",
            job_class="SLURMJob",
            prefix="#SBATCH",
            directives=(),
            array=("--array=1-{tasks}", "--output=task-%a.log"),
            single=("--output=job-%j.log",),
            index="SLURM_ARRAY_TASK_ID",
            submit=("sbatch", "--parsable"),
            job_id=r"^(\d+)(?:;|$)",
            active=("squeue", "--all", "-h", "-u", "{user}", "-t", "PD,CF,R,S", "-o", "%F"),
            cancel="scancel",
            expands="%\\",
        ),
        BatchSystem(
            name="pbs",
            job_class="PBSJob",
            prefix="#PBS",
            directives=("-S /bin/bash", "-j oe"),
            array=("-J 1-{tasks}", "-r y"),
            index="PBS_ARRAY_INDEX",
            submit=("qsub",),
            job_id=r"^(\d+(?:\[\])?)",
            active=("qselect", "-u", "{user}"),
            cancel="qdel",
        ),
        BatchSystem(
            name="sge",
            job_class="SGEJob",
            account_key="project",
            prefix="#$",
            directives=("-S /bin/bash",),
            array=("-t 1-{tasks}",),
            index="SGE_TASK_ID",
            submit=("qsub", "-terse"),
            job_id=r"^(\d+)(?:\.|$)",
            active=("qstat", "-u", "{user}"),
            cancel="qdel",
        ),
        BatchSystem(
            name="lsf",
            job_class="LSFJob",
            account_key="project",
            prefix="#BSUB",
            directives=(),
            array=('-J "{name}[1-{tasks}]"', "-o task-%I.log"),
            single=("-J {name}", "-o job-%J.log"),
            index="LSB_JOBINDEX",
            submit=("bsub",),
            job_id=r"^Job <(\d+)>",
            active=("bjobs", "-w", "-u", "{user}"),
            cancel="bkill",
            expands="%",
        ),
    )
}


def system_named(name: str) -> BatchSystem:
    if name.lower() not in SYSTEMS:
        raise unknown("cluster", name, SYSTEMS)
    return SYSTEMS[name.lower()]
